//! Which passes cover a change: one, or a chain of them.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::Timestamp;

use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::change::{FileChange, Version};
use crate::ledger::{FileResult, FileStatus};

/// How many of a file's newest records, and how long a chain, a rebased change is compared with.
const CARRY_RESULTS: usize = 64;
const CARRY_CHAIN: usize = 16;
/// The most renames of one file in one chain.
const MOST_RENAMES: usize = 8;

/// For each covered change, the passes that cover it. There are none for a file that a reviewed
/// branch has as its base does.
pub type Chains = HashMap<FileChange, Vec<FileResult>>;

/// A pass at one path. That of a rename gives two.
struct Link<'a> {
    old: Option<&'a Version>,
    new: Option<&'a Version>,
    result: &'a FileResult,
}

/// The passes of some paths, the newest first.
pub struct Links<'a>(HashMap<&'a RepoPath, Vec<Link<'a>>>);

/// A path's versions in the gated base and in the gated content, for the paths of renames.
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

    /// The passes that lead from the change's old version to its new one, all read if that is
    /// possible. `change` is no rename.
    pub fn chain(&self, change: &FileChange, ends: &RenameEnds) -> Option<Vec<&'a FileResult>> {
        let span = [change.old.as_ref(), change.new.as_ref()];
        for allows in [Allows::OnlyRead, Allows::NoWaiver, Allows::NoDenial, Allows::Anything] {
            let mut search = Search { links: self, ends, allows, renames: Vec::new() };
            if let Some(chain) = search.chain(&change.path, span) {
                // A file with conflicts has neither version, and so an empty chain.
                return if chain.is_empty() { None } else { Some(chain) };
            }
        }
        None
    }

    /// What `change`, or the start of it, may be a rebase of: pairs of a reviewed change and the
    /// one that it would be now. A reviewed change may be several commits, each read.
    pub fn carry_candidates(&self, change: &FileChange) -> Vec<(FileResult, FileChange)> {
        let Some(links) = self.0.get(&change.path) else { return Vec::new() };
        let mut origins = Vec::new();
        // A waiver is for exactly its content.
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

/// The versions from which a chain of read passes leads to `version`, the nearest first. With
/// `like`, only passes by that record's reviewer count.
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

/// The passes that a chain may have in it.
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

struct Search<'s, 'a> {
    links: &'s Links<'a>,
    ends: &'s RenameEnds,
    allows: Allows,
    /// The renames whose other half is being checked, which cannot vouch for themselves.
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

    /// Whether the link can be used. Half of a rename can only if the other half is covered too,
    /// since its reviewer saw a file move, and not one that was added or deleted.
    fn is_usable(&mut self, path: &RepoPath, link: &Link<'a>) -> bool {
        let rename = &link.result.change;
        let Some(source) = &rename.renamed_from else { return true };
        if self.renames.len() >= MOST_RENAMES || self.renames.contains(&link.result) {
            return false;
        }
        let other = if path == source { &rename.path } else { source };
        let Some([before, after]) = self.ends.get(other) else { return false };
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
    /// The record that a deny rule has kept this change from `reviewer`. It is stored with the passes,
    /// so that the gate does not wait for that member of a panel. It covers nothing by itself.
    pub fn denial(change: &FileChange, reviewer: ReviewerId, now: Timestamp) -> Self {
        Self { reviewer: Some(reviewer), ..Self::new(change, "", FileStatus::Unread, now) }
    }

    /// Whether this record, which was stored with the passes, is a denial.
    pub fn is_denial(&self) -> bool {
        self.reading == FileStatus::Unread
    }

    /// Whether it can be a link in the chain of this reviewer, or with `None` in anyone's.
    pub fn counts_for(&self, reviewer: Option<&ReviewerId>) -> bool {
        match reviewer {
            Some(_) => self.reviewer.as_ref() == reviewer || self.needs_no_reviewer(),
            None => !self.is_denial(),
        }
    }
}

/// One record that stands for a chain, and is no pass of its own. It shows the weakest link. There
/// is none for a chain with a denial in it, since its reviewer has not read the file.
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
