//! The user's SSH signing key, found as git finds it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::{Result, refuse};
use crate::base::text;
use crate::commands::receipt::NAMESPACE;
use crate::config::signer::Signer;
use crate::git::Repo;
use crate::sys::signature::{self, SSH_KEYGEN, SigningKey};
use crate::sys::{files, process};

const KEY_HINT: &str = "name an SSH key with `--key ~/.ssh/id_ed25519`, or for good with `git config user.signingKey ~/.ssh/id_ed25519`";
const COMMAND_DEADLINE: Duration = Duration::from_secs(30);

/// A signature that has been checked.
pub struct OwnSignature {
    pub bytes: Vec<u8>,
    pub fingerprint: String,
}

/// Signs with the key at `named`, or else with git's.
pub fn sign(repo: &Repo, named: Option<&Path>, message: &[u8]) -> Result<OwnSignature> {
    let key = chosen(repo, named)?;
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

/// The public half of the key that `sign` would use, under the user's address in git.
pub fn public(repo: &Repo, named: Option<&Path>) -> Result<Signer> {
    let lines = match chosen(repo, named)? {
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
    // A key's own comment often names the machine on which it was made.
    let address = repo.users_setting("user.email")?.map(|address| text::one_line(&address));
    Ok(Signer { name: address, ..signer })
}

fn chosen(repo: &Repo, named: Option<&Path>) -> Result<SigningKey> {
    named.map_or_else(|| configured(repo), |path| Ok(SigningKey::File(path.to_owned())))
}

fn configured(repo: &Repo) -> Result<SigningKey> {
    let Some(setting) = repo.users_path("user.signingKey")? else {
        return from_command(repo)?.ok_or_else(|| refuse("git has no signing key", KEY_HINT));
    };
    let file = repo.root.join(&setting);
    if file.is_file() {
        return Ok(SigningKey::File(file));
    }
    literal(&setting.to_string_lossy()).ok_or_else(|| {
        refuse("git's user.signingKey is neither an SSH key nor the path of one", KEY_HINT)
    })
}

fn from_command(repo: &Repo) -> Result<Option<SigningKey>> {
    let Some(line) = repo.users_setting("gpg.ssh.defaultKeyCommand")? else { return Ok(None) };
    let mut command = process::command("sh");
    let output = process::run(command.args(["-c", &line]), &[], COMMAND_DEADLINE)?;
    Ok(output.stdout_text().lines().next().and_then(literal))
}

fn literal(text: &str) -> Option<SigningKey> {
    let key = text.strip_prefix("key::").or(text.starts_with("ssh-").then_some(text))?;
    Some(SigningKey::InAgent(key.to_owned()))
}
