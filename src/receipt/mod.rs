//! Receipts: signed files that take a branch's passes and findings to colleagues and to CI.
//!
//! The ledger never leaves its clone. So `receipt push` copies what the gate needs into a
//! [`ReviewReceipt`], signs it with the user's SSH key, and pushes it. `gate --receipts` then uses
//! the fetched receipts in place of a ledger. Evidence, summaries and captures are not published.
//!
//! This file has the format, which `schemas/receipt.json` describes, and makes a receipt from the
//! ledger's data. The other files are:
//!
//! - [`keys`]: the user's signing key, and the signers whose receipts are accepted.
//! - [`fetched`]: fetching receipts, and checking their signatures.
//! - [`relevance`]: which receipts, and which of their findings, apply to a change.

pub mod fetched;
pub mod keys;
pub mod relevance;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::{FileChange, Oid};
use crate::finding::details::{FindingDetails, Impact, Severity};
use crate::finding::place::Grounding;
use crate::finding::{Finding, FindingId, Status};
use crate::ledger::{FileResult, FileStatus, Rubric, StoredVerdict};
use crate::report::findings::ShownFinding;

const VERSION: u32 = 1;

/// The namespace of the SSH signatures. It keeps a signature that was made for another purpose,
/// such as for a commit, from being accepted for a receipt.
const NAMESPACE: &str = "rubber-duck-receipt";

/// What a receipt says. Its JSON is what gets signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReviewReceipt {
    pub version: u32,
    /// By the signer's clock, so it says nothing reliable about the order of different signers.
    pub created: Timestamp,
    /// The commit at which the branch left its base branch.
    pub base: Oid,
    /// The tree of the branch's last commit.
    pub tree: Oid,
    /// The whole change, covered or not, with a rename as a deletion and an addition.
    pub files: Vec<FileChange>,
    pub passes: Vec<ReceiptPass>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<ReceiptDenial>,
    pub reviews: Vec<ReceiptReview>,
    pub findings: Vec<ReceiptFinding>,
}

/// A pass for one file's change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceiptPass {
    #[serde(flatten)]
    pub change: FileChange,
    pub covered: Covered,
    /// The reason for a skip or a waiver.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The reviewed change, if this pass was carried from it to a new base.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried_from: Option<FileChange>,
    /// An index into the receipt's `reviews`, if a reviewer was called.
    pub review: Option<usize>,
}

/// A file's change that a deny rule has kept from one member of a panel. It covers nothing, and
/// only leaves that change to the other reviewers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceiptDenial {
    #[serde(flatten)]
    pub change: FileChange,
    pub reviewer: ReviewerId,
}

/// How a file got its pass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Covered {
    Read,
    Skipped,
    Waived,
}

/// Who reviewed, and under which conditions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceiptReview {
    pub reviewer: ReviewerId,
    pub model: Option<String>,
    /// A string rather than an enum, so that a receipt with a later release's value can be read.
    pub confinement: Option<String>,
    pub rubric: Rubric,
    pub thin: bool,
}

/// A finding and its status, without its evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceiptFinding {
    pub id: String,
    pub severity: Severity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impact: Option<Impact>,
    /// A later round raised it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    #[serde(rename = "where")]
    pub place: String,
    pub path: Option<RepoPath>,
    pub line: Option<u32>,
    pub grounding: Grounding,
    pub claim: String,
    pub reviewer: ReviewerId,
    pub outcome: Status,
    pub reason: Option<String>,
    pub follow_up: Option<String>,
    /// The changed files that the finding applies to. If the list is empty, it applies to all.
    pub paths: Vec<RepoPath>,
    /// For a fixed finding, the trees of the branch's commits in which it is still open. The
    /// receipt's passes may cover those trees too, so without this list somebody could drop the
    /// commit with the fix and still get through the gate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open_at: Vec<Oid>,
}

/// A receipt with a valid signature. The key may still be one that is not in `signers`.
#[derive(Clone, Debug, Serialize)]
pub struct SignedReceipt {
    pub id: String,
    /// The fingerprint of the key that signed it.
    pub key: String,
    pub receipt: ReviewReceipt,
}

