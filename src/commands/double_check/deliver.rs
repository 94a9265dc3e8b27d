//! Takes a fixer's edits to a commit on the pull request's branch: checks, hooks, commit, push.
//!
//! The checks and the user's git hooks run the project's code, which the fixer has just edited.
//! That code must not run beside the credentials for the push, so there are two commits:
//!
//! 1. In a [`CheckSandbox`], the checks run on a snapshot of the fix, and a trial commit there runs
//!    the hooks. All of them must succeed.
//! 2. The commit that is pushed has the same tree and message, but is made in the private
//!    repository, where none of the project's code runs.

use std::path::{Path, PathBuf};

use super::failure::{not_pushed, not_pushed_because};
use super::folder::Stage;
use super::session::Session;
use crate::base::error::{Context, Result};
use crate::base::{limits, text};
use crate::change::Oid;
use crate::change::deny_rules::DenyRules;
use crate::finding::reproduction::{Ending, Ran};
use crate::git::commit::Committer;
use crate::github::types::Pull;
use crate::reviewer::keys;
use crate::reviewer::tools::tool_files::{ToolFiles, Versions};
use crate::sandbox::execute::{self, CommandSandbox, Limits};
use crate::sandbox::{Layout, proof};
use crate::sys::{own_secrets, process};

/// One fix on its way to the pull request's branch.
pub struct Delivery<'a> {
    pub session: &'a Session<'a>,
    pub pull: &'a Pull,
    /// The commit that the fixer started from, which becomes the parent of the fix.
    pub head: &'a Oid,
    /// The files as the fixer left them.
    pub tree: &'a Oid,
}

