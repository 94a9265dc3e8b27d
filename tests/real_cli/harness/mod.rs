//! A private machine for each test: its own HOME, TMPDIR, PATH, repository and model.

mod agents;
pub mod installs;
mod launch;
mod old_script;
mod processes;
mod run;
pub mod sample;
mod world;

pub use agents::Agent;
pub use installs::Release;
pub use launch::{Background, names};
pub use run::{Outcome, Run, Running, wait_until};
pub use world::{DUMMY_KEY, World};

/// Turns each `fn(Cli, Release)` into six tests.
macro_rules! for_each_cli_and_release {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::harness::Release::{Current, Old};
            use $crate::model::Cli::{Claude, Codex, Copilot};
            cases!($test:
                codex_current(Codex, Current), codex_old(Codex, Old),
                claude_current(Claude, Current), claude_old(Claude, Old),
                copilot_current(Copilot, Current), copilot_old(Copilot, Old));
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

/// Turns each `fn(Release)` into two tests.
macro_rules! for_each_release {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use $crate::harness::Release::{Current, Old};
            cases!($test: current(Current), old(Old));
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