/// A receipt that is not accepted, with the reason to tell the user.
#[derive(Debug, PartialEq, Serialize)]
pub struct IgnoredReceipt {
    pub id: String,
    pub why: String,
}

impl ReviewReceipt {
    /// Parses bytes that anyone may have pushed. The error says what is wrong with them.
    fn parse(bytes: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error: serde_json::Error| format!("damaged ({error})");
        // The version is read alone first, so that a later format is not reported as damaged.
        let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
        if version > VERSION {
            return Err(format!("of format {version}, which takes a later rubber-duck"));
        }
        let receipt: Self = serde_json::from_slice(bytes).map_err(damaged)?;
        if version == VERSION && receipt.is_valid() {
            Ok(receipt)
        } else {
            Err("damaged (a version, path, id or index in it is not valid)".to_owned())
        }
    }

    /// Whether each index is in range, and each path, mode and id is one that git could have given.
    /// These are passed to git, where an id such as `--output=x` would be an option.
    fn is_valid(&self) -> bool {
        for pass in &self.passes {
            if pass.review.is_some_and(|index| index >= self.reviews.len())
                || !pass.carried_from.as_ref().is_none_or(is_valid_change)
            {
                return false;
            }
        }
        is_id(&self.base) && is_id(&self.tree) && self.changes().all(is_valid_change)
    }

    /// Every file change that the receipt mentions, in its files, its passes and its denials.
    fn changes(&self) -> impl Iterator<Item = &FileChange> {
        let passes = self.passes.iter().map(|pass| &pass.change);
        self.files.iter().chain(passes).chain(self.denials.iter().map(|denial| &denial.change))
    }

    /// Whether the two receipts are equal except for the time at which they were made.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        *other == Self { created: other.created, ..self.clone() }
    }

    /// The passes and denials in the ledger's form, so that the gate can treat them like local
    /// ones. Each gets `number` as its review's number, by which the caller can tell its receipt.
    pub fn records(&self, number: u32) -> impl Iterator<Item = FileResult> {
        let denials =
            self.denials.iter().map(move |ReceiptDenial { change, reviewer }| FileResult {
                review: number,
                ..FileResult::denial(change, reviewer.clone(), self.created)
            });
        let passes = self.passes.iter().map(move |pass| {
            let review = pass.review.and_then(|index| self.reviews.get(index));
            let why = pass.why.clone().unwrap_or_default();
            let status = match pass.covered {
                Covered::Read => FileStatus::Read,
                Covered::Skipped => FileStatus::Skipped(why),
                Covered::Waived => FileStatus::Waived(why),
            };
            FileResult {
                review: number,
                reviewer: review.map(|review| review.reviewer.clone()),
                passed: true,
                carried_from: pass.carried_from.clone(),
                ..FileResult::new(&pass.change, "", status, self.created)
            }
        });
        passes.chain(denials)
    }
}

fn is_valid_change(change: &FileChange) -> bool {
    let mut versions = change.old.iter().chain(&change.new);
    change.paths().into_iter().all(is_path)
        && versions.all(|version| is_id(&version.id) && is_mode(&version.mode))
}

fn is_path(path: &RepoPath) -> bool {
    RepoPath::inside(&path.to_path_buf()).as_ref() == Some(path) && !path.bytes().contains(&0)
}

fn is_id(id: &Oid) -> bool {
    Oid::parse(id.as_str()).is_some()
}

fn is_mode(mode: &str) -> bool {
    mode.len() == 6 && mode.bytes().all(|digit| matches!(digit, b'0'..=b'7'))
}

impl ReceiptReview {
    /// A short description, such as "codex, gpt-5, landlock".
    pub fn label(&self) -> String {
        let mut parts = vec![self.reviewer.to_string()];
        parts.extend(self.model.iter().chain(&self.confinement).cloned());
        parts.extend(self.thin.then(|| "thin".to_owned()));
        parts.join(", ")
    }
}

