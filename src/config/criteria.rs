//! Finding the skills that declare review criteria.
//!
//! A change never configures its own review, so whatever git tracks is read from the base
//! revision, even when a symlink in the user's own skills leads to it.
//!
//! The skill folders of the Claude plugins that are enabled for a repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use super::denied_places::DeniedPlaces;
use super::guidance::{Criterion, criteria_section};
use crate::base::error::{Context, Failure, Result, refuse};
use crate::base::path::{self, RepoPath};
use crate::change::Oid;
use crate::change::deny_rules::DenyRule;
use crate::git::Repo;
use crate::reviewer::registry::Reviewer;
use crate::sys::{files, own_secrets};

const SKILL_FILE: &str = "SKILL.md";
pub const SHARED_SKILLS: &str = ".agents/skills";
const DEEPEST: usize = 4;
/// Symlinks followed in a row inside the base revision.
const MOST_LINKS: usize = 4;

/// The criteria of the skills that apply to `paths`, and a note on each place that could not be
/// searched. `names` picks some; `None` is all, and `none` none.
pub(super) fn collect(
    repo: &Repo,
    base: &Oid,
    tree: &Oid,
    paths: &[&RepoPath],
    names: Option<&[String]>,
    denied: DeniedPlaces<'_>,
) -> Result<(Vec<Criterion>, Vec<String>)> {
    if names.is_some_and(|names| names.is_empty() || names == ["none"]) {
        return Ok(Default::default());
    }
    let mut search =
        Search { repo, base, tree, names, denied, found: Vec::new(), problems: Vec::new() };
    let mut folders = vec![".copilot/skills", SHARED_SKILLS];
    folders.extend(Reviewer::clis().map(|reviewer| reviewer.profile().project_skills));
    let project = path::above(paths.iter().copied(), &folders);
    search.in_base(&project, MOST_LINKS)?;

    let mut on_disk =
        Vec::from_iter(project.iter().map(|folder| repo.root.join(folder.to_path_buf())));
    for reviewer in Reviewer::clis() {
        on_disk.extend(reviewer.profile().home_dir().map(|home| home.join("skills")));
    }
    on_disk.extend(std::env::home_dir().map(|home| home.join(SHARED_SKILLS)));
    on_disk.extend(skill_folders(repo, base, tree, &mut search.problems));
    for directory in on_disk {
        search.on_disk(&directory)?;
    }
    search.finish()
}

struct Search<'a> {
    repo: &'a Repo,
    base: &'a Oid,
    tree: &'a Oid,
    names: Option<&'a [String]>,
    denied: DeniedPlaces<'a>,
    found: Vec<Criterion>,
    /// Places that may hold a skill, and cannot be searched.
    problems: Vec<String>,
}

