//! The paths that a reviewer may not read: whatever the user keeps from any agent that we know.
//!
//! People write a deny rule for the agent that they work with, and a second opinion comes from another
//! vendor. So `Read(./billing/**)` in claude's settings keeps `billing/` from codex too.

use std::path::PathBuf;

use super::acp;
use super::project::Project;
use super::registry::Reviewer;
use super::terms::with_real_paths;
use crate::base::error::{Failure, FailureKind, Result};
use crate::change::deny_rules::ReadRules;

/// The reviewer's `own` rules, and those of every other agent.
pub fn with_those_of_others(
    reviewer: Reviewer,
    mut own: ReadRules,
    project: &Project,
) -> Result<ReadRules> {
    let mut others = of_agents(project, Some(reviewer))?;
    // Somebody who adds `billing/prod.json` and its rule in one change does not want that file sent.
    if let Some(edited) = project.as_edited() {
        let rules = of_agents(&edited, None)?.0.into_iter();
        others.0.extend(rules.map(|mut rule| {
            rule.is_new = true;
            rule
        }));
    }
    // A rule that names a place in the main worktree by its absolute path means the same files here.
    if let Some(main) = &project.main_root {
        others.0.extend([&others, &own].map(|rules| rules.moved(main, &project.root).0).concat());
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

/// The rules of each agent that we know, but for `left_out`.
fn of_agents(project: &Project, left_out: Option<Reviewer>) -> Result<ReadRules> {
    let mut rules = with_real_paths(acp::deny_rules(project)?);
    for cli in Reviewer::clis().filter(|cli| Some(*cli) != left_out) {
        rules.0.extend(cli.adapter().terms(project)?.rules.0);
    }
    Ok(rules)
}

/// The places that the rules deny now, for Landlock, which knows no patterns.
pub fn denied_places(rules: &ReadRules) -> Result<Vec<PathBuf>> {
    const MOST_VISITED: usize = 500_000;
    let (mut denied, mut to_visit) = (Vec::new(), vec![PathBuf::from("/")]);
    for _ in 0..MOST_VISITED {
        let Some(place) = to_visit.pop() else { return Ok(denied) };
        if !place.is_symlink() && place.is_dir() && rules.differ_beneath(&place) {
            let entries = std::fs::read_dir(&place).into_iter().flatten().flatten();
            to_visit.extend(entries.map(|entry| entry.path()));
        } else if rules.denial(&place).is_some() {
            denied.push(place);
        }
    }
    let reason = "the wildcards in the deny rules cover too many files for Landlock to hide them";
    Err(Failure::new(FailureKind::Policy, reason).with_hint(
        "use another CLI, or `rubber-duck review`, whose tools apply the rules themselves",
    ))
}
