//! How a round of review changes the ledger.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{
    CROSS_CHECK, FileRecord, KeptFlags, Ledger, PartsRead, Reading, Review, Run, RunEnding,
};
use crate::domain::change::{FileChange, Oid};
use crate::domain::finding::{Content, Finding, FindingId, FixPlace, Severity, Statement, Status};
use crate::domain::path::RepoPath;
use crate::domain::target::Kind;

/// What one call of a reviewer brought.
pub struct SectionReview {
    pub section: String,
    pub review: Review,
    pub readings: Vec<(FileChange, Reading)>,
    /// What it was shown of the one file of which it had only a part.
    pub part: Option<(FileChange, PartsRead)>,
    /// The lock files that were skipped since their manifest has changed.
    pub locks_beside_manifests: Vec<FileChange>,
    /// The files that its section has to review in this round, in this call or another.
    pub due: Vec<FileChange>,
    pub statements: Vec<Statement>,
    /// The findings that it was told to check.
    pub asked: Vec<FindingId>,
    /// It adds to an earlier review of the same content instead of replacing it.
    pub is_follow_up: bool,
    /// Its round ends with a call across sections.
    pub awaits_cross_check: bool,
}

impl Ledger {
    /// `--fresh`: forgets everything but open blocking findings, ids and the round count.
    pub fn forget(&mut self) {
        self.findings.retain(|finding| {
            finding.is_open() && finding.statement.severity == Severity::Blocking
        });
        self.findings.iter_mut().for_each(|finding| finding.marked_fixed = false);
        (self.decided, self.files, self.reviews, self.passes, self.run) = Default::default();
        self.kept = KeptFlags::default();
    }

    /// Takes over what is known of each old change for the new one, which is the same on
    /// another base. What the base did to a file, or to the tree, is no fix.
    pub fn carry(
        &mut self,
        pairs: &[(FileChange, FileChange)],
        changes: &[FileChange],
        content: &Content,
    ) {
        let records = self.records();
        let carried = pairs.iter().filter_map(|(old, new)| {
            let record = (*records.get(old)?).clone();
            Some(FileRecord { change: new.clone(), passed: false, ..record })
        });
        self.files.extend(carried.collect::<Vec<_>>());

        let reviewed_tree = self.tree_of_same_change(pairs, changes);
        for finding in &mut self.findings {
            if was_seen_before_rebase(finding, reviewed_tree.as_ref(), pairs) {
                finding.sight(content);
            }
        }
    }

    /// The latest run's tree, if its whole change is `changes` on another base.
    fn tree_of_same_change(
        &self,
        pairs: &[(FileChange, FileChange)],
        changes: &[FileChange],
    ) -> Option<Oid> {
        let run = self.run.as_ref()?;
        let mut as_reviewed = HashSet::new();
        for change in changes {
            let pair = pairs.iter().find(|(_, new)| new == change);
            as_reviewed.insert(pair.map_or(change, |(old, _)| old));
        }
        let whole: HashSet<&FileChange> = run.files().chain(&run.excluded).collect();
        if run.target.paths.is_everything() && whole == as_reviewed {
            return Some(run.target.tree.clone());
        }
        None
    }

    /// Follows renamed files, and reopens a finding whose fix was undone.
    pub fn follow(&mut self, changes: &[FileChange], content: &Content) {
        for finding in &mut self.findings {
            if finding.path().is_some_and(|path| !content.blobs.contains_key(path))
                && let Some(renamed) = changes.iter().find(|change| is_new_name(change, finding))
            {
                finding.statement.path = Some(renamed.path.clone());
            }
            if finding.has_returned_in(content) {
                finding.reopen();
            }
        }
    }

    /// Whether another round may start.
    pub fn has_rounds_left(&self, max_rounds: u32) -> bool {
        self.rounds.converged || self.round() < max_rounds
    }

    /// Makes `run` the latest. It is a round only if it calls a reviewer and one is left.
    pub fn begin(&mut self, mut run: Run, calls_reviewer: bool) {
        if !calls_reviewer {
            run.ending = Some(RunEnding::Completed);
        } else if self.has_rounds_left(run.max_rounds) {
            if std::mem::take(&mut self.rounds.converged) {
                self.rounds.restarted = self.rounds.serial;
            }
            run.round = Some(self.rounds.serial + 1);
        } else {
            run.ending = Some(RunEnding::RoundLimit);
        }
        if !run.sections.iter().any(|section| section.name == CROSS_CHECK) {
            let files: HashSet<&FileChange> = run.files().collect();
            self.clear_cross_check(|change| files.contains(change));
        }
        if run.target.kind == Kind::Branch {
            self.open_branch.clone_from(&run.target.base_ref);
        }
        self.run = Some(run);
    }

    /// Notes that the review stored last was the call across sections, and gave a verdict.
    pub fn end_cross_check(&mut self, content: &Content) {
        let sections = self.run.iter_mut().flat_map(|run| &mut run.sections);
        for section in sections.filter(|section| section.name == CROSS_CHECK) {
            section.review = Some(self.last_review);
        }
        self.clear_cross_check(|change| content.holds(change));
    }

    fn clear_cross_check(&mut self, is_cleared: impl Fn(&FileChange) -> bool) {
        for record in self.files.iter_mut().filter(|record| is_cleared(&record.change)) {
            record.awaits_cross_check = false;
        }
    }

