//! Serves rubber-duck's tools to a CLI over MCP, the Model Context Protocol.
//!
//! The server listens on loopback, and replies only to requests that have its random token. It runs
//! in the monitor, outside the CLI's confinement, so the CLI cannot tamper with what the server has
//! recorded.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use oxhttp::model::header::{AUTHORIZATION, CONTENT_TYPE};
use oxhttp::model::{Body, HeaderValue, Method, Request, Response, StatusCode};
use serde_json::{Value, json};

use super::journal::CallJournal;
use super::{READ_BYTES, Toolbox};
use crate::base::error::{Context, Failure, Result};
use crate::base::text;

/// The name of our MCP server.
pub const SERVER: &str = "duck";
const PROTOCOL: &str = "2025-06-18";
const REQUEST_BYTES: u64 = 8 << 20;
/// Without this JSON key in a tool's `_meta`, claude gives its model only a preview of a result
/// over 50 KB.
const LONGEST_RESULT: &str = "anthropic/maxResultSizeChars";
const METHOD_NOT_FOUND: i64 = -32601;

/// What the server shares with whoever has started it.
pub struct McpState {
    pub toolbox: Toolbox,
    /// codex, claude and copilot report tool calls in their own streams, so their journal is
    /// discarded.
    pub journal: CallJournal<Box<dyn Write + Send>>,
}

pub struct SharedMcpState(Arc<Mutex<McpState>>);

impl SharedMcpState {
    pub fn new(state: McpState) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn lock(&self) -> MutexGuard<'_, McpState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A running server. It serves tools until its [`SharedMcpState`] is dropped.
pub struct McpServer {
    address: SocketAddr,
    pub token: String,
    /// Gets a message each time that the CLI asks for the list of tools.
    listed: Receiver<()>,
}

impl McpServer {
    pub fn start(state: &SharedMcpState) -> Result<Self> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| Failure::system(error.to_string()))?;
        let token = text::digest(random);
        let (on_list, listed) = mpsc::channel();
        let state = Arc::downgrade(&state.0);
        let handler =
            Handler { state, authorization: text::digest(format!("Bearer {token}")), on_list };
        // The library does not tell which port it got, so the kernel is asked for a free one first.
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let server = oxhttp::Server::new(move |request| handler.serve(request));
        server.bind(address).spawn().context("cannot listen on loopback")?;
        Ok(Self { address, token, listed })
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    pub fn authorization(&self) -> String {
        format!("Bearer {}", self.token)
    }

    /// Whether the CLI has asked for the list of tools, or does so within this time.
    pub fn is_asked_within(&self, time: Duration) -> bool {
        self.listed.recv_timeout(time).is_ok()
    }
}

struct Handler {
    state: Weak<Mutex<McpState>>,
    /// A hash of the header that a request needs. Comparing hashes keeps the time of a comparison
    /// from revealing the token.
    authorization: String,
    on_list: Sender<()>,
}

impl Handler {
    fn serve(&self, request: &mut Request<Body>) -> Response<Body> {
        let (status, body) = match self.reply(request) {
            Ok(reply) => (StatusCode::OK, reply.to_string()),
            Err(status) => (status, String::new()),
        };
        let mut response = Response::new(body.into());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }

    /// The JSON-RPC reply, or the status of a request that gets none.
    fn reply(&self, request: &mut Request<Body>) -> Result<Value, StatusCode> {
        let given = request.headers().get(AUTHORIZATION).map(text::digest);
        if given.as_ref() != Some(&self.authorization) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        if request.method() != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let message: Value = serde_json::from_reader(request.body_mut().take(REQUEST_BYTES))
            .map_err(|_| StatusCode::BAD_REQUEST)?;
        // A message without an id is a notification, which gets no reply.
        let id = message.get("id").ok_or(StatusCode::ACCEPTED)?;
        let state = SharedMcpState(self.state.upgrade().ok_or(StatusCode::GONE)?);
        let method = message["method"].as_str().unwrap_or_default();
        Ok(match self.result(&state, method, &message["params"]) {
            Some(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            None => no_such_method(id),
        })
    }

    /// The result of an MCP method, or `None` if we do not have that method.
    fn result(&self, state: &SharedMcpState, method: &str, parameters: &Value) -> Option<Value> {
        let McpState { toolbox, journal } = &mut *state.lock();
        match method {
            "initialize" => Some(json!({
                "protocolVersion": PROTOCOL,
                "capabilities": {"tools": {}},
                "serverInfo": {"name": SERVER, "version": env!("CARGO_PKG_VERSION")},
            })),
            "ping" => Some(json!({})),
            "tools/list" => {
                let _ = self.on_list.send(());
                let tools = toolbox.specs().into_iter().map(|tool| {
                    json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters, "annotations": {"readOnlyHint": true}, "_meta": {LONGEST_RESULT: 2 * READ_BYTES}})
                });
                Some(json!({"tools": Vec::from_iter(tools)}))
            }
            "tools/call" => {
                // MCP does not tell which calls were in one message, so each counts as a new one.
                toolbox.begin_message();
                let arguments = parameters.get("arguments").cloned().unwrap_or_else(|| json!({}));
                let result =
                    toolbox.call(parameters["name"].as_str().unwrap_or_default(), &arguments);
                // If the journal cannot be written, the reviewer's call is over and has no verdict.
                let _ = journal.add(&result.entry);
                Some(
                    json!({"content": [{"type": "text", "text": result.text}], "isError": result.is_error}),
                )
            }
            _ => None,
        }
    }
}

