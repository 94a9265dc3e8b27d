//! What can be known of a reviewer without calling its model.

use crate::domain::confinement::Confinement;
use crate::domain::error::Result;
use crate::reviewer::{Reviewer, Sandbox};
use crate::sys::confine::{self, Landlock};

/// A reviewer that starts.
pub struct Health {
    pub version: String,
    /// `None` where the reviewer cannot tell.
    pub logged_in: Option<bool>,
    pub sandbox: Sandbox,
    /// What would keep it from writing.
    pub confinement: Confinement,
}

impl Health {
    /// Fails for a reviewer that does not start.
    pub fn check(reviewer: Reviewer) -> Result<Self> {
        let adapter = reviewer.adapter();
        let version = adapter.version()?;
        let logged_in = adapter.logged_in();
        let sandbox = adapter.sandbox()?;
        let confinement = sandbox.confinement(confine::landlock() != Landlock::Unavailable);
        Ok(Self { version, logged_in, sandbox, confinement })
    }
}
