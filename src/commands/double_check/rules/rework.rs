//! Decides from a pull request's comments whether a rework may begin, and on which review.
//!
//! Each review is reworked only once, or else a fixer and a reviewer that disagree would loop
//! forever. A finished rework leaves a note whose hidden line has the review's id. If the pull
//! request still needs work after that, a person is asked.

use super::REWORK_NOTE;
use super::history::Trust;
use super::verdict_line::{HiddenLine, PostedVerdict};
use crate::github::types::{Comment, Discussion};

/// Starts a comment that asks for a person. No rework begins until it is deleted or a newer review
/// is posted.
pub const NEEDS_HUMAN: &str = "⚠️ NEEDS HUMAN";

/// The heading that makes a plain comment a review. Upper and lower case are both accepted.
const REVIEW_HEADING: &str = "cto review";

/// What `--rework` has to do next.
#[derive(Debug)]
pub enum ReworkStep<'a> {
    /// A person has been asked already.
    Wait,
    /// A person is needed, for this reason.
    AskForHuman(&'static str),
    /// Fix what this review asks for.
    Fix(&'a Comment),
    /// An earlier double-check did the rework, but ended before it posted a verdict.
    Resume,
    /// The rework has led to a `ready` verdict, and nobody has asked for more.
    Done,
}

/// Chooses the next step. `needs_work` says whether the needs-work label is on.
pub fn next_step<'a>(
    discussion: &'a Discussion,
    trust: &Trust,
    needs_work: bool,
) -> ReworkStep<'a> {
    let comments = &discussion.comments;
    let review = latest(discussion, trust, |comment| is_review(comment, trust));
    if let Some(request) = latest(discussion, trust, asks_for_human)
        && review.is_none_or(|review| review.created_at <= request.created_at)
    {
        return ReworkStep::Wait;
    }
    let Some(review) = review else {
        return ReworkStep::AskForHuman(
            "no trusted login has asked for work; request changes in a GitHub review, or post a comment that starts with the heading \"## CTO review\", or add the review's author to trusted_logins",
        );
    };
    let Some(at) = comments.iter().rposition(|note| trust.hidden_line(note, REWORK_NOTE).is_some())
    else {
        return ReworkStep::Fix(review);
    };
    let answered =
        trust.hidden_line(&comments[at], REWORK_NOTE).and_then(|line| line.get("review"));
    let is_answered = answered == Some(&review.id.to_string());
    let verdicts: Vec<_> =
        comments[at..].iter().filter_map(|later| trust.posted_verdict(later)).collect();
    let has_passed = verdicts.iter().any(PostedVerdict::is_ready);
    if is_answered && verdicts.is_empty() {
        return ReworkStep::Resume;
    }
    if is_answered && has_passed && !needs_work {
        return ReworkStep::Done;
    }
    // A newer review asks for new work, unless it is merely the double-check's own verdict that the
    // last rework did not suffice.
    if !is_answered && (has_passed || trust.posted_verdict(review).is_none()) {
        return ReworkStep::Fix(review);
    }
    ReworkStep::AskForHuman(
        "a rework of this review was tried already; fix what is left by hand, or post a new review that says what to do",
    )
}

/// The newest trusted comment or GitHub review for which `is_wanted` is true.
fn latest<'a>(
    discussion: &'a Discussion,
    trust: &Trust,
    is_wanted: impl Fn(&Comment) -> bool,
) -> Option<&'a Comment> {
    let all = discussion.comments.iter().chain(&discussion.reviews);
    all.filter(|comment| trust.is_trusted(comment) && is_wanted(comment))
        .max_by_key(|comment| &comment.created_at)
}

/// The hidden line of the note which says that `review` has been reworked.
pub fn note_line(trust: &Trust, review: &Comment) -> String {
    HiddenLine::write(&trust.prefix, REWORK_NOTE, trust.pr, &[("review", &review.id.to_string())])
}

pub fn asks_for_human(comment: &Comment) -> bool {
    comment.body.trim_start_matches(['#', '*', ' ', '\n']).starts_with(NEEDS_HUMAN)
}

/// Whether the comment is a review that asks for work: a `needs-work` verdict, a GitHub review that
/// requests changes, or a comment under the review's heading. Its other words never count, so
/// "Thanks for the review, the rework is coming" does not replace the review that it answers.
fn is_review(comment: &Comment, trust: &Trust) -> bool {
    match (trust.posted_verdict(comment), comment.state.as_deref()) {
        (Some(posted), _) => !posted.is_ready(),
        (None, None | Some("COMMENTED")) => has_review_heading(&comment.body),
        (None, Some(state)) => state == "CHANGES_REQUESTED",
    }
}

/// Whether the first line that GitHub shows is a heading such as `## CTO Review: PR #7`.
fn has_review_heading(body: &str) -> bool {
    let is_hidden =
        |line: &str| line.is_empty() || line.starts_with("<!--") && line.ends_with("-->");
    let first = body.lines().map(str::trim).find(|line| !is_hidden(line)).unwrap_or_default();
    first.starts_with('#')
        && first.trim_start_matches(['#', ' ']).to_lowercase().starts_with(REVIEW_HEADING)
}

/// What the fixer's last message starts with. The prompt of a rework prescribes these words.
#[derive(Debug, PartialEq)]
pub enum FixerReply {
    /// The review asks for no change to the code.
    NoCodeItems,
    NeedsHuman,
    Other,
}

impl FixerReply {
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
    use crate::commands::double_check::rules::history::tests::{thread, trust, verdict_line};
    use crate::commands::double_check::rules::review::PullVerdict;

    #[test]
    fn a_review_is_known_by_its_form_and_never_by_its_words() {
        for (state, body, expected) in [
            (None, "<!-- a bot's marker -->\r\n\r\n# CTO Review: PR #7", true),
            (Some("COMMENTED"), "## CTO review", true),
            (Some("CHANGES_REQUESTED"), "", true),
            (None, "Reviewed, thanks", false),
            (None, "CTO review noted, keeping needs-work for now", false),
            (None, "> ## CTO review\n\nWill do", false),
            (None, "## Review app deployed\n- https://example.com", false),
            (Some("COMMENTED"), "Thanks, looking into it", false),
            (Some("APPROVED"), "## CTO review", false),
            (Some("DISMISSED"), "## CTO review", false),
        ] {
            let mut comment = thread(&[("cto", body)]).comments.remove(0);
            comment.state = state.map(str::to_owned);
            assert_eq!(is_review(&comment, &trust()), expected, "{state:?} {body}");
        }
    }

    #[test]
    fn each_gate_is_tried_once() {
        let (passed, failed) =
            (verdict_line('a', PullVerdict::Ready), verdict_line('a', PullVerdict::NeedsWork));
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
            let planned = match next_step(&thread(said), &trust(), *expected != "done") {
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
