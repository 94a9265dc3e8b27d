//! Our own copy of the repository. Only this program runs git in it, and nothing is checked out
//! there: models and checks get snapshots, whose git directories are never trusted afterwards.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::failure::{blocked, unreachable};
use crate::domain::change::Oid;
use crate::domain::error::{Context, Failure, Result};
use crate::git::carry::Span;
use crate::git::snapshot::{Snapshot, SnapshotSource};
use crate::git::{Git, Repo};
use crate::github::Pull;
use crate::run::scratch::Scratch;
use crate::sys::files;

/// gh is the last credential helper, so that a token in the environment serves git too.
const SETTINGS: &str = "\
[credential]
\thelper = !gh auth git-credential
[gc]
\tauto = 0
[maintenance]
\tauto = false
";

/// A snapshot holds each blob's own bytes, so they come back unconverted, and no filter runs.
const ATTRIBUTES: &str = "* -filter -text -ident !eol !working-tree-encoding\n";

/// A pull request's change at one moment.
#[derive(Clone, Debug)]
pub struct PullChange {
    pub head: Oid,
    pub base_name: String,
    /// What the API gave as the base's commit, which may lag behind the tip.
    pub base_sha: String,
    pub base_tip: Oid,
    pub merge_base: Oid,
    pub patch_id: Option<Oid>,
}

impl PullChange {
    pub fn span(&self) -> Span<'_> {
        Span { base: &self.merge_base, head: &self.head }
    }
}

pub struct Workspace {
    pub repo: Repo,
    pub scratch: Scratch,
    directories: Cell<u32>,
    _lock: File,
}

impl Workspace {
    /// Objects that the user's `checkout` has are borrowed instead of fetched.
    pub fn create(checkout: Option<&Repo>) -> Result<Self> {
        let scratch = Scratch::mint()?;
        let lock = scratch.own()?;
        Git::at(&scratch.private(), &["init", "--quiet", "--object-format=sha1", "git"]).bytes()?;
        let repo = Repo::open(&scratch.private().join("git"))?;
        let workspace = Self { repo, scratch, directories: Cell::new(0), _lock: lock };
        let git_dir = &workspace.repo.git_dir;
        let config = fs_err::read_to_string(git_dir.join("config"))?;
        fs_err::write(git_dir.join("config"), config + SETTINGS)?;
        fs_err::create_dir_all(git_dir.join("info"))?;
        fs_err::write(git_dir.join("info/attributes"), ATTRIBUTES)?;
        if let Some(checkout) = checkout.filter(|checkout| has_all_history(checkout)) {
            let objects = checkout.common_dir.join("objects");
            fs_err::write(git_dir.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        }
        Ok(workspace)
    }

    fn fetch(&self, url: &str, refspec: &str) -> Result<()> {
        let fetch =
            ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", url, refspec];
        self.repo.git(&fetch).bytes().map(drop)
    }

    /// The tip of the base branch, with all its history.
    pub fn fetch_base(&self, pull: &Pull) -> Result<Oid> {
        self.fetch_branch(pull, &pull.base.name)
    }

    pub fn fetch_branch(&self, pull: &Pull, name: &str) -> Result<Oid> {
        let local = format!("refs/remotes/origin/{name}");
        self.fetch(base_url(pull)?, &format!("+refs/heads/{name}:{local}"))
            .map_err(|error| unreachable(&format!("cannot fetch the base branch {name}"), error))?;
        self.repo.commit(&local)?.with_context(|| format!("git fetched no commit for {name}"))
    }

    /// Makes the commit available, if the base repository still has it.
    pub fn fetch_commit(&self, pull: &Pull, commit: &Oid) -> Result<()> {
        let url = base_url(pull)?;
        let Err(error) = self.fetch(url, &format!("+{commit}:refs/commits/{commit}")) else {
            return Ok(());
        };
        // Not every server hands out a commit by its id.
        self.fetch(url, &format!("+refs/pull/{}/head:refs/pull/head", pull.number))?;
        self.repo.commit(commit.as_str())?.map(drop).ok_or(error)
    }

    pub fn fetch_change(&self, pull: &Pull, head: &Oid) -> Result<PullChange> {
        let base_tip = self.fetch_base(pull)?;
        self.fetch_commit(pull, head)
            .map_err(|error| unreachable(&format!("cannot fetch the head {head}"), error))?;
        let base_name = pull.base.name.clone();
        let Some(merge_base) = self.repo.merge_base(&base_tip, head)? else {
            return Err(blocked(format!("the head shares no history with {base_name}")));
        };
        let patch_id = self.repo.patch_id(Span { base: &merge_base, head })?;
        Ok(PullChange {
            head: head.clone(),
            base_name,
            base_sha: pull.base.sha.clone(),
            base_tip,
            merge_base,
            patch_id,
        })
    }

    /// Where the pull request's own branch is, by git. `None` if it is gone.
    pub fn branch_tip(&self, pull: &Pull) -> Result<Option<Oid>> {
        let Some(repo) = &pull.head.repo else { return Ok(None) };
        let name = format!("refs/heads/{}", pull.head.name);
        let listing = self.repo.git(&["ls-remote", "--", &repo.clone_url, &name]).text()?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.find(|(_, listed)| *listed == name).and_then(|(id, _)| Oid::parse(id)))
    }

