//! Raises rubber-duck's own findings about the secrets that a change adds.
//!
//! The gate does not search for secrets, since it runs on every commit. So both ways to get a pass
//! do: a review, and a waiver.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::BranchLedger;
use crate::base::secrets::added::FileSecret;
use crate::finding::details::FindingDetails;
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::{Finding, FindingId, assign_ids};

/// A file with more new secrets than this, such as a list of test keys, gets one finding for all.
const MOST_IN_A_FILE: usize = 10;
/// The section of a finding on a secret. No call has raised it, so it belongs to none.
const SECTION: &str = "";

impl BranchLedger {
    /// Raises a finding for each `added` secret that has none yet, and records the fix of those
    /// whose secret is gone. `take_findings` must have run for `change` first.
    pub fn note_secrets(&mut self, added: &[FileSecret], change: &ReviewedChange, now: Timestamp) {
        let raised = self.secret_findings(&without_finding(added, &self.findings), now);
        self.findings.extend(raised);
        for finding in self.all_findings().into_iter().filter(|finding| finding.is_on_secret()) {
            finding.follow_secret(change, now);
        }
        assign_ids(self.findings.iter_mut().collect(), &self.branch.name);
    }

    /// Raises findings for the `secrets` of waived files, and returns them. They belong to no
    /// review, so the gate finds them by their secrets alone. `removed` has the earlier findings
    /// whose secret is gone, and each of them gets its fix.
    pub fn note_waived_secrets(
        &mut self,
        secrets: &[&FileSecret],
        removed: &[FindingId],
        change: &ReviewedChange,
        now: Timestamp,
    ) -> Vec<Finding> {
        for finding in self.all_findings().into_iter().filter(|one| removed.contains(&one.number)) {
            // The latest review may have read a version that still has the secret. The finding
            // keeps its status in that review, or that version would get a pass.
            let is_fixed = finding.is_fixed;
            finding.note_secret_removed(change, now);
            finding.is_fixed = is_fixed;
        }
        let mut raised = self.secret_findings(secrets, now);
        raised.iter_mut().for_each(|finding| finding.follow_secret(change, now));
        self.other_findings.extend(raised.iter().cloned());
        raised
    }

    /// Makes a finding for each secret, or one for all secrets of a file that has many.
    fn secret_findings(&mut self, secrets: &[&FileSecret], now: Timestamp) -> Vec<Finding> {
        let mut raised = Vec::new();
        for of_file in secrets.chunk_by(|one, other| one.path == other.path) {
            let size = if of_file.len() > MOST_IN_A_FILE { of_file.len() } else { 1 };
            for secrets in of_file.chunks(size) {
                let Some(details) = FindingDetails::on_secrets(secrets) else { continue };
                self.counters.finding += 1;
                let number = FindingId(self.counters.finding);
                raised.push(Finding {
                    secrets: BTreeSet::from_iter(secrets.iter().map(|one| one.fingerprint.clone())),
                    ..Finding::new(number, details, SECTION, &self.branch.name, now)
                });
            }
        }
        raised
    }
}

/// The first place of each `added` secret that none of the findings is about.
pub fn without_finding<'s>(added: &'s [FileSecret], findings: &[Finding]) -> Vec<&'s FileSecret> {
    let mut known = HashSet::<_>::from_iter(findings.iter().flat_map(|finding| &finding.secrets));
    added.iter().filter(|secret| known.insert(&secret.fingerprint)).collect()
}
