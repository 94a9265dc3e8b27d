//! `--extract`: the report of a launch that has ended.

use serde::Serialize;

use super::verdict::Verdict;
use crate::base::error::Result;
use crate::base::roots::Roots;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::reviewer::stream::trajectory::Row;
use crate::run::capture::{Capture, Finished};
use crate::run::scratch::Scratch;
use crate::run::scratch::record::{CopyMode, Protection};

/// The launcher's output; see `schemas/report.json`.
#[derive(Serialize)]
pub struct LaunchReport {
    verdict: Verdict,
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
        verdict: turn.review(Verdict::from_answer)?,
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
