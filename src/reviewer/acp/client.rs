//! The client side of a conversation with an agent in ACP version 1.
//!
//! The client starts our MCP server, opens one session that uses it, and sends the prompt. If the
//! agent ends its turn without calling the `verdict` tool, it is reminded once. Whatever the agent
//! asks of the client is refused, except that an agent which the user defines gets permission to
//! call rubber-duck's tools.
//!
//! The agent's stdout is not the call's stream. The client writes that stream itself, as a journal
//! of the tool calls that our server has handled and of what [`Updates`] learns from the agent's
//! messages: progress, token counts, and whether the conversation was compacted.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::error::Failure;
use crate::base::{limits, text};
use crate::reviewer::program::ClientPipes;
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::Toolbox;
use crate::reviewer::tools::journal::{CallJournal, Entry};
use crate::reviewer::tools::mcp::{McpServer, McpState, SERVER, SharedMcpState, no_such_method};
use crate::reviewer::tools::specs::TOOL_NAMES;

/// How long we wait for a built-in agent to list our tools before we send the prompt. Not every
/// agent waits for its MCP servers before it calls its model.
const LISTING_WAIT: Duration = Duration::from_secs(30);
/// The same for an agent that the user defines, which may list the tools only once it has a prompt.
const SHORT_LISTING_WAIT: Duration = Duration::from_secs(5);
const REMINDER: &str = "Your answer has not been handed in. Call the `verdict` tool of the server `duck` with it, as the task says.";

/// ACP's error code for an agent that is not logged in.
const AUTHENTICATION_REQUIRED: i64 = -32000;
/// How the message starts in which qwen says that it has compacted the conversation.
const COMPACTED: &str = "IMPORTANT: This conversation approached";

/// The client for one call.
pub struct AcpClient {
    /// The empty folder in which the agent works.
    pub folder: PathBuf,
    pub prompt: String,
    /// Whether the agent is a built-in one, whose command line already allows rubber-duck's tools.
    pub is_known: bool,
}

/// Why a conversation ended early.
enum EarlyEnd {
    /// The agent has exited. Its exit status and its stderr say why.
    Gone,
    Error(String),
}

impl From<Failure> for EarlyEnd {
    fn from(failure: Failure) -> Self {
        Self::Error(failure.reason)
    }
}

struct Connection<'a> {
    client: &'a AcpClient,
    to_agent: PipeWriter,
    from_agent: BufReader<PipeReader>,
    mcp_state: SharedMcpState,
    updates: Updates,
    /// The number of requests sent so far, which is also the id of the latest.
    requests: u64,
}

impl AcpClient {
    /// Holds the whole conversation, and writes its outcome to the call's stream.
    pub fn run(self, pipes: ClientPipes, toolbox: Toolbox) {
        let mut connection = Connection {
            client: &self,
            to_agent: pipes.to_program,
            from_agent: BufReader::new(pipes.from_program),
            mcp_state: SharedMcpState::new(McpState {
                toolbox,
                journal: CallJournal::new(Box::new(pipes.stream), None),
            }),
            updates: Updates::default(),
            requests: 0,
        };
        let ending = connection.converse();
        let Connection { to_agent, mut from_agent, mcp_state, updates, .. } = connection;
        let verdict = mcp_state.lock().toolbox.verdict().cloned();
        let last = match ending {
            Err(EarlyEnd::Gone) => return,
            // A verdict that has been submitted counts, even if the turn failed afterwards.
            Err(EarlyEnd::Error(text)) if verdict.is_none() => Entry::Error { text },
            _ => Entry::End { verdict },
        };
        for entry in updates.into_entries().into_iter().chain([last]) {
            // If the stream cannot be written, the call is over anyway.
            let _ = mcp_state.lock().journal.add(&entry);
        }
        // Closing its stdin ends the agent. Its output is drained, so that it can write until then.
        drop((to_agent, mcp_state));
        let _ = std::io::copy(&mut from_agent, &mut std::io::sink());
    }
}

