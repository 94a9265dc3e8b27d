//! `status` and `cancel`, and printing a report.

use std::time::Duration;

use clap::Args;
use nix::sys::signal::{SIGTERM, kill};

use super::exit::Exit;
use super::output;
use super::run_options::seconds;
use crate::command;
use crate::command::store::Store;
use crate::config::settings::Settings;
use crate::domain::error::{Failure, Result};
use crate::domain::render::{self, Format};
use crate::domain::report::Report;
use crate::git::Repo;

/// Time for every reviewer to be given TERM, and then KILL.
const CANCEL_WAIT: Duration = Duration::from_secs(20);

#[derive(Args)]
pub struct StatusArgs {
    /// Wait until the running review has ended
    #[arg(long)]
    wait: bool,
    /// With --wait: give up after this many seconds, with exit 5
    #[arg(long, value_name = "S", requires = "wait", value_parser = seconds, default_value = "3600")]
    timeout: u64,
    /// The output format [default: text]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = Store::of(&repo)?;
    if args.wait {
        store.wait(Duration::from_secs(args.timeout));
    }
    let report = command::status::status(&repo, &store)?;
    let configured = || {
        Settings::load(&repo, &report.target.as_ref()?.base, &report.target.as_ref()?.tree)
            .ok()?
            .format
    };
    print(&report, args.format.or_else(configured).unwrap_or_default())
}

pub fn print(report: &Report, format: Format) -> Result<Exit> {
    let width = output::width_of(std::io::stdout());
    if let Err(error) = output::print(&render::report(report, format, width)?) {
        output::note(&format!("error: {error}; `rubber-duck status` prints the result again"));
        return Ok(Exit::Failed(error.during_review().kind));
    }
    Ok(Exit::Review(report.state))
}

pub fn cancel() -> Result<Exit> {
    let store = Store::of(&Repo::current()?)?;
    let Some(pid) = store.runner() else {
        output::print("No review is running on this branch.\n")?;
        return Ok(Exit::Done);
    };
    let _ = kill(pid, SIGTERM);
    if !store.wait(CANCEL_WAIT) {
        return Err(Failure::system(format!(
            "the review (pid {pid}) is still running after {} s; end it with `kill -KILL {pid}`",
            CANCEL_WAIT.as_secs()
        )));
    }
    output::print("Cancelled. Finished sections are kept.\nNext: rubber-duck review\n")?;
    Ok(Exit::Done)
}
