//! What the comments of a pull request say about earlier reviews, and whose word counts.

use std::collections::BTreeSet;

use super::answer::Item;
use super::ending::Ending;
use super::review::{Freshness, PullVerdict};
use super::verdict_line::{HiddenLine, PostedVerdict};
use crate::change::Oid;
use crate::github::types::{Comment, Discussion};

/// Bounds what one comment can demand of a review.
const MOST_NAMED_FINDINGS: usize = 100;

pub struct Trust {
    pub prefix: String,
    pub pr: u64,
    /// Our own login and the trusted ones. `name` is not `name[bot]`: anyone may register it.
    pub logins: Vec<String>,
}

pub struct FirstReview {
    pub comment: Comment,
    pub state: Freshness,
}

impl Trust {
    pub fn is_trusted(&self, comment: &Comment) -> bool {
        let author = &comment.user.login;
        !author.is_empty() && self.logins.iter().any(|login| login.eq_ignore_ascii_case(author))
    }

    pub fn hidden_line<'a>(&self, comment: &'a Comment, kind: &str) -> Option<HiddenLine<'a>> {
        if !self.is_trusted(comment) {
            return None;
        }
        HiddenLine::read(&comment.body, &self.prefix, kind, self.pr)
    }

    /// Whether it is one of our notices, rework notes or inline copies of a verdict's findings. None
    /// is an opinion of its own.
    pub fn is_notice(&self, comment: &Comment) -> bool {
        let mut kinds = Ending::NOTICES.into_iter().chain([
            super::REWORK_NOTE,
            super::INLINE_REVIEW,
            super::INLINE_FINDING,
        ]);
        kinds.any(|kind| self.hidden_line(comment, kind).is_some())
    }

    /// Whether anything is said that a finding could come from.
    pub fn has_comments(&self, discussion: &Discussion) -> bool {
        discussion.all().any(|said| !said.body.is_empty() && !self.is_notice(said))
    }

    /// The receipt of a trusted comment that is unedited, since anyone with write access can edit.
    pub fn posted_verdict(&self, comment: &Comment) -> Option<PostedVerdict> {
        if !self.is_trusted(comment) || !comment.is_unedited {
            return None;
        }
        PostedVerdict::read(&comment.body, &self.prefix, self.pr)
    }

    /// The newest receipt. `None` if that is edited or damaged, which must not bring back the one
    /// before.
    pub fn latest_verdict<'a>(
        &self,
        comments: &'a [Comment],
    ) -> Option<(&'a Comment, PostedVerdict)> {
        let newest = comments.iter().rfind(|comment| self.is_verdict_comment(comment))?;
        Some((newest, self.posted_verdict(newest)?))
    }

    /// Whether a trusted login posted the comment with a receipt, readable or not.
    fn is_verdict_comment(&self, comment: &Comment) -> bool {
        if !self.is_trusted(comment) {
            return false;
        }
        let start = PostedVerdict::start(&self.prefix);
        if comment.is_unedited {
            return comment.body.starts_with(&start);
        }
        // An edit can move the receipt off the first line, or remove it.
        comment.body.lines().any(|line| line.starts_with(&start) || line.starts_with(super::TITLE))
    }

    /// The must-fix items that the newest verdict left open. Where they cannot all be known, one
    /// item stands for the rest, so that a damaged record closes nothing. Our own items on secrets are left
    /// out, since each review finds them anew.
    pub fn open_items(&self, comments: &[Comment], is_labelled_needs_work: bool) -> Vec<Item> {
        let Some(comment) = comments.iter().rfind(|comment| self.is_verdict_comment(comment))
        else {
            return Vec::new();
        };
        let may_have_lost_items = match self.posted_verdict(comment) {
            Some(posted) => lacks_items(&posted, comment),
            // Items may be gone, and the verdict may have been changed too.
            None => is_labelled_needs_work || comment.body.contains("verdict=needs-work"),
        };
        let mut items = match PostedVerdict::read(&comment.body, &self.prefix, self.pr) {
            Some(posted) => posted.open_items().to_vec(),
            None => Vec::new(),
        };
        items.retain(|item| !item.is_secret_item());
        if may_have_lost_items {
            items.push(Item::for_lost_items(&items));
        }
        items
    }

    /// The comment that already says what `receipt` says. A rework asks for a new one.
    pub fn find_posted<'a>(
        &self,
        comments: &'a [Comment],
        posted: &PostedVerdict,
    ) -> Option<&'a Comment> {
        let rework =
            comments.iter().rposition(|note| self.hidden_line(note, super::REWORK_NOTE).is_some());
        let (comment, latest) = self.latest_verdict(&comments[rework.unwrap_or(0)..])?;
        latest.makes_redundant(posted).then_some(comment)
    }

    /// Whether a trusted login has said anything after `posted`, our notices aside.
    pub fn has_trusted_comment_after(&self, posted: &Comment, discussion: &Discussion) -> bool {
        let comments = discussion.comments.iter().filter(|comment| comment.id > posted.id);
        let reviews =
            discussion.reviews.iter().filter(|review| review.created_at > posted.created_at);
        comments.chain(reviews).any(|said| self.is_trusted(said) && !self.is_notice(said))
    }

    /// The newest comment or review with a `Head reviewed` line, second reviews aside. Anyone's
    /// will do, since its findings are only claims, but a trusted one comes first.
    pub fn first_review(&self, discussion: &Discussion, head: &Oid) -> Option<FirstReview> {
        let (comment, reviewed) = (discussion.comments.iter().chain(&discussion.reviews))
            .filter(|comment| PostedVerdict::read(&comment.body, &self.prefix, self.pr).is_none())
            .filter(|comment| !self.is_notice(comment))
            .filter_map(|comment| Some((comment, head_reviewed(&comment.body)?)))
            .max_by_key(|(comment, _)| (self.is_trusted(comment), &comment.created_at))?;
        let state = if reviewed == *head { Freshness::Current } else { Freshness::Stale };
        Some(FirstReview { comment: comment.clone(), state })
    }
}

