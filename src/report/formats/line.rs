//! `--format line`: the open findings in the form of a compiler's errors, which an editor can step
//! through.

use super::findings;
use super::terminal::Screen;
use crate::base::text;
use crate::report::Report;

/// One line for each open finding, the most harmful first: `path:line:1: error: F1 claim`.
pub fn report(report: &Report, screen: &Screen) -> String {
    let mut page = String::new();
    for finding in findings::open(report) {
        let details = &finding.details;
        let level = if details.is_blocking() { "error" } else { "warning" };
        // An editor ignores a line with no file. So a finding whose place was not found is put in
        // the first changed file.
        let (path, line, place) = match details.found_path() {
            Some(path) => (Some(path), finding.line_on_disk.or(details.line), String::new()),
            None => {
                let path = report.first_file().or(details.path.as_ref());
                (path, None, format!(" ({})", findings::location(finding)))
            }
        };
        let path = path.map_or(".".into(), |path| path.seen_from(&screen.directory));
        let message = text::one_line(&format!("{}{place}", details.claim));
        page += &format!("{path}:{}:1: {level}: {} {message}\n", line.unwrap_or(1), finding.id);
    }
    page
}
