//! `resolve`: its flags, and what it prints.
//!
//! `resolve`: the user's word on findings.

mod waive;

use std::collections::HashMap;

use clap::{ArgGroup, Args, ValueEnum};

use crate::base::command_line::flag;
use crate::base::error::{Result, misuse};
use crate::base::text;
use crate::cli::arguments::{finding_ranges, store_of};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::finding::details::Impact;
use crate::finding::matching::Presence;
use crate::finding::{Finding, FindingId, Settlement, UserAnswer};
use crate::git::Repo;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::convergence::State;
use crate::ledger::decisions::Chosen;
use crate::ledger::matching::FindingMatcher;
use crate::ledger::store::LedgerStore;
use crate::report::formats::terminal;
use crate::review::status::{self, current_work};
use crate::sys::own_secrets;

#[derive(Args)]
#[command(group = ArgGroup::new("decision").required(true))]
pub struct ResolveArgs {
    /// Findings, as F1 or F4-F6; with --waive, changed files or git pathspecs
    #[arg(value_name = "ID|PATH", required_unless_present_any = ["decided", "impact"])]
    subjects: Vec<String>,
    /// Instead of ids: all non-blocking `low` or `medium` ones
    #[arg(long, value_enum, hide_possible_values = true, conflicts_with_all = ["subjects", "fixed", "follow_up", "answer", "reopen", "waive", "decided"])]
    impact: Option<MinorImpact>,
    /// Have the next review check whether it is fixed.
    ///
    /// You need this only if the fix is in another file, or if the script that reproduces the
    /// finding is wrong.
    #[arg(long, group = "decision")]
    fixed: bool,
    /// The finding is wrong, or does not apply
    #[arg(long, group = "decision", value_name = "WHY", value_parser = reason)]
    reject: Option<String>,
    /// Leave a valid, non-blocking finding for later
    #[arg(long, group = "decision", value_name = "WHY", value_parser = reason)]
    defer: Option<String>,
    /// Leave any finding to this ticket, even a blocking one
    #[arg(long, group = "decision", value_name = "REF", value_parser = reason)]
    follow_up: Option<String>,
    /// Record the owner's reply to a reviewer's question
    #[arg(long, group = "decision", value_name = "TEXT", value_parser = reason)]
    answer: Option<String>,
    /// Take your answer back, and open the finding again
    #[arg(long, group = "decision")]
    reopen: bool,
    /// Let this version of a file through without a review
    #[arg(long, group = "decision", value_name = "WHY", value_parser = reason)]
    waive: Option<String>,
    /// With --waive: waive the branch's change since REF
    #[arg(long, value_name = "REF", conflicts_with_all = ["fixed", "reject", "defer", "follow_up", "answer", "reopen", "decided"])]
    base: Option<String>,
    /// Tell later reviews that something is out of scope
    #[arg(long, group = "decision", value_name = "TEXT", value_parser = reason, conflicts_with = "subjects")]
    decided: Option<String>,
}

/// A finding of high impact is blocking, and so is answered by its id.
#[derive(Clone, Copy, ValueEnum)]
enum MinorImpact {
    Low,
    Medium,
}

/// A reason is stored and shown, and one that rejects a secret may well quote it.
fn reason(text: &str) -> Result<String, &'static str> {
    Some(own_secrets::mask().text(text.trim()).into_owned())
        .filter(|text| !text.is_empty())
        .ok_or("it must not be blank: the next reviewer is told the reason")
}

