//! Prints the progress of a review on stderr. On a terminal each running section has a live line
//! with a spinner. Elsewhere only the notes and each section's result are printed.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::base::text;
use crate::cli::output;
use crate::review::request::Update;

const LINE: &str = "{spinner} {prefix:.bold} {elapsed:.dim} {wide_msg}";

pub struct ProgressLines {
    terminal: MultiProgress,
    /// The live line of each running section, by the section's title.
    lines: Mutex<HashMap<String, ProgressBar>>,
}

impl ProgressLines {
    pub fn new() -> Self {
        Self { terminal: MultiProgress::new(), lines: Mutex::default() }
    }

    pub fn show(&self, update: Update<'_>) {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        match update {
            Update::Started { section, reviewer } if !self.terminal.is_hidden() => {
                let line =
                    lines.entry(section.to_owned()).or_insert_with(|| self.terminal.add(spinner()));
                // In a panel the title already ends with the reviewer's name.
                let whose = format!(" ({reviewer})");
                line.set_prefix(format!("{}{whose}", section.trim_end_matches(&whose)));
                line.set_message("starting");
                line.enable_steady_tick(Duration::from_millis(120));
            }
            Update::Calling { section, call } => {
                if let Some(line) = lines.get(section) {
                    line.set_message(text::one_line(call));
                }
            }
            Update::Ended { section, result } => {
                if let Some(line) = lines.remove(section) {
                    line.finish_and_clear();
                }
                self.terminal.suspend(|| output::prose_note(&format!("  {section}: {result}")));
            }
            Update::Note(note) => self.terminal.suspend(|| output::prose_note(note)),
            Update::Begun | Update::Planned(_) | Update::Started { .. } | Update::Unstored(_) => {}
        }
    }
}

fn spinner() -> ProgressBar {
    ProgressBar::new_spinner().with_style(
        ProgressStyle::with_template(LINE).unwrap_or_else(|_| ProgressStyle::default_spinner()),
    )
}
