//! `completions`, `man` and `schema`: what the binary carries besides its commands.

use clap::ValueEnum;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::base::error::Result;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::finding::{launcher_verdict, verdict};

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

/// One page, with a section for each command.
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
    page += &sections(&command, "");
    output::print(&page)?;
    Ok(Exit::Done)
}

/// One for each command below `parent`, whose own words are `prefix`.
fn sections(parent: &clap::Command, prefix: &str) -> String {
    let mut page = String::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let title = format!("{prefix}{}", command.get_name().to_uppercase());
        let help = command.clone().term_width(72).render_long_help().to_string();
        let lines: String = help
            .lines()
            .map(|line| format!("\\&{}\n", line.replace('\\', "\\e").replace('-', "\\-")))
            .collect();
        page += &format!(".SH \"{title}\"\n.nf\n{lines}.fi\n");
        page += &sections(command, &format!("{title} "));
    }
    page
}