/// Adds loopback to the program's `NO_PROXY`. A proxy could not reach our server, and must not get
/// its token.
pub fn exempt_from_proxy(command: &mut Command) {
    const NAMES: [&str; 2] = ["NO_PROXY", "no_proxy"];
    let hosts = not_proxied(NAMES.into_iter().flat_map(std::env::var));
    command.envs(NAMES.map(|name| (name, &hosts)));
}

/// Joins these values of `NO_PROXY` into one that also includes loopback.
pub fn not_proxied(lists: impl Iterator<Item = String>) -> String {
    let mut hosts = Vec::from_iter(lists.filter(|list| !list.is_empty()));
    // `*` means every host only where it stands alone.
    if hosts.iter().any(|list| list == "*") {
        return "*".to_owned();
    }
    hosts.push("127.0.0.1".to_owned());
    hosts.join(",")
}

/// The JSON-RPC error for a request whose method we do not have.
pub fn no_such_method(id: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}})
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::reviewer::mutation_tests::{damage, damaged};
    use crate::reviewer::tools::tests::{SampleTree, any_call};

    const TOKEN: &str = "Bearer right";

    fn message() -> impl Strategy<Value = Value> {
        let method = "tools/call|tools/call|tools/list|initialize|ping|resources/read";
        (method, prop::option::weighted(0.8, any::<i64>()), any_call(), damage()).prop_map(
            |(method, id, (name, arguments), damage)| {
                let mut message =
                    json!({"method": method, "params": {"name": name, "arguments": arguments}});
                if let Some(id) = id {
                    message["id"] = id.into();
                }
                damaged(message, &damage)
            },
        )
    }

    #[test]
    fn only_a_request_with_the_token_is_answered_and_each_call_is_in_the_journal() {
        let tree = SampleTree::create();
        let token = prop::option::weighted(0.9, "Bearer (right|right|right|righ|right2|)");
        proptest!(crate::seeded(128), |(message in message(), token in token)| {
            let (mut stream, writer) = std::io::pipe().unwrap();
            let journal = CallJournal::new(Box::new(writer) as _, None);
            let state = SharedMcpState::new(McpState { toolbox: tree.toolbox(), journal });
            let (on_list, listed) = mpsc::channel();
            let handler =
                Handler { state: Arc::downgrade(&state.0), authorization: text::digest(TOKEN), on_list };
            let mut request = Request::builder().method(Method::POST);
            if let Some(token) = &token {
                request = request.header(AUTHORIZATION, token);
            }
            let mut request = request.body(Body::from(message.to_string())).unwrap();
            let (reply, journal) = std::thread::scope(|scope| {
                let journal = scope.spawn(|| std::io::read_to_string(&mut stream).unwrap());
                let reply = handler.reply(&mut request);
                drop(state);
                (reply, journal.join().unwrap())
            });

            match (token.as_deref(), message.get("id")) {
                (Some(TOKEN), Some(id)) => {
                    let reply = reply.as_ref().unwrap();
                    prop_assert_eq!(&reply["id"], id);
                    prop_assert_ne!(reply.get("result").is_some(), reply.get("error").is_some());
                }
                (Some(TOKEN), None) => prop_assert_eq!(&reply, &Err(StatusCode::ACCEPTED)),
                _ => prop_assert_eq!(&reply, &Err(StatusCode::UNAUTHORIZED)),
            }
            let has_served = |method: &str| reply.is_ok() && message["method"] == method;
            prop_assert_eq!(journal.lines().count(), usize::from(has_served("tools/call")));
            prop_assert_eq!(listed.try_recv().is_ok(), has_served("tools/list"));
        });
    }
}
