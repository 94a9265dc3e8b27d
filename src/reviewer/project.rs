//! The user's checkout, as far as a CLI's own settings depend on it.
//!
//! Settings files in JSON, as people save them: with comments and trailing commas.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::base::error::{Result, refuse};
use crate::sys::files;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Project {
    /// Where the user's own CLI would run.
    pub root: PathBuf,
    /// Of those with one name, the weakest comes first.
    pub(super) files: Vec<ProjectFile>,
    /// The settings files on disk that the change itself has edited. Only their deny rules count.
    #[serde(default)]
    pub(super) edited: Vec<ProjectFile>,
    /// The main worktree, if `root` is a linked one.
    pub(super) main_root: Option<PathBuf>,
}

/// A settings file that the user's own CLI would load here. One that is not the user's own can take
/// something from a reviewer, and never give it anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ProjectFile {
    /// As a `Profile` lists it.
    pub(super) name: String,
    /// The directory of the checkout from which its relative paths start.
    pub directory: PathBuf,
    pub(super) origin: Origin,
    /// Git does not decide its content.
    pub is_own: bool,
}

/// A file on disk may hold a key, so only its path is passed on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Base(String),
    Disk(PathBuf),
}

impl ProjectFile {
    pub fn text(&self) -> Result<String> {
        match &self.origin {
            Origin::Base(text) => Ok(text.clone()),
            Origin::Disk(file) => files::read_text(file, "settings file"),
        }
    }

    pub fn path(&self) -> &Path {
        match &self.origin {
            Origin::Base(_) => Path::new(&self.name),
            Origin::Disk(file) => file,
        }
    }
}

impl Project {
    /// A directory in which no settings count.
    pub fn bare(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// The project with no settings files but those that the change has edited, if there are any.
    pub(super) fn as_edited(&self) -> Option<Self> {
        (!self.edited.is_empty())
            .then(|| Self { files: self.edited.clone(), ..Self::bare(&self.root) })
    }

    /// Leaves those files out, for a change that is somebody else's.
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

pub type JsonSettings = Map<String, Value>;

pub fn parse_json_settings(text: &str) -> Result<JsonSettings, String> {
    match jsonc_parser::parse_to_serde_value::<Option<JsonSettings>>(text, &Default::default()) {
        Ok(settings) => Ok(settings.unwrap_or_default()),
        // The message could quote a key.
        Err(error) => {
            Err(format!("line {}, column {}", error.line_display(), error.column_display()))
        }
    }
}

/// Empty if there is no such file. Going on without a broken one could send the review to another
/// provider than the user chose, or past a rule.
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

/// One settings file, and the directory from which its relative paths start.
pub struct SettingsLayer {
    pub settings: JsonSettings,
    pub file: PathBuf,
    pub directory: PathBuf,
}

/// The user's file, and the project's files of this name. One of the project's that is broken is
/// passed over, so that the change which mends it can be reviewed.
pub fn json_settings_layers(
    users: Option<PathBuf>,
    project: &Project,
    name: &str,
    owner: &str,
) -> Result<Vec<SettingsLayer>> {
    let mut layers = Vec::new();
    if let Some(file) = users {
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

/// Whether `hooks` names any.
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
