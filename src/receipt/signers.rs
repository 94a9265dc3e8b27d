//! Whose receipts count: the keys in `signers`.

use std::collections::HashMap;

use crate::base::error::Result;
use crate::base::text;
use crate::change::exclusions::SETTINGS_FILE;
use crate::config::settings::Settings;
use crate::sys::signature;

#[derive(Default)]
pub struct Signers {
    /// Each signer's name, by the key's fingerprint.
    names: HashMap<String, String>,
    /// Why some or all are missing.
    pub notes: Vec<String>,
}

impl Signers {
    /// From the settings at the tip of the ref `base`.
    pub fn of(settings: &Settings, base: &str) -> Result<Self> {
        let base = text::one_line(base);
        let mut signers = Self::default();
        if settings.signers.is_empty() {
            signers.notes.push(match &settings.note {
                Some(why) => format!("No receipt counts until this is mended on {base}: {why}"),
                None => format!(
                    "No receipt counts until {SETTINGS_FILE} on {base} lists public keys: signers = [\"ssh-ed25519 AAAA... ann@example.com\"]"
                ),
            });
            return Ok(signers);
        }
        let keys = Vec::from_iter(settings.signers.iter().map(|signer| signer.key.as_str()));
        let fingerprints = signature::fingerprints(&keys)?;
        for (index, (signer, fingerprint)) in settings.signers.iter().zip(fingerprints).enumerate()
        {
            match fingerprint {
                Some(key) => {
                    let name = signer.name.clone().unwrap_or_else(|| key.clone());
                    signers.names.insert(key, name);
                }
                None => signers.notes.push(format!(
                    "ssh-keygen cannot read key {} of `signers` on {base}; copy its .pub file again.",
                    index + 1
                )),
            }
        }
        Ok(signers)
    }

    pub fn name_of(&self, fingerprint: &str) -> Option<&str> {
        self.names.get(fingerprint).map(String::as_str)
    }

    /// Counts the user's own key too, with a note if nobody else will.
    pub fn add_own(&mut self, fingerprint: &str, base: &str) {
        if self.name_of(fingerprint).is_none() && !self.names.is_empty() {
            self.notes.push(format!(
                "It counts for nothing until {SETTINGS_FILE} on {} lists your key, {fingerprint}, in `signers`.",
                text::one_line(base)
            ));
        }
        self.names.entry(fingerprint.to_owned()).or_insert_with(|| "you".to_owned());
    }
}
