//! Runs one call of a reviewer: confines it, records its output, and cleans up after it.
//!
//! Every call runs under a monitor, which is a second rubber-duck process. Start with [`monitor`],
//! which explains why and follows one call from start to end.
//!
//! In the process that wants the call:
//!
//! - [`job`] describes the call and starts its monitor. [`options`] holds the user's choices.
//! - [`capture`] reads the reviewer's output once the call has ended.
//!
//! In the monitor:
//!
//! - [`start_dir`] prepares the directory in which the reviewer starts.
//! - [`host`] hands the call to the reviewer's adapter, and runs the program that the adapter
//!   builds.
//! - [`offer`] and [`diff_pieces`] let a CLI get at the `git diff` that its prompt mentions.
//! - [`harden`] cleans the program's environment, and confines it.
//! - [`supervise`] waits for the program, and ends whatever it leaves running.
//! - [`recorder`] writes the capture, and notices a stall.
//!
//! The two processes exchange their files through a [`scratch`] directory.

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
