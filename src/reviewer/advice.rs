//! What a user can do about a reviewer's failure.

use super::{Profile, Reviewer, caller};
use crate::domain::error::{Failure, FailureKind};

/// Adds what to do about a failure that launching again will not cure.
pub fn advise(reviewer: Reviewer, failure: Failure) -> Failure {
    let Profile { name, login, install, .. } = reviewer.profile();
    if caller::blocks_network()
        && (failure.kind.is_transient() || failure.kind == FailureKind::Sandbox)
    {
        return caller::no_network(Some(&failure));
    }
    let hint = match failure.kind {
        _ if failure.hint.is_some() => return failure,
        FailureKind::Login => format!("log in with `{login}`, or use another reviewer"),
        FailureKind::Quota => format!("wait until {name}'s limit resets, or use another reviewer"),
        FailureKind::Overloaded => {
            "try again in a few minutes, or use another --model or reviewer".to_owned()
        }
        FailureKind::Refusal => format!(
            "{name}'s provider would refuse the same content again: use another reviewer or another --model"
        ),
        FailureKind::RejectedFlag => {
            let version = reviewer.adapter().version().unwrap_or_else(|_| "?".to_owned());
            format!(
                "check --model and --effort, or update {name} {version} with `{install}`"
            )
        }
        FailureKind::TooLarge => {
            "shorten the prompt, review fewer files at once, or use a model with a larger context"
                .to_owned()
        }
        FailureKind::Sandbox => "run this outside the calling sandbox, or pass --allow-write PATH for a path that the CLI needs; `rubber-duck doctor` shows what works here".to_owned(),
        _ => return failure,
    };
    failure.with_hint(hint)
}
