//! What `doctor` can find out about a reviewer without calling its model.

use crate::base::error::{Failure, FailureKind, Result};
use crate::reviewer::constraints::{Account, CliConstraints, Sandbox};
use crate::reviewer::project::Project;
use crate::reviewer::registry::Reviewer;
use crate::run::options::Options;
use crate::sandbox::confinement::Confinement;

/// The state of a reviewer whose program starts.
pub struct Health {
    pub version: String,
    /// `None` if the reviewer cannot tell.
    pub logged_in: Option<bool>,
    /// The CLI's own sandbox, which it needs only when it uses its own tools.
    pub sandbox: Sandbox,
    /// What would keep the reviewer from writing during a review.
    pub confinement: Confinement,
    pub account: Account,
    /// The policy that forbids rubber-duck's tools, so that the CLI has to read with its own.
    pub barred: Option<String>,
    /// The protections that a policy overrides, as a review would list them in `unenforced`. An
    /// error says why a review would fail.
    pub overrides: Result<Vec<String>>,
}

impl Health {
    /// Checks the reviewer in this project. Fails only if its program does not start or cannot be
    /// probed.
    pub fn check(reviewer: Reviewer, project: &Project, options: &Options) -> Result<Self> {
        let adapter = reviewer.adapter();
        let version = adapter.version()?;
        let sandbox = adapter.sandbox()?;
        let (constraints, in_review) =
            (reviewer.constraints(project), reviewer.sandbox_with_our_tools()?);
        let barred =
            constraints.as_ref().ok().and_then(|constraints| constraints.forbids_our_tools.clone());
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
        // The CLI is asked from outside the checkout, so it does not see an API key in the
        // project's settings. Its "not logged in" means nothing if such a key may be in use.
        let logged_in = adapter
            .logged_in()
            .filter(|is| *is || account.payer.is_none() || !project.has_own_settings());
        Ok(Self { version, logged_in, sandbox, confinement, account, barred, overrides })
    }
}
