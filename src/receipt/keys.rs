//! The SSH keys of receipts: the signers whose receipts are accepted, and the user's own key.
//!
//! The user's key is found the way git finds it for signing commits, so someone who signs commits
//! with SSH has nothing to set up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::NAMESPACE;
use crate::base::error::{Result, refuse};
use crate::base::text;
use crate::change::skip::SETTINGS_FILE;
use crate::config::settings::Settings;
use crate::config::signer::Signer;
use crate::git::Repo;
use crate::sys::signature::{self, SSH_KEYGEN, SigningKey};
use crate::sys::{files, process};

const KEY_HINT: &str = "name an SSH key with `--key ~/.ssh/id_ed25519`, or for good with `git config user.signingKey ~/.ssh/id_ed25519`";
const COMMAND_DEADLINE: Duration = Duration::from_secs(30);

/// The people whose receipts are accepted: the keys in the `signers` setting.
#[derive(Default)]
pub struct Signers {
    /// Each signer's name, by the key's fingerprint.
    names: HashMap<String, String>,
    /// Messages for the user on why some or all keys are missing.
    pub notes: Vec<String>,
}

impl Signers {
    /// Takes the signers from `settings`, which must be those at the tip of the base branch. `base`
    /// is that branch's name, for the notes.
    pub fn of(settings: &Settings, base: &str) -> Result<Self> {
        let base = text::one_line(base);
        let mut signers = Self::default();
        if settings.signers.is_empty() {
            signers.notes.push(match &settings.note {
                Some(why) => format!("No receipt counts until this is fixed on {base}: {why}"),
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

    /// The name of the signer with this key. `None` if the key is not a signer's.
    pub fn name_of(&self, fingerprint: &str) -> Option<&str> {
        self.names.get(fingerprint).map(String::as_str)
    }

    /// Accepts the user's own key too, so that `receipt push` can say what the gate would make of
    /// the new receipt. If the base branch lists only other keys, a note warns of that.
    pub fn add_own(&mut self, fingerprint: &str, base: &str) {
        if self.name_of(fingerprint).is_none() && !self.names.is_empty() {
            self.notes.push(format!(
                "The receipt is ignored until {SETTINGS_FILE} on {} lists your key, {fingerprint}, in `signers`.",
                text::one_line(base)
            ));
        }
        self.names.entry(fingerprint.to_owned()).or_insert_with(|| "you".to_owned());
    }
}

/// A signature that the user has just made, and that `ssh-keygen` has verified.
pub struct OwnSignature {
    pub bytes: Vec<u8>,
    pub fingerprint: String,
}

/// Signs `message` with the key at the path `named`, or else with git's signing key.
pub fn sign(repo: &Repo, named: Option<&Path>, message: &[u8]) -> Result<OwnSignature> {
    let key = chosen_key(repo, named)?;
    let program = repo.users_path("gpg.ssh.program")?.unwrap_or_else(|| PathBuf::from(SSH_KEYGEN));
    let bytes = signature::sign(&program, &key, NAMESPACE, message)?;
    match signature::signed_by(NAMESPACE, message, &bytes)? {
        Some(fingerprint) => Ok(OwnSignature { bytes, fingerprint }),
        None => Err(refuse(
            format!("ssh-keygen does not accept the signature that {} made", program.display()),
            "check git's setting gpg.ssh.program, and that OpenSSH is 8.2 or later",
        )),
    }
}

/// The public half of the key that [`sign`] would use, named after git's `user.email`.
pub fn public_key(repo: &Repo, named: Option<&Path>) -> Result<Signer> {
    let lines = match chosen_key(repo, named)? {
        SigningKey::InAgent(line) => vec![line],
        SigningKey::File(path) => {
            let mut beside = path.clone().into_os_string();
            beside.push(".pub");
            let read = |file: PathBuf| files::read_text(&file, "key").ok();
            Vec::from_iter([beside.into(), path].into_iter().filter_map(read))
        }
    };
    let signer =
        lines.into_iter().find_map(|line| Signer::try_from(line).ok()).ok_or_else(|| {
            refuse("the key is no public SSH key, and has no .pub file beside it", KEY_HINT)
        })?;
    // The key's own comment is not used, since it often names the machine on which it was made.
    let address = repo.users_setting("user.email")?.map(|address| text::one_line(&address));
    Ok(Signer { name: address, ..signer })
}

fn chosen_key(repo: &Repo, named: Option<&Path>) -> Result<SigningKey> {
    named.map_or_else(|| configured_key(repo), |path| Ok(SigningKey::File(path.to_owned())))
}

/// The key in git's `user.signingKey`, which is a path or a public key. Without that setting, it is
/// the key that `gpg.ssh.defaultKeyCommand` prints.
fn configured_key(repo: &Repo) -> Result<SigningKey> {
    let Some(setting) = repo.users_path("user.signingKey")? else {
        return key_from_command(repo)?.ok_or_else(|| refuse("git has no signing key", KEY_HINT));
    };
    let file = repo.root.join(&setting);
    if file.is_file() {
        return Ok(SigningKey::File(file));
    }
    literal_key(&setting.to_string_lossy()).ok_or_else(|| {
        refuse("git's user.signingKey is neither an SSH key nor the path of one", KEY_HINT)
    })
}

fn key_from_command(repo: &Repo) -> Result<Option<SigningKey>> {
    let Some(line) = repo.users_setting("gpg.ssh.defaultKeyCommand")? else { return Ok(None) };
    let mut command = process::command("sh");
    let output = process::run(command.args(["-c", &line]), &[], COMMAND_DEADLINE)?;
    Ok(output.stdout_text().lines().next().and_then(literal_key))
}

/// Reads a public key that is given as text, in git's forms `key::...` and `ssh-...`. Its private
/// half has to be in the SSH agent.
fn literal_key(text: &str) -> Option<SigningKey> {
    let key = text.strip_prefix("key::").or(text.starts_with("ssh-").then_some(text))?;
    Some(SigningKey::InAgent(key.to_owned()))
}
