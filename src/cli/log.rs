//! `log`, as text or JSON.

use std::fmt::Write;

use clap::Args;
use serde::Serialize;

use super::TextOrJson;
use super::exit::Exit;
use super::output;
use crate::command::log::{self, DeferredLog, OpenFinding, OpenLog, ReviewLog};
use crate::command::store::Store;
use crate::domain::error::Result;
use crate::domain::render::{terminal, wording};
use crate::domain::text::{self, minute};
use crate::git::Repo;

#[derive(Args)]
pub struct LogArgs {
    /// List what was deferred, put on a follow-up or waived
    #[arg(long)]
    deferred: bool,
    /// List the open findings of all changes, and where each came from
    #[arg(long, conflicts_with = "deferred")]
    open: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

pub fn log(args: &LogArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = Store::of(&repo)?;
    if args.open {
        print(&log::open(&repo, &store)?, open, args.format)
    } else if args.deferred {
        print(&log::deferred(&store)?, deferred, args.format)
    } else {
        print(&log::reviews(&repo, &store)?, reviews, args.format)
    }
}

fn print<T: Serialize>(
    log: &T,
    as_text: fn(&T) -> Result<String>,
    format: TextOrJson,
) -> Result<Exit> {
    match format {
        TextOrJson::Text => output::print_prose(&text::printable(&as_text(log)?))?,
        TextOrJson::Json => output::print_json(log)?,
    }
    Ok(Exit::Done)
}

fn open(log: &OpenLog) -> Result<String> {
    let mut page = String::new();
    for OpenFinding { time, branch, description, finding } in &log.open {
        let description = text::one_line(description.as_deref().unwrap_or_default());
        writeln!(page, "{}", format!("{}  {branch}  {description}", minute(*time)).trim_end())?;
        let remark = if finding.in_base { " (HEAD has it)" } else { "" };
        writeln!(page, "  {}{remark}", terminal::finding_line(finding))?;
    }
    Ok(if page.is_empty() { "No finding is open.\n".to_owned() } else { page })
}

fn reviews(log: &ReviewLog) -> Result<String> {
    let mut page = String::new();
    if log.reviews.is_empty() {
        page += "No reviewer has been called in this repository.\n";
    }
    for review in &log.reviews {
        let outcome =
            serde_json::to_value(review.outcome)?.as_str().unwrap_or_default().replace('_', " ");
        let reviewers = Vec::from_iter(review.reviewers.iter().map(ToString::to_string)).join(", ");
        writeln!(page, "{}  {}  {reviewers}: {outcome}", minute(review.time), review.branch)?;
        writeln!(page, "  {}", text::one_line(&review.description))?;
        writeln!(page, "  {}", wording::cost(review.reviewer_calls, &review.usage))?;
    }
    if !log.reviewers.is_empty() {
        page += "\nFindings\n";
    }
    for own in &log.reviewers {
        writeln!(
            page,
            "  {}: {} fixed, {} rejected, {} deferred, {} open",
            own.reviewer, own.fixed, own.rejected, own.deferred, own.open
        )?;
    }
    Ok(page)
}

fn deferred(log: &DeferredLog) -> Result<String> {
    let mut page = String::new();
    for entry in &log.deferred {
        let finding = &entry.finding;
        let why = match &finding.follow_up {
            Some(task) => format!("follow-up: {task}"),
            None => format!("deferred: {}", finding.reason.as_deref().unwrap_or_default()),
        };
        writeln!(page, "{}  {}  {}", minute(entry.time), entry.branch, text::one_line(&why))?;
        writeln!(page, "  {}", terminal::finding_line(finding))?;
    }
    for waiver in &log.waived {
        writeln!(
            page,
            "{}  {}  waived: {}",
            minute(waiver.time),
            waiver.branch,
            text::one_line(&waiver.why)
        )?;
        writeln!(page, "  {}", waiver.path)?;
    }
    Ok(if page.is_empty() { "Nothing was deferred or waived.\n".to_owned() } else { page })
}