pub fn resolve(args: ResolveArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let (store, done) = match (&args.decided, &args.waive) {
        (Some(text), _) => {
            let store = store_of_latest_branch(&repo)?;
            store.update(|ledger, _| {
                ledger.rule_out(text);
                Ok(())
            })?;
            (store, "Recorded as out of scope".to_owned())
        }
        (_, Some(why)) => {
            let store = store_of_latest_branch(&repo)?;
            let files = waive::waive(&repo, &store, &args.subjects, args.base.as_deref(), why)?;
            let names = text::some_of(&Vec::from_iter(&files));
            (store, format!("Waived {}: {names}", text::count(files.len(), "file")))
        }
        _ => {
            let (decision, done) = decision(&args);
            let chosen = match args.impact {
                Some(MinorImpact::Low) => Chosen::Impact(Impact::Low),
                Some(MinorImpact::Medium) => Chosen::Impact(Impact::Medium),
                None => Chosen::Ids(finding_ranges(&args.subjects)?),
            };
            let store =
                store_of(&repo, if let Chosen::Ids(ranges) = &chosen { ranges } else { &[] })?;
            let findings = decide(&repo, &store, &chosen, &decision)?;
            let lines = findings
                .iter()
                .map(|finding| format!("{done} {}", terminal::finding_line(&finding.into())));
            (store, Vec::from_iter(lines).join("\n"))
        }
    };
    let report = status::status(&repo, &store)?;
    // With no review of this content to stand on, only the gate can say what is left.
    let has_review = !matches!(report.state, State::NoReview | State::Failed | State::Stale);
    let standing = if has_review || args.decided.is_some() {
        terminal::standing(&report)
    } else {
        let base = args.base.map(|base| format!(" {}", flag("--base", &base)));
        format!("Next: rubber-duck gate{}\n", base.unwrap_or_default())
    };
    output::print(&format!("{done}\n{standing}"))?;
    Ok(Exit::Done)
}

/// After `review main..theirs`, a waiver or a decision is about that branch, until the user stages work.
fn store_of_latest_branch(repo: &Repo) -> Result<LedgerStore> {
    let own = LedgerStore::of(repo)?;
    let latest = LedgerStore::of_branch(repo, own.branch.clone()).of_latest_review()?;
    if latest.branch == own.branch || repo.has_staged_work()? {
        return Ok(own);
    }
    Ok(if latest.track.is_main() { latest } else { LedgerStore::of_branch(repo, latest.branch) })
}

/// The decision, and the word for having made it.
fn decision(args: &ResolveArgs) -> (UserAnswer, &'static str) {
    let settle =
        |kind: fn(String) -> Settlement, text: &String| UserAnswer::Settle(kind(text.clone()));
    match (&args.reject, &args.defer, &args.follow_up, &args.answer) {
        (Some(why), ..) => (settle(Settlement::Rejected, why), "Rejected"),
        (_, Some(why), ..) => (settle(Settlement::Deferred, why), "Deferred"),
        (.., Some(task), _) => (settle(Settlement::FollowUp, task), "Put on a follow-up:"),
        (.., Some(answer)) => (UserAnswer::Answer(answer.clone()), "Answered"),
        _ if args.fixed => (UserAnswer::Fixed, "Marked as fixed, for the next review to check:"),
        _ => (UserAnswer::Reopen, "Reopened"),
    }
}

/// A range names at most so many findings beyond those that the change shows.
const MOST_NAMED: usize = 1_000;

/// Decides on findings of the latest run, and on those that have come here with their change.
pub fn decide(
    repo: &Repo,
    store: &LedgerStore,
    chosen: &Chosen,
    decision: &UserAnswer,
) -> Result<Vec<Finding>> {
    let ledger = store.read()?;
    let checked = &current_work(repo, ledger.run.as_ref())?;
    let ranges = match chosen {
        Chosen::Ids(ranges) => ranges.as_slice(),
        Chosen::Impact(_) => &[],
    };
    let named = ranges.iter().flat_map(|range| range.start().0..=range.end().0);
    let wanted = &Vec::from_iter(named.take(MOST_NAMED).map(FindingId));
    let mut finding_matches = HashMap::new();
    if checked.has_commits() {
        // Something else may be staged on top of the reviewed branch.
        finding_matches = FindingMatcher { store, checked: &CheckedChange::staged(repo)?, wanted }
            .run()?
            .finding_matches;
    }
    for (number, finding_match) in
        (FindingMatcher { store, checked, wanted }).run()?.finding_matches
    {
        if finding_matches.get(&number).is_none_or(|staged| staged.presence != Presence::Open) {
            finding_matches.insert(number, finding_match);
        }
    }
    // A single id may be any finding that `log --open` lists. A range takes no other change's along.
    let single =
        ranges.iter().filter(|range| range.start() == range.end()).map(|range| *range.start());
    let numbers = Vec::from_iter(finding_matches.keys().copied().chain(single));
    store.update_with(&numbers, |ledger, now| {
        ledger.decide(chosen, decision, &finding_matches, now).map_err(misuse)
    })
}
