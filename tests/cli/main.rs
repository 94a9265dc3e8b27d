//! The binary as its users run it, against a fake reviewer.

#[path = "../support/mod.rs"]
mod support;

mod change;
mod convergence;
mod copy_mode;
mod gate;
mod launch;
mod lifecycle;
mod limits;
mod manual;
mod output;
mod rubric;
mod scratch;
mod sections;
