//! Reads the three lists of `log` from the ledger: [`reviews`], [`open`] and [`deferred`]. Each
//! covers all branches of the clone.
//!
//! The list of reviews comes with totals: what each model has cost, and what became of its
//! findings. The types here are the JSON of `log`.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::Oid;
use crate::change::track::Topic;
use crate::finding::details::Impact;
use crate::finding::{Finding, Status};
use crate::git::Repo;
use crate::ledger::FileStatus;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::convergence::State;
use crate::ledger::matching::FindingMatcher;
use crate::ledger::store::LedgerStore;
use crate::ledger::store::rows::RunSummary;
use crate::report::findings::ShownFinding;
use crate::reviewer::spending::Spending;
use crate::reviewer::stream::Usage;

/// What a plain `log` prints. `schemas/log.json` describes it.
#[derive(Serialize)]
pub struct ReviewLog {
    pub reviews: Vec<LoggedReview>,
    pub reviewers: Vec<ReviewerTotals>,
    pub totals: Vec<ModelTotals>,
}

#[derive(Serialize)]
pub struct LoggedReview {
    pub time: Timestamp,
    pub branch: String,
    pub description: String,
    /// The start of the question, if it was an `ask`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    pub reviewers: Vec<ReviewerId>,
    pub models: Vec<Spending>,
    pub outcome: State,
    pub reviewer_calls: u32,
    pub usage: Usage,
}

/// What `log --deferred` prints.
#[derive(Serialize)]
pub struct DeferredLog {
    pub deferred: Vec<LoggedFinding>,
    pub waived: Vec<LoggedWaiver>,
}

/// A deferred finding, with the time at which it last changed.
#[derive(Serialize)]
pub struct LoggedFinding {
    pub time: Timestamp,
    pub branch: String,
    #[serde(flatten)]
    pub finding: ShownFinding,
}

/// What `log --open` prints.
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

