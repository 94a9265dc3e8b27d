//! Confines a reviewer's program, so that it cannot write to the user's files or read their
//! credentials.
//!
//! The program loses the environment variables that it does not need, and gets a private temporary
//! directory. If it has no working sandbox of its own, Landlock limits what it can write and hides
//! the places that hold credentials. Not every protection is possible on every system, so each one
//! that is missing gets a line in `unenforced`, which the user sees in the result.

use std::path::PathBuf;

use super::job::{Job, Workdir};
use super::scratch::Scratch;
use super::scratch::record::Protection;
use super::start_dir::{self, StartDir};
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::Paths;
use crate::git::Repo;
use crate::git::snapshot::{self, Snapshot};
use crate::reviewer::call::Role;
use crate::reviewer::constraints::{CliConstraints, Sandbox};
use crate::reviewer::program::Invocation;
use crate::reviewer::services::Service;
use crate::reviewer::tools::tool_files::Versions;
use crate::reviewer::{keys, shims};
use crate::sandbox::confinement::Confinement;
use crate::sys::confine::{self, Bounds, Landlock};
use crate::sys::{files, process};

const COPILOT_TOKEN: &str = "COPILOT_GITHUB_TOKEN";

/// What decides how the program of one call is confined.
pub struct Hardening<'a> {
    pub job: &'a Job,
    pub start: &'a StartDir,
    pub constraints: &'a CliConstraints,
}

