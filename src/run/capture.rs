//! Reads what a call has left in its scratch directory: the reviewer's reply, or why there is none.
//!
//! The launch record says how the reviewer exited, and the capture holds what it printed. Both are
//! files, so the launcher's `--extract` can read them from another process.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::scratch::Scratch;
use super::scratch::record::{LaunchRecord, NOT_FOUND};
use crate::base::error::{Failure, FailureKind, Result, misuse};
use crate::base::limits;
use crate::base::roots::Roots;
use crate::reviewer::advice::advise;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::decoding::Lines;
use crate::reviewer::stream::judge::{Judge, Turn, is_error_event};
use crate::reviewer::stream::{Transcript, Usage, cause};
use crate::sandbox::confinement::Confinement;
use crate::sys::files;

/// A handle on one call, by the path of its capture.
#[derive(Clone)]
pub struct Capture {
    pub reviewer: Reviewer,
    pub file: PathBuf,
    /// Whether this process started the call and waited for it. It affects only the wording of a
    /// failure.
    pub is_foreground: bool,
}

/// A call whose reviewer exited with code 0 and whose turn ended with a reply. The reply has not
/// been checked yet: `Turn::review` does that.
pub struct Finished {
    pub capture: Capture,
    pub turn: Turn,
    pub record: LaunchRecord,
    /// False if the CLI keeps transcripts and the one for this call is missing.
    pub has_transcript: bool,
}

impl Capture {
    pub fn scratch(&self) -> Scratch {
        Scratch::at(self.file.parent().unwrap_or(Path::new("")))
    }

    /// The launch record beside the capture. Fails if it is for another reviewer or another file.
    pub fn record(&self) -> Result<Option<LaunchRecord>> {
        let Some(record) = LaunchRecord::read(&self.scratch())? else { return Ok(None) };
        let file = self.file.display();
        if record.tool != self.reviewer.id() {
            return Err(misuse(format!(
                "{file} was launched with reviewer '{}', not '{}'",
                record.tool, self.reviewer
            )));
        }
        if self.file.file_name() != Some(record.output.as_ref()) {
            return Err(misuse(format!(
                "this launch's output file is '{}', not {file}",
                record.output
            )));
        }
        Ok(Some(record))
    }

    /// The finished call, or the reason why it failed. In both cases the directories in `hidden`
    /// are stripped from paths.
    pub fn finished(&self, hidden: &Roots) -> Result<Finished> {
        let record = self.ended_record()?;
        let status = record.status.as_deref().unwrap_or_default();
        if status == NOT_FOUND {
            return Err(self.reviewer.profile().not_installed());
        }
        let turn = match &record.failure {
            Some(failure) => Err(failure.clone()),
            None if status == "0" => self.judge(hidden),
            None => Err(self.explain_exit(status, hidden)),
        };
        let with_advice = |failure: Failure| {
            advise(self.reviewer, hidden.strip_from_failure(failure), record.key_helper.as_deref())
        };
        let mut turn = turn.map_err(with_advice)?;
        turn.unproven = turn.unproven.map(with_advice);

        turn.usage = merged_usage(&turn.usage, record.usage.as_ref());
        let transcript = self.reviewer.adapter().transcript(turn.session.as_deref())?;
        let has_transcript = transcript.is_some();
        let Transcript { lost_history, sandbox_error, could_write, model, effort } =
            transcript.unwrap_or_default();
        turn.lost_history |= lost_history || record.lost_history;
        (turn.model, turn.effort) = (turn.model.or(model), effort);
        turn.sandbox_error = turn.sandbox_error.or(sandbox_error);
        // A transcript that shows permission to write is harmless in two cases. In a copy of the
        // repository we gave that permission ourselves, and under Landlock the kernel overrules it.
        let is_confined = record.protection.confinement == Some(Confinement::Landlock);
        turn.could_write = could_write && record.sandbox.is_none() && !is_confined;
        Ok(Finished { capture: self.clone(), turn, record, has_transcript })
    }

