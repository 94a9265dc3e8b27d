//! Getting one reply from the server. A fault that may pass repeats that request alone, so the turns before
//! it are not paid for again.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::ApiAdapter;
use super::credentials::Credentials;
use super::fallback::Fallbacks;
use super::reader::{Body, BodyReader};
use super::refusal::{self, Refusal};
use super::wire::{ModelReply, ModelRequest, Stop};
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::text;
use crate::reviewer::Host;
use crate::reviewer::patience::Patience;
use crate::reviewer::stream::Usage;
use crate::reviewer::stream::cause::Cause;
use crate::reviewer::tools::journal::{CallJournal, Entry};
use crate::sys::http::{HttpClient, HttpError, HttpResponse};
use crate::sys::interrupt;

/// While a model thinks in private, its server sends only heartbeats. So does a gateway that is stuck,
/// which is why they keep a request alive for no more than this many times `stall`.
const STALLS_OF_HEARTBEATS: u32 = 4;
/// The longest answers take about 40 MiB as a stream.
const MOST_BODY_BYTES: usize = 128 << 20;
const VERSION_DEADLINE: Duration = Duration::from_secs(10);

pub struct Server<'a> {
    adapter: &'a ApiAdapter,
    client: HttpClient,
    credentials: Credentials,
    stall: Duration,
    pub journal: CallJournal<&'a mut dyn Host>,
    /// Answers that the `verdict` tool never got to judge, such as one whose stream broke off. They are paid
    /// for, and the model may not repeat their findings.
    pub stray_answers: Vec<Value>,
    fallbacks: Fallbacks,
    /// What all tries have been billed, failed ones included.
    usage: Usage,
    has_answered: bool,
}

