//! What kept a reviewer from writing.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confinement {
    Landlock,
    /// The CLI's own sandbox.
    Sandbox,
    /// Only the CLI's permission flags.
    Flags,
    None,
}

impl Confinement {
    pub fn name(self) -> &'static str {
        match self {
            Self::Landlock => "landlock",
            Self::Sandbox => "sandbox",
            Self::Flags => "flags",
            Self::None => "none",
        }
    }
}
