//! Running the reproductions of findings ourselves, each in a fresh copy of one content.

use super::guarded::Guarded;
use crate::domain::change::Oid;
use crate::domain::error::{Failure, Result};
use crate::domain::reproduction::Ran;
use crate::domain::secrets;
use crate::git::Repo;
use crate::reviewer::{RunSetup, Runner, Served, Versions};
use crate::run::scratch::owned::OwnedScratch;

/// Its scripts share one budget of time, as the commands of a reviewer's call do.
pub struct Replayer {
    served: Served,
    runner: Runner,
    _scratch: OwnedScratch,
}

impl Replayer {
    /// For the change from `base` to `tree`.
    pub fn open(
        repo: &Repo,
        [base, tree]: [&Oid; 2],
        guarded: &Guarded,
        setup: &RunSetup,
    ) -> Result<Self> {
        let (repo, renames) = (repo.clone(), repo.renames(base, tree)?);
        let served =
            guarded.served(&Versions { repo, tree: tree.clone(), base: base.clone(), renames })?;
        let owned = OwnedScratch::create()?;
        Ok(Self { served, runner: Runner::new(setup, &owned.scratch.private()), _scratch: owned })
    }

    pub fn run(&mut self, script: &str) -> Result<Ran> {
        // With a mask in the place of a password that it has made up, a script may fail on sound code.
        if script.contains(secrets::MASK) {
            return Err(Failure::system(
                "a part of the script looked like a secret and was masked",
            )
            .with_hint("`rubber-duck review` has the reviewer check a fix"));
        }
        self.runner.run_afresh(&mut self.served, script).map(Ran::shortened)
    }
}
