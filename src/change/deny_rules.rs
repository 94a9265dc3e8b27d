//! Deny rules: the paths that an agent's settings forbid its model to read.
//!
//! Each CLI has its own syntax, such as claude's `Read(./billing/**)`. Here all rules have one
//! form: an absolute path whose components may be globs.
//!
//! A rule is about the user's checkout, but a reviewer may work in a snapshot somewhere else. So a
//! rule is matched one component at a time, and the part that is left below the checkout can be
//! moved. `/home/me/**/*.key` then also gives `/tmp/snapshot/**/*.key`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::FileChange;
use crate::base::path::RepoPath;

/// A set of rules, which together decide whether a path is denied.
#[derive(Clone, Debug, Default)]
pub struct DenyRules(pub Vec<DenyRule>);

/// A rule that denies, or allows, the paths that it matches and everything beneath them.
#[derive(Clone, Debug)]
pub struct DenyRule {
    parts: Vec<Part>,
    /// Whether it is an allow rule, which permits a path inside a denied directory.
    pub allows: bool,
    ignores_case: bool,
    /// The later `Read(!pattern)` entries of its file. It does not match what they match.
    exceptions: Vec<Self>,
    /// The settings file that contains the rule, for messages.
    pub source: String,
    /// Whether the rule comes from the change under review, and is not in its base.
    pub is_new: bool,
}

/// One component of a rule's path.
#[derive(Clone, Debug)]
enum Part {
    Name(String),
    Glob(GlobMatcher),
    /// `**`, which matches any number of components.
    AnyDepth,
}

/// The result of matching a rule against a path.
struct PathMatch {
    /// The number of components in the longest prefix of the path that the rule matches. `None` if
    /// the rule does not apply to the path.
    depth: Option<usize>,
    /// The positions in the rule's `parts` from which it may still match something beneath the
    /// path.
    pending: BTreeSet<usize>,
}

impl DenyRule {
    /// A rule that denies `pattern`, which is relative to `anchor`. Wildcards in the anchor are
    /// taken literally.
    pub fn denying(anchor: &Path, pattern: &str, source: &str) -> Self {
        Self::new(anchor, pattern, false, source)
    }

