//! What a CLI's own settings and its administrator's policy allow in a review.
//!
//! rubber-duck makes a CLI read-only with flags, but a policy can override those flags, and the
//! CLI's own sandbox may not start on this machine. Each adapter reads its CLI's files into a
//! [`CliConstraints`], and probes its [`Sandbox`]. The checks here then decide whether a review
//! would still count, before any model is called.
//!
//! For example, a policy that has claude run hooks could write to the checkout. Under Landlock the
//! review goes on and lists the policy in `unenforced`. Without Landlock it fails.
//!
//! The helpers that the adapters share for reading deny rules are at the end.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::services::Service;
use crate::base::error::{Failure, FailureKind, Result, Scope};
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::sandbox::confinement::{BUBBLEWRAP_FIX, Confinement, NOT_NESTED, Override};
use crate::sys::confine::{self, Landlock};

/// What one reviewer may and may not do in one project.
#[derive(Default)]
pub struct CliConstraints {
    /// The paths that its model may not read.
    pub rules: DenyRules,
    /// Whether its own tools include a shell that we can leave on.
    pub has_shell: bool,
    /// The settings of rubber-duck's that a policy overrides.
    pub overrides: Vec<Override>,
    /// Lines for `unenforced` that apply only when the CLI works with its own tools.
    pub own_tool_gaps: Vec<String>,
    /// Why the CLI cannot use rubber-duck's tools, such as a policy that forbids our MCP server.
    pub forbids_our_tools: Option<String>,
    /// Why the CLI's own tools cannot be confined to one folder.
    pub reads_elsewhere: Option<String>,
    /// Why the CLI cannot review here at all.
    pub obstacle: Option<Failure>,
    /// Why the CLI cannot review without its own sandbox.
    pub needs_sandbox: Option<String>,
    /// Whether only Landlock can keep it from writing, as for an agent that the user defines.
    pub needs_landlock: bool,
    pub account: Account,
}

impl CliConstraints {
    /// Fails if a review under this confinement would not count. Otherwise it returns a line for
    /// `unenforced` for each setting that a policy overrides.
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
            let loses_deny_rules =
                confinement != Confinement::Landlock && self.rules.denies_anything();
            let deny_rules_reason =
                loses_deny_rules.then_some("without Landlock the deny rules would not hold");
            if let Some(why) = self.needs_sandbox.as_deref().or(deny_rules_reason) {
                let reason = format!("the sandbox cannot start ({line}), and {why}");
                return Err(Failure::new(FailureKind::Policy, reason).with_hint(BUBBLEWRAP_FIX));
            }
        }
        self.overrides.iter().map(|found| found.under(confinement)).collect()
    }

    /// Fails unless the CLI's own tools can be confined to one folder, which is the fallback when
    /// it cannot use rubber-duck's tools. `why` says why it cannot use those.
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

    /// Fails if a deny rule matches the directory in which snapshots are made.
    ///
    /// The rule for `/` is ignored. It comes from a codex permission profile that lists what may be
    /// read, and the snapshot is added to that list.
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

/// How a CLI logs in with its model's provider.
#[derive(Default)]
pub struct Account {
    /// The login that is billed, such as "the ChatGPT subscription". It never contains a secret.
    pub payer: Option<String>,
    /// A warning that an API key is billed although the user has a subscription.
    pub warning: Option<String>,
    /// The variable that should hold the API key, if it is not set.
    pub missing_key: Option<String>,
    /// The name of the setting, if any, by which the CLI runs a program to get its credentials.
    /// Such a program is called a key helper.
    pub helper: Option<&'static str>,
    /// The services whose credentials the CLI needs in order to log in.
    pub needs: Vec<Service>,
    /// The variables that the provider's settings mention, and that the CLI must therefore keep.
    pub variables: Vec<String>,
    /// Whether the login may be in the system's keyring, which is reached through a local socket.
    pub uses_keyring: bool,
}

/// The state of a CLI's own kernel sandbox on this machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sandbox {
    /// The CLI has none that we use.
    Absent,
    /// No program runs, so there is nothing to confine.
    Needless,
    /// The probe ran a command in the sandbox.
    Works,
    /// The probe failed with this message, which is no known refusal. The CLI is still told to use
    /// its sandbox.
    Unproven(String),
    /// bubblewrap refused to start, with this line.
    Refused(String),
    /// macOS refused to start the sandbox inside another one, with this line.
    Nested(String),
}

impl Sandbox {
    /// Fails if the CLI could start no command, so that no model is paid to find that out. Only
    /// `Nested` fails: where bubblewrap is refused Landlock can replace it, but macOS has nothing
    /// of the kind.
    pub fn check(&self) -> Result<()> {
        let Self::Nested(line) = self else { return Ok(()) };
        let reason = format!("the CLI needs its own sandbox here, which cannot start ({line})");
        let hint = format!("{NOT_NESTED}; a plain `rubber-duck review` needs no sandbox");
        Err(Failure::new(FailureKind::Sandbox, reason).with_hint(hint).with_scope(Scope::Reviewer))
    }

    /// What confines the CLI, given whether Landlock may be used. bubblewrap cannot start under
    /// Landlock, so a CLI that is told to use its own sandbox runs without Landlock.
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

/// The rules, and for each one whose path goes through a symlink, a copy with the real path. On
/// macOS, for example, a rule for `/tmp/a` has to deny `/private/tmp/a` too.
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

/// The entries of `permissions.allow`, `permissions.deny` or a like `list`, in JSON settings of the
/// form that claude, copilot and qwen use.
pub(super) fn permissions<'a>(
    settings: &'a Map<String, Value>,
    list: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let entries = settings.get("permissions").and_then(|permissions| permissions[list].as_array());
    entries.into_iter().flatten().filter_map(Value::as_str)
}

/// The `Read(...)` entries of `permissions.deny`, as deny rules. Relative paths start at `root`,
/// and `source` names the settings file in messages.
pub(super) fn deny_rules_in(
    settings: &Map<String, Value>,
    root: &Path,
    source: &str,
) -> Vec<DenyRule> {
    let home = std::env::home_dir().unwrap_or_default();
    DenyRule::of_tool_rules(permissions(settings, "deny"), root, &home, source)
}

/// Whether an environment variable is set and not empty.
pub(super) fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// The existing files and directories that the rules deny. Landlock needs this list, since it takes
/// no patterns. The walk enters only directories in which a rule could make a difference.
pub fn denied_places(rules: &DenyRules) -> Result<Vec<PathBuf>> {
    const MOST_VISITED: usize = 500_000;
    let (mut denied, mut to_visit) = (Vec::new(), vec![PathBuf::from("/")]);
    for _ in 0..MOST_VISITED {
        let Some(path) = to_visit.pop() else { return Ok(denied) };
        if !path.is_symlink() && path.is_dir() && rules.differ_beneath(&path) {
            let entries = std::fs::read_dir(&path).into_iter().flatten().flatten();
            to_visit.extend(entries.map(|entry| entry.path()));
        } else if rules.denial(&path).is_some() {
            denied.push(path);
        }
    }
    let reason = "the wildcards in the deny rules cover too many files for Landlock to hide them";
    Err(Failure::new(FailureKind::Policy, reason).with_hint(
        "use another CLI, or `rubber-duck review`, whose tools apply the rules themselves",
    ))
}
