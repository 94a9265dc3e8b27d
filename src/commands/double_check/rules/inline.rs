//! Which findings get an inline comment on their lines, and which threads can be resolved.
//!
//! A pull request is reviewed many times, and a finding that is still open must not get a new
//! thread each time. So each inline comment has a hidden line with its item's id, class and a
//! digest of its claim, by which a later double-check matches its own items to the existing
//! threads.

use super::answer::{Class, Item, ItemPlace, Origin};
use super::history::Trust;
use super::review::ReviewSummary;
use super::verdict_line::{HiddenLine, PostedVerdict};
use super::{INLINE_FINDING, INLINE_REVIEW, sanitize};
use crate::base::text::{self, count};
use crate::github::types::{Comment, InlineComment, NewReview};

const MOST_INLINE: usize = 10;
const LONGEST_TEXT: usize = 2000;
const DIGEST_LENGTH: usize = 12;

/// The first comment of a thread that a double-check has started.
struct Thread<'a> {
    comment: &'a Comment,
    hidden_line: HiddenLine<'a>,
}

/// The threads that double-checks have started on a pull request, the newest first.
pub struct Threads<'a> {
    trust: &'a Trust,
    threads: Vec<Thread<'a>>,
}

impl<'a> Threads<'a> {
    pub fn of(inline: &'a [Comment], trust: &'a Trust) -> Self {
        let threads = inline.iter().rev().filter_map(|comment| {
            Some(Thread { comment, hidden_line: trust.hidden_line(comment, INLINE_FINDING)? })
        });
        Self { trust, threads: threads.collect() }
    }

    /// The GitHub review to post. Of the `MOST_INLINE` most severe findings in the diff, it has
    /// those without a thread. `None` if there are no such findings, or if the review has a flaw:
    /// its findings then appear only in the main comment, which warns of that.
    pub fn review(&self, summary: &ReviewSummary, posted: &PostedVerdict) -> Option<NewReview> {
        if summary.review.flaw.is_some() {
            return None;
        }
        let mut comments = Vec::new();
        let in_diff = self.paired(summary).into_iter().filter_map(|(item, thread)| {
            let place = summary.places.get(&item.id)?;
            Some((item, thread, &place.path, place.in_diff?))
        });
        for (item, thread, path, lines) in in_diff.take(MOST_INLINE) {
            if thread.is_none() {
                comments.push(InlineComment {
                    path: path.to_string(),
                    lines,
                    body: self.body(item),
                });
            }
        }
        if comments.is_empty() {
            return None;
        }
        // The line numbers are those of the head that was reviewed, even if it was rebased since.
        let head = posted.carried_from.as_ref().unwrap_or(&posted.head).to_string();
        let body = format!(
            "{}\n{} of the double-check. Its comment has the verdict and the whole list.\n",
            HiddenLine::write(&self.trust.prefix, INLINE_REVIEW, self.trust.pr, &[("head", &head)]),
            count(comments.len(), "finding")
        );
        Some(NewReview { commit_id: head, body, comments })
    }

    /// The threads that can be resolved. No item that this review keeps may match the thread. Also,
    /// either the review has discarded the thread's must-fix, or the thread's lines have changed
    /// and the review has read that file.
    pub fn to_resolve(&self, summary: &ReviewSummary) -> Vec<&'a Comment> {
        let review = &summary.review;
        if review.flaw.is_some() {
            return Vec::new();
        }
        let open = Vec::from_iter(self.paired(summary).into_iter().filter_map(|(_, at)| at));
        let mut done = Vec::new();
        for (at, Thread { comment, hidden_line }) in self.threads.iter().enumerate() {
            // A verdict stores only must-fix items, so only their ids keep their meaning from one
            // review to the next.
            let is_discarded = hidden_line.get("class") == Some("must_fix")
                && hidden_line.get("id").is_some_and(|id| review.discards(id));
            let is_read = comment.path.as_ref().is_some_and(|path| summary.read.contains(path));
            if !open.contains(&at) && (is_discarded || comment.line.is_none() && is_read) {
                done.push(*comment);
            }
        }
        done
    }

    /// Each item that is not discarded, with the index of its thread if it has one.
    ///
    /// A model words a finding differently each time, and numbers new findings from `D1` again, so
    /// no single test is reliable. The surest one is tried first, for all items. No thread is
    /// matched twice.
    fn paired<'s>(&self, summary: &'s ReviewSummary) -> Vec<(&'s Item, Option<usize>)> {
        let kept = summary.review.items.iter().filter(|item| item.class != Class::Discard);
        let mut pairs = Vec::from_iter(kept.map(|item| (item, None)));
        let matchers: [Matcher; 4] =
            [has_same_claim_and_line, has_same_claim, has_same_id, has_same_line];
        for is_match in matchers {
            for index in 0..pairs.len() {
                let (item, found) = pairs[index];
                let place = summary.places.get(&item.id);
                let is_free = |at: &usize| pairs.iter().all(|(_, taken)| *taken != Some(*at));
                let mut free = (0..self.threads.len()).filter(is_free);
                pairs[index].1 =
                    found.or_else(|| free.find(|at| is_match(&self.threads[*at], item, place)));
            }
        }
        pairs
    }

    fn body(&self, item: &Item) -> String {
        let class = if item.is_must_fix() { "must_fix" } else { "nice_to_have" };
        let fields = [("id", item.id.as_str()), ("class", class), ("claim", &digest(item))];
        format!(
            "{}\n**{}** ({}): {}\n\n{}\n",
            HiddenLine::write(&self.trust.prefix, INLINE_FINDING, self.trust.pr, &fields),
            item.class.title(),
            sanitize::markdown(&item.id, LONGEST_TEXT),
            sanitize::prose(&item.claim, LONGEST_TEXT),
            sanitize::prose(&item.evidence, LONGEST_TEXT),
        )
    }
}

