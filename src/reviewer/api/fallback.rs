//! What we do without once a server has rejected it.
//!
//! Servers that speak the same format differ in what they take, and a list of models would soon be out of
//! date. So we ask for what serves a review best. If the server rejects the request and names a field that
//! is listed here, we send it again in a plainer form. A rejected request is not billed.

use serde_json::{Value, json};

/// With less than this, a verdict may not fit.
const LEAST_OUTPUT_LIMIT: u64 = 8_000;
/// The least that Anthropic takes.
const LEAST_THINKING_TOKENS: u64 = 1_024;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fallback {
    /// The field at the top of the request is left out.
    Without(&'static str),
    /// OpenAI streams some models only to organisations that it has verified, and older versions of
    /// Azure's API count tokens only in a plain reply.
    NoStream,
    /// Claude's models before 4.6 have no adaptive thinking, and take a budget.
    ThinkingBudget,
    /// Older models have a lower limit on their output, or need it to fit into the window beside the input.
    HalfTheOutputLimit,
    /// The tools' schemas lose `additionalProperties`. We check each answer ourselves anyway.
    OpenSchemas,
}

/// Each fallback, with the whole words of which an error has to hold one. The first that fits is taken.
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

/// Those that one call has needed so far.
#[derive(Default)]
pub struct Fallbacks(Vec<Fallback>);

impl Fallbacks {
    pub fn apply(&self, request: &mut Value) {
        self.0.iter().for_each(|fallback| fallback.apply(request));
    }

    /// Asks for plain replies from now on. True if `sent` asked for a stream.
    pub fn stop_streaming(&mut self, sent: &Value) -> bool {
        self.0.push(Fallback::NoStream);
        sent["stream"] == true
    }

    /// Takes the words with which the server has rejected `sent`. True if the request is now another one.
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
            Self::ThinkingBudget if request["thinking"].is_object() => think_within(request, limit),
            Self::HalfTheOutputLimit if limit / 2 >= LEAST_OUTPUT_LIMIT => {
                request["max_tokens"] = json!(limit / 2);
                if request["thinking"]["type"] == "enabled" {
                    think_within(request, limit / 2);
                }
            }
            Self::OpenSchemas => request.get_mut("tools").into_iter().for_each(open_schemas),
            Self::ThinkingBudget | Self::HalfTheOutputLimit => {}
        }
    }
}

/// Gives a quarter of the output limit to thinking. A request that only counts tokens has no room for any.
fn think_within(request: &mut Value, limit: u64) {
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
    use super::*;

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
