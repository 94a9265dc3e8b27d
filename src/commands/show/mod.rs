//! `show`.

mod findings;

use clap::{Args, ValueEnum};

use super::{resolve, status};
use crate::base::error::Result;
use crate::base::text;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::finding::reproduction::{Outcome, Ran};
use crate::git::Repo;

#[derive(Args)]
pub struct ShowArgs {
    /// Findings, as F1 or F4-F6
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    /// Replay the finding's reproduction on your work tree, at no cost; exits 3 unless it passes
    #[arg(long)]
    run: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: ShowFormat,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum ShowFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

pub fn show(args: &ShowArgs) -> Result<Exit> {
    let ranges = resolve::ranges(&args.ids)?;
    let repo = Repo::current()?;
    let mut findings = findings::show(&repo, &resolve::store_of(&repo, &ranges)?, &ranges)?;
    let replays = if args.run { findings::replay(&repo, &mut findings)? } else { Vec::new() };
    let screen = status::screen(&repo);
    let pages: Vec<String> = match args.format {
        ShowFormat::Text => findings.iter().map(|finding| finding.as_text(&screen)).collect(),
        ShowFormat::Markdown => findings.iter().map(|finding| finding.as_markdown()).collect(),
        ShowFormat::Json => vec![text::printable_json(&serde_json::json!({"findings": findings}))?],
    };
    output::print(&pages.join("\n"))?;
    for (id, Ran { ending, .. }) in &replays {
        output::note(&match ending.outcome() {
            Outcome::Passes => format!(
                "{id}: the reproduction passes now. A review of the staged fix closes the finding"
            ),
            Outcome::Fails => format!("{id}: the reproduction still fails"),
            Outcome::ProvesNothing => {
                format!("{id}: the reproduction {ending}, which proves nothing")
            }
        });
    }
    let passes = replays.iter().all(|(_, ran)| ran.ending.outcome() == Outcome::Passes);
    Ok(if args.run { Exit::Replay { passes } } else { Exit::Done })
}
