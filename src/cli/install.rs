//! `install` and `uninstall`.

use std::fmt::Display;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::exit::Exit;
use super::output;
use crate::command::install::hook::{self, HookOutcome, HookRemoval};
use crate::command::install::skill;
use crate::domain::error::{Result, misuse};
use crate::domain::hooks::HookEvent;
use crate::domain::text;
use crate::git::Repo;

#[derive(Args)]
pub struct InstallArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// Write git's own hook, where the project's hook manager is not set up
    #[arg(long)]
    direct: bool,
}

/// What is installed or removed, and where.
#[derive(Args)]
pub struct PlaceArgs {
    #[arg(value_enum)]
    what: Installable,
    /// The hook gates pushes instead of commits
    #[arg(long)]
    pre_push: bool,
    /// The skills go into this repository
    #[arg(long)]
    project: bool,
    /// The skills go into your home directory (the default)
    #[arg(long, conflicts_with = "project")]
    user: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Installable {
    /// A git hook that runs `gate`
    Hook,
    /// Instructions for coding agents
    Skill,
}

impl PlaceArgs {
    fn event(&self) -> Result<HookEvent> {
        if self.user {
            return Err(misuse("the hook belongs to a repository; leave --user out"));
        }
        Ok(if self.pre_push { HookEvent::PrePush } else { HookEvent::PreCommit })
    }

    /// The project that the skill is for, if it is not for the user.
    fn skill_root(&self) -> Result<Option<PathBuf>> {
        if self.pre_push {
            return Err(misuse("--pre-push chooses a hook; leave it out for the skill"));
        }
        self.project.then(|| Ok(Repo::current()?.root)).transpose()
    }
}

pub fn install(InstallArgs { place: args, direct }: &InstallArgs) -> Result<Exit> {
    match args.what {
        Installable::Hook => install_hook(args.event()?, *direct),
        Installable::Skill if *direct => {
            Err(misuse("--direct is for a hook; leave it out for the skill"))
        }
        Installable::Skill => {
            let paths = skill::install(args.skill_root()?.as_deref())?;
            output::print(&listing("Installed", paths.iter().map(|path| path.display())))?;
            Ok(Exit::Done)
        }
    }
}

fn install_hook(event: HookEvent, is_direct: bool) -> Result<Exit> {
    match hook::install(&Repo::current()?, event, is_direct)? {
        HookOutcome::InPlace { place, is_new, notes } => {
            notes.iter().for_each(|note| output::note(&format!("note: {note}")));
            let verb = if is_new { "Installed" } else { "The gate is already named in" };
            output::print(&listing(verb, [place]))?;
            Ok(Exit::Done)
        }
        HookOutcome::ByHand { refusal, lines } => {
            let exit = output::report(&refusal);
            output::print(&format!("{}\n", lines.trim_end()))?;
            Ok(exit)
        }
    }
}

pub fn uninstall(args: &PlaceArgs) -> Result<Exit> {
    let (removed, refusal) = match args.what {
        Installable::Hook => {
            let event = args.event()?;
            let HookRemoval { removed, refusal } = hook::uninstall(&Repo::current()?, event)?;
            (listing("Removed", removed), refusal)
        }
        Installable::Skill => {
            let paths = skill::uninstall(args.skill_root()?.as_deref())?;
            (listing("Removed", paths.iter().map(|path| path.display())), None)
        }
    };
    let was_absent = removed.is_empty() && refusal.is_none();
    output::print(if was_absent { "It was not installed.\n" } else { &removed })?;
    refusal.map_or(Ok(Exit::Done), Err)
}

fn listing(verb: &str, places: impl IntoIterator<Item = impl Display>) -> String {
    let lines: String = places.into_iter().map(|place| format!("{verb} {place}\n")).collect();
    text::printable(&lines)
}
