//! `review --background`: the same command again, in a session of its own.
//!
//! The caller waits until that one has pinned the content, so a refusal still comes at once
//! and later edits cannot change what is reviewed.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use crate::base::error::{Context, FailureKind, Result};
use crate::cli::exit::Exit;
use crate::cli::output;
use crate::ledger::convergence::State;
use crate::sys::process;

/// Holds the caller's pid, so that a reviewer's commands do not inherit the meaning.
const DETACHED: &str = "RUBBER_DUCK_DETACHED_FROM";
const BEGUN: &str = "\0begun";

pub fn is_detached() -> bool {
    std::env::var(DETACHED).is_ok_and(|pid| pid == std::os::unix::process::parent_id().to_string())
}

pub fn announce() {
    process::close_inherited();
    let _ = writeln!(std::io::stderr(), "{BEGUN}");
}

/// Starts the review in the background. `on_begun` prints where the review stands.
pub fn detach(on_begun: impl FnOnce() -> Result<()>) -> Result<Exit> {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let mut command =
        process::detached_self(&arguments.iter().map(OsString::as_os_str).collect::<Vec<_>>())?;
    command
        .env(DETACHED, std::process::id().to_string())
        .stdin(Stdio::inherit())
        .stderr(Stdio::piped());
    let mut child = command.spawn().context("cannot start the background review")?;
    for line in
        BufReader::new(child.stderr.take().context("the background review has no stderr")?).lines()
    {
        match line? {
            line if line == BEGUN => return on_begun().map(|()| Exit::Review(State::Running)),
            line => output::note(&line),
        }
    }
    let status = child.wait()?;
    // It has said why it did not begin, so only its exit code is left to pass on.
    let early_endings = [
        Exit::Failed(FailureKind::Crash),
        Exit::Failed(FailureKind::SetUp),
        Exit::Review(State::Running),
    ];
    early_endings
        .into_iter()
        .find(|exit| status.code() == Some(exit.code().into()))
        .with_context(|| format!("the background review ended before it began ({status})"))
}
