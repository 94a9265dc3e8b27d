//! Our side of ACP, version 1: one session, one prompt, and at most one reminder.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::updates::{self, Updates};
use crate::base::error::Failure;
use crate::base::limits;
use crate::reviewer::program::ClientPipes;
use crate::reviewer::tools::Toolbox;
use crate::reviewer::tools::journal::{CallJournal, Entry};
use crate::reviewer::tools::mcp::{Desk, McpServer, SERVER, SharedDesk, no_such_method};

/// Not every agent waits for an MCP server before it asks its model.
const LISTING_WAIT: Duration = Duration::from_secs(30);
/// An agent that we do not know may ask for the tools only once it has a prompt.
const SHORT_LISTING_WAIT: Duration = Duration::from_secs(5);
const REMINDER: &str = "Your answer has not been handed in. Call the `verdict` tool of the server `duck` with it, as the task says.";

pub struct AcpClient {
    pub folder: PathBuf,
    pub prompt: String,
    /// Whether its command line already admits our tools.
    pub is_known: bool,
}

/// Why a conversation ended early.
enum Break {
    /// The agent has exited, and its status and stderr say why.
    Gone,
    Error(String),
}

impl From<Failure> for Break {
    fn from(failure: Failure) -> Self {
        Self::Error(failure.reason)
    }
}

struct Connection<'a> {
    client: &'a AcpClient,
    to_agent: PipeWriter,
    from_agent: BufReader<PipeReader>,
    desk: SharedDesk,
    updates: Updates,
    requests: u64,
}

impl AcpClient {
    pub fn run(self, pipes: ClientPipes, toolbox: Toolbox) {
        let mut connection = Connection {
            client: &self,
            to_agent: pipes.to_program,
            from_agent: BufReader::new(pipes.from_program),
            desk: SharedDesk::new(Desk {
                toolbox,
                journal: CallJournal::new(Box::new(pipes.stream), None),
            }),
            updates: Updates::default(),
            requests: 0,
        };
        let ending = connection.converse();
        let Connection { to_agent, mut from_agent, desk, updates, .. } = connection;
        let verdict = desk.lock().toolbox.verdict().cloned();
        let last = match ending {
            Err(Break::Gone) => return,
            // A verdict that has been paid for stands, whatever became of the words after it.
            Err(Break::Error(text)) if verdict.is_none() => Entry::Error { text },
            _ => Entry::End { verdict },
        };
        for entry in updates.into_entries().into_iter().chain([last]) {
            // Without its stream the call is over.
            let _ = desk.lock().journal.add(&entry);
        }
        // The end of its stdin ends the agent, which must be able to write until then.
        drop((to_agent, desk));
        let _ = std::io::copy(&mut from_agent, &mut std::io::sink());
    }
}

