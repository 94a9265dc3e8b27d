//! Launching a reviewer on the caller's own prompt. `note` is told what is going on.

use std::path::Path;

use super::{prompt_file, verdict};
use crate::base::error::Result;
use crate::reviewer::call::Role;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::capture::Capture;
use crate::run::job::{Job, Lifetime, Progress, Started, Workdir};
use crate::run::options::Options;
use crate::run::scratch::purge::purge;
use crate::sys::interrupt;

/// Returns once the review has started. A missing reviewer shows only at extraction.
pub fn in_background(
    reviewer: Reviewer,
    prompt_file: &Path,
    options: Options,
    note: fn(&str),
) -> Result<Started> {
    start(reviewer, &prompt_file::read(prompt_file)?, options, Lifetime::Background, note)
}

/// Returns once the review has ended.
pub fn in_foreground(
    reviewer: Reviewer,
    prompt_file: &Path,
    options: Options,
    note: fn(&str),
) -> Result<Capture> {
    let prompt = prompt_file::read(prompt_file)?;
    if !reviewer.adapter().is_installed() {
        return Err(reviewer.profile().not_installed());
    }
    interrupt::catch()?;
    let capture = start(reviewer, &prompt, options, Lifetime::Attached, note)?.finish(|progress| {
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
    note: fn(&str),
) -> Result<Started> {
    for problem in purge() {
        note(&problem);
    }
    let job = Job {
        reviewer,
        role: Role::review(verdict::SCHEMA, Vec::new())?,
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
