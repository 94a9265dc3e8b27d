//! Where codex keeps its state under Landlock. With our tools it starts no command, so its real home serves.
//! An unsandboxed codex gets a temporary one, since its commands can write wherever it can.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{PROFILE, config, login};
use crate::base::error::{Context, Result};
use crate::reviewer::call::Call;
use crate::reviewer::program::Invocation;
use crate::sys::files;

pub const NAME: &str = "codex-home";
/// It starts empty, since a new home has codex index every session in it.
const SESSIONS: &str = "sessions";

/// The real home, and the places outside it in which codex keeps a part of its state.
pub fn own_state() -> Result<Vec<PathBuf>> {
    let real = PROFILE.home_dir().context("neither CODEX_HOME nor HOME is set")?;
    // Landlock opens only what exists. If this fails, codex says why.
    let _ = files::create_private_dir(&real);
    let settings = config::Config::load().effective();
    let moved =
        ["sqlite_home", "log_dir"].into_iter().filter_map(|key| config::word(&settings, &[key]));
    let user_home = std::env::home_dir().unwrap_or_default();
    let mut places = Vec::from_iter(moved.map(|place| match place.strip_prefix("~/") {
        Some(rest) => user_home.join(rest),
        None => real.join(place),
    }));
    places.extend(std::env::var_os("CODEX_SQLITE_HOME").map(PathBuf::from));
    // Either may be a link. A refreshed login that cannot be saved would log the user out.
    places.extend(["auth.json", SESSIONS].map(|name| real.join(name)));
    places.push(real);
    Ok(places)
}

pub fn prepare(call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let real = PROFILE.home_dir().context("neither CODEX_HOME nor HOME is set")?;
    if call.terms.account.uses_keyring {
        invocation.unenforced.push("the keyring login is tied to the real CODEX_HOME, so the reviewer ran with that one and could write to it".into());
        files::create_private_dir(&real)?;
        invocation.writable.push(real);
        return Ok(());
    }

    let home = call.private.join(NAME);
    files::create_private_dir(&home.join(SESSIONS))?;
    for name in ["config.toml", ".env"] {
        if let Some(content) = files::optional(fs_err::read(real.join(name)))? {
            files::write_private(&home.join(name), content)?;
        }
    }
    invocation.writable.extend(login::lend(&real, call.private)?);
    // Relative paths in the config are taken from its own directory.
    for name in strings(&config::of_user().into())
        .iter()
        .filter_map(|text| text.trim_start_matches("./").split('/').next())
    {
        if !["", ".", "..", "~"].contains(&name) && real.join(name).exists() {
            let _ = std::os::unix::fs::symlink(real.join(name), home.join(name));
        }
    }
    invocation.command.env("CODEX_HOME", &home);
    invocation.writable.push(home);
    Ok(())
}

fn strings(value: &toml::Value) -> Vec<&str> {
    match value {
        toml::Value::String(text) => vec![text],
        toml::Value::Table(table) => table.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// Adds the session's transcript to the user's. A review whose transcript is lost gives no pass.
pub fn keep_transcripts(private: &Path) {
    let (home, Some(real)) = (private.join(NAME), PROFILE.home_dir()) else { return };
    let by_day =
        WalkDir::new(home.join(SESSIONS)).follow_root_links(false).min_depth(4).max_depth(4);
    for entry in by_day.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let Ok(relative) = entry.path().strip_prefix(&home) else { continue };
        let kept = real.join(relative);
        if kept.extension().is_some_and(|extension| extension == "jsonl")
            && let Ok(content) = std::fs::read(entry.path())
        {
            let _ = kept.parent().map(files::create_private_dir);
            let _ = files::write_private(&kept, content);
        }
    }
}
