//! Writing a conversation to a program's stdin.

use std::io::Write;
use std::sync::mpsc::{self, Sender};

use crate::domain::error::Result;
use crate::reviewer::program::Conversation;

/// Writes on a thread of its own, so that a program which does not read cannot block the monitor.
pub struct StdinWriter {
    conversation: Box<dyn Conversation>,
    /// `None` once the conversation is over. Dropping it closes stdin after the last message.
    messages: Option<Sender<String>>,
}

impl StdinWriter {
    pub fn start(
        mut stdin: impl Write + Send + 'static,
        mut conversation: Box<dyn Conversation>,
    ) -> Result<Self> {
        let (sender, receiver) = mpsc::channel::<String>();
        std::thread::Builder::new().spawn(move || {
            for message in receiver {
                // The program has exited, and its exit status says why.
                if stdin.write_all(message.as_bytes()).is_err() {
                    break;
                }
            }
        })?;
        let opening = conversation.opening();
        let mut writer = Self { conversation, messages: Some(sender) };
        writer.send(Some(opening));
        Ok(writer)
    }

    pub fn reply_to(&mut self, line: &str) {
        let reply = self.conversation.reply(line);
        self.send(reply);
    }

    fn send(&mut self, message: Option<String>) {
        if let (Some(messages), Some(message)) = (&self.messages, message) {
            let _ = messages.send(message);
        }
        if self.conversation.is_over() {
            self.messages = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    /// Answers each number with the one below it, down to zero.
    struct Countdown(u32);

    impl Conversation for Countdown {
        fn opening(&mut self) -> String {
            format!("{}\n", self.0)
        }

        fn reply(&mut self, line: &str) -> Option<String> {
            self.0 = line.parse::<u32>().ok()?.checked_sub(1)?;
            Some(format!("{}\n", self.0))
        }

        fn is_over(&self) -> bool {
            self.0 == 0
        }
    }

    #[test]
    fn a_conversation_gets_its_replies_through_and_then_closes_stdin() {
        let mut cat =
            Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdin = cat.stdin.take().unwrap();
        let mut writer = StdinWriter::start(stdin, Box::new(Countdown(3))).unwrap();
        let mut heard = Vec::new();
        for line in BufReader::new(cat.stdout.take().unwrap()).lines().map(Result::unwrap) {
            writer.reply_to(&line);
            heard.push(line);
        }
        assert_eq!(heard, ["3", "2", "1", "0"]);
        assert!(cat.wait().unwrap().success());
    }
}
