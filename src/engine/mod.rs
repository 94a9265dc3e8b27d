//! The review engine.

pub mod roster;
pub mod site;
