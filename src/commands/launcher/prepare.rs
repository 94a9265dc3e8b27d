//! `prepare`: a prompt path that no other caller can have been given.

use std::path::PathBuf;

use crate::base::error::{Result, refuse};
use crate::run::scratch;

/// Leaves room for `.md` in a file name.
const LONGEST_NAME: usize = 200;

pub fn is_section_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !name.contains("..")
        && name.len() <= LONGEST_NAME
}

pub fn prepare(section: &str) -> Result<PathBuf> {
    if !is_section_name(section) {
        return Err(refuse(
            format!("prepare needs one section name, and {section:?} is none"),
            "start with a letter or digit, and use only letters, digits, `.`, `_` and `-`",
        ));
    }
    Ok(scratch::mint_prompt_dir()?.join(format!("{section}.md")))
}
