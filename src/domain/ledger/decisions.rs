//! What the user says with `resolve`.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::{Ledger, Reading};
use crate::domain::finding::{Decision, FindingId};
use crate::domain::path::RepoPath;

impl Ledger {
    /// Applies the decision to every finding named. On an error the ledger must be discarded.
    pub fn decide(
        &mut self,
        ranges: &[RangeInclusive<FindingId>],
        decision: &Decision,
        now: Timestamp,
    ) -> Result<Vec<FindingId>, String> {
        let mut ends = ranges.iter().flat_map(|range| [range.start(), range.end()]);
        if let Some(unknown) =
            ends.find(|id| !self.findings.iter().any(|finding| finding.id == **id))
        {
            return Err(format!("there is no finding {unknown}; `rubber-duck status` lists them"));
        }
        let mut decided = Vec::new();
        for finding in self
            .findings
            .iter_mut()
            .filter(|finding| ranges.iter().any(|range| range.contains(&finding.id)))
        {
            finding.decide(decision, self.rounds.serial)?;
            finding.updated = now;
            decided.push(finding.id);
        }
        Ok(decided)
    }

    /// Accepts an unread file, for exactly the content that was left unread.
    pub fn waive(&mut self, path: &RepoPath, why: &str) -> Result<(), String> {
        let file = self.run.iter().flat_map(|run| run.files()).find(|file| file.path == *path);
        let record = self.files.iter_mut().find(|record| Some(&record.change) == file);
        match record.filter(|record| matches!(record.reading, Reading::Unread | Reading::Waived(_)))
        {
            Some(record) => {
                record.reading = Reading::Waived(why.to_owned());
                Ok(())
            }
            None => Err(format!(
                "{path} is not an unread file of the latest review; `rubber-duck status` lists them"
            )),
        }
    }

    pub fn rule_out(&mut self, text: &str) {
        if !self.decided.iter().any(|known| known == text) {
            self.decided.push(text.to_owned());
        }
    }
}
