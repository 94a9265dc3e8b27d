//! Several reviewers on one change: who has yet to read, who checks which fix, and which findings
//! belong together.

use std::collections::HashSet;

use serde::Serialize;

use super::covering::chains::Chains;
use crate::base::command_line::flag;
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::FileChange;
use crate::finding::Finding;
use crate::ledger::CROSS_CHECK;

/// Two reviewers seldom name the very same line for one defect.
const NEAR_LINES: u32 = 2;

/// Who reviews in one run.
#[derive(Clone, Debug, Default)]
pub struct Lineup {
    /// Two or more that each review the whole change; empty if there is only one.
    pub panel: Vec<ReviewerId>,
    /// Whether `--reviewer` has named them, now or in an earlier round.
    pub is_named: bool,
}

impl Lineup {
    /// Whether this reviewer's ruling can close the finding. A reviewer that missed a defect would
    /// miss a bad fix too, so only the user can put one in the place of a panel's member.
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

/// The panel that the settings name, and those of its members that have yet to read.
#[derive(Default)]
pub struct PanelGap {
    pub panel: Vec<ReviewerId>,
    pub awaited: Vec<MemberFiles>,
}

impl PanelGap {
    pub fn retain(&mut self, is_awaited: impl Fn(&ReviewerId, &RepoPath) -> bool) {
        self.awaited.retain_mut(|MemberFiles { reviewer, files }| {
            files.retain(|file| is_awaited(reviewer, file));
            !files.is_empty()
        });
    }

    /// The flags that give a review to the whole panel, each after a space. A member that has read
    /// the change is not called again.
    pub fn flags(&self) -> String {
        let flags = self.panel.iter().map(|member| flag("--reviewer", &member.to_string()));
        flags.map(|flag| format!(" {flag}")).collect()
    }
}

/// How a panel covers a change.
pub struct PanelCover {
    /// For each file that the whole panel covers, the passes of all who have read it.
    pub chains: Chains,
    /// The files that some reviewer has passed, and that a member has yet to.
    pub partly_passed: HashSet<RepoPath>,
    pub gap: PanelGap,
    /// The covered files that a deny rule has kept from a member.
    pub denied: Vec<MemberFiles>,
}

/// Holds the chains of each member against those that `anyones` passes make. With no members, those
/// are enough.
///
/// A member's chain may have denials in it, which prove no reading. So a file needs a chain in
/// `anyones` too: if no member may work in the project, it takes a reviewer from outside the panel.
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
        // A receipt's findings are placed by the last link to their version, so the chain with the
        // most steps goes last.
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

/// Whether both are open, and different reviewers have raised them at one place.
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

/// What a person is told a section is, and in a panel whose. The only section of a change needs no name.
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
