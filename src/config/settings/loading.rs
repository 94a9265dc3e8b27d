//! Reads each source of settings as a TOML table, checks that it has only the settings that it may
//! have, and merges the tables.
//!
//! The repository's file is trusted less than the user's. Anyone can write one, so it must not be
//! able to loosen the confinement, or to choose where code and API keys are sent.
//!
//! The constructors differ in which version of the repository's file they use:
//!
//! - `load` is for a review. It uses the base's file, or an untracked one on disk.
//! - `committed` and `of_head` are for the gate. They use only a committed file.
//! - `of_tip` is for receipts. It uses only a committed file, and none of the user's settings.
//! - `of_user` uses no file of the repository.

use super::Settings;
use crate::base::error::{Context, Result, misuse, refuse};
use crate::base::text;
use crate::change::Oid;
use crate::change::skip::SETTINGS_FILE;
use crate::finding::matching::FailOn;
use crate::git::Repo;
use crate::reviewer::registry::Reviewer;
use crate::sys::files;

/// The variable that contains user settings as TOML, which override those of the user's file. It is
/// meant for CI, which has no such file.
const SETTINGS_VARIABLE: &str = "RUBBER_DUCK_SETTINGS";

/// The settings that a repository's file may contain. Any other is an error there, so that a
/// repository which you have merely cloned cannot loosen the confinement.
const REPOSITORY_KEYS: &[&str] = &[
    "reviewer",
    "model",
    "effort",
    "jobs",
    "stall",
    "max_rounds",
    "criteria",
    "format",
    "in_place",
    "allow_command",
    "language",
    "section_kb",
    "context_tokens",
    "max_calls",
    "exclude",
    "base",
    "allow_waive",
    "fail_on",
    "signers",
    "double_check.checked_label",
    "double_check.needs_work_label",
    "double_check.marker_prefix",
    "double_check.trusted_logins",
    "double_check.checks",
    "double_check.fixer",
];

/// The settings that are ignored with a note in a repository's file, instead of being an error.
/// Only the user may choose them, since each lets a CLI use its own tools.
const IGNORED_IN_REPOSITORY: &[&str] = &["in_place", "allow_command"];

/// The settings that are ignored in a repository's file until it is committed. The gate reads only
/// committed files, and the review must agree with it.
const COMMITTED_KEYS: &[&str] = &["exclude", "base", "allow_waive", "fail_on", "signers"];

/// The settings that the user's own file may not contain, since the whole team must agree on them.
const REPOSITORY_ONLY_KEYS: &[&str] = &["exclude", "signers"];

impl Settings {
    /// The user's settings alone.
    pub fn of_user() -> Result<Self> {
        Self::from_tables(user_table()?, toml::Table::new())
    }

    /// Registers the reviewers that the user's settings define, so that this process can find them
    /// by name.
    pub fn define_reviewers() -> Result<()> {
        let mut table = user_table()?;
        table.retain(|key, _| key == "reviewers");
        Reviewer::define(table.try_into::<Self>()?.adapters().map_err(misuse)?);
        Ok(())
    }

    /// The settings for a review of the change from `base` to `tree`.
    ///
    /// A change must not configure its own review, so the repository's file is read from `base`.
    /// The file on disk is used only if it is in neither `base`, `tree` nor the index, and then
    /// without the `COMMITTED_KEYS`.
    pub fn load(repo: &Repo, base: &Oid, tree: &Oid) -> Result<Self> {
        let on_disk = repo.root.join(SETTINGS_FILE);
        let committed = repo
            .read_file(base, &SETTINGS_FILE.into())
            .with_context(|| format!("cannot read the base's {SETTINGS_FILE}"))?;
        let text = match &committed {
            Some(bytes) => files::read_text_from(bytes.as_slice(), SETTINGS_FILE),
            None if on_disk.exists() && !repo.is_tracked(tree, &SETTINGS_FILE.into())? => {
                files::read_text(&on_disk, "settings file")
            }
            None => Ok(String::new()),
        };
        let repository = text.and_then(|text| repository_table(&text));
        // An invalid file in the base is ignored if this change replaces it. Otherwise the change
        // that fixes the file could never be reviewed.
        if repository.is_err()
            && committed.is_some()
            && repo.file_at(tree, &SETTINGS_FILE.into())? != committed
        {
            let note = format!(
                "the base's {SETTINGS_FILE} is invalid and this change replaces it, so neither applies"
            );
            return Ok(Self { note: Some(note), ..Self::of_user()? });
        }
        let mut repository = repository?;
        let mut notes = Vec::from_iter(remove_ignored_keys(&mut repository));
        if committed.is_none() {
            notes.extend(remove_committed_keys(&mut repository));
        }
        let note = (!notes.is_empty()).then(|| notes.join("; "));
        Ok(Self { note, ..Self::from_tables(user_table()?, repository)? })
    }

