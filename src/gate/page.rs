//! What a gate found, as text, as annotations or as issues for GitLab.

use super::GateResult;
use super::receipts::UsedReceipt;
use crate::base::command_line;
use crate::base::text::{self, count};
use crate::receipt::{IgnoredReceipt, ReceiptReview};
use crate::report::Excused;
use crate::report::findings::ShownFinding;
use crate::report::formats::annotations::{Annotation, AnnotationLevel};
use crate::report::formats::code_quality::{Issue, IssueLevel};
use crate::report::formats::terminal;

/// Anyone who may push can add receipts that count for nothing. The JSON lists them all.
const MOST_IGNORED: usize = 10;

pub fn describe(result: &GateResult, subject: &str, next: &str) -> String {
    let mut page = match result.pass {
        true => format!("rubber-duck gate{subject}: open, {}\n", why_open(result)),
        false => format!("rubber-duck gate{subject}: shut\n"),
    };
    let excused = |how: &'static str| {
        move |file: &Excused| format!("{}: {how}: {}", file.path, text::one_line(&file.why))
    };
    let settled = |finding: &ShownFinding, how: &str, why: &Option<String>| {
        let why = why.as_deref().unwrap_or_default();
        format!("{} ({how}: {})", terminal::finding_line(finding), text::one_line(why))
    };
    page += &list("Open findings", result.findings.iter().map(terminal::finding_line));
    page += &list(
        "No converged review covers exactly this content",
        result.uncovered.iter().map(ToString::to_string),
    );
    page += &list(
        "To be fixed later",
        result.follow_ups.iter().map(|finding| settled(finding, "follow-up", &finding.follow_up)),
    );
    page += &list(
        "Blocking, and rejected",
        result.rejected.iter().map(|finding| settled(finding, "reason", &finding.reason)),
    );
    let waived = result.waived.iter().map(excused("waived"));
    page += &list("Not read", waived.chain(result.skipped.iter().map(excused("skipped"))));
    page += &list("Vouched for by", result.receipts.iter().map(voucher));
    page += &ignored_receipts(&result.ignored_receipts);
    page.extend(result.notes.iter().map(|note| format!("{note}\n")));
    if result.pass { page } else { page + &format!("Next: {}\n", text::printable(next)) }
}

/// The next step, if receipts cover every file and only their findings are in the way.
pub fn for_open_findings(result: &GateResult, base: &str) -> Option<String> {
    let base = base_flag(base);
    result.uncovered.is_empty().then(|| {
        format!("rubber-duck review {base} && rubber-duck receipt push {base} # by that signer")
    })
}

/// The flag as a shell must get it. A branch can be named `fix(api);ls`.
pub fn base_flag(base: &str) -> String {
    command_line::flag("--base", base)
}

/// What shuts the gate, and what was let through unread or unfixed.
pub fn annotations(result: &GateResult, next: &str) -> String {
    use AnnotationLevel::{Error, Notice, Warning};
    let mut page = String::new();
    let mut add = |level, title: &str, path, line: Option<u32>, message: &str| {
        let lines = line.map(|line| (line, line));
        page += &Annotation { level, title, path, lines, message }.command();
    };
    for path in &result.uncovered {
        let message = format!("No converged review covers exactly this content. Next: {next}");
        add(Error, "Not reviewed", Some(path), None, &message);
    }
    for Excused { path, why } in &result.waived {
        add(Warning, "Review waived", Some(path), None, why);
    }
    for (level, title, findings) in [
        (if result.pass { Warning } else { Error }, "Open finding", &result.findings),
        (Warning, "Blocking, and rejected", &result.rejected),
        (Notice, "To be fixed later", &result.follow_ups),
    ] {
        for ShownFinding { statement, reason, .. } in findings {
            let message = format!("{}\n{}", statement.claim, reason.as_deref().unwrap_or_default());
            add(level, title, statement.path.as_ref(), statement.line, message.trim_end());
        }
    }
    page
}

/// The same as `annotations`, for a Code Quality report.
pub fn issues(result: &GateResult) -> Vec<Issue> {
    let first_file = result.first_file.as_ref();
    let issue = |finding| Issue::of_finding(finding, first_file);
    let mut issues = Vec::from_iter(result.findings.iter().map(issue));
    issues.extend(result.uncovered.iter().map(Issue::unread));
    if !result.pass && issues.is_empty() {
        let description = format!("The gate is shut. {}", result.notes.join(" "));
        issues.push(Issue::new(IssueLevel::Blocker, first_file, description));
    }
    for finding in &result.rejected {
        issues.push(issue(finding).settled("rejected", finding.reason.as_deref()));
    }
    for finding in &result.follow_ups {
        issues.push(issue(finding).settled("follow-up", finding.follow_up.as_deref()));
    }
    issues.extend(result.waived.iter().map(Issue::waived));
    issues
}

/// Nothing, if there are no items.
pub fn list(title: &str, items: impl Iterator<Item = String>) -> String {
    let lines = items.map(|item| format!("  {}\n", text::printable(&item).replace('\n', " ")));
    let lines = String::from_iter(lines);
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
}

pub fn ignored_receipts(ignored: &[IgnoredReceipt]) -> String {
    // The last are those that are known to be about this change.
    let shown = ignored.iter().rev().take(MOST_IGNORED);
    let lines = shown.map(|receipt| text::clip(&format!("{}: {}", receipt.id, receipt.why), 200));
    let more = ignored.len().saturating_sub(MOST_IGNORED);
    let rest = (more > 0).then(|| format!("and {more} more, which --format json lists"));
    list("Receipts that count for nothing", lines.chain(rest))
}

fn voucher(receipt: &UsedReceipt) -> String {
    let mut reviews = Vec::from_iter(receipt.reviews.iter().map(ReceiptReview::label));
    reviews.sort();
    reviews.dedup();
    let reviews = String::from_iter(reviews.iter().map(|review| format!(" ({review})")));
    format!("{}, in receipt {}{reviews}", receipt.signer, receipt.id)
}

fn why_open(result: &GateResult) -> String {
    let mut waived = Vec::from_iter(result.waived.iter().map(|file| &file.path));
    waived.dedup();
    let reviewed = result.files - result.excluded.len() - waived.len();
    let mut reasons = Vec::new();
    if reviewed > 0 && result.carried {
        reasons.push(format!(
            "a converged review of {} is carried to this base",
            count(reviewed, "file")
        ));
    } else if reviewed > 0 {
        reasons.push(format!("a converged review covers {}", count(reviewed, "file")));
    }
    if !waived.is_empty() {
        reasons.push(format!("a waiver covers {}", count(waived.len(), "file")));
    }
    if !result.excluded.is_empty() {
        reasons.push(format!("`exclude` covers {}", count(result.excluded.len(), "file")));
    }
    if reasons.is_empty() { "no content changes".to_owned() } else { reasons.join(", and ") }
}
