//! The monitor: the process that owns a launch from its start to its record.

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

pub const CAPTURE_IS_INTERNAL: &str = "--capture is internal to --background; launch without it";

/// Runs the job that a launcher has left in `directory`.
pub fn monitor(directory: &Path) -> Result<()> {
    let scratch = Scratch::at(directory);
    let Some((mut record, job, lifetime)) = unclaimed_launch(&scratch) else {
        return Err(misuse(CAPTURE_IS_INTERNAL));
    };
    process::close_inherited();
    let (_lock, reservation) = claim(&scratch, &mut record)
        .inspect_err(|failure| Progress::Broken(failure.to_string()).tell())?;
    if lifetime == Lifetime::Attached {
        cancel_with_launcher();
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
    let problems = scratch.clean_up();
    if !problems.is_empty()
        && let Ok(mut stderr) = File::options().create(true).append(true).open(scratch.stderr())
    {
        let _ = writeln!(stderr, "{}", problems.join("\n"));
    }
    record.protection.warnings.extend(problems);
    reservation.write(&record)
}

/// The launch in this directory, if our launcher has set it up and no monitor has taken it.
fn unclaimed_launch(scratch: &Scratch) -> Option<(LaunchRecord, Job, Lifetime)> {
    let record = LaunchRecord::read(scratch).ok()??;
    let (job, lifetime): (Job, Lifetime) =
        serde_json::from_slice(&std::fs::read(scratch.job()).ok()?).ok()?;
    if record.tool != job.reviewer.id() || record.monitor.is_some() || record.status.is_some() {
        return None;
    }
    Some((record, job, lifetime))
}

/// Takes the directory, and reserves the space for its final record.
fn claim(scratch: &Scratch, record: &mut LaunchRecord) -> Result<(File, Reservation)> {
    interrupt::catch()?;
    let lock = scratch.own()?;
    let reservation = Reservation::new(scratch)?;
    record.monitor = Some(std::process::id());
    record.write(scratch)?;
    Ok((lock, reservation))
}

/// Cancels the run once the launcher is signalled or dead. Our stdin is its interrupt pipe.
fn cancel_with_launcher() {
    std::thread::spawn(|| {
        let stdin = std::io::stdin();
        while !interrupt::readable(&[stdin.as_fd()], None)[0] {}
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
    });
}

/// Makes the call, and notes in the record how it ended.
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
    let ending = host.call(&empty.path);
    record.protection = std::mem::take(&mut host.protection);
    let ending = ending?;

    let mut usage = adapter.extra_usage(&scratch.private()).unwrap_or_default();
    usage.duration_ms = host.elapsed().and_then(|elapsed| elapsed.as_millis().try_into().ok());
    record.usage = Some(usage);
    if record.protection.confinement == Some(Confinement::Landlock) {
        record.key_helper = constraints.account.helper.map(str::to_owned);
    }
    record.status = Some(match ending {
        CallEnd::Exited(code) => code.to_string(),
        CallEnd::Lingered => "0".to_owned(),
        CallEnd::Signalled => "signal".to_owned(),
        CallEnd::Stopped(failure) => {
            record.failure = Some(failure);
            "signal".to_owned()
        }
    });
    record.protection.changed_files = watch.map(|watch| watch.changed()).transpose()?;
    if record.status.as_deref() == Some("0") {
        if job.is_our_prompt() {
            record.lost_history = adapter.log_shows_lost_history(&scratch.private());
        } else {
            record.failure = adapter.hidden_failure(&scratch.private());
        }
    }
    Ok(())
}
