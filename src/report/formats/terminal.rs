//! The report for a person or an agent at a shell. Colour is stripped later where it is unwanted.
//!
//! Breaks lines for a terminal, which by itself would break them inside a word.
//!
//! The verdicts that the ledger did not take, as text. Nothing is cut, since `show` cannot give the rest.

use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use percent_encoding::percent_encode;
use textwrap::core::display_width;

use super::findings::{self, LINE_CHARACTERS};
use super::prose::{self, Block};
use super::wording;
use crate::base::path::IN_URL;
use crate::base::text;
use crate::finding::Status;
use crate::ledger::convergence::State;
use crate::report::Report;
use crate::report::findings::{ShownFinding, UnstoredRuling, UnstoredVerdict};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
const CYAN: Style = AnsiColor::Cyan.on_default();
const INDENT: &str = "    ";

/// Whatever a model's text holds, it stays behind a lead or an indent here, so it cannot pose as ours.
pub(super) struct TextPage<'a> {
    pub text: String,
    pub screen: &'a Screen,
}

impl TextPage<'_> {
    /// Adds the text as one wrapped paragraph.
    pub fn paragraph(&mut self, lead: &str, body: &str, style: Style) {
        self.wrapped(lead, &text::one_line(body), style);
    }

    fn wrapped(&mut self, lead: &str, line: &str, style: Style) {
        let width = self.screen.width.unwrap_or(usize::MAX).saturating_sub(lead.len()).max(20);
        for (number, row) in wrap_rows(line, width, "").iter().enumerate() {
            let lead = if number == 0 { lead.to_owned() } else { " ".repeat(lead.len()) };
            self.text += &format!("{lead}{style}{row}{style:#}\n");
        }
    }

    /// Adds a model's text after its label. Code is not wrapped, and keeps its indentation.
    pub fn passage(&mut self, mut label: &str, body: &str, style: Style) {
        for block in prose::blocks(body) {
            let label = std::mem::take(&mut label);
            match block {
                Block::Line("") => {}
                Block::Line(line) => {
                    self.wrapped(
                        INDENT,
                        text::printable(&format!("{label} {line}")).trim_start(),
                        style,
                    );
                }
                Block::Code(lines) => {
                    if !label.is_empty() {
                        self.wrapped(INDENT, label, style);
                    }
                    for line in lines {
                        self.text +=
                            &format!("{INDENT}{style}{}{style:#}\n", text::printable(line));
                    }
                }
            }
        }
    }

    /// As `paragraph`, for one that names the finding's place. On a terminal that place is a link.
    pub fn linking(&mut self, finding: &ShownFinding, lead: &str, body: &str, style: Style) {
        let start = self.text.len();
        self.paragraph(lead, body, style);
        let place = findings::location(finding);
        if let Some(path) = finding.details.found_path()
            && self.screen.is_terminal
        {
            let file = self.screen.root.join(path.to_path_buf());
            let address = percent_encode(file.as_os_str().as_encoded_bytes(), IN_URL);
            let link = format!(" \x1b]8;;file://{address}\x1b\\{place}\x1b]8;;\x1b\\");
            let linked = self.text.split_off(start).replacen(&format!(" {place}"), &link, 1);
            self.text += &linked;
        }
    }

    /// Adds the finding's heading and claim, and then these details.
    pub fn finding(&mut self, finding: &ShownFinding, details: Vec<(&str, String)>) {
        let (place, remarks) = (findings::location(finding), findings::remarks(finding));
        self.linking(finding, "  ", &format!("{} {place}{remarks}", finding.id), CYAN);
        self.passage("", &finding.details.claim, PLAIN);
        for (label, words) in details {
            self.passage(label, &words, if label.is_empty() { DIM } else { PLAIN });
        }
    }

    fn fact(&mut self, label: &str, fact: &str) {
        self.paragraph(&format!("{label:10}"), fact, PLAIN);
    }

    /// What the author has to see even if all the rest has scrolled away.
    fn ending(&mut self, report: &Report) {
        let start = self.text.len();
        for (number, summary) in wording::summaries(report).iter().enumerate() {
            self.fact(if number == 0 { "Summary" } else { "" }, summary);
        }
        if let Some(counts) = findings::counts(report) {
            self.fact("Findings", &counts);
        }
        let room =
            self.screen.width.map_or(LINE_CHARACTERS, |width| width.saturating_sub("  ...".len()));
        for finding in findings::worst(report) {
            self.linking(finding, "  ", &text::clip(&findings::in_brief(finding), room), PLAIN);
        }
        if self.text.len() > start {
            self.text.push('\n');
        }
    }
}