    /// Parses the entries of one `permissions.deny` list, as claude and copilot write them. Only
    /// `Read` entries are used.
    ///
    /// A pattern that starts with `//` is absolute, and one with `~/` starts at `home`. Any other
    /// starts at the project's `root`. `!pattern` is an exception to the relative patterns before
    /// it.
    pub fn of_tool_rules<'a>(
        entries: impl Iterator<Item = &'a str>,
        root: &Path,
        home: &Path,
        source: &str,
    ) -> Vec<Self> {
        let (mut absolute, mut relative) = (Vec::new(), Vec::<Self>::new());
        let from = |anchor: &Path, pattern: &str| Self::new(anchor, pattern, true, source);
        for pattern in entries.filter_map(read_pattern) {
            if pattern.starts_with("//") {
                absolute.push(from(Path::new("/"), pattern));
            } else if let Some(rest) = pattern.strip_prefix("~/") {
                absolute.push(from(home, rest));
            } else if pattern.starts_with("../") {
                // Such a rule applies to what lies beside the project, and never to the project
                // itself.
                let beside = Some(from(root, pattern));
                absolute.extend(beside.filter(|rule| rule.match_path(root).depth.is_none()));
            } else if let Some(rest) = pattern.strip_prefix('!') {
                let exception = from(root, &at_any_depth(rest));
                relative.iter_mut().for_each(|rule| rule.exceptions.push(exception.clone()));
            } else if pattern.starts_with('/') {
                absolute.push(from(root, pattern));
            } else {
                relative.push(from(root, &at_any_depth(pattern)));
            }
        }
        [relative, absolute].concat()
    }

    fn new(anchor: &Path, pattern: &str, ignores_case: bool, source: &str) -> Self {
        let mut parts = literal_parts(anchor);
        for name in pattern.split('/') {
            let glob = GlobBuilder::new(name).case_insensitive(ignores_case).build();
            match (name, glob) {
                ("" | ".", _) => {}
                ("..", _) => drop(parts.pop()),
                ("**", _) => parts.push(Part::AnyDepth),
                (_, Ok(glob)) if name.contains(['*', '?', '[', '{', '\\']) => {
                    parts.push(Part::Glob(glob.compile_matcher()));
                }
                _ => parts.push(Part::Name(name.to_owned())),
            }
        }
        // A rule applies to everything beneath a match anyway, so a final `**` adds nothing.
        while matches!(parts.last(), Some(Part::AnyDepth)) {
            parts.pop();
        }
        Self {
            parts,
            allows: false,
            ignores_case,
            exceptions: Vec::new(),
            source: source.to_owned(),
            is_new: false,
        }
    }

    /// Makes it an allow rule if `allows` is true, and otherwise a deny rule.
    pub fn allowing(self, allows: bool) -> Self {
        Self { allows, ..self }
    }

    /// The rule as an absolute path or glob.
    pub fn pattern(&self) -> String {
        let words = self.parts.iter().map(|part| match part {
            Part::Name(name) => name.as_str(),
            Part::Glob(glob) => glob.glob().glob(),
            Part::AnyDepth => "**",
        });
        format!("/{}", Vec::from_iter(words).join("/"))
    }

    /// Whether it denies everything that its `pattern` matches, with no exception.
    pub fn always_denies(&self) -> bool {
        !self.allows && self.exceptions.is_empty()
    }

    /// Whether it has no wildcard.
    pub fn is_literal(&self) -> bool {
        self.literal_length() == self.parts.len()
    }

    /// The path before its first wildcard.
    pub fn literal_start(&self) -> PathBuf {
        let parts = self.parts[..self.literal_length()].to_vec();
        Self { parts, ..self.clone() }.pattern().into()
    }

    /// The same rule, with `start` in place of its `literal_start`. This is for another spelling of
    /// that path.
    pub fn starting_at(&self, start: &Path) -> Self {
        self.rest_below(start, self.literal_length())
    }

    fn literal_length(&self) -> usize {
        self.parts.iter().take_while(|part| matches!(part, Part::Name(_))).count()
    }

    /// The rule whose path is `directory`, followed by this rule's parts from `position` on.
    fn rest_below(&self, directory: &Path, position: usize) -> Self {
        Self {
            parts: [&literal_parts(directory), &self.parts[position..]].concat(),
            ..self.clone()
        }
    }

    /// Matches the rule against an absolute path, one component at a time. A `**` can match in
    /// several ways, so this tracks a set of positions in `parts`.
    fn match_path(&self, path: &Path) -> PathMatch {
        let mut found = PathMatch { depth: None, pending: BTreeSet::from([0]) };
        let mut names = names(path);
        for depth in 0.. {
            if found.pending.remove(&self.parts.len()) && !self.is_excepted(path, depth) {
                found.depth = Some(depth);
            }
            if found.pending.is_empty() {
                break;
            }
            let Some(name) = names.next() else { break };
            found.pending =
                found.pending.iter().flat_map(|position| self.step(*position, name)).collect();
        }
        found
    }

    /// Whether an exception matches exactly the first `depth` components of `path`.
    fn is_excepted(&self, path: &Path, depth: usize) -> bool {
        let place = PathBuf::from_iter(path.components().take(depth + 1));
        self.exceptions.iter().any(|other| other.match_path(&place).depth == Some(depth))
    }

    /// The positions in `parts` that are reached from `position` by matching one more component.
    fn step(&self, position: usize, name: &OsStr) -> Vec<usize> {
        let matches = match &self.parts[position] {
            Part::AnyDepth => return [vec![position], self.step(position + 1, name)].concat(),
            Part::Name(own) if self.ignores_case => name.eq_ignore_ascii_case(own),
            Part::Name(own) => name.to_string_lossy() == *own,
            Part::Glob(glob) => glob.is_match(name),
        };
        if matches { vec![position + 1] } else { Vec::new() }
    }
}

/// The pattern inside `Read(...)`. A bare `Read` gives an empty pattern, which denies the whole
/// project.
fn read_pattern(entry: &str) -> Option<&str> {
    match entry.trim().strip_prefix("Read")? {
        "" => Some(""),
        rest => rest.strip_prefix('(')?.strip_suffix(')'),
    }
}

/// Prefixes a pattern of a single name with `**/`, since it matches in every directory.
fn at_any_depth(pattern: &str) -> String {
    let pattern = pattern.trim_start_matches("./");
    let is_one_name = !pattern.trim_end_matches("/**").trim_end_matches('/').contains('/');
    if is_one_name { format!("**/{pattern}") } else { pattern.to_owned() }
}

