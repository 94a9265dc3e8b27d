//! `review --dry-run`: prints the call plan as text or JSON, and calls no model.

use std::fmt::Write;

use serde_json::json;

use crate::base::error::{Result, misuse};
use crate::base::text;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::config::settings::Format;
use crate::ledger::CROSS_CHECK;
use crate::ledger::panel::section_title;
use crate::ledger::recording::Method;
use crate::review::plan::Plan;
use crate::review::request::ReviewRequest;
use crate::review::round_plan::RoundPlan;
use crate::review::schedule::PlannedSection;
use crate::reviewer::registry::Reviewer;

pub fn print(round: &RoundPlan<'_>, format: Format) -> Result<Exit> {
    let mut notes = round.gathered(|request, plan| {
        let notice = request.roster().ok().and_then(|roster| roster.notice_for(roster.first()));
        let notices = Vec::from_iter(notice.map(|notice| notice.to_string()));
        [notices, plan.notes(request), plan.unreadable_notes(request)].concat()
    });
    let refusal = round.first().0.check_cost(round.cost()).err();
    notes.extend(refusal.map(|refusal| format!("it would be refused: {refusal}")));
    match format {
        Format::Text => output::print_prose(&text::printable(&describe(round, &notes)?))?,
        Format::Json => output::print_json(&as_json(round, &notes))?,
        Format::Markdown | Format::Sarif | Format::Line | Format::Gitlab => {
            return Err(misuse(
                "--dry-run prints the planned calls, not a review: use --format text or json",
            ));
        }
    }
    Ok(Exit::Done)
}

fn describe(round: &RoundPlan<'_>, notes: &[String]) -> Result<String> {
    let (request, plan) = round.first();
    let mut page = format!("Would review {}: {}\n", request.target.description, round.cost());
    for (_, plan) in &round.parts {
        page += &describe_sections(plan)?;
    }
    if !plan.brief().excluded.is_empty() {
        writeln!(page, "\nExcluded")?;
    }
    for file in &plan.brief().excluded {
        writeln!(page, "  {:8} {}", file.change.kind(), file.path())?;
    }
    let guidance = &plan.brief().guidance;
    let names: Vec<&str> = guidance.criteria.iter().map(|criterion| &*criterion.name).collect();
    let reviewers = round.gathered(|request, _| {
        vec![request.first_reviewer().map_or("none is installed", Reviewer::name)]
    });
    writeln!(page, "\nReviewer  {}", reviewers.join(", "))?;
    writeln!(
        page,
        "Criteria  {}",
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    )?;
    for (number, path) in guidance.rule_files().iter().enumerate() {
        writeln!(page, "{:10}{path}", if number == 0 { "Rules" } else { "" })?;
    }
    for note in notes {
        writeln!(page, "Note      {note}")?;
    }
    Ok(page + "\nThis was a dry run: nothing was reviewed.\n")
}

fn describe_sections(plan: &Plan) -> Result<String> {
    let mut page = String::new();
    let title = |name| section_title(name, plan.schedule.sections.len() == 1, plan.member.as_ref());
    if plan.schedule.sections.len() > 1 {
        writeln!(
            page,
            "The files go to the reviewer in {} groups, called sections.",
            plan.schedule.sections.len()
        )?;
    }
    for section in &plan.schedule.sections {
        let files = text::count(section.files.len(), "file");
        writeln!(page, "\n{} ({files}, {})", title(&section.name), describe_calls(plan, section))?;
        for number in &section.files {
            let file = &plan.files()[*number];
            let status = match file.omitted {
                Some(why) if !file.is_unreadable() => format!(" (skipped: {why})"),
                _ if section.due.is_empty() || section.due.binary_search(number).is_ok() => {
                    String::new()
                }
                _ => " (reviewed)".to_owned(),
            };
            writeln!(page, "  {:8} {}{status}", file.change.kind(), file.path())?;
        }
    }
    if plan.schedule.has_cross_check {
        writeln!(page, "\n{} (1 call, for defects that span sections)", title(CROSS_CHECK))?;
    }
    Ok(page)
}

/// What the section needs, such as "to review in 2 calls" or "unchanged, no call".
fn describe_calls(plan: &Plan, section: &PlannedSection) -> String {
    let calls = plan.calls(section, plan.reviewer);
    let task = match calls.first() {
        None if has_unreadable_file(plan, section) => {
            return format!("{}, no call", why_unreadable(plan, section));
        }
        None => return "unchanged, no call".to_owned(),
        Some(call) if call.method == Method::FirstRound => "to review",
        Some(_) => "to review in a later round",
    };
    let mut words = task.to_owned();
    if calls.len() > 1 {
        words += &format!(" in {} calls", calls.len());
    }
    if !section.findings.is_empty() {
        words += &format!(", {} to rule on", text::count(section.findings.len(), "finding"));
    }
    words
}

fn has_unreadable_file(plan: &Plan, section: &PlannedSection) -> bool {
    section.files.iter().any(|file| plan.files()[*file].is_unreadable())
}

fn why_unreadable(plan: &Plan, section: &PlannedSection) -> &'static str {
    let is_too_large = section.files.iter().any(|file| plan.files()[*file].is_too_large());
    if is_too_large { "too large" } else { "denied" }
}

/// The call plan with the keys of a review's JSON, and with nothing read and nothing found.
fn as_json(round: &RoundPlan<'_>, notes: &[String]) -> serde_json::Value {
    let (request, plan) = round.first();
    let (mut skipped, mut unread) = (Vec::new(), Vec::new());
    for file in plan.brief().with_excluded() {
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
        "rubric": plan.brief().guidance.rubric(&plan.ledger.branch.decided),
        "sections": round.gathered(sections_as_json),
        "findings": [],
        "coverage": {"read": [], "unread": unread, "skipped": skipped},
        "recorded_not_built": [],
        "planned": round.cost(),
        "usage": {},
    });
    if !notes.is_empty() {
        json["notes"] = json!(notes);
    }
    json
}

fn sections_as_json(request: &ReviewRequest, plan: &Plan) -> Vec<serde_json::Value> {
    let reviewer = request.first_reviewer();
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
            section.is_called() || has_unreadable_file(plan, section),
        );
    }
    if plan.schedule.has_cross_check {
        add(CROSS_CHECK, &[], true);
    }
    sections
}
