//! The open findings as a compiler prints its errors, which editors can step through.

use super::findings;
use super::terminal::Screen;
use crate::base::text;
use crate::report::Report;

/// `path:line:1: error: F1 claim` for each, the most harmful first.
pub fn report(report: &Report, screen: &Screen) -> String {
    let mut page = String::new();
    for finding in findings::open(report) {
        let said = &finding.details;
        let level = if said.is_blocking() { "error" } else { "warning" };
        // An editor passes over a line with no file, so such a finding is put at the first changed one.
        let (path, line, place) = match said.found_path() {
            Some(path) => (Some(path), finding.line_on_disk.or(said.line), String::new()),
            None => {
                let path = report.first_file().or(said.path.as_ref());
                (path, None, format!(" ({})", findings::location(finding)))
            }
        };
        let path = path.map_or(".".into(), |path| path.seen_from(&screen.directory));
        let message = text::one_line(&format!("{}{place}", said.claim));
        page += &format!("{path}:{}:1: {level}: {} {message}\n", line.unwrap_or(1), finding.id);
    }
    page
}
