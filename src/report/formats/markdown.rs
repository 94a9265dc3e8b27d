//! `--format markdown`: the same result as the text format gives, for a pull request or a job's
//! summary.

use super::prose::{self, escape};
use super::{findings, wording};
use crate::base::text;
use crate::report::Report;
use crate::report::findings::ShownFinding;

pub fn report(report: &Report) -> String {
    let mut page = format!("## {}\n\n", escape(&wording::headline(report)));
    for (label, fact) in wording::facts(report) {
        page += &format!("- **{label}:** {}\n", escape(&fact));
    }
    for (title, group) in findings::groups(report) {
        page += &format!("\n### {title}\n\n");
        for one in group {
            page += &finding(
                one,
                [findings::details(one), findings::settled_at_same_place(report, one)].concat(),
            );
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

/// The finding as a list item, with a nested item for each of the `details`.
pub(super) fn finding(finding: &ShownFinding, details: Vec<(&str, String)>) -> String {
    let place = escape(&(findings::location(finding) + &findings::labels(finding)));
    let mut item =
        format!("- **{}** {place}: {}\n", finding.id, indented(&finding.details.claim, "  "));
    for (label, words) in details {
        let label = if label.is_empty() { "Evidence:" } else { label };
        item += &format!("  - {label} {}\n", indented(&words, "    "));
    }
    item
}

/// A model's text as Markdown. Each line after the first is indented, so that it stays inside its
/// list item.
fn indented(words: &str, indent: &str) -> String {
    prose::render(words).replace('\n', &format!("\n{indent}"))
}
