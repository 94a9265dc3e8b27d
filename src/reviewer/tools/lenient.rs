//! Reading a tool's arguments as open models write them. We take a form that has only one meaning, and
//! leave any other as it is, so that the tool tells the model what is wrong.

use serde_json::Value;

/// The arguments in a text of JSON. Words or a stray bracket may follow them, but no second object,
/// valid or not, since that could be a correction of the first.
pub fn arguments_in(text: &str) -> Option<Value> {
    if text.trim().is_empty() {
        return Some(Value::Object(serde_json::Map::new()));
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let first = values.next()?.ok()?;
    let rest = &text[values.byte_offset()..];
    let is_repeat = || serde_json::from_str::<Value>(rest).is_ok_and(|again| again == first);
    (!rest.contains('{') || is_repeat()).then_some(first)
}

/// The value, with each string decoded where the schema asks for something else. For example,
/// `"start_line": "12"` becomes `12`, and `"findings": "[]"` becomes an empty list.
pub fn as_in_schema(value: &Value, schema: &Value) -> Value {
    let wanted = schema["type"].as_str().unwrap_or("string");
    match value {
        Value::String(text) if wanted != "string" => match decoded_as(text, wanted) {
            Some(decoded) => as_in_schema(&decoded, schema),
            None => value.clone(),
        },
        Value::Array(items) => {
            items.iter().map(|item| as_in_schema(item, &schema["items"])).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), as_in_schema(field, &schema["properties"][key])))
            .collect(),
        _ => value.clone(),
    }
}

/// The JSON in the text, if it has the wanted type.
fn decoded_as(text: &str, wanted: &str) -> Option<Value> {
    let decoded: Value = serde_json::from_str(text).ok()?;
    let fits = match wanted {
        "array" => decoded.is_array(),
        "object" => decoded.is_object(),
        "integer" | "number" => decoded.is_number(),
        "boolean" => decoded.is_boolean(),
        _ => false,
    };
    fits.then_some(decoded)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_may_follow_the_arguments_but_no_other_object() {
        let arguments = json!({"path": "a.py"});
        for (after, is_taken) in [
            ("", true),
            ("}", true),
            ("\n</tool_call> I will read it.", true),
            (r#"{"path": "a.py"}"#, true),
            (r#"{"path": "b.py"}"#, false),
            (r#" Or rather: {"path": "b"#, false),
            (r#", "findings": [{"claim": "It fails."}]}"#, false),
        ] {
            let read = arguments_in(&format!("{arguments}{after}"));
            assert_eq!(read, is_taken.then(|| arguments.clone()), "{after}");
        }
        assert_eq!(arguments_in(" "), Some(json!({})));
        assert_eq!(arguments_in(r#"{"path": "a"#), None);
    }

    #[test]
    fn a_string_is_decoded_only_where_the_schema_asks_for_what_it_holds() {
        let schema = serde_json::from_str(crate::finding::answer::SCHEMA).unwrap();
        let findings = json!([{"start_line": "12", "end_line": "12 or so", "claim": "[1]"}]);
        let said = json!({"findings": findings.to_string(), "rulings": "{}", "summary": "7"});
        let expected = json!({
            "findings": [{"start_line": 12, "end_line": "12 or so", "claim": "[1]"}],
            "rulings": "{}",
            "summary": "7",
        });
        assert_eq!(as_in_schema(&said, &schema), expected);
        assert_eq!(as_in_schema(&json!(said.to_string()), &schema), expected);
    }
}
