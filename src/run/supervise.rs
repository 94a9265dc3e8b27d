//! One loop that sleeps until the reviewer speaks, exits, stalls or is cancelled.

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
/// What a finished reviewer left running gets less time, since the verdict waits for it.
const LEFTOVER_GRACE: Duration = Duration::from_millis(200);
const CLIENT_GRACE: Duration = Duration::from_secs(2);
const ENDING_ATTEMPTS: u32 = 3;
/// More reads than it takes to empty the largest pipe.
const FINAL_READS: usize = 64;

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
    // The command holds our copy of the program's ends of the pipes, which would never close.
    drop(command);

    let mut run = Supervision {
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
    let end = run.until_ending(stall).unwrap_or_else(CallEnd::Stopped);
    let grace = if matches!(end, CallEnd::Exited(_)) { LEFTOVER_GRACE } else { GRACE };
    // Only where orphans come to us does the kernel know that nothing is left.
    run.has_children |= !adopts_orphans;
    for _ in 0..ENDING_ATTEMPTS {
        if run.has_children {
            ProcessTree::of_monitor(&id, run.leader).end(grace);
            run.reap();
        }
    }
    // A fixer that never read its prompt must not seem to have deleted every file.
    late.map(|late| late.bring_back()).transpose()?;
    let stored = run.recorder.finish().and_then(|()| Ok(run.errors.finish()?));
    Ok(match (end, stored) {
        (CallEnd::Exited(_) | CallEnd::Lingered, Err(failure)) => CallEnd::Stopped(failure),
        (end, _) => end,
    })
}

/// Gives the program its stdin and stdout, and returns the call's stream. Our side runs on a thread
/// of its own, so that a program which does not read cannot block the monitor.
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

struct Supervision<'a> {
    leader: Pid,
    has_client: bool,
    stream: Option<File>,
    stderr: Option<File>,
    /// Readable after a SIGCHLD.
    exits: Option<File>,
    recorder: &'a mut Recorder,
    errors: MaskedLog,
    error_bytes: u64,
    has_children: bool,
}

impl Supervision<'_> {
    fn until_ending(&mut self, stall: Duration) -> Result<CallEnd> {
        loop {
            if interrupt::is_requested() {
                return Ok(CallEnd::Stopped(Failure::cancelled()));
            }
            read_available(&mut self.exits, &mut [0; 256])?;
            if let Some(ending) = self.reap() {
                if self.has_client {
                    self.wait_for_client()?;
                }
                // Not until the pipes close: a child that it left behind may hold them for ever.
                for _ in 0..FINAL_READS {
                    if !self.copy_output()? {
                        break;
                    }
                }
                return Ok(ending);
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

    /// Lets the client write down what the program said last.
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
            self.errors.append(&buffer[..complaint])?;
        }
        let output = read_available(&mut self.stream, &mut buffer)?;
        self.recorder.record(&buffer[..output])?;
        Ok(complaint + output > 0)
    }
}
