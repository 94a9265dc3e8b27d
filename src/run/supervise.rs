//! Runs a reviewer's program, and ends every process that it leaves behind.
//!
//! One loop sleeps until the program prints something, exits, stalls or is cancelled. It runs in
//! the monitor, which has no other work, so it can treat every child process as the reviewer's.

use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use super::recorder::{MaskedLog, Recorder};
use super::scratch::{GRACE, Scratch};
use super::start_dir::LateFiles;
use crate::base::error::{Context, Failure, Result};
use crate::base::limits;
use crate::reviewer::call::CallEnd;
use crate::reviewer::program::{ClientPipes, Input, Invocation};
use crate::reviewer::registry::Reviewer;
use crate::sys::interrupt;
use crate::sys::process::{self, read_available};
use crate::sys::process_tree::{self, ProcessTree};

/// How long a reviewer may take to exit after its turn has ended.
const LINGER: Duration = Duration::from_secs(5);
/// The time between SIGTERM and SIGKILL for what a finished reviewer has left running. It is
/// shorter than `GRACE`, since the verdict waits for it.
const LEFTOVER_GRACE: Duration = Duration::from_millis(200);
/// How long an `Input::Client` gets to finish writing after its program has exited.
const CLIENT_GRACE: Duration = Duration::from_secs(2);
/// How many times we try to end the processes that are left.
const KILL_ATTEMPTS: u32 = 3;
/// More reads than it takes to empty the largest pipe.
const FINAL_READS: usize = 64;

/// Runs the program to its end, with its output going to `recorder`. The program is ended if it
/// makes no progress for the time `stall`.
pub fn supervise(
    invocation: Invocation,
    reviewer: Reviewer,
    scratch: &Scratch,
    stall: Duration,
    recorder: &mut Recorder,
) -> Result<CallEnd> {
    let Invocation { mut command, input, gets_files_late, .. } = invocation;
    let folder = command.get_current_dir().filter(|_| gets_files_late);
    let late = folder
        .map(|folder| LateFiles::hold_back(folder, scratch.private().join("late")))
        .transpose()?;
    let (exits, on_exit) = std::io::pipe()?;
    signal_hook::low_level::pipe::register(signal_hook::consts::SIGCHLD, on_exit)?;
    let adopts_orphans = process_tree::adopt_orphans();
    let errors = MaskedLog::create(&scratch.stderr())?;
    let id = scratch.id()?;
    ProcessTree::mark(command.process_group(0), &id);
    let has_client = matches!(input, Input::Client(_));
    let stream = connect(&mut command, input, late.clone())?;
    command.stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {reviewer}"))?;
    // `command` holds our copies of the program's ends of the pipes. While they are open, the pipes
    // never close.
    drop(command);

    let mut supervision = Supervision {
        leader: process::pid_of(&child),
        has_client,
        stream: Some(stream),
        stderr: child.stderr.take().map(as_file),
        exits: Some(as_file(exits)),
        recorder,
        errors,
        error_bytes: 0,
        has_children: true,
    };
    let end = supervision.wait_for_end(stall).unwrap_or_else(CallEnd::Stopped);
    let grace = if matches!(end, CallEnd::Exited(_)) { LEFTOVER_GRACE } else { GRACE };
    // "No children" proves that nothing is left only if the kernel hands us the orphans.
    supervision.has_children |= !adopts_orphans;
    for _ in 0..KILL_ATTEMPTS {
        if supervision.has_children {
            ProcessTree::of_monitor(&id, supervision.leader).end(grace);
            supervision.reap();
        }
    }
    // The files are still set aside if the program never read its prompt. A fixer would then seem
    // to have deleted them all.
    late.map(|late| late.bring_back()).transpose()?;
    let stored = supervision.recorder.finish().and_then(|()| Ok(supervision.errors.finish()?));
    Ok(match (end, stored) {
        (CallEnd::Exited(_) | CallEnd::Lingered, Err(failure)) => CallEnd::Stopped(failure),
        (end, _) => end,
    })
}

