//! The commands that replace run-review.mts. They run the caller's own prompt, and store no pass.

pub mod extract;
pub mod launch;
pub mod prepare;
mod prompt_file;
pub mod wait;
