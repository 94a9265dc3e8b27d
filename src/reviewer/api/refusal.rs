//! What a server's error means, and how to simplify a request that it has rejected.
//!
//! Each provider reports errors in a shape of its own. [`Refusal`] reads them all, and finds the
//! [`Cause`], which decides whether we wait and retry.
//!
//! Servers that speak the same wire format also differ in which fields they accept, and a list of
//! models would soon be out of date. So we first ask for what serves a review best. If the server
//! rejects that and names a field that we can do without, [`Fallbacks`] changes the request and we
//! send it again. For example, after "Unrecognized: stream_options" that field is left out for the
//! rest of the call. A rejected request is not billed.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::{Value, json};
use ureq::http::HeaderMap;

use super::wire::elements;
use crate::reviewer::backoff::{parse_wait, told_wait};
use crate::reviewer::stream::cause::{self, Cause};

/// The fields in which providers name the kind of an error.
const CODE_FIELDS: &[&str] =
    &["/type", "/code", "/status", "/details/error_code", "/metadata/error_type"];
/// Parts of error codes that blame the request. If an error inside an HTTP 200 has none of them, we
/// take it for a temporary error of the server.
const REQUEST_ERROR_CODES: &[&str] = &["invalid", "not_found", "permission"];
/// The causes that a status such as 400 can have. If an error names several, the first here counts.
const CAUSES_OF_REJECTION: &[Cause] = &[
    Cause::TooLarge,
    Cause::NoTools,
    Cause::Refusal,
    Cause::Spent,
    Cause::Allowance,
    Cause::RateLimit,
    Cause::Overloaded,
    Cause::Login,
];

/// We never lower the output limit below this many tokens, since a verdict might not fit.
const LEAST_OUTPUT_LIMIT: u64 = 8_000;
/// The smallest thinking budget that Anthropic accepts.
const LEAST_THINKING_TOKENS: u64 = 1_024;

/// An error as the provider has reported it. A model that declines the task is only one of its
/// causes, [`Cause::Refusal`].
#[derive(Default)]
pub struct Refusal {
    /// The HTTP status. It is 200 for an error that came inside a reply, with no status of its own.
    pub status: u16,
    /// The error message. A gateway's is followed by that of the provider behind it.
    pub message: String,
    /// The field of the request that the server objects to.
    pub parameter: String,
    /// The size of the context window in tokens, which llama.cpp reports.
    pub window: Option<u64>,
    /// How long the server asks us to wait.
    pub wait: Option<Duration>,
    /// What the model wrote, where Groq could not read it as a tool call.
    pub failed_generation: Option<Value>,
    /// The values of all [`CODE_FIELDS`], joined by spaces.
    codes: String,
    /// The messages without any JSON that they quote. That JSON may be the model's output, and a
    /// finding about a "quota" must not look like a quota error.
    unquoted_words: String,
}

/// The error in a body, wherever a provider puts it.
pub fn error_in(body: &Value) -> Option<&Value> {
    let candidates = [&body["error"], &body[0]["error"], &body["choices"][0]["error"]];
    candidates.into_iter().find(|error| !error.is_null())
}

impl Refusal {
    pub fn of_text(status: u16, text: &str) -> Self {
        Self::of_json(status, &Value::from(text))
    }

    pub fn of_json(status: u16, body: &Value) -> Self {
        let mut refusal = Self { status, ..Self::default() };
        refusal.add(error_in(body).unwrap_or(body));
        refusal
    }

    /// The error for a reply whose stop reason means that the server failed, as Mistral's `error`
    /// does.
    pub fn of_stop(stop: &str) -> Self {
        Self::of_text(200, &format!("the answer ended with `{stop}`"))
    }

