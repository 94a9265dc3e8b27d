//! The rules of `docs/architecture.md` that the compiler cannot check.

use std::collections::BTreeSet;
use std::path::Path;

/// A module imports only from the rows above its own.
const LAYERS: &[&[&str]] = &[
    &["domain"],
    &["sys"],
    &["git", "sandbox"],
    &["reviewer", "github"],
    &["run"],
    &["engine", "config"],
    &["command"],
    &["cli"],
];

struct Source {
    /// Relative to `src`.
    path: String,
    /// Without its comment lines.
    code: String,
}

impl Source {
    fn module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    /// The code that is compiled into the binary.
    fn product(&self) -> &str {
        if self.path.ends_with("tests.rs") {
            return "";
        }
        self.code.split("#[cfg(test)]\nmod tests {").next().unwrap()
    }

    /// The top-level modules that it names, and that do not lie below its own.
    fn forbidden_imports(&self) -> Vec<&str> {
        let depth = self.path.matches('/').count() + usize::from(!self.path.ends_with("/mod.rs"));
        let up_to_the_root = "super::".repeat(depth);
        let paths = self.code.split("crate::").skip(1);
        let paths = paths.chain(self.product().split(&up_to_the_root).skip(1));
        let mut forbidden = Vec::new();
        for path in paths {
            // `crate::{a, b}` gives an empty name, which is in no layer.
            let name = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            let is_below = layer(name).is_some_and(|below| Some(below) < layer(self.module()));
            if !is_below && name != self.module() && name != "seeded" {
                forbidden.push(name);
            }
        }
        forbidden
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

/// The files of the binary that hold one of these texts.
fn files_with(texts: &[&str]) -> Vec<String> {
    let mut sources = sources();
    sources.retain(|source| texts.iter().any(|text| source.product().contains(text)));
    sources.into_iter().map(|source| source.path).collect()
}

#[test]
fn no_module_imports_upwards_or_sideways() {
    let sources = sources();
    let modules: BTreeSet<&str> = sources.iter().map(Source::module).collect();
    assert_eq!(modules, BTreeSet::from_iter(LAYERS.concat()));
    assert!(modules.len() <= 13);
    for source in &sources {
        assert_eq!(source.forbidden_imports(), [""; 0], "in {}", source.path);
    }
}

#[test]
fn each_way_to_write_an_import_is_seen() {
    for (path, code, forbidden) in [
        ("git/diff.rs", "use crate::domain::text; use super::Repo;", &[][..]),
        ("git/diff.rs", "crate::run::purge();", &["run"]),
        ("git/diff.rs", "use super::super::cli;", &["cli"]),
        ("git/mod.rs", "use super::cli;", &["cli"]),
        ("git/diff.rs", "use crate::{cli, sys};", &[""]),
        ("engine/site.rs", "use crate::config::settings;", &["config"]),
    ] {
        let source = Source { path: path.to_owned(), code: code.to_owned() };
        assert_eq!(source.forbidden_imports(), forbidden, "{code}");
    }
}

#[test]
fn the_rules_touch_no_file_process_clock_or_environment() {
    let mut impure = files_with(&["std::fs", "fs_err", "std::process", "std::env", "::now()"]);
    impure.retain(|path| path.starts_with("domain/") || path.contains("/rules/"));
    assert_eq!(impure, [""; 0]);
}

#[test]
fn only_the_code_that_takes_a_proven_review_stores_one() {
    assert_eq!(
        files_with(&["SectionReview {"]),
        ["command/review/record.rs", "domain/ledger/recording.rs"]
    );
}

#[test]
fn every_program_is_resolved_in_one_place() {
    let mut starters = files_with(&["Command::new("]);
    // That one is clap's `Command`.
    starters.retain(|path| path != "cli/launcher.rs");
    assert_eq!(starters, ["sys/process.rs", "sys/process_tree.rs"]);
}
