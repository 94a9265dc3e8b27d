//! The steps of a launch, which runs a reviewer on the user's own prompt.
//!
//! 1. [`new_prompt_path`] gives a private path for the prompt.
//! 2. [`in_foreground`] or [`in_background`] reads the prompt, and starts the reviewer under a
//!    monitor.
//! 3. After a background launch, [`wait`] sleeps until the reviewer has ended.
//! 4. [`extract`] checks the reviewer's output, and makes the report.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::libc;
use serde::Serialize;

use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::roots::Roots;
use crate::change::sections::is_section_name;
use crate::cli::output::note;
use crate::finding::launcher_verdict::{self, LauncherVerdict};
use crate::git::Repo;
use crate::reviewer::call::Role;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::reviewer::stream::judge::Row;
use crate::run::capture::{Capture, Finished};
use crate::run::job::{Job, Lifetime, Progress, Started, Workdir};
use crate::run::options::Options;
use crate::run::scratch::cleanup::purge;
use crate::run::scratch::record::{CopyMode, Protection};
use crate::run::scratch::{self, Scratch};
use crate::sys::{files, interrupt};

const PROMPT_FILE_HINT: &str =
    "run `rubber-duck prepare <section>` and write the prompt to the path that it prints";

/// How often `wait` reads a launch record that names no monitor. Such a launch has no lock to sleep
/// on.
const POLL_WITHOUT_MONITOR: Duration = Duration::from_millis(50);

/// The launcher's output. `schemas/report.json` describes each field.
#[derive(Serialize)]
pub struct LaunchReport {
    verdict: LauncherVerdict,
    tool_calls: usize,
    capture: String,
    trajectory: Vec<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sandbox: Option<CopyMode>,
    reviewer: Reviewer,
    evidence: &'static str,
    reads: usize,
    refused_writes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    usage: Usage,
    #[serde(flatten)]
    protection: Protection,
}

/// A path for a prompt, in a new directory that no other caller has been given.
pub fn new_prompt_path(section: &str) -> Result<PathBuf> {
    if !is_section_name(section) {
        return Err(refuse(
            format!("prepare needs one section name, and {section:?} is none"),
            "start with a letter or digit, and use only letters, digits, `.`, `_` and `-`",
        ));
    }
    Ok(scratch::mint_prompt_dir()?.join(format!("{section}.md")))
}

/// Returns once the review has started. If the reviewer is not installed, only `extract` says so.
pub fn in_background(reviewer: Reviewer, prompt_file: &Path, options: Options) -> Result<Started> {
    start(reviewer, &read_prompt_file(prompt_file)?, options, Lifetime::Background)
}

/// Returns once the review has ended.
pub fn in_foreground(reviewer: Reviewer, prompt_file: &Path, options: Options) -> Result<Capture> {
    let prompt = read_prompt_file(prompt_file)?;
    if !reviewer.adapter().is_installed() {
        return Err(reviewer.profile().not_installed());
    }
    interrupt::catch()?;
    let capture = start(reviewer, &prompt, options, Lifetime::Attached)?.finish(|progress| {
        if matches!(progress, Progress::Alive) {
            note("review stream alive");
        }
    });
    if let Some(status) = capture.record()?.and_then(|record| record.status)
        && !status.starts_with("spawn failed")
    {
        note(&format!("reviewer exited (status={status})"));
    }
    Ok(capture)
}

fn start(
    reviewer: Reviewer,
    prompt: &str,
    options: Options,
    lifetime: Lifetime,
) -> Result<Started> {
    for problem in purge() {
        note(&problem);
    }
    let job = Job {
        reviewer,
        role: Role::review(launcher_verdict::SCHEMA, Vec::new())?,
        options,
        sandbox: reviewer.adapter().sandbox()?,
        workdir: Workdir::Caller,
        project: Project::here()?,
        diff_command: None,
        versions: None,
        run_setup: None,
    };
    let started = job.start(prompt, lifetime)?;
    if let Some(refusal) = job.sandbox_refusal() {
        let copy = started.capture.scratch().repo();
        note(&format!("{refusal}: reviewing an unsandboxed snapshot copy at {}", copy.display()));
    }
    Ok(started)
}