impl Hardening<'_> {
    /// Cleans the program's environment and confines it. Returns the protection that is in force.
    pub fn apply(&self, scratch: &Scratch, invocation: &mut Invocation) -> Result<Protection> {
        let Self { job, start, constraints } = *self;
        // The change must not be able to choose the program that starts: see `start_dir`.
        if invocation.gets_files_late {
            start_dir::check_outside_checkout(&start.cwd, &job.project.root)?;
        } else if self.has_own_tools() && invocation.command.get_current_dir() == Some(&start.cwd) {
            let program = invocation.command.get_program().as_ref();
            shims::check_start_among_files(program, || self.changed_paths())?;
        }
        let private = fs_err::canonicalize(scratch.private())?;
        let temp = private.join("tmp");
        files::create_private_dir(&temp)?;

        process::remove_env(&mut invocation.command, |name| self.removes_variable(name));
        if self.has_own_tools() {
            invocation.command.envs(snapshot::neutral_environment(&start.cwd, &private)?);
            invocation.unenforced.extend(constraints.own_tool_gaps.iter().cloned());
        }
        // With an empty config directory, `gh` and `glab` do not find the user's login.
        if !self.needed_services().contains(&Service::GitHub) {
            invocation.command.env("GH_CONFIG_DIR", temp.join("gh"));
        }
        if !self.needed_services().contains(&Service::GitLab) {
            invocation.command.env("GLAB_CONFIG_DIR", temp.join("glab"));
        }
        let cwd = invocation.command.get_current_dir().unwrap_or(&start.cwd).to_owned();
        invocation.command.env("TMPDIR", &temp).env("PWD", cwd);

        if !self.has_shell() && !job.options.allow_commands.is_empty() {
            let gap = format!("--allow-command has no effect: {} has no shell", job.reviewer);
            invocation.unenforced.push(gap);
        }
        invocation.writable.push(temp);
        invocation.writable.extend(start.copy.as_ref().and_then(Snapshot::writable));
        invocation.writable.extend(job.options.allow_writes.iter().cloned());
        let confinement = self.confine(invocation)?;
        let mut unenforced = constraints.check(&job.sandbox, confinement)?;
        unenforced.extend(invocation.unenforced.iter().cloned());
        Ok(Protection {
            confinement: Some(confinement),
            unenforced: Some(unenforced),
            changed_files: None,
            warnings: self.warnings(),
        })
    }

    /// The paths of the change. The launcher does not know which change its prompt is about, so it
    /// takes every file that the branch or an unstaged edit has changed.
    fn changed_paths(&self) -> Result<Vec<RepoPath>> {
        Ok(match (&self.job.versions, &self.start.repo) {
            (Some(Versions { repo, base, tree, .. }), _) => {
                let changes = repo.changes(base, tree, &Paths::default())?;
                changes.into_iter().map(|change| change.path).collect()
            }
            (None, Some(repo)) => [repo.paths_changed_on_branch()?, repo.unstaged()?].concat(),
            (None, None) => Vec::new(),
        })
    }

    /// Whether the CLI has its usual tools, as opposed to rubber-duck's tools or read-only ones
    /// that are confined to a copy of the files.
    fn has_own_tools(&self) -> bool {
        !matches!(self.job.workdir, Workdir::Empty | Workdir::ServedFiles)
    }

    fn has_shell(&self) -> bool {
        self.has_own_tools() && self.constraints.has_shell
    }

    /// The services whose credentials the program needs.
    fn needed_services(&self) -> Vec<Service> {
        let mut needs = self.constraints.account.needs.clone();
        if self.fetches() {
            needs.extend([Service::Git, Service::GitHub, Service::GitLab]);
        }
        needs
    }

    /// Whether the program works in a copy of a partial clone, where git fetches missing objects.
    fn fetches(&self) -> bool {
        self.start.copy.as_ref().and_then(Snapshot::writable).is_some()
    }

    /// Whether this environment variable is removed before the program starts.
    fn removes_variable(&self, variable: &str) -> bool {
        let (job, account) = (self.job, &self.constraints.account);
        // In a directory that rubber-duck has prepared, nothing is left to fetch over SSH.
        let is_unneeded = variable == "SSH_AUTH_SOCK"
            && !matches!(job.workdir, Workdir::Caller | Workdir::WorkTree(_));
        // If copilot has a token of its own, it needs no other GitHub token, which might be able to
        // write to a repository.
        let has_own_token = std::env::var_os(COPILOT_TOKEN).is_some_and(|token| !token.is_empty());
        let is_its_login = job.reviewer.profile().needs_github_token
            && (variable == COPILOT_TOKEN || !has_own_token);
        variable.starts_with("GIT_")
            || is_unneeded
            || !is_its_login && process::is_github_credential(variable)
            || process::is_gitlab_credential(variable)
            || self.constraints.has_shell
                && keys::is_unneeded_variable(variable, job.reviewer, account)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.constraints.account.warning.clone());
        let runs_own_diff =
            matches!(self.job.workdir, Workdir::Caller) && self.constraints.has_shell;
        if runs_own_diff && self.start.work_tree().is_some_and(Repo::has_other_index) {
            warnings.push("GIT_INDEX_FILE names another index than the one that the reviewer saw, as in `git commit -a`; `rubber-duck review` takes that one".to_owned());
        }
        warnings
    }

    /// Applies Landlock if the reviewer has no sandbox of its own, and adds each missing protection
    /// to `invocation.unenforced`.
    fn confine(&self, invocation: &mut Invocation) -> Result<Confinement> {
        let Self { job, start, .. } = *self;
        if let Sandbox::Unproven(words) = &job.sandbox {
            invocation
                .unenforced
                .push(format!("the sandbox was asked for, but its probe failed: {words}"));
        }
        let without_landlock = job.sandbox.confinement(false);
        let mut hidden = keys::places(&self.needed_services(), Some(job.reviewer));
        if job.sandbox.confinement(true) != Confinement::Landlock
            || !self.may_use_landlock(invocation)
        {
            // The CLI's own sandbox hides the credentials, except those that must stay readable.
            if invocation.hides_keys {
                hidden.retain(|place| self.must_stay_readable(place));
            }
            // Readable credentials matter only if the model has a tool that can reach them.
            if self.has_own_tools() {
                invocation.unenforced.extend(readable_keys(&hidden));
            }
            if let Some(denied) =
                invocation.hidden.first().filter(|_| job.sandbox == Sandbox::Absent)
            {
                let reason = format!(
                    "without Landlock nothing keeps {}'s own tools from {}, which a rule denies",
                    job.reviewer,
                    denied.display()
                );
                return Err(Failure::new(FailureKind::Policy, reason)
                    .with_hint("use another CLI, or a plain `rubber-duck review`"));
            }
            return Ok(without_landlock);
        }
        let readable =
            Vec::from_iter(hidden.extract_if(.., |place| self.must_stay_readable(place)));
        invocation.unenforced.extend(readable_keys(&readable));
        hidden.append(&mut invocation.hidden);

        let reviewed = start.repo.as_ref().map_or(&start.cwd, |repo| &repo.root);
        // If a writable directory contains the reviewed files, Landlock does not protect them.
        let writable_ancestor = invocation
            .writable
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .find(|path| reviewed.starts_with(path));
        if matches!(job.role, Role::Fix) {
            invocation.writable.push(start.cwd.clone());
        }
        let inside = job
            .options
            .allow_writes
            .iter()
            .filter(|path| path.canonicalize().is_ok_and(|path| path.starts_with(reviewed)));
        invocation.unenforced.extend(inside.map(|path| {
            format!("--allow-write opens {}, in the reviewed repository", path.display())
        }));
        let keeps_sockets = self.keeps_sockets(invocation);
        let bounds = Bounds { writable: invocation.writable.clone(), hidden, keeps_sockets };
        confine::restrict(&mut invocation.command, &bounds)?;
        let Some(path) = writable_ancestor else { return Ok(Confinement::Landlock) };
        invocation.unenforced.push(format!(
            "Landlock does not guard the reviewed files: they lie in the writable {}",
            path.display()
        ));
        Ok(without_landlock)
    }

    /// Whether Landlock can be applied. If it cannot, or only in part, that is added to
    /// `unenforced`.
    fn may_use_landlock(&self, invocation: &mut Invocation) -> bool {
        let (may, gap) = match confine::landlock() {
            _ if self.job.options.no_confine => (false, "--no-confine switched Landlock off"),
            Landlock::Unavailable => (false, "Landlock is not available on this system"),
            Landlock::Partial => {
                (true, "this kernel's Landlock does not stop a file from being truncated")
            }
            Landlock::Full => return true,
        };
        invocation.unenforced.push(gap.to_owned());
        may
    }

    /// Whether a place with credentials has to stay readable, because `--allow-write` overlaps it
    /// or the reviewed files lie inside it.
    pub fn must_stay_readable(&self, place: &std::path::Path) -> bool {
        self.job.options.allows_write_near(place)
            || self.start.cwd.starts_with(place)
            || self.job.project.root.starts_with(place)
    }

    /// Whether the program keeps access to local sockets, which its login or a fetch may need. Open
    /// sockets are listed in `unenforced` only if the model can run arbitrary commands.
    fn keeps_sockets(&self, invocation: &mut Invocation) -> bool {
        let Self { job, constraints, .. } = *self;
        let keeps = constraints.account.uses_keyring
            || constraints.account.helper.is_some()
            || self.fetches();
        let runs_anything = job.sandbox_refusal().is_some()
            || self.has_shell() && !job.options.allow_commands.is_empty();
        if runs_anything && (keeps || !confine::can_close_sockets()) {
            let why = if keeps { "a login may need one" } else { "this kernel cannot close them" };
            invocation
                .unenforced
                .push(format!("commands can use local sockets such as ssh-agent's, since {why}"));
        }
        keeps
    }
}

/// The line for `unenforced` about credentials that the kernel does not hide.
fn readable_keys(places: &[PathBuf]) -> Option<String> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    let short = |place: &PathBuf| match place.strip_prefix(&home) {
        Ok(rest) if !home.as_os_str().is_empty() => format!("~/{}", rest.display()),
        _ => place.display().to_string(),
    };
    let names = Vec::from_iter(places.iter().map(short));
    (!names.is_empty()).then(|| format!("no sandbox hides the keys in {}", text::some_of(&names)))
}
