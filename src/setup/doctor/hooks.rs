//! What `doctor` says of each hook.

use jiff::Timestamp;
use serde::Serialize;

use super::Problem;
use crate::base::error::Failure;
use crate::git::Repo;
use crate::hooks::survey::{stale_binary, survey};
use crate::hooks::{HookEvent, last_run};

#[derive(Serialize)]
pub struct HookHealth {
    pub event: HookEvent,
    /// Whether git, started from this shell, gets to a place that names the gate.
    pub live: bool,
    /// The file, or the key of git's config, that names the gate.
    pub through: Option<String>,
    /// Whether `install hook` wrote that place. Of any other, only `last_ran` shows that it works.
    pub ours: bool,
    /// When the gate last ran as this hook, in any worktree.
    pub last_ran: Option<Timestamp>,
    pub problems: Vec<Problem>,
}

pub fn hooks(repo: &Repo) -> [HookHealth; 2] {
    HookEvent::ALL.map(|event| hook(repo, event))
}

fn hook(repo: &Repo, event: HookEvent) -> HookHealth {
    let last_ran = last_run::read(repo, event);
    let absent = |failure: Failure| HookHealth {
        event,
        live: false,
        through: None,
        ours: false,
        last_ran,
        problems: vec![failure.into()],
    };
    let setup = match survey(repo, event) {
        Ok(setup) => setup,
        Err(failure) => return absent(failure),
    };
    let Some(wire) = setup.best_wire() else { return absent(setup.absence()) };
    let live = wire.fault.is_none() && wire.off_here.is_none();
    let faults =
        [wire.fault, wire.off_here, wire.blind_spot, stale_binary(&setup)].into_iter().flatten();
    HookHealth {
        event,
        live,
        through: Some(wire.through),
        ours: wire.is_ours,
        last_ran,
        problems: faults.map(Problem::from).collect(),
    }
}
