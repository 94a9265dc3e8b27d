//! The findings that the gate lists, and those that shut it.

use super::GateResult;
use crate::base::error::Result;
use crate::finding::Status;
use crate::finding::rule::Presence;
use crate::ledger::gated::Gated;
use crate::ledger::tracing::Traced;
use crate::report::findings::ShownFinding;
use crate::report::formats::terminal;
use crate::report::next::unstaged_note;
use crate::review::status::unstaged_fixes;

/// Adds the change's findings to the result, and returns whether one of them holds the change up.
pub fn add(result: &mut GateResult, gated: &Gated<'_>, traced: Traced) -> Result<bool> {
    let Traced { findings, traces } = traced;
    let mut open = Vec::new();
    for finding in findings {
        let shown = ShownFinding::from(&finding);
        match (traces[&finding.number].presence, finding.status()) {
            (Presence::Open, Status::Open) => {
                result.findings.push(shown);
                open.push(finding);
            }
            (Presence::Open, Status::Rejected) if finding.statement.is_blocking() => {
                result.rejected.push(shown)
            }
            (Presence::Open, _) if finding.follow_up().is_some() => result.follow_ups.push(shown),
            (Presence::RewrittenInBase, Status::Open) => result.notes.push(format!(
                "Open from an earlier change, so it holds nothing up: {}",
                terminal::finding_line(&shown)
            )),
            _ => {}
        }
    }
    if open.is_empty() {
        return Ok(false);
    }
    let policy = gated.settings()?.policy();
    open.retain(|finding| policy.is_held_up_by(finding));
    result.pass &= open.is_empty();
    if gated.tree.is_none() {
        let unstaged = unstaged_fixes(gated.repo, &open)?;
        result.notes.extend(unstaged_note(&unstaged, &gated.repo.current_directory()));
    }
    Ok(!open.is_empty())
}
