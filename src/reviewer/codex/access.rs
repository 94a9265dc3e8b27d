//! What the commands of codex's model may read and write.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::PROFILE;
use super::config::{Config, quoted};
use super::permissions::{self, Permissions};
use crate::base::error::{Failure, FailureKind, Result};
use crate::change::deny_rules::{ReadRule, ReadRules};
use crate::reviewer::call::{Call, Role, Sandbox, Tools};
use crate::reviewer::deny_rules;
use crate::reviewer::program::Invocation;
use crate::sys::process;

const OWN_PROFILE: &str = "rubber_duck";
/// A command could read codex's own variables, with every token among them, in `/proc/$PPID/environ`. Landlock
/// hides one file by opening all that now lies beside it. So this also hides each process that starts later.
const ENVIRONMENTS: &str = "/proc/self/environ";

/// Sets the sandbox up. `--sandbox` replaces the user's profile, deny rules included, so where commands run
/// we give a profile of our own.
pub fn grant(program: &Path, call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let config = Config::load();
    let is_fixer = matches!(call.role, Role::Fix);
    if matches!(call.sandbox, Sandbox::Refused(_)) {
        invocation.option("--sandbox", Some("danger-full-access"));
        invocation.hidden = deny_rules::denied_places(call.rules)?;
        invocation.hidden.push(ENVIRONMENTS.into());
        if is_fixer {
            invocation.hidden.extend(users_files(program, call));
        }
    } else if let Some(forced) = permissions::forced(&config) {
        let Some(name) = forced.usable.filter(|_| !is_fixer) else {
            let reason = format!(
                "{} allows no profile that keeps codex to the fix's checkout",
                forced.source
            );
            return Err(Failure::new(FailureKind::Policy, reason).with_hint("name another --fixer"));
        };
        invocation.option("-c", Some(format!("default_permissions={}", quoted(&name))));
        if call.has_shell() {
            let gap = format!("{} replaces our permission profile by `{name}`", forced.source);
            invocation.unenforced.push(gap);
        }
    } else if matches!(call.tools, Tools::Ours(_)) {
        invocation.option("--sandbox", Some("read-only"));
    } else {
        let users = Permissions::of_user(&config);
        let is_kept = is_fixer || matches!(call.tools, Tools::KeptToFolder);
        let opened = if is_kept { one_folder(program, call) } else { as_for_user(call, &users) };
        let filesystem = own_profile(call, opened, denied(call, is_kept), users.glob_depth);
        invocation.option("-c", Some(format!("default_permissions=\"{OWN_PROFILE}\"")));
        invocation.option("-c", Some(format!("permissions.{OWN_PROFILE}.filesystem={filesystem}")));
        invocation.hides_keys = true;
    }
    Ok(())
}

/// Each place, and the access to it.
type Entries = BTreeMap<PathBuf, &'static str>;

/// The call's own folders, and what it takes to run a command: the system's programs, and codex itself.
fn one_folder(program: &Path, call: &Call<'_>) -> Entries {
    let mut places = vec![":minimal".into(), call.cwd.to_owned(), call.private.join("bin")];
    places.extend(call.readable.iter().cloned().chain(own_files(program)));
    places.into_iter().map(|place| (place, "read")).collect()
}

/// codex starts each command through its own executable, and brings a few programs with it. A launcher
/// script or a shim hides where those are, but in its sandbox `apply_patch` is a link to that executable.
fn own_files(program: &Path) -> Vec<PathBuf> {
    let asked = super::in_sandbox(program, &["sh", "-c", "readlink \"$(command -v apply_patch)\""]);
    let executable = PathBuf::from(asked.map(|output| output.stdout_text()).unwrap_or_default());
    let package =
        executable.ancestors().nth(2).filter(|above| above.join("codex-package.json").exists());
    Vec::from_iter(package.unwrap_or(&executable).canonicalize())
}