impl Search<'_> {
    fn finish(self) -> Result<(Vec<Criterion>, Vec<String>)> {
        let Self { names, mut found, mut problems, .. } = self;
        found.sort();
        found.dedup();
        problems.sort();
        problems.dedup();
        let Some(names) = names else {
            let note = |problem| format!("criteria may be missing: {problem}");
            return Ok((found, problems.iter().map(note).collect()));
        };
        for name in names {
            if !found.iter().any(|criterion| criterion.name == *name) {
                let known = found.iter().map(|criterion| criterion.name.as_str()).chain(["none"]);
                let reason = format!("no skill named {name:?} has a `## Review Criteria` section");
                return Err(refuse(
                    [vec![reason], problems].concat().join("; "),
                    format!("choose from: {}", Vec::from_iter(known).join(", ")),
                ));
            }
        }
        found.retain(|criterion| names.contains(&criterion.name));
        Ok((found, Vec::new()))
    }

    fn in_base(&mut self, places: &[RepoPath], links_left: usize) -> Result<()> {
        for (path, version) in self.repo.files(self.base, places)? {
            let location = path.to_path_buf();
            let is_skill = path.file_name() == SKILL_FILE;
            if version.is_submodule() {
                if !self.repo.root.join(&location).join(".git").exists() {
                    self.problems.push(format!("the submodule {path} is not checked out"));
                }
            } else if version.is_regular() {
                if is_skill {
                    self.add(&location, self.repo.blob(&version.id), self.denied.of_file(&path))?;
                }
            } else {
                match self.repo.blob(&version.id) {
                    Ok(target) => self.follow_link(&path, &target, links_left)?,
                    Err(failure) => self.problems.push(format!("{path}: {failure}")),
                }
            }
        }
        Ok(())
    }

    /// Searches where a symlink of the base revision leads.
    fn follow_link(&mut self, link: &RepoPath, target: &[u8], links_left: usize) -> Result<()> {
        let location = link.to_path_buf();
        let target = location.with_file_name("").join(&*String::from_utf8_lossy(target));
        match RepoPath::inside(&target) {
            Some(_) if link.file_name() == SKILL_FILE => {
                let rule = self.denied.of_link(self.repo, self.base, link)?;
                match self.repo.linked_file(self.base, link) {
                    Ok(content) => self.add(&location, Ok(content), rule)?,
                    Err(failure) => self.problems.push(format!("{link}: {failure}")),
                }
            }
            Some(target) if links_left > 0 => self.in_base(&[target], links_left - 1)?,
            Some(_) => {}
            None => self.on_disk(&self.repo.root.join(target))?,
        }
        Ok(())
    }

    fn on_disk(&mut self, directory: &Path) -> Result<()> {
        if directory.symlink_metadata().is_err() {
            return Ok(());
        }
        for entry in WalkDir::new(directory).follow_links(true).max_depth(DEEPEST) {
            match entry {
                Ok(entry) if entry.file_name() == SKILL_FILE && entry.file_type().is_file() => {
                    let rule = self.denied.on_disk(self.repo, entry.path());
                    self.add(entry.path(), self.content_of(entry.path()), rule)?;
                }
                // Deeper down, a broken link is most likely among a skill's own files.
                Err(error) if error.depth() <= 1 || error.path().is_some_and(is_skill_file) => {
                    self.problems.push(error.to_string());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// A skill that was found on disk: as the base has it if git tracks it, and else as it is.
    fn content_of(&self, file: &Path) -> Result<Vec<u8>> {
        let real = fs_err::canonicalize(file)?;
        let submodule = real
            .ancestors()
            .find(|part| self.relative(part).is_some() && part.join(".git").exists());
        let content = match (self.relative(&real), submodule.and_then(|part| self.relative(part))) {
            _ if self.is_behind_tracked_link(file)? => None,
            (_, Some(submodule)) if self.repo.is_tracked(self.tree, &submodule)? => {
                self.in_submodule(&submodule, &real)?
            }
            (Some(path), _) if self.repo.is_tracked(self.tree, &path)? => {
                self.repo.read_file(self.base, &path)?
            }
            _ => Some(fs_err::read(&real)?),
        };
        Ok(content.unwrap_or_default())
    }

    /// The file at the commit that the base revision pins the submodule to.
    fn in_submodule(&self, submodule: &RepoPath, file: &Path) -> Result<Option<Vec<u8>>> {
        let root = self.repo.root.join(submodule.to_os_string());
        let pinned = self.repo.files(self.base, std::slice::from_ref(submodule))?.remove(submodule);
        match pinned.zip(RepoPath::inside(file.strip_prefix(&root)?)) {
            Some((pinned, path)) => Repo::open(&root)?.read_file(&pinned.id, &path),
            None => Ok(None),
        }
    }

    fn relative(&self, path: &Path) -> Option<RepoPath> {
        RepoPath::inside(path.strip_prefix(&self.repo.root).ok()?)
    }

    /// Whether the path goes through a symlink that the change adds or edits. The change decides
    /// where such a link leads; the base's own links are followed in `in_base`.
    fn is_behind_tracked_link(&self, path: &Path) -> Result<bool> {
        for link in
            path.ancestors().filter(|part| part.is_symlink()).filter_map(|part| self.relative(part))
        {
            if self.repo.is_tracked(self.tree, &link)?
                && self.repo.file_at(self.base, &link)? != self.repo.file_at(self.tree, &link)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the skill's criteria, unless a `rule` denies it. One that is wanted and cannot be read ends
    /// the review.
    fn add(
        &mut self,
        file: &Path,
        content: Result<Vec<u8>>,
        rule: Option<&DenyRule>,
    ) -> Result<()> {
        let name = file.parent().and_then(Path::file_name).unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        let is_named = self.names.is_some_and(|names| names.contains(&name));
        let skill = format!("skill {}", file.display());
        let content = content.with_context(|| format!("cannot read the {skill}"));
        match content.and_then(|content| markdown(&content, &skill)) {
            Ok(markdown) => {
                let criteria = criteria_section(&own_secrets::mask().text(&markdown), is_named);
                match (criteria, rule) {
                    (Some(_), Some(DenyRule { source, .. })) => {
                        self.problems.push(format!("{source} denies the skill {name}"));
                    }
                    (Some(text), None) => self.found.push(Criterion { name, text }),
                    (None, _) => {}
                }
                Ok(())
            }
            Err(failure) if failure.is_cancelled() => Err(failure),
            Err(failure) if is_named || self.names.is_none() => Err(refuse(
                failure.reason,
                "fix or fetch it, or choose the other skills with --criteria NAMES, or --criteria none",
            )),
            Err(_) => Ok(()),
        }
    }
}

fn is_skill_file(path: &Path) -> bool {
    path.ends_with(SKILL_FILE)
}

/// The skill as text. One without criteria is none of our business, however it was saved.
fn markdown(content: &[u8], skill: &str) -> Result<String> {
    let letters = content.iter().filter(|byte| byte.is_ascii_alphabetic());
    let letters: Vec<u8> = letters.map(u8::to_ascii_lowercase).collect();
    if memchr::memmem::find(&letters, b"reviewcriteria").is_none() {
        return Ok(String::new());
    }
    files::read_text_from(content, skill)
}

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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_skill_with_criteria_is_read_however_it_was_saved(
            text in "[aé🦆 \n]{0,6}\n## [Rr]eview[ \t]{1,2}(Criteria|CRITERIA)\n[aé🦆 \n]{0,6}",
            line_end in "\r?\n",
        ) {
            let saved = format!("\u{feff}{}", text.replace('\n', &line_end));
            let little = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes));
            let big = Vec::from_iter(saved.encode_utf16().flat_map(u16::to_be_bytes));
            for bytes in [saved.as_bytes(), &little, &big] {
                prop_assert_eq!(&markdown(bytes, "skill").unwrap(), &text);
            }
        }
    }
}
