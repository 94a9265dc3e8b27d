//! Flags and arguments that several commands take: how a reviewer runs, a file that is sent to a
//! reviewer, and finding ids such as `F1 F4-F6`.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::base::error::{Result, misuse};
use crate::finding::FindingId;
use crate::git::Repo;
use crate::ledger::store::LedgerStore;
use crate::run::options::{Options, exact_command, word};
use crate::sys::{files, own_secrets};

/// The limit on a number of seconds. Ten years is for ever to a user, and cannot overflow a clock.
const LONGEST_SECONDS: u64 = 10 * 365 * 24 * 3600;
const HEADING: &str = "How the reviewer runs";

#[derive(Args, Clone, Default)]
pub struct RunOptions {
    /// The reviewer's model
    #[arg(long, value_name = "M", value_parser = word, hide_short_help = true, help_heading = HEADING)]
    model: Option<String>,
    /// The model's reasoning effort, such as low or high
    #[arg(long, value_name = "E", value_parser = word, hide_short_help = true, help_heading = HEADING)]
    effort: Option<String>,
    /// End a reviewer after this many seconds without progress [default: 900]
    #[arg(long, value_name = "S", value_parser = seconds, hide_short_help = true, help_heading = HEADING)]
    stall: Option<u64>,
    /// Give the reviewer's CLI its own shell, and allow exactly this command in it (repeatable)
    #[arg(long, value_name = "CMD", value_parser = exact_command, hide_short_help = true, help_heading = HEADING)]
    allow_command: Vec<String>,
    /// Let the reviewer's CLI write under this path (repeatable)
    #[arg(long, value_name = "PATH", hide_short_help = true, help_heading = HEADING)]
    allow_write: Vec<PathBuf>,
    /// Run none of the project's code: neither the reviewer's commands nor the scripts that reproduce findings
    #[arg(long, hide_short_help = true, help_heading = HEADING)]
    no_run: bool,
    /// Do not use Landlock to keep the reviewer from writing, and let a pull request's checks run without a sandbox
    #[arg(long, hide_short_help = true, help_heading = HEADING)]
    no_confine: bool,
}

impl RunOptions {
    /// The options that these flags set. `Settings::fill` adds those from the settings.
    pub fn options(&self) -> Result<Options> {
        Ok(Options {
            model: self.model.clone(),
            effort: self.effort.clone(),
            stall_seconds: self.stall,
            allow_commands: self.allow_command.clone(),
            allow_writes: self
                .allow_write
                .iter()
                .map(std::path::absolute)
                .collect::<Result<_, _>>()?,
            no_confine: self.no_confine,
            no_run: self.no_run,
            ..Options::default()
        })
    }
}

/// A text that the user gives to a reviewer: the file of `--context`, a plan, or a file that is
/// attached to a question.
pub struct Document {
    /// The file's absolute path, with links resolved. `None` for stdin or a pipe.
    pub file: Option<PathBuf>,
    /// The text with its secrets masked, since it may be stored in the ledger or in git.
    pub text: String,
}

impl Document {
    /// Reads the file, or stdin if `path` is `-`. `what` is its name in errors, such as "context
    /// file".
    pub fn read(path: &Path, what: &str) -> Result<Self> {
        let name = format!("{what} {}", path.display());
        let (file, text) = match path.to_str() {
            Some("-" | "/dev/stdin") => (None, files::read_text_from(std::io::stdin(), &name)?),
            // A shell's `<(command)`.
            _ if path.starts_with("/dev/fd") => {
                (None, files::read_text_from(File::open(path)?, &name)?)
            }
            _ => {
                let text = files::read_text(path, what)?;
                (Some(fs_err::canonicalize(path)?), text)
            }
        };
        if text.trim().is_empty() {
            return Err(misuse(format!("{name} is empty; write into it first, or leave it out")));
        }
        Ok(Self { file, text: own_secrets::masked_as_file(path, &text) })
    }
}

/// Parses a number of seconds for clap.
pub fn seconds(text: &str) -> Result<u64, &'static str> {
    let number = text.parse::<u64>().ok().filter(|number| *number > 0);
    number
        .map(|number| number.min(LONGEST_SECONDS))
        .ok_or("it requires a whole number of seconds, at least 1")
}

/// Parses finding ids such as `F1`, `F4-F6`, `F4-6` or `F1,F2`. A single id is a range of one.
pub fn finding_ranges(words: &[String]) -> Result<Vec<RangeInclusive<FindingId>>> {
    let mut ranges = Vec::new();
    for word in words.iter().flat_map(|word| word.split(',')).filter(|word| !word.is_empty()) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        let last = FindingId::parse(last).or_else(|| FindingId::parse(&format!("F{last}")));
        match FindingId::parse(first).zip(last) {
            Some((first, last)) if first <= last => ranges.push(first..=last),
            _ => {
                return Err(misuse(format!(
                    "{word:?} is not a finding id or a range such as F1 or F4-F6; only `resolve --waive` takes a file"
                )));
            }
        }
    }
    Ok(ranges)
}

/// Opens the part of the ledger in which to look for these findings. That is the part with the
/// latest review, which may be of a plan or of another branch. If that review does not have the
/// first of the findings, it is the checked-out branch's part.
pub fn store_for_findings(
    repo: &Repo,
    ranges: &[RangeInclusive<FindingId>],
) -> Result<LedgerStore> {
    match ranges.first() {
        Some(range) => LedgerStore::of(repo)?.with_finding(*range.start()),
        None => LedgerStore::of(repo)?.of_latest_review(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_range_is_read_exactly_when_it_is_two_ordered_ids(
            first in 0..20_u32,
            middle in "-[Ff+ -]?",
            last in 0..20_u32,
        ) {
            let read = finding_ranges(&[format!("F{first}{middle}{last}")]).ok();
            let is_range = first <= last && ["-", "-F", "-f"].contains(&middle.as_str());
            prop_assert_eq!(read, is_range.then(|| vec![FindingId(first)..=FindingId(last)]));
        }
    }
}
