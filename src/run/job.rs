//! What to run, and starting its monitor.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use serde::{Deserialize, Serialize};

use super::capture::{Capture, Finished};
use super::options::Options;
use super::scratch::Scratch;
use super::scratch::record::{CopyMode, LaunchRecord};
use crate::base::error::{Context, Failure, FailureKind, Result, misuse};
use crate::base::roots::Roots;
use crate::git::Repo;
use crate::reviewer::call::Role;
use crate::reviewer::caller;
use crate::reviewer::constraints::Sandbox;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::runner::RunSetup;
use crate::reviewer::tools::tool_files::Versions;
use crate::sandbox::confinement::BUBBLEWRAP_FIX;
use crate::sys::{files, interrupt, own_secrets, process};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub reviewer: Reviewer,
    pub role: Role,
    pub options: Options,
    pub sandbox: Sandbox,
    pub workdir: Workdir,
    pub project: Project,
    /// The command with which our own prompt says that the change is shown.
    pub diff_command: Option<String>,
    /// The change under review; `None` for the launcher and for a fixer.
    pub versions: Option<Versions>,
    /// With it, the reviewer may run that change.
    pub run_setup: Option<RunSetup>,
}

/// Where the CLI runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Workdir {
    /// Where the launcher was called, on a prompt that we did not write; or in a copy of that
    /// repository, if the CLI's own sandbox is refused.
    Caller,
    /// In the user's work tree, watched for changes.
    WorkTree(PathBuf),
    /// In a snapshot or checkout that we made.
    Prepared(PathBuf),
    /// In an empty folder, with our tools.
    Empty,
    /// In a folder with what our tools would serve, to which its own are kept.
    ServedFiles,
}

/// How a job has ended.
pub struct Outcome {
    /// What the provider has billed. A job that failed may have cost as much as any other.
    pub usage: Usage,
    pub finished: Result<Finished>,
}

/// What a monitor tells the process that started it, a line each.
#[derive(Debug, Serialize, Deserialize)]
pub enum Progress {
    /// It owns the directory, and a signal now cancels cleanly.
    Ready,
    /// It could not begin.
    Broken(String),
    /// The first output has come.
    Alive,
    /// The reviewer has made this tool call, or is doing this, such as "thinking".
    Calling(String),
}

impl Progress {
    /// Tells it, from the monitor.
    pub(super) fn tell(&self) {
        // After `Ready`, a background launcher has gone and nobody listens.
        if let Ok(line) = serde_json::to_string(self) {
            let _ = writeln!(std::io::stdout(), "{line}");
        }
    }
}

impl Job {
    pub fn is_our_prompt(&self) -> bool {
        !matches!(self.workdir, Workdir::Caller)
    }

    /// The start of every message about a sandbox that will not start.
    pub fn sandbox_refusal(&self) -> Option<String> {
        let Sandbox::Refused(line) = &self.sandbox else { return None };
        Some(format!("{} sandbox unavailable ({line})", self.reviewer))
    }

    /// Runs the job to its end, and takes `hidden` out of every path in the result. A signal to
    /// this process, or its death, cancels it.
    pub fn run(&self, prompt: &str, hidden: &Roots, on_call: impl FnMut(&str)) -> Outcome {
        let (capture, hidden) = match self.run_to_end(prompt, hidden, on_call) {
            Ok(ended) => ended,
            Err(failure) => return Outcome { usage: Usage::default(), finished: Err(failure) },
        };
        let finished = capture.finished(&hidden);
        let usage = match &finished {
            Ok(finished) => finished.turn.usage.clone(),
            Err(_) => capture.usage(),
        };
        Outcome { usage, finished }
    }

    /// The capture, and `hidden` with the job's own folders added.
    fn run_to_end(
        &self,
        prompt: &str,
        hidden: &Roots,
        mut on_call: impl FnMut(&str),
    ) -> Result<(Capture, Roots)> {
        let started = self.start(prompt, Lifetime::Attached)?;
        let own = Scratch::at(&fs_err::canonicalize(started.capture.scratch().path())?);
        let hidden = Roots::new([&*own.served_head(), &own.repo(), &own.empty()]).and(hidden);
        let capture = started.finish(|progress| {
            if let Progress::Calling(call) = progress {
                on_call(&hidden.strip(&call));
            }
        });
        Ok((capture, hidden))
    }

