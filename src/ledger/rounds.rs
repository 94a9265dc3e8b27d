//! How the start and the end of a review change the ledger.
//!
//! Before any call, a review takes over the findings of its change (`take_findings`), applies
//! `--fresh` (`forget`), raises findings on secrets (see `secrets`), and becomes the branch's
//! latest review (`begin`). `recording` enters each call, and `end` counts the round.

use std::collections::{HashMap, HashSet};

use super::kept_flags::KeptFlags;
use super::{BranchLedger, CROSS_CHECK, FileResult, RunEnding, StoredReview};
use crate::base::reviewer_id::ReviewerId;
use crate::change::FileChange;
use crate::change::target::Kind;
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::matching::{FindingMatch, Presence};
use crate::finding::{FindingId, assign_ids};

impl BranchLedger {
    /// Sets `findings` to those of the review that is about to begin, and returns whether `change`
    /// continues the change of the latest review.
    ///
    /// The review gets the `matched` findings, except those that were fixed in other work. If it
    /// continues the latest review, it also keeps that one's fixed, rejected and deferred findings,
    /// so that its result can list them. It leaves out the `remote` findings, which are the base's
    /// and lie outside the diff, since a file collects those over the years.
    pub fn take_findings(
        &mut self,
        matched: &HashMap<FindingId, FindingMatch>,
        remote: &HashSet<FindingId>,
        change: &ReviewedChange,
    ) -> bool {
        let is_same_work = self.is_continued_by(change, matched);
        let earlier: HashSet<FindingId> =
            self.findings.iter().map(|finding| finding.number).collect();
        let mut all = std::mem::take(&mut self.findings);
        all.append(&mut self.other_findings);
        for mut finding in all {
            finding.round_effect = None;
            let is_own = is_same_work && earlier.contains(&finding.number);
            if let Some(finding_match) = matched.get(&finding.number) {
                finding.follow(finding_match);
                finding.note_line_of_work(&change.loaded);
            } else if !is_own || finding.is_open() {
                continue;
            }
            if (is_own || !finding.is_fixed) && !remote.contains(&finding.number) {
                self.findings.push(finding);
            } else {
                self.other_findings.push(finding);
            }
        }
        self.findings.sort_by_key(|finding| finding.number);
        assign_ids(self.findings.iter_mut().collect(), &self.branch.name);
        is_same_work
    }

    /// Applies `--fresh`. This branch forgets its latest review, its decisions, its remembered
    /// flags and each finding that `can_be_forgotten`. Other branches keep those findings.
    ///
    /// A fixed finding leaves the review but is not forgotten, so undoing its fix still opens it.
    pub fn forget(&mut self) {
        self.findings.iter_mut().for_each(|finding| finding.marked_fixed = false);
        for mut finding in
            self.findings.extract_if(.., |finding| finding.is_fixed || finding.can_be_forgotten())
        {
            if !finding.is_fixed {
                finding.forgotten_on.push(self.branch.name.clone());
            }
            self.other_findings.push(finding);
        }
        self.branch.decided.clear();
        self.branch.kept = KeptFlags::default();
        (self.run, self.files) = (None, Vec::new());
    }

    /// Whether `change` continues the change of the latest review. If that has converged, the tree
    /// must be the very same. Otherwise the two must share a file, and if findings held the review
    /// up, one of them must still belong to the change.
    fn is_continued_by(
        &self,
        change: &ReviewedChange,
        matched: &HashMap<FindingId, FindingMatch>,
    ) -> bool {
        let Some(run) = &self.run else { return false };
        if self.branch.rounds.converged {
            return run.target.tree == change.tree;
        }
        // If the reviewed change is in the base by now, as an old commit is, its findings are
        // neither open nor fixed here.
        let is_here = |number: FindingId| {
            matched.get(&number).is_some_and(|finding_match| {
                matches!(finding_match.presence, Presence::Open | Presence::Fixed)
            })
        };
        let is_over = self.is_held_up() && !self.holding_up().any(is_here);
        !is_over
            && run.files().flat_map(FileChange::paths).any(|path| change.loaded.is_changed(path))
    }

    /// Restarts the count of rounds, for a change that has nothing to do with the last.
    pub fn restart_rounds(&mut self) {
        self.branch.rounds.restarted = self.branch.rounds.serial;
    }

    /// Whether another round may start.
    pub fn has_rounds_left(&self, max_rounds: u32) -> bool {
        self.branch.rounds.converged || self.round() < max_rounds
    }

    /// What to append to a suggested `review` command so that it may run another round: nothing, or
    /// ` --max-rounds N`. The branch does not remember that flag, so a user who has raised the
    /// limit needs it again.
    pub fn flag_for_another_round(&self) -> String {
        let Some(run) = &self.run else { return String::new() };
        if self.has_rounds_left(run.max_rounds.min(run.usual_max_rounds.unwrap_or(u32::MAX))) {
            return String::new();
        }
        format!(" --max-rounds {}", run.max_rounds.max(self.round() + 1))
    }

    /// Makes `run` the branch's latest review, and gives it its number. It is a round only if it
    /// calls a reviewer and the limit allows another. Otherwise it has ended at once.
    pub fn begin(&mut self, mut run: StoredReview, calls_reviewer: bool) {
        if !calls_reviewer {
            run.ending = Some(RunEnding::Completed);
        } else if self.has_rounds_left(run.max_rounds) {
            if std::mem::take(&mut self.branch.rounds.converged) {
                self.restart_rounds();
            }
            run.round = Some(self.branch.rounds.serial + 1);
        } else {
            run.ending = Some(RunEnding::RoundLimit);
        }
        // A file of this review stops waiting for a call across sections if none is planned.
        let files: HashSet<&FileChange> = run.files().collect();
        let crossing =
            Vec::from_iter(run.sections.iter().filter(|section| section.name == CROSS_CHECK));
        self.clear_cross_check(|result| {
            files.contains(&result.change)
                && !crossing.iter().any(|section| section.member == result.member)
        });
        if run.target.kind == Kind::Branch {
            self.branch.open_branch.clone_from(&run.target.base_ref);
        }
        self.counters.run += 1;
        (run.number, run.reviews_before) = (self.counters.run, self.counters.review);
        (self.branch.run, self.branch.latest_elsewhere) = (Some(run.number), None);
        self.run = Some(run);
    }

    /// Notes that the call across sections has given a verdict.
    pub fn end_cross_check(&mut self, member: Option<&ReviewerId>) {
        self.link_latest_verdict(CROSS_CHECK, member);
        self.clear_cross_check(|result| result.member.as_ref() == member);
    }

    /// Stores the number of the latest verdict in its section, since no file's result refers to it.
    pub(super) fn link_latest_verdict(&mut self, name: &str, member: Option<&ReviewerId>) {
        for section in self.run.iter_mut().flat_map(|run| &mut run.sections) {
            if section.name == name && section.member.as_ref() == member {
                section.review = Some(self.counters.review);
            }
        }
    }

    fn clear_cross_check(&mut self, is_cleared: impl Fn(&FileResult) -> bool) {
        for result in self.files.iter_mut().filter(|result| is_cleared(result)) {
            result.awaits_cross_check = false;
        }
    }

    /// Ends the latest review. Only one that was completed counts as a round.
    pub fn end(&mut self, ending: RunEnding) {
        if ending == RunEnding::Completed {
            self.branch.rounds.serial += 1;
        }
        if let Some(run) = &mut self.run {
            run.ending = Some(ending);
        }
    }
}
