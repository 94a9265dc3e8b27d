//! A private machine for each test: its own HOME, TMPDIR, PATH, repository and model.

mod agents;
pub mod installs;
mod launch;
mod modes;
#[cfg(target_os = "linux")]
mod no_landlock;
mod old_script;
mod processes;
mod run;
pub mod sample;
mod shim;
mod world;

pub use agents::Agent;
pub use launch::{Background, names};
pub use modes::{Mode, barring_our_server, policy_file};
#[cfg(target_os = "linux")]
pub use no_landlock::without_landlock;
pub use run::{Outcome, Run, Running, wait_until};
pub use world::{DUMMY_KEY, OVER_ETC, World};

/// Turns each `fn(Cli)` into three tests.
macro_rules! for_each_cli {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::model::Cli::{Claude, Codex, Copilot};
            cases!($test: codex(Codex), claude(Claude), copilot(Copilot));
        }
    )+};
}

/// Turns each `fn(Agent)` into three tests.
macro_rules! for_each_agent {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::harness::Agent::{Gemini, Opencode, Qwen};
            cases!($test: gemini(Gemini), opencode(Opencode), qwen(Qwen));
        }
    )+};
}

macro_rules! cases {
    ($test:ident: $($case:ident($($argument:expr),+)),+) => {$(
        #[test]
        fn $case() {
            super::$test($($argument),+);
        }
    )+};
}
