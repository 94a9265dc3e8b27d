//! What it means when a server turns a request down.

use serde_json::Value;

use crate::domain::error::FailureKind;
use crate::domain::stream::cause;
use crate::domain::text;

const SPENT: &[&str] = &[
    "insufficient_quota",
    "credit",
    "spend",
    "billing_",
    "budget",
    "usage limit",
    "insufficient balance",
];
const TOO_LONG: &[&str] = &[
    "context length",
    "context size",
    "context window",
    "context_length",
    "context limit",
    "prompt is too long",
    "request too large",
    "maximum number of tokens",
];
const NO_TOOLS: &[&str] = &[
    "does not support tools",
    "enable-auto-tool-choice",
    "support tool use",
    "tools param requires",
];

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The same request may succeed after a pause.
    Busy(FailureKind),
    /// The model cannot call tools.
    NoTools,
    /// The model rejects this key of the request, which it has no use for.
    Unwanted(&'static str),
    Final(FailureKind),
}

pub fn classify(status: u16, body: &str) -> Refusal {
    let words = body.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    match status {
        401 => Refusal::Final(FailureKind::Login),
        402 => Refusal::Final(FailureKind::Quota),
        400 | 403 | 429 if says(SPENT) && !says(TOO_LONG) => Refusal::Final(FailureKind::Quota),
        _ if status == 413 || says(TOO_LONG) => Refusal::Final(FailureKind::TooLarge),
        _ if says(NO_TOOLS) => Refusal::NoTools,
        400 if says(&["encrypted content is not supported"]) => Refusal::Unwanted("include"),
        429 => Refusal::Busy(FailureKind::Quota),
        408 | 500.. => Refusal::Busy(FailureKind::Overloaded),
        _ => Refusal::Final(match cause::classify(body) {
            Some(kind @ (FailureKind::Refusal | FailureKind::Login)) => kind,
            _ if status == 403 => FailureKind::Login,
            _ => FailureKind::SetUp,
        }),
    }
}

/// The server's own words.
pub fn words(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let error = json.get("error").unwrap_or(&json[0]["error"]);
    let message = error["message"].as_str().or(error.as_str()).unwrap_or(body);
    text::clip(message, 400)
}

/// The window in tokens, as llama.cpp gives it.
pub fn window(body: &str) -> Option<u64> {
    serde_json::from_str::<Value>(body).ok()?["error"]["n_ctx"].as_u64()
}

#[cfg(test)]
mod tests {
    use FailureKind::{Login, Overloaded, Quota, SetUp, TooLarge};
    use proptest::prelude::*;

    use super::Refusal::{Busy, Final, NoTools};
    use super::*;

    #[test]
    fn only_a_busy_server_is_asked_again() {
        for (status, body, expected) in [
            (429, "Rate limit reached. Add a payment method at /account/billing.", Busy(Quota)),
            (529, r#"{"error":{"type":"overloaded_error"}}"#, Busy(Overloaded)),
            (502, "<html>Bad Gateway</html>", Busy(Overloaded)),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, Final(Quota)),
            (429, r#"{"details":{"error_code":"enforced_spend_limit_reached"}}"#, Final(Quota)),
            (400, "You have reached your specified API usage limits.", Final(Quota)),
            (402, "", Final(Quota)),
            (429, "Request too large for this model on tokens per min", Final(TooLarge)),
            (400, r#"{"error":"the input length exceeds the context length"}"#, Final(TooLarge)),
            (400, "request (1522 tokens) exceeds the available context size", Final(TooLarge)),
            (400, r#"{"error":"smol does not support tools"}"#, NoTools),
            (400, "API key not valid", Final(Login)),
            (404, "model not found", Final(SetUp)),
            (307, "", Final(SetUp)),
        ] {
            assert_eq!(classify(status, body), expected, "{body}");
        }
    }

    fn error_text() -> impl Strategy<Value = String> {
        let sign = prop::sample::select([SPENT, TOO_LONG, NO_TOOLS].concat());
        let part = prop_oneof![sign.prop_map(str::to_owned), "[ -~é\n]{0,150}"];
        prop::collection::vec(part, 0..5).prop_map(|parts| parts.join(" "))
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn waiting_is_never_the_answer_to_a_login_a_spent_budget_or_a_long_prompt(
            status in prop_oneof![400..=403_u16, Just(429), 100..600_u16], body in error_text(),
        ) {
            let refusal = classify(status, &body);
            prop_assert_eq!(&refusal, &classify(status, &body.to_uppercase()));
            if let Busy(_) = refusal {
                prop_assert!(matches!(status, 408 | 429 | 500..));
                prop_assert!(!TOO_LONG.iter().any(|sign| body.contains(sign)));
                prop_assert!(status != 429 || !SPENT.iter().any(|sign| body.contains(sign)));
            }
            prop_assert!(status != 401 || refusal == Final(Login));
        }

        #[test]
        fn the_servers_words_are_found_in_each_envelope(message in error_text()) {
            for body in [
                serde_json::json!({"error": {"message": message, "type": "other"}}),
                serde_json::json!([{"error": {"message": message}}]),
                serde_json::json!({"error": message}),
            ] {
                prop_assert_eq!(words(&body.to_string()), text::clip(&message, 400));
            }
        }
    }
}