impl From<&ReceiptFinding> for ShownFinding {
    fn from(finding: &ReceiptFinding) -> Self {
        let finding = finding.clone();
        let details = FindingDetails {
            reproduction: None,
            severity: finding.severity,
            impact: finding.impact,
            kind: None,
            place: finding.place,
            claim: finding.claim,
            evidence: String::new(),
            fix: String::new(),
            path: finding.path,
            line: finding.line,
            end_line: None,
            also_at: Vec::new(),
            grounding: finding.grounding,
            reviewer: finding.reviewer,
        };
        Self {
            reason: finding.reason,
            follow_up: finding.follow_up,
            late: finding.late,
            ..Self::new(finding.id, details, finding.outcome)
        }
    }
}

/// What the ledger knows of one change, from which its receipt is made.
pub struct ReceiptInput<'a> {
    pub base: &'a Oid,
    pub tree: &'a Oid,
    pub files: &'a [FileChange],
    pub passes: &'a [FileResult],
    pub denials: &'a [FileResult],
    pub reviews: &'a [StoredVerdict],
    pub findings: &'a [Finding],
    /// For each fixed finding, the trees for [`ReceiptFinding::open_at`].
    pub open_at: &'a HashMap<FindingId, Vec<Oid>>,
    /// Takes secrets and local paths out of what a user or a model wrote.
    pub scrub: &'a dyn Fn(&str) -> String,
}

