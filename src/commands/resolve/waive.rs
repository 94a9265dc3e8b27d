//! `resolve --waive`: gives a file a pass without a review.
//!
//! A pass is for one exact change of a file, but the user names only the file. They may mean its
//! staged change, its change in the latest review, or its change over the whole branch. So this
//! file lists those candidates in order, and takes the first that has the file.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;

use crate::base::error::{Result, refuse};
use crate::base::path::RepoPath;
use crate::change::skip::SETTINGS_FILE;
use crate::change::{FileChange, Oid, Paths};
use crate::config::default_base;
use crate::config::settings::Settings;
use crate::git::Repo;
use crate::git::refs::Base;
use crate::git::target::Selection;
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, FileResult, FileStatus};

/// A change in which a file may be waived.
struct Candidate {
    base: Oid,
    tree: Oid,
    /// The changed files by path. A rename is listed under both of its paths.
    changes: HashMap<RepoPath, Vec<FileChange>>,
}

impl Candidate {
    fn new(base: Oid, tree: Oid, files: impl IntoIterator<Item = FileChange>) -> Self {
        let mut changes: HashMap<_, Vec<_>> = HashMap::new();
        for file in files {
            for path in BTreeSet::from(file.paths()) {
                changes.entry(path.clone()).or_default().push(file.clone());
            }
        }
        Self { base, tree, changes }
    }
}

/// Waives the current change of each file that `arguments` name or match, and returns those files.
/// If one argument is refused, nothing is waived.
pub fn waive(
    repo: &Repo,
    store: &LedgerStore,
    arguments: &[String],
    base: Option<&str>,
    why: &str,
) -> Result<BTreeSet<RepoPath>> {
    let ledger = store.read()?;
    let candidates = candidates(repo, &ledger, base)?;
    let paths = files_meant(repo, arguments, &candidates)?;
    let (mut waivers, now) = (Vec::new(), Timestamp::now());
    let mut allows = HashMap::new();
    for (base, change) in paths.iter().flat_map(|path| changes_of(path, &candidates)) {
        if !allows.contains_key(base) {
            allows.insert(base, Settings::committed(repo, Some(base))?.policy().allow_waive);
        }
        if !allows[base] {
            return Err(refuse(
                format!(
                    "waivers are forbidden here: `allow_waive` is false, or the base's {SETTINGS_FILE} is invalid"
                ),
                "review the change, perhaps with another --reviewer",
            ));
        }
        waivers.push(FileResult::new(change, "", FileStatus::Waived(why.to_owned()), now));
    }
    store.add_passes(&waivers)?;
    store.update(|ledger, _| {
        waivers.iter().for_each(|waiver| ledger.take_waiver(waiver));
        Ok(())
    })?;
    Ok(waivers.into_iter().map(|waiver| waiver.change.path).collect())
}

/// The files that the arguments mean. An argument is first tried as the name of a changed file, and
/// otherwise it is a pathspec.
fn files_meant(
    repo: &Repo,
    arguments: &[String],
    candidates: &[Candidate],
) -> Result<BTreeSet<RepoPath>> {
    let mut files = BTreeSet::new();
    let (mut including, mut excluding) = (Vec::new(), Vec::new());
    for argument in arguments {
        match file_named(repo, argument, candidates) {
            Some(file) => drop(files.insert(file)),
            None if is_exclusion(argument) => excluding.push(argument.clone()),
            None => including.push(argument.clone()),
        }
    }
    // To git, `:!docs` by itself means all other files. It may mean that only if there is no other
    // argument, or `a.py :!docs` would waive nearly everything.
    if files.is_empty() && including.is_empty() {
        return matching(repo, excluding, candidates);
    }
    for spec in including {
        files.extend(matching(repo, [vec![spec], excluding.clone()].concat(), candidates)?);
    }
    Ok(files)
}

/// The changed file with this name. The name is taken as relative to the current directory, or else
/// to the repository's root, which is how results print it.
fn file_named(repo: &Repo, name: &str, candidates: &[Candidate]) -> Option<RepoPath> {
    let from_here = std::path::absolute(name)
        .ok()
        .and_then(|path| RepoPath::inside(path.strip_prefix(&repo.root).ok()?));
    let mut meanings = from_here.into_iter().chain([RepoPath::from_written(name)]);
    meanings.find(|path| candidates.iter().any(|candidate| candidate.changes.contains_key(path)))
}

/// Whether the pathspec excludes files, as `:!docs`, `:/^docs` and `:(top,exclude)docs` do.
fn is_exclusion(spec: &str) -> bool {
    let Some(magic) = spec.strip_prefix(':') else { return false };
    match magic.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
        Some((words, _)) => words.split(',').any(|word| word == "exclude"),
        None => magic.trim_start_matches('/').starts_with(['!', '^']),
    }
}

/// The files that the pathspecs match in the first candidate in which they match any. So if
/// something is staged, `.` means the staged files and not the whole branch.
fn matching(
    repo: &Repo,
    specs: Vec<String>,
    candidates: &[Candidate],
) -> Result<BTreeSet<RepoPath>> {
    let paths = Paths { directory: repo.current_directory(), specs };
    for Candidate { base, tree, changes } in candidates {
        let matched = repo.changes(base, tree, &paths)?.into_iter().map(|change| change.path);
        let files = BTreeSet::from_iter(matched.filter(|path| changes.contains_key(path)));
        if !files.is_empty() {
            return Ok(files);
        }
    }
    Err(refuse(
        format!("{} is not a changed file, and matches none", paths.specs.join(" ")),
        "`rubber-duck gate` lists the files that need a review",
    ))
}

/// The file's change in the first candidate that has it, and in every other candidate that ends at
/// the same version of the file. Each comes with its base. One `resolve` then serves the commit,
/// the branch and the latest review.
fn changes_of<'c>(path: &RepoPath, candidates: &'c [Candidate]) -> Vec<(&'c Oid, &'c FileChange)> {
    let mut found: Vec<(&Oid, &FileChange)> = Vec::new();
    for Candidate { base, changes, .. } in candidates {
        found.extend(changes.get(path).into_iter().flatten().map(|change| (base, change)));
    }
    let first = found.first().map(|(_, change)| change.outcome());
    found.retain(|(_, change)| Some(change.outcome()) == first);
    found
}

/// The changes that the user may mean, the most likely first. With `base`, that is only the
/// branch's change since it. Otherwise they are the staged change, the latest review's change
/// unless that is stale, and, if nothing is staged, the branch and the work tree.
fn candidates(repo: &Repo, ledger: &BranchLedger, base: Option<&str>) -> Result<Vec<Candidate>> {
    let of = |selection: &Selection| -> Result<Candidate> {
        let target = repo.target(selection, Paths::default())?;
        let changes = repo.changes_with_renames(target.base.as_str(), Some(&target.tree))?;
        Ok(Candidate::new(target.base, target.tree, changes))
    };
    if let Some(base) = base {
        return Ok(vec![of(&Selection::Base(Base::named(base)))?]);
    }
    let mut candidates = vec![of(&Selection::Staged)?];
    if !repo.has_staged_work()? {
        if let Some(base) = default_base::of_branch(repo, ledger.branch.base.as_deref())? {
            candidates.extend(of(&Selection::Base(base)).ok());
        }
        candidates.push(of(&Selection::Worktree)?);
    }
    if let Some(run) = &ledger.run
        && !repo.is_stale(&run.target)?
    {
        let (base, tree) = (run.target.base.clone(), run.target.tree.clone());
        candidates.insert(1, Candidate::new(base, tree, run.files().cloned()));
    }
    Ok(candidates)
}
