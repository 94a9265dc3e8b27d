//! Lines out of chunks, holding no more than the longest line.

use crate::base::limits;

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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn lines_do_not_depend_on_where_the_chunks_end(text in "[aé🦆\r\n]{0,20}", size in 1..8_usize) {
            let (mut lines, mut found) = (Lines::default(), Vec::new());
            for chunk in text.as_bytes().chunks(size) {
                lines.push(chunk, |line| found.push(line.to_owned())).unwrap();
            }
            lines.finish(|line| found.push(line.to_owned()));
            prop_assert_eq!(found, Vec::from_iter(text.split('\n').filter(|line| !line.is_empty())));
        }
    }
}
