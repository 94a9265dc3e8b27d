//! What an installed CLI supports, asked once per binary.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::domain::text;
use crate::sys::files;

/// A version manager's shim stays the same file while the CLI behind it changes.
const REMEMBERED_FOR: Duration = Duration::from_secs(24 * 3600);

/// Raised when an adapter asks something new, so that older answers are not taken for a "no".
const QUESTIONS: u32 = 2;

/// The flags and settings that a CLI knows. Where it would not say, all are assumed: a CLI
/// rejects a flag that it lacks, which is safer than leaving a protection out.
pub struct Capabilities(Option<BTreeSet<String>>);

impl Capabilities {
    /// What the program supports, from the cache or else from `ask`. `ask` gives `None` when the
    /// CLI did not answer, and an empty set when it made no sense.
    pub fn of(program: &Path, ask: impl FnOnce() -> Option<BTreeSet<String>>) -> Self {
        let file = cache_file(program);
        let known = file.as_deref().and_then(remembered).or_else(|| {
            let known = ask()?;
            if let (Some(file), Ok(json)) = (&file, serde_json::to_vec(&known)) {
                // Without a cache the next launch merely asks again.
                let _ = file.parent().map(files::create_private_dir);
                let _ = files::replace(file, &json);
            }
            Some(known)
        });
        Self(known.filter(|known| !known.is_empty()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|known| known.contains(name))
    }

    /// For what replaces a protection instead of adding one, and so must not be assumed.
    pub fn surely_has(&self, name: &str) -> bool {
        self.0.as_ref().is_some_and(|known| known.contains(name))
    }
}

/// The long flags in a CLI's help; none if it lacks `landmark`, which every version has.
pub fn flags_in_help(
    program: &Path,
    arguments: &[&str],
    landmark: &str,
) -> Option<BTreeSet<String>> {
    let output =
        super::program::probe(program, arguments).ok().filter(|output| output.status.success())?;
    let help = output.stdout_text();
    let words = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let flags: BTreeSet<String> =
        words.filter(|word| word.starts_with("--")).map(str::to_owned).collect();
    Some(if flags.contains(landmark) { flags } else { BTreeSet::new() })
}

/// Drops what is cached about the program, so that the next launch asks again.
pub fn forget(program: &Path) {
    let _ = cache_file(program).map(std::fs::remove_file);
}

fn remembered(file: &Path) -> Option<BTreeSet<String>> {
    let age = file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
    if age >= REMEMBERED_FOR {
        return None;
    }
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}

fn cache_file(program: &Path) -> Option<PathBuf> {
    let found = program.metadata().ok()?;
    let identity = (
        env!("CARGO_PKG_VERSION"),
        QUESTIONS,
        program,
        found.ino(),
        found.len(),
        found.ctime(),
        found.ctime_nsec(),
    );
    Some(files::cache_dir()?.join("capabilities").join(text::digest(format!("{identity:?}"))))
}
