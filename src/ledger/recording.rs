//! How one call of a reviewer changes the ledger: its findings, its readings and its rulings.

use std::collections::HashSet;

use jiff::Timestamp;

use super::readings::PartsRead;
use super::{CROSS_CHECK, Ledger, Reading, Review, Run};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::{FileChange, skip};
use crate::finding::answer::Ruling;
use crate::finding::content::Content;
use crate::finding::repeat::repeated_findings;
use crate::finding::statement::Statement;
use crate::finding::{Development, Finding, FindingEvent, FindingId};
use crate::review::calls::Method;

/// A new finding is shown beside at most so many settled ones, the latest.
const MOST_BESIDE: usize = 3;

/// What one call of a reviewer brought.
pub struct SectionReview {
    pub section: String,
    /// Its reviewer, if that is one of a panel.
    pub member: Option<ReviewerId>,
    pub method: Method,
    pub review: Review,
    pub readings: Vec<(FileChange, Reading)>,
    /// What it was shown of the one file of which it had only a part.
    pub part: Option<(FileChange, PartsRead)>,
    /// The files that its section has to review in this round, in this call or another.
    pub due: Vec<FileChange>,
    pub statements: Vec<Statement>,
    /// Each ruling that it was asked for and gave, with the number of the finding.
    pub rulings: Vec<(FindingId, Ruling)>,
    /// Its round ends with a call across sections.
    pub awaits_cross_check: bool,
}

impl Ledger {
    pub fn record(&mut self, mut call: SectionReview, content: &Content, now: Timestamp) {
        let mut reviewed = Vec::from_iter(self.run.iter().flat_map(Run::files).cloned());
        // A lock file would outweigh the rest of a change.
        if !reviewed.iter().all(|file| skip::has_lock_name(&file.path)) {
            reviewed.retain(|file| !skip::has_lock_name(&file.path));
        }
        self.raise(std::mem::take(&mut call.statements), &call, content, &reviewed, now);
        self.counters.review += 1;
        let review = Review { number: self.counters.review, ..self.with_earlier_parts(&call) };
        self.reviews.push(review);
        self.store_readings(&call, now);
        if call.due.is_empty() && call.section != CROSS_CHECK {
            self.link_latest_review(&call.section, call.member.as_ref());
        }
        self.take_rulings(&call, content, &reviewed, now);
    }

    /// Closes each finding that is ruled fixed, unless its fix was left unread. A finding that holds is
    /// noted as seen in this content, so nobody is asked about it until the content changes again.
    fn take_rulings(
        &mut self,
        call: &SectionReview,
        content: &Content,
        reviewed: &[FileChange],
        now: Timestamp,
    ) {
        let records = self.records_of(call.member.as_ref());
        let is_unread = |file: &&FileChange| {
            records.get(file).is_none_or(|record| record.reading == Reading::Unread)
        };
        let unread: HashSet<&RepoPath> =
            call.due.iter().filter(is_unread).map(|file| &file.path).collect();
        for (number, ruling) in &call.rulings {
            let own = self.findings.iter_mut().find(|finding| finding.number == *number);
            // The user may have settled it while the reviewer worked.
            let Some(finding) = own.filter(|finding| !finding.is_settled()) else { continue };
            let (reviewer, why) = (call.review.reviewer.clone(), ruling.why.clone());
            if !ruling.is_fixed() {
                // Two members of a panel may both be asked. Whichever answers first, `holds` counts.
                if std::mem::take(&mut finding.is_fixed) {
                    finding.fixes.pop();
                }
                finding.move_into(content);
                finding.sight(content, reviewed);
                finding.development = Some(Development::Repeated);
                finding.log(FindingEvent::RuledHolds { reviewer, why }, now);
                continue;
            }
            let saw_the_fix = if finding.is_fixed_in_own_files(content) {
                !finding.statement.files().iter().any(|path| unread.contains(path))
            } else {
                unread.is_empty()
            };
            // One that was also raised again has just been seen in this content, and so is not fixed.
            if saw_the_fix && finding.may_be_fixed_in(content) {
                finding.close(content, reviewed);
                finding.checked_by =
                    Some(reviewer.clone()).filter(|checker| *checker != finding.statement.reviewer);
                finding.development = Some(Development::Closed);
                finding.log(FindingEvent::RuledFixed { reviewer, why }, now);
            }
        }
    }

    /// Enters each statement as a new finding, or as the repeat of a known one. The most harmful gets the
    /// lowest id.
    fn raise(
        &mut self,
        mut statements: Vec<Statement>,
        call: &SectionReview,
        content: &Content,
        reviewed: &[FileChange],
        now: Timestamp,
    ) {
        statements.sort_by_key(Statement::harm);
        let mut said = HashSet::new();
        statements.retain(|one| said.insert((one.claim.clone(), one.place.clone())));
        // One of the base that the run had left out comes back if a reviewer says it again.
        let remote =
            self.other_findings.extract_if(.., |other| !other.is_forgotten_on(&self.branch.name));
        self.findings.extend(remote.map(|finding| Finding { is_in_base: true, ..finding }));
        // What two members of a panel say stays apart, so that each checks the fix of its own.
        let members =
            self.run.iter().flat_map(Run::members).filter(|member| *member != call.member.as_ref());
        let others = Vec::from_iter(members.flatten());
        let can_be_repeated = |finding: &Finding| {
            finding.is_settled() || !others.contains(&&finding.statement.reviewer)
        };
        let repeated = repeated_findings(&statements, &self.findings, can_be_repeated, content);
        // The other findings are those that `--fresh` has discarded.
        let discarded = repeated_findings(&statements, &self.other_findings, |_| true, content);
        for ((statement, position), discarded) in
            statements.into_iter().zip(repeated).zip(discarded)
        {
            let position = position.unwrap_or_else(|| {
                let replaces = discarded.map(|position| self.other_findings[position].number);
                let finding =
                    Finding { replaces, ..self.new_finding(&statement, call, content, now) };
                self.findings.push(finding);
                self.findings.len() - 1
            });
            let finding = &mut self.findings[position];
            finding.development.get_or_insert(Development::Repeated);
            finding.is_late &= call.method == Method::LaterRound;
            finding.log(FindingEvent::Raised { reviewer: statement.reviewer.clone() }, now);
            finding.restate(statement, content);
            finding.sight(content, reviewed);
        }
    }

    fn new_finding(
        &mut self,
        statement: &Statement,
        call: &SectionReview,
        content: &Content,
        now: Timestamp,
    ) -> Finding {
        self.counters.finding += 1;
        let number = FindingId(self.counters.finding);
        let settled = self.findings.iter().rev().filter(|finding| finding.is_settled());
        let beside =
            settled.filter(|finding| statement.path.is_some() && finding.is_at(statement, content));
        Finding {
            topic: self.branch.track.topic.clone(),
            model: call.review.model.clone(),
            is_of_panel: call.member.is_some(),
            is_late: call.method == Method::LaterRound,
            beside_settled: beside.take(MOST_BESIDE).map(|finding| finding.number).collect(),
            development: Some(Development::New),
            ..Finding::new(number, statement.clone(), &call.section, &self.branch.name, now)
        }
    }
}
