//! The list of all reviewers, built in or defined by the user, and [`Reviewer`], the handle by
//! which other code refers to one.
//!
//! Two checks that apply to every reviewer are here too: that its CLI is new enough, and that it
//! obeys the deny rules of all the other agents.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, OnceLock, PoisonError};

use clap::builder::PossibleValue;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Adapter;
use super::acp::gemini::GEMINI;
use super::acp::opencode::OPENCODE;
use super::acp::qwen::QWEN;
use super::claude::adapter::Claude;
use super::codex::adapter::Codex;
use super::constraints::{CliConstraints, Sandbox, with_real_paths};
use super::copilot::adapter::Copilot;
use super::profile::{Profile, ReviewerKind};
use super::project::Project;
use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::base::reviewer_id::ReviewerId;
use crate::base::text::is_version_before;
use crate::change::deny_rules::DenyRules;

/// The built-in reviewers, in the order in which they are tried.
static BUILT_IN: &[Reviewer] = &[
    Reviewer(&Codex),
    Reviewer(&Claude),
    Reviewer(&Copilot),
    Reviewer(&GEMINI),
    Reviewer(&OPENCODE),
    Reviewer(&QWEN),
];

/// The built-in reviewers, followed by the user's. [`Reviewer::define`] sets it.
static ALL: OnceLock<Vec<Reviewer>> = OnceLock::new();

/// A handle on one reviewer's adapter. It is parsed, compared and serialised by its name.
#[derive(Clone, Copy)]
pub struct Reviewer(&'static dyn Adapter);

impl Reviewer {
    /// Adds the reviewers that the user's settings define. Call it when the process starts: only
    /// the first call has an effect.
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

    /// codex, claude and copilot.
    pub fn clis() -> impl Iterator<Item = Self> {
        Self::built_in().filter(|reviewer| reviewer.is_cli())
    }

    /// Like `named`, for a name that the user gave. The error lists the names that exist.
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

    /// The adapter's constraints, with the deny rules of all the other built-in agents added.
    pub fn constraints(self, project: &Project) -> Result<CliConstraints> {
        let constraints = self.0.constraints(project)?;
        Ok(CliConstraints {
            rules: with_deny_rules_of_others(self, constraints.rules, project)?,
            ..constraints
        })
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

    /// The model to ask for: the `named` one, or else that of the `[reviewers.NAME]` table.
    pub fn asked_model(self, named: Option<&str>) -> Option<&str> {
        named.or(self.0.default_model())
    }

    /// The state of its own sandbox in a call with rubber-duck's tools. A CLI starts no command in
    /// such a call, so its sandbox is not probed.
    pub fn sandbox_with_our_tools(self) -> Result<Sandbox> {
        if self.is_cli() { Ok(Sandbox::Absent) } else { self.0.sandbox() }
    }

    /// Whether this is codex, claude or copilot. These can work with their own tools, and they give
    /// their verdict in their own way and not through the `verdict` tool.
    pub fn is_cli(self) -> bool {
        self.profile().kind == ReviewerKind::Cli
    }

    pub fn is_defined_by_user(self) -> bool {
        self.profile().kind == ReviewerKind::Defined
    }

    /// Fails if the installed CLI is older than its profile allows.
    ///
    /// An older CLI lacks some of the switches that keep a model from reading or writing, and codex
    /// ignores a setting that it does not know. So we stop, rather than go on with less protection.
    ///
    /// Each CLI is asked once per process. One that does not start is accepted here, since its call
    /// will fail and say why.
    pub fn check_version(self) -> Result<()> {
        static CHECKED: Mutex<BTreeMap<&str, Result<()>>> = Mutex::new(BTreeMap::new());
        if self.profile().oldest_version.is_empty() {
            return Ok(());
        }
        let ask =
            || self.adapter().version().map_or(Ok(()), |version| self.accept_version(&version));
        let mut checked = CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
        checked.entry(self.name()).or_insert_with(ask).clone()
    }

    /// Fails if `version` is older than the profile allows.
    pub fn accept_version(self, version: &str) -> Result<()> {
        let (oldest, install) = (self.profile().oldest_version, self.profile().install);
        if !is_version_before(version, oldest) {
            return Ok(());
        }
        let reason = format!("{self} {version} is too old: rubber-duck needs {oldest} or later");
        Err(Failure::new(FailureKind::Missing, reason)
            .with_hint(format!("update it with `{install}`")))
    }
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

fn registered() -> &'static [Reviewer] {
    ALL.get().map_or(BUILT_IN, Vec::as_slice)
}

/// The reviewer's `own` deny rules, together with those of every other built-in agent.
///
/// People write a deny rule for the agent that they work with, but a second opinion comes from
/// another vendor. So `Read(./billing/**)` in claude's settings keeps `billing/` from codex too.
fn with_deny_rules_of_others(
    reviewer: Reviewer,
    mut own: DenyRules,
    project: &Project,
) -> Result<DenyRules> {
    let mut others = deny_rules_of_agents(project, Some(reviewer))?;
    // A deny rule that the change itself adds applies at once. Somebody who adds
    // `billing/prod.json` and a rule for it in one change does not want that file sent.
    if let Some(edited) = project.as_edited() {
        let rules = deny_rules_of_agents(&edited, None)?.0.into_iter();
        others.0.extend(rules.map(|mut rule| {
            rule.is_new = true;
            rule
        }));
    }
    // In a linked worktree, a rule with an absolute path into the main worktree also denies the
    // same files here.
    if let Some(main) = &project.main_root {
        others.0.extend([&others, &own].map(|rules| rules.moved(main, &project.root).0).concat());
    }
    // Another agent's allow rules are not taken over. Nor is its rule on the whole project, which
    // only says where that one agent may work.
    others.0.retain(|rule| {
        !rule.allows && DenyRules(vec![rule.clone()]).denial(&project.root).is_none()
    });
    // The reviewer's own allow rules must not allow a path that another agent denies.
    own.0.retain(|rule| !rule.allows || others.denial(&rule.literal_start()).is_none());
    own.0.extend(others.0);
    Ok(own)
}

/// The deny rules of every built-in agent except `left_out`.
fn deny_rules_of_agents(project: &Project, left_out: Option<Reviewer>) -> Result<DenyRules> {
    let mut rules = Vec::new();
    for agent in [&GEMINI, &OPENCODE, &QWEN] {
        rules.extend(agent.deny_rules(project)?);
    }
    let mut rules = with_real_paths(rules);
    for cli in Reviewer::clis().filter(|cli| Some(*cli) != left_out) {
        rules.0.extend(cli.adapter().constraints(project)?.rules.0);
    }
    Ok(rules)
}
