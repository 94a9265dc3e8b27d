//! A report in each output format. Text from a model stays text in all of them.

pub mod annotations;
pub mod code_quality;
mod findings;
mod line;
pub mod markdown;
pub mod one_finding;
pub mod prose;
mod sarif;
pub mod terminal;
pub mod unstored;
pub mod wording;

use std::path::PathBuf;

use serde::Deserialize;

use super::Report;
use crate::base::error::Result;
use crate::base::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Sarif,
    Line,
    Gitlab,
}

/// Where the output is read.
pub struct Screen {
    /// The terminal's width. With none the output is not wrapped.
    pub width: Option<usize>,
    pub is_terminal: bool,
    /// The repository's root.
    pub root: PathBuf,
    /// The current directory, from that root.
    pub directory: PathBuf,
}

pub fn report(report: &Report, format: Format, screen: &Screen) -> Result<String> {
    Ok(match format {
        Format::Text => terminal::report(report, screen),
        Format::Line => line::report(report, screen),
        Format::Json => text::printable_json(report)?,
        Format::Markdown => markdown::report(report),
        Format::Sarif => text::printable_json(&sarif::log(report))?,
        Format::Gitlab => code_quality::page(code_quality::issues(report))?,
    })
}
