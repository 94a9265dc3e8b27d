//! The change that is held against the ledger, resolved no further than the usual case needs.

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::base::error::{Context, Failure, Result};
use crate::base::path::RepoPath;
use crate::change::target::{Kind, Source, Target};
use crate::change::{FileChange, Oid, Paths, Version};
use crate::config::settings::Settings;
use crate::git::{Repo, version};

/// What would be done with the change.
#[derive(Clone, Copy, PartialEq)]
pub enum Landing {
    /// A commit on top of its base.
    Commit,
    /// A push of the commits after its base.
    Push,
    Other,
}

pub struct CheckedChange<'r> {
    pub repo: &'r Repo,
    /// A commit, the empty tree, or `HEAD`.
    base: String,
    /// `None` for the index.
    pub tree: Option<Oid>,
    /// The last commit of the content, where that is not the base.
    tip: Option<Oid>,
    /// With a rename as a deletion and an addition.
    pub changes: Vec<FileChange>,
    pub landing: Landing,
    /// Where the content was taken from.
    pub source: Source,
    /// See `Target::real_head`.
    real_head: Option<Oid>,
    base_id: OnceLock<Result<Oid>>,
    settings: OnceLock<Settings>,
    /// Set once a result might have carried, and git was too old to tell.
    missed_carry: OnceLock<()>,
}

impl<'r> CheckedChange<'r> {
    pub fn staged(repo: &'r Repo) -> Result<Self> {
        let merge = repo.automatic_merge()?;
        let landing = if merge.is_some() { Landing::Other } else { Landing::Commit };
        let mut base = merge.map_or("HEAD".to_owned(), |merge| merge.to_string());
        let changes = match repo.staged_changes(&base) {
            Err(_) if repo.commit("HEAD")?.is_none() => {
                base = repo.empty_tree()?.to_string();
                repo.staged_changes(&base)?
            }
            changes => changes?,
        };
        Ok(Self { landing, ..Self::new(repo, base, changes, Source::Index) })
    }

    /// All of the target's change, whatever its paths.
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

    /// With these settings in place of those that its base has committed.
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

    /// Notes that git was too old to tell whether a result carries.
    pub fn miss_carry(&self) {
        let _ = self.missed_carry.set(());
    }

    /// What the user should know if an old git has kept a result from carrying.
    pub fn carry_note(&self) -> Option<String> {
        self.missed_carry.get().map(|()| version::NO_CARRY.to_owned())
    }

    /// Whether part of the change is committed.
    pub fn has_commits(&self) -> bool {
        self.tip.is_some()
    }

    /// The last commit of the content. Before the first commit, the empty tree.
    pub fn tip(&self) -> Result<&Oid> {
        self.tip.as_ref().map_or_else(|| self.base(), Ok)
    }

    /// What the base has committed, over the user's own settings.
    pub fn settings(&self) -> Result<&Settings> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = Settings::committed(self.repo, Some(self.trusted()?))?;
        Ok(self.settings.get_or_init(|| settings))
    }

    pub fn changes_with_renames(&self) -> Result<Vec<FileChange>> {
        self.repo.changes_with_renames(&self.base, self.tree.as_ref())
    }

    /// These files as the base has them.
    pub fn before(&self, paths: &[RepoPath]) -> Result<HashMap<RepoPath, Version>> {
        if paths.is_empty() { Ok(HashMap::new()) } else { self.repo.files(self.base()?, paths) }
    }

    /// Files of the base as the change leaves them, and every changed file.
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
