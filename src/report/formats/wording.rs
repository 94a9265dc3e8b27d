//! The sentences about a review as a whole: its headline, its facts, its notes and its advice.
//!
//! The text and Markdown formats print all of them, and other commands reuse some so that they say
//! the same thing. The strings are plain text and may quote a model. Each format has to escape
//! them.

use std::collections::BTreeSet;

use super::findings;
use crate::base::error::Failure;
use crate::base::path::RepoPath;
use crate::base::text::{self, count};
use crate::change::sections::MOST_PARTS;
use crate::change::skip::{self, SETTINGS_FILE};
use crate::change::target::Kind;
use crate::finding::matching::GateSettings;
use crate::ledger::DeniedFile;
use crate::ledger::convergence::State;
use crate::ledger::panel::MemberFiles;
use crate::report::findings::ShownFinding;
use crate::report::{Report, Running, ShownSection};
use crate::reviewer::stream::Usage;

/// The length at which a reviewer's summary is cut. The JSON has it in full.
const SUMMARY_CHARACTERS: usize = 800;
const WAIVE: &str = "rubber-duck resolve PATH --waive WHY";

/// The state of the review in one line, such as "Not converged: 2 findings open".
pub fn headline(report: &Report) -> String {
    let (open, holding_up) = (findings::open(report).len(), findings::holding_up(report).len());
    let unread = count(report.coverage.unread.len(), "file");
    match report.state {
        State::Converged if open > 0 => {
            format!(
                "Converged, with {} open that {} no answer",
                count(open, "finding"),
                if open == 1 { "needs" } else { "need" }
            )
        }
        State::Converged => "Converged".to_owned(),
        State::Done => format!(
            "Nothing needs an answer. This review does not open the gate, since {}",
            report.no_pass.unwrap_or_default()
        ),
        State::NoReview => "No review yet on this branch".to_owned(),
        State::Failed => "No usable review".to_owned(),
        State::FindingsOpen => format!("Not converged: {} open", count(holding_up, "finding")),
        State::FilesUnread if !report.coverage.awaited.is_empty() => {
            let members = report.coverage.awaited.iter().map(|member| &member.reviewer);
            format!("Not converged: {unread} unread by {}", text::some_of(&Vec::from_iter(members)))
        }
        State::FilesUnread => format!("Not converged: {unread} unread"),
        State::Stale => "Stale: the files have changed since this review".to_owned(),
        State::NeedsAnswer => "Needs a person: a question for the owner is open".to_owned(),
        State::RoundLimit => format!(
            "Needs a person: no convergence after {}{}",
            count(report.round as usize, "round"),
            what_is_left(report)
        ),
        State::Running => {
            let done = report.sections.iter().filter(|section| section.capture.is_some()).count();
            format!("Still running: {done} of {} reviewed", count(report.sections.len(), "section"))
        }
    }
}

/// The end of the headline at the round limit, such as ", with F1 still open".
fn what_is_left(report: &Report) -> String {
    let ids = Vec::from_iter(findings::holding_up(report).iter().map(|finding| &finding.id));
    let mut left = Vec::new();
    if !ids.is_empty() {
        left.push(format!("{} still open", text::some_of(&ids)));
    }
    if !report.coverage.unread.is_empty() {
        left.push(format!("{} not yet read", text::some_of(&report.coverage.unread)));
    }
    if left.is_empty() {
        left.push("the call across sections still to be made".to_owned());
    }
    format!(", with {}", left.join(" and "))
}

/// The lists that follow the open findings, each with its title, in the order in which they are
/// printed. Empty lists are left out.
pub fn lists(report: &Report) -> Vec<(&'static str, Vec<String>)> {
    let coverage = &report.coverage;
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
        (
            "Open from earlier changes (these do not hold this one up)",
            findings::open_from_earlier_changes(report),
        ),
        ("Settled", findings::just_settled(report)),
        (
            "Recorded, not built (the reviewer's side notes, which need no fix)",
            report.recorded_not_built.clone(),
        ),
        ("Unread", unread),
        ("Skipped", skipped.chain(waived).collect()),
        ("Failed", failed.collect()),
        ("Notes", notes(report)),
    ];
    lists.into_iter().filter(|(_, items)| !items.is_empty()).collect()
}

