//! Loading and saving the ledger's rows, within a transaction that the caller has opened.
//!
//! The tables have older names than the types:
//!
//! - `runs` has a summary of every review, and its details until they are pruned.
//! - `reviews` has the verdicts.
//! - `passes` has the passes and denials, which are never pruned. `readings` has the file results
//!   that are no passes yet. Each track has its own rows, and only the main track's open the gate.
//! - `findings` has the findings, of which none is ever removed, and `finding_keys` is their index.
//! - `branches` has each branch's state. It follows a renamed branch, and a new branch inherits the
//!   decisions of the one that it was made from.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::database::{execute, select};
use crate::base::error::{Context, Result};
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::target::Target;
use crate::change::track::Track;
use crate::change::{FileChange, Version};
use crate::finding::{Finding, FindingId, RoundEffect};
use crate::git::Repo;
use crate::git::reflog::{BranchOrigin, ReflogEntry};
use crate::ledger::convergence::State;
use crate::ledger::{BranchLedger, BranchState, Counters, FileResult, StoredReview, StoredVerdict};
use crate::reviewer::spending::Spending;
use crate::reviewer::stream::Usage;

/// How long the file results of a review that never converged can still save a call.
const UNCONVERGED_KEPT_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How far back a branch looks for decisions, through branches that were each made from another.
const MOST_GENERATIONS: usize = 20;

/// What is kept for ever of each review, and of each `ask`. `log` prints these.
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
    /// The calls and the usage for each model. Earlier releases stored none.
    #[serde(default)]
    pub spent: Vec<Spending>,
    /// How many rounds its change had had with this review, or 0 if that is not known.
    #[serde(default)]
    pub round: u32,
    /// The start of the question, if it was an `ask` and no review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
}

/// The column `runs.detail`: the rest of a review, with its own copy of its file results.
#[derive(Serialize, Deserialize)]
struct ReviewDetail {
    run: StoredReview,
    files: Vec<FileResult>,
    findings: Vec<FindingInReview>,
}

/// The fields of a `Finding` that describe it in one review, and so are stored with that review.
#[derive(Serialize, Deserialize)]
struct FindingInReview {
    number: FindingId,
    is_fixed: bool,
    #[serde(rename = "development")]
    round_effect: Option<RoundEffect>,
    #[serde(default)]
    is_in_base: bool,
}

pub fn counters(database: &Connection) -> Result<Counters> {
    select(database, "SELECT json FROM counters", [])?.pop().context("it has no counters")
}

pub fn save_counters(database: &Connection, counters: &Counters) -> Result<()> {
    execute(database, "UPDATE counters SET json = ?", [serde_json::to_string(counters)?])
}

/// Loads the review that `branch.run` names, with its files, findings and verdicts. If there is
/// none, or it was pruned, the result has only the branch and the counters.
pub fn load_review(database: &Connection, branch: BranchState) -> Result<BranchLedger> {
    let sql = "SELECT detail FROM runs WHERE number = ? AND detail IS NOT NULL";
    let detail: Option<ReviewDetail> = select(database, sql, [branch.run])?.pop();
    let mut ledger =
        BranchLedger { counters: counters(database)?, branch, ..BranchLedger::default() };
    let Some(ReviewDetail { run, files, findings }) = detail else { return Ok(ledger) };
    let numbers = Vec::from_iter(findings.iter().map(|finding| finding.number));
    ledger.findings = findings_by_numbers(database, &numbers)?;
    for finding in &mut ledger.findings {
        if let Some(own) = findings.iter().find(|own| own.number == finding.number) {
            (finding.is_fixed, finding.round_effect) = (own.is_fixed, own.round_effect);
            finding.is_in_base = own.is_in_base;
        }
    }
    let of_sections = run.sections.iter().filter_map(|section| section.review);
    ledger.reviews =
        verdicts(database, files.iter().map(|result| result.review).chain(of_sections))?;
    Ok(BranchLedger { run: Some(run), files, ..ledger })
}

pub fn verdicts(
    database: &Connection,
    numbers: impl Iterator<Item = u32>,
) -> Result<Vec<StoredVerdict>> {
    let sql = "SELECT json FROM reviews WHERE number IN (SELECT value FROM json_each(?))";
    select(database, sql, [serde_json::to_string(&BTreeSet::from_iter(numbers))?])
}

/// The reviews that this finding kept from converging when they were last saved.
pub fn reviews_held_up_by(database: &Connection, finding: FindingId) -> Result<Vec<RunSummary>> {
    let sql = "SELECT json FROM runs WHERE detail IS NOT NULL \
        AND ? IN (SELECT value FROM json_each(holding_up))";
    select(database, sql, [finding.0])
}

