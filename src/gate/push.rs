//! `gate --pre-push`: checks each ref of a push, on the commits that no remote has yet.
//!
//! Those commits are checked as one change, with two additions:
//!
//! - Commits from before the clone's first `install hook` need no review, if they go to an empty
//!   remote. Otherwise the first push of an existing project would need a review of all of it.
//! - A file that the commits add and remove again needs passes too. If one commit adds `.env` and
//!   the next deletes it, the push's diff is empty, but anyone who fetches can read the file.
//!   The same goes for a version of a file with a secret that a later commit takes out.

use serde::Serialize;

use super::check;
use super::removed_again::add_files_removed_again;
use super::result::GateResult;
use crate::base::command_line::word;
use crate::base::error::{Result, refuse};
use crate::base::path::RepoPath;
use crate::base::text::count;
use crate::change::Oid;
use crate::git::Repo;
use crate::hooks::marks;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::matching::FindingMatcher;
use crate::ledger::store::LedgerStore;

/// The prefixes of refs that hold no code: rubber-duck's own refs, and git's notes.
const UNGATED: [&str; 2] = ["refs/rubber-duck/", "refs/notes/"];

/// One ref of a push.
pub struct PushedRef {
    /// The source of the push: what the user typed, or the ref that it names.
    pub local: String,
    /// The object that is pushed. `None` if the push deletes the ref.
    pub id: Option<Oid>,
    /// The name of the ref on the remote.
    pub remote: String,
    /// What that ref points to before the push. `None` if it is new.
    pub remote_id: Option<Oid>,
}

impl PushedRef {
    /// Parses a line that git gives its pre-push hook:
    /// `<local ref> <local id> <remote ref> <remote id>`. It is split from the right, since the
    /// first field may contain spaces.
    pub fn parse(line: &str) -> Result<Self> {
        match line.rsplitn(4, ' ').collect::<Vec<_>>()[..] {
            [remote_id, remote, id, local] if [id, remote_id].into_iter().all(is_id) => Ok(Self {
                local: local.to_owned(),
                id: Oid::parse(id),
                remote: remote.to_owned(),
                remote_id: Oid::parse(remote_id),
            }),
            _ => Err(refuse(
                format!("{line:?} is not a line that git gives a pre-push hook"),
                "to check a branch by hand, use `rubber-duck gate --base REF`",
            )),
        }
    }
}

/// The gate's result for one ref.
#[derive(Serialize)]
pub struct PushResult {
    #[serde(rename = "ref")]
    pub name: String,
    #[serde(flatten)]
    pub result: GateResult,
    /// How many of the ref's commits need no review, since the clone had them at its first
    /// `install hook`.
    #[serde(skip_serializing_if = "is_zero")]
    pub commits_before_install: usize,
    /// The uncovered files that the ref's commits add and remove again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed_again: Vec<RepoPath>,
    /// The commands that lead to an open gate.
    pub next: String,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// Whether the word is an object id, or the zeros that git writes for "none".
fn is_id(word: &str) -> bool {
    Oid::parse(word).is_some() || !word.is_empty() && word.bytes().all(|byte| byte == b'0')
}

/// Checks each ref that brings new commits. `address` is the remote's URL, if the hook has passed
/// it on.
pub fn gate(repo: &Repo, refs: &[PushedRef], address: Option<&str>) -> Result<Vec<PushResult>> {
    let gate_all = |old_tips: &[Oid]| -> Result<Vec<PushResult>> {
        refs.iter().filter_map(|pushed| gate_ref(repo, pushed, old_tips).transpose()).collect()
    };
    let may_be_first_push =
        refs.iter().all(|pushed| pushed.remote_id.is_none()) && !repo.has_remote_refs()?;
    let old_tips = if may_be_first_push { marks::tips_at_first_install(repo) } else { Vec::new() };
    if old_tips.is_empty() || refs.is_empty() {
        return gate_all(&[]);
    }
    let Some(doubt) = why_not_empty(repo, address)? else { return gate_all(&old_tips) };
    let mut results = gate_all(&[])?;
    for pushed in results.iter_mut().filter(|pushed| !pushed.result.uncovered.is_empty()) {
        pushed.result.notes.push(format!(
            "Commits from before the first `install hook` go unreviewed only to an empty remote. {doubt}"
        ));
    }
    Ok(results)
}

/// Says why the remote does not count as empty and what to do, or `None` if it is empty. A clone
/// that has never fetched knows nothing of the remote's branches, so the remote itself is asked.
fn why_not_empty(repo: &Repo, address: Option<&str>) -> Result<Option<&'static str>> {
    let Some(address) = address else {
        return Ok(Some(
            "The hook does not say which remote this is: run `rubber-duck install hook`, or in a hook of your own write `rubber-duck gate --pre-push \"$@\"`.",
        ));
    };
    match repo.remote_ref_names(address) {
        Ok(names) if names.iter().all(|name| holds_no_code(name)) => Ok(None),
        Ok(_) => Ok(Some("This one has commits: after `git fetch`, those need no review.")),
        Err(failure) if failure.is_cancelled() => Err(failure),
        Err(_) => Ok(Some(
            "This one did not answer `git ls-remote`, which cannot ask for a password here: use an SSH agent or a credential helper.",
        )),
    }
}

