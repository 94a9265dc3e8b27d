//! Gets one reply from the server, and turns whatever goes wrong into a failure with a hint.
//!
//! After a temporary error we repeat only that request, so the turns before it are not billed
//! again. This file also reads the [`Credentials`], and keeps them out of error messages.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::ApiAdapter;
use super::reader::{Body, BodyReader};
use super::refusal::{self, Fallbacks, Refusal};
use super::wire::{ModelReply, ModelRequest, Stop};
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::secrets::mask::Mask;
use crate::base::text;
use crate::reviewer::Host;
use crate::reviewer::backoff::Backoff;
use crate::reviewer::stream::Usage;
use crate::reviewer::stream::cause::Cause;
use crate::reviewer::tools::journal::{CallJournal, Entry};
use crate::sys::http::{HttpClient, HttpError, HttpResponse};
use crate::sys::interrupt;

/// Heartbeats alone keep a request alive for this many times `stall`. They have to count for
/// something, since a server sends nothing else while its model reasons in private. But a gateway
/// that is stuck sends them too.
const STALLS_OF_HEARTBEATS: u32 = 4;
/// The longest replies take about 40 MiB as a stream.
const MOST_BODY_BYTES: usize = 128 << 20;
const VERSION_DEADLINE: Duration = Duration::from_secs(10);
/// The shortest word of a header that we hide. A shorter one, such as the `1` of a version header,
/// would be found in any text.
const LEAST_SECRET_BYTES: usize = 6;

/// The connection to the API for one call.
pub struct Server<'a> {
    adapter: &'a ApiAdapter,
    client: HttpClient,
    credentials: Credentials,
    stall: Duration,
    pub journal: CallJournal<&'a mut dyn Host>,
    /// Output of the model that never reached the `verdict` tool, such as a reply whose stream
    /// broke off. We keep it because it may contain findings, which the model may not repeat.
    pub stray_verdicts: Vec<Value>,
    fallbacks: Fallbacks,
    /// The tokens that all tries have been billed for, including those that failed.
    usage: Usage,
    /// Whether the server has responded to any request of this call.
    has_answered: bool,
}

/// Why one try of a request brought no reply.
enum TryError {
    /// The server reported an error.
    Refused(Box<Refusal>),
    /// The connection failed, or the response broke off.
    Unanswered(HttpError),
    /// The reply was streamed without token counts. A reply that is not streamed may have them.
    Uncounted,
    /// Another try would not help.
    Failed(Failure),
}

impl<'a> Server<'a> {
    pub fn new(
        adapter: &'a ApiAdapter,
        credentials: Credentials,
        stall: Duration,
        host: &'a mut dyn Host,
    ) -> Self {
        Self {
            adapter,
            client: HttpClient::new(adapter.endpoint.url.clone(), stall),
            journal: CallJournal::new(host, credentials.key.clone()),
            credentials,
            stall,
            stray_verdicts: Vec::new(),
            fallbacks: Fallbacks::default(),
            usage: Usage::default(),
            has_answered: false,
        }
    }

