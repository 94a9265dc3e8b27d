//! A public SSH key in the setting `signers`.

use serde::Deserialize;

use crate::domain::text;

const KEY_TYPES: &[&str] = &["ssh-", "ecdsa-", "sk-"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Signer {
    /// Its type and its base64, with a space between.
    pub key: String,
    /// What follows the key, usually an address.
    pub name: Option<String>,
}

impl TryFrom<String> for Signer {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        let is_base64 = |word: &str| {
            word.starts_with("AAAA")
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        };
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