    /// Ends the latest run. One that failed does not count as a round.
    pub fn end(&mut self, ending: RunEnding) {
        if ending == RunEnding::Completed {
            self.rounds.serial += 1;
        }
        if let Some(run) = &mut self.run {
            run.ending = Some(ending);
        }
    }

    /// Stores one call: its findings, its readings, and the fixes that it confirms.
    pub fn record(&mut self, mut call: SectionReview, content: &Content, now: Timestamp) {
        for statement in std::mem::take(&mut call.statements) {
            self.raise(statement, &call.section, content, now);
        }
        self.last_review += 1;
        self.reviews.push(Review { number: self.last_review, ..self.with_earlier_parts(&call) });
        self.store_readings(&call, now);

        let records = self.records();
        let mut unread = HashSet::new();
        for file in &call.due {
            if records.get(file).is_none_or(|record| record.reading == Reading::Unread) {
                unread.insert(&file.path);
            }
        }
        let repaired = self.close_fixed(&call.asked, &unread, content, now);
        // What passed before the bug was known must not pass again.
        self.files.retain(|record| {
            let FileChange { path, new, .. } = &record.change;
            !repaired.contains(path) || new.as_ref().map(|new| &new.id) == content.blobs.get(path)
        });
    }

    /// Closes the findings that the reviewer was `asked` about and no longer raises, unless it
    /// left their fix `unread`. Returns the files that held a bug and now do not.
    fn close_fixed(
        &mut self,
        asked: &[FindingId],
        unread: &HashSet<&RepoPath>,
        content: &Content,
        now: Timestamp,
    ) -> HashSet<RepoPath> {
        let round = self.rounds.serial + 1;
        let mut repaired = HashSet::new();
        for finding in &mut self.findings {
            // One that was raised again has just been seen in this content, and so is not fixed.
            if !asked.contains(&finding.id) || !finding.may_be_fixed_in(content) {
                continue;
            }
            let place = finding.fix_place(content);
            let saw_the_fix = match (place, finding.path()) {
                (FixPlace::OwnFile, Some(path)) if content.changed.contains(path) => {
                    !unread.contains(path)
                }
                _ => unread.is_empty(),
            };
            if !saw_the_fix {
                continue;
            }
            finding.close(content, round);
            finding.updated = now;
            if place != FixPlace::Elsewhere {
                repaired.extend(finding.path().cloned());
            }
            self.passes.clear();
        }
        repaired
    }

    /// Enters a new finding, or repeats a known one: one with its tag, or equal in path and claim.
    fn raise(
        &mut self,
        mut statement: Statement,
        section: &str,
        content: &Content,
        now: Timestamp,
    ) {
        let round = self.rounds.serial + 1;
        let (tag, claim) = FindingId::split_tag(&statement.claim);
        statement.claim = claim.to_owned();
        let position = match self.position_of_known(tag, &statement) {
            Some(position) => position,
            None => {
                self.last_finding += 1;
                let id = FindingId(self.last_finding);
                self.findings.push(Finding::new(
                    id,
                    statement.clone(),
                    section,
                    content,
                    round,
                    now,
                ));
                self.findings.len() - 1
            }
        };
        let finding = &mut self.findings[position];
        finding.repeated_in = (finding.raised_in != round).then_some(round);
        finding.updated = now;
        if finding.status == Status::Deferred && statement.severity < finding.statement.severity {
            finding.escalation = Some(statement.claim);
        }
        if matches!(finding.status, Status::Open | Status::Fixed) {
            finding.reopen();
            finding.statement.severity = finding.statement.severity.min(statement.severity);
            if statement.path == finding.statement.path {
                (finding.statement.place, finding.statement.line, finding.statement.grounding) =
                    (statement.place, statement.line, statement.grounding);
            }
        }
        finding.sight(content);
    }

    fn position_of_known(&self, tag: Option<FindingId>, said: &Statement) -> Option<usize> {
        if let Some(position) = self.findings.iter().position(|finding| Some(finding.id) == tag) {
            return Some(position);
        }
        self.findings.iter().position(|finding| {
            finding.statement.claim == said.claim && finding.statement.path == said.path
        })
    }
}

/// Whether a reviewer saw the finding in content that has only been rebased since: the whole
/// `reviewed_tree`, or the old half of the pair for its file.
fn was_seen_before_rebase(
    finding: &Finding,
    reviewed_tree: Option<&Oid>,
    pairs: &[(FileChange, FileChange)],
) -> bool {
    if finding.sightings.iter().any(|seen| Some(&seen.tree) == reviewed_tree) {
        return true;
    }
    if !finding.is_open() || finding.marked_fixed {
        return false;
    }
    let own = pairs.iter().find(|(old, _)| finding.path() == Some(&old.path));
    let Some(reviewed) = own.and_then(|(old, _)| old.new.as_ref()) else { return false };
    finding.sightings.iter().any(|seen| seen.file.as_ref() == Some(&reviewed.id))
}

/// Whether `change` gives the finding's file a new name: as a rename, or as a new file with the
/// bytes in which the finding was last seen.
fn is_new_name(change: &FileChange, finding: &Finding) -> bool {
    if change.renamed_from.is_some() && change.renamed_from.as_ref() == finding.path() {
        return true;
    }
    let last_seen = finding.sightings.last().and_then(|seen| seen.file.as_ref());
    match (&change.old, &change.new) {
        (None, Some(new)) => Some(&new.id) == last_seen,
        _ => false,
    }
}
