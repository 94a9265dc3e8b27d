//! A change, and how it is presented to a reviewer. All of this is pure: `git` does the reading.
//!
//! A change is a list of `FileChange`s. Each identifies the old and the new version of a file by
//! its object id and mode, and not by a commit. So a change stays the same when its commits are
//! squashed.
//!
//! - This file: those types, and the reasons for leaving a diff out of a prompt.
//! - `target`: which change a review is about.
//! - `track`: keeps plans, audits and focused reviews apart from the reviews that give passes.
//! - `skip`: which files need no reading.
//! - `deny_rules`: which files a reviewer must not read.
//! - `shown`: the text that a reviewer gets for each file.
//! - `sections`: splits a change that is too large for one call.
//! - `prompt`: the pieces that all prompts share.
//! - `removed_again`: files that a push publishes although its diff does not show them.

pub mod deny_rules;
pub mod prompt;
pub mod removed_again;
pub mod sections;
pub mod shown;
pub mod skip;
pub mod target;
pub mod track;

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::path::RepoPath;

/// The id of a git object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Oid(String);

impl Oid {
    /// Parses a full SHA-1 or SHA-256 id in lowercase hex. Git's all-zero id, which means "no
    /// object", gives `None`.
    pub fn parse(text: &str) -> Option<Self> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let is_null = text.bytes().all(|byte| byte == b'0');
        (matches!(text.len(), 40 | 64) && is_hex && !is_null).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..12).unwrap_or(&self.0)
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// One version of a file: its mode as git writes it, such as `100644`, and the id of its content.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub mode: String,
    pub id: Oid,
}

impl Version {
    /// Whether it is neither a symlink nor a submodule.
    pub fn is_regular(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_link(&self) -> bool {
        self.mode == "120000"
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }
}

/// What a tree has at one path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    pub path: RepoPath,
    /// `None` if the tree has no such file.
    pub version: Option<Version>,
}

/// What a change does to one file. `old` is `None` for a new file, and `new` for a deleted one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileChange {
    pub path: RepoPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renamed_from: Option<RepoPath>,
    pub old: Option<Version>,
    pub new: Option<Version>,
}

impl FileChange {
    pub fn old_path(&self) -> &RepoPath {
        self.renamed_from.as_ref().unwrap_or(&self.path)
    }

    /// The old and the new path, which differ in a rename.
    pub fn paths(&self) -> [&RepoPath; 2] {
        [self.old_path(), &self.path]
    }

    /// The file as this change leaves it.
    pub fn outcome(&self) -> FileState {
        FileState { path: self.path.clone(), version: self.new.clone() }
    }

    /// Whether the file's content differs, and not only its name or mode.
    pub fn alters_content(&self) -> bool {
        self.old.as_ref().map(|old| &old.id) != self.new.as_ref().map(|new| &new.id)
    }

    /// The same change, with a rename split into a deletion and an addition. Changes are compared
    /// in this form, because whether git detects a rename depends on what else has changed.
    pub fn without_rename(&self) -> Vec<Self> {
        let Some(from) = &self.renamed_from else { return vec![self.clone()] };
        vec![
            Self { path: from.clone(), renamed_from: None, old: self.old.clone(), new: None },
            self.at_new_path(),
        ]
    }

    /// What happens at `path` alone. For a rename, that is the addition of a new file.
    pub fn at_new_path(&self) -> Self {
        match self.renamed_from {
            Some(_) => Self { renamed_from: None, old: None, ..self.clone() },
            None => self.clone(),
        }
    }

    /// The `diff --git` line of its patch. `quote_non_ascii` is git's `core.quotePath`.
    pub fn header(&self, quote_non_ascii: bool) -> String {
        let old = self.old_path().in_diff_header("a/", quote_non_ascii);
        format!("diff --git {old} {}", self.path.in_diff_header("b/", quote_non_ascii))
    }

    pub fn kind(&self) -> &'static str {
        match (&self.old, &self.new) {
            (None, _) => "new",
            (_, None) => "deleted",
            _ if self.renamed_from.is_some() => "renamed",
            _ => "modified",
        }
    }
}

/// A file's change as git prints it.
#[derive(Clone, Debug)]
pub struct FileDiff {
    pub change: FileChange,
    /// Git's patch for the file, as bytes since a file may be in any encoding.
    pub patch: Vec<u8>,
    /// Why the file needs no reading, if it does not.
    pub skipped: Option<Omission>,
}

impl FileDiff {
    pub fn path(&self) -> &RepoPath {
        &self.change.path
    }

