//! `status`: the latest review, held against the content and the rubric as they are now.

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

pub fn status(repo: &Repo, store: &LedgerStore) -> Result<Report> {
    let (ledger, now) = current(repo, store)?;
    Ok(report(&ledger, &now))
}

/// The latest review with the findings that the work has now, and what the ledger cannot know.
pub fn current(repo: &Repo, store: &LedgerStore) -> Result<(BranchLedger, RepoState)> {
    let mut is_running = store.is_running();
    let mut ledger = store.read()?;
    if !is_running && ledger.run.as_ref().is_some_and(|run| run.ending.is_none()) {
        // It may have begun just now; if it was killed, this is the time to clean up after it.
        is_running = store.is_running();
        ledger = store.read()?;
        purge();
    }
    if let Some(run) = &mut ledger.run
        && run.target.kind == Kind::Worktree
    {
        // The next command must also spare a secret that has come since.
        run.target.secrets = repo.untracked_secrets()?;
    }
    let mut now = RepoState {
        running: is_running.then(|| running(store, &ledger)),
        directory: repo.current_directory(),
        ..RepoState::default()
    };
    if !is_running && let Some(run) = &ledger.run {
        // Criteria that can no longer be read are not the ones that the review had.
        now.rubric = Some(current_rubric(repo, &ledger, run).unwrap_or_default());
        now.standing = standing(repo, store, &ledger, &run.target)?;
        now.panel_gap = panel::gap_after_run(repo, store, &ledger)?;
    }
    if !is_running {
        update_findings(repo, store, &mut ledger, now.standing)?;
        now.unstaged = unstaged_fixes_of(repo, &ledger)?;
    }
    now.on_disk = lines_on_disk(repo, &ledger)?;
    Ok((ledger, now))
}

fn running(store: &LedgerStore, ledger: &BranchLedger) -> Running {
    // Until the review has made its plan, the latest run is an earlier one.
    let run = ledger.run.as_ref().filter(|run| run.ending.is_none());
    let seconds = run.map_or(0, |run| Timestamp::now().duration_since(run.started).as_secs());
    let (activity, age) = store.activity().unzip();
    Running {
        seconds: seconds.try_into().unwrap_or(0),
        activity,
        quiet_seconds: age.unwrap_or_default().as_secs(),
    }
}

/// Where the lines of each open finding are in the work tree, by its number.
pub fn lines_on_disk(
    repo: &Repo,
    ledger: &BranchLedger,
) -> Result<HashMap<FindingId, CurrentLines>> {
    // The work tree does not hold an earlier commit, and need not hold a plan.
    let is_elsewhere =
        |run: &StoredReview| run.target.source == Source::Commit || run.target.kind == Kind::Plan;
    if ledger.run.as_ref().is_some_and(is_elsewhere) {
        return Ok(HashMap::new());
    }
    let texts =
        repo.texts(ledger.open_findings().filter_map(|finding| finding.stated_in.as_ref()))?;
    let (mut current_lines_of_findings, mut maps) = (HashMap::new(), HashMap::new());
    for finding in ledger.open_findings() {
        let Some((path, blob)) = finding.path().zip(finding.stated_in.as_ref()) else { continue };
        let Some(seen) = texts.get(blob) else { continue };
        let map = maps
            .entry((path, blob))
            .or_insert_with(|| Some(LineMap::between(seen, &repo.text_on_disk(path)?)));
        current_lines_of_findings
            .insert(finding.number, CurrentLines::of(finding.details.lines(), map.as_ref()));
    }
    Ok(current_lines_of_findings)
}

/// The work as it is now, from where the latest run took it.
pub fn current_work<'r>(repo: &'r Repo, run: Option<&StoredReview>) -> Result<CheckedChange<'r>> {
    let target = run.and_then(|run| match (run.target.source, &run.target.base_ref) {
        // Git may have pruned what was reviewed.
        _ if run.target.subject.is_some() => Some(run.target.clone())
            .filter(|own| repo.tree_of(&own.base).and(repo.tree_of(&own.tree)).is_ok()),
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

/// Makes the findings those that the gate would find. The run may not know them all: another worktree may
/// have raised one meanwhile.
pub fn update_findings(
    repo: &Repo,
    store: &LedgerStore,
    ledger: &mut BranchLedger,
    standing: ReviewFreshness,
) -> Result<()> {
    if !store.has_findings()? {
        return Ok(());
    }
    let checked = change_of_status(repo, ledger)?;
    let wanted = &Vec::from_iter(ledger.open_findings().map(|finding| finding.number));
    let MatchedFindings { findings, finding_matches } =
        FindingMatcher { store, checked: &checked, wanted }.run()?;
    if standing == ReviewFreshness::Stale {
        ledger
            .findings
            .retain(|finding| !finding.is_open() || finding_matches.contains_key(&finding.number));
    }
    for finding in findings {
        let finding_match = &finding_matches[&finding.number];
        match ledger.findings.iter_mut().find(|known| known.number == finding.number) {
            // A fix stays on record once it is committed, though the next change has nothing of it.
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

/// The change whose findings `status` shows: the reviewed commit, or else the work as it is now. Once that
/// is committed it is the branch, as it would be for the next `review`.
fn change_of_status<'r>(repo: &'r Repo, ledger: &BranchLedger) -> Result<CheckedChange<'r>> {
    let commit =
        ledger.run.as_ref().map(|run| &run.target).filter(|target| target.source == Source::Commit);
    // Git may have pruned the commit.
    if let Some(checked) = commit.and_then(|target| CheckedChange::of_target(repo, target).ok()) {
        return Ok(checked);
    }
    let checked = current_work(repo, ledger.run.as_ref())?;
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

/// As `unstaged_fixes`, unless the run took its content from disk or from another branch.
pub fn unstaged_fixes_of(repo: &Repo, ledger: &BranchLedger) -> Result<Vec<RepoPath>> {
    match &ledger.run {
        Some(run) if run.target.source == Source::Disk || run.target.kind == Kind::Range => {
            Ok(Vec::new())
        }
        _ => unstaged_fixes(repo, &ledger.findings),
    }
}

/// The report, with its reviewers in the registry's order.
pub fn report(ledger: &BranchLedger, now: &RepoState) -> Report {
    let mut report = Report::of(ledger, now);
    report.reviewers.sort_by_key(|id| Reviewer::all().position(|known| known.id() == *id));
    report
}

/// The id of the rubric that `run` would get now.
fn current_rubric(repo: &Repo, ledger: &BranchLedger, run: &StoredReview) -> Result<String> {
    let (base, tree) = (run.target.trusted(), &run.target.tree);
    let settings = Settings::load(repo, base, tree)?;
    let names = run.criteria.clone().or(settings.criteria.map(|names| names.to_vec()));
    let paths = Vec::from_iter(run.files().flat_map(FileChange::paths));
    let deny_filter =
        DenyFilter::new(None, &Project::at(repo, base)?.in_checkout(repo, Some(tree))?);
    Ok(config::load_guidance(repo, base, tree, &paths, names.as_deref(), deny_filter.places())?
        .rubric(&ledger.branch.decided)
        .id)
}

/// Whether the reviewed content is still there, has been committed, or has changed.
pub fn standing(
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
    // The index is as it was, but HEAD may have moved under it.
    let result = gate::staged_coverage(repo, store)?;
    if !result.uncovered.is_empty() {
        Ok(ReviewFreshness::Stale)
    } else if result.files == 0 && !repo.is_merging() {
        Ok(ReviewFreshness::Committed)
    } else {
        Ok(ReviewFreshness::Current)
    }
}
