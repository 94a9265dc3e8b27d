//! What the user has asked a review to do, and the progress updates that they get while it runs.
//!
//! A request is made from the flags, the settings, and what the branch remembers from earlier
//! rounds. [`continued`] and [`kept_flags`] decide what is taken from those rounds.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::base::error::{Result, refuse};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::skip::Exclusions;
use crate::change::target::{Kind, Source, Target};
use crate::change::{FileChange, Paths};
use crate::engine::roster::{NoneInstalled, Roster};
use crate::finding::matching::GateSettings;
use crate::git::Repo;
use crate::git::target::Selection;
use crate::ledger::kept_flags::KeptFlags;
use crate::ledger::panel::Lineup;
use crate::ledger::{BranchLedger, PlannedCost};
use crate::report::findings::UnstoredVerdict;
use crate::reviewer::constraints::CliConstraints;
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::options::Options;

pub const DEFAULT_JOBS: usize = 3;
pub const DEFAULT_MAX_ROUNDS: u32 = 5;

/// What to review and how, with flags and settings already merged. A panel has one request for each
/// member.
#[derive(Clone)]
pub struct ReviewRequest {
    pub target: Target,
    /// The file of `--plan` as the user named it. If that is a symbolic link, `target` has the file
    /// that it points to.
    pub named_plan: Option<PathBuf>,
    /// The reviewer that a flag or a setting names. There is no fallback from a named reviewer.
    pub reviewer: Option<Reviewer>,
    /// All members of the panel, `reviewer` included. Empty if there is no panel.
    pub panel: Vec<ReviewerId>,
    pub options: Options,
    pub project: Project,
    /// The name and the pathspec of each `--section`. The first that matches a file wins.
    pub sections: Vec<(String, String)>,
    /// How many sections are reviewed at a time.
    pub jobs: usize,
    /// The flags that the branch remembers, whether given in this command or in an earlier round.
    pub kept: KeptFlags,
    /// Whether this command has `--base`, which the branch then remembers.
    pub gives_base: bool,
    /// Whether this command has `--context`, as opposed to keeping an earlier round's.
    pub gives_context: bool,
    /// The skills whose criteria apply; `None` is all.
    pub criteria: Option<Vec<String>>,
    pub language: Option<String>,
    pub exclusions: Exclusions,
    pub gate_settings: GateSettings,
    /// The most diff for one call, from the `section_kb` setting.
    pub section_bytes: usize,
    /// The most diff that the model takes in one call, if the user has set its context window.
    pub window_bytes: Option<usize>,
    pub max_calls: Option<usize>,
    pub in_place: bool,
    /// `--all`: review every file again, as in a first round.
    pub all: bool,
    /// `--fresh`: first discard the branch's stored results and decisions.
    pub fresh: bool,
    pub max_rounds: u32,
    /// The limit without `--max-rounds`.
    pub usual_max_rounds: u32,
    /// Notes for the result about how this request came about, such as a flag that was remembered.
    pub notes: Vec<String>,
}

impl ReviewRequest {
    pub fn roster(&self) -> Result<Roster, NoneInstalled> {
        Roster::new(self.reviewer, self.options.clone(), self.project.clone())
    }

    /// The reviewer that is tried first, and for which the calls are planned. `None` if none is
    /// named or installed.
    pub fn first_reviewer(&self) -> Option<Reviewer> {
        self.reviewer.or_else(|| Some(self.roster().ok()?.first()))
    }

    /// The first reviewer with what its settings and policies allow, if those can be read.
    pub(super) fn first_constraints(&self) -> Option<(Reviewer, CliConstraints)> {
        let reviewer = self.first_reviewer()?;
        Some((reviewer, reviewer.constraints(&self.project).ok()?))
    }

    /// This request's reviewer, if it is a member of a panel.
    pub(super) fn member(&self) -> Option<ReviewerId> {
        if self.panel.is_empty() { None } else { self.reviewer.map(Reviewer::id) }
    }