/// Saves the review. Its verdicts and file results that are new since `before` also go into their
/// own tables, where other reviews can find them.
pub fn save_review(
    database: &Connection,
    before: &BranchLedger,
    ledger: &BranchLedger,
) -> Result<()> {
    save_counters(database, &ledger.counters)?;
    for verdict in ledger.reviews.iter().filter(|verdict| verdict.number > before.counters.review) {
        let values = params![verdict.number, serde_json::to_string(verdict)?];
        execute(database, "INSERT INTO reviews VALUES (?, ?)", values)?;
    }
    let Some(run) = &ledger.run else { return Ok(()) };
    let mut stored = HashMap::new();
    if before.branch.run == ledger.branch.run {
        stored.extend(before.files.iter().map(|result| ((&result.change, &result.member), result)));
    }
    for result in ledger.files.iter().filter(|result| result.is_worth_sharing()) {
        if stored.get(&(&result.change, &result.member)) != Some(&result) {
            save_file_result(
                database,
                result,
                run.number,
                &ledger.branch.name,
                &run.target.track(),
            )?;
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
    let findings = ledger.findings.iter().map(|finding| FindingInReview {
        number: finding.number,
        is_fixed: finding.is_fixed,
        round_effect: finding.round_effect,
        is_in_base: finding.is_in_base,
    });
    let detail = ReviewDetail {
        run: run.clone(),
        files: ledger.files.clone(),
        findings: findings.collect(),
    };
    let holding_up = serde_json::to_string(&Vec::from_iter(ledger.holding_up()))?;
    let values = params![holding_up, serde_json::to_string(&detail)?, run.number];
    execute(database, "UPDATE runs SET holding_up = ?, detail = ? WHERE number = ?", values)
}

/// Saves a review's summary, and clears its details. `save_review` writes those afterwards.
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

/// Drops the details of each review that has converged or is old, and the rows in `readings` of
/// each old one. The latest review of a branch is kept in full.
pub fn prune(database: &Connection, now: Timestamp) -> Result<()> {
    let cutoff = now.as_second() - UNCONVERGED_KEPT_FOR.as_secs();
    let sql = "UPDATE runs SET detail = NULL WHERE detail IS NOT NULL AND (is_converged OR started < ?) \
        AND number NOT IN (SELECT run FROM branches WHERE run IS NOT NULL)";
    execute(database, sql, [cutoff])?;
    let sql = "DELETE FROM readings WHERE run IN (SELECT number FROM runs WHERE detail IS NULL AND started < ?)";
    execute(database, sql, [cutoff])
}

/// Saves a result of review number `run`: in `passes` if it is a pass, and otherwise in `readings`.
pub fn save_file_result(
    database: &Connection,
    result: &FileResult,
    run: u32,
    branch: &str,
    track: &Track,
) -> Result<()> {
    let [path, old, new] = pass_key(&result.change, track);
    let variant = short_digest(&(&result.change.renamed_from, &result.reviewer))?;
    if result.passed {
        let sql = "DELETE FROM readings WHERE path = ? AND old = ? AND new = ? AND variant = ?";
        execute(database, sql, params![path, old, new, variant])?;
        return save_pass(database, result, branch, track);
    }
    let values = params![path, old, new, variant, run, serde_json::to_string(result)?];
    execute(database, "REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?)", values)
}

/// Saves a pass or a denial. A rename gets a row under each of its paths. A waiver is stored with
/// `branch`, so that `--fresh` can remove that branch's waivers.
pub fn save_pass(
    database: &Connection,
    pass: &FileResult,
    branch: &str,
    track: &Track,
) -> Result<()> {
    let waived_on = pass.reading.is_waived().then_some(branch);
    let variant = short_digest(&(pass.change.paths(), &pass.reviewer, &pass.reading, waived_on))?;
    let json = serde_json::to_string(pass)?;
    for [path, old, new] in pass.change.without_rename().iter().map(|half| pass_key(half, track)) {
        let values = params![path, old, new, variant, waived_on, json];
        execute(database, "REPLACE INTO passes VALUES (?, ?, ?, ?, ?, ?)", values)?;
    }
    Ok(())
}

/// The columns `path`, `old` and `new` for a change. A missing version is an empty string.
pub fn pass_key(change: &FileChange, track: &Track) -> [String; 3] {
    let side = |version: &Option<Version>| {
        version.as_ref().map(|Version { mode, id }| format!("{mode} {id}")).unwrap_or_default()
    };
    [track.key(change.path.as_str()), side(&change.old), side(&change.new)]
}

fn short_digest(value: &impl serde::Serialize) -> Result<String> {
    Ok(text::digest(serde_json::to_vec(value)?)[..16].to_owned())
}

pub fn findings_by_numbers(database: &Connection, numbers: &[FindingId]) -> Result<Vec<Finding>> {
    let sql = "SELECT json FROM findings WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number";
    select(database, sql, [serde_json::to_string(numbers)?])
}

/// Saves the findings that differ from `before`. Returns the numbers of those that have just been
/// rejected or deferred.
pub fn save_changed_findings(
    database: &Connection,
    before: &BranchLedger,
    after: &BranchLedger,
) -> Result<Vec<FindingId>> {
    let mut settled = Vec::new();
    for finding in after.findings.iter().chain(&after.other_findings) {
        let mut earlier = before.findings.iter().chain(&before.other_findings);
        let earlier = earlier.find(|earlier| earlier.number == finding.number);
        if earlier != Some(finding) {
            save_finding(database, finding)?;
        }
        if finding.settlement.is_some()
            && earlier.is_some_and(|earlier| earlier.settlement.is_none())
        {
            settled.push(finding.number);
        }
    }
    Ok(settled)
}

/// Saves a finding, and replaces its keys in the index.
pub fn save_finding(database: &Connection, finding: &Finding) -> Result<()> {
    let number = finding.number.0;
    execute(
        database,
        "REPLACE INTO findings VALUES (?, ?)",
        params![number, serde_json::to_string(finding)?],
    )?;
    execute(database, "DELETE FROM finding_keys WHERE finding = ?", [number])?;
    let values = params![number, serde_json::to_string(&finding.keys())?];
    execute(database, "INSERT INTO finding_keys SELECT value, ? FROM json_each(?)", values)
}

/// The row with exactly this name, which is a `Track::key`.
pub fn stored_branch(database: &Connection, name: &str) -> Result<Option<BranchState>> {
    Ok(select(database, "SELECT json FROM branches WHERE name = ?", [name])?.pop())
}

/// The state of one track of a branch. Decisions belong to the whole branch, so every track gets
/// those of the main track.
pub fn find_branch(
    database: &Connection,
    repo: &Repo,
    name: &str,
    track: &Track,
    origin: &BranchOrigin,
) -> Result<BranchState> {
    let main = main_track_state(database, repo, name, origin)?;
    if track.is_main() {
        return Ok(main);
    }
    let state = stored_state(database, name, track, origin)?.unwrap_or_default();
    let BranchState { name, birth, decided, .. } = main;
    Ok(BranchState { name, birth, decided, track: track.clone(), ..state })
}

/// The stored state of the branch's main track, or else a new one with the decisions of the branch
/// from which it was made.
fn main_track_state(
    database: &Connection,
    repo: &Repo,
    name: &str,
    origin: &BranchOrigin,
) -> Result<BranchState> {
    let state = match stored_state(database, name, &Track::default(), origin)? {
        Some(state) => state,
        None => BranchState {
            decided: inherited_decisions(database, repo, name, origin)?,
            ..BranchState::default()
        },
    };
    let birth = origin.birth.as_ref().map(ReflogEntry::id).or(state.birth.clone());
    Ok(BranchState { name: name.to_owned(), birth, ..state })
}

/// The state that is stored under the branch's name or a former one. That of a deleted branch with
/// the same name is ignored, if both births are known.
fn stored_state(
    database: &Connection,
    name: &str,
    track: &Track,
    origin: &BranchOrigin,
) -> Result<Option<BranchState>> {
    let birth = origin.birth.as_ref().map(ReflogEntry::id);
    for name in [name].into_iter().chain(origin.former_names.iter().map(String::as_str)) {
        if let Some(state) = stored_branch(database, &track.key(name))?
            && (state.birth == birth || state.birth.is_none() || birth.is_none())
        {
            return Ok(Some(state));
        }
    }
    Ok(None)
}

/// The decisions of the nearest branch with a stored state from which this one descends.
fn inherited_decisions(
    database: &Connection,
    repo: &Repo,
    name: &str,
    origin: &BranchOrigin,
) -> Result<Vec<String>> {
    if select::<BranchState>(database, "SELECT json FROM branches WHERE has_decisions LIMIT 1", [])?
        .is_empty()
    {
        return Ok(Vec::new());
    }
    let mut parent = repo.parent_of(name, origin)?;
    for _ in 0..MOST_GENERATIONS {
        let Some(name) = parent else { break };
        let origin = repo.origin_of(&name)?;
        if let Some(state) = stored_state(database, &name, &Track::default(), &origin)? {
            return Ok(state.decided);
        }
        parent = repo.parent_of(&name, &origin)?;
    }
    Ok(Vec::new())
}

/// Stores a state for each branch that has none, with the decisions that it has inherited so far.
/// This runs before any branch's decisions change, so that the change does not reach branches that
/// were made earlier.
pub fn hand_down_decisions(database: &Connection, repo: &Repo) -> Result<()> {
    for name in repo.branches()? {
        if stored_branch(database, &name)?.is_none() {
            save_branch(
                database,
                &main_track_state(database, repo, &name, &repo.origin_of(&name)?)?,
            )?;
        }
    }
    Ok(())
}

pub fn save_branch(database: &Connection, branch: &BranchState) -> Result<()> {
    let values = params![
        branch.track.key(&branch.name),
        branch.run,
        !branch.decided.is_empty(),
        serde_json::to_string(branch)?
    ];
    execute(database, "REPLACE INTO branches VALUES (?, ?, ?, ?)", values)
}

pub fn remove_branches(database: &Connection, names: &[String], track: &Track) -> Result<()> {
    names.iter().try_for_each(|name| {
        execute(database, "DELETE FROM branches WHERE name = ?", [track.key(name)])
    })
}
