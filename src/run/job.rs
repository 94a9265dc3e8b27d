//! Describes one call, and starts the [monitor](super::monitor) that makes it.
//!
//! [`Job::run`] waits for the result. [`Job::start`] returns as soon as the monitor is ready.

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

/// Everything but the prompt that the monitor needs for one call. It gets this as a JSON file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub reviewer: Reviewer,
    pub role: Role,
    pub options: Options,
    /// The state of the CLI's own sandbox.
    pub sandbox: Sandbox,
    pub workdir: Workdir,
    pub project: Project,
    /// The git command that rubber-duck's prompt gives for printing the change.
    pub diff_command: Option<String>,
    /// The change under review; `None` for the launcher and for a fixer.
    pub versions: Option<Versions>,
    /// If this is set, the reviewer may run the changed code in rubber-duck's sandbox.
    pub run_setup: Option<RunSetup>,
}

/// Where the CLI runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Workdir {
    /// In the directory from which the launcher was run, on the user's own prompt. If the CLI's own
    /// sandbox cannot start, it runs in a copy of that repository.
    Caller,
    /// In the user's work tree, watched for changes.
    WorkTree(PathBuf),
    /// In a snapshot or checkout that rubber-duck has made.
    Prepared(PathBuf),
    /// In an empty folder, with rubber-duck's tools.
    Empty,
    /// In a copy of the files that rubber-duck's tools would offer. The CLI reads with its own
    /// tools, which are confined to that copy.
    ServedFiles,
}

/// Whether a call depends on the process that started it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    /// The call is cancelled when that process is signalled or dies.
    Attached,
    /// The call outlives that process.
    Background,
}

/// How a job has ended.
pub struct Outcome {
    /// What the provider has billed. A job that failed may have cost as much as any other.
    pub usage: Usage,
    pub finished: Result<Finished>,
}

/// What a monitor tells its parent. Each message is a line of JSON on the monitor's stdout.
#[derive(Debug, Serialize, Deserialize)]
pub enum Progress {
    /// The monitor owns the directory, and from here on a signal cancels the call cleanly.
    Ready,
    /// The monitor could not begin, for this reason.
    Broken(String),
    /// The reviewer has written its first output.
    Alive,
    /// The reviewer's latest tool call or activity, such as "thinking".
    Calling(String),
}

impl Job {
    /// Whether rubber-duck wrote the prompt. Only the launcher runs a prompt of the user's.
    pub fn is_our_prompt(&self) -> bool {
        !matches!(self.workdir, Workdir::Caller)
    }

    /// If the CLI's own sandbox cannot start, the words with which every message about that begins.
    pub fn sandbox_refusal(&self) -> Option<String> {
        let Sandbox::Refused(line) = &self.sandbox else { return None };
        Some(format!("{} sandbox unavailable ({line})", self.reviewer))
    }

    /// Runs the job to its end. A signal to this process, or its death, cancels the job.
    ///
    /// The directories in `hidden` are stripped from every path in the result. `on_call` gets each
    /// tool call of the reviewer.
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

    /// Returns the capture, and `hidden` with the job's own temporary folders added.
    fn run_to_end(
        &self,
        prompt: &str,
        hidden: &Roots,
        mut on_call: impl FnMut(&str),
    ) -> Result<(Capture, Roots)> {
        let started = self.start(prompt, Lifetime::Attached)?;
        let scratch = Scratch::at(&fs_err::canonicalize(started.capture.scratch().path())?);
        let hidden =
            Roots::new([&*scratch.head_files(), &scratch.repo(), &scratch.empty()]).and(hidden);
        let capture = started.finish(|progress| {
            if let Progress::Calling(call) = progress {
                on_call(&hidden.strip(&call));
            }
        });
        Ok((capture, hidden))
    }

    /// Starts the monitor, and returns once it is ready. Secrets in the prompt are masked first.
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

    /// Refuses a job that cannot work, or that could not be confined, before anything is started.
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
        match started.next_progress() {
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

impl Progress {
    /// Sends this message. Only the monitor calls it.
    pub(super) fn tell(&self) {
        // A failed write is ignored, since the parent of a background call exits after `Ready`.
        if let Ok(line) = serde_json::to_string(self) {
            let _ = writeln!(std::io::stdout(), "{line}");
        }
    }
}

/// The parent's handle on a running monitor.
pub struct Started {
    pub capture: Capture,
    monitor: Child,
    progress: BufReader<ChildStdout>,
}

impl Started {
    pub fn pid(&self) -> u32 {
        self.monitor.id()
    }

    /// Cancels the call, and waits until the monitor has cleaned up.
    pub fn cancel(self) {
        let _ = nix::sys::signal::kill(process::pid_of(&self.monitor), nix::sys::signal::SIGTERM);
        self.finish(drop);
    }

    fn next_progress(&mut self) -> Option<Progress> {
        serde_json::from_str(&(&mut self.progress).lines().next()?.ok()?).ok()
    }

    /// Passes on the monitor's progress until it exits.
    pub fn finish(mut self, mut on_progress: impl FnMut(Progress)) -> Capture {
        while let Some(progress) = self.next_progress() {
            on_progress(progress);
        }
        drop(self.progress);
        let _ = self.monitor.wait();
        self.capture
    }
}
