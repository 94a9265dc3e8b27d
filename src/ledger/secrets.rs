//! Raising and closing our own findings on secrets, at the start of every review.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::Ledger;
use crate::base::secrets::added::FileSecret;
use crate::finding::content::Content;
use crate::finding::statement::Statement;
use crate::finding::{Finding, FindingId, assign_ids};

/// A file with more new secrets, such as a list of test keys, gets one finding for all of them.
const MOST_IN_A_FILE: usize = 10;
/// No call of a reviewer has raised these findings, so they belong to none of its sections.
const SECTION: &str = "";

impl Ledger {
    /// Gives a finding to each secret that is `added` and has none yet, and closes those whose secret is gone.
    /// The ledger must hold the findings that were traced in `content`.
    pub fn note_secrets(&mut self, added: &[FileSecret], content: &Content, now: Timestamp) {
        let mut known =
            HashSet::<_>::from_iter(self.findings.iter().flat_map(|finding| &finding.secrets));
        let new = Vec::from_iter(added.iter().filter(|secret| known.insert(&secret.fingerprint)));
        for of_file in new.chunk_by(|one, other| one.path == other.path) {
            let size = if of_file.len() > MOST_IN_A_FILE { of_file.len() } else { 1 };
            for secrets in of_file.chunks(size) {
                let Some(statement) = Statement::on_secrets(secrets) else { continue };
                self.counters.finding += 1;
                let number = FindingId(self.counters.finding);
                self.findings.push(Finding {
                    secrets: BTreeSet::from_iter(secrets.iter().map(|one| one.fingerprint.clone())),
                    ..Finding::new(number, statement, SECTION, &self.branch.name, now)
                });
            }
        }
        for finding in self.all_findings().into_iter().filter(|finding| finding.is_on_secret()) {
            finding.follow_secret(content, now);
        }
        assign_ids(self.findings.iter_mut().collect(), &self.branch.name);
    }
}
