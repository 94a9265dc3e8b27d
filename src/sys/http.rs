//! A small HTTP client for the APIs of models, whose responses are read as they arrive.
//!
//! A model may stream its reply for many minutes, so there is no limit on the total time. A request
//! ends when the server has been silent for too long, or when a signal arrives. ureq blocks, so
//! each request runs on a thread of its own while the caller watches for those two events.
//! Redirects are never followed.

use std::io::Read;
use std::net::IpAddr;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use ureq::http::{HeaderMap, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsConfigBuilder};
use ureq::{Agent, Body, Error, Proxy, ProxyProtocol};

use super::interrupt;

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// How often a waiting caller checks for a signal.
const TICK: Duration = Duration::from_millis(50);

pub struct HttpClient {
    agent: Agent,
    url: Uri,
    /// The longest that the server may send nothing.
    silence: Duration,
}

/// A response whose headers have arrived. `next_chunk` reads its body.
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    chunks: Receiver<Result<Vec<u8>, HttpError>>,
    silence: Duration,
}

pub enum HttpError {
    Cancelled,
    /// The server has sent nothing for too long.
    Silent,
    /// No connection could be made.
    Unreached(String),
    /// The connection broke during the request.
    Broken(String),
}

impl HttpClient {
    /// A client for requests to `url`. It trusts the system's certificates, and uses the
    /// environment's proxy unless the server is on this machine.
    pub fn new(url: Uri, silence: Duration) -> Self {
        let config = Agent::config_builder()
            .user_agent(concat!("rubber-duck/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect would send the user's code, and perhaps the API key, to a server that the
            // user did not choose.
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_DEADLINE))
            .proxy(if is_loopback(&url) { None } else { Proxy::try_from_env() })
            .tls_config(tls().root_certs(RootCerts::PlatformVerifier).build());
        Self { agent: config.build().into(), url, silence }
    }

    /// The host and the port of the proxy that requests go through, without its login.
    pub fn proxy(&self) -> Option<String> {
        let proxy = self.agent.config().proxy().filter(|proxy| !proxy.is_no_proxy(&self.url))?;
        // This build does not support SOCKS, and bypasses such a proxy.
        let is_used = matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        is_used.then(|| format!("{}:{}", proxy.host(), proxy.port()))
    }

    pub fn post_json(
        &self,
        headers: &[(String, String)],
        body: String,
    ) -> Result<HttpResponse, HttpError> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        for (name, value) in headers {
            request = request.header(name, value);
        }
        self.exchange(move || request.send(body))
    }

    /// Requests another path from the same server, without credentials.
    pub fn get(&self, path: &str) -> Result<HttpResponse, HttpError> {
        let mut url = self.url.clone().into_parts();
        url.path_and_query = path.parse().ok();
        let request = self.agent.get(url);
        self.exchange(move || request.call())
    }

    /// Runs `send` on a thread, and waits for the headers of the response.
    fn exchange(
        &self,
        send: impl FnOnce() -> Result<Response<Body>, Error> + Send + 'static,
    ) -> Result<HttpResponse, HttpError> {
        let (head_sender, head) = mpsc::channel();
        let (chunk_sender, chunks) = mpsc::sync_channel(16);
        let exchange = move || match send() {
            Ok(response) => {
                let (parts, body) = response.into_parts();
                let _ = head_sender.send(Ok(parts));
                forward_body(body.into_reader(), &chunk_sender);
            }
            Err(error) => drop(head_sender.send(Err(classify(error)))),
        };
        // After a signal or a long silence we abandon this thread. It ends with the process.
        std::thread::Builder::new()
            .spawn(exchange)
            .map_err(|error| HttpError::Broken(error.to_string()))?;
        let parts = receive(&head, self.silence)?;
        let (status, silence) = (parts.status.as_u16(), self.silence);
        Ok(HttpResponse { status, headers: parts.headers, chunks, silence })
    }
}

impl HttpResponse {
    /// The next bytes of the body. They are empty at its end.
    pub fn next_chunk(&self) -> Result<Vec<u8>, HttpError> {
        receive(&self.chunks, self.silence)
    }
}

/// Sends the body to `chunks` until it ends, or until the receiver is dropped.
fn forward_body(mut body: impl Read, chunks: &SyncSender<Result<Vec<u8>, HttpError>>) {
    let mut buffer = vec![0; 1 << 16];
    loop {
        let read = body.read(&mut buffer).map_err(|error| HttpError::Broken(error.to_string()));
        let is_last = !matches!(read, Ok(1..));
        if chunks.send(read.map(|length| buffer[..length].to_vec())).is_err() || is_last {
            return;
        }
    }
}

/// Waits for the next message from a request's thread, for at most `silence`, or until a signal.
fn receive<T>(from: &Receiver<Result<T, HttpError>>, silence: Duration) -> Result<T, HttpError> {
    let started = Instant::now();
    while !interrupt::is_requested() {
        match from.recv_timeout(TICK) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) if started.elapsed() < silence => {}
            Err(RecvTimeoutError::Timeout) => return Err(HttpError::Silent),
            Err(error) => return Err(HttpError::Broken(error.to_string())),
        }
    }
    Err(HttpError::Cancelled)
}

fn classify(error: Error) -> HttpError {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match &error {
        Error::Io(cause)
            if [BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof]
                .contains(&cause.kind()) =>
        {
            HttpError::Broken(error.to_string())
        }
        Error::Protocol(_) => HttpError::Broken(error.to_string()),
        _ => HttpError::Unreached(error.to_string()),
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(target_os = "linux")]
#[allow(deprecated, reason = "the provider with post-quantum key exchange is a large C build")]
fn tls() -> TlsConfigBuilder {
    let provider = rustls::crypto::ring::default_provider();
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into())
}

#[cfg(not(target_os = "linux"))]
fn tls() -> TlsConfigBuilder {
    TlsConfig::builder().provider(ureq::tls::TlsProvider::NativeTls)
}
