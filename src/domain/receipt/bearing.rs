//! Which receipts bear on a change, and which of their findings.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{ReceiptFinding, ReviewReceipt, SignedReceipt};
use crate::domain::change::{FileChange, Version};
use crate::domain::ledger::FileRecord;
use crate::domain::path::RepoPath;

/// A file's version before and after.
type Step<'a> = [Option<&'a Version>; 2];

/// For each receipt, whether it has one of the files as `changes` leave it, or a step on the way
/// there. The rest are of other work, and are neither verified nor named.
pub fn relevance(receipts: &[&ReviewReceipt], changes: &[FileChange]) -> Vec<bool> {
    let mut steps: HashMap<&RepoPath, Vec<(Step<'_>, usize)>> = HashMap::new();
    for (index, receipt) in receipts.iter().enumerate() {
        for change in receipt.changes() {
            for path in change.paths() {
                steps.entry(path).or_default().push((step_at(path, change), index));
            }
        }
    }
    let mut is_relevant = vec![false; receipts.len()];
    for change in changes {
        let Some(steps) = steps.get(&change.path) else { continue };
        let [first, last] = step_at(&change.path, change);
        let after_first = reachable(first, steps.iter().map(|(step, _)| *step));
        let before_last = reachable(last, steps.iter().map(|([old, new], _)| [*new, *old]));
        for ([old, new], index) in steps {
            is_relevant[*index] |= new.is_some() && *new == last
                || after_first.contains(old) && before_last.contains(new);
        }
    }
    is_relevant
}

/// What a change does at one of its paths.
fn step_at<'a>(path: &RepoPath, change: &'a FileChange) -> Step<'a> {
    [
        change.old.as_ref().filter(|_| change.old_path() == path),
        change.new.as_ref().filter(|_| change.path == *path),
    ]
}

fn reachable<'a>(
    start: Option<&'a Version>,
    steps: impl Iterator<Item = Step<'a>>,
) -> HashSet<Option<&'a Version>> {
    let mut leaving: HashMap<_, Vec<_>> = HashMap::new();
    for [from, to] in steps {
        leaving.entry(from).or_default().push(to);
    }
    let (mut reached, mut next) = (HashSet::new(), vec![start]);
    while let Some(version) = next.pop() {
        reached.insert(version);
        next.extend(leaving.remove(&version).unwrap_or_default());
    }
    reached
}

/// A receipt's file, at a version on the way to the gated one.
struct Stop<'a> {
    /// Of the receipt.
    index: usize,
    file: &'a FileChange,
    /// The gated version is the furthest.
    distance: usize,
}

/// The findings that stand in `changes`, each with its receipt. At each file, a signer's last word
/// replaces their earlier ones, and nobody's replaces another's.
pub fn standing_findings<'a>(
    receipts: &'a [SignedReceipt],
    changes: &[FileChange],
    chains: &HashMap<FileChange, Vec<FileRecord>>,
) -> Vec<(&'a SignedReceipt, &'a ReceiptFinding)> {
    let mut files: HashMap<&RepoPath, Vec<(usize, &FileChange)>> = HashMap::new();
    for (index, signed) in receipts.iter().enumerate() {
        for file in &signed.receipt.files {
            files.entry(&file.path).or_default().push((index, file));
        }
    }
    let mut speaks_for: Vec<HashSet<&RepoPath>> = vec![HashSet::new(); receipts.len()];
    for change in changes {
        let links = chains.get(change).into_iter().flatten().map(|link| &link.change);
        let way = Vec::from_iter(links.chain([change]).map(|link| step_at(&change.path, link)[1]));
        let stops = Vec::from_iter(files.get(&change.path).into_iter().flatten().filter_map(
            |&(index, file)| {
                let distance = way.iter().rposition(|version| *version == file.new.as_ref())?;
                Some(Stop { index, file, distance })
            },
        ));
        for stop in &stops {
            if !stops.iter().any(|other| replaces(receipts, other, stop)) {
                speaks_for[stop.index].insert(&stop.file.path);
            }
        }
    }

    let mut newest_first = Vec::from_iter(receipts.iter().zip(speaks_for));
    newest_first.sort_by_key(|(signed, _)| Reverse(signed.receipt.created));
    let (mut standing, mut listed) = (Vec::new(), HashSet::new());
    for (signed, paths) in newest_first.iter().filter(|(_, paths)| !paths.is_empty()) {
        for finding in &signed.receipt.findings {
            // One signer's clones each count from F1, so the id alone does not tell findings apart.
            if (finding.paths.is_empty() || finding.paths.iter().any(|path| paths.contains(path)))
                && listed.insert((&signed.key, &finding.id, &finding.claim))
            {
                standing.push((*signed, finding));
            }
        }
    }
    standing
}