    /// Takes in one error object, and then any error that is nested in it.
    fn add(&mut self, error: &Value) {
        // A gateway that has sent its headers reports the status of a later error in the body.
        if let (200, Some(code @ 400..600)) = (self.status, error["code"].as_u64()) {
            self.status = code as u16;
        }
        for code in CODE_FIELDS.iter().filter_map(|field| error.pointer(field)?.as_str()) {
            self.codes.extend([code, " "]);
        }
        self.parameter.extend(error["param"].as_str());
        if let Some(generation) = error.get("failed_generation") {
            self.failed_generation = Some(generation.clone());
        }
        self.window = self.window.or(error["n_ctx"].as_u64());
        let given = [&error["message"], &error["detail"]].into_iter().find(|one| !one.is_null());
        let given = given.unwrap_or(error);
        let message = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
        let (own, quoted) = message.split_at(message.find('{').unwrap_or(message.len()));
        let delays = elements(&error["details"]).iter().map(|detail| &detail["retryDelay"]);
        let delay = delays.filter_map(|delay| parse_wait(delay.as_str()?)).max();
        self.wait = self.wait.max(delay).max(told_wait(own));
        self.unquoted_words.extend([own, " "]);

        // A gateway passes on the error of the provider behind it. LiteLLM quotes it in the
        // message, and OpenRouter puts it in `metadata.raw`.
        let quoted = serde_json::Deserializer::from_str(quoted).into_iter::<Value>().next();
        let inner = quoted.and_then(Result::ok).filter(|quoted| error_in(quoted).is_some());
        self.add_to_message(if inner.is_some() { own } else { &message });
        let raw = &error["metadata"]["raw"];
        let decoded = raw.as_str().and_then(|text| serde_json::from_str(text).ok());
        if let Some(inner) = inner.or(decoded).or(Some(raw.clone())).filter(|one| !one.is_null()) {
            self.add(error_in(&inner).unwrap_or(&inner));
        }
    }

    fn add_to_message(&mut self, words: &str) {
        let words = words.trim().trim_end_matches([':', '-', ' ']);
        if !self.message.is_empty() && !words.is_empty() {
            self.message.push_str(": ");
        }
        self.message.push_str(words);
    }

    /// Why the request failed, or `None` if it is wrong in a way that has no [`Cause`].
    ///
    /// The status and the error codes decide. The message counts only where those leave a choice,
    /// as a bare 400 does.
    pub fn cause(&self) -> Option<Cause> {
        let (coded, worded) = (cause::named_in(&self.codes), cause::named_in(&self.unquoted_words));
        let among = |named: &[Cause], wanted: &[Cause]| {
            wanted.iter().copied().find(|cause| named.contains(cause))
        };
        let either = |wanted: &[Cause]| among(&coded, wanted).or(among(&worded, wanted));
        match self.status {
            401 => Some(Cause::Login),
            402 => Some(Cause::Spent),
            413 => Some(Cause::TooLarge),
            _ if either(&[Cause::FlawedCall]).is_some() => Some(Cause::FlawedCall),
            429 => either(&[Cause::TooLarge, Cause::Spent]).or(Some(Cause::RateLimit)),
            // llama.cpp replies 500 even to a request that it could never serve. We read the
            // message only up to its first colon, after which a local server may quote its model.
            408 | 500.. => {
                let start = self.unquoted_words.split(':').next().unwrap_or_default();
                let named = cause::named_in(&format!("{} {start}", self.codes));
                among(&named, &[Cause::TooLarge, Cause::NoTools]).or(Some(Cause::Overloaded))
            }
            403 => either(CAUSES_OF_REJECTION).or(Some(Cause::Login)),
            200 if !REQUEST_ERROR_CODES.iter().any(|sign| self.codes.contains(sign)) => {
                either(CAUSES_OF_REJECTION).or(Some(Cause::Overloaded))
            }
            200 | 400.. => either(CAUSES_OF_REJECTION),
            _ => None,
        }
    }
}

/// The wait that the headers ask for. They may give it in milliseconds, in seconds or as a date.
pub fn wait_in(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let in_unit = |name: &str, unit: &str| parse_wait(&format!("{}{unit}", header(name)?));
    let until_date = || {
        let date = DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some(date.duration_since(now).try_into().unwrap_or_default())
    };
    in_unit("retry-after-ms", "ms").or(in_unit("retry-after", "s")).or_else(until_date)
}