fn names(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.components().filter(|part| *part != Component::RootDir).map(Component::as_os_str)
}

fn literal_parts(path: &Path) -> Vec<Part> {
    names(path).map(|name| Part::Name(name.to_string_lossy().into_owned())).collect()
}

impl DenyRules {
    /// The rule that denies this absolute path, if one does. The rule with the deepest match
    /// decides, and a deny rule wins a tie. But no allow rule can override a deny rule that has a
    /// wildcard.
    pub fn denial(&self, path: &Path) -> Option<&DenyRule> {
        let ranked = self.0.iter().filter_map(|rule| {
            let is_final = !rule.allows && !rule.is_literal();
            Some(((is_final, rule.match_path(path).depth?, !rule.allows), rule))
        });
        ranked.max_by_key(|(rank, _)| *rank).map(|(_, rule)| rule).filter(|rule| !rule.allows)
    }

    /// The rule that denies this file of the checkout at `root`.
    pub fn of_file(&self, root: &Path, path: &RepoPath) -> Option<&DenyRule> {
        self.denial(&root.join(path.to_path_buf()))
    }

    /// The rule that denies a changed file under its old or its new name.
    pub fn of_change(&self, root: &Path, change: &FileChange) -> Option<&DenyRule> {
        change.paths().into_iter().find_map(|path| self.of_file(root, path))
    }

    pub fn denies_anything(&self) -> bool {
        self.0.iter().any(|rule| !rule.allows)
    }

    /// Whether something beneath the directory may be denied while the directory is allowed, or the
    /// other way round.
    pub fn differ_beneath(&self, directory: &Path) -> bool {
        let is_denied = self.denial(directory).is_some();
        let mut opposite = self.0.iter().filter(|rule| rule.allows == is_denied);
        opposite.any(|rule| !rule.match_path(directory).pending.is_empty())
    }

    /// Translates what these rules say about paths below `from` to the same paths below `to`.
    pub fn moved(&self, from: &Path, to: &Path) -> Self {
        let below = |rule: &DenyRule| {
            Vec::from_iter(
                rule.match_path(from)
                    .pending
                    .into_iter()
                    .map(|position| rule.rest_below(to, position)),
            )
        };
        Self(self.0.iter().flat_map(below).collect())
    }

