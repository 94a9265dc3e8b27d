//! `--format text`: the result for a person or an agent at a shell.
//!
//! The text always has colour codes, and `cli::output::print` strips them where they are unwanted.
//! This file also has the pieces of text that other commands print, and it breaks long lines
//! between words, since a terminal would break them inside a word.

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

/// A line that starts with one of these holds a command. It is never broken, so that it can be
/// copied.
const COMMAND_LEADS: [&str; 2] = ["Next: ", "fix: "];

/// Where the output will be read, which decides how it is wrapped and how paths are written.
pub struct Screen {
    /// The terminal's width. With `None` the output is not wrapped.
    pub width: Option<usize>,
    pub is_terminal: bool,
    /// The repository's root.
    pub root: PathBuf,
    /// The current directory, relative to `root`.
    pub directory: PathBuf,
}

/// Builds the text for a terminal. A model's text always goes after a label or an indent, so it
/// cannot pose as one of rubber-duck's own lines, such as `Next:`.
pub(super) struct TextPage<'a> {
    pub text: String,
    pub screen: &'a Screen,
}

impl TextPage<'_> {
    /// Adds `body` as one wrapped paragraph. `lead` starts its first row, and the other rows are
    /// indented to match.
    pub fn paragraph(&mut self, lead: &str, body: &str, style: Style) {
        self.add_wrapped(lead, &text::one_line(body), style);
    }

    fn add_wrapped(&mut self, lead: &str, line: &str, style: Style) {
        let width = self.screen.width.unwrap_or(usize::MAX).saturating_sub(lead.len()).max(20);
        for (number, row) in wrap_rows(line, width, "").iter().enumerate() {
            let lead = if number == 0 { lead.to_owned() } else { " ".repeat(lead.len()) };
            self.text += &format!("{lead}{style}{row}{style:#}\n");
        }
    }

    /// Adds a model's text after its label, with its line breaks. Code is not wrapped, and keeps
    /// its indentation.
    pub fn passage(&mut self, mut label: &str, body: &str, style: Style) {
        for block in prose::blocks(body) {
            let label = std::mem::take(&mut label);
            match block {
                Block::Line("") => {}
                Block::Line(line) => {
                    self.add_wrapped(
                        INDENT,
                        text::printable(&format!("{label} {line}")).trim_start(),
                        style,
                    );
                }
                Block::Code(lines) => {
                    if !label.is_empty() {
                        self.add_wrapped(INDENT, label, style);
                    }
                    for line in lines {
                        self.text +=
                            &format!("{INDENT}{style}{}{style:#}\n", text::printable(line));
                    }
                }
            }
        }
    }

    /// As `paragraph`, for a `body` that mentions the finding's place. On a terminal that place
    /// becomes a link to the file.
    fn paragraph_with_link(
        &mut self,
        finding: &ShownFinding,
        lead: &str,
        body: &str,
        style: Style,
    ) {
        let start = self.text.len();
        self.paragraph(lead, body, style);
        let place = findings::location(finding);
        if let Some(path) = finding.details.found_path()
            && self.screen.is_terminal
        {
            let file = self.screen.root.join(path.to_path_buf());
            let address = percent_encode(file.as_os_str().as_encoded_bytes(), IN_URL);
            // This is the OSC 8 escape sequence for a hyperlink.
            let link = format!(" \x1b]8;;file://{address}\x1b\\{place}\x1b]8;;\x1b\\");
            let linked = self.text.split_off(start).replacen(&format!(" {place}"), &link, 1);
            self.text += &linked;
        }
    }

    /// Adds the finding's heading and claim, and then these details.
    pub fn finding(&mut self, finding: &ShownFinding, details: Vec<(&str, String)>) {
        let (place, labels) = (findings::location(finding), findings::labels(finding));
        self.paragraph_with_link(finding, "  ", &format!("{} {place}{labels}", finding.id), CYAN);
        self.passage("", &finding.details.claim, PLAIN);
        for (label, words) in details {
            self.passage(label, &words, if label.is_empty() { DIM } else { PLAIN });
        }
    }

    fn fact(&mut self, label: &str, fact: &str) {
        self.paragraph(&format!("{label:10}"), fact, PLAIN);
    }

    /// Adds the reviewers' summaries, the counts and the worst findings. These come at the end, so
    /// that the author sees them even if the rest has scrolled away.
    fn closing_summary(&mut self, report: &Report) {
        let start = self.text.len();
        for (number, summary) in wording::summaries(report).iter().enumerate() {
            self.fact(if number == 0 { "Summary" } else { "" }, summary);
        }
        if let Some(counts) = findings::counts(report) {
            self.fact("Findings", &counts);
        }
        let line_width =
            self.screen.width.map_or(LINE_CHARACTERS, |width| width.saturating_sub("  ...".len()));
        for finding in findings::worst(report) {
            self.paragraph_with_link(
                finding,
                "  ",
                &text::clip(&findings::in_brief(finding), line_width),
                PLAIN,
            );
        }
        if self.text.len() > start {
            self.text.push('\n');
        }
    }
}