fn notes(report: &Report) -> Vec<String> {
    let mut notes = report.notes.clone();
    notes
        .extend(report.coverage.too_large.iter().map(|path| too_large(path, report.gate_settings)));
    notes.extend(denied(&report.coverage.denied, report.gate_settings));
    let thin = report.sections.iter().filter(|section| section.thin);
    notes.extend(thin.map(|section| {
        format!("the review of {} is thin: its reviewer had only the prompt, and no tools to read other code", section.title)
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
    for finding in report.findings.iter().filter(|finding| finding.is_of_this_round) {
        if finding.repeated_as.is_some() {
            let (id, status) = (&finding.id, finding.status.name());
            notes.push(format!("{id} stays {status}, though a reviewer has raised it again"));
        }
    }
    if report.rubric.changed {
        notes.push("the rubric has changed since this review, so a reviewer would now get other instructions; `rubber-duck review --all` reviews with those".to_owned());
    }
    notes
}

/// The note on a file that is too large to review, with what the user can do about it.
pub fn too_large(path: &RepoPath, gate_settings: GateSettings) -> String {
    let or_waive = or_waive(gate_settings);
    let calls = text::count(if skip::is_minified(path) { 1 } else { MOST_PARTS }, "call");
    format!(
        "{path} is too large for {calls}, so it stays unread. Add it to `exclude` in the base revision's {SETTINGS_FILE} or raise `section_kb`{or_waive}"
    )
}

/// The note on files that a deny rule matches, with what the user can do about them. It names only
/// the first file's rule. `None` if there are no files.
pub fn denied(files: &[DeniedFile], gate_settings: GateSettings) -> Option<String> {
    let DeniedFile { reviewer, rule, whole_project, .. } = files.first()?;
    let paths = text::some_of(&Vec::from_iter(files.iter().map(|file| &file.path)));
    if *whole_project {
        return Some(format!(
            "unread, since {rule} keeps {reviewer} from the whole project: {paths}. Give it to another --reviewer if the owner agrees"
        ));
    }
    let or_waive = or_waive(gate_settings);
    Some(format!(
        "unread, since {rule} denies it, and that applies to every reviewer: {paths}. Change that rule or add it to `exclude` in the base revision's {SETTINGS_FILE}{or_waive}"
    ))
}

/// Says which members of the settings' panel still have to read which files, and what to do if a
/// member is down.
pub fn awaited(members: &[MemberFiles], gate_settings: GateSettings) -> Vec<String> {
    let mut lines = vec![
        "The settings name a panel of reviewers, and each of them must review the change."
            .to_owned(),
    ];
    for MemberFiles { reviewer, files } in members {
        lines
            .push(text::one_line(&format!("{reviewer} has yet to read {}.", text::some_of(files))));
    }
    if gate_settings.allow_waive {
        lines.push(format!("If a member is down and the owner agrees: {WAIVE}"));
    }
    lines
}

/// A line for each member of a panel that a deny rule kept from files, which the gate accepts
/// because other reviewers read them.
pub fn left_to_others(members: &[MemberFiles]) -> Vec<String> {
    let line = |MemberFiles { reviewer, files }: &MemberFiles| {
        let files = text::some_of(files);
        text::one_line(&format!(
            "A deny rule has kept {reviewer} from {files}, which others have read."
        ))
    };
    members.iter().map(line).collect()
}

fn or_waive(gate_settings: GateSettings) -> String {
    if gate_settings.allow_waive { format!(", or waive it: {WAIVE}") } else { String::new() }
}

/// How to go on while no reviewer works. `None` if the settings forbid waivers.
pub fn waiver_hint(gate_settings: GateSettings) -> Option<String> {
    gate_settings
        .allow_waive
        .then(|| format!("To go on without a review, if the owner agrees: {WAIVE}"))
}

/// The facts about the review as a whole, each with a label such as "Coverage" or "Cost".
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
        .filter_map(reviewer)
        .collect();
    if !reviewers.is_empty() {
        let sections = report.sections.iter().filter(|section| !section.files.is_empty());
        let names = BTreeSet::from_iter(sections.map(|section| &section.name));
        let split =
            if names.len() > 1 { format!(", in {} sections", names.len()) } else { String::new() };
        facts.push(("Reviewer", Vec::from_iter(reviewers).join(", ") + &split));
        facts.push(("Rubric", rubric(report)));
    }
    if report.reviewer_calls > 0 && report.state != State::Failed {
        let counts = &report.counts;
        facts.push((
            "Round",
            format!(
                "{} (findings: {} new, {} repeated, {} fixed)",
                report.round, counts.new, counts.repeated, counts.closed
            ),
        ));
    }
    if let (State::Running, Some(planned)) = (report.state, report.planned) {
        facts.push(("Plan", planned.to_string()));
    }
    facts.extend(report.running.as_ref().map(|running| ("Running", progress(running))));
    facts.push(("Cost", cost(report.reviewer_calls, &report.usage)));
    facts
}

/// As in "built-in review instructions, plus team rules: REVIEW.md; 1 decision (id 8cd8707dc9fe)".
fn rubric(report: &Report) -> String {
    let rubric = &report.rubric.rubric;
    let mut added = Vec::new();
    if !rubric.criteria.is_empty() {
        added.push(format!("criteria: {}", rubric.criteria.join(", ")));
    }
    if !rubric.rules.is_empty() {
        added.push(format!("team rules: {}", text::some_of(&rubric.rules)));
    }
    if !rubric.decisions.is_empty() {
        added.push(count(rubric.decisions.len(), "decision"));
    }
    let added =
        if added.is_empty() { " only".to_owned() } else { format!(", plus {}", added.join("; ")) };
    format!("built-in review instructions{added} (id {})", rubric.id)
}

/// As in "codex (gpt-5, effort: high, confinement: sandbox)".
fn reviewer(section: &ShownSection) -> Option<String> {
    Some(format!(
        "{} ({}, effort: {}, confinement: {})",
        section.reviewer.as_ref()?,
        section.model.as_deref().unwrap_or("default model"),
        section.effort.as_deref().unwrap_or("default"),
        section.confinement.map_or("unknown", |confinement| confinement.name())
    ))
}

fn progress(running: &Running) -> String {
    let time = |seconds: u64| match seconds {
        0..60 => format!("{seconds} s"),
        _ => format!("{} min {} s", seconds / 60, seconds % 60),
    };
    let activity = running
        .activity
        .as_ref()
        .map(|what| format!("; {} ago, {what}", time(running.quiet_seconds)));
    format!("for {}{}", time(running.seconds), activity.unwrap_or_default())
}

/// The reviewers' summaries from the latest review. If that review ended without needing a call,
/// they are the summaries of the earlier verdicts that it reused.
pub fn summaries(report: &Report) -> Vec<String> {
    let reuses_earlier =
        report.reviewer_calls == 0 && !matches!(report.state, State::Running | State::Failed);
    let mut summaries = Vec::new();
    for section in report.sections.iter().filter(|section| section.is_fresh || reuses_earlier) {
        let Some(summary) = &section.summary else { continue };
        let summary = text::clip(summary, SUMMARY_CHARACTERS);
        summaries.push(if report.sections.len() > 1 {
            format!("{}: {summary}", section.title)
        } else {
            summary
        });
    }
    summaries
}

/// As in "2 reviewer calls, 900 tokens in, 80 out, $0.02, 4.1 s". What is not known is left out.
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

/// What the user should do before running the next command, where that takes judgement.
pub fn advice(report: &Report) -> Vec<String> {
    let ids_at_its_place = |finding: &ShownFinding| {
        [vec![finding.id.clone()], finding.same_place.clone()].concat().join(" ")
    };
    let holding_up = findings::holding_up(report);
    let first = holding_up.first().map_or("F1".to_owned(), |finding| ids_at_its_place(finding));
    let mut advice = Vec::new();
    if let Some(failure) = &report.failure {
        advice.push(failure.to_string());
        advice.extend(failure.hint.as_ref().map(|hint| format!("hint: {hint}")));
    }
    if !report.coverage.awaited.is_empty() {
        return awaited(&report.coverage.awaited, report.gate_settings);
    }
    let failing = report.findings.iter().filter(|finding| finding.still_fails.is_some());
    let failing = Vec::from_iter(failing.map(|finding| finding.id.as_str())).join(" ");
    if !failing.is_empty() {
        advice.push(format!(
            "No reviewer was called, since the reproduction still fails for {failing}. Test your fix with `rubber-duck show {failing} --run`, which calls no model, and then stage it."
        ));
        advice.push(format!(
            "If the script is wrong, `rubber-duck resolve {failing} --fixed` makes the next review ask the reviewer anyway."
        ));
    }
    advice.extend(match report.state {
        State::FindingsOpen if !failing.is_empty() => None,
        State::FindingsOpen => {
            let fix = match report.target.as_ref().map(|target| target.kind) {
                Some(Kind::Plan) => "These findings stop no commit. Revise the plan for each",
                Some(Kind::Audit) => "These findings stop no commit. Fix each",
                Some(Kind::Range) => "Have each finding fixed on that branch",
                _ => "Fix each finding and stage the fix",
            };
            Some(format!("{fix}, or answer it: rubber-duck resolve {first} --reject WHY"))
        }
        State::Done if report.target.as_ref().is_some_and(|target| target.kind == Kind::Plan) => {
            Some("Build it, and then review the change.".to_owned())
        }
        State::FilesUnread if report.coverage.needs_another_reviewer() => {
            Some("A deny rule keeps this reviewer from the unread files: ask the owner before another reviewer gets them.".to_owned())
        }
        State::FilesUnread if report.coverage.first_denied().is_some() => {
            let waive = if report.gate_settings.allow_waive { "waive it, " } else { "" };
            Some(format!(
                "A deny rule keeps it from every reviewer: ask the owner whether to {waive}exclude it or change the rule."
            ))
        }
        State::FilesUnread => {
            Some(match (report.coverage.first_unreadable(), report.gate_settings.allow_waive) {
                (Some(_), true) => {
                    "Another review will not read it: exclude it, or waive it if the owner agrees."
                        .to_owned()
                }
                (Some(_), false) => {
                    "Another review will not read it: exclude it, or raise `section_kb`.".to_owned()
                }
                (None, true) => format!("Review again, or let a file through unread: {WAIVE}"),
                (None, false) => "Review again, perhaps with another --reviewer.".to_owned(),
            })
        }
        State::Failed if !report.unstored.is_empty() => None,
        State::Failed if !report.failure.as_ref().is_some_and(Failure::is_cancelled) => {
            waiver_hint(report.gate_settings)
        }
        State::NeedsAnswer => {
            Some("Put the question to the owner, and build nothing until they reply.".to_owned())
        }
        State::RoundLimit if holding_up.is_empty() => {
            Some("Show the owner what is left. Go on only if they want that.".to_owned())
        }
        State::RoundLimit => Some(format!(
            "Show the owner what is left. They can have it fixed and allow another round, or answer it: `rubber-duck resolve {first} --reject WHY`"
        )),
        _ => None,
    });
    let mut low_findings = holding_up.iter().filter(|finding| findings::is_low(finding));
    if let (State::FindingsOpen | State::RoundLimit, Some(low)) =
        (report.state, low_findings.next())
    {
        advice
            .push(format!("`rubber-duck show {}` gives a low finding's evidence and fix.", low.id));
        advice.extend(low_findings.next().map(|_| {
            "To answer the low ones together: `rubber-duck resolve --impact low --defer WHY`"
                .to_owned()
        }));
    }
    advice
}