    /// The user's settings, overridden by the file that is committed in `revision`. Use this for
    /// anything that an uncommitted file must not decide. If the repository's file is invalid, the
    /// gate's settings are the strictest possible.
    pub fn committed(repo: &Repo, revision: Option<&Oid>) -> Result<Self> {
        let file = revision.map(|revision| repo.read_file(revision, &SETTINGS_FILE.into()));
        Self::with_committed_file(&file.transpose()?.flatten().unwrap_or_default())
    }

    /// Like `committed` for HEAD, but it saves the git command that would resolve HEAD.
    pub fn of_head(repo: &Repo) -> Result<Self> {
        let file = repo.resolve(&format!("HEAD:{SETTINGS_FILE}"))?.map(|id| repo.blob(&id));
        Self::with_committed_file(&file.transpose()?.unwrap_or_default())
    }

    fn with_committed_file(bytes: &[u8]) -> Result<Self> {
        match committed_table(bytes) {
            Ok(table) => Self::from_tables(user_table()?, table),
            Err(_) => Ok(Self::of_user()?.strictest()),
        }
    }

    /// The settings that are committed in `tip`, without any of the user's, so that every clone
    /// gets the same result. If the file is invalid, the gate's settings are the strictest
    /// possible, and `note` says why.
    pub fn of_tip(repo: &Repo, tip: &Oid) -> Result<Self> {
        match committed_table(&repo.read_file(tip, &SETTINGS_FILE.into())?.unwrap_or_default()) {
            Ok(table) => Ok(table.try_into()?),
            Err(failure) => Ok(Self { note: Some(failure.reason), ..Self::default() }.strictest()),
        }
    }

    fn strictest(self) -> Self {
        Self { allow_waive: Some(false), fail_on: FailOn::Any, ..self }
    }

    fn from_tables(user: toml::Table, mut repository: toml::Table) -> Result<Self> {
        remove_ignored_keys(&mut repository);
        Ok(overlaid(user, repository).try_into()?)
    }
}

/// Merges two tables, with `upper` overriding `lower`. A table in both, such as `[double_check]`,
/// is merged key by key.
fn overlaid(mut lower: toml::Table, upper: toml::Table) -> toml::Table {
    // A model belongs to one reviewer, so it is dropped if `upper` names another reviewer.
    if upper.get("reviewer").zip(lower.get("reviewer")).is_some_and(|(new, old)| new != old) {
        lower.remove("model");
    }
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => old.extend(new),
            (_, value) => drop(lower.insert(key, value)),
        }
    }
    lower
}

/// Removes the `COMMITTED_KEYS`, and returns a note for the user if there were any.
fn remove_committed_keys(table: &mut toml::Table) -> Option<String> {
    let first = COMMITTED_KEYS.iter().find(|key| table.contains_key(**key))?;
    table.retain(|key, _| !COMMITTED_KEYS.contains(&key));
    Some(format!("`{first}` counts only once {SETTINGS_FILE} is committed in the base"))
}

/// Removes the `IGNORED_IN_REPOSITORY` settings, and returns a note for the user if there were any.
fn remove_ignored_keys(table: &mut toml::Table) -> Option<String> {
    let mut found = Vec::new();
    for key in IGNORED_IN_REPOSITORY {
        found.extend(table.remove(*key).map(|_| format!("`{key}`")));
    }
    (!found.is_empty()).then(|| {
        format!(
            "{} in {SETTINGS_FILE} is ignored, since a repository may not widen what its reviewer can reach; pass the flag, or set it in your own config.toml",
            found.join(" and ")
        )
    })
}

