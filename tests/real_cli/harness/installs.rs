//! Where `.ci/real-cli` puts the pinned programs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::model::Cli;

pub fn cli(cli: Cli) -> PathBuf {
    installed(installs().join("current/node_modules/.bin").join(cli.name()))
}

/// copilot unpacks 235 MB into its cache, so all tests share one.
pub(super) fn copilot_cache() -> PathBuf {
    installs().join("current/copilot-cache")
}

/// gemini, opencode or qwen.
pub fn agent(name: &str) -> PathBuf {
    installed(installs().join("agents/node_modules/.bin").join(name))
}

/// Qwen needs this version.
pub fn node_22() -> PathBuf {
    installed(installs().join("node22/bin/node"))
}

/// A server for models, or a file of the small model, by its path below the installs.
pub fn of_local_models(path: &str) -> PathBuf {
    installed(installs().join(path))
}

/// `rubber-duck` or `fake-reviewer`, as they were first released.
pub fn of_first_release(name: &str) -> PathBuf {
    installed(installs().join("first-release").join(name))
}

/// The same, from the release that wrote ledger format 2.
pub fn of_second_release(name: &str) -> PathBuf {
    installed(installs().join("second-release").join(name))
}

pub fn gh() -> PathBuf {
    installed(installs().join("gh/bin/gh"))
}

pub fn old_git() -> PathBuf {
    installed(installs().join("old-git/bin/git"))
}

/// A hook manager, or the git that has hooks in its config.
pub fn hook_runner(name: &str) -> PathBuf {
    installed(match name {
        "husky" | "lefthook" => installs().join("hooks/node_modules/.bin").join(name),
        _ => installs().join(name).join("bin").join(name),
    })
}

/// The real node, since a version manager's shim does not work without the user's HOME.
pub fn node() -> &'static Path {
    static NODE: LazyLock<PathBuf> = LazyLock::new(|| {
        let asked = Command::new("node").args(["-p", "process.execPath"]).output();
        let answer = asked.expect("node is not on PATH").stdout;
        PathBuf::from(String::from_utf8(answer).unwrap().trim_end())
    });
    &NODE
}

fn installs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("target/real-cli")
}

fn installed(program: PathBuf) -> PathBuf {
    let path = program.display();
    assert!(program.exists(), "{path} is missing: run .ci/real-cli");
    program
}
