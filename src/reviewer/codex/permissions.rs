//! codex's permission profiles, which say what the model's commands may read and write.
//!
//! A profile maps paths to `read`, `write`, or `deny` (also spelled `none`). It can extend another
//! profile, and names that start with a colon, such as `:read-only` and `:root`, are built in.
//!
//! This file has two halves. The first reads the user's profile into [`Permissions`], for its deny
//! rules, and finds out whether a policy limits the choice of profiles. The second,
//! [`grant_access`], chooses the profile for a call. That is usually one that we write: it cannot
//! write, it keeps the user's deny rules, and it hides their credentials.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::PROFILE;
use super::config::{self, Config, MANAGED, REQUIREMENTS, entries, quoted, word, words};
use crate::base::error::{Failure, FailureKind, Result};
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::reviewer::call::{Call, Role, Tools};
use crate::reviewer::constraints::{self, Sandbox};
use crate::reviewer::program::{Invocation, probe};
use crate::sys::process::{self, Output};

const READ_ONLY: &str = ":read-only";
/// The setting that chooses the profile.
const DEFAULT: &str = "default_permissions";
/// The requirement that lists the profiles which may be chosen.
const ALLOWED: &str = "allowed_permission_profiles";
/// A bound on a chain of `extends`, which may be a circle. No real chain is this long.
const MOST_ANCESTORS: usize = 16;

/// The name of the profile that we write for a call.
const OWN_PROFILE: &str = "rubber_duck";
/// Hidden when codex has no sandbox, since a command could read codex's variables, with every token
/// among them, in `/proc/$PPID/environ`.
///
/// Landlock hides a file by allowing everything else that exists around it when the rules are made.
/// So hiding this one file also hides the `/proc` entry of each process that starts later.
const PROCESS_ENVIRONMENTS: &str = "/proc/self/environ";

/// A permission profile, merged with the profiles that it extends.
#[derive(Default)]
pub struct Permissions {
    pub name: String,
    /// Each entry is a location as the profile spells it, a path or glob below that location (or
    /// nothing), and the access. For example, `(":workspace_roots", "**/*.env", "deny")`.
    entries: Vec<(String, String, String)>,
    /// The profile's `glob_scan_max_depth`.
    glob_depth: Option<i64>,
}

impl Permissions {
    /// The profile that a plain `codex` would use.
    pub fn of_user(config: &Config) -> Self {
        let settings = config.effective();
        let allowed = allowed_profiles(config);
        let chosen = word(&settings, &[DEFAULT])
            .filter(|name| allowed.as_ref().is_none_or(|allowed| allowed.contains(name)));
        Self::named(config, chosen.or(word(&config.requirements, &[DEFAULT])).unwrap_or(READ_ONLY))
    }

    fn named(config: &Config, name: &str) -> Self {
        let settings = config::merged(config.effective(), config.requirements.clone());
        let parent = |name: &&str| word(&settings, &["permissions", name, "extends"]);
        let chain = Vec::from_iter(std::iter::successors(Some(name), parent).take(MOST_ANCESTORS));
        let mut filesystem = Table::new();
        for ancestor in chain.into_iter().rev() {
            let own = match ancestor {
                READ_ONLY => toml::toml! { ":root" = "read" },
                // Any other built-in profile can read everything and write somewhere.
                _ if ancestor.starts_with(':') => toml::toml! {
                    ":root" = "read"
                    ":tmpdir" = "write"
                },
                _ => entries(&settings, &["permissions", ancestor, "filesystem"])
                    .map(|(place, access)| (place.clone(), access.clone()))
                    .collect(),
            };
            filesystem = config::merged(filesystem, own);
        }
        let mut profile = Self { name: name.to_owned(), ..Self::default() };
        for (place, value) in filesystem {
            match value {
                Value::String(access) => profile.entries.push((place, String::new(), access)),
                Value::Table(beneath) => {
                    for (path, access) in beneath {
                        let access = access.as_str().unwrap_or_default().to_owned();
                        profile.entries.push((place.clone(), path, access));
                    }
                }
                depth => profile.glob_depth = depth.as_integer(),
            }
        }
        profile
    }

    fn can_write(&self) -> bool {
        self.entries.iter().any(|(.., access)| access == "write")
    }

    /// Whether it lets a model read only the paths that it lists.
    pub fn is_allow_list(&self) -> bool {
        !self.entries.iter().any(|(place, path, access)| {
            matches!(&**place, ":root" | "/") && path.is_empty() && allows(access)
        })
    }

