//! `prepare` and `codex|claude|copilot`: the commands that replace run-review.mts.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::exit::Exit;
use super::output;
use super::run_options::{RunOptions, seconds};
use crate::command::launcher::{prepare, prompt_file, wait};
use crate::domain::error::{FailureKind, Result, misuse};
use crate::domain::verdict;
use crate::reviewer::{Reviewer, Role};
use crate::run::capture::Capture;
use crate::run::scratch::purge::purge;
use crate::run::{Job, Lifetime, Progress, Workdir, monitor};
use crate::sys::interrupt;

const DEFAULT_TIMEOUT_SECONDS: u64 = 3600;

#[derive(Args)]
pub struct LaunchArgs {
    /// The prompt file; with --extract, a launch's output file
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Return at once, printing the output file and the pid that cancels
    #[arg(long)]
    background: bool,
    /// Accepted for run-review.mts's callers; the prompt always goes by stdin
    #[arg(long)]
    stdin_prompt: bool,
    /// Print the report of a background launch
    #[arg(long, conflicts_with_all = ["background", "stdin_prompt", "capture", "RunOptions"])]
    extract: bool,
    /// With --extract: wait until the review has ended
    #[arg(long)]
    wait: bool,
    /// With --wait: give up after this many seconds [default: 3600]
    #[arg(long, value_name = "S", num_args = 0..=1, default_missing_value = "", allow_negative_numbers = true)]
    timeout: Option<String>,
    #[arg(long, hide = true)]
    capture: Option<PathBuf>,
    #[command(flatten)]
    run: RunOptions,
}

pub fn prepare(sections: &[String]) -> Result<Exit> {
    let [section] = sections else { return Err(misuse("prepare takes exactly one <section>")) };
    let path = prepare::prepare(section)?;
    purge().iter().for_each(|problem| output::note(problem));
    output::print(&format!("{}\n", path.display()))?;
    Ok(Exit::Done)
}

/// Any error but a refusal is a failed review, in the line that callers match on.
pub fn run(reviewer: Reviewer, args: LaunchArgs) -> Result<Exit> {
    let mut kept = None;
    match dispatch(reviewer, args, &mut kept) {
        Ok(()) => Ok(Exit::Done),
        Err(failure) if failure.kind == FailureKind::SetUp => Err(failure),
        Err(failure) => {
            let kept = kept
                .filter(|file| file.exists())
                .map(|file| format!("; output kept at {}", file.display()));
            output::note(&format!(
                "review FAILED - relaunch ({}{})",
                failure.reason,
                kept.unwrap_or_default()
            ));
            output::note_hint(&failure);
            Ok(Exit::Failed(failure.during_review().kind))
        }
    }
}

fn dispatch(reviewer: Reviewer, args: LaunchArgs, kept: &mut Option<PathBuf>) -> Result<()> {
    let timeout = match (&args.timeout, args.extract, args.wait) {
        (_, false, true) => return Err(misuse("--wait applies only to --extract")),
        (Some(_), _, false) => return Err(misuse("--timeout applies only to --extract --wait")),
        (Some(text), ..) => seconds(text)
            .map_err(|_| misuse("--timeout requires a whole number of seconds, at least 1"))?,
        (None, ..) => DEFAULT_TIMEOUT_SECONDS,
    };
    let capture = match (args.files.as_slice(), &args.capture) {
        ([file], Some(directory)) => return monitor::monitor(reviewer, file, directory),
        ([file], None) if args.extract => {
            Capture { reviewer, file: file.clone(), is_foreground: false }
        }
        ([file], None) => match launch(reviewer, file, &args)? {
            Some(capture) => capture,
            None => return Ok(()),
        },
        _ if args.extract => return Err(misuse("--extract takes exactly one <output-file>")),
        _ => return Err(misuse("expected exactly one <prompt-file>")),
    };
    *kept = Some(capture.file.clone());
    if args.wait {
        wait::wait(&capture, Duration::from_secs(timeout))?;
    }
    output::print_json(&capture.extract()?.report()?)
}

/// The capture of a foreground launch, once it has ended.
fn launch(reviewer: Reviewer, file: &Path, args: &LaunchArgs) -> Result<Option<Capture>> {
    let prompt = prompt_file::read(file)?;
    if !args.background {
        reviewer.program()?;
        interrupt::catch()?;
    }
    purge().iter().for_each(|problem| output::note(problem));
    let job =
        Job::new(reviewer, Role::review(verdict::SCHEMA)?, args.run.options()?, Workdir::Caller)?;
    let started = job
        .start(&prompt, if args.background { Lifetime::Background } else { Lifetime::Attached })?;
    if let Some(refusal) = job.sandbox_refusal() {
        let copy = started.capture.scratch().repo();
        output::note(&format!(
            "{refusal}: reviewing an unsandboxed snapshot copy at {}",
            copy.display()
        ));
    }
    if args.background {
        let printed = output::print(&format!(
            "output-file: {}\npid: {}\n",
            started.capture.file.display(),
            started.pid()
        ));
        // Nobody could collect or cancel a review whose path and pid were never delivered.
        return printed.inspect_err(|_| started.cancel()).map(|()| None);
    }
    let capture = started.finish(|progress| {
        if matches!(progress, Progress::Alive) {
            output::note("review stream alive");
        }
    });
    if let Some(status) = capture
        .record()?
        .and_then(|record| record.status)
        .filter(|status| !status.starts_with("spawn failed"))
    {
        output::note(&format!("reviewer exited (status={status})"));
    }
    Ok(Some(capture))
}
