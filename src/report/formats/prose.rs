//! Turns a model's text into Markdown that is safe to post.
//!
//! A model can quote anything, including a link, an image, HTML or `@name`, and GitHub would act on
//! those. So the text keeps its line breaks and its code, and everything else is escaped. This file
//! writes every code fence and every span's backticks itself, so that a stray backtick in the text
//! cannot make a renderer pair them differently.

use crate::base::text;

/// A part of a model's text.
pub enum Block<'a> {
    /// One line of prose, trimmed. An empty one separates paragraphs.
    Line(&'a str),
    /// The lines inside a code fence, or consecutive lines that are indented by four spaces or a
    /// tab.
    Code(Vec<&'a str>),
}

/// Splits the text into prose and code. A fence that is never closed runs to the end.
pub fn blocks(text: &str) -> Vec<Block<'_>> {
    let is_indented = |line: &&str| {
        (line.starts_with("    ") || line.starts_with('\t')) && !line.trim().is_empty()
    };
    let mut lines = text.trim_end().lines().skip_while(|line| line.trim().is_empty()).peekable();
    let mut blocks = Vec::new();
    while let Some(line) = lines.next() {
        if let Some(length) = opening_fence(line) {
            let is_closing = |line: &str| {
                line.trim().len() >= length && line.trim().bytes().all(|byte| byte == b'`')
            };
            blocks.push(Block::Code(lines.by_ref().take_while(|line| !is_closing(line)).collect()));
        } else if is_indented(&line) {
            let mut code = vec![line];
            code.extend(std::iter::from_fn(|| {
                lines.next_if(|line| is_indented(line) && opening_fence(line).is_none())
            }));
            blocks.push(Block::Code(code));
        } else {
            blocks.push(Block::Line(line.trim()));
        }
    }
    blocks
}

/// The text as safe Markdown, which may follow other text on the same line. A code block loses its
/// language, since GitHub acts on some languages, such as `suggestion`.
pub fn render(text: &str) -> String {
    let mut page = String::new();
    for block in blocks(text) {
        match block {
            Block::Code(lines) => {
                let code = text::printable(&lines.join("\n"));
                let fence = text::fence_for(&code);
                let start = if page.is_empty() { "\n" } else { "" };
                page += &format!("{start}{fence}\n{code}\n{fence}\n");
            }
            Block::Line("") if page.ends_with("\n\n") => {}
            Block::Line(line) => page += &(with_code_spans(&text::printable(line)) + "\n"),
        }
    }
    page.trim_end().to_owned()
}

/// One line of code as a Markdown code span, or an empty string if the code is blank.
pub fn code_span(code: &str) -> String {
    if code.trim().is_empty() {
        return String::new();
    }
    let delimiter = "`".repeat(text::most_backticks(code) + 1);
    let padding = if delimiter.len() > 1 { " " } else { "" };
    format!("{delimiter}{padding}{}{padding}{delimiter}", code.trim())
}

/// The number of backticks, if the line opens a code fence.
fn opening_fence(line: &str) -> Option<usize> {
    let language = line.trim_start().trim_start_matches('`');
    let length = line.trim_start().len() - language.len();
    (length >= text::SHORTEST_FENCE && !language.contains('`')).then_some(length)
}

/// Escapes a line but keeps its code spans. A span lies between two runs of backticks that have the
/// same length.
fn with_code_spans(line: &str) -> String {
    let mut pieces = Vec::new();
    let mut rest = line;
    while !rest.is_empty() {
        let is_run = rest.starts_with('`');
        let end = rest.find(|character| (character == '`') != is_run).unwrap_or(rest.len());
        pieces.push(&rest[..end]);
        rest = &rest[end..];
    }
    let (mut rendered, mut plain) = (String::new(), String::new());
    let mut pieces = pieces.as_slice();
    while let Some((piece, after)) = pieces.split_first() {
        let closing = piece.starts_with('`').then(|| after.iter().position(|other| other == piece));
        match closing.flatten().map(|end| (code_span(&after[..end].concat()), end)) {
            Some((span, end)) if !span.is_empty() => {
                rendered += &(escape_keeping_ends(&std::mem::take(&mut plain)) + &span);
                pieces = &after[end + 1..];
            }
            _ => {
                plain += piece;
                pieces = after;
            }
        }
    }
    rendered + &escape_keeping_ends(&plain)
}

