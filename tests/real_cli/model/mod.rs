//! A scripted model on loopback. One server speaks every CLI's wire format, chosen by URL path.
//!
//! It keeps no session state: every request carries its own history, so concurrent sessions and
//! retries cannot disturb each other.

mod chat_api;
mod gemini_api;
mod http;
mod messages_api;
mod request;
mod responses_api;
mod step;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;

use serde_json::json;

use http::Connection;
pub use request::{Cli, Request};
pub use step::Step;

/// Where the provider of [`Model::codex_config`] looks for its key.
pub const CODEX_KEY_VARIABLE: &str = "SCRIPTED_MODEL_KEY";

type Policy = dyn Fn(&Request) -> Step + Send + Sync;

pub struct Model {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    policy: RwLock<Arc<Policy>>,
    requests: Mutex<Vec<Request>>,
    stopped: AtomicBool,
}

impl Model {
    /// Starts a server that refuses every turn until it is given a script or a policy.
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("bind to loopback");
        let address = listener.local_addr().expect("the bound address");
        let shared = Arc::new(Shared {
            policy: RwLock::new(Arc::new(|_| Step::http_error(400, "nothing is scripted"))),
            requests: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let server = Arc::clone(&shared);
        thread::spawn(move || accept_until_stopped(&listener, &server));
        Self { address, shared }
    }

    /// Every session plays these steps in order. A fault never ends its turn, so it repeats.
    pub fn play(&self, steps: impl IntoIterator<Item = Step>) {
        let steps: Vec<Step> = steps.into_iter().collect();
        self.decide_with(move |request| {
            let next = steps.get(request.turn).cloned();
            next.unwrap_or_else(|| Step::say("The script has ended."))
        });
    }

    /// Lets `policy` pick each step from the prompt and the tool outputs so far.
    pub fn decide_with(&self, policy: impl Fn(&Request) -> Step + Send + Sync + 'static) {
        *self.shared.policy.write().unwrap() = Arc::new(policy);
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// A config.toml that aims codex here and at no other host, with `settings` (TOML) added.
    pub fn codex_config(&self, settings: &str) -> String {
        let url = self.url();
        format!(
            r#"model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.apps = false
features.plugins = false
features.remote_plugin = false
{settings}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "{CODEX_KEY_VARIABLE}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"#
        )
    }

    /// Every turn that was asked for so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The latest request, which holds the whole history of its session.
    pub fn last_request(&self) -> Request {
        self.requests().pop().expect("the model was never asked")
    }

    /// Whether `text` was in any request: instructions, prompt, tool description or tool output.
    pub fn was_sent(&self, text: &str) -> bool {
        self.requests().iter().any(|request| request.mentions(text))
    }

    pub fn forget_requests(&self) {
        self.shared.requests.lock().unwrap().clear();
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Only a connection wakes the accepting thread.
        let _ = TcpStream::connect(self.address);
    }
}

fn accept_until_stopped(listener: &TcpListener, shared: &Arc<Shared>) {
    for stream in listener.incoming().flatten() {
        if shared.stopped.load(Ordering::SeqCst) {
            return;
        }
        let shared = Arc::clone(shared);
        // An I/O error means that the CLI hung up, which a cancelled review does.
        thread::spawn(move || serve(Connection::new(stream), &shared));
    }
}

fn serve(mut connection: Connection, shared: &Shared) -> io::Result<()> {
    let posted = connection.read_request()?;
    let is_gemini = posted.path.ends_with(gemini_api::METHOD);
    let request = match posted.path.as_str() {
        _ if is_gemini => gemini_api::decode(posted),
        "/v1/responses" => responses_api::decode(posted),
        "/v1/messages" => messages_api::decode(posted),
        "/v1/chat/completions" => chat_api::decode(posted),
        _ => return connection.send_json(404, &json!({"error": {"message": "not scripted"}})),
    };
    let (step, tokens) = match next_step(&request, shared) {
        Step::FillingTheWindow(step) => (*step, 990_000),
        // Our own client holds the count against what it has sent.
        step if request.offers("verdict") => (step, request.text().len() as u64 / 3),
        step => (step, 100),
    };
    match step.for_request(&request).with_our_tools(&request) {
        Step::Hang => connection.wait_for_hangup(),
        Step::HttpError { status, error } => {
            connection.send_json(status, &json!({"type": "error", "error": error}))
        }
        step if is_gemini => gemini_api::reply(&mut connection, &step, tokens),
        step => match request.cli {
            Cli::Codex => responses_api::reply(&mut connection, &request, &step, tokens),
            Cli::Claude => messages_api::reply(&mut connection, &request, &step, tokens),
            Cli::Copilot => chat_api::reply(&mut connection, &request, &step, tokens),
        },
    }
}

fn next_step(request: &Request, shared: &Shared) -> Step {
    // gemini and qwen take a summary only in this form, and only if it stands for many tokens.
    if request.mentions("<state_snapshot>")
        && (request.tools.is_empty() || request.asks_for_a_summary())
    {
        let summary = Step::say("<state_snapshot>A review was under way.</state_snapshot>");
        return Step::FillingTheWindow(Box::new(summary));
    }
    // Titles and permission classifiers ask without tools; they are no part of the session.
    if request.tools.is_empty() {
        return Step::say("ok");
    }
    if request.asks_for_a_summary() {
        return Step::say("<summary>A review was under way.</summary>");
    }
    shared.requests.lock().unwrap().push(request.clone());
    let policy = Arc::clone(&shared.policy.read().unwrap());
    policy(request)
}

fn unique_id(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}_{:08}", NEXT.fetch_add(1, Ordering::Relaxed))
}
