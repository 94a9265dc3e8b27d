//! What the commands share at the command line: exit codes, printing, and common flags.

pub mod document;
pub mod exit;
pub mod finding_ids;
pub mod output;
pub mod request;
pub mod run_options;
