//! Connects the monitor to a reviewer's adapter.
//!
//! [`MonitorHost::call`] turns the job into the [`Call`] that an adapter takes. The adapter then
//! uses the [`Host`] in one of two ways. One that needs a program, such as a CLI, passes it to
//! `run_program`, which confines and supervises it. One that talks to an API writes its events to
//! the host, which puts them into the capture.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::harden::Hardening;
use super::job::{Job, Workdir};
use super::offer;
use super::recorder::Recorder;
use super::scratch::Scratch;
use super::scratch::record::Protection;
use super::start_dir::StartDir;
use super::supervise::supervise;
use crate::base::error::{Failure, Result};
use crate::change::prompt::before_diff;
use crate::reviewer::call::{Call, CallEnd, Tools};
use crate::reviewer::constraints::{CliConstraints, Sandbox};
use crate::reviewer::program::Invocation;
use crate::reviewer::tools::search::Unsearched;
use crate::reviewer::tools::tool_files::ToolFiles;
use crate::reviewer::{Host, keys};
use crate::sandbox::confinement::Confinement;
use crate::sys::interrupt;

pub struct MonitorHost<'a> {
    job: &'a Job,
    scratch: &'a Scratch,
    start: &'a StartDir,
    constraints: &'a CliConstraints,
    /// `None` until the reviewer starts, so that a call that fails earlier leaves no capture.
    recorder: Option<Recorder>,
    /// What protected the call, for the launch record.
    pub protection: Protection,
}

impl<'a> MonitorHost<'a> {
    pub fn new(
        job: &'a Job,
        scratch: &'a Scratch,
        start: &'a StartDir,
        constraints: &'a CliConstraints,
    ) -> Self {
        let confinement = (job.sandbox == Sandbox::Needless).then_some(Confinement::Tools);
        let protection = Protection { confinement, ..Protection::default() };
        Self { job, scratch, start, constraints, recorder: None, protection }
    }

    /// Has the job's adapter make the call. `empty` is an empty folder.
    pub fn call(&mut self, empty: &Path) -> Result<CallEnd> {
        let Self { job, scratch, start, constraints, .. } = *self;
        let mut prompt = fs_err::read_to_string(scratch.prompt())?;
        // This text decides which git commands are allowed. It must not include the diff, or a
        // change could allow a command just by containing it.
        let instructions = match &job.diff_command {
            Some(command) => command.clone(),
            None if job.is_our_prompt() => String::new(),
            None => before_diff(&prompt).unwrap_or(&prompt).to_owned(),
        };
        let tools = match (&job.workdir, &job.versions) {
            (Workdir::Empty, Some(versions)) => Tools::Ours(versions),
            (Workdir::ServedFiles, _) => Tools::KeptToFolder,
            _ => Tools::Own,
        };
        let unsearched = Unsearched::default();
        let mut readable = Vec::from_iter(self.write_files_to_read(tools, &unsearched)?);
        if let Some(base) = readable.first() {
            prompt += &format!(
                "\nThe base's version of a changed file is at `{}/PATH`.\n",
                base.display()
            );
        }
        let mut default_base = None;
        if let (Workdir::Caller, Some(repo)) = (&job.workdir, &start.repo) {
            if start.copy.is_none() && start.cwd != repo.root {
                readable.push(repo.root.clone());
            }
            if !constraints.has_shell {
                let directory = fs_err::canonicalize(scratch.path())?.join("diff");
                let note = offer::save_diffs(repo, &instructions, &constraints.rules, &directory)?;
                if !note.is_empty() {
                    readable.push(directory);
                    prompt += &note;
                }
            }
            if instructions.contains("...HEAD") {
                default_base = repo.default_base()?;
            }
        }
        let mut commands = offer::git_commands(&instructions, default_base.as_deref());
        commands.extend(job.options.allow_commands.iter().cloned());
        // A deny rule names paths in the checkout, and has to apply to each copy of those files
        // too.
        let copies = [std::slice::from_ref(&start.root().to_owned()), &readable].concat();
        let copies = Vec::from_iter(copies.iter().filter_map(|copy| copy.canonicalize().ok()));
        let mut keys = keys::places(&[], None);
        keys.retain(|place| !self.hardening().must_stay_readable(place));
        let call = Call {
            role: &job.role,
            prompt: &prompt,
            is_our_prompt: job.is_our_prompt(),
            cwd: &start.cwd,
            neutral: if job.is_our_prompt() || start.copy.is_some() { empty } else { &start.cwd },
            model: job.options.model.as_deref(),
            effort: job.options.effort.as_deref(),
            stall: job.options.stall(),
            sandbox: &job.sandbox,
            tools,
            run_setup: job.run_setup.as_ref(),
            window_bytes: job.options.window_bytes,
            unsearched: &unsearched,
            commands: &commands,
            readable: &readable,
            project: &job.project,
            constraints,
            rules: &constraints.rules.also_for(&job.project.root, &copies),
            keys: &keys,
            private: &fs_err::canonicalize(scratch.private())?,
        };
        let end = job.reviewer.adapter().run(&call, self);
        self.protection.warnings.extend(unsearched.warning());
        end
    }

