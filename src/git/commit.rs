//! Reading commit messages, and committing in the user's name.
//!
//! A double-check commits its fix in a private repository, which has none of the settings of the
//! user's checkout. `Committer` brings the user's identity and signing settings over from there.

use std::path::PathBuf;

use super::{Git, Repo, fields};
use crate::base::error::{Failure, Result};
use crate::change::Oid;

/// Who makes a commit, and how they sign it.
pub struct Committer {
    /// The variables that name the author and the committer, such as `GIT_AUTHOR_NAME`, with their
    /// values.
    pub identity: Vec<(String, String)>,
    /// The user's settings for signing, each as `key=value`.
    signing: Vec<String>,
    /// The directory against which a relative path in `signing` is resolved.
    directory: PathBuf,
}

impl Repo {
    /// The identity and the signing settings that the user's own `git commit` would use in this
    /// repository. `name` and `email` are used where the user has configured none.
    pub fn committer(&self, name: &str, email: &str) -> Result<Committer> {
        let mut identity = Vec::new();
        for (key, fallback) in [("name", name), ("email", email)] {
            let configured = self.users_setting(&format!("user.{key}"))?;
            for role in ["AUTHOR", "COMMITTER"] {
                let variable = format!("GIT_{role}_{}", key.to_uppercase());
                let value = std::env::var(&variable).ok().or(configured.clone());
                identity.push((variable, value.unwrap_or_else(|| fallback.to_owned())));
            }
        }
        let keys = r"^(commit\.gpgsign|user\.signingkey|gpg\..*)$";
        let listing = Git::at(&self.root, &["config", "-z", "--get-regexp", keys]).attempt()?;
        let setting = |entry| String::from_utf8_lossy(entry).replacen('\n', "=", 1);
        let signing = fields(&listing.stdout).map(setting).collect();
        Ok(Committer { identity, signing, directory: self.root.clone() })
    }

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

    /// The files that would conflict in a merge of the two commits. No ref and no file is changed.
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

    /// Creates a commit of `tree` on top of `parent`, which is signed if the committer signs
    /// theirs. It moves no ref and runs no hook.
    pub fn commit_tree(
        &self,
        tree: &Oid,
        parent: &Oid,
        message: &str,
        committer: &Committer,
    ) -> Result<Oid> {
        let signing =
            Self { pinned: [&self.pinned[..], &committer.signing].concat(), ..self.clone() };
        let mut git = signing.git(&["commit-tree", tree.as_str(), "-p", parent.as_str()]);
        let signs = signing.git(&["config", "--type=bool", "commit.gpgSign"]).optional()?;
        if signs.as_deref() == Some("true") {
            git = git.args(["--gpg-sign"]);
        }
        for (name, value) in &committer.identity {
            git = git.env(name, value);
        }
        git.in_directory(&committer.directory).input(message).oid()
    }

    /// The value of `key` as the user's own git sees it in this repository, without rubber-duck's
    /// override of `core.hooksPath` and the like.
    pub fn users_setting(&self, key: &str) -> Result<Option<String>> {
        Git::at(&self.root, &["config", key]).optional()
    }

    /// Like `users_setting`, but expands a leading `~`. A relative path stays relative.
    pub fn users_path(&self, key: &str) -> Result<Option<PathBuf>> {
        let path = Git::at(&self.root, &["config", "--type=path", key]).optional()?;
        Ok(path.map(PathBuf::from))
    }
}