/// As `escape`, but keeps a space at either end, which separates the text from a code span beside
/// it.
fn escape_keeping_ends(text: &str) -> String {
    let space = |is_there: bool| if is_there { " " } else { "" };
    let is_blank = text.trim().is_empty();
    let (before, after) =
        (text.starts_with(char::is_whitespace), text.ends_with(char::is_whitespace) && !is_blank);
    format!("{}{}{}", space(before), escape(text), space(after))
}

/// The text as one line that renders as itself, in a paragraph or a table cell: no HTML, link,
/// image, emphasis or mention.
pub fn escape(text: &str) -> String {
    let line = text::one_line(text);
    let mut escaped = String::with_capacity(line.len());
    let leading_digits = line.bytes().take_while(u8::is_ascii_digit).count();
    for (position, character) in line.char_indices() {
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // GitHub finds mentions after it has undone escapes, so a zero-width space splits the
            // name instead.
            '@' => escaped.push_str("@&#8203;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => {
                escaped.extend(['\\', character])
            }
            // At the start of a line, or after digits there, these could start a list or other
            // markup.
            '-' | '+' | '=' | '.' | ')' | ':' if position == leading_digits => {
                escaped.extend(['\\', character])
            }
            // GitHub makes a link of a bare address.
            ':' if line[position..].starts_with("://") => escaped.push_str("\\:"),
            '.' if line[..position].ends_with("www") => escaped.push_str("\\."),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

    use super::*;

    #[test]
    fn code_and_line_breaks_survive() {
        for (text, rendered) in [
            ("`mean` of *none* `a<b>` ` x", r"`mean` of \*none\* `a<b>` \` x"),
            ("``a ` b`` or `x` `y`", "`` a ` b `` or `x` `y`"),
            ("one\r\n  - two\n\n\n\nthree", "one\n\\- two\n\nthree"),
            ("Use:\n```suggestion\n  if a < b:\n```\nthen", "Use:\n```\n  if a < b:\n```\nthen"),
            ("`a  b`  c\nif a:\n    b()\n\tc()", "`a  b` c\nif a:\n```\n    b()\n\tc()\n```"),
            ("````\n```\nnever closed", "\n````\n```\nnever closed\n````"),
        ] {
            assert_eq!(render(text), rendered);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn nothing_else_has_an_effect(
            text in r"([-+=.:<>&\\`*_\[\]|~#!(1a \t\r\n]|`|```|\n|<b>|@ann|https://a\.b|www\.a\.b){1,24}",
        ) {
            let page = format!("start {}\n\nend", render(&text));
            let (mut plain, mut is_code) = (String::new(), false);
            for event in Parser::new_ext(&page, Options::all()) {
                match event {
                    Event::Text(words) if !is_code => plain += &words,
                    Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                        prop_assert!(language.is_empty());
                        is_code = true;
                    }
                    Event::End(_) => is_code = false,
                    Event::Text(_) | Event::Code(_) | Event::SoftBreak => plain.push(' '),
                    Event::Start(Tag::Paragraph) => {}
                    other => prop_assert!(false, "{other:?} from {page}"),
                }
            }
            prop_assert!(plain.ends_with("end") && !plain.contains("@ann"), "{}", page);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn escaped_text_renders_as_nothing_but_itself(text in r"([-+=.)<>&\\`*_\[\]|~#!(:1a \n]|<!--|&lt;){1,16}") {
            let escaped = escape(&text);
            let mut shown = String::new();
            for event in Parser::new_ext(&escaped, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
                match event {
                    Event::Text(part) => shown.push_str(&part),
                    Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => {}
                    other => prop_assert!(false, "{other:?} from {escaped}"),
                }
            }
            prop_assert_eq!(shown, text::one_line(&text));
        }
    }
}
