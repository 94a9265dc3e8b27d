//! Finds the skills that have review criteria.
//!
//! A skill is a folder with a `SKILL.md`. They are looked for in:
//!
//! - the project's skill folders, such as `.claude/skills`, at the root and in each directory above
//!   a changed file;
//! - the user's own skill folders, such as `~/.agents/skills`;
//! - the claude plugins that are enabled for this repository.
//!
//! A change must not configure its own review. So a skill that git tracks is read from the base
//! revision, even if it is reached through a symlink in the user's own skill folder.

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
/// The skill folder that several agents share, in a project or in the home directory.
pub const SHARED_SKILLS: &str = ".agents/skills";
/// How many levels below a skill folder on disk are searched.
const SEARCH_DEPTH: usize = 4;
/// The most symlinks that are followed in a row inside the base revision.
const MOST_LINKS: usize = 4;

/// claude's settings files in a project. The later one overrides the earlier.
const CLAUDE_PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

/// The criteria of the skills that apply to a change of `paths`, and a note on each place that
/// could not be searched.
///
/// `names` chooses the skills: `None` means all, and the single name `none` means no skill. It is
/// an error if a named skill has no criteria.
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
        SkillSearch { repo, base, tree, names, denied, found: Vec::new(), problems: Vec::new() };
    let mut folders = vec![".copilot/skills", SHARED_SKILLS];
    folders.extend(Reviewer::clis().map(|reviewer| reviewer.profile().project_skills));
    let project = path::above(paths.iter().copied(), &folders);
    search.search_base(&project, MOST_LINKS)?;

    let mut on_disk =
        Vec::from_iter(project.iter().map(|folder| repo.root.join(folder.to_path_buf())));
    for reviewer in Reviewer::clis() {
        on_disk.extend(reviewer.profile().home_dir().map(|home| home.join("skills")));
    }
    on_disk.extend(std::env::home_dir().map(|home| home.join(SHARED_SKILLS)));
    on_disk.extend(plugin_skill_folders(repo, base, tree, &mut search.problems));
    for directory in on_disk {
        search.search_disk(&directory)?;
    }
    search.finish()
}

/// The state of one search for skills.
struct SkillSearch<'a> {
    repo: &'a Repo,
    base: &'a Oid,
    tree: &'a Oid,
    names: Option<&'a [String]>,
    denied: DeniedPlaces<'a>,
    found: Vec<Criterion>,
    /// A message for each skill that is denied, and for each place that could not be searched.
    problems: Vec<String>,
}

