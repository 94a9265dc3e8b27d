//! Whether what a reviewer says is a finding that is already known.

use super::{Finding, FindingId, Spot, Statement};
use crate::domain::content::Content;

/// How many lines from a finding its own words may be said again, and its tag.
const NEAR_WORDS: u32 = 3;
const NEAR_TAG: u32 = 20;

/// For each statement, with the tag that it had, the position of the finding that it repeats. A
/// finding takes only the nearest, since one claim at two places is two findings. Only those count
/// that `can_be_repeated`.
pub fn repeated_findings(
    statements: &[(Option<FindingId>, Statement)],
    known: &[Finding],
    can_be_repeated: impl Fn(&Finding) -> bool,
    content: &Content,
) -> Vec<Option<usize>> {
    let mut pairs = Vec::new();
    for (said, (tag, statement)) in statements.iter().enumerate() {
        for (position, finding) in known.iter().enumerate() {
            let is_tagged = *tag == Some(finding.id);
            if (is_tagged || statement.claim == finding.statement.claim)
                && can_be_repeated(finding)
                && let Some(lines) = finding.distance(statement, is_tagged, content)
            {
                pairs.push((!is_tagged, lines, said, position));
            }
        }
    }
    pairs.sort_unstable();
    let mut repeated = vec![None; statements.len()];
    for (_, _, said, position) in pairs {
        if repeated[said].is_none() && !repeated.contains(&Some(position)) {
            repeated[said] = Some(position);
        }
    }
    repeated
}

impl Finding {
    /// How far from this finding the statement is, if it can be about the same thing.
    fn distance(&self, said: &Statement, is_tagged: bool, content: &Content) -> Option<u32> {
        let own = &self.statement;
        let is_settled = self.is_settled();
        if is_settled && said.severity < own.severity {
            return None;
        }
        match (&own.path, &said.path) {
            (Some(own), Some(said)) if own == said => {}
            (None, None) if is_tagged || own.place == said.place => return Some(0),
            (None, _) | (_, None) if is_tagged && !is_settled => return Some(NEAR_TAG),
            _ => return None,
        }
        let (Some(spot), Some(line)) = (self.spot(content), said.line) else {
            let is_same_code = self.moved_spot(content).is_none();
            return (!is_settled || is_same_code).then_some(NEAR_TAG);
        };
        let most = match &spot {
            _ if !is_settled && is_tagged => NEAR_TAG,
            _ if !is_settled => NEAR_WORDS,
            // A decision covers the code that it was about, and none that came later.
            Spot::Intact { among, .. } if is_tagged && among.contains(&line) => NEAR_WORDS,
            Spot::Intact { .. } => 0,
            Spot::Edited(_) => return None,
        };
        Some(spot.distance(line)).filter(|lines| *lines <= most)
    }

    fn spot(&self, content: &Content) -> Option<Spot> {
        let line = self.statement.line?;
        Some(self.moved_spot(content).cloned().unwrap_or_else(|| Spot::of(line, &[])))
    }

    /// `None` if its file is the one of which it was last stated.
    fn moved_spot<'c>(&self, content: &'c Content) -> Option<&'c Spot> {
        let now = content.present.files.get(self.path()?).map(|version| &version.id);
        if now == self.stated_in.as_ref() { None } else { content.spots.get(&self.number) }
    }

    pub fn is_about_edited_code(&self, content: &Content) -> bool {
        matches!(self.moved_spot(content), Some(Spot::Edited(_)))
    }

    /// Takes the reviewer's new words and place. A settled finding keeps those that were decided on.
    pub fn restate(&mut self, said: Statement, content: &Content) {
        let own = &mut self.statement;
        if self.settlement.is_some() && !self.is_fixed {
            self.repeated_as = Some(said.claim).filter(|claim| !claim.is_empty());
            return;
        }
        own.severity = own.severity.min(said.severity);
        if !said.claim.is_empty() {
            (own.claim, own.evidence) = (said.claim, said.evidence);
        }
        if let Some(path) = said.path {
            self.stated_in = content.present.files.get(&path).map(|version| version.id.clone());
            (own.place, own.line, own.grounding) = (said.place, said.line, said.grounding);
            own.path = Some(path);
        }
        self.settlement = None;
    }
}
