//! The top-level help, which lists the commands in groups. clap has only one list.

use clap::Command;

use crate::reviewer::registry::Reviewer;

pub const DAILY: &[&str] = &["review", "show", "resolve", "status", "gate", "doctor"];
/// The indent of a description, which leaves it 64 of 80 columns.
const NAME_WIDTH: usize = 14;

const EXAMPLE: &str = "\
Example:
  git add -u && rubber-duck review    # fix or resolve, review again, commit";

const FOOTER: &str = "\
Exit codes:
  0 converged    1 no usable review    2 usage or set-up
  3 findings open, files unread or review stale
  4 needs a person    5 still running";

pub fn other_groups() -> [(&'static str, Vec<&'static str>); 5] {
    let mut launcher = vec!["prompt", "prepare"];
    launcher.extend(Reviewer::clis().map(Reviewer::name));
    [
        ("Now and then", vec!["ask", "cancel", "log"]),
        ("Set-up", vec!["init", "install", "uninstall"]),
        ("Teams", vec!["receipt", "double-check"]),
        ("Your own prompt", launcher),
        ("Reference", vec!["schema", "completions", "man"]),
    ]
}

/// `-h` describes the daily commands and names the others. `--help` describes all.
pub fn with_groups(command: Command) -> Command {
    let mut short = described(&command, "Daily commands", DAILY) + "\n";
    let mut long = short.clone();
    for (title, names) in other_groups() {
        short += &format!("{:<18}{}\n", format!("{title}:"), names.join(", "));
        long += &(described(&command, title, &names) + "\n");
    }
    let more = "`rubber-duck COMMAND -h` has its usual flags, and --help has all.";
    let options = "Options:\n  -h, --help    Print help\n  -V, --version Print version";
    command
        .help_template("{about}\n\n{usage-heading} {usage}{after-help}")
        .after_help(format!("{short}\n{EXAMPLE}\n\n{more}"))
        .after_long_help(format!("{long}{options}\n\n{EXAMPLE}\n\n{FOOTER}"))
}

fn described(parent: &Command, title: &str, names: &[&str]) -> String {
    let mut lines = format!("{title}:\n");
    for command in names.iter().filter_map(|name| parent.find_subcommand(name)) {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        lines += &format!("  {:<NAME_WIDTH$}{about}\n", command.get_name());
    }
    lines
}
