//! The key and the headers with which we log in. A definition names their variables, and never holds a value.

use std::collections::BTreeMap;

use super::wire::WireFormat;
use crate::base::error::{Failure, FailureKind, Result};
use crate::base::secrets::mask::Mask;

/// A shorter word, such as the `1` of a version header, would be found in any text.
const LEAST_SECRET_BYTES: usize = 6;

pub struct Credentials {
    /// Those of the format, and the user's own.
    pub headers: Vec<(String, String)>,
    /// No capture may show it.
    pub key: Option<String>,
    /// What no error may show: the key, and each long word of the user's headers. A header may also hold
    /// something ordinary, such as a team's name, so its words stay as they are in a verdict.
    secrets: Vec<String>,
}

impl Credentials {
    /// `header_variables` has the variable for each header of the user's.
    pub fn from_environment(
        wire: &dyn WireFormat,
        key_variable: Option<&str>,
        header_variables: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let key = key_variable.map(|variable| value_of(variable, "", "key")).transpose()?;
        let usual = wire.headers(key.as_deref()).into_iter();
        let mut headers = Vec::from_iter(usual.map(|(name, value)| (name.to_owned(), value)));
        let mut secrets = Vec::from_iter(key.clone());
        for (name, variable) in header_variables {
            let value = value_of(variable, " ", &format!("{name} header"))?;
            // A server may quote only the token of "Bearer TOKEN", or of "session=TOKEN; theme=dark".
            let words =
                value.split([' ', ';', ',', '=']).filter(|word| word.len() >= LEAST_SECRET_BYTES);
            secrets.extend(words.map(str::to_owned));
            headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
            headers.push((name.clone(), value));
        }
        Ok(Self { headers, key, secrets })
    }

    /// The words without our secrets, and without what looks like a key, since a server may quote a part of one.
    /// This has to come before any cut, which could leave half of a key.
    pub fn hidden_in(&self, words: &str) -> String {
        let hide = |words: String, secret: &String| words.replace(secret, "[hidden]");
        Mask::default().eagerly(&self.secrets.iter().fold(words.to_owned(), hide))
    }
}

/// The value of the variable, which may hold visible ASCII and the characters in `also`.
fn value_of(variable: &str, also: &str, what: &str) -> Result<String> {
    let value = std::env::var(variable).unwrap_or_default().trim().to_owned();
    let flaw = match value.as_str() {
        "" => "is not set".to_owned(),
        value if value.chars().all(|c| c.is_ascii_graphic() || also.contains(c)) => {
            return Ok(value.to_owned());
        }
        _ => format!("holds more than one {what}"),
    };
    let failure = Failure::new(FailureKind::Login, format!("{variable} {flaw}"));
    Err(failure.with_hint(format!("export {variable}=<the provider's {what}>")))
}
