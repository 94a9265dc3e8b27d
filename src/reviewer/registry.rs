//! Every reviewer by name: those that this binary knows, and those that the user defines.

use std::fmt;
use std::sync::OnceLock;

use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::acp::{gemini, opencode, qwen};
use super::call::Sandbox;
use super::profile::{Profile, ReviewerKind};
use super::project::Project;
use super::terms::Terms;
use super::{Adapter, claude, codex, copilot, deny_rules};
use crate::base::error::{Result, refuse};
use crate::base::reviewer_id::ReviewerId;

/// In the order in which they are tried.
static BUILT_IN: &[Reviewer] = &[
    Reviewer(&codex::Codex),
    Reviewer(&claude::Claude),
    Reviewer(&copilot::Copilot),
    Reviewer(&gemini::GEMINI),
    Reviewer(&opencode::OPENCODE),
    Reviewer(&qwen::QWEN),
];

/// The built-in ones, and after them the user's.
static ALL: OnceLock<Vec<Reviewer>> = OnceLock::new();

/// An entry of the registry. Flags, settings and jobs give it by its name.
#[derive(Clone, Copy)]
pub struct Reviewer(&'static dyn Adapter);

impl Reviewer {
    /// Adds the user's own reviewers, once, when the process starts.
    pub fn define(adapters: Vec<Box<dyn Adapter>>) {
        let defined = adapters.into_iter().map(|adapter| Self(Box::leak(adapter)));
        let _ = ALL.set(BUILT_IN.iter().copied().chain(defined).collect());
    }

    pub fn all() -> impl Iterator<Item = Self> {
        registered().iter().copied()
    }

    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.iter().copied()
    }

    /// Those that can also use their own tools.
    pub fn clis() -> impl Iterator<Item = Self> {
        Self::built_in().filter(|reviewer| reviewer.is_cli())
    }

    /// As `named`, for a name that a user has given.
    pub fn find(name: &str) -> Result<Self> {
        Self::named(name).ok_or_else(|| {
            let known = Vec::from_iter(Self::all().map(Self::name)).join(", ");
            refuse(
                format!("there is no reviewer `{name}`; there are {known}"),
                format!(
                    "name one with --reviewer, or define [reviewers.{name}] in your own settings"
                ),
            )
        })
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|reviewer| reviewer.name() == name)
    }

    pub fn adapter(self) -> &'static dyn Adapter {
        self.0
    }

    /// Its adapter's terms, with the deny rules of all known agents.
    pub fn terms(self, project: &Project) -> Result<Terms> {
        let terms = self.0.terms(project)?;
        Ok(Terms { rules: deny_rules::with_those_of_others(self, terms.rules, project)?, ..terms })
    }

    pub fn profile(self) -> &'static Profile {
        self.0.profile()
    }

    pub fn name(self) -> &'static str {
        self.profile().name
    }

    pub fn id(self) -> ReviewerId {
        self.name().into()
    }

    /// The model that it is asked to use: the `named` one, or else that of its `[reviewers.NAME]` table.
    pub fn asked_model(self, named: Option<&str>) -> Option<&str> {
        named.or(self.0.default_model())
    }

    /// Its sandbox when it has only our tools. A CLI then starts no command, so its own is not probed.
    pub fn sandbox_with_our_tools(self) -> Result<Sandbox> {
        if self.is_cli() { Ok(Sandbox::Absent) } else { self.0.sandbox() }
    }

    /// Whether it is codex, claude or copilot. These have tools of their own, and answer in their own way.
    pub fn is_cli(self) -> bool {
        self.profile().kind == ReviewerKind::Cli
    }

    pub fn is_defined_by_user(self) -> bool {
        self.profile().kind == ReviewerKind::Defined
    }
}

fn registered() -> &'static [Reviewer] {
    ALL.get().map_or(BUILT_IN, Vec::as_slice)
}

impl PartialEq for Reviewer {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for Reviewer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Reviewer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Serialize for Reviewer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Reviewer {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::find(&name).map_err(serde::de::Error::custom)
    }
}

impl clap::ValueEnum for Reviewer {
    fn value_variants<'a>() -> &'a [Self] {
        registered()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name()))
    }
}
