//! The secrets among variables and settings, which no shape may give away.

use serde_json::Value;

use super::names::{is_only_a_key, is_secret_name};
use super::{look, url};

/// A value with a letter and a digit is hidden from this length on.
const SHORTEST_MIXED: usize = 8;
/// Any other value must be so long. `POSTGRES_PASSWORD=postgres` must not hide that word in all code.
const SHORTEST_PLAIN: usize = 16;

/// What must be hidden of one variable: its value if it is named like a secret, and any password in a URL.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for login in url::logins(value) {
        let decoded = percent_encoding::percent_decode_str(login.password).decode_utf8_lossy();
        secrets.extend([login.password.to_owned(), decoded.into_owned()]);
    }
    // `SONAR_PROJECT_KEY=payments_service` must not hide that name in every path and import.
    let is_label = is_only_a_key(name) && look::is_identifier(value);
    if is_secret_name(name) && !is_label {
        match serde_json::from_str(value) {
            Ok(settings @ Value::Object(_)) => secrets.extend(in_settings(&settings, false)),
            _ => secrets.push(value.to_owned()),
        }
    }
    // A text may quote one line of a private key, or the token of `Authorization: Bearer TOKEN`.
    let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim);
    let words = secrets.iter().flat_map(|secret| secret.split([' ', '\n', ',', '=']));
    let mut secrets = Vec::from_iter(
        lines
            .chain(words.filter(|word| look::has_letter_and_digit(word)))
            .filter(|secret| is_distinctive(secret))
            .map(str::to_owned),
    );
    secrets.sort();
    secrets.dedup();
    secrets
}

/// Whether a text that holds this value has it from the variable, and not by chance.
fn is_distinctive(value: &str) -> bool {
    let shortest = if look::has_letter_and_digit(value) { SHORTEST_MIXED } else { SHORTEST_PLAIN };
    value.len() >= shortest
        && !value.starts_with("-----")
        && !look::is_filler(value)
        && !look::is_path(value)
        && !look::is_dotted_name(value)
}

/// The texts in settings that lie under a secret's name.
pub fn in_settings(settings: &Value, is_under_one: bool) -> Vec<String> {
    match settings {
        Value::String(text) if is_under_one => vec![text.clone()],
        Value::Array(items) => {
            items.iter().flat_map(|item| in_settings(item, is_under_one)).collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, value)| in_settings(value, is_under_one || is_secret_name(name)))
            .collect(),
        _ => Vec::new(),
    }
}
