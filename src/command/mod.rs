//! What each command does. Nothing here prints or knows an exit code.

pub mod arguments;
pub mod base;
mod brief;
mod covering;
pub mod doctor;
pub mod double_check;
pub mod gate;
pub mod gated;
pub mod guard;
mod guarded;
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
mod tracing;
pub mod waive;