fn committed_table(bytes: &[u8]) -> Result<toml::Table> {
    repository_table(&files::read_text_from(bytes, SETTINGS_FILE)?)
}

/// Parses a repository's file, and fails if it has a setting that is not in `REPOSITORY_KEYS`.
fn repository_table(text: &str) -> Result<toml::Table> {
    // A reviewer's definition could send the code and any API key to any server, or run any
    // program.
    if text.parse().is_ok_and(|table: toml::Table| table.contains_key("reviewers")) {
        return Err(refuse(
            format!("{SETTINGS_FILE}: a repository's settings cannot define `reviewers`"),
            format!("move them to your own config.toml, or in CI to {SETTINGS_VARIABLE}"),
        ));
    }
    let table = parse_table(text, SETTINGS_FILE)?;
    if let Some(key) =
        dotted_keys(&table).iter().find(|key| !REPOSITORY_KEYS.contains(&key.as_str()))
    {
        return Err(refuse(
            format!("{SETTINGS_FILE}: `{key}` is not allowed in a repository's settings"),
            "move it to your own config.toml, or pass the flag",
        ));
    }
    Ok(table)
}

/// The full key of each value, such as `double_check.checks`.
fn dotted_keys(table: &toml::Table) -> Vec<String> {
    let mut keys = Vec::new();
    for (key, value) in table {
        match value.as_table() {
            Some(inner) => {
                keys.extend(dotted_keys(inner).iter().map(|rest| format!("{key}.{rest}")))
            }
            None => keys.push(key.clone()),
        }
    }
    keys
}

/// The user's `config.toml`, overridden by `SETTINGS_VARIABLE`.
fn user_table() -> Result<toml::Table> {
    let mut sources = Vec::new();
    let file = files::config_dir().map(|directory| directory.join("config.toml"));
    if let Some(file) = file.filter(|file| file.exists()) {
        sources.push((files::read_text(&file, "settings file")?, file.display().to_string()));
    }
    if let Some(text) = std::env::var_os(SETTINGS_VARIABLE) {
        let text = files::read_text_from(text.as_encoded_bytes(), SETTINGS_VARIABLE)?;
        sources.push((text, SETTINGS_VARIABLE.to_owned()));
    }
    let mut all = toml::Table::new();
    for (text, name) in sources {
        let table = parse_table(&text, &name)?;
        if let Some(key) = REPOSITORY_ONLY_KEYS.iter().find(|key| table.contains_key(**key)) {
            return Err(refuse(
                format!("{name}: `{key}` is not allowed in your own settings"),
                format!("move it to the repository's {SETTINGS_FILE}, and commit that"),
            ));
        }
        all = overlaid(all, table);
    }
    Ok(all)
}

/// Parses and validates one source by itself, so that an error can give its `name`.
fn parse_table(text: &str, name: &str) -> Result<toml::Table> {
    let invalid = |why: String| {
        refuse(
            format!("{name}: {}", text::one_line(&why)),
            "correct it; if git tracks it, make the correction part of the change",
        )
    };
    let parsed: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error.span().map_or(1, |span| {
            text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1
        });
        invalid(format!("line {line}: {}", error.message()))
    })?;
    let table = with_underscores(parsed);
    let settings: Settings =
        table.clone().try_into().map_err(|error| invalid(error.to_string()))?;
    settings.check().map_err(invalid)?;
    Ok(table)
}

/// Replaces `-` with `_` in the table's keys, so that `max-rounds` means `max_rounds`. The names of
/// the user's reviewers and of their HTTP headers stay as they are.
fn with_underscores(table: toml::Table) -> toml::Table {
    let mut renamed = toml::Table::new();
    for (key, value) in table {
        let value = match value {
            toml::Value::Table(named) if key == "reviewers" => {
                let definitions =
                    named.into_iter().map(|(name, value)| (name, inner_underscores(value)));
                toml::Table::from_iter(definitions).into()
            }
            value if key == "headers" => value,
            value => inner_underscores(value),
        };
        renamed.insert(key.replace('-', "_"), value);
    }
    renamed
}

