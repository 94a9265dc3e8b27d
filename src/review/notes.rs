//! What a plan tells the user beside its sections.

use std::collections::HashSet;

use super::ReviewRequest;
use super::plan::Plan;
use crate::base::text;
use crate::finding::Finding;
use crate::ledger::Reading;
use crate::report::formats::wording;

impl Plan {
    /// A note on each file that no call can take, and that has no review from before.
    pub fn unreadable_notes(&self, request: &ReviewRequest) -> Vec<String> {
        let records = self.ledger.records_of(self.member.as_ref());
        let mut notes = Vec::new();
        let mut denied = self.brief().guarded.files.clone();
        for file in self.files().iter().filter(|file| file.is_unreadable()) {
            if records.get(&file.change).is_some_and(|record| record.reading != Reading::Unread) {
                denied.retain(|denied| denied.path != *file.path());
            } else if file.is_too_large() {
                notes.push(wording::too_large(file.path(), request.policy));
            }
        }
        notes.extend(wording::denied(&denied, request.policy));
        notes
    }

    /// What the user should know before anything is reviewed.
    pub fn notes(&self, request: &ReviewRequest) -> Vec<String> {
        let mut notes = Vec::new();
        if self.ledger.files.iter().any(|record| record.carried_from.is_some()) {
            notes.push("files whose change is the same on this base keep their review".to_owned());
        }
        notes.extend(self.carry_note.clone());
        notes.extend(self.unused_context(request));
        notes.extend(self.unchecked_findings(request));
        notes.extend(self.findings_of_absent_reviewers(request));
        notes.extend(self.left_to_other_members());
        notes.extend(request.notes.iter().cloned());
        notes.extend(self.briefing.notes(request));
        for section in &self.schedule.sections {
            let paths = section.due.iter().flat_map(|file| self.files()[*file].change.paths());
            for cut in self.brief().guidance.for_call(&Vec::from_iter(paths)).notes {
                if !notes.contains(&cut) {
                    notes.push(cut);
                }
            }
        }
        notes
    }

    /// A note on the open findings that no call can be asked about, so that nobody waits for one.
    fn unchecked_findings(&self, request: &ReviewRequest) -> Option<String> {
        let assigned = HashSet::<_>::from_iter(
            self.schedule.sections.iter().flat_map(|section| &section.findings),
        );
        let unchecked = self.ledger.open_findings().filter(|finding| {
            let is_out_of_reach = self.brief().guarded.covers_finding(finding)
                || request.policy.is_held_up_by(finding)
                    && finding.may_be_fixed_in(&self.content)
                    && !assigned.contains(&finding.number)
                || self
                    .files()
                    .iter()
                    .any(|file| file.is_unreadable() && Some(file.path()) == finding.path());
            is_out_of_reach && !finding.is_on_secret() && !self.of_others.contains(&finding.number)
        });
        let ids = Vec::from_iter(unchecked.map(|finding| finding.id));
        if ids.is_empty() || !request.target.paths.is_everything() {
            return None;
        }
        Some(format!(
            "no review can check {}, since the files are excluded, denied or too large; if it no longer holds, say why: rubber-duck resolve {} --reject WHY",
            text::some_of(&ids),
            ids[0]
        ))
    }

    /// A note on the findings whose fix only a reviewer can check that is not in this run.
    fn findings_of_absent_reviewers(&self, request: &ReviewRequest) -> Option<String> {
        let mut absent = self.ledger.open_findings().filter(|finding| {
            self.of_others.contains(&finding.number)
                && !request.panel.contains(&finding.statement.reviewer)
        });
        let Finding { id, statement, .. } = absent.next()?;
        let raiser = &statement.reviewer;
        Some(format!(
            "{raiser} raised {id} in a panel, so only it checks the fix: add --reviewer {raiser}, or name another in its place"
        ))
    }

    fn left_to_other_members(&self) -> Option<String> {
        let member =
            self.member.as_ref().filter(|_| self.brief().guarded.covers_whole_project())?;
        Some(format!("a deny rule keeps {member} from this project, so only the others review"))
    }

    /// A note if `--context` was given, and files keep a review that did not have it.
    fn unused_context(&self, request: &ReviewRequest) -> Option<String> {
        if !request.gives_context {
            return None;
        }
        let (records, digest) =
            (self.ledger.records_of(self.member.as_ref()), request.context_digest());
        let mut without = 0;
        for section in &self.schedule.sections {
            for file in section.files.iter().filter(|file| section.due.binary_search(file).is_err())
            {
                let file = &self.files()[*file];
                if file.is_unreadable() || file.is_encrypted() {
                    continue;
                }
                let record = records.get(&file.change);
                let review = record.and_then(|record| self.ledger.review(record.review));
                without += usize::from(review.is_some_and(|review| review.context != digest));
            }
        }
        (without > 0).then(|| format!(
            "the new context was not used for {} reviewed earlier; to review with it, give it again with --all",
            text::count(without, "file")
        ))
    }
}
