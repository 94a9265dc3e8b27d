//! Our tools as an MCP server: on loopback, for whoever has its random token.
//!
//! It runs in the monitor, outside the agent's confinement, so the agent cannot edit its record.

use std::io::{PipeWriter, Read};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Header, Method, Request, Response};

use super::SERVER;
use crate::domain::error::{Failure, Result};
use crate::domain::text;
use crate::reviewer::tools::Toolbox;
use crate::reviewer::tools::journal::CallJournal;

const PROTOCOL: &str = "2025-06-18";
const REQUEST_BYTES: u64 = 8 << 20;
const METHOD_NOT_FOUND: i64 = -32601;

/// What the server and the ACP client share.
pub struct Desk {
    pub toolbox: Toolbox,
    pub journal: CallJournal<PipeWriter>,
}

#[derive(Clone)]
pub struct SharedDesk(Arc<Mutex<Desk>>);

impl SharedDesk {
    pub fn new(desk: Desk) -> Self {
        Self(Arc::new(Mutex::new(desk)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Desk> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It serves until it is dropped.
pub struct McpServer {
    http: Arc<tiny_http::Server>,
    authorization: String,
    listed: Receiver<()>,
}

impl McpServer {
    pub fn start(desk: SharedDesk) -> Result<Self> {
        let http = tiny_http::Server::http("127.0.0.1:0")
            .map_err(|error| Failure::system(format!("cannot listen on loopback: {error}")))?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| Failure::system(error.to_string()))?;
        let authorization = format!("Bearer {}", text::digest(random));
        let (http, (on_list, listed)) = (Arc::new(http), mpsc::channel());
        let handler = Handler { desk, authorization: text::digest(&authorization), on_list };
        let listener = Arc::clone(&http);
        std::thread::Builder::new().spawn(move || {
            listener.incoming_requests().for_each(|request| handler.serve(request))
        })?;
        Ok(Self { http, authorization, listed })
    }

    /// The server as `session/new` names it.
    pub fn entry(&self) -> Value {
        json!({
            "type": "http",
            "name": SERVER,
            "url": format!("http://{}/mcp", self.http.server_addr()),
            "headers": [{"name": "Authorization", "value": self.authorization}],
        })
    }

    /// Whether the agent asks for our tools within this time, or has done so.
    pub fn is_asked_within(&self, time: Duration) -> bool {
        self.listed.recv_timeout(time).is_ok()
    }
}

impl Drop for McpServer {
    fn drop(&mut self) {
        self.http.unblock();
    }
}

struct Handler {
    desk: SharedDesk,
    /// A digest, so that the time of a comparison tells nothing.
    authorization: String,
    on_list: Sender<()>,
}

impl Handler {
    fn serve(&self, mut request: Request) {
        let (status, body) = self.respond(&mut request);
        let mut response = Response::from_data(body).with_status_code(status);
        if let Ok(header) = "Content-Type: application/json".parse::<Header>() {
            response.add_header(header);
        }
        // An agent that has hung up needs no answer.
        let _ = request.respond(response);
    }

    fn respond(&self, request: &mut Request) -> (u16, String) {
        let is_ours = |header: &Header| {
            header.field.equiv("Authorization")
                && text::digest(header.value.as_str()) == self.authorization
        };
        if !request.headers().iter().any(is_ours) {
            return (401, String::new());
        }
        if *request.method() != Method::Post {
            return (405, String::new());
        }
        let Ok(message) =
            serde_json::from_reader::<_, Value>(request.as_reader().take(REQUEST_BYTES))
        else {
            return (400, String::new());
        };
        let Some(id) = message.get("id") else { return (202, String::new()) };
        let reply =
            match self.result(message["method"].as_str().unwrap_or_default(), &message["params"]) {
                Some(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
                None => no_such_method(id),
            };
        (200, reply.to_string())
    }

    fn result(&self, method: &str, parameters: &Value) -> Option<Value> {
        let Desk { toolbox, journal } = &mut *self.desk.lock();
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
                    json!({"name": tool.name, "description": tool.description, "inputSchema": tool.parameters, "annotations": {"readOnlyHint": true}})
                });
                Some(json!({"tools": Vec::from_iter(tools)}))
            }
            "tools/call" => {
                // MCP does not tell which calls were in one message.
                toolbox.begin_message();
                let arguments = parameters.get("arguments").cloned().unwrap_or_else(|| json!({}));
                let result =
                    toolbox.call(parameters["name"].as_str().unwrap_or_default(), &arguments);
                // Without its stream the call is over, and has no verdict.
                let _ = journal.add(&result.entry);
                Some(
                    json!({"content": [{"type": "text", "text": result.text}], "isError": result.is_error}),
                )
            }
            _ => None,
        }
    }
}

pub fn no_such_method(id: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Method not found"}})
}