/// One test of whether a thread is about an item.
type Matcher = fn(&Thread<'_>, &Item, Option<&ItemPlace>) -> bool;

fn has_same_claim_and_line(thread: &Thread<'_>, item: &Item, place: Option<&ItemPlace>) -> bool {
    has_same_claim(thread, item, place) && has_same_line(thread, item, place)
}

fn has_same_claim(thread: &Thread<'_>, item: &Item, place: Option<&ItemPlace>) -> bool {
    thread.hidden_line.get("claim") == Some(&digest(item)) && may_be_in(thread, place)
}

fn has_same_id(thread: &Thread<'_>, item: &Item, place: Option<&ItemPlace>) -> bool {
    // A new item may reuse an old id by chance, so only an earlier item is matched by id. An item
    // with no place is taken for one that an earlier verdict left open.
    (item.origin == Origin::FirstReview || place.is_none())
        && thread.hidden_line.get("id") == Some(&item.id)
        && may_be_in(thread, place)
}

fn has_same_line(thread: &Thread<'_>, _: &Item, place: Option<&ItemPlace>) -> bool {
    let lines = place.and_then(|place| place.lines).zip(thread.comment.line);
    lines.is_some_and(|((first, last), line)| (first..=last).contains(&line))
        && may_be_in(thread, place)
}

/// Whether the thread is in the item's file. That is assumed for an item with no place.
fn may_be_in(thread: &Thread<'_>, place: Option<&ItemPlace>) -> bool {
    place.is_none_or(|place| thread.comment.path.as_deref() == Some(place.path.as_str()))
}

fn digest(item: &Item) -> String {
    text::digest(text::one_line(&item.claim))[..DIGEST_LENGTH].to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::commands::double_check::rules::history::tests::trust;
    use crate::commands::double_check::rules::review::PullVerdict;
    use crate::github::types::{DiffLines, DiffSide};

    /// Each item is an id, a class, a claim and a line of `cart.py`.
    fn summary(origin: Origin, items: &[(&str, Class, &str, u32)]) -> ReviewSummary {
        let mut summary = ReviewSummary::sample("cart.py");
        for &(id, class, claim, line) in items {
            summary
                .review
                .items
                .push(Item { claim: claim.into(), ..Item::sample(id, origin, class) });
            let lines =
                DiffLines { line, side: DiffSide::Right, start_line: None, start_side: None };
            let place = ItemPlace {
                path: "cart.py".into(),
                lines: Some((line, line)),
                url: String::new(),
                in_diff: Some(lines),
            };
            summary.places.insert(id.to_owned(), place);
        }
        summary
    }

    /// What is posted on top of `inline`, as GitHub would list it.
    fn posted(summary: &ReviewSummary, inline: &[Comment]) -> Vec<Comment> {
        let posted = PostedVerdict::sample('a', PullVerdict::NeedsWork);
        let review = Threads::of(inline, &trust()).review(summary, &posted);
        let listed = |new: InlineComment| {
            let mut json = serde_json::json!(new);
            (json["id"], json["user"]) =
                (new.lines.line.into(), serde_json::json!({"login": "cto"}));
            serde_json::from_value(json).unwrap()
        };
        review.into_iter().flat_map(|review| review.comments).map(listed).collect()
    }

    fn lines(comments: impl IntoIterator<Item = impl std::borrow::Borrow<Comment>>) -> Vec<u64> {
        comments.into_iter().map(|comment| comment.borrow().id).collect()
    }

    #[test]
    fn ten_are_posted_and_a_rerun_posts_no_more() {
        let ids = Vec::from_iter((1..=12).map(|number| format!("D{number}")));
        let items =
            ids.iter().zip(1..).map(|(id, line)| (id.as_str(), Class::MustFix, &**id, line));
        let mut many = summary(Origin::New, &Vec::from_iter(items));
        let first = posted(&many, &[]);
        assert_eq!(lines(&first), Vec::from_iter(1..=10));
        assert!(posted(&many, &first).is_empty());
        many.review.flaw = Some("cut short".into());
        assert!(posted(&many, &[]).is_empty());
    }

    #[test]
    fn a_finding_is_known_again_by_its_claim_its_id_or_its_line() {
        let mut inline = posted(&summary(Origin::New, &[("D1", Class::MustFix, "zero", 2)]), &[]);
        let again = |origin, items: &[_], inline: &[Comment]| {
            lines(posted(&summary(origin, items), inline))
        };
        assert_eq!(again(Origin::New, &[("D5", Class::MustFix, "zero", 8)], &inline), [0; 0]);
        assert_eq!(
            again(Origin::FirstReview, &[("D1", Class::MustFix, "nil", 8)], &inline),
            [0; 0]
        );
        assert_eq!(again(Origin::New, &[("D5", Class::MustFix, "nil", 2)], &inline), [0; 0]);
        assert_eq!(again(Origin::New, &[("D1", Class::MustFix, "other", 8)], &inline), [8]);
        let both = [("D2", Class::MustFix, "other", 2), ("D3", Class::MustFix, "zero", 3)];
        assert_eq!(again(Origin::New, &both, &inline), [2]);
        inline[0].user.login = "stranger".into();
        assert_eq!(again(Origin::New, &[("D1", Class::MustFix, "zero", 2)], &inline), [2]);
    }

    #[test]
    fn the_same_claim_outside_the_diff_does_not_take_a_findings_thread() {
        let twice = [("D1", Class::MustFix, "zero", 90), ("D2", Class::MustFix, "zero", 2)];
        let mut summary = summary(Origin::New, &twice);
        summary.places.get_mut("D1").unwrap().in_diff = None;
        let first = posted(&summary, &[]);
        assert_eq!(lines(&first), [2]);
        assert_eq!(lines(posted(&summary, &first)), [0; 0]);
    }

    #[test]
    fn a_thread_is_resolved_once_its_finding_is_discarded_or_gone_with_its_lines() {
        let raised = [("D1", Class::MustFix, "zero", 1), ("D2", Class::NiceToHave, "name", 2)];
        let mut inline = posted(&summary(Origin::New, &raised), &[]);
        let trust = trust();
        let done = |summary: &ReviewSummary, inline: &[Comment]| {
            lines(Threads::of(inline, &trust).to_resolve(summary))
        };
        let discarded = raised.map(|(id, _, claim, line)| (id, Class::Discard, claim, line));
        let mut ruled = summary(Origin::FirstReview, &discarded);
        assert_eq!(done(&ruled, &inline), [1]);
        inline.iter_mut().for_each(|comment| comment.line = None);
        assert_eq!(done(&ruled, &inline), [2, 1]);
        assert_eq!(done(&summary(Origin::FirstReview, &raised[..1]), &inline), [2]);
        assert_eq!(done(&ReviewSummary::sample("other.py"), &inline), [0; 0]);
        ruled.review.flaw = Some("cut short".into());
        assert_eq!(done(&ruled, &inline), [0; 0]);
    }

    /// A class, a claim, a line, and whether that is in the diff.
    fn finding() -> impl Strategy<Value = (Class, String, u32, bool)> {
        let class = prop::sample::select(&[Class::MustFix, Class::NiceToHave, Class::Discard][..]);
        (class, "zero|nil|a -->\n<!-- id=x", 1..30_u32, any::<bool>())
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_hidden_line_gives_back_its_finding_and_the_same_review_posts_and_resolves_no_more(
            findings in prop::collection::btree_map("[A-Za-z0-9._-]{1,16}", finding(), 0..14),
        ) {
            let items = findings.iter().map(|(id, (class, claim, line, _))| (&**id, *class, &**claim, *line));
            let mut summary = summary(Origin::New, &Vec::from_iter(items));
            for (id, (.., is_in_diff)) in &findings {
                if !is_in_diff {
                    let place = summary.places.get_mut(id).unwrap();
                    (place.lines, place.in_diff) = (Some((90, 90)), None);
                }
            }
            let (inline, trust) = (posted(&summary, &[]), trust());
            let found = Threads::of(&inline, &trust);
            let wanted = findings.values().filter(|(class, .., is_in_diff)| *class != Class::Discard && *is_in_diff);
            prop_assert_eq!(found.threads.len(), wanted.count().min(MOST_INLINE));
            for Thread { comment, hidden_line } in &found.threads {
                let (class, _, line, _) = &findings[hidden_line.get("id").unwrap()];
                prop_assert_eq!(comment.line, Some(*line));
                prop_assert_eq!(hidden_line.get("class") == Some("must_fix"), *class == Class::MustFix);
            }
            prop_assert!(found.to_resolve(&summary).is_empty());
            prop_assert_eq!(lines(posted(&summary, &inline)), [0; 0]);
        }
    }
}
