//! Which receipts are relevant to a change, and which of their findings apply to it.
//!
//! Receipts name no branch, so both are worked out from the versions of each file. Say that a
//! change takes a file from version A to C. Receipts for A to B and for B to C are on the way
//! there, and one for X to C ends at the same version, so all three are relevant. A receipt for A
//! to D is from other work on that file, and its findings must not hold this change up.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::{ReceiptFinding, ReviewReceipt, SignedReceipt};
use crate::base::path::RepoPath;
use crate::change::{FileChange, Version};
use crate::ledger::FileResult;

/// A file's version before and after a change. `None` means that the file does not exist.
type Step<'a> = [Option<&'a Version>; 2];

/// For each version of a file to which a pass was carried, the versions that it was carried from.
struct Carries<'a>(HashMap<(&'a RepoPath, &'a Version), Vec<&'a Version>>);

impl<'a> Carries<'a> {
    fn of(receipts: impl Iterator<Item = &'a ReviewReceipt>) -> Self {
        let mut origins: HashMap<_, Vec<_>> = HashMap::new();
        for pass in receipts.flat_map(|receipt| &receipt.passes) {
            let origin = pass.carried_from.as_ref().and_then(|origin| origin.new.as_ref());
            if let Some((version, origin)) = pass.change.new.as_ref().zip(origin) {
                origins.entry((&pass.change.path, version)).or_default().push(origin);
            }
        }
        Self(origins)
    }

    /// The version itself, and each version that it was before one or more rebases.
    fn with_origins(
        &self,
        path: &'a RepoPath,
        version: Option<&'a Version>,
    ) -> HashSet<Option<&'a Version>> {
        let (mut versions, mut next) = (HashSet::from([version]), Vec::from_iter(version));
        while let Some(version) = next.pop() {
            let origins = self.0.get(&(path, version)).into_iter().flatten().copied();
            next.extend(origins.filter(|origin| versions.insert(Some(*origin))));
        }
        versions
    }
}

/// For each receipt, whether it is relevant to `changes`.
///
/// It is if, for one of the files, it has a step on a way from the old version to the new one, or a
/// step that ends at the new version. A step that ends at what one of those versions was before a
/// rebase counts too. All other receipts are from other work, and are neither verified nor listed.
pub(super) fn which_are_relevant(receipts: &[&ReviewReceipt], changes: &[FileChange]) -> Vec<bool> {
    let mut steps: HashMap<&RepoPath, Vec<(Step<'_>, usize)>> = HashMap::new();
    for (index, receipt) in receipts.iter().enumerate() {
        for change in receipt.changes() {
            for path in change.paths() {
                steps.entry(path).or_default().push((step_at(path, change), index));
            }
        }
    }
    let carries = Carries::of(receipts.iter().copied());
    let mut is_relevant = vec![false; receipts.len()];
    for change in changes {
        let Some(steps) = steps.get(&change.path) else { continue };
        let [first, last] = step_at(&change.path, change);
        // A step is on the way if it starts at a version that can be reached from the first, and
        // ends at one from which the last can be reached.
        let after_first = reachable(first, steps.iter().map(|(step, _)| *step));
        let before_last = reachable(last, steps.iter().map(|([old, new], _)| [*new, *old]));
        let is_on_the_way =
            |[old, new]: &Step<'_>| after_first.contains(old) && before_last.contains(new);
        let ends = steps.iter().filter(|(step, _)| is_on_the_way(step)).map(|([_, new], _)| *new);
        let ends: HashSet<_> = ends.chain([last]).collect();
        let mut versions = carries.with_origins(&change.path, last);
        versions
            .extend(ends.iter().flat_map(|end| &carries.with_origins(&change.path, *end) - &ends));
        for (step, index) in steps {
            is_relevant[*index] |=
                step[1].is_some() && versions.contains(&step[1]) || is_on_the_way(step);
        }
    }
    is_relevant
}

/// What a change does at one of its paths. A rename deletes the old path and adds the new one.
fn step_at<'a>(path: &RepoPath, change: &'a FileChange) -> Step<'a> {
    let old = if change.old_path() == path { change.old.as_ref() } else { None };
    let new = if change.path == *path { change.new.as_ref() } else { None };
    [old, new]
}