impl Connection<'_> {
    fn converse(&mut self) -> Result<(), EarlyEnd> {
        let server = McpServer::start(&self.mcp_state)?;
        let agent =
            self.request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))?;
        if agent["protocolVersion"] != 1
            || agent["agentCapabilities"]["mcpCapabilities"]["http"] != true
        {
            let words = "the agent cannot be used with rubber-duck, which needs ACP version 1 and MCP over HTTP";
            return Err(EarlyEnd::Error(words.to_owned()));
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
            return Err(EarlyEnd::Error(words.to_owned()));
        }
        for text in [self.client.prompt.as_str(), REMINDER] {
            let prompt = json!({"sessionId": session["sessionId"], "prompt": [{"type": "text", "text": text}]});
            let result = self.request("session/prompt", prompt)?;
            self.updates.end_turn(&result).map_err(EarlyEnd::Error)?;
            if self.mcp_state.lock().toolbox.verdict().is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Sends a request, and handles all that the agent sends until the result comes.
    fn request(&mut self, method: &str, parameters: Value) -> Result<Value, EarlyEnd> {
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
                    let outcome = permission_outcome(&message["params"], self.client.is_known);
                    self.send(
                        &json!({"jsonrpc": "2.0", "id": id, "result": {"outcome": outcome}}),
                    )?;
                }
                (Some(_), Some(id)) => self.send(&no_such_method(id))?,
                (None, Some(answered)) if *answered == id => {
                    return match message.get("error") {
                        Some(error) if !error.is_null() => {
                            Err(EarlyEnd::Error(error_message(error)))
                        }
                        _ => Ok(message["result"].take()),
                    };
                }
                _ => {}
            }
        }
    }

    fn take_update(&mut self, update: Value) -> Result<(), EarlyEnd> {
        if self.updates.take(&update) {
            self.mcp_state.lock().journal.add(&Entry::Update { update })?;
        }
        Ok(())
    }

    fn send(&mut self, message: &Value) -> Result<(), EarlyEnd> {
        self.to_agent.write_all(format!("{message}\n").as_bytes()).map_err(|_| EarlyEnd::Gone)
    }

    /// The agent's next message. Other lines are skipped, since some agents also log to stdout.
    fn receive(&mut self) -> Result<Value, EarlyEnd> {
        loop {
            let mut line = Vec::new();
            let mut bounded = (&mut self.from_agent).take(limits::LINE_BYTES as u64);
            if bounded.read_until(b'\n', &mut line).unwrap_or(0) == 0 {
                return Err(EarlyEnd::Gone);
            }
            if let Ok(message @ Value::Object(_)) = serde_json::from_slice(&line) {
                return Ok(message);
            }
        }
    }
}

/// What the agent has reported of one session.
#[derive(Default)]
struct Updates {
    model: Option<String>,
    usage: Usage,
    /// The most tokens that the conversation has held.
    most_used: u64,
    /// Whether the agent has compacted or cut the conversation.
    lost_history: bool,
    /// The text that the agent has sent since its latest tool call.
    said: String,
}

impl Updates {
    /// Notes the model from the result of `session/new`.
    fn note_session(&mut self, session: &Value) {
        let options = session["configOptions"].as_array().into_iter().flatten();
        let mut chosen = options.filter(|option| option["category"] == "model");
        let model = chosen
            .next()
            .map_or(&session["models"]["currentModelId"], |option| &option["currentValue"]);
        self.model = model.as_str().map(str::to_owned);
    }

