//! Decides whether a reported finding repeats a known one, and keeps a known one's place up to
//! date.
//!
//! Only the very same claim at the same place is a repeat, since other words may be about another
//! defect. Say you have rejected "divides by zero" on line 2. If a reviewer reports that claim
//! there again, the rejection stands, even if line 2 has meanwhile moved down to line 5. But "a
//! generator has no length" on the same line is a new finding, and needs its own answer. So does
//! "divides by zero" once you have edited the line.

use super::Finding;
use super::details::FindingDetails;
use super::loaded_change::ReviewedChange;
use super::place::{CurrentLines, overlap};

/// For each reported finding, the index in `known` of the finding that it repeats, if any. Only
/// those known findings count for which `can_be_repeated` holds.
pub fn repeated_findings(
    all_details: &[FindingDetails],
    known: &[Finding],
    can_be_repeated: impl Fn(&Finding) -> bool,
    change: &ReviewedChange,
) -> Vec<Option<usize>> {
    let position = |reported: &FindingDetails| {
        known.iter().position(|finding| {
            finding.is_repeated_by(reported, change) && can_be_repeated(finding)
        })
    };
    all_details.iter().map(position).collect()
}

impl Finding {
    pub fn is_repeated_by(&self, reported: &FindingDetails, change: &ReviewedChange) -> bool {
        let own = &self.details;
        if self.is_fixed || own.claim != reported.claim || own.path != reported.path {
            return false;
        }
        if !self.is_rejected_or_deferred() {
            return self.is_at(reported, change);
        }
        // The user's answer was about that code, those places and that severity. So a deferred
        // finding that comes back as blocking, or with a further place, needs a new answer.
        !self.is_about_edited_code(change)
            && self.lines_in(change).map(|(first, _)| first) == reported.line
            && reported.severity >= own.severity
            && reported.also_at.iter().all(|place| own.also_at.contains(place))
    }

    /// Whether `reported` shares a line with this finding, or both are about the same whole file.
    pub fn is_at(&self, reported: &FindingDetails, change: &ReviewedChange) -> bool {
        let are_lines_shared = match (self.lines_in(change), reported.lines()) {
            (Some(own), Some(other)) => overlap(own, other),
            (own, other) => own == other,
        };
        self.details.path == reported.path && are_lines_shared
    }

    /// The finding's first and last line, as they are numbered in `change`.
    pub fn lines_in(&self, change: &ReviewedChange) -> Option<(u32, u32)> {
        let stated = self.details.lines()?;
        Some(self.moved_lines(change).map_or(stated, |current_lines| current_lines.lines))
    }

    /// Where the finding's lines have moved to. `None` if its file is still the blob in
    /// `stated_in`, or if `change` has no entry for the finding.
    fn moved_lines<'c>(&self, change: &'c ReviewedChange) -> Option<&'c CurrentLines> {
        let now = change.loaded.files.get(self.path()?).map(|version| &version.id);
        if now == self.stated_in.as_ref() {
            None
        } else {
            change.current_lines_of_findings.get(&self.number)
        }
    }

    /// Whether the finding's own lines have been edited since the version in `stated_in`.
    pub fn is_about_edited_code(&self, change: &ReviewedChange) -> bool {
        self.moved_lines(change).is_some_and(|current_lines| current_lines.is_edited)
    }

    /// Updates the finding's line numbers to those that it has in `change`.
    pub fn move_into(&mut self, change: &ReviewedChange) {
        if let Some(lines) = self.lines_in(change).filter(|_| self.moved_lines(change).is_some()) {
            self.details.move_to(lines);
        }
        self.note_blob(change);
    }

    /// Merges a repeat into the finding. The finding takes the new evidence and lines, adds any
    /// further places, and keeps the more harmful of the two ratings.
    ///
    /// A rejected or deferred finding only notes the repeat, since the user's answer was about its
    /// details as they are.
    pub fn restate(&mut self, mut reported: FindingDetails, change: &ReviewedChange) {
        if self.is_rejected_or_deferred() {
            self.repeated_as = Some(reported.claim);
            return;
        }
        let own = &self.details;
        reported.also_at.retain(|place| !own.also_at.contains(place));
        reported.also_at.splice(..0, own.also_at.iter().cloned());
        reported.reproduction = reported.reproduction.or_else(|| own.reproduction.clone());
        let worse = if own.harm() < reported.harm() { own } else { &reported };
        let (severity, impact, kind) = (worse.severity, worse.impact, worse.kind);
        self.details =
            FindingDetails { severity, impact, kind, reviewer: own.reviewer.clone(), ..reported };
        self.note_blob(change);
    }

    fn note_blob(&mut self, change: &ReviewedChange) {
        if let Some(version) = self.path().and_then(|path| change.loaded.files.get(path)) {
            self.stated_in = Some(version.id.clone());
        }
    }
}