/// What Landlock hides from a fixer that has no sandbox: the user's checkout, and each folder in their home
/// but those from which codex, node and codex's settings come.
fn users_files(program: &Path, call: &Call<'_>) -> Vec<PathBuf> {
    let mut needed = vec![program.to_owned(), call.cwd.to_owned(), call.private.to_owned()];
    needed.extend(process::find("node").into_iter().chain(PROFILE.home_dir()));
    needed.extend(needed.clone().iter().flat_map(|place| place.canonicalize()));
    let home = std::env::home_dir().into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let places = home.map(|entry| entry.path()).chain([call.project.root.clone()]);
    let real = places.flat_map(|place| place.canonicalize());
    real.filter(|place| !needed.iter().any(|file| file.starts_with(place))).collect()
}

/// What the user's own profile lets a model read, and what the call is about.
fn as_for_user(call: &Call<'_>, users: &Permissions) -> Entries {
    let mut entries = Entries::new();
    if !users.is_allow_list() {
        entries.insert(":root".into(), "read");
    }
    if users.opens_minimal() {
        entries.insert(":minimal".into(), "read");
    }
    let opened = call.rules.0.iter().filter(|rule| rule.allows && rule.is_literal());
    for place in opened.map(|rule| rule.literal_start()).chain(borrowed(call)) {
        // A link in the reviewed content must not open what it leads to.
        if place.canonicalize().is_ok_and(|real| real == place) {
            entries.insert(place, "read");
        }
    }
    entries
}

/// The keys, and what the rules deny. `is_kept` says that only one folder is open.
fn denied(call: &Call<'_>, is_kept: bool) -> Vec<PathBuf> {
    let rules = call.rules.0.iter().filter(|rule| !rule.allows && rule.pattern() != "/").cloned();
    let (literal, mut wildcards): (Vec<_>, Vec<_>) = rules.partition(ReadRule::is_literal);
    wildcards.retain(|rule| !is_kept || rule.literal_start().starts_with(call.cwd));
    let literal = literal.iter().map(|rule| rule.pattern().into());
    literal.chain(matches_of(&ReadRules(wildcards))).chain(call.keys.iter().cloned()).collect()
}

/// The places that these rules match, or their globs where the places are too many to name.
///
/// On Linux codex's own handling of globs is the second choice. It refuses every command if a glob starts at
/// the root, matches over 8,192 files, or matches a file in a hidden directory.
fn matches_of(wildcards: &ReadRules) -> Vec<PathBuf> {
    // The profile is one argument, and Linux limits that to 128 KiB.
    let fits = |places: &Vec<PathBuf>| format!("{places:?}").len() < 64_000;
    if cfg!(target_os = "linux")
        && let Some(places) = deny_rules::denied_places(wildcards).ok().filter(fits)
    {
        return places;
    }
    // codex matches a glob against files only, and a rule such as `**/billing` means a directory too.
    let globs = wildcards.0.iter().flat_map(|rule| [rule.pattern(), rule.pattern() + "/**"]);
    globs.map(PathBuf::from).collect()
}

/// The profile with these `entries`, less what is `denied`. Only a fixer can write.
fn own_profile(
    call: &Call<'_>,
    mut entries: Entries,
    mut denied: Vec<PathBuf>,
    glob_depth: Option<i64>,
) -> String {
    if matches!(call.role, Role::Fix) {
        entries.extend([(call.cwd.to_owned(), "write"), (":tmpdir".into(), "write")]);
        entries.insert(call.cwd.join(".git"), "read");
    }
    // bubblewrap can mount neither over a link nor inside a place that it has hidden.
    denied = denied.into_iter().map(|place| place.canonicalize().unwrap_or(place)).collect();
    denied.sort();
    for place in denied {
        let nearest =
            place.ancestors().filter(|above| above.exists()).find_map(|above| entries.get(above));
        if nearest != Some(&"none") {
            entries.insert(place, "none");
        }
    }
    let mut written = Vec::from_iter(
        entries
            .iter()
            .map(|(place, access)| format!("{}=\"{access}\"", quoted(&place.to_string_lossy()))),
    );
    written.extend(glob_depth.map(|depth| format!("glob_scan_max_depth={depth}")));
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
