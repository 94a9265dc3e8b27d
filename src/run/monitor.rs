//! The monitor: the process that owns a launch from its start to its record.

use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Instant;

use super::harden::{Hardened, harden};
use super::supervise::{CallEnd, supervise};
use super::{DEFAULT_STALL_SECONDS, Job, Lifetime, Progress};
use crate::domain::error::{Failure, FailureKind, Result, misuse};
use crate::domain::stream::cause;
use crate::reviewer::{self, Reviewer};
use crate::run::scratch::Scratch;
use crate::run::scratch::record::{LaunchRecord, NOT_FOUND, Reservation};
use crate::sys::{interrupt, process};

/// The entry point behind `--capture`.
pub fn monitor(reviewer: Reviewer, prompt_file: &Path, directory: &Path) -> Result<()> {
    let scratch = Scratch::at(directory);
    let Some((mut record, job, lifetime)) = unclaimed_launch(reviewer, prompt_file, &scratch)
    else {
        return Err(misuse("--capture is internal to --background; launch without it"));
    };
    process::close_inherited();
    let begin = |record: &mut LaunchRecord| -> Result<_> {
        interrupt::catch()?;
        let lock = scratch.own()?;
        let reservation = Reservation::new(&scratch)?;
        record.monitor = Some(std::process::id());
        record.write(&scratch)?;
        Ok((lock, reservation))
    };
    let (_lock, reservation) =
        begin(&mut record).inspect_err(|error| tell(&Progress::Broken(format!("{error}"))))?;
    if lifetime == Lifetime::Attached {
        cancel_with_launcher();
    }
    tell(&Progress::Ready);

    if let Err(error) = run(&job, &scratch, &mut record) {
        let reason = format!("spawn failed: Error: {error}");
        record.status = Some(crate::domain::text::clip(&reason, 1000));
        record.failure = Some(match error.kind {
            FailureKind::SetUp => error,
            _ => Failure { reason, ..error },
        });
    }
    if interrupt::is_requested() {
        (record.status, record.failure) = (Some("signal".to_owned()), Some(Failure::cancelled()));
    }
    let problems = scratch.clean_up();
    if let (false, Ok(mut stderr)) = (
        problems.is_empty(),
        std::fs::File::options().create(true).append(true).open(scratch.stderr()),
    ) {
        let _ = writeln!(stderr, "{}", problems.join("\n"));
    }
    record.protection.warnings.extend(problems);
    reservation.write(&record)
}

/// Only a launch that our launcher has just set up, so `--capture` bypasses no guard.
fn unclaimed_launch(
    reviewer: Reviewer,
    prompt_file: &Path,
    scratch: &Scratch,
) -> Option<(LaunchRecord, Job, Lifetime)> {
    let record = LaunchRecord::read(scratch).ok()??;
    let (job, lifetime): (Job, Lifetime) =
        serde_json::from_slice(&std::fs::read(scratch.job()).ok()?).ok()?;
    let matches = record.tool == reviewer
        && job.reviewer == reviewer
        && record.output == reviewer.profile().capture_name;
    let is_unclaimed = record.monitor.is_none() && record.status.is_none();
    (matches && is_unclaimed && prompt_file == scratch.prompt()).then_some((record, job, lifetime))
}

/// Our stdin is the launcher's interrupt pipe: readable once it is signalled or dead.
fn cancel_with_launcher() {
    std::thread::spawn(|| {
        let stdin = std::io::stdin();
        while !interrupt::readable(&[stdin.as_fd()], None)[0] {}
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
    });
}

fn tell(progress: &Progress) {
    // After `Ready`, a background launcher has gone and nobody listens.
    if let Ok(line) = serde_json::to_string(progress) {
        let _ = writeln!(std::io::stdout(), "{line}");
    }
}

fn run(job: &Job, scratch: &Scratch, record: &mut LaunchRecord) -> Result<()> {
    let Some(program) = job.reviewer.find() else {
        record.status = Some(NOT_FOUND.to_owned());
        return Ok(());
    };
    let Hardened { command, protection, watch } = harden(job, &program, scratch)?;
    record.protection = protection;
    if interrupt::is_requested() {
        return Ok(());
    }
    let adapter = job.reviewer.adapter();
    let started = Instant::now();
    let stall = job.options.stall_seconds.unwrap_or(DEFAULT_STALL_SECONDS);
    let ending = supervise(command, job.reviewer, scratch, stall, &|progress| tell(&progress))?;

    let mut usage = adapter.extra_usage(&scratch.private()).unwrap_or_default();
    usage.duration_ms = started.elapsed().as_millis().try_into().ok();
    record.usage = Some(usage);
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
        record.failure = adapter.hidden_failure(&scratch.private());
    } else {
        let stderr = std::fs::read(scratch.stderr()).unwrap_or_default();
        if cause::classify(&String::from_utf8_lossy(&stderr)) == Some(FailureKind::RejectedFlag) {
            reviewer::forget_capabilities(&program);
        }
    }
    Ok(())
}
