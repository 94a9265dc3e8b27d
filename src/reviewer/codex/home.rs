//! Where codex keeps its state during a call: in the user's `CODEX_HOME`, or in a temporary one.
//!
//! With rubber-duck's tools codex starts no command, so the user's `CODEX_HOME` serves, and
//! Landlock leaves it writable. But where codex has its shell and its sandbox cannot start, the
//! model's commands can write wherever codex can. They could edit `config.toml`, for example. So
//! such a call gets a temporary `CODEX_HOME`.
//!
//! The login cannot simply be copied there. A refresh token can be spent once, so two calls with a
//! copy each would spoil each other's login, and a refresh that is lost would log the user out. So
//! the login is lent:
//!
//! 1. [`lend_login`] makes one copy of `auth.json` in `rubber-duck-logins/DIGEST/shared/`, where
//!    `DIGEST` identifies the user's login. All calls that start from that login link to the copy,
//!    and to codex's own lock files beside it.
//! 2. Each call registers in `rubber-duck-logins/DIGEST/borrowers/`.
//! 3. When a call ends, [`take_login_back`] writes a refreshed login back to the user's file. The
//!    last borrower removes the copy.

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

/// The temporary `CODEX_HOME`, in a call's private directory.
const TEMPORARY_HOME: &str = "codex-home";
/// The folder of transcripts. In a temporary `CODEX_HOME` it starts empty, since codex indexes
/// every session that it finds in a new one.
const SESSIONS: &str = "sessions";
const LOGIN: &str = "auth.json";
/// The files with which codex locks its login.
const LOCKS: [&str; 2] = ["auth.lock", "auth.json.lock"];
const BORROWERS: &str = "borrowers";
/// The file in a call's private directory that stores its [`Loan`].
const LOAN_FILE: &str = "codex-login.json";

/// The paths that codex must be able to write: the user's `CODEX_HOME`, and any paths outside it to
/// which its database, logs, login or transcripts have been moved.
pub fn state_paths() -> Result<Vec<PathBuf>> {
    let real = PROFILE.home_dir().context("neither CODEX_HOME nor HOME is set")?;
    // Landlock can only allow a path that exists. If this fails, codex will say why.
    let _ = files::create_private_dir(&real);
    let settings = config::Config::load().effective();
    let moved =
        ["sqlite_home", "log_dir"].into_iter().filter_map(|key| config::word(&settings, &[key]));
    let user_home = std::env::home_dir().unwrap_or_default();
    let mut paths = Vec::from_iter(moved.map(|path| match path.strip_prefix("~/") {
        Some(rest) => user_home.join(rest),
        None => real.join(path),
    }));
    paths.extend(std::env::var_os("CODEX_SQLITE_HOME").map(PathBuf::from));
    // Either may be a symlink. A refreshed login that cannot be saved would log the user out.
    paths.extend(["auth.json", SESSIONS].map(|name| real.join(name)));
    paths.push(real);
    Ok(paths)
}

