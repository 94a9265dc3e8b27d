//! The paths that a reviewer may not read: whatever the user keeps from any agent that we know.
//!
//! People write a deny rule for the agent that they work with, and a second opinion comes from another
//! vendor. So `Read(./billing/**)` in claude's settings keeps `billing/` from codex too.

use super::terms::with_real_paths;
use super::{Project, Reviewer, acp};
use crate::domain::error::Result;
use crate::domain::read_rules::ReadRules;

/// The reviewer's `own` rules, and those of every other agent.
pub fn with_those_of_others(
    reviewer: Reviewer,
    mut own: ReadRules,
    project: &Project,
) -> Result<ReadRules> {
    let mut others = with_real_paths(acp::deny_rules(project)?);
    for cli in Reviewer::clis().filter(|cli| *cli != reviewer) {
        others.0.extend(cli.adapter().terms(project)?.rules.0);
    }
    // A rule on the whole project only says where that one CLI may work.
    others.0.retain(|rule| {
        !rule.allows && ReadRules(vec![rule.clone()]).denial(&project.root).is_none()
    });
    // What one CLI may read opens nothing that another must not.
    own.0.retain(|rule| !rule.allows || others.denial(&rule.literal_start()).is_none());
    own.0.extend(others.0);
    Ok(own)
}
