//! What a CLI's own settings, and its administrator's, mean for a review.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::services::Service;
use crate::base::error::{Failure, FailureKind, Result, Scope};
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::sandbox::confinement::{BUBBLEWRAP_FIX, Confinement, NOT_NESTED, Override};
use crate::sys::confine::{self, Landlock};

#[derive(Default)]
pub struct CliConstraints {
    pub rules: DenyRules,
    pub has_shell: bool,
    pub overrides: Vec<Override>,
    /// What a policy takes from its own tools, as lines for `unenforced`.
    pub own_tool_gaps: Vec<String>,
    /// The policy that would drop our MCP server.
    pub bars_our_tools: Option<String>,
    /// Why its own tools cannot be kept to one folder.
    pub reads_elsewhere: Option<String>,
    /// Why it cannot review here at all.
    pub obstacle: Option<Failure>,
    /// Why it cannot review without its own sandbox.
    pub needs_sandbox: Option<String>,
    /// Nothing else keeps it from writing.
    pub needs_landlock: bool,
    pub account: Account,
}

/// How a CLI gets at its model.
#[derive(Default)]
pub struct Account {
    /// The login that is billed, in words that hold no secret.
    pub payer: Option<String>,
    /// Says so, if that is an API key although the user has a subscription.
    pub warning: Option<String>,
    /// The variable that should hold its key, and is not set.
    pub missing_key: Option<String>,
    /// The setting that names a program from which it gets its key.
    pub helper: Option<&'static str>,
    /// The services whose keys it needs.
    pub needs: Vec<Service>,
    /// The variables that its provider's settings name.
    pub variables: Vec<String>,
    pub uses_keyring: bool,
}

impl CliConstraints {
    /// The lines for `unenforced`, or the reason why a review would not count.
    pub fn check(&self, sandbox: &Sandbox, confinement: Confinement) -> Result<Vec<String>> {
        if let Some(obstacle) = &self.obstacle {
            return Err(obstacle.clone());
        }
        sandbox.check()?;
        if self.needs_landlock
            && (confinement != Confinement::Landlock || confine::landlock() != Landlock::Full)
        {
            let reason = "an agent that keeps its own tools runs only under Landlock, which is not enforced here";
            return Err(Failure::new(FailureKind::Policy, reason).with_hint(
                "use Linux 6.2 or later, without --no-confine and with no --allow-write around the code; or use another reviewer",
            ));
        }
        if let Sandbox::Refused(line) = sandbox {
            let is_unguarded = confinement != Confinement::Landlock && self.rules.denies_anything();
            let unguarded =
                is_unguarded.then_some("without Landlock the deny rules would not hold");
            if let Some(why) = self.needs_sandbox.as_deref().or(unguarded) {
                let reason = format!("the sandbox cannot start ({line}), and {why}");
                return Err(Failure::new(FailureKind::Policy, reason).with_hint(BUBBLEWRAP_FIX));
            }
        }
        self.overrides.iter().map(|found| found.under(confinement)).collect()
    }

    /// Fails unless the CLI's own tools can be kept to one folder. `why` says what keeps ours from it.
    pub fn check_folder(&self, sandbox: &Sandbox, why: &str) -> Result<()> {
        let obstacle = match sandbox {
            Sandbox::Refused(words) | Sandbox::Unproven(words) => {
                format!("its sandbox cannot start ({words})")
            }
            _ => match &self.reads_elsewhere {
                Some(policy) => policy.clone(),
                None => return self.check_temp_dir(),
            },
        };
        let reason =
            format!("{why}, and its own tools cannot be kept to the reviewed files: {obstacle}");
        Err(Failure::new(FailureKind::Policy, reason).with_hint(
            "use another reviewer, or have the MCP server `duck` at http://127.0.0.1:*/mcp allowed",
        ))
    }

    /// Fails if a rule denies the directory in which snapshots are made. A profile that lists what may
    /// be read does not count, since the snapshot is added to its list.
    pub fn check_temp_dir(&self) -> Result<()> {
        let directory = std::env::temp_dir().canonicalize().unwrap_or_default();
        let Some(rule) = self.rules.denial(&directory).filter(|rule| rule.pattern() != "/") else {
            return Ok(());
        };
        let reason =
            format!("{} denies {}, where the snapshot is", rule.source, directory.display());
        Err(Failure::new(FailureKind::Policy, reason)
            .with_hint("export TMPDIR=<a directory that it allows>, or pass --in-place"))
    }
}

