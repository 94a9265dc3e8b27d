//! Where a round's reviewers run: one snapshot for all of them, or the user's work tree.

use std::fs::File;
use std::path::PathBuf;

use crate::command::review::{Plan, ReviewRequest};
use crate::domain::change::Oid;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::git::Repo;
use crate::git::snapshot::{Seal, Snapshot, SnapshotSource};
use crate::run::Workdir;
use crate::run::capture::Finished;
use crate::run::scratch::{Scratch, purge};
use crate::sys::process;

/// Removing a snapshot of more files than this would be felt, so it happens in the background.
const QUICKLY_REMOVED: usize = 500;

pub struct Site {
    scratch: Scratch,
    lock: Option<File>,
    pub root: PathBuf,
    pub diff_command: String,
    snapshot: Option<(Snapshot, Seal, Oid)>,
}

impl Site {
    pub fn claim() -> Result<Self> {
        purge::purge();
        let scratch = Scratch::at(&fs_err::canonicalize(Scratch::mint()?.path())?);
        let lock = Some(scratch.own()?);
        Ok(Self {
            root: scratch.repo(),
            scratch,
            lock,
            diff_command: String::new(),
            snapshot: None,
        })
    }

    pub fn check_out(mut self, repo: &Repo, request: &ReviewRequest, plan: &Plan) -> Result<Self> {
        let target = &request.target;
        if request.in_place {
            (self.root, self.diff_command) =
                (repo.root.clone(), target.in_place_diff(repo.commit("HEAD")?.as_ref()));
            return Ok(self);
        }
        let changed: Vec<_> = plan
            .files
            .iter()
            .filter(|file| file.change.new.is_some())
            .map(|file| file.path().clone())
            .collect();
        let snapshot = Snapshot::create(
            repo,
            &self.root,
            &SnapshotSource::Tree {
                tree: &target.tree,
                head: target.head.as_ref(),
                changed: &changed,
            },
        )?;
        let seal = snapshot.seal()?;
        (self.snapshot, self.diff_command) =
            (Some((snapshot, seal, target.tree.clone())), target.snapshot_diff());
        Ok(self)
    }

    pub fn is_snapshot(&self) -> bool {
        self.snapshot.is_some()
    }

    pub fn workdir(&self) -> Workdir {
        if self.is_snapshot() {
            Workdir::Prepared(self.root.clone())
        } else {
            Workdir::WorkTree(self.root.clone())
        }
    }

    /// A new directory for one call's pieces of the diff.
    pub fn pieces_directory(&self, call: usize) -> PathBuf {
        self.scratch.path().join(format!("diff-{call}"))
    }

    /// A verdict on content that changed under the reviewer is void, whoever changed it.
    pub fn check_unchanged(&self, finished: &Finished, plan: &Plan) -> Result<()> {
        if let Some((snapshot, seal, tree)) = &self.snapshot
            && let Some(path) = snapshot.first_change(seal, tree)?
        {
            let failure = Failure::new(
                FailureKind::Wrote,
                format!("the snapshot changed ({}), so the verdict is void", path.display()),
            );
            return Err(failure.with_hint("your own files are untouched by this; `rubber-duck doctor` shows how each reviewer is confined"));
        }
        let mut changed = finished.record.protection.changed_files.iter().flatten();
        if let Some(path) = changed.find(|path| plan.content.changed.contains(path)) {
            let reason =
                format!("{path} changed during the review in place, so the verdict is void");
            let hint = "leave the files alone while it runs, or drop --in-place";
            return Err(Failure::unlabelled(FailureKind::Wrote, reason).with_hint(hint));
        }
        Ok(())
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let mut entries = walkdir::WalkDir::new(self.scratch.repo()).into_iter();
        let is_large = entries.nth(QUICKLY_REMOVED).is_some();
        drop(self.lock.take());
        let sweep = || {
            process::detached_self(&["sweep".as_ref(), self.scratch.path().as_os_str()])?
                .spawn()
                .map_err(Failure::from)
        };
        if !is_large || sweep().is_err() {
            // Whatever stays is met again by the next command's purge.
            self.scratch.clean_up();
        }
    }
}
