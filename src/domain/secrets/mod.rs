//! What is a secret by its name or by its look.

mod mask;

use serde_json::Value;

pub use self::mask::Mask;
use super::path::RepoPath;

const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const ENDINGS: &[&str] = &[".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore"];

pub fn is_secret(path: &RepoPath) -> bool {
    let name = path.file_name().to_lowercase();
    // `id_rsa_work` is a key too, and `id_rsa.pub` is none.
    let is_ssh_key = !name.contains('.') && SSH_KEYS.iter().any(|start| name.starts_with(start));
    name.starts_with(".env") || is_ssh_key || ENDINGS.iter().any(|end| name.ends_with(end))
}

/// The shortest known secret that is masked. A shorter one would be found in any text.
const SHORTEST: usize = 6;
/// So many letters and digits in a row are taken for a key.
const KEY_LENGTH: usize = 16;
const MASK: &str = "[hidden]";

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    // `env_key` names a variable, and `apiKeyHelper` a command.
    !["env_key", "apikeyhelper"].contains(&name.as_str())
        && ["key", "token", "secret", "password", "header"].iter().any(|word| name.contains(word))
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

/// The text without the `known` secrets, words that look like keys, and the passwords in URLs.
pub fn masked(text: &str, known: &[String]) -> String {
    let mut known = Vec::from_iter(known.iter().filter(|secret| secret.len() >= SHORTEST));
    known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let text = known.into_iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
    let text: String = text.split_inclusive(char::is_whitespace).map(without_login).collect();
    text.split_inclusive(|c| !is_part_of_key(c)).map(without_key).collect()
}

fn is_part_of_key(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_*".contains(character)
}

/// `piece` is a word and the character that ends it.
fn without_key(piece: &str) -> String {
    let word = piece.trim_end_matches(|c| !is_part_of_key(c));
    let mut runs = word.split(['-', '_']).filter(|run| run.len() >= KEY_LENGTH);
    let is_long = runs.any(|run| run.contains(|c: char| c.is_ascii_digit()));
    if is_long || word.starts_with("sk-") {
        piece.replacen(word, MASK, 1)
    } else {
        piece.to_owned()
    }
}

fn without_login(word: &str) -> String {
    let parts =
        word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    parts.map_or_else(|| word.to_owned(), |(scheme, host)| format!("{scheme}://{MASK}@{host}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn known_secrets_and_what_looks_like_one_are_masked() {
        let settings =
            json!({"model": "a-model", "env_key": "MY_KEY", "http_headers": {"a": "open sesame"}});
        let known = in_settings(&settings, false);
        assert_eq!(known, ["open sesame"]);
        let text = "a-model: open sesame, sk-ab***yz (ghp_0123456789abcdefghijklmn) at https://me:pw@host/v1.";
        assert_eq!(
            masked(text, &known),
            "a-model: [hidden], [hidden] ([hidden]) at https://[hidden]@host/v1."
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn no_known_secret_key_or_password_is_left(
            secret in "[A-Z][A-Z é@/:]{5,10}!",
            key in "[A-Z]{15,20}[0-9]",
            password in "[A-Z][A-Z@:%]{0,6}",
            gap in r#"[ \n"=(,é]{1,2}"#,
        ) {
            let text = format!("a{secret}{gap}{key}{gap}https://me:{password}@host/");
            let text = masked(&text, &[secret]);
            prop_assert!(!text.contains(|c: char| c.is_ascii_uppercase()), "{}", text);
        }

        #[test]
        fn a_secret_is_known_by_its_name_in_any_directory(
            directory in prop::collection::vec(prop::sample::select(b"a\"\\ \xc3\xa9\xff".as_slice()), 1..4),
            (name, expected) in prop::sample::select(
                &[(".env", true), ("a.pem", true), ("id_rsa", true), ("id_rsa.pub", false), ("a.py", false)][..],
            ),
        ) {
            let path = RepoPath::from_bytes(&[&directory[..], b"/", name.as_bytes()].concat());
            prop_assert_eq!(is_secret(&path), expected, "{}", path);
        }
    }
}