impl ReceiptInput<'_> {
    /// Makes the receipt. Its lists are sorted, so that the same ledger gives the same receipt and
    /// a second push can see that it has nothing new.
    pub fn receipt(&self, created: Timestamp) -> ReviewReceipt {
        let mut results = Vec::from_iter(self.passes);
        results.sort_by_key(|result| {
            let [old, new] = [&result.change.old, &result.change.new]
                .map(|version| version.as_ref().map(|version| &version.id));
            (&result.change.path, result.review, old, new)
        });
        let mut reviews = Vec::new();
        let mut passes = Vec::from_iter(results.iter().filter_map(|result| {
            let review = self.reviews.iter().find(|review| review.number == result.review);
            self.pass(
                result,
                review.map(|review| index_or_insert(&mut reviews, self.review(review))),
            )
        }));
        passes.dedup();
        let mut denials = Vec::from_iter(self.denials.iter().filter_map(|result| {
            Some(ReceiptDenial {
                change: result.change.clone(),
                reviewer: result.reviewer.clone()?,
            })
        }));
        // Any fixed order will do.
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

    fn pass(&self, result: &FileResult, review: Option<usize>) -> Option<ReceiptPass> {
        let (covered, why) = match &result.reading {
            FileStatus::Read => (Covered::Read, None),
            // rubber-duck wrote this reason, and the gate recognises the kind of skip by its exact
            // text, so it is not scrubbed.
            FileStatus::Skipped(why) => (Covered::Skipped, Some(why.clone())),
            FileStatus::Waived(why) => (Covered::Waived, Some((self.scrub)(why))),
            FileStatus::Unread => return None,
        };
        Some(ReceiptPass {
            change: result.change.clone(),
            covered,
            why,
            carried_from: result.carried_from.clone(),
            review,
        })
    }

    fn review(&self, review: &StoredVerdict) -> ReceiptReview {
        let Rubric { criteria, decisions, .. } = &review.rubric;
        ReceiptReview {
            reviewer: review.reviewer.clone(),
            model: review.model.as_deref().map(|name| self.name_without_directory(name)),
            confinement: review.confinement.map(|confinement| confinement.name().to_owned()),
            rubric: Rubric {
                criteria: criteria.iter().map(|name| self.name_without_directory(name)).collect(),
                decisions: decisions.iter().map(|text| (self.scrub)(text)).collect(),
                ..review.rubric.clone()
            },
            thin: review.thin,
        }
    }

    /// The name of a model or of criteria, scrubbed. A local model or a file of criteria may be
    /// named by a local path, of which only the file name is published.
    fn name_without_directory(&self, name: &str) -> String {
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

/// The index of `review` in `reviews`, to which it is added if it is missing. So calls that differ
/// in nothing that a receipt keeps are listed once.
fn index_or_insert(reviews: &mut Vec<ReceiptReview>, review: ReceiptReview) -> usize {
    reviews.iter().position(|listed| *listed == review).unwrap_or_else(|| {
        reviews.push(review);
        reviews.len() - 1
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    const FIRST_FORMAT: &str = include_str!("../../tests/formats/review-receipt-1.json");

    fn edited(pointer: &str, value: Value) -> Result<ReviewReceipt, String> {
        let mut receipt: Value = serde_json::from_str(FIRST_FORMAT).unwrap();
        *receipt.pointer_mut(pointer).unwrap() = value;
        ReviewReceipt::parse(receipt.to_string().as_bytes())
    }

    #[test]
    fn the_first_format_opens_whole() {
        let receipt = ReviewReceipt::parse(FIRST_FORMAT.as_bytes()).unwrap();
        let stored: Value = serde_json::from_str(FIRST_FORMAT).unwrap();
        assert_eq!(serde_json::to_value(&receipt).unwrap(), stored);
        let with_more = FIRST_FORMAT.replacen('{', r#"{"later": 1,"#, 1);
        assert_eq!(ReviewReceipt::parse(with_more.as_bytes()), Ok(receipt));
    }

    #[test]
    fn what_git_could_not_have_given_is_damage() {
        for (pointer, value) in [
            ("/version", json!(0)),
            ("/tree", json!("--output=x")),
            ("/files/0/path", json!("../outside")),
            ("/passes/0/path", json!("/etc/passwd")),
            ("/passes/0/path", json!("a\u{0}b")),
            ("/passes/0/new/id", json!("HEAD")),
            ("/passes/0/new/mode", json!("100644 blob")),
            ("/passes/0/review", json!(99)),
            ("/passes/0/covered", json!("unread")),
        ] {
            let why = edited(pointer, value).unwrap_err();
            assert!(why.starts_with("damaged"), "{pointer}: {why}");
        }
        assert!(edited("/version", json!(2)).unwrap_err().contains("later rubber-duck"));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_receipt_comes_back_whole_and_never_from_a_part(
            words in "(?s).{0,8}",
            name in prop::collection::vec(prop::sample::select(b"a\"\\\n \xc3\xa9\xff".as_slice()), 1..6),
            cut: prop::sample::Index,
        ) {
            let mut receipt = ReviewReceipt::parse(FIRST_FORMAT.as_bytes()).unwrap();
            receipt.files[0].path = RepoPath::from_bytes(&name);
            receipt.passes[0].change.renamed_from = Some(RepoPath::from_bytes(&name));
            receipt.passes[0].why = Some(words.clone());
            receipt.findings[0].claim = words;
            let bytes = serde_json::to_vec(&receipt).unwrap();
            prop_assert_eq!(ReviewReceipt::parse(&bytes), Ok(receipt));
            prop_assert!(ReviewReceipt::parse(&bytes[..cut.index(bytes.len())]).is_err());
        }

        #[test]
        fn no_path_is_taken_that_is_not_plainly_inside_the_repository(
            place in "/files/0/path|/passes/0/path|/passes/0/carried_from/path|/passes/2/renamed_from",
            path in r#"(a|/|\.|\x00){0,6}|"(a|/|\\056|\\000){0,4}""#,
        ) {
            if edited(&place, json!(path)).is_ok() {
                let bytes = RepoPath::from_written(&path).bytes().into_owned();
                let mut names = bytes.split(|byte| *byte == b'/');
                prop_assert!(names.all(|name| !matches!(name, b"" | b"." | b"..") && !name.contains(&0)));
            }
        }

        #[test]
        fn a_mode_or_an_id_is_never_more_than_its_digits(
            version in "/files/0/old|/passes/0/new|/passes/0/carried_from/new",
            field in "100644/mode|a{40}/id",
            more in "[ \t\nx-]{1,3}",
        ) {
            let (digits, key) = field.split_once('/').unwrap();
            let place = format!("{version}/{key}");
            let (longer, wrong) = (digits.to_owned() + &more, digits[more.len()..].to_owned() + &more);
            prop_assert!(edited(&place, json!(digits)).is_ok());
            prop_assert!(edited(&place, json!(longer)).is_err());
            prop_assert!(edited(&place, json!(wrong)).is_err());
        }
    }
}
