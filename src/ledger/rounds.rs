//! How the start and the end of a round change the ledger.
//!
//! Raising and closing our own findings on secrets, at the start of every review.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::kept_flags::KeptFlags;
use super::{BranchLedger, CROSS_CHECK, FileResult, RunEnding, StoredReview};
use crate::base::reviewer_id::ReviewerId;
use crate::base::secrets::added::FileSecret;
use crate::change::FileChange;
use crate::change::target::Kind;
use crate::finding::details::FindingDetails;
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::matching::{FindingMatch, Presence};
use crate::finding::{Finding, FindingId, assign_ids};

/// A file with more new secrets, such as a list of test keys, gets one finding for all of them.
const MOST_IN_A_FILE: usize = 10;
/// No call of a reviewer has raised these findings, so they belong to none of its sections.
const SECTION: &str = "";

impl BranchLedger {
    /// Makes the findings those of the next run: the `traced` ones, by number, as they stand in its
    /// content, and for the record those that the work so far has closed. The `remote` ones are the
    /// base's, and lie outside the diff. A file collects those over the years, so the run leaves them out.
    ///
    /// It returns whether the content goes on with the change of the latest run.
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

    /// `--fresh`: this branch forgets its decisions, its kept flags and every finding but the open
    /// blocking ones. Other branches keep them.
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

    /// Whether `content` goes on with the change of the latest run, which has not converged or is
    /// the very same.
    fn is_continued_by(
        &self,
        change: &ReviewedChange,
        matched: &HashMap<FindingId, FindingMatch>,
    ) -> bool {
        let Some(run) = &self.run else { return false };
        if self.branch.rounds.converged {
            return run.target.tree == change.tree;
        }
        // A change that is in the base now, such as an old commit, has none of its findings here.
        let is_here = |number: FindingId| {
            matched.get(&number).is_some_and(|finding_match| {
                matches!(finding_match.presence, Presence::Open | Presence::Fixed)
            })
        };
        let is_over = self.is_held_up() && !self.holding_up().any(is_here);
        !is_over
            && run.files().flat_map(FileChange::paths).any(|path| change.loaded.is_changed(path))
    }

    /// Lets the count of rounds start again, for a change that has nothing to do with the last.
    pub fn restart_rounds(&mut self) {
        self.branch.rounds.restarted = self.branch.rounds.serial;
    }

    /// Whether another round may start.
    pub fn has_rounds_left(&self, max_rounds: u32) -> bool {
        self.branch.rounds.converged || self.round() < max_rounds
    }

    /// What to append to `review` so that it may run another round of this change: nothing, or
    /// ` --max-rounds N`. The flag does not last, so a user who has raised the limit needs it again.
    pub fn flag_for_another_round(&self) -> String {
        let Some(run) = &self.run else { return String::new() };
        if self.has_rounds_left(run.max_rounds.min(run.usual_max_rounds.unwrap_or(u32::MAX))) {
            return String::new();
        }
        format!(" --max-rounds {}", run.max_rounds.max(self.round() + 1))
    }

    /// Makes `run` the latest. It is a round only if it calls a reviewer and one is left.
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

    /// Makes the review that was stored last the section's own, since no file's record leads to it.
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

    /// Ends the latest run. Only one that was completed counts as a round.
    pub fn end(&mut self, ending: RunEnding) {
        if ending == RunEnding::Completed {
            self.branch.rounds.serial += 1;
        }
        if let Some(run) = &mut self.run {
            run.ending = Some(ending);
        }
    }

    /// Gives a finding to each secret that is `added` and has none yet, and closes those whose secret is gone.
    /// The ledger must hold the findings that were traced in `content`.
    pub fn note_secrets(&mut self, added: &[FileSecret], change: &ReviewedChange, now: Timestamp) {
        let mut known =
            HashSet::<_>::from_iter(self.findings.iter().flat_map(|finding| &finding.secrets));
        let new = Vec::from_iter(added.iter().filter(|secret| known.insert(&secret.fingerprint)));
        for of_file in new.chunk_by(|one, other| one.path == other.path) {
            let size = if of_file.len() > MOST_IN_A_FILE { of_file.len() } else { 1 };
            for secrets in of_file.chunks(size) {
                let Some(details) = FindingDetails::on_secrets(secrets) else { continue };
                self.counters.finding += 1;
                let number = FindingId(self.counters.finding);
                self.findings.push(Finding {
                    secrets: BTreeSet::from_iter(secrets.iter().map(|one| one.fingerprint.clone())),
                    ..Finding::new(number, details, SECTION, &self.branch.name, now)
                });
            }
        }
        for finding in self.all_findings().into_iter().filter(|finding| finding.is_on_secret()) {
            finding.follow_secret(change, now);
        }
        assign_ids(self.findings.iter_mut().collect(), &self.branch.name);
    }
}
