//! `double-check`: a second review of a GitHub pull request. It posts a comment with the findings
//! and a verdict, `ready` or `needs-work`, and sets a label.
//!
//! Models only judge and fix. The program decides the scope, the verdict and the labels, in the
//! pure module [`rules`]. A double-check uses no ledger: what the next one needs to know is in a
//! hidden verdict line of the posted comment. Its last line of output is the marker, from which a
//! dispatcher (a program that starts double-checks) learns how it ended.
//!
//! This file has the flags and the exit code. [`stages`] is the place to start reading, and it runs
//! four stages in order:
//!
//! 1. [`setup`] reads the pull request and chooses the scope and the tier.
//! 2. [`review`] calls the reviewer, and [`publication`] turns the reply into a verdict.
//! 3. [`fix`] lets a CLI fix the findings, and [`deliver`] checks and pushes that fix.
//! 4. [`post`] writes the comment and the labels, each guarded by [`head`].
//!
//! The other files are:
//!
//! - [`repeat`] and [`rework`]: `--repeat`, `--verdict-of` and `--rework`.
//! - [`session`]: the request, the settings and the state that all stages share.
//! - [`workspace`]: the private copy of the repository, and the pull request's current head.
//! - [`rights`]: whether the token may make the writes that are needed.
//! - [`prompts`]: what the reviewer and the fixer are told.
//! - [`folder`] and [`page`]: the files that are left on disk, and the printed result.
//! - [`failure`]: the failures that only this command has.

mod deliver;
mod failure;
mod fix;
mod folder;
mod head;
mod page;
mod post;
mod prompts;
mod publication;
mod repeat;
mod review;
mod rework;
mod rights;
mod rules;
mod session;
mod setup;
mod stages;
mod workspace;

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use self::failure::is_blocked;
use self::rules::review::PullVerdict;
use self::rules::sanitize;
use self::session::DoubleCheckRequest;
use crate::base::error::Result;
use crate::change::Oid;
use crate::cli::arguments::{RunOptions, seconds};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::github::address::{PullName, RepoName};
use crate::github::transport::Timeouts;
use crate::reviewer::registry::Reviewer;

pub const EXAMPLE: &str = "Example:\n  rubber-duck double-check 742 acme/shop --check 'make test'";
pub const EXAMPLES: &str = "Examples:
  rubber-duck double-check 742 acme/shop --dry-run
  rubber-duck double-check 742 acme/shop --check 'make test'

Exit codes: 0 ready or carried, 1 failed, 2 usage, 3 needs work, 4 blocked";

const FIXES: &str = "Fixes";
const CI: &str = "For CI";
const TIME: &str = "Time limits";

/// Holds a secret of the dispatcher. The marker repeats it, so no other output can pose as one.
const NONCE_VARIABLE: &str = "PYLOT_OUTCOME_NONCE";
/// Lists more logins to trust, with commas or spaces between them. Despite its name, it has nothing
/// to do with signed receipts.
const TRUSTED_VARIABLE: &str = "DC_RECEIPT_AUTHORS";

#[derive(Args)]
pub struct DoubleCheckArgs {
    /// The pull request's number or URL
    #[arg(value_name = "PR", value_parser = pull_name)]
    pull: PullName,
    /// Its repository [default: the one this checkout was cloned from]
    #[arg(value_name = "ORG/REPO", value_parser = repo_name)]
    repo: Option<RepoName>,
    /// Who reviews [default: not the agent that runs this command]
    #[arg(long, value_name = "R")]
    reviewer: Option<Reviewer>,
    /// The CLI that fixes [default: the reviewer, if it can]
    #[arg(long, value_name = "R", value_parser = fixer(), hide_short_help = true, help_heading = FIXES)]
    fixer: Option<Reviewer>,
    /// Review and label, but fix nothing
    #[arg(long, conflicts_with_all = ["fixer", "rework", "push_unchecked"])]
    no_fix: bool,
    /// Must pass before a fix is pushed (repeatable)
    #[arg(long, value_name = "CMD", value_parser = shell_command)]
    check: Vec<String>,
    /// Push a fix although there is no check
    #[arg(long, hide_short_help = true, help_heading = FIXES)]
    push_unchecked: bool,
    /// Run and fix the code of a pull request from a fork
    #[arg(long, hide_short_help = true, help_heading = FIXES)]
    allow_fork: bool,
    /// First fix what the latest trusted review asks for
    #[arg(long, hide_short_help = true, help_heading = FIXES)]
    rework: bool,
    /// Review, and print what would be posted
    #[arg(
        long,
        value_name = "WHEN",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "always"
    )]
    dry_run: Option<DryRun>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: CheckFormat,
    /// Exit 4 on a draft, with no review
    #[arg(long, hide_short_help = true, help_heading = CI)]
    no_draft: bool,
    /// If this head and change have a verdict, good or bad, repeat it with no review
    #[arg(long, conflicts_with = "rework", hide_short_help = true, help_heading = CI)]
    repeat: bool,
    /// Only repeat the verdict of this head; exit 4 if it has none, or is no longer the head
    #[arg(long, value_name = "COMMIT", value_parser = commit_id, conflicts_with_all = ["rework", "repeat"], hide_short_help = true, help_heading = CI)]
    verdict_of: Option<Oid>,
    /// End a check or a hook after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds, default_value_t = 3600, hide_short_help = true, help_heading = TIME)]
    check_timeout: u64,
    /// End a call of gh after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds, default_value_t = 60, hide_short_help = true, help_heading = TIME)]
    gh_timeout: u64,
    /// Wait this many seconds at most for rate limits, and for GitHub to show a push
    #[arg(long, value_name = "S", value_parser = seconds, default_value_t = 600, hide_short_help = true, help_heading = TIME)]
    gh_wait: u64,
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum CheckFormat {
    #[default]
    Text,
    Json,
    // Annotations for GitHub Actions on stdout, and the text on stderr.
    Github,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRun {
    /// The same as no value
    Always,
    /// Only if the token may not write, as on a fork's pull request
    Auto,
}

fn pull_name(text: &str) -> Result<PullName, &'static str> {
    PullName::parse(text)
        .ok_or("it must be a number, or a URL like https://github.com/ORG/REPO/pull/742")
}

