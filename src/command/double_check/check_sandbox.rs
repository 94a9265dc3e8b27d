//! Where the pull request's own code runs, as a check or through a hook: a snapshot of the fix,
//! with no GitHub credentials or model keys, and under Landlock nothing else to write to.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Session;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::git::snapshot::Snapshot;
use crate::reviewer::{Profile, Reviewer, keys};
use crate::run::scratch::GRACE;
use crate::sys::confine::{self, Bounds};
use crate::sys::files;
use crate::sys::process::{self, Output};
use crate::sys::process_tree::ProcessTree;

/// Other ways to a login than a token, and the files through which a step of a GitHub Actions
/// job sets up the next.
const WITHHELD: &[&str] = &[
    "SSH_AUTH_SOCK",
    "SSH_ASKPASS",
    "DBUS_SESSION_BUS_ADDRESS",
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_OUTPUT",
];
/// A shorter value, such as the `none` that a local model takes for a key, is no secret.
const SHORTEST_KEY: usize = 12;
const DEVICES: &[&str] = &["/dev/zero", "/dev/shm", "/dev/ptmx", "/dev/pts"];

pub struct CheckSandbox<'a> {
    session: &'a Session<'a>,
    snapshot: Snapshot,
    temp: PathBuf,
}

impl<'a> CheckSandbox<'a> {
    /// Checks out `tree`, staged on top of `head`.
    pub fn new(session: &'a Session<'a>, head: &Oid, tree: &Oid) -> Result<Self> {
        let snapshot = session.workspace.snapshot("check", head, tree)?;
        snapshot.mark_as_trial()?;
        let temp = session.workspace.fresh_path("tmp")?;
        files::create_private_dir(&temp)?;
        Ok(Self { session, snapshot, temp })
    }

    pub fn root(&self) -> &Path {
        self.snapshot.root()
    }

    pub fn is_confined(&self) -> bool {
        self.session.options.uses_landlock()
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = process::command(program);
        let mut keys = keys::variables(&self.session.project);
        keys.extend(process::GITHUB_TOKENS.iter().map(|name| (*name).to_owned()));
        // The same key may be there under a name of the user's own.
        let values = Vec::from_iter(keys.iter().flat_map(std::env::var));
        process::remove_env(&mut command, |name| {
            process::is_github_credential(name)
                || WITHHELD.contains(&name)
                || name.starts_with("GIT_")
                || keys.iter().any(|key| key == name)
                || std::env::var(name)
                    .is_ok_and(|value| value.len() >= SHORTEST_KEY && values.contains(&value))
        });
        command.env("PATH", process::search_path_with_project_tools());
        command.current_dir(self.root()).env("PWD", self.root()).env("TMPDIR", &self.temp);
        // Caches move here because the real ones cannot be written.
        for (name, directory) in
            [("GH_CONFIG_DIR", "gh"), ("XDG_CACHE_HOME", "cache"), ("npm_config_cache", "npm")]
        {
            command.env(name, self.temp.join(directory));
        }
        // The user's and the system's settings name the credential helpers.
        command.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        command
    }

    /// Waits for the process, then ends whatever it has left running.
    pub fn run(&self, command: &mut Command, input: &str) -> Result<Output> {
        let Session { request, workspace, options, .. } = self.session;
        if self.is_confined() {
            let mut writable = vec![self.root().to_owned(), self.temp.clone()];
            writable.extend(DEVICES.iter().map(PathBuf::from));
            writable.extend(options.allow_writes.iter().cloned());
            // A check may need a local database, or Docker.
            let bounds = Bounds { writable, hidden: self.credential_files(), keeps_sockets: true };
            confine::restrict(command, &bounds)?;
        }
        let id = workspace.scratch.id()?;
        ProcessTree::mark(command, &id);
        let output = process::run(command, input.as_bytes(), request.check_deadline);
        ProcessTree::of_group(&id, output.as_ref().ok().map(|output| output.group)).end(GRACE);
        output
    }

    fn credential_files(&self) -> Vec<PathBuf> {
        let mut paths = keys::places(&[], None);
        let with_github_login =
            Reviewer::all().map(Reviewer::profile).filter(|cli| cli.needs_github_token);
        paths.extend(with_github_login.filter_map(Profile::home_dir));
        paths.retain(|place| !self.session.options.opens(place));
        // A CI checkout keeps its token in the repository's own settings.
        paths.extend(self.session.checkout.as_ref().map(|repo| repo.common_dir.join("config")));
        paths
    }
}
