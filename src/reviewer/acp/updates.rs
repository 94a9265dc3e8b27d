//! What an agent's messages mean: progress, cost, a lost history, an error, a request for leave.

use serde_json::{Value, json};

use crate::base::text;
use crate::reviewer::stream::Usage;
use crate::reviewer::tools::journal::Entry;
use crate::reviewer::tools::mcp::SERVER;
use crate::reviewer::tools::specs::TOOL_NAMES;

const AUTHENTICATION_REQUIRED: i64 = -32000;
/// How Qwen says that it has compacted the history.
const COMPACTED: &str = "IMPORTANT: This conversation approached";

/// What the agent has reported of one session.
#[derive(Default)]
pub struct Updates {
    model: Option<String>,
    usage: Usage,
    /// The most tokens that its history has held.
    most_used: u64,
    lost_history: bool,
    /// Its words since its latest tool call.
    said: String,
}

impl Updates {
    pub fn note_session(&mut self, session: &Value) {
        let options = session["configOptions"].as_array().into_iter().flatten();
        let mut chosen = options.filter(|option| option["category"] == "model");
        let model = chosen
            .next()
            .map_or(&session["models"]["currentModelId"], |option| &option["currentValue"]);
        self.model = model.as_str().map(str::to_owned);
    }

    /// Takes a `session/update`. True if it shows that the model is getting somewhere.
    pub fn take(&mut self, update: &Value) -> bool {
        // Qwen gives the cost of each request here.
        self.add_usage(&update["_meta"]["usage"]);
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "agent_message_chunk" => {
                let words = update["content"]["text"].as_str().unwrap_or_default();
                self.lost_history |= words.trim_start().starts_with(COMPACTED);
                self.said += words;
                !words.is_empty()
            }
            "agent_thought_chunk" => update["_meta"]["retry"] != true,
            "tool_call" | "tool_call_update" => {
                self.said.clear();
                true
            }
            "usage_update" => {
                let used = update["used"].as_u64().unwrap_or(0);
                // The count is partly an estimate, so it may fall a little.
                self.lost_history |= used > 0 && used < self.most_used - self.most_used / 10;
                self.most_used = self.most_used.max(used);
                true
            }
            kind => {
                self.lost_history |= kind.starts_with("compaction");
                false
            }
        }
    }

    /// Takes the result of a prompt. An error has the words that give the failure its kind, if no
    /// verdict has come.
    pub fn end_turn(&mut self, result: &Value) -> Result<(), String> {
        self.add_usage(&result["usage"]);
        let said = std::mem::take(&mut self.said);
        match result["stopReason"].as_str().unwrap_or_default() {
            // Some agents report their provider's error as if the model had said it.
            "end_turn" if said.trim_start().starts_with("Error: ") => Err(said),
            // A reminder would not bring the task back.
            "end_turn" if self.lost_history => {
                Err("the history outgrew the model's context window".to_owned())
            }
            "end_turn" => Ok(()),
            "max_tokens" => Err("the prompt does not fit the model's context window".to_owned()),
            other => Err(format!("the agent ended with stop_reason: {other}")),
        }
    }

    fn add_usage(&mut self, usage: &Value) {
        self.usage.add(&Usage {
            input_tokens: usage["inputTokens"].as_u64(),
            cached_input_tokens: usage["cachedReadTokens"].as_u64(),
            output_tokens: usage["outputTokens"].as_u64(),
            ..Usage::default()
        });
    }

    pub fn into_entries(self) -> Vec<Entry> {
        let mut entries = vec![Entry::Usage(self.usage)];
        entries.extend(self.model.map(|name| Entry::Model { name }));
        entries.extend(self.lost_history.then_some(Entry::HistoryLost));
        entries
    }
}

/// A JSON-RPC error, in the words that give the failure its kind.
pub fn error_words(error: &Value) -> String {
    let lead = match error["code"].as_i64().unwrap_or_default() {
        AUTHENTICATION_REQUIRED => "not logged in: ".to_owned(),
        status @ 400..600 => format!("HTTP {status}: "),
        _ => String::new(),
    };
    let details = match &error["data"] {
        Value::Null => String::new(),
        data => format!(" {data}"),
    };
    text::clip(&format!("{lead}{}{details}", error["message"].as_str().unwrap_or("an error")), 600)
}

/// The outcome of a `session/request_permission`. Only our own tools get leave, and only an agent
/// that we do not know has to ask for them.
pub fn permission(request: &Value, is_known: bool) -> Value {
    let kind =
        if !is_known && is_our_tool(&request["toolCall"]) { "allow_once" } else { "reject_once" };
    let mut options = request["options"].as_array().into_iter().flatten();
    match options.find(|option| option["kind"] == kind) {
        Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
        None => json!({"outcome": "cancelled"}),
    }
}

