//! Keeping `$name` in a prompt from loading a skill.
//!
//! codex adds the body of each skill that a prompt mentions, even when skills are not listed and
//! the repository is untrusted. A prompt quotes the change, so a change can arrange for that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::PROFILE;
use super::config::quoted;
use crate::change::prompt_diff::before_diff;
use crate::reviewer::call::Call;

const PROJECT_FOLDERS: [&str; 2] = [".agents/skills", ".codex/skills"];
/// Deeper than codex looks for a SKILL.md.
const DEEPEST: usize = 8;
/// The setting is one argument, and Linux limits that to 128 KiB.
const NAME_BYTES: usize = 60_000;

/// The setting that switches off the repository's skills, and for our own prompt every skill that
/// it mentions.
pub fn disable(call: &Call<'_>) -> Option<String> {
    if !call.prompt.contains('$') {
        return None;
    }
    let mut folders = project_folders(call.cwd);
    let mut entries = Vec::new();
    if call.is_our_prompt || before_diff(call.prompt).is_some() {
        let (named, is_complete) = by_name(call.prompt);
        entries = named;
        // `[$any](path)` finds a skill by its path, whatever its name.
        if !is_complete || call.prompt.contains("[$") && call.prompt.contains("SKILL.md") {
            folders.extend(user_folders());
        }
    }
    for skill in folders.into_iter().flat_map(skills_in) {
        entries.push(format!("{{path={},enabled=false}}", quoted(&skill.to_string_lossy())));
    }
    (!entries.is_empty()).then(|| format!("skills.config=[{}]", entries.join(",")))
}

/// An entry for each `$name`, and whether all had room. A name reaches a skill wherever it lies,
/// also one that codex unpacks as it starts. Those are lowercase words, so such names go first.
fn by_name(prompt: &str) -> (Vec<String>, bool) {
    let mut names = BTreeSet::new();
    for after_sign in prompt.split('$').skip(1) {
        let is_part = |c: char| c.is_ascii_alphanumeric() || "_-:".contains(c);
        let name = after_sign.split(|c| !is_part(c)).next().unwrap_or_default();
        // In `$name: text` the colon ends the name, and in `$plugin:name` it does not.
        names.extend([name, name.split(':').next().unwrap_or_default()]);
    }
    names.remove("");
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| !name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    let mut entries = Vec::new();
    let mut bytes = 0;
    for name in names {
        let entry = format!("{{name=\"{name}\",enabled=false}}");
        bytes += entry.len();
        if bytes > NAME_BYTES {
            return (entries, false);
        }
        entries.push(entry);
    }
    (entries, true)
}

fn project_folders(cwd: &Path) -> Vec<PathBuf> {
    let above_root = cwd.ancestors().position(|directory| directory.join(".git").exists());
    let directories = cwd.ancestors().take(above_root.unwrap_or(0) + 1);
    directories.flat_map(|directory| PROJECT_FOLDERS.map(|folder| directory.join(folder))).collect()
}

fn user_folders() -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::from("/etc/codex/skills")];
    folders.extend(PROFILE.home_dir().map(|home| home.join("skills")));
    folders.extend(std::env::home_dir().map(|home| home.join(".agents/skills")));
    folders
}

fn skills_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let entries = WalkDir::new(folder).follow_links(true).max_depth(DEEPEST).into_iter();
    let skills =
        entries.flatten().filter(|entry| entry.file_name().eq_ignore_ascii_case("SKILL.md"));
    skills.map(walkdir::DirEntry::into_path)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn each_mention_is_switched_off_and_no_text_adds_a_setting(
            mentions in prop::collection::vec(("[a-zA-Z0-9_-]{1,6}(:[a-z]{1,3})?", r#"["\\ \né}$]["\\,=}\]a]{0,5}"#), 0..6),
        ) {
            let prompt = String::from_iter(mentions.iter().map(|(name, after)| format!("${name}{after}")));
            let (entries, is_complete) = by_name(&prompt);
            let settings: toml::Table = format!("config = [{}]", entries.join(",")).parse().unwrap();
            let mut names = Vec::new();
            for entry in settings["config"].as_array().unwrap() {
                prop_assert_eq!(entry["enabled"].as_bool(), Some(false));
                names.push(entry["name"].as_str().unwrap());
            }
            prop_assert!(is_complete && mentions.iter().all(|(name, _)| names.contains(&name.as_str())));
        }
    }
}
