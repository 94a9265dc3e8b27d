//! The user's own `git`, called so that their settings cannot change an answer.

mod blobs;
pub mod carry;
pub mod commit;
mod diff;
pub mod history;
pub mod hooks;
pub mod index;
pub mod jj;
pub mod objects;
mod private;
pub mod receipts;
pub mod reflog;
pub mod refs;
pub mod remote;
pub mod shown;
pub mod snapshot;
mod subjects;
mod submodule;
pub mod target;
#[cfg(test)]
mod tests;
pub mod tree;
pub mod version;
pub mod versions;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Failure, Result, refuse};
use crate::base::text;
use crate::change::Oid;
use crate::sys::process;

/// For one call of git. It is long enough for a partial clone to fetch what it lacks.
const DEADLINE: Duration = Duration::from_secs(1800);

/// Variables that point git at a repository, as a hook's `GIT_INDEX_FILE` does.
const LOCATING: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_PREFIX",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
];

const DISTORTING: &[&str] = &[
    "GIT_DIFF_OPTS",
    "GIT_EXTERNAL_DIFF",
    "GIT_ATTR_SOURCE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

const PINNED: &[&str] = &[
    "core.quotePath=true",
    // Before 2.36, `false` would be the name of a hook.
    "core.fsmonitor=",
    "core.splitIndex=false",
    "diff.suppressBlankEmpty=false",
];

const SSH_ASKPASS_REQUIRE: &str = "SSH_ASKPASS_REQUIRE";

/// What git says when it may not write to its directory.
const CANNOT_WRITE: &[&str] =
    &["Read-only file system", "Operation not permitted", "insufficient permission"];
pub const READ_ONLY_HINT: &str =
    "make the git directory writable, or run this outside the sandbox that protects it";

/// One call of git.
struct Git {
    command: Command,
    verb: String,
    input: Vec<u8>,
}

impl Git {
    /// Git in `directory`, whatever repository the environment points at. Hooks run.
    fn at(directory: &Path, arguments: &[&str]) -> Self {
        let mut git = Self::new(directory, &[], arguments);
        process::remove_env(&mut git.command, |name| LOCATING.contains(&name));
        git
    }

    fn new(directory: &Path, settings: &[&str], arguments: &[&str]) -> Self {
        let mut command = process::command("git");
        process::remove_env(&mut command, |name| DISTORTING.contains(&name));
        command.current_dir(directory).envs([
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        // Without a terminal, ssh would ask in a window that nobody may be there to answer.
        if std::env::var_os(SSH_ASKPASS_REQUIRE).is_none() {
            command.env(SSH_ASKPASS_REQUIRE, "never");
        }
        command
            .args(PINNED.iter().chain(settings).flat_map(|setting| ["-c", setting]))
            .args(arguments);
        let verb = arguments.iter().find(|word| !word.starts_with('-') && !word.contains('='));
        Self { command, verb: verb.copied().unwrap_or_default().to_owned(), input: Vec::new() }
    }

    fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    fn in_directory(mut self, directory: &Path) -> Self {
        self.command.current_dir(directory);
        self
    }

    /// The output, whatever the exit code. A killed git has none, and must not pass for a "no".
    fn attempt(mut self) -> Result<process::Output> {
        let output = process::run(&mut self.command, &self.input, DEADLINE)?;
        if output.status.code().is_none() {
            return Err(Failure::system(format!(
                "git {} was killed ({})",
                self.verb, output.status
            )));
        }
        Ok(output)
    }

    fn bytes(self) -> Result<Vec<u8>> {
        let verb = self.verb.clone();
        let output = self.attempt()?;
        if !output.status.success() {
            let words = text::clip(&output.stderr_text(), 600);
            let failure = Failure::system(format!("git {verb}: {words}"));
            let is_read_only = CANNOT_WRITE.iter().any(|sign| words.contains(sign));
            return Err(if is_read_only { failure.with_hint(READ_ONLY_HINT) } else { failure });
        }
        Ok(output.stdout)
    }

    fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }

    fn oid(self) -> Result<Oid> {
        let text = self.text()?;
        Oid::parse(&text).with_context(|| format!("git printed {text:?} in place of an object id"))
    }

    /// The output of a question whose answer may be "no such thing".
    fn optional(self) -> Result<Option<String>> {
        let output = self.attempt()?;
        Ok(output.status.success().then(|| output.stdout_text()))
    }
}

/// A work tree and its git directory, by absolute paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repo {
    pub root: PathBuf,
    /// The directory of this worktree's own state.
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    index: PathBuf,
    objects: PathBuf,
    /// Whether the caller's `GIT_*` variables describe this repository.
    is_callers: bool,
    /// Settings for each of our calls here. They outrank all of the user's.
    pinned: Vec<String>,
}

/// Why a directory gives no repository.
enum NoRepo {
    UnusableGit(&'static str),
    /// With git's own words.
    NoWorkTree(String),
    /// The root of a jj workspace in which git finds no work tree, or that of another workspace.
    JjWorkspace(PathBuf),
}

impl Repo {
    /// The repository that holds the caller's work in `directory`.
    pub fn find(directory: &Path) -> Result<Option<Self>> {
        Ok(Self::of_work_in(directory)?.ok())
    }

    /// The repository on which the caller's own `git` would act in `directory`.
    pub fn found_by_git(directory: &Path) -> Result<Option<Self>> {
        Ok(Self::locate(directory, true)?.ok())
    }

    /// In a jj workspace inside a checkout, git finds that checkout. Its files are not the ones that
    /// the user is editing, so a review of them would be a pass for the wrong change.
    fn of_work_in(directory: &Path) -> Result<Result<Self, NoRepo>> {
        Ok(match (Self::locate(directory, true)?, jj::workspace_of(directory)) {
            (Ok(repo), Some(workspace))
                if workspace != repo.root && workspace.starts_with(&repo.root) =>
            {
                Err(NoRepo::JjWorkspace(workspace))
            }
            (Err(NoRepo::NoWorkTree(_)), Some(workspace)) if !workspace.join(".git").exists() => {
                Err(NoRepo::JjWorkspace(workspace))
            }
            (found, _) => found,
        })
    }

    /// As `find` in the current directory, for commands that need a repository.
    pub fn current() -> Result<Self> {
        Self::of_work_in(Path::new("."))?.map_err(|why| match why {
            NoRepo::UnusableGit(words) => {
                refuse(words, "install git 2.34 or later, and put it on PATH")
            }
            NoRepo::NoWorkTree(words) => refuse(
                format!("not inside a git work tree ({words})"),
                "run this in the repository that holds the change",
            ),
            NoRepo::JjWorkspace(workspace) => jj::without_git(&workspace),
        })
    }

    /// The current directory, from the root of the work tree.
    pub fn current_directory(&self) -> PathBuf {
        let current = std::env::current_dir().unwrap_or_default();
        current.strip_prefix(&self.root).map(Path::to_owned).unwrap_or_default()
    }

    /// A repository of our own making.
    pub fn open(directory: &Path) -> Result<Self> {
        Self::locate(directory, false)?.map_err(|why| match why {
            NoRepo::UnusableGit(words) => Failure::system(words),
            NoRepo::NoWorkTree(words) => Failure::system(words),
            NoRepo::JjWorkspace(workspace) => jj::without_git(&workspace),
        })
    }

    /// The repository with this git directory, which is not looked at.
    fn of_git_dir(root: &Path, git_dir: PathBuf) -> Self {
        Self {
            root: root.to_owned(),
            index: git_dir.join("index"),
            objects: git_dir.join("objects"),
            common_dir: git_dir.clone(),
            git_dir,
            is_callers: false,
            pinned: Vec::new(),
        }
    }

    fn locate(directory: &Path, is_callers: bool) -> Result<Result<Self, NoRepo>> {
        let arguments = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-dir",
            "--git-common-dir",
            "--git-path",
            "index",
            "--git-path",
            "objects",
        ];
        let git = if is_callers {
            Git::new(directory, &[], &arguments)
        } else {
            Git::at(directory, &arguments)
        };
        let output = match git.attempt() {
            Err(_) if process::find("git").is_none() => {
                return Ok(Err(NoRepo::UnusableGit("git is not installed")));
            }
            output => output?,
        };
        if !output.status.success() {
            let words = text::clip(&output.stderr_text(), 300);
            return Ok(Err(NoRepo::NoWorkTree(words)));
        }
        let lines = output.stdout.trim_ascii_end().split(|byte| *byte == b'\n');
        let paths: Vec<PathBuf> = lines.map(|line| OsStr::from_bytes(line).into()).collect();
        let Ok([root, git_dir, common_dir, index, objects]) = <[PathBuf; 5]>::try_from(paths)
        else {
            return Ok(Err(NoRepo::UnusableGit(
                "git is older than 2.34, or the repository's path holds a newline",
            )));
        };
        Ok(Ok(Self { root, git_dir, common_dir, index, objects, is_callers, pinned: Vec::new() }))
    }

    /// Git at the root of this repository, with no hook and no personal attributes.
    fn git(&self, arguments: &[&str]) -> Git {
        let settings = ["core.hooksPath=/dev/null", "core.attributesFile=/dev/null"];
        self.configured_git(&settings, arguments)
    }

    fn configured_git(&self, settings: &[&str], arguments: &[&str]) -> Git {
        let pinned = self.pinned.iter().map(String::as_str);
        let settings = Vec::from_iter(pinned.chain(settings.iter().copied()));
        let mut git = Git::new(&self.root, &settings, arguments);
        if !self.is_callers {
            process::remove_env(&mut git.command, |name| LOCATING.contains(&name));
        }
        git.env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.root)
            .env("GIT_INDEX_FILE", &self.index)
    }
}

/// The fields of output made with `-z`.
fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.strip_suffix(b"\0").into_iter().flat_map(|body| body.split(|byte| *byte == 0))
}

/// Input for `-z --stdin`.
fn nul_terminated(names: impl IntoIterator<Item = OsString>) -> Vec<u8> {
    names.into_iter().flat_map(|name| name.into_encoded_bytes().into_iter().chain([0])).collect()
}
