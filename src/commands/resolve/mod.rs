//! `resolve`: stores what the user says about findings, files or the scope of a branch.
//!
//! The flags choose one of three jobs. `--decided` stores a decision, `--waive` gives files a pass
//! without a review (see `waive.rs`), and every other flag answers findings. The command then
//! prints the state of the review, since an answer can make it converge.

mod waive;

use std::collections::HashMap;

use clap::{ArgGroup, Args, ValueEnum};

use self::waive::Waived;
use crate::base::command_line::flag;
use crate::base::error::{Result, misuse};
use crate::base::text;
use crate::cli::arguments::{finding_ranges, store_for_findings};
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
use crate::review::status::{self, current_change};
use crate::sys::own_secrets;

/// At most this many of the named ids are looked up beyond the change's own findings, since a range
/// can be as large as `F1-F999999999`.
const MOST_NAMED: usize = 1_000;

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
    #[arg(long, group = "decision", value_name = "WHY", value_parser = parse_reason)]
    reject: Option<String>,
    /// Leave a valid, non-blocking finding for later
    #[arg(long, group = "decision", value_name = "WHY", value_parser = parse_reason)]
    defer: Option<String>,
    /// Leave any finding to this ticket, even a blocking one
    #[arg(long, group = "decision", value_name = "REF", value_parser = parse_reason)]
    follow_up: Option<String>,
    /// Record the owner's reply to a reviewer's question
    #[arg(long, group = "decision", value_name = "TEXT", value_parser = parse_reason)]
    answer: Option<String>,
    /// Take your answer back, and open the finding again
    #[arg(long, group = "decision")]
    reopen: bool,
    /// Let this version of a file through without a review
    #[arg(long, group = "decision", value_name = "WHY", value_parser = parse_reason)]
    waive: Option<String>,
    /// With --waive: waive the branch's change since REF
    #[arg(long, value_name = "REF", conflicts_with_all = ["fixed", "reject", "defer", "follow_up", "answer", "reopen", "decided"])]
    base: Option<String>,
    /// Tell later reviews that something is out of scope
    #[arg(long, group = "decision", value_name = "TEXT", value_parser = parse_reason, conflicts_with = "subjects")]
    decided: Option<String>,
}

/// A finding of high impact is blocking, and so is answered by its id.
#[derive(Clone, Copy, ValueEnum)]
enum MinorImpact {
    Low,
    Medium,
}

/// Parses the text of a flag, and masks its secrets. The text is stored and sent to later
/// reviewers, and the reason for rejecting a finding about a secret may well quote that secret.
fn parse_reason(text: &str) -> Result<String, &'static str> {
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
            let waived = waive::waive(&repo, &store, &args.subjects, args.base.as_deref(), why)?;
            (store, waived_text(&waived))
        }
        _ => {
            let (answer, done) = answer_of(&args);
            let chosen = match args.impact {
                Some(MinorImpact::Low) => Chosen::Impact(Impact::Low),
                Some(MinorImpact::Medium) => Chosen::Impact(Impact::Medium),
                None => Chosen::Ids(finding_ranges(&args.subjects)?),
            };
            let store = store_for_findings(
                &repo,
                if let Chosen::Ids(ranges) = &chosen { ranges } else { &[] },
            )?;
            let findings = answer_findings(&repo, &store, &chosen, &answer)?;
            let lines = findings
                .iter()
                .map(|finding| format!("{done} {}", terminal::finding_line(&finding.into())));
            (store, Vec::from_iter(lines).join("\n"))
        }
    };
    let report = status::status(&repo, &store)?;
    // Without a usable review of the current files, only the gate can say what is left to do.
    let has_review = !matches!(report.state, State::NoReview | State::Failed | State::Stale);
    let state_and_next = if has_review || args.decided.is_some() {
        terminal::state_and_next(&report)
    } else {
        let base = args.base.map(|base| format!(" {}", flag("--base", &base)));
        format!("Next: rubber-duck gate{}\n", base.unwrap_or_default())
    };
    output::print(&format!("{done}\n{state_and_next}"))?;
    Ok(Exit::Done)
}

fn waived_text(Waived { files, findings }: &Waived) -> String {
    let names = text::some_of(&Vec::from_iter(files));
    let mut lines = vec![format!("Waived {}: {names}", text::count(files.len(), "file"))];
    if !findings.is_empty() {
        lines.push("A waiver does not let a secret through:".into());
        lines.extend(findings.iter().map(|finding| terminal::finding_line(&finding.into())));
        lines.push(
            "Remove the secret, stage the file and waive it again. If it is only a fixture: rubber-duck resolve ID --reject WHY".into(),
        );
    }
    lines.join("\n")
}

/// The part of the ledger that a waiver or a decision goes into, which is always a branch's main
/// track. After `review main..theirs` that branch is `theirs`, until the user stages work of their
/// own.
fn store_of_latest_branch(repo: &Repo) -> Result<LedgerStore> {
    let checked_out = LedgerStore::of(repo)?;
    let latest = LedgerStore::of_branch(repo, checked_out.branch.clone()).of_latest_review()?;
    if latest.branch == checked_out.branch || repo.has_staged_work()? {
        return Ok(checked_out);
    }
    Ok(if latest.track.is_main() { latest } else { LedgerStore::of_branch(repo, latest.branch) })
}

/// The answer that the flags give, and the words that confirm it in the output.
fn answer_of(args: &ResolveArgs) -> (UserAnswer, &'static str) {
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

/// Stores the answer for the chosen findings, and returns them. They may be findings of the latest
/// review, or findings from another branch whose edit the current change has too.
fn answer_findings(
    repo: &Repo,
    store: &LedgerStore,
    chosen: &Chosen,
    answer: &UserAnswer,
) -> Result<Vec<Finding>> {
    let ledger = store.read()?;
    let checked = &current_change(repo, ledger.run.as_ref())?;
    let ranges = match chosen {
        Chosen::Ids(ranges) => ranges.as_slice(),
        Chosen::Impact(_) => &[],
    };
    let named = ranges.iter().flat_map(|range| range.start().0..=range.end().0);
    let wanted = &Vec::from_iter(named.take(MOST_NAMED).map(FindingId));
    let mut finding_matches = HashMap::new();
    if checked.has_commits() {
        // Other work may be staged on top of the reviewed branch. A finding that is open in either
        // change counts as open.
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
    // A single id may name any finding that `log --open` lists. A range does not include the
    // findings of other changes that happen to have a number inside it.
    let single =
        ranges.iter().filter(|range| range.start() == range.end()).map(|range| *range.start());
    let numbers = Vec::from_iter(finding_matches.keys().copied().chain(single));
    store.update_with(&numbers, |ledger, now| {
        ledger.decide(chosen, answer, &finding_matches, now).map_err(misuse)
    })
}
