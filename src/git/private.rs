//! A private repository: a temporary one that rubber-duck creates for itself, so that no hook,
//! filter or setting of the user's checkout applies.
//!
//! A double-check fetches the pull request into one, and commits its fix there. It has a single
//! remote, for which gh supplies the login. If the user has a full clone, its objects are borrowed.
//! Otherwise the repository is a partial clone, and fetches only the files that are needed.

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

/// Switches off all filters and conversions. A snapshot's files have the exact bytes of their
/// blobs, so they must be stored unconverted when `tree_of_edited` reads them back.
const ATTRIBUTES: &str = "* -filter -text -ident !eol !working-tree-encoding\n";

/// The remote's name. It is not `origin`, since the user's global config may have settings for a
/// remote of that name.
const ORIGIN: &str = "rubber-duck-origin";
const FETCH: [&str; 4] = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];

impl Repo {
    /// Creates an empty repository in `parent`. If the user's `checkout` is neither shallow nor
    /// partial, it borrows the objects of that, which then need not be fetched.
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

    /// Sets up a sample change in an empty repository: it commits the file `name` with the text
    /// `before`, and stages `after` on top.
    pub fn stage_edit(&self, name: &str, before: &str, after: &str) -> Result<()> {
        let stage = |content: &str| {
            fs_err::write(self.root.join(name), content)?;
            self.git(&["add", "--force", "--", name]).bytes()
        };
        stage(before)?;
        let commit = self.synthetic_commit(&self.index_tree()?, &[])?;
        self.git(&["update-ref", "HEAD", commit.as_str()]).bytes()?;
        stage(after).map(drop)
    }

    /// The tree of the files at `root`, which is a snapshot of `head` that a fixer has edited.
    /// Every `.git` below `root` is deleted first, since the fixer could have tampered with it.
    pub fn tree_of_edited(&self, root: &Path, head: &Oid) -> Result<Oid> {
        remove_git_directories(root)?;
        let index = self.scratch_index(false)?;
        index.git(&["read-tree", head.as_str()]).env("GIT_WORK_TREE", root).bytes()?;
        index.git(&["add", "--all"]).env("GIT_WORK_TREE", root).bytes()?;
        index.git(&["write-tree"]).env("GIT_WORK_TREE", root).oid()
    }

    /// Every setting under which git runs here, including the user's global ones. Comparing two
    /// results shows whether a model or a check has changed git's config in between.
    pub fn all_settings(&self) -> Result<Vec<u8>> {
        self.git(&["config", "--list", "--show-origin", "-z"]).bytes()
    }

    /// Makes `url` the remote. Unless objects are borrowed, a fetch then leaves out the blobs, and
    /// they are downloaded only when they are needed.
    pub fn with_origin(mut self, url: &str) -> Self {
        self.pinned.push(format!("remote.{ORIGIN}.url={url}"));
        if !self.borrows_objects() {
            self.pinned.push(format!("remote.{ORIGIN}.promisor=true"));
            self.pinned.push(format!("remote.{ORIGIN}.partialCloneFilter=blob:none"));
        }
        // The empty value switches off the user's credential helpers, which would otherwise be
        // asked first, and would store gh's token.
        if let Some(server) = server_of(url) {
            self.pinned.push(format!("credential.{server}.helper="));
            self.pinned.push(format!("credential.{server}.helper=!gh auth git-credential"));
        }
        self
    }

    /// Whether it borrows the objects of the user's checkout, and so has the old versions of all
    /// files.
    pub fn borrows_objects(&self) -> bool {
        self.objects.join("info/alternates").exists()
    }

    pub fn fetch(&self, refspec: &str) -> Result<()> {
        self.git(&FETCH).args(["--", ORIGIN, refspec]).bytes().map(drop)
    }

    /// Fetches all missing blobs of `revisions` with one request. `revisions` are arguments for
    /// `git rev-list`. A snapshot cannot fetch them later, since it has no login.
    pub fn fetch_files(&self, revisions: &[String]) -> Result<()> {
        if self.borrows_objects() {
            return Ok(());
        }
        let list = self.git(&["rev-list", "--objects", "--missing=print", "--quiet"]);
        let missing = list.args(revisions).args(["--"]).text()?.replace('?', "");
        if missing.is_empty() {
            return Ok(());
        }
        // If git told the server which commits it has, the server would assume that it has their
        // blobs too.
        let git = self.git(&[&["-c", "fetch.negotiationAlgorithm=noop"], &FETCH[..]].concat());
        git.args(["--no-write-fetch-head", "--stdin", ORIGIN])
            .input(missing + "\n")
            .bytes()
            .map(drop)
    }
}

fn has_all_history(checkout: &Repo) -> bool {
    !checkout.common_dir.join("shallow").exists() && checkout.is_partial_clone() == Ok(false)
}

/// Removes every `.git` below `root`. Otherwise `git add` would run git inside a nested repository,
/// under whatever settings were left there.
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

/// The `https://host` part of an HTTP or HTTPS URL, for which git may need a password.
fn server_of(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| scheme.starts_with("http"))?;
    Some(format!("{scheme}://{}", rest.split('/').next()?))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_users_helper_neither_answers_for_the_origin_nor_is_told_its_password() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path();
        let script = |name: &str| {
            let text = format!(
                "#!/bin/sh\necho \"$@\" >> \"$0.log\"; echo username=u; echo password={name}"
            );
            fs_err::write(path.join(name), text).unwrap();
            fs_err::set_permissions(path.join(name), PermissionsExt::from_mode(0o755)).unwrap();
        };
        ["gh", "stale"].into_iter().for_each(script);
        let settings = format!("[credential]\nhelper = {}/stale", path.display());
        fs_err::write(path.join("settings"), settings).unwrap();
        let repo =
            Repo::create_private(path, None).unwrap().with_origin("https://hub.invalid/a/b.git");
        let credential = |verb: &str, host: &str, more: &str| {
            let git =
                repo.git(&["credential", verb]).env("PATH", path).env("GIT_CONFIG_NOSYSTEM", "1");
            let git = git.env("GIT_CONFIG_GLOBAL", path.join("settings"));
            git.input(format!("url=https://{host}/fork/b.git\n{more}")).text().unwrap()
        };
        assert!(credential("fill", "hub.invalid", "").contains("password=gh"));
        credential("approve", "hub.invalid", "username=u\npassword=gh\n");
        assert!(!path.join("stale.log").exists());
        assert!(credential("fill", "mirror.invalid", "").contains("password=stale"));
    }
}
