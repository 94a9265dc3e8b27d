//! Reading and making commits, and what the user has configured for theirs.

use std::path::PathBuf;

use super::{Git, Repo};
use crate::domain::change::Oid;
use crate::domain::error::{Failure, Result};

impl Repo {
    pub fn commit_message(&self, commit: &Oid) -> Result<String> {
        self.git(&["log", "-1", "--format=%B", commit.as_str()]).text()
    }

    /// The messages of the commits that `head` has and `base` has not, oldest first. `base` may be
    /// the empty tree.
    pub fn commit_messages(&self, base: &Oid, head: &Oid) -> Result<Vec<String>> {
        let options = ["--reverse", "--no-commit-header", "--encoding=UTF-8", "--format=%B%x00"];
        let git = self.git(&["rev-list"]).args(options);
        let listing = git.args([head.as_str(), &format!("^{base}"), "--"]).text()?;
        let messages = listing.split('\0').map(str::trim).filter(|message| !message.is_empty());
        Ok(messages.map(str::to_owned).collect())
    }

    /// The patch between two trees, in a form that `git apply` takes.
    pub fn patch(&self, before: &Oid, after: &Oid) -> Result<Vec<u8>> {
        self.git(&["diff-tree", "-p", "--binary", before.as_str(), after.as_str()]).bytes()
    }

    /// The files in which two commits conflict. The merge is only tried.
    pub fn conflicts(&self, ours: &Oid, theirs: &Oid) -> Result<Vec<String>> {
        let merge = self.git(&["merge-tree", "--write-tree", "--name-only", "--no-messages"]);
        let output = merge.args([ours.as_str(), theirs.as_str()]).attempt()?;
        let files: Vec<String> = output.stdout_text().lines().skip(1).map(str::to_owned).collect();
        if !output.status.success() && files.is_empty() {
            let words = output.stderr_text();
            return Err(Failure::system(format!(
                "git merge-tree could not merge the base: {words}"
            )));
        }
        Ok(files)
    }

    /// A commit of `tree` on `parent`, signed if git is set to sign. `identity` are the variables
    /// that name its author and committer.
    pub fn commit_tree(
        &self,
        tree: &Oid,
        parent: &Oid,
        message: &str,
        identity: &[(String, String)],
    ) -> Result<Oid> {
        let mut git = self.git(&["commit-tree", tree.as_str(), "-p", parent.as_str()]);
        let signs = self.git(&["config", "--type=bool", "commit.gpgSign"]).optional()?;
        if signs.as_deref() == Some("true") {
            git = git.args(["--gpg-sign"]);
        }
        for (name, value) in identity {
            git = git.env(name, value);
        }
        git.input(message).oid()
    }

    /// A setting as the user's own git would see it here.
    pub fn users_setting(&self, key: &str) -> Result<Option<String>> {
        Git::at(&self.root, &["config", key]).optional()
    }

    /// As `users_setting`, with a `~` worked out. A relative path stays one.
    pub fn users_path(&self, key: &str) -> Result<Option<PathBuf>> {
        let path = Git::at(&self.root, &["config", "--type=path", key]).optional()?;
        Ok(path.map(PathBuf::from))
    }
}