/// Whether the receipt's verdict had must-fix items that its record does not give.
fn lacks_items(posted: &PostedVerdict, comment: &Comment) -> bool {
    match &posted.details {
        None => posted.verdict == Some(PullVerdict::NeedsWork),
        // Some releases store no item when there are too many, and only the table shows them.
        Some(details) => {
            !details.complete && details.open.is_empty() && comment.body.contains("| MUST FIX |")
        }
    }
}

impl FirstReview {
    /// The ids, such as `R1`, with which its rows, list items or headings start.
    pub fn named_findings(&self) -> BTreeSet<String> {
        self.comment.body.lines().filter_map(finding_id).take(MOST_NAMED_FINDINGS).collect()
    }
}

fn finding_id(line: &str) -> Option<String> {
    let line = line.trim_start_matches(['|', '-', '*', '#', '[', '`', ' ']);
    let word = line.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
    word.strip_prefix('R')?.parse::<u16>().ok()?;
    Some(word.to_owned())
}

/// The commit in the comment's last `Head reviewed` line.
fn head_reviewed(body: &str) -> Option<Oid> {
    body.lines().rev().find_map(|line| {
        let (head, _) = line.strip_prefix("**Head reviewed:** `")?.split_once('`')?;
        if head.len() == 40 { Oid::parse(head) } else { None }
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn trust() -> Trust {
        Trust { prefix: "pylot".into(), pr: 7, logins: vec!["duck[bot]".into(), "CTO".into()] }
    }

    /// Unedited comments, in order, with ids from 1.
    pub fn thread(said: &[(&str, &str)]) -> Discussion {
        let comment = |((login, body), id): (&(&str, &str), u64)| {
            let time = format!("2026-01-01T00:00:{id:02}Z");
            let json = serde_json::json!({
                "id": id, "user": {"login": login}, "body": body, "created_at": time,
            });
            Comment { is_unedited: true, ..serde_json::from_value(json).unwrap() }
        };
        Discussion { comments: said.iter().zip(1..).map(comment).collect(), ..Default::default() }
    }

    pub fn verdict_line(head: char, verdict: PullVerdict) -> String {
        PostedVerdict::sample(head, verdict).lines("pylot", 7)
    }

    #[test]
    fn only_an_unedited_verdict_line_of_a_trusted_login_counts() {
        let ready = verdict_line('a', PullVerdict::Ready);
        let mut comments =
            thread(&[("cto", &ready), ("duck[bot]", &ready), ("duck", &ready), ("", &ready)])
                .comments;
        assert_eq!(trust().latest_verdict(&comments).unwrap().0.id, 2);
        comments[1].is_unedited = false;
        assert!(trust().latest_verdict(&comments).is_none());
    }

    #[test]
    fn details_that_cannot_be_read_or_trusted_leave_an_item_open() {
        let item = r#"{"id":"D1","origin":"new","class":"must_fix","worth_fixing":true,"where":"a","claim":"c","evidence":"e"}"#;
        let details = format!(
            r#"<!-- rubber-duck:record v=1 {{"merge_base":"{}","tier":"low","complete":true,"open":[{item}]}} -->"#,
            "a".repeat(40)
        );
        let [ready, failed] =
            [PullVerdict::Ready, PullVerdict::NeedsWork].map(|verdict| verdict_line('a', verdict));
        let whole = format!("{failed}{details}");
        let emptied = whole.replace(item, "").replace("true", "false");
        let open = |body: &str, is_edited: bool, is_labelled: bool| {
            let mut comments = thread(&[("cto", body)]).comments;
            comments[0].is_unedited = !is_edited;
            let items = trust().open_items(&comments, is_labelled);
            items.into_iter().map(|item| item.id).collect::<Vec<_>>().join(" ")
        };
        for (body, expected) in [
            (whole.clone(), "D1"),
            (whole.replace(r#""origin""#, r#""later":[1],"origin""#), "D1"),
            (whole.replace(r#""tier""#, r#""later":{},"tier""#), "D1"),
            (whole.replace("must_fix", "a_later_class"), "P1"),
            (whole.replace("v=1", "v=2"), "P1"),
            (whole.replace("]}", "]"), "P1"),
            (failed.clone(), "P1"),
            (whole.replace(" verdict=", " later verdict="), "P1"),
            (format!("Quoting:\n{whole}"), ""),
            (format!("{emptied}\n| D1 | MUST FIX | a |"), "P1"),
            (emptied, ""),
            (ready.clone(), ""),
        ] {
            assert_eq!(open(&body, false, true), expected, "{body}");
        }
        assert_eq!(open(&whole, true, false), "D1 P1");
        assert_eq!(open(&whole.replace("D1", "P1"), true, false), "P1 P2");
        assert_eq!(open(&format!("A note\n{whole}"), true, false), "P1");
        assert_eq!(open("## Double-check: needs work", true, true), "P1");
        assert_eq!([true, false].map(|is_labelled| open(&ready, true, is_labelled)), ["P1", ""]);
    }

    #[test]
    fn only_the_latest_verdict_makes_a_new_one_a_duplicate() {
        let ready = PostedVerdict::sample('a', PullVerdict::Ready);
        let is_posted = |last: &str| {
            let comments = thread(&[("cto", &ready.lines("pylot", 7)), ("cto", last)]).comments;
            trust().find_posted(&comments, &ready).is_some()
        };
        assert!(is_posted("Thanks"));
        assert!(!is_posted(&verdict_line('a', PullVerdict::NeedsWork)));
        assert!(!is_posted(&verdict_line('b', PullVerdict::Ready)));
        assert!(!is_posted("<!-- pylot:rework pr=7 review=1 -->"));
    }

    #[test]
    fn the_first_review_is_current_stale_or_absent_by_its_last_head_line() {
        let head = PostedVerdict::sample('a', PullVerdict::Ready).head;
        let [current, stale] =
            ["a", "b"].map(|c| format!("**Head reviewed:** `{}`\n", c.repeat(40)));
        let state = |body: String| {
            trust().first_review(&thread(&[("anyone", &body)]), &head).map(|review| review.state)
        };
        assert_eq!(state(format!("{stale}{current}")), Some(Freshness::Current));
        assert_eq!(state(format!("{current}{stale}")), Some(Freshness::Stale));
        assert_eq!(state(format!("> {current}")), None);
        assert_eq!(state(verdict_line('a', PullVerdict::Ready) + &current), None);
    }

    #[test]
    fn findings_are_named_only_at_the_start_of_a_line() {
        let body = "| R1 | a |\n- **R2**: b\n### R10\nUnlike R3\nR2D2\nRust";
        let comment = thread(&[("anyone", body)]).comments.remove(0);
        let named = FirstReview { comment, state: Freshness::Stale }.named_findings();
        assert_eq!(Vec::from_iter(named), ["R1", "R10", "R2"]);
    }
}
