//! Defaults for flags: the user's `config.toml`, and over it the repository's `.rubber-duck.toml`.

mod tables;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use serde::Deserialize;

use self::tables::{
    committed_table, overlaid, remove_committed_keys, remove_users_choices, repository_table,
    user_table,
};
use super::double_check::DoubleCheckSettings;
use super::signer::Signer;
use crate::base::error::{Context, Result, misuse};
use crate::base::reviewer_id::ReviewerId;
use crate::base::text;
use crate::change::Oid;
use crate::change::exclusions::{Exclusions, SETTINGS_FILE};
use crate::finding::policy::{FailOn, Policy};
use crate::git::Repo;
use crate::reviewer::Adapter;
use crate::reviewer::definition::{self, Definition};
use crate::reviewer::registry::Reviewer;
use crate::run::options::{self, Options};
use crate::sys::files;

const DEFAULT_SECTION_KB: u32 = 100;
/// About the share of its usual model's window that each CLI gets by default.
const DIFF_BYTES_PER_TOKEN: usize = 2;
const SIZES_KB: RangeInclusive<u32> = 4..=100_000;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Names, which count only where no flag names others. A teammate may not have defined them.
    reviewer: Option<Names>,
    reviewers: BTreeMap<String, Definition>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub jobs: Option<std::num::NonZeroUsize>,
    pub stall: Option<std::num::NonZeroU32>,
    pub max_rounds: Option<std::num::NonZeroU32>,
    pub criteria: Option<Names>,
    pub format: Option<crate::report::formats::Format>,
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
    /// These three count only from `Settings::committed`.
    pub base: Option<String>,
    allow_waive: Option<bool>,
    fail_on: FailOn,
    /// Only from the base's tracked file.
    exclude: Vec<String>,
    /// Only from `Settings::of_tip`.
    pub signers: Vec<Signer>,
    /// Why the repository's file, or a part of it, was passed over.
    #[serde(skip)]
    pub note: Option<String>,
    pub double_check: DoubleCheckSettings,
}

/// A list, or one string as the flag takes it.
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
    /// The user's settings alone.
    pub fn of_user() -> Result<Self> {
        Self::from_tables(user_table()?, toml::Table::new())
    }

    /// Makes the reviewers that the user's settings define known to this process.
    pub fn define_reviewers() -> Result<()> {
        let mut table = user_table()?;
        table.retain(|key, _| key == "reviewers");
        Reviewer::define(table.try_into::<Self>()?.adapters().map_err(misuse)?);
        Ok(())
    }

    fn adapters(&self) -> Result<Vec<Box<dyn Adapter>>, String> {
        self.reviewers.iter().map(|(name, definition)| definition.adapter(name)).collect()
    }

    /// The reviewers that `reviewer` names.
    pub fn reviewers(&self) -> Result<Vec<Reviewer>> {
        let found = |name: &String| Reviewer::find(name).context("the setting `reviewer`");
        self.reviewer_names().iter().map(found).collect()
    }

    /// The members of the panel that `reviewer` names, each once; empty if it names one or none. The
    /// gate needs only their names, so this user need not have defined them.
    pub fn panel(&self) -> Vec<ReviewerId> {
        let mut panel = Vec::new();
        for member in self.reviewer_names().iter().map(|name| ReviewerId::from(name.as_str())) {
            if !panel.contains(&member) {
                panel.push(member);
            }
        }
        if panel.len() > 1 { panel } else { Vec::new() }
    }

    /// Whether `reviewer` names this one and no other.
    pub fn names(&self, reviewer: Reviewer) -> bool {
        self.reviewer_names() == [reviewer.name()]
    }

    fn reviewer_names(&self) -> Vec<String> {
        self.reviewer.as_ref().map(Names::to_vec).unwrap_or_default()
    }

    /// Loads the user's and the repository's settings. A change never configures its own review:
    /// the repository's file is read from `base`. The one on disk counts only if neither `base` nor
    /// the reviewed `tree` has such a file.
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
        // Otherwise the change that mends the file could never be reviewed.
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
        let mut notes = Vec::from_iter(remove_users_choices(&mut repository));
        if committed.is_none() {
            notes.extend(remove_committed_keys(&mut repository));
        }
        let note = (!notes.is_empty()).then(|| notes.join("; "));
        Ok(Self { note, ..Self::from_tables(user_table()?, repository)? })
    }

    pub fn exclusions(&self) -> Exclusions {
        Exclusions::new(&self.exclude).unwrap_or_default()
    }

    /// The user's settings under those that `revision` has committed, for what a file on disk must
    /// not decide. An invalid file of the repository lets nothing through.
    pub fn committed(repo: &Repo, revision: Option<&Oid>) -> Result<Self> {
        let file = revision.map(|revision| repo.file_at(revision, &SETTINGS_FILE.into()));
        Self::with_committed_file(&file.transpose()?.flatten().unwrap_or_default())
    }

    /// As `committed` for HEAD, in one call of git.
    pub fn of_head(repo: &Repo) -> Result<Self> {
        Self::with_committed_file(&repo.file_at("HEAD", &SETTINGS_FILE.into())?.unwrap_or_default())
    }

    fn with_committed_file(bytes: &[u8]) -> Result<Self> {
        match committed_table(bytes) {
            Ok(table) => Self::from_tables(user_table()?, table),
            Err(_) => Ok(Self::of_user()?.strictest()),
        }
    }

    /// What `tip` has committed and nothing of the user's, so that every clone gives one answer.
    /// An invalid file lets nothing through, and `note` says why.
    pub fn of_tip(repo: &Repo, tip: &Oid) -> Result<Self> {
        match committed_table(&repo.read_file(tip, &SETTINGS_FILE.into())?.unwrap_or_default()) {
            Ok(table) => Ok(table.try_into()?),
            Err(failure) => Ok(Self { note: Some(failure.reason), ..Self::default() }.strictest()),
        }
    }

    fn strictest(self) -> Self {
        Self { allow_waive: Some(false), fail_on: FailOn::Any, ..self }
    }

    pub fn policy(&self) -> Policy {
        Policy { allow_waive: self.allow_waive.unwrap_or(true), fail_on: self.fail_on }
    }

    /// The most diff for one call of a section.
    pub fn section_bytes(&self) -> usize {
        self.section_kb.unwrap_or(DEFAULT_SECTION_KB) as usize * 1_000
    }

    /// The most diff that the model takes, if the user has said.
    pub fn window_bytes(&self) -> Option<usize> {
        self.context_tokens.map(|tokens| tokens as usize * DIFF_BYTES_PER_TOKEN)
    }

    fn from_tables(user: toml::Table, mut repository: toml::Table) -> Result<Self> {
        remove_users_choices(&mut repository);
        Ok(overlaid(user, repository).try_into()?)
    }

    /// The flags' options, with these settings where a flag is absent.
    pub fn fill(&self, flags: Options, named: Option<Reviewer>) -> Options {
        // A defined reviewer has a model of its own.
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

    fn check(&self) -> Result<(), String> {
        for (key, value) in [("model", &self.model), ("effort", &self.effort)] {
            value
                .as_deref()
                .map(options::word)
                .transpose()
                .map_err(|why| format!("`{key}`: {why}"))?;
        }
        if self.section_kb.is_some_and(|size| !SIZES_KB.contains(&size)) {
            let (least, most) = SIZES_KB.into_inner();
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

fn is_language(name: &str) -> bool {
    !name.trim().is_empty() && name.chars().count() <= 60 && !name.contains(text::is_active)
}

fn from_home(path: &std::path::Path) -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}
