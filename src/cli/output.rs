//! The only place that prints, and the exit codes.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use nix::libc;

use crate::domain::error::{Failure, Refusal};
use crate::domain::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A verdict from the launcher; convergence from the other commands.
    Success = 0,
    NoReview = 1,
    Usage = 2,
    /// Findings are open, files are unread or the review is stale.
    NeedsWork = 3,
    NeedsPerson = 4,
    Running = 5,
}

/// A closed or full stdout is an error, since exit 0 says that the result was delivered.
pub fn print(text: &str) -> Result<()> {
    anyhow::ensure!(!was_closed(), "cannot write to stdout: it is closed");
    let mut stdout = anstream::stdout().lock();
    stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
        .context("cannot write to stdout")
}

/// Rust's runtime puts `/dev/null` in place of a closed stdout before `main`, so the
/// descriptor is looked at earlier than that, from the loader's list of initialisers.
fn was_closed() -> bool {
    static CLOSED: AtomicBool = AtomicBool::new(false);

    extern "C" fn look() {
        // SAFETY: `F_GETFD` only reads a descriptor's flags, and fails on a closed one.
        CLOSED.store(unsafe { libc::fcntl(libc::STDOUT_FILENO, libc::F_GETFD) } == -1, Relaxed);
    }

    #[used]
    #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
    #[cfg_attr(not(target_os = "macos"), unsafe(link_section = ".init_array"))]
    static LOOK: extern "C" fn() = look;

    CLOSED.load(Relaxed)
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&text::printable_json(value)?)
}

/// One line on stderr, whatever the text holds. Nothing depends on it arriving.
pub fn note(line: &str) {
    let line = text::printable(line).replace('\n', " ");
    let _ = writeln!(std::io::stderr(), "{}", line.trim_end());
}

/// Prints the error with its hint, and gives its exit code.
pub fn report(error: &anyhow::Error) -> Exit {
    note(&format!("error: {error:#}"));
    note_hint(&Failure::from_error(error));
    if error.is::<Failure>() && !error.is::<Refusal>() { Exit::NoReview } else { Exit::Usage }
}

pub fn note_hint(failure: &Failure) {
    if let Some(hint) = &failure.hint {
        note(&format!("hint: {hint}"));
    }
}
