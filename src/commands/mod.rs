//! The entry point: parses the command line, runs one command, and turns its result into an exit
//! code.
//!
//! Each command has a file or a folder here with its flags and its output. No command imports
//! another. What they share is in `cli/`, or in a feature's own module such as `review/` or
//! `gate/`.
//!
//! To add a command, give it a variant of `Command`, an arm in `dispatch`, and a place in one of
//! the groups in `manual.rs`. The doc comments on clap's types are the text of `--help`.

mod ask;
mod doctor;
mod double_check;
mod gate;
mod guard;
mod init;
mod install;
mod launcher;
mod log;
mod manual;
mod receipt;
mod resolve;
mod review;
mod show;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::error::Result;
use crate::cli::exit::Exit;
use crate::cli::output::{self, TextOrJson};
use crate::cli::request;
use crate::config::settings::{Format, Settings};
use crate::git::Repo;
use crate::report::formats::annotations::without_commands;
use crate::reviewer::shims;
use crate::run::{monitor, scratch};
use crate::sandbox::proof;
use crate::sys::{self, interrupt};

/// A second opinion on a code change from another model
#[derive(Parser)]
#[command(name = "rubber-duck", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Have another model review a change.
    ///
    /// By default this reviews what is staged, or the whole branch if everything is committed. Fix
    /// or answer each finding, and review again. The review has converged when nothing is left to
    /// do. Each file then gets a pass, which is what `gate` checks for.
    #[command(
        after_help = "Example:\n  rubber-duck review main..feature --reviewer claude --context pr.md",
        after_long_help = "Examples:\n  rubber-duck review\n  rubber-duck review --base main --reviewer claude --context pr.md\n  rubber-duck review --worktree --dry-run src/\n  rubber-duck review main..origin/feature --focus \"only security\"\n  rubber-duck review --plan plan.md\n  rubber-duck review --audit src/billing"
    )]
    Review(Box<request::ReviewArgs>),
    /// Show the latest review, and whether it is up to date
    #[command(after_help = "Example:\n  rubber-duck status --wait --timeout 100")]
    Status(status::StatusArgs),
    /// Show a finding in full: its code, evidence, fix and history
    #[command(after_help = "Example:\n  rubber-duck show F3")]
    Show(show::ShowArgs),
    /// End the running review
    #[command(after_help = "Example:\n  rubber-duck cancel")]
    Cancel,
    /// Reject or defer findings, or let a file through unreviewed.
    ///
    /// A finding that you have fixed usually needs no `resolve`: stage the fix and review again.
    #[command(
        override_usage = "rubber-duck resolve [ID|PATH]... <one of the options>",
        after_help = "Example:\n  rubber-duck resolve F1 F4-F6 --reject \"the caller checks this\"",
        after_long_help = "Examples:\n  rubber-duck resolve F1 F4-F6 --reject \"the caller checks this\"\n  rubber-duck resolve --impact low --defer \"after the release\"\n  rubber-duck resolve data/big.csv --waive \"a fixture\""
    )]
    Resolve(resolve::ResolveArgs),
    /// Ask a reviewer about the code, a change or one finding
    #[command(
        override_usage = "rubber-duck ask [OPTIONS] [FINDING] <TEXT>",
        after_help = "Examples:\n  rubber-duck ask F3 \"Which caller passes an empty list?\"\n  rubber-duck ask --reviewer claude \"Can the old rows still be read?\"\n  rubber-duck ask \"Why does this test hang?\" --file /tmp/test.log"
    )]
    Ask(ask::AskArgs),
    /// Check that the change has passed review; calls no model.
    ///
    /// The gate is open (exit 0) if every changed file has passed review exactly as it is now, or
    /// is waived or excluded, and no finding holds the change up. Otherwise it is shut (exit 3).
    /// The git hooks run this command.
    #[command(
        after_help = "Examples:\n  rubber-duck gate\n  rubber-duck gate --base origin/main\n  rubber-duck gate --base origin/main --receipts"
    )]
    Gate(gate::GateArgs),
    /// Share a signed record of a review, or read one
    #[command(
        subcommand,
        after_help = "Examples:\n  rubber-duck receipt push\n  rubber-duck receipt show"
    )]
    Receipt(receipt::ReceiptCommand),
    /// List past reviews and their cost, or what is left open
    #[command(after_help = "Examples:\n  rubber-duck log --since 7d\n  rubber-duck log --deferred")]
    Log(log::LogArgs),
    /// Find a reviewer, and install the agent skills and git hooks
    #[command(
        after_help = "Examples:\n  rubber-duck init\n  rubber-duck init --team --key ~/.ssh/id_ed25519"
    )]
    Init(init::InitArgs),
    /// Install the git hooks, or the skills for coding agents
    #[command(
        after_help = "Examples:\n  rubber-duck install hook\n  rubber-duck install hook --pre-push\n  rubber-duck install skill --project"
    )]
    Install(install::InstallArgs),
    /// Remove the git hooks, or the skills for coding agents
    #[command(after_help = "Example:\n  rubber-duck uninstall hook")]
    Uninstall(install::PlaceArgs),
    /// Print the prompt that a reviewer would get
    #[command(
        after_help = "Example:\n  rubber-duck prompt > prompt.md && rubber-duck codex prompt.md"
    )]
    Prompt(request::ChangeArgs),
    /// Review a GitHub pull request again, fix it, and label it
    #[command(after_help = double_check::EXAMPLE, after_long_help = double_check::EXAMPLES)]
    DoubleCheck(double_check::DoubleCheckArgs),
    /// Check the set-up, and say how to fix each problem
    #[command(
        after_help = "Examples:\n  rubber-duck doctor --format json\n  rubber-duck doctor --live"
    )]
    Doctor {
        /// Test each reviewer on a small sample change; this calls its model
        #[arg(long)]
        live: bool,
        /// The output format
        #[arg(long, value_enum, default_value_t)]
        format: TextOrJson,
    },
    /// Print a private path at which to write a prompt
    #[command(after_help = "Example:\n  rubber-duck prepare api-gateway")]
    Prepare {
        /// A name for the prompt file
        #[arg(value_name = "SECTION")]
        sections: Vec<String>,
    },
    #[command(flatten)]
    Launch(launcher::LaunchCommand),
    /// Print a JSON schema
    #[command(after_help = "Example:\n  rubber-duck schema review")]
    Schema {
        #[arg(value_enum)]
        name: manual::Schema,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(rubber-duck completions bash)")]
    Completions {
        #[arg(value_enum)]
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  rubber-duck man > rubber-duck.1 && man ./rubber-duck.1")]
    Man,
    /// Exits 3 if the shell command that stdin describes would go around the gate
    #[command(hide = true)]
    Guard,
    /// Cleans up a finished review's directory, so that its result need not wait for that
    #[command(hide = true)]
    Sweep { directory: PathBuf },
    /// Tries, from inside a sandbox, what it must allow and what it must refuse
    #[command(hide = true, name = proof::COMMAND)]
    TryCanaries { directory: PathBuf, port: u16 },
    /// Runs and watches one call of a reviewer
    #[command(hide = true)]
    Monitor {
        #[arg(long)]
        capture: PathBuf,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    sys::use_built_in_name_services();
    interrupt::normalise_signals();
    let exit = parse().and_then(run).unwrap_or_else(|failure| output::report(&failure));
    ExitCode::from(exit.code())
}

/// The definition of the whole command line, from which the completions and the man page are made
/// too.
fn command_line() -> clap::Command {
    manual::with_groups(Cli::command())
}

/// Parses the arguments. For `--help`, `--version` or a usage error, it prints and exits the
/// process.
fn parse() -> Result<Command> {
    // `--reviewer` accepts the reviewers that the user's settings define, so those are loaded
    // first. An error can wait, since a command that needs the settings reports it itself.
    let defined = Settings::define_reviewers();
    match command_line().try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => Ok(cli.command),
        Err(error) => {
            // The value may be a reviewer whose definition is broken.
            if error.kind() == ErrorKind::InvalidValue {
                defined?;
            }
            // Clap quotes the argument that it refuses. In CI that may come from a pull request,
            // and must not become a command to GitHub's runner.
            let message = error.to_string();
            if message.split(['\n', '\r']).any(|line| without_commands(line) != line) {
                message.lines().for_each(output::note);
                std::process::exit(error.exit_code());
            }
            error.exit()
        }
    }
}

/// Runs the command. If it fails under `--format gitlab`, stdout still gets a report, since GitLab
/// would show an empty file as "no issues".
fn run(command: Command) -> Result<Exit> {
    let is_for_gitlab = match &command {
        Command::Review(args) => args.format == Some(Format::Gitlab),
        Command::Status(args) => args.format == Some(Format::Gitlab),
        Command::Gate(args) => args.format == gate::GateFormat::Gitlab,
        _ => false,
    };
    dispatch(command).inspect_err(|failure| {
        if is_for_gitlab {
            // `main` reports the failure on stderr next, whether or not this write succeeds.
            let _ = output::print_code_quality_of(failure);
        }
    })
}

fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Review(args) => review::review(&args),
        Command::Status(args) => status::status(&args),
        Command::Show(args) => show::show(&args),
        Command::Cancel => status::cancel(),
        Command::Resolve(args) => resolve::resolve(args),
        Command::Ask(args) => ask::ask(args),
        Command::Gate(args) => gate::gate(&args),
        Command::Receipt(command) => receipt::run(command),
        Command::Log(args) => log::log(&args),
        Command::Init(args) => init::init(&args),
        Command::Install(args) => install::install(&args),
        Command::Uninstall(args) => install::uninstall(&args),
        Command::Prompt(change) => review::prompt(change),
        Command::Schema { name } => manual::schema(name),
        Command::Completions { shell } => manual::completions(shell, command_line()),
        Command::Man => manual::man(command_line()),
        Command::Guard => guard::guard(),
        Command::Sweep { directory } => {
            scratch::Scratch::at(&directory).recover();
            Ok(Exit::Done)
        }
        Command::TryCanaries { directory, port } => {
            output::print(&proof::try_canaries(&directory, port))?;
            Ok(Exit::Done)
        }
        Command::Monitor { capture } => {
            monitor::monitor(&capture)?;
            Ok(Exit::Done)
        }
        Command::DoubleCheck(args) => {
            // The checkout may be on the pull request's branch, whose files must not choose the
            // reviewer's program.
            shims::resolve(Repo::paths_changed_on_branch)?;
            double_check::run(args)
        }
        Command::Doctor { live, format } => doctor::run(live, format),
        Command::Prepare { sections } => launcher::prepare(&sections),
        Command::Launch(command) => {
            // No changed files are passed. The launcher starts its reviewer in the checkout, where
            // the shim would read the same files anyway.
            shims::resolve(|_| Ok(Vec::new()))?;
            launcher::run(command)
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Command;

    use super::*;
    use crate::commands::manual::{DAILY, other_groups};

    #[test]
    fn every_command_is_in_one_group() {
        let command = Cli::command();
        let shown = command.get_subcommands().filter(|command| !command.is_hide_set());
        let mut names: Vec<&str> = shown.map(Command::get_name).collect();
        let mut grouped = DAILY.to_vec();
        grouped.extend(other_groups().into_iter().flat_map(|(_, names)| names));
        names.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, names);
    }
}
