//! A model's own API as a reviewer. No program runs, and the model has only our tools.

mod anthropic;
mod chat;
mod conversation;
mod count;
mod ollama;
mod reader;
mod refusal;
mod responses;
mod server;
mod session;
mod wire;
#[cfg(test)]
mod wire_tests;

use std::collections::BTreeMap;

use serde::Deserialize;
use ureq::http::Uri;

use self::wire::WireFormat;
use super::profile::Profile;

pub struct ApiAdapter {
    pub profile: Profile,
    pub endpoint: Endpoint,
    pub model: String,
    pub key_variable: Option<String>,
    /// For each header of the user's, the variable that holds its value.
    pub header_variables: BTreeMap<String, String>,
    pub context_tokens: Option<u32>,
    pub has_tools: bool,
}

impl ApiAdapter {
    /// What to do about a window that is too small. `seen` is its size as far as the server has shown it.
    fn window_hint(&self, seen: Option<u64>) -> String {
        let window = match (seen, self.context_tokens) {
            (Some(tokens), _) => format!("the model's window seems to be {tokens} tokens"),
            (None, Some(tokens)) => format!("the model's window is at most {tokens} tokens"),
            (None, None) => "the model's window is too small".to_owned(),
        };
        format!(
            "{window}: give the server a larger one, and set `context_tokens` in [reviewers.{}] to its size",
            self.profile.name
        )
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum WireName {
    Chat,
    Responses,
    Anthropic,
    Ollama,
}

pub struct Endpoint {
    pub name: WireName,
    pub wire: &'static dyn WireFormat,
    pub url: Uri,
}

impl Endpoint {
    pub fn new(name: WireName, url: &str) -> Result<Self, &'static str> {
        let wire: &dyn WireFormat = match name {
            WireName::Chat => &chat::ChatWire,
            WireName::Responses => &responses::ResponsesWire,
            WireName::Anthropic => &anthropic::AnthropicWire,
            WireName::Ollama => &ollama::OllamaWire,
        };
        let has_login = url.split('?').next().is_some_and(|place| place.contains('@'));
        if has_login || url.contains('#') {
            return Err(
                "`url` can hold no login and no `#`; a key belongs in `key_env`'s variable",
            );
        }
        let url = address(wire, url)
            .ok_or("`url` must be an address that starts with http:// or https://")?;
        Ok(Self { name, wire, url })
    }

    pub fn host(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }
}

/// Where requests go. A format completes only the path, so the host and the query stay the user's.
fn address(wire: &dyn WireFormat, url: &str) -> Option<Uri> {
    let url: Uri = url.parse().ok()?;
    let scheme = url.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let path = wire.path(url.path().trim_end_matches('/'));
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    format!("{scheme}://{}{path}{query}", url.authority()?).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_is_named_like_the_end_of_a_path_stays_the_host() {
        for (name, url, expected) in [
            (WireName::Anthropic, "http://messages", "http://messages/v1/messages"),
            (WireName::Anthropic, "https://a.test/x/v1/", "https://a.test/x/v1/messages"),
            (WireName::Ollama, "http://api", "http://api/api/chat"),
            (
                WireName::Chat,
                "https://a.test/d/?v=1&u=a@b",
                "https://a.test/d/chat/completions?v=1&u=a@b",
            ),
        ] {
            assert_eq!(Endpoint::new(name, url).unwrap().url.to_string(), expected);
        }
        for url in [
            "localhost:8080",
            "ftp://a.test",
            "http://",
            "/v1",
            "",
            "http://me:key@a.test",
            "http://a.test#b",
        ] {
            assert!(Endpoint::new(WireName::Chat, url).is_err(), "{url}");
        }
    }
}