impl Connection<'_> {
    fn converse(&mut self) -> Result<(), Break> {
        let server = McpServer::start(&self.desk)?;
        let agent =
            self.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))?;
        if agent["protocolVersion"] != 1
            || agent["agentCapabilities"]["mcpCapabilities"]["http"] != true
        {
            let words = "the agent cannot be used with rubber-duck, which needs ACP version 1 and MCP over HTTP";
            return Err(Break::Error(words.to_owned()));
        }
        let cwd = self.client.folder.to_string_lossy();
        let headers = json!([{"name": "Authorization", "value": server.authorization()}]);
        let entry =
            json!({"type": "http", "name": SERVER, "url": server.url(), "headers": headers});
        let session = self.request("session/new", json!({"cwd": cwd, "mcpServers": [entry]}))?;
        self.updates.note_session(&session);
        let wait = if self.client.is_known { LISTING_WAIT } else { SHORT_LISTING_WAIT };
        if !server.is_asked_within(wait) && self.client.is_known {
            let words = "the agent did not ask for our tools; its settings or its administrator may bar MCP servers";
            return Err(Break::Error(words.to_owned()));
        }
        for text in [self.client.prompt.as_str(), REMINDER] {
            let prompt = json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": text}]});
            let result = self.request("session/prompt", prompt)?;
            self.updates.end_turn(&result).map_err(Break::Error)?;
            if self.desk.lock().toolbox.verdict().is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Sends a request, and deals with all that the agent sends until its result.
    fn request(&mut self, method: &str, parameters: Value) -> Result<Value, Break> {
        self.requests += 1;
        let id = self.requests;
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": parameters}))?;
        loop {
            let mut message = self.receive()?;
            match (message["method"].as_str(), message.get("id")) {
                (Some("session/update"), _) => {
                    self.take_update(message["params"]["update"].clone())?
                }
                (Some("session/request_permission"), Some(id)) => {
                    let outcome = updates::permission(&message["params"], self.client.is_known);
                    self.send(
                        &json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}),
                    )?;
                }
                (Some(_), Some(id)) => self.send(&no_such_method(id))?,
                (None, Some(answered)) if *answered == id => {
                    return match message.get("error") {
                        Some(error) if !error.is_null() => {
                            Err(Break::Error(updates::error_words(error)))
                        }
                        _ => Ok(message["result"].take()),
                    };
                }
                _ => {}
            }
        }
    }

    fn take_update(&mut self, update: Value) -> Result<(), Break> {
        if self.updates.take(&update) {
            self.desk.lock().journal.add(&Entry::Update { update })?;
        }
        Ok(())
    }

    fn send(&mut self, message: &Value) -> Result<(), Break> {
        self.to_agent.write_all(format!("{message}\n").as_bytes()).map_err(|_| Break::Gone)
    }

    /// The next message. Some agents log to stdout too.
    fn receive(&mut self) -> Result<Value, Break> {
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut self.from_agent).take(limits::LINE_BYTES as u64);
            if bounded.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
                return Err(Break::Gone);
            }
            if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&line) {
                return Ok(message);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::reviewer::tools::tests::SampleTree;

    /// A line that is not the answer to our first request, and the id of the agent's own request.
    fn other_line() -> impl Strategy<Value = (String, Option<u64>)> {
        let method = "fs/write_text_file|terminal/create|session/request_permission";
        prop_oneof![
            "[^{\n]{0,20}".prop_map(|log| (log, None)),
            Just((r#"{"id": 1, "result": "torn"#.to_owned(), None)),
            Just((json!({"method": "session/update", "params": 1}).to_string(), None)),
            (2..9).prop_map(|id| (json!({"id": id, "result": "other"}).to_string(), None)),
            (method, 0..3_u64).prop_map(|(method, id)| {
                (json!({"id": id, "method": method, "result": "other"}).to_string(), Some(id))
            }),
        ]
    }

    #[test]
    fn a_request_gets_its_own_result_and_the_agent_is_refused_all_that_it_asks() {
        let tree = SampleTree::create();
        let client = AcpClient { folder: PathBuf::new(), prompt: String::new(), is_known: true };
        let lines = prop::collection::vec(other_line(), 0..8);
        proptest!(crate::seeded(64), |(lines in lines, is_answered in any::<bool>())| {
            let [(from_agent, mut stdout), (stdin, to_agent), (_stream, journal)] =
                [(); 3].map(|()| std::io::pipe().unwrap());
            for (line, _) in &lines {
                writeln!(stdout, "{line}").unwrap();
            }
            if is_answered {
                writeln!(stdout, "{}", json!({"id": 1, "result": "ours"})).unwrap();
            }
            drop(stdout);
            let journal = CallJournal::new(Box::new(journal) as _, None);
            let mut connection = Connection {
                client: &client,
                to_agent,
                from_agent: BufReader::new(from_agent),
                desk: SharedDesk::new(Desk { toolbox: tree.toolbox(), journal }),
                updates: Updates::default(),
                requests: 0,
            };
            let result = connection.request("initialize", json!({})).ok();
            prop_assert_eq!(result, is_answered.then(|| json!("ours")));

            drop(connection);
            let mut answered = Vec::new();
            for line in std::io::read_to_string(stdin).unwrap().lines().skip(1) {
                let answer: Value = line.parse().unwrap();
                let is_cancelled = answer["result"]["outcome"]["outcome"] == "cancelled";
                prop_assert!(is_cancelled || answer["error"].is_object(), "{}", answer);
                answered.push(answer["id"].as_u64().unwrap());
            }
            prop_assert_eq!(answered, Vec::from_iter(lines.iter().filter_map(|(_, id)| *id)));
        });
    }
}
