//! The report for a person or an agent at a shell. Colour is stripped later where it is unwanted.

use anstyle::{AnsiColor, Style};

use super::wording;
use crate::domain::ledger::State;
use crate::domain::report::{Report, ShownFinding};
use crate::domain::text;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const INDENT: &str = "    ";

struct Page {
    text: String,
    width: Option<usize>,
}

impl Page {
    /// Adds a wrapped paragraph. Whatever `body` holds, it stays behind the lead or its indent, so
    /// it cannot pose as ours.
    fn paragraph(&mut self, lead: &str, body: &str, style: Style) {
        let body = text::one_line(body);
        let options = textwrap::Options::new(
            self.width.unwrap_or(usize::MAX).saturating_sub(lead.len()).max(20),
        )
        .break_words(false)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
        for (number, line) in textwrap::wrap(&body, options).iter().enumerate() {
            let lead = if number == 0 { lead.to_owned() } else { " ".repeat(lead.len()) };
            self.text += &format!("{lead}{style}{line}{style:#}\n");
        }
    }

    fn finding(&mut self, finding: &ShownFinding) {
        let place =
            format!("{} {}{}", finding.id, wording::location(finding), wording::remarks(finding));
        self.paragraph("  ", &place, AnsiColor::Cyan.on_default());
        self.paragraph(INDENT, &finding.statement.claim, Style::new());
        for line in finding.statement.evidence.lines().filter(|line| !line.trim().is_empty()) {
            self.paragraph(INDENT, line, DIM);
        }
    }
}

pub fn report(report: &Report, width: Option<usize>) -> String {
    let mut page = Page { text: String::new(), width };
    for (title, findings) in wording::groups(report) {
        page.paragraph("", title, BOLD);
        findings.into_iter().for_each(|finding| page.finding(finding));
        page.text.push('\n');
    }
    for (title, items) in wording::lists(report) {
        page.paragraph("", title, BOLD);
        items.iter().for_each(|item| page.paragraph("  - ", item, Style::new()));
        page.text.push('\n');
    }
    for (label, fact) in wording::facts(report) {
        page.paragraph(&format!("{label:10}"), &fact, Style::new());
    }
    if report.target.is_some() {
        page.text.push('\n');
    }
    let colour = match report.state {
        State::Converged => AnsiColor::Green,
        State::Failed | State::NoReview => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    page.paragraph("", &wording::headline(report), colour.on_default().bold());
    wording::advice(report).iter().for_each(|advice| page.paragraph("", advice, Style::new()));
    page.text + &format!("Next: {BOLD}{}{BOLD:#}\n", text::one_line(&report.next))
}

/// The state and the next command alone.
pub fn standing(report: &Report) -> String {
    format!("{}\nNext: {}\n", wording::headline(report), text::one_line(&report.next))
}

/// One line for each finding, for a message that lists them.
pub fn finding_line(finding: &ShownFinding) -> String {
    text::printable(&text::clip(
        &format!("{} {}: {}", finding.id, wording::location(finding), finding.statement.claim),
        200,
    ))
}
