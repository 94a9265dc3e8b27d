//! The gate for a push: each pushed ref, on the commits that no remote has.

use serde::Serialize;

use super::{GateResult, check};
use crate::command::gated::Gated;
use crate::command::store::Store;
use crate::domain::change::Oid;
use crate::domain::error::{Result, refuse};
use crate::git::Repo;

/// Refs that hold no code: our own, and git's notes.
const UNGATED: [&str; 2] = ["refs/rubber-duck/", "refs/notes/"];

/// One ref of a push.
pub struct PushedRef {
    /// What the user typed, or the ref that it names.
    pub local: String,
    /// `None` for a deletion.
    pub id: Option<Oid>,
    pub remote: String,
    /// What the remote has there now.
    pub remote_id: Option<Oid>,
}

#[derive(Serialize)]
pub struct PushResult {
    #[serde(rename = "ref")]
    pub name: String,
    #[serde(flatten)]
    pub result: GateResult,
    /// The commands that review what is pushed.
    pub next: String,
}

impl PushedRef {
    /// From a line that git gives its pre-push hook. The first word may hold spaces.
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

fn is_id(word: &str) -> bool {
    Oid::parse(word).is_some() || !word.is_empty() && word.bytes().all(|byte| byte == b'0')
}

/// `None` if the push brings no new commit.
pub fn gate(repo: &Repo, pushed: &PushedRef) -> Result<Option<PushResult>> {
    let Some(id) = &pushed.id else { return Ok(None) };
    if UNGATED.iter().any(|prefix| pushed.remote.starts_with(prefix)) {
        return Ok(None);
    }
    let Some(tip) = repo.commit(id.as_str())? else { return Ok(None) };
    let Some(published) = repo.published_behind(&tip, pushed.remote_id.as_ref())? else {
        return Ok(None);
    };
    let base = match published.split_first() {
        Some((first, others)) => repo.merge_unaided(first.clone(), others)?,
        None => repo.empty_tree()?,
    };
    let branch = if pushed.local == "HEAD" { repo.branch_name()? } else { pushed.local.clone() };
    let result =
        check(&Store::of_branch(repo, branch.clone()), &Gated::pushed(repo, &base, &tip)?)?;
    let next = review_commands(repo, &branch, &tip, &published, &result.more_rounds)?;
    Ok(Some(PushResult { name: pushed.remote.clone(), result, next }))
}

fn review_commands(
    repo: &Repo,
    branch: &str,
    tip: &Oid,
    published: &[Oid],
    more_rounds: &str,
) -> Result<String> {
    let mut commands = Vec::new();
    if repo.commit("HEAD")?.as_ref() != Some(tip) {
        commands.push(match (branch.strip_prefix("refs/heads/"), repo.worktree_with(branch)?) {
            (_, Some(directory)) => format!("cd {}", shlex::try_quote(&directory)?),
            (Some(name), _) => format!("git switch {}", shlex::try_quote(name)?),
            _ => format!("git switch --detach {}", tip.short()),
        });
    }
    match published.last() {
        Some(base) => {
            commands.push(format!("rubber-duck review --base {}{more_rounds}", base.short()))
        }
        None => {
            let root = repo.root_commit(tip)?;
            commands.push(format!("rubber-duck review --commit {}{more_rounds}", root.short()));
            if root != *tip {
                commands.push(format!("rubber-duck review --base {}{more_rounds}", root.short()));
            }
        }
    }
    Ok(commands.join(" && "))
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