    /// These rules, extended so that each of the `copies` is treated like the checkout at `root`.
    pub fn also_for(&self, root: &Path, copies: &[PathBuf]) -> Self {
        let mut all = self.0.clone();
        for copy in copies.iter().filter(|copy| !copy.starts_with(root)) {
            match (self.denial(root), self.denial(copy)) {
                (Some(rule), _) => all.push(rule.rest_below(copy, rule.parts.len())),
                // The copy lies in a denied directory such as `/tmp`, but the checkout is readable,
                // so the copy must be too.
                (None, Some(rule)) => {
                    all.push(rule.rest_below(copy, rule.parts.len()).allowing(true));
                }
                (None, None) => {}
            }
            all.extend(self.moved(root, copy).0);
        }
        Self(all)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn claudes(rules: &[&str]) -> DenyRules {
        let (root, home) = (Path::new("/home/me/repo"), Path::new("/home/me"));
        DenyRules(DenyRule::of_tool_rules(rules.iter().copied(), root, home, "settings"))
    }

    fn denies(rules: &DenyRules, path: &str) -> bool {
        rules.denial(&Path::new("/home/me/repo").join(path)).is_some()
    }

    #[test]
    fn a_tool_rule_reads_as_claude_reads_it() {
        for (rule, denied, allowed) in [
            ("Read(./.env)", &[".env", "a/b/.ENV", ".env/x"][..], &[".envrc", "/home/me/.env"][..]),
            ("Read(billing/**)", &["billing/a/b", "src/billing/a"], &["billings/a"]),
            ("Read(src/keys/*.json)", &["src/keys/a.JSON"], &["lib/src/keys/a.json", "src/keys/a"]),
            ("Read(/top)", &["top/a"], &["a/top"]),
            ("Read(~/repo/a/**/z)", &["a/z", "a/b/c/z"], &["z"]),
            ("Read(//**/*.pem)", &["a/b.pem", "/etc/c.pem"], &["pem"]),
            ("Read(../notes)", &["/home/me/notes/a"], &["notes"]),
            ("Read(../**)", &[], &["a"]),
            ("Read(a[)", &["a["], &["a"]),
            ("Read", &["a"], &["/etc/a"]),
            ("Edit(a)", &[], &["a"]),
            ("ReadMcpResource", &[], &["a"]),
        ] {
            let rules = claudes(&[rule]);
            assert!(denied.iter().all(|path| denies(&rules, path)), "{rule}");
            assert!(!allowed.iter().any(|path| denies(&rules, path)), "{rule}");
        }
    }

    #[test]
    fn an_exception_lifts_the_relative_rules_before_it_but_opens_no_denied_directory() {
        let rules = claudes(&[
            "Read(.env*)",
            "Read(keys/**)",
            "Read(/top/.env.example)",
            "Read(!.env.example)",
            "Read(late/.env.example)",
        ]);
        assert!(!denies(&rules, ".env.example") && !denies(&rules, "a/.env.example"));
        let denied = [".env", "keys/.env.example", "top/.env.example", "late/.env.example"];
        assert!(denied.iter().all(|path| denies(&rules, path)));
    }

    #[test]
    fn the_deepest_rule_decides_but_nothing_opens_a_wildcard() {
        let rule =
            |pattern, allows| DenyRule::denying(Path::new("/"), pattern, "").allowing(allows);
        let rules = DenyRules(vec![
            rule("/home", false),
            rule("/home/me/repo", true),
            rule("/home/me/repo/private", false),
            rule("/home/me/repo/private/open", true),
            rule("/home/me/repo/private/open/both", true),
            rule("/home/me/repo/private/open/both", false),
            rule("/home/*/repo/lib*", false),
            rule("/home/me/repo/lib/a", true),
        ]);
        let paths = ["a", "private/a", "private/open/a", "private/open/both", "lib/a", "/home/x"];
        assert_eq!(paths.map(|path| denies(&rules, path)), [false, true, false, true, true, true]);
        let differ = |path| rules.differ_beneath(Path::new(path));
        let places = ["/", "/home", "/home/me/repo/private", "/home/x", "/usr"];
        assert_eq!(places.map(differ), [true, true, true, false, false]);
    }

    #[test]
    fn what_holds_in_the_checkout_holds_in_its_copy() {
        let rules = claudes(&["Read(~/**/*.key)", "Read(/a/b)", "Read(~/other)", "Read(//tmp)"]);
        let moved = rules.also_for(Path::new("/home/me/repo"), &["/tmp/copy".into()]);
        let added = Vec::from_iter(moved.0[4..].iter().map(|rule| (rule.pattern(), rule.allows)));
        let wanted = [("/tmp/copy", true), ("/tmp/copy/**/*.key", false), ("/tmp/copy/a/b", false)];
        assert_eq!(added, wanted.map(|(pattern, allows)| (pattern.to_owned(), allows)));

        let all = claudes(&["Read(~/repo)"]).also_for(Path::new("/home/me/repo"), &["/c".into()]);
        assert!(denies(&all, "/c/a"));
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_rule_of_plain_names_denies_just_its_place_and_all_beneath(
            start in "/|~/repo/|//home/me/repo/",
            place in "[ab](/[ab]){0,2}",
            path in "[abA](/[abA]){0,3}",
        ) {
            let rules = claudes(&[&format!("Read({start}{place})")]);
            prop_assert_eq!(denies(&rules, &path), Path::new(&path.to_lowercase()).starts_with(&place));
        }

        #[test]
        fn what_is_denied_is_denied_beneath_and_in_a_copy(
            entries in prop::collection::vec(
                r"Read\((|!|/|\./|\.\./|~/|//)(a|b|repo|\*|\*\*|\.\.|a\*|\[)(/(a|b|\*|\*\*|\.\.)){0,2}/?\)",
                1..4,
            ),
            path in "[ab](/[ab]){0,2}",
            inner in "[ab](/[ab])?",
        ) {
            let rules = claudes(&Vec::from_iter(entries.iter().map(String::as_str)));
            let root = Path::new("/home/me/repo");
            let is_denied_beneath = denies(&rules, &format!("{path}/{inner}"));
            if denies(&rules, &path) {
                let moved = rules.also_for(root, &["/tmp/copy".into()]);
                prop_assert!(is_denied_beneath);
                prop_assert!(moved.denial(&Path::new("/tmp/copy").join(&path)).is_some());
            } else if is_denied_beneath {
                prop_assert!(rules.differ_beneath(&root.join(&path)));
            }
        }
    }
}
