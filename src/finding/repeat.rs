//! Whether what a reviewer says is a finding that is already known.
//!
//! Only the very same claim at the same place is. Other words may be about another fault: with "divides
//! by zero" rejected on line 2, "a generator has no length" on line 2 still needs its own answer.

use super::Finding;
use super::details::FindingDetails;
use super::loaded_change::ReviewedChange;
use super::place::{CurrentLines, overlap};

/// For each statement, the position of the finding that it repeats. Only the findings count that
/// `can_be_repeated`.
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
        if !self.is_settled() {
            return self.is_at(reported, change);
        }
        // The user has decided on that code, those places and that rank. A deferred nit that comes back
        // as a blocker needs a new answer.
        !self.is_about_edited_code(change)
            && self.lines_in(change).map(|(first, _)| first) == reported.line
            && reported.severity >= own.severity
            && reported.also_at.iter().all(|place| own.also_at.contains(place))
    }

    /// Whether the statement is about one of its lines, or both are about the same whole file.
    pub fn is_at(&self, reported: &FindingDetails, change: &ReviewedChange) -> bool {
        let are_lines_shared = match (self.lines_in(change), reported.lines()) {
            (Some(own), Some(other)) => overlap(own, other),
            (own, other) => own == other,
        };
        self.details.path == reported.path && are_lines_shared
    }

    /// Its first and its last line in this content.
    pub fn lines_in(&self, change: &ReviewedChange) -> Option<(u32, u32)> {
        let stated = self.details.lines()?;
        Some(self.moved_lines(change).map_or(stated, |current_lines| current_lines.lines))
    }

    /// `None` if its file is the one of which it was last stated.
    fn moved_lines<'c>(&self, change: &'c ReviewedChange) -> Option<&'c CurrentLines> {
        let now = change.loaded.files.get(self.path()?).map(|version| &version.id);
        if now == self.stated_in.as_ref() {
            None
        } else {
            change.current_lines_of_findings.get(&self.number)
        }
    }

    pub fn is_about_edited_code(&self, change: &ReviewedChange) -> bool {
        self.moved_lines(change).is_some_and(|current_lines| current_lines.is_edited)
    }

    /// Makes its lines those that it has in this content.
    pub fn move_into(&mut self, change: &ReviewedChange) {
        if let Some(lines) = self.lines_in(change).filter(|_| self.moved_lines(change).is_some()) {
            self.details.move_to(lines);
        }
        self.note_blob(change);
    }

    /// Takes the reviewer's new evidence and lines, any further places, and the worse of the two ranks.
    /// A settled finding keeps what the user decided on.
    pub fn restate(&mut self, mut reported: FindingDetails, change: &ReviewedChange) {
        if self.is_settled() {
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
