//! The comments on a pull request, and the report file, as Markdown.

use serde::{Deserialize, Serialize};

use super::answer::Item;
use super::ending::Ending;
use super::history::{Freshness, Trust};
use super::receipt::{Marker, Receipt};
use super::review::{Assessment, Readiness};
use super::rework::NEEDS_HUMAN;
use super::sanitize;
use crate::domain::change::Oid;
use crate::domain::text::count;
use crate::github::COMMENT_CHARACTERS;

/// How a verdict's visible text starts.
pub const TITLE: &str = "## Double-check: ";
/// The limits on one text, tried in turn until the comment fits.
const SHORTENINGS: [usize; 4] = [usize::MAX, 2000, 500, 150];
const LONGEST_REASON: usize = 1500;

/// Everything that is said about one review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewSummary {
    #[serde(flatten)]
    pub review: Assessment,
    /// The CLI, and its model where known.
    pub reviewer: String,
    /// It is the CLI of the agent that ran the double-check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub same_vendor: bool,
    /// What kept it from writing.
    pub confinement: String,
    /// `full` or `delta`, and why.
    pub scope: String,
    pub first_review: Freshness,
    pub read: Vec<String>,
    pub unread: Vec<String>,
    /// Each with its reason.
    pub skipped: Vec<String>,
    pub fixes: Fixes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Fixes {
    pub pushed: Option<Pushed>,
    /// Why items that need a fix got none.
    pub withheld: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pushed {
    pub commit: Oid,
    /// The ids of the items that it fixes.
    pub items: Vec<String>,
    /// The commands that passed.
    pub checks: Vec<String>,
}

impl ReviewSummary {
    pub fn fixes_pushed(&self) -> usize {
        self.fixes.pushed.as_ref().map_or(0, |pushed| pushed.items.len())
    }

    pub fn ruling(&self, item: &Item) -> &'static str {
        let is_fixed = self.fixes.pushed.iter().any(|pushed| pushed.items.contains(&item.id));
        if is_fixed { "FIXED" } else { item.class.name() }
    }

    pub fn handoff(&self, receipt: &Receipt) -> String {
        format!(
            "- reviewed_head_sha: {}\n- verdict: {}\n- must_fix_open: {}\n- fixes_needed: {}\n\n{}",
            receipt.head,
            self.review.verdict().name(),
            self.review.must_fix().count(),
            !self.review.to_fix().is_empty(),
            self.report(receipt)
        )
    }

    /// The curated comment, shortened until GitHub takes it. Its head is never cut.
    pub fn comment(&self, receipt: &Receipt, trust: &Trust) -> String {
        let hidden = receipt.lines(&trust.prefix, trust.pr);
        let mut rows = self.review.items.len();
        let mut limits = SHORTENINGS.into_iter();
        let mut limit = usize::MAX;
        loop {
            match limits.next() {
                Some(next) => limit = next,
                None => rows = rows * 3 / 4,
            }
            let comment = format!("{hidden}{}", self.markdown(receipt, limit, rows));
            // GitHub counts code points or UTF-16 units; the latter are never fewer.
            if comment.encode_utf16().count() <= COMMENT_CHARACTERS || limits.len() + rows == 0 {
                return comment;
            }
        }
    }

    /// The comment's text uncut, and every file by name.
    pub fn report(&self, receipt: &Receipt) -> String {
        let mut report = self.markdown(receipt, usize::MAX, usize::MAX);
        for (title, files) in
            [("Unread", &self.unread), ("Skipped", &self.skipped), ("Read", &self.read)]
        {
            let list =
                files.iter().map(|file| format!("- {}\n", sanitize::markdown(file, usize::MAX)));
            report += &section(title, list.collect::<String>().trim_end());
        }
        report
    }

    fn markdown(&self, receipt: &Receipt, limit: usize, rows: usize) -> String {
        let Self { review, .. } = self;
        let text = |words: &str| sanitize::markdown(words, limit);
        let standing = match (&review.flaw, review.must_fix().count()) {
            (Some(flaw), _) => format!(
                "The review could not be relied on, even when repeated: {}",
                sanitize::markdown(flaw, limit.min(LONGEST_REASON))
            ),
            (None, 0) => "No must-fix item is open.".to_owned(),
            (None, open) => format!("{} open.", count(open, "must-fix item")),
        };
        let title = if review.verdict() == Readiness::Ready { "ready" } else { "needs work" };
        let files = self.read.len() + self.unread.len();
        let mut markdown = format!(
            "{TITLE}{title}\n\n{standing}\n\n{}\n\
             **Scope:** {}; tier {}; first review {}\n\
             **Reviewer:** {}, which read {} of {} ({} skipped); confinement: {}\n",
            visible_receipt(receipt),
            text(&self.scope),
            review.tier.name(),
            self.first_review.name(),
            text(&self.reviewer),
            self.read.len(),
            count(files, "file"),
            self.skipped.len(),
            text(&self.confinement),
        );
        if self.same_vendor {
            markdown += "**Note:** no other reviewer could run, so it is from the same vendor as the agent that called.\n";
        }
        markdown += &section("Intent", &text(&review.intent));
        markdown += &section("Findings", &self.table(limit, rows));
        markdown += &section("Fixes", &self.fixes_text(limit));
        markdown += &section("Tests and docs", &text(&review.tests_and_docs));
        markdown += &section("Summary", &text(&review.summary));
        if limit != usize::MAX {
            markdown += "\n_Shortened to fit a comment; the run's report file has everything._\n";
        }
        markdown
    }

    fn table(&self, limit: usize, rows: usize) -> String {
        let items = &self.review.items;
        if items.is_empty() {
            return String::new();
        }
        let row = |item: &Item| {
            let class = self.ruling(item);
            let [id, place, claim, evidence] = [&item.id, &item.place, &item.claim, &item.evidence]
                .map(|words| sanitize::markdown(words, limit));
            format!("\n| {id} | {class} | {place} | {claim} | {evidence} |")
        };
        let mut table =
            "| Id | Ruling | Where | Finding | Evidence |\n|---|---|---|---|---|".to_owned();
        table.extend(items.iter().take(rows).map(row));
        if rows < items.len() {
            table += &format!("\n\nAnd {} more.", items.len() - rows);
        }
        table
    }

    fn fixes_text(&self, limit: usize) -> String {
        let pushed = self.fixes.pushed.iter().map(|Pushed { commit, checks, .. }| {
            let checks = match sanitize::markdown(&checks.join("; "), limit) {
                none if none.is_empty() => "No checks were run.".to_owned(),
                checks => format!("Checks passed: {checks}"),
            };
            format!("Pushed {commit}, then reviewed again. {checks}")
        });
        let withheld = (self.fixes.withheld.iter())
            .map(|why| format!("Not pushed: {}", sanitize::markdown(why, limit)));
        pushed.chain(withheld).collect::<Vec<_>>().join("\n\n")
    }
}

