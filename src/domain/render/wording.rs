//! The sentences that text and Markdown share. They are plain, and not yet escaped.

use std::collections::{BTreeSet, HashSet};

use crate::domain::error::Failure;
use crate::domain::excerpt::MOST_PARTS;
use crate::domain::exclusions::SETTINGS_FILE;
use crate::domain::finding::{Severity, Status};
use crate::domain::ledger::{DeniedFile, State};
use crate::domain::path::RepoPath;
use crate::domain::place::Grounding;
use crate::domain::policy::Policy;
use crate::domain::report::{Report, ShownFinding};
use crate::domain::stream::Usage;
use crate::domain::text::{self, count};

const WAIVE: &str = "rubber-duck resolve PATH --waive WHY";

pub fn headline(report: &Report) -> String {
    let open = count(open(report).count(), "finding");
    let unread = count(report.coverage.unread.len(), "file");
    match report.state {
        State::Converged if self::open(report).next().is_some() => {
            format!("Converged, with {open} open that `fail_on` lets through")
        }
        State::Converged => "Converged".to_owned(),
        State::NoReview => "No review yet on this branch".to_owned(),
        State::Failed => "No usable review".to_owned(),
        State::FindingsOpen => format!("Not converged: {open} open"),
        State::FilesUnread => format!("Not converged: {unread} unread"),
        State::Stale => "Stale: the content has changed since this review".to_owned(),
        State::NeedsAnswer => "Needs a person: a question for the owner is open".to_owned(),
        State::RoundLimit => format!(
            "Needs a person: no convergence after {}",
            count(report.round as usize, "round")
        ),
        State::Running => {
            let done = report.sections.iter().filter(|section| section.capture.is_some()).count();
            format!("Still running: {done} of {} reviewed", count(report.sections.len(), "section"))
        }
    }
}

pub fn open(report: &Report) -> impl Iterator<Item = &ShownFinding> {
    report.findings.iter().filter(|finding| finding.status == Status::Open)
}

/// The open findings under their headings, most severe first. Those that other reviewers have raised at
/// one's place follow it, whatever their severity.
pub fn groups(report: &Report) -> Vec<(&'static str, Vec<&ShownFinding>)> {
    let mut listed = HashSet::new();
    let mut groups = Vec::new();
    for (title, severity) in
        [("Blocking", Severity::Blocking), ("Non-blocking", Severity::NonBlocking)]
    {
        let mut findings = Vec::new();
        for finding in open(report).filter(|finding| finding.statement.severity == severity) {
            let beside = open(report).filter(|other| finding.same_place.contains(&other.id));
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
    match (&finding.statement.path, finding.statement.line) {
        (Some(path), Some(line)) => format!("{path}:{line}"),
        (Some(path), None) => path.to_string(),
        (None, _) => finding.statement.place.clone(),
    }
}

pub fn remarks(finding: &ShownFinding) -> String {
    let (reviewer, severity) = (&finding.statement.reviewer, finding.statement.severity);
    let has_company = !finding.same_place.is_empty();
    let remarks = [
        (finding.is_of_panel || has_company, &*format!("by {reviewer}")),
        (has_company && severity == Severity::NonBlocking, "non-blocking"),
        (has_company, &format!("same place as {}", finding.same_place.join(", "))),
        (finding.statement.grounding == Grounding::InTree, "outside the diff"),
        (finding.statement.grounding == Grounding::NotFound, "place not found"),
        (finding.needs_answer, "needs an answer"),
        (finding.answer.is_some(), "answered"),
        (finding.marked_fixed, "marked fixed; a review of the staged fix closes it"),
    ];
    remarks
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, remark)| format!(" ({remark})"))
        .collect()
}

