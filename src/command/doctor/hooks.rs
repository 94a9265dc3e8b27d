//! What `doctor` says of each hook.

use serde::Serialize;

use super::Problem;
use crate::command::install::survey::survey;
use crate::domain::hooks::HookEvent;
use crate::git::Repo;

#[derive(Serialize)]
pub struct HookHealth {
    pub event: HookEvent,
    /// Whether git, started from this shell, would run the gate.
    pub live: bool,
    /// The file, or the key of git's config, that names the gate.
    pub through: Option<String>,
    pub problems: Vec<Problem>,
}

pub fn hooks(repo: &Repo) -> [HookHealth; 2] {
    [HookEvent::PreCommit, HookEvent::PrePush].map(|event| hook(repo, event))
}

fn hook(repo: &Repo, event: HookEvent) -> HookHealth {
    let wire =
        survey(repo, event).and_then(|setup| setup.best_wire().ok_or_else(|| setup.absence()));
    let (through, faults) = match wire {
        Ok(wire) => (Some(wire.through), [wire.fault, wire.off_here]),
        Err(failure) => (None, [Some(failure), None]),
    };
    let problems: Vec<Problem> = faults.into_iter().flatten().map(Problem::from).collect();
    HookHealth { event, live: problems.is_empty(), through, problems }
}
