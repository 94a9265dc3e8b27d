//! Turns what the user asked to review, a `Selection`, into a `Target`: the change fixed as git
//! object ids. `is_stale` later tells whether the files still match that target.
//!
//! The targets for a range, a plan and an audit are built in `subjects.rs`.

use super::refs::Base;
use super::{Repo, carry, fields, version};
use crate::base::error::{Failure, Result, refuse};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::target::{Kind, Source, Target};
use crate::change::{Oid, Paths};
use crate::sys::files;

const WAYS_FORWARD: &str = "stage it with `git add`, review it as it is with `--worktree`, or review the branch's commits with `--base REF`";

/// Which change to review, before it is resolved to object ids.
#[derive(Clone, Debug)]
pub enum Selection {
    Staged,
    /// The commits of the checked-out branch since its merge base with this base branch.
    Base(Base),
    /// One commit against its first parent.
    Commit(String),
    /// All uncommitted work, including untracked files.
    Worktree,
    /// Like `Base`, together with what is staged. This is how a later round gets a staged fix on
    /// top of a reviewed branch.
    BaseAndIndex(String),
    /// `A..B`
    Range(String, String),
}

impl Repo {
    /// Resolves `selection`, and limits the change to `paths`.
    pub fn target(&self, selection: &Selection, paths: Paths) -> Result<Target> {
        let target = match selection {
            Selection::Staged => self.uncommitted(Source::Index)?,
            Selection::Worktree => self.uncommitted(Source::Disk)?,
            Selection::Base(base) => self.branch_against(base)?,
            Selection::Commit(name) => self.single_commit(name)?,
            Selection::BaseAndIndex(name) => self.branch_and_index(name)?,
            Selection::Range(from, to) => self.range(from, to)?,
        };
        self.refuse_unknown_paths(&target, &paths)?;
        let description = match paths.specs.as_slice() {
            [] => target.description,
            specs => format!("{}, limited to {}", target.description, specs.join(" ")),
        };
        Ok(Target { paths, description, ..target })
    }

    /// Fails if one of several pathspecs matches no file, since the typo would otherwise go
    /// unnoticed. A single pathspec needs no check here, because the change is then empty.
    pub(super) fn refuse_unknown_paths(&self, target: &Target, paths: &Paths) -> Result<()> {
        if paths.specs.len() < 2 {
            return Ok(());
        }
        for spec in &paths.specs {
            let one = Paths { directory: paths.directory.clone(), specs: vec![spec.clone()] };
            if self.changes(&target.base, &target.tree, &one)?.is_empty()
                && self.changes(&self.empty_tree()?, &target.tree, &one)?.is_empty()
            {
                return Err(refuse(
                    format!("{spec} matches no file"),
                    "check the name; a new file must be staged first",
                ));
            }
        }
        Ok(())
    }

    /// Whether a commit would record something now.
    pub fn has_staged_work(&self) -> Result<bool> {
        let head = self.commit("HEAD")?.map_or_else(|| self.empty_tree(), Ok)?;
        Ok(self.is_merging() || !self.staged_changes(head.as_str())?.is_empty())
    }

    /// The error for a clean work tree on a branch that has no base branch.
    pub fn nothing_to_compare(&self) -> Result<Failure> {
        let reason =
            "nothing to review: nothing is staged, and there is no base branch to compare with";
        let note = submodule_note(&self.edited_submodules()?);
        Ok(refuse(
            Vec::from_iter([reason.to_owned()].into_iter().chain(note)).join("; "),
            format!("make a change and {WAYS_FORWARD}"),
        ))
    }

    /// Fails if any tracked file has uncommitted edits. Call it only when nothing is staged: the
    /// user has then probably forgotten `git add`, and would get a review of something else.
    pub fn refuse_unstaged_edits(&self) -> Result<()> {
        if !self
            .git(&["status", "--porcelain", "--untracked-files=no", "--ignore-submodules=dirty"])
            .bytes()?
            .is_empty()
        {
            return Err(refuse("there are edits, but nothing is staged", WAYS_FORWARD));
        }
        Ok(())
    }

