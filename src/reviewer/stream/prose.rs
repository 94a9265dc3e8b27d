//! Finding the verdict in a message that says something else first.

use std::ops::Range;

use serde_json::Value;

/// The verdict with which the message ends, if it holds no other. `check` tells a verdict from
/// other JSON, such as a quoted piece of the change. A draft inside `<think>` is no verdict.
pub fn closing_verdict<T>(
    message: &str,
    check: impl Fn(Value) -> Result<T, String>,
) -> Option<Result<T, String>> {
    let message = message.trim_end().trim_end_matches('`').trim_end();
    let mut earlier = said_objects(message);
    let (last, _) = earlier.pop().filter(|(_, place)| place.end == message.len())?;
    if earlier.into_iter().any(|(object, _)| check(object).is_ok()) {
        return Some(Err("two verdicts in one message".to_owned()));
    }
    Some(check(last))
}

/// Each outermost JSON object in the message that is no draft, and where it is.
pub fn said_objects(message: &str) -> Vec<(Value, Range<usize>)> {
    let mut found = objects(message);
    let thinking = thinking(message, &found);
    found.retain(|(_, place)| !thinking.contains(&place.start));
    found
}

/// The part of the message in which the model thinks aloud. Some chat templates write the opening tag
/// themselves, so it may be missing. A tag inside an object is only quoted.
fn thinking(message: &str, objects: &[(Value, Range<usize>)]) -> Range<usize> {
    let find = |tag: &str| {
        let mut places = message.match_indices(tag).map(|(at, _)| at);
        places.find(|at| !objects.iter().any(|(_, place)| place.contains(at)))
    };
    match (find("<think>"), find("</think>")) {
        (start, Some(end)) => start.filter(|start| *start < end).unwrap_or(0)..end,
        (_, None) if message.trim_start().starts_with("<think>") => 0..message.len(),
        (_, None) => 0..0,
    }
}

/// Each outermost JSON object in the text, and where it is.
fn objects(text: &str) -> Vec<(Value, Range<usize>)> {
    let mut found = Vec::new();
    let mut position = 0;
    while let Some(offset) = text[position..].find('{') {
        let start = position + offset;
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        position = start + 1;
        if let Some(Ok(object)) = values.next() {
            position = start + values.byte_offset();
            found.push((object, start..position));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn summary(message: &str) -> Option<Result<String, String>> {
        closing_verdict(message, |object| {
            object["summary"].as_str().map(str::to_owned).ok_or("no summary".to_owned())
        })
    }

    #[test]
    fn one_verdict_at_the_end_counts_whatever_comes_before() {
        let verdict = r#"{"summary": "a } and ``` in it", "inner": {"summary": "no"}}"#;
        for before in ["I read it.\n", "`if x {` and {\"a\": 1}:", "```js\nf({\"\n```\n", "é {"] {
            for message in
                [format!("{before}{verdict}"), format!("{before}```json\n{verdict}\n```\n")]
            {
                assert_eq!(summary(&message).unwrap().unwrap(), "a } and ``` in it", "{message}");
            }
        }
    }

    #[test]
    fn a_second_verdict_or_words_after_it_leave_none() {
        let verdict = r#"{"summary": "s"}"#;
        assert!(summary(&format!("{verdict}\nOr:\n{verdict}")).unwrap().is_err());
        assert_eq!(summary(&format!("{verdict}\nBut I found a bug.")), None);
        assert_eq!(summary("So: {\"a\": 1}"), Some(Err("no summary".to_owned())));
    }

    #[test]
    fn a_draft_inside_the_models_thinking_is_no_verdict() {
        let (draft, verdict) = (r#"{"summary": "draft"}"#, r#"{"summary": "</think>"}"#);
        for (message, expected) in [
            (format!("<think>{draft} Hm.</think>\n{verdict}"), Some(Ok("</think>"))),
            (format!("{draft} Hm.</think>\n{verdict}"), Some(Ok("</think>"))),
            (format!("<think>{draft}</think>"), None),
            (format!("<think>Perhaps {draft}"), None),
            (format!("{verdict}\n{draft}"), Some(Err(()))),
            (format!("{draft} <think>Hm.</think> {verdict}"), Some(Err(()))),
        ] {
            let found = summary(&message);
            let found = found.as_ref().map(|found| found.as_deref().map_err(drop));
            assert_eq!(found, expected, "{message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_closing_verdict_counts_only_if_it_is_the_only_one(
            before in r#"([a {}\[":\n`é]|\{"a": 1\}){0,10}"#,
            words in r#"[a{}"\\`\n]{0,6}"#,
        ) {
            let verdict = serde_json::json!({"summary": words});
            let one = format!("{before}\n{verdict}");
            let (two, open) = (format!("{verdict}{one}"), format!("{one} but"));
            prop_assert_eq!(summary(&one), Some(Ok(words)));
            prop_assert!(summary(&two).is_some_and(|found| found.is_err()));
            prop_assert_eq!(summary(&open), None);
        }
    }
}
