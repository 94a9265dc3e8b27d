//! The comments on a pull request, and the report file, as Markdown.

use super::answer::{Class, Item};
use super::ending::Ending;
use super::history::Trust;
use super::review::{PullVerdict, Pushed, ReviewSummary};
use super::rework::NEEDS_HUMAN;
use super::verdict_line::{HiddenLine, PostedVerdict};
use super::{TITLE, sanitize};
use crate::base::text::{self, count};
use crate::change::Oid;
use crate::finding::reproduction::Reproduction;
use crate::github::COMMENT_CHARACTERS;

/// The limits on the length of each text in a comment, tried in turn until the comment fits.
const SHORTENINGS: [usize; 4] = [usize::MAX, 2000, 500, 150];
const LONGEST_REASON: usize = 1500;

impl ReviewSummary {
    /// The body of stage 02's `handoff.md`.
    pub fn handoff(&self, posted: &PostedVerdict) -> String {
        format!(
            "- reviewed_head_sha: {}\n- verdict: {}\n- must_fix_open: {}\n- fixes_needed: {}\n\n{}",
            posted.head,
            self.review.verdict().name(),
            self.review.must_fix().count(),
            !self.review.to_fix().is_empty(),
            self.report(posted)
        )
    }

    /// The verdict's comment, shortened until GitHub accepts it: first the texts are cut, and then
    /// items are dropped from the end. The hidden lines at its top are never cut.
    pub fn comment(&self, posted: &PostedVerdict, trust: &Trust) -> String {
        let hidden = posted.lines(&trust.prefix, trust.pr);
        let mut rows = self.review.items.len();
        let mut limits = SHORTENINGS.into_iter();
        let mut limit = usize::MAX;
        loop {
            match limits.next() {
                Some(next) => limit = next,
                None => rows = rows * 3 / 4,
            }
            let comment = format!("{hidden}{}", self.markdown(posted, limit, rows));
            // GitHub counts code points or UTF-16 units; the latter are never fewer.
            if comment.encode_utf16().count() <= COMMENT_CHARACTERS || limits.len() + rows == 0 {
                return comment;
            }
        }
    }

    /// The body of the report file: the comment's text in full, and the name of every file.
    pub fn report(&self, posted: &PostedVerdict) -> String {
        let mut report = self.markdown(posted, usize::MAX, usize::MAX);
        for (title, files) in
            [("Unread", &self.unread), ("Skipped", &self.skipped), ("Read", &self.read)]
        {
            let list =
                files.iter().map(|file| format!("- {}\n", sanitize::markdown(file, usize::MAX)));
            report += &section(title, list.collect::<String>().trim_end());
        }
        report
    }

    /// The visible text: the verdict, what the author has to do, and the details in folded blocks.
    /// Each text is cut to `limit` characters, and only the first `rows` items are listed.
    fn markdown(&self, posted: &PostedVerdict, limit: usize, rows: usize) -> String {
        let Self { review, .. } = self;
        let title = if review.verdict() == PullVerdict::Ready { "ready" } else { "needs work" };
        let status = match (&review.flaw, review.must_fix().count()) {
            (Some(flaw), _) => format!(
                "The review could not be relied on, even when repeated: {}",
                sanitize::markdown(flaw, limit.min(LONGEST_REASON))
            ),
            (None, 0) => "No must-fix item is open.".to_owned(),
            (None, open) => format!("{} open.", count(open, "must-fix item")),
        };
        let mut markdown = format!("{TITLE}{title}\n\n{status}\n");
        markdown += &paragraph(&sanitize::prose(&review.summary, limit));
        if self.same_vendor {
            markdown += "\n**Note:** no other reviewer could run, so it is from the same vendor as the agent that called.\n";
        }
        let list = |class: Class, is_fixed: bool| {
            let items = review.items.iter().take(rows);
            let items = items.filter(|item| item.class == class && self.is_fixed(item) == is_fixed);
            Vec::from_iter(items.map(|item| self.entry(item, limit))).join("\n")
        };
        for class in [Class::MustFix, Class::NiceToHave] {
            markdown += &section(class.title(), &list(class, false));
        }
        markdown += &section("Fixed", &list(Class::Discard, true));
        if rows < review.items.len() {
            markdown += &format!("\nAnd {} more.\n", review.items.len() - rows);
        }
        markdown += &paragraph(&self.fixes_text(limit));
        markdown += &folded(Class::Discard.title(), &list(Class::Discard, false));
        markdown += &folded("How it was reviewed", &self.how_reviewed(posted, limit));
        if limit != usize::MAX {
            markdown += "\n_Shortened to fit a comment; the run's report file has everything._\n";
        }
        markdown
    }

