//! The finding that rubber-duck itself raises when a change adds a secret.
//!
//! No model raises it or rules on it. It is tied to the secret's fingerprint and not to an edit, so
//! it is open in exactly those changes that add this secret, in whichever file. If you reject the
//! finding on a test key, the rejection therefore lasts while you edit the code around the key, and
//! it does not cover another key in the same place.

use jiff::Timestamp;

use super::details::{FindingDetails, FindingKind, Impact, Severity};
use super::loaded_change::{LoadedChange, ReviewedChange};
use super::matching::{FindingMatch, Presence};
use super::place::Grounding;
use super::{Finding, FindingEvent, RoundEffect};
use crate::base::secrets::added::{self, FileSecret};

/// The name that such a finding has in place of a reviewer's.
const RAISED_BY: &str = "rubber-duck";
const MOST_FURTHER_PLACES: usize = 10;
const EVIDENCE: &str = "The text matches a known pattern for secrets. rubber-duck itself has found \
    it, and has hidden it from the reviewer.";
const FIX: &str = "Take it out of the change, and revoke it if it has left this machine. The finding \
    then closes by itself. If it is only a fixture, use `rubber-duck resolve` with --reject.";

impl FindingDetails {
    /// The details of a finding on these secrets, which are all in one file. `None` if there are
    /// none.
    pub fn on_secrets(secrets: &[&FileSecret]) -> Option<Self> {
        let first = secrets.first()?;
        let mut details = Self {
            reproduction: None,
            severity: Severity::Blocking,
            impact: Some(Impact::High),
            kind: Some(FindingKind::Defect),
            place: String::new(),
            claim: added::claim(secrets),
            evidence: EVIDENCE.to_owned(),
            fix: FIX.to_owned(),
            path: Some(first.path.clone()),
            line: None,
            end_line: None,
            also_at: Vec::new(),
            grounding: Grounding::InDiff,
            reviewer: RAISED_BY.into(),
        };
        details.move_to(first.lines);
        Some(details)
    }
}

impl Finding {
    pub fn is_on_secret(&self) -> bool {
        !self.secrets.is_empty()
    }

    /// The places at which the change adds one of this finding's secrets.
    fn added_in<'p>(&self, loaded: &'p LoadedChange) -> impl Iterator<Item = &'p FileSecret> {
        let added = loaded.secrets.added.iter();
        added.filter(|secret| self.secrets.contains(&secret.fingerprint))
    }

    /// What `Finding::match_to` does for a finding on a secret, in place of the four rules.
    pub(super) fn match_secret(&self, loaded: &LoadedChange) -> Option<FindingMatch> {
        if let Some(secret) = self.added_in(loaded).next() {
            return Some(FindingMatch {
                presence: Presence::Open,
                path: Some(secret.path.clone()),
            });
        }
        let mut works = self.open_in.iter().chain(self.fixes.iter().map(|fix| &fix.work));
        let presence = if self.secrets.iter().any(|own| loaded.secrets.kept.contains(own)) {
            // The change does not add the secret, but only because the base has it, as after a
            // commit that skipped the gate. That is no fix.
            Presence::InBase
        } else if self.secrets.iter().any(|own| loaded.secrets.removed.contains(own))
            || works.any(|work| work.continues_in(&loaded.git_context))
        {
            Presence::Fixed
        } else {
            return None;
        };
        Some(FindingMatch { presence, path: None })
    }

    /// Updates a finding on a secret for the change under review. If the change adds the secret,
    /// the finding moves to that place, and loses any fix. If the secret is gone, a fix is
    /// recorded.
    pub fn follow_secret(&mut self, change: &ReviewedChange, now: Timestamp) {
        let mut places = self.added_in(&change.loaded);
        let first = places.next();
        let further = places.take(MOST_FURTHER_PLACES);
        let further = further.map(|secret| format!("{}:{}", secret.path, secret.lines.0)).collect();
        if let Some(first) = first {
            self.details.move_to_file(&first.path);
            self.details.move_to(first.lines);
            self.details.also_at = further;
            self.stated_in = change.loaded.files.get(&first.path).map(|file| file.id.clone());
            let is_new = self.occurrences.is_empty();
            if is_new || !std::mem::take(&mut self.fixes).is_empty() {
                self.note_occurrence(change, &[]);
                self.round_effect =
                    Some(if is_new { RoundEffect::New } else { RoundEffect::Repeated });
                self.log(FindingEvent::Raised { reviewer: self.details.reviewer.clone() }, now);
            }
        } else if self.awaits_removal_note() && !change.is_history {
            self.note_secret_removed(change, now);
            self.round_effect = Some(RoundEffect::Closed);
        }
    }

    /// Whether this finding's secret is gone from the change that it was last matched to, although
    /// no fix says so yet.
    pub fn awaits_removal_note(&self) -> bool {
        self.is_on_secret() && self.is_fixed && self.fixes.is_empty()
    }

    /// Records as the finding's fix that `change` no longer adds its secret.
    pub fn note_secret_removed(&mut self, change: &ReviewedChange, now: Timestamp) {
        self.note_fix(change, &[]);
        let reviewer = self.details.reviewer.clone();
        let why = "the change no longer adds this secret".to_owned();
        self.log(FindingEvent::RuledFixed { reviewer, why }, now);
    }
}