/// The simplifications that this server has needed so far in the call.
#[derive(Default)]
pub struct Fallbacks(Vec<Fallback>);

/// One way to simplify a request.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fallback {
    /// Leaves out this top-level field.
    Without(&'static str),
    /// Asks for a reply in one piece. OpenAI streams some models only to organisations that it has
    /// verified, and older versions of Azure's API report no token counts in a stream.
    NoStream,
    /// Sets a fixed budget for thinking, since Claude's models before 4.6 have no adaptive
    /// thinking.
    ThinkingBudget,
    /// Halves `max_tokens`. Older models allow less output, or need the limit to fit into the
    /// context window together with the input.
    HalfTheOutputLimit,
    /// Removes `additionalProperties` from the tools' schemas. We validate each verdict ourselves
    /// anyway.
    OpenSchemas,
}

/// Each fallback, and the whole words in an error that call for it. We take the first one that the
/// error calls for and that changes the request.
const FALLBACKS: &[(Fallback, &[&str])] = &[
    (Fallback::Without("stream_options"), &["stream_options"]),
    (Fallback::NoStream, &["stream", "streaming"]),
    (Fallback::Without("include"), &["include", "encrypted"]),
    (Fallback::Without("cache_control"), &["cache_control"]),
    (Fallback::HalfTheOutputLimit, &["max_tokens", "maximum tokens", "in the completion"]),
    (Fallback::ThinkingBudget, &["adaptive", "thinking"]),
    (Fallback::Without("thinking"), &["thinking"]),
    (Fallback::OpenSchemas, &["additionalproperties", "additional_properties"]),
];

impl Fallbacks {
    pub fn apply(&self, request: &mut Value) {
        self.0.iter().for_each(|fallback| fallback.apply(request));
    }

    /// Stops asking for streams. Returns whether the request `sent` had asked for one.
    pub fn stop_streaming(&mut self, sent: &Value) -> bool {
        self.0.push(Fallback::NoStream);
        sent["stream"] == true
    }

    /// Adds a fallback for the `error` with which the server has rejected the request `sent`.
    /// Returns whether there was one, so that another try is worthwhile.
    pub fn learn(&mut self, sent: &Value, error: &str) -> bool {
        let error = error.to_lowercase();
        let words = format!(" {} ", error.replace(|c: char| !c.is_alphanumeric() && c != '_', " "));
        let helps = |(fallback, signs): &&(Fallback, &[&str])| {
            signs.iter().any(|sign| words.contains(&format!(" {sign} "))) && {
                let mut plainer = sent.clone();
                fallback.apply(&mut plainer);
                plainer != *sent
            }
        };
        FALLBACKS.iter().find(helps).inspect(|(fallback, _)| self.0.push(*fallback)).is_some()
    }
}

impl Fallback {
    fn apply(self, request: &mut Value) {
        let limit = request["max_tokens"].as_u64().unwrap_or(0);
        match self {
            Self::Without(key) => drop(request.as_object_mut().map(|all| all.shift_remove(key))),
            Self::NoStream => {
                request["stream"] = json!(false);
                Self::Without("stream_options").apply(request);
            }
            Self::ThinkingBudget if request["thinking"].is_object() => {
                set_thinking_budget(request, limit)
            }
            Self::HalfTheOutputLimit if limit / 2 >= LEAST_OUTPUT_LIMIT => {
                request["max_tokens"] = json!(limit / 2);
                if request["thinking"]["type"] == "enabled" {
                    set_thinking_budget(request, limit / 2);
                }
            }
            Self::OpenSchemas => request.get_mut("tools").into_iter().for_each(open_schemas),
            Self::ThinkingBudget | Self::HalfTheOutputLimit => {}
        }
    }
}