impl Delivery<'_> {
    /// Returns the pushed commit. `git_settings` are the workspace's from before the fixer ran.
    pub fn deliver(&self, message: &str, git_settings: &[u8]) -> Result<Oid> {
        if let Some(secret) = self.session.added_secrets(self.head, self.tree)?.first() {
            return Err(not_pushed(format!("the fix adds {} to {}", secret.what, secret.path)));
        }
        let login = &self.session.login;
        let committer = self
            .session
            .users_repo()
            .committer(login, &format!("{login}@users.noreply.github.com"))?;
        let hooks = self.hooks_directory()?;
        let sandbox = CheckSandbox::new(self.session, self.head, self.tree, &hooks)?;
        let checked_message = self
            .run_checks(&sandbox)
            .and_then(|()| self.run_hooks(&sandbox, &hooks, &committer.identity, message));
        // This comes first, since a check that failed may have changed the settings too.
        self.session.expect_git_settings(git_settings)?;
        let commit = self.commit(&checked_message?, &committer)?;
        self.push(&commit).map(|()| commit)
    }

    fn run_checks(&self, sandbox: &CheckSandbox<'_>) -> Result<()> {
        for (index, check) in self.session.checks().iter().enumerate() {
            self.session.note(&format!("running the check `{check}`"));
            let log = format!("check-{}.log", index + 1);
            self.run_to_success(sandbox, check, &format!("the check '{check}'"), &log)?;
        }
        Ok(())
    }

    /// Runs a check or a hook, and fails with `NotPushed` unless it succeeds. Its output can
    /// contain secrets that the mask does not know, so that goes to the file `log` and never into
    /// the comment.
    fn run_to_success(
        &self,
        sandbox: &CheckSandbox<'_>,
        script: &str,
        what: &str,
        log: &str,
    ) -> Result<()> {
        let Ran { ending, output } = sandbox
            .run(script)
            .map_err(|error| not_pushed_because(&format!("{what} did not finish"), error))?;
        let path = self.session.folder.write(Stage::Fix, log, output.as_bytes())?;
        if ending == Ending::Exited(0) {
            return Ok(());
        }
        self.session.note(&format!("{what} failed; its output is in {}", path.display()));
        if sandbox.is_confined() {
            self.session.note(
                "it ran in a sandbox; in your own settings `run_paths` adds a path to read and `double_check.check_variables` a variable, and --allow-write PATH adds a path to write",
            );
        }
        Err(not_pushed(match ending {
            Ending::Exited(code) => format!("{what} failed (exit status: {code})"),
            _ => format!("{what} did not finish: it {ending}"),
        }))
    }

    /// Runs the user's commit hooks on a trial commit, and then their pre-push hook. Returns the
    /// commit message as the hooks left it.
    fn run_hooks(
        &self,
        sandbox: &CheckSandbox<'_>,
        hooks: &Path,
        identity: &[(String, String)],
        message: &str,
    ) -> Result<String> {
        let variables =
            Vec::from_iter(identity.iter().map(|(name, value)| format!("{name}={value}")));
        let export =
            shlex::try_join(["export"].into_iter().chain(variables.iter().map(String::as_str)))?;
        let setting =
            format!("core.hooksPath={}", hooks.to_str().context("the hooks' path is not UTF-8")?);
        let commit =
            shlex::try_join(["git", "-c", &setting, "commit", "--quiet", "--message", message])?;
        let commit = if identity.is_empty() { commit } else { format!("{export}; {commit}") };
        let commit = hooks_exist_script(hooks)? + &commit;
        self.run_to_success(sandbox, &commit, "git commit, with your hooks,", "commit.log")?;
        // What is pushed must be what was checked, so the trial commit must have the fixer's tree.
        let made = sandbox.run("git log -1 --format='%T %H %B' 2>/dev/null")?.output;
        let rest = made.trim_end().strip_prefix(&format!("{} ", self.tree));
        let Some((commit, message)) = rest.and_then(|rest| rest.split_once(' ')) else {
            return Err(not_pushed(
                "a check or a hook staged changes of its own, which nothing checked",
            ));
        };
        if sandbox.run("git diff --quiet --no-ext-diff HEAD")?.ending != Ending::Exited(0) {
            return Err(not_pushed(
                "a check or a hook edited tracked files, so the checks ran on other content",
            ));
        }
        // Nothing is pushed from the sandbox, so the hook is called by hand, as git would call it.
        let pre_push = sandbox.root().join(hooks).join("pre-push");
        if is_executable(&pre_push) {
            let (url, branch) = destination(self.pull)?;
            let update =
                shlex::try_join(["echo", &format!("HEAD {commit} {branch} {}", self.head)])?;
            let hook = shlex::try_join([&pre_push.to_string_lossy(), url, url])?;
            self.run_to_success(
                sandbox,
                &format!("{update} | {hook}"),
                "your pre-push hook",
                "pre-push.log",
            )?;
        }
        Ok(format!("{message}\n"))
    }

    fn hooks_directory(&self) -> Result<PathBuf> {
        // A relative path is returned as it is. It means the project's own hooks, and with no
        // checkout only the sandbox has those.
        if self.session.checkout.is_none()
            && let Some(path) = self.session.users_repo().users_path("core.hooksPath")?
        {
            return Ok(path);
        }
        Ok(self.session.users_repo().hooks_path()?.directory.unwrap_or_else(|| "/dev/null".into()))
    }

    fn commit(&self, message: &str, committer: &Committer) -> Result<Oid> {
        let repo = &self.session.workspace.repo;
        repo.commit_tree(self.tree, self.head, &own_secrets::mask().text(message), committer)
            .map_err(|cause| not_pushed_because("the commit failed", cause))
    }

    fn branch_tip(&self) -> Result<Option<Oid>> {
        let tip = self.session.workspace.branch_tip(self.pull);
        tip.map_err(|cause| not_pushed_because("the branch cannot be reached", cause))
    }

    fn push(&self, commit: &Oid) -> Result<()> {
        // A plain push would also bring back a branch that was deleted or rewound.
        if self.branch_tip()?.as_ref() != Some(self.head) {
            return Err(not_pushed("the branch moved while the fix was being made"));
        }
        let (url, branch) = destination(self.pull)?;
        let output = self.session.workspace.repo.push(url, commit, &branch)?;
        // A connection can drop after the branch has moved.
        if output.status.success() || self.branch_tip()?.as_ref() == Some(commit) {
            return Ok(());
        }
        let words = text::clip(&output.stderr_text(), 400);
        Err(not_pushed(format!("the push was refused: {words}")))
    }
}

/// The URL and the ref to which a fix is pushed.
pub fn destination(pull: &Pull) -> Result<(&str, String)> {
    let repo = pull.head.repo.as_ref().context("the branch's repository is gone")?;
    Ok((&repo.clone_url, format!("refs/heads/{}", pull.head.name)))
}

/// Where checks and hooks run: a snapshot of the fix, in the sandbox that a reviewer's commands
/// get. Unlike those commands it has the network, since a check installs packages.
struct CheckSandbox<'a> {
    session: &'a Session<'a>,
    layout: Layout,
    /// `None` under `--no-confine`.
    sandbox: Option<CommandSandbox>,
}