    /// Sends the request, with retries, and returns the reply. Returns `None` if the server says
    /// that its model cannot use tools.
    pub fn ask(&mut self, request: &ModelRequest<'_>) -> Result<Option<ModelReply>> {
        let mut backoff = Backoff::default();
        loop {
            let mut body = self.adapter.endpoint.wire.body(request);
            self.fallbacks.apply(&mut body);
            let (failure, pause) = match self.try_once(&body) {
                Ok(reply) => return Ok(Some(reply)),
                Err(TryError::Failed(failure)) => return Err(failure),
                Err(TryError::Uncounted) => continue,
                Err(TryError::Refused(refusal)) => {
                    let cause = refusal.cause();
                    if cause == Some(Cause::NoTools) {
                        return Ok(None);
                    }
                    let named = format!("{} {}", refusal.parameter, refusal.message);
                    let is_rejected = matches!(cause, None | Some(Cause::TooLarge));
                    if is_rejected && self.fallbacks.learn(&body, &named) {
                        let text = format!("sent again in a plainer form: {}", self.quote(&named));
                        self.journal.add(&Entry::Note { text })?;
                        continue;
                    }
                    // A probe is not retried for a malformed tool call, since its low output limit
                    // would cut the call short again.
                    let cause =
                        cause.filter(|it| *it != Cause::FlawedCall || request.limit.is_none());
                    let pause = cause.and_then(|cause| backoff.pause(cause, refusal.wait));
                    (self.refused(&refusal), pause)
                }
                Err(TryError::Unanswered(error)) => {
                    // We retry only a connection that has worked. A server that was never reached
                    // is not running, or the `url` is wrong.
                    let is_lost = matches!(error, HttpError::Broken(_))
                        || matches!(error, HttpError::Unreached(_)) && self.has_answered;
                    let pause = is_lost.then(|| backoff.pause(Cause::Overloaded, None));
                    (self.unanswered(error), pause.flatten())
                }
            };
            let Some(pause) = pause else { return Err(failure) };
            self.journal.add(&Entry::Note { text: format!("trying again after: {failure}") })?;
            let text = format!("trying again in {:.0} s ({failure})", pause.as_secs_f64().ceil());
            self.journal.add(&Entry::Doing { text })?;
            interrupt::sleep(pause);
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
        }
    }

    /// The server's version if it is an Ollama, which reports one at `/api/version`. Asking costs
    /// no tokens.
    pub fn ollama_version(&self) -> Option<String> {
        let client =
            HttpClient::new(self.adapter.endpoint.url.clone(), self.stall.min(VERSION_DEADLINE));
        let body = client.get("/api/version").and_then(|response| response.next_chunk()).ok()?;
        Some(serde_json::from_slice::<Value>(&body).ok()?["version"].as_str()?.to_owned())
    }

    fn try_once(&mut self, request: &Value) -> Result<ModelReply, TryError> {
        let wire = self.adapter.endpoint.wire;
        let response = self.client.post_json(&self.credentials.headers, request.to_string());
        let response = response.map_err(TryError::Unanswered)?;
        self.has_answered = true;
        let mut reader = BodyReader::new(wire);
        let ending = self.read_body(&response, &mut reader);
        let (is_stream, body) = (reader.is_stream(), reader.finish());
        if let Some(json) = body.json() {
            self.usage.add(&wire.usage(json));
            self.journal.add(&Entry::Usage(self.usage.clone())).map_err(TryError::Failed)?;
        }
        let mut error = match self.reply_in(response.status, &body, ending) {
            Ok(reply)
                if is_stream
                    && reply.usage.input_tokens.is_none()
                    && self.fallbacks.stop_streaming(request) =>
            {
                TryError::Uncounted
            }
            Ok(reply) => return Ok(ModelReply { limit: request["max_tokens"].as_u64(), ..reply }),
            Err(error) => error,
        };
        let partial = body.json().and_then(|json| wire.reply(json));
        self.stray_verdicts.extend(partial.iter().flat_map(ModelReply::possible_verdicts));
        if let TryError::Refused(refusal) = &mut error {
            refusal.wait = refusal.wait.max(refusal::wait_in(&response.headers, Timestamp::now()));
            self.stray_verdicts.extend(refusal.failed_generation.take());
        }
        Err(error)
    }

    /// Interprets a response as a reply or an error. `ending` is the outcome of reading the body,
    /// which matters only if the body is incomplete.
    fn reply_in(
        &self,
        status: u16,
        body: &Body,
        ending: Result<(), TryError>,
    ) -> Result<ModelReply, TryError> {
        let refusal = match (status, body) {
            (200, Body::Json(json)) if refusal::error_in(json).is_none() => {
                match self.adapter.endpoint.wire.reply(json) {
                    Some(reply) if reply.stop() == Stop::ServerError => {
                        Refusal::of_stop(&reply.stop)
                    }
                    reply => return reply.ok_or_else(|| self.no_reply(&json.to_string())),
                }
            }
            (200, Body::Text(text)) => return ending.and(Err(self.no_reply(text))),
            (200, Body::Cut(_)) => {
                let cut = HttpError::Broken("the answer stopped before its end".to_owned());
                return ending.and(Err(TryError::Unanswered(cut)));
            }
            (300..400, _) => Refusal::of_text(status, "a redirect, which is never followed"),
            (_, Body::Json(json)) => Refusal::of_json(status, json),
            (_, Body::Text(text)) => Refusal::of_text(status, text),
            (_, Body::Cut(_)) => Refusal::of_text(status, "no reason"),
        };
        Err(TryError::Refused(Box::new(refusal)))
    }

