//! The commands `review` and `prompt`. They turn flags into a request and print the result, and the
//! top-level `review/` does the reviewing. `progress.rs` prints progress, and `dry_run.rs` prints
//! the call plan.
//!
//! `review --background` starts the same command again, as a child process in a session of its own.
//! The parent waits until the child has resolved the change to git object ids and says that it has
//! begun. So a refusal still comes at once, and later edits cannot change what is reviewed.

mod dry_run;
mod progress;

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

use self::progress::ProgressLines;
use crate::base::error::{Context, Failure, FailureKind, Result, misuse};
use crate::base::text;
use crate::change::target::Target;
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::cli::request::{ChangeArgs, ReviewArgs, requests, resolve_shims, target};
use crate::config::settings::Format;
use crate::git::Repo;
use crate::ledger::BranchLedger;
use crate::ledger::convergence::State;
use crate::ledger::store::LedgerStore;
use crate::report::formats;
use crate::report::formats::terminal::{self, Screen};
use crate::report::{RepoState, Report};
use crate::review::plan::Plan;
use crate::review::request::Update;
use crate::review::round_plan::RoundPlan;
use crate::review::{self, status};
use crate::reviewer::caller;
use crate::sys::{own_secrets, process};

/// The environment variable that tells the child of `--background` what it is. It holds the
/// parent's pid, so it means nothing to a reviewer's commands, which inherit it but have another
/// parent.
const DETACHED: &str = "RUBBER_DUCK_DETACHED_FROM";

/// The line on stderr with which the child tells its parent that the review has begun.
const BEGUN: &str = "\0begun";

pub fn review(args: &ReviewArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let store = LedgerStore::of(&repo)?;
    if !args.dry_run {
        caller::check_network()?;
    }
    if args.background && !is_detached() {
        caller::check_background()?.inspect(|note| output::note(note));
        return detach(|| {
            let mut report = status::status(&repo, &store.of_latest_review()?)?;
            report.drop_earlier_rounds();
            output::print_report(&repo, &report, output::report_format(&repo, &report, args.format))
                .map(drop)
        });
    }
    let (target, store, ledger) = target_with_its_ledger(&repo, store, &args.change)?;
    if !args.dry_run {
        resolve_shims(&target)?;
    }
    let description = target.description.clone();
    let (requests, settings) = requests(&repo, &ledger, args, target)?;
    let format = args.format.or(settings.format).unwrap_or_default();
    if args.dry_run {
        return dry_run::print(&RoundPlan::new(&repo, &store, &requests)?, format);
    }
    let progress = ProgressLines::new();
    let unstored = Mutex::new(Vec::new());
    let observe = |update: Update<'_>| match update {
        Update::Begun if args.background => tell_parent_begun(),
        Update::Planned(planned) if !args.background => {
            output::note(&format!("Reviewing {description}: {planned}"))
        }
        Update::Unstored(verdict) => {
            unstored.lock().unwrap_or_else(PoisonError::into_inner).push(verdict.clone())
        }
        update => progress.show(update),
    };
    let result = review::review(&repo, &store, &requests, &observe);
    let unstored = unstored.into_inner().unwrap_or_else(PoisonError::into_inner);
    // Verdicts that could not be stored are printed anyway, since their calls were paid for.
    if let Err(failure) = &result
        && !unstored.is_empty()
    {
        let now = RepoState { directory: repo.current_directory(), ..RepoState::default() };
        let ledger = store.read().unwrap_or_default();
        let report = Report::of_unstored(ledger, &now, failure.clone(), unstored);
        return print_unstored(&repo, &report, format);
    }
    match result? {
        Some(report) => output::print_report(&repo, &report, format),
        None => {
            let why = "a review of this branch is already running, so this one did not start";
            if format == Format::Gitlab {
                output::print_code_quality_of(&Failure::system(why))?;
            }
            output::note(why);
            output::note(
                "hint: wait for it with `rubber-duck status --wait`, or end it with `rubber-duck cancel`",
            );
            Ok(Exit::Review(State::Running))
        }
    }
}

/// The target, and the part of the ledger in which its review belongs. `store` is the checked-out
/// branch's. The result is another part for a plan, an audit, a focused review or a range of
/// another branch.
fn target_with_its_ledger(
    repo: &Repo,
    store: LedgerStore,
    change: &ChangeArgs,
) -> Result<(Target, LedgerStore, BranchLedger)> {
    let mut ledger = store.read()?;
    let target = target(repo, &ledger, change)?;
    let store = store.for_target(&target)?;
    if (&store.branch, &store.track) != (&ledger.branch.name, &ledger.branch.track) {
        ledger = store.read()?;
    }
    Ok((target, store, ledger))
}

