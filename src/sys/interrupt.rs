//! TERM, INT and HUP as a pipe that becomes readable and stays so.
//!
//! Any number of threads and child processes can wait on it: nobody reads the byte. A child
//! that holds the read end also sees this process die, since the write end then closes.

use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

static PIPE: OnceLock<PipeReader> = OnceLock::new();

/// From now on these signals ask for a cancellation instead of ending the process.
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

/// Makes a file size limit an error from `write`, like a full disk, instead of a core dump;
/// and lets children be waited for even if our parent ignored their exits.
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

pub fn fd() -> Option<BorrowedFd<'static>> {
    PIPE.get().map(AsFd::as_fd)
}

pub fn is_requested() -> bool {
    fd().is_some_and(|fd| readable(&[fd], Some(Duration::ZERO))[0])
}

/// Sleeps for so long, or until a signal comes.
pub fn sleep(pause: Duration) {
    readable(fd().as_slice(), Some(pause));
}

/// Sleeps until a descriptor can be read or has closed, or time is up, and says which can.
pub fn readable(fds: &[BorrowedFd<'_>], timeout: Option<Duration>) -> Vec<bool> {
    let mut polled: Vec<_> = fds.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)).collect();
    let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
        PollTimeout::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(PollTimeout::MAX)
    });
    // A signal interrupts the call, and callers loop; nothing is marked ready then.
    let _ = poll(&mut polled, timeout);
    polled.iter().map(|fd| fd.any().unwrap_or(true)).collect()
}
