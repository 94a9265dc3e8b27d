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
pub mod wire;
#[cfg(test)]
mod wire_tests;

use std::collections::BTreeMap;

use self::server::{Credentials, Server};
use self::session::ApiSession;
use self::wire::Endpoint;
use super::call::{Call, CallEnd, Sandbox};
use super::profile::Profile;
use super::project::Project;
use super::stream::Decoder;
use super::terms::{Account, Terms};
use super::tools::Toolbox;
use super::tools::journal::JournalDecoder;
use super::{Adapter, Host};
use crate::base::error::Result;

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

    fn credentials(&self) -> Result<Credentials> {
        let key_variable = self.key_variable.as_deref();
        Credentials::from_environment(self.endpoint.wire, key_variable, &self.header_variables)
    }
}

impl Adapter for ApiAdapter {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn terms(&self, _project: &Project) -> Result<Terms> {
        let payer = Some(format!("the account at {}", self.endpoint.host()));
        Ok(Terms {
            obstacle: self.credentials().err(),
            account: Account { payer, ..Account::default() },
            ..Terms::default()
        })
    }

    fn run(&self, call: &Call<'_>, host: &mut dyn Host) -> Result<CallEnd> {
        let server = Server::new(self, self.credentials()?, call.stall, host);
        let session = ApiSession::new(self, call, server, Toolbox::open(call)?);
        Ok(session.run().map_or_else(CallEnd::Stopped, |()| CallEnd::Exited(0)))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(JournalDecoder)
    }

    fn is_installed(&self) -> bool {
        true
    }

    fn version(&self) -> Result<String> {
        Ok(self.model.clone())
    }

    fn default_model(&self) -> Option<&str> {
        Some(&self.model)
    }

    fn sandbox(&self) -> Result<Sandbox> {
        Ok(Sandbox::Needless)
    }

    fn waits_for_provider(&self) -> bool {
        true
    }
}
