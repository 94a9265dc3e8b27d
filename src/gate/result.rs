//! The gate's result, and its output formats.
//!
//! `--format json` is a serialised [`GateResult`]. [`describe`] gives the text, [`annotations`] the
//! annotations for GitHub Actions, and [`issues`] the issues for GitLab.

use serde::Serialize;

use crate::base::command_line::flag;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::text::{self, count};
use crate::ledger::FileStatus;
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::covering::chains::Chains;
use crate::ledger::covering::uncovered;
use crate::ledger::panel::MemberFiles;
use crate::receipt::{IgnoredReceipt, ReceiptReview};
use crate::report::ExemptFile;
use crate::report::findings::ShownFinding;
use crate::report::formats::annotations::{Annotation, AnnotationLevel};
use crate::report::formats::code_quality::{Issue, IssueLevel};
use crate::report::formats::terminal;

/// The most ignored receipts that the text lists, since anyone who may push can add any number of
/// them. The JSON lists them all.
const MOST_IGNORED: usize = 10;

/// What the gate found in one change. `schemas/gate.json` describes its JSON.
#[derive(Default, Serialize)]
pub struct GateResult {
    /// Whether the gate is open.
    pub pass: bool,
    /// How many files the commit or the branch changes.
    pub files: usize,
    /// The changed files that no passes cover in exactly this version, except excluded ones.
    pub uncovered: Vec<RepoPath>,
    /// The members of the settings' panel that still have to read some of the uncovered files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub awaited: Vec<MemberFiles>,
    /// The members that a deny rule kept from a file, which other reviewers have read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<MemberFiles>,
    /// The open findings, including those that do not hold the change up.
    pub findings: Vec<ShownFinding>,
    /// Some pass was carried over a rebase, or over a merge from the base branch.
    pub carried: bool,
    /// The uncovered files that need no review, since the base's `exclude` matches them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<RepoPath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<ExemptFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waived: Vec<ExemptFile>,
    /// The findings that were left to a follow-up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<ShownFinding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The blocking findings that were rejected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rejected: Vec<ShownFinding>,
    /// The receipts whose passes were used. Only a check against receipts fills this and the next
    /// field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<UsedReceipt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignored_receipts: Vec<IgnoredReceipt>,
    /// The flags that the next `review` needs, each after a space. They come from
    /// `BranchLedger::flag_for_another_round` and `PanelGap::flags`.
    #[serde(skip)]
    pub review_flags: String,
    /// The first changed file. A format that needs a file for every finding uses this one for a
    /// finding whose place was not found.
    #[serde(skip)]
    pub first_file: Option<RepoPath>,
}

/// A receipt whose passes cover some file of the change.
#[derive(Serialize)]
pub struct UsedReceipt {
    pub id: String,
    pub signer: String,
    pub key: String,
    pub reviews: Vec<ReceiptReview>,
}

impl GateResult {
    /// The result if only passes counted. The caller adds the findings.
    pub(super) fn of_chains(checked: &CheckedChange<'_>, chains: &Chains) -> Result<Self> {
        let first_file = checked.changes.first().map(|change| change.path.clone());
        let mut result = Self { files: checked.changes.len(), first_file, ..Self::default() };
        let unreviewed = uncovered(&checked.changes, chains);
        if !unreviewed.is_empty() {
            let exclusions = checked.settings()?.exclusions();
            for change in &unreviewed {
                let list = if exclusions.excludes(change) {
                    &mut result.excluded
                } else {
                    &mut result.uncovered
                };
                list.push(change.path.clone());
            }
        }
        for change in &checked.changes {
            for link in chains.get(change).into_iter().flatten() {
                result.carried |= link.carried_from.is_some();
                let (list, why) = match &link.reading {
                    FileStatus::Skipped(why) => (&mut result.skipped, why),
                    FileStatus::Waived(why) => (&mut result.waived, why),
                    FileStatus::Read | FileStatus::Unread => continue,
                };
                let exempt = ExemptFile { path: change.path.clone(), why: why.clone() };
                let mut of_file = list.iter().rev().take_while(|known| known.path == change.path);
                if !of_file.any(|known| *known == exempt) {
                    list.push(exempt);
                }
            }
        }
        result.pass = result.uncovered.is_empty();
        Ok(result)
    }
}

/// The result as text. `subject` follows "rubber-duck gate" in the first line, as in " for main".
/// `next` is the command to suggest if the gate is shut.
pub fn describe(result: &GateResult, subject: &str, next: &str) -> String {
    let mut page = match result.pass {
        true => format!("rubber-duck gate{subject}: open, {}\n", why_open(result)),
        false => format!("rubber-duck gate{subject}: shut\n"),
    };
    let exempt = |how: &'static str| {
        move |file: &ExemptFile| format!("{}: {how}: {}", file.path, text::one_line(&file.why))
    };
    let settled = |finding: &ShownFinding, how: &str, why: &Option<String>| {
        let why = why.as_deref().unwrap_or_default();
        format!("{} ({how}: {})", terminal::finding_line(finding), text::one_line(why))
    };
    page += &list("Open findings", result.findings.iter().map(terminal::finding_line));
    page += &list(
        match result.findings.is_empty() {
            true => "Not reviewed yet, or edited since the review",
            false => "Not reviewed yet, or held up by those findings",
        },
        result.uncovered.iter().map(ToString::to_string),
    );
    page += &list(
        "To be fixed later",
        result.follow_ups.iter().map(|finding| settled(finding, "follow-up", &finding.follow_up)),
    );
    page += &list(
        "Blocking findings that were rejected",
        result.rejected.iter().map(|finding| settled(finding, "reason", &finding.reason)),
    );
    let waived = result.waived.iter().map(exempt("waived"));
    page +=
        &list("Not read by a reviewer", waived.chain(result.skipped.iter().map(exempt("skipped"))));
    page += &list("Vouched for by", result.receipts.iter().map(signer_line));
    page += &ignored_receipts(&result.ignored_receipts);
    page.extend(result.notes.iter().map(|note| format!("{note}\n")));
    if result.pass { page } else { page + &format!("Next: {}\n", text::printable(next)) }
}