/// Whether the call seems to be of one of our tools. A title is free text, so Landlock must hold
/// whatever this lets through.
fn is_our_tool(call: &Value) -> bool {
    let name = call["name"].as_str().or(call["title"].as_str()).unwrap_or_default().to_lowercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_alphanumeric()));
    words.contains(&SERVER)
        && TOOL_NAMES.iter().any(|tool| words.contains(tool))
        && matches!(call["kind"].as_str(), None | Some("other" | "read" | "search"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;

    use super::*;
    use crate::base::error::FailureKind;
    use crate::reviewer::mutation_tests::{damage, damaged, odd_value};
    use crate::reviewer::stream::cause::classify;

    #[test]
    fn a_history_that_shrinks_or_is_said_to_be_compacted_is_lost() {
        let used = |tokens| json!({"sessionUpdate": "usage_update", "used": tokens, "size": 9_000});
        let said =
            |words| json!({"sessionUpdate": "agent_message_chunk", "content": {"text": words}});
        for (updates, is_lost) in [
            (vec![used(5_000), used(4_900), used(0), used(6_000)], false),
            (vec![used(8_000), used(2_000), used(8_500)], true),
            (vec![said("IMPORTANT: This conversation approached the input token limit")], true),
            (vec![said("This is IMPORTANT.")], false),
        ] {
            let mut seen = Updates::default();
            for update in &updates {
                seen.take(update);
            }
            assert_eq!(seen.lost_history, is_lost, "{updates:?}");
        }
    }

    #[test]
    fn errors_get_their_kind() {
        for (error, kind) in [
            (json!({"code": -32000, "message": "Choose a method"}), FailureKind::Login),
            (json!({"code": 401, "message": "no"}), FailureKind::Login),
            (json!({"code": 429, "message": "no"}), FailureKind::Quota),
            (json!({"code": -32603, "data": {"details": "Quota exceeded"}}), FailureKind::Quota),
        ] {
            assert_eq!(classify(&error_words(&error)), Some(kind), "{error}");
        }
        for (stop, kind) in
            [("max_tokens", FailureKind::TooLarge), ("refusal", FailureKind::Refusal)]
        {
            let words = Updates::default().end_turn(&json!({"stopReason": stop})).unwrap_err();
            assert_eq!(classify(&words), Some(kind));
        }
    }

    #[test]
    fn only_our_tools_get_leave() {
        let options = json!([{"kind": "allow_once", "optionId": "yes"}, {"kind": "reject_once", "optionId": "no"}]);
        for (title, kind, is_known, expected) in [
            ("mcp__duck__read", "other", false, "yes"),
            ("verdict (duck MCP Server)", "other", false, "yes"),
            ("mcp__duck__read", "other", true, "no"),
            ("echo duck read; rm x", "execute", false, "no"),
            ("mcp__mail__read", "other", false, "no"),
        ] {
            let request = json!({"toolCall": {"title": title, "kind": kind}, "options": options});
            assert_eq!(permission(&request, is_known)["optionId"], expected, "{title}");
        }
    }

    fn update() -> impl Strategy<Value = Value> {
        let kind = "agent_message_chunk|agent_thought_chunk|tool_call|usage_update|plan";
        (kind, "[a-z ]{0,9}", any::<u64>(), damage()).prop_map(|(kind, text, used, damage)| {
            let meta = json!({"usage": {"inputTokens": used}});
            let update = json!({"sessionUpdate": kind, "content": {"text": text}, "used": used, "_meta": meta});
            damaged(update, &damage)
        })
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_update_takes_back_a_lost_history(
            mut updates in prop::collection::vec(update(), 0..6), at: Index, stop in "end_turn|cancelled",
        ) {
            updates.insert(at.index(updates.len() + 1), json!({"sessionUpdate": "compaction_update"}));
            let mut seen = Updates::default();
            for update in &updates {
                seen.take(update);
            }
            let ending = seen.end_turn(&json!({"stopReason": stop}));
            prop_assert!(ending.is_err());
            prop_assert!(seen.into_entries().iter().any(|entry| matches!(entry, Entry::HistoryLost)));
        }

        #[test]
        fn leave_is_given_once_and_never_to_edit_or_to_run(
            title in "((duck|read|verdict|mail|rm)[ _]){1,3}",
            kind in "other|read|edit|execute|delete|move|fetch",
            offered in prop::collection::vec("(allow|reject)_(once|always)", 0..5),
            is_known: bool,
        ) {
            let options = Vec::from_iter(offered.iter().map(|kind| json!({"kind": kind, "optionId": kind})));
            let request = json!({"toolCall": {"title": title, "kind": kind}, "options": options});
            let outcome = permission(&request, is_known);
            let is_ours = title.contains("duck") && (title.contains("read") || title.contains("verdict"));
            let may = !is_known && is_ours && ["other", "read"].contains(&&*kind);
            let wanted = if may { "allow_once" } else { "reject_once" };
            prop_assert_eq!(outcome["optionId"].as_str(), offered.contains(&wanted.to_owned()).then_some(wanted));
        }

        #[test]
        fn an_errors_code_gives_its_kind_however_long_its_words(
            (code, kind) in prop::sample::select(&[
                (AUTHENTICATION_REQUIRED, FailureKind::Login),
                (401, FailureKind::Login),
                (429, FailureKind::Quota),
                (529, FailureKind::Overloaded),
            ][..]),
            message in odd_value(),
            data in odd_value(),
        ) {
            let words = error_words(&json!({"code": code, "message": message, "data": data}));
            prop_assert_eq!(classify(&words), Some(kind));
            prop_assert!(words.chars().count() <= 603 && !words.contains('\n'));
        }
    }
}
