//! The skill folders of the Claude plugins that are enabled for a repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::error::{Context, Failure, Result};
use crate::change::Oid;
use crate::git::Repo;
use crate::reviewer::registry::Reviewer;
use crate::sys::files;

/// The later one decides.
const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

/// The folders. What cannot be read goes into `problems`.
pub fn skill_folders(
    repo: &Repo,
    base: &Oid,
    tree: &Oid,
    problems: &mut Vec<String>,
) -> Vec<PathBuf> {
    let home = Reviewer::named("claude").and_then(|claude| claude.profile().home_dir());
    let Some(home) = home.filter(|home| home.join("plugins").exists()) else { return Vec::new() };
    let mut or_note = |json: Result<Value>| {
        json.unwrap_or_else(|failure| {
            problems.push(failure.reason);
            Value::Null
        })
    };
    let mut settings = vec![or_note(json_on_disk(&home.join("settings.json")))];
    settings.extend(PROJECT_SETTINGS.map(|name| or_note(project_json(repo, base, tree, name))));
    let installed = or_note(json_on_disk(&home.join("plugins/installed_plugins.json")));

    let mut folders = Vec::new();
    for name in enabled(&settings) {
        let Some(root) = install_path(&installed["plugins"][name], repo) else { continue };
        if !root.exists() {
            or_note(Err(Failure::system(format!(
                "the plugin {name} is not at {}",
                root.display()
            ))));
        }
        let manifest = or_note(json_on_disk(&root.join(".claude-plugin/plugin.json")));
        let named = one_or_many(&manifest["skills"]).iter().filter_map(Value::as_str);
        folders.extend(named.chain(["skills"]).map(|folder| root.join(folder)));
    }
    folders
}

fn enabled(settings: &[Value]) -> Vec<&str> {
    let mut plugins = BTreeMap::new();
    for table in settings.iter().filter_map(|file| file["enabledPlugins"].as_object()) {
        plugins.extend(table);
    }
    plugins.retain(|_, value| **value == true);
    plugins.into_keys().map(String::as_str).collect()
}

/// The install for this project, or else the one for all projects.
fn install_path(installs: &Value, repo: &Repo) -> Option<PathBuf> {
    let installs = one_or_many(installs);
    let is_for_this_project = |install: &&Value| {
        let project =
            install["projectPath"].as_str().and_then(|path| fs_err::canonicalize(path).ok());
        project.is_some_and(|project| {
            project == repo.root || Some(&*project) == repo.common_dir.parent()
        })
    };
    let for_all = || installs.iter().find(|install| install["projectPath"].is_null());
    let install = installs.iter().find(is_for_this_project).or_else(for_all)?;
    install["installPath"].as_str().map(PathBuf::from)
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A tracked file as the base has it, since a change never configures its own review.
fn project_json(repo: &Repo, base: &Oid, tree: &Oid, name: &str) -> Result<Value> {
    let on_disk = repo.root.join(name);
    match repo.read_file(base, &name.into())? {
        Some(bytes) => parse(&files::read_text_from(bytes.as_slice(), name)?, name),
        None if on_disk.exists() && !repo.is_tracked(tree, &name.into())? => json_on_disk(&on_disk),
        None => Ok(Value::Null),
    }
}

fn json_on_disk(file: &Path) -> Result<Value> {
    if !file.exists() {
        return Ok(Value::Null);
    }
    parse(&files::read_text(file, "claude's file")?, &file.display().to_string())
}

fn parse(text: &str, name: &str) -> Result<Value> {
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_str(text).with_context(|| format!("{name} is not JSON"))
}
