//! Whether what a reviewer says is a finding that is already known.
//!
//! Only the very same claim at the same place is. Other words may be about another fault: with "divides
//! by zero" rejected on line 2, "a generator has no length" on line 2 still needs its own answer.

use super::Finding;
use super::content::Content;
use super::place::{Spot, overlap};
use super::statement::Statement;

/// For each statement, the position of the finding that it repeats. Only the findings count that
/// `can_be_repeated`.
pub fn repeated_findings(
    statements: &[Statement],
    known: &[Finding],
    can_be_repeated: impl Fn(&Finding) -> bool,
    content: &Content,
) -> Vec<Option<usize>> {
    let position = |said: &Statement| {
        known
            .iter()
            .position(|finding| finding.is_repeated_by(said, content) && can_be_repeated(finding))
    };
    statements.iter().map(position).collect()
}

impl Finding {
    pub fn is_repeated_by(&self, said: &Statement, content: &Content) -> bool {
        let own = &self.statement;
        if self.is_fixed || own.claim != said.claim || own.path != said.path {
            return false;
        }
        if !self.is_settled() {
            return self.is_at(said, content);
        }
        // The user has decided on that code, those places and that rank. A deferred nit that comes back
        // as a blocker needs a new answer.
        !self.is_about_edited_code(content)
            && self.lines_in(content).map(|(first, _)| first) == said.line
            && said.severity >= own.severity
            && said.also_at.iter().all(|place| own.also_at.contains(place))
    }

    /// Whether the statement is about one of its lines, or both are about the same whole file.
    pub fn is_at(&self, said: &Statement, content: &Content) -> bool {
        let are_lines_shared = match (self.lines_in(content), said.lines()) {
            (Some(own), Some(other)) => overlap(own, other),
            (own, other) => own == other,
        };
        self.statement.path == said.path && are_lines_shared
    }

    /// Its first and its last line in this content.
    pub fn lines_in(&self, content: &Content) -> Option<(u32, u32)> {
        let stated = self.statement.lines()?;
        Some(self.moved_spot(content).map_or(stated, |spot| spot.lines))
    }

    /// `None` if its file is the one of which it was last stated.
    fn moved_spot<'c>(&self, content: &'c Content) -> Option<&'c Spot> {
        let now = content.present.files.get(self.path()?).map(|version| &version.id);
        if now == self.stated_in.as_ref() { None } else { content.spots.get(&self.number) }
    }

    pub fn is_about_edited_code(&self, content: &Content) -> bool {
        self.moved_spot(content).is_some_and(|spot| spot.is_edited)
    }

    /// Makes its lines those that it has in this content.
    pub fn move_into(&mut self, content: &Content) {
        if let Some(lines) = self.lines_in(content).filter(|_| self.moved_spot(content).is_some()) {
            self.statement.move_to(lines);
        }
        self.note_blob(content);
    }

    /// Takes the reviewer's new evidence and lines, any further places, and the worse of the two ranks.
    /// A settled finding keeps what the user decided on.
    pub fn restate(&mut self, mut said: Statement, content: &Content) {
        if self.is_settled() {
            self.repeated_as = Some(said.claim);
            return;
        }
        let own = &self.statement;
        said.also_at.retain(|place| !own.also_at.contains(place));
        said.also_at.splice(..0, own.also_at.iter().cloned());
        said.reproduction = said.reproduction.or_else(|| own.reproduction.clone());
        let worse = if own.harm() < said.harm() { own } else { &said };
        let (severity, impact, kind) = (worse.severity, worse.impact, worse.kind);
        self.statement =
            Statement { severity, impact, kind, reviewer: own.reviewer.clone(), ..said };
        self.note_blob(content);
    }

    fn note_blob(&mut self, content: &Content) {
        if let Some(version) = self.path().and_then(|path| content.present.files.get(path)) {
            self.stated_in = Some(version.id.clone());
        }
    }
}
