//! `log`: lists past reviews and their cost, the open findings, or what was deferred and waived.
//!
//! `lists.rs` reads each list from the ledger. This file has the flags, and prints a list as text
//! or JSON.

mod lists;

use std::fmt::Write;

use clap::Args;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::Serialize;

use self::lists::{ByImpact, DeferredLog, ModelTotals, OpenFinding, OpenLog, ReviewLog};
use crate::base::error::Result;
use crate::base::text::{self, minute};
use crate::cli::exit::Exit;
use crate::cli::output::{self, TextOrJson};
use crate::git::Repo;
use crate::ledger::convergence::State;
use crate::ledger::store::LedgerStore;
use crate::report::formats::{terminal, wording};

#[derive(Args)]
pub struct LogArgs {
    /// List what was deferred, put on a follow-up or waived
    #[arg(long)]
    deferred: bool,
    /// List the open findings of all changes, and where each came from
    #[arg(long, conflicts_with = "deferred")]
    open: bool,
    /// Only what came after this: 12h, 7d, 2w, or a date such as 2026-03-01 (UTC)
    #[arg(long, value_name = "WHEN", value_parser = start_of_period)]
    since: Option<Timestamp>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
}

/// Parses `--since`: a timestamp, a length of time before now, or a date or time in UTC.
fn start_of_period(text: &str) -> Result<Timestamp, &'static str> {
    let ago =
        |span: Span| Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(span.abs());
    let in_utc = |time: DateTime| time.to_zoned_datetime(TimeZone::UTC);
    let start = text.parse().and_then(ago).or_else(|_| text.parse().and_then(in_utc));
    let start = text.parse().or(start.map(|start| start.timestamp()));
    start.map_err(|_| "give a length of time such as 12h, 7d or 2w, or a date such as 2026-03-01")
}

pub fn log(args: &LogArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = LedgerStore::of(&repo)?;
    let since = args.since.unwrap_or(Timestamp::MIN);
    if args.open {
        print(&lists::open(&repo, &store, since)?, describe_open, args.format)
    } else if args.deferred {
        print(&lists::deferred(&store, since)?, describe_deferred, args.format)
    } else {
        print(&lists::reviews(&repo, &store, since)?, describe_reviews, args.format)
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

fn describe_open(log: &OpenLog) -> Result<String> {
    let mut page = String::new();
    for OpenFinding { time, branch, description, finding } in &log.open {
        let description = text::one_line(description.as_deref().unwrap_or_default());
        writeln!(page, "{}", format!("{}  {branch}  {description}", minute(*time)).trim_end())?;
        let note = if finding.in_base { " (the defect is already in HEAD)" } else { "" };
        writeln!(page, "  {}{note}", terminal::finding_line(finding))?;
    }
    Ok(if page.is_empty() { "No finding is open.\n".to_owned() } else { page })
}

fn describe_reviews(log: &ReviewLog) -> Result<String> {
    let mut page = String::new();
    if log.reviews.is_empty() {
        page += "No reviewer has been called.\n";
    }
    for review in &log.reviews {
        let outcome = match (&review.question, review.outcome) {
            (Some(_), State::Done) => "answered".to_owned(),
            (_, state) => {
                serde_json::to_value(state)?.as_str().unwrap_or_default().replace('_', " ")
            }
        };
        let mut who = Vec::from_iter(review.models.iter().map(|spent| {
            reviewer_label(
                &spent.reviewer.to_string(),
                spent.model.as_deref(),
                spent.effort.as_deref(),
            )
        }));
        if who.is_empty() {
            who.extend(review.reviewers.iter().map(ToString::to_string));
        }
        writeln!(
            page,
            "{}  {}  {}: {outcome}",
            minute(review.time),
            review.branch,
            who.join(", ")
        )?;
        let question = review.question.as_ref().map(|words| format!("ask: {words}"));
        writeln!(page, "  {}", text::one_line(question.as_ref().unwrap_or(&review.description)))?;
        writeln!(page, "  {}", wording::cost(review.reviewer_calls, &review.usage))?;
    }
    if !log.totals.is_empty() {
        page += "\nTotals\n";
    }
    for totals in &log.totals {
        page += &describe_totals(totals)?;
    }
    Ok(page)
}

fn describe_totals(totals: &ModelTotals) -> Result<String> {
    let mut page =
        format!("  {}\n", reviewer_label(&totals.reviewer, totals.model.as_deref(), None));
    writeln!(page, "    {}", wording::cost(totals.reviewer_calls, &totals.usage))?;
    if let Some(rounds) = totals.rounds_to_converge {
        let changes = text::count(totals.converged as usize, "change");
        writeln!(page, "    {changes} converged, in {rounds:.1} rounds on average")?;
    }
    let outcomes = [
        ("fixed", totals.fixed),
        ("rejected", totals.rejected),
        ("deferred", totals.deferred),
        ("open", totals.open),
    ];
    for (word, ByImpact { high, medium, low }) in
        outcomes.iter().filter(|(_, counts)| counts.all() > 0)
    {
        writeln!(page, "    {word}: {high} high, {medium} medium, {low} low")?;
    }
    Ok(page)
}

/// As in "codex (gpt-5, effort: high)".
fn reviewer_label(reviewer: &str, model: Option<&str>, effort: Option<&str>) -> String {
    let effort = effort.map(|effort| format!("effort: {effort}"));
    let known = Vec::from_iter(model.into_iter().chain(effort.as_deref())).join(", ");
    text::one_line(&if known.is_empty() {
        reviewer.to_owned()
    } else {
        format!("{reviewer} ({known})")
    })
}

fn describe_deferred(log: &DeferredLog) -> Result<String> {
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
