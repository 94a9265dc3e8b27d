//! Starting one run of a CLI.
//!
//! Every run belongs to a monitor: this binary again, in a session of its own. The launcher
//! writes a [`Job`] into a scratch directory; the monitor runs it, ends whatever it leaves
//! behind and records the result. So a killed launcher leaves a monitor that cleans up, and
//! a killed monitor leaves a free lock that tells the next command to.

pub mod capture;
mod diff_pieces;
mod harden;
mod host;
pub mod job;
pub mod monitor;
mod offer;
pub mod options;
mod recorder;
pub mod scratch;
mod start_dir;
mod supervise;
