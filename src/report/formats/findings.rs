//! The words for findings that every format shares. They are plain, and not yet escaped.

use std::collections::HashSet;

use crate::base::text;
use crate::finding::Status;
use crate::finding::details::{FindingKind, Impact, Severity};
use crate::finding::place::Grounding;
use crate::finding::reproduction::{Ran, Replay, Reproduction};
use crate::report::Report;
use crate::report::findings::ShownFinding;

/// A result ends with at most so many findings, and names as many of earlier changes.
const MOST_IN_BRIEF: usize = 5;
/// The most of a finding that a line of a list holds.
pub const LINE_CHARACTERS: usize = 200;

/// The change's own open findings, the most harmful first.
pub fn open(report: &Report) -> Vec<&ShownFinding> {
    let mut open = Vec::from_iter(&report.findings);
    open.retain(|finding| finding.status == Status::Open && !finding.in_base);
    open.sort_by_key(|finding| finding.details.harm());
    open
}

/// Those of them that keep the change from converging.
pub fn holding_up(report: &Report) -> Vec<&ShownFinding> {
    let mut open = open(report);
    open.retain(|finding| report.policy.needs_answer(&finding.details, finding.late));
    open
}

/// The change's open findings under their headings. Those that other reviewers have raised at one's
/// place follow it, whatever their severity.
pub fn groups(report: &Report) -> Vec<(&'static str, Vec<&ShownFinding>)> {
    let open = open(report);
    let title_of = |finding: &ShownFinding| match finding.details.severity {
        Severity::Blocking => "Blocking",
        _ if report.policy.needs_answer(&finding.details, finding.late) => "Non-blocking",
        _ => "Optional (these do not hold the change up)",
    };
    let mut listed = HashSet::new();
    let mut groups = Vec::new();
    for title in ["Blocking", "Non-blocking", "Optional (these do not hold the change up)"] {
        let mut findings = Vec::new();
        for finding in open.iter().filter(|finding| title_of(finding) == title) {
            let beside = open.iter().filter(|other| finding.same_place.contains(&other.id));
            findings
                .extend([finding].into_iter().chain(beside).filter(|one| listed.insert(&one.id)));
        }
        groups.push((title, findings));
    }
    groups.retain(|(_, findings)| !findings.is_empty());
    groups
}

/// `path:line` where that is known, or else the model's own words.
pub fn location(finding: &ShownFinding) -> String {
    let said = &finding.details;
    match (&said.path, said.line) {
        (Some(path), Some(line)) => format!("{path}:{line}"),
        (Some(path), None) => path.to_string(),
        (None, _) if said.place.trim().is_empty() => "the whole change".to_owned(),
        (None, _) => said.place.clone(),
    }
}

/// Its impact, and its kind where that is what makes it blocking: ` (low, library)`.
pub fn rank(finding: &ShownFinding) -> String {
    let Some(impact) = finding.details.impact else { return String::new() };
    match finding.details.kind {
        Some(FindingKind::Library) => format!(" ({}, library)", impact.name()),
        Some(FindingKind::Question) => format!(" ({}, question)", impact.name()),
        _ => format!(" ({})", impact.name()),
    }
}

pub fn remarks(finding: &ShownFinding) -> String {
    let (reviewer, severity) = (&finding.details.reviewer, finding.details.severity);
    let has_company = !finding.same_place.is_empty();
    let remarks = [
        (finding.is_of_panel || has_company, &*format!("by {reviewer}")),
        (has_company && severity == Severity::NonBlocking, "non-blocking"),
        (has_company, &format!("same place as {}", finding.same_place.join(", "))),
        (finding.details.grounding == Grounding::InTree, "outside the diff"),
        (
            finding.details.grounding == Grounding::NotFound && !finding.details.place.is_empty(),
            "place not found",
        ),
        (finding.details.is_reproduced() == Some(true), "reproduced"),
        (finding.details.is_reproduced() == Some(false), "not reproduced by its script"),
        (finding.needs_answer, "needs an answer"),
        (finding.answer.is_some(), "answered"),
        (finding.edited, "its lines were edited since"),
        (finding.marked_fixed, "marked fixed; stage the fix, and the next review checks it"),
    ];
    let remarks = remarks.iter().filter(|(applies, _)| *applies);
    rank(finding) + &String::from_iter(remarks.map(|(_, remark)| format!(" ({remark})")))
}

/// What is shown below a finding's claim: texts that may hold code, each with its label or none.
pub fn details(finding: &ShownFinding) -> Vec<(&'static str, String)> {
    let said = &finding.details;
    let details = [
        ("", said.evidence.clone()),
        ("Also at:", said.also_at.join(", ")),
        ("Fix:", said.fix.clone()),
        ("Still holds:", finding.holds_because.clone().unwrap_or_default()),
        ("Still fails:", finding.still_fails.as_ref().map(how_it_ended).unwrap_or_default()),
    ];
    details.into_iter().filter(|(_, words)| !words.trim().is_empty()).collect()
}

