//! Whether a rework may begin, and on which review. Each review is reworked only once.

use super::history::Trust;
use super::receipt::{Marker, Receipt};
use crate::github::{Comment, Discussion};

pub const NEEDS_HUMAN: &str = "⚠️ NEEDS HUMAN";
/// The kind of marker that heads the note of a rework whose items were dealt with.
pub const NOTE: &str = "rework";

/// A comment that lists nothing is a review only if it says so within this many words.
const TITLE_WORDS: usize = 3;

#[derive(Debug)]
pub enum ReworkStep<'a> {
    /// A person has been asked already.
    Wait,
    AskForHuman(&'static str),
    Fix(&'a Comment),
    /// An earlier run dealt with the items and ended before its verdict.
    Resume,
    /// The rework has passed, and nobody has asked for more.
    Done,
}

pub fn plan<'a>(
    discussion: &'a Discussion,
    trust: &Trust,
    needs_work_label: &str,
    needs_work: bool,
) -> ReworkStep<'a> {
    let comments = &discussion.comments;
    let review = latest(discussion, trust, |comment| is_review(comment, trust, needs_work_label));
    if let Some(request) = latest(discussion, trust, asks_for_human)
        && review.is_none_or(|review| review.created_at <= request.created_at)
    {
        return ReworkStep::Wait;
    }
    let Some(review) = review else {
        return ReworkStep::AskForHuman(
            "there is no review by a trusted login to take the items from; post one, or add its author to trusted_logins",
        );
    };
    let Some(at) = comments.iter().rposition(|note| trust.marker(note, NOTE).is_some()) else {
        return ReworkStep::Fix(review);
    };
    let answered = trust.marker(&comments[at], NOTE).and_then(|marker| marker.get("review"));
    let is_answered = answered == Some(&review.id.to_string());
    let verdicts: Vec<_> = comments[at..].iter().filter_map(|later| trust.receipt(later)).collect();
    let has_passed = verdicts.iter().any(Receipt::is_ready);
    if is_answered && verdicts.is_empty() {
        return ReworkStep::Resume;
    }
    if is_answered && has_passed && !needs_work {
        return ReworkStep::Done;
    }
    // A newer review asks for new work, unless it is only our verdict on that rework.
    if !is_answered && (has_passed || trust.receipt(review).is_none()) {
        return ReworkStep::Fix(review);
    }
    ReworkStep::AskForHuman(
        "a rework of this review was tried already; fix what is left by hand, or post a new review that says what to do",
    )
}

/// The newest trusted comment or review that is wanted.
fn latest<'a>(
    discussion: &'a Discussion,
    trust: &Trust,
    is_wanted: impl Fn(&Comment) -> bool,
) -> Option<&'a Comment> {
    let all = discussion.comments.iter().chain(&discussion.reviews);
    all.filter(|comment| trust.is_trusted(comment) && is_wanted(comment))
        .max_by_key(|comment| &comment.created_at)
}

pub fn note_marker(trust: &Trust, review: &Comment) -> String {
    Marker::write(&trust.prefix, NOTE, trust.pr, &[("review", &review.id.to_string())])
}

pub fn asks_for_human(comment: &Comment) -> bool {
    comment.body.trim_start_matches(['#', '*', ' ', '\n']).starts_with(NEEDS_HUMAN)
}

/// Whether the comment asks for work. A trusted login also says where a preview is deployed.
fn is_review(comment: &Comment, trust: &Trust, needs_work_label: &str) -> bool {
    if asks_for_human(comment) || trust.is_notice(comment) {
        return false;
    }
    match (trust.receipt(comment), comment.state.as_deref()) {
        (Some(receipt), _) => !receipt.is_ready(),
        (None, Some(state)) => {
            state == "CHANGES_REQUESTED" || state == "COMMENTED" && !comment.body.is_empty()
        }
        (None, None) => {
            let body = comment.body.to_lowercase();
            let words: Vec<&str> =
                body.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).collect();
            let is_about_review = |word: &&str| matches!(*word, "review" | "reviewed" | "rework");
            let lists_items =
                body.lines().any(|line| line.trim_start().starts_with(['-', '|', '1']));
            body.contains(&needs_work_label.to_lowercase())
                || words
                    .iter()
                    .take(if lists_items { usize::MAX } else { TITLE_WORDS })
                    .any(is_about_review)
        }
    }
}

/// The first line of the fixer's last message.
#[derive(Debug, PartialEq)]
pub enum Reply {
    NoCodeItems,
    NeedsHuman,
    Other,
}

impl Reply {
    pub fn of(message: &str) -> Self {
        match message.trim_start_matches(|c: char| !c.is_ascii_alphabetic()) {
            start if start.starts_with("NO CODE ITEMS") => Self::NoCodeItems,
            start if start.starts_with("NEEDS HUMAN") => Self::NeedsHuman,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::double_check::rules::history::tests::{receipt, thread, trust};
    use crate::command::double_check::rules::review::Readiness;

    #[test]
    fn each_gate_is_tried_once() {
        let (passed, failed) = (receipt('a', Readiness::Ready), receipt('a', Readiness::NeedsWork));
        let review = ("cto", "## CTO review\nRename it.");
        let note = ("duck[bot]", "<!-- pylot:rework pr=7 review=1 -->\nReworked the review.");
        let notice = ("duck[bot]", "<!-- pylot:recheck-fail pr=7 repo=a/b -->\nneeds-work stays");
        let plea = ("duck[bot]", "⚠️ NEEDS HUMAN: no review");
        let cases: &[(&[(&str, &str)], &str)] = &[
            (&[("stranger", review.1)], "ask"),
            (&[review, ("cto", "Preview deployed"), ("stranger", plea.1)], "fix 1"),
            (&[("duck[bot]", &failed), notice], "fix 1"),
            (&[review, plea], "wait"),
            (&[review, plea, ("cto", "Preview deployed, ready for review")], "wait"),
            (&[review, plea, review], "fix 3"),
            (&[review, note], "resume"),
            (&[review, note, ("duck[bot]", &failed)], "ask"),
            (&[review, note, ("duck[bot]", &passed)], "ask"),
            (&[review, note, ("duck[bot]", &passed), review], "fix 4"),
            (&[review, note, ("duck[bot]", &passed)], "done"),
            (&[review, note, ("duck[bot]", &passed), ("duck[bot]", &failed)], "fix 4"),
        ];
        for (said, expected) in cases {
            let planned = match plan(&thread(said), &trust(), "needs-work", *expected != "done") {
                ReworkStep::Wait => "wait".to_owned(),
                ReworkStep::AskForHuman(_) => "ask".to_owned(),
                ReworkStep::Fix(review) => format!("fix {}", review.id),
                ReworkStep::Resume => "resume".to_owned(),
                ReworkStep::Done => "done".to_owned(),
            };
            assert_eq!(planned, *expected, "{said:?}");
        }
    }
}
