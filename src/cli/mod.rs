//! What the commands share at the command line: exit codes, printing, and common flags.

pub mod arguments;
pub mod exit;
pub mod output;
pub mod request;