    /// Whether it allows `:minimal`: the system's programs and libraries, whose paths only codex
    /// knows.
    fn allows_minimal(&self) -> bool {
        self.entries.iter().any(|(place, _, access)| place == ":minimal" && allows(access))
    }

    fn denials(&self) -> impl Iterator<Item = &(String, String, String)> {
        self.entries.iter().filter(|(.., access)| !allows(access))
    }

    /// Whether it denies all that `other` denies. In doubt the answer is no.
    fn is_as_strict_as(&self, other: &Self) -> bool {
        if self.name == other.name {
            return true;
        }
        let has_all_denials = other.denials().all(|denial| self.denials().any(|own| own == denial));
        has_all_denials && !other.is_allow_list() && !self.allows_a_path_denied_by(other)
    }

    /// Whether it allows a path inside one that `other` denies.
    fn allows_a_path_denied_by(&self, other: &Self) -> bool {
        // Any path will do for the checkout, as long as both profiles get the same one.
        let (root, home) = (Path::new("/:workspace"), std::env::home_dir().unwrap_or_default());
        let [own, others] = [self, other].map(|profile| DenyRules(profile.rules(root, &home)));
        let mut readable = own.0.iter().filter(|rule| rule.allows).map(DenyRule::literal_start);
        readable.any(|place| others.denial(&place).is_some() && own.denial(&place).is_none())
    }

    /// What it says about reading, as rules for the checkout at `root`. An allow list becomes a
    /// deny rule for `/`, with an allow rule for each listed path.
    pub fn rules(&self, root: &Path, home: &Path) -> Vec<DenyRule> {
        let source = format!("codex's permission profile `{}`", self.name);
        let mut rules = Vec::new();
        if self.is_allow_list() {
            rules.push(DenyRule::denying(Path::new("/"), "", &source));
        }
        for (place, path, access) in &self.entries {
            let (anchor, pattern) = match place.as_str() {
                ":root" => (PathBuf::from("/"), ""),
                ":workspace_roots" | ":project_roots" | ":cwd" => (root.to_owned(), ""),
                ":slash_tmp" => (PathBuf::from("/tmp"), ""),
                // This skips `:tmpdir`, for one, since a reviewer has a temporary directory of its
                // own.
                special if special.starts_with(':') => continue,
                place => anchored(place, Path::new("/"), home),
            };
            let rule = DenyRule::denying(&anchor, &format!("{pattern}/{path}"), &source);
            if rule.pattern() != "/" {
                rules.push(rule.allowing(allows(access)));
            }
        }
        rules
    }
}

fn allows(access: &str) -> bool {
    matches!(access, "read" | "write")
}

/// Splits a path from the configuration into the directory at which it starts and the rest. A
/// relative path starts at `directory`.
fn anchored<'a>(place: &'a str, directory: &Path, home: &Path) -> (PathBuf, &'a str) {
    match place.strip_prefix('~') {
        Some(rest) => (home.to_owned(), rest),
        None if place.starts_with('/') => (PathBuf::from("/"), place),
        None => (directory.to_owned(), place),
    }
}

/// The deny rules that the administrator imposes under every profile.
pub fn required_rules(config: &Config, home: &Path) -> Vec<DenyRule> {
    let places = words(&config.requirements, &["permissions", "filesystem", "deny_read"]);
    let rule = |place| {
        let (anchor, pattern) = anchored(place, Path::new("/etc/codex"), home);
        DenyRule::denying(&anchor, pattern, REQUIREMENTS)
    };
    places.into_iter().flatten().map(rule).collect()
}

/// The profiles that the requirements allow, or `None` if they allow any.
fn allowed_profiles(config: &Config) -> Option<Vec<&str>> {
    let listed = config.requirements.get(ALLOWED)?.as_table()?.iter();
    Some(listed.filter(|(_, on)| on.as_bool() == Some(true)).map(|(name, _)| &**name).collect())
}

/// A policy that sets or lists the profiles, so that we cannot give codex one of our own.
pub struct ForcedProfile {
    /// The policy's file.
    pub source: &'static str,
    /// A profile that the policy allows, that cannot write, and that denies all that the user's
    /// profile denies. Without one, codex cannot review.
    pub usable: Option<String>,
}

