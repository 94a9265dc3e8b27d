//! Lines out of chunks, holding no more than the longest line.

use crate::domain::limits;

#[derive(Debug, thiserror::Error)]
#[error("a line of the stream is over the limit of {} MiB", limits::LINE_BYTES >> 20)]
pub struct LineTooLong;

#[derive(Default)]
pub struct Lines {
    partial: Vec<u8>,
}

impl Lines {
    pub fn push(
        &mut self,
        mut chunk: &[u8],
        mut each: impl FnMut(&str),
    ) -> Result<(), LineTooLong> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            self.hold(&chunk[..end])?;
            self.finish(&mut each);
            chunk = &chunk[end + 1..];
        }
        self.hold(chunk)
    }

    /// Delivers a last line that has no newline.
    pub fn finish(&mut self, mut each: impl FnMut(&str)) {
        if !self.partial.is_empty() {
            each(&String::from_utf8_lossy(&self.partial));
            self.partial.clear();
        }
    }

    fn hold(&mut self, bytes: &[u8]) -> Result<(), LineTooLong> {
        if self.partial.len() + bytes.len() > limits::LINE_BYTES {
            return Err(LineTooLong);
        }
        self.partial.extend_from_slice(bytes);
        Ok(())
    }
}