/// All versions to which some sequence of `steps` leads from `start`, including `start` itself.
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

/// The findings that apply to `changes`, open or settled, each with its receipt. `chains` has the
/// passes that cover each change.
///
/// For each file, a signer's latest receipt replaces their earlier ones. It never replaces another
/// signer's, so Ann's new receipt does not close a finding in Bob's.
pub fn relevant_findings<'a>(
    receipts: &'a [SignedReceipt],
    changes: &[FileChange],
    chains: &HashMap<FileChange, Vec<FileResult>>,
) -> Vec<(&'a SignedReceipt, &'a ReceiptFinding)> {
    let mut files: HashMap<&RepoPath, Vec<(usize, &FileChange)>> = HashMap::new();
    for (index, signed) in receipts.iter().enumerate() {
        for file in &signed.receipt.files {
            files.entry(&file.path).or_default().push((index, file));
        }
    }
    let carries = Carries::of(receipts.iter().map(|signed| &signed.receipt));
    // For each receipt, the paths at which it is on the way and has not been replaced.
    let mut current_paths: Vec<HashSet<&RepoPath>> = vec![HashSet::new(); receipts.len()];
    for change in changes {
        let Some(files) = files.get(&change.path) else { continue };
        let chain = chains.get(change).map_or(&[][..], Vec::as_slice);
        let points = waypoints(change, chain, files, &carries);
        for point in &points {
            if !points.iter().any(|other| replaces(receipts, other, point)) {
                current_paths[point.index].insert(&point.file.path);
            }
        }
    }

    let mut newest_first = Vec::from_iter(receipts.iter().zip(current_paths));
    newest_first.sort_by_key(|(signed, _)| Reverse(signed.receipt.created));
    let (mut findings, mut listed) = (Vec::new(), HashSet::new());
    for (signed, paths) in newest_first.iter().filter(|(_, paths)| !paths.is_empty()) {
        for finding in &signed.receipt.findings {
            // One signer's clones each count from F1, so the id alone does not tell findings apart.
            if (finding.paths.is_empty() || finding.paths.iter().any(|path| paths.contains(path)))
                && listed.insert((&signed.key, &finding.id, &finding.claim))
            {
                findings.push((*signed, finding));
            }
        }
    }
    findings
}

/// A file of a receipt that ends at one of the versions on the way to the checked version.
struct Waypoint<'a> {
    /// The index of its receipt.
    index: usize,
    file: &'a FileChange,
    /// The position of its new version on the way. The checked version has the highest.
    distance: usize,
    /// The position of its old version. `None` if no pass of the chain ends there, as is usual for
    /// the base's version.
    start: Option<usize>,
}

/// Those of the receipts' `files` that end at a version which `chain` goes through, or at the new
/// version of `change`.
fn waypoints<'a>(
    change: &'a FileChange,
    chain: &'a [FileResult],
    files: &[(usize, &'a FileChange)],
    carries: &Carries<'a>,
) -> Vec<Waypoint<'a>> {
    let mut way = Vec::new();
    for pass in chain.iter().map(|pass| &pass.change).chain([change]) {
        let [_, version] = step_at(&change.path, pass);
        way.push(carries.with_origins(&change.path, version));
    }
    let mut points = Vec::new();
    for &(index, file) in files {
        if let Some(distance) =
            way.iter().rposition(|versions| versions.contains(&file.new.as_ref()))
        {
            let start = way.iter().rposition(|versions| versions.contains(&file.old.as_ref()));
            points.push(Waypoint { index, file, distance, start });
        }
    }
    points
}

