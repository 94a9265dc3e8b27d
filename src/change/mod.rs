//! A change, file by file, identified by content and mode.

pub mod deny_rules;
pub mod excerpt;
pub mod exclusions;
pub mod prompt;
pub mod removed_again;
pub mod sections;
pub mod shown;
pub mod skip;
pub mod target;
pub mod track;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::skip::Omission;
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
