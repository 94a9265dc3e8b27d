//! The documentation that is built into the binary: the top-level help, and the commands `schema`,
//! `completions` and `man`.
//!
//! clap can only list all commands in one list, so the top-level help is put together here, with
//! the commands in groups.

use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::base::error::Result;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::finding::{launcher_verdict, verdict};
use crate::reviewer::registry::Reviewer;

/// The commands that `-h` describes. Every other visible command must be in `other_groups`.
pub const DAILY: &[&str] = &["review", "show", "resolve", "status", "gate", "doctor"];

/// The width of the column of names, which leaves a description 64 of 80 columns.
const NAME_WIDTH: usize = 14;

const EXAMPLE: &str = "\
Example:
  git add -u && rubber-duck review    # fix or resolve, review again, commit";

const FOOTER: &str = "\
Exit codes:
  0  converged: nothing is left to do
  1  no usable review: it failed, or there is none yet
  2  a mistake in the command or the set-up
  3  findings are open, files are unread, or files changed after the review
  4  a person has to decide
  5  the review is still running";

#[derive(Clone, Copy, ValueEnum)]
pub enum Schema {
    /// What the reviewer of `review` answers
    Answer,
    /// What the reviewer of the launcher answers
    Verdict,
    /// What the launcher prints
    Report,
    /// What `review` and `status` print
    Review,
    /// What `gate` prints
    Gate,
    /// What `log` prints
    Log,
    /// What `receipt push` signs
    Receipt,
    /// What the reviewer of `double-check` answers
    DoubleCheck,
}

pub fn schema(schema: Schema) -> Result<Exit> {
    output::print(match schema {
        Schema::Answer => verdict::SCHEMA,
        Schema::Verdict => launcher_verdict::SCHEMA,
        Schema::Report => include_str!("../../schemas/report.json"),
        Schema::Review => include_str!("../../schemas/review.json"),
        Schema::Gate => include_str!("../../schemas/gate.json"),
        Schema::Log => include_str!("../../schemas/log.json"),
        Schema::Receipt => include_str!("../../schemas/receipt.json"),
        Schema::DoubleCheck => include_str!("../../schemas/double-check.json"),
    })?;
    Ok(Exit::Done)
}

pub fn completions(shell: Shell, mut command: clap::Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "rubber-duck", &mut script);
    output::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

/// Prints a single man page, with a section for each command.
pub fn man(command: clap::Command) -> Result<Exit> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let mut page = Vec::new();
    let top = Man::new(command.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_extra_section(&mut page)?;
    let mut page =
        String::from_utf8_lossy(&page).replace(".SH EXTRA", ".SH DESCRIPTION\n.nf") + ".fi\n";
    page += &man_sections(&command, "");
    output::print(&page)?;
    Ok(Exit::Done)
}

/// A section of the man page for each command below `parent`, with that command's `--help`.
/// `prefix` starts each title, as "RECEIPT " does in "RECEIPT PUSH".
fn man_sections(parent: &clap::Command, prefix: &str) -> String {
    let mut page = String::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let title = format!("{prefix}{}", command.get_name().to_uppercase());
        let help = command.clone().term_width(72).render_long_help().to_string();
        let lines: String = help
            .lines()
            .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")))
            .collect();
        page += &format!(".SH \"{title}\"\n.nf\n{lines}.fi\n");
        page += &man_sections(command, &format!("{title} "));
    }
    page
}

/// The title and the commands of each group after the daily one.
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

/// Gives the top-level command its help. `-h` describes the daily commands and only names the
/// others, and `--help` describes them all.
pub fn with_groups(command: Command) -> Command {
    let mut short = described(&command, "Daily commands", DAILY) + "\n";
    let mut long = short.clone();
    for (title, names) in other_groups() {
        short += &format!("{:<18}{}\n", format!("{title}:"), names.join(", "));
        long += &(described(&command, title, &names) + "\n");
    }
    let more = "`rubber-duck COMMAND -h` lists the common flags, and --help lists all.";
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
