//! Makes and checks the SSH signatures of receipts, by running `ssh-keygen -Y`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::files;
use super::process::{self, Output};
use crate::base::error::{Context, Result, refuse};
use crate::base::text;

pub const SSH_KEYGEN: &str = "ssh-keygen";
/// Long enough for the user to touch a hardware key, or to confirm in an SSH agent's window.
const DEADLINE: Duration = Duration::from_secs(120);
const LOCKED_HINT: &str = "check the key's path, and if it has a passphrase, `ssh-add` it first";

pub enum SigningKey {
    /// The path of a private key, or of its public half.
    File(PathBuf),
    /// The text of a public key, whose private half is in an SSH agent.
    InAgent(String),
}

/// Signs `message`. It passes files as git does, so `program` can be any replacement for ssh-keygen
/// that works as git's `gpg.ssh.program`.
pub fn sign(program: &Path, key: &SigningKey, namespace: &str, message: &[u8]) -> Result<Vec<u8>> {
    let directory = files::temporary_directory()?;
    let message_file = directory.path().join("message");
    fs_err::write(&message_file, message)?;
    let mut command = process::command(program);
    command.args(["-Y", "sign", "-n", namespace, "-f"]);
    match key {
        SigningKey::File(path) => command.arg(path),
        SigningKey::InAgent(public) => {
            let file = directory.path().join("key.pub");
            fs_err::write(&file, format!("{public}\n"))?;
            command.arg(file).arg("-U")
        }
    };
    let output = run(command.arg(&message_file), &[])?;
    if !output.status.success() {
        let words = text::one_line(&text::clip(&output.stderr_text(), 300));
        return Err(refuse(format!("{} cannot sign: {words}", program.display()), LOCKED_HINT));
    }
    Ok(fs_err::read(message_file.with_extension("sig"))?)
}

/// The fingerprint of the key that made `signature`, or `None` unless it signs exactly `message`.
/// The caller must still check that this key is trusted.
pub fn signed_by(namespace: &str, message: &[u8], signature: &[u8]) -> Result<Option<String>> {
    let file = tempfile::NamedTempFile::new().context("cannot create a file in TMPDIR")?;
    fs_err::write(file.path(), signature)?;
    let mut command = process::command(SSH_KEYGEN);
    command.args(["-Y", "check-novalidate", "-n", namespace, "-s"]).arg(file.path());
    let output = run(&mut command, message)?;
    if !output.status.success() {
        return Ok(None);
    }
    let words = output.stdout_text();
    let fingerprint =
        words.split_whitespace().next_back().filter(|word| word.starts_with("SHA256:"));
    Ok(fingerprint.map(str::to_owned))
}

/// The fingerprint of each public key, in order, with `None` for a text that is not a key.
pub fn fingerprints(keys: &[&str]) -> Result<Vec<Option<String>>> {
    // ssh-keygen silently skips a line that is not a key. So each key gets its index as a comment,
    // which ssh-keygen prints beside the fingerprint.
    let lines = keys.iter().enumerate().map(|(number, key)| format!("{key} {number}\n"));
    let mut command = process::command(SSH_KEYGEN);
    command.args(["-l", "-E", "sha256", "-f", "-"]);
    let listing = run(&mut command, String::from_iter(lines).as_bytes())?.stdout_text();
    let mut found = vec![None; keys.len()];
    for line in listing.lines() {
        if let [_bits, fingerprint, number, ..] = Vec::from_iter(line.split(' '))[..]
            && let Some(slot) = number.parse().ok().and_then(|at: usize| found.get_mut(at))
        {
            *slot = Some(fingerprint.to_owned());
        }
    }
    Ok(found)
}

fn run(command: &mut std::process::Command, input: &[u8]) -> Result<Output> {
    let is_openssh = Path::new(command.get_program()).file_name() == Some(OsStr::new(SSH_KEYGEN));
    let hint = if is_openssh {
        "receipts need ssh-keygen, from OpenSSH 8.2 or later"
    } else {
        "check git's setting gpg.ssh.program"
    };
    process::run(command, input, DEADLINE).map_err(|failure| failure.with_hint(hint))
}