    /// The reviewer that has to read every file itself: a member of a panel, or one that
    /// `--reviewer` names. With `--reviewer claude`, a file that only codex has read is reviewed
    /// again.
    pub(super) fn named(&self) -> Option<ReviewerId> {
        self.member().or_else(|| self.kept.reviewers().pop())
    }

    pub(super) fn lineup(&self) -> Lineup {
        Lineup { panel: self.panel.clone(), is_named: !self.kept.reviewers().is_empty() }
    }

    pub(super) fn context_digest(&self) -> Option<String> {
        self.kept.context.as_ref().map(text::digest)
    }

    /// Refuses a round that plans more calls than `--max-calls`.
    pub fn check_cost(&self, planned: PlannedCost) -> Result<()> {
        match self.max_calls {
            Some(most) if planned.calls > most => Err(refuse(
                format!(
                    "this review takes {planned}, and the limit is {}",
                    text::count(most, "call")
                ),
                format!(
                    "allow it with --max-calls {}, review a part by naming paths, or `exclude` what needs no review",
                    planned.calls
                ),
            )),
            _ => Ok(()),
        }
    }
}

/// A progress event of a review.
pub enum Update<'a> {
    /// The review is in the ledger, so it can no longer be refused, and later edits do not affect
    /// it.
    Begun,
    /// The calls that will be made. It is sent after the reproductions have been replayed, since
    /// one that still fails means no calls.
    Planned(PlannedCost),
    Note(&'a str),
    Started {
        section: &'a str,
        reviewer: Reviewer,
    },
    /// The reviewer's latest tool call or activity.
    Calling {
        section: &'a str,
        call: &'a str,
    },
    Ended {
        section: &'a str,
        result: &'a str,
    },
    /// A call gave a verdict that could not be written to the ledger.
    Unstored(&'a UnstoredVerdict),
}

/// Receives the updates, from any thread.
pub type Observer<'a> = dyn Fn(Update<'_>) + Sync + 'a;

/// The review of a branch that a bare `review` continues: one that has not converged, or whose
/// converged files are still staged.
///
/// For example, `review --base main` raises a finding and you stage the fix. A bare `review` then
/// takes the branch together with the fix, and not the fix alone.
pub fn continued(repo: &Repo, ledger: &BranchLedger) -> Result<Option<Selection>> {
    let Some(base) = continued_base(repo, ledger) else { return Ok(None) };
    if repo.commit(base)?.is_none() || repo.is_merging() {
        return Ok(None);
    }
    Ok(Some(Selection::BaseAndIndex(base.clone())))
}

fn continued_base<'l>(repo: &Repo, ledger: &'l BranchLedger) -> Option<&'l String> {
    let latest = ledger.run.as_ref().map(|review| &review.target);
    let latest_branch = latest.filter(|target| target.kind == Kind::Branch);
    if let Some(base) = &ledger.branch.open_branch
        && (latest_branch.is_some() || ledger.is_held_up())
    {
        return Some(base);
    }
    let target = latest_branch?;
    if target.source == Source::Index && repo.index_holds(&target.tree) {
        return target.base_ref.as_ref();
    }
    None
}

/// The flags that the branch remembers from earlier rounds.
///
/// They are dropped if the user has moved on to an unrelated change: no finding holds the earlier
/// change up, and `target` has another base and changes none of its files.
pub fn kept_flags(repo: &Repo, ledger: &BranchLedger, target: &Target) -> Result<KeptFlags> {
    let Some(review) = &ledger.run else { return Ok(KeptFlags::default()) };
    if ledger.branch.kept.is_empty() || ledger.is_held_up() || review.target.base == target.base {
        return Ok(ledger.branch.kept.clone());
    }
    let earlier: HashSet<&RepoPath> = review.files().flat_map(FileChange::paths).collect();
    let changes = repo.changes(&target.base, &target.tree, &Paths::default())?;
    let is_related = changes.iter().any(|change| earlier.contains(&change.path));
    Ok(if is_related { ledger.branch.kept.clone() } else { KeptFlags::default() })
}
