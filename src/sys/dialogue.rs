//! A helper program that stays running and answers one question after another.

use std::io::{self, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use super::interrupt;

/// Dropping it closes the program's pipes, which ends the program. Nobody waits for that here, since a
/// monitor collects all of its children in one place.
pub struct Dialogue {
    child: Child,
    questions: ChildStdin,
    answers: BufReader<TimedPipe>,
}

pub struct TimedPipe {
    pipe: ChildStdout,
    deadline: Instant,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (questions, pipe) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let answers =
            BufReader::with_capacity(1 << 16, TimedPipe { pipe, deadline: Instant::now() });
        Ok(Self { child, questions, answers })
    }

    /// Sends one question. Reading the answer fails after the deadline, and when we are asked to cancel.
    pub fn send(
        &mut self,
        question: &[u8],
        deadline: Instant,
    ) -> io::Result<&mut BufReader<TimedPipe>> {
        self.questions.write_all(question)?;
        self.answers.get_mut().deadline = deadline;
        Ok(&mut self.answers)
    }

    /// Ends a program that is still working on an answer.
    pub fn abandon(mut self) {
        let _ = self.child.kill();
    }
}

impl Read for TimedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(remaining) = self.deadline.checked_duration_since(Instant::now())
            && !interrupt::is_requested()
        {
            let awaited = Vec::from_iter([self.pipe.as_fd()].into_iter().chain(interrupt::fd()));
            if interrupt::readable(&awaited, Some(remaining))[0] {
                return self.pipe.read(buffer);
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}
