//! A change, file by file, identified by content and mode.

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
    /// A full SHA-1 or SHA-256 id in lowercase hex; git's all-zero "no object" is none.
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

impl std::fmt::Display for Oid {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// A file on one side of a change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version {
    pub mode: String,
    pub id: Oid,
}

impl Version {
    /// Neither a symlink nor a submodule.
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

/// A file as it is in some content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    pub path: RepoPath,
    /// `None` where there is no such file.
    pub version: Option<Version>,
}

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

    /// The same change with a rename as a deletion and an addition, which is how two
    /// changes are compared: git's guess at renames depends on what else changed.
    pub fn without_rename(&self) -> Vec<Self> {
        let Some(from) = &self.renamed_from else { return vec![self.clone()] };
        vec![
            Self { path: from.clone(), renamed_from: None, old: self.old.clone(), new: None },
            self.at_new_path(),
        ]
    }

    /// What happened at `path` alone: of a rename, the addition.
    pub fn at_new_path(&self) -> Self {
        match self.renamed_from {
            Some(_) => Self { renamed_from: None, old: None, ..self.clone() },
            None => self.clone(),
        }
    }

    /// The first line of its patch, with `core.quotePath` on or off.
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
    /// Why nobody needs to read it.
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

/// Pathspecs as the user typed them, and the directory in which they did.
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

/// Why a file's diff is not shown, or not all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// A lock file in a plain diff. A review shows it.
    Lock,
    /// A lock file that does not fit into a call, of which only the new sources are shown.
    LargeLock,
    Generated,
    Vendored,
    NoDiff,
    Binary,
    Encrypted,
    LfsPointer,
    Excluded,
    Deleted,
    /// Only its commit ids are shown, since its objects are not here.
    Submodule,
    /// It is new, and too large for its calls.
    LargeSubmodule,
    /// Its diff is shown, but for files in it that are themselves omitted.
    PartOfSubmodule,
    /// It needs a review, and cannot get one. Every omission above is a skip.
    TooLarge,
    /// It needs a review, and a deny rule covers it.
    Denied,
}

impl Omission {
    /// Ledgers store these words, so they must stay as they are.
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

    /// The omission with these stored words, if it rests on an attribute of the base.
    pub fn by_attribute(words: &str) -> Option<Self> {
        let all =
            [Self::Generated, Self::Vendored, Self::NoDiff, Self::LfsPointer, Self::Encrypted];
        all.into_iter().find(|omission| omission.words() == words)
    }

    /// Whether a stored skip by this attribute holds for a file that has these attributes `now`.
    pub fn holds_beside(self, now: Attributes) -> bool {
        now.omission().is_some()
            || self == Self::LfsPointer && now.lfs
            || self == Self::Encrypted && now.git_crypt
    }
}

impl fmt::Display for Omission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.words())
    }
}

/// The attributes that the base revision gives a file, under both its old and its new name.
/// Otherwise a rename would be a way out.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    pub generated: bool,
    pub vendored: bool,
    pub no_diff: bool,
    pub lfs: bool,
    pub git_crypt: bool,
}

impl Attributes {
    pub fn in_both(self, other: Self) -> Self {
        Self {
            generated: self.generated && other.generated,
            vendored: self.vendored && other.vendored,
            no_diff: self.no_diff && other.no_diff,
            lfs: self.lfs && other.lfs,
            git_crypt: self.git_crypt && other.git_crypt,
        }
    }

    /// What they make of a regular file, whatever it holds.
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