    /// The target for the staged change, or for all work on disk if `source` is `Source::Disk`. Its
    /// base is HEAD, or during a merge the result of `automatic_merge`.
    pub(super) fn uncommitted(&self, source: Source) -> Result<Target> {
        // This is needed for the work on disk too, since it refuses unresolved conflicts.
        let mut tree = self.staged_tree()?;
        let mut secrets = Vec::new();
        if source == Source::Disk {
            secrets = self.untracked_secrets()?;
            tree = self.worktree_tree(&secrets)?;
        }
        let (kind, what) = if source == Source::Disk {
            (Kind::Worktree, "uncommitted work")
        } else {
            (Kind::Staged, "staged changes")
        };
        let (head, against) = match (self.automatic_merge()?, self.commit("HEAD")?) {
            (Some(merge), _) if version::can_merge()? => {
                (Some(merge), "git's own merge".to_owned())
            }
            (Some(merge), _) => {
                (Some(merge), "HEAD (leaving out what was merged needs git 2.39)".to_owned())
            }
            (None, Some(head)) => (Some(head.clone()), format!("HEAD ({})", head.short())),
            (None, None) => (None, "the empty tree".to_owned()),
        };
        let base = head.clone().map_or_else(|| self.empty_tree(), Ok)?;
        Ok(Target {
            kind,
            source,
            base,
            tree,
            head,
            tip: None,
            base_ref: None,
            commit: None,
            paths: Paths::default(),
            description: format!("{what} against {against}"),
            secrets,
            subject: None,
            real_head: None,
            focus: None,
        })
    }

    /// The index as a tree. It fails if there are unresolved conflicts, whose markers `git add`
    /// would stage without a word.
    fn staged_tree(&self) -> Result<Oid> {
        self.index_tree().or_else(|error| {
            // Each entry is `MODE ID STAGE`, a tab, and the path.
            let unmerged = self.git(&["ls-files", "-z", "--unmerged"]).bytes()?;
            let mut paths =
                fields(&unmerged).filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
            let Some(first) = paths.next().map(RepoPath::from_bytes) else {
                return Err(error);
            };
            Err(refuse(
                format!("the change has unresolved conflicts, first in {first}"),
                "resolve them and `git add` the files, then review",
            ))
        })
    }

    /// The target for the checked-out branch against the base branch `name`.
    pub fn branch(&self, name: &str) -> Result<Target> {
        self.branch_against(&Base::named(name))
    }

    fn branch_against(&self, Base { name, why }: &Base) -> Result<Target> {
        let why = why.as_ref().map(|why| format!("{why}; ")).unwrap_or_default();
        let head = self.named_commit("HEAD")?;
        let base = self.fork_point(name, "HEAD", &head)?;
        Ok(Target {
            kind: Kind::Branch,
            source: Source::Head,
            description: format!("the branch against {name} ({why}merge base {})", base.short()),
            tree: self.tree_of(&head)?,
            base,
            tip: Some(head.clone()),
            head: Some(head),
            base_ref: Some(self.lasting_name(name)?),
            commit: None,
            paths: Paths::default(),
            secrets: Vec::new(),
            subject: None,
            real_head: None,
            focus: None,
        })
    }

    /// The merge base of `from` and `tip`. `to` is the user's name for `tip`, for the error
    /// message.
    pub(super) fn fork_point(&self, from: &str, to: &str, tip: &Oid) -> Result<Oid> {
        self.merge_base(&self.named_commit(from)?, tip)?.ok_or_else(|| {
            refuse(
                format!("{from} and {to} have no common ancestor"),
                "name another base; in a shallow clone, run `git fetch --unshallow`",
            )
        })
    }

