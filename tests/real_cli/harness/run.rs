//! Running a command under a deadline, with failures that show the command and both streams.

use std::fmt;
use std::fs::File;
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

/// Far above what any run needs on a busy machine: it only turns a hang into a failure.
const DEADLINE: Duration = Duration::from_secs(120);

pub trait Run {
    fn start_with_stdin(&mut self, input: &str) -> Running;

    fn start(&mut self) -> Running {
        self.start_with_stdin("")
    }

    #[track_caller]
    fn run_with_stdin(&mut self, input: &str) -> Outcome {
        self.start_with_stdin(input).finish()
    }

    #[track_caller]
    fn run(&mut self) -> Outcome {
        self.start().finish()
    }
}

impl Run for Command {
    fn start_with_stdin(&mut self, input: &str) -> Running {
        // Files, not pipes: a grandchild that holds a pipe open would block the test.
        let mut stdin: File = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let words = [self.get_program()].into_iter().chain(self.get_args());
        let command = format!("{:?}", words.collect::<Vec<_>>());
        let child = self
            .stdin(Stdio::from(stdin))
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command}: {error}"));
        Running { command, child, stdout, stderr }
    }
}

pub struct Running {
    command: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().try_into().unwrap())
    }

    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.finish_within(DEADLINE)
    }

    #[track_caller]
    pub fn finish_within(mut self, deadline: Duration) -> Outcome {
        let ended = holds_within(deadline, || self.has_ended());
        let text = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        let outcome = Outcome {
            command: self.command.clone(),
            code: self.child.try_wait().unwrap().and_then(|exit| exit.code()),
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
        };
        assert!(ended, "still running after {deadline:?}: {outcome}");
        outcome
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // TERM first, so that the launcher can end the reviewer's own group.
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            if !self.has_ended() {
                let _ = killpg(self.pid(), signal);
                holds_within(Duration::from_secs(5), || self.has_ended());
            }
        }
    }
}

pub struct Outcome {
    command: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} exited with {:?}", self.command, self.code)?;
        write!(f, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr)
    }
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    let held = holds_within(Duration::from_secs(60), condition);
    assert!(held, "gave up waiting until {what}");
}

fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > limit {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}
