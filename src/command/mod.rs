//! What each command does. Nothing here prints or knows an exit code.

pub mod arguments;
pub mod base;
pub mod brief;
pub mod covering;
pub mod doctor;
pub mod double_check;
pub mod gate;
pub mod gated;
pub mod guard;
pub mod guarded;
pub mod install;
pub mod launcher;
pub mod log;
pub mod receipt;
mod replay;
pub mod resolve;
pub mod review;
pub mod show;
pub mod status;
pub mod store;
pub mod tracing;
pub mod waive;
