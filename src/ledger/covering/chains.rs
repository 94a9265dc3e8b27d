//! Finding a chain of passes from one version of a file to another.
//!
//! The versions of a file are the nodes of a graph, and its passes are the edges. A change is
//! covered if a path leads from its old version to its new one. "No such file" is a version too, so
//! additions and deletions need no special case.
//!
//! Renames do. A pass for the rename of `a.py` to `b.py` gives two edges: one deletes `a.py`, and
//! one adds `b.py`. Its reviewer saw a file move, and never saw it vanish. So either edge can be
//! used only if the change has the other half too, and a commit that only deletes `a.py` needs a
//! review.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::Timestamp;

use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::{FileChange, Version};
use crate::ledger::{FileResult, FileStatus};

/// How many of a file's newest results a rebased change is compared with.
const CARRY_RESULTS: usize = 64;
/// How many passes a carry follows back along a chain, and from how many of the newest results.
const CARRY_CHAIN: usize = 16;
/// The most renames of one file in one chain.
const MOST_RENAMES: usize = 8;

/// For each covered change, the passes that cover it. The list is empty if the change restores a
/// file to the base's version, and a review of the whole branch saw it so; see `branch_review`.
pub type Chains = HashMap<FileChange, Vec<FileResult>>;

/// A pass as an edge between two versions of one path. The pass of a rename gives two.
struct Link<'a> {
    old: Option<&'a Version>,
    new: Option<&'a Version>,
    result: &'a FileResult,
}

/// The edges of some paths, the newest first.
pub struct Links<'a>(HashMap<&'a RepoPath, Vec<Link<'a>>>);

/// For each path of a reviewed rename, its versions before and after the change that is being
/// checked.
pub type RenameEnds = HashMap<RepoPath, [Option<Version>; 2]>;

impl<'a> Links<'a> {
    pub fn new(results: impl IntoIterator<Item = &'a FileResult>) -> Self {
        let mut results = Vec::from_iter(results);
        results.sort_by_key(|result| std::cmp::Reverse(result.updated));
        let mut links: HashMap<_, Vec<_>> = HashMap::new();
        for result in results {
            let FileChange { path, renamed_from, old, new } = &result.change;
            let (mut old, new) = (old.as_ref(), new.as_ref());
            if let Some(source) = renamed_from {
                links.entry(source).or_default().push(Link { old: old.take(), new: None, result });
            }
            links.entry(path).or_default().push(Link { old, new, result });
        }
        Self(links)
    }

    /// The passes that lead from the change's old version to its new one. `change` must not be a
    /// rename. A chain in which every file was read is preferred, then one with skips, then one
    /// with waivers, and last one with denials.
    pub fn chain(&self, change: &FileChange, ends: &RenameEnds) -> Option<Vec<&'a FileResult>> {
        let span = [change.old.as_ref(), change.new.as_ref()];
        for allows in [Allows::OnlyRead, Allows::NoWaiver, Allows::NoDenial, Allows::Anything] {
            let mut search = Search { links: self, ends, allows, renames: Vec::new() };
            if let Some(chain) = search.chain(&change.path, span) {
                // A file with conflicts has neither version. Its chain is empty, and covers
                // nothing.
                return if chain.is_empty() { None } else { Some(chain) };
            }
        }
        None
    }

    /// The pairs that git should compare for a carry. Each has an earlier result, and the change
    /// that it may have become on the new base.
    ///
    /// The earlier result may span a chain of passes that one reviewer read, since several commits
    /// may have been rebased together. The new change may be only the first part of `change`, if
    /// passes lead the rest of the way.
    pub fn carry_candidates(&self, change: &FileChange) -> Vec<(FileResult, FileChange)> {
        let Some(links) = self.0.get(&change.path) else { return Vec::new() };
        let mut origins = Vec::new();
        // A waiver is for exactly its two versions, so it is never carried.
        let usable = links.iter().filter(|link| !link.result.reading.is_waived());
        for (age, link) in usable.take(CARRY_RESULTS).enumerate() {
            origins.push(link.result.clone());
            if age < CARRY_CHAIN && link.result.reading == FileStatus::Read && link.result.passed {
                for old in earlier_versions(links, link.old, Some(link.result)) {
                    let change =
                        FileChange { old: Some(old.clone()), ..link.result.change.clone() };
                    origins.push(FileResult { change, ..link.result.clone() });
                }
            }
        }
        let mut targets = vec![change.clone()];
        for new in earlier_versions(links, change.new.as_ref(), None) {
            targets.push(FileChange { new: Some(new.clone()), ..change.clone() });
        }
        let mut pairs = Vec::new();
        let mut listed = HashSet::new();
        for target in &targets {
            for origin in &origins {
                let FileChange { old, new, renamed_from, .. } = &origin.change;
                if *old != target.old
                    && *new != target.new
                    && *renamed_from == target.renamed_from
                    && listed.insert((&origin.change, &origin.reviewer, target))
                {
                    pairs.push((origin.clone(), target.clone()));
                }
            }
        }
        pairs
    }
}

