//! What stays with each branch, through renames, and what a new branch inherits.

use rusqlite::{Connection, params};

use super::database::{execute, select};
use crate::base::error::Result;
use crate::change::track::Track;
use crate::git::Repo;
use crate::git::reflog::{BranchOrigin, ReflogEntry};
use crate::ledger::BranchState;

/// How many branches, each made from the next, hand decisions down.
const MOST_GENERATIONS: usize = 20;

pub fn stored(database: &Connection, name: &str) -> Result<Option<BranchState>> {
    Ok(select(database, "SELECT json FROM branches WHERE name = ?", [name])?.pop())
}

/// The branch's state, under this name or a former one, or else a new one with the decisions of
/// the branch from which it was made.
fn find(
    database: &Connection,
    repo: &Repo,
    name: &str,
    origin: &BranchOrigin,
) -> Result<BranchState> {
    let state = match own(database, name, &Track::default(), origin)? {
        Some(state) => state,
        None => BranchState {
            decided: inherited(database, repo, name, origin)?,
            ..BranchState::default()
        },
    };
    let birth = origin.birth.as_ref().map(ReflogEntry::id).or(state.birth.clone());
    Ok(BranchState { name: name.to_owned(), birth, ..state })
}

/// As `find`, on any track. The user's decisions are the branch's, so each track has those of the main one.
pub fn find_on(
    database: &Connection,
    repo: &Repo,
    name: &str,
    track: &Track,
    origin: &BranchOrigin,
) -> Result<BranchState> {
    let main = find(database, repo, name, origin)?;
    if track.is_main() {
        return Ok(main);
    }
    let state = own(database, name, track, origin)?.unwrap_or_default();
    let BranchState { name, birth, decided, .. } = main;
    Ok(BranchState { name, birth, decided, track: track.clone(), ..state })
}

fn own(
    database: &Connection,
    name: &str,
    track: &Track,
    origin: &BranchOrigin,
) -> Result<Option<BranchState>> {
    let birth = origin.birth.as_ref().map(ReflogEntry::id);
    for name in [name].into_iter().chain(origin.former_names.iter().map(String::as_str)) {
        if let Some(state) = stored(database, &track.key(name))?
            && (state.birth == birth || state.birth.is_none() || birth.is_none())
        {
            return Ok(Some(state));
        }
    }
    Ok(None)
}

fn inherited(
    database: &Connection,
    repo: &Repo,
    name: &str,
    origin: &BranchOrigin,
) -> Result<Vec<String>> {
    if select::<BranchState>(database, "SELECT json FROM branches WHERE has_decisions LIMIT 1", [])?
        .is_empty()
    {
        return Ok(Vec::new());
    }
    let mut parent = repo.parent_of(name, origin)?;
    for _ in 0..MOST_GENERATIONS {
        let Some(name) = parent else { break };
        let origin = repo.origin_of(&name)?;
        if let Some(state) = own(database, &name, &Track::default(), &origin)? {
            return Ok(state.decided);
        }
        parent = repo.parent_of(&name, &origin)?;
    }
    Ok(Vec::new())
}

/// Stores what each branch has inherited so far, before its parent's decisions change.
pub fn hand_down_decisions(database: &Connection, repo: &Repo) -> Result<()> {
    for name in repo.branches()? {
        if stored(database, &name)?.is_none() {
            save(database, &find(database, repo, &name, &repo.origin_of(&name)?)?)?;
        }
    }
    Ok(())
}

pub fn save(database: &Connection, branch: &BranchState) -> Result<()> {
    let values = params![
        branch.track.key(&branch.name),
        branch.run,
        !branch.decided.is_empty(),
        serde_json::to_string(branch)?
    ];
    execute(database, "REPLACE INTO branches VALUES (?, ?, ?, ?)", values)
}

pub fn remove(database: &Connection, names: &[String], track: &Track) -> Result<()> {
    names.iter().try_for_each(|name| {
        execute(database, "DELETE FROM branches WHERE name = ?", [track.key(name)])
    })
}