/// Titled lists, in the order in which they are shown; empty ones are left out.
pub fn lists(report: &Report) -> Vec<(&'static str, Vec<String>)> {
    let coverage = &report.coverage;
    let settled = report.findings.iter().filter(|finding| finding.status != Status::Open);
    let skipped = coverage.skipped.iter().map(|file| format!("{}: {}", file.path, file.why));
    let waived = coverage.waived.iter().map(|file| format!("{}: waived: {}", file.path, file.why));
    let failed = report
        .sections
        .iter()
        .filter_map(|section| Some(format!("{}: {}", section.title, section.failure.as_ref()?)));
    let unread = match report.state {
        State::Running => Vec::new(),
        _ => coverage.unread.iter().map(ToString::to_string).collect(),
    };
    let lists = [
        ("Settled", settled.map(settled_line).collect::<Vec<_>>()),
        ("Recorded, not built", report.recorded_not_built.clone()),
        ("Unread", unread),
        ("Skipped", skipped.chain(waived).collect()),
        ("Failed sections", failed.collect()),
        ("Notes", notes(report)),
    ];
    lists.into_iter().filter(|(_, items)| !items.is_empty()).collect()
}

fn settled_line(finding: &ShownFinding) -> String {
    let mut line = format!("{} {}", finding.id, finding.status.name());
    if let Some(other) = &finding.checked_by {
        line += &format!(" (checked by {other} in place of {})", finding.statement.reviewer);
    }
    let why = finding.reason.as_ref().unwrap_or(&finding.statement.claim);
    format!("{line}, {}: {why}", location(finding))
}

fn notes(report: &Report) -> Vec<String> {
    let mut notes = report.notes.clone();
    notes.extend(report.coverage.too_large.iter().map(|path| too_large(path, report.policy)));
    notes.extend(denied(&report.coverage.denied, report.policy));
    let thin = report.sections.iter().filter(|section| section.thin);
    notes.extend(thin.map(|section| {
        format!("section {} is thin: its reviewer had only the prompt", section.title)
    }));
    let unenforced: BTreeSet<&String> =
        report.sections.iter().flat_map(|section| &section.unenforced).collect();
    notes.extend(unenforced.into_iter().map(|protection| format!("not enforced: {protection}")));
    notes.extend(report.findings.iter().filter_map(|finding| {
        Some(format!(
            "{} stays deferred, but a reviewer now calls it blocking: {}",
            finding.id,
            finding.escalation.as_ref()?
        ))
    }));
    notes.extend(report.findings.iter().filter_map(|finding| {
        let (id, status, words) =
            (&finding.id, finding.status.name(), finding.repeated_as.as_ref()?);
        Some(format!("{id} stays {status}, though a reviewer has raised it again: {words}"))
    }));
    if report.rubric.changed {
        notes.push("the rubric has changed since this review; `rubber-duck review --all` applies the new one".to_owned());
    }
    notes
}

/// The ways forward with a file that no call can take.
pub fn too_large(path: &RepoPath, policy: Policy) -> String {
    let or_waive = or_waive(policy);
    format!(
        "{path} is too large for {MOST_PARTS} calls, so it stays unread. Add it to `exclude` in the base revision's {SETTINGS_FILE} or raise `section_kb`{or_waive}"
    )
}

/// The ways forward with the files that a reviewer's rules deny.
pub fn denied(files: &[DeniedFile], policy: Policy) -> Option<String> {
    let DeniedFile { reviewer, rule, .. } = files.first()?;
    let paths = text::some_of(&Vec::from_iter(files.iter().map(|file| &file.path)));
    let or_waive = or_waive(policy);
    Some(format!(
        "unread, since {rule} keeps {reviewer} from reading it: {paths}. Give it to another --reviewer if the owner agrees, or add it to `exclude` in the base revision's {SETTINGS_FILE}{or_waive}"
    ))
}

fn or_waive(policy: Policy) -> String {
    if policy.allow_waive { format!(", or waive it: {WAIVE}") } else { String::new() }
}

/// The way on while no reviewer can be had.
pub fn waiver_hint(policy: Policy) -> Option<String> {
    policy.allow_waive.then(|| format!("If no review can be had and the owner agrees: {WAIVE}"))
}

