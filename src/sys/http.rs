//! One HTTP request: with a deadline, ended by a signal, and never redirected.

use std::net::IpAddr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig, TlsConfigBuilder};
use ureq::{Agent, Error, Proxy, Timeout};

use super::interrupt;

const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// How often a request that is under way looks for a signal.
const TICK: Duration = Duration::from_millis(50);

pub struct HttpClient {
    agent: Agent,
    url: Uri,
}

pub struct HttpResponse {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub body: String,
}

pub enum HttpError {
    Cancelled,
    TimedOut,
    /// No connection came about.
    Unreached(String),
    /// The connection broke on the way.
    Broken(String),
}

impl HttpClient {
    /// For requests to `url`, each within `deadline`. It trusts the system's certificates, and uses the
    /// environment's proxy except for this machine.
    pub fn new(url: Uri, deadline: Duration) -> Self {
        let config = Agent::config_builder()
            .user_agent(concat!("rubber-duck/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect would take the code, and perhaps the key, to a place that nobody chose.
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_DEADLINE))
            .timeout_global(Some(deadline))
            .proxy(if is_loopback(&url) { None } else { Proxy::try_from_env() })
            .tls_config(tls().root_certs(RootCerts::PlatformVerifier).build());
        Self { agent: config.build().into(), url }
    }

    pub fn post_json(
        &self,
        headers: &[(&'static str, String)],
        body: String,
    ) -> Result<HttpResponse, HttpError> {
        let mut request = self.agent.post(&self.url).content_type("application/json");
        for (name, value) in headers {
            request = request.header(*name, value);
        }
        let send = move || {
            let mut response = request.send(body)?;
            let seconds = response.headers().get("retry-after");
            let seconds = seconds.and_then(|value| value.to_str().ok()?.parse().ok());
            Ok(HttpResponse {
                status: response.status().as_u16(),
                retry_after: seconds.map(Duration::from_secs),
                body: response.body_mut().read_to_string()?,
            })
        };
        // After a signal the thread is left behind, and the process ends.
        let (sender, receiver) = mpsc::channel();
        std::thread::Builder::new()
            .spawn(move || sender.send(send()).is_ok())
            .map_err(|error| HttpError::Broken(error.to_string()))?;
        while !interrupt::is_requested() {
            match receiver.recv_timeout(TICK) {
                Ok(result) => return result.map_err(classify),
                Err(RecvTimeoutError::Timeout) => {}
                Err(error) => return Err(HttpError::Broken(error.to_string())),
            }
        }
        Err(HttpError::Cancelled)
    }
}

fn classify(error: Error) -> HttpError {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match &error {
        Error::Timeout(Timeout::Global) => HttpError::TimedOut,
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