    /// Takes in a `session/update`, and returns whether it shows progress.
    fn take(&mut self, update: &Value) -> bool {
        // qwen gives the token counts of each request here.
        self.add_usage(&update["_meta"]["usage"]);
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                let words = update["content"]["text"].as_str().unwrap_or_default();
                self.lost_history |= words.trim_start().starts_with(COMPACTED);
                self.said += words;
                !words.is_empty()
            }
            "agent_thought_chunk" => update["_meta"]["retry"] != true,
            "tool_call" | "tool_call_update" => {
                self.said.clear();
                true
            }
            "usage_update" => {
                let used = update["used"].as_u64().unwrap_or(0);
                // A fall by over a tenth means compaction. The count is partly an estimate, so it
                // may fall a little without one.
                self.lost_history |= used > 0 && used < self.most_used - self.most_used / 10;
                self.most_used = self.most_used.max(used);
                true
            }
            kind => {
                self.lost_history |= kind.starts_with("compaction");
                false
            }
        }
    }

    /// Takes in the result of a prompt, and fails unless the turn ended well. If no verdict has
    /// come, `stream::cause` finds the kind of the failure from the wording of this error.
    fn end_turn(&mut self, result: &Value) -> Result<(), String> {
        self.add_usage(&result["usage"]);
        let said = std::mem::take(&mut self.said);
        match result["stopReason"].as_str().unwrap_or_default() {
            // Some agents report their provider's error as if the model had said it.
            "end_turn" if said.trim_start().starts_with("Error: ") => Err(said),
            // A reminder would be of no use, since the task may be gone from the conversation.
            "end_turn" if self.lost_history => {
                Err("the history outgrew the model's context window".to_owned())
            }
            "end_turn" => Ok(()),
            "max_tokens" => Err("the prompt does not fit the model's context window".to_owned()),
            other => Err(format!("the agent ended with stop_reason: {other}")),
        }
    }

    fn add_usage(&mut self, usage: &Value) {
        self.usage.add(&Usage {
            input_tokens: usage["inputTokens"].as_u64(),
            cached_input_tokens: usage["cachedReadTokens"].as_u64(),
            output_tokens: usage["outputTokens"].as_u64(),
            ..Usage::default()
        });
    }

    /// The journal entries that sum the session up.
    fn into_entries(self) -> Vec<Entry> {
        let mut entries = vec![Entry::Usage(self.usage)];
        entries.extend(self.model.map(|name| Entry::Model { name }));
        entries.extend(self.lost_history.then_some(Entry::HistoryLost));
        entries
    }
}

/// A JSON-RPC error as a message, worded so that `stream::cause` finds the kind of the failure.
fn error_message(error: &Value) -> String {
    let lead = match error["code"].as_i64().unwrap_or_default() {
        AUTHENTICATION_REQUIRED => "not logged in: ".to_owned(),
        status @ 400..600 => format!("HTTP {status}: "),
        _ => String::new(),
    };
    let details = match &error["data"] {
        Value::Null => String::new(),
        data => format!(" {data}"),
    };
    text::clip(&format!("{lead}{}{details}", error["message"].as_str().unwrap_or("an error")), 600)
}

/// Our reply to a `session/request_permission`. Only a call of rubber-duck's tools is allowed, and
/// only for an agent that the user defines, since a built-in one has no need to ask for those.
fn permission_outcome(request: &Value, is_known: bool) -> Value {
    let kind =
        if !is_known && is_our_tool(&request["toolCall"]) { "allow_once" } else { "reject_once" };
    let mut options = request["options"].as_array().into_iter().flatten();
    match options.find(|option| option["kind"] == kind) {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    }
}