/// `None` if no policy limits the choice of profiles.
pub fn forced_profile(config: &Config) -> Option<ForcedProfile> {
    let users = Permissions::of_user(config);
    let (source, others) = if config.managed.contains_key(DEFAULT) {
        (MANAGED, Vec::new())
    } else {
        (REQUIREMENTS, allowed_profiles(config)?)
    };
    let is_allowed =
        |name: &&str| allowed_profiles(config).is_none_or(|allowed| allowed.contains(name));
    let candidates = [users.name.as_str()].into_iter().chain(others).filter(is_allowed);
    let usable = candidates
        .map(|name| Permissions::named(config, name))
        .find(|profile| !profile.can_write() && profile.is_as_strict_as(&users));
    Some(ForcedProfile { source, usable: usable.map(|profile| profile.name) })
}

/// The setting that replaces the user's profile by a read-only one in a probe of the sandbox. A
/// profile that may write could fail there for a reason that no review would meet.
fn probe_setting(config: &Config) -> Option<String> {
    let name =
        forced_profile(config).and_then(|forced| forced.usable).unwrap_or(READ_ONLY.to_owned());
    (Permissions::of_user(config).name != READ_ONLY).then(|| format!("{DEFAULT}={}", quoted(&name)))
}

/// Adds the flags that say what the model's commands may read and write.
///
/// `--sandbox read-only` replaces the user's profile, deny rules included. So it is used only with
/// rubber-duck's tools, where codex runs no command. Otherwise we write a profile of our own,
/// unless a policy forbids that or codex's sandbox cannot start.
pub fn grant_access(program: &Path, call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let config = Config::load();
    let is_fixer = matches!(call.role, Role::Fix);
    if matches!(call.sandbox, Sandbox::Refused(_)) {
        // codex's sandbox cannot start, so Landlock has to hide what a profile would deny.
        invocation.option("--sandbox", Some("danger-full-access"));
        invocation.hidden = constraints::denied_places(call.rules)?;
        invocation.hidden.push(PROCESS_ENVIRONMENTS.into());
        if is_fixer {
            invocation.hidden.extend(hidden_from_fixer(program, call));
        }
    } else if let Some(forced) = forced_profile(&config) {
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
        let is_one_folder = is_fixer || matches!(call.tools, Tools::KeptToFolder);
        let readable = if is_one_folder {
            entries_for_one_folder(program, call)
        } else {
            entries_like_users(call, &users)
        };
        let filesystem =
            own_profile(call, readable, denied_paths(call, is_one_folder), users.glob_depth);
        invocation.option("-c", Some(format!("default_permissions=\"{OWN_PROFILE}\"")));
        invocation.option("-c", Some(format!("permissions.{OWN_PROFILE}.filesystem={filesystem}")));
        invocation.hides_keys = true;
    }
    Ok(())
}

/// The entries of a profile that we write: each path, and the access to it.
type Entries = BTreeMap<PathBuf, &'static str>;

/// Read access to the call's own folders, and to what it takes to run a command: the system's
/// programs, our wrapper for git, and codex itself.
fn entries_for_one_folder(program: &Path, call: &Call<'_>) -> Entries {
    let mut places = vec![":minimal".into(), call.cwd.to_owned(), call.private.join("bin")];
    places.extend(call.readable.iter().cloned().chain(codex_files(program)));
    places.into_iter().map(|place| (place, "read")).collect()
}

/// The path of codex's package, or else of its executable. The sandbox must be able to read it,
/// since codex starts each command through its own executable and brings a few programs with it.
///
/// A launcher script or a shim hides where that is. But in codex's sandbox `apply_patch` is a link
/// to the executable, so we read that link there.
fn codex_files(program: &Path) -> Vec<PathBuf> {
    let asked = in_sandbox(program, &["sh", "-c", "readlink \"$(command -v apply_patch)\""]);
    let executable = PathBuf::from(asked.map(|output| output.stdout_text()).unwrap_or_default());
    let package =
        executable.ancestors().nth(2).filter(|above| above.join("codex-package.json").exists());
    Vec::from_iter(package.unwrap_or(&executable).canonicalize())
}

/// What Landlock hides from a fixer that runs without codex's sandbox: the user's checkout and
/// everything in their home directory. The entries that contain codex, node, codex's settings or
/// the call's own folders are left out.
fn hidden_from_fixer(program: &Path, call: &Call<'_>) -> Vec<PathBuf> {
    let mut needed = vec![program.to_owned(), call.cwd.to_owned(), call.private.to_owned()];
    needed.extend(process::find("node").into_iter().chain(PROFILE.home_dir()));
    needed.extend(needed.clone().iter().flat_map(|place| place.canonicalize()));
    let home = std::env::home_dir().into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let places = home.map(|entry| entry.path()).chain([call.project.root.clone()]);
    let real = places.flat_map(|place| place.canonicalize());
    real.filter(|place| !needed.iter().any(|file| file.starts_with(place))).collect()
}

