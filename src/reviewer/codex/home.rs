//! Where codex keeps its state under Landlock. With our tools it starts no command, so its real home serves.
//! An unsandboxed codex gets a temporary one, since its commands can write wherever it can.
//!
//! Lending the user's login to temporary homes, and taking a refresh back.
//!
//! A refresh token can be spent once. So all calls that start from one login share one copy of it,
//! and codex's own locks on that copy; and a refresh that is lost would log the user out.

use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use walkdir::WalkDir;

use super::{LOANS, PROFILE, config};
use crate::base::error::{Context, Result};
use crate::base::text;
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
    if call.constraints.account.uses_keyring {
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
    invocation.writable.extend(lend_login(&real, call.private)?);
    // Relative paths in the config are taken from its own directory.
    for name in strings(&config::of_user().into())
        .iter()
        .filter_map(|text| text.trim_start_matches("./").split('/').next())
    {
        if !["", ".", "..", "~"].contains(&name) && real.join(name).exists() {
            let _ = symlink(real.join(name), home.join(name));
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

const LOGIN: &str = "auth.json";
const LOCKS: [&str; 2] = ["auth.lock", "auth.json.lock"];
const BORROWERS: &str = "borrowers";
/// In a call's private directory.
const ORIGIN: &str = "codex-login.json";

/// Where a call's login came from.
#[derive(Serialize, Deserialize)]
struct Loan {
    file: PathBuf,
    digest: String,
}

impl Loan {
    fn home(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    fn folder(&self) -> PathBuf {
        self.home().join(LOANS).join(&self.digest)
    }

    /// The only part of the folder that codex, and so its commands, can write.
    fn shared(&self) -> PathBuf {
        self.folder().join("shared")
    }

    /// A link to the call's private directory, which leads nowhere once that is gone.
    fn borrower(&self, private: &Path) -> Result<PathBuf> {
        let real = fs_err::canonicalize(private)?;
        Ok(self.folder().join(BORROWERS).join(text::digest(real.as_os_str().as_encoded_bytes())))
    }

    /// Holds the digest of the refresh that has last gone back to the user's file.
    fn returned(&self) -> PathBuf {
        self.folder().join("returned")
    }
}

fn lock(real_home: &Path) -> Result<File> {
    Ok(files::lock_within(File::open(real_home)?, Duration::from_secs(10))?)
}

/// Links the temporary home to the shared copy, and returns the directory that must be writable.
pub fn lend_login(real_home: &Path, private: &Path) -> Result<Option<PathBuf>> {
    let file = real_home.join(LOGIN);
    if !file.exists() {
        return Ok(None);
    }
    let _lock = lock(real_home)?;
    let users = Login::new(fs_err::read(&file)?, SystemTime::now());
    let loan = Loan { file, digest: users.digest.clone() };
    files::write_private(&private.join(ORIGIN), serde_json::to_vec(&loan)?)?;
    let shared = loan.shared();
    files::create_private_dir(&shared)?;
    files::create_private_dir(&loan.folder().join(BORROWERS))?;
    symlink(private, loan.borrower(private)?)?;
    if !Login::read(&shared.join(LOGIN)).is_some_and(|copy| copy.is_like(&users)) {
        files::replace(&shared.join(LOGIN), &users.content)?;
    }
    for name in LOCKS.into_iter().chain([LOGIN]) {
        symlink(shared.join(name), private.join(NAME).join(name))?;
    }
    Ok(Some(shared))
}

/// Ends a call's loan. The last to leave removes the copy.
pub fn take_login_back(private: &Path) -> Result<()> {
    let origin = std::fs::read(private.join(ORIGIN)).ok();
    let loan = origin.and_then(|json| serde_json::from_slice::<Loan>(&json).ok());
    let Some(loan) = loan.filter(|loan| loan.home().exists()) else { return Ok(()) };
    let _lock = lock(loan.home())?;
    // After a failure the copy stays, and the next call starts from its refresh.
    save_refresh(&loan, private)?;
    files::optional(fs_err::remove_file(loan.borrower(private)?))?;
    let loans = loan.home().join(LOANS);
    for folder in std::fs::read_dir(&loans).into_iter().flatten().flatten() {
        let mut borrowers = std::fs::read_dir(folder.path().join(BORROWERS)).into_iter().flatten();
        if !borrowers.any(|link| link.is_ok_and(|link| link.path().exists())) {
            files::remove_tree(&folder.path())?;
        }
    }
    let _ = std::fs::remove_dir(loans);
    Ok(())
}

fn save_refresh(loan: &Loan, private: &Path) -> Result<()> {
    // A codex that does not write through the link has put a file in its place.
    let own = Login::read(&private.join(NAME).join(LOGIN));
    let Some(refreshed) = own.or_else(|| Login::read(&loan.shared().join(LOGIN))) else {
        return Ok(());
    };
    // A missing file is a logout; a symlink is written through.
    let Some(target) = files::optional(loan.file.canonicalize())? else { return Ok(()) };
    let Some(current) = Login::read(&target) else { return Ok(()) };
    let returned = std::fs::read_to_string(loan.returned()).unwrap_or_default();
    let is_untouched = current.digest == loan.digest || current.digest == returned;
    let is_new = refreshed.digest != loan.digest && refreshed.digest != current.digest;
    // The reviewer's commands could write the copy too, and a refresh keeps its account.
    if !is_untouched || !is_new || !refreshed.is_like(&current) {
        return Ok(());
    }
    files::replace_secret(&target, &refreshed.content)?;
    // Without the note, a later refresh takes this one for a new login and leaves it be.
    let _ = files::replace(&loan.returned(), refreshed.digest.as_bytes());
    Ok(File::open(&target)?.set_modified(refreshed.written)?)
}

struct Login {
    content: Vec<u8>,
    digest: String,
    fields: Option<Map<String, Value>>,
    written: SystemTime,
}

impl Login {
    fn new(content: Vec<u8>, written: SystemTime) -> Self {
        let (digest, fields) = (text::digest(&content), serde_json::from_slice(&content).ok());
        Self { content, digest, fields, written }
    }

    /// `None` for anything but a regular file.
    fn read(path: &Path) -> Option<Self> {
        let written =
            path.symlink_metadata().ok().filter(std::fs::Metadata::is_file)?.modified().ok()?;
        Some(Self::new(std::fs::read(path).ok()?, written))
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
}