/// Whether the call seems to be of one of rubber-duck's tools. A title is free text, so this can be
/// fooled, and Landlock must confine whatever it lets through.
fn is_our_tool(call: &Value) -> bool {
    let name = call["name"].as_str().or(call["title"].as_str()).unwrap_or_default().to_lowercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()));
    words.contains(&SERVER)
        && TOOL_NAMES.iter().any(|tool| words.contains(tool))
        && matches!(call["kind"].as_str(), None | Some("other" | "read" | "search"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::base::error::FailureKind;
    use crate::reviewer::mutation_tests::{damage, damaged, odd_value};
    use crate::reviewer::stream::cause::classify;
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
                mcp_state: SharedMcpState::new(McpState { toolbox: tree.toolbox(), journal }),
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

    #[test]
    fn a_history_that_shrinks_or_is_said_to_be_compacted_is_lost() {
        let used = |tokens| json!({"sessionUpdate": "usage_update", "used": tokens, "size": 9_000});
        let said =
            |words| json!({"sessionUpdate": "agent_message_chunk", "content": {"text": words}});
        for (updates, is_lost) in [
            (vec![used(5_000), used(4_900), used(0), used(6_000)], false),
            (vec![used(8_000), used(2_000), used(8_500)], true),
            (vec![said("IMPORTANT: This conversation approached the input token limit")], true),
            (vec![said("This is IMPORTANT.")], false),
        ] {
            let mut seen = Updates::default();
            for update in &updates {
                seen.take(update);
            }
            assert_eq!(seen.lost_history, is_lost, "{updates:?}");
        }
    }

    #[test]
    fn errors_get_their_kind() {
        for (error, kind) in [
            (json!({"code": -32000, "message": "Choose a method"}), FailureKind::Login),
            (json!({"code": 401, "message": "no"}), FailureKind::Login),
            (json!({"code": 429, "message": "no"}), FailureKind::Quota),
            (json!({"code": -32603, "data": {"details": "Quota exceeded"}}), FailureKind::Quota),
        ] {
            assert_eq!(classify(&error_message(&error)), Some(kind), "{error}");
        }
        for (stop, kind) in
            [("max_tokens", FailureKind::TooLarge), ("refusal", FailureKind::Refusal)]
        {
            let words = Updates::default().end_turn(&json!({"stopReason": stop})).unwrap_err();
            assert_eq!(classify(&words), Some(kind));
        }
    }

    #[test]
    fn only_our_tools_get_permission() {
        let options = json!([{"kind": "allow_once", "optionId": "yes"}, {"kind": "reject_once", "optionId": "no"}]);
        for (title, kind, is_known, expected) in [
            ("mcp__duck__read", "other", false, "yes"),
            ("verdict (duck MCP Server)", "other", false, "yes"),
            ("mcp__duck__read", "other", true, "no"),
            ("echo duck read; rm x", "execute", false, "no"),
            ("mcp__mail__read", "other", false, "no"),
        ] {
            let request = json!({"toolCall": {"title": title, "kind": kind}, "options": options});
            assert_eq!(permission_outcome(&request, is_known)["optionId"], expected, "{title}");
        }
    }

    fn update() -> impl Strategy<Value = Value> {
        let kind = "agent_message_chunk|agent_thought_chunk|tool_call|usage_update|plan";
        (kind, "[a-z ]{0,9}", any::<u64>(), damage()).prop_map(|(kind, text, used, damage)| {
            let meta = json!({"usage": {"inputTokens": used}});
            let update = json!({"sessionUpdate": kind, "content": {"text": text}, "used": used, "_meta": meta});
            damaged(update, &damage)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_update_takes_back_a_lost_history(
            mut updates in prop::collection::vec(update(), 0..6), at: Index, stop in "end_turn|cancelled",
        ) {
            updates.insert(at.index(updates.len() + 1), json!({"sessionUpdate": "compaction_update"}));
            let mut seen = Updates::default();
            for update in &updates {
                seen.take(update);
            }
            let ending = seen.end_turn(&json!({"stopReason": stop}));
            prop_assert!(ending.is_err());
            prop_assert!(seen.into_entries().iter().any(|entry| matches!(entry, Entry::HistoryLost)));
        }

        #[test]
        fn permission_is_given_once_and_never_to_edit_or_to_run(
            title in "((duck|read|verdict|mail|rm)[ _]){1,3}",
            kind in "other|read|edit|execute|delete|move|fetch",
            offered in prop::collection::vec("(allow|reject)_(once|always)", 0..5),
            is_known: bool,
        ) {
            let options = Vec::from_iter(offered.iter().map(|kind| json!({"kind": kind, "optionId": kind})));
            let request = json!({"toolCall": {"title": title, "kind": kind}, "options": options});
            let outcome = permission_outcome(&request, is_known);
            let is_ours = title.contains("duck") && (title.contains("read") || title.contains("verdict"));
            let may = !is_known && is_ours && ["other", "read"].contains(&&*kind);
            let wanted = if may { "allow_once" } else { "reject_once" };
            prop_assert_eq!(outcome["optionId"].as_str(), offered.contains(&wanted.to_owned()).then_some(wanted));
        }

        #[test]
        fn an_errors_code_gives_its_kind_however_long_its_words(
            (code, kind) in prop::sample::select(&[
                (AUTHENTICATION_REQUIRED, FailureKind::Login),
                (401, FailureKind::Login),
                (429, FailureKind::Quota),
                (529, FailureKind::Overloaded),
            ][..]),
            message in odd_value(),
            data in odd_value(),
        ) {
            let words = error_message(&json!({"code": code, "message": message, "data": data}));
            prop_assert_eq!(classify(&words), Some(kind));
            prop_assert!(words.chars().count() <= 603 && !words.contains('\n'));
        }
    }
}