/// Read access to what the user's own profile allows, and to what git needs in a snapshot.
fn entries_like_users(call: &Call<'_>, users: &Permissions) -> Entries {
    let mut entries = Entries::new();
    if !users.is_allow_list() {
        entries.insert(":root".into(), "read");
    }
    if users.allows_minimal() {
        entries.insert(":minimal".into(), "read");
    }
    let readable = call.rules.0.iter().filter(|rule| rule.allows && rule.is_literal());
    for place in readable.map(|rule| rule.literal_start()).chain(paths_for_git(call)) {
        // Skip a path that goes through a symlink, since the change could point that anywhere.
        if place.canonicalize().is_ok_and(|real| real == place) {
            entries.insert(place, "read");
        }
    }
    entries
}

/// The paths and globs that our profile denies: those of the deny rules, and the user's
/// credentials. If the call is confined to one folder, a wildcard that starts outside it is left
/// out.
fn denied_paths(call: &Call<'_>, is_one_folder: bool) -> Vec<PathBuf> {
    let rules = call.rules.0.iter().filter(|rule| !rule.allows && rule.pattern() != "/").cloned();
    let (literal, mut wildcards): (Vec<_>, Vec<_>) = rules.partition(DenyRule::is_literal);
    wildcards.retain(|rule| !is_one_folder || rule.literal_start().starts_with(call.cwd));
    let literal = literal.iter().map(|rule| rule.pattern().into());
    literal.chain(matches_of(&DenyRules(wildcards))).chain(call.keys.iter().cloned()).collect()
}

/// The existing paths that these rules match, or the rules' globs if the paths are too many.
///
/// On Linux we prefer paths to codex's own handling of globs. codex refuses every command if a glob
/// starts at the root, matches over 8,192 files, or matches a file in a hidden directory.
fn matches_of(wildcards: &DenyRules) -> Vec<PathBuf> {
    // The profile is one argument, and Linux limits that to 128 KiB.
    let fits = |places: &Vec<PathBuf>| format!("{places:?}").len() < 64_000;
    if cfg!(target_os = "linux")
        && let Some(places) = constraints::denied_places(wildcards).ok().filter(fits)
    {
        return places;
    }
    // codex matches a glob against files only, but a rule such as `**/billing` also means a
    // directory.
    let globs = wildcards.0.iter().flat_map(|rule| [rule.pattern(), rule.pattern() + "/**"]);
    globs.map(PathBuf::from).collect()
}

/// The `filesystem` table of our profile, as TOML: these `entries`, less what is `denied`. Only a
/// fixer can write, to its checkout (except `.git`) and to its temporary directory.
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
    // bubblewrap cannot mount over a symlink, nor inside a directory that it has already hidden. So
    // each path is resolved, and skipped if it lies in a denied one. Sorting puts parents first.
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

/// The paths that git needs in a snapshot and that the rules would deny: the checkout's objects,
/// which the snapshot borrows, and the folder with our wrapper for git.
fn paths_for_git(call: &Call<'_>) -> Vec<PathBuf> {
    let is_readable = |place: &Path| call.rules.denial(place).is_none();
    let mut places = Vec::new();
    if call.is_our_prompt && is_readable(&call.project.root) {
        let alternates = std::fs::read_to_string(call.cwd.join(".git/objects/info/alternates"));
        places.extend(alternates.unwrap_or_default().lines().map(PathBuf::from));
    }
    places.push(call.private.join("bin"));
    places.retain(|place| !is_readable(place));
    places
}

