//! A file for what a reviewer prints, with the secrets masked.
//!
//! A reviewer's answer is read back from its capture, so this also masks whatever a model quotes.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;

use crate::base::text;
use crate::sys::own_secrets;

pub struct MaskedLog {
    file: fs_err::File,
    /// The start of a line. A secret may be torn between two reads, so only whole lines are masked.
    unfinished: Vec<u8>,
}

impl MaskedLog {
    pub fn create(path: &Path) -> io::Result<Self> {
        Ok(Self { file: fs_err::File::create(path)?, unfinished: Vec::new() })
    }

    pub fn append(&mut self, output: &[u8]) -> io::Result<()> {
        let (whole, rest) =
            output.split_at(memchr::memrchr(b'\n', output).map_or(0, |end| end + 1));
        if !whole.is_empty() {
            self.unfinished.extend_from_slice(whole);
            self.finish()?;
        }
        self.unfinished.extend_from_slice(rest);
        Ok(())
    }

    /// Also writes a last line that has no newline.
    pub fn finish(&mut self) -> io::Result<()> {
        let output = std::mem::take(&mut self.unfinished);
        let lines = String::from_utf8_lossy(&output);
        match own_secrets::mask().text(&lines) {
            Cow::Borrowed(_) => self.file.write_all(&output),
            Cow::Owned(masked) => {
                self.file.write_all(masked_events(&lines).unwrap_or(masked).as_bytes())
            }
        }
    }
}

/// If each line is JSON, the lines with their strings masked one by one, so that each stays an event.
fn masked_events(lines: &str) -> Option<String> {
    let masked = |line: &str| {
        let mut event: Value = serde_json::from_str(line).ok()?;
        text::map_strings(&mut event, &|words| own_secrets::mask().text(words).into_owned());
        Some(format!("{event}\n"))
    };
    lines.lines().map(masked).collect()
}