/// As `details`, and then its reproduction with what that printed.
pub fn all_details(finding: &ShownFinding) -> Vec<(&'static str, String)> {
    let mut details = details(finding);
    if let Some(Reproduction { script, first_run, replay, .. }) = &finding.details.reproduction {
        details.push(("Reproduction:", text::fenced(script, "sh")));
        details.extend(first_run.as_ref().map(|ran| ("When it was raised,", how_it_ended(ran))));
        let replay = replay
            .as_ref()
            .map(|Replay { tree, ran }| format!("{}, {}", tree.short(), how_it_ended(ran)));
        details.extend(replay.map(|words| ("On tree", words)));
    }
    details
}

/// How a reproduction has ended, and what it printed.
pub fn how_it_ended(Ran { ending, output }: &Ran) -> String {
    if output.trim().is_empty() {
        return format!("the script {ending}, and printed nothing.");
    }
    format!("the script {ending}.\n{}", text::fenced(output, "text"))
}

/// As `details`, for a list on a screen. The nits must not push the blockers off it, so they keep their
/// evidence and their fix for `show`.
pub fn short_details(finding: &ShownFinding) -> Vec<(&'static str, String)> {
    let mut details = details(finding);
    if is_nit(finding) {
        details.retain(|(label, _)| !["", "Fix:"].contains(label));
    }
    details
}

/// A further detail for each settled finding at its place.
pub fn beside(report: &Report, finding: &ShownFinding) -> Vec<(&'static str, String)> {
    let settled = report.findings.iter().filter(|other| finding.beside_settled.contains(&other.id));
    let detail = |other: &ShownFinding| {
        let (claim, why) = (&other.details.claim, other.reason.as_deref().unwrap_or_default());
        (
            "Settled at the same place:",
            format!("{} {claim} ({}: {why})", other.id, other.status.name()),
        )
    };
    settled.map(detail).collect()
}

pub fn is_nit(finding: &ShownFinding) -> bool {
    finding.details.harm() == (Severity::NonBlocking, Impact::Low)
}

/// The id, the place, the rank and the claim.
pub fn in_brief(finding: &ShownFinding) -> String {
    format!("{} {}{}: {}", finding.id, location(finding), rank(finding), finding.details.claim)
}

/// The worst of the findings that hold the change up. Nits are among them only if there is nothing else.
pub fn worst(report: &Report) -> Vec<&ShownFinding> {
    let (nits, others): (Vec<_>, Vec<_>) =
        holding_up(report).into_iter().partition(|finding| is_nit(finding));
    let worst = if others.is_empty() { nits } else { others };
    worst.into_iter().take(MOST_IN_BRIEF).collect()
}

/// A line for each of the latest findings that earlier changes have left open at the lines of this one.
pub fn past(report: &Report) -> Vec<String> {
    let past = report
        .findings
        .iter()
        .rev()
        .filter(|finding| finding.in_base && finding.status == Status::Open);
    let mut lines = Vec::from_iter(past.map(in_brief));
    if lines.len() > MOST_IN_BRIEF {
        let more = lines.split_off(MOST_IN_BRIEF).len();
        lines.push(format!("and {more} more, which --format json lists"));
    }
    lines
}

/// A line for each finding that was closed or settled in the latest round or since.
pub fn just_settled(report: &Report) -> Vec<String> {
    let settled = report.findings.iter().filter(|finding| finding.status != Status::Open);
    settled.filter(|finding| finding.is_of_this_round).map(settled_line).collect()
}

fn settled_line(finding: &ShownFinding) -> String {
    let mut line = format!("{} {}", finding.id, finding.status.name());
    if let Some(other) = &finding.checked_by {
        line += &format!(" (checked by {other} in place of {})", finding.details.reviewer);
    }
    let why = finding.reason.as_ref().unwrap_or(&finding.details.claim);
    format!("{line}, {}: {why}", location(finding))
}

/// As in "1 high, 0 medium, 4 low open; 2 settled earlier". `None` if there is nothing to count.
pub fn counts(report: &Report) -> Option<String> {
    let counts = &report.counts;
    let mut parts = Vec::new();
    if counts.high + counts.medium + counts.low > 0 {
        parts.push(format!(
            "{} high, {} medium, {} low open",
            counts.high, counts.medium, counts.low
        ));
    }
    if counts.settled_earlier > 0 {
        parts.push(format!("{} settled earlier", counts.settled_earlier));
    }
    (!parts.is_empty()).then(|| parts.join("; "))
}
