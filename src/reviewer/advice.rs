//! Turns a reviewer's failure into advice for the user, such as the command with which to log in.

use super::caller;
use super::profile::{Profile, ReviewerKind};
use super::registry::Reviewer;
use crate::base::error::{Failure, FailureKind, Scope};
use crate::sandbox::confinement::sandbox_fix;

/// Adds a hint to a failure that a retry will not fix. A hint that is already there stays, unless
/// the real cause is that the calling agent's sandbox has no network.
///
/// `key_helper` is the name of the setting by which the CLI runs a program to get its credentials,
/// if that program ran under Landlock and so may have been unable to write its cache.
pub fn advise(reviewer: Reviewer, failure: Failure, key_helper: Option<&str>) -> Failure {
    let Profile { name, kind, login, install, .. } = reviewer.profile();
    if caller::blocks_network()
        && (failure.kind.is_transient() || failure.kind == FailureKind::Sandbox)
    {
        return caller::no_network(Some(&failure));
    }
    let hint = match failure.kind {
        _ if failure.hint.is_some() => return failure,
        FailureKind::Login | FailureKind::NoVerdict | FailureKind::Crash
            if caller::filters_network() && is_stopped_by_proxy(&failure) =>
        {
            format!("the calling sandbox may block {name}'s provider: {}", caller::NO_NETWORK_HINT)
        }
        // mise says this when its shim starts in a directory whose settings it does not trust.
        FailureKind::Crash if failure.reason.contains("not trusted") => {
            return Failure::unlabelled(FailureKind::SetUp, failure.reason).with_hint(format!(
                "a shim starts {name} and trusts only your checkout: give it a global version, or put the real {name} first on PATH"
            ));
        }
        FailureKind::Login if key_helper.is_some() => format!(
            "{} runs confined: pass --allow-write PATH for each place in which it keeps a cache or a key, or set `allow_write`",
            key_helper.unwrap_or_default()
        ),
        FailureKind::Login if *kind == ReviewerKind::Defined => {
            format!("{login}, or use another reviewer")
        }
        FailureKind::RejectedFlag if *kind == ReviewerKind::Defined => (*install).to_owned(),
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
        FailureKind::Sandbox => match sandbox_fix(&failure.reason) {
            Some(fix) => return failure.with_hint(fix).with_scope(Scope::Reviewer),
            None => "run this outside the calling sandbox, or pass --allow-write PATH for a path that the CLI needs; `rubber-duck doctor` shows what works here".to_owned(),
        },
        _ => return failure,
    };
    failure.with_hint(hint)
}

/// Whether the message looks like that of a request which a proxy did not let through.
fn is_stopped_by_proxy(failure: &Failure) -> bool {
    let words = failure.reason.to_lowercase();
    ["403", "proxy", "connect", "error sending request"].iter().any(|sign| words.contains(sign))
}
