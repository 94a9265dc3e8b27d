//! What the tool itself costs, each figure beside its floor in the same run. Linux only.
//!
//!     cargo bench [-- prepare|wait|extract|memory|rebase|review|run|history ...]

mod captures;
mod history;
mod launcher;
mod measure;
mod project;
mod running;
#[path = "../../tests/support/mod.rs"]
mod support;

const GROUPS: [(&str, fn()); 8] = [
    ("prepare", launcher::prepare),
    ("wait", launcher::wait),
    ("extract", launcher::extract),
    ("memory", project::memory),
    ("rebase", project::rebase),
    ("review", project::review_and_gate),
    ("run", running::run),
    ("history", history::gate_and_status),
];

fn main() {
    let (flags, names): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, unoptimised and without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    for name in &names {
        assert!(GROUPS.iter().any(|(group, _)| group == name), "no group is called {name}");
    }
    measure::print_heading();
    for (group, run) in GROUPS {
        if names.is_empty() || names.iter().any(|name| name == group) {
            run();
        }
    }
}
