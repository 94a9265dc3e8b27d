//! The binary as its users run it, against a fake reviewer.

#[path = "../support/mod.rs"]
mod support;

mod launch;
mod lifecycle;
mod scratch;
