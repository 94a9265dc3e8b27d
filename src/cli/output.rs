//! The only place that prints, and the exit codes.

use std::io::Write;

use anyhow::{Context, Result};

use crate::error::{Failure, Refusal};
use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A verdict from the launcher; convergence from the other commands.
    Success = 0,
    NoReview = 1,
    Usage = 2,
    /// Findings are open, files are unread or the review is stale.
    NeedsWork = 3,
    NeedsPerson = 4,
    Running = 5,
}

/// A closed or full stdout is an error, since exit 0 says that the result was delivered.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .context("cannot write to stdout")
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&text::printable_json(value)?)
}

/// One line on stderr, whatever the text holds. Nothing depends on it arriving.
pub fn note(line: &str) {
    let line = text::printable(line).replace('\n', " ");
    let _ = writeln!(std::io::stderr(), "{}", line.trim_end());
}

/// Prints the error with its hint, and gives its exit code.
pub fn report(error: &anyhow::Error) -> Exit {
    note(&format!("error: {error:#}"));
    note_hint(&Failure::from_error(error));
    if error.is::<Failure>() && !error.is::<Refusal>() { Exit::NoReview } else { Exit::Usage }
}

pub fn note_hint(failure: &Failure) {
    if let Some(hint) = &failure.hint {
        note(&format!("hint: {hint}"));
    }
}
