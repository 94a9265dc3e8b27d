//! A scripted server of a model's API, on loopback.

use std::collections::HashMap;
use std::io::Write;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::{Value, json};

use super::World;
use super::answers::finding;

/// One request, as the server got it.
#[derive(Clone)]
pub struct Posted {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

impl Posted {
    /// What an honest server would count.
    pub fn tokens(&self) -> usize {
        self.body.to_string().len() / 3
    }

    fn messages(&self, role: &str) -> Vec<&Value> {
        let all = self.body["messages"].as_array().unwrap().iter();
        all.filter(|message| message["role"] == role).collect()
    }

    /// How many replies the history holds.
    pub fn turn(&self) -> usize {
        self.messages("assistant").len()
    }

    pub fn results(&self) -> Vec<String> {
        let text = |message: &Value| message["content"].as_str().unwrap().to_owned();
        self.messages("tool").into_iter().map(text).collect()
    }
}

pub struct Reply {
    pub status: u16,
    pub header: Option<String>,
    pub body: Value,
}

impl From<Value> for Reply {
    fn from(body: Value) -> Self {
        Self { status: 200, header: None, body }
    }
}

pub fn error(status: u16, message: &str) -> Reply {
    Reply { status, header: None, body: json!({"error": {"message": message}}) }
}

pub struct Server {
    pub url: String,
    /// What it answers where Ollama gives its version.
    pub ollama_version: Arc<OnceLock<&'static str>>,
    http: Arc<tiny_http::Server>,
    requests: Arc<Mutex<Vec<Posted>>>,
}

impl Server {
    /// It answers in one piece, as a gateway does that ignores `stream`.
    pub fn start(mut answer: impl FnMut(&Posted) -> Reply + Send + 'static) -> Self {
        Self::responding(move |posted, request| {
            let Reply { status, header, body } = answer(posted);
            // As PHP writes JSON.
            let body = body.to_string().replace('/', "\\/");
            let mut response = tiny_http::Response::from_string(body);
            if let Some(header) = header {
                response.add_header(header.parse::<tiny_http::Header>().unwrap());
            }
            let _ = request.respond(response.with_status_code(status));
        })
    }

    /// It answers 200, and sends each text at once when `answer` gives it to its second argument.
    pub fn streaming(
        mut answer: impl FnMut(&Posted, &mut dyn FnMut(&str)) + Send + 'static,
    ) -> Self {
        Self::responding(move |posted, request| {
            let mut writer = request.into_writer();
            let _ = write!(writer, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
            let mut send = |text: &str| {
                let _ = write!(writer, "{:x}\r\n{text}\r\n", text.len());
                let _ = writer.flush();
            };
            answer(posted, &mut send);
            send("");
        })
    }

    fn responding(mut respond: impl FnMut(&Posted, tiny_http::Request) + Send + 'static) -> Self {
        let http = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (listener, log) = (Arc::clone(&http), Arc::clone(&requests));
        let ollama_version = Arc::new(OnceLock::new());
        let version = Arc::clone(&ollama_version);
        std::thread::spawn(move || {
            for mut request in listener.incoming_requests() {
                if request.url() == "/api/version" {
                    let body = json!({"version": version.get()}).to_string();
                    let _ = request.respond(tiny_http::Response::from_string(body));
                    continue;
                }
                let header = |header: &tiny_http::Header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                };
                let posted = Posted {
                    path: request.url().to_owned(),
                    headers: request.headers().iter().map(header).collect(),
                    body: serde_json::from_reader(request.as_reader()).unwrap_or_default(),
                };
                log.lock().unwrap().push(posted.clone());
                respond(&posted, request);
            }
        });
        Self { url: format!("http://{}", http.server_addr()), http, requests, ollama_version }
    }

    /// A server of Chat Completions whose model gives these messages in turn, and then the last again.
    pub fn playing(messages: Vec<Value>) -> Self {
        Self::start(move |posted| play(&messages, posted, posted.tokens()))
    }

    pub fn requests(&self) -> Vec<Posted> {
        self.requests.lock().unwrap().clone()
    }

    /// The results of the latest session's tool calls.
    pub fn results(&self) -> Vec<String> {
        self.requests().last().unwrap().results()
    }

    /// The settings that make it the reviewer `local`, with these further lines.
    pub fn definition(&self, api: &str, lines: &str) -> String {
        format!(
            "[reviewers.local]\napi = '{api}'\nurl = '{}/v1'\nmodel = 'scripted'\n{lines}",
            self.url
        )
    }

    /// Defines `local` in the world.
    pub fn serving(self, world: &World, lines: &str) -> Self {
        world.configure(&self.definition("chat", lines));
        self
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.http.unblock();
    }
}

pub fn play(messages: &[Value], posted: &Posted, tokens: usize) -> Reply {
    let message = &messages[posted.turn().min(messages.len() - 1)];
    let usage = json!({"prompt_tokens": tokens, "completion_tokens": 20});
    json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}).into()
}

/// A message with these tool calls.
pub fn calls(calls: &[(&str, Value)]) -> Value {
    let call = |(name, arguments): &(&str, Value)| json!({"id": "call", "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    json!({"role": "assistant", "tool_calls": Vec::from_iter(calls.iter().map(call))})
}

pub fn says(text: impl ToString) -> Value {
    json!({"role": "assistant", "content": text.to_string()})
}

pub fn read(path: &str) -> Value {
    calls(&[("read", json!({"path": path}))])
}

pub fn hand_in(verdict: Value) -> Value {
    calls(&[("verdict", verdict)])
}

pub fn clean() -> Value {
    json!({"findings": [], "rulings": [], "recorded_not_built": [], "summary": "Sound."})
}

pub fn found() -> Value {
    let mut verdict = clean();
    verdict["findings"] = json!([finding("high", "calc.py:4", "Divides by zero.", "mean([])")]);
    verdict
}

pub fn approving() -> Vec<Value> {
    vec![read("calc.py"), hand_in(clean())]
}
