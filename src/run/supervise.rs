//! One loop that sleeps until the reviewer speaks, exits, stalls or is cancelled.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::Progress;
use crate::domain::error::{Context, Failure, FailureKind, Result};
use crate::domain::stream::{Decoder, Event, Lines};
use crate::domain::{limits, text};
use crate::reviewer::Reviewer;
use crate::run::scratch::{GRACE, Scratch};
use crate::sys::interrupt;
use crate::sys::process::{self, read_available};
use crate::sys::process_tree::{self, ProcessTree};

/// How long a reviewer may take to exit after its turn has ended.
const LINGER: Duration = Duration::from_secs(5);
/// What a finished reviewer left running gets less time, since the verdict waits for it.
const LEFTOVER_GRACE: Duration = Duration::from_millis(200);
const ENDING_ATTEMPTS: u32 = 3;
/// More reads than it takes to empty the largest pipe.
const FINAL_READS: usize = 64;

pub enum CallEnd {
    Exited(i32),
    Signalled,
    /// Its turn ended well but it did not exit, so it was ended.
    Lingered,
    Stopped(Failure),
}

pub fn supervise(
    mut command: Command,
    reviewer: Reviewer,
    scratch: &Scratch,
    stall_seconds: u64,
    tell: &dyn Fn(Progress),
) -> Result<CallEnd> {
    let (exits, on_exit) = std::io::pipe()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, on_exit)?;
    let adopts_orphans = process_tree::adopt_orphans();
    let capture = fs_err::File::create(scratch.capture(reviewer))?;
    let errors = fs_err::File::create(scratch.stderr())?;
    let id = scratch.id()?;
    ProcessTree::mark(&mut command, &id);
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {reviewer}"))?;

    let file = |pipe: OwnedFd| File::from(pipe);
    let mut run = Supervision {
        leader: process::pid_of(&child),
        stdout: child.stdout.take().map(|pipe| file(pipe.into())),
        stderr: child.stderr.take().map(|pipe| file(pipe.into())),
        exits: Some(file(exits.into())),
        capture,
        errors,
        captured_bytes: 0,
        error_bytes: 0,
        has_children: true,
        lines: Lines::default(),
        watch: StallWatch {
            decoder: reviewer.adapter().decoder(),
            progressed: Instant::now(),
            ended: None,
            has_failed: false,
            trouble: None,
        },
        tell,
    };
    let stopped = |error: Failure| CallEnd::Stopped(error);
    let ending = run.until_ending(Duration::from_secs(stall_seconds)).unwrap_or_else(stopped);
    let grace = if matches!(ending, CallEnd::Exited(_)) { LEFTOVER_GRACE } else { GRACE };
    // Only where orphans come to us does the kernel know that nothing is left.
    run.has_children |= !adopts_orphans;
    for _ in 0..ENDING_ATTEMPTS {
        if run.has_children {
            ProcessTree::of_monitor(&id, run.leader).end(grace);
            run.reap();
        }
    }
    Ok(ending)
}

/// What the stream says about whether the reviewer is getting anywhere.
struct StallWatch {
    decoder: Box<dyn Decoder>,
    progressed: Instant,
    /// When its turn ended, well or not.
    ended: Option<Instant>,
    has_failed: bool,
    /// The latest error since the latest progress.
    trouble: Option<String>,
}

impl StallWatch {
    fn line(&mut self, line: &str, tell: &dyn Fn(Progress)) {
        let decoded = self.decoder.decode(line.trim(), &mut |event| match event {
            Event::Progress => (self.progressed, self.trouble) = (Instant::now(), None),
            Event::TurnStarted | Event::MessageStarted => self.ended = None,
            Event::Ended => self.ended = Some(Instant::now()),
            Event::Trouble(words) => (self.trouble, self.ended) = (Some(words), None),
            Event::Fatal(_) => (self.has_failed, self.ended) = (true, Some(Instant::now())),
            Event::Call { text, .. } => tell(Progress::Calling(text::clip(&text, 400))),
            _ => {}
        });
        if decoded.is_err() && self.decoder.may_be_plain_text() {
            self.progressed = Instant::now();
        }
    }

