//! The status of the latest review: its stored result, compared with the repository as it is now.
//!
//! The ledger says what was true when the review ended. Since then the user may have edited or
//! committed the files, the rubric may have changed, and another worktree may have raised a
//! finding. This file finds that out without calling a model, for `status` and `show`, and for the
//! report at the end of a review.

use std::collections::HashMap;

use jiff::Timestamp;

use super::deny_filter::DenyFilter;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::target::{Kind, Source, Target};
use crate::change::{FileChange, Paths};
use crate::config::settings::Settings;
use crate::config::{self, default_base};
use crate::finding::matching::Presence;
use crate::finding::place::{CurrentLines, LineMap};
use crate::finding::{FindingId, assign_ids};
use crate::gate::{self, panel, unstaged_fixes};
use crate::git::Repo;
use crate::git::target::Selection;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::convergence::State;
use crate::ledger::matching::{FindingMatcher, MatchedFindings};
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, StoredReview};
use crate::report::{RepoState, Report, ReviewFreshness, Running};
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::scratch::cleanup::purge;

/// The report of the branch's latest review.
pub fn status(repo: &Repo, store: &LedgerStore) -> Result<Report> {
    let (ledger, now) = current(repo, store)?;
    Ok(report(&ledger, &now))
}

/// The branch's part of the ledger with its findings brought up to date, and the facts about the
/// repository that the ledger cannot know.
pub fn current(repo: &Repo, store: &LedgerStore) -> Result<(BranchLedger, RepoState)> {
    let mut is_running = store.is_running();
    let mut ledger = store.read()?;
    if !is_running && ledger.run.as_ref().is_some_and(|review| review.ending.is_none()) {
        // The review has no outcome, and nobody held the lock. Either it began just now, or it was
        // killed and this is the time to clean up after it.
        is_running = store.is_running();
        ledger = store.read()?;
        purge();
    }
    if let Some(review) = &mut ledger.run
        && review.target.kind == Kind::Worktree
    {
        // The report suggests a command that commits the work tree, which must also leave out a
        // secret file that has appeared since the review.
        review.target.secrets = repo.untracked_secrets()?;
    }
    let mut now = RepoState {
        running: is_running.then(|| running(store, &ledger)),
        directory: repo.current_directory(),
        ..RepoState::default()
    };
    if !is_running && let Some(review) = &ledger.run {
        // If the criteria can no longer be read, the empty id reports the rubric as changed.
        now.rubric = Some(current_rubric(repo, &ledger, review).unwrap_or_default());
        now.freshness = freshness(repo, store, &ledger, &review.target)?;
        now.panel_gap = panel::gap_after_review(repo, store, &ledger)?;
    }
    if !is_running {
        update_findings(repo, store, &mut ledger, now.freshness)?;
        now.unstaged = unstaged_fixes_of(repo, &ledger)?;
    }
    now.on_disk = lines_on_disk(repo, &ledger)?;
    Ok((ledger, now))
}

/// How long the running review has taken, and what it did last.
fn running(store: &LedgerStore, ledger: &BranchLedger) -> Running {
    // Until the running review has made its plan, the latest one in the ledger is an earlier one.
    let review = ledger.run.as_ref().filter(|review| review.ending.is_none());
    let seconds =
        review.map_or(0, |review| Timestamp::now().duration_since(review.started).as_secs());
    let (activity, age) = store.activity().unzip();
    Running {
        seconds: seconds.try_into().unwrap_or(0),
        activity,
        quiet_seconds: age.unwrap_or_default().as_secs(),
    }
}

/// Where the lines of each open finding are in the work tree.
pub(super) fn lines_on_disk(
    repo: &Repo,
    ledger: &BranchLedger,
) -> Result<HashMap<FindingId, CurrentLines>> {
    // The work tree does not have an earlier commit's files, and need not have a plan's document.
    let is_elsewhere = |review: &StoredReview| {
        review.target.source == Source::Commit || review.target.kind == Kind::Plan
    };
    if ledger.run.as_ref().is_some_and(is_elsewhere) {
        return Ok(HashMap::new());
    }
    let texts =
        repo.texts(ledger.open_findings().filter_map(|finding| finding.stated_in.as_ref()))?;
    let (mut current_lines, mut maps) = (HashMap::new(), HashMap::new());
    for finding in ledger.open_findings() {
        let Some((path, blob)) = finding.path().zip(finding.stated_in.as_ref()) else { continue };
        let Some(seen) = texts.get(blob) else { continue };
        let map = maps
            .entry((path, blob))
            .or_insert_with(|| Some(LineMap::between(seen, &repo.text_on_disk(path)?)));
        current_lines
            .insert(finding.number, CurrentLines::of(finding.details.lines(), map.as_ref()));
    }
    Ok(current_lines)
}

/// The current change, taken from the same source as `review`: the work tree, the
/// branch, or by default the index. A range, a plan or an audit is taken as it was reviewed.
pub fn current_change<'r>(
    repo: &'r Repo,
    review: Option<&StoredReview>,
) -> Result<CheckedChange<'r>> {
    let target = review.and_then(|review| match (review.target.source, &review.target.base_ref) {
        _ if review.target.subject.is_some() => {
            Some(review.target.clone()).filter(|own| !repo.has_pruned(own))
        }
        (Source::Disk, _) => repo.target(&Selection::Worktree, Paths::default()).ok(),
        (Source::Head, Some(base)) => repo.branch(base).ok(),
        (Source::Index, Some(base)) => repo.branch_and_staged(base).ok(),
        _ => None,
    });
    match target {
        Some(target) => CheckedChange::of_target(repo, &target),
        None => CheckedChange::staged(repo),
    }
}

