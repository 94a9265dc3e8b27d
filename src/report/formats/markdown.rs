//! The report as Markdown.

use super::{findings, prose, wording};
use crate::base::text;
use crate::report::Report;
use crate::report::findings::ShownFinding;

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
            // GitHub finds mentions after it has undone escapes, so the name is split instead.
            '@' => escaped.push_str("@&#8203;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => {
                escaped.extend(['\\', character])
            }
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

pub fn report(report: &Report) -> String {
    let mut page = format!("## {}\n\n", escape(&wording::headline(report)));
    for (label, fact) in wording::facts(report) {
        page += &format!("- **{label}:** {}\n", escape(&fact));
    }
    for (title, group) in findings::groups(report) {
        page += &format!("\n### {title}\n\n");
        for one in group {
            page += &finding(one, [findings::details(one), findings::beside(report, one)].concat());
        }
    }
    for (title, items) in wording::lists(report) {
        page += &format!("\n### {title}\n\n");
        page.extend(
            items.iter().map(|item| format!("- {}\n", indented(&text::one_line(item), "  "))),
        );
    }
    let summaries = wording::summaries(report);
    let counts = findings::counts(report);
    if !summaries.is_empty() || counts.is_some() {
        page += "\n### Summary\n";
    }
    page.extend(
        summaries.iter().chain(&counts).map(|words| format!("\n{}\n", prose::render(words))),
    );
    let mut worst = String::new();
    for one in findings::worst(report) {
        let line = text::clip(&findings::in_brief(one), findings::LINE_CHARACTERS);
        worst += &format!("- {}\n", prose::render(&line));
    }
    if !worst.is_empty() {
        page += &format!("\n{worst}");
    }
    page.extend(
        wording::advice(report)
            .iter()
            .map(|advice| format!("\n{}\n", prose::render(&text::one_line(advice)))),
    );
    page + &format!("\nNext:\n\n    {}\n", text::one_line(&report.next))
}

/// One item of a list, with an item below it for each detail.
pub(super) fn finding(finding: &ShownFinding, details: Vec<(&str, String)>) -> String {
    let place = escape(&(findings::location(finding) + &findings::remarks(finding)));
    let mut item =
        format!("- **{}** {place}: {}\n", finding.id, indented(&finding.statement.claim, "  "));
    for (label, words) in details {
        let label = if label.is_empty() { "Evidence:" } else { label };
        item += &format!("  - {label} {}\n", indented(&words, "    "));
    }
    item
}

/// A model's text, with each further line indented so that it stays inside its item.
fn indented(words: &str, indent: &str) -> String {
    prose::render(words).replace('\n', &format!("\n{indent}"))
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
