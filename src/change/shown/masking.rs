//! Hides the secrets in a patch.
//!
//! A patch alone does not reveal what is secret in it: a hunk in the middle of a private key has no
//! `BEGIN` line. So we mask each version of the file in full, and then replace the patch's lines
//! with the masked lines of the same numbers. It is still the patch of the real files, so a line in
//! which only a secret has changed still appears as changed.

use std::borrow::Cow;
use std::collections::HashMap;

use super::patch::{self, PatchLine};
use crate::base::binary::legible_text;
use crate::base::secrets::MASK;
use crate::base::secrets::mask::Mask;
use crate::change::FileChange;

/// The note that a reviewer gets with a patch in which something is hidden.
pub const REMARK: &str = "secrets in it are shown as [hidden]; the file has the real ones";

/// The masked lines of one version of a file, by their numbers. Lines with no secret are not here.
#[derive(Clone, Default)]
pub struct HiddenLines(HashMap<u32, String>);

impl HiddenLines {
    /// Masks `content`, which is the old or the new version of the changed file.
    pub fn of(mask: &Mask, change: &FileChange, content: &[u8]) -> Self {
        let text = legible_text(content);
        let Cow::Owned(masked) = masked(mask, change, &text) else { return Self::default() };
        // If masking ever lost a line, that line must come out empty and not unmasked.
        let masked = masked.split('\n').chain(std::iter::repeat(""));
        let lines = (1..).zip(text.split('\n').zip(masked));
        let hidden = lines.filter(|(_, (real, masked))| real != masked);
        Self(hidden.map(|(number, (_, masked))| (number, masked.to_owned())).collect())
    }

    fn get(&self, number: u32) -> Option<&str> {
        self.0.get(&number).map(String::as_str)
    }
}

/// Masks one version of the file, under both its old and its new name.
pub fn masked<'t>(mask: &Mask, change: &FileChange, text: &'t str) -> Cow<'t, str> {
    mask.file_with_names([&change.path].into_iter().chain(&change.renamed_from), text)
}

/// The patch with the masked lines of the old and the new file put in. `None` if that changes
/// nothing.
pub fn masked_patch(patch: &[u8], [in_old, in_new]: &[HiddenLines; 2]) -> Option<Vec<u8>> {
    if in_old.0.is_empty() && in_new.0.is_empty() {
        return None;
    }
    let mut masked = Vec::with_capacity(patch.len());
    for line in patch::lines(patch) {
        match line {
            PatchLine::Header(line) | PatchLine::Unterminated(line) => masked.extend(line),
            PatchLine::Hunk(line) => masked.extend(without_heading(line)),
            PatchLine::Content { marker, content, old, new } => {
                let old = in_old.get(old).filter(|_| marker != b'+');
                let new = in_new.get(new).filter(|_| marker != b'-');
                let hidden = match (old, new) {
                    // This line is unchanged, but each version may reveal a part of it that the
                    // other hides.
                    (Some(old), Some(new)) if old != new => Some(MASK),
                    _ => old.or(new),
                };
                masked.push(marker);
                masked.extend(hidden.map_or(content, str::as_bytes));
                if hidden.is_some_and(|line| !line.ends_with('\r')) && content.ends_with(b"\r") {
                    masked.push(b'\r');
                }
            }
        }
        masked.push(b'\n');
    }
    (masked != patch).then_some(masked)
}

/// Cuts a hunk's header down to `@@ -1,2 +3,4 @@`. After that git quotes the start of an earlier
/// line, which could be a secret.
fn without_heading(line: &[u8]) -> &[u8] {
    memchr::memmem::find(line, b" @@").map_or(line, |at| &line[..at + " @@".len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hidden(lines: &[(u32, &str)]) -> HiddenLines {
        HiddenLines(lines.iter().map(|(number, line)| (*number, (*line).to_owned())).collect())
    }

    #[test]
    fn each_line_comes_from_its_own_version_and_an_unchanged_one_from_either() {
        let patch = "--- a/x\n@@ -7,4 +8,4 @@ KEY=start\n a\n-b\r\n+c\n d\n e\n\\ No newline\n";
        let sides = [
            hidden(&[(7, "A"), (8, "B"), (10, "E1")]),
            hidden(&[(1, "KEY="), (10, "D"), (11, "E2")]),
        ];
        assert_eq!(
            String::from_utf8(masked_patch(patch.as_bytes(), &sides).unwrap()).unwrap(),
            "--- a/x\n@@ -7,4 +8,4 @@\n A\n-B\r\n+c\n D\n [hidden]\n\\ No newline\n"
        );
        assert_eq!(masked_patch(b"@@ -20 +20 @@\n-a\n+b\n", &sides), None);
    }
}
