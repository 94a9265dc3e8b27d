//! `--extract --wait`: sleeping until a launch has ended.

use std::time::{Duration, Instant};

use crate::base::error::{Failure, FailureKind, Result, refuse};
use crate::run::capture::Capture;
use crate::sys::files;

/// A record with no monitor of ours behind it has no lock to sleep on.
const FOREIGN_POLL: Duration = Duration::from_millis(50);

/// Returns once the record has a status or its monitor has died; extraction tells which.
pub fn wait(capture: &Capture, timeout: Duration) -> Result<()> {
    let started = Instant::now();
    let file = capture.file.display();
    loop {
        let record = capture.record()?.ok_or_else(|| {
            refuse(
                format!("no launch record beside {file}"),
                "pass the path from a background launch's `output-file:` line",
            )
        })?;
        let remaining = timeout.saturating_sub(started.elapsed());
        if record.status.is_some()
            || record.monitor.is_some()
                && files::wait_unlocked(&capture.scratch().lock(), remaining)
        {
            return Ok(());
        }
        if started.elapsed() >= timeout {
            let reason = format!(
                "--wait timed out: no exit status recorded beside {file} after {} s",
                timeout.as_secs()
            );
            return Err(Failure::new(FailureKind::Crash, reason));
        }
        std::thread::sleep(FOREIGN_POLL.min(remaining));
    }
}