    /// Writes the files that a CLI needs on disk if it has neither rubber-duck's tools nor git: the
    /// base's version of the changed files, and the new files if the CLI is confined to a copy.
    /// Returns the directory with the base's versions.
    fn write_files_to_read(
        &self,
        tools: Tools<'_>,
        unsearched: &Unsearched,
    ) -> Result<Option<PathBuf>> {
        let Self { job, scratch, start, constraints, .. } = *self;
        let is_confined_to_copy = matches!(tools, Tools::KeptToFolder);
        let lacks_git =
            is_confined_to_copy || matches!(tools, Tools::Own) && !constraints.has_shell;
        let Some(versions) = job.versions.as_ref().filter(|_| lacks_git) else { return Ok(None) };
        let mut tool_files = ToolFiles::open(versions, &constraints.rules, &job.project.root)?;
        if is_confined_to_copy {
            unsearched.add(tool_files.write_head(&start.cwd)?);
        }
        tool_files.write_base(&scratch.base_files())?;
        Ok(Some(fs_err::canonicalize(scratch.base_files())?))
    }

    /// The time since the reviewer started.
    pub fn elapsed(&self) -> Option<Duration> {
        Some(self.recorder.as_ref()?.started.elapsed())
    }

    fn hardening(&self) -> Hardening<'a> {
        Hardening { job: self.job, start: self.start, constraints: self.constraints }
    }

    /// The recorder, which is created on first use.
    fn recorder(&mut self) -> Result<&mut Recorder> {
        let recorder = match self.recorder.take() {
            Some(recorder) => recorder,
            None => Recorder::create(self.job, self.scratch)?,
        };
        Ok(self.recorder.insert(recorder))
    }
}

impl Host for MonitorHost<'_> {
    fn run_program(&mut self, mut invocation: Invocation) -> Result<CallEnd> {
        let Self { job, scratch, .. } = *self;
        self.protection = self.hardening().apply(scratch, &mut invocation)?;
        if interrupt::is_requested() {
            return Ok(CallEnd::Stopped(Failure::cancelled()));
        }
        let stall = job.options.stall();
        let confinement = self.protection.confinement.unwrap_or(Confinement::None);
        let recorder = self.recorder()?;
        recorder.confinement = confinement;
        let end = supervise(invocation, job.reviewer, scratch, stall, recorder);
        for gap in std::mem::take(&mut recorder.overridden) {
            let unenforced = self.protection.unenforced.get_or_insert_default();
            if !unenforced.contains(&gap) {
                unenforced.push(gap);
            }
        }
        end
    }
}

impl Write for MonitorHost<'_> {
    fn write(&mut self, output: &[u8]) -> io::Result<usize> {
        match self.recorder().and_then(|recorder| recorder.record(output)) {
            Ok(()) => Ok(output.len()),
            Err(failure) => Err(io::Error::other(failure.reason)),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
