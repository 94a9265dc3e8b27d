//! Running commands on a copy of the reviewed content: a reviewer's, and the reproductions that we replay.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::copy::Differences;
use super::served::{ChangeSide, Served};
use crate::base::error::{Failure, Result};
use crate::finding::reproduction::Ran;
use crate::reviewer::keys;
use crate::sandbox::execute::Limits;
use crate::sandbox::{CommandSandbox, Dependency, Enforcer, Layout};
use crate::sys::files;

const OUTPUT_BYTES: usize = 4 << 20;

/// What it takes to run commands. A call that has none has no `run`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSetup {
    pub enforcer: Enforcer,
    /// What the user's `run_paths` names.
    pub readable: Vec<PathBuf>,
    /// The longest that a reviewer may go without progress. It makes none while it waits for a command.
    pub stall: Duration,
}

/// Runs commands until their time is used up.
pub struct Runner {
    setup: RunSetup,
    /// Where the copies are made.
    parent: PathBuf,
    time_left: Duration,
}

/// One side of the change in its sandbox. It is removed when it is dropped.
pub struct Workbench {
    sandbox: CommandSandbox,
    pub differences: Differences,
    pub dependencies: Vec<Dependency>,
    directory: TempDir,
}

impl Runner {
    /// `parent` is a real path.
    pub fn new(setup: &RunSetup, parent: &Path) -> Self {
        Self { setup: setup.clone(), parent: parent.to_owned(), time_left: setup.stall * 3 / 4 }
    }

    /// The longest that one command may take.
    fn deadline(&self) -> Duration {
        self.setup.stall / 4
    }

    pub fn has_time_left(&self) -> bool {
        !self.time_left.is_zero()
    }

    pub(super) fn workbench(&self, served: &mut Served, side: ChangeSide) -> Result<Workbench> {
        let directory = tempfile::Builder::new().prefix("run-").tempdir_in(&self.parent)?;
        let copy = directory.path().join("copy");
        let differences = served.write_copy(side, &copy)?;
        let layout = Layout {
            copy,
            place: served.project.clone(),
            dependencies: served.dependencies(side)?,
            has_toolchains: true,
            readable: self.setup.readable.clone(),
            private: [keys::places(&[], None), served.objects.git_directories()].concat(),
            rules: served.rules.clone(),
            ..Layout::default()
        };
        let sandbox =
            CommandSandbox::new(&self.setup.enforcer, &layout, &directory.path().join("own"))?;
        Ok(Workbench { sandbox, differences, dependencies: layout.dependencies, directory })
    }

    pub(super) fn run(&mut self, workbench: &Workbench, script: &str) -> Result<Ran> {
        let limits =
            Limits { time: self.deadline().min(self.time_left), output_bytes: OUTPUT_BYTES };
        let started = Instant::now();
        let ran = workbench.sandbox.run(script, limits);
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        ran
    }

    /// Runs the script in a copy of the reviewed content that nothing else has touched.
    pub fn run_afresh(&mut self, served: &mut Served, script: &str) -> Result<Ran> {
        if !self.has_time_left() {
            return Err(Failure::system("the time for commands is used up; --stall raises it"));
        }
        let workbench = self.workbench(served, ChangeSide::Head)?;
        self.run(&workbench, script)
    }
}

impl Drop for Workbench {
    fn drop(&mut self) {
        // A command may have left directories that their owner cannot write to, as Go's cache has.
        let _ = files::remove_tree(self.directory.path());
    }
}
