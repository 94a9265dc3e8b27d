//! `status`, which prints the result of the latest review again, and `cancel`, which ends a running
//! review. Neither calls a model.

use std::time::Duration;

use clap::Args;
use nix::sys::signal::{SIGTERM, kill};

use crate::base::error::{Failure, Result};
use crate::cli::arguments::seconds;
use crate::cli::exit::Exit;
use crate::cli::output::{self, print_report, report_format};
use crate::config::settings::Format;
use crate::git::Repo;
use crate::ledger::store::LedgerStore;
use crate::review::status;

/// How long `cancel` waits. It is enough for every reviewer to be sent TERM, and then KILL.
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
    pub format: Option<Format>,
}

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = LedgerStore::of(&repo)?;
    if args.wait {
        store.wait(Duration::from_secs(args.timeout));
    }
    let report = status::status(&repo, &store.of_latest_review()?)?;
    print_report(&repo, &report, report_format(&repo, &report, args.format))
}

pub fn cancel() -> Result<Exit> {
    let repo = Repo::current()?;
    let store = LedgerStore::of(&repo)?;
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
    let ledger = store.of_latest_review()?.read()?;
    let more_rounds = ledger.flag_for_another_round();
    // A plain `review` would not continue a plan, an audit, a range or a focused review, so those
    // need their flags again.
    let next = match ledger.run.map(|run| run.target) {
        Some(target) if target.subject.is_some() || target.focus.is_some() => {
            let flags = target.base_flag() + &more_rounds;
            target.review_command(false, &flags, &repo.current_directory())
        }
        _ => format!("rubber-duck review{more_rounds}"),
    };
    output::print(&format!("Cancelled. Finished sections are kept.\nNext: {next}\n"))?;
    Ok(Exit::Done)
}
