//! The patch between two texts, for where git cannot make one, as for a UTF-16 file.

use encoding_rs::{Encoding, UTF_8};
use similar::TextDiff;

use crate::base::error::Result;
use crate::change::shown::patch::{self, CONTEXT_LINES, DIFF_DEADLINE};
use crate::change::{FileDiff, skip};

/// One version of a file.
pub struct Side {
    /// As UTF-8 if it could be decoded, else as it is.
    pub text: Vec<u8>,
    decoded_from: Option<&'static str>,
}

impl Side {
    /// Bytes that can be read as they are stay so, since a shell runs them whatever their mark says.
    pub fn new(bytes: Vec<u8>) -> Self {
        if let Some((encoding, mark)) = Encoding::for_bom(&bytes)
            && encoding != UTF_8
            && let Some(text) =
                encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..])
            && !skip::is_legible(&bytes[mark..])
            && !text.contains('\0')
        {
            return Self { text: text.into_owned().into(), decoded_from: Some(encoding.name()) };
        }
        Self { text: bytes, decoded_from: None }
    }
}

/// Whether git's patch holds a line that starts with the byte order mark of UTF-16.
pub fn shows_a_mark(file: &FileDiff) -> bool {
    std::str::from_utf8(&file.patch).is_err()
        && file.hunk_lines().any(|line| matches!(line.get(1..3), Some(b"\xff\xfe" | b"\xfe\xff")))
}

/// What a reviewer is told, if a side was decoded.
pub fn remark(old: Option<&Side>, new: Option<&Side>) -> Option<String> {
    let name = [old, new].into_iter().flatten().find_map(|side| side.decoded_from)?;
    match (old, new) {
        (Some(old), Some(new)) if old.decoded_from != new.decoded_from => {
            let [old, new] = [old, new].map(|side| side.decoded_from.unwrap_or("8-bit text"));
            Some(format!("decoded; the change converts it from {old} to {new}"))
        }
        _ => Some(format!("decoded from {name}")),
    }
}

/// The header of git's patch, and the hunks between the two texts.
pub fn patch(file: &FileDiff, old: &[u8], new: &[u8]) -> Result<Vec<u8>> {
    let mut patch = patch::header(file);
    // Only LF ends a line, as in git.
    let [old, new] =
        [old, new].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let diff = TextDiff::configure()
        .timeout(DIFF_DEADLINE)
        .newline_terminated(true)
        .diff_slices(&old, &new);
    diff.unified_diff().context_radius(CONTEXT_LINES).to_writer(&mut patch)?;
    Ok(patch)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::change::shown::patch::{PatchLine, lines};

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn the_patch_of_utf_16_holds_the_lines_of_both_texts(
            old in "a([aé@+\\\\-]{0,3}\r?\n){0,4}",
            new in "b([aé@+\\\\-]{0,3}\r?\n){0,4}",
        ) {
            let [old_side, new_side] = [&old, &new].map(|text| {
                Side::new(format!("\u{feff}{text}\n").encode_utf16().flat_map(u16::to_le_bytes).collect())
            });
            let made = patch(&FileDiff::sample("a", ""), &old_side.text, &new_side.text).unwrap();
            for (text, other_marker) in [(old, b'+'), (new, b'-')] {
                let mut shown = Vec::new();
                for line in lines(&made) {
                    if let PatchLine::Content { marker, content, .. } = line && marker != other_marker {
                        shown.extend([content, b"\n"].concat());
                    }
                }
                prop_assert_eq!(String::from_utf8(shown).unwrap(), text + "\n");
            }
        }
    }
}
