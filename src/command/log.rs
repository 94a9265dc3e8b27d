//! `log`: the repository's past reviews, and what they left for later.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use super::gated::Gated;
use super::store::{RunSummary, Store};
use super::tracing::Tracing;
use crate::domain::error::Result;
use crate::domain::finding::{Finding, Status};
use crate::domain::ledger::{Reading, State};
use crate::domain::path::RepoPath;
use crate::domain::report::ShownFinding;
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::stream::Usage;
use crate::git::Repo;

/// See `schemas/log.json`.
#[derive(Serialize)]
pub struct ReviewLog {
    pub reviews: Vec<LoggedReview>,
    pub reviewers: Vec<ReviewerTotals>,
}

#[derive(Serialize)]
pub struct LoggedReview {
    pub time: Timestamp,
    pub branch: String,
    pub description: String,
    pub reviewers: Vec<ReviewerId>,
    pub outcome: State,
    pub reviewer_calls: u32,
    pub usage: Usage,
}

/// What became of the findings that one reviewer raised.
#[derive(Default, Serialize)]
pub struct ReviewerTotals {
    pub reviewer: String,
    pub fixed: usize,
    pub rejected: usize,
    pub deferred: usize,
    pub open: usize,
}

#[derive(Serialize)]
pub struct DeferredLog {
    pub deferred: Vec<LoggedFinding>,
    pub waived: Vec<LoggedWaiver>,
}

#[derive(Serialize)]
pub struct LoggedFinding {
    pub time: Timestamp,
    pub branch: String,
    #[serde(flatten)]
    pub finding: ShownFinding,
}

#[derive(Serialize)]
pub struct OpenLog {
    pub open: Vec<OpenFinding>,
}

/// A finding, with when and where it was raised.
#[derive(Serialize)]
pub struct OpenFinding {
    pub time: Timestamp,
    pub branch: String,
    /// The change that was under review.
    pub description: Option<String>,
    #[serde(flatten)]
    pub finding: ShownFinding,
}

#[derive(Serialize)]
pub struct LoggedWaiver {
    pub time: Timestamp,
    pub branch: String,
    pub path: RepoPath,
    pub why: String,
}

/// The runs that called a reviewer, the latest first.
pub fn reviews(repo: &Repo, store: &Store) -> Result<ReviewLog> {
    let mut totals: BTreeMap<String, ReviewerTotals> = BTreeMap::new();
    let mut reviews = Vec::new();
    for run in store.runs()?.into_iter().filter(|run| run.reviewer_calls > 0) {
        for reviewer in &run.reviewers {
            totals.entry(reviewer.to_string()).or_default();
        }
        reviews.push(LoggedReview {
            time: run.started,
            branch: short(&run.branch),
            outcome: outcome(repo, &run),
            description: run.target.description,
            reviewers: run.reviewers,
            reviewer_calls: run.reviewer_calls,
            usage: run.usage,
        });
    }
    for finding in findings(store)? {
        let own = totals.entry(finding.statement.reviewer.to_string()).or_default();
        *match finding.status() {
            Status::Fixed => &mut own.fixed,
            Status::Rejected => &mut own.rejected,
            Status::Deferred => &mut own.deferred,
            Status::Open => &mut own.open,
        } += 1;
    }
    let reviewers = totals.into_iter().map(|(reviewer, own)| ReviewerTotals { reviewer, ..own });
    Ok(ReviewLog { reviews, reviewers: reviewers.collect() })
}

/// What was deferred, put on a follow-up or waived, the latest first.
pub fn deferred(store: &Store) -> Result<DeferredLog> {
    let mut deferred = Vec::new();
    for finding in findings(store)?.iter().filter(|finding| finding.status() == Status::Deferred) {
        let (time, branch) = (finding.updated, short(&finding.branch));
        deferred.push(LoggedFinding { time, branch, finding: finding.into() });
    }
    deferred.sort_by_key(|entry| std::cmp::Reverse(entry.time));
    let mut waived = Vec::new();
    for (waiver, branch) in store.waivers()? {
        if let Reading::Waived(why) = waiver.reading {
            let (time, path) = (waiver.updated, waiver.change.path);
            waived.push(LoggedWaiver { time, branch: short(&branch), path, why });
        }
    }
    waived.sort_by(|one, other| (other.time, &one.path).cmp(&(one.time, &other.path)));
    // One `resolve` may waive a file for its commit and for its branch.
    waived.dedup_by(|one, other| (one.time, &one.path) == (other.time, &other.path));
    Ok(DeferredLog { deferred, waived })
}

/// The findings that nobody has fixed or settled, the latest first. A fix on another branch does not
/// count where HEAD has the fault without it.
pub fn open(repo: &Repo, store: &Store) -> Result<OpenLog> {
    let mut unsettled = store.every_finding()?;
    unsettled
        .retain(|finding| finding.settlement.is_none() && !finding.is_forgotten_on(&store.branch));
    let wanted = &Vec::from_iter(unsettled.iter().map(|finding| finding.number));
    let traces = Tracing { store, gated: &Gated::staged(repo)?, wanted }.run()?.traces;
    let runs = store.runs()?;
    let reviewed = HashMap::<_, _>::from_iter(
        runs.iter().map(|run| (&run.target.tree, &run.target.description)),
    );
    let mut open = Vec::new();
    for mut finding in unsettled.into_iter().rev().map(Finding::out_of_context) {
        match traces.get(&finding.number) {
            Some(trace) => finding.follow(trace),
            None => finding.is_fixed &= !finding.is_open_on_a_branch(),
        }
        if finding.is_open() {
            open.push(OpenFinding {
                time: finding.history.first().map_or(finding.updated, |entry| entry.time),
                branch: short(&finding.branch),
                description: finding
                    .sightings
                    .first()
                    .and_then(|seen| reviewed.get(&seen.tree))
                    .map(|words| (*words).clone()),
                finding: (&finding).into(),
            });
        }
    }
    Ok(OpenLog { open })
}

fn findings(store: &Store) -> Result<Vec<Finding>> {
    let with_id =
        |finding: Finding| Finding { id: finding.former_id.unwrap_or(finding.id), ..finding };
    Ok(store.every_finding()?.into_iter().map(Finding::out_of_context).map(with_id).collect())
}

fn outcome(repo: &Repo, run: &RunSummary) -> State {
    if !run.has_ended && Store::of_branch(repo, run.branch.clone()).is_running() {
        State::Running
    } else {
        run.state
    }
}

fn short(branch: &str) -> String {
    branch
        .strip_prefix("refs/heads/")
        .unwrap_or(if branch.starts_with("refs/") { branch } else { "HEAD" })
        .to_owned()
}
