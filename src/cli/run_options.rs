//! The flags of every command that starts a reviewer.

use std::path::PathBuf;

use clap::Args;

use crate::base::error::Result;
use crate::run::options::{Options, exact_command, word};

/// Ten years: for ever to a user, and safe to add to a clock.
const LONGEST_SECONDS: u64 = 10 * 365 * 24 * 3600;
const HEADING: &str = "How the reviewer runs";

#[derive(Args, Clone, Default)]
pub struct RunOptions {
    /// The reviewer's model
    #[arg(long, value_name = "M", value_parser = word, hide_short_help = true, help_heading = HEADING)]
    model: Option<String>,
    /// The model's reasoning effort, such as low or high
    #[arg(long, value_name = "E", value_parser = word, hide_short_help = true, help_heading = HEADING)]
    effort: Option<String>,
    /// End a reviewer after this many seconds without progress [default: 900]
    #[arg(long, value_name = "S", value_parser = seconds, hide_short_help = true, help_heading = HEADING)]
    stall: Option<u64>,
    /// Give the CLI its shell, and let it run exactly this command (repeatable)
    #[arg(long, value_name = "CMD", value_parser = exact_command, hide_short_help = true, help_heading = HEADING)]
    allow_command: Vec<String>,
    /// Let the reviewer's CLI write under this path (repeatable)
    #[arg(long, value_name = "PATH", hide_short_help = true, help_heading = HEADING)]
    allow_write: Vec<PathBuf>,
    /// Do not let the reviewer run the code in a sandbox, and replay no reproduction
    #[arg(long, hide_short_help = true, help_heading = HEADING)]
    no_run: bool,
    /// Do not confine the reviewer with Landlock, nor a pull request's checks
    #[arg(long, hide_short_help = true, help_heading = HEADING)]
    no_confine: bool,
}

impl RunOptions {
    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            model: self.model.clone(),
            effort: self.effort.clone(),
            stall_seconds: self.stall,
            allow_commands: self.allow_command.clone(),
            allow_writes: self
                .allow_write
                .iter()
                .map(std::path::absolute)
                .collect::<Result<_, _>>()?,
            no_confine: self.no_confine,
            no_run: self.no_run,
            ..Options::default()
        })
    }
}

pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let number = text.parse::<u64>().ok().filter(|number| *number > 0);
    number
        .map(|number| number.min(LONGEST_SECONDS))
        .ok_or("it requires a whole number of seconds, at least 1")
}
