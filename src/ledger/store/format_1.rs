//! Format 1: a JSON file for each branch and worktree, and what its findings are today.

use jiff::Timestamp;
use serde::Deserialize;

use super::format_2::{FixedFiles, Home, SeenFiles, Trail};
use crate::base::path::RepoPath;
use crate::change::target::Target;
use crate::change::{FileChange, FileState, Oid, Paths, Version};
use crate::finding::details::FindingDetails;
use crate::finding::{Finding, FindingId, RoundEffect, Settlement, Status};
use crate::git::Repo;
use crate::ledger::kept_flags::KeptFlags;
use crate::ledger::{FileResult, Rounds, StoredReview, StoredVerdict};

#[derive(Deserialize)]
pub struct OldFile {
    pub version: u64,
    pub branch: String,
    pub ledger: OldLedger,
}

#[derive(Deserialize)]
pub struct OldLedger {
    pub last_finding: u32,
    pub rounds: Rounds,
    pub findings: Vec<OldFinding>,
    pub decided: Vec<String>,
    pub files: Vec<FileResult>,
    pub reviews: Vec<StoredVerdict>,
    /// The latest converged branch reviews, newest first.
    pub passes: Vec<OldBranchPass>,
    pub open_branch: Option<String>,
    pub run: Option<StoredReview>,
    #[serde(default)]
    pub kept: KeptFlags,
}

#[derive(Deserialize)]
pub struct OldBranchPass {
    pub target: Target,
}

#[derive(Deserialize)]
pub struct OldFinding {
    pub id: FindingId,
    #[serde(flatten)]
    details: FindingDetails,
    section: String,
    status: Status,
    reason: Option<String>,
    answer: Option<String>,
    marked_fixed: bool,
    was_in_change: bool,
    fix: Option<OldFix>,
    escalation: Option<String>,
    #[serde(rename = "sightings")]
    occurrences: Vec<OldSighting>,
    /// Serial numbers of rounds.
    raised_in: u32,
    repeated_in: Option<u32>,
    settled_in: Option<u32>,
    updated: Timestamp,
}

#[derive(Deserialize)]
struct OldSighting {
    tree: Oid,
    file: Option<Oid>,
}

#[derive(Deserialize)]
struct OldFix {
    place: String,
    content: OldSighting,
}

impl OldLedger {
    /// Whether `status` showed the finding.
    pub fn shows(&self, old: &OldFinding) -> bool {
        let touched = old.repeated_in.max(old.settled_in).unwrap_or(0).max(old.raised_in);
        let is_in_run = self.run_files().any(|file| Some(&file.path) == old.details.path.as_ref());
        old.status == Status::Open
            || touched > self.rounds.restarted
            || is_in_run && old.status != Status::Fixed
    }

    fn run_files(&self) -> impl Iterator<Item = &FileChange> {
        self.run.iter().flat_map(StoredReview::files)
    }

    /// The finding as it stands in this ledger's run, and its trail as format 2 would have it.
    pub fn finding(
        &self,
        repo: &Repo,
        old: &OldFinding,
        number: FindingId,
        home: &Home,
    ) -> (Finding, Trail) {
        let occurrences = Vec::from_iter(
            old.occurrences.iter().map(|seen| self.occurrence(repo, old, seen, home)),
        );
        let reason = old.reason.clone().unwrap_or_default();
        let fixes =
            Vec::from_iter(old.fix.iter().map(|fix| self.fix(repo, old, fix, &occurrences, home)));
        let finding = Finding {
            former_id: Some(old.id),
            stated_in: old.occurrences.last().and_then(|seen| seen.file.clone()),
            settlement: match old.status {
                Status::Rejected => Some(Settlement::Rejected(reason)),
                Status::Deferred => Some(Settlement::Deferred(reason)),
                Status::Open | Status::Fixed => None,
            },
            answer: old.answer.clone(),
            marked_fixed: old.marked_fixed,
            escalation: old.escalation.clone(),
            is_fixed: old.status == Status::Fixed,
            round_effect: self.round_effect(old),
            ..Finding::new(number, old.details.clone(), &old.section, &home.branch, old.updated)
        };
        (finding, Trail { occurrences, fixes })
    }

    /// What this ledger's latest round did to the finding.
    fn round_effect(&self, old: &OldFinding) -> Option<RoundEffect> {
        let round = self.run.as_ref()?.round?;
        if old.raised_in == round {
            Some(RoundEffect::New)
        } else if old.repeated_in == Some(round) {
            Some(RoundEffect::Repeated)
        } else if old.status == Status::Fixed && old.settled_in == Some(round) {
            Some(RoundEffect::Closed)
        } else {
            None
        }
    }

    fn occurrence(
        &self,
        repo: &Repo,
        old: &OldFinding,
        seen: &OldSighting,
        home: &Home,
    ) -> SeenFiles {
        let own = old.details.path.as_ref().map(|path| self.state(repo, path, seen));
        let files = match &own {
            Some(own) if old.was_in_change => vec![self.change_to(own)],
            _ => self.run_files().map(FileChange::at_new_path).collect(),
        };
        SeenFiles { base: None, tree: seen.tree.clone(), files, own, home: home.clone() }
    }

    /// A fix in another file rests on all that differs from the last sighting, if git still knows.
    fn fix(
        &self,
        repo: &Repo,
        old: &OldFinding,
        fix: &OldFix,
        occurrences: &[SeenFiles],
        home: &Home,
    ) -> FixedFiles {
        let mut content = self.occurrence(repo, old, &fix.content, home);
        let mut undone_by = Vec::from_iter(occurrences.iter().filter_map(|seen| seen.own.clone()));
        content.files = Vec::from_iter(content.own.iter().map(|own| self.change_to(own)));
        if fix.place == "elsewhere" {
            let edits = occurrences
                .last()
                .map(|seen| repo.changes(&seen.tree, &content.tree, &Paths::default()));
            content.files = edits.and_then(Result::ok).unwrap_or_default();
            let before = |edit: &FileChange| FileState {
                path: edit.path.clone(),
                version: edit.old.clone(),
            };
            undone_by = content.files.iter().map(before).collect();
        }
        FixedFiles { content, undone_by }
    }

    /// Format 1 kept no mode, so that comes from the tree unless git has pruned it.
    fn state(&self, repo: &Repo, path: &RepoPath, seen: &OldSighting) -> FileState {
        let in_tree =
            repo.files(&seen.tree, std::slice::from_ref(path)).unwrap_or_default().remove(path);
        let guessed = || Some(Version { mode: "100644".to_owned(), id: seen.file.clone()? });
        FileState { path: path.clone(), version: in_tree.or_else(guessed) }
    }

    /// The change that led to this file, from the old version that its records have.
    fn change_to(&self, file: &FileState) -> FileChange {
        let recorded = self.files.iter().map(|record| &record.change);
        let known = self.run_files().chain(recorded).filter(|change| change.path == file.path);
        let nearest = known.min_by_key(|change| change.new != file.version);
        let old = nearest.and_then(|change| change.at_new_path().old);
        FileChange { path: file.path.clone(), renamed_from: None, old, new: file.version.clone() }
    }
}
