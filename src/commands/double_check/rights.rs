//! Finds out what gh's login may do, before any model is called.
//!
//! Without this, a token that may not comment would be noticed only after the review was paid for.

use super::deliver;
use super::rules::ending::Label;
use super::session::Session;
use crate::base::error::{Result, refuse};
use crate::base::text;
use crate::change::Oid;
use crate::github::types::Pull;
use crate::sandbox::proof;

/// Fails unless the token can make the writes that this double-check was asked for.
///
/// A refused push is an error only if a flag asks for fixes and the branch is not in a fork.
/// Otherwise the review goes on without fixes.
pub fn require(session: &Session<'_>, pull: &Pull, head: &Oid) -> Result<()> {
    if session.is_dry_run {
        return Ok(());
    }
    if let Some(words) = session.write_refusal()? {
        return Err(refuse(
            format!("{} may not write to {} ({words})", session.login, session.pull_name()),
            "give the token write access to pull requests, or use --dry-run",
        ));
    }
    provide_labels(session)?;
    if session.rights.push_refusal.get().is_some() || push_obstacle(session, pull).is_some() {
        return Ok(());
    }
    let (url, branch) = deliver::destination(pull)?;
    let words = session.workspace.repo.push_refusal(url, head, &branch)?;
    let refusal = words.map(|words| {
        format!("{} cannot push to {}: {}", session.login, pull.head.name, text::clip(&words, 300))
    });
    match session.rights.push_refusal.get_or_init(|| refusal) {
        Some(why) if session.request.asks_for_fixes() && !pull.is_from_fork() => {
            return Err(refuse(why, "give the token write access to contents, or use --no-fix"));
        }
        Some(why) => session.note(&format!("nothing will be fixed, since {why}")),
        None => {}
    }
    Ok(())
}

/// Creates whichever of the two labels the repository lacks, since the verdict may need either.
pub fn provide_labels(session: &Session<'_>) -> Result<()> {
    let Session { github, config, login, rights, .. } = session;
    if rights.has_labels.get() {
        return Ok(());
    }
    for label in [Label::Checked, Label::NeedsWork] {
        let name = label.name(config);
        if let Some(words) = github.provide_label(name, label.color())? {
            return Err(refuse(
                format!(
                    "{} has no label {name}, and {login} cannot create it ({words})",
                    github.repo
                ),
                "create it in the repository's list of labels, or give the token write access to issues: `issues: write` in a workflow",
            ));
        }
    }
    rights.has_labels.set(true);
    Ok(())
}

/// Why no fix could be pushed, if that is known before the fixer is called.
pub fn push_obstacle<'s>(session: &'s Session<'_>, pull: &Pull) -> Option<&'s str> {
    let request = session.request;
    let words = if request.no_fix {
        "the run had --no-fix"
    } else if pull.is_from_fork() && !request.allow_fork {
        "the branch is in a fork, whose code is not run or fixed without --allow-fork"
    } else if pull.head.repo.is_none() {
        "the fork that held the branch was deleted"
    } else if session.checks().is_empty() && !request.push_unchecked {
        "there is no check to run on a fix; give --check or --push-unchecked, or set double_check.checks"
    } else if !session.options.no_confine && proof::enforcer().is_err() {
        // The error itself is left out: it may name a local path, and this text is posted.
        "a fix would run the pull request's checks and hooks, and there is no sandbox for them; `rubber-duck doctor` says how to get one, and --no-confine accepts the risk"
    } else if session.is_dry_run {
        "this is a dry run"
    } else {
        session.rights.push_refusal.get()?.as_deref()?
    };
    Some(words)
}
