//! What the commands of codex's model may read and write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::config::{Config, quoted};
use super::permissions::{self, Permissions};
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::read_rules::ReadRules;
use crate::reviewer::program::Invocation;
use crate::reviewer::{Call, Role, Sandbox};

const OWN_PROFILE: &str = "rubber_duck";
/// The limit on the files that are looked at to find those which wildcards deny.
const MOST_VISITED: usize = 500_000;

/// Sets the sandbox up. `--sandbox` replaces the user's profile, deny rules included, so a profile
/// of our own is used wherever codex is known to take one.
pub fn grant(call: &Call<'_>, knows_profiles: bool, invocation: &mut Invocation) -> Result<()> {
    let config = Config::load();
    let is_fixer = matches!(call.role, Role::Fix);
    let forced = permissions::forced(&config);
    if matches!(call.sandbox, Sandbox::Refused(_)) {
        invocation.option("--sandbox", Some("danger-full-access"));
        invocation.hidden = denied_places(call.rules)?;
    } else if let Some(forced) = forced {
        // A fixer gets the profile of a plain `codex`, which is the one that may write.
        if !is_fixer && let Some(name) = forced.usable {
            invocation.option("-c", Some(format!("default_permissions={}", quoted(&name))));
            let source = forced.source;
            invocation
                .unenforced
                .push(format!("{source} replaces our permission profile by `{name}`"));
        }
    } else if knows_profiles || call.rules.denies_anything() {
        let filesystem = own_profile(call, &Permissions::of_user(&config));
        invocation.option("-c", Some(format!("default_permissions=\"{OWN_PROFILE}\"")));
        invocation.option("-c", Some(format!("permissions.{OWN_PROFILE}.filesystem={filesystem}")));
        invocation.hides_keys = true;
    } else if is_fixer {
        invocation.option("--sandbox", Some("workspace-write"));
        invocation.option("-c", Some("sandbox_workspace_write={writable_roots=[],network_access=false,exclude_slash_tmp=true}"));
    } else {
        invocation.option("--sandbox", Some("read-only"));
    }
    Ok(())
}

/// The user's profile with nothing writable, without the keys, and with what the call is about.
fn own_profile(call: &Call<'_>, users: &Permissions) -> String {
    let rules = call.rules;
    let mut entries: BTreeMap<PathBuf, &str> = BTreeMap::new();
    if !users.is_allow_list() {
        entries.insert(":root".into(), "read");
    }
    if users.opens_minimal() {
        entries.insert(":minimal".into(), "read");
    }
    let opened = rules.0.iter().filter(|rule| rule.allows && rule.is_literal());
    for place in opened.map(|rule| rule.literal_start()).chain(borrowed(call)) {
        // A link in the reviewed content must not open what it leads to.
        if place.canonicalize().is_ok_and(|real| real == place) {
            entries.insert(place, "read");
        }
    }
    if matches!(call.role, Role::Fix) {
        entries.extend([(call.cwd.to_owned(), "write"), (":tmpdir".into(), "write")]);
        entries.insert(call.cwd.join(".git"), "read");
    }
    let denials = rules.0.iter().filter(|rule| !rule.allows && rule.pattern() != "/");
    let mut denied = Vec::from_iter(denials.map(|rule| PathBuf::from(rule.pattern())));
    denied.extend_from_slice(call.keys);
    // bubblewrap can mount neither over a link nor inside a place that it has hidden.
    denied = denied.into_iter().map(|place| place.canonicalize().unwrap_or(place)).collect();
    denied.sort();
    for place in denied {
        if place.ancestors().find_map(|above| entries.get(above)) != Some(&"none") {
            entries.insert(place, "none");
        }
    }
    let mut written = Vec::from_iter(
        entries
            .iter()
            .map(|(place, access)| format!("{}=\"{access}\"", quoted(&place.to_string_lossy()))),
    );
    written.extend(users.glob_depth.map(|depth| format!("glob_scan_max_depth={depth}")));
    format!("{{{}}}", written.join(","))
}

/// What git needs in a snapshot although the rules may not list it: the checkout's objects, and our
/// wrapper.
fn borrowed(call: &Call<'_>) -> Vec<PathBuf> {
    let is_open = |place: &Path| call.rules.denial(place).is_none();
    let mut places = Vec::new();
    if call.is_our_prompt && is_open(&call.project.root) {
        let alternates = std::fs::read_to_string(call.cwd.join(".git/objects/info/alternates"));
        places.extend(alternates.unwrap_or_default().lines().map(PathBuf::from));
    }
    places.push(call.private.join("bin"));
    places.retain(|place| !is_open(place));
    places
}

/// The places that the rules deny now, for Landlock, which knows no patterns.
fn denied_places(rules: &ReadRules) -> Result<Vec<PathBuf>> {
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
    let reason =
        "without codex's sandbox, the wildcards in its deny rules cover too many files to search";
    Err(Failure::new(FailureKind::Policy, reason)
        .with_hint(crate::domain::confinement::BUBBLEWRAP_FIX))
}
