//! Turns a [`Report`] into a string, in the format that `--format` or the `format` setting names.
//!
//! | Format | File | Reader |
//! |---|---|---|
//! | `text` | `terminal.rs` | A person or an agent at a shell |
//! | `json` | None: serde derives it | A program |
//! | `markdown` | `markdown.rs` | Whoever pastes it into a pull request |
//! | `sarif` | `sarif.rs` | GitHub's code scanning |
//! | `line` | `line.rs` | An editor |
//! | `gitlab` | `code_quality.rs` | GitLab's merge requests |
//!
//! The formats share their words: `findings.rs` selects and describes findings, `wording.rs` has
//! the sentences about the review as a whole, and `prose.rs` makes a model's text safe as Markdown.
//! Two files serve other commands: `one_finding.rs` is the output of `show`, and `annotations.rs`
//! writes GitHub's annotations for `gate` and `double-check`.
//!
//! # Adding a format
//!
//! 1. Add a variant to [`Format`]. It is in `src/config/settings/mod.rs`, since a setting names it.
//!    The variant becomes a value of both the flag and the setting.
//! 2. Write a file here with a function that takes a `&Report`, and call it from [`report`] below.
//!    `line.rs` is the shortest example.
//! 3. Add the variant to the `match` in `src/commands/review/dry_run.rs`, which the compiler points
//!    out.
//! 4. List it in the help of `ReviewArgs::format` in `src/cli/request.rs`, and in
//!    `docs/reference.md`.
//! 5. Add it to the tests that go through the formats: `git grep sarif tests/cli` finds them.
//!
//! Every format has to keep two promises:
//!
//! - **A model's text has no effect.** A finding can quote anything, so escape it for whatever
//!   reads the format. Otherwise a claim could move a terminal's cursor, or mention a user on
//!   GitHub. Start from `text::printable`, `text::one_line` or `text::printable_json`.
//! - **An incomplete review never looks like a clean one.** A review that failed, or left a file
//!   unread, may have no findings. Say so in the output as `sarif.rs` does, or on stderr as
//!   `cli::output::print_report` does for `line`.
//!
//! That covers `review` and `status`. `gate` and `show` print other things, and each has its own
//! list of formats in its file under `src/commands/`.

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

/// The report in `format`, ready to be written to stdout.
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
