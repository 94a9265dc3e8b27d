//! Questions about many revisions or many files at once. Each takes the same few calls of git,
//! however many there are.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::diff::parse_raw;
use super::tree::MOST_PLACES;
use super::{Git, Repo};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::{FileChange, Oid, Version};

/// The version of each file that differs from a reference. `None` is a file that is absent.
pub type Differences = HashMap<RepoPath, Option<Version>>;

impl Repo {
    /// How each of `revisions` differs from `reference`, at least at `paths`. A revision that git
    /// has pruned is left out.
    pub fn differences_from(
        &self,
        reference: &Oid,
        revisions: &BTreeSet<&Oid>,
        paths: &[RepoPath],
    ) -> Result<HashMap<Oid, Differences>> {
        let all = [reference].into_iter().chain(revisions.iter().copied());
        let names = String::from_iter(all.map(|revision| format!("{revision}^{{tree}}\n")));
        let listing = self.git(&["cat-file", "--batch-check=%(objectname)"]).input(names).text()?;
        let mut trees = listing.lines().map(Oid::parse);
        let Some(Some(start)) = trees.next() else { return Ok(HashMap::new()) };
        let present = revisions.iter().zip(trees).filter_map(|(id, tree)| Some((*id, tree?)));
        let (present, trees): (Vec<&Oid>, Vec<Oid>) = present.unzip();

        let pairs = String::from_iter(trees.iter().map(|tree| format!("{start} {tree}\n")));
        let output =
            at_paths(self.git(&["diff-tree", "-r", "--stdin"]), paths).input(pairs).attempt()?;
        // Git stops at a tree of which it has pruned a part. What it printed may then be cut short.
        if !output.status.success() {
            return Ok(HashMap::new());
        }
        let mut diffs: HashMap<_, _> = diffs_by_heading(&output.stdout)?.into_iter().collect();
        let mut of_trees: HashMap<&Oid, Differences> = HashMap::new();
        for tree in &trees {
            if let Some(changes) = diffs.remove(&format!("{start} {tree}")) {
                of_trees.insert(tree, changes.into_iter().map(|one| (one.path, one.new)).collect());
            }
        }
        let differences =
            |(id, tree): (&Oid, &Oid)| Some((id.clone(), of_trees.get(tree)?.clone()));
        Ok(present.into_iter().zip(&trees).filter_map(differences).collect())
    }

    /// The commits from `tips` back to `ancestor` that have it in their history, itself included.
    pub fn descendants(&self, ancestor: &Oid, tips: &BTreeSet<&Oid>) -> Result<HashSet<Oid>> {
        let mut found = HashSet::from([ancestor.clone()]);
        if tips.iter().any(|tip| *tip != ancestor) {
            let tips = String::from_iter(tips.iter().map(|tip| format!("{tip}\n")));
            let walk = self.git(&["rev-list", "--ancestry-path", "--ignore-missing", "--stdin"]);
            let listing = walk.input(format!("{tips}^{ancestor}\n")).optional()?;
            found.extend(listing.unwrap_or_default().lines().filter_map(Oid::parse));
        }
        Ok(found)
    }

    /// Every version that a commit after `fork`, up to `tip`, gave one of these files.
    pub fn versions_since(
        &self,
        fork: &Oid,
        tip: &Oid,
        paths: &[RepoPath],
    ) -> Result<HashSet<(RepoPath, Option<Version>)>> {
        if paths.is_empty() {
            return Ok(HashSet::new());
        }
        let log = ["log", "--format=", "--no-abbrev", "--no-follow", "--no-show-signature"];
        let walk = ["--root", "--full-history", "--diff-merges=first-parent"];
        let git = self.git(&log).args(walk).args([format!("{fork}..{tip}")]);
        let changes = parse_raw(&at_paths(git, paths).bytes()?)?;
        Ok(changes.into_iter().map(|change| (change.path, change.new)).collect())
    }
}

/// The command with raw output for these files, or for all if so many fit on no command line.
fn at_paths(git: Git, paths: &[RepoPath]) -> Git {
    let paths = if paths.len() > MOST_PLACES { &[] } else { paths };
    git.args(["-z", "--raw", "--no-renames", "--ignore-submodules=none", "--"])
        .args(paths.iter().map(RepoPath::to_os_string))
        .env("GIT_LITERAL_PATHSPECS", "1")
}

/// The output of `diff-tree --stdin -z`: for each pair a line with its ids, and then its entries.
/// An entry starts with a colon, and is two fields that each end in a NUL.
fn diffs_by_heading(mut output: &[u8]) -> Result<Vec<(String, Vec<FileChange>)>> {
    let mut diffs = Vec::new();
    while let Some(end) = memchr::memchr(b'\n', output) {
        let (heading, rest) = (&output[..end], &output[end + 1..]);
        let mut length = 0;
        while rest.get(length) == Some(&b':')
            && let Some(last) = memchr::memchr_iter(0, &rest[length..]).nth(1)
        {
            length += last + 1;
        }
        diffs.push((String::from_utf8_lossy(heading).into_owned(), parse_raw(&rest[..length])?));
        output = &rest[length..];
    }
    Ok(diffs)
}
