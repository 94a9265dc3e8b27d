//! codex's permission profiles: what the user's lets a model read, and which one a review runs under.
//!
//! What the commands of codex's model may read and write.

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
const DEFAULT: &str = "default_permissions";
const ALLOWED: &str = "allowed_permission_profiles";
/// More than any real chain of `extends`, which may also be a circle.
const MOST_ANCESTORS: usize = 16;

/// A profile, with what it inherits.
#[derive(Default)]
pub struct Permissions {
    pub name: String,
    /// Each place as the profile spells it, a path or glob below that, and the access.
    entries: Vec<(String, String, String)>,
    pub glob_depth: Option<i64>,
}

impl Permissions {
    /// The profile of a plain `codex`.
    pub fn of_user(config: &Config) -> Self {
        let settings = config.effective();
        let allowed = allowed(config);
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

    /// Whether it lets a model read only the places that it lists.
    pub fn is_allow_list(&self) -> bool {
        !self.entries.iter().any(|(place, path, access)| {
            matches!(&**place, ":root" | "/") && path.is_empty() && allows(access)
        })
    }

    /// Whether it opens the system's own programs and libraries, which only codex can name.
    pub fn opens_minimal(&self) -> bool {
        self.entries.iter().any(|(place, _, access)| place == ":minimal" && allows(access))
    }

    fn denials(&self) -> impl Iterator<Item = &(String, String, String)> {
        self.entries.iter().filter(|(.., access)| !allows(access))
    }

    /// Whether it keeps from a model all that `other` does.
    fn is_as_strict_as(&self, other: &Self) -> bool {
        if self.name == other.name {
            return true;
        }
        let has_all_denials = other.denials().all(|denial| self.denials().any(|own| own == denial));
        has_all_denials && !other.is_allow_list() && !self.reopens_a_place_of(other)
    }

    /// Whether it opens a place within one that `other` denies.
    fn reopens_a_place_of(&self, other: &Self) -> bool {
        // Any root will do, as long as both have the same.
        let (root, home) = (Path::new("/:workspace"), std::env::home_dir().unwrap_or_default());
        let [own, others] = [self, other].map(|profile| DenyRules(profile.rules(root, &home)));
        let mut opened = own.0.iter().filter(|rule| rule.allows).map(DenyRule::literal_start);
        opened.any(|place| others.denial(&place).is_some() && own.denial(&place).is_none())
    }

    /// Its rules on reading, in the checkout at `root`.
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
                // A reviewer has a temporary directory of its own.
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

fn anchored<'a>(place: &'a str, directory: &Path, home: &Path) -> (PathBuf, &'a str) {
    match place.strip_prefix('~') {
        Some(rest) => (home.to_owned(), rest),
        None if place.starts_with('/') => (PathBuf::from("/"), place),
        None => (directory.to_owned(), place),
    }
}

/// What the administrator denies under every profile.
pub fn required_rules(config: &Config, home: &Path) -> Vec<DenyRule> {
    let places = words(&config.requirements, &["permissions", "filesystem", "deny_read"]);
    let rule = |place| {
        let (anchor, pattern) = anchored(place, Path::new("/etc/codex"), home);
        DenyRule::denying(&anchor, pattern, REQUIREMENTS)
    };
    places.into_iter().flatten().map(rule).collect()
}

fn allowed(config: &Config) -> Option<Vec<&str>> {
    let listed = config.requirements.get(ALLOWED)?.as_table()?.iter();
    Some(listed.filter(|(_, on)| on.as_bool() == Some(true)).map(|(name, _)| &**name).collect())
}

/// A policy that lets us name no profile of our own.
pub struct ForcedProfile {
    pub source: &'static str,
    /// One that it allows, which cannot write and denies what the user's does.
    pub usable: Option<String>,
}

pub fn forced(config: &Config) -> Option<ForcedProfile> {
    let users = Permissions::of_user(config);
    let (source, others) = if config.managed.contains_key(DEFAULT) {
        (MANAGED, Vec::new())
    } else {
        (REQUIREMENTS, allowed(config)?)
    };
    let is_allowed = |name: &&str| allowed(config).is_none_or(|allowed| allowed.contains(name));
    let candidates = [users.name.as_str()].into_iter().chain(others).filter(is_allowed);
    let usable = candidates
        .map(|name| Permissions::named(config, name))
        .find(|profile| !profile.can_write() && profile.is_as_strict_as(&users));
    Some(ForcedProfile { source, usable: usable.map(|profile| profile.name) })
}

/// The setting that keeps the user's profile out of the sandbox probe. One that may write would fail
/// there for a reason that no review has.
pub fn for_probe(config: &Config) -> Option<String> {
    let name = forced(config).and_then(|forced| forced.usable).unwrap_or(READ_ONLY.to_owned());
    (Permissions::of_user(config).name != READ_ONLY).then(|| format!("{DEFAULT}={}", quoted(&name)))
}

const OWN_PROFILE: &str = "rubber_duck";
/// A command could read codex's own variables, with every token among them, in `/proc/$PPID/environ`. Landlock
/// hides one file by opening all that now lies beside it. So this also hides each process that starts later.
const ENVIRONMENTS: &str = "/proc/self/environ";

/// Sets the sandbox up. `--sandbox` replaces the user's profile, deny rules included, so where commands run
/// we give a profile of our own.
pub fn grant_access(program: &Path, call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let config = Config::load();
    let is_fixer = matches!(call.role, Role::Fix);
    if matches!(call.sandbox, Sandbox::Refused(_)) {
        invocation.option("--sandbox", Some("danger-full-access"));
        invocation.hidden = constraints::denied_places(call.rules)?;
        invocation.hidden.push(ENVIRONMENTS.into());
        if is_fixer {
            invocation.hidden.extend(users_files(program, call));
        }
    } else if let Some(forced) = self::forced(&config) {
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
    let asked = in_sandbox(program, &["sh", "-c", "readlink \"$(command -v apply_patch)\""]);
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
    let (literal, mut wildcards): (Vec<_>, Vec<_>) = rules.partition(DenyRule::is_literal);
    wildcards.retain(|rule| !is_kept || rule.literal_start().starts_with(call.cwd));
    let literal = literal.iter().map(|rule| rule.pattern().into());
    literal.chain(matches_of(&DenyRules(wildcards))).chain(call.keys.iter().cloned()).collect()
}

/// The places that these rules match, or their globs where the places are too many to name.
///
/// On Linux codex's own handling of globs is the second choice. It refuses every command if a glob starts at
/// the root, matches over 8,192 files, or matches a file in a hidden directory.
fn matches_of(wildcards: &DenyRules) -> Vec<PathBuf> {
    // The profile is one argument, and Linux limits that to 128 KiB.
    let fits = |places: &Vec<PathBuf>| format!("{places:?}").len() < 64_000;
    if cfg!(target_os = "linux")
        && let Some(places) = constraints::denied_places(wildcards).ok().filter(fits)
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

/// Runs a command of ours in codex's read-only sandbox. No model is called.
pub fn in_sandbox(program: &Path, command: &[&str]) -> Result<Output> {
    let profile = for_probe(&config::Config::load());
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
            forced(&config(user, managed, requirements)).map(|forced| forced.usable)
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
        let usable = |opened: &str| {
            let user = "default_permissions = 'mine'\n\
                permissions.mine = { extends = ':workspace', filesystem = { '/srv' = 'deny' } }";
            let requirements = format!(
                "permissions.other = {{ extends = ':read-only', filesystem = {{ '/srv' = 'deny', '{opened}' = 'read' }} }}\n\
                {ALLOWED} = {{ mine = true, other = true }}"
            );
            forced(&config(user, "", &requirements)).unwrap().usable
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
            let Some(name) = forced(&config).unwrap().usable else { return Ok(()) };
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
