//! The launcher: `rubber-duck codex`, `rubber-duck claude` and so on, and `prepare`.
//!
//! These commands run the user's own prompt through one CLI, read-only, and store nothing in the
//! ledger. They replace the script run-review.mts, so they keep the flags and the messages that its
//! callers depend on. `docs/details/launcher.md` describes them.
//!
//! This file has the flags and the output, and `launch.rs` does the work.

mod launch;

use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};

use crate::base::error::{FailureKind, Result, misuse, refuse};
use crate::cli::arguments::{RunOptions, seconds};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::reviewer::caller;
use crate::reviewer::registry::Reviewer;
use crate::run::capture::Capture;
use crate::run::job::Started;
use crate::run::scratch::cleanup::purge;

const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;

#[derive(Args)]
struct LaunchArgs {
    /// The prompt file; with --extract, a launch's output file
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Return at once, with the output file and the pid to kill
    #[arg(long)]
    background: bool,
    /// Accepted for run-review.mts's callers; the prompt always goes by stdin
    #[arg(long, hide_short_help = true)]
    stdin_prompt: bool,
    /// Print the report of a background launch
    #[arg(long, conflicts_with_all = ["background", "stdin_prompt", "RunOptions"])]
    extract: bool,
    /// With --extract: wait until the review has ended
    #[arg(long)]
    wait: bool,
    /// With --wait: the seconds to wait [default: 3600]
    #[arg(long, value_name = "S", num_args = 0..=1, default_missing_value = "", allow_negative_numbers = true)]
    timeout: Option<String>,
    #[command(flatten)]
    run: RunOptions,
}

/// One subcommand for each CLI in the registry of reviewers. clap's traits are implemented by hand,
/// since the names of the subcommands come from that registry.
pub struct LaunchCommand {
    reviewer: Reviewer,
    args: LaunchArgs,
}

impl Subcommand for LaunchCommand {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(Reviewer::clis().map(subcommand))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        Reviewer::clis().any(|reviewer| reviewer.name() == name)
    }
}

impl FromArgMatches for LaunchCommand {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        if let Some((name, arguments)) = matches.subcommand()
            && let Some(reviewer) = Reviewer::named(name)
        {
            return Ok(Self { reviewer, args: LaunchArgs::from_arg_matches(arguments)? });
        }
        Err(clap::Error::new(ErrorKind::InvalidSubcommand))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

fn subcommand(reviewer: Reviewer) -> Command {
    let examples = format!(
        "Examples:\n  rubber-duck {reviewer} prompt.md\n  rubber-duck {reviewer} prompt.md --background\n  \
         rubber-duck {reviewer} --extract --wait <output-file> --timeout 100\n\n\
         Exit codes: 0 report printed or launch started, 1 no review, 2 usage"
    );
    LaunchArgs::augment_args(Command::new(reviewer.name()))
        .about(format!("Run your own prompt through {reviewer}, read-only"))
        .after_help(examples)
}

/// `prepare`: prints a private path at which the user can write a prompt.
pub fn prepare(sections: &[String]) -> Result<Exit> {
    let [section] = sections else {
        return Err(refuse(
            "prepare takes exactly one <section>",
            "name the prompt, as in `rubber-duck prepare api`",
        ));
    };
    let path = launch::new_prompt_path(section)?;
    purge().iter().for_each(|problem| output::note(problem));
    output::print(&format!("{}\n", path.display()))?;
    Ok(Exit::Done)
}

/// Runs a launch or an extraction. Every failure except one of the set-up is reported in the line
/// `review FAILED - relaunch (...)`, which callers match.
pub fn run(LaunchCommand { reviewer, args }: LaunchCommand) -> Result<Exit> {
    let mut capture_file = None;
    match dispatch(reviewer, args, &mut capture_file) {
        Ok(()) => Ok(Exit::Done),
        Err(failure) if failure.kind == FailureKind::SetUp => Err(failure),
        Err(failure) => {
            let capture_file = capture_file
                .filter(|file| file.exists())
                .map(|file| format!("; output kept at {}", file.display()));
            output::note(&format!(
                "review FAILED - relaunch ({}{})",
                failure.reason,
                capture_file.unwrap_or_default()
            ));
            output::note_hint(&failure);
            Ok(Exit::Failed(failure.during_review().kind))
        }
    }
}

/// Does what the flags ask. It sets `capture_file` as soon as there is one, so that a later failure
/// can say where the reviewer's output is.
fn dispatch(
    reviewer: Reviewer,
    args: LaunchArgs,
    capture_file: &mut Option<PathBuf>,
) -> Result<()> {
    let timeout = match (&args.timeout, args.extract, args.wait) {
        (_, false, true) => return Err(misuse("--wait applies only to --extract")),
        (Some(_), _, false) => return Err(misuse("--timeout applies only to --extract --wait")),
        (Some(text), ..) => seconds(text)
            .map_err(|_| misuse("--timeout requires a whole number of seconds, at least 1"))?,
        (None, ..) => DEFAULT_TIMEOUT_SECONDS,
    };
    let capture = match args.files.as_slice() {
        [file] if args.extract => Capture { reviewer, file: file.clone(), is_foreground: false },
        [file] if args.background => {
            caller::check_background()?.inspect(|note| output::note(note));
            let started = launch::in_background(reviewer, file, args.run.options()?)?;
            return announce(started);
        }
        [file] => launch::in_foreground(reviewer, file, args.run.options()?)?,
        _ if args.extract => return Err(misuse("--extract takes exactly one <output-file>")),
        _ => return Err(misuse("expected exactly one <prompt-file>")),
    };
    *capture_file = Some(capture.file.clone());
    if args.wait {
        launch::wait(&capture, Duration::from_secs(timeout))?;
    }
    output::print_json(&launch::extract(&capture)?)
}

/// Prints a background launch's file and pid. If that fails, the launch is cancelled, since nobody
/// could collect its result.
fn announce(started: Started) -> Result<()> {
    let file = started.capture.file.display();
    let printed = output::print(&format!("output-file: {file}\npid: {}\n", started.pid()));
    if printed.is_err() {
        started.cancel();
    }
    printed
}
