//! The versions of git that rubber-duck needs, and the check of the installed one.

use std::path::Path;
use std::sync::OnceLock;

use super::Git;
use crate::base::error::Result;
use crate::base::text;

/// The oldest git with which `review` and `gate` are tested. Ubuntu 22.04 ships it.
pub const OLDEST: &str = "2.34";
/// The oldest git that has both `patch-id --verbatim` and `merge-tree --write-tree`.
pub const OLDEST_FOR_MERGES: &str = "2.39";
pub const UPDATE: &str = "install git 2.39 or later: apt install git, or brew install git";
pub const NO_CARRY: &str =
    "an earlier review may still apply on the new base, but reusing it needs git 2.39";

/// Whether the installed git can merge without a work tree. That is needed to carry a review, to
/// review only the user's own part of a merge, and for a double-check.
pub fn can_merge() -> Result<bool> {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    if let Some(answer) = ANSWER.get() {
        return Ok(*answer);
    }
    let printed = Git::at(Path::new("/"), &["version"]).text()?;
    let version = printed.trim_start_matches("git version ");
    Ok(*ANSWER.get_or_init(|| !text::is_version_before(version, OLDEST_FOR_MERGES)))
}