/// Gives codex a temporary `CODEX_HOME` with the user's settings and login. A login in the keyring
/// works only with the real one, so codex then keeps that, and `unenforced` says so.
pub fn use_temporary_home(call: &Call<'_>, invocation: &mut Invocation) -> Result<()> {
    let real = PROFILE.home_dir().context("neither CODEX_HOME nor HOME is set")?;
    if call.constraints.account.uses_keyring {
        invocation.unenforced.push("the keyring login is tied to the real CODEX_HOME, so the reviewer ran with that one and could write to it".into());
        files::create_private_dir(&real)?;
        invocation.writable.push(real);
        return Ok(());
    }

    let home = call.private.join(TEMPORARY_HOME);
    files::create_private_dir(&home.join(SESSIONS))?;
    for name in ["config.toml", ".env"] {
        if let Some(content) = files::optional(fs_err::read(real.join(name)))? {
            files::write_private(&home.join(name), content)?;
        }
    }
    invocation.writable.extend(lend_login(&real, call.private)?);
    // A relative path in `config.toml` starts at that file's directory. So link whatever a string
    // in the file may refer to.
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

/// Every string in the value and in its tables, at any depth. Arrays are not searched.
fn strings(value: &toml::Value) -> Vec<&str> {
    match value {
        toml::Value::String(text) => vec![text],
        toml::Value::Table(table) => table.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// Copies the transcripts from a temporary `CODEX_HOME` to the user's, where they are read after
/// the call. A review whose transcript is lost gives no pass.
pub fn keep_transcripts(private: &Path) {
    let (home, Some(real)) = (private.join(TEMPORARY_HOME), PROFILE.home_dir()) else { return };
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

/// Where a call's login came from. It is stored in a file, so that another process can end the loan
/// if the monitor is killed.
#[derive(Serialize, Deserialize)]
struct Loan {
    /// The user's `auth.json`.
    file: PathBuf,
    /// The digest of that file when the loan began.
    digest: String,
}

impl Loan {
    /// The user's `CODEX_HOME`.
    fn home(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// The folder of all loans of this login.
    fn folder(&self) -> PathBuf {
        self.home().join(LOANS).join(&self.digest)
    }

    /// The only part of that folder which codex, and so the model's commands, can write.
    fn shared(&self) -> PathBuf {
        self.folder().join("shared")
    }

    /// The symlink that registers a call as a borrower. It points to the call's private directory,
    /// so it dangles once that is gone.
    fn borrower(&self, private: &Path) -> Result<PathBuf> {
        let real = fs_err::canonicalize(private)?;
        Ok(self.folder().join(BORROWERS).join(text::digest(real.as_os_str().as_encoded_bytes())))
    }

    /// The file with the digest of the refreshed login that was last written back to the user's
    /// file.
    fn returned(&self) -> PathBuf {
        self.folder().join("returned")
    }
}

/// Keeps other rubber-duck processes from starting or ending a loan until the result is dropped.
fn lock(real_home: &Path) -> Result<File> {
    Ok(files::lock_within(File::open(real_home)?, Duration::from_secs(10))?)
}

/// Links the temporary `CODEX_HOME` to the shared copy of the login. Returns the directory that
/// must be writable, or `None` if the user has no `auth.json`.
fn lend_login(real_home: &Path, private: &Path) -> Result<Option<PathBuf>> {
    let file = real_home.join(LOGIN);
    if !file.exists() {
        return Ok(None);
    }
    let _lock = lock(real_home)?;
    let users = Login::new(fs_err::read(&file)?, SystemTime::now());
    let loan = Loan { file, digest: users.digest.clone() };
    files::write_private(&private.join(LOAN_FILE), serde_json::to_vec(&loan)?)?;
    let shared = loan.shared();
    files::create_private_dir(&shared)?;
    files::create_private_dir(&loan.folder().join(BORROWERS))?;
    symlink(private, loan.borrower(private)?)?;
    // A valid copy that is already there stays, since another call may have refreshed it.
    if !Login::read(&shared.join(LOGIN)).is_some_and(|copy| copy.is_same_account(&users)) {
        files::replace(&shared.join(LOGIN), &users.content)?;
    }
    for name in LOCKS.into_iter().chain([LOGIN]) {
        symlink(shared.join(name), private.join(TEMPORARY_HOME).join(name))?;
    }
    Ok(Some(shared))
}

/// Ends a call's loan, if it has one, and removes each copy that has no borrower left.
pub fn take_login_back(private: &Path) -> Result<()> {
    let stored = std::fs::read(private.join(LOAN_FILE)).ok();
    let loan = stored.and_then(|json| serde_json::from_slice::<Loan>(&json).ok());
    let Some(loan) = loan.filter(|loan| loan.home().exists()) else { return Ok(()) };
    let _lock = lock(loan.home())?;
    // If this fails, the copy stays, and the next call starts from the refreshed login in it.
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

/// Writes a refreshed login back to the user's file, unless the user has logged in or out
/// meanwhile.
fn save_refresh(loan: &Loan, private: &Path) -> Result<()> {
    // If codex has replaced the symlink by a file, that file has the refreshed login.
    let own = Login::read(&private.join(TEMPORARY_HOME).join(LOGIN));
    let Some(refreshed) = own.or_else(|| Login::read(&loan.shared().join(LOGIN))) else {
        return Ok(());
    };
    // A missing file means that the user has logged out. If it is a symlink, we write its target.
    let Some(target) = files::optional(loan.file.canonicalize())? else { return Ok(()) };
    let Some(current) = Login::read(&target) else { return Ok(()) };
    let returned = std::fs::read_to_string(loan.returned()).unwrap_or_default();
    let is_untouched = current.digest == loan.digest || current.digest == returned;
    let is_new = refreshed.digest != loan.digest && refreshed.digest != current.digest;
    // The model's commands could have written the copy too. A real refresh keeps the account.
    if !is_untouched || !is_new || !refreshed.is_same_account(&current) {
        return Ok(());
    }
    files::replace_secret(&target, &refreshed.content)?;
    // If this note is lost, a later refresh mistakes the file for a new login and leaves it alone.
    let _ = files::replace(&loan.returned(), refreshed.digest.as_bytes());
    Ok(File::open(&target)?.set_modified(refreshed.written)?)
}

/// The contents of an `auth.json`.
struct Login {
    content: Vec<u8>,
    digest: String,
    /// `None` if the file is not a JSON object.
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

    /// Whether this login is complete and of the same account as `other`. If neither is JSON, it is
    /// enough that this one is not empty.
    fn is_same_account(&self, other: &Self) -> bool {
        let account = |fields: &Map<String, Value>| {
            fields.get("tokens").map(|tokens| tokens["account_id"].clone())
        };
        match (&self.fields, &other.fields) {
            (Some(ours), Some(theirs)) => !ours.is_empty() && account(ours) == account(theirs),
            (_, theirs) => theirs.is_none() && !self.content.is_empty(),
        }
    }
}
