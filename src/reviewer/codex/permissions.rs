//! codex's permission profiles: what the user's lets a model read, and which one a review runs under.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::config::{self, Config, MANAGED, REQUIREMENTS, entries, quoted, word, words};
use crate::change::deny_rules::{ReadRule, ReadRules};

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
        let [own, others] = [self, other].map(|profile| ReadRules(profile.rules(root, &home)));
        let mut opened = own.0.iter().filter(|rule| rule.allows).map(ReadRule::literal_start);
        opened.any(|place| others.denial(&place).is_some() && own.denial(&place).is_none())
    }

    /// Its rules on reading, in the checkout at `root`.
    pub fn rules(&self, root: &Path, home: &Path) -> Vec<ReadRule> {
        let source = format!("codex's permission profile `{}`", self.name);
        let mut rules = Vec::new();
        if self.is_allow_list() {
            rules.push(ReadRule::denying(Path::new("/"), "", &source));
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
            let rule = ReadRule::denying(&anchor, &format!("{pattern}/{path}"), &source);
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
pub fn required_rules(config: &Config, home: &Path) -> Vec<ReadRule> {
    let places = words(&config.requirements, &["permissions", "filesystem", "deny_read"]);
    let rule = |place| {
        let (anchor, pattern) = anchored(place, Path::new("/etc/codex"), home);
        ReadRule::denying(&anchor, pattern, REQUIREMENTS)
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

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn config(user: &str, managed: &str, requirements: &str) -> Config {
        let [user, managed, requirements] =
            [user, managed, requirements].map(|text| text.parse().unwrap());
        Config { user, managed, requirements }
    }

    fn denied<const N: usize>(user: &str, paths: [&str; N]) -> [bool; N] {
        let profile = Permissions::of_user(&config(user, "", ""));
        let rules = ReadRules(profile.rules(Path::new("/home/me/repo"), Path::new("/home/me")));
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
                .map(|profile| ReadRules(profile.rules(Path::new("/project"), Path::new("/home/me"))));
            for path in ["/etc/b", "/srv/b", "/srv/a/b", "/srv/a/a/b"].map(Path::new) {
                prop_assert!(users.denial(path).is_none() || usable.denial(path).is_some(), "{:?}", path);
            }
        }
    }
}
