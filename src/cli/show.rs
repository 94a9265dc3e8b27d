//! `show`.

use clap::{Args, ValueEnum};

use super::exit::Exit;
use super::{output, resolve, status};
use crate::command::show;
use crate::command::store::Store;
use crate::domain::error::Result;
use crate::domain::text;
use crate::git::Repo;

#[derive(Args)]
pub struct ShowArgs {
    /// Findings, as F1 or F4-F6
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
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
    let findings = show::show(&repo, &Store::of(&repo)?, &ranges)?;
    let screen = status::screen(&repo);
    let pages: Vec<String> = match args.format {
        ShowFormat::Text => findings.iter().map(|finding| finding.as_text(&screen)).collect(),
        ShowFormat::Markdown => findings.iter().map(|finding| finding.as_markdown()).collect(),
        ShowFormat::Json => vec![text::printable_json(&serde_json::json!({"findings": findings}))?],
    };
    output::print(&pages.join("\n"))?;
    Ok(Exit::Done)
}
