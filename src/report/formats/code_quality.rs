//! `--format gitlab`: GitLab's Code Quality report, which a merge request shows without needing a
//! token.
//!
//! That report is only a list of issues, and an empty list reads as "all is well". So anything else
//! that keeps a change from getting its passes becomes an issue too, such as a failure or an unread
//! file.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::{findings, wording};
use crate::base::error::{Failure, Result};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::finding::details::{Impact, Severity};
use crate::ledger::convergence::State;
use crate::report::findings::ShownFinding;
use crate::report::{ExemptFile, Report};

/// GitLab's severities.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum IssueLevel {
    Info,
    Minor,
    Major,
    Critical,
    Blocker,
}

/// One entry of the Code Quality report.
pub struct Issue {
    level: IssueLevel,
    path: Option<RepoPath>,
    line: Option<u32>,
    description: String,
    /// The text from which the fingerprint is made, by which GitLab recognises the issue in a later
    /// pipeline. It leaves out a finding's id and line, since those may differ there.
    identity: String,
}

impl Issue {
    /// An issue that is not a finding. GitLab wants a file for every issue, so pass a `path` if
    /// there is one.
    pub fn new(level: IssueLevel, path: Option<&RepoPath>, description: String) -> Self {
        let identity = json!([path, description]).to_string();
        Self { level, path: path.cloned(), line: None, description, identity }
    }

    /// A finding whose place was not found is put in the file `fallback`, and its description says
    /// which place the reviewer named.
    pub fn of_finding(finding: &ShownFinding, fallback: Option<&RepoPath>) -> Self {
        let details = &finding.details;
        let level = match details.harm() {
            (Severity::Blocking, Impact::High) => IssueLevel::Blocker,
            (Severity::Blocking, Impact::Medium) => IssueLevel::Critical,
            (Severity::Blocking, Impact::Low) => IssueLevel::Major,
            (Severity::NonBlocking, Impact::High | Impact::Medium) => IssueLevel::Minor,
            (Severity::NonBlocking, Impact::Low) => IssueLevel::Info,
        };
        let (path, line, place) = match details.found_path() {
            Some(path) => (Some(path), details.line, String::new()),
            None => {
                let place = format!(" ({})", findings::location(finding));
                (fallback.or(details.path.as_ref()), None, place)
            }
        };
        Self {
            level,
            path: path.cloned(),
            line,
            description: format!("{} {}{place}", finding.id, details.claim),
            identity: json!([details.path, details.claim]).to_string(),
        }
    }

    /// Marks the issue as one that holds nothing up. `how` is the kind of answer, such as
    /// "rejected", and `why` is the user's reason.
    pub fn settled(mut self, how: &str, why: Option<&str>) -> Self {
        self.description += &format!(" ({how}: {})", why.unwrap_or_default());
        Self { level: IssueLevel::Info, ..self }
    }

    pub fn unread(path: &RepoPath) -> Self {
        let description = format!("Not reviewed: this version of {path} has not passed review");
        Self::new(IssueLevel::Blocker, Some(path), description)
    }

    pub fn waived(ExemptFile { path, why }: &ExemptFile) -> Self {
        Self::new(IssueLevel::Info, Some(path), format!("Review waived: {why}"))
    }

    pub fn of_failure(failure: &Failure, path: Option<&RepoPath>) -> Self {
        Self::new(IssueLevel::Blocker, path, format!("No result: {}", failure.reason))
    }
}

/// The issues of a review.
pub fn issues(report: &Report) -> Vec<Issue> {
    let first_file = report.first_file();
    // Settled findings are numbered too. So if two findings have the same identity, the second
    // keeps its fingerprint when the first is settled.
    let all =
        numbered(report.findings.iter().map(|finding| Issue::of_finding(finding, first_file)));
    let open = (report.findings.iter().zip(all)).filter(|(finding, _)| finding.is_open_in_change());
    let mut issues = Vec::from_iter(open.map(|(_, issue)| issue));
    issues.extend(report.coverage.unread.iter().map(Issue::unread));
    // The headline becomes an issue where no other issue says that something is wrong.
    let needs_headline = match report.state {
        State::Converged | State::Done => false,
        State::NoReview | State::Failed | State::Running | State::Stale => report.failure.is_none(),
        State::FindingsOpen | State::FilesUnread | State::NeedsAnswer | State::RoundLimit => {
            issues.is_empty()
        }
    };
    if needs_headline {
        issues.push(Issue::new(IssueLevel::Blocker, first_file, wording::headline(report)));
    }
    issues.extend(report.failure.iter().map(|failure| Issue::of_failure(failure, first_file)));
    issues.extend(report.coverage.waived.iter().map(Issue::waived));
    issues
}

/// The JSON of a Code Quality report with these issues.
pub fn page(issues: impl IntoIterator<Item = Issue>) -> Result<String> {
    let entry = |issue: Issue| -> Value {
        json!({
            "description": text::one_line(&issue.description),
            "check_name": "rubber-duck",
            "fingerprint": text::digest(&issue.identity),
            "severity": issue.level,
            "location": {
                "path": issue.path.as_ref().map_or(".", RepoPath::as_str),
                "lines": {"begin": issue.line.unwrap_or(1).max(1)},
            },
        })
    };
    Ok(text::printable_json(&Vec::from_iter(numbered(issues).map(entry)))?)
}

/// Makes the identities unique by adding a number to each repeat. GitLab would show two issues with
/// the same fingerprint as one.
fn numbered(issues: impl IntoIterator<Item = Issue>) -> impl Iterator<Item = Issue> {
    let mut seen = HashMap::new();
    issues.into_iter().map(move |mut issue| {
        let earlier = seen.entry(issue.identity.clone()).or_insert(0);
        if *earlier > 0 {
            issue.identity += &earlier.to_string();
        }
        *earlier += 1;
        issue
    })
}