    /// Feeds the response to `reader` until it ends, grows too large, or stalls.
    fn read_body(
        &mut self,
        response: &HttpResponse,
        reader: &mut BodyReader,
    ) -> Result<(), TryError> {
        if response.status == 200 {
            self.journal
                .add(&Entry::Doing { text: "thinking".to_owned() })
                .map_err(TryError::Failed)?;
        }
        let (host, mut progressed, mut bytes) = (self.adapter.endpoint.host(), Instant::now(), 0);
        while !reader.has_ended() {
            let chunk = response.next_chunk().map_err(TryError::Unanswered)?;
            if chunk.is_empty() {
                break;
            }
            bytes += chunk.len();
            if bytes > MOST_BODY_BYTES {
                let reason = format!("{host} sent over {} MiB, with no end", MOST_BODY_BYTES >> 20);
                return Err(TryError::Failed(Failure::new(FailureKind::NoVerdict, reason)));
            }
            if reader.push(&chunk) {
                progressed = Instant::now();
            } else if progressed.elapsed() > self.stall.saturating_mul(STALLS_OF_HEARTBEATS) {
                let seconds = progressed.elapsed().as_secs();
                let reason = format!("{host} sent only heartbeats for {seconds} s");
                return Err(TryError::Failed(stalled(reason)));
            }
        }
        Ok(())
    }

    fn unanswered(&self, error: HttpError) -> Failure {
        let ApiAdapter { profile, endpoint, .. } = self.adapter;
        let (host, proxy) = (endpoint.host(), self.client.proxy());
        let through = String::from_iter(proxy.iter().map(|it| format!(" through the proxy {it}")));
        let (kind, what, why) = match error {
            HttpError::Cancelled => return Failure::cancelled(),
            HttpError::Silent => {
                let seconds = self.stall.as_secs();
                return stalled(format!("nothing came from {host}{through} for {seconds} s"));
            }
            HttpError::Unreached(why) => (FailureKind::Missing, "cannot reach", why),
            HttpError::Broken(why) => (FailureKind::Overloaded, "lost the connection to", why),
        };
        let failure = Failure::new(kind, format!("{what} {host}{through}: {}", self.quote(&why)));
        match kind {
            _ if why.contains("certificate") => failure.with_hint(format!(
                "add its issuer to the system's certificates, or {}",
                profile.install
            )),
            _ if proxy.is_some() => failure.with_hint(self.proxy_hint(why.contains("407"))),
            FailureKind::Missing => {
                failure.with_hint(format!("start the server, or {}", profile.install))
            }
            _ => failure,
        }
    }

    fn proxy_hint(&self, wants_login: bool) -> String {
        let step = match wants_login {
            true => "the proxy wants a login: give it as http://USER:PASSWORD@HOST:PORT",
            false => "check the proxy that is named",
        };
        let host = self.adapter.endpoint.url.host().unwrap_or_default();
        format!("{step} in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, or add {host} to NO_PROXY")
    }

    fn refused(&self, refusal: &Refusal) -> Failure {
        let Refusal { status, message, window, .. } = refusal;
        let host = self.adapter.endpoint.host();
        let reason = match status {
            200 => format!("{host} failed while it answered: {}", self.quote(message)),
            _ => format!("{host} answered HTTP {status}: {}", self.quote(message)),
        };
        match refusal.cause().and_then(Cause::kind) {
            _ if *status == 407 => {
                Failure::new(FailureKind::Missing, reason).with_hint(self.proxy_hint(true))
            }
            Some(kind @ FailureKind::TooLarge) if matches!(status, 413 | 429) => Failure::new(kind, reason)
                .with_hint("the provider takes less in one request: lower `section_kb` and `context_tokens`"),
            Some(kind @ FailureKind::TooLarge) => {
                Failure::new(kind, reason).with_hint(self.adapter.window_hint(*window))
            }
            Some(kind @ FailureKind::NoVerdict) => Failure::new(kind, reason).with_hint(
                "the model keeps writing tool calls that its server cannot read: use another --model, or set `tools = false`",
            ),
            Some(kind) => Failure::new(kind, reason),
            None => self.misconfigured(reason),
        }
    }