/// What one model of one reviewer has cost, and what became of its findings.
#[derive(Default, Serialize)]
pub struct ModelTotals {
    pub reviewer: String,
    /// `None` if the reviewer did not name its model, or the entry is from a release that did not
    /// store it.
    pub model: Option<String>,
    pub reviewer_calls: u32,
    pub usage: Usage,
    /// How many changes converged in a round in which this model was called.
    pub converged: u32,
    /// The mean number of rounds that those took.
    pub rounds_to_converge: Option<f64>,
    pub fixed: ByImpact,
    pub rejected: ByImpact,
    pub deferred: ByImpact,
    pub open: ByImpact,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct ByImpact {
    pub high: usize,
    pub medium: usize,
    pub low: usize,
}

impl ByImpact {
    pub fn all(self) -> usize {
        self.high + self.medium + self.low
    }
}

/// What became of the findings that one reviewer raised, with any model.
#[derive(Default, Serialize)]
pub struct ReviewerTotals {
    pub reviewer: String,
    pub fixed: usize,
    pub rejected: usize,
    pub deferred: usize,
    pub open: usize,
}

/// A reviewer's name, and its model if that is known.
type ModelName = (String, Option<String>);

/// The reviews and the questions that called a reviewer, the latest first.
pub fn reviews(repo: &Repo, store: &LedgerStore, since: Timestamp) -> Result<ReviewLog> {
    let (mut runs, mut findings) = (store.runs()?, all_findings(store)?);
    runs.retain(|run| run.reviewer_calls > 0 && run.started >= since);
    findings.retain(|finding| time_raised(finding) >= since);
    let (reviewers, totals) = (by_reviewer(&runs, &findings), by_model(&runs, &findings));
    let logged = |run: RunSummary| LoggedReview {
        time: run.started,
        branch: short_branch_name(&run.branch),
        outcome: outcome(repo, &run),
        description: run.target.description,
        question: run.question,
        reviewers: run.reviewers,
        models: run.spent,
        reviewer_calls: run.reviewer_calls,
        usage: run.usage,
    };
    Ok(ReviewLog { reviews: runs.into_iter().map(logged).collect(), reviewers, totals })
}

/// What was deferred, put on a follow-up or waived, the latest first.
pub fn deferred(store: &LedgerStore, since: Timestamp) -> Result<DeferredLog> {
    let mut deferred = Vec::new();
    for finding in
        all_findings(store)?.iter().filter(|finding| finding.status() == Status::Deferred)
    {
        let (time, branch) = (finding.updated, short_branch_name(&finding.branch));
        deferred.push(LoggedFinding { time, branch, finding: finding.into() });
    }
    deferred.sort_by_key(|entry| std::cmp::Reverse(entry.time));
    let mut waived = Vec::new();
    for (waiver, branch) in store.waivers()? {
        if let FileStatus::Waived(why) = waiver.reading {
            let (time, path) = (waiver.updated, waiver.change.path);
            waived.push(LoggedWaiver { time, branch: short_branch_name(&branch), path, why });
        }
    }
    waived.sort_by(|one, other| (other.time, &one.path).cmp(&(one.time, &other.path)));
    // One `resolve` may waive a file for its commit and for its branch.
    waived.dedup_by(|one, other| (one.time, &one.path) == (other.time, &other.path));
    deferred.retain(|entry| entry.time >= since);
    waived.retain(|entry| entry.time >= since);
    Ok(DeferredLog { deferred, waived })
}

/// The open findings of all branches, the latest first. If HEAD has the defect, a fix on another
/// branch does not settle the finding. The findings of a plan are left out, since they are about no
/// code.
pub fn open(repo: &Repo, store: &LedgerStore, since: Timestamp) -> Result<OpenLog> {
    let mut unsettled = store.every_finding()?;
    unsettled.retain(|finding| {
        finding.settlement.is_none()
            && !finding.is_forgotten_on(&store.branch)
            && !matches!(finding.topic, Topic::Plan(_))
            && time_raised(finding) >= since
    });
    let wanted = &Vec::from_iter(unsettled.iter().map(|finding| finding.number));
    let finding_matches = FindingMatcher { store, checked: &CheckedChange::staged(repo)?, wanted }
        .run()?
        .finding_matches;
    let mut reviews = HashMap::<_, Vec<RunSummary>>::new();
    for run in store.runs()?.into_iter().filter(|run| run.question.is_none()) {
        reviews.entry(run.target.tree.clone()).or_default().push(run);
    }
    let mut open = Vec::new();
    for mut finding in unsettled.into_iter().rev().map(Finding::out_of_context) {
        // A finding that the checked-out code does not have is fixed only if no branch still has it
        // open.
        match finding_matches.get(&finding.number) {
            Some(finding_match) => finding.follow(finding_match),
            None => finding.is_fixed &= !finding.is_open_on_a_branch(),
        }
        if finding.is_open() {
            open.push(OpenFinding {
                time: time_raised(&finding),
                branch: short_branch_name(&finding.branch),
                description: raised_in(&finding, &reviews)
                    .map(|run| run.target.description.clone()),
                finding: (&finding).into(),
            });
        }
    }
    Ok(OpenLog { open })
}

/// The review that raised the finding. Several reviews can have the same tree, such as two audits
/// of different files, so the time decides among them.
fn raised_in<'a>(
    finding: &Finding,
    latest_first: &'a HashMap<Oid, Vec<RunSummary>>,
) -> Option<&'a RunSummary> {
    let of_tree = latest_first.get(&finding.occurrences.first()?.tree)?;
    of_tree.iter().find(|run| run.started <= time_raised(finding)).or(of_tree.last())
}

/// Every finding in the ledger. One from a ledger of format 1 keeps the id that it had there.
fn all_findings(store: &LedgerStore) -> Result<Vec<Finding>> {
    let with_id =
        |finding: Finding| Finding { id: finding.former_id.unwrap_or(finding.id), ..finding };
    Ok(store.every_finding()?.into_iter().map(Finding::out_of_context).map(with_id).collect())
}

