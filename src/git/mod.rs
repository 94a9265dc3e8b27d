//! Everything that rubber-duck asks of git. It runs the user's own `git` program.
//!
//! Git's output depends on the user's settings and environment. `GIT_EXTERNAL_DIFF`, for example,
//! replaces a diff with the output of any program, and `git replace` can swap one commit for
//! another. So every command is built by `Git::new`, which removes or overrides such influences.
//!
//! `Repo` is the handle on one repository. Most files of this folder add methods to it.
//!
//! Choosing the change to review:
//! - `target`: the staged change, the work tree, a branch or a commit.
//! - `subjects`: a range, a plan or an audit.
//! - `index`: the index and the work tree as git trees.
//!
//! Getting its diff:
//! - `diff`: the changed files and git's patches.
//! - `shown`: the patches as a reviewer gets them, decoded and with secrets masked.
//! - `submodule`: the diff inside a submodule.
//! - `versions`: the text of a file's versions, and the patches that git cannot make.
//!
//! Reading a repository:
//! - `tree`: the files, attributes and symlinks of one revision.
//! - `blobs`: many blobs at once, and the secrets in them.
//! - `objects`: one object at a time, for rubber-duck's tools.
//! - `refs`: HEAD, branches and base branches.
//! - `history`: questions about many commits, such as those of a push.
//! - `reflog`: how a branch was created or renamed.
//! - `carry`: whether a change is still the same after a rebase.
//!
//! Writing, and other repositories:
//! - `snapshot`: a temporary checkout of exactly the reviewed files.
//! - `private`: a temporary repository, such as the clone in which a double-check works.
//! - `commit`: commit messages, and committing a fix in the user's name.
//! - `remote`: the addresses of remotes, and pushing.
//! - `receipts`: the ref that stores receipts.
//!
//! The user's installation:
//! - `hooks`: where git looks for hooks.
//! - `version`: what the installed git can do.
//! - `jj`: detecting a Jujutsu workspace.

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

/// The time limit for one git command. It is long enough for a partial clone to fetch what it
/// lacks.
const DEADLINE: Duration = Duration::from_secs(1800);

/// Variables that point git at a repository, as a hook's `GIT_INDEX_FILE` does.
const LOCATING_VARIABLES: &[&str] = &[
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

/// Variables that change what a diff prints, or which files a pathspec matches.
const DISTORTING_VARIABLES: &[&str] = &[
    "GIT_DIFF_OPTS",
    "GIT_EXTERNAL_DIFF",
    "GIT_ATTR_SOURCE",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
];

/// Settings that every git command gets, whatever the user has configured.
const FIXED_SETTINGS: &[&str] = &[
    "core.quotePath=true",
    // The value is empty, since git before 2.36 would take `false` for the name of a hook.
    "core.fsmonitor=",
    "core.splitIndex=false",
    "diff.suppressBlankEmpty=false",
];

const SSH_ASKPASS_REQUIRE: &str = "SSH_ASKPASS_REQUIRE";

/// Parts of the messages that git prints when it may not write to its directory.
const CANNOT_WRITE: &[&str] =
    &["Read-only file system", "Operation not permitted", "insufficient permission"];
pub const READ_ONLY_HINT: &str =
    "make the git directory writable, or run this outside the sandbox that protects it";

/// A work tree and its git directory, by absolute paths.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repo {
    pub root: PathBuf,
    /// The directory with this worktree's own HEAD and index: `.git`, or `.git/worktrees/NAME`.
    pub git_dir: PathBuf,
    /// The directory with the refs and the config, which all worktrees share.
    pub common_dir: PathBuf,
    index: PathBuf,
    objects: PathBuf,
    /// Whether the `GIT_*` variables that rubber-duck was started with describe this repository. If
    /// they do not, they are removed for each command.
    is_callers: bool,
    /// Further `key=value` settings for each git command in this repository. They override all of
    /// the user's.
    pinned: Vec<String>,
}

/// Why no repository was found for a directory.
enum NoRepo {
    /// Git is missing or too old. This has the message for the user.
    UnusableGit(&'static str),
    /// Git found no work tree. This has git's error message.
    NoWorkTree(String),
    /// The directory is in the jj workspace with this root, which has no git work tree of its own.
    JjWorkspace(PathBuf),
}

impl Repo {
    /// The repository whose files the user edits in `directory`, if there is one.
    pub fn find(directory: &Path) -> Result<Option<Self>> {
        Ok(Self::locate_unless_in_jj(directory)?.ok())
    }

    /// The repository on which the user's own `git` would act in `directory`. This differs from
    /// `find` only in a jj workspace.
    pub fn found_by_git(directory: &Path) -> Result<Option<Self>> {
        Ok(Self::locate(directory, true)?.ok())
    }

