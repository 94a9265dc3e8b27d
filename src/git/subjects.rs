//! The targets that are not the work of the checked-out branch: a range, a plan, and the files of
//! an audit. `Subject` describes them, and `target.rs` builds the other targets.
//!
//! A plan and an audit are not changes. But the rest of rubber-duck works on diffs: a reviewer gets
//! a diff, and rounds and findings are tied to one. So these two get a synthetic base, which is the
//! work tree without the files in question. The change is then the addition of those files.

use std::path::Path;

use super::{Repo, nul_terminated};
use crate::base::error::{Result, refuse};
use crate::base::path::RepoPath;
use crate::change::target::{Kind, PIPED_PLAN, Source, Subject, Target};
use crate::change::{FileChange, Oid, Paths, Version};
use crate::sys::{files, own_secrets};

impl Repo {
    /// The target for `from..to`, which compares `to` with the merge base of the two.
    pub(super) fn range(&self, from: &str, to: &str) -> Result<Target> {
        let tip = self.named_commit(to)?;
        let base = self.fork_point(from, to, &tip)?;
        Ok(Target {
            kind: Kind::Range,
            source: Source::Commit,
            description: format!("{to} against {from} (merge base {})", base.short()),
            tree: self.tree_of(&tip)?,
            base,
            head: Some(tip.clone()),
            tip: None,
            base_ref: None,
            commit: Some(tip),
            paths: Paths::default(),
            secrets: Vec::new(),
            subject: Some(Subject::Range {
                from: self.lasting_name(from)?,
                to: self.lasting_name(to)?,
            }),
            real_head: None,
            focus: None,
        })
    }

    /// The full ref of the local or remote-tracking branch `name`, if there is such a branch.
    pub fn branch_named(&self, name: &str) -> Result<Option<String>> {
        let lookup =
            ["rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options"];
        let full = self.git(&lookup).args([name]).optional()?.map(|line| line.trim().to_owned());
        Ok(full.filter(|full| full.starts_with("refs/heads/") || full.starts_with("refs/remotes/")))
    }

    /// The target for a plan with this text. `file` is the plan's absolute path, or `None` if it
    /// came through a pipe.
    pub fn plan(&self, file: Option<&Path>, text: &str) -> Result<Target> {
        let work = self.uncommitted(Source::Disk)?;
        let path = self.path_of_plan(file, &work.tree)?;
        let id = self.git(&["hash-object", "-w", "--no-filters", "--stdin"]).input(text).oid()?;
        let version = Version { mode: "100644".to_owned(), id };
        let tree = self.edited_tree(&work.tree, &[(&path, Some(&version))])?;
        let name = file.map_or(PIPED_PLAN.into(), Path::to_string_lossy).into_owned();
        Ok(Target {
            kind: Kind::Plan,
            description: format!("the plan {path}"),
            subject: Some(Subject::Plan(name)),
            ..self.as_addition_of(&[&path], Target { tree, ..work })?
        })
    }

    /// The path that the plan gets in the reviewed tree. A plan in the work tree keeps its path.
    /// Any other, or one under `.git`, is put at the root under a name that is still free there.
    fn path_of_plan(&self, file: Option<&Path>, tree: &Oid) -> Result<RepoPath> {
        let in_work_tree = file.and_then(|file| file.strip_prefix(&self.root).ok());
        let in_work_tree =
            in_work_tree.filter(|path| path.iter().all(|part| !part.eq_ignore_ascii_case(".git")));
        if let Some(path) = in_work_tree.and_then(RepoPath::inside) {
            return Ok(path);
        }
        let name = file.and_then(Path::file_name).map(|name| name.to_string_lossy());
        let mut name = name.map_or("plan.md".to_owned(), String::from);
        while !self.files(tree, &[name.as_str().into()])?.is_empty() {
            name = format!("plan-{name}");
        }
        Ok(name.as_str().into())
    }

    /// The target for an audit of the files that match `paths`, as they are on disk.
    pub fn audit(&self, paths: Paths) -> Result<Target> {
        let (work, empty) = (self.uncommitted(Source::Disk)?, self.empty_tree()?);
        self.refuse_unknown_paths(&work, &paths)?;
        let matching = self.changes(&empty, &work.tree, &paths)?;
        let names = paths.specs.join(" ");
        if matching.is_empty() {
            return Err(refuse(
                format!("{names} matches no file"),
                "check the name; a file that git ignores, or an untracked secret, cannot be audited",
            ));
        }
        Ok(Target {
            kind: Kind::Audit,
            description: format!("the files in {names} as they stand"),
            subject: Some(Subject::Audit(paths)),
            ..self.as_addition_of(&Vec::from_iter(matching.iter().map(|file| &file.path)), work)?
        })
    }

    /// Gives `work` a synthetic base that is its own tree without `paths`, so that its change is
    /// the addition of those files.
    fn as_addition_of(&self, paths: &[&RepoPath], work: Target) -> Result<Target> {
        let removals = Vec::from_iter(paths.iter().map(|path| (*path, None)));
        let base = self.synthetic_commit(&self.edited_tree(&work.tree, &removals)?, &[])?;
        let real_head = self.commit("HEAD")?.map_or_else(|| self.empty_tree(), Ok)?;
        let (head, real_head) = (Some(base.clone()), Some(real_head));
        Ok(Target { base, head, real_head, secrets: Vec::new(), ..work })
    }

    /// A copy of `tree` in which each of `files` has the given version, or is removed if that is
    /// `None`.
    fn edited_tree(&self, tree: &Oid, files: &[(&RepoPath, Option<&Version>)]) -> Result<Oid> {
        let entries = files.iter().map(|(path, version)| {
            // The mode 0 removes an entry, whatever the id.
            let (mode, id) = version.map_or(("0", tree), |new| (&new.mode, &new.id));
            std::ffi::OsString::from_iter([format!("{mode} {id}\t").into(), path.to_os_string()])
        });
        let index = self.scratch_index(false)?;
        index.git(&["read-tree", tree.as_str()]).bytes()?;
        index
            .git(&["update-index", "-z", "--index-info"])
            .input(nul_terminated(entries))
            .bytes()?;
        index.git(&["write-tree", "--missing-ok"]).oid()
    }

    /// Whether `subject`, if it were resolved again now, would give the same change as `target`. A
    /// piped plan cannot be read again, so it always counts as unchanged.
    pub(super) fn is_subject_unchanged(&self, subject: &Subject, target: &Target) -> Result<bool> {
        let now = match subject {
            Subject::Range { from, to } => self.range(from, to)?,
            Subject::Plan(file) if file == PIPED_PLAN => return Ok(true),
            Subject::Plan(file) => {
                let file = Path::new(file);
                let text = files::read_text(file, "plan")?;
                self.plan(Some(file), &own_secrets::masked_as_file(file, &text))?
            }
            Subject::Audit(paths) => self.audit(paths.clone())?,
        };
        let files = |one: &Target| -> Result<Vec<FileChange>> {
            self.changes(&one.base, &one.tree, &target.paths)
        };
        Ok(files(&now)? == files(target)?)
    }
}