fn repo_name(text: &str) -> Result<RepoName, &'static str> {
    RepoName::parse(text).ok_or("it must be ORG/REPO or HOST/ORG/REPO")
}

fn commit_id(text: &str) -> Result<Oid, &'static str> {
    Oid::parse(text).ok_or("it must be the full id of a commit")
}

fn shell_command(text: &str) -> Result<String, &'static str> {
    (!text.trim().is_empty()).then(|| text.to_owned()).ok_or("an empty command checks nothing")
}

fn fixer() -> impl TypedValueParser<Value = Reviewer> {
    let names = PossibleValuesParser::new(Reviewer::clis().map(Reviewer::name));
    names.try_map(|name| Reviewer::find(&name).map_err(|failure| failure.reason))
}

pub fn run(args: DoubleCheckArgs) -> Result<Exit> {
    let nonce = std::env::var(NONCE_VARIABLE).ok().filter(|nonce| !nonce.is_empty());
    // SAFETY: no other thread has been started. No model or check may learn the nonce.
    unsafe { std::env::remove_var(NONCE_VARIABLE) };
    let trusted = std::env::var(TRUSTED_VARIABLE).unwrap_or_default().replace(',', " ");
    let request = DoubleCheckRequest {
        pull: args.pull,
        repo: args.repo,
        reviewer: args.reviewer,
        fixer: args.fixer,
        options: args.run.options()?,
        no_fix: args.no_fix,
        checks: args.check,
        check_deadline: Duration::from_secs(args.check_timeout),
        push_unchecked: args.push_unchecked,
        allow_fork: args.allow_fork,
        rework: args.rework,
        dry_run: args.dry_run == Some(DryRun::Always),
        dry_run_if_read_only: args.dry_run == Some(DryRun::Auto),
        no_draft: args.no_draft,
        repeat: args.repeat,
        verdict_of: args.verdict_of,
        timeouts: Timeouts {
            deadline: Duration::from_secs(args.gh_timeout),
            longest_wait: Duration::from_secs(args.gh_wait),
        },
        trusted_logins: trusted.split_whitespace().map(str::to_owned).collect(),
        nonce,
    };
    let conclusion = stages::run(&request, &output::note);
    if let Err(failure) = &conclusion.outcome {
        if let Some(cost) = page::cost(&conclusion.cost) {
            output::note(&cost);
        }
        let word = if is_blocked(failure) { "blocked" } else { "error" };
        output::note(&format!("{word}: {}", sanitize::line(&failure.reason)));
        output::note_next_step(failure);
    }
    match args.format {
        CheckFormat::Text => output::print(&page::text(&conclusion))?,
        CheckFormat::Json => {
            output::print(&page::json(&conclusion)?)?;
            // The marker goes to stderr, so that stdout stays one JSON value.
            if let Some(marker) = &conclusion.marker {
                output::note(marker);
            }
        }
        CheckFormat::Github => {
            page::text(&conclusion).lines().for_each(output::note);
            output::print(&page::annotations(&conclusion))?;
        }
    }
    Ok(match &conclusion.outcome {
        Ok(outcome) => Exit::PullRequest { is_ready: outcome.verdict() == PullVerdict::Ready },
        Err(failure) => Exit::Failed(failure.kind),
    })
}
