//! Every decision of `double-check`, and every text that it posts. Nothing here touches a
//! file, a process, the clock or the environment.

pub mod answer;
pub mod comment;
pub mod ending;
#[cfg(test)]
mod forgery_tests;
pub mod history;
pub mod inline;
pub mod receipt;
pub mod review;
pub mod rework;
pub mod sanitize;
pub mod scope;
pub mod secrets;
