//! What the user has asked a review to do, and the updates that they get while it runs.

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

/// What to review and how, with flags and settings already merged. A panel has one for each member.
#[derive(Clone)]
pub struct ReviewRequest {
    pub target: Target,
    /// The plan's file as the user has named it. The target has the file that this leads to, if it is a link.
    pub named_plan: Option<PathBuf>,
    /// A reviewer that was named, and so is never replaced.
    pub reviewer: Option<Reviewer>,
    /// That reviewer and the others of its panel; empty if it is alone.
    pub panel: Vec<ReviewerId>,
    pub options: Options,
    pub project: Project,
    /// Section names with a pathspec each; the first match wins.
    pub sections: Vec<(String, String)>,
    pub jobs: usize,
    /// The flags that last, as given now or in an earlier round.
    pub kept: KeptFlags,
    /// Whether `--base` is given now, which the branch then remembers.
    pub gives_base: bool,
    /// Whether `--context` is given now.
    pub gives_context: bool,
    /// The skills whose criteria apply; `None` is all.
    pub criteria: Option<Vec<String>>,
    pub language: Option<String>,
    pub exclusions: Exclusions,
    pub policy: GateSettings,
    pub section_bytes: usize,
    pub window_bytes: Option<usize>,
    pub max_calls: Option<usize>,
    pub in_place: bool,
    pub all: bool,
    pub fresh: bool,
    pub max_rounds: u32,
    /// The limit without `--max-rounds`.
    pub usual_max_rounds: u32,
    /// What the user should know about how this request came about.
    pub notes: Vec<String>,
}

impl ReviewRequest {
    pub fn roster(&self) -> Result<Roster, NoneInstalled> {
        Roster::new(self.reviewer, self.options.clone(), self.project.clone())
    }

    /// The reviewer that a plan is made for.
    pub fn first_reviewer(&self) -> Option<Reviewer> {
        self.reviewer.or_else(|| Some(self.roster().ok()?.first()))
    }

    /// That reviewer with its terms, if its settings can be read.
    pub(super) fn first_constraints(&self) -> Option<(Reviewer, CliConstraints)> {
        let reviewer = self.first_reviewer()?;
        Some((reviewer, reviewer.constraints(&self.project).ok()?))
    }

    pub(super) fn member(&self) -> Option<ReviewerId> {
        if self.panel.is_empty() { None } else { self.reviewer.map(Reviewer::id) }
    }

    /// The reviewer for which no other's reading will do.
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

/// What is happening, for whoever shows progress.
pub enum Update<'a> {
    /// The content is pinned and the run is in the ledger; nothing can refuse it any more.
    Begun,
    /// The reproductions have been replayed, and this is what the round will now cost.
    Paying(PlannedCost),
    Note(&'a str),
    Started {
        section: &'a str,
        reviewer: Reviewer,
    },
    Calling {
        section: &'a str,
        call: &'a str,
    },
    Ended {
        section: &'a str,
        result: &'a str,
    },
    /// A call was paid for, and the ledger did not take its verdict.
    Unstored(&'a UnstoredVerdict),
}

pub type Observer<'a> = dyn Fn(Update<'_>) + Sync + 'a;

/// The branch review that a `review` with no target goes on with: one that has not converged, or
/// whose converged content is still staged.
pub fn continued(repo: &Repo, ledger: &BranchLedger) -> Result<Option<Selection>> {
    let Some(base) = continued_base(repo, ledger) else { return Ok(None) };
    if repo.commit(base)?.is_none() || repo.is_merging() {
        return Ok(None);
    }
    Ok(Some(Selection::BaseAndIndex(base.clone())))
}

fn continued_base<'l>(repo: &Repo, ledger: &'l BranchLedger) -> Option<&'l String> {
    let latest = ledger.run.as_ref().map(|run| &run.target);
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

/// The flags that an earlier round left, unless that change was given up for an unrelated one.
pub fn kept_flags(repo: &Repo, ledger: &BranchLedger, target: &Target) -> Result<KeptFlags> {
    let Some(run) = &ledger.run else { return Ok(KeptFlags::default()) };
    if ledger.branch.kept.is_empty() || ledger.is_held_up() || run.target.base == target.base {
        return Ok(ledger.branch.kept.clone());
    }
    let earlier: HashSet<&RepoPath> = run.files().flat_map(FileChange::paths).collect();
    let changes = repo.changes(&target.base, &target.tree, &Paths::default())?;
    let is_related = changes.iter().any(|change| earlier.contains(&change.path));
    Ok(if is_related { ledger.branch.kept.clone() } else { KeptFlags::default() })
}
