//! Running the reproductions of findings ourselves, each in a fresh copy of one content.

use super::deny_filter::DenyFilter;
use crate::base::error::{Failure, Result};
use crate::base::secrets;
use crate::change::Oid;
use crate::finding::reproduction::Ran;
use crate::git::Repo;
use crate::reviewer::tools::runner::Runner;
use crate::reviewer::tools::tool_files::{ToolFiles, Versions};
use crate::run::options::Options;
use crate::run::scratch::cleanup::OwnedScratch;

/// Its scripts share one budget of time, as the commands of a reviewer's call do.
pub struct Replayer<'a> {
    repo: &'a Repo,
    /// The base, and the content on which scripts run.
    sides: [&'a Oid; 2],
    deny_filter: &'a DenyFilter,
    options: &'a Options,
    /// Nothing is opened before the first script, since most reviews have none.
    opened: Option<Result<Opened>>,
}

struct Opened {
    tool_files: ToolFiles,
    runner: Runner,
    _scratch: OwnedScratch,
}

impl<'a> Replayer<'a> {
    pub fn new(
        repo: &'a Repo,
        sides: [&'a Oid; 2],
        deny_filter: &'a DenyFilter,
        options: &'a Options,
    ) -> Self {
        Self { repo, sides, deny_filter, options, opened: None }
    }

    pub fn run(&mut self, script: &str) -> Result<Ran> {
        let opened = self.opened.take().unwrap_or_else(|| self.open());
        self.opened.insert(opened).as_mut().map_err(|failure| failure.clone())?.run(script)
    }

    fn open(&self) -> Result<Opened> {
        let ([base, tree], setup) = (self.sides, self.options.run_setup()?);
        let (repo, renames) = (self.repo.clone(), self.repo.renames(base, tree)?);
        let versions = Versions { repo, tree: tree.clone(), base: base.clone(), renames };
        let tool_files = self.deny_filter.tool_files(&versions)?;
        let owned = OwnedScratch::create()?;
        Ok(Opened {
            tool_files,
            runner: Runner::new(&setup, &owned.scratch.private()),
            _scratch: owned,
        })
    }
}

impl Opened {
    fn run(&mut self, script: &str) -> Result<Ran> {
        // With a mask in the place of a password that it has made up, a script may fail on sound code.
        if script.contains(secrets::MASK) {
            return Err(Failure::system(
                "a part of the script looked like a secret and was masked",
            )
            .with_hint("`rubber-duck review` has the reviewer check a fix"));
        }
        self.runner.run_afresh(&mut self.tool_files, script).map(Ran::shortened)
    }
}
