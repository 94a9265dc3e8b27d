//! `double-check`: its flags, and its result as text or JSON.

use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};

use super::TextOrJson;
use super::exit::Exit;
use super::output;
use super::run_options::{RunOptions, seconds};
use crate::command::double_check::rules::sanitize;
use crate::command::double_check::{self, DoubleCheckRequest, Outcome, Publication, is_blocked};
use crate::domain::error::Result;
use crate::domain::text;
use crate::github::{PullName, RepoName, Timeouts};
use crate::reviewer::Reviewer;

pub const EXAMPLES: &str = "Examples:
  rubber-duck double-check 742 acme/shop --dry-run
  rubber-duck double-check 742 acme/shop --check 'make test'

Exit codes: 0 ready or carried, 1 failed, 2 usage, 3 needs work, 4 blocked";

const NONCE_VARIABLE: &str = "PYLOT_OUTCOME_NONCE";
const TRUSTED_VARIABLE: &str = "DC_RECEIPT_AUTHORS";

#[derive(Args)]
pub struct DoubleCheckArgs {
    /// The pull request's number or URL
    #[arg(value_name = "PR", value_parser = pull_name)]
    pull: PullName,
    /// Its repository [default: the one this checkout was cloned from]
    #[arg(value_name = "ORG/REPO", value_parser = repo_name)]
    repo: Option<RepoName>,
    /// Who reviews [default: another than the one that calls]
    #[arg(long, value_name = "R")]
    reviewer: Option<Reviewer>,
    /// The CLI that fixes [default: the reviewer, if it can]
    #[arg(long, value_name = "R", value_parser = fixer())]
    fixer: Option<Reviewer>,
    /// Review and label, but fix nothing
    #[arg(long, conflicts_with_all = ["fixer", "rework", "push_unchecked"])]
    no_fix: bool,
    /// A shell command that must pass before a fix is pushed (repeatable)
    #[arg(long, value_name = "CMD", value_parser = shell_command)]
    check: Vec<String>,
    /// Push a fix although there is no check
    #[arg(long)]
    push_unchecked: bool,
    /// Run and fix the code of a pull request from a fork
    #[arg(long)]
    allow_fork: bool,
    /// First fix what the latest trusted review asks for
    #[arg(long)]
    rework: bool,
    /// Review, and print what would be posted
    #[arg(long)]
    dry_run: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: TextOrJson,
    /// End a check or a hook after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds, default_value_t = 3600)]
    check_timeout: u64,
    /// End a call of gh after this many seconds
    #[arg(long, value_name = "S", value_parser = seconds, default_value_t = 60)]
    gh_timeout: u64,
    /// Wait this many seconds at most for rate limits, and for GitHub to show a push
    #[arg(long, value_name = "S", value_parser = seconds, default_value_t = 600)]
    gh_wait: u64,
    #[command(flatten)]
    run: RunOptions,
}

fn pull_name(text: &str) -> Result<PullName, &'static str> {
    PullName::parse(text)
        .ok_or("it must be a number, or a URL like https://github.com/ORG/REPO/pull/742")
}

fn repo_name(text: &str) -> Result<RepoName, &'static str> {
    RepoName::parse(text).ok_or("it must be ORG/REPO or HOST/ORG/REPO")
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
        dry_run: args.dry_run,
        timeouts: Timeouts {
            deadline: Duration::from_secs(args.gh_timeout),
            longest_wait: Duration::from_secs(args.gh_wait),
        },
        trusted_logins: trusted.split_whitespace().map(str::to_owned).collect(),
        nonce,
    };
    let conclusion = double_check::run(&request, &output::note);
    if let Err(failure) = &conclusion.outcome {
        let word = if is_blocked(failure) { "blocked" } else { "error" };
        output::note(&format!("{word}: {}", sanitize::line(&failure.reason)));
        output::note_hint(failure);
    }
    match args.format {
        TextOrJson::Text => {
            let mut page = conclusion.outcome.as_ref().map(describe).unwrap_or_default();
            if let Some(marker) = &conclusion.marker {
                page += &format!("{marker}\n");
            }
            output::print(&text::printable(&page))?;
        }
        TextOrJson::Json => {
            let fields = as_json(&conclusion.outcome);
            output::print(&sanitize::json(fields, conclusion.marker.as_deref())?)?;
            // The marker goes to stderr, so that stdout stays one JSON value.
            if let Some(marker) = &conclusion.marker {
                output::note(marker);
            }
        }
    }
    Ok(match &conclusion.outcome {
        Ok(outcome) => Exit::PullRequest(outcome.publication().ending().verdict()),
        Err(failure) => Exit::Failed(failure.kind),
    })
}

fn describe(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Posted(posted) => format!(
            "{}comment: {}\nreport: {}\n",
            summary(&posted.publication),
            posted.comment_url,
            posted.report.display()
        ),
        Outcome::DryRun(planned) => {
            let comments = planned.comments.iter().map(|body| format!("Would post:\n\n{body}\n"));
            let or_none =
                |list: String, none: &str| if list.is_empty() { none.to_owned() } else { list };
            format!(
                "{}Label changes: {}\nreport: {}\nDry run: nothing was written to GitHub.\n",
                or_none(comments.collect(), "This verdict is posted already.\n"),
                or_none(planned.label_changes.join(", "), "none"),
                planned.report.display()
            )
        }
    }
}

fn summary(publication: &Publication) -> String {
    let verdict = publication.ending().verdict();
    let mut lines = vec![format!("{} at {}", verdict.name(), publication.receipt().head)];
    if let Some(summary) = publication.summary() {
        lines.extend(summary.review.flaw.iter().map(|flaw| format!("no usable review: {flaw}")));
        lines.extend(summary.review.items.iter().map(|item| {
            let claim = text::clip(&item.claim, 300);
            format!("{} {} {}: {claim}", item.id, summary.ruling(item), item.place)
        }));
        lines
            .extend(summary.fixes.pushed.iter().map(|pushed| format!("pushed: {}", pushed.commit)));
        lines.extend(summary.fixes.withheld.iter().map(|why| format!("not pushed: {why}")));
    }
    lines.iter().map(|line| sanitize::line(line) + "\n").collect()
}

fn as_json(outcome: &Result<Outcome>) -> Value {
    let mut json = match outcome {
        Ok(Outcome::Posted(posted)) => {
            json!({"status": "success", "comment": posted.comment_url, "report": posted.report.to_string_lossy()})
        }
        Ok(Outcome::DryRun(planned)) => json!({
            "status": "dry_run",
            "would_post": planned.comments,
            "label_changes": planned.label_changes,
            "report": planned.report.to_string_lossy(),
        }),
        Err(failure) => json!({
            "status": if is_blocked(failure) { "blocked" } else { "failed" },
            "reason": sanitize::line(&failure.reason),
        }),
    };
    if let Ok(outcome) = outcome {
        let publication = outcome.publication();
        let receipt = publication.receipt();
        json["ending"] = json!(publication.ending());
        json["verdict"] = json!(receipt.verdict);
        json["head"] = json!(receipt.head);
        json["patch_id"] = json!(receipt.patch_id);
        json["review"] = json!(publication.summary());
    }

    json
}
