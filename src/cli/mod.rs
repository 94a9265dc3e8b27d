//! The command line: what was typed, which module does it, and what is printed.

mod doctor;
mod launcher;
mod output;
mod run_options;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};

use self::launcher::LaunchArgs;
use self::output::Exit;
use crate::reviewer::Reviewer;
use crate::sys::interrupt;

/// A second opinion on a code change from another model's CLI
#[derive(Parser)]
#[command(name = "rubber-duck", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is installed, and how to mend what is not
    #[command(after_help = "Example:\n  rubber-duck doctor --format json")]
    Doctor {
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
    /// Run your own prompt through codex, read-only
    #[command(after_help = launcher_examples("codex"))]
    Codex(LaunchArgs),
    /// Run your own prompt through claude, read-only
    #[command(after_help = launcher_examples("claude"))]
    Claude(LaunchArgs),
    /// Run your own prompt through copilot, read-only
    #[command(after_help = launcher_examples("copilot"))]
    Copilot(LaunchArgs),
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum TextOrJson {
    #[default]
    Text,
    Json,
}

fn launcher_examples(name: &str) -> String {
    format!(
        "Examples:\n  rubber-duck {name} prompt.md\n  rubber-duck {name} prompt.md --background\n  \
         rubber-duck {name} --extract --wait <output-file> --timeout 240\n\n\
         Exit codes: 0 report printed or launch started, 1 no review, 2 usage"
    )
}

pub fn main() -> ExitCode {
    interrupt::survive_file_size_limit();
    let exit = dispatch(Cli::parse().command).unwrap_or_else(|error| output::report(&error));
    ExitCode::from(exit as u8)
}

fn dispatch(command: Command) -> Result<Exit> {
    match command {
        Command::Doctor { format } => doctor::run(format),
        Command::Prepare { sections } => launcher::prepare(&sections),
        Command::Codex(args) => launcher::run(Reviewer::Codex, args),
        Command::Claude(args) => launcher::run(Reviewer::Claude, args),
        Command::Copilot(args) => launcher::run(Reviewer::Copilot, args),
    }
}
