//! The change that is being checked against the ledger, by the gate or before a review.
//!
//! The gate runs on every commit, and usually needs little more than the list of changed files. So
//! the base's id and its settings are read from git only when something asks for them.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::base::error::{Context, Failure, Result};
use crate::base::path::RepoPath;
use crate::change::target::{Kind, Source, Target};
use crate::change::{FileChange, Oid, Paths, Version};
use crate::config::settings::Settings;
use crate::git::{Repo, version};

/// What the user is about to do with the change. A review of the whole branch can cover only a
/// commit or a push; see `covering::branch_review`.
#[derive(Clone, Copy, PartialEq)]
pub enum Landing {
    /// A commit on top of its base.
    Commit,
    /// A push of the commits after its base.
    Push,
    /// Anything else, such as a merge, or a check of a whole branch.
    Other,
}

/// A change whose passes and findings are looked up.
pub struct CheckedChange<'r> {
    pub repo: &'r Repo,
    /// A commit, the empty tree, or `HEAD`.
    base: String,
    /// The tree after the change, or `None` for the index.
    pub tree: Option<Oid>,
    /// The change's last commit, if it has any commits.
    tip: Option<Oid>,
    /// The changed files. A rename is a deletion and an addition here.
    pub changes: Vec<FileChange>,
    pub landing: Landing,
    /// Where the new versions of the files were taken from.
    pub source: Source,
    /// See `Target::real_head`.
    real_head: Option<Oid>,
    base_id: OnceLock<Result<Oid>>,
    settings: OnceLock<Settings>,
    /// Set if a review might have been carried, but git was too old to tell.
    missed_carry: OnceLock<()>,
}

impl<'r> CheckedChange<'r> {
    /// The staged change. During a merge, its base is the merge that git would have made by itself,
    /// so that only the user's own edits need a review.
    pub fn staged(repo: &'r Repo) -> Result<Self> {
        let merge = repo.automatic_merge()?;
        let landing = if merge.is_some() { Landing::Other } else { Landing::Commit };
        let mut base = merge.map_or("HEAD".to_owned(), |merge| merge.to_string());
        let changes = match repo.staged_changes(&base) {
            // Before the first commit there is no HEAD to compare with.
            Err(_) if repo.commit("HEAD")?.is_none() => {
                base = repo.empty_tree()?.to_string();
                repo.staged_changes(&base)?
            }
            changes => changes?,
        };
        Ok(Self { landing, ..Self::new(repo, base, changes, Source::Index) })
    }

    /// The target's whole change, even if `PATH` arguments limit its review.
    pub fn of_target(repo: &'r Repo, target: &Target) -> Result<Self> {
        let (tip, landing) = match target.kind {
            Kind::Commit | Kind::Range => (target.commit.clone(), Landing::Other),
            Kind::Branch => (target.tip.clone(), Landing::Other),
            Kind::Plan | Kind::Audit => (None, Landing::Other),
            _ if repo.is_merging() => (None, Landing::Other),
            _ => (None, Landing::Commit),
        };
        Ok(Self {
            tip,
            landing,
            source: target.source,
            real_head: target.real_head.clone(),
            ..Self::between(repo, &target.base, &target.tree)?
        })
    }

    /// The change that a push of the commits from `base` to `tip` brings.
    pub fn pushed(repo: &'r Repo, base: &Oid, tip: &Oid) -> Result<Self> {
        let between = Self::between(repo, base, &repo.tree_of(tip)?)?;
        Ok(Self { tip: Some(tip.clone()), landing: Landing::Push, ..between })
    }

    pub fn between(repo: &'r Repo, base: &Oid, tree: &Oid) -> Result<Self> {
        let changes = repo.changes(base, tree, &Paths::default())?;
        Ok(Self {
            tree: Some(tree.clone()),
            ..Self::new(repo, base.to_string(), changes, Source::Head)
        })
    }

    fn new(repo: &'r Repo, base: String, changes: Vec<FileChange>, source: Source) -> Self {
        Self {
            repo,
            base,
            tree: None,
            tip: None,
            changes,
            landing: Landing::Other,
            source,
            real_head: None,
            base_id: OnceLock::new(),
            settings: OnceLock::new(),
            missed_carry: OnceLock::new(),
        }
    }

    /// Uses these settings in place of those that are committed in the base.
    pub fn under(self, settings: Settings) -> Self {
        Self { settings: OnceLock::from(settings), ..self }
    }

    pub fn base(&self) -> Result<&Oid> {
        let resolve = || match Oid::parse(&self.base) {
            Some(id) => Ok(id),
            None => self.repo.head_commit()?.context("HEAD names no commit"),
        };
        self.base_id.get_or_init(resolve).as_ref().map_err(Failure::clone)
    }

    /// The revision that settings and attributes come from.
    pub fn trusted(&self) -> Result<&Oid> {
        self.real_head.as_ref().map_or_else(|| self.base(), Ok)
    }

    /// Notes that git was too old to tell whether a review can be carried.
    pub fn miss_carry(&self) {
        let _ = self.missed_carry.set(());
    }

    /// A note for the user, if an old git has kept a review from being carried.
    pub fn carry_note(&self) -> Option<String> {
        self.missed_carry.get().map(|()| version::NO_CARRY.to_owned())
    }

    /// Whether part of the change is committed.
    pub fn has_commits(&self) -> bool {
        self.tip.is_some()
    }

    /// The change's last commit, or its base if it has none. Before the repository's first commit,
    /// that is the empty tree.
    pub fn tip(&self) -> Result<&Oid> {
        self.tip.as_ref().map_or_else(|| self.base(), Ok)
    }

    /// The settings that are committed in the base, laid over the user's own.
    pub fn settings(&self) -> Result<&Settings> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = Settings::committed(self.repo, Some(self.trusted()?))?;
        Ok(self.settings.get_or_init(|| settings))
    }

    /// As `changes`, but with the renames that git detects. It asks git each time.
    pub fn changes_with_renames(&self) -> Result<Vec<FileChange>> {
        self.repo.changes_with_renames(&self.base, self.tree.as_ref())
    }

    /// These files as the base has them.
    pub fn before(&self, paths: &[RepoPath]) -> Result<HashMap<RepoPath, Version>> {
        if paths.is_empty() { Ok(HashMap::new()) } else { self.repo.files(self.base()?, paths) }
    }

    /// Applies the change to these files of the base. The result also has every other file that the
    /// change adds or modifies.
    pub fn after(&self, mut files: HashMap<RepoPath, Version>) -> HashMap<RepoPath, Version> {
        for FileChange { path, new, .. } in &self.changes {
            match new {
                Some(new) => files.insert(path.clone(), new.clone()),
                None => files.remove(path),
            };
        }
        files
    }
}
