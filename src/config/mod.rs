//! What configures a review: settings, criteria and the project's rules.

pub mod criteria;
pub mod default_base;
pub mod double_check;
pub mod gathering;
pub mod guidance;
pub mod settings;
pub mod signer;
mod team_rules;
