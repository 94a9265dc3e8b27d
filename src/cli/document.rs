//! A text that the user hands to a reviewer: the intent of a change, a plan, or a file beside a question.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::base::error::{Result, misuse};
use crate::sys::{files, own_secrets};

pub struct Document {
    /// Its real, absolute path. A pipe has none.
    pub file: Option<PathBuf>,
    /// With its secrets masked, since the ledger or git may keep it.
    pub text: String,
}

impl Document {
    /// Reads the file, or with `-` standard input. `what` names it in errors, as in "context file".
    pub fn read(path: &Path, what: &str) -> Result<Self> {
        let name = format!("{what} {}", path.display());
        let (file, text) = match path.to_str() {
            Some("-" | "/dev/stdin") => (None, files::read_text_from(std::io::stdin(), &name)?),
            // A shell's `<(command)`.
            _ if path.starts_with("/dev/fd") => {
                (None, files::read_text_from(File::open(path)?, &name)?)
            }
            _ => {
                let text = files::read_text(path, what)?;
                (Some(fs_err::canonicalize(path)?), text)
            }
        };
        if text.trim().is_empty() {
            return Err(misuse(format!("{name} is empty; write into it first, or leave it out")));
        }
        Ok(Self { file, text: own_secrets::masked_as_file(path, &text) })
    }
}
