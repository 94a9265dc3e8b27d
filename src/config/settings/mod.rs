//! The settings, and the values that are derived from them. `docs/reference.md` describes each one.
//!
//! They come from these sources, of which a later one overrides an earlier one:
//!
//! 1. the user's `config.toml`;
//! 2. the variable `RUBBER_DUCK_SETTINGS`;
//! 3. the repository's `.rubber-duck.toml`;
//! 4. flags.
//!
//! `loading.rs` reads the sources, and decides which settings each may contain. A new setting is a
//! field of `Settings`. It is only for the user unless it is also listed in `REPOSITORY_KEYS`
//! there.

mod loading;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::Deserialize;

use super::signer::Signer;
use crate::base::error::{Context, Result, refuse};
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::skip::Exclusions;
use crate::finding::matching::{FailOn, GateSettings};
use crate::reviewer::Adapter;
use crate::reviewer::definition::{self, Definition};
use crate::reviewer::registry::Reviewer;
use crate::run::options::{self, Options};

const DEFAULT_SECTION_KB: u32 = 100;
/// How many bytes of diff a call takes for each token of `context_tokens`. This gives about the
/// same share of the context window as each CLI's default limit does with its usual model.
const DIFF_BYTES_PER_TOKEN: usize = 2;
/// The values that `section_kb` may have.
const SECTION_KB_RANGE: RangeInclusive<u32> = 4..=100_000;

/// The merged settings. Each field is the TOML key of the same name, except `note`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The reviewer or the panel to use if no flag names one. These stay plain names until they are
    /// needed, since a repository may name a reviewer that this user has not defined.
    reviewer: Option<Names>,
    /// The reviewers that the user defines, by name.
    reviewers: BTreeMap<String, Definition>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub jobs: Option<std::num::NonZeroUsize>,
    pub stall: Option<std::num::NonZeroU32>,
    pub max_rounds: Option<std::num::NonZeroU32>,
    pub criteria: Option<Names>,
    pub format: Option<Format>,
    pub in_place: bool,
    pub allow_command: Vec<String>,
    pub allow_write: Vec<PathBuf>,
    pub no_confine: bool,
    run: Option<bool>,
    run_paths: Vec<PathBuf>,
    pub language: Option<String>,
    pub section_kb: Option<u32>,
    pub context_tokens: Option<u32>,
    pub max_calls: Option<usize>,
    /// The base branch. This, `allow_waive` and `fail_on` must be taken from committed settings, as
    /// `Settings::committed` gives them, so that the gate agrees with the review.
    pub base: Option<String>,
    allow_waive: Option<bool>,
    fail_on: FailOn,
    /// This is accepted only from the file that is committed in the base.
    exclude: Vec<String>,
    /// These must be taken from `Settings::of_tip`.
    pub signers: Vec<Signer>,
    /// A message for the user on why the repository's file, or a part of it, was ignored.
    #[serde(skip)]
    pub note: Option<String>,
    pub double_check: DoubleCheckSettings,
}

/// A list of names, or one string with commas between them, as a flag takes it.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "a name, or a list of names")]
pub enum Names {
    List(Vec<String>),
    Text(String),
}

impl Names {
    pub fn to_vec(&self) -> Vec<String> {
        match self {
            Self::List(names) => names.clone(),
            Self::Text(text) => text.split(',').map(|name| name.trim().to_owned()).collect(),
        }
    }
}

impl Settings {
    /// An adapter for each reviewer that the user defines.
    fn adapters(&self) -> Result<Vec<Box<dyn Adapter>>, String> {
        self.reviewers.iter().map(|(name, definition)| definition.adapter(name)).collect()
    }

    /// The reviewers that the `reviewer` setting names. It fails if one of them is unknown.
    pub fn reviewers(&self) -> Result<Vec<Reviewer>> {
        let found = |name: &String| Reviewer::find(name).context("the setting `reviewer`");
        self.reviewer_names().iter().map(found).collect()
    }

    /// The members of the panel that the `reviewer` setting names, each once. It is empty if that
    /// names fewer than two. The gate needs only their names, so this user need not have defined
    /// them.
    pub fn panel(&self) -> Vec<ReviewerId> {
        let mut panel = Vec::new();
        for member in self.reviewer_names().iter().map(|name| ReviewerId::from(name.as_str())) {
            if !panel.contains(&member) {
                panel.push(member);
            }
        }
        if panel.len() > 1 { panel } else { Vec::new() }
    }

    /// Whether the `reviewer` setting names this reviewer and no other.
    pub fn names(&self, reviewer: Reviewer) -> bool {
        self.reviewer_names() == [reviewer.name()]
    }

    fn reviewer_names(&self) -> Vec<String> {
        self.reviewer.as_ref().map(Names::to_vec).unwrap_or_default()
    }

    /// The patterns of `exclude`, which were validated when the settings were loaded.
    pub fn exclusions(&self) -> Exclusions {
        Exclusions::new(&self.exclude).unwrap_or_default()
    }

    pub fn gate_settings(&self) -> GateSettings {
        GateSettings { allow_waive: self.allow_waive.unwrap_or(true), fail_on: self.fail_on }
    }

    /// The most bytes of diff that one call of a section gets.
    pub fn section_bytes(&self) -> usize {
        self.section_kb.unwrap_or(DEFAULT_SECTION_KB) as usize * 1_000
    }

