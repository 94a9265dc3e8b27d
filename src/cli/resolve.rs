//! `resolve`: the user's word on findings, unread files and scope.

use std::ops::RangeInclusive;

use clap::{ArgGroup, Args};

use super::exit::Exit;
use super::output;
use crate::command::status;
use crate::command::store::Store;
use crate::domain::error::{Result, misuse};
use crate::domain::finding::{Decision, FindingId};
use crate::domain::ledger::Ledger;
use crate::domain::path::RepoPath;
use crate::domain::render::terminal;
use crate::domain::text;
use crate::git::Repo;

#[derive(Args)]
#[command(group = ArgGroup::new("decision").required(true))]
pub struct ResolveArgs {
    /// Findings, as F1 or F4-F6; with --waive, unread files
    #[arg(value_name = "ID|PATH", required_unless_present = "decided")]
    subjects: Vec<String>,
    /// Fixed in another file; the next review checks it
    #[arg(long, group = "decision")]
    fixed: bool,
    /// Wrong, or does not apply
    #[arg(long, group = "decision", value_name = "WHY", value_parser = reason)]
    reject: Option<String>,
    /// Valid and non-blocking, but not for this change
    #[arg(long, group = "decision", value_name = "WHY", value_parser = reason)]
    defer: Option<String>,
    /// The owner's reply to an `Ask the owner:` question
    #[arg(long, group = "decision", value_name = "TEXT", value_parser = reason)]
    answer: Option<String>,
    /// Take a decision back
    #[arg(long, group = "decision")]
    reopen: bool,
    /// Accept a file that the reviewer left unread
    #[arg(long, group = "decision", value_name = "WHY", value_parser = reason)]
    waive: Option<String>,
    /// Something that the user has ruled out of scope
    #[arg(long, group = "decision", value_name = "TEXT", value_parser = reason, conflicts_with = "subjects")]
    decided: Option<String>,
}

fn reason(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or("it must not be blank: the next reviewer is told the reason")
}

pub fn resolve(args: ResolveArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = Store::of(&repo)?;
    let done = store.update(|ledger, now| match (args.decided, args.waive) {
        (Some(text), _) => {
            ledger.rule_out(&text);
            Ok("Recorded as out of scope".to_owned())
        }
        (_, Some(why)) => {
            for name in &args.subjects {
                ledger.waive(&changed_file(&repo, ledger, name), &why).map_err(misuse)?;
            }
            Ok(format!("Waived {}", text::count(args.subjects.len(), "file")))
        }
        _ => {
            let (decision, done) = match (args.reject, args.defer, args.answer) {
                (Some(why), ..) => (Decision::Reject(why), "Rejected"),
                (_, Some(why), _) => (Decision::Defer(why), "Deferred"),
                (.., Some(answer)) => (Decision::Answer(answer), "Answered"),
                _ if args.fixed => (Decision::Fixed, "Marked as fixed, until a review agrees:"),
                _ => (Decision::Reopen, "Reopened"),
            };
            let ids = ledger.decide(&ranges(&args.subjects)?, &decision, now).map_err(misuse)?;
            Ok(format!(
                "{done} {}",
                ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
            ))
        }
    })?;
    output::print(&format!("{done}\n{}", terminal::standing(&status::status(&repo, &store)?)))?;
    Ok(Exit::Done)
}

fn ranges(words: &[String]) -> Result<Vec<RangeInclusive<FindingId>>> {
    let mut ranges = Vec::new();
    for word in words.iter().flat_map(|word| word.split(',')).filter(|word| !word.is_empty()) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        match FindingId::parse(first)
            .zip(FindingId::parse(last).or_else(|| last.parse().ok().map(FindingId)))
        {
            Some((first, last)) if first <= last => ranges.push(first..=last),
            _ => {
                return Err(misuse(format!(
                    "{word:?} is no finding id or range such as F1 or F4-F6; a file goes with --waive"
                )));
            }
        }
    }
    Ok(ranges)
}

/// The file that a name means: from the current directory, or else from the root, as reports print
/// it.
fn changed_file(repo: &Repo, ledger: &Ledger, name: &str) -> RepoPath {
    let from_here = std::path::absolute(name)
        .ok()
        .and_then(|path| RepoPath::inside(path.strip_prefix(&repo.root).ok()?));
    let is_changed = |path: &RepoPath| {
        ledger.run.iter().flat_map(|run| run.files()).any(|file| file.path == *path)
    };
    from_here.filter(is_changed).unwrap_or_else(|| RepoPath::from_written(name))
}
