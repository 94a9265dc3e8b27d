//! The `exclude` setting: paths that need no review.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::FileChange;
use crate::base::path::RepoPath;

/// A repository's settings. It holds `exclude`, so it is never excluded.
pub const SETTINGS_FILE: &str = ".rubber-duck.toml";

#[derive(Clone, Debug, Default)]
pub struct Exclusions(Option<Gitignore>);

impl Exclusions {
    /// From patterns as a `.gitignore` has them.
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for pattern in patterns {
            builder.add_line(None, pattern).map_err(|error| error.to_string())?;
        }
        Ok(Self(Some(builder.build().map_err(|error| error.to_string())?)))
    }

    /// Whether both the old and the new path are excluded. Otherwise a rename would be a way out.
    pub fn cover(&self, change: &FileChange) -> bool {
        change.paths().into_iter().all(|path| self.matches(path))
    }

    fn matches(&self, path: &RepoPath) -> bool {
        let (Some(patterns), Some(path)) = (&self.0, RepoPath::inside(&path.to_path_buf())) else {
            return false;
        };
        path.as_str() != SETTINGS_FILE
            && patterns.matched_path_or_any_parents(path.to_path_buf(), false).is_ignore()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::change::FileDiff;

    #[test]
    fn patterns_read_as_in_gitignore_and_never_cover_the_settings() {
        let patterns = ["docs/**", "!docs/conf.py", "*.toml", "/top.csv", "data/"];
        let exclusions = Exclusions::new(&patterns.map(str::to_owned)).unwrap();
        let covers = |path| exclusions.cover(&FileDiff::sample(path, "").change);
        for path in ["docs/a/b.md", "a/Cargo.toml", ".a.toml", "top.csv", "a/data/b"] {
            assert!(covers(path), "{path}");
        }
        for path in ["docs/conf.py", "a/docs/b.md", "a/top.csv", "data", SETTINGS_FILE] {
            assert!(!covers(path), "{path}");
        }
        let moved = FileDiff::sample("docs/auth.py", "").change;
        assert!(!exclusions.cover(&FileChange { renamed_from: Some("auth.py".into()), ..moved }));
        assert!(Exclusions::new(&["a[".to_owned()]).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_pattern_covers_the_settings_a_path_taken_back_or_half_a_rename(
            mut patterns in prop::collection::vec(r"!?/?(a|b|\*|\*\*|\.\*|\*\.toml)(/(a|\*|\*\*))?/?", 0..4),
            path in "[ab](/[ab]){0,2}",
            other in "[ab](/[ab]){0,2}",
        ) {
            patterns.push(format!("!/{path}"));
            let exclusions = Exclusions::new(&patterns).unwrap();
            for kept in [SETTINGS_FILE, &path] {
                for (from, to) in [(kept, kept), (kept, &other), (&other, kept)] {
                    let change = FileDiff::sample(to, "").change;
                    let change = FileChange { renamed_from: Some(from.into()), ..change };
                    prop_assert!(!exclusions.cover(&change), "{} to {}", from, to);
                }
            }
        }
    }
}
