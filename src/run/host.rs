//! What a monitor gives an adapter: the call to make, and the means to make it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::harden::harden;
use super::recorder::Recorder;
use super::scratch::Scratch;
use super::scratch::record::Protection;
use super::start_dir::StartDir;
use super::supervise::supervise;
use super::{DEFAULT_STALL_SECONDS, Job, Progress, Workdir, offer};
use crate::domain::error::{Failure, Result};
use crate::domain::prompt::before_diff;
use crate::reviewer::program::Invocation;
use crate::reviewer::{Call, CallEnd, Host};
use crate::sys::interrupt;

pub struct MonitorHost<'a> {
    job: &'a Job,
    scratch: &'a Scratch,
    start: &'a StartDir,
    tell: fn(&Progress),
    /// `None` until the reviewer starts, so that a launch that fails earlier leaves no capture.
    recorder: Option<Recorder>,
    pub protection: Protection,
}

impl<'a> MonitorHost<'a> {
    pub fn new(
        job: &'a Job,
        scratch: &'a Scratch,
        start: &'a StartDir,
        tell: fn(&Progress),
    ) -> Self {
        Self { job, scratch, start, tell, recorder: None, protection: Protection::default() }
    }

    /// Has the job's adapter make the call.
    pub fn call(&mut self) -> Result<CallEnd> {
        let Self { job, scratch, start, .. } = *self;
        let mut prompt = fs_err::read_to_string(scratch.prompt())?;
        // A change that the prompt quotes must not choose the commands that are admitted.
        let request = match &job.diff_command {
            Some(command) => command.clone(),
            None if job.is_our_prompt() => String::new(),
            None => before_diff(&prompt).unwrap_or(&prompt).to_owned(),
        };
        let mut readable: Vec<PathBuf> = job.readable.clone();
        let mut default_base = None;
        if let (Workdir::Caller, Some(repo)) = (&job.workdir, &start.repo) {
            if start.copy.is_none() && start.cwd != repo.root {
                readable.push(repo.root.clone());
            }
            if !job.reviewer.profile().has_shell {
                let directory = fs_err::canonicalize(scratch.path())?.join("diff");
                let note = offer::saved_diffs(repo, &request, &directory)?;
                if !note.is_empty() {
                    readable.push(directory);
                    prompt += &note;
                }
            }
            if request.contains("...HEAD") {
                default_base = repo.default_base()?;
            }
        }
        let mut commands = offer::diff_commands(&request, default_base.as_deref());
        commands.extend(job.options.allow_commands.iter().cloned());
        let call = Call {
            role: &job.role,
            prompt: &prompt,
            is_our_prompt: job.is_our_prompt(),
            cwd: &start.cwd,
            model: job.options.model.as_deref(),
            effort: job.options.effort.as_deref(),
            sandbox: &job.sandbox,
            commands: &commands,
            readable: &readable,
            private: &fs_err::canonicalize(scratch.private())?,
        };
        job.reviewer.adapter().run(&call, self)
    }

    /// The time since the reviewer started.
    pub fn elapsed(&self) -> Option<Duration> {
        Some(self.recorder.as_ref()?.started.elapsed())
    }

    fn recorder(&mut self) -> Result<&mut Recorder> {
        let recorder = match self.recorder.take() {
            Some(recorder) => recorder,
            None => Recorder::create(self.job.reviewer, self.scratch, self.tell)?,
        };
        Ok(self.recorder.insert(recorder))
    }
}

impl Host for MonitorHost<'_> {
    fn run_program(&mut self, mut invocation: Invocation) -> Result<CallEnd> {
        let Self { job, scratch, start, .. } = *self;
        self.protection = harden(job, start, scratch, &mut invocation)?;
        if interrupt::is_requested() {
            return Ok(CallEnd::Stopped(Failure::cancelled()));
        }
        let stall = Duration::from_secs(job.options.stall_seconds.unwrap_or(DEFAULT_STALL_SECONDS));
        supervise(invocation, job.reviewer, scratch, stall, self.recorder()?)
    }
}

impl Write for MonitorHost<'_> {
    fn write(&mut self, output: &[u8]) -> io::Result<usize> {
        match self.recorder().and_then(|recorder| recorder.record(output, |_| {})) {
            Ok(()) => Ok(output.len()),
            Err(failure) => Err(io::Error::other(failure.reason)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
