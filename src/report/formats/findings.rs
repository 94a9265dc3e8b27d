//! Selects and describes findings, so that all formats agree on which to list and what to say.
//!
//! The strings are plain text and may quote a model. Each format has to escape them.

use std::collections::HashSet;

use crate::base::text;
use crate::finding::Status;
use crate::finding::details::{FindingKind, Impact, Severity};
use crate::finding::place::Grounding;
use crate::finding::reproduction::{Ran, Replay, Reproduction};
use crate::report::Report;
use crate::report::findings::ShownFinding;

/// The most findings in each of two short lists: the worst ones, which a result repeats at its end,
/// and those that earlier changes left open.
const MOST_IN_BRIEF: usize = 5;
/// The length at which a finding is cut where it gets only one line.
pub const LINE_CHARACTERS: usize = 200;

/// The open findings, the most harmful first. Defects that the base already has are left out.
pub fn open(report: &Report) -> Vec<&ShownFinding> {
    let mut open = Vec::from_iter(&report.findings);
    open.retain(|finding| finding.is_open_in_change());
    open.sort_by_key(|finding| finding.details.harm());
    open
}

/// The open findings that keep the change from converging, the most harmful first.
pub fn holding_up(report: &Report) -> Vec<&ShownFinding> {
    let mut open = open(report);
    open.retain(|finding| report.gate_settings.needs_answer(&finding.details, finding.late));
    open
}

/// The open findings in groups, each with its heading. If other reviewers raised findings at the
/// same place as one, those follow it directly, even if their severity belongs in another group.
pub fn groups(report: &Report) -> Vec<(&'static str, Vec<&ShownFinding>)> {
    let open = open(report);
    let title_of = |finding: &ShownFinding| match finding.details.severity {
        Severity::Blocking => "Blocking",
        _ if report.gate_settings.needs_answer(&finding.details, finding.late) => "Non-blocking",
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

/// `path:line` if that is known, or else the model's own words for the place.
pub fn location(finding: &ShownFinding) -> String {
    let details = &finding.details;
    match (&details.path, details.line) {
        (Some(path), Some(line)) => format!("{path}:{line}"),
        (Some(path), None) => path.to_string(),
        (None, _) if details.place.trim().is_empty() => "the whole change".to_owned(),
        (None, _) => details.place.clone(),
    }
}

/// The finding's impact in parentheses. Its kind is added where the kind makes it blocking:
/// ` (low, library)`.
fn rank(finding: &ShownFinding) -> String {
    let Some(impact) = finding.details.impact else { return String::new() };
    match finding.details.kind {
        Some(FindingKind::Library) => format!(" ({}, library)", impact.name()),
        Some(FindingKind::Question) => format!(" ({}, question)", impact.name()),
        _ => format!(" ({})", impact.name()),
    }
}

/// What follows the place in a finding's heading, such as ` (high) (by codex) (reproduced)`.
pub fn labels(finding: &ShownFinding) -> String {
    let (reviewer, severity) = (&finding.details.reviewer, finding.details.severity);
    let shares_place = !finding.same_place.is_empty();
    let labels = [
        (finding.is_of_panel || shares_place, &*format!("by {reviewer}")),
        (shares_place && severity == Severity::NonBlocking, "non-blocking"),
        (shares_place, &format!("same place as {}", finding.same_place.join(", "))),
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
    let labels = labels.iter().filter(|(applies, _)| *applies);
    rank(finding) + &String::from_iter(labels.map(|(_, label)| format!(" ({label})")))
}

/// The texts that are printed below a finding's claim, each after its label. The evidence has an
/// empty label. A text may have several lines, and may contain code.
pub fn details(finding: &ShownFinding) -> Vec<(&'static str, String)> {
    let details = &finding.details;
    let details = [
        ("", details.evidence.clone()),
        ("Also at:", details.also_at.join(", ")),
        ("Fix:", details.fix.clone()),
        ("Still holds:", finding.holds_because.clone().unwrap_or_default()),
        ("Still fails:", finding.still_fails.as_ref().map(how_it_ended).unwrap_or_default()),
    ];
    details.into_iter().filter(|(_, words)| !words.trim().is_empty()).collect()
}

/// As `details`, followed by the finding's reproduction and what that printed.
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

/// Says how a reproduction exited, and what it printed.
fn how_it_ended(Ran { ending, output }: &Ran) -> String {
    if output.trim().is_empty() {
        return format!("the script {ending}, and printed nothing.");
    }
    format!("the script {ending}.\n{}", text::fenced(output, "text"))
}

/// As `details`, for a list on a screen. A low finding loses its evidence and its fix, so that it
/// does not push the blocking findings off the screen. `show` still prints them.
pub fn short_details(finding: &ShownFinding) -> Vec<(&'static str, String)> {
    let mut details = details(finding);
    if is_low(finding) {
        details.retain(|(label, _)| !["", "Fix:"].contains(label));
    }
    details
}

/// One more detail for each rejected or deferred finding at the same place as `finding`.
pub fn settled_at_same_place(
    report: &Report,
    finding: &ShownFinding,
) -> Vec<(&'static str, String)> {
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

/// Whether the finding has low impact and is not blocking.
pub fn is_low(finding: &ShownFinding) -> bool {
    finding.details.harm() == (Severity::NonBlocking, Impact::Low)
}

/// The finding in one sentence, as in `F1 stats.py:9 (high): mean([]) raises ZeroDivisionError`.
pub fn in_brief(finding: &ShownFinding) -> String {
    format!("{} {}{}: {}", finding.id, location(finding), rank(finding), finding.details.claim)
}

/// The few most harmful findings that hold the change up. Low findings are included only if there
/// are no others.
pub fn worst(report: &Report) -> Vec<&ShownFinding> {
    let (low, others): (Vec<_>, Vec<_>) =
        holding_up(report).into_iter().partition(|finding| is_low(finding));
    let worst = if others.is_empty() { low } else { others };
    worst.into_iter().take(MOST_IN_BRIEF).collect()
}

/// A line for each of the newest open findings whose defect the base already has.
pub fn open_from_earlier_changes(report: &Report) -> Vec<String> {
    let earlier = report
        .findings
        .iter()
        .rev()
        .filter(|finding| finding.in_base && finding.status == Status::Open);
    let mut lines = Vec::from_iter(earlier.map(in_brief));
    if lines.len() > MOST_IN_BRIEF {
        let more = lines.split_off(MOST_IN_BRIEF).len();
        lines.push(format!("and {more} more, which --format json lists"));
    }
    lines
}

/// A line for each finding that was settled in the latest round, or since then.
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
