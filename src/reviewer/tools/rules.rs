//! The paths that our tools deny: whatever the user keeps from any agent that we know.
//!
//! A model's API has no settings in which to say so, and an agent's own rules do not reach our tools.

use crate::domain::error::Result;
use crate::domain::read_rules::ReadRules;
use crate::reviewer::terms::with_real_paths;
use crate::reviewer::{Project, Reviewer, acp};

pub fn of(project: &Project) -> Result<ReadRules> {
    let mut rules = with_real_paths(acp::deny_rules(project)?).0;
    for cli in Reviewer::clis() {
        rules.extend(cli.adapter().terms(project)?.rules.0);
    }
    // What one CLI may read opens nothing that another must not, and a rule on the whole project
    // says where that CLI may work.
    rules.retain(|rule| {
        !rule.allows && ReadRules(vec![rule.clone()]).denial(&project.root).is_none()
    });
    Ok(ReadRules(rules))
}
