//! A report in each output format. Text from a model stays text in all of them.

pub mod annotations;
pub mod markdown;
pub mod prose;
mod sarif;
pub mod terminal;
pub mod wording;
pub mod wrap;

use serde::Deserialize;

use crate::domain::error::Result;
use crate::domain::report::Report;
use crate::domain::text;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Sarif,
}

/// Renders the report. `width` is the terminal's, if text should be wrapped to one.
pub fn report(report: &Report, format: Format, width: Option<usize>) -> Result<String> {
    Ok(match format {
        Format::Text => terminal::report(report, width),
        Format::Json => text::printable_json(report)?,
        Format::Markdown => markdown::report(report),
        Format::Sarif => text::printable_json(&sarif::log(report))?,
    })
}
