//! A report in each output format. Text from a model stays text in all of them.

pub mod annotations;
pub mod code_quality;
mod findings;
mod line;
mod markdown;
pub mod one_finding;
pub mod prose;
mod sarif;
pub mod terminal;
pub mod wording;

use self::terminal::Screen;
use super::Report;
use crate::base::error::Result;
use crate::base::text;
use crate::config::settings::Format;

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
