//! The report as Markdown.

use super::wording;
use crate::domain::report::Report;
use crate::domain::text;

/// The text as one line that renders as itself, in a paragraph or a table cell: no HTML, link,
/// image, emphasis or mention.
pub fn escape(text: &str) -> String {
    let line = text::one_line(text);
    let mut escaped = String::with_capacity(line.len());
    for (position, character) in line.char_indices() {
        let starts_block = || line[..position].bytes().all(|byte| byte.is_ascii_digit());
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            // GitHub finds mentions after it has undone escapes, so the name is split instead.
            '@' => escaped.push_str("@&#8203;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => {
                escaped.extend(['\\', character])
            }
            '-' | '+' | '=' | '.' | ')' | ':' if starts_block() => {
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

pub fn report(report: &Report) -> String {
    let mut page = format!("## {}\n\n", escape(&wording::headline(report)));
    for (label, fact) in wording::facts(report) {
        page += &format!("- **{label}:** {}\n", escape(&fact));
    }
    for (title, findings) in wording::groups(report) {
        page += &format!("\n### {title}\n\n");
        for finding in findings {
            let place = escape(&(wording::location(finding) + &wording::remarks(finding)));
            let (claim, evidence) =
                (escape(&finding.statement.claim), escape(&finding.statement.evidence));
            page += &format!("- **{}** {place}: {claim}\n  - {evidence}\n", finding.id);
        }
    }
    for (title, items) in wording::lists(report) {
        page += &format!("\n### {title}\n\n");
        page.extend(items.iter().map(|item| format!("- {}\n", escape(item))));
    }
    page.extend(wording::advice(report).iter().map(|advice| format!("\n{}\n", escape(advice))));
    page + &format!("\nNext:\n\n    {}\n", text::one_line(&report.next))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;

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
