//! The other files that a rule file brings in.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// How many imports, each in the file of the one before, are followed. Gemini follows five.
pub const MOST_HOPS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Imports {
    None,
    /// `@docs/style.md`, anywhere but in code or in an HTML comment.
    Mentions,
    /// Markdown links to `.md` and `.mdc` files. The links in those are not followed.
    Links,
}

impl Imports {
    /// The paths as they are written. `@ann` is among them, since only the repository shows that it is no file.
    pub fn named_in(self, text: &str) -> Vec<String> {
        match self {
            Self::None => Vec::new(),
            Self::Mentions => mentions(text),
            Self::Links => links(text),
        }
    }

    /// How an imported file brings in further ones.
    pub fn onward(self) -> Self {
        if self == Self::Links { Self::None } else { self }
    }
}

/// Whether the user surely meant a file, and so should be told if it was not found.
pub fn is_surely_a_file(written: &str) -> bool {
    written.ends_with(".md") || written.ends_with(".mdc")
}

fn mentions(text: &str) -> Vec<String> {
    // Emphasis would take the underscores out of `@docs/__init__.md`, so the words come from the source.
    let mut prose = text.as_bytes().to_vec();
    for (event, span) in Parser::new(text).into_offset_iter() {
        if let Event::Code(_) | Event::InlineHtml(_) | Event::Start(Tag::CodeBlock(_)) = event {
            prose[span].fill(b' ');
        } else if event == Event::End(TagEnd::HtmlBlock) && text[span.clone()].starts_with("<!--") {
            let end = text[span.clone()].find("-->").map_or(span.end, |at| span.start + at + 3);
            prose[span.start..end].fill(b' ');
        }
    }
    let path_in = |word: &str| {
        let path = word.trim_start_matches(['(', '*', '_']).strip_prefix('@')?;
        let path = without_anchor(path).trim_end_matches(|c| ".,;:!?)*_".contains(c));
        (!path.is_empty()).then(|| path.to_owned())
    };
    String::from_utf8_lossy(&prose).split_whitespace().filter_map(path_in).collect()
}

fn links(text: &str) -> Vec<String> {
    let path_of = |event: Event<'_>| {
        let Event::Start(Tag::Link { dest_url, .. }) = event else { return None };
        let path = percent_encoding::percent_decode_str(without_anchor(&dest_url));
        Some(path.decode_utf8_lossy().into_owned())
            .filter(|path| is_surely_a_file(path) && !path.contains("://"))
    };
    Parser::new(text).filter_map(path_of).collect()
}

fn without_anchor(path: &str) -> &str {
    path.split_once('#').map_or(path, |(file, _)| file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_counts_in_prose_only() {
        let text = "@a.md\n\nSee @docs/__b__.md, (@c.md#top) and **@d**. Not ann@e.md or `x @f.md`.\n\n\
            ```\n@g.md\n```\n\n<!-- @h.md --> @i.md\n\nNor <!-- @j.md --> this.\n\n- @k.md\n";
        let found = Imports::Mentions.named_in(text);
        assert_eq!(found, ["a.md", "docs/__b__.md", "c.md", "d", "i.md", "k.md"]);
    }

    #[test]
    fn a_link_counts_if_it_leads_to_markdown_in_the_repository() {
        let text = "[a](../a%20b.md#x) [b](rules/b.mdc) [c](c.py) [d](https://example.org/d.md)";
        assert_eq!(Imports::Links.named_in(text), ["../a b.md", "rules/b.mdc"]);
    }
}
