//! What the comments of a pull request say about earlier reviews, and whose comments are trusted.
//!
//! Anyone can post a comment that looks like a verdict, and anyone with write access can edit one.
//! So a verdict is accepted only from an unedited comment of a trusted login. Damage must not help
//! a change either: if the newest verdict cannot be read, no older one takes its place, and its
//! must-fix items stay open.

use std::collections::BTreeSet;

use super::answer::Item;
use super::ending::Ending;
use super::review::{Freshness, PullVerdict};
use super::verdict_line::{HiddenLine, PostedVerdict};
use crate::change::Oid;
use crate::github::types::{Comment, Discussion};

/// The most findings on which one comment can force the reviewer to rule.
const MOST_NAMED_FINDINGS: usize = 100;

/// Says which comments of one pull request are trusted, and reads their hidden lines.
pub struct Trust {
    /// The `marker_prefix` setting, with which hidden lines start too.
    pub prefix: String,
    pub pr: u64,
    /// The login of gh and the trusted ones. `name` does not match `name[bot]`, since anyone may
    /// register the plain name.
    pub logins: Vec<String>,
}

/// The review that somebody else has made before the double-check, such as another review bot. It
/// is recognised by its `**Head reviewed:**` line.
pub struct FirstReview {
    pub comment: Comment,
    pub state: Freshness,
}

impl Trust {
    pub fn is_trusted(&self, comment: &Comment) -> bool {
        let author = &comment.user.login;
        !author.is_empty() && self.logins.iter().any(|login| login.eq_ignore_ascii_case(author))
    }

    /// The comment's hidden line, if it is of this kind and the author is trusted.
    pub fn hidden_line<'a>(&self, comment: &'a Comment, kind: &str) -> Option<HiddenLine<'a>> {
        if !self.is_trusted(comment) {
            return None;
        }
        HiddenLine::read(&comment.body, &self.prefix, kind, self.pr)
    }

    /// Whether the comment is one of rubber-duck's notices, rework notes or inline copies of a
    /// verdict's findings. None of those adds an opinion to the discussion.
    pub fn is_notice(&self, comment: &Comment) -> bool {
        let mut kinds = Ending::NOTICES.into_iter().chain([
            super::REWORK_NOTE,
            super::INLINE_REVIEW,
            super::INLINE_FINDING,
        ]);
        kinds.any(|kind| self.hidden_line(comment, kind).is_some())
    }

    /// Whether the discussion has any comment from which a finding could come.
    pub fn has_comments(&self, discussion: &Discussion) -> bool {
        discussion.all().any(|said| !said.body.is_empty() && !self.is_notice(said))
    }

    /// The comment's verdict, if its author is trusted. The comment must also be unedited, since
    /// anyone with write access can edit it.
    pub fn posted_verdict(&self, comment: &Comment) -> Option<PostedVerdict> {
        if !self.is_trusted(comment) || !comment.is_unedited {
            return None;
        }
        PostedVerdict::read(&comment.body, &self.prefix, self.pr)
    }

    /// The newest verdict and its comment. `None` if that comment is edited or damaged, or else
    /// editing a `needs-work` verdict would bring back the `ready` one before it.
    pub fn latest_verdict<'a>(
        &self,
        comments: &'a [Comment],
    ) -> Option<(&'a Comment, PostedVerdict)> {
        let newest = comments.iter().rfind(|comment| self.is_verdict_comment(comment))?;
        Some((newest, self.posted_verdict(newest)?))
    }

    /// Whether a trusted login posted the comment as a verdict, whether or not it can still be
    /// read.
    fn is_verdict_comment(&self, comment: &Comment) -> bool {
        if !self.is_trusted(comment) {
            return false;
        }
        let start = PostedVerdict::start(&self.prefix);
        if comment.is_unedited {
            return comment.body.starts_with(&start);
        }
        // An edit can move the verdict line down, or remove it.
        comment.body.lines().any(|line| line.starts_with(&start) || line.starts_with(super::TITLE))
    }

    /// The must-fix items that the newest verdict left open. If some may be lost, a placeholder is
    /// added, so that damaged details close nothing. Items on secrets are left out, since each
    /// review finds those again in the diff.
    pub fn open_items(&self, comments: &[Comment], is_labelled_needs_work: bool) -> Vec<Item> {
        let Some(comment) = comments.iter().rfind(|comment| self.is_verdict_comment(comment))
        else {
            return Vec::new();
        };
        let may_have_lost_items = match self.posted_verdict(comment) {
            Some(posted) => lacks_items(&posted, comment),
            // The comment is edited or damaged. Items may be gone, and the verdict may be altered.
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

    /// The latest verdict's comment, if that makes it needless to post `posted`. A verdict from
    /// before the last rework is ignored, since a rework needs a new one after its note.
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

    /// Whether a trusted login has commented or reviewed after `posted`, not counting notices.
    pub fn has_trusted_comment_after(&self, posted: &Comment, discussion: &Discussion) -> bool {
        let comments = discussion.comments.iter().filter(|comment| comment.id > posted.id);
        let reviews =
            discussion.reviews.iter().filter(|review| review.created_at > posted.created_at);
        comments.chain(reviews).any(|said| self.is_trusted(said) && !self.is_notice(said))
    }

    /// The newest comment or GitHub review with a `Head reviewed` line, except for those of a
    /// double-check. Any author will do, since the reviewer verifies its findings, but a trusted
    /// one is preferred to a newer one.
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

/// Whether the verdict had must-fix items that its details do not list.
fn lacks_items(posted: &PostedVerdict, comment: &Comment) -> bool {
    match &posted.details {
        None => posted.verdict == Some(PullVerdict::NeedsWork),
        // An older format stored no items when there were too many. Only the table in the visible
        // text then shows that there were some.
        Some(details) => {
            !details.complete && details.open.is_empty() && comment.body.contains("| MUST FIX |")
        }
    }
}

impl FirstReview {
    /// The ids of its findings, such as `R1`, taken from the start of table rows, list items and
    /// headings.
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