    fn stalled(&self, stall: Duration) -> Failure {
        let last =
            self.trouble.as_ref().map(|words| format!(", last error: {}", text::clip(words, 300)));
        Failure::new(
            FailureKind::Stall,
            format!("no progress for {} s{}", stall.as_secs(), last.unwrap_or_default()),
        )
    }
}

struct Supervision<'a> {
    leader: Pid,
    stdout: Option<File>,
    stderr: Option<File>,
    /// Readable after a SIGCHLD.
    exits: Option<File>,
    capture: fs_err::File,
    errors: fs_err::File,
    captured_bytes: u64,
    error_bytes: u64,
    has_children: bool,
    lines: Lines,
    watch: StallWatch,
    tell: &'a dyn Fn(Progress),
}

impl Supervision<'_> {
    fn until_ending(&mut self, stall: Duration) -> Result<CallEnd> {
        loop {
            if interrupt::is_requested() {
                return Ok(CallEnd::Stopped(Failure::cancelled()));
            }
            read_available(&mut self.exits, &mut [0; 256])?;
            if let Some(ending) = self.reap() {
                // Not until the pipes close: a child that it left behind may hold them for ever.
                for _ in 0..FINAL_READS {
                    if !self.copy_output()? {
                        break;
                    }
                }
                return Ok(ending);
            }
            let copied = self.copy_output()?;
            let remaining = match self.watch.ended {
                Some(ended) => LINGER.saturating_sub(ended.elapsed()),
                None => stall.saturating_sub(self.watch.progressed.elapsed()),
            };
            match (remaining.is_zero(), self.watch.ended) {
                (true, Some(_)) if self.watch.has_failed => return Ok(CallEnd::Signalled),
                (true, Some(_)) => return Ok(CallEnd::Lingered),
                (true, None) => return Ok(CallEnd::Stopped(self.watch.stalled(stall))),
                (false, _) if copied => {}
                (false, _) => {
                    let pipes = [&self.stdout, &self.stderr, &self.exits]
                        .into_iter()
                        .flatten()
                        .map(AsFd::as_fd);
                    interrupt::readable(
                        &pipes.chain(interrupt::fd()).collect::<Vec<_>>(),
                        Some(remaining),
                    );
                }
            }
        }
    }

    /// Collects every child that has exited, adopted ones too; the reviewer's ending if it has.
    fn reap(&mut self) -> Option<CallEnd> {
        let mut ending = None;
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, code)) if pid == self.leader => {
                    ending = Some(CallEnd::Exited(code))
                }
                Ok(WaitStatus::Signaled(pid, ..)) if pid == self.leader => {
                    ending = Some(CallEnd::Signalled)
                }
                Ok(WaitStatus::StillAlive) => return ending,
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => {
                    self.has_children = error != Errno::ECHILD;
                    return ending;
                }
            }
        }
    }

    /// Whether either pipe had anything.
    fn copy_output(&mut self) -> Result<bool> {
        let mut buffer = [0; 1 << 16];
        let complaint = read_available(&mut self.stderr, &mut buffer)?;
        self.error_bytes += complaint as u64;
        if self.error_bytes <= limits::STDERR_BYTES {
            self.errors.write_all(&buffer[..complaint])?;
        }
        let output = read_available(&mut self.stdout, &mut buffer)?;
        if output > 0 && self.captured_bytes == 0 {
            (self.tell)(Progress::Alive);
        }
        self.captured_bytes += output as u64;
        if self.captured_bytes > limits::CAPTURE_BYTES {
            return Err(Failure::system(format!(
                "the stream is over the limit of {} GiB",
                limits::CAPTURE_BYTES >> 30
            )));
        }
        self.capture.write_all(&buffer[..output]).context("cannot store the reviewer's output")?;
        self.lines.push(&buffer[..output], |line| self.watch.line(line, self.tell))?;
        Ok(complaint + output > 0)
    }
}