/// Runs a command in codex's read-only sandbox, as a probe. No model is called.
pub fn in_sandbox(program: &Path, command: &[&str]) -> Result<Output> {
    let profile = probe_setting(&Config::load());
    let settings = Vec::from_iter(profile.iter().flat_map(|setting| ["-c", setting]));
    probe(program, &[&settings, &["sandbox", "--"][..], command].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn config(user: &str, managed: &str, requirements: &str) -> Config {
        let [user, managed, requirements] =
            [user, managed, requirements].map(|text| text.parse().unwrap());
        Config { user, managed, requirements }
    }

    fn denied<const N: usize>(user: &str, paths: [&str; N]) -> [bool; N] {
        let profile = Permissions::of_user(&config(user, "", ""));
        let rules = DenyRules(profile.rules(Path::new("/home/me/repo"), Path::new("/home/me")));
        paths.map(|path| rules.denial(&Path::new("/home/me/repo").join(path)).is_some())
    }

    const MINE: &str = r#"
        default_permissions = "mine"
        permissions.base = { extends = ":workspace", filesystem = { "~/notes" = "deny", "/srv" = "deny" } }
        [permissions.mine]
        extends = "base"
        filesystem = { "/srv" = "read", ":workspace_roots" = { "**/*.env" = "deny", keys = "none" } }
    "#;

    #[test]
    fn a_profile_has_the_rules_of_its_ancestors_unless_it_replaces_them() {
        let paths = ["a/b.env", "keys/a", "/home/me/notes/a", "/srv/a", "a/keys", "/etc/a"];
        assert_eq!(denied(MINE, paths), [true, true, true, false, false, false]);
        assert_eq!(denied("", ["a", "/etc/a"]), [false, false]);
    }

    #[test]
    fn a_profile_that_lists_what_may_be_read_denies_the_rest() {
        let listing = r#"
            default_permissions = "own"
            permissions.own = { extends = "own", filesystem = { ":workspace_roots" = { src = "write" } } }
        "#;
        assert_eq!(denied(listing, ["src/a", "b", "/home/me/c"]), [false, true, true]);
    }

    #[test]
    fn a_forced_profile_must_not_write_nor_drop_a_rule() {
        let usable = |user, managed, requirements| {
            forced_profile(&config(user, managed, requirements)).map(|forced| forced.usable)
        };
        let both = "default_permissions = ':workspace'\n\
            allowed_permission_profiles = { ':workspace' = true, ':read-only' = true, mine = true }";
        assert_eq!(usable(MINE, "", ""), None);
        assert_eq!(usable("", "", both), Some(Some(READ_ONLY.to_owned())));
        assert_eq!(usable(MINE, "", both), Some(None));
        assert_eq!(
            usable("", "", "allowed_permission_profiles = { ':workspace' = true }"),
            Some(None)
        );
        assert_eq!(usable("", "default_permissions = ':workspace'", ""), Some(None));
    }

    #[test]
    fn a_forced_profile_must_not_open_a_place_within_a_denied_one() {
        let usable = |readable: &str| {
            let user = "default_permissions = 'mine'\n\
                permissions.mine = { extends = ':workspace', filesystem = { '/srv' = 'deny' } }";
            let requirements = format!(
                "permissions.other = {{ extends = ':read-only', filesystem = {{ '/srv' = 'deny', '{readable}' = 'read' }} }}\n\
                {ALLOWED} = {{ mine = true, other = true }}"
            );
            forced_profile(&config(user, "", &requirements)).unwrap().usable
        };
        assert_eq!(usable("/srv/a"), None);
        assert_eq!(usable("/opt").as_deref(), Some("other"));
    }

    fn filesystem() -> impl Strategy<Value = BTreeMap<String, String>> {
        prop::collection::btree_map("/srv(/a){0,2}", "read|read|read|deny|deny|none|write", 0..3)
    }

    /// The parent may close a circle.
    fn profile(parent: &str, filesystem: &BTreeMap<String, String>) -> Value {
        Value::try_from(serde_json::json!({"extends": parent, "filesystem": filesystem})).unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_usable_profile_is_allowed_writes_nothing_and_reads_no_more_than_the_users(
            parents in [":workspace|:workspace|:read-only|other", ":read-only|:read-only|mine|other"],
            users in filesystem(), added in filesystem(), allows_read_only: bool,
        ) {
            let mine = profile(&parents[0], &users);
            let other = profile(&parents[1], &users.into_iter().chain(added).collect());
            let user = format!("default_permissions = 'mine'\npermissions.mine = {mine}");
            let requirements = format!(
                "permissions.other = {other}\n{ALLOWED} = {{ mine = true, other = true, ':read-only' = {allows_read_only} }}"
            );
            let config = config(&user, "", &requirements);
            let Some(name) = forced_profile(&config).unwrap().usable else { return Ok(()) };
            prop_assert!(name != READ_ONLY || allows_read_only);
            let usable = Permissions::named(&config, &name);
            prop_assert!(!usable.can_write());
            let [usable, users] = [usable, Permissions::of_user(&config)]
                .map(|profile| DenyRules(profile.rules(Path::new("/project"), Path::new("/home/me"))));
            for path in ["/etc/b", "/srv/b", "/srv/a/b", "/srv/a/a/b"].map(Path::new) {
                prop_assert!(users.denial(path).is_none() || usable.denial(path).is_some(), "{:?}", path);
            }
        }
    }
}
