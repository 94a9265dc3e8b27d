//! A reviewer that the user defines in a `[reviewers.NAME]` table of their settings.
//!
//! The table names either a model's API (`api`, `url` and `model`) or a program that speaks ACP
//! (`acp`). This file checks the table, and builds a profile and an adapter from it.

use std::collections::BTreeMap;

use serde::Deserialize;
use ureq::http::HeaderName;

use super::Adapter;
use super::acp::AcpAdapter;
use super::api::{ApiAdapter, Endpoint, WireName};
use super::profile::{Profile, ReviewerKind};
use super::registry::Reviewer;
use super::spending::Prices;

/// The smallest usable context window. Our instructions and the verdict take half of it.
const LEAST_CONTEXT_TOKENS: u32 = 6_000;

/// One `[reviewers.NAME]` table, as it is written.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Definition {
    /// The program and arguments that start an ACP agent.
    acp: Option<Vec<String>>,
    /// The wire format of a model's API.
    api: Option<WireName>,
    url: Option<String>,
    model: Option<String>,
    /// The name of the variable that holds the API key.
    key_env: Option<String>,
    /// For each header, the variable that holds its value.
    headers: BTreeMap<String, String>,
    /// The size of the model's context window.
    context_tokens: Option<u32>,
    /// False for a model that cannot call tools.
    tools: Option<bool>,
    prices: Option<Prices>,
}

impl Definition {
    /// Builds the adapter, or says what is wrong with the table. No error quotes a value, since a
    /// user may have pasted an API key in the wrong place.
    pub fn adapter(&self, name: &str) -> Result<Box<dyn Adapter>, String> {
        self.build(name).map_err(|why| format!("[reviewers.{name}]: {why}"))
    }

    fn build(&self, name: &str) -> Result<Box<dyn Adapter>, String> {
        let profile = self.profile(name)?;
        match (&self.acp, self.api) {
            (Some(command), None) => {
                if (Self { acp: None, context_tokens: None, ..self.clone() }) != Self::default() {
                    return Err("beside `acp`, only `context_tokens` can be set".to_owned());
                }
                Ok(Box::new(AcpAdapter::of_command(profile, command)?))
            }
            (None, Some(wire)) => {
                let url = self.url.as_deref().ok_or("`url` is missing")?;
                let model = self.model.clone().filter(|model| !model.is_empty());
                Ok(Box::new(ApiAdapter {
                    profile,
                    endpoint: Endpoint::new(wire, url)?,
                    model: model.ok_or("`model` is missing")?,
                    key_variable: self.key_env.clone(),
                    header_variables: self.headers.clone(),
                    context_tokens: self.context_tokens,
                    has_tools: self.tools.unwrap_or(true),
                }))
            }
            _ => Err("set either `api` or `acp`".to_owned()),
        }
    }

    fn profile(&self, name: &str) -> Result<Profile, String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(is_plain) {
            return Err("give it a name of letters, digits, `.`, `_` and `-`".to_owned());
        }
        if Reviewer::built_in().any(|reviewer| reviewer.name() == name) {
            return Err("a built-in reviewer has that name; choose another".to_owned());
        }
        if self.key_env.as_deref().is_some_and(|variable| !is_variable_name(variable)) {
            return Err(
                "`key_env` is the name of a variable, in capitals, and never the key".into()
            );
        }
        let is_valid_header = |(header, variable): (&String, &String)| {
            HeaderName::try_from(header).is_ok() && is_variable_name(variable)
        };
        if !self.headers.iter().all(is_valid_header) {
            return Err("`headers` gives each header the name of a variable, in capitals, and never its value: headers = { api-key = \"MY_KEY\" }".into());
        }
        check_context_tokens(self.context_tokens)?;
        if self.prices.is_some_and(|prices| !prices.are_valid()) {
            return Err("`prices` are US dollars for a million tokens, so 0 or more".to_owned());
        }
        let variables = Vec::from_iter(self.key_env.iter().chain(self.headers.values()).cloned());
        let login = match (variables.as_slice(), &self.acp) {
            ([_, ..], _) => format!("put a valid key into {}", variables.join(" and ")),
            ([], None) => format!("name the key's variable in `key_env`, in [reviewers.{name}]"),
            ([], Some(_)) => "sign in with the agent itself".to_owned(),
        };
        let defaults = Profile::WITH_OUR_TOOLS;
        // Leaking the strings is harmless, since a profile lasts as long as the process.
        Ok(Profile {
            name: name.to_owned().leak(),
            kind: ReviewerKind::Defined,
            // One byte of diff for each token fills about a third of the context window.
            window_bytes: self
                .context_tokens
                .map_or(defaults.window_bytes, |tokens| tokens as usize),
            install: format!("check [reviewers.{name}] in your settings").leak(),
            login: login.leak(),
            login_variables: Vec::from_iter(variables.into_iter().map(|name| &*name.leak())).leak(),
            prices: self.prices,
            ..defaults
        })
    }
}

pub fn check_context_tokens(tokens: Option<u32>) -> Result<(), String> {
    if tokens.is_some_and(|tokens| tokens < LEAST_CONTEXT_TOKENS) {
        return Err(format!("a review takes `context_tokens` of {LEAST_CONTEXT_TOKENS} or more"));
    }
    Ok(())
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}
