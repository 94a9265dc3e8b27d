//! A model's API as the reviewer, against scripted servers on loopback.

mod definitions;
mod faults;
mod formats;
mod hosted;
mod streams;
mod tools;
mod unproven;

pub use crate::support::api::*;
