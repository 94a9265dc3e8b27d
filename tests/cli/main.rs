//! The binary as its users run it, against a fake reviewer.

#[path = "../support/mod.rs"]
mod support;

mod base;
mod calls;
mod change;
mod convergence;
mod copy_mode;
mod findings;
mod gate;
mod hooks;
mod launch;
mod lifecycle;
mod limits;
mod log;
mod manual;
mod omitted;
mod output;
mod passes;
mod prompt;
mod proof;
mod providers;
mod push;
mod random;
mod rubric;
mod scratch;
mod sections;
mod storage;
mod way_forward;
