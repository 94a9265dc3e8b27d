//! The versions of git that rubber-duck needs, and the check of the installed one.

use std::path::Path;
use std::sync::OnceLock;

use super::Git;
use crate::base::error::Result;

/// The oldest git with which `review` and `gate` are tested. Ubuntu 22.04 ships it.
pub const OLDEST: (u32, u32) = (2, 34);
/// The oldest git that has both `patch-id --verbatim` and `merge-tree --write-tree`.
pub const OLDEST_FOR_MERGES: (u32, u32) = (2, 39);
pub const UPDATE: &str = "install git 2.39 or later: apt install git, or brew install git";
pub const NO_CARRY: &str =
    "an earlier review may still apply on the new base, but reusing it needs git 2.39";

/// Whether `version`, such as `2.34.1`, is older than `wanted`. A version that cannot be parsed
/// counts as new.
pub fn is_before(version: &str, wanted: (u32, u32)) -> bool {
    let mut numbers = version.split('.').map_while(|part| part.parse::<u32>().ok());
    numbers.next().zip(numbers.next()).is_some_and(|version| version < wanted)
}

/// Whether the installed git can merge without a work tree. That is needed to carry a review, to
/// review only the user's own part of a merge, and for a double-check.
pub fn can_merge() -> Result<bool> {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    if let Some(answer) = ANSWER.get() {
        return Ok(*answer);
    }
    let printed = Git::at(Path::new("/"), &["version"]).text()?;
    let version = printed.trim_start_matches("git version ");
    Ok(*ANSWER.get_or_init(|| !is_before(version, OLDEST_FOR_MERGES)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn versions_compare_as_numbers_whatever_follows(
            version in (1..4_u32, 0..120_u32),
            rest in r"(\.[0-9]{1,2}(\.windows\.1|-rc0| \(Apple Git-154\))?)?",
        ) {
            let text = format!("{}.{}{rest}", version.0, version.1);
            prop_assert_eq!(is_before(&text, OLDEST_FOR_MERGES), version < OLDEST_FOR_MERGES);
        }
    }
}
