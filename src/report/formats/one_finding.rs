//! One finding in full, as `show` prints it: the code at its lines, all its details, and its
//! history.

use serde::Serialize;

use super::terminal::{BOLD, DIM, PLAIN, Screen, TextPage};
use super::{findings, markdown, prose};
use crate::base::text;
use crate::finding::{Finding, FindingEvent, HistoryEntry};
use crate::report::findings::ShownFinding;

/// How many lines of code are printed before and after the finding's own.
const CONTEXT_LINES: u32 = 3;
const MOST_LINES: usize = 60;
/// The length at which a line of code is cut. A minified file may have all its code on one line.
const LINE_CHARACTERS: usize = 500;

/// A finding with its code and its history. `show --format json` prints these.
#[derive(Serialize)]
pub struct WholeFinding {
    #[serde(flatten)]
    pub finding: ShownFinding,
    /// Its lines and those around them, as the reviewer saw them.
    pub code: Vec<CodeLine>,
    pub history: Vec<HistoryEntry>,
}

#[derive(Serialize)]
pub struct CodeLine {
    pub line: u32,
    pub text: String,
}

impl WholeFinding {
    /// `file` is the version of the file to which the finding's line numbers refer, if git still
    /// has it. `is_edited` says whether those lines have been edited in the work tree since.
    pub fn new(finding: &Finding, file: Option<&str>, is_edited: bool) -> Self {
        let mut code = Vec::new();
        if let Some((file, (first, last))) = file.zip(finding.details.lines()) {
            let wanted = first.saturating_sub(CONTEXT_LINES)..=last.saturating_add(CONTEXT_LINES);
            let lines = file.trim_start_matches('\u{feff}').lines().zip(1..);
            for (words, line) in lines.filter(|(_, line)| wanted.contains(line)).take(MOST_LINES) {
                code.push(CodeLine { line, text: text::start(words, LINE_CHARACTERS).to_owned() });
            }
        }
        let shown = ShownFinding { edited: is_edited, ..finding.into() };
        Self { finding: shown, code, history: finding.history.clone() }
    }

    pub fn as_text(&self, screen: &Screen) -> String {
        let mut page = TextPage { text: String::new(), screen };
        page.paragraph("", &self.heading(), BOLD);
        page.finding(&self.finding, Vec::new());
        if !self.code.is_empty() {
            page.text.push('\n');
            page.text.extend(self.code_lines().map(|line| format!("  {line}\n")));
            page.text.push('\n');
        }
        for (label, words) in findings::all_details(&self.finding) {
            page.passage(label, &words, PLAIN);
        }
        if !self.history.is_empty() {
            page.text.push('\n');
            page.paragraph("", "History", BOLD);
        }
        self.history.iter().for_each(|entry| page.paragraph("  - ", &history_line(entry), DIM));
        page.text
    }

    pub fn as_markdown(&self) -> String {
        let mut page = format!("## {}\n\n", prose::escape(&self.heading()));
        page += &markdown::finding(&self.finding, findings::all_details(&self.finding));
        if !self.code.is_empty() {
            let code = Vec::from_iter(self.code_lines()).join("\n");
            page += &format!("\n{fence}\n{code}\n{fence}\n", fence = text::fence_for(&code));
        }
        if !self.history.is_empty() {
            page += "\n### History\n\n";
        }
        page.extend(
            self.history.iter().map(|entry| format!("- {}\n", prose::escape(&history_line(entry)))),
        );
        page
    }

    /// As in "Blocking, raised by codex: rejected (the caller checks it)".
    fn heading(&self) -> String {
        let ShownFinding { details, status, reason, .. } = &self.finding;
        let severity = if details.is_blocking() { "Blocking" } else { "Non-blocking" };
        let reason = reason.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        format!("{severity}, raised by {}: {}{reason}", details.reviewer, status.name())
    }

    /// The code with line numbers. The finding's own lines are marked with `>`.
    fn code_lines(&self) -> impl Iterator<Item = String> {
        let (first, last) = self.finding.details.lines().unwrap_or_default();
        let width = self.code.last().map_or(0, |code| code.line.to_string().len());
        self.code.iter().map(move |CodeLine { line, text }| {
            let mark = if (first..=last).contains(line) { '>' } else { ' ' };
            format!("{mark} {line:width$} | {}", text::printable(text)).trim_end().to_owned()
        })
    }
}

fn history_line(entry: &HistoryEntry) -> String {
    let what = match &entry.event {
        FindingEvent::Raised { reviewer } => format!("{reviewer} raised it"),
        FindingEvent::RuledHolds { reviewer, why } => {
            format!("{reviewer} ruled that it still holds: {why}")
        }
        FindingEvent::RuledFixed { reviewer, why } => format!("{reviewer} ruled it fixed: {why}"),
        FindingEvent::Rejected { why } => format!("it was rejected: {why}"),
        FindingEvent::Deferred { why } => format!("it was deferred: {why}"),
        FindingEvent::FollowUp { task } => format!("it was put on the follow-up {task}"),
        FindingEvent::Answered { answer } => format!("the owner answered: {answer}"),
        FindingEvent::MarkedFixed => "it was marked as fixed".to_owned(),
        FindingEvent::Reopened => "it was reopened".to_owned(),
    };
    format!("{}: {what}", text::minute(entry.time))
}
