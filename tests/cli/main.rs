//! The binary as its users run it, against a fake reviewer.

#[path = "../support/mod.rs"]
mod support;

mod base;
mod calls;
mod change;
mod convergence;
mod copy_mode;
mod gate;
mod launch;
mod lifecycle;
mod limits;
mod manual;
mod omitted;
mod output;
mod prompt;
mod proof;
mod rubric;
mod scratch;
mod sections;