    /// Like `locate`, but rejects a jj workspace that is not a git work tree.
    ///
    /// If such a workspace lies inside a checkout, git finds that checkout. Its files are not the
    /// ones that the user is editing, so a review of them would give a pass to the wrong change.
    fn locate_unless_in_jj(directory: &Path) -> Result<Result<Self, NoRepo>> {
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

    /// Like `find` in the current directory, but fails with a hint if there is no repository.
    pub fn current() -> Result<Self> {
        Self::locate_unless_in_jj(Path::new("."))?.map_err(|why| match why {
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

    /// The current directory, relative to the root of the work tree. It is empty outside of that.
    pub fn current_directory(&self) -> PathBuf {
        let current = std::env::current_dir().unwrap_or_default();
        current.strip_prefix(&self.root).map(Path::to_owned).unwrap_or_default()
    }

    /// The repository at `directory`, whatever variables such as `GIT_DIR` say. Those describe the
    /// repository in which rubber-duck was started, and would be wrong for a submodule, for
    /// example.
    pub fn open(directory: &Path) -> Result<Self> {
        Self::locate(directory, false)?.map_err(|why| match why {
            NoRepo::UnusableGit(words) => Failure::system(words),
            NoRepo::NoWorkTree(words) => Failure::system(words),
            NoRepo::JjWorkspace(workspace) => jj::without_git(&workspace),
        })
    }

    /// Describes a repository with the usual layout, without checking that it exists.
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

    /// Asks git for the paths of the repository around `directory`. Variables such as `GIT_DIR`
    /// apply only if `is_callers`.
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

    /// A command at the root of this repository, with hooks and the user's global attributes file
    /// switched off. This is the usual way to run git.
    fn git(&self, arguments: &[&str]) -> Git {
        let settings = ["core.hooksPath=/dev/null", "core.attributesFile=/dev/null"];
        self.configured_git(&settings, arguments)
    }

    /// Like `git`, but with `settings` in place of those two overrides. Use it where the result
    /// must agree with what the user's own git does, or to read `core.hooksPath`.
    fn configured_git(&self, settings: &[&str], arguments: &[&str]) -> Git {
        let pinned = self.pinned.iter().map(String::as_str);
        let settings = Vec::from_iter(pinned.chain(settings.iter().copied()));
        let mut git = Git::new(&self.root, &settings, arguments);
        if !self.is_callers {
            process::remove_env(&mut git.command, |name| LOCATING_VARIABLES.contains(&name));
        }
        git.env("GIT_DIR", &self.git_dir)
            .env("GIT_WORK_TREE", &self.root)
            .env("GIT_INDEX_FILE", &self.index)
    }
}

/// A git command that has not run yet. `attempt`, `bytes`, `text`, `oid` and `optional` run it.
struct Git {
    command: Command,
    /// The subcommand, such as `diff-tree`, for error messages.
    verb: String,
    input: Vec<u8>,
}

impl Git {
    /// A command that runs in `directory`, and ignores variables such as `GIT_DIR` that point at
    /// another repository. Unlike `Repo::git`, it does not switch hooks off.
    fn at(directory: &Path, arguments: &[&str]) -> Self {
        let mut git = Self::new(directory, &[], arguments);
        process::remove_env(&mut git.command, |name| LOCATING_VARIABLES.contains(&name));
        git
    }

    /// Each of `settings` is a `key=value` for git's `-c`.
    fn new(directory: &Path, settings: &[&str], arguments: &[&str]) -> Self {
        let mut command = process::command("git");
        process::remove_env(&mut command, |name| DISTORTING_VARIABLES.contains(&name));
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
            .args(FIXED_SETTINGS.iter().chain(settings).flat_map(|setting| ["-c", setting]))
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

    /// Runs the command and returns its output, whatever the exit code. It fails if a signal killed
    /// git, since a caller would otherwise mistake that for git saying "no".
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

    /// Runs the command and returns its stdout. Any exit code but 0 is an error.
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

    /// Runs a lookup, such as `git config KEY`. Any exit code but 0 gives `None`.
    fn optional(self) -> Result<Option<String>> {
        let output = self.attempt()?;
        Ok(output.status.success().then(|| output.stdout_text()))
    }
}

/// Splits the output of a command with `-z` into its NUL-terminated fields.
fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.strip_suffix(b"\0").into_iter().flat_map(|body| body.split(|byte| *byte == 0))
}

/// One id on each line, as the input of a command with `--stdin` or `--batch`.
fn id_lines<'a>(ids: impl IntoIterator<Item = &'a Oid>) -> String {
    ids.into_iter().map(|id| format!("{id}\n")).collect()
}

/// Joins names into the input of a command with `-z --stdin`.
fn nul_terminated(names: impl IntoIterator<Item = OsString>) -> Vec<u8> {
    names.into_iter().flat_map(|name| name.into_encoded_bytes().into_iter().chain([0])).collect()
}
