//! From a fixer's edits to a commit on the pull request's branch: checks, hooks, commit, push.
//!
//! The user's hooks run the project's code, which the fixer has just edited. So they run in the
//! sandbox, on a commit made there, and must pass; the commit that is pushed has the same tree and
//! message, but is made in our own repository, where nothing foreign runs beside the credentials.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::check_sandbox::CheckSandbox;
use super::failure::{not_pushed, not_pushed_because};
use super::folder::Stage;
use super::{Session, added_secrets};
use crate::domain::change::Oid;
use crate::domain::error::{Context, Result};
use crate::domain::text;
use crate::git::Repo;
use crate::git::commit::Committer;
use crate::github::Pull;
use crate::sys::own_secrets;
use crate::sys::process::Output;

pub struct Delivery<'a> {
    pub session: &'a Session<'a>,
    pub pull: &'a Pull,
    pub head: &'a Oid,
    pub tree: &'a Oid,
}

impl Delivery<'_> {
    /// The pushed commit. `git_settings` are the workspace's from before the fixer ran.
    pub fn deliver(&self, message: &str, git_settings: &[u8]) -> Result<Oid> {
        if let Some(secret) = added_secrets(self.session, self.head, self.tree)?.first() {
            return Err(not_pushed(format!("the fix adds {} to {}", secret.what, secret.path)));
        }
        let login = &self.session.login;
        let committer =
            self.users_repo().committer(login, &format!("{login}@users.noreply.github.com"))?;
        let hooks = self.hooks_directory()?;
        let sandbox = CheckSandbox::new(self.session, self.head, self.tree)?;
        let passed = self
            .run_checks(&sandbox)
            .and_then(|()| self.run_hooks(&sandbox, &hooks, &committer.identity, message));
        self.session.expect_git_settings(git_settings)?;
        let commit = self.commit(&passed?, &committer)?;
        self.push(&commit).map(|()| commit)
    }

    fn run_checks(&self, sandbox: &CheckSandbox<'_>) -> Result<()> {
        for (index, check) in self.session.checks().iter().enumerate() {
            self.session.note(&format!("running the check `{check}`"));
            let mut shell = sandbox.command("sh");
            shell.arg("-c").arg(format!("exec 2>&1\n{check}"));
            let log = format!("check-{}.log", index + 1);
            self.pass(sandbox, &mut shell, "", &format!("the check '{check}'"), &log)?;
        }
        Ok(())
    }

    /// Runs a check or a hook, which must succeed. Output can hold secrets that the mask does not
    /// know, so it goes to a local file and never into the comment.
    fn pass(
        &self,
        sandbox: &CheckSandbox<'_>,
        command: &mut Command,
        input: &str,
        what: &str,
        log: &str,
    ) -> Result<Output> {
        let output = sandbox
            .run(command, input)
            .map_err(|error| not_pushed_because(&format!("{what} did not finish"), error))?;
        let said = [output.stdout.as_slice(), &output.stderr].concat();
        let path = self.session.folder.write(Stage::Fix, log, &said)?;
        if output.status.success() {
            return Ok(output);
        }
        self.session.note(&format!("{what} failed; its output is in {}", path.display()));
        let said = String::from_utf8_lossy(&said).to_lowercase();
        if sandbox.is_confined() && said.contains("permission denied") {
            self.session.note(
                "it may write only in its checkout and $TMPDIR; --allow-write PATH adds a path",
            );
        }
        Err(not_pushed(format!("{what} failed ({})", output.status)))
    }

    /// The commit message as the hooks left it.
    fn run_hooks(
        &self,
        sandbox: &CheckSandbox<'_>,
        hooks: &Path,
        identity: &[(String, String)],
        message: &str,
    ) -> Result<String> {
        let git = |arguments: &[&str]| {
            let mut setting = std::ffi::OsString::from("core.hooksPath=");
            setting.push(hooks);
            let mut git = sandbox.command("git");
            git.arg("-c").arg(setting).args(arguments).envs(identity.iter().cloned());
            git
        };
        let mut commit = git(&["commit", "--quiet", "--message", message]);
        self.pass(sandbox, &mut commit, "", "git commit, with your hooks,", "commit.log")?;
        let made = sandbox.run(&mut git(&["log", "-1", "--format=%T %H %B"]), "")?.stdout_text();
        let rest = made.strip_prefix(&format!("{} ", self.tree));
        let Some((commit, message)) = rest.and_then(|rest| rest.split_once(' ')) else {
            return Err(not_pushed(
                "a check or a hook staged changes of its own, which nothing checked",
            ));
        };
        if !sandbox
            .run(&mut git(&["diff", "--quiet", "--no-ext-diff", "HEAD"]), "")?
            .status
            .success()
        {
            return Err(not_pushed(
                "a check or a hook edited tracked files, so the checks ran on other content",
            ));
        }
        let pre_push = sandbox.root().join(hooks).join("pre-push");
        if nix::unistd::access(&pre_push, nix::unistd::AccessFlags::X_OK).is_ok() {
            let (url, branch) = destination(self.pull)?;
            let update = format!("HEAD {commit} {branch} {}\n", self.head);
            // Through a shell, which like git also runs a script that has no `#!` line.
            let mut hook = sandbox.command("sh");
            hook.args(["-c", "\"$0\" \"$@\""]).arg(pre_push).args([url, url]);
            self.pass(sandbox, &mut hook, &update, "your pre-push hook", "pre-push.log")?;
        }
        Ok(format!("{message}\n"))
    }

    /// The repository whose git settings are the user's: their checkout, or else our new clone.
    fn users_repo(&self) -> &Repo {
        self.session.checkout.as_ref().unwrap_or(&self.session.workspace.repo)
    }

    fn hooks_directory(&self) -> Result<PathBuf> {
        // A relative path means the project's own hooks, and only the sandbox has those.
        if self.session.checkout.is_none()
            && let Some(path) = self.users_repo().users_path("core.hooksPath")?
        {
            return Ok(path);
        }
        Ok(self.users_repo().hooks_path()?.directory.unwrap_or_else(|| "/dev/null".into()))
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

/// The address and the ref to which a fix goes.
pub fn destination(pull: &Pull) -> Result<(&str, String)> {
    let repo = pull.head.repo.as_ref().context("the branch's repository is gone")?;
    Ok((&repo.clone_url, format!("refs/heads/{}", pull.head.name)))
}
