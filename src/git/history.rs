//! Questions about ranges of commits.
//!
//! The gate of a push asks which commits are new to the remotes, and what each of them changes.
//! `receipt push` walks along a branch. The ledger compares many reviewed revisions with the
//! current one: `differences_from`, `descendants` and `versions_since` each take the same few git
//! commands, however many revisions or files there are.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::diff::parse_raw;
use super::tree::MOST_PATHSPECS;
use super::{Git, Repo, fields, id_lines};
use crate::base::error::{Context, Result};
use crate::base::path::RepoPath;
use crate::change::removed_again::CommitEdit;
use crate::change::{FileChange, Oid, Version};

/// A commit as `first_parents` lists it.
pub struct BranchCommit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
}

/// The files in which a revision differs from a reference, each with its version in that revision.
/// `None` means that the revision lacks the file.
pub type Differences = HashMap<RepoPath, Option<Version>>;

impl Repo {
    /// The commits of `base..tip` along first parents, oldest first. If there are more than `most`,
    /// the oldest are left out.
    pub fn first_parents(&self, base: &Oid, tip: &Oid, most: usize) -> Result<Vec<BranchCommit>> {
        let list = ["rev-list", "--first-parent", "--reverse", "--format=%H %T %P"];
        let range = [format!("--max-count={most}"), format!("{base}..{tip}"), "--".to_owned()];
        let listing = self.git(&list).args(range).text()?;
        let commit = |line: &str| {
            let mut ids = line.split(' ').map_while(Oid::parse);
            Some(BranchCommit { id: ids.next()?, tree: ids.next()?, parents: ids.collect() })
        };
        Ok(listing.lines().filter_map(commit).collect())
    }

    /// The commit without parents that is reached from `tip` along first parents.
    pub fn root_commit(&self, tip: &Oid) -> Result<Oid> {
        self.git(&["rev-list", "--first-parent", "--max-parents=0", tip.as_str(), "--"]).oid()
    }

    /// The published commits on which the unpublished commits of `tip` build. A commit is published
    /// if a remote-tracking ref or `known` contains it.
    ///
    /// Only the latest are returned, and the one along the first parents comes first. For a new
    /// branch that is its fork point, and there can be several if the branch has merges. The result
    /// is `None` if `tip` itself is published, and empty if none of its ancestors is.
    pub fn published_behind(&self, tip: &Oid, known: Option<&Oid>) -> Result<Option<Vec<Oid>>> {
        let walk =
            ["rev-list", "--parents", "--ignore-missing", tip.as_str(), "--not", "--remotes"];
        let listing = self.git(&walk).args(known.map(Oid::as_str)).args(["--"]).text()?;
        let mut parents = HashMap::new();
        for line in listing.lines() {
            let mut ids = line.split(' ');
            parents.insert(ids.next().unwrap_or_default(), Vec::from_iter(ids));
        }
        if parents.is_empty() {
            return Ok(None);
        }
        // Walk back depth first, first parents first, and stop at each published commit.
        let (mut published, mut left) = (Vec::new(), vec![tip.as_str()]);
        let mut visited = HashSet::new();
        while let Some(id) = left.pop() {
            match parents.get(id) {
                _ if !visited.insert(id) => {}
                Some(its_parents) => left.extend(its_parents.iter().rev()),
                None => published.push(id),
            }
        }
        self.latest_of(published.into_iter().filter_map(Oid::parse).collect()).map(Some)
    }

    /// Those of `commits` that are not an ancestor of another of them, in the same order.
    fn latest_of(&self, mut commits: Vec<Oid>) -> Result<Vec<Oid>> {
        if commits.len() > 1 {
            let git = self.git(&["merge-base", "--independent"]);
            let latest = git.args(commits.iter().map(Oid::as_str)).text()?;
            commits.retain(|id| latest.contains(id.as_str()));
        }
        Ok(commits)
    }

    /// The commit of every ref, and of each worktree's HEAD.
    pub fn all_tips(&self) -> Result<Vec<Oid>> {
        let listing =
            self.git(&["rev-list", "--no-walk", "--ignore-missing", "--all", "--"]).text()?;
        Ok(listing.lines().filter_map(Oid::parse).collect())
    }

    /// Whether this clone has any remote-tracking ref.
    pub fn has_remote_refs(&self) -> Result<bool> {
        Ok(!self.git(&["for-each-ref", "--count=1", "refs/remotes"]).bytes()?.is_empty())
    }

    /// Whether a local branch, a tag or one of the revisions in `named` has a commit that is
    /// neither in `tip` nor in a remote-tracking ref. A name that resolves to no commit is ignored.
    pub fn has_other_unpushed_commits(&self, tip: &Oid, named: &[String]) -> Result<bool> {
        let mut walk = self.git(&["rev-list", "-1", "--branches", "--tags"]);
        for name in named {
            walk = walk.args(self.commit(name)?.iter().map(Oid::as_str));
        }
        Ok(!walk.args(["--not", "--remotes", tip.as_str(), "--"]).bytes()?.is_empty())
    }

    /// The number of commits that can be reached from `tips`.
    pub fn count_commits(&self, tips: &[Oid]) -> Result<usize> {
        let count = self.git(&["rev-list", "--count"]).args(tips.iter().map(Oid::as_str));
        Ok(count.args(["--"]).text()?.parse()?)
    }