    /// One item as an entry of a Markdown list.
    fn entry(&self, item: &Item, limit: usize) -> String {
        let mut place = sanitize::code(&item.place, limit);
        if let Some(found) = self.places.get(&item.id) {
            place = format!("[{place}]({})", found.url);
        }
        let [claim, evidence] =
            [&item.claim, &item.evidence].map(|text| sanitize::prose(text, limit));
        let id = sanitize::markdown(&item.id, limit);
        let mut entry = format!("- **{id}** {place}: {claim}{}", folded("Evidence", &evidence));
        if let Some(Reproduction { script, reproduced, .. }) = &item.reproduction {
            let title = match reproduced {
                Some(true) => "Reproduction, which we ran and saw fail",
                Some(false) => "Reproduction, which showed nothing when we ran it",
                None => "Reproduction, which we have not run",
            };
            entry += &folded(title, &sanitize::prose(&text::fenced(script, "sh"), limit));
        }
        // Every line after the first is indented, so that Markdown keeps it inside the list entry.
        let lines =
            entry.lines().skip(1).map(|line| format!("\n{}", format!("  {line}").trim_end()));
        entry.lines().take(1).map(str::to_owned).chain(lines).collect::<String>() + "\n"
    }

    fn how_reviewed(&self, posted: &PostedVerdict, limit: usize) -> String {
        let text = |words: &str| sanitize::markdown(words, limit);
        let mut markdown = format!(
            "{}\n**Scope:** {}; tier {}; first review {}\n\
             **Reviewer:** {}, which read {} of {} ({} skipped); confinement: {}\n",
            head_and_patch_id(posted),
            text(&self.scope),
            self.review.tier.name(),
            self.first_review.name(),
            text(&self.reviewer),
            self.read.len(),
            count(self.read.len() + self.unread.len(), "file"),
            self.skipped.len(),
            text(&self.confinement),
        );
        for (title, words) in
            [("Intent", &self.review.intent), ("Tests and docs", &self.review.tests_and_docs)]
        {
            if !words.trim().is_empty() {
                markdown += &format!("\n**{title}:** {}\n", sanitize::prose(words, limit));
            }
        }
        markdown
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

/// Like [`section`] and [`folded`], this gives an empty string for empty `content`.
fn paragraph(content: &str) -> String {
    if content.is_empty() { String::new() } else { format!("\n{}\n", content.trim_end()) }
}

fn section(title: &str, content: &str) -> String {
    if content.is_empty() {
        String::new()
    } else {
        format!("\n### {title}\n{}", paragraph(content))
    }
}

fn folded(title: &str, content: &str) -> String {
    if content.is_empty() {
        return String::new();
    }
    format!("\n<details><summary>{title}</summary>\n{}\n</details>\n", paragraph(content))
}

fn head_and_patch_id(posted: &PostedVerdict) -> String {
    let patch_id = posted.patch_id.as_ref().map_or("-", Oid::as_str);
    format!("**Head reviewed:** `{}`\n**Patch-id:** `{patch_id}`", posted.head)
}

/// The visible text of a carried verdict.
pub fn carry_note(posted: &PostedVerdict) -> String {
    let start = |id: &Oid, length: usize| id.as_str().chars().take(length).collect::<String>();
    format!(
        "Verdict carried: patch-id unchanged (`{}` → `{}`, patch-id `{}`).\n",
        start(posted.carried_from.as_ref().unwrap_or(&posted.head), 7),
        start(&posted.head, 7),
        posted.patch_id.as_ref().map_or("-", Oid::short),
    )
}

/// The short second comment that follows a `needs-work` verdict. `None` for the other endings.
pub fn notice(ending: Ending, posted: &PostedVerdict, trust: &Trust, repo: &str) -> Option<String> {
    let mut fields = vec![("repo", repo)];
    let title = if ending == Ending::FirstFail {
        fields.push(("verdict", ending.verdict().name()));
        "Double-check did not pass"
    } else {
        "Re-check did not pass"
    };
    let marker = HiddenLine::write(&trust.prefix, ending.notice()?, trust.pr, &fields);
    let open = posted.open_items().iter().take(20).map(|item| {
        let (id, place) = (sanitize::markdown(&item.id, 200), sanitize::code(&item.place, 200));
        format!("- **{id}** {place}: {}\n", sanitize::prose(&text::one_line(&item.claim), 200))
    });
    Some(format!(
        "{marker}\n**{title}** at {}: the verdict is needs-work.\n\n{}\n\
         Push a fix and run double-check again. This note is posted once; the latest \
         double-check comment always says what is open.\n",
        posted.head,
        open.collect::<String>(),
    ))
}

/// The comment with which a rework stops and asks for a person.
pub fn needs_human(reason: &str) -> String {
    format!(
        "{NEEDS_HUMAN}: the rework stopped, and the labels are as they were.\n\nReason: {}\n\n\
         Once that is settled, delete this comment, or post a new review: one that requests \
         changes, or a comment that starts with the heading `## CTO review`.\n",
        sanitize::markdown(reason, LONGEST_REASON)
    )
}

/// The comment which says that a rework is done, under the hidden line `marker`.
pub fn rework_note(marker: &str, commit: Option<&Oid>) -> String {
    let done = match commit {
        Some(commit) => format!("pushed {commit} for the code items of the latest review"),
        None => "the latest review leaves no code item".to_owned(),
    };
    format!("{marker}\nRework: {done}. A double-check follows.\n")
}