impl SkillSearch<'_> {
    /// Removes duplicates, and keeps only the named skills if there are names.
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

    /// Searches these paths of the base revision.
    fn search_base(&mut self, paths: &[RepoPath], links_left: usize) -> Result<()> {
        for (path, version) in self.repo.files(self.base, paths)? {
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

    /// Searches the target of a symlink of the base revision. A target outside the repository is
    /// searched on disk.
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
            Some(target) if links_left > 0 => self.search_base(&[target], links_left - 1)?,
            Some(_) => {}
            None => self.search_disk(&self.repo.root.join(target))?,
        }
        Ok(())
    }

    fn search_disk(&mut self, directory: &Path) -> Result<()> {
        if directory.symlink_metadata().is_err() {
            return Ok(());
        }
        for entry in WalkDir::new(directory).follow_links(true).max_depth(SEARCH_DEPTH) {
            match entry {
                Ok(entry) if entry.file_name() == SKILL_FILE && entry.file_type().is_file() => {
                    let rule = self.denied.on_disk(self.repo, entry.path());
                    self.add(entry.path(), self.trusted_bytes(entry.path()), rule)?;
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

    /// The bytes to use for a `SKILL.md` that was found on disk. If git tracks the file, they are
    /// the base's version. They are empty if the base lacks it, or if the change could have
    /// redirected the path.
    fn trusted_bytes(&self, file: &Path) -> Result<Vec<u8>> {
        let real = fs_err::canonicalize(file)?;
        let submodule = real
            .ancestors()
            .find(|part| self.relative(part).is_some() && part.join(".git").exists());
        let content = match (self.relative(&real), submodule.and_then(|part| self.relative(part))) {
            _ if self.is_behind_changed_link(file)? => None,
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

    /// Reads `file` from the commit that the base revision has for the submodule.
    fn in_submodule(&self, submodule: &RepoPath, file: &Path) -> Result<Option<Vec<u8>>> {
        let root = self.repo.root.join(submodule.to_os_string());
        let commit = self.repo.files(self.base, std::slice::from_ref(submodule))?.remove(submodule);
        match commit.zip(RepoPath::inside(file.strip_prefix(&root)?)) {
            Some((commit, path)) => Repo::open(&root)?.read_file(&commit.id, &path),
            None => Ok(None),
        }
    }

    /// `path` relative to the repository's root, if it lies below that.
    fn relative(&self, path: &Path) -> Option<RepoPath> {
        RepoPath::inside(path.strip_prefix(&self.repo.root).ok()?)
    }

    /// Whether the path goes through a symlink that the change adds or edits. The change decides
    /// where such a link leads, so it is not trusted. The base's own links are followed by
    /// `search_base`.
    fn is_behind_changed_link(&self, path: &Path) -> Result<bool> {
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

    /// Adds the criteria of the skill in `file`, unless `rule` denies it. If the skill cannot be
    /// read, the review fails, except where the user has chosen only other skills.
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
        match content.and_then(|content| decode_skill(&content, &skill)) {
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

/// Decodes a `SKILL.md`. If it does not mention review criteria, the result is empty, so that a bad
/// encoding in an unrelated skill cannot stop a review.
fn decode_skill(content: &[u8], skill: &str) -> Result<String> {
    // Comparing only the ASCII letters finds the heading in UTF-16 too.
    let letters = content.iter().filter(|byte| byte.is_ascii_alphabetic());
    let letters: Vec<u8> = letters.map(u8::to_ascii_lowercase).collect();
    if memchr::memmem::find(&letters, b"reviewcriteria").is_none() {
        return Ok(String::new());
    }
    files::read_text_from(content, skill)
}

/// The skill folders of the claude plugins that are enabled for this repository. A file that cannot
/// be read adds a message to `problems`.
fn plugin_skill_folders(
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
    settings
        .extend(CLAUDE_PROJECT_SETTINGS.map(|name| or_note(project_json(repo, base, tree, name))));
    let installed = or_note(json_on_disk(&home.join("plugins/installed_plugins.json")));

    let mut folders = Vec::new();
    for name in enabled_plugins(&settings) {
        let Some(root) = plugin_install_path(&installed["plugins"][name], repo) else { continue };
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

/// The names of the enabled plugins. Each of `settings` overrides the ones before it.
fn enabled_plugins(settings: &[Value]) -> Vec<&str> {
    let mut plugins = BTreeMap::new();
    for table in settings.iter().filter_map(|file| file["enabledPlugins"].as_object()) {
        plugins.extend(table);
    }
    plugins.retain(|_, value| **value == true);
    plugins.into_keys().map(String::as_str).collect()
}

/// Where a plugin is installed: for this project if it has such an install, and otherwise for all
/// projects.
fn plugin_install_path(installs: &Value, repo: &Repo) -> Option<PathBuf> {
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

/// Reads one of claude's project settings files. A tracked file is read from the base, since a
/// change must not configure its own review. An untracked one is read from disk.
fn project_json(repo: &Repo, base: &Oid, tree: &Oid, name: &str) -> Result<Value> {
    let on_disk = repo.root.join(name);
    match repo.read_file(base, &name.into())? {
        Some(bytes) => parse_json(&files::read_text_from(bytes.as_slice(), name)?, name),
        None if on_disk.exists() && !repo.is_tracked(tree, &name.into())? => json_on_disk(&on_disk),
        None => Ok(Value::Null),
    }
}

fn json_on_disk(file: &Path) -> Result<Value> {
    if !file.exists() {
        return Ok(Value::Null);
    }
    parse_json(&files::read_text(file, "claude's file")?, &file.display().to_string())
}

fn parse_json(text: &str, name: &str) -> Result<Value> {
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
                prop_assert_eq!(&decode_skill(bytes, "skill").unwrap(), &text);
            }
        }
    }
}
