//! `install` and `uninstall`.

use clap::{Args, ValueEnum};

use super::exit::Exit;
use super::output;
use crate::command::install::{self, InstalledFile};
use crate::domain::error::{Result, misuse};
use crate::git::Repo;

#[derive(Args)]
pub struct InstallArgs {
    #[arg(value_enum)]
    what: Installable,
    /// The skill goes into this repository
    #[arg(long)]
    project: bool,
    /// The skill goes into your home directory (the default)
    #[arg(long, conflicts_with = "project")]
    user: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Installable {
    /// A pre-commit hook that runs `gate`
    Hook,
    /// Instructions for claude, codex and copilot
    Skill,
}

fn items(args: &InstallArgs) -> Result<Vec<InstalledFile>> {
    match args.what {
        Installable::Hook if args.user => {
            Err(misuse("the hook belongs to a repository; leave --user out"))
        }
        Installable::Hook => install::hook(&Repo::current()?),
        Installable::Skill if args.project => install::skill(Some(&Repo::current()?.root)),
        Installable::Skill => install::skill(None),
    }
}

pub fn install(args: &InstallArgs) -> Result<Exit> {
    let items = items(args)?;
    install::install(&items)?;
    if matches!(args.what, Installable::Hook) && Repo::current()?.shares_hooks()? {
        output::note(
            "note: core.hooksPath is set globally, so this hook gates your other repositories too",
        );
    }
    output::print(
        &items
            .iter()
            .map(|item| format!("Installed {}\n", item.path.display()))
            .collect::<String>(),
    )?;
    Ok(Exit::Done)
}

pub fn uninstall(args: &InstallArgs) -> Result<Exit> {
    let items = items(args)?;
    let removed: String = install::uninstall(&items)?
        .iter()
        .map(|path| format!("Removed {}\n", path.display()))
        .collect();
    output::print(if removed.is_empty() { "It was not installed.\n" } else { &removed })?;
    Ok(Exit::Done)
}
