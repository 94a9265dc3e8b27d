//! What configures a review: settings, criteria and the project's rules.

pub mod criteria;
pub mod double_check;
pub mod guidance;
mod plugins;
pub mod settings;
mod team_rules;