/// The rules, each also under the real path of the place that it names.
pub(super) fn with_real_paths(mut rules: Vec<DenyRule>) -> DenyRules {
    for rule in rules.clone() {
        let start = rule.literal_start();
        let real = start.ancestors().find_map(|existing| {
            let rest = start.strip_prefix(existing).ok()?;
            Some(existing.canonicalize().ok()?.join(rest))
        });
        rules.extend(real.filter(|real| *real != start).map(|real| rule.starting_at(&real)));
    }
    DenyRules(rules)
}

/// The entries of a list under `permissions`, in the settings of claude or copilot.
pub(super) fn permissions<'a>(
    settings: &'a Map<String, Value>,
    list: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let entries = settings.get("permissions").and_then(|permissions| permissions[list].as_array());
    entries.into_iter().flatten().filter_map(Value::as_str)
}

/// The rules on reading in such settings.
pub(super) fn deny_rules_in(
    settings: &Map<String, Value>,
    root: &Path,
    source: &str,
) -> Vec<DenyRule> {
    let home = std::env::home_dir().unwrap_or_default();
    DenyRule::of_tool_rules(permissions(settings, "deny"), root, &home, source)
}

/// Whether a variable is set to something.
pub(super) fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// The state of a CLI's own kernel sandbox on this machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sandbox {
    /// The CLI has none that we use.
    Absent,
    /// No program runs, so there is nothing to confine.
    Needless,
    Works,
    /// The probe failed without a refusal; the sandbox is still asked for.
    Unproven(String),
    /// The line in which bubblewrap refused to start.
    Refused(String),
    /// The line in which macOS refused to start it inside another sandbox.
    Nested(String),
}

impl Sandbox {
    /// Fails if the CLI could start no command, so that no model is paid to find that out. Where bubblewrap
    /// is refused, Landlock can take its place. macOS has nothing of the kind.
    pub fn check(&self) -> Result<()> {
        let Self::Nested(line) = self else { return Ok(()) };
        let reason = format!("the CLI needs its own sandbox here, which cannot start ({line})");
        let hint = format!("{NOT_NESTED}; a plain `rubber-duck review` needs no sandbox");
        Err(Failure::new(FailureKind::Sandbox, reason).with_hint(hint).with_scope(Scope::Reviewer))
    }

    /// What confines the CLI, given whether Landlock may be used. bubblewrap cannot start
    /// under Landlock, so a CLI whose own sandbox is asked for runs without.
    pub fn confinement(&self, landlock: bool) -> Confinement {
        match self {
            Self::Needless => Confinement::Tools,
            Self::Works => Confinement::Sandbox,
            Self::Absent | Self::Refused(_) if landlock => Confinement::Landlock,
            Self::Absent | Self::Unproven(_) => Confinement::Flags,
            Self::Refused(_) | Self::Nested(_) => Confinement::None,
        }
    }
}

/// The places that the rules deny now, for Landlock, which knows no patterns.
pub fn denied_places(rules: &DenyRules) -> Result<Vec<PathBuf>> {
    const MOST_VISITED: usize = 500_000;
    let (mut denied, mut to_visit) = (Vec::new(), vec![PathBuf::from("/")]);
    for _ in 0..MOST_VISITED {
        let Some(place) = to_visit.pop() else { return Ok(denied) };
        if !place.is_symlink() && place.is_dir() && rules.differ_beneath(&place) {
            let entries = std::fs::read_dir(&place).into_iter().flatten().flatten();
            to_visit.extend(entries.map(|entry| entry.path()));
        } else if rules.denial(&place).is_some() {
            denied.push(place);
        }
    }
    let reason = "the wildcards in the deny rules cover too many files for Landlock to hide them";
    Err(Failure::new(FailureKind::Policy, reason).with_hint(
        "use another CLI, or `rubber-duck review`, whose tools apply the rules themselves",
    ))
}