fn inner_underscores(value: toml::Value) -> toml::Value {
    match value {
        toml::Value::Table(inner) => with_underscores(inner).into(),
        value => value,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_repository_may_set_all_that_it_could_in_the_first_format_and_no_more() {
        let text = include_str!("../../../tests/formats/settings-1.toml");
        let table = repository_table(text).unwrap();
        assert_eq!(dotted_keys(&table).len(), 16);
        let settings = Settings::from_tables(toml::Table::new(), table).unwrap();
        assert_eq!(settings.double_check.fixer, Reviewer::named("copilot"));

        for (line, reason) in [
            ("allow-write = ['x']", "`allow_write` is not allowed"),
            ("no_confine = false", "`no_confine` is not allowed"),
            ("later = 1", "unknown field `later`"),
            ("double_check.later = 1", "unknown field `later`"),
        ] {
            let failure = repository_table(line).unwrap_err();
            assert!(failure.reason.contains(reason), "{failure}");
        }
    }

    const SHARED: &[(&str, &str)] = &[
        ("max_rounds", "2"),
        ("allow_command", "['make test']"),
        ("fail_on", "'blocking'"),
        ("double_check", "{ checks = ['make'] }"),
    ];
    const USERS_OWN: &[(&str, &str)] = &[
        ("no_confine", "true"),
        ("allow_write", "['/']"),
        ("allow_write", "[]"),
        ("reviewers", "{ own = { acp = ['agent'] } }"),
        ("reviewers", "{}"),
    ];

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_repository_is_refused_exactly_if_it_sets_what_is_the_users(
            shared in prop::sample::subsequence(SHARED, 0..=SHARED.len()),
            own in prop::option::of(prop::sample::select(USERS_OWN)),
            (quote, dash) in ("['\"]?", "[_-]"),
        ) {
            let mut text = String::new();
            for (key, value) in shared.iter().chain(&own) {
                text += &format!("{quote}{}{quote} = {value}\n", key.replace('_', &dash));
            }
            prop_assert!(parse_table(&text, "config.toml").is_ok(), "{}", text);
            prop_assert_eq!(repository_table(&text).is_err(), own.is_some(), "{}", text);
        }

        #[test]
        fn a_repositorys_value_wins_and_the_users_others_stay(
            users in prop::option::of(4..100_u32),
            repositorys in prop::option::of(4..100_u32),
        ) {
            let line = |size: Option<u32>| String::from_iter(size.map(|size| format!("section-kb = {size}\n")));
            let user = parse_table(&(line(users) + "double-check.checks = ['a']"), "config.toml").unwrap();
            let repository = repository_table(&(line(repositorys) + "double_check.marker-prefix = 'b'"));
            let settings = Settings::from_tables(user, repository.unwrap()).unwrap();
            prop_assert_eq!(settings.section_kb, repositorys.or(users));
            prop_assert_eq!(settings.double_check.checks, ["a"]);
            prop_assert_eq!(settings.double_check.marker_prefix, "b");
        }

        #[test]
        fn a_definition_keeps_its_name_and_a_misplaced_key_is_not_repeated(
            name in "x[a_.-]{0,4}",
            secret in "sk-[a-z0-9]{12}",
            mistake in prop::sample::select(
                &["key-env = 'KEY'", "api_key = 'KEY'", "key_env = KEY", "key_env = 'KEY", "acp = ['KEY']"][..],
            ),
        ) {
            let text = format!("[reviewers.'{name}']\napi = 'chat'\nmodel = 'm'\nurl = 'http://localhost'\n");
            let defined = Settings::from_tables(parse_table(&text, "config.toml").unwrap(), toml::Table::new());
            prop_assert_eq!(Vec::from_iter(defined.unwrap().reviewers.into_keys()), [name]);
            let failure = parse_table(&(text + &mistake.replace("KEY", &secret)), "config.toml").unwrap_err();
            prop_assert!(!failure.reason.contains(&secret), "{}", failure);
        }
    }
}
