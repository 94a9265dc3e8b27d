//! The stored runs: each `review` command, with its files and the state of its findings.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::database::{execute, select};
use super::{Store, findings, passes};
use crate::base::error::{Context, Result};
use crate::base::reviewer_id::ReviewerId;
use crate::change::target::Target;
use crate::finding::{Development, FindingId};
use crate::ledger::convergence::State;
use crate::ledger::{BranchState, Counters, FileRecord, Ledger, Review, Run};
use crate::reviewer::spending::Spending;
use crate::reviewer::stream::Usage;

/// How long the readings of a run that never converged can save a call.
const READINGS_KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
const LATEST_BRANCH_PASSES: u32 = 50;

/// What is kept of every run.
#[derive(Serialize, Deserialize)]
pub struct RunSummary {
    pub number: u32,
    pub started: Timestamp,
    pub branch: String,
    pub target: Target,
    pub state: State,
    pub has_ended: bool,
    pub reviewers: Vec<ReviewerId>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    /// Earlier releases stored none.
    #[serde(default)]
    pub spent: Vec<Spending>,
    /// How many rounds its change has had by now; 0 if that is not known.
    #[serde(default)]
    pub round: u32,
    /// The start of the question, if it was an `ask` and no review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Detail {
    run: Run,
    files: Vec<FileRecord>,
    findings: Vec<FindingInRun>,
}

#[derive(Serialize, Deserialize)]
struct FindingInRun {
    number: FindingId,
    is_fixed: bool,
    development: Option<Development>,
    #[serde(default)]
    is_in_base: bool,
}

impl Store {
    /// The latest first.
    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        self.query(|database| {
            select(database, "SELECT json FROM runs ORDER BY started DESC, number DESC", [])
        })
    }

    /// Stores a summary that has no run behind it, under the next number.
    pub fn add_to_log(&self, summary: RunSummary) -> Result<()> {
        self.write(|database| {
            let mut counters = counters(database)?;
            counters.run += 1;
            save_counters(database, &counters)?;
            save_summary(database, &RunSummary { number: counters.run, ..summary })
        })
    }

    /// The latest converged reviews of branches.
    pub fn branch_passes(&self) -> Result<Vec<Target>> {
        if !self.track.is_main() {
            return Ok(Vec::new());
        }
        let sql = "SELECT json_extract(json, '$.target') FROM runs WHERE is_branch_pass ORDER BY number DESC LIMIT ?";
        self.query(|database| select(database, sql, [LATEST_BRANCH_PASSES]))
    }

    pub fn reviews_of<'r>(
        &self,
        records: impl IntoIterator<Item = &'r FileRecord>,
    ) -> Result<Vec<Review>> {
        self.query(|database| reviews(database, records.into_iter().map(|record| record.review)))
    }
}

pub fn counters(database: &Connection) -> Result<Counters> {
    select(database, "SELECT json FROM counters", [])?.pop().context("it has no counters")
}

pub fn save_counters(database: &Connection, counters: &Counters) -> Result<()> {
    execute(database, "UPDATE counters SET json = ?", [serde_json::to_string(counters)?])
}

/// The ledger with the run that `branch` names.
pub fn load(database: &Connection, branch: BranchState) -> Result<Ledger> {
    let sql = "SELECT detail FROM runs WHERE number = ? AND detail IS NOT NULL";
    let detail: Option<Detail> = select(database, sql, [branch.run])?.pop();
    let mut ledger = Ledger { counters: counters(database)?, branch, ..Ledger::default() };
    let Some(Detail { run, files, findings }) = detail else { return Ok(ledger) };
    let numbers = Vec::from_iter(findings.iter().map(|finding| finding.number));
    ledger.findings = findings::by_numbers(database, &numbers)?;
    for finding in &mut ledger.findings {
        if let Some(own) = findings.iter().find(|own| own.number == finding.number) {
            (finding.is_fixed, finding.development) = (own.is_fixed, own.development);
            finding.is_in_base = own.is_in_base;
        }
    }
    let of_sections = run.sections.iter().filter_map(|section| section.review);
    ledger.reviews =
        reviews(database, files.iter().map(|record| record.review).chain(of_sections))?;
    Ok(Ledger { run: Some(run), files, ..ledger })
}

