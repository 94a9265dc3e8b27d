//! Keeps a change from choosing its own reviewer through a version manager's shim.
//!
//! With mise, asdf or Volta, the `claude` on `PATH` is a shim: a small program that picks the real
//! one by the files in its working directory. That causes two problems.
//!
//! - A review does not start its CLI in the checkout. In a snapshot, mise refuses to run because it
//!   trusts settings by their path, and the user's untracked settings are missing there. So
//!   [`resolve`] asks mise in the checkout, and restarts rubber-duck with the real programs on
//!   `PATH`. It refuses if the change edits a file that mise reads.
//! - Any other shim is left to run. But it must not start among the files of a change that edits,
//!   say, `.tool-versions`. [`check_start_among_files`] refuses that.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::registry::Reviewer;
use super::stream::cause;
use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::path::RepoPath;
use crate::git::Repo;
use crate::sys::{files, process};

/// How long `mise env` may take.
const MISE_DEADLINE: Duration = Duration::from_secs(60);
/// The settings files that mise looks for in each directory.
const MISE_CONFIGS: &[&str] = &[
    "mise.toml",
    ".mise.toml",
    "mise.local.toml",
    ".mise.local.toml",
    "mise/config.toml",
    ".mise/config.toml",
    ".config/mise.toml",
    ".config/mise/config.toml",
];

/// asdf, nodenv and proto choose the program by these. Volta also looks into `node_modules`.
const VERSION_FILES: &[&str] = &[".tool-versions", ".node-version", ".nvmrc", ".prototools"];

/// If a shim of mise would start a reviewer, replaces this process by the same command, with the
/// variables that mise would set here and a `PATH` that leads to the real programs. Otherwise it
/// does nothing. `changed` lists the files that the change edits in the checkout.
pub fn resolve(changed: impl FnOnce(&Repo) -> Result<Vec<RepoPath>>) -> Result<()> {
    let mut programs = Vec::from_iter(Reviewer::all().filter_map(|one| process::find(one.name())));
    // A CLI that npm installed is a node script, and `node` may be the shim.
    if programs.iter().any(|program| is_node_script(program)) {
        programs.extend(process::find("node"));
    }
    let Some(mise) = programs.iter().find_map(|program| mise_behind(program)) else {
        return Ok(());
    };
    let checkout = Repo::find(Path::new("."))?;
    if let Some(checkout) = &checkout {
        refuse_edited_settings(&changed(checkout)?)?;
    }
    let mut variables = mise_environment(&mise)?;
    let inherited = process::search_path();
    let is_wanted = |directory: &PathBuf| {
        let is_shims = ["node"]
            .into_iter()
            .chain(Reviewer::all().map(Reviewer::name))
            .any(|name| mise_behind(&directory.join(name)).is_some());
        // mise may add a directory of the checkout, in which the change could put a fake reviewer.
        let is_added_in_checkout =
            checkout.as_ref().is_some_and(|repo| directory.starts_with(&repo.root))
                && !std::env::split_paths(&inherited).any(|own| own == *directory);
        !is_shims && !is_added_in_checkout
    };
    let path = variables.remove("PATH").unwrap_or(inherited.clone());
    variables.insert(
        "PATH".into(),
        std::env::join_paths(std::env::split_paths(&path).filter(is_wanted))?,
    );
    process::restart_with(variables)
}

/// Checks a program that has to start among the reviewed files. This fails if the program or its
/// `node` is a shim, and the change edits a file by which the shim chooses. For example,
/// `nodejs path:tools` in `.tool-versions` would start `tools/bin/claude`.
pub fn check_start_among_files(
    program: &Path,
    changed: impl FnOnce() -> Result<Vec<RepoPath>>,
) -> Result<()> {
    let node = process::find("node").filter(|_| is_node_script(program));
    let Some(shim) = node.as_deref().into_iter().chain([program]).find(|one| is_shim(one)) else {
        return Ok(());
    };
    let chooses = |path: &RepoPath| {
        let mut names = path.as_str().split('/').map(str::to_lowercase);
        names.any(|name| name == "node_modules" || VERSION_FILES.contains(&name.as_str()))
    };
    let Some(path) = changed()?.into_iter().find(chooses) else { return Ok(()) };
    let reason = format!(
        "{} is a version manager's shim, and the change edits {path}, which could choose the program that it starts",
        shim.display()
    );
    Err(Failure::new(FailureKind::Policy, reason)
        .with_hint("put the real program first on PATH, or use a plain `rubber-duck review`"))
}