/// Prints a report with verdicts that could not be stored. Only text and JSON have a place for
/// those. In any other format, or if stdout fails too, they go to stderr.
fn print_unstored(repo: &Repo, report: &Report, format: Format) -> Result<Exit> {
    let screen = output::screen(repo);
    let verdicts = terminal::unstored_verdicts(&report.unstored, &screen);
    let plain_screen = Screen { is_terminal: false, ..output::screen(repo) };
    let plain = terminal::unstored_verdicts(&report.unstored, &plain_screen);
    let plain = anstream::adapter::strip_str(&plain).to_string();
    let page = formats::report(report, format, &screen)?;
    let printed = output::print(&if format == Format::Text { verdicts + &page } else { page });
    if printed.is_err() || !matches!(format, Format::Text | Format::Json) {
        plain.lines().for_each(output::note);
        report.failure.as_ref().map(output::report);
    }
    Ok(Exit::Review(report.state))
}

/// `prompt`: prints what a review would send to the reviewer, and calls no model.
pub fn prompt(change: ChangeArgs) -> Result<Exit> {
    let repo = Repo::current()?;
    let (target, store, ledger) = target_with_its_ledger(&repo, LedgerStore::of(&repo)?, &change)?;
    let (mut requests, _) = requests(&repo, &ledger, &ReviewArgs::from(change), target)?;
    let mut request = requests.swap_remove(0);
    // Whoever gets the printed prompt works in this checkout.
    request.in_place = true;
    let mut plan = Plan::new(&repo, &store, &request)?;
    if let Some(failure) = &plan.brief().deny_filter.unreadable {
        return Err(failure.clone());
    }
    // A change that is already reviewed needs no call, so plan as `review --all` would.
    if !plan.calls_reviewer() {
        request.all = true;
        plan = Plan::new(&repo, &store, &request)?;
    }
    for note in [plan.notes(&request), plan.unreadable_notes(&request)].concat() {
        output::note(&format!("note: {note}"));
    }
    let prompts = review::prompts(&request, &plan);
    if prompts.is_empty() {
        return Err(misuse(
            "no reviewer would be called: every changed file is excluded, encrypted, denied or too large",
        ));
    }
    let mut page = String::new();
    for (position, (name, prompt)) in prompts.iter().enumerate() {
        if prompts.len() > 1 {
            page += &format!(
                "======== prompt {} of {}: {name} ========\n",
                position + 1,
                prompts.len()
            );
        }
        page += &own_secrets::mask().text(prompt);
    }
    output::print(&text::printable(&page))?;
    Ok(Exit::Done)
}

/// Whether this process is the child of `review --background`.
fn is_detached() -> bool {
    std::env::var(DETACHED).is_ok_and(|pid| pid == std::os::unix::process::parent_id().to_string())
}

fn tell_parent_begun() {
    process::close_inherited();
    let _ = writeln!(std::io::stderr(), "{BEGUN}");
}

/// Starts this command again in the background, and passes its stderr on until the review has
/// begun. `on_begun` then prints the review's status.
fn detach(on_begun: impl FnOnce() -> Result<()>) -> Result<Exit> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let mut command =
        process::detached_self(&arguments.iter().map(OsString::as_os_str).collect::<Vec<_>>())?;
    command
        .env(DETACHED, std::process::id().to_string())
        .stdin(Stdio::inherit())
        .stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start the background review")?;
    for line in
        BufReader::new(child.stderr.take().context("the background review has no stderr")?).lines()
    {
        match line? {
            line if line == BEGUN => return on_begun().map(|()| Exit::Review(State::Running)),
            line => output::note(&line),
        }
    }
    let status = child.wait()?;
    // The child has already said why it did not begin, so only its exit code is left to pass on.
    let early_endings = [
        Exit::Failed(FailureKind::Crash),
        Exit::Failed(FailureKind::SetUp),
        Exit::Review(State::Running),
    ];
    early_endings
        .into_iter()
        .find(|exit| status.code() == Some(exit.code().into()))
        .with_context(|| format!("the background review ended before it began ({status})"))
}
