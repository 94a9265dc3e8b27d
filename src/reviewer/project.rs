//! The settings files that the reviewers' CLIs have in the user's checkout, and how to read the
//! ones that are in JSON.
//!
//! A review starts its CLI in an empty folder, where the CLI finds no settings of the project. But
//! some of those settings must still apply: the deny rules, and a provider that the user has chosen
//! in an untracked file. So a [`Project`] lists the files, and each adapter takes from them what it
//! needs. `project_files` finds them.
//!
//! Only a file that is the user's own may give a reviewer anything, such as a provider or a key
//! helper. A file that git supplies could come from the change under review, so it can only
//! restrict the reviewer.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::error::{Result, refuse};
use crate::sys::files;

/// The user's checkout, with the settings files that the CLIs would load there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Project {
    /// The directory in which the user would run the CLI themselves.
    pub root: PathBuf,
    /// Among files of the same name, a later one takes precedence over an earlier one.
    pub(super) files: Vec<ProjectFile>,
    /// The settings files on disk that the change itself has edited. Only their deny rules count.
    #[serde(default)]
    pub(super) edited: Vec<ProjectFile>,
    /// The main worktree, if `root` is a linked one.
    pub(super) main_root: Option<PathBuf>,
}

impl Project {
    /// A project with no settings files.
    pub fn bare(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// The project with only the settings files that the change has edited. `None` if there are
    /// none.
    pub(super) fn as_edited(&self) -> Option<Self> {
        (!self.edited.is_empty())
            .then(|| Self { files: self.edited.clone(), ..Self::bare(&self.root) })
    }

    /// Drops the settings files that the change has edited, for a change that is somebody else's.
    pub fn without_edited(self) -> Self {
        Self { edited: Vec::new(), ..self }
    }

    pub fn has_own_settings(&self) -> bool {
        self.files.iter().any(|file| file.is_own)
    }

    pub(super) fn files_named<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = &'a ProjectFile> {
        self.files.iter().filter(move |file| file.name == name)
    }
}

/// A settings file that a CLI would load if the user ran it in the checkout.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ProjectFile {
    /// The file's name as `Profile::project_settings` lists it.
    pub(super) name: String,
    /// The directory of the checkout from which its relative paths start.
    pub directory: PathBuf,
    pub(super) origin: Origin,
    /// Whether the file is the user's own: neither tracked by git nor part of the change.
    pub is_own: bool,
}

/// Where the text of a settings file comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Origin {
    /// The text that the file has in the base.
    Base(String),
    /// A file on disk. It may hold an API key, so only its path is passed on to the monitor.
    Disk(PathBuf),
}

impl ProjectFile {
    pub fn text(&self) -> Result<String> {
        match &self.origin {
            Origin::Base(text) => Ok(text.clone()),
            Origin::Disk(file) => files::read_text(file, "settings file"),
        }
    }

    /// The path on disk, or for a file of the base its name in the repository.
    pub fn path(&self) -> &Path {
        match &self.origin {
            Origin::Base(_) => Path::new(&self.name),
            Origin::Disk(file) => file,
        }
    }
}

pub type JsonSettings = Map<String, Value>;

/// One settings file, and the directory from which its relative paths start.
pub struct SettingsLayer {
    pub settings: JsonSettings,
    pub file: PathBuf,
    pub directory: PathBuf,
}

/// Parses JSON as people save it, with comments and trailing commas. An error gives only the line
/// and column.
pub fn parse_json_settings(text: &str) -> Result<JsonSettings, String> {
    match jsonc_parser::parse_to_serde_value::<Option<JsonSettings>>(text, &Default::default()) {
        Ok(settings) => Ok(settings.unwrap_or_default()),
        // The parser's own message could quote an API key.
        Err(error) => {
            Err(format!("line {}, column {}", error.line_display(), error.column_display()))
        }
    }
}

/// Reads a settings file of the CLI named `owner`. A missing file counts as empty.
///
/// A broken file is an error. Going on without it could send the review to another provider than
/// the user chose, or ignore a deny rule.
pub fn read_json_settings(file: &Path, owner: &str) -> Result<JsonSettings> {
    if !file.exists() {
        return Ok(JsonSettings::new());
    }
    parse_json_settings(&files::read_text(file, &format!("{owner}'s settings file"))?).map_err(
        |place| {
            refuse(
                format!("{} is not a JSON object ({place})", file.display()),
                format!("fix the file; it may contain {owner}'s login or rules"),
            )
        },
    )
}

/// Reads the user's settings file, and then the project's files of this `name`. A broken file of
/// the project counts as empty, so that the change which fixes it can be reviewed.
pub fn json_settings_layers(
    users_file: Option<PathBuf>,
    project: &Project,
    name: &str,
    owner: &str,
) -> Result<Vec<SettingsLayer>> {
    let mut layers = Vec::new();
    if let Some(file) = users_file {
        let settings = read_json_settings(&file, owner)?;
        layers.push(SettingsLayer { settings, file, directory: project.root.clone() });
    }
    for found in project.files_named(name) {
        let settings = parse_json_settings(&found.text()?).unwrap_or_default();
        let (file, directory) = (found.path().to_owned(), found.directory.clone());
        layers.push(SettingsLayer { settings, file, directory });
    }
    Ok(layers)
}

/// The JSON files of a directory, in the order of their names.
pub fn json_files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut files = Vec::from_iter(entries.map(|entry| entry.path()));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    files
}

/// Whether the settings define at least one hook.
pub fn has_hooks(settings: &JsonSettings) -> bool {
    let events = settings.get("hooks").and_then(Value::as_object);
    events.is_some_and(|events| events.values().any(|hooks| hooks.get(0).is_some()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::base::text;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn comments_change_no_setting_and_a_cut_file_is_an_error_that_quotes_nothing(
            fields in prop::collection::btree_map("[a-z]{1,4}", r#"(//|/\*|\*/|,|\}|"|\\|\PC){0,6}"#, 0..4),
            gap in r"( |\n|/\* \} \*/|// ,\n){0,2}",
            cut: Index,
        ) {
            let settings = JsonSettings::from_iter(fields.into_iter().map(|(key, text)| (key, text.into())));
            let written = settings.iter().map(|(key, value)| format!("\"{key}\":{gap}{value},{gap}"));
            let text = format!("{{{gap}{}}}", String::from_iter(written));
            prop_assert_eq!(parse_json_settings(&text), Ok(settings));
            let start = text::first_bytes(&text, 1 + cut.index(text.len() - 1));
            let place = parse_json_settings(start).unwrap_err();
            prop_assert_eq!(place.replace(char::is_numeric, ""), "line , column ");
        }
    }
}
