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
/// The limit on the pauses of one request, together.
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

    /// The words with the key hidden. This comes before any cut, which could leave half of the key.
    fn without_key(&self, words: &str) -> String {
        self.key.as_ref().map_or_else(|| words.to_owned(), |key| words.replace(key, "[hidden]"))
    }

    /// As `without_key`, and without what looks like a key, since a server may quote a part of it.
    fn masked(&self, words: &str) -> String {
        secrets::Mask::default().eagerly(&self.without_key(words))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::reviewer::Profile;
    use crate::reviewer::api::wire_tests::{Said, any_format};
    use crate::reviewer::api::{Endpoint, WireName};
    use crate::reviewer::mutation_tests::odd_value;

    fn adapter(format: WireName) -> ApiAdapter {
        ApiAdapter {
            profile: Profile { install: "check your settings", ..Profile::WITH_OUR_TOOLS },
            endpoint: Endpoint::new(format, "https://models.test").unwrap(),
            model: "model".to_owned(),
            key_variable: None,
            context_tokens: None,
            has_tools: true,
        }
    }

    #[test]
    fn an_untrusted_certificate_has_a_next_step_of_its_own() {
        let adapter = adapter(WireName::Chat);
        let server = Server::new(&adapter, None, Duration::ZERO);
        for (why, step) in [
            (
                "io: invalid peer certificate: UnknownIssuer",
                "add its issuer to the system's certificates",
            ),
            ("io: Connection refused (os error 111)", "start the server"),
        ] {
            let Miss::Final(failure) = server.unanswered(HttpError::Unreached(why.into())) else {
                panic!("tried again after {why}");
            };
            assert_eq!(failure.reason, format!("cannot reach models.test: {why}"));
            assert_eq!(failure.hint, Some(format!("{step}, or check your settings")));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn only_status_200_without_an_error_is_a_reply(
            format in any_format(),
            status in prop_oneof![Just(200_u16), 100..600_u16],
            error in prop_oneof![
                Just(Value::Null),
                odd_value(),
                prop_oneof![Just(200_u32), 0..70_000_u32].prop_map(|code| json!({"code": code})),
            ],
        ) {
            let is_reply = status == 200 && error.is_null();
            let mut body = Said::default().in_format(format);
            body["error"] = error;
            let response = HttpResponse { status, retry_after: None, body: body.to_string() };
            let adapter = adapter(format);
            let reply = Server::new(&adapter, None, Duration::ZERO).reply_in(response);
            prop_assert_eq!(reply.is_ok(), is_reply);
        }

        #[test]
        fn no_error_shows_a_part_of_the_key(
            key in "KEY[A-Z/+_-]{8,40}", before in 0..420_usize, shape in 0..5_usize,
            status in prop::sample::select(&[200, 400, 401, 404, 429, 500][..]),
        ) {
            let words = format!("{} {key} is wrong", "x".repeat(before));
            let shapes = [
                json!({"error": {"message": words}}),
                json!([{"error": {"message": words}}]),
                json!({"error": words}),
                json!({"detail": words}),
            ];
            let body = shapes.get(shape).map_or(words, |json| json.to_string().replace('/', "\\/"));
            let adapter = adapter(WireName::Chat);
            let server = Server::new(&adapter, Some(key), Duration::ZERO);
            let Err(Miss::Final(failure) | Miss::Busy(failure, _)) =
                server.reply_in(HttpResponse { status, retry_after: None, body })
            else {
                panic!("no failure");
            };
            prop_assert!(!failure.reason.contains("KEY"), "{}", failure);
        }

        #[test]
        fn a_pause_is_as_long_as_the_server_asks_and_the_waiting_ends(
            asked in prop::collection::vec(prop_oneof![8 => 0..50_u64, 1 => any::<u64>()], 8),
        ) {
            let mut pauses = Pauses::default();
            let mut taken = Vec::new();
            for asked_for in asked.iter().copied().map(Duration::from_secs) {
                let Some(pause) = pauses.next(asked_for) else { break };
                prop_assert!(pause >= asked_for && !pause.is_zero());
                taken.push(pause);
            }
            prop_assert!(taken.len() <= PAUSE_SECONDS.len());
            prop_assert!(taken.iter().sum::<Duration>() <= MOST_WAITING);
            prop_assert_eq!(taken.is_empty(), asked[0] > MOST_WAITING.as_secs());
        }
    }
}
