//! The two rules of `docs/architecture.md` that the compiler cannot check: the layers, and purity.

use std::collections::BTreeSet;
use std::path::Path;

/// A module imports only from the rows above its own. The commands stand side by side in the last row, so
/// none of them imports another.
const LAYERS: &[&[&str]] = &[
    &["base"],
    &["sys", "change"],
    &["finding"],
    &["git", "sandbox"],
    &["reviewer", "github"],
    &["run"],
    &["config"],
    &["ledger"],
    &["engine", "report"],
    &["hooks", "receipt"],
    &["gate"],
    &["review"],
    &["setup"],
    &["cli"],
    &["commands"],
];

/// The files and folders that only decide. They touch no file, process, clock or environment.
const PURE: &[&str] = &[
    "base/",
    "change/",
    "commands/double_check/rules/",
    "config/guidance.rs",
    "config/signer.rs",
    "config/team_rules/mod.rs",
    "config/team_rules/syntax.rs",
    "config/team_rules/table.rs",
    "engine/excerpt.rs",
    "finding/",
    "hooks/bypass.rs",
    "hooks/manager.rs",
    "hooks/mod.rs",
    "hooks/setup.rs",
    "ledger/convergence.rs",
    "ledger/covering/chains.rs",
    "ledger/decisions.rs",
    "ledger/kept_flags.rs",
    "ledger/mod.rs",
    "ledger/panel.rs",
    "ledger/recording.rs",
    "ledger/rounds.rs",
    "receipt/mod.rs",
    "receipt/relevance.rs",
    "report/",
    "review/history.rs",
    "review/instructions.rs",
    "review/schedule.rs",
    "reviewer/backoff.rs",
    "reviewer/spending.rs",
    "reviewer/stream/",
    "run/diff_pieces.rs",
    "sandbox/confinement.rs",
];

/// The ways to reach the outside: the standard library's, and our own handles on git, SQLite and GitHub.
const IMPURE: &[&str] = &[
    "std::fs",
    "fs_err",
    "std::process",
    "std::env",
    "::now()",
    "crate::sys",
    "&Repo,",
    "&Repo)",
    "LedgerStore",
    "GitHub<",
];

struct Source {
    /// Relative to `src`.
    path: String,
    /// Without its comment lines.
    code: String,
}

impl Source {
    /// The path of its module, such as `["git", "diff"]`.
    fn module(&self) -> Vec<&str> {
        self.path.trim_end_matches(".rs").split('/').filter(|name| *name != "mod").collect()
    }

    /// The code that is compiled into the binary.
    fn product(&self) -> &str {
        if self.path.ends_with("tests.rs") {
            return "";
        }
        self.code.split("mod tests {").next().unwrap()
    }

    /// The paths that it names through `crate::` or `super::`, each from the crate's root.
    fn imports(&self) -> Vec<Vec<&str>> {
        let is_in_path = |c: char| c.is_alphanumeric() || "_:".contains(c);
        let mut imports = Vec::new();
        for path in self.product().split(|c| !is_in_path(c)) {
            let names = Vec::from_iter(path.split("::"));
            let ups = names.iter().take_while(|name| **name == "super").count();
            if names[0] == "crate" && names.len() > 1 {
                imports.push(names[1..].to_vec());
            } else if ups > 0 && names.len() > ups {
                let module = self.module();
                imports.push([&module[..module.len() - ups], &names[ups..]].concat());
            }
        }
        imports
    }

    /// The modules that it imports, and that do not lie below its own. A path that goes on in braces ends
    /// in an empty name, so `crate::{a, b}` is never allowed.
    fn forbidden_imports(&self) -> Vec<String> {
        let module = self.module();
        // Each command is a module of its own, and only `commands/mod.rs` knows them all.
        let own =
            if module[0] == "commands" { &module[..module.len().min(2)] } else { &module[..1] };
        let is_below = |name| layer(name).is_some_and(|below| Some(below) < layer(module[0]));
        let mut imports = self.imports();
        imports.retain(|path| !path.starts_with(own) && !is_below(path[0]));
        imports.iter().map(|path| path[..path.len().min(own.len())].join("::")).collect()
    }

    fn ways_out(&self) -> Vec<&str> {
        IMPURE.iter().copied().filter(|way| self.product().contains(way)).collect()
    }
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&root).sort_by_file_name() {
        let file = entry.unwrap().into_path();
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        if path.ends_with(".rs") && path != "lib.rs" && path != "main.rs" {
            let text = std::fs::read_to_string(file).unwrap();
            let lines = text.split_inclusive('\n');
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            sources.push(Source { path, code });
        }
    }
    sources
}

#[test]
fn no_module_imports_upwards_or_sideways() {
    let sources = sources();
    let modules: BTreeSet<&str> = sources.iter().map(|source| source.module()[0]).collect();
    assert_eq!(modules, BTreeSet::from_iter(LAYERS.concat()));
    for source in &sources {
        assert_eq!(source.forbidden_imports(), [""; 0], "in {}", source.path);
    }
}

#[test]
fn each_way_to_write_an_import_is_seen() {
    for (path, code, forbidden) in [
        ("git/diff.rs", "use crate::base::text; use super::Repo;", &[][..]),
        ("git/diff.rs", "crate::run::purge();", &["run"]),
        ("git/diff.rs", "use super::super::cli;", &["cli"]),
        ("git/mod.rs", "use super::cli;", &["cli"]),
        ("git/diff.rs", "use crate::{cli, sys};", &[""]),
        ("engine/roster.rs", "use crate::report::Report;", &["report"]),
        ("commands/show.rs", "use super::status::print;", &["commands::status"]),
        ("commands/log/lists.rs", "use crate::commands::gate;", &["commands::gate"]),
        ("commands/log/lists.rs", "use super::LogArgs;", &[]),
        ("commands/mod.rs", "use crate::commands::gate;", &[]),
    ] {
        let source = Source { path: path.to_owned(), code: code.to_owned() };
        assert_eq!(source.forbidden_imports(), forbidden, "{code}");
    }
}

#[test]
fn the_pure_files_touch_no_file_process_clock_or_environment() {
    let sources = sources();
    for place in PURE {
        let files = Vec::from_iter(sources.iter().filter(|source| source.path.starts_with(place)));
        assert!(!files.is_empty(), "{place} is gone");
        for source in files {
            assert_eq!(source.ways_out(), [""; 0], "in {}", source.path);
        }
    }
}