/// Why a try brought no reply.
enum Miss {
    Refused(Box<Refusal>),
    Unanswered(HttpError),
    /// The reply was streamed without its counts. A plain one may have them.
    Uncounted,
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
            stray_answers: Vec::new(),
            fallbacks: Fallbacks::default(),
            usage: Usage::default(),
            has_answered: false,
        }
    }

    /// The reply, or `None` if the model cannot take the request's tools.
    pub fn ask(&mut self, request: &ModelRequest<'_>) -> Result<Option<ModelReply>> {
        let mut patience = Patience::default();
        loop {
            let mut body = self.adapter.endpoint.wire.body(request);
            self.fallbacks.apply(&mut body);
            let (failure, pause) = match self.try_once(&body) {
                Ok(reply) => return Ok(Some(reply)),
                Err(Miss::Failed(failure)) => return Err(failure),
                Err(Miss::Uncounted) => continue,
                Err(Miss::Refused(refusal)) => {
                    let cause = refusal.cause();
                    if cause == Some(Cause::NoTools) {
                        return Ok(None);
                    }
                    let named = format!("{} {}", refusal.parameter, refusal.message);
                    let is_rejected = matches!(cause, None | Some(Cause::TooLarge));
                    if is_rejected && self.fallbacks.learn(&body, &named) {
                        let text = format!("sent again in a plainer form: {}", self.shown(&named));
                        self.journal.add(&Entry::Note { text })?;
                        continue;
                    }
                    // A probe's limit would cut the model's tool call short again.
                    let cause =
                        cause.filter(|it| *it != Cause::FlawedCall || request.limit.is_none());
                    let pause = cause.and_then(|cause| patience.pause(cause, refusal.wait));
                    (self.refused(&refusal), pause)
                }
                Err(Miss::Unanswered(error)) => {
                    // A server that was never reached is not running, or not meant.
                    let is_lost = matches!(error, HttpError::Broken(_))
                        || matches!(error, HttpError::Unreached(_)) && self.has_answered;
                    let pause = is_lost.then(|| patience.pause(Cause::Overloaded, None));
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

    /// The version that the server gives where Ollama does. Asking costs no tokens.
    pub fn ollama_version(&self) -> Option<String> {
        let client =
            HttpClient::new(self.adapter.endpoint.url.clone(), self.stall.min(VERSION_DEADLINE));
        let body = client.get("/api/version").and_then(|response| response.next_chunk()).ok()?;
        Some(serde_json::from_slice::<Value>(&body).ok()?["version"].as_str()?.to_owned())
    }

    fn try_once(&mut self, request: &Value) -> Result<ModelReply, Miss> {
        let wire = self.adapter.endpoint.wire;
        let response = self.client.post_json(&self.credentials.headers, request.to_string());
        let response = response.map_err(Miss::Unanswered)?;
        self.has_answered = true;
        let mut reader = BodyReader::new(wire);
        let ending = self.read_body(&response, &mut reader);
        let (is_stream, body) = (reader.is_stream(), reader.finish());
        if let Some(json) = body.json() {
            self.usage.add(&wire.usage(json));
            self.journal.add(&Entry::Usage(self.usage.clone())).map_err(Miss::Failed)?;
        }
        let mut miss = match self.reply_in(response.status, &body, ending) {
            Ok(reply)
                if is_stream
                    && reply.usage.input_tokens.is_none()
                    && self.fallbacks.stop_streaming(request) =>
            {
                Miss::Uncounted
            }
            Ok(reply) => return Ok(ModelReply { limit: request["max_tokens"].as_u64(), ..reply }),
            Err(miss) => miss,
        };
        let partial = body.json().and_then(|json| wire.reply(json));
        self.stray_answers.extend(partial.iter().flat_map(ModelReply::answers));
        if let Miss::Refused(refusal) = &mut miss {
            refusal.wait = refusal.wait.max(refusal::wait_in(&response.headers, Timestamp::now()));
            self.stray_answers.extend(refusal.failed_generation.take());
        }
        Err(miss)
    }

    /// `ending` says how the reading of the body has ended. That matters only if the body is not whole.
    fn reply_in(
        &self,
        status: u16,
        body: &Body,
        ending: Result<(), Miss>,
    ) -> Result<ModelReply, Miss> {
        let refusal = match (status, body) {
            (200, Body::Json(json)) if refusal::error_in(json).is_none() => {
                match self.adapter.endpoint.wire.reply(json) {
                    Some(reply) if reply.stop() == Stop::Fault => Refusal::of_stop(&reply.stop),
                    reply => return reply.ok_or_else(|| self.no_reply(&json.to_string())),
                }
            }
            (200, Body::Text(text)) => return ending.and(Err(self.no_reply(text))),
            (200, Body::Cut(_)) => {
                let cut = HttpError::Broken("the answer stopped before its end".to_owned());
                return ending.and(Err(Miss::Unanswered(cut)));
            }
            (300..400, _) => Refusal::of_text(status, "a redirect, which is never followed"),
            (_, Body::Json(json)) => Refusal::of_json(status, json),
            (_, Body::Text(text)) => Refusal::of_text(status, text),
            (_, Body::Cut(_)) => Refusal::of_text(status, "no reason"),
        };
        Err(Miss::Refused(Box::new(refusal)))
    }

    fn read_body(&mut self, response: &HttpResponse, reader: &mut BodyReader) -> Result<(), Miss> {
        if response.status == 200 {
            self.journal
                .add(&Entry::Doing { text: "thinking".to_owned() })
                .map_err(Miss::Failed)?;
        }
        let (host, mut progressed, mut bytes) = (self.adapter.endpoint.host(), Instant::now(), 0);
        while !reader.has_ended() {
            let chunk = response.next_chunk().map_err(Miss::Unanswered)?;
            if chunk.is_empty() {
                break;
            }
            bytes += chunk.len();
            if bytes > MOST_BODY_BYTES {
                let reason = format!("{host} sent over {} MiB, with no end", MOST_BODY_BYTES >> 20);
                return Err(Miss::Failed(Failure::new(FailureKind::NoVerdict, reason)));
            }
            if reader.push(&chunk) {
                progressed = Instant::now();
            } else if progressed.elapsed() > self.stall.saturating_mul(STALLS_OF_HEARTBEATS) {
                let seconds = progressed.elapsed().as_secs();
                let reason = format!("{host} sent only heartbeats for {seconds} s");
                return Err(Miss::Failed(stalled(reason)));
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
        let failure = Failure::new(kind, format!("{what} {host}{through}: {}", self.shown(&why)));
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
            200 => format!("{host} failed while it answered: {}", self.shown(message)),
            _ => format!("{host} answered HTTP {status}: {}", self.shown(message)),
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
            None => self.misfit(reason),
        }
    }

    fn no_reply(&self, body: &str) -> Miss {
        let host = self.adapter.endpoint.host();
        let reason = format!("{host} answered in another format: {}", self.shown(body));
        Miss::Failed(self.misfit(reason))
    }

    fn misfit(&self, reason: String) -> Failure {
        Failure::new(FailureKind::SetUp, reason).with_hint(format!(
            "{}: `api`, `url` and `model` must fit the server, and any `effort` the model",
            self.adapter.profile.install
        ))
    }

    /// The start of a server's words, with no key in them.
    fn shown(&self, words: &str) -> String {
        text::clip(&self.credentials.hidden_in(words), 400)
    }
}

fn stalled(reason: String) -> Failure {
    Failure::new(FailureKind::Stall, reason).with_hint("for a slow model, raise --stall")
}
