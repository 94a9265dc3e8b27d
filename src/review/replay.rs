//! Runs the reproductions of findings in the sandbox, with no reviewer involved.
//!
//! Each script gets a fresh copy of the files, so that one script cannot affect the next.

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

/// Runs scripts on one version of the files. They share one time budget, as the commands of a
/// reviewer's call do.
pub struct Replayer<'a> {
    repo: &'a Repo,
    /// The base, and the tree on which the scripts run.
    sides: [&'a Oid; 2],
    deny_filter: &'a DenyFilter,
    options: &'a Options,
    /// Set up when the first script runs, since most reviews have none.
    prepared: Option<Result<Prepared>>,
}

struct Prepared {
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
        Self { repo, sides, deny_filter, options, prepared: None }
    }

    /// Runs one script. An error means that it could not be run, and not that it failed.
    pub fn run(&mut self, script: &str) -> Result<Ran> {
        let prepared = self.prepared.take().unwrap_or_else(|| self.prepare());
        self.prepared.insert(prepared).as_mut().map_err(|failure| failure.clone())?.run(script)
    }

    fn prepare(&self) -> Result<Prepared> {
        let ([base, tree], setup) = (self.sides, self.options.run_setup()?);
        let (repo, renames) = (self.repo.clone(), self.repo.renames(base, tree)?);
        let versions = Versions { repo, tree: tree.clone(), base: base.clone(), renames };
        let tool_files = self.deny_filter.tool_files(&versions)?;
        let owned = OwnedScratch::create()?;
        Ok(Prepared {
            tool_files,
            runner: Runner::new(&setup, &owned.scratch.private()),
            _scratch: owned,
        })
    }
}

impl Prepared {
    fn run(&mut self, script: &str) -> Result<Ran> {
        // A script may hold a made-up password that was masked as a secret. With the mask in its
        // place, the script could fail on correct code.
        if script.contains(secrets::MASK) {
            return Err(Failure::system(
                "a part of the script looked like a secret and was masked",
            )
            .with_hint("`rubber-duck review` has the reviewer check a fix"));
        }
        self.runner.run_in_new_copy(&mut self.tool_files, script).map(Ran::shortened)
    }
}
