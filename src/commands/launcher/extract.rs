//! `--extract`: the report of a launch that has ended.
//!
//! `--extract --wait`: sleeping until a launch has ended.

use std::time::{Duration, Instant};

use serde::Serialize;

use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::roots::Roots;
use crate::finding::launcher_verdict::LauncherVerdict;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::reviewer::stream::judge::Row;
use crate::run::capture::{Capture, Finished};
use crate::run::scratch::Scratch;
use crate::run::scratch::record::{CopyMode, Protection};
use crate::sys::files;

/// The launcher's output; see `schemas/report.json`.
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

pub fn extract(capture: &Capture) -> Result<LaunchReport> {
    // In copy mode the reviewer ran in a snapshot beside its capture.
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

/// A record with no monitor of ours behind it has no lock to sleep on.
const FOREIGN_POLL: Duration = Duration::from_millis(50);

/// Returns once the record has a status or its monitor has died; extraction tells which.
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
        std::thread::sleep(FOREIGN_POLL.min(remaining));
    }
}
