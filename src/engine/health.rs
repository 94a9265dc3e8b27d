//! What can be known of a reviewer without calling its model.

use crate::domain::confinement::Confinement;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::reviewer::{Account, Project, Reviewer, Sandbox};
use crate::run::Options;

/// A reviewer that starts.
pub struct Health {
    pub version: String,
    /// `None` where the reviewer cannot tell.
    pub logged_in: Option<bool>,
    pub sandbox: Sandbox,
    /// What would keep it from writing.
    pub confinement: Confinement,
    pub account: Account,
    /// The overrides of a policy that a review would list, or why a review would fail.
    pub overrides: Result<Vec<String>>,
}

impl Health {
    /// Fails for a reviewer that does not start.
    pub fn check(reviewer: Reviewer, project: &Project, options: &Options) -> Result<Self> {
        let adapter = reviewer.adapter();
        let version = adapter.version()?;
        let sandbox = adapter.sandbox()?;
        let confinement = sandbox.confinement(options.uses_landlock());
        let (mut overrides, account) = match reviewer.terms(project) {
            Ok(terms) => {
                let temp_dir =
                    if reviewer.uses_our_tools() { Ok(()) } else { terms.check_temp_dir() };
                (temp_dir.and(terms.check(&sandbox, confinement)), terms.account)
            }
            Err(failure) => (Err(failure), Account::default()),
        };
        if let Some(name) = &account.missing_key {
            let failure = Failure::new(FailureKind::Login, format!("{name} is not set"));
            overrides = Err(failure.with_hint(format!("export {name}=<the provider's key>")));
        }
        // The CLI is asked away from the checkout, whose settings may hold a key.
        let logged_in = adapter
            .logged_in()
            .filter(|is| *is || account.payer.is_none() || !project.has_own_settings());
        Ok(Self { version, logged_in, sandbox, confinement, account, overrides })
    }
}