/// Connects the program's stdin and stdout, and returns the pipe from which its events are read. We
/// write from a separate thread, so that a program which does not read cannot block the monitor.
fn connect(command: &mut Command, input: Input, late: Option<LateFiles>) -> Result<File> {
    let (stdin, mut to_program) = std::io::pipe()?;
    let (from_program, stdout) = std::io::pipe()?;
    let late = late.map(|late| stdin.try_clone().map(|stdin| (late, stdin))).transpose()?;
    command.stdin(stdin).stdout(stdout);
    let thread = std::thread::Builder::new();
    match input {
        Input::Prompt(prompt) => {
            // If the write fails the program has exited, and its exit status says why.
            thread.spawn(move || match late {
                Some((late, stdin)) => late.send(prompt.as_bytes(), &mut to_program, stdin),
                None => to_program.write_all(prompt.as_bytes()),
            })?;
            Ok(as_file(from_program))
        }
        Input::Client(client) => {
            let (from_client, stream) = std::io::pipe()?;
            thread.spawn(move || client(ClientPipes { to_program, from_program, stream }))?;
            Ok(as_file(from_client))
        }
    }
}

fn as_file(pipe: impl Into<OwnedFd>) -> File {
    File::from(pipe.into())
}

/// The state of the loop. Each pipe becomes `None` once it has closed.
struct Supervision<'a> {
    /// The reviewer's program, which leads its process group.
    leader: Pid,
    /// Whether the events come from an `Input::Client` that talks to the program.
    has_client: bool,
    stream: Option<File>,
    stderr: Option<File>,
    /// Readable after a SIGCHLD.
    exits: Option<File>,
    recorder: &'a mut Recorder,
    errors: MaskedLog,
    error_bytes: u64,
    /// False once `waitpid` has said that no child is left.
    has_children: bool,
}

impl Supervision<'_> {
    /// Copies the output until the program exits or has to be ended, and says which.
    fn wait_for_end(&mut self, stall: Duration) -> Result<CallEnd> {
        loop {
            if interrupt::is_requested() {
                return Ok(CallEnd::Stopped(Failure::cancelled()));
            }
            read_available(&mut self.exits, &mut [0; 256])?;
            if let Some(end) = self.reap() {
                if self.has_client {
                    self.wait_for_client()?;
                }
                // Do not wait for the pipes to close: a child that the program left behind may keep
                // them open for ever.
                for _ in 0..FINAL_READS {
                    if !self.copy_output()? {
                        break;
                    }
                }
                return Ok(end);
            }
            let copied = self.copy_output()?;
            let watch = &self.recorder.watch;
            let remaining = match watch.ended {
                Some(ended) => LINGER.saturating_sub(ended.elapsed()),
                None => stall.saturating_sub(watch.progressed.elapsed()),
            };
            if remaining.is_zero() {
                return Ok(match watch.ended {
                    Some(_) if watch.has_failed => CallEnd::Signalled,
                    Some(_) => CallEnd::Lingered,
                    None => CallEnd::Stopped(watch.stalled(stall)),
                });
            }
            if !copied {
                let pipes = [&self.stream, &self.stderr, &self.exits].into_iter().flatten();
                let awaited: Vec<_> = pipes.map(AsFd::as_fd).chain(interrupt::fd()).collect();
                interrupt::readable(&awaited, Some(remaining));
            }
        }
    }

    /// Gives the client time to turn the program's last messages into events.
    fn wait_for_client(&mut self) -> Result<()> {
        let started = Instant::now();
        while let Some(stream) = &self.stream
            && let Some(remaining) = CLIENT_GRACE.checked_sub(started.elapsed())
        {
            interrupt::readable(&[stream.as_fd()], Some(remaining));
            self.copy_output()?;
        }
        Ok(())
    }

    /// Collects every child that has exited, adopted ones too. If the reviewer's program is among
    /// them, returns how it ended.
    fn reap(&mut self) -> Option<CallEnd> {
        let mut end = None;
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(pid, code)) if pid == self.leader => {
                    end = Some(CallEnd::Exited(code))
                }
                Ok(WaitStatus::Signaled(pid, ..)) if pid == self.leader => {
                    end = Some(CallEnd::Signalled)
                }
                Ok(WaitStatus::StillAlive) => return end,
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => {
                    self.has_children = error != Errno::ECHILD;
                    return end;
                }
            }
        }
    }

    /// Copies what is waiting in stderr and in the stream. Returns whether there was anything.
    fn copy_output(&mut self) -> Result<bool> {
        let mut buffer = [0; 1 << 16];
        let from_stderr = read_available(&mut self.stderr, &mut buffer)?;
        self.error_bytes += from_stderr as u64;
        if self.error_bytes <= limits::STDERR_BYTES {
            self.errors.append(&buffer[..from_stderr])?;
        }
        let from_stream = read_available(&mut self.stream, &mut buffer)?;
        self.recorder.record(&buffer[..from_stream])?;
        Ok(from_stderr + from_stream > 0)
    }
}