    /// The patch's lines from its first hunk on, each with its `+`, `-` or other marker.
    pub fn hunk_lines(&self) -> impl Iterator<Item = &[u8]> {
        self.lines().skip_while(|line| !line.starts_with(b"@@"))
    }

    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.patch.strip_suffix(b"\n").unwrap_or(&self.patch).split(|byte| *byte == b'\n')
    }

    /// A modified file whose patch is one hunk with the given lines.
    #[cfg(test)]
    pub fn sample(path: &str, hunk: &str) -> Self {
        let version = |seed: &str| {
            Oid::parse(&crate::base::text::digest(seed))
                .map(|id| Version { mode: "100644".into(), id })
        };
        let change = FileChange {
            path: path.into(),
            renamed_from: None,
            old: version(path),
            new: version(hunk),
        };
        let patch = format!("{}\n@@ -1,9 +1,9 @@\n{hunk}\n", change.header(true));
        Self { change, patch: patch.into(), skipped: None }
    }
}

/// The pathspecs as the user typed them, and the directory in which they were typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Paths {
    /// Relative to the root.
    pub directory: PathBuf,
    pub specs: Vec<String>,
}

impl Paths {
    pub fn is_everything(&self) -> bool {
        self.specs.is_empty()
    }
}

/// Why a reviewer does not get a file's diff, or not all of it.
///
/// `TooLarge` and `Denied` leave the file unread, which keeps the review from converging unless the
/// file is waived. With any other reason the file is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// A lock file. Only `Repo::diff` skips these; a review sends them to the reviewer.
    Lock,
    /// A lock file that does not fit into a call. The reviewer gets only the lines with a new
    /// source.
    LargeLock,
    Generated,
    Vendored,
    NoDiff,
    Binary,
    Encrypted,
    LfsPointer,
    /// The `exclude` setting matches it.
    Excluded,
    /// A deleted file for which there is no space. The reviewer gets its first lines, or only its
    /// name.
    Deleted,
    /// A submodule whose commits are not in this clone. The reviewer gets only their ids.
    Submodule,
    /// A new submodule that is too large for the calls that one file may take.
    LargeSubmodule,
    /// A submodule whose diff the reviewer gets, except for some files that are themselves omitted.
    PartOfSubmodule,
    /// The file needs a review, but is too large to get one.
    TooLarge,
    /// The file needs a review, but a deny rule matches it.
    Denied,
}

impl Omission {
    /// The reason in words. Ledgers store these, so they must not change.
    pub fn words(self) -> &'static str {
        match self {
            Self::Lock => "lock file",
            Self::LargeLock => "lock file (too large, but for the lines that name a new source)",
            Self::Generated => "generated (linguist-generated in the base revision)",
            Self::Vendored => "vendored (linguist-vendored in the base revision)",
            Self::NoDiff => "binary (-diff in the base revision)",
            Self::Binary => "binary",
            Self::Encrypted => "encrypted (filter=git-crypt in the base revision)",
            Self::LfsPointer => "LFS pointer (filter=lfs in the base revision)",
            Self::Excluded => "excluded",
            Self::Deleted => "deleted",
            Self::Submodule => "submodule (its commits are not here)",
            Self::LargeSubmodule => "submodule (new, and too large to show)",
            Self::PartOfSubmodule => "submodule (some files in it are not shown)",
            Self::TooLarge => "too large",
            Self::Denied => "a rule keeps the reviewer from reading it",
        }
    }

    /// The omission that has these stored words, if it is one that depends on a git attribute of
    /// the base.
    pub fn by_attribute(words: &str) -> Option<Self> {
        let all =
            [Self::Generated, Self::Vendored, Self::NoDiff, Self::LfsPointer, Self::Encrypted];
        all.into_iter().find(|omission| omission.words() == words)
    }

    /// Whether a stored skip for this reason is still valid for a file with the `current`
    /// attributes. Any attribute that skips the file will do, and not only the original one.
    pub fn is_still_valid(self, current: Attributes) -> bool {
        current.omission().is_some()
            || self == Self::LfsPointer && current.lfs
            || self == Self::Encrypted && current.git_crypt
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.words())
    }
}

/// The git attributes that can make a file skipped. They come from the base, so a change cannot
/// exempt itself. A renamed file must have an attribute under both its names, or moving code into
/// `vendor/` would avoid its review.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub generated: bool,
    pub vendored: bool,
    pub no_diff: bool,
    pub lfs: bool,
    pub git_crypt: bool,
}

impl Attributes {
    /// The attributes that are set in both.
    pub fn in_both(self, other: Self) -> Self {
        Self {
            generated: self.generated && other.generated,
            vendored: self.vendored && other.vendored,
            no_diff: self.no_diff && other.no_diff,
            lfs: self.lfs && other.lfs,
            git_crypt: self.git_crypt && other.git_crypt,
        }
    }

    /// The reason to skip a regular file with these attributes, whatever it contains. `lfs` and
    /// `git_crypt` give none, since they apply only to a file that really is a pointer or
    /// ciphertext.
    pub fn omission(self) -> Option<Omission> {
        if self.generated {
            Some(Omission::Generated)
        } else if self.vendored {
            Some(Omission::Vendored)
        } else if self.no_diff {
            Some(Omission::NoDiff)
        } else {
            None
        }
    }
}