pub fn report(report: &Report, screen: &Screen) -> String {
    let mut page = TextPage { text: String::new(), screen };
    for (title, group) in findings::groups(report) {
        page.paragraph("", title, BOLD);
        for finding in group {
            page.finding(
                finding,
                [findings::short_details(finding), findings::beside(report, finding)].concat(),
            );
        }
        page.text.push('\n');
    }
    for (title, items) in wording::lists(report) {
        page.paragraph("", title, BOLD);
        items.iter().for_each(|item| page.paragraph("  - ", item, PLAIN));
        page.text.push('\n');
    }
    for (label, fact) in wording::facts(report) {
        page.fact(label, &fact);
    }
    if report.target.is_some() {
        page.text.push('\n');
    }
    page.ending(report);
    let colour = match report.state {
        State::Converged | State::Done => AnsiColor::Green,
        State::Failed | State::NoReview => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    page.paragraph("", &wording::headline(report), colour.on_default().bold());
    wording::advice(report).iter().for_each(|advice| page.paragraph("", advice, PLAIN));
    page.text + &format!("Next: {BOLD}{}{BOLD:#}\n", text::one_line(&report.next))
}

/// The state and the next command alone.
pub fn standing(report: &Report) -> String {
    format!(
        "{}\nNext: {}\n",
        text::one_line(&wording::headline(report)),
        text::one_line(&report.next)
    )
}

/// One line for each finding, for a message that lists them.
pub fn finding_line(finding: &ShownFinding) -> String {
    let line = format!("{} {}: {}", finding.id, findings::location(finding), finding.details.claim);
    text::printable(&text::clip(&line, LINE_CHARACTERS))
}

/// How a line starts if the rest of it is a command, which must stay whole to be copied.
const COMMAND_LEADS: [&str; 2] = ["Next: ", "fix: "];

/// Breaks each line that is over `width`, and indents its rest. A `code span` is never broken.
pub fn wrap_lines(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.to_owned() };
    Vec::from_iter(text.split('\n').map(|line| wrapped(line, width))).join("\n")
}

fn wrapped(line: &str, width: usize) -> String {
    let body = line.trim_start_matches(' ');
    if COMMAND_LEADS.iter().any(|lead| body.starts_with(lead)) {
        return line.to_owned();
    }
    let indent = &line[..line.len() - body.len()];
    wrap_rows(line, width, &format!("{indent}  ")).join("\n")
}

/// The line as rows of at most `width`, where its words allow. Each further row starts with `indent`.
pub fn wrap_rows(line: &str, width: usize, indent: &str) -> Vec<String> {
    let mut rows = Vec::new();
    let (mut row, mut used) = (String::new(), 0);
    for word in words(line) {
        let is_over = used + display_width(word.trim_end()) > width;
        if is_over && !word.trim().is_empty() && !row.trim().is_empty() {
            rows.push(row.trim_end().to_owned());
            (row, used) = (indent.to_owned(), indent.len());
        }
        row += word;
        used += display_width(word);
    }
    rows.push(row);
    rows
}

/// Each with the space after it. A code span is one word.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut is_in_span = false;
    line.split_inclusive(move |character| {
        is_in_span ^= character == '`';
        character == ' ' && !is_in_span
    })
}

/// Where the output is read.
pub struct Screen {
    /// The terminal's width. With none the output is not wrapped.
    pub width: Option<usize>,
    pub is_terminal: bool,
    /// The repository's root.
    pub root: PathBuf,
    /// The current directory, from that root.
    pub directory: PathBuf,
}

pub fn unstored_verdicts(verdicts: &[UnstoredVerdict], screen: &Screen) -> String {
    let mut page = TextPage { text: String::new(), screen };
    for verdict in verdicts {
        let UnstoredVerdict { section, reviewer, .. } = verdict;
        let title = format!(
            "Not stored, so it does not open the gate: {reviewer}'s verdict on section \"{section}\""
        );
        page.paragraph("", &title, BOLD);
        page.passage("Summary:", &verdict.summary, PLAIN);
        for UnstoredRuling { id, ruling, why } in &verdict.rulings {
            page.passage(&format!("{id} {ruling}:"), why, PLAIN);
        }
        for item in &verdict.recorded_not_built {
            page.passage("Recorded, not built:", item, PLAIN);
        }
        if let Some(capture) = &verdict.capture {
            page.paragraph("    Output: ", capture, DIM);
        }
        for details in &verdict.findings {
            let finding = ShownFinding::new("-".to_owned(), details.clone(), Status::Open);
            page.finding(&finding, findings::details(&finding));
        }
        page.text.push('\n');
    }
    page.text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_breaks_between_words_and_a_command_stays_whole() {
        let text = "  hint: run `git add -u` and then review again\nNext: rubber-duck review --base main\n";
        assert_eq!(
            wrap_lines(text, Some(20)),
            "  hint: run\n    `git add -u` and\n    then review\n    again\nNext: rubber-duck review --base main\n"
        );
        assert_eq!(wrap_lines(text, Some(80)), text);
        assert_eq!(wrap_lines(text, None), text);
    }
}
