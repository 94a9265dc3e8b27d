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
use crate::change::target::Target;
use crate::change::{FileChange, Oid, Paths};
use crate::config::default_base;
use crate::config::settings::Settings;
use crate::finding::Finding;
use crate::git::Repo;
use crate::git::refs::Base;
use crate::git::target::Selection;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::matching::FindingMatcher;
use crate::ledger::secrets::without_finding;
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, FileResult, FileStatus};
use crate::review::reviewed_change;

/// A change in which a file may be waived.
struct Candidate {
    target: Target,
    /// The changed files by path. A rename is listed under both of its paths.
    changes: HashMap<RepoPath, Vec<FileChange>>,
}

impl Candidate {
    fn new(target: Target, files: impl IntoIterator<Item = FileChange>) -> Self {
        let mut changes: HashMap<_, Vec<_>> = HashMap::new();
        for file in files {
            for path in BTreeSet::from(file.paths()) {
                changes.entry(path.clone()).or_default().push(file.clone());
            }
        }
        Self { target, changes }
    }
}

/// What `waive` has done.
pub struct Waived {
    pub files: BTreeSet<RepoPath>,
    /// The findings that it has raised about secrets in those files.
    pub findings: Vec<Finding>,
}

/// Waives the current change of each file that `arguments` name or match. If one argument is
/// refused, nothing is waived.
pub fn waive(
    repo: &Repo,
    store: &LedgerStore,
    arguments: &[String],
    base: Option<&str>,
    why: &str,
) -> Result<Waived> {
    let ledger = store.read()?;
    let candidates = candidates(repo, &ledger, base)?;
    let paths = files_meant(repo, arguments, &candidates)?;
    let (mut waivers, now) = (Vec::new(), Timestamp::now());
    let mut allows = HashMap::new();
    for (base, change) in paths.iter().flat_map(|path| changes_of(path, &candidates)) {
        if !allows.contains_key(base) {
            allows.insert(base, Settings::committed(repo, Some(base))?.gate_settings().allow_waive);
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
    // The findings come first, so that an error leaves no waiver without them.
    let mut findings = Vec::new();
    for candidate in &candidates {
        findings.extend(search_for_secrets(repo, store, candidate, &waivers)?);
    }
    store.add_passes(&waivers)?;
    store.update(|ledger, _| {
        waivers.iter().for_each(|waiver| ledger.take_waiver(waiver));
        Ok(())
    })?;
    Ok(Waived { files: waivers.into_iter().map(|waiver| waiver.change.path).collect(), findings })
}

/// Raises a finding for each secret that the candidate's waived files add, and closes those whose
/// secret is gone, as a review would. A waiver stands in for the reviewer, and the search for
/// secrets needs none.
fn search_for_secrets(
    repo: &Repo,
    store: &LedgerStore,
    Candidate { target, changes }: &Candidate,
    waivers: &[FileResult],
) -> Result<Vec<Finding>> {
    let waived = waivers.iter().map(|waiver| &waiver.change);
    let waived =
        waived.filter(|file| changes.get(&file.path).is_some_and(|own| own.contains(file)));
    let paths = BTreeSet::from_iter(waived.map(|file| &file.path));
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let checked = &CheckedChange::of_target(repo, target)?;
    let (matched, loaded) = FindingMatcher { store, checked, wanted: &[] }.for_review()?;
    let mut added = loaded.secrets.added.clone();
    added.retain(|secret| paths.contains(&secret.path));
    let secrets = without_finding(&added, &matched.findings);
    let removed = matched.findings.iter().filter(|finding| finding.awaits_removal_note());
    let removed = Vec::from_iter(removed.map(|finding| finding.number));
    if secrets.is_empty() && removed.is_empty() {
        return Ok(Vec::new());
    }
    let change = reviewed_change::new(repo, store, target, &matched, loaded)?;
    store.update_with(&removed, |ledger, now| {
        Ok(ledger.note_waived_secrets(&secrets, &removed, &change, now))
    })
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
    for Candidate { target: Target { base, tree, .. }, changes } in candidates {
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
    for Candidate { target: Target { base, .. }, changes } in candidates {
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
        Ok(Candidate::new(target, changes))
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
        && !repo.has_pruned(&run.target)
        && !repo.is_stale(&run.target)?
    {
        candidates.insert(1, Candidate::new(run.target.clone(), run.files().cloned()));
    }
    Ok(candidates)
}