    pub fn start(&self, prompt: &str, lifetime: Lifetime) -> Result<Started> {
        let prompt = &own_secrets::mask().text(prompt);
        self.check(prompt)?;
        let scratch = Scratch::mint()?;
        let started = self.spawn_monitor(&scratch, prompt, lifetime);
        if started.is_err() {
            let _ = files::remove_tree(scratch.path());
        }
        started
    }

    fn check(&self, prompt: &str) -> Result<()> {
        self.reviewer.profile().check_prompt_size(prompt)?;
        self.options.check()?;
        caller::check_network()?;
        self.reviewer.check_version()?;
        self.sandbox.check()?;
        match (self.sandbox_refusal(), &self.workdir) {
            (Some(refusal), Workdir::Caller) if Repo::find(Path::new("."))?.is_none() => {
                let cwd = std::env::current_dir()?;
                Err(misuse(format!(
                    "{refusal} and {} is not inside a git repository: nothing to snapshot",
                    cwd.display()
                )))
            }
            (Some(refusal), Workdir::WorkTree(_)) => Err(Failure::new(
                FailureKind::Sandbox,
                format!("{refusal}, so it may not run in your work tree"),
            )
            .with_hint("drop --in-place, or name another reviewer")),
            (Some(refusal), _) if !self.options.uses_landlock() && !self.options.no_confine => {
                let reason =
                    format!("{refusal}, and without Landlock its commands could write anywhere");
                Err(Failure::new(FailureKind::Policy, reason).with_hint(format!(
                    "a plain `rubber-duck review` needs no sandbox, and --no-confine accepts the risk; or {BUBBLEWRAP_FIX}"
                )))
            }
            _ => Ok(()),
        }
    }

    fn spawn_monitor(
        &self,
        scratch: &Scratch,
        prompt: &str,
        lifetime: Lifetime,
    ) -> Result<Started> {
        files::write_private(&scratch.prompt(), prompt)?;
        files::write_private(&scratch.job(), serde_json::to_vec(&(self, lifetime))?)?;
        LaunchRecord::pending(self.reviewer, self.sandbox_refusal().map(|_| CopyMode::Copy))
            .write(scratch)?;

        let arguments = ["monitor".as_ref(), "--capture".as_ref(), scratch.path().as_os_str()];
        let mut command = process::detached_self(&arguments)?;
        if lifetime == Lifetime::Attached {
            command.stdin(interrupt::catch()?.try_clone()?);
        }
        let mut monitor =
            command.stdout(Stdio::piped()).spawn().context("cannot start the monitor")?;
        let progress = BufReader::new(monitor.stdout.take().context("the monitor has no stdout")?);
        let capture = Capture {
            reviewer: self.reviewer,
            file: scratch.capture(self.reviewer),
            is_foreground: true,
        };
        let mut started = Started { capture, monitor, progress };
        match started.next() {
            Some(Progress::Ready) => Ok(started),
            Some(Progress::Broken(why)) => {
                Err(Failure::system(format!("the monitor could not begin: {why}")))
            }
            _ => Err(Failure::system(format!(
                "the monitor died before it began ({})",
                started.monitor.wait()?
            ))),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    /// The run ends when its launcher is signalled or dies.
    Attached,
    Background,
}

pub struct Started {
    pub capture: Capture,
    monitor: Child,
    progress: BufReader<ChildStdout>,
}

impl Started {
    pub fn pid(&self) -> u32 {
        self.monitor.id()
    }

    pub fn cancel(self) {
        let _ = nix::sys::signal::kill(process::pid_of(&self.monitor), nix::sys::signal::SIGTERM);
        self.finish(drop);
    }

    fn next(&mut self) -> Option<Progress> {
        serde_json::from_str(&(&mut self.progress).lines().next()?.ok()?).ok()
    }

    pub fn finish(mut self, mut on_progress: impl FnMut(Progress)) -> Capture {
        while let Some(progress) = self.next() {
            on_progress(progress);
        }
        drop(self.progress);
        let _ = self.monitor.wait();
        self.capture
    }
}
