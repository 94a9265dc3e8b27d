//! `review --dry-run`: the plan, as text or JSON.

use std::fmt::Write;

use serde_json::json;

use super::exit::Exit;
use super::output;
use crate::command::review::{Need, Plan, ReviewRequest};
use crate::domain::error::{Result, misuse};
use crate::domain::render::Format;
use crate::domain::{prompt, text};
use crate::engine::Roster;
use crate::reviewer::Reviewer;

pub fn print(request: &ReviewRequest, plan: &Plan, format: Format) -> Result<Exit> {
    let mut reviewer = request.reviewer;
    let mut notes = Vec::new();
    if let Ok(roster) = Roster::new(request.reviewer, request.options.clone()) {
        reviewer = Some(roster.first());
        notes.extend(roster.notice_for(roster.first()).map(|notice| notice.to_string()));
    }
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
    let mut page = format!("Would review {}\n", request.target.description);
    for section in &plan.sections {
        let need = match section.need {
            Need::Review => "to review",
            Need::Unread(_) => "unread files to review",
            Need::Nothing => "unchanged, no call",
        };
        writeln!(
            page,
            "\n{} ({}, {need})",
            section.name,
            text::count(section.files.len(), "file")
        )?;
        for file in section.files.iter().map(|file| &plan.files[*file]) {
            let skipped = file.skipped.as_ref().map(|why| format!(" (skipped: {why})"));
            writeln!(
                page,
                "  {:8} {}{}",
                file.change.kind(),
                file.path(),
                skipped.unwrap_or_default()
            )?;
        }
    }
    let names: Vec<&str> = request.criteria.iter().map(|criterion| &*criterion.name).collect();
    writeln!(page, "\nReviewer  {}", reviewer.map_or("none is installed", Reviewer::name))?;
    writeln!(
        page,
        "Criteria  {}",
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    )?;
    for note in notes {
        writeln!(page, "Note      {note}")?;
    }
    Ok(page + "\nThis is a plan: nothing was reviewed.\n")
}

/// The keys of a review's JSON, with nothing read and nothing found.
fn as_json(
    request: &ReviewRequest,
    plan: &Plan,
    reviewer: Option<Reviewer>,
    notes: &[String],
) -> serde_json::Value {
    let sections = plan.sections.iter().map(|section| {
        let files: Vec<_> = section.files.iter().map(|file| plan.files[*file].path()).collect();
        let state = if section.need == Need::Nothing { "reviewed" } else { "pending" };
        json!({"name": section.name, "files": files, "reviewer": reviewer, "state": state, "capture": null})
    });
    let skipped = plan
        .files
        .iter()
        .filter_map(|file| Some(json!({"path": file.path(), "why": file.skipped.as_ref()?})));
    let unread = plan.files.iter().filter(|file| file.skipped.is_none()).map(|file| file.path());
    let target = &request.target;
    let mut json = json!({
        "state": "planned",
        "round": plan.ledger.round(),
        "target": {"kind": target.kind, "base": target.base, "tree": target.tree, "description": target.description},
        "rubric": prompt::rubric(&request.criteria, &plan.ledger.decided),
        "sections": sections.collect::<Vec<_>>(),
        "findings": [],
        "coverage": {"read": [], "unread": unread.collect::<Vec<_>>(), "skipped": skipped.collect::<Vec<_>>()},
        "recorded_not_built": [],
        "usage": {},
    });
    if !notes.is_empty() {
        json["notes"] = json!(notes);
    }
    json
}
