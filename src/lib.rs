//! The implementation of the `rubber-duck` binary, which gets a second opinion on a code change
//! from another model.
//!
//! This crate has no Rust API: the command line, the schemas and the stored formats are the
//! contract. To follow a command, start at `main` in `commands/mod.rs`. `docs/architecture.md` is
//! the map of the modules, and `docs/glossary.md` defines the words that their comments use.

mod base;
mod change;
mod cli;
mod commands;
mod config;
mod engine;
mod finding;
mod gate;
mod git;
mod github;
mod hooks;
mod ledger;
mod receipt;
mod report;
mod review;
mod reviewer;
mod run;
mod sandbox;
mod setup;
mod sys;

#[doc(hidden)]
pub use commands::main;

/// The configuration for a property test that tries the same `cases` cases on every run.
/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` override the number and the seed.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let from_environment = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() {
            from_environment.cases
        } else {
            cases
        },
        rng_seed: if from_environment.rng_seed == RngSeed::Random {
            RngSeed::Fixed(1)
        } else {
            from_environment.rng_seed
        },
        failure_persistence: None,
        ..from_environment
    }
}
