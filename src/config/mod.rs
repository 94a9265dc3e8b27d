//! What configures a review: settings and criteria.

pub mod criteria;
pub mod double_check;
pub mod settings;
