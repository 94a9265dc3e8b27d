//! What differs when several reviewers review one change: who may rule on a fix, whose passes the
//! gate still needs, and which findings may be about the same defect.

use std::collections::HashSet;

use serde::Serialize;

use super::CROSS_CHECK;
use super::covering::chains::Chains;
use crate::base::command_line::flag;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::FileChange;
use crate::finding::Finding;

/// Findings this many lines apart count as being at one place, since two reviewers seldom name the
/// very same line for one defect.
const NEAR_LINES: u32 = 2;

/// The reviewers of one review.
#[derive(Clone, Debug, Default)]
pub struct Lineup {
    /// The members, if there are two or more. It is empty for a single reviewer.
    pub panel: Vec<ReviewerId>,
    /// Whether the user has named the reviewers with `--reviewer`, in this round or an earlier one.
    pub is_named: bool,
}

impl Lineup {
    /// Whether this reviewer may rule on the finding.
    ///
    /// The reviewer that raised it always may. One that missed the defect would miss a bad fix too,
    /// so another member of the panel may not. If the member that raised it is absent, only a
    /// reviewer that the user has named may replace it.
    pub fn may_check(&self, reviewer: &ReviewerId, finding: &Finding) -> bool {
        let raiser = &finding.details.reviewer;
        reviewer == raiser
            || !self.panel.contains(raiser) && (self.is_named || !finding.is_of_panel)
    }
}

/// A member of a panel, with files that it has not read.
#[derive(Clone, Serialize)]
pub struct MemberFiles {
    pub reviewer: ReviewerId,
    pub files: Vec<RepoPath>,
}

/// The panel that the settings name, and the files that each member has yet to read.
#[derive(Default)]
pub struct PanelGap {
    pub panel: Vec<ReviewerId>,
    pub awaited: Vec<MemberFiles>,
}

impl PanelGap {
    /// Keeps only the files for which `is_awaited` is true, and the members that have any left.
    pub fn retain(&mut self, is_awaited: impl Fn(&ReviewerId, &RepoPath) -> bool) {
        self.awaited.retain_mut(|MemberFiles { reviewer, files }| {
            files.retain(|file| is_awaited(reviewer, file));
            !files.is_empty()
        });
    }

    /// The `--reviewer` flags that name the whole panel, each after a space. Naming a member that
    /// has read the change does not call it again.
    pub fn flags(&self) -> String {
        let flags = self.panel.iter().map(|member| flag("--reviewer", &member.to_string()));
        flags.map(|flag| format!(" {flag}")).collect()
    }
}

/// How a panel covers a change.
pub struct PanelCover {
    /// For each file that the whole panel covers, the passes of all who have read it.
    pub chains: Chains,
    /// The files that have passes from some reviewer, but not yet from every member.
    pub partly_passed: HashSet<RepoPath>,
    pub gap: PanelGap,
    /// For each member, the covered files that a deny rule has kept from it.
    pub denied: Vec<MemberFiles>,
}

/// Works out which files the whole panel covers. `members` has the chains of each member's passes,
/// and `by_anyone` those of all passes together. Without a panel, `by_anyone` is enough.
///
/// A member's chain may contain denials, which do not show that anyone read the file. So a file
/// also needs a chain in `by_anyone`. If every member is denied the project, that takes a reviewer
/// from outside the panel.
pub fn cover(
    changes: &[FileChange],
    by_anyone: &Chains,
    members: &[(ReviewerId, Chains)],
) -> PanelCover {
    let (mut chains, mut partly_passed) = (Chains::new(), HashSet::new());
    for (change, chain) in by_anyone {
        let own: Option<Vec<_>> = members.iter().map(|(_, chains)| chains.get(change)).collect();
        let Some(mut all) = own else {
            partly_passed.insert(change.path.clone());
            continue;
        };
        all.push(chain);
        // The findings of a receipt are placed by the last pass that leads to their version of the
        // file, so the longest chain goes last.
        all.sort_by_key(|chain| chain.len());
        let links = all.into_iter().flatten().filter(|link| !link.is_denial());
        chains.insert(change.clone(), links.cloned().collect());
    }
    let files_where = |is_listed: &dyn Fn(&FileChange, &Chains) -> bool| {
        let of_member = |(member, own): &(ReviewerId, Chains)| {
            let changes = changes.iter().filter(|change| is_listed(change, own));
            let files = Vec::from_iter(changes.map(|change| change.path.clone()));
            (!files.is_empty()).then(|| MemberFiles { reviewer: member.clone(), files })
        };
        Vec::from_iter(members.iter().filter_map(of_member))
    };
    let awaited = files_where(&|change, own| !own.contains_key(change));
    let denied = files_where(&|change, own| {
        chains.contains_key(change) && own[change].iter().any(|link| link.is_denial())
    });
    let panel = members.iter().map(|(member, _)| member.clone()).collect();
    PanelCover { chains, partly_passed, gap: PanelGap { panel, awaited }, denied }
}

/// Whether both findings are open, and different reviewers have raised them at about the same
/// place.
pub fn are_at_one_place(one: &Finding, other: &Finding) -> bool {
    let (first, second) = (&one.details, &other.details);
    let is_near = match (first.line, second.line) {
        (Some(first), Some(second)) => first.abs_diff(second) <= NEAR_LINES,
        (first, second) => first == second,
    };
    one.is_open()
        && other.is_open()
        && first.reviewer != second.reviewer
        && first.path.is_some()
        && first.path == second.path
        && is_near
}

/// What a message calls a section, followed in a panel by its member. The only section of a change
/// is just "the change".
pub fn section_title(name: &str, is_only: bool, member: Option<&ReviewerId>) -> String {
    let title = match name {
        CROSS_CHECK => format!("the call {name}"),
        _ if is_only => "the change".to_owned(),
        _ => format!("section \"{name}\""),
    };
    match member {
        Some(member) => format!("{title} ({member})"),
        None => title,
    }
}