fn holds_no_code(remote_ref: &str) -> bool {
    UNGATED.iter().any(|prefix| remote_ref.starts_with(prefix))
}

/// Checks one ref, or returns `None` if it brings no new commits of code. `old_tips` and their
/// ancestors need no review.
fn gate_ref(repo: &Repo, pushed: &PushedRef, old_tips: &[Oid]) -> Result<Option<PushResult>> {
    let Some(id) = &pushed.id else { return Ok(None) };
    if holds_no_code(&pushed.remote) {
        return Ok(None);
    }
    let Some(tip) = repo.commit(id.as_str())? else { return Ok(None) };
    let Some(published) = repo.published_behind(&tip, pushed.remote_id.as_ref())? else {
        return Ok(None);
    };
    let old = if old_tips.is_empty() { Vec::new() } else { repo.latest_shared(&tip, old_tips)? };
    // The commits after these need a review.
    let starts = if old.is_empty() { &published } else { &old };
    // If the branch has merged published commits, the base is git's own merge of those. Only what
    // the user added to that merge needs a review.
    let base = match starts.split_first() {
        Some((first, others)) => repo.merge_unaided(first.clone(), others)?,
        None => repo.empty_tree()?,
    };
    let branch = if pushed.local == "HEAD" { repo.branch_name()? } else { pushed.local.clone() };
    let store = LedgerStore::of_branch(repo, branch.clone());
    let checked = CheckedChange::pushed(repo, &base, &tip)?;
    let mut result = check(&store, &checked)?;
    let mut next = Vec::from_iter(switch_command(repo, &branch, &tip)?);
    let mut commands = review_commands(repo, &tip, starts, &result.review_flags)?;
    let mut commits_before_install = 0;
    if !old.is_empty() {
        commits_before_install = repo.count_commits(&old)?;
        add_findings_of_all_commits(&mut result, &store, repo, &tip)?;
        // Only findings keep the gate shut. `review` may have no new commit to read, so suggest
        // `show`.
        if !result.pass && result.uncovered.is_empty() && !result.findings.is_empty() {
            let ids = Vec::from_iter(result.findings.iter().map(|finding| finding.id.as_str()));
            commands = vec![format!("rubber-duck show {}", ids.join(" "))];
        }
        result.notes.push(format!(
            "Not reviewed: {} from before the first `install hook`. A push to an empty remote may include those.",
            count(commits_before_install, "commit")
        ));
    }
    let removed_again = add_files_removed_again(&mut result, &store, checked, starts)?;
    if !removed_again.is_empty() {
        commands = vec![squash_command(starts)];
    }
    next.extend(commands);
    let (name, next) = (pushed.remote.clone(), next.join(" && "));
    Ok(Some(PushResult { name, result, commits_before_install, removed_again, next }))
}

