//! `install` and `uninstall`, for the git hooks and for the agents' skills. `hooks/install.rs` and
//! `setup/skill.rs` do the work.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::base::error::{Result, misuse};
use crate::cli::exit::Exit;
use crate::cli::output::{self, listing, report_all};
use crate::git::Repo;
use crate::hooks::HookEvent;
use crate::hooks::install::{self, HookInstallation, HookRemoval};
use crate::setup::skill;

#[derive(Args)]
pub struct InstallArgs {
    #[command(flatten)]
    place: PlaceArgs,
    /// Write git's own hooks, if the project has a hook manager that you do not use
    #[arg(long)]
    direct: bool,
}

/// What is installed or removed, and where.
#[derive(Args)]
pub struct PlaceArgs {
    #[arg(value_enum)]
    what: Installable,
    /// With `hook`: only the pre-push hook, not the pre-commit hook
    #[arg(long)]
    pre_push: bool,
    /// With `skill`: the skills in this repository
    #[arg(long)]
    project: bool,
    /// With `skill`: the skills in your home directory (the default)
    #[arg(long, conflicts_with = "project")]
    user: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Installable {
    /// The git hooks that run `gate` on each commit and push
    Hook,
    /// Instructions for coding agents
    Skill,
}

impl PlaceArgs {
    /// The hooks that the flags choose.
    fn events(&self) -> Result<&'static [HookEvent]> {
        if self.user {
            return Err(misuse("the hook belongs to a repository; leave --user out"));
        }
        Ok(if self.pre_push { &[HookEvent::PrePush] } else { &HookEvent::ALL })
    }

    /// The project's root with `--project`, or `None` for the user's own skills.
    fn skill_root(&self) -> Result<Option<PathBuf>> {
        if self.pre_push {
            return Err(misuse("--pre-push chooses a hook; leave it out for the skill"));
        }
        self.project.then(|| Ok(Repo::current()?.root)).transpose()
    }
}

pub fn install(InstallArgs { place: args, direct }: &InstallArgs) -> Result<Exit> {
    match args.what {
        Installable::Hook => install_hooks(args.events()?, *direct),
        Installable::Skill if *direct => {
            Err(misuse("--direct is for a hook; leave it out for the skill"))
        }
        Installable::Skill => {
            let files = skill::install(args.skill_root()?.as_deref())?;
            output::print(&listing("Installed", files.iter().map(|file| &file.place)))?;
            Ok(Exit::Done)
        }
    }
}

fn install_hooks(events: &[HookEvent], is_direct: bool) -> Result<Exit> {
    let HookInstallation { installed, found, notes, refusals, block } =
        install::install(&Repo::current()?, events, is_direct)?;
    let done = listing("Installed", installed.iter().map(|hook| &hook.place))
        + &listing("The gate already appears in", found);
    if block.is_empty() {
        output::print(&done)?;
    } else {
        // The user has to add `block` to a file by hand. Stdout gets nothing else, so that
        // `>> FILE` works.
        done.lines().for_each(output::note);
    }
    notes.iter().for_each(|note| output::prose_note(&format!("note: {note}")));
    let exit = report_all(&refusals);
    output::print(&block)?;
    Ok(exit)
}

pub fn uninstall(args: &PlaceArgs) -> Result<Exit> {
    let (removed, refusals) = match args.what {
        Installable::Hook => {
            let events = args.events()?;
            let HookRemoval { removed, refusals } = install::uninstall(&Repo::current()?, events)?;
            (listing("Removed", removed), refusals)
        }
        Installable::Skill => {
            let paths = skill::uninstall(args.skill_root()?.as_deref())?;
            (listing("Removed", paths.iter().map(|path| path.display())), Vec::new())
        }
    };
    let was_absent = removed.is_empty() && refusals.is_empty();
    output::print(if was_absent { "It was not installed.\n" } else { &removed })?;
    Ok(report_all(&refusals))
}