    /// A name that can be stored for later rounds. A ref such as `origin/main` is kept. An
    /// expression such as `HEAD~2` would mean another commit by then, so it becomes a commit id.
    pub(super) fn lasting_name(&self, name: &str) -> Result<String> {
        let is_ref = !name.contains(['~', '^', '@', ':'])
            && (!name.ends_with("HEAD") || name.contains('/'))
            && !name.bytes().all(|byte| byte.is_ascii_hexdigit());
        Ok(if is_ref { name.to_owned() } else { self.named_commit(name)?.to_string() })
    }

    fn branch_and_index(&self, name: &str) -> Result<Target> {
        let target = self.branch_and_staged(name)?;
        if target.source == Source::Head {
            self.refuse_unstaged_edits()?;
        }
        Ok(target)
    }

    /// The target for the branch against the base branch `name`, together with anything that is
    /// staged.
    pub fn branch_and_staged(&self, name: &str) -> Result<Target> {
        let branch = self.branch_against(&Base::chosen(name, "as in the last round"))?;
        let tree = self.staged_tree()?;
        if tree == branch.tree {
            return Ok(branch);
        }
        if tree == self.tree_of(&branch.base)? {
            // The staged fix undoes the whole branch, which leaves an empty change. So only the
            // staged change is reviewed.
            return self.uncommitted(Source::Index);
        }
        let description =
            branch.description.replacen("the branch", "the branch and staged changes", 1);
        Ok(Target {
            source: Source::Index,
            tree,
            head: Some(branch.base.clone()),
            description,
            ..branch
        })
    }

    fn single_commit(&self, name: &str) -> Result<Target> {
        let commit = self.named_commit(name)?;
        // The parent is read from the commit object, since a shallow clone otherwise hides a parent
        // that it lacks, and the commit would seem to add every file.
        let object = self.git(&["cat-file", "commit", commit.as_str()]).text()?;
        let parent = object
            .lines()
            .nth(1)
            .and_then(|line| line.strip_prefix("parent "))
            .and_then(Oid::parse);
        let (base, head, against) = match parent {
            Some(parent) if self.commit(parent.as_str())?.is_none() => {
                return Err(refuse(
                    format!("the parent of {name} is not in this clone"),
                    "run `git fetch --deepen=1`",
                ));
            }
            Some(parent) => (parent, Some(commit.clone()), "its first parent"),
            None => (self.empty_tree()?, None, "the empty tree"),
        };
        Ok(Target {
            kind: Kind::Commit,
            source: Source::Commit,
            description: format!("commit {} against {against}", commit.short()),
            tree: self.tree_of(&commit)?,
            base,
            head,
            tip: None,
            base_ref: None,
            commit: Some(commit),
            secrets: Vec::new(),
            subject: None,
            real_head: None,
            focus: None,
            paths: Paths::default(),
        })
    }

    /// Like `commit`, but fails with a message for the user if `name` resolves to no commit.
    pub fn named_commit(&self, name: &str) -> Result<Oid> {
        self.commit(name)?.ok_or_else(|| {
            refuse(
                format!("{name} names no commit"),
                "check the name, or `git fetch` it; before the first commit, review with --staged",
            )
        })
    }

    pub fn is_merging(&self) -> bool {
        self.git_dir.join("MERGE_HEAD").exists()
    }

    /// During a merge, a commit of the result that git reaches by itself. Only what the user did
    /// beyond that, such as resolving conflicts, needs a review. It is `None` outside a merge.
    pub fn automatic_merge(&self) -> Result<Option<Oid>> {
        let Some(heads) = files::optional(fs_err::read_to_string(self.git_dir.join("MERGE_HEAD")))?
        else {
            return Ok(None);
        };
        let others = Vec::from_iter(heads.lines().filter_map(Oid::parse));
        self.merge_unaided(self.named_commit("HEAD")?, &others).map(Some)
    }

