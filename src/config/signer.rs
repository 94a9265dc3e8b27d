//! One entry of the `signers` setting, which is a public SSH key, and how `init --team` adds one to
//! a settings file.

use serde::Deserialize;

use crate::base::text;

/// How the name of an SSH key type can start.
const KEY_TYPES: &[&str] = &["ssh-", "ecdsa-", "sk-"];

/// A person whose receipts are accepted. It is parsed from the line of a `.pub` file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Signer {
    /// The key's type and its base64, with a space between them.
    pub key: String,
    /// The comment after the key, which is usually an email address.
    pub name: Option<String>,
}

impl TryFrom<String> for Signer {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        match Vec::from_iter(line.split_whitespace()).as_slice() {
            [kind, key, name @ ..]
                if KEY_TYPES.iter().any(|start| kind.starts_with(start))
                    && is_base64(key)
                    && line.trim().lines().count() == 1 =>
            {
                let name = (!name.is_empty()).then(|| text::one_line(&name.join(" ")));
                Ok(Self { key: format!("{kind} {key}"), name })
            }
            // The text is not repeated, since it may be a private key.
            _ => Err("each signer must be the line of a .pub file, as in \"ssh-ed25519 AAAA... ann@example.com\"".to_owned()),
        }
    }
}

impl Signer {
    /// The signer as the line of a `.pub` file.
    pub fn line(&self) -> String {
        format!("{} {}", self.key, self.name.as_deref().unwrap_or_default()).trim_end().to_owned()
    }
}

/// Adds `signer` to the `signers` list in `settings`, which is the text of a settings file, unless
/// the key is there already. Everything else stays byte for byte, comments included. The error says
/// what is wrong with the file.
pub fn added_to(settings: &str, signer: &Signer) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Listed {
        signers: Option<toml::Spanned<Vec<Signer>>>,
    }
    let (mark, text) =
        settings.split_at(settings.len() - settings.trim_start_matches('\u{feff}').len());
    let listed: Listed =
        toml::from_str(text).map_err(|error| format!("is invalid ({})", error.message()))?;
    let entry = toml::Value::from(signer.line());
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let Some(list) = listed.signers else {
        // After a `[table]` line the setting would belong to that table, so it goes at the top.
        return Ok(format!("{mark}signers = [{line_end}    {entry},{line_end}]{line_end}{text}"));
    };
    if list.get_ref().iter().any(|known| known.key == signer.key) {
        return Ok(settings.to_owned());
    }
    let (start, rest) = text.split_at(list.span().start + "[".len());
    Ok(match rest.starts_with(line_end) {
        true => format!("{mark}{start}{line_end}    {entry},{rest}"),
        false => format!("{mark}{start}{entry}, {rest}"),
    })
}

/// Whether the word can be the base64 of a public key. A key starts with the length of its type's
/// name in four bytes, of which the first three are zero, so its base64 starts with `AAAA`.
fn is_base64(word: &str) -> bool {
    word.starts_with("AAAA")
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_signer_is_added_once_and_the_rest_of_the_file_stays() {
        let new = Signer::try_from("ssh-rsa AAAAB ann".to_owned()).unwrap();
        let cases = [
            (
                "[double_check]\r\n",
                "signers = [\r\n    \"ssh-rsa AAAAB ann\",\r\n]\r\n[double_check]\r\n",
            ),
            (
                "\u{feff}signers = ['ssh-rsa AAAAC'] # é",
                "\u{feff}signers = [\"ssh-rsa AAAAB ann\", 'ssh-rsa AAAAC'] # é",
            ),
            ("# ours\nsigners = [\n]\n", "# ours\nsigners = [\n    \"ssh-rsa AAAAB ann\",\n]\n"),
        ];
        for (before, after) in cases {
            assert_eq!(added_to(before, &new).unwrap(), after);
            assert_eq!(added_to(after, &new).unwrap(), after);
        }
        assert!(added_to("signers = 'one'", &new).is_err());
    }

    #[test]
    fn a_signer_is_one_public_key() {
        let signer = |line: &str| Signer::try_from(line.to_owned());
        let named = signer(" ssh-ed25519  AAAAC3+/= Ann at work\r\n").unwrap();
        assert_eq!(named.key, "ssh-ed25519 AAAAC3+/=");
        assert_eq!(named.name.as_deref(), Some("Ann at work"));
        assert_eq!(signer("sk-ssh-ed25519@openssh.com AAAAG").unwrap().name, None);
        for line in ["", "AAAAC3", "ann ssh-rsa AAAAB3", "ssh-rsa AAAAB3\nssh-rsa AAAAB4"] {
            assert!(signer(line).is_err(), "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_public_key_comes_back_whatever_its_spacing_and_name(
            kind in "(ssh|ecdsa|sk)-[a-z0-9@.-]{1,12}",
            base64 in "AAAA[A-Za-z0-9+/]{1,12}={0,2}",
            gap in "[ \t]{1,2}",
            name in "[a é\t\r\x1b\u{202e}]{0,8}",
        ) {
            let signer = Signer::try_from(format!("{gap}{kind}{gap}{base64} {name}\r\n")).unwrap();
            prop_assert_eq!(signer.key, format!("{kind} {base64}"));
            prop_assert_eq!(signer.name.is_none(), name.trim().is_empty());
            prop_assert!(!signer.name.unwrap_or_default().contains(text::is_active));
        }

        #[test]
        fn a_text_of_several_lines_is_refused_and_not_repeated(
            first in "-----BEGIN OPENSSH PRIVATE KEY-----|ssh-rsa AAAAB3( ann)?",
            line_end in "(\r?\n){1,2}",
            second in "(ssh-rsa )?AAAA[A-Za-z0-9]{8}",
        ) {
            let why = Signer::try_from(format!("{first}{line_end}{second}")).unwrap_err();
            prop_assert!(!why.contains(&second));
        }
    }
}
