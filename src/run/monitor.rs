//! The monitor: a second rubber-duck process that owns one call from its start to its clean-up.
//!
//! # The problem
//!
//! A reviewer's CLI runs for minutes and starts programs of its own. Its call may need copies of
//! the user's files and of a login. Meanwhile the command that wants the verdict can die at any
//! moment, for example when an agent's shell times out and sends SIGKILL. A killed process runs no
//! clean-up, so the CLI would go on spending tokens and the copies would stay on disk.
//!
//! # The remedy
//!
//! The command (the "parent") never starts a reviewer itself. It writes the [`Job`] and the prompt
//! into a new [`Scratch`] directory, and starts this binary again in a session of its own, where a
//! signal to the parent's process group does not reach it. That process, the monitor, then:
//!
//! 1. Locks the directory, and reserves disk space for the final [`LaunchRecord`].
//! 2. Tells the parent that it is ready. This and later [`Progress`] goes through its stdout.
//! 3. Runs the reviewer, confined, and copies its output into the capture.
//! 4. Ends the reviewer if it stalls or is cancelled, and ends every process that it left behind.
//! 5. Removes the copies, and writes how the call ended into the launch record.
//!
//! Each of the two processes can tell when the other dies. The monitor's stdin is a pipe that
//! becomes readable when the parent is signalled or dies, and the monitor then cancels the call. (A
//! launcher's `--background` call has no such pipe, since it is meant to outlive its parent.) When
//! the monitor dies, the kernel releases its lock. Whoever finds the lock free and the private
//! files still there ends the reviewer and cleans up: see [`Scratch::recover`].
//!
//! # A worked case
//!
//! `rubber-duck review` has started codex, and is then killed with SIGKILL. The pipe closes, so the
//! monitor wakes up. It sends SIGTERM to codex and its children, and SIGKILL to any that are left
//! three seconds later. It saves codex's login if that was refreshed, removes the private files,
//! and records the status `signal` with the failure `cancelled`.
//!
//! Had the monitor been killed instead, `review` would see the monitor's stdout close with no
//! status in the launch record. It would find codex's processes by a tag in their environment, end
//! them, and clean up. Had both been killed, the next review would do that in its
//! [`purge`](super::scratch::cleanup::purge).

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;

use super::host::MonitorHost;
use super::job::{Job, Lifetime, Progress};
use super::scratch::Scratch;
use super::scratch::record::{LaunchRecord, NOT_FOUND, Reservation};
use super::start_dir::{EmptyFolder, StartDir};
use crate::base::error::{Failure, FailureKind, Result, misuse};
use crate::base::text;
use crate::git::index::Watch;
use crate::reviewer::call::CallEnd;
use crate::sandbox::confinement::Confinement;
use crate::sys::{interrupt, process};

/// Runs the job that the parent has left in `directory`.
pub fn monitor(directory: &Path) -> Result<()> {
    let scratch = Scratch::at(directory);
    let Some((mut record, job, lifetime)) = unclaimed_launch(&scratch) else {
        return Err(misuse(
            "`monitor` is internal: it runs only a call that rubber-duck has just prepared",
        ));
    };
    process::close_inherited();
    let (_lock, reservation) = take_ownership(&scratch, &mut record)
        .inspect_err(|failure| Progress::Broken(failure.to_string()).tell())?;
    if lifetime == Lifetime::Attached {
        cancel_with_parent();
    }
    Progress::Ready.tell();

    if let Err(error) = run(&job, &scratch, &mut record) {
        let reason = format!("spawn failed: Error: {error}");
        record.status = Some(text::clip(&reason, 1000));
        record.failure = Some(match error.kind {
            FailureKind::SetUp | FailureKind::Policy | FailureKind::ToolsDropped => error,
            _ => Failure { reason, ..error },
        });
    }
    if interrupt::is_requested() {
        (record.status, record.failure) = (Some("signal".to_owned()), Some(Failure::cancelled()));
    }
    // The status is written last, so that whoever sees it knows that the clean-up is over.
    let problems = scratch.clean_up();
    if !problems.is_empty()
        && let Ok(mut stderr) = File::options().create(true).append(true).open(scratch.stderr())
    {
        let _ = writeln!(stderr, "{}", problems.join("\n"));
    }
    record.protection.warnings.extend(problems);
    reservation.write(&record)
}

/// The call that is waiting in this directory, if rubber-duck has set it up and no monitor has
/// taken it.
fn unclaimed_launch(scratch: &Scratch) -> Option<(LaunchRecord, Job, Lifetime)> {
    let record = LaunchRecord::read(scratch).ok()??;
    let (job, lifetime): (Job, Lifetime) =
        serde_json::from_slice(&std::fs::read(scratch.job()).ok()?).ok()?;
    if record.tool != job.reviewer.id() || record.monitor.is_some() || record.status.is_some() {
        return None;
    }
    Some((record, job, lifetime))
}

/// Locks the directory, reserves the space for the final launch record, and records this process as
/// the monitor.
fn take_ownership(scratch: &Scratch, record: &mut LaunchRecord) -> Result<(File, Reservation)> {
    interrupt::catch()?;
    let lock = scratch.own()?;
    let reservation = Reservation::new(scratch)?;
    record.monitor = Some(std::process::id());
    record.write(scratch)?;
    Ok((lock, reservation))
}

/// Cancels the call once the parent is signalled or dies. Our stdin is the parent's interrupt pipe.
fn cancel_with_parent() {
    std::thread::spawn(|| {
        let stdin = std::io::stdin();
        while !interrupt::readable(&[stdin.as_fd()], None)[0] {}
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
    });
}

/// Makes the call, and notes in the launch record how it ended.
fn run(job: &Job, scratch: &Scratch, record: &mut LaunchRecord) -> Result<()> {
    let adapter = job.reviewer.adapter();
    if !adapter.is_installed() {
        record.status = Some(NOT_FOUND.to_owned());
        return Ok(());
    }
    let constraints = job.reviewer.constraints(&job.project)?;
    let empty = EmptyFolder::create(job, scratch)?;
    let start = StartDir::prepare(job, scratch, &empty.path)?;
    let watch = start.work_tree().cloned().map(Watch::start).transpose()?;
    let mut host = MonitorHost::new(job, scratch, &start, &constraints);
    let end = host.call(&empty.path);
    record.protection = std::mem::take(&mut host.protection);
    let end = end?;

    let mut usage = adapter.extra_usage(&scratch.private()).unwrap_or_default();
    usage.duration_ms = host.elapsed().and_then(|elapsed| elapsed.as_millis().try_into().ok());
    record.usage = Some(usage);
    if record.protection.confinement == Some(Confinement::Landlock) {
        record.key_helper = constraints.account.helper.map(str::to_owned);
    }
    record.status = Some(match end {
        CallEnd::Exited(code) => code.to_string(),
        CallEnd::Lingered => "0".to_owned(),
        CallEnd::Signalled => "signal".to_owned(),
        CallEnd::Stopped(failure) => {
            record.failure = Some(failure);
            "signal".to_owned()
        }
    });
    record.protection.changed_files = watch.map(|watch| watch.changed()).transpose()?;
    // Some problems show only in the CLI's own logs, which the clean-up is about to remove.
    if record.status.as_deref() == Some("0") {
        if job.is_our_prompt() {
            record.lost_history = adapter.log_shows_lost_history(&scratch.private());
        } else {
            record.failure = adapter.hidden_failure(&scratch.private());
        }
    }
    Ok(())
}