/// Labelled facts about the review as a whole.
pub fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let Some(target) = &report.target else { return Vec::new() };
    let coverage = &report.coverage;
    let others = [
        (coverage.unread.len(), "unread"),
        (coverage.skipped.len(), "skipped"),
        (coverage.waived.len(), "waived"),
    ];
    let total = coverage.read.len() + others.iter().map(|(number, _)| number).sum::<usize>();
    let others: String = others
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, word)| format!(", {number} {word}"))
        .collect();
    let mut facts = vec![
        ("Change", format!("{}, tree {}", target.description, target.tree.short())),
        ("Coverage", format!("{} of {} read{others}", coverage.read.len(), count(total, "file"))),
    ];
    let reviewers: BTreeSet<String> = report
        .sections
        .iter()
        .filter(|section| section.capture.is_some())
        .filter_map(|section| {
            Some(format!(
                "{} (confinement: {})",
                section.reviewer.as_ref()?,
                section.confinement.map_or("unknown", |held| held.name())
            ))
        })
        .collect();
    if !reviewers.is_empty() {
        let criteria = &report.rubric.rubric.criteria;
        let criteria = if criteria.is_empty() { "none".to_owned() } else { criteria.join(", ") };
        let rules = match report.rubric.rubric.rules.as_slice() {
            [] => String::new(),
            paths => format!("rules: {}; ", text::some_of(paths)),
        };
        let sections = report.sections.iter().filter(|section| !section.files.is_empty());
        let names = BTreeSet::from_iter(sections.map(|section| &section.name));
        facts.push((
            "Reviewer",
            format!("{}, {}", Vec::from_iter(reviewers).join(", "), count(names.len(), "section")),
        ));
        facts.push((
            "Rubric",
            format!(
                "{} (criteria: {criteria}; {rules}{})",
                report.rubric.rubric.id,
                count(report.rubric.rubric.decisions.len(), "decision")
            ),
        ));
    }
    if report.reviewer_calls > 0 && report.state != State::Failed {
        let counts = &report.counts;
        facts.push((
            "Round",
            format!(
                "{} ({} new, {} repeated, {} closed)",
                report.round, counts.new, counts.repeated, counts.closed
            ),
        ));
    }
    if let (State::Running, Some(planned)) = (report.state, report.planned) {
        facts.push(("Plan", planned.to_string()));
    }
    facts.push(("Cost", cost(report.reviewer_calls, &report.usage)));
    facts
}

pub fn cost(calls: u32, usage: &Usage) -> String {
    let parts = [
        Some(count(calls as usize, "reviewer call")),
        usage
            .input_tokens
            .zip(usage.output_tokens)
            .map(|(input, output)| format!("{input} tokens in, {output} out")),
        usage.cost_usd.map(|cost| format!("${cost:.2}")),
        usage.duration_ms.map(|milliseconds| format!("{:.1} s", milliseconds as f64 / 1000.0)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// What to do before the next command, where that takes judgement.
pub fn advice(report: &Report) -> Vec<String> {
    let together = |finding: &ShownFinding| {
        [vec![finding.id.clone()], finding.same_place.clone()].concat().join(" ")
    };
    let first = open(report).next().map_or("F1".to_owned(), together);
    let mut advice = Vec::new();
    if let Some(failure) = &report.failure {
        advice.push(failure.to_string());
        advice.extend(failure.hint.as_ref().map(|hint| format!("hint: {hint}")));
    }
    advice.extend(match report.state {
        State::FindingsOpen => Some(format!(
            "Fix and stage each, or answer it: rubber-duck resolve {first} --reject WHY"
        )),
        State::FilesUnread if report.coverage.first_denied().is_some() => {
            Some("A deny rule guards it: ask the owner before another reviewer gets it.".to_owned())
        }
        State::FilesUnread => {
            Some(match (report.coverage.first_unreadable(), report.policy.allow_waive) {
                (Some(_), true) => {
                    "Another review will not read it: exclude it, or waive it if the owner agrees."
                        .to_owned()
                }
                (Some(_), false) => {
                    "Another review will not read it: exclude it, or raise `section_kb`.".to_owned()
                }
                (None, true) => format!("Review again, or accept one unread: {WAIVE}"),
                (None, false) => "Review again, perhaps with another --reviewer.".to_owned(),
            })
        }
        State::Failed if !report.failure.as_ref().is_some_and(Failure::is_cancelled) => {
            waiver_hint(report.policy)
        }
        State::NeedsAnswer => {
            Some("Put the question to the owner, and build nothing until they reply.".to_owned())
        }
        State::RoundLimit => {
            Some("Show the owner what is left. Go on only if they want another round.".to_owned())
        }
        _ => None,
    });
    advice
}