/// Whether `later` replaces `earlier`: it has the same signer, and it is further along the way or
/// else newer. But a receipt that starts where the other ends, or beyond, is of a branch stacked on
/// top, and says nothing about the lower branch.
fn replaces(receipts: &[SignedReceipt], later: &Waypoint<'_>, earlier: &Waypoint<'_>) -> bool {
    let order = |point: &Waypoint<'_>| (point.distance, receipts[point.index].receipt.created);
    receipts[later.index].key == receipts[earlier.index].key
        && order(later) > order(earlier)
        && later.start < Some(earlier.distance)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::change::Oid;
    use crate::finding::Status;

    /// From one version of `a` to another, where 0 is none.
    fn change(old: u8, new: u8) -> FileChange {
        let version = |number: u8| {
            Oid::parse(&format!("{number:040x}")).map(|id| Version { mode: "100644".into(), id })
        };
        FileChange { path: "a".into(), renamed_from: None, old: version(old), new: version(new) }
    }

    /// With one open finding, whose claim is the receipt's id.
    fn receipt(id: &str, key: &str, second: i64, file: FileChange) -> SignedReceipt {
        let sample = include_bytes!("../../tests/formats/review-receipt-1.json");
        let mut receipt = ReviewReceipt::parse(sample).unwrap();
        receipt.created = Timestamp::from_second(second).unwrap();
        receipt.passes.truncate(1);
        receipt.passes[0].change = file.clone();
        receipt.passes[0].carried_from = None;
        receipt.files = vec![file];
        receipt.findings.truncate(1);
        receipt.findings[0].claim = id.to_owned();
        receipt.findings[0].outcome = Status::Open;
        receipt.findings[0].paths = vec!["a".into()];
        SignedReceipt { id: id.to_owned(), key: key.to_owned(), receipt }
    }

    /// The receipts whose finding applies to the change from version 1 to 3. The receipts at the
    /// indexes in `chain` cover that change.
    fn relevant(receipts: &[SignedReceipt], chain: &[usize]) -> Vec<String> {
        let passes = chain.iter().flat_map(|at| receipts[*at].receipt.records(0)).collect();
        let chains = HashMap::from([(change(1, 3), passes)]);
        let findings = relevant_findings(receipts, &[change(1, 3)], &chains);
        findings.iter().map(|(_, finding)| finding.claim.clone()).collect()
    }

    #[test]
    fn a_receipt_is_relevant_on_the_way_to_the_content_or_at_it() {
        let relevant = |steps: &[(u8, u8)], checked: FileChange| {
            let all = Vec::from_iter(steps.iter().map(|(a, b)| receipt("", "", 0, change(*a, *b))));
            which_are_relevant(
                &Vec::from_iter(all.iter().map(|signed| &signed.receipt)),
                &[checked],
            )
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
        assert_eq!(relevant(&receipts, &[1]), ["new", "bob's"]);
    }

    #[test]
    fn no_branch_higher_in_a_stack_speaks_for_the_lowest() {
        let steps = [("lowest", 1, 2), ("middle", 2, 4), ("highest", 4, 3)];
        let receipts = steps.map(|(id, old, new)| receipt(id, "ann", old.into(), change(old, new)));
        assert_eq!(relevant(&receipts, &[0, 1, 2]), ["highest", "middle", "lowest"]);
    }

    #[test]
    fn a_finding_on_the_way_stands_until_its_signer_speaks_of_the_whole() {
        let mut receipts = vec![
            receipt("lower", "ann", 5, change(1, 2)),
            receipt("upper", "ann", 2, change(2, 3)),
            receipt("aside", "ann", 9, change(1, 4)),
        ];
        assert_eq!(relevant(&receipts, &[0, 1]), ["lower", "upper"]);
        receipts.push(receipt("whole", "ann", 3, change(1, 3)));
        assert_eq!(relevant(&receipts, &[0, 1]), ["whole"]);
    }
}