/// Reads the prompt, and refuses a file in a shared place.
///
/// With a predictable path such as `/tmp/prompt.md`, another agent could replace the prompt before
/// it is read. So the file must be in a directory from `prepare` or in the work tree under review,
/// and must not be a link.
fn read_prompt_file(path: &Path) -> Result<String> {
    let name = format!("prompt file {}", path.display());
    let absolute = std::path::absolute(path).map_err(|error| files::unreadable(&name, &error))?;
    let directory = absolute.parent().unwrap_or(&absolute);
    if !scratch::is_prompt_dir(directory) && !is_in_work_tree(directory)? {
        let message = "prompt file must live in a directory minted by `rubber-duck prepare`, or in the git work tree under review";
        return Err(refuse(format!("{message}: {}", path.display()), PROMPT_FILE_HINT));
    }
    let linked = || {
        refuse(
            format!("{name} must be a regular file, not a symlink or hard link"),
            PROMPT_FILE_HINT,
        )
    };
    // The checks for links are made on the open file, so that it cannot be swapped between the
    // check and the read.
    let file = match File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
    {
        Ok(file) => file,
        Err(error) if error.raw_os_error() == Some(libc::ELOOP) => return Err(linked()),
        Err(error) => return Err(files::unreadable(&name, &error)),
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.nlink() > 1 {
        return Err(linked());
    }
    let prompt = files::read_text_from(file, &name)?;
    if prompt.trim().is_empty() {
        return Err(refuse(
            format!("prompt file is empty: {}", path.display()),
            "write the review request into it first",
        ));
    }
    Ok(prompt)
}

fn is_in_work_tree(directory: &Path) -> Result<bool> {
    let (Some(repo), Ok(directory)) = (Repo::find(Path::new("."))?, directory.canonicalize())
    else {
        return Ok(false);
    };
    Ok(directory.starts_with(&repo.root) && !directory.starts_with(&repo.git_dir))
}

/// The report of a launch that has ended. It fails if the reviewer's output is not a usable review.
pub fn extract(capture: &Capture) -> Result<LaunchReport> {
    // If the reviewer's own sandbox could not start, it ran in a snapshot beside its capture. The
    // report leaves that snapshot's path out of file names.
    let directory = capture.scratch().path().canonicalize().ok();
    let copy = directory.map(|directory| Scratch::at(&directory).repo());
    let Finished { turn, record, .. } = capture.finished(&Roots::new(copy.as_deref()))?;
    Ok(LaunchReport {
        verdict: turn.review(LauncherVerdict::from_answer)?,
        tool_calls: turn.tool_calls,
        capture: capture.file.display().to_string(),
        trajectory: turn.trajectory,
        sandbox: record.sandbox,
        reviewer: capture.reviewer,
        evidence: if turn.has_events { "stream" } else { "none" },
        reads: turn.reads,
        refused_writes: turn.refused_writes,
        model: turn.model,
        usage: turn.usage,
        protection: record.protection,
    })
}

/// Sleeps until the launch record has an exit status, or its monitor has died. `extract` tells
/// which.
pub fn wait(capture: &Capture, timeout: Duration) -> Result<()> {
    let started = Instant::now();
    let file = capture.file.display();
    loop {
        let record = capture.record()?.ok_or_else(|| {
            refuse(
                format!("no launch record beside {file}"),
                "pass the path from a background launch's `output-file:` line",
            )
        })?;
        let remaining = timeout.saturating_sub(started.elapsed());
        if record.status.is_some()
            || record.monitor.is_some()
                && files::wait_unlocked(&capture.scratch().lock(), remaining)
        {
            return Ok(());
        }
        if started.elapsed() >= timeout {
            let reason = format!(
                "--wait timed out: no exit status recorded beside {file} after {} s",
                timeout.as_secs()
            );
            return Err(Failure::new(FailureKind::Crash, reason));
        }
        std::thread::sleep(POLL_WITHOUT_MONITOR.min(remaining));
    }
}
