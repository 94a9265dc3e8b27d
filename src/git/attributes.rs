//! The attributes that a revision's own `.gitattributes` files give.

use std::collections::HashMap;

use super::{Git, Repo, fields, nul_terminated};
use crate::base::error::{Context, Result};
use crate::base::path::{self, RepoPath};
use crate::change::skip::Attributes;
use crate::change::{FileChange, Oid};
use crate::sys::files;

const FILE: &str = ".gitattributes";

impl Repo {
    /// The attributes that `base` gives each changed file.
    pub fn attributes<'a>(
        &self,
        base: &Oid,
        changes: impl Iterator<Item = &'a FileChange> + Clone,
    ) -> Result<Vec<Attributes>> {
        let paths: Vec<&RepoPath> = changes.clone().flat_map(FileChange::paths).collect();
        let found = self.attributes_of_paths(base, &paths)?;
        let of_change = |change: &FileChange| {
            let [old, new] =
                change.paths().map(|path| found.get(path).copied().unwrap_or_default());
            old.in_both(new)
        };
        Ok(changes.map(of_change).collect())
    }

    /// Asks git in an empty repository that has only these files. In the user's, no flag turns
    /// `.git/info/attributes` off.
    fn attributes_of_paths(
        &self,
        base: &Oid,
        paths: &[&RepoPath],
    ) -> Result<HashMap<RepoPath, Attributes>> {
        let mut files = self.files(base, &path::above(paths.iter().copied(), &[FILE]))?;
        files.retain(|path, version| version.is_regular() && path.file_name() == FILE);
        let mut found: HashMap<RepoPath, Attributes> = HashMap::new();
        if files.is_empty() {
            return Ok(found);
        }
        let directory = files::temporary_directory()?;
        let root = directory.path();
        Git::at(root, &["init", "--quiet", "--template="]).bytes()?;
        for (path, version) in files {
            let content = self.blob(&version.id).with_context(|| format!("cannot read {path}"))?;
            let file = root.join(path.to_path_buf());
            fs_err::create_dir_all(file.parent().unwrap_or(root))?;
            fs_err::write(file, content)?;
        }
        let settings = ["-c", "core.attributesFile=/dev/null", "-c", "core.ignoreCase=false"];
        let names = ["linguist-generated", "linguist-vendored", "diff", "filter"];
        let output =
            Git::at(root, &[&settings[..], &["check-attr", "-z", "--stdin"], &names].concat())
                .env("GIT_ATTR_NOSYSTEM", "1")
                .input(nul_terminated(paths.iter().map(|path| path.to_os_string())))
                .bytes()?;
        for [path, name, value] in fields(&output).collect::<Vec<_>>().as_chunks().0 {
            let attributes = found.entry(RepoPath::from_bytes(path)).or_default();
            match (*name, *value) {
                (b"linguist-generated", b"set" | b"true") => attributes.generated = true,
                (b"linguist-vendored", b"set" | b"true") => attributes.vendored = true,
                (b"diff", b"unset") => attributes.no_diff = true,
                (b"filter", b"lfs") => attributes.lfs = true,
                // With a named key, the filter is `git-crypt-NAME`.
                (b"filter", name) if name == b"git-crypt" || name.starts_with(b"git-crypt-") => {
                    attributes.git_crypt = true;
                }
                _ => {}
            }
        }
        Ok(found)
    }
}