fn is_shim(program: &Path) -> bool {
    program.parent().is_some_and(|directory| directory.ends_with("shims"))
        || program.canonicalize().is_ok_and(|real| real.ends_with("volta-shim"))
}

/// The mise executable, if `program` is a link to it, as each of its shims is.
fn mise_behind(program: &Path) -> Option<PathBuf> {
    program.canonicalize().ok().filter(|real| real.file_name().is_some_and(|name| name == "mise"))
}

fn is_node_script(program: &Path) -> bool {
    const START: &[u8] = b"#!/usr/bin/env node";
    let mut start = [0; START.len()];
    files::open_regular(program).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == START
}

/// The variables that mise sets in the current directory.
fn mise_environment(mise: &Path) -> Result<BTreeMap<String, OsString>> {
    let output = process::run(process::command(mise).args(["env", "--json"]), b"", MISE_DEADLINE)?;
    let Ok(variables) = serde_json::from_slice::<BTreeMap<String, String>>(&output.stdout) else {
        let words = cause::last_words(&output.stderr_text()).unwrap_or_default();
        return Err(refuse(
            format!("a reviewer starts through a shim of mise, which fails here: {words}"),
            "run `mise env` to see why; `mise trust` accepts this directory's settings",
        ));
    };
    Ok(variables.into_iter().map(|(name, value)| (name, value.into())).collect())
}

/// Fails if the change edits a file that mise reads.
fn refuse_edited_settings(changed: &[RepoPath]) -> Result<()> {
    let cwd = std::env::current_dir()?;
    let configs =
        cwd.ancestors().flat_map(|directory| MISE_CONFIGS.iter().map(|name| directory.join(name)));
    let text =
        Vec::from_iter(configs.filter_map(|file| std::fs::read_to_string(file).ok())).join("\n");
    let Some(path) = changed.iter().find(|path| configures_mise(path, &text)) else {
        return Ok(());
    };
    Err(refuse(
        format!(
            "a reviewer starts through a shim of mise, and the change edits {path}, which could choose it or its provider"
        ),
        "if you trust that edit, put `mise exec --` before this command",
    ))
}

/// Whether mise reads the file, either because of its name or because mise's settings load
/// variables from it. `configs` is the text of those settings.
fn configures_mise(path: &RepoPath, configs: &str) -> bool {
    let name = path.file_name().to_lowercase();
    let is_in_mise = |part: &str| part.trim_start_matches('.').split('.').next() == Some("mise");
    let mut lines = configs.lines().filter(|line| line.contains("file") || line.contains("source"));
    name == ".tool-versions"
        || name.ends_with(".toml") && path.as_str().to_lowercase().split('/').any(is_in_mise)
        || lines.any(|line| line.split(['"', '\'', '/']).any(|word| word == path.file_name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mise_reads_its_own_files_and_those_that_they_load() {
        let configs = "[env]\n_.source = './scripts/env.sh'\n[tasks.a]\nrun = 'build.sh'";
        let reads = |path: &str| configures_mise(&path.into(), configs);
        let own = ["mise.toml", "a/.mise.ci.toml", ".config/mise/conf.d/a.toml", ".tool-versions"];
        assert!(own.into_iter().chain(["scripts/env.sh"]).all(reads));
        assert!(!["promise.toml", "docs/mise.md", "build.sh", "Cargo.toml"].into_iter().any(reads));
    }
}