/// The command to suggest when a check against receipts is shut. `push_command` is how this user
/// pushes a receipt.
pub fn next_with_receipts(result: &GateResult, base: &str, push_command: &str) -> String {
    let base = flag("--base", base);
    if result.uncovered.is_empty() {
        // Only findings keep the gate shut, so their signer has to push a newer receipt.
        format!("rubber-duck review {base} && rubber-duck receipt push {base} # by that signer")
    } else {
        format!("rubber-duck review {base}{} && {push_command}", result.review_flags)
    }
}

/// Annotations for GitHub Actions: one for each uncovered or waived file, and one for each listed
/// finding.
pub fn annotations(result: &GateResult, next: &str) -> String {
    use AnnotationLevel::{Error, Notice, Warning};
    let mut page = String::new();
    let mut add = |level, title: &str, path, line: Option<u32>, message: &str| {
        let lines = line.map(|line| (line, line));
        page += &Annotation { level, title, path, lines, message }.command();
    };
    for path in &result.uncovered {
        let message = format!("This version of the file has not passed review. Next: {next}");
        add(Error, "Not reviewed", Some(path), None, &message);
    }
    for ExemptFile { path, why } in &result.waived {
        add(Warning, "Review waived", Some(path), None, why);
    }
    for (level, title, findings) in [
        (if result.pass { Warning } else { Error }, "Open finding", &result.findings),
        (Warning, "Rejected blocking finding", &result.rejected),
        (Notice, "To be fixed later", &result.follow_ups),
    ] {
        for ShownFinding { details, reason, .. } in findings {
            let message = format!("{}\n{}", details.claim, reason.as_deref().unwrap_or_default());
            add(level, title, details.path.as_ref(), details.line, message.trim_end());
        }
    }
    page
}

/// The same facts as `annotations` gives, as issues for GitLab's Code Quality report.
pub fn issues(result: &GateResult) -> Vec<Issue> {
    let first_file = result.first_file.as_ref();
    let issue = |finding| Issue::of_finding(finding, first_file);
    let mut issues = Vec::from_iter(result.findings.iter().map(issue));
    issues.extend(result.uncovered.iter().map(Issue::unread));
    // An empty report would read as "all is well".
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

/// A title with one indented line for each item, or an empty string if there are no items.
pub fn list(title: &str, items: impl Iterator<Item = String>) -> String {
    let lines = items.map(|item| format!("  {}\n", text::printable(&item).replace('\n', " ")));
    let lines = String::from_iter(lines);
    if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
}

/// The list of ignored receipts, with the reason for each.
pub fn ignored_receipts(ignored: &[IgnoredReceipt]) -> String {
    // The list starts from the end, where the receipts are that are known to be about this change.
    // Those that could not be read come before them.
    let shown = ignored.iter().rev().take(MOST_IGNORED);
    let lines = shown.map(|receipt| text::clip(&format!("{}: {}", receipt.id, receipt.why), 200));
    let more = ignored.len().saturating_sub(MOST_IGNORED);
    let rest = (more > 0).then(|| format!("and {more} more, which --format json lists"));
    list("Ignored receipts", lines.chain(rest))
}

fn signer_line(receipt: &UsedReceipt) -> String {
    let mut reviews = Vec::from_iter(receipt.reviews.iter().map(ReceiptReview::label));
    reviews.sort();
    reviews.dedup();
    let reviews = String::from_iter(reviews.iter().map(|review| format!(" ({review})")));
    format!("{}, in receipt {}{reviews}", receipt.signer, receipt.id)
}

/// As in "2 files passed review, and 1 file waived".
fn why_open(result: &GateResult) -> String {
    let mut waived = Vec::from_iter(result.waived.iter().map(|file| &file.path));
    waived.dedup();
    let reviewed = result.files - result.excluded.len() - waived.len();
    let mut reasons = Vec::new();
    if reviewed > 0 && result.carried {
        reasons.push(format!(
            "{} passed review (a review on an earlier base still applies)",
            count(reviewed, "file")
        ));
    } else if reviewed > 0 {
        reasons.push(format!("{} passed review", count(reviewed, "file")));
    }
    if !waived.is_empty() {
        reasons.push(format!("{} waived", count(waived.len(), "file")));
    }
    if !result.excluded.is_empty() {
        reasons.push(format!("{} excluded by the settings", count(result.excluded.len(), "file")));
    }
    if reasons.is_empty() { "no file has changed".to_owned() } else { reasons.join(", and ") }
}