    /// The most bytes of diff that fit the model's context window, if `context_tokens` is set.
    pub fn window_bytes(&self) -> Option<usize> {
        self.context_tokens.map(|tokens| tokens as usize * DIFF_BYTES_PER_TOKEN)
    }

    /// Completes the options from the flags with these settings. `named` is the reviewer that they
    /// are for, if one has been chosen by name.
    pub fn fill(&self, flags: Options, named: Option<Reviewer>) -> Options {
        // The `model` setting is meant for the reviewer that the settings name. If they name none,
        // it applies to any built-in reviewer, but not to a defined one, which has a model of its
        // own.
        let is_same_reviewer = named.is_none_or(|named| {
            self.names(named) || self.reviewer.is_none() && !named.is_defined_by_user()
        });
        Options {
            model: if is_same_reviewer { flags.model.or(self.model.clone()) } else { flags.model },
            effort: flags.effort.or(self.effort.clone()),
            stall_seconds: flags.stall_seconds.or(self.stall.map(|seconds| seconds.get().into())),
            allow_commands: [flags.allow_commands, self.allow_command.clone()].concat(),
            allow_writes: [
                flags.allow_writes,
                self.allow_write.iter().map(|path| from_home(path)).collect(),
            ]
            .concat(),
            no_confine: flags.no_confine || self.no_confine,
            no_run: flags.no_run || self.run == Some(false),
            run_paths: self.run_paths.iter().map(|path| from_home(path)).collect(),
            window_bytes: self.window_bytes(),
        }
    }

    /// Validates what the types of the fields do not. The error names the setting.
    fn check(&self) -> Result<(), String> {
        for (key, value) in [("model", &self.model), ("effort", &self.effort)] {
            value
                .as_deref()
                .map(options::word)
                .transpose()
                .map_err(|why| format!("`{key}`: {why}"))?;
        }
        if self.section_kb.is_some_and(|size| !SECTION_KB_RANGE.contains(&size)) {
            let (least, most) = SECTION_KB_RANGE.into_inner();
            return Err(format!("`section_kb`: it must be from {least} to {most}"));
        }
        definition::check_context_tokens(self.context_tokens)?;
        if self.language.as_deref().is_some_and(|name| !is_language(name)) {
            return Err("`language`: it must be the name of one, such as \"Japanese\"".to_owned());
        }
        if self.model.is_some() && self.reviewer_names().len() > 1 {
            return Err("`model` is one reviewer's, and `reviewer` names several".to_owned());
        }
        self.adapters()?;
        Exclusions::new(&self.exclude).map_err(|why| format!("`exclude`: {why}"))?;
        self.allow_command.iter().try_for_each(|command| {
            options::exact_command(command)
                .map(drop)
                .map_err(|why| format!("`allow_command`: {why}"))
        })
    }
}

/// Whether the text can be the name of a language. It goes into the prompt, so it must be short and
/// have no control characters.
fn is_language(name: &str) -> bool {
    !name.trim().is_empty() && name.chars().count() <= 60 && !name.contains(text::is_active)
}

/// Resolves `~/x`, and a relative `x` too, against the user's home directory.
fn from_home(path: &std::path::Path) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}

/// The `[double_check]` table of the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DoubleCheckSettings {
    pub checked_label: String,
    pub needs_work_label: String,
    pub marker_prefix: String,
    /// The logins whose verdict lines and GitHub reviews are accepted, besides gh's own login.
    pub trusted_logins: Vec<String>,
    pub checks: Vec<String>,
    /// The names of further environment variables that checks and hooks get. Only the user may set
    /// this.
    pub check_variables: Vec<String>,
    pub fixer: Option<Reviewer>,
}

impl Default for DoubleCheckSettings {
    fn default() -> Self {
        Self {
            checked_label: "double-checked".to_owned(),
            needs_work_label: "needs-work".to_owned(),
            marker_prefix: "pylot".to_owned(),
            trusted_logins: Vec::new(),
            checks: Vec::new(),
            check_variables: Vec::new(),
            fixer: None,
        }
    }
}

impl DoubleCheckSettings {
    /// Returns the settings, or an error that names the first one that cannot be used.
    pub fn validated(self) -> Result<Self> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let [checked, needs_work] =
            [&self.checked_label, &self.needs_work_label].map(|name| name.trim().to_lowercase());
        let (key, rule) =
            if self.marker_prefix.is_empty() || !self.marker_prefix.chars().all(is_word) {
                ("marker_prefix", "use only letters, digits, `-` and `_`")
            } else if checked.is_empty() || needs_work.is_empty() || checked == needs_work {
                ("checked_label or needs_work_label", "give them two different names")
            } else if self.checks.iter().any(|check| check.trim().is_empty()) {
                ("checks", "remove the empty command")
            } else if self.fixer.is_some_and(|fixer| !fixer.is_cli()) {
                ("fixer", "name codex, claude or copilot: the others can only read")
            } else {
                return Ok(self);
            };
        Err(refuse(format!("the setting double_check.{key} cannot be used"), rule))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Sarif,
    Line,
    Gitlab,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_would_break_a_marker_or_a_label_are_refused() {
        let validate = |table| toml::from_str::<DoubleCheckSettings>(table).unwrap().validated();
        assert!(validate("marker_prefix = 'acme-ci'").is_ok());
        for table in ["marker_prefix = 'a -->'", "checked_label = 'Needs-Work'", "checks = [' ']"] {
            let key = table.split(' ').next().unwrap();
            assert!(validate(table).unwrap_err().to_string().contains(key), "{table}");
        }
    }
}