/// Brings the findings in `ledger` into line with what the gate would find now. The review may not
/// know them all, since another worktree may have raised one meanwhile. Nothing is stored.
pub(super) fn update_findings(
    repo: &Repo,
    store: &LedgerStore,
    ledger: &mut BranchLedger,
    freshness: ReviewFreshness,
) -> Result<()> {
    if !store.has_findings()? {
        return Ok(());
    }
    let checked = change_of_status(repo, ledger)?;
    let wanted = &Vec::from_iter(ledger.open_findings().map(|finding| finding.number));
    let MatchedFindings { findings, finding_matches } =
        FindingMatcher { store, checked: &checked, wanted }.run()?;
    if freshness == ReviewFreshness::Stale {
        ledger
            .findings
            .retain(|finding| !finding.is_open() || finding_matches.contains_key(&finding.number));
    }
    for finding in findings {
        let finding_match = &finding_matches[&finding.number];
        match ledger.findings.iter_mut().find(|known| known.number == finding.number) {
            // A finding stays fixed once its fix is committed, although the next change does not
            // have that fix.
            Some(known) if known.is_fixed && finding_match.presence != Presence::Open => {}
            Some(known) => known.follow(finding_match),
            None if finding.is_open() && finding_match.presence != Presence::InBase => {
                ledger.findings.push(finding)
            }
            _ => {}
        }
    }
    assign_ids(ledger.all_findings(), &store.branch);
    Ok(())
}

/// The change whose findings `status` lists: the reviewed commit, or else the current change. Once
/// all of that is committed it is the branch, as it would be for the next `review`.
fn change_of_status<'r>(repo: &'r Repo, ledger: &BranchLedger) -> Result<CheckedChange<'r>> {
    let commit = ledger
        .run
        .as_ref()
        .map(|review| &review.target)
        .filter(|target| target.source == Source::Commit);
    // Git may have pruned the commit.
    if let Some(checked) = commit.and_then(|target| CheckedChange::of_target(repo, target).ok()) {
        return Ok(checked);
    }
    let checked = current_change(repo, ledger.run.as_ref())?;
    if checked.changes.is_empty()
        && !checked.has_commits()
        && ledger.open_findings().next().is_some()
    {
        let base = default_base::of_branch(repo, ledger.branch.base.as_deref()).ok().flatten();
        if let Some(branch) = base.and_then(|base| repo.branch(&base.name).ok()) {
            return CheckedChange::of_target(repo, &branch);
        }
    }
    Ok(checked)
}

/// The files with unstaged edits that could fix an open finding. There are none if the review was
/// of the work tree or of a range, where staging makes no difference.
pub(super) fn unstaged_fixes_of(repo: &Repo, ledger: &BranchLedger) -> Result<Vec<RepoPath>> {
    match &ledger.run {
        Some(review)
            if review.target.source == Source::Disk || review.target.kind == Kind::Range =>
        {
            Ok(Vec::new())
        }
        _ => unstaged_fixes(repo, &ledger.findings),
    }
}

/// The report, with its reviewers in the registry's order.
pub(super) fn report(ledger: &BranchLedger, now: &RepoState) -> Report {
    let mut report = Report::of(ledger, now);
    report.reviewers.sort_by_key(|id| Reviewer::all().position(|known| known.id() == *id));
    report
}

/// The id of the rubric that `review` would get now.
fn current_rubric(repo: &Repo, ledger: &BranchLedger, review: &StoredReview) -> Result<String> {
    let (base, tree) = (review.target.trusted(), &review.target.tree);
    let settings = Settings::load(repo, base, tree)?;
    let names = review.criteria.clone().or(settings.criteria.map(|names| names.to_vec()));
    let paths = Vec::from_iter(review.files().flat_map(FileChange::paths));
    let deny_filter =
        DenyFilter::new(None, &Project::at(repo, base)?.in_checkout(repo, Some(tree))?);
    Ok(config::load_guidance(repo, base, tree, &paths, names.as_deref(), deny_filter.places())?
        .rubric(&ledger.branch.decided)
        .id)
}

/// Whether the review is current, committed or stale.
pub(super) fn freshness(
    repo: &Repo,
    store: &LedgerStore,
    ledger: &BranchLedger,
    target: &Target,
) -> Result<ReviewFreshness> {
    if repo.is_stale(target)? {
        return Ok(ReviewFreshness::Stale);
    }
    if target.source != Source::Index
        || !target.paths.is_everything()
        || ledger.state().on(&store.track) != State::Converged
    {
        return Ok(ReviewFreshness::Current);
    }
    // The index is as it was reviewed, but HEAD may have moved: a commit leaves nothing staged, and
    // `git reset --soft` stages more than was reviewed.
    let result = gate::staged_coverage(repo, store)?;
    if !result.uncovered.is_empty() {
        Ok(ReviewFreshness::Stale)
    } else if result.files == 0 && !repo.is_merging() {
        Ok(ReviewFreshness::Committed)
    } else {
        Ok(ReviewFreshness::Current)
    }
}
