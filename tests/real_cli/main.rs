//! The real CLIs and agents against a scripted model on loopback, and the real hook
//! managers.
//!
//! `.ci/real-cli` installs the pinned versions and runs this suite. It shows what each CLI permits
//! and sends, not what a real model tends to do.

#[macro_use]
pub mod harness;
pub mod github;
pub mod model;
#[path = "../support/mod.rs"]
mod support;

use self::support::answers;

mod agents;
mod coverage;
mod double_check;
mod first_release;
mod git_old;
mod hooks;
mod launcher;
mod local_models;
mod our_tools;
mod plugin;
mod routes;
#[cfg(target_os = "linux")]
mod running;
mod scripted_model;
