//! `status` and `cancel`, and printing a report.

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use nix::sys::signal::{SIGTERM, kill};

use crate::base::error::{Failure, Result};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::cli::run_options::seconds;
use crate::config::settings::Settings;
use crate::git::Repo;
use crate::ledger::store::Store;
use crate::report::Report;
use crate::report::formats::{self, Format, Screen, terminal};
use crate::review::status;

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
    pub format: Option<Format>,
}

pub fn status(args: &StatusArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = Store::of(&repo)?;
    if args.wait {
        store.wait(Duration::from_secs(args.timeout));
    }
    let report = status::status(&repo, &store.of_latest_review()?)?;
    print(&repo, &report, format(&repo, &report, args.format))
}

/// The format that the flag names, or else the settings of the reviewed change.
pub fn format(repo: &Repo, report: &Report, flag: Option<Format>) -> Format {
    let configured = || {
        let target = report.target.as_ref()?;
        Settings::load(repo, &target.trusted, &target.tree).ok()?.format
    };
    flag.or_else(configured).unwrap_or_default()
}

pub fn screen(repo: &Repo) -> Screen {
    Screen {
        width: output::width_of(std::io::stdout()),
        is_terminal: std::io::stdout().is_terminal(),
        root: repo.root.clone(),
        directory: repo.current_directory(),
    }
}

pub fn print(repo: &Repo, report: &Report, format: Format) -> Result<Exit> {
    // No line at all must not look like a clean review.
    if format == Format::Line {
        report.failure.iter().for_each(|failure| output::note(&failure.to_string()));
        terminal::standing(report).lines().for_each(output::note);
    }
    // The report has one line for each finding, so the job's log gets the rest.
    if format == Format::Gitlab {
        let plain = Screen { width: None, is_terminal: false, ..screen(repo) };
        let page = terminal::report(report, &plain);
        anstream::adapter::strip_str(&page).to_string().lines().for_each(output::note);
    }
    if let Err(error) = output::print(&formats::report(report, format, &screen(repo))?) {
        output::note(&format!("error: {error}; `rubber-duck status` prints the result again"));
        return Ok(Exit::Failed(error.during_review().kind));
    }
    Ok(Exit::Review(report.state))
}

pub fn cancel() -> Result<Exit> {
    let repo = Repo::current()?;
    let store = Store::of(&repo)?;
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
    // A bare `review` would not go on with a plan, an audit, a range or a focus.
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