fn reviews(database: &Connection, numbers: impl Iterator<Item = u32>) -> Result<Vec<Review>> {
    let sql = "SELECT json FROM reviews WHERE number IN (SELECT value FROM json_each(?))";
    select(database, sql, [serde_json::to_string(&BTreeSet::from_iter(numbers))?])
}

pub fn held_up_by(database: &Connection, finding: FindingId) -> Result<Vec<RunSummary>> {
    let sql = "SELECT json FROM runs WHERE detail IS NOT NULL \
        AND ? IN (SELECT value FROM json_each(holding_up))";
    select(database, sql, [finding.0])
}

/// Stores the run, and what it has added since `before` for other runs to use.
pub fn save(database: &Connection, before: &Ledger, ledger: &Ledger) -> Result<()> {
    save_counters(database, &ledger.counters)?;
    for review in ledger.reviews.iter().filter(|review| review.number > before.counters.review) {
        let values = params![review.number, serde_json::to_string(review)?];
        execute(database, "INSERT INTO reviews VALUES (?, ?)", values)?;
    }
    let Some(run) = &ledger.run else { return Ok(()) };
    let mut stored = HashMap::new();
    if before.branch.run == ledger.branch.run {
        stored.extend(before.files.iter().map(|record| ((&record.change, &record.member), record)));
    }
    for record in ledger.files.iter().filter(|record| record.is_worth_sharing()) {
        if stored.get(&(&record.change, &record.member)) != Some(&record) {
            passes::save(database, record, run.number, &ledger.branch.name, &run.target.track())?;
        }
    }
    let summary = RunSummary {
        number: run.number,
        started: run.started,
        branch: ledger.branch.name.clone(),
        target: run.target.clone(),
        state: ledger.state(),
        has_ended: run.ending.is_some(),
        reviewers: run.called.clone(),
        reviewer_calls: run.reviewer_calls,
        usage: run.usage.clone(),
        spent: run.spent.clone(),
        round: ledger.round(),
        question: None,
    };
    save_summary(database, &summary)?;
    let findings = ledger.findings.iter().map(|finding| FindingInRun {
        number: finding.number,
        is_fixed: finding.is_fixed,
        development: finding.development,
        is_in_base: finding.is_in_base,
    });
    let detail =
        Detail { run: run.clone(), files: ledger.files.clone(), findings: findings.collect() };
    let holding_up = serde_json::to_string(&Vec::from_iter(ledger.holding_up()))?;
    let values = params![holding_up, serde_json::to_string(&detail)?, run.number];
    execute(database, "UPDATE runs SET holding_up = ?, detail = ? WHERE number = ?", values)
}

pub fn save_summary(database: &Connection, run: &RunSummary) -> Result<()> {
    let is_converged = run.state == State::Converged;
    let is_branch_pass =
        is_converged && run.target.base_ref.is_some() && run.target.track().is_main();
    let values = params![
        run.number,
        run.started.as_second(),
        is_converged,
        is_branch_pass,
        serde_json::to_string(run)?
    ];
    execute(database, "REPLACE INTO runs VALUES (?, ?, ?, ?, '[]', ?, NULL)", values)
}

/// Leaves only the summary of each run that has converged or is old, and drops its readings. The
/// latest run of a branch stays whole.
pub fn prune(database: &Connection, now: Timestamp) -> Result<()> {
    let sql = "UPDATE runs SET detail = NULL WHERE detail IS NOT NULL AND (is_converged OR started < ?) \
        AND number NOT IN (SELECT run FROM branches WHERE run IS NOT NULL)";
    execute(database, sql, [now.as_second() - READINGS_KEPT_FOR.as_secs()])?;
    let sql = "DELETE FROM readings WHERE run IN (SELECT number FROM runs WHERE detail IS NULL AND started < ?)";
    execute(database, sql, [now.as_second() - READINGS_KEPT_FOR.as_secs()])
}
