//! Turns SIGTERM, SIGINT and SIGHUP into a request to cancel, so that we can clean up before we
//! exit.
//!
//! The signal handler writes a byte to a pipe. Nobody reads that byte, so the pipe stays readable,
//! and any number of threads and child processes can wait on it. A child that has the read end also
//! notices when this process dies, since the write end then closes.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

static PIPE: OnceLock<PipeReader> = OnceLock::new();

/// Installs the handlers, and returns the read end of the pipe. From then on the signals request a
/// cancellation instead of ending the process. It may be called more than once.
pub fn catch() -> io::Result<&'static PipeReader> {
    if let Some(pipe) = PIPE.get() {
        return Ok(pipe);
    }
    let (reader, writer) = io::pipe()?;
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        if signal != SIGHUP || !is_ignored(SIGHUP) {
            signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
        }
    }
    Ok(PIPE.get_or_init(|| reader))
}

/// Sets two signals to behave as we need. Exceeding a file size limit becomes an error from
/// `write`, like a full disk, instead of a core dump. And we can wait for our children even if our
/// parent ignored SIGCHLD, a setting that we would inherit.
pub fn normalise_signals() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    // SAFETY: this restores the default action, and installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Whether the signal was ignored when we started, as under `nohup`.
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and a null new action only reads the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// The read end of the pipe, to wait on beside other descriptors. `None` until `catch` is called.
pub fn fd() -> Option<BorrowedFd<'static>> {
    PIPE.get().map(AsFd::as_fd)
}

/// Whether a signal has asked us to cancel.
pub fn is_requested() -> bool {
    fd().is_some_and(|fd| readable(&[fd], Some(Duration::ZERO))[0])
}

/// Sleeps for `pause`, or until we are asked to cancel.
pub fn sleep(pause: Duration) {
    readable(fd().as_slice(), Some(pause));
}

/// Waits until one of the descriptors can be read or has closed, or until the timeout. Returns for
/// each of them whether it is ready.
pub fn readable(fds: &[BorrowedFd<'_>], timeout: Option<Duration>) -> Vec<bool> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
        PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
    });
    // If a signal interrupts `poll`, nothing is marked as ready. Callers loop, so that is harmless.
    let _ = poll(&mut polled, timeout);
    polled.iter().map(|fd| fd.any().unwrap_or(true)).collect()
}
