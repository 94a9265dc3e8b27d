//! A repository of our own, in which no hook, filter or setting of another's applies.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use walkdir::WalkDir;

use super::{Git, Repo};
use crate::base::error::Result;
use crate::change::Oid;
use crate::sys::files;

const SETTINGS: &str = "\
[gc]
\tauto = 0
[maintenance]
\tauto = false
";

/// A snapshot holds each blob's own bytes, so they come back unconverted, and no filter runs.
const ATTRIBUTES: &str = "* -filter -text -ident !eol !working-tree-encoding\n";

impl Repo {
    /// Creates an empty repository in `parent`. It borrows the objects of the user's `checkout`,
    /// which then need not be fetched.
    pub fn create_private(parent: &Path, checkout: Option<&Self>) -> Result<Self> {
        Git::at(parent, &["init", "--quiet", "--object-format=sha1", "git"]).bytes()?;
        let repo = Self::open(&parent.join("git"))?;
        let git_dir = &repo.git_dir;
        let config = fs_err::read_to_string(git_dir.join("config"))?;
        fs_err::write(git_dir.join("config"), config + SETTINGS)?;
        fs_err::create_dir_all(git_dir.join("info"))?;
        fs_err::write(git_dir.join("info/attributes"), ATTRIBUTES)?;
        if let Some(checkout) = checkout
            && has_all_history(checkout)
        {
            let objects = checkout.common_dir.join("objects");
            fs_err::write(git_dir.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        }
        Ok(repo)
    }

    /// Gives an empty repository one commit, of a file with `before`, and stages `after` on top.
    pub fn stage_edit(&self, name: &str, before: &str, after: &str) -> Result<()> {
        let stage = |content: &str| {
            fs_err::write(self.root.join(name), content)?;
            self.git(&["add", "--force", "--", name]).bytes()
        };
        stage(before)?;
        let commit = self.stand_in_commit(&self.index_tree()?, &[])?;
        self.git(&["update-ref", "HEAD", commit.as_str()]).bytes()?;
        stage(after).map(drop)
    }

    /// The tree of the files in a snapshot of `head` that someone has edited. The snapshot's git
    /// directories are removed, since they cannot be trusted.
    pub fn tree_of_edited(&self, root: &Path, head: &Oid) -> Result<Oid> {
        remove_git_directories(root)?;
        let index = self.scratch_index(false)?;
        index.git(&["read-tree", head.as_str()]).env("GIT_WORK_TREE", root).bytes()?;
        index.git(&["add", "--all"]).env("GIT_WORK_TREE", root).bytes()?;
        index.git(&["write-tree"]).env("GIT_WORK_TREE", root).oid()
    }

    /// Every setting under which git runs here, the user's own included.
    pub fn all_settings(&self) -> Result<Vec<u8>> {
        self.git(&["config", "--list", "--show-origin", "-z"]).bytes()
    }
}

fn has_all_history(checkout: &Repo) -> bool {
    !checkout.common_dir.join("shallow").exists() && checkout.is_partial_clone() == Ok(false)
}

/// Removes every `.git` below `root`.
/// `git add` would run git inside a nested repository, under whatever settings were left there.
fn remove_git_directories(root: &Path) -> Result<()> {
    let mut walk = WalkDir::new(root).follow_root_links(false).into_iter();
    while let Some(entry) = walk.next().transpose()? {
        if !entry.file_name().eq_ignore_ascii_case(".git") {
            continue;
        }
        if entry.file_type().is_dir() {
            walk.skip_current_dir();
            files::remove_tree(entry.path())?;
        } else {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}