fn section(title: &str, content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("\n### {title}\n\n{content}\n") }
}

fn visible_receipt(receipt: &Receipt) -> String {
    let patch_id = receipt.patch_id.as_ref().map_or("-", Oid::as_str);
    format!("**Head reviewed:** `{}`\n**Patch-id:** `{patch_id}`", receipt.head)
}

pub fn carry_note(receipt: &Receipt) -> String {
    let start = |id: &Oid, length: usize| id.as_str().chars().take(length).collect::<String>();
    format!(
        "Verdict carried: patch-id unchanged (`{}` → `{}`, patch-id `{}`).\n",
        start(receipt.carried_from.as_ref().unwrap_or(&receipt.head), 7),
        start(&receipt.head, 7),
        receipt.patch_id.as_ref().map_or("-", Oid::short),
    )
}

/// The second comment of an ending that withholds the label.
pub fn notice(ending: Ending, receipt: &Receipt, trust: &Trust, repo: &str) -> Option<String> {
    let mut fields = vec![("repo", repo)];
    let title = if ending == Ending::FirstFail {
        fields.push(("verdict", ending.verdict().name()));
        "Double-check did not pass"
    } else {
        "Re-check did not pass"
    };
    let marker = Marker::write(&trust.prefix, ending.notice()?, trust.pr, &fields);
    let open = receipt.open_items().iter().take(20).map(|item| {
        let [id, place, claim] =
            [&item.id, &item.place, &item.claim].map(|words| sanitize::markdown(words, 200));
        format!("- {id} ({place}): {claim}\n")
    });
    Some(format!(
        "{marker}\n**{title}** at {}: the verdict is needs-work.\n\n{}\n\
         Push a fix and run double-check again. This note is posted once; the latest \
         double-check comment always says what is open.\n",
        receipt.head,
        open.collect::<String>(),
    ))
}

pub fn needs_human(reason: &str) -> String {
    format!(
        "{NEEDS_HUMAN}: the rework stopped, and the labels are as they were.\n\nReason: {}\n\n\
         Once that is settled, delete this comment or post a new review.\n",
        sanitize::markdown(reason, LONGEST_REASON)
    )
}

pub fn rework_note(marker: &str, commit: Option<&Oid>) -> String {
    let done = match commit {
        Some(commit) => format!("pushed {commit} for the code items of the latest review"),
        None => "the latest review leaves no code item".to_owned(),
    };
    format!("{marker}\nRework: {done}. A double-check follows.\n")
}
