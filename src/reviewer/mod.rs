//! Reviewers behind one trait. No code outside this module branches on which one it has.

mod acp;
pub mod advice;
mod api;
pub mod backoff;
pub mod call;
pub mod caller;
mod claude;
mod codex;
pub mod constraints;
mod copilot;
pub mod definition;
pub mod keys;
#[cfg(test)]
mod mutation_tests;
mod over_mcp;
pub mod profile;
pub mod program;
pub mod project;
mod project_files;
#[cfg(test)]
mod recording_tests;
pub mod registry;
pub mod services;
pub mod shims;
pub mod spending;
pub mod stream;
pub mod tools;

use std::io::Write;
use std::path::Path;

use self::call::{Call, CallEnd};
use self::constraints::{CliConstraints, Sandbox};
use self::profile::Profile;
use self::program::Invocation;
use self::project::Project;
use self::stream::{Decoder, Transcript, Usage};
use crate::base::error::{Failure, Result};

/// What a monitor offers to the adapter that runs in it. A call leaves one stream of lines: the
/// stdout of a program, what the program's client writes, or else what the adapter writes here.
pub trait Host: Write {
    /// Confines the program, and runs it until it ends, stalls or is cancelled.
    fn run_program(&mut self, invocation: Invocation) -> Result<CallEnd>;
}

/// One way to reach a model. The defaults suit a program that has the reviewer's name.
pub trait Adapter: Send + Sync {
    fn profile(&self) -> &Profile;

    /// What the CLI's own settings, and its administrator's, mean for a review in this project.
    fn constraints(&self, project: &Project) -> Result<CliConstraints>;

    /// Makes one call, from its prompt to the end of its stream.
    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd>;

    /// Reads the stream that `run` leaves.
    fn decoder(&self) -> Box<dyn Decoder>;

    fn is_installed(&self) -> bool {
        program::locate(self.profile()).is_ok()
    }

    /// Whether we run in the shell that it gives to its model.
    fn is_caller(&self) -> bool {
        self.profile().caller_variables.iter().copied().any(constraints::is_set)
    }

    fn version(&self) -> Result<String> {
        program::version(&program::locate(self.profile())?)
    }

    /// The model that it uses if none is named, where our own settings choose it.
    fn default_model(&self) -> Option<&str> {
        None
    }

    /// `None` where that cannot be told without calling the model.
    fn logged_in(&self) -> Option<bool> {
        None
    }

    /// Probes the reviewer's own sandbox, which decides how it is confined when it uses its own tools.
    fn sandbox(&self) -> Result<Sandbox> {
        Ok(Sandbox::Absent)
    }

    /// Whether it has already waited for a busy provider when it fails, so that the call is not made
    /// again.
    fn waits_for_provider(&self) -> bool {
        false
    }

    /// Saves what must outlive the private directory, such as a refreshed login; also after a killed
    /// monitor.
    fn save_state(&self, _private: &Path) -> Result<()> {
        Ok(())
    }

    /// Usage that the stream does not carry.
    fn extra_usage(&self, _private: &Path) -> Option<Usage> {
        None
    }

    /// For the launcher: why a run that exited well is no review, where the stream does not show it.
    fn hidden_failure(&self, _private: &Path) -> Option<Failure> {
        None
    }

    /// Whether a log in the private directory shows that the model's history was compacted or cut.
    fn log_shows_lost_history(&self, _private: &Path) -> bool {
        false
    }

    /// What only the CLI's own transcript of the session tells. `None` if that is missing.
    fn transcript(&self, _session: Option<&str>) -> Result<Option<Transcript>> {
        Ok(Some(Transcript::default()))
    }
}