    /// The cost that a call has reported, up to the point at which it failed.
    pub fn usage(&self) -> Usage {
        let nothing_hidden = Roots::new(None::<&Path>);
        let mut judge = Judge::new(self.reviewer.adapter().decoder(), &nothing_hidden);
        // A call that never began has left no capture.
        let _ = self.each_line(|line| judge.line(line));
        let recorded = self.record().ok().flatten().and_then(|record| record.usage);
        merged_usage(judge.usage(), recorded.as_ref())
    }

    /// The launch record of a call that has ended. If the monitor was killed, this cleans up after
    /// it.
    fn ended_record(&self) -> Result<LaunchRecord> {
        let scratch = self.scratch();
        // Check the lock before reading the launch record. In the other order, a monitor that
        // finished between the two steps would seem to have died without a status.
        let monitor_lives = files::is_locked(&scratch.lock());
        match self.record()? {
            Some(record) if record.status.is_some() => Ok(record),
            Some(record) if record.monitor.is_some() && !monitor_lives => {
                scratch.recover();
                Ok(record.abandoned())
            }
            _ => {
                let reason = format!("no exit status recorded beside {}", self.file.display());
                Err(Failure::new(FailureKind::Crash, reason)
                    .with_hint("if the review is still running, add --wait"))
            }
        }
    }

    /// Decodes the whole capture into the reviewer's turn.
    fn judge(&self, hidden: &Roots) -> Result<Turn> {
        let mut judge = Judge::new(self.reviewer.adapter().decoder(), hidden);
        self.each_line(|line| judge.line(line)).map_err(|error| {
            Failure::new(
                FailureKind::Crash,
                format!("cannot read output file {}: {error}", self.file.display()),
            )
        })?;
        judge.finish()
    }

    fn each_line(&self, mut each: impl FnMut(&str)) -> Result<()> {
        let mut file = files::open_regular(&self.file)?;
        if file.metadata()?.len() > limits::CAPTURE_BYTES {
            return Err(Failure::system(format!(
                "it is over the limit of {} GiB",
                limits::CAPTURE_BYTES >> 30
            )));
        }
        let mut lines = Lines::default();
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = file.read(&mut buffer)? {
            lines.push(&buffer[..length], &mut each)?;
        }
        lines.finish(each);
        Ok(())
    }

    /// The failure for a bad exit status, with the cause in the reviewer's own words if it gave
    /// one.
    fn explain_exit(&self, status: &str, hidden: &Roots) -> Failure {
        let stderr = self.scratch().stderr();
        let exit = if self.is_foreground {
            format!("reviewer status: {status} (stderr kept at {})", stderr.display())
        } else {
            format!("recorded reviewer status: {status}")
        };
        let Err(stream) = self.judge(hidden) else { return Failure::new(FailureKind::Crash, exit) };
        if is_error_event(&stream) {
            return Failure { reason: format!("{}; {exit}", stream.reason), ..stream };
        }
        match tail(&stderr).and_then(|printed| cause::last_words(&hidden.strip(&printed))) {
            Some(words) => Failure::new(
                cause::classify(&words).unwrap_or(FailureKind::Crash),
                format!("{exit}; it said: {words}"),
            ),
            None => Failure::new(FailureKind::Crash, exit),
        }
    }
}

/// The last 16 KiB of a file.
fn tail(path: &Path) -> Option<String> {
    let mut file = files::open_regular(path).ok()?;
    let start = file.metadata().ok()?.len().saturating_sub(16 << 10);
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The usage from the reviewer's output, with the monitor's figures where the output has none.
fn merged_usage(stream: &Usage, recorded: Option<&Usage>) -> Usage {
    let Some(recorded) = recorded else { return stream.clone() };
    Usage {
        input_tokens: stream.input_tokens.or(recorded.input_tokens),
        cached_input_tokens: stream.cached_input_tokens.or(recorded.cached_input_tokens),
        output_tokens: stream.output_tokens.or(recorded.output_tokens),
        duration_ms: stream.duration_ms.or(recorded.duration_ms),
        ..stream.clone()
    }
}
