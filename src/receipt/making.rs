//! What of the ledger goes into a receipt. Evidence, summaries and captures stay at home.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use jiff::Timestamp;

use super::{
    Covered, ReceiptDenial, ReceiptFinding, ReceiptPass, ReceiptReview, ReviewReceipt, VERSION,
};
use crate::change::{FileChange, Oid};
use crate::finding::{Finding, FindingId};
use crate::ledger::{FileResult, FileStatus, Rubric, StoredVerdict};

/// What the ledger knows of one change.
pub struct ReceiptInput<'a> {
    pub base: &'a Oid,
    pub tree: &'a Oid,
    pub files: &'a [FileChange],
    pub passes: &'a [FileResult],
    pub denials: &'a [FileResult],
    pub reviews: &'a [StoredVerdict],
    pub findings: &'a [Finding],
    /// By the number of a fixed finding; see `ReceiptFinding::open_at`.
    pub open_at: &'a HashMap<FindingId, Vec<Oid>>,
    /// Takes secrets and local paths out of what a user or a model wrote.
    pub scrub: &'a dyn Fn(&str) -> String,
}

impl ReceiptInput<'_> {
    pub fn receipt(&self, created: Timestamp) -> ReviewReceipt {
        let mut records = Vec::from_iter(self.passes);
        records.sort_by_key(|record| {
            let [old, new] = [&record.change.old, &record.change.new]
                .map(|version| version.as_ref().map(|version| &version.id));
            (&record.change.path, record.review, old, new)
        });
        let mut reviews = Vec::new();
        let mut passes = Vec::from_iter(records.iter().filter_map(|record| {
            let review = self.reviews.iter().find(|review| review.number == record.review);
            self.pass(record, review.map(|review| place_in(&mut reviews, self.review(review))))
        }));
        passes.dedup();
        let mut denials = Vec::from_iter(self.denials.iter().filter_map(|record| {
            Some(ReceiptDenial {
                change: record.change.clone(),
                reviewer: record.reviewer.clone()?,
            })
        }));
        // In a fixed order, so that the same ledger gives the same receipt.
        denials.sort_by_cached_key(|denial| format!("{denial:?}"));
        denials.dedup();
        let mut findings = Vec::from_iter(self.findings);
        findings.sort_by_key(|finding| finding.number);
        ReviewReceipt {
            version: VERSION,
            created,
            base: self.base.clone(),
            tree: self.tree.clone(),
            files: self.files.to_vec(),
            passes,
            denials,
            reviews,
            findings: findings.into_iter().map(|finding| self.finding(finding)).collect(),
        }
    }

    fn pass(&self, record: &FileResult, review: Option<usize>) -> Option<ReceiptPass> {
        let (covered, why) = match &record.reading {
            FileStatus::Read => (Covered::Read, None),
            // These words are ours, and the gate knows a skip by them.
            FileStatus::Skipped(why) => (Covered::Skipped, Some(why.clone())),
            FileStatus::Waived(why) => (Covered::Waived, Some((self.scrub)(why))),
            FileStatus::Unread => return None,
        };
        Some(ReceiptPass {
            change: record.change.clone(),
            covered,
            why,
            carried_from: record.carried_from.clone(),
            review,
        })
    }

    fn review(&self, review: &StoredVerdict) -> ReceiptReview {
        let Rubric { criteria, decisions, .. } = &review.rubric;
        ReceiptReview {
            reviewer: review.reviewer.clone(),
            model: review.model.as_deref().map(|name| self.name(name)),
            confinement: review.confinement.map(|confinement| confinement.name().to_owned()),
            rubric: Rubric {
                criteria: criteria.iter().map(|name| self.name(name)).collect(),
                decisions: decisions.iter().map(|text| (self.scrub)(text)).collect(),
                ..review.rubric.clone()
            },
            thin: review.thin,
        }
    }

    /// A local model and a file of criteria may be named by a path on this machine.
    fn name(&self, name: &str) -> String {
        match Path::new(name).file_name() {
            Some(file) if name.starts_with(['/', '~']) || name.starts_with("../") => {
                (self.scrub)(&file.to_string_lossy())
            }
            _ => (self.scrub)(name),
        }
    }

    fn finding(&self, finding: &Finding) -> ReceiptFinding {
        let details = &finding.details;
        let changed =
            finding.paths().filter(|path| self.files.iter().any(|file| file.path == **path));
        ReceiptFinding {
            id: finding.id.to_string(),
            severity: details.severity,
            impact: details.impact,
            late: finding.is_late,
            place: (self.scrub)(&details.place),
            path: details.path.clone(),
            line: details.line,
            grounding: details.grounding,
            claim: (self.scrub)(&details.claim),
            reviewer: details.reviewer.clone(),
            outcome: finding.status(),
            reason: finding.reason().as_deref().map(self.scrub),
            follow_up: finding.follow_up().map(self.scrub),
            open_at: self.open_at.get(&finding.number).cloned().unwrap_or_default(),
            paths: BTreeSet::from_iter(changed).into_iter().cloned().collect(),
        }
    }
}

/// Calls that differ in nothing that a receipt keeps are listed once.
fn place_in(reviews: &mut Vec<ReceiptReview>, review: ReceiptReview) -> usize {
    reviews.iter().position(|listed| *listed == review).unwrap_or_else(|| {
        reviews.push(review);
        reviews.len() - 1
    })
}