/// A receipt that starts where another ends is of a stacked branch, and says nothing of the lower.
fn replaces(receipts: &[SignedReceipt], later: &Stop<'_>, earlier: &Stop<'_>) -> bool {
    let order = |stop: &Stop<'_>| (stop.distance, receipts[stop.index].receipt.created);
    receipts[later.index].key == receipts[earlier.index].key
        && order(later) > order(earlier)
        && later.file.old != earlier.file.new
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::domain::change::Oid;
    use crate::domain::finding::Status;

    /// From one version of `a` to another, where 0 is none.
    fn change(old: u8, new: u8) -> FileChange {
        let version = |number: u8| {
            Oid::parse(&format!("{number:040x}")).map(|id| Version { mode: "100644".into(), id })
        };
        FileChange { path: "a".into(), renamed_from: None, old: version(old), new: version(new) }
    }

    /// With one open finding, whose claim is the receipt's id.
    fn receipt(id: &str, key: &str, second: i64, file: FileChange) -> SignedReceipt {
        let sample = include_bytes!("../../../tests/formats/review-receipt-1.json");
        let mut receipt = ReviewReceipt::parse(sample).unwrap();
        receipt.created = Timestamp::from_second(second).unwrap();
        receipt.passes.truncate(1);
        receipt.passes[0].change = file.clone();
        receipt.files = vec![file];
        receipt.findings.truncate(1);
        receipt.findings[0].claim = id.to_owned();
        receipt.findings[0].outcome = Status::Open;
        receipt.findings[0].paths = vec!["a".into()];
        SignedReceipt { id: id.to_owned(), key: key.to_owned(), receipt }
    }

    /// The receipts whose finding stands in 1 -> 3, which the receipts at `chain` cover.
    fn standing(receipts: &[SignedReceipt], chain: &[usize]) -> Vec<String> {
        let links = chain.iter().flat_map(|at| receipts[*at].receipt.records(0)).collect();
        let chains = HashMap::from([(change(1, 3), links)]);
        let findings = standing_findings(receipts, &[change(1, 3)], &chains);
        findings.iter().map(|(_, finding)| finding.claim.clone()).collect()
    }

    #[test]
    fn a_receipt_is_relevant_on_the_way_to_the_content_or_at_it() {
        let relevant = |steps: &[(u8, u8)], gated: FileChange| {
            let all = Vec::from_iter(steps.iter().map(|(a, b)| receipt("", "", 0, change(*a, *b))));
            relevance(&Vec::from_iter(all.iter().map(|signed| &signed.receipt)), &[gated])
        };
        let steps = [(1, 2), (2, 3), (9, 3), (1, 4), (3, 5), (0, 1)];
        assert_eq!(relevant(&steps, change(1, 3)), [true, true, true, false, false, false]);
        assert_eq!(relevant(&[(1, 0), (2, 0)], change(1, 0)), [true, false]);
    }

    #[test]
    fn a_signers_last_word_replaces_their_own_and_no_other() {
        let receipts = [
            receipt("old", "ann", 1, change(1, 3)),
            receipt("new", "ann", 3, change(1, 3)),
            receipt("bob's", "bob", 2, change(1, 3)),
        ];
        assert_eq!(standing(&receipts, &[1]), ["new", "bob's"]);
    }

    #[test]
    fn a_finding_on_the_way_stands_until_its_signer_speaks_of_the_whole() {
        let mut receipts = vec![
            receipt("lower", "ann", 5, change(1, 2)),
            receipt("upper", "ann", 2, change(2, 3)),
            receipt("aside", "ann", 9, change(1, 4)),
        ];
        assert_eq!(standing(&receipts, &[0, 1]), ["lower", "upper"]);
        receipts.push(receipt("whole", "ann", 3, change(1, 3)));
        assert_eq!(standing(&receipts, &[0, 1]), ["whole"]);
    }
}
