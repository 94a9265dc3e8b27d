//! What can be known of a reviewer without calling its model.

use crate::base::error::{Failure, FailureKind, Result};
use crate::reviewer::constraints::{Account, CliConstraints, Sandbox};
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::options::Options;
use crate::sandbox::confinement::Confinement;

/// A reviewer that starts.
pub struct Health {
    pub version: String,
    /// `None` where the reviewer cannot tell.
    pub logged_in: Option<bool>,
    /// Its own, which it needs only where it keeps its own tools.
    pub sandbox: Sandbox,
    /// What would keep it from writing.
    pub confinement: Confinement,
    pub account: Account,
    /// The policy because of which it reads with its own tools.
    pub barred: Option<String>,
    /// The overrides of a policy that a review would list, or why a review would fail.
    pub overrides: Result<Vec<String>>,
}

impl Health {
    /// Fails for a reviewer that does not start.
    pub fn check(reviewer: Reviewer, project: &Project, options: &Options) -> Result<Self> {
        let adapter = reviewer.adapter();
        let version = adapter.version()?;
        let sandbox = adapter.sandbox()?;
        let (constraints, in_review) =
            (reviewer.constraints(project), reviewer.sandbox_with_our_tools()?);
        let barred =
            constraints.as_ref().ok().and_then(|constraints| constraints.bars_our_tools.clone());
        let in_review = if barred.is_some() { &sandbox } else { &in_review };
        let confinement = in_review.confinement(options.uses_landlock());
        let check = |constraints: &CliConstraints| {
            reviewer.accept_version(&version)?;
            barred.iter().try_for_each(|why| constraints.check_folder(in_review, why))?;
            constraints.check(in_review, confinement)
        };
        let (mut overrides, account) = match constraints {
            Ok(constraints) => (check(&constraints), constraints.account),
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
        Ok(Self { version, logged_in, sandbox, confinement, account, barred, overrides })
    }
}