/// The whole result. The details come first, and the state and the next command last.
pub fn report(report: &Report, screen: &Screen) -> String {
    let mut page = TextPage { text: String::new(), screen };
    for (title, group) in findings::groups(report) {
        page.paragraph("", title, BOLD);
        for finding in group {
            page.finding(
                finding,
                [
                    findings::short_details(finding),
                    findings::settled_at_same_place(report, finding),
                ]
                .concat(),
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
    page.closing_summary(report);
    let colour = match report.state {
        State::Converged | State::Done => AnsiColor::Green,
        State::Failed | State::NoReview => AnsiColor::Red,
        _ => AnsiColor::Yellow,
    };
    page.paragraph("", &wording::headline(report), colour.on_default().bold());
    wording::advice(report).iter().for_each(|advice| page.paragraph("", advice, PLAIN));
    page.text + &format!("Next: {BOLD}{}{BOLD:#}\n", text::one_line(&report.next))
}

/// The verdicts that could not be written to the ledger. Nothing is shortened, since `show` cannot
/// print the rest later.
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

/// Only the last lines of a result: its headline and the next command.
pub fn state_and_next(report: &Report) -> String {
    format!(
        "{}\nNext: {}\n",
        text::one_line(&wording::headline(report)),
        text::one_line(&report.next)
    )
}

/// The finding on one line, for a message that lists findings: `F1 stats.py:9: claim`.
pub fn finding_line(finding: &ShownFinding) -> String {
    let line = format!("{} {}: {}", finding.id, findings::location(finding), finding.details.claim);
    text::printable(&text::clip(&line, LINE_CHARACTERS))
}

/// Breaks each line that is wider than `width`, and indents the rows that follow. A span in
/// backticks is never broken.
pub fn wrap_lines(text: &str, width: Option<usize>) -> String {
    let Some(width) = width else { return text.to_owned() };
    Vec::from_iter(text.split('\n').map(|line| wrap_line(line, width))).join("\n")
}

fn wrap_line(line: &str, width: usize) -> String {
    let body = line.trim_start_matches(' ');
    if COMMAND_LEADS.iter().any(|lead| body.starts_with(lead)) {
        return line.to_owned();
    }
    let indent = &line[..line.len() - body.len()];
    wrap_rows(line, width, &format!("{indent}  ")).join("\n")
}

/// Splits the line into rows of at most `width` columns, unless a single word is wider. Each row
/// after the first starts with `indent`.
fn wrap_rows(line: &str, width: usize, indent: &str) -> Vec<String> {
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

/// The words of the line, each with the space after it. A span in backticks counts as one word.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let mut is_in_span = false;
    line.split_inclusive(move |character| {
        is_in_span ^= character == '`';
        character == ' ' && !is_in_span
    })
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
