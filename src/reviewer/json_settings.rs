//! Settings files in JSON, as people save them: with comments and trailing commas.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::project::Project;
use crate::base::error::{Result, refuse};
use crate::sys::files;

pub type JsonSettings = Map<String, Value>;

pub fn parse(text: &str) -> Result<JsonSettings, String> {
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
pub fn read(file: &Path, owner: &str) -> Result<JsonSettings> {
    if !file.exists() {
        return Ok(JsonSettings::new());
    }
    parse(&files::read_text(file, &format!("{owner}'s settings file"))?).map_err(|place| {
        refuse(
            format!("{} is not a JSON object ({place})", file.display()),
            format!("mend the file; it may hold {owner}'s login or rules"),
        )
    })
}

/// One settings file, and the directory from which its relative paths start.
pub struct SettingsLayer {
    pub settings: JsonSettings,
    pub file: PathBuf,
    pub directory: PathBuf,
}

/// The user's file, and the project's files of this name. One of the project's that is broken is
/// passed over, so that the change which mends it can be reviewed.
pub fn layers(
    users: Option<PathBuf>,
    project: &Project,
    name: &str,
    owner: &str,
) -> Result<Vec<SettingsLayer>> {
    let mut layers = Vec::new();
    if let Some(file) = users {
        let settings = read(&file, owner)?;
        layers.push(SettingsLayer { settings, file, directory: project.root.clone() });
    }
    for found in project.files_named(name) {
        let settings = parse(&found.text()?).unwrap_or_default();
        let (file, directory) = (found.path().to_owned(), found.directory.clone());
        layers.push(SettingsLayer { settings, file, directory });
    }
    Ok(layers)
}

/// The JSON files of a directory, in the order of their names.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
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
            prop_assert_eq!(parse(&text), Ok(settings));
            let start = text::first_bytes(&text, 1 + cut.index(text.len() - 1));
            let place = parse(start).unwrap_err();
            prop_assert_eq!(place.replace(char::is_numeric, ""), "line , column ");
        }
    }
}