    /// The files in which the head conflicts with its base. The merge is only tried here.
    pub fn conflicts(&self, change: &PullChange) -> Result<Vec<String>> {
        let merge = self.repo.git(&["merge-tree", "--write-tree", "--name-only", "--no-messages"]);
        let output = merge.args([change.base_tip.as_str(), change.head.as_str()]).attempt()?;
        let files: Vec<String> = output.stdout_text().lines().skip(1).map(str::to_owned).collect();
        if !output.status.success() && files.is_empty() {
            return Err(Failure::system(format!(
                "git merge-tree could not merge the base: {}",
                output.stderr_text()
            )));
        }
        Ok(files)
    }

    /// A path that nothing has used.
    pub fn fresh_path(&self, name: &str) -> Result<PathBuf> {
        files::create_private_dir(&self.scratch.repo())?;
        self.directories.set(self.directories.get() + 1);
        let parent = fs_err::canonicalize(self.scratch.repo())?;
        Ok(parent.join(format!("{name}-{}", self.directories.get())))
    }

    /// `tree` as files and index, on top of `head`.
    pub fn snapshot(&self, name: &str, head: &Oid, tree: &Oid) -> Result<Snapshot> {
        let content = SnapshotSource::Tree { tree, head: Some(head), changed: &[] };
        Snapshot::create(&self.repo, &self.fresh_path(name)?, &content)
    }

    /// The tree of the files in a snapshot of `head` that someone has edited.
    pub fn tree_of_edited(&self, root: &Path, head: &Oid) -> Result<Oid> {
        remove_git_directories(root)?;
        let index = self.fresh_path("index")?;
        let git = |arguments: &[&str]| {
            self.repo.git(arguments).env("GIT_WORK_TREE", root).env("GIT_INDEX_FILE", &index)
        };
        git(&["read-tree", head.as_str()]).bytes()?;
        git(&["add", "--all"]).bytes()?;
        git(&["write-tree"]).oid()
    }

    /// Every setting under which git runs here, the user's own included.
    pub fn git_settings(&self) -> Result<Vec<u8>> {
        self.repo.git(&["config", "--list", "--show-origin", "-z"]).bytes()
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        let _ = files::remove_tree(self.scratch.path());
    }
}

fn base_url(pull: &Pull) -> Result<&str> {
    Ok(&pull.base.repo.as_ref().context("GitHub names no base repository")?.clone_url)
}

fn has_all_history(checkout: &Repo) -> bool {
    let partial = ["config", "--get-regexp", r"^(extensions\.partialclone|remote\..*\.promisor)$"];
    !checkout.common_dir.join("shallow").exists()
        && matches!(checkout.git(&partial).optional(), Ok(None))
}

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
