//! `review --dry-run`: the plan, as text or JSON.

use std::fmt::Write;

use serde_json::json;

use super::exit::Exit;
use super::output;
use crate::command::review::{Plan, ReviewRequest};
use crate::domain::error::{Result, misuse};
use crate::domain::ledger::CROSS_CHECK;
use crate::domain::render::Format;
use crate::domain::schedule::PlannedSection;
use crate::domain::text;
use crate::reviewer::Reviewer;

pub fn print(request: &ReviewRequest, plan: &Plan, format: Format) -> Result<Exit> {
    let mut reviewer = request.reviewer;
    let mut notes = Vec::new();
    if let Ok(roster) = request.roster() {
        reviewer = Some(roster.first());
        notes.extend(roster.notice_for(roster.first()).map(|notice| notice.to_string()));
    }
    notes.extend(plan.notes(request));
    notes.extend(plan.unreadable_notes(request));
    notes.extend(
        request
            .check_cost(plan.schedule.cost())
            .err()
            .map(|refusal| format!("it would be refused: {refusal}")),
    );
    match format {
        Format::Text => {
            output::print(&text::printable(&describe(request, plan, reviewer, &notes)?))?
        }
        Format::Json => output::print_json(&as_json(request, plan, reviewer, &notes))?,
        Format::Markdown | Format::Sarif => {
            return Err(misuse("--dry-run prints a plan, not a review: use --format text or json"));
        }
    }
    Ok(Exit::Done)
}

fn describe(
    request: &ReviewRequest,
    plan: &Plan,
    reviewer: Option<Reviewer>,
    notes: &[String],
) -> Result<String> {
    let mut page =
        format!("Would review {}: {}\n", request.target.description, plan.schedule.cost());
    for section in &plan.schedule.sections {
        let files = text::count(section.files.len(), "file");
        writeln!(page, "\n{} ({files}, {})", section.name, need(plan, section))?;
        for number in &section.files {
            let file = &plan.files()[*number];
            let remark = match file.omitted {
                Some(why) if !file.is_unreadable() => format!(" (skipped: {why})"),
                _ if section.due.is_empty() || section.due.binary_search(number).is_ok() => {
                    String::new()
                }
                _ => " (reviewed)".to_owned(),
            };
            writeln!(page, "  {:8} {}{remark}", file.change.kind(), file.path())?;
        }
    }
    if plan.schedule.has_cross_check {
        writeln!(page, "\n{CROSS_CHECK} (1 call, on what crosses them)")?;
    }
    if !plan.briefing.excluded.is_empty() {
        writeln!(page, "\nExcluded")?;
    }
    for file in &plan.briefing.excluded {
        writeln!(page, "  {:8} {}", file.change.kind(), file.path())?;
    }
    let guidance = &plan.briefing.guidance;
    let names: Vec<&str> = guidance.criteria.iter().map(|criterion| &*criterion.name).collect();
    writeln!(page, "\nReviewer  {}", reviewer.map_or("none is installed", Reviewer::name))?;
    writeln!(
        page,
        "Criteria  {}",
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    )?;
    if !guidance.rules.is_empty() {
        let paths = Vec::from_iter(guidance.rules.iter().map(|rule| &rule.path));
        writeln!(page, "Rules     {}", text::some_of(&paths))?;
    }
    for note in notes {
        writeln!(page, "Note      {note}")?;
    }
    Ok(page + "\nThis is a plan: nothing was reviewed.\n")
}

fn need(plan: &Plan, section: &PlannedSection) -> String {
    match section.calls.len() {
        0 if is_unreadable(plan, section) => format!("{}, no call", unreadable(plan, section)),
        0 => "unchanged, no call".to_owned(),
        1 => "to review".to_owned(),
        calls => format!("to review in {calls} calls"),
    }
}

fn is_unreadable(plan: &Plan, section: &PlannedSection) -> bool {
    section.files.iter().any(|file| plan.files()[*file].is_unreadable())
}

fn unreadable(plan: &Plan, section: &PlannedSection) -> &'static str {
    let is_too_large = section.files.iter().any(|file| plan.files()[*file].is_too_large());
    if is_too_large { "too large" } else { "denied" }
}

/// The keys of a review's JSON, with nothing read and nothing found.
fn as_json(
    request: &ReviewRequest,
    plan: &Plan,
    reviewer: Option<Reviewer>,
    notes: &[String],
) -> serde_json::Value {
    let mut sections = Vec::new();
    let mut add = |name: &str, files: &[usize], is_pending: bool| {
        let files = Vec::from_iter(files.iter().map(|file| plan.files()[*file].path()));
        let state = if is_pending { "pending" } else { "reviewed" };
        sections.push(json!({"name": name, "files": files, "reviewer": reviewer, "state": state, "capture": null}));
    };
    for section in &plan.schedule.sections {
        add(
            &section.name,
            &section.files,
            !section.calls.is_empty() || is_unreadable(plan, section),
        );
    }
    if plan.schedule.has_cross_check {
        add(CROSS_CHECK, &[], true);
    }
    let (mut skipped, mut unread) = (Vec::new(), Vec::new());
    for file in plan.briefing.with_excluded() {
        match file.omitted {
            Some(why) if !file.is_unreadable() => {
                skipped.push(json!({"path": file.path(), "why": why.words()}))
            }
            _ => unread.push(file.path()),
        }
    }
    let target = &request.target;
    let mut json = json!({
        "state": "planned",
        "round": plan.ledger.round(),
        "target": {"kind": target.kind, "base": target.base, "tree": target.tree, "description": target.description},
        "rubric": plan.briefing.guidance.rubric(&plan.ledger.branch.decided),
        "sections": sections,
        "findings": [],
        "coverage": {"read": [], "unread": unread, "skipped": skipped},
        "recorded_not_built": [],
        "planned": plan.schedule.cost(),
        "usage": {},
    });
    if !notes.is_empty() {
        json["notes"] = json!(notes);
    }
    json
}
