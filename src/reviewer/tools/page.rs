//! Splits a tool's result into pages.
//!
//! An agent may cut a long result before its model sees it. So we keep each result small enough to
//! arrive in full, and end it with a line that tells the model how to get the next page.

use crate::base::text;

/// Every agent passes a result of this size on to its model in full.
pub const PAGE_BYTES: usize = 16_000;
/// opencode cuts a result after this many lines, or after 50 KiB.
const PAGE_LINES: usize = 2_000;
/// A page that may be larger than this is not meant for opencode, so it has no limit on its lines.
const LINE_LIMIT_APPLIES_BELOW_BYTES: usize = 50 << 10;
/// Kept free for the line that says how to get the next page.
const FOOTER_BYTES: usize = 120;
const CUT: &str = " [The line is cut here.]";

pub struct Page {
    text: String,
    room: usize,
    lines: usize,
    has_more: bool,
}

impl Page {
    pub fn new(bytes: usize) -> Self {
        Self { text: String::new(), room: bytes - FOOTER_BYTES, lines: 0, has_more: false }
    }

    /// Takes as many lines as fit. A line is cut only if it is longer than a whole page.
    pub fn fill(mut self, lines: impl Iterator<Item = String>) -> Self {
        for line in lines {
            let fits = self.text.len() + line.len() < self.room;
            let has_all_lines =
                self.room < LINE_LIMIT_APPLIES_BELOW_BYTES && self.lines + 2 >= PAGE_LINES;
            if has_all_lines || !fits && self.lines > 0 {
                self.has_more = true;
                break;
            }
            if fits {
                self.text += &line;
            } else {
                self.text.extend([text::first_bytes(&line, self.room - CUT.len() - 1), CUT]);
            }
            self.text.push('\n');
            self.lines += 1;
        }
        self
    }

    /// Whether all the lines fitted.
    pub fn is_whole(&self) -> bool {
        !self.has_more
    }

    pub fn lines(&self) -> usize {
        self.lines
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the text. If some lines did not fit, it ends in a footer, which `how_to_continue`
    /// words from the number of lines that did.
    pub fn finish(self, how_to_continue: impl FnOnce(usize) -> String) -> String {
        if self.has_more {
            return format!("{}[There is more: {}.]", self.text, how_to_continue(self.lines));
        }
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_keep_to_both_limits_and_together_hold_every_line() {
        for width in [0, 3, 70, 7_000] {
            let lines =
                Vec::from_iter((0..5_000).map(|_| "é".repeat(width)).take(500_000 / (width + 100)));
            let mut rest = lines.as_slice();
            let mut whole = String::new();
            while !rest.is_empty() {
                let page = Page::new(PAGE_BYTES).fill(rest.iter().cloned());
                rest = &rest[page.lines..];
                whole += &page.text;
                let text =
                    page.finish(|_| format!("of {0} lines, go on with start_line {0}", u64::MAX));
                assert!(text.len() <= PAGE_BYTES && text.lines().count() <= PAGE_LINES);
                assert_eq!(text.contains("There is more"), !rest.is_empty());
            }
            assert_eq!(whole, lines.join("\n") + "\n");
        }
    }

    #[test]
    fn a_line_longer_than_a_page_says_that_it_is_cut() {
        let lines = ["é".repeat(PAGE_BYTES), "next".to_owned()];
        let text = Page::new(PAGE_BYTES).fill(lines.into_iter()).finish(|shown| shown.to_string());
        assert!(text.len() <= PAGE_BYTES);
        assert!(text.ends_with("é [The line is cut here.]\n[There is more: 1.]"), "{text}");
    }
}