/// Adds the findings of the whole history up to `tip`. A commit that needs no review may have had
/// one anyway, and its findings still count.
fn add_findings_of_all_commits(
    result: &mut GateResult,
    store: &LedgerStore,
    repo: &Repo,
    tip: &Oid,
) -> Result<()> {
    let checked = &CheckedChange::pushed(repo, &repo.empty_tree()?, tip)?;
    let mut whole = GateResult::default();
    result.pass &= !super::add_findings(
        &mut whole,
        checked,
        FindingMatcher { store, checked, wanted: &[] }.run()?,
    )?;
    for (listed, found) in [
        (&mut result.findings, whole.findings),
        (&mut result.follow_ups, whole.follow_ups),
        (&mut result.rejected, whole.rejected),
    ] {
        for finding in found {
            if !listed.iter().any(|other| other.id == finding.id) {
                listed.push(finding);
            }
        }
    }
    Ok(())
}

/// The command that gets the user to the pushed commit, or `None` if it is checked out here.
fn switch_command(repo: &Repo, branch: &str, tip: &Oid) -> Result<Option<String>> {
    if repo.commit("HEAD")?.as_ref() == Some(tip) {
        return Ok(None);
    }
    Ok(Some(match (branch.strip_prefix("refs/heads/"), repo.worktree_with(branch)?) {
        (_, Some(directory)) => format!("cd {}", word(directory)),
        (Some(name), _) => format!("git switch {}", word(name)),
        _ => format!("git switch --detach {}", tip.short()),
    }))
}

/// The commands that review the commits after `starts`. With no `starts`, the root commit needs a
/// review of its own, since it has no base.
fn review_commands(
    repo: &Repo,
    tip: &Oid,
    starts: &[Oid],
    review_flags: &str,
) -> Result<Vec<String>> {
    let review = |flag: &str, commit: &Oid| {
        format!("rubber-duck review {flag} {}{review_flags}", commit.short())
    };
    if let Some(base) = starts.last() {
        return Ok(vec![review("--base", base)]);
    }
    let root = repo.root_commit(tip)?;
    let mut commands = vec![review("--commit", &root)];
    commands.extend((root != *tip).then(|| review("--base", &root)));
    Ok(commands)
}

/// The command with which the user can squash the commits after `starts`. It is interactive, since
/// only the user knows which commits belong together. If the base branch was merged in, a plain
/// rebase would copy its commits, so that case gets `--rebase-merges`.
fn squash_command(starts: &[Oid]) -> String {
    match starts {
        [] => "git rebase -i --root".to_owned(),
        [start] => format!("git rebase -i {}", start.short()),
        [first, ..] => format!("git rebase -i --rebase-merges {}", first.short()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ID: &str = "0{40}|0{64}|[1-9a-f][0-9a-f]{39}|[1-9a-f][0-9a-f]{63}";

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn a_line_is_read_as_git_wrote_it_and_a_damaged_id_is_no_deletion(
            local in "[ -~]{1,30}", id in ID, remote in "refs/[!-~]{1,9}", remote_id in ID,
        ) {
            let pushed = PushedRef::parse(&format!("{local} {id} {remote} {remote_id}")).unwrap();
            prop_assert_eq!((&pushed.local, &pushed.remote), (&local, &remote));
            for (read, written) in [(pushed.id, &id), (pushed.remote_id, &remote_id)] {
                prop_assert_eq!(read.as_ref().map(Oid::as_str), (!written.starts_with('0')).then_some(&**written));
            }
            let damaged = format!("{local} {id}f {remote} {remote_id}");
            prop_assert!(PushedRef::parse(&damaged).is_err());
        }
    }
}