    fn no_reply(&self, body: &str) -> TryError {
        let host = self.adapter.endpoint.host();
        let reason = format!("{host} answered in another format: {}", self.quote(body));
        TryError::Failed(self.misconfigured(reason))
    }

    /// The failure for a request or a response that suggests a mistake in the reviewer's settings.
    fn misconfigured(&self, reason: String) -> Failure {
        Failure::new(FailureKind::SetUp, reason).with_hint(format!(
            "{}: `api`, `url` and `model` must fit the server, and any `effort` the model",
            self.adapter.profile.install
        ))
    }

    /// The start of a server's message, with our credentials hidden.
    fn quote(&self, words: &str) -> String {
        text::clip(&self.credentials.hide_secrets(words), 400)
    }
}

fn stalled(reason: String) -> Failure {
    Failure::new(FailureKind::Stall, reason).with_hint("for a slow model, raise --stall")
}

/// The API key and the headers with which we log in. The settings name only their environment
/// variables, and never contain a value.
pub struct Credentials {
    /// The wire format's headers, and the user's extra ones.
    headers: Vec<(String, String)>,
    /// The API key, which is hidden everywhere in the capture.
    key: Option<String>,
    /// What is hidden in error messages: the API key, and each long word of the user's headers. A
    /// header may also contain something ordinary, such as a team's name, so its words are not
    /// hidden in a verdict.
    secrets: Vec<String>,
}

impl Credentials {
    /// Reads the API key and the values of the user's headers from their variables.
    pub fn from_environment(adapter: &ApiAdapter) -> Result<Self> {
        let key_variable = adapter.key_variable.as_deref();
        let key = key_variable.map(|variable| variable_value(variable, "", "key")).transpose()?;
        let usual = adapter.endpoint.wire.headers(key.as_deref()).into_iter();
        let mut headers = Vec::from_iter(usual.map(|(name, value)| (name.to_owned(), value)));
        let mut secrets = Vec::from_iter(key.clone());
        for (name, variable) in &adapter.header_variables {
            let value = variable_value(variable, " ", &format!("{name} header"))?;
            // A server may quote only the token of "Bearer TOKEN", or of "session=TOKEN;
            // theme=dark".
            let words =
                value.split([' ', ';', ',', '=']).filter(|word| word.len() >= LEAST_SECRET_BYTES);
            secrets.extend(words.map(str::to_owned));
            headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
            headers.push((name.clone(), value));
        }
        Ok(Self { headers, key, secrets })
    }

    /// Hides our secrets in a text, and also anything that looks like an API key, since a server
    /// may quote a part of one. Call it before shortening the text, which could leave half of a
    /// key.
    fn hide_secrets(&self, words: &str) -> String {
        let hide = |words: String, secret: &String| words.replace(secret, "[hidden]");
        Mask::default().eagerly(&self.secrets.iter().fold(words.to_owned(), hide))
    }
}

/// Reads a variable whose value goes into a header. It must be set, and contain only visible ASCII
/// and the characters in `also`. `what` names the value in an error.
fn variable_value(variable: &str, also: &str, what: &str) -> Result<String> {
    let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
    let flaw = match value.as_str() {
        "" => "is not set".to_owned(),
        value if value.chars().all(|c| c.is_ascii_graphic() || also.contains(c)) => {
            return Ok(value.to_owned());
        }
        _ => format!("holds more than one {what}"),
    };
    let failure = Failure::new(FailureKind::Login, format!("{variable} {flaw}"));
    Err(failure.with_hint(format!("export {variable}=<the provider's {what}>")))
}