    /// The latest commits that are both in `tip` and in one of `others`, which may be `tip` itself.
    /// Any of `others` that git has pruned is ignored.
    pub fn latest_shared(&self, tip: &Oid, others: &[Oid]) -> Result<Vec<Oid>> {
        let walk = self.git(&["rev-list", "--boundary", "--ignore-missing", "--stdin"]);
        let listing = walk.input(range_input(tip, others)).text()?;
        if listing.is_empty() {
            return Ok(vec![tip.clone()]);
        }
        let shared = listing.lines().filter_map(|line| Oid::parse(line.strip_prefix('-')?));
        self.latest_of(shared.collect())
    }

    /// The file changes of each commit that is in `tip` and in none of `starts`, oldest first. For
    /// a merge, these are the files that differ from all of its parents.
    pub fn commit_edits(&self, tip: &Oid, starts: &[Oid]) -> Result<Vec<CommitEdit>> {
        let walk = self.git(&["rev-list", "--topo-order", "--reverse", "--stdin"]);
        let commits = walk.input(range_input(tip, starts)).bytes()?;
        let options =
            ["-r", "-c", "--root", "-z", "--raw", "--no-renames", "--ignore-submodules=none"];
        let listing = self.git(&["diff-tree", "--stdin"]).args(options).input(commits).bytes()?;
        parse_edits(&listing)
            .context("git printed a commit's changes in a form that cannot be read")
    }

    /// How each of `revisions` differs from `reference` at `paths`, or everywhere if `paths` is
    /// empty. The result may have other files too. A revision that git has pruned is left out.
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
        let existing = revisions.iter().zip(trees).filter_map(|(id, tree)| Some((*id, tree?)));
        let (existing, trees): (Vec<&Oid>, Vec<Oid>) = existing.unzip();

        let pairs = String::from_iter(trees.iter().map(|tree| format!("{start} {tree}\n")));
        let output =
            at_paths(self.git(&["diff-tree", "-r", "--stdin"]), paths).input(pairs).attempt()?;
        // Git fails at a tree that is partly pruned, and its output may then be incomplete.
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
        Ok(existing.into_iter().zip(&trees).filter_map(differences).collect())
    }

    /// `ancestor` itself, and the commits that descend from it and are in one of `tips`.
    pub fn descendants(&self, ancestor: &Oid, tips: &BTreeSet<&Oid>) -> Result<HashSet<Oid>> {
        let mut found = HashSet::from([ancestor.clone()]);
        if tips.iter().any(|tip| *tip != ancestor) {
            let tips = id_lines(tips.iter().copied());
            let walk = self.git(&["rev-list", "--ancestry-path", "--ignore-missing", "--stdin"]);
            let listing = walk.input(format!("{tips}^{ancestor}\n")).optional()?;
            found.extend(listing.unwrap_or_default().lines().filter_map(Oid::parse));
        }
        Ok(found)
    }

    /// Every version that a commit of `fork..tip` gave to one of `paths`. `None` is a deletion.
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

/// Parses the output of `diff-tree --stdin -c -z --raw`.
///
/// Each commit is its id, followed by a summary and a path for each file. A summary has a colon for
/// each parent, the modes, the ids and a status: `::100644 100644 100644 <id> <id> <id> MM`.
fn parse_edits(listing: &[u8]) -> Option<Vec<CommitEdit>> {
    let (mut edits, mut commit) = (Vec::new(), None);
    let mut fields = fields(listing);
    while let Some(field) = fields.next() {
        let field = std::str::from_utf8(field).ok()?;
        let summary = field.trim_start_matches(':');
        let parents = field.len() - summary.len();
        if parents == 0 {
            commit = Oid::parse(field);
            continue;
        }
        let words = Vec::from_iter(summary.split(' '));
        let (modes, ids) = words.get(..2 * (parents + 1))?.split_at(parents + 1);
        let version = |side: usize| {
            Some(Version { mode: modes[side].to_owned(), id: Oid::parse(ids[side])? })
        };
        let path = RepoPath::from_bytes(fields.next()?);
        edits.push(CommitEdit {
            commit: commit.clone()?,
            change: FileChange { path, renamed_from: None, old: version(0), new: version(parents) },
            is_addition: (0..parents).all(|parent| version(parent).is_none()),
        });
    }
    Some(edits)
}

/// The input for `rev-list --stdin` that selects the commits which are in `tip` and in none of
/// `others`.
fn range_input(tip: &Oid, others: &[Oid]) -> String {
    format!("{tip}\n") + &String::from_iter(others.iter().map(|id| format!("^{id}\n")))
}

/// Adds the flags for raw output, and limits the command to `paths`. It is not limited if `paths`
/// is empty, or too long for a command line.
fn at_paths(git: Git, paths: &[RepoPath]) -> Git {
    let paths = if paths.len() > MOST_PATHSPECS { &[] } else { paths };
    git.args(["-z", "--raw", "--no-renames", "--ignore-submodules=none", "--"])
        .args(paths.iter().map(RepoPath::to_os_string))
        .env("GIT_LITERAL_PATHSPECS", "1")
}

/// Parses the output of `diff-tree --stdin -z` for pairs of trees.
///
/// Each pair has a heading, which is a line with its two ids, and then its entries. An entry starts
/// with a colon, and is two fields that each end in a NUL.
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
