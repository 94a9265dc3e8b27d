//! The implementation of the `rubber-duck` binary. It has no Rust API: the command line, the
//! schemas and the stored formats are the contract. See `docs/architecture.md` for the map.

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

/// Property tests that try the same cases on every run, unless `PROPTEST_RNG_SEED` says otherwise.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let chosen = Config::default();
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { chosen.cases } else { cases },
        rng_seed: if chosen.rng_seed == RngSeed::Random {
            RngSeed::Fixed(1)
        } else {
            chosen.rng_seed
        },
        failure_persistence: None,
        ..chosen
    }
}
