//! The prompts for the reviewer and the fixer, filled in from `references/double-check-*.md`.
//!
//! Text that others wrote, such as the description or a comment, could contain instructions. It
//! goes in through `as_data`, which marks it as material to read and not to obey.

use super::rules::answer::{Class, Item, WrittenItem};
use super::rules::history::Trust;
use super::rules::scope::ReviewScope;
use super::session::Session;
use super::setup::{Setup, format_comment, format_comments};
use crate::change::prompt::{self, Access, as_data, fill};
use crate::github::types::{Comment, Discussion};
use crate::review::brief::Brief;

const REVIEW: &str = include_str!("../../../references/double-check-review.md");
const FIX: &str = include_str!("../../../references/double-check-fix.md");
const REWORK: &str = include_str!("../../../references/double-check-rework.md");

const WITH_SHELL: &str = "You are in a snapshot of the head. For the code before the change, run `git show MERGE_BASE:PATH` with the merge_base above. Read the code and do not run it.";
const WITH_FILES: &str = "The files in your working directory are those of the head.";
const THROUGH_OUR_TOOLS: &str = "Your tools give the head, and on request the code before the change, by paths from the repository's root.";

/// How much of the discussion goes into the prompt. `01-setup/discussion.md` has all of it.
const DISCUSSION_BYTES: usize = 80_000;

/// The reviewer's prompt, up to the diff. `open` are the earlier items to rule on, and `objection`
/// says in a second attempt why the first could not be used.
pub fn review(
    session: &Session<'_>,
    setup: &Setup,
    brief: &Brief,
    access: &Access,
    open: &[Item],
    objection: Option<&str>,
) -> String {
    let where_to_read = match access {
        Access::Shell => WITH_SHELL,
        Access::Files => WITH_FILES,
        Access::OurTools { .. } | Access::OurToolsWithVerdict { .. } => THROUGH_OUR_TOOLS,
    };
    let description = format!("{}\n\n{}", setup.pull.title, setup.pull.body);
    let rules = brief.guidance.for_call(&setup.scope.paths_among(&brief.files));
    let guidance = rules.for_all_files + &rules.for_some_files;
    fill(
        REVIEW,
        &[
            ("running", &access.running_and_reproducing()),
            ("repeat", &objection.map(second_attempt_notice).unwrap_or_default()),
            ("handoff", &setup.facts(session)),
            ("places", where_to_read),
            ("scope", &scope(setup)),
            ("files", &brief.file_list()),
            ("commits", &prompt::commit_messages(&brief.commit_messages)),
            ("language", &prompt::language(session.language.as_deref())),
            ("description", &as_data("The pull request's title and description", &description)),
            ("first_review", &first_review(setup, &session.trust)),
            ("earlier", &open_items(open)),
            ("method", prompt::METHOD),
            ("how_to_answer", access.how_to_answer()),
            ("tier", setup.floor.tier.name()),
            ("guidance", &guidance),
        ],
    )
}

/// The fixer's prompt in stage 03.
pub fn fix(intent: &str, items: &[Item]) -> String {
    let items = as_data("The list of findings", &as_json(items.iter()));
    fill(FIX, &[("intent", &as_data("The change's intent", intent)), ("items", &items)])
}

fn as_json<'a>(items: impl Iterator<Item = &'a Item>) -> String {
    format!("{:#}", serde_json::json!(Vec::from_iter(items.cloned().map(WrittenItem::from))))
}

/// The fixer's prompt in a rework. It quotes `review` with its inline comments.
pub fn rework(review: &Comment, discussion: &Discussion) -> String {
    let is_part = |inline: &&Comment| {
        inline.pull_request_review_id == Some(review.id) && inline.user.login == review.user.login
    };
    let inline = discussion.inline.iter().filter(is_part);
    let text: String = [review].into_iter().chain(inline).map(format_comment).collect();
    fill(REWORK, &[("review", &as_data("The review", &text))])
}

fn second_attempt_notice(objection: &str) -> String {
    format!(
        "\n# This is the second and last attempt\n\n\
         Any must-fix that the first attempt raised is among the open items below.\n\n{}",
        as_data("The reason why the first could not be used", objection)
    )
}

fn scope(setup: &Setup) -> String {
    let (ReviewScope::Delta(changed), Some(prior)) = (&setup.scope, &setup.prior) else {
        return "Review the whole change.\n".to_owned();
    };
    let list = String::from_iter(changed.iter().map(|path| format!("- `{path}`\n")));
    format!(
        "This is a delta review. The pull request was reviewed at {}, and only these files have changed since, so the diff holds no other. \
         Review them, what they do to the rest of the change, and the open items below. \
         Of the first review's findings, rule only on those that concern these files.\n\n{}",
        prior.head,
        prompt::within_list_limit(&list)
    )
}

/// The part of the prompt with the first review and the rest of the discussion.
fn first_review(setup: &Setup, trust: &Trust) -> String {
    let first = setup.first_review.as_ref().map(|review| &review.comment);
    let mut text = match first {
        Some(comment) => as_data("The first review", &comment.body),
        None => {
            "There is no first review, so yours is the only one: review it afresh.\n".to_owned()
        }
    };
    let named = Vec::from_iter(setup.findings_to_rule_on());
    if !named.is_empty() {
        text += &format!("\nYour answer needs an item for each of: {}.\n", named.join(", "));
    }
    // An earlier double-check's comment would bias this review, so it is left out and its open
    // items are listed separately. It stays in if its verdict line does not list them all.
    let comments = format_comments(&setup.discussion, |said| {
        let is_complete_verdict =
            trust.posted_verdict(said).is_some_and(|posted| posted.is_complete());
        first.is_none_or(|first| first.id != said.id)
            && !is_complete_verdict
            && !trust.is_notice(said)
    });
    let left_out = count_over_budget(&comments);
    if left_out > 0 {
        text += &format!("\nThe {left_out} oldest remarks are left out.\n");
    }
    if left_out < comments.len() {
        text +=
            &format!("\n{}", as_data("The rest of the discussion", &comments[left_out..].concat()));
    }
    text
}

/// How many of the oldest comments must be left out for the rest to fit the prompt.
fn count_over_budget(comments: &[String]) -> usize {
    let mut bytes = 0;
    for (index, comment) in comments.iter().enumerate().rev() {
        bytes += comment.len();
        if bytes > DISCUSSION_BYTES {
            return index + 1;
        }
    }
    0
}

fn open_items(items: &[Item]) -> String {
    if items.is_empty() {
        return String::new();
    }
    let ids: Vec<&str> = items.iter().map(|item| item.id.as_str()).collect();
    let open = items.iter().filter(|item| item.class != Class::Discard);
    format!(
        "\n# Open items\n\n\
         Rule on each under its own id, with origin `first_review`: `discard` if the code now resolves it \
         or it was wrong, else the class that it still deserves. Leave none out: a must-fix stays open until you discard or lower it. \
         These ids are taken, so give no other finding one of them: {}.\n\n{}",
        ids.join(", "),
        as_data("The list of open items", &as_json(open))
    )
}