fn time_raised(finding: &Finding) -> Timestamp {
    finding.history.first().map_or(finding.updated, |entry| entry.time)
}

fn outcome(repo: &Repo, run: &RunSummary) -> State {
    if !run.has_ended && LedgerStore::of_branch(repo, run.branch.clone()).is_running() {
        State::Running
    } else {
        run.state.on(&run.target.track())
    }
}

fn short_branch_name(branch: &str) -> String {
    branch
        .strip_prefix("refs/heads/")
        .or(branch.strip_prefix("refs/remotes/"))
        .unwrap_or(if branch.ends_with("/HEAD") { "HEAD" } else { branch })
        .to_owned()
}

fn by_model(runs: &[RunSummary], findings: &[Finding]) -> Vec<ModelTotals> {
    let mut totals: BTreeMap<ModelName, ModelTotals> = BTreeMap::new();
    let mut rounds: BTreeMap<ModelName, u32> = BTreeMap::new();
    for run in runs {
        let mut names = Vec::new();
        for (name, calls, usage) in spending_by_model(run) {
            let total = totals.entry(name.clone()).or_default();
            total.reviewer_calls += calls;
            total.usage.add(&Usage { duration_ms: None, ..usage.clone() });
            let has_converged = run.state.on(&run.target.track()) == State::Converged;
            if has_converged && run.round > 0 && !names.contains(&name) {
                total.converged += 1;
                *rounds.entry(name.clone()).or_default() += run.round;
            }
            names.push(name);
        }
    }
    for finding in findings {
        let name = (finding.details.reviewer.to_string(), finding.model.clone());
        let total = totals.entry(name).or_default();
        let by_impact = match finding.status() {
            Status::Fixed => &mut total.fixed,
            Status::Rejected => &mut total.rejected,
            Status::Deferred => &mut total.deferred,
            Status::Open => &mut total.open,
        };
        *match finding.details.counted_impact() {
            Impact::High => &mut by_impact.high,
            Impact::Medium => &mut by_impact.medium,
            Impact::Low => &mut by_impact.low,
        } += 1;
    }
    let named = |(name, total): (ModelName, ModelTotals)| {
        let mean = rounds.get(&name).map(|all| f64::from(*all) / f64::from(total.converged));
        ModelTotals { reviewer: name.0, model: name.1, rounds_to_converge: mean, ..total }
    };
    totals.into_iter().map(named).collect()
}

/// The calls and the usage of each model in one review. Earlier releases stored only the sums for
/// the whole review, so those go under the names of all its reviewers, with no model.
fn spending_by_model(run: &RunSummary) -> Vec<(ModelName, u32, &Usage)> {
    if run.spent.is_empty() {
        let reviewers = Vec::from_iter(run.reviewers.iter().map(ToString::to_string)).join(", ");
        return vec![((reviewers, None), run.reviewer_calls, &run.usage)];
    }
    let spent = run.spent.iter();
    spent
        .map(|one| ((one.reviewer.to_string(), one.model.clone()), one.calls, &one.usage))
        .collect()
}

fn by_reviewer(runs: &[RunSummary], findings: &[Finding]) -> Vec<ReviewerTotals> {
    let called = runs.iter().flat_map(|run| &run.reviewers);
    let mut totals =
        BTreeMap::from_iter(called.map(|id| (id.to_string(), ReviewerTotals::default())));
    for of_model in by_model(&[], findings) {
        let total = totals.entry(of_model.reviewer).or_default();
        total.fixed += of_model.fixed.all();
        total.rejected += of_model.rejected.all();
        total.deferred += of_model.deferred.all();
        total.open += of_model.open.all();
    }
    totals.into_iter().map(|(reviewer, total)| ReviewerTotals { reviewer, ..total }).collect()
}
