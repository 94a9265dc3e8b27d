//! A model's API as the reviewer, against scripted servers on loopback.

mod definitions;
mod faults;
mod formats;
mod tools;

pub use crate::support::api::*;
