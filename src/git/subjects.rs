//! The targets that are not the work of the checked-out branch: a range, a plan, and the files of an audit.
//!
//! A plan and an audit have no change. But a reviewer gets diffs, and rounds and findings are known by them.
//! So we make a base up: the work tree as it is, without the files in question. The change then adds them.

use std::path::Path;

use super::{Repo, nul_terminated};
use crate::base::error::{Result, refuse};
use crate::base::path::RepoPath;
use crate::change::target::{Kind, PIPED_PLAN, Source, Subject, Target};
use crate::change::{FileChange, Oid, Paths, Version};
use crate::sys::{files, own_secrets};

impl Repo {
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

    /// The ref of the local or remote branch that has this name, if one has.
    pub fn branch_named(&self, name: &str) -> Result<Option<String>> {
        let asking =
            ["rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options"];
        let full = self.git(&asking).args([name]).optional()?.map(|line| line.trim().to_owned());
        Ok(full.filter(|full| full.starts_with("refs/heads/") || full.starts_with("refs/remotes/")))
    }

    /// The plan with this text, which came from the absolute path `file` or else through a pipe.
    pub fn plan(&self, file: Option<&Path>, text: &str) -> Result<Target> {
        let work = self.uncommitted(Source::Disk)?;
        let path = self.place_of_plan(file, &work.tree)?;
        let id = self.git(&["hash-object", "-w", "--no-filters", "--stdin"]).input(text).oid()?;
        let version = Version { mode: "100644".to_owned(), id };
        let tree = self.edited_tree(&work.tree, &[(&path, Some(&version))])?;
        let name = file.map_or(PIPED_PLAN.into(), Path::to_string_lossy).into_owned();
        Ok(Target {
            kind: Kind::Plan,
            description: format!("the plan {path}"),
            subject: Some(Subject::Plan(name)),
            ..self.adding(&[&path], Target { tree, ..work })?
        })
    }

    /// A plan from outside the work tree lies at the root, under a name that no file has there.
    fn place_of_plan(&self, file: Option<&Path>, tree: &Oid) -> Result<RepoPath> {
        let own = file.and_then(|file| file.strip_prefix(&self.root).ok());
        let own = own.filter(|path| path.iter().all(|part| !part.eq_ignore_ascii_case(".git")));
        if let Some(path) = own.and_then(RepoPath::inside) {
            return Ok(path);
        }
        let name = file.and_then(Path::file_name).map(|name| name.to_string_lossy());
        let mut name = name.map_or("plan.md".to_owned(), String::from);
        while !self.files(tree, &[name.as_str().into()])?.is_empty() {
            name = format!("plan-{name}");
        }
        Ok(name.as_str().into())
    }

    /// The files that match, as they are on disk.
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
            ..self.adding(&Vec::from_iter(matching.iter().map(|file| &file.path)), work)?
        })
    }

    /// The content of `work` as a change that adds these files.
    fn adding(&self, paths: &[&RepoPath], work: Target) -> Result<Target> {
        let removals = Vec::from_iter(paths.iter().map(|path| (*path, None)));
        let base = self.stand_in_commit(&self.edited_tree(&work.tree, &removals)?, &[])?;
        let real_head = self.commit("HEAD")?.map_or_else(|| self.empty_tree(), Ok)?;
        let (head, real_head) = (Some(base.clone()), Some(real_head));
        Ok(Target { base, head, real_head, secrets: Vec::new(), ..work })
    }

    /// The tree with each of these files put in or, without a version, taken out.
    fn edited_tree(&self, tree: &Oid, files: &[(&RepoPath, Option<&Version>)]) -> Result<Oid> {
        let entries = files.iter().map(|(path, version)| {
            // The mode 0 removes an entry, whatever the id.
            let (mode, id) = version.map_or(("0", tree), |own| (&own.mode, &own.id));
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

    /// Whether naming the subject again would give the files that `target` has.
    pub(super) fn still_holds(&self, subject: &Subject, target: &Target) -> Result<bool> {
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
        let files = |own: &Target| -> Result<Vec<FileChange>> {
            self.changes(&own.base, &own.tree, &target.paths)
        };
        Ok(files(&now)? == files(target)?)
    }
}
