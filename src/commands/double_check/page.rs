//! The printed result of a double-check, in the formats `text`, `json` and `github`.

use serde_json::{Value, json};

use super::failure::is_blocked;
use super::publication::Publication;
use super::repeat::Repeated;
use super::rules::answer::Class;
use super::rules::sanitize;
use super::rules::verdict_line::PostedVerdict;
use super::session::Cost;
use super::stages::{Conclusion, Outcome};
use crate::base::error::Result;
use crate::base::text;
use crate::report::formats::annotations::{Annotation, AnnotationLevel};
use crate::report::formats::wording;

/// The result for a terminal, with the marker as its last line. A failure gives only the marker,
/// since its reason goes to stderr.
pub fn text(conclusion: &Conclusion) -> String {
    let cost = cost(&conclusion.cost).map(|line| line + "\n").unwrap_or_default();
    let mut page =
        conclusion.outcome.as_ref().map(|outcome| describe(outcome, &cost)).unwrap_or_default();
    page.extend(conclusion.marker.iter().map(|marker| format!("{marker}\n")));
    text::printable(&page)
}

/// The `cost:` line. `None` if no model was called, as for a carried verdict.
pub fn cost(Cost { calls, usage }: &Cost) -> Option<String> {
    (*calls > 0).then(|| format!("cost: {}", wording::cost(*calls, usage)))
}

pub fn json(conclusion: &Conclusion) -> Result<String> {
    let mut json = as_json(&conclusion.outcome);
    json["reviewer_calls"] = json!(conclusion.cost.calls);
    json["usage"] = json!(conclusion.cost.usage);
    Ok(sanitize::json(json, conclusion.marker.as_deref())?)
}

/// Annotations for GitHub Actions. They cover only what no new comment on the pull request says: a
/// failure, the findings of a dry run, and a repeated `needs-work` verdict.
pub fn annotations(conclusion: &Conclusion) -> String {
    let error = |message: &str| {
        let (level, message) = (AnnotationLevel::Error, &sanitize::line(message));
        Annotation { level, title: "double-check", path: None, lines: None, message }.command()
    };
    let summary = match &conclusion.outcome {
        Ok(Outcome::DryRun(planned)) => planned.publication.summary(),
        Ok(Outcome::Repeated(repeated)) if !repeated.posted_verdict.is_ready() => {
            return error(&format!("This change still needs work: {}", repeated.comment_url));
        }
        Ok(Outcome::Posted(_) | Outcome::Repeated(_)) => None,
        Err(failure) => return error(&failure.reason),
    };
    let Some(summary) = summary else { return String::new() };
    let mut page = String::from_iter(summary.review.flaw.as_deref().map(error));
    for item in summary.review.items.iter().filter(|item| item.class != Class::Discard) {
        let place = summary.places.get(&item.id);
        let [at, claim, evidence] =
            [&item.place, &item.claim, &item.evidence].map(|words| sanitize::line(words));
        page += &Annotation {
            level: if item.is_must_fix() {
                AnnotationLevel::Error
            } else {
                AnnotationLevel::Warning
            },
            title: &format!("{} ({})", item.class.title(), item.id),
            path: place.map(|place| &place.path),
            lines: place.and_then(|place| place.lines),
            message: &format!("{at}: {claim}\n{evidence}"),
        }
        .command();
    }
    page
}

fn describe(outcome: &Outcome, cost: &str) -> String {
    match outcome {
        Outcome::Posted(posted) => format!(
            "{}{cost}comment: {}\nreport: {}\n",
            summary(&posted.publication),
            posted.comment_url,
            posted.report.display()
        ),
        Outcome::Repeated(repeated @ Repeated { posted_verdict, comment_url }) => format!(
            "{} at {}\ncomment: {comment_url}\nRepeated: no model was called, and nothing was written to GitHub.\n",
            repeated.verdict().name(),
            posted_verdict.head
        ),
        Outcome::DryRun(planned) => {
            let comments = planned.comments.iter().map(|body| format!("Would post:\n\n{body}\n"));
            let or_none =
                |list: String, none: &str| if list.is_empty() { none.to_owned() } else { list };
            let inline = planned.inline.iter().map(|comment| {
                sanitize::line(&format!("Would comment on {}:{}", comment.path, comment.lines.line))
                    + "\n"
            });
            format!(
                "{}{}Label changes: {}\n{cost}report: {}\nDry run: nothing was written to GitHub.\n",
                or_none(comments.collect(), "This verdict is posted already.\n"),
                String::from_iter(inline),
                or_none(planned.label_changes.join(", "), "none"),
                planned.report.display()
            )
        }
    }
}

fn summary(publication: &Publication) -> String {
    let verdict = publication.ending().verdict();
    let mut lines = vec![format!("{} at {}", verdict.name(), publication.posted_verdict().head)];
    if let Some(summary) = publication.summary() {
        lines.extend(summary.review.flaw.iter().map(|flaw| format!("no usable review: {flaw}")));
        lines.extend(summary.review.items.iter().map(|item| {
            let claim = text::clip(&item.claim, 300);
            format!("{} {} {}: {claim}", item.id, summary.ruling(item), item.place)
        }));
        lines
            .extend(summary.fixes.pushed.iter().map(|pushed| format!("pushed: {}", pushed.commit)));
        lines.extend(summary.fixes.withheld.iter().map(|why| format!("not pushed: {why}")));
    }
    lines.iter().map(|line| sanitize::line(line) + "\n").collect()
}

fn as_json(outcome: &Result<Outcome>) -> Value {
    match outcome {
        Ok(Outcome::Posted(posted)) => with_publication(
            json!({"status": "success", "comment": posted.comment_url, "report": posted.report.to_string_lossy()}),
            &posted.publication,
        ),
        Ok(Outcome::DryRun(planned)) => with_publication(
            json!({
                "status": "dry_run",
                "would_post": planned.comments,
                "would_post_inline": planned.inline,
                "label_changes": planned.label_changes,
                "report": planned.report.to_string_lossy(),
            }),
            &planned.publication,
        ),
        Ok(Outcome::Repeated(Repeated { posted_verdict, comment_url })) => {
            with_verdict(json!({"status": "repeated", "comment": comment_url}), posted_verdict)
        }
        Err(failure) => json!({
            "status": if is_blocked(failure) { "blocked" } else { "failed" },
            "reason": sanitize::line(&failure.reason),
        }),
    }
}

fn with_publication(mut json: Value, publication: &Publication) -> Value {
    json["ending"] = json!(publication.ending());
    json = with_verdict(json, publication.posted_verdict());
    json["review"] = json!(publication.summary());
    json
}

fn with_verdict(mut json: Value, posted_verdict: &PostedVerdict) -> Value {
    json["verdict"] = json!(posted_verdict.verdict);
    json["head"] = json!(posted_verdict.head);
    json["patch_id"] = json!(posted_verdict.patch_id);
    json
}
