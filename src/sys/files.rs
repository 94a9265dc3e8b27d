//! Reading, writing and locking files.
//!
//! A file that we read may be anything, so reads have a size limit and do not hang on a FIFO. A
//! file that we replace is written under another name and then renamed, so a crash leaves either
//! the old or the new version.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use etcetera::BaseStrategy;
use nix::libc;

use crate::base::error::{Context, Failure, Result, refuse};
use crate::base::{limits, text};

/// Opens a regular file. A FIFO in its place is an error instead of a hang.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(file)
}

/// Reads and decodes a text file that a person has saved. `what` describes it in errors, as in
/// "prompt file".
pub fn read_text(path: &Path, what: &str) -> Result<String> {
    let name = format!("{what} {}", path.display());
    let file = open_regular(path).map_err(|error| unreadable(&name, &error))?;
    read_text_from(file, &name)
}

/// As `read_text`, from any reader. `name` is what errors call it.
pub fn read_text_from(source: impl Read, name: &str) -> Result<String> {
    let mut bytes = Vec::new();
    source
        .take(limits::TEXT_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(name, &error))?;
    if bytes.len() as u64 > limits::TEXT_FILE_BYTES {
        let limit = limits::TEXT_FILE_BYTES >> 20;
        return Err(refuse(format!("{name} is too large: the limit is {limit} MiB"), "shorten it"));
    }
    text::decode(&bytes).map_err(|error| refuse(format!("{name} {error}"), "save it as UTF-8"))
}

/// Turns the error for a missing file into `None`, and keeps any other error.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Replaces `path` atomically and durably, with a file that only its owner can read.
pub fn replace(path: &Path, content: &[u8]) -> Result<()> {
    replace_through(tempfile::Builder::new().prefix(".new-"), path, content)
}

/// As `replace`, for a file that contains a secret. The temporary file always has the same name, so
/// the next attempt removes a copy that a killed process left behind. The caller must therefore
/// hold a lock on the directory.
pub fn replace_secret(path: &Path, content: &[u8]) -> Result<()> {
    const TEMPORARY: &str = ".rubber-duck-new";
    optional(fs_err::remove_file(path.with_file_name(TEMPORARY)))?;
    replace_through(tempfile::Builder::new().prefix(TEMPORARY).rand_bytes(0), path, content)
}

fn replace_through(temporary: &tempfile::Builder, path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let directory = path.parent().unwrap_or(Path::new("."));
        let mut file = temporary.tempfile_in(directory)?;
        file.write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Creates a file that only its owner can read. It fails if the file exists.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .and_then(|mut file| file.write_all(content.as_ref()))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub fn create_private_dir(path: &Path) -> Result<()> {
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// The first symlink among the steps from `top` down to `path`, which may be `path` itself.
pub fn link_on_way<'p>(top: &Path, path: &'p Path) -> Option<&'p Path> {
    let steps = Vec::from_iter(path.ancestors().take_while(|above| *above != top));
    steps.into_iter().rev().find(|step| step.is_symlink())
}

/// Removes the symlink that `link_on_way` finds, so that a file which is then created at `path`
/// really lies below `top`.
pub fn remove_link_on_way(top: &Path, path: &Path) -> io::Result<()> {
    link_on_way(top, path).map_or(Ok(()), fs_err::remove_file)
}

/// Removes a tree, read-only directories included, and never follows a symlink.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if optional(std::fs::remove_dir_all(path)).is_ok() {
        return Ok(());
    }
    // Nothing can be removed from a read-only directory, so make each one writable and try again.
    let mut directories = vec![path.to_owned()];
    while let Some(directory) = directories.pop() {
        if directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            let _ = std::fs::set_permissions(&directory, Permissions::from_mode(0o700));
            let entries = std::fs::read_dir(&directory).into_iter().flatten().flatten();
            directories.extend(entries.map(|entry| entry.path()));
        }
    }
    optional(std::fs::remove_dir_all(path)).map(drop)
}

/// Opens or creates a lock file, without locking it. A held lock shows that its holder is alive,
/// since the kernel releases it however the process dies.
pub fn open_lock(path: &Path) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(path).with_context(|| format!("cannot open {}", path.display()))
}

/// Whether the file at `path` is locked exclusively.
pub fn is_locked(path: &Path) -> bool {
    open_regular(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Waits, without polling, until nobody holds the lock on `path`. Returns false on a timeout.
pub fn wait_unlocked(path: &Path, timeout: Duration) -> bool {
    let Ok(file) = open_regular(path) else { return true };
    within(timeout, move || file.lock_shared()).is_some()
}

/// Takes the exclusive lock on an open file, waiting a bounded time for its holder.
pub fn lock_within(file: File, timeout: Duration) -> io::Result<File> {
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => within(timeout, move || file.lock().map(|()| file))
            .unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into())),
    }
}

/// Runs `blocking` on a thread, and abandons that thread at the timeout. This is needed because
/// `flock` has no timeout of its own.
fn within<T: Send + 'static>(
    timeout: Duration,
    blocking: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(blocking()).is_ok()).ok()?;
    receiver.recv_timeout(timeout).ok()
}

/// The directory in the environment `variable`, or else `fallback` under the user's home directory.
pub fn home_or(variable: &str, fallback: &str) -> Option<PathBuf> {
    match std::env::var_os(variable).filter(|value| !value.is_empty()) {
        Some(path) => std::path::absolute(path).ok(),
        None => std::env::home_dir().map(|home| home.join(fallback)),
    }
}

pub fn cache_dir() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("rubber-duck"))
}

pub fn config_dir() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("rubber-duck"))
}

/// The failure for a file that the user has named and that cannot be read.
pub fn unreadable(name: &str, error: &io::Error) -> Failure {
    refuse(
        format!("cannot read {name}: {error}"),
        "check that it is there, and is a file that you may read",
    )
}

/// The hint for a copy of the reviewed files that could not be written.
pub const NO_ROOM_HINT: &str = "if the disk is full, set TMPDIR to a directory with more room";

pub fn temporary_directory() -> Result<tempfile::TempDir> {
    let made = tempfile::tempdir().context("cannot create a temporary directory");
    made.map_err(|failure| {
        failure.with_hint("export TMPDIR=<a directory with room, that you may write to>")
    })
}

/// The outcome of installing one thing, such as a hook or a skill.
pub struct Installed {
    /// The file or the config key that holds it, for printing.
    pub place: String,
    /// False if exactly the same was there already.
    pub is_new: bool,
}

/// Installs a file, and creates its directory. It writes nothing if the file already has this
/// content and mode.
pub fn put(path: &Path, content: &str, mode: u32) -> Result<Installed> {
    let has_mode = path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o777 == mode);
    let is_new = !has_mode || fs_err::read(path)? != content.as_bytes();
    if is_new {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        replace(path, content.as_bytes())?;
        fs_err::set_permissions(path, std::fs::Permissions::from_mode(mode))?;
    }
    Ok(Installed { place: path.display().to_string(), is_new })
}
