//! The reviewers: the CLIs, agents and model APIs that rubber-duck asks for a review.
//!
//! Each kind of reviewer implements [`Adapter`], and no code outside this module branches on which
//! kind it has. One call goes like this:
//!
//! 1. The engine looks a reviewer up in `registry`, and asks for its `constraints`: what its own
//!    settings and its administrator's policy allow in this `project`.
//! 2. A monitor process describes the `call` and passes it to [`Adapter::run`]. The adapter builds
//!    a command line, which the monitor, as its [`Host`], confines and runs.
//! 3. The adapter's decoder turns the output into events, and `stream` judges whether they add up
//!    to a verdict that counts.
//!
//! The adapters are `codex`, `claude` and `copilot` for those CLIs, `acp` for agents that speak the
//! Agent Client Protocol, and `api` for a model's HTTP API. The other modules are shared:
//!
//! - `profile` has the fixed facts about a reviewer, and `definition` builds a reviewer from the
//!   user's settings.
//! - `tools` has rubber-duck's tools ("our tools"), and `over_mcp` gives them to a CLI.
//! - `program` finds and probes a reviewer's executable, and `shims` deals with version managers.
//! - `project_files` finds the CLIs' settings files in a checkout.
//! - `services` and `keys` know where credentials are kept, so that they can be hidden.
//! - `caller` detects the agent that runs rubber-duck, and that agent's sandbox.
//! - `backoff`, `advice` and `spending` decide when to retry, what to tell the user after a
//!   failure, and what a call has cost.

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

/// What the monitor process offers to an adapter.
///
/// Each call produces one stream of lines, which the monitor saves as the capture. The stream is
/// the stdout of the reviewer's program, or what an ACP client writes about its conversation with
/// the program. An adapter that starts no program writes the stream to its `Host` directly.
pub trait Host: Write {
    /// Confines the program, and runs it until it ends, stalls or is cancelled.
    fn run_program(&mut self, invocation: Invocation) -> Result<CallEnd>;
}

/// The code that starts one kind of reviewer and decodes its output. The default methods suit a CLI
/// whose executable has the reviewer's name.
pub trait Adapter: Send + Sync {
    fn profile(&self) -> &Profile;

    /// What the CLI's own settings and its administrator's policy allow in this project. Most
    /// callers want `Reviewer::constraints`, which adds the deny rules of the other agents.
    fn constraints(&self, project: &Project) -> Result<CliConstraints>;

    /// Makes one call, from its prompt to the end of its stream.
    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd>;

    /// A new decoder for the stream that `run` produces.
    fn decoder(&self) -> Box<dyn Decoder>;

    fn is_installed(&self) -> bool {
        program::locate(self.profile()).is_ok()
    }

    /// Whether this agent runs rubber-duck, that is, whether we run in the shell of its model.
    fn is_caller(&self) -> bool {
        self.profile().caller_variables.iter().copied().any(constraints::is_set)
    }

    fn version(&self) -> Result<String> {
        program::version(&program::locate(self.profile())?)
    }

    /// The model to use when none is named, if rubber-duck's settings choose one.
    fn default_model(&self) -> Option<&str> {
        None
    }

    /// `None` if only a call of the model could tell.
    fn logged_in(&self) -> Option<bool> {
        None
    }

    /// Tests whether the CLI's own sandbox starts here. That decides how the CLI is confined when
    /// it uses its own tools.
    fn sandbox(&self) -> Result<Sandbox> {
        Ok(Sandbox::Absent)
    }

    /// Whether the adapter itself waits and retries when its provider is busy. If so, a call that
    /// has failed for that reason is not repeated.
    fn waits_for_provider(&self) -> bool {
        false
    }

    /// Saves what must outlive the call's private directory, such as a refreshed login. This also
    /// runs when another process cleans up after a monitor that was killed.
    fn save_state(&self, _private: &Path) -> Result<()> {
        Ok(())
    }

    /// Token counts that the CLI writes to the private directory and not to its stream.
    fn extra_usage(&self, _private: &Path) -> Option<Usage> {
        None
    }

    /// For the launcher: a failure that neither the exit code nor the stream shows, such as tool
    /// output that the CLI dropped before its model saw it.
    fn hidden_failure(&self, _private: &Path) -> Option<Failure> {
        None
    }

    /// Whether a log in the private directory shows that the CLI compacted or cut the model's
    /// conversation.
    fn log_shows_lost_history(&self, _private: &Path) -> bool {
        false
    }

    /// What the CLI's own transcript of the session adds to the stream. `None` means that the CLI
    /// should have written a transcript and there is none.
    fn transcript(&self, _session: Option<&str>) -> Result<Option<Transcript>> {
        Ok(Some(Transcript::default()))
    }
}
