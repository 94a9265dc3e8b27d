//! A temporary CODEX_HOME for an unsandboxed codex, whose commands can write wherever it can.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::PROFILE;
use crate::domain::error::{Context, Result};
use crate::domain::text;
use crate::reviewer::Call;
use crate::reviewer::program::Invocation;
use crate::sys::files;

const HOME: &str = "codex-home";
const ORIGIN: &str = "codex-login.json";
/// How many refreshes of one login are remembered.
const LINEAGE: usize = 256;

/// Where the copied login came from.
#[derive(Serialize, Deserialize)]
struct Origin {
    file: PathBuf,
    digest: String,
}

pub fn prepare(call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let private = call.private;
    let real = PROFILE.home_dir().context("neither CODEX_HOME nor HOME is set")?;
    let sessions = real.join("sessions");
    files::create_private_dir(&sessions)?;
    let login = files::optional(fs_err::read(real.join("auth.json")))?;
    let config = super::config::of_user();
    if call.terms.account.uses_keyring {
        invocation.unenforced.push("the keyring login is tied to the real CODEX_HOME, so the reviewer ran with that one and could write to it".into());
        invocation.writable.push(real);
        return Ok(());
    }

    let home = private.join(HOME);
    files::create_private_dir(&home)?;
    for name in ["config.toml", ".env"] {
        if let Some(content) = files::optional(fs_err::read(real.join(name)))? {
            files::write_private(&home.join(name), content)?;
        }
    }
    if let Some(login) = login {
        let origin = Origin { file: real.join("auth.json"), digest: text::digest(&login) };
        files::write_private(&private.join(ORIGIN), serde_json::to_vec(&origin)?)?;
        files::write_private(&home.join("auth.json"), login)?;
    }
    // Relative paths in the config are taken from its own directory.
    for name in strings(&config.into())
        .iter()
        .filter_map(|text| text.trim_start_matches("./").split('/').next())
    {
        if !["", ".", "..", "~", "sessions"].contains(&name) && real.join(name).exists() {
            let _ = std::os::unix::fs::symlink(real.join(name), home.join(name));
        }
    }
    fs_err::os::unix::fs::symlink(&sessions, home.join("sessions"))?;
    invocation.command.env("CODEX_HOME", &home);
    invocation.writable.extend([home, sessions]);
    Ok(())
}

fn strings(value: &toml::Value) -> Vec<&str> {
    match value {
        toml::Value::String(text) => vec![text],
        toml::Value::Table(table) => table.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// Copies a login that codex has refreshed back to the user's file. Refresh tokens rotate, so a
/// refresh that is lost logs the user out.
pub fn return_refreshed_login(private: &Path) -> Result<()> {
    let origin = std::fs::read(private.join(ORIGIN)).ok();
    let Some(origin) = origin.and_then(|json| serde_json::from_slice::<Origin>(&json).ok()) else {
        return Ok(());
    };
    let refreshed = Login::read(&private.join(HOME).join("auth.json"));
    let Some(refreshed) = refreshed.filter(|login| login.digest != origin.digest) else {
        return Ok(());
    };
    // A missing file is a logout; a symlink is written through.
    let Some(target) = files::optional(origin.file.canonicalize())? else { return Ok(()) };
    let directory = std::fs::File::open(target.parent().unwrap_or(&target))?;
    let _lock = files::lock_within(directory, Duration::from_secs(10))?;
    let Some(current) = Login::read(&target) else { return Ok(()) };

    // The digests of one login and of the refreshes that reviews made from it.
    let lineage_file = files::cache_dir().map(|cache| {
        cache.join(format!(
            "codex-refreshes-{}",
            text::digest(target.as_os_str().as_encoded_bytes())
        ))
    });
    let stored = lineage_file
        .as_ref()
        .and_then(|file| std::fs::read_to_string(file).ok())
        .unwrap_or_default();
    let mut lineage: Vec<&str> = stored.lines().collect();
    if !lineage.contains(&current.digest.as_str()) {
        lineage = vec![&current.digest];
    }
    let is_newest = current.digest == origin.digest || refreshed.is_newer_than(&current);
    // The reviewer's commands could write that file too, and a refresh keeps its account.
    if !refreshed.is_like(&current) {
        return Ok(());
    }
    if !lineage.contains(&origin.digest.as_str()) || !is_newest {
        return Ok(());
    }
    lineage.push(&refreshed.digest);
    if let Some(file) = &lineage_file {
        // Without the list, a parallel review takes this refresh for a login and leaves it be.
        let _ = file.parent().map(files::create_private_dir);
        let _ = files::replace(
            file,
            lineage[lineage.len().saturating_sub(LINEAGE)..].join("\n").as_bytes(),
        );
    }
    files::replace_secret(&target, &refreshed.content)?;
    Ok(std::fs::File::open(&target)?.set_modified(refreshed.written)?)
}

struct Login {
    content: Vec<u8>,
    digest: String,
    fields: Option<Map<String, Value>>,
    written: SystemTime,
}

impl Login {
    /// `None` for anything but a regular file.
    fn read(path: &Path) -> Option<Self> {
        let written =
            path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?.modified().ok()?;
        let content = std::fs::read(path).ok()?;
        Some(Self {
            digest: text::digest(&content),
            fields: serde_json::from_slice(&content).ok(),
            content,
            written,
        })
    }

    /// Whole, and of the same account.
    fn is_like(&self, other: &Self) -> bool {
        let account = |fields: &Map<String, Value>| {
            fields.get("tokens").map(|tokens| tokens["account_id"].clone())
        };
        match (&self.fields, &other.fields) {
            (Some(ours), Some(theirs)) => !ours.is_empty() && account(ours) == account(theirs),
            (_, theirs) => theirs.is_none() && !self.content.is_empty(),
        }
    }

    fn last_refresh(&self) -> Option<jiff::Timestamp> {
        self.fields.as_ref()?.get("last_refresh")?.as_str()?.parse().ok()
    }

    fn is_newer_than(&self, other: &Self) -> bool {
        match self.last_refresh().zip(other.last_refresh()) {
            Some((ours, theirs)) if ours != theirs => ours > theirs,
            _ => self.written > other.written,
        }
    }
}