impl<'a> CheckSandbox<'a> {
    /// Checks out `tree`, staged on top of `head`. `hooks` is the directory of the user's git
    /// hooks.
    fn new(session: &'a Session<'a>, head: &Oid, tree: &Oid, hooks: &Path) -> Result<Self> {
        let Session { workspace, options, checkout, .. } = session;
        let snapshot = workspace.snapshot("check", head, tree)?;
        snapshot.mark_as_trial()?;
        let mut readable = [options.run_paths.clone(), needed_by_hooks(hooks)].concat();
        if workspace.repo.borrows_objects() {
            // The checkout's objects include its stash, and branches that were never pushed.
            snapshot.stop_borrowing()?;
        } else {
            readable.push(workspace.repo.common_dir.join("objects"));
        }
        let mut private = keys::places(&[], None);
        if let Some(checkout) = checkout {
            private.extend([checkout.root.clone(), checkout.common_dir.clone()]);
            // The checkout is hidden, except for its installed dependencies. A hook manager's
            // program may be among those, and the PATH may point there.
            let (repo, tree, base) = (workspace.repo.clone(), tree.clone(), head.clone());
            let versions = Versions { repo, tree, base, renames: Vec::new() };
            let mut tool_files = ToolFiles::open(&versions, &DenyRules::default(), &checkout.root)?;
            readable.extend(tool_files.installed_places()?);
        }
        let layout = Layout {
            copy: snapshot.root().to_owned(),
            checkout: snapshot.root().to_owned(),
            has_toolchains: true,
            readable,
            writable: options.allow_writes.clone(),
            private,
            // A check builds the whole project, so only deny rules on paths outside it apply.
            rules: session.deny_filter().outside_project(),
            has_network: true,
            variables: session.config.check_variables.clone(),
            ..Layout::default()
        };
        let confine =
            || CommandSandbox::new(&proof::enforcer()?, &layout, &workspace.fresh_path("home")?);
        let sandbox = (!options.no_confine).then(confine).transpose()?;
        Ok(Self { session, layout, sandbox })
    }

    fn root(&self) -> &Path {
        &self.layout.copy
    }

    fn is_confined(&self) -> bool {
        self.sandbox.is_some()
    }

    /// Runs a shell script, and then ends whatever it has left running.
    fn run(&self, script: &str) -> Result<Ran> {
        let limits =
            Limits { time: self.session.request.check_deadline, output_bytes: limits::DIFF_BYTES };
        match &self.sandbox {
            Some(sandbox) => sandbox.run(script, limits),
            None => execute::run_unconfined(
                &self.layout,
                &self.session.workspace.scratch.id()?,
                script,
                limits,
            ),
        }
    }
}

/// The paths that the sandbox must be able to read for the hooks to run: their directory, the
/// target of each hook that is a symlink, and this binary, which the gate's hook calls.
fn needed_by_hooks(hooks: &Path) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(std::env::current_exe().into_iter().chain(process::find("rubber-duck")));
    for file in hook_files(hooks) {
        paths.extend(file.read_link().map(|target| file.with_file_name("").join(target)));
    }
    paths.extend(scripts_directory(hooks).map(Path::to_owned));
    paths
}

/// A shell script that fails unless each hook is visible in the sandbox. Git skips a hook that it
/// cannot start, so the commit would otherwise succeed without it.
fn hooks_exist_script(hooks: &Path) -> Result<String> {
    let mut script = String::new();
    for file in hook_files(hooks) {
        let test = if is_executable(&file) { "-x" } else { "-e" };
        let file = shlex::try_quote(&file.to_string_lossy())?.into_owned();
        script +=
            &format!("test {test} {file} || {{ echo {file} is not in the sandbox; exit 1; }}\n");
    }
    Ok(script)
}

/// The directory with the hooks that the user wrote. With husky that is `.husky`, since the hooks
/// in `.husky/_` only start the scripts there. `None` if `hooks` is relative or no directory.
fn scripts_directory(hooks: &Path) -> Option<&Path> {
    let top = hooks.parent().filter(|_| hooks.ends_with("_")).unwrap_or(hooks);
    (hooks.is_absolute() && hooks.is_dir()).then_some(top)
}

fn hook_files(hooks: &Path) -> impl Iterator<Item = PathBuf> {
    let entries =
        scripts_directory(hooks).into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    entries.map(|entry| entry.path()).filter(|file| file.is_file())
}

fn is_executable(file: &Path) -> bool {
    nix::unistd::access(file, nix::unistd::AccessFlags::X_OK).is_ok()
}
