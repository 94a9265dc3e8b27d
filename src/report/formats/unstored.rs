//! The verdicts that the ledger did not take, as text. Nothing is cut, since `show` cannot give the rest.

use super::findings;
use super::terminal::{BOLD, DIM, PLAIN, Screen, TextPage};
use crate::finding::Status;
use crate::report::findings::{ShownFinding, UnstoredRuling, UnstoredVerdict};

pub fn text(verdicts: &[UnstoredVerdict], screen: &Screen) -> String {
    let mut page = TextPage { text: String::new(), screen };
    for verdict in verdicts {
        let UnstoredVerdict { section, reviewer, .. } = verdict;
        let title = format!("Not stored, and so no pass: {reviewer}'s verdict on {section}");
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