/// Walks back from `version` along passes whose file was read, and returns the versions on the way,
/// the nearest first. With `like`, only passes by that result's reviewer are followed.
fn earlier_versions<'a>(
    links: &[Link<'a>],
    mut version: Option<&'a Version>,
    like: Option<&FileResult>,
) -> Vec<&'a Version> {
    let mut earlier = Vec::new();
    while version.is_some() && earlier.len() < CARRY_CHAIN {
        let link = links.iter().find(|link| {
            link.new == version
                && link.result.passed
                && link.result.reading == FileStatus::Read
                && like.is_none_or(|like| like.reviewer == link.result.reviewer)
        });
        version = link.and_then(|link| link.old).filter(|old| !earlier.contains(old));
        earlier.extend(version);
    }
    earlier
}

/// The kinds of pass that a search may use, the strictest first.
#[derive(Clone, Copy)]
enum Allows {
    OnlyRead,
    NoWaiver,
    NoDenial,
    Anything,
}

impl Allows {
    fn includes(self, status: &FileStatus) -> bool {
        match self {
            Self::OnlyRead => *status == FileStatus::Read,
            Self::NoWaiver => matches!(status, FileStatus::Read | FileStatus::Skipped(_)),
            Self::NoDenial => *status != FileStatus::Unread,
            Self::Anything => true,
        }
    }
}

/// One search for a chain.
struct Search<'s, 'a> {
    links: &'s Links<'a>,
    ends: &'s RenameEnds,
    allows: Allows,
    /// The renames whose other half is being checked. None may be used in its own check.
    renames: Vec<&'a FileResult>,
}

impl<'a> Search<'_, 'a> {
    /// The shortest chain, found breadth first.
    fn chain(
        &mut self,
        path: &RepoPath,
        [from, to]: [Option<&Version>; 2],
    ) -> Option<Vec<&'a FileResult>> {
        let mut leaving: HashMap<_, Vec<_>> = HashMap::new();
        for link in self.links.0.get(path).into_iter().flatten() {
            if self.allows.includes(&link.result.reading) {
                leaving.entry(link.old).or_default().push(link);
            }
        }
        let mut reached_by: HashMap<Option<&Version>, &Link<'a>> = HashMap::new();
        let mut queue = VecDeque::from([from]);
        while let Some(version) = queue.pop_front()
            && version != to
        {
            for &link in leaving.get(&version).into_iter().flatten() {
                if link.new != from
                    && !reached_by.contains_key(&link.new)
                    && self.is_usable(path, link)
                {
                    reached_by.insert(link.new, link);
                    queue.push_back(link.new);
                }
            }
        }
        let (mut chain, mut version) = (Vec::new(), to);
        while version != from {
            let link = reached_by.get(&version)?;
            chain.insert(0, link.result);
            version = link.old;
        }
        Some(chain)
    }

    /// Whether the link may be part of a chain. Half of a rename may only if the other half is
    /// covered too, since its reviewer saw a file move, and not one that was added or deleted.
    fn is_usable(&mut self, path: &RepoPath, link: &Link<'a>) -> bool {
        let rename = &link.result.change;
        let Some(source) = &rename.renamed_from else { return true };
        if self.renames.len() >= MOST_RENAMES || self.renames.contains(&link.result) {
            return false;
        }
        let other = if path == source { &rename.path } else { source };
        let Some([before, after]) = self.ends.get(other) else { return false };
        // At the new path, passes must lead on from the rename to the change's version. At the old
        // path, they must lead from the base's version to the rename.
        let span = if path == source {
            [rename.new.as_ref(), after.as_ref()]
        } else {
            [before.as_ref(), rename.old.as_ref()]
        };
        self.renames.push(link.result);
        let is_covered = self.chain(other, span).is_some();
        self.renames.pop();
        is_covered
    }
}

impl FileResult {
    /// Makes a denial, which records that a deny rule has kept this change from `reviewer`. It is
    /// stored with the passes, so that the gate does not wait for that member of a panel. It covers
    /// nothing by itself.
    pub fn denial(change: &FileChange, reviewer: ReviewerId, now: Timestamp) -> Self {
        Self { reviewer: Some(reviewer), ..Self::new(change, "", FileStatus::Unread, now) }
    }

    /// Whether this result is a denial. That is meaningful only for one that was stored with the
    /// passes, where nothing else is unread.
    pub fn is_denial(&self) -> bool {
        self.reading == FileStatus::Unread
    }

    /// Whether this result can be a link in the chain of `reviewer`, or with `None` in a chain that
    /// may mix reviewers.
    pub fn counts_for(&self, reviewer: Option<&ReviewerId>) -> bool {
        match reviewer {
            Some(_) => self.reviewer.as_ref() == reviewer || self.needs_no_reviewer(),
            None => !self.is_denial(),
        }
    }
}

/// Sums a chain up as one result, with the status of its weakest link. The result is no pass of its
/// own. `None` if the chain is empty, or has a denial, whose reviewer has not read the file.
pub fn summary(change: &FileChange, chain: &[FileResult]) -> Option<FileResult> {
    let last = chain.last().filter(|_| !chain.iter().any(FileResult::is_denial))?;
    let weakest = chain.iter().max_by_key(|link| match link.reading {
        FileStatus::Read => 0,
        FileStatus::Skipped(_) => 1,
        FileStatus::Waived(_) | FileStatus::Unread => 2,
    })?;
    let has_one_reviewer = chain.iter().all(|link| link.reviewer == last.reviewer);
    Some(FileResult {
        change: change.clone(),
        reading: weakest.reading.clone(),
        reviewer: if has_one_reviewer { last.reviewer.clone() } else { None },
        carried_from: chain.iter().rev().find_map(|link| link.carried_from.clone()),
        is_derived: true,
        ..last.clone()
    })
}