/// Gives a quarter of the output limit to thinking. A probe's limit is too low for any, so its
/// thinking is switched off.
fn set_thinking_budget(request: &mut Value, limit: u64) {
    match limit / 4 {
        budget @ LEAST_THINKING_TOKENS.. => {
            request["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
        _ => Fallback::Without("thinking").apply(request),
    }
}

fn open_schemas(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.shift_remove("additionalProperties");
            fields.values_mut().for_each(open_schemas);
        }
        Value::Array(items) => items.iter_mut().for_each(open_schemas),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::reviewer::stream::cause::Cause::{
        Allowance, FlawedCall, Login, NoTools, Overloaded, RateLimit, Spent, TooLarge,
    };

    fn of(status: u16, error: Value) -> Refusal {
        Refusal::of_json(status, &json!({"error": error}))
    }

    #[test]
    fn each_providers_error_has_its_cause() {
        let passed_on = json!({"error": {"message": "prompt is too long"}});
        for (status, error, expected) in [
            (429, json!("Rate limit reached. Add a card at /account/billing."), Some(RateLimit)),
            (429, json!("Resource has been exhausted (e.g. check quota)."), Some(RateLimit)),
            (529, json!({"type": "overloaded_error"}), Some(Overloaded)),
            (502, json!("<html>Bad Gateway</html>"), Some(Overloaded)),
            (429, json!({"code": "insufficient_quota"}), Some(Spent)),
            (429, json!({"details": {"error_code": "enforced_spend_limit_reached"}}), Some(Spent)),
            (400, json!("Your credit balance is too low"), Some(Spent)),
            (400, json!("You have reached your specified API usage limits."), Some(Allowance)),
            (402, json!(""), Some(Spent)),
            (429, json!("Request too large for this model on tokens per min"), Some(TooLarge)),
            (400, json!("the input length exceeds the context length"), Some(TooLarge)),
            (
                400,
                json!("request (1522 tokens) exceeds the available context size"),
                Some(TooLarge),
            ),
            (400, json!(format!("AnthropicException - {passed_on}")), Some(TooLarge)),
            (400, json!({"message": "Error", "metadata": {"raw": passed_on}}), Some(TooLarge)),
            (400, json!("smol does not support tools"), Some(NoTools)),
            (
                400,
                json!({"code": "tool_use_failed", "message": "No tool `quota`"}),
                Some(FlawedCall),
            ),
            (500, json!("error parsing tool call: raw='context window'"), Some(FlawedCall)),
            (500, json!("failed to parse JSON: the context length is unchecked"), Some(Overloaded)),
            (500, json!("Context size has been exceeded."), Some(TooLarge)),
            (400, json!("API key not valid"), Some(Login)),
            (200, json!({"code": "server_error", "message": "It failed."}), Some(Overloaded)),
            (200, json!({"code": "rate_limit_exceeded"}), Some(RateLimit)),
            (200, json!({"type": "authentication_error"}), Some(Login)),
            (200, json!({"code": 402}), Some(Spent)),
            (200, json!({"type": "invalid_request_error"}), None),
            (200, json!({"code": "model_not_found"}), None),
            (403, json!("Your input was flagged for harassment"), Some(Cause::Refusal)),
            (404, json!("model not found"), None),
            (307, json!("quota"), None),
        ] {
            assert_eq!(of(status, error.clone()).cause(), expected, "{error}");
        }
    }

    #[test]
    fn the_reason_is_found_in_each_envelope() {
        let inner = json!({"error": {"message": "Why."}});
        for (body, expected) in [
            (inner.clone(), "Why."),
            (json!([inner]), "Why."),
            (json!({"error": "Why."}), "Why."),
            (json!({"detail": "Why."}), "Why."),
            (json!({"choices": [inner]}), "Why."),
            (json!({"error": {"message": "Ours", "metadata": {"raw": "Why."}}}), "Ours: Why."),
            (json!({"message": "Ours", "metadata": {"raw": inner.to_string()}}), "Ours: Why."),
            (json!({"error": format!("Ours - {inner}")}), "Ours: Why."),
        ] {
            assert_eq!(Refusal::of_json(400, &body).message, expected, "{body}");
        }
    }

    #[test]
    fn a_wait_is_read_from_the_body_and_from_each_form_of_header() {
        let seconds = |wait: Option<Duration>| wait.map(|wait| wait.as_secs_f64());
        assert_eq!(seconds(of(429, json!("Please retry in 20.5s.")).wait), Some(20.5));
        let details = json!({"details": [{}, {"retryDelay": "31s"}]});
        assert_eq!(seconds(of(429, details).wait), Some(31.0));
        for (name, value, expected) in [
            ("retry-after", "7", Some(7.0)),
            ("retry-after", "1.5", Some(1.5)),
            ("retry-after-ms", "2500", Some(2.5)),
            ("retry-after", "Thu, 01 Jan 1970 00:01:40 GMT", Some(40.0)),
            ("retry-after", "Thu, 01 Jan 1970 00:00:10 GMT", Some(0.0)),
            ("retry-after", "soon", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            let now = Timestamp::from_second(60).unwrap();
            assert_eq!(seconds(wait_in(&headers, now)), expected, "{value}");
        }
    }

    #[test]
    fn an_inner_error_does_not_erase_what_the_model_wrote() {
        let inner = json!({"raw": {"message": "The call is wrong"}});
        let refusal = of(400, json!({"failed_generation": "findings", "metadata": inner}));
        assert_eq!(refusal.failed_generation, Some(json!("findings")));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_a_model_wrote_changes_neither_the_cause_nor_the_wait(
            status in prop::sample::select(&[200_u16, 400, 403, 422, 429, 500][..]),
            said in "(credit balance|context window|api key|quota|usage policy|retry in 80s|[ -~]{0,9}){1,3}",
        ) {
            let quoting = |said: &str| {
                let call = json!({"summary": said}).to_string();
                let message = format!("The call is wrong: {call}");
                let refusal = of(status, json!({"message": message, "failed_generation": call}));
                (refusal.cause(), refusal.wait)
            };
            prop_assert_eq!(quoting(&said), quoting("Sound."));
        }
    }

    /// Each further request that a server gets if it rejects them all with these words.
    fn tries(first: &Value, error: &str) -> Vec<Value> {
        let (mut fallbacks, mut sent) = (Fallbacks::default(), first.clone());
        let next = || {
            fallbacks.learn(&sent, error).then(|| {
                sent = first.clone();
                fallbacks.apply(&mut sent);
                sent.clone()
            })
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn an_older_claude_gets_a_budget_and_a_limit_that_it_takes() {
        let first = json!({"max_tokens": 64_000, "thinking": {"type": "adaptive"}});
        let budget = json!({"type": "enabled", "budget_tokens": 16_000});
        assert_eq!(
            tries(&first, "adaptive thinking is not supported on this model"),
            [json!({"max_tokens": 64_000, "thinking": budget}), json!({"max_tokens": 64_000})]
        );
        for error in [
            "max_tokens: 64000 > 8192, which is the maximum allowed",
            "The maximum tokens you requested exceed the model limit",
            "you requested 66500 tokens (2500 in the messages, 64000 in the completion)",
        ] {
            let limits =
                Value::from_iter(tries(&first, error).iter().map(|it| it["max_tokens"].clone()));
            assert_eq!(limits, json!([32_000, 16_000, 8_000]), "{error}");
        }
    }

    #[test]
    fn only_a_field_that_was_sent_and_is_named_in_a_whole_word_goes() {
        let tools = json!([{"parameters": {"additionalProperties": false}}]);
        let first = json!({"stream": true, "stream_options": {}, "tools": tools});
        for (error, expected) in [
            ("Unrecognized: stream_options", vec![json!({"stream": true, "tools": tools})]),
            ("You must be verified to stream.", vec![json!({"stream": false, "tools": tools})]),
            (
                "Unknown name \"additionalProperties\"",
                vec![json!({"stream": true, "stream_options": {}, "tools": [{"parameters": {}}]})],
            ),
            ("The upstream rejects `thinking`, `include` and `max_tokens`", vec![]),
        ] {
            assert_eq!(tries(&first, error), expected, "{error}");
        }
    }
}
