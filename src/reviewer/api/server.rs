//! Getting one reply from the server, with a few more tries while it is busy.

use std::time::Duration;

use serde_json::Value;

use super::ApiAdapter;
use super::refusal::{self, Refusal};
use super::wire::{ModelReply, ModelRequest};
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::secrets;
use crate::sys::http::{HttpClient, HttpError, HttpResponse};
use crate::sys::interrupt;

/// The least pause before each further try.
const PAUSE_SECONDS: [u64; 4] = [1, 2, 4, 8];
/// Of the pauses for one request, together.
const MOST_WAITING: Duration = Duration::from_secs(90);

pub struct Server<'a> {
    adapter: &'a ApiAdapter,
    client: HttpClient,
    key: Option<String>,
    deadline: Duration,
    /// The key that is left out of each request, once the server has rejected it.
    unwanted: Option<&'static str>,
}

/// Why a try brought no reply.
enum Miss {
    /// With the pause that the server has asked for.
    Busy(Failure, Duration),
    NoTools,
    Unwanted(&'static str),
    Final(Failure),
}

/// The pauses that one request has had.
#[derive(Default)]
struct Pauses {
    count: usize,
    total: Duration,
}

impl Pauses {
    /// The pause before the next try, or `None` if there is to be none.
    fn next(&mut self, asked_for: Duration) -> Option<Duration> {
        let pause = Duration::from_secs(*PAUSE_SECONDS.get(self.count)?).max(asked_for);
        if pause > MOST_WAITING - self.total {
            return None;
        }
        self.count += 1;
        self.total += pause;
        Some(pause)
    }
}

impl<'a> Server<'a> {
    pub fn new(adapter: &'a ApiAdapter, key: Option<String>, deadline: Duration) -> Self {
        let client = HttpClient::new(adapter.endpoint.url.clone(), deadline);
        Self { adapter, client, key, deadline, unwanted: None }
    }

    /// The reply, or `None` if the model cannot take the request's tools.
    pub fn ask(
        &mut self,
        request: &ModelRequest<'_>,
        mut on_retry: impl FnMut(&Failure) -> Result<()>,
    ) -> Result<Option<ModelReply>> {
        let mut pauses = Pauses::default();
        loop {
            let (failure, asked_for) = match self.try_once(request) {
                Ok(reply) => return Ok(Some(reply)),
                Err(Miss::NoTools) => return Ok(None),
                Err(Miss::Unwanted(key)) => {
                    self.unwanted = Some(key);
                    continue;
                }
                Err(Miss::Final(failure)) => return Err(failure),
                Err(Miss::Busy(failure, asked_for)) => (failure, asked_for),
            };
            let Some(pause) = pauses.next(asked_for) else { return Err(failure) };
            on_retry(&failure)?;
            interrupt::sleep(pause);
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
        }
    }

    fn try_once(&self, request: &ModelRequest<'_>) -> Result<ModelReply, Miss> {
        let wire = self.adapter.endpoint.wire;
        let mut body = wire.body(request);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|key, _| Some(key.as_str()) != self.unwanted);
        }
        let response = self.client.post_json(&wire.headers(self.key.as_deref()), body.to_string());
        self.reply_in(response.map_err(|error| self.unanswered(error))?)
    }

    fn reply_in(&self, mut response: HttpResponse) -> Result<ModelReply, Miss> {
        let json: Value = serde_json::from_str(&response.body).unwrap_or_default();
        if response.status == 200 {
            if json["error"].is_null()
                && let Some(reply) = self.adapter.endpoint.wire.reply(&json)
            {
                return Ok(reply);
            }
            // A gateway that has sent its headers reports a later error in the body.
            let code = json["error"]["code"].as_u64().and_then(|code| code.try_into().ok());
            response.status = code.unwrap_or(response.status);
        }
        if !json.is_null() {
            // Without the server's escapes, behind which the key would not be found.
            response.body = json.to_string();
        }
        Err(self.refused(&response))
    }

    fn unanswered(&self, error: HttpError) -> Miss {
        let ApiAdapter { profile, endpoint, .. } = self.adapter;
        let host = endpoint.host();
        Miss::Final(match error {
            HttpError::Cancelled => Failure::cancelled(),
            HttpError::TimedOut => {
                let reason = format!("{host} gave no answer within {} s", self.deadline.as_secs());
                Failure::new(FailureKind::Stall, reason)
                    .with_hint("for a slow model, raise --stall")
            }
            HttpError::Unreached(why) => {
                let reason = format!("cannot reach {host}: {}", self.masked(&why));
                let step = if why.contains("certificate") {
                    "add its issuer to the system's certificates"
                } else {
                    "start the server"
                };
                Failure::new(FailureKind::Missing, reason)
                    .with_hint(format!("{step}, or {}", profile.install))
            }
            HttpError::Broken(why) => {
                let reason = format!("the connection to {host} broke: {}", self.masked(&why));
                return Miss::Busy(Failure::new(FailureKind::Overloaded, reason), Duration::ZERO);
            }
        })
    }

    fn refused(&self, response: &HttpResponse) -> Miss {
        let HttpResponse { status, retry_after, body } = response;
        let words = match status {
            300..400 => "a redirect, which is never followed".to_owned(),
            _ => self.masked(&refusal::words(&self.without_key(body))),
        };
        let reason = format!("{} answered HTTP {status}: {words}", self.adapter.endpoint.host());
        let kind = match refusal::classify(*status, body) {
            Refusal::NoTools => return Miss::NoTools,
            Refusal::Unwanted(key) if self.unwanted.is_none() => return Miss::Unwanted(key),
            Refusal::Unwanted(_) => FailureKind::SetUp,
            Refusal::Busy(kind) => {
                return Miss::Busy(Failure::new(kind, reason), retry_after.unwrap_or_default());
            }
            Refusal::Final(kind) => kind,
        };
        let failure = Failure::new(kind, reason);
        Miss::Final(match kind {
            FailureKind::TooLarge => {
                failure.with_hint(self.adapter.window_hint(refusal::window(body)))
            }
            FailureKind::SetUp => failure.with_hint(format!(
                "{}: `api`, `url` and `model` must fit the server, and any `effort` the model",
                self.adapter.profile.install
            )),
            _ => failure,
        })
    }

    /// Before any text is cut short, which could leave half of the key.
    fn without_key(&self, words: &str) -> String {
        self.key.as_ref().map_or_else(|| words.to_owned(), |key| words.replace(key, "[hidden]"))
    }

    /// Also without what only looks like a key, as when a server quotes a part of it.
    fn masked(&self, words: &str) -> String {
        secrets::masked(&self.without_key(words), &[])
    }
}