    /// A synthetic commit of git's own result for merging `others` into `first`, with any conflict
    /// markers. A git before 2.39 cannot compute that. The commit then has the tree of `first`, so
    /// everything that the merge brings in counts as the user's change.
    pub fn merge_unaided(&self, first: Oid, others: &[Oid]) -> Result<Oid> {
        others.iter().try_fold(first, |merge, other| {
            let revision =
                if version::can_merge()? { &self.merge(&merge, other)?.tree } else { &merge };
            self.synthetic_commit(revision, &[&merge, other])
        })
    }

    /// The files that the branch's commits and the staged change touch since the merge base with
    /// the default branch. Without such a merge base, these are only the staged files.
    pub fn paths_changed_on_branch(&self) -> Result<Vec<RepoPath>> {
        let Some(head) = self.commit("HEAD")? else { return Ok(Vec::new()) };
        let base = self.default_base()?.map(|name| self.commit(&name)).transpose()?.flatten();
        let fork = base.map(|base| self.merge_base(&base, &head)).transpose()?.flatten();
        let changes = self.staged_changes(fork.unwrap_or(head).as_str())?;
        Ok(changes.into_iter().map(|change| change.path).collect())
    }

    /// Whether git has pruned the base or the files of a stored `target`, as it may after an amend.
    pub fn has_pruned(&self, target: &Target) -> bool {
        self.tree_of(&target.base).and(self.tree_of(&target.tree)).is_err()
    }

    /// Whether the index, the work tree or the branch that `target` came from now has a different
    /// change. The same change on a new base, as after a clean rebase, is not stale.
    pub fn is_stale(&self, target: &Target) -> Result<bool> {
        if let Some(subject) = &target.subject {
            return Ok(!self.is_subject_unchanged(subject, target).unwrap_or(false));
        }
        let now = match target.source {
            Source::Commit => return Ok(false),
            Source::Index if self.index_holds(&target.tree) => {
                return Ok(false);
            }
            Source::Index => self.target(&Selection::Staged, Paths::default()),
            Source::Disk => self.target(&Selection::Worktree, Paths::default()),
            Source::Head => self.branch(target.base_ref.as_deref().unwrap_or("HEAD")),
        };
        // The cause may be conflicts, a deleted base or a pruned tree. In each case the reviewed
        // change is gone.
        let Ok(now) = now else { return Ok(true) };
        if self
            .changes(&target.tree, &now.tree, &target.paths)
            .is_ok_and(|changes| changes.is_empty())
        {
            return Ok(false);
        }
        // The files differ, so only a new base can explain it. For a branch with staged changes,
        // that is the branch's merge base and not HEAD.
        let now = match &target.base_ref {
            Some(name) if target.source == Source::Index => {
                self.branch(name).map_or(now.clone(), |branch| Target { tree: now.tree, ..branch })
            }
            _ => now,
        };
        Ok(now.base == target.base || !self.is_same_change(target.into(), (&now).into())?)
    }
}

impl<'a> From<&'a Target> for carry::Span<'a> {
    fn from(target: &'a Target) -> Self {
        Self { base: &target.base, head: &target.tree }
    }
}

/// The warning that the edits inside these submodules were not reviewed, if there are any.
pub fn submodule_note(edited: &[RepoPath]) -> Option<String> {
    if edited.is_empty() {
        return None;
    }
    Some(format!(
        "not reviewed, because inside a submodule: the edits in {}; review and commit them there",
        text::some_of(edited)
    ))
}

/// The error for a target in which nothing changed. `left_out` are notes on work that the target
/// does not include.
pub fn empty(target: &Target, left_out: &[String]) -> Failure {
    let reason = format!("nothing to review: the change is empty ({})", target.description);
    let hint = match target.kind {
        Kind::Range => "in A..B, B is the branch with the work, and A is its base".to_owned(),
        _ => format!(
            "if there is work to review, {WAYS_FORWARD}; `--audit PATH` reviews files that have not changed"
        ),
    };
    refuse([&[reason], left_out].concat().join("; "), hint)
}
