//! A model's HTTP API as a reviewer, such as a hosted provider or a local Ollama.
//!
//! No CLI runs, so rubber-duck does an agent's work itself: it sends the prompt, runs the tools
//! that the model calls, and sends the results back until the model submits a verdict. The model
//! has only rubber-duck's tools.
//!
//! From the top down:
//!
//! - `session` is that loop, and implements `Adapter`.
//! - `conversation` keeps the messages, and proves that the server gave all of them to its model.
//!   `count` has the arithmetic for that proof.
//! - `server` sends one request, and retries it if need be.
//! - `refusal` interprets a server's error, and simplifies a request that was rejected.
//! - `reader` puts a response's body together, whether it is streamed or not.
//! - `wire` defines what a wire format has to do. `chat`, `responses`, `anthropic` and `ollama` are
//!   the four formats.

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

/// A reviewer that the user has defined with `api` in a `[reviewers.NAME]` table.
pub struct ApiAdapter {
    pub profile: Profile,
    pub endpoint: Endpoint,
    pub model: String,
    /// The name of the environment variable that contains the API key.
    pub key_variable: Option<String>,
    /// For each extra header that the user has set, the name of the variable with its value.
    pub header_variables: BTreeMap<String, String>,
    /// The size of the model's context window, if the user has given it.
    pub context_tokens: Option<u32>,
    pub has_tools: bool,
}

impl ApiAdapter {
    /// The hint for a context window that is too small. `seen` is the window's size, if the
    /// server's responses have revealed it.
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

/// A wire format, as the `api` setting names it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum WireName {
    Chat,
    Responses,
    Anthropic,
    Ollama,
}

/// Where requests go, and in which wire format.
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
        let has_login =
            url.split('?').next().is_some_and(|before_query| before_query.contains('@'));
        if has_login || url.contains('#') {
            return Err(
                "`url` can hold no login and no `#`; a key belongs in `key_env`'s variable",
            );
        }
        let url = request_url(wire, url)
            .ok_or("`url` must be an address that starts with http:// or https://")?;
        Ok(Self { name, wire, url })
    }

    pub fn host(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }
}

/// Completes the user's `url` to the one that requests go to. A wire format changes only the path,
/// so the host and the query stay as the user wrote them.
fn request_url(wire: &dyn WireFormat, url: &str) -> Option<Uri> {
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
