//! Running the reproductions of findings ourselves, each in a fresh copy of one content.

use super::guarded::Guarded;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::domain::reproduction::Ran;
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
        self.runner.run_afresh(&mut self.served, script).map(Ran::shortened)
    }
}
