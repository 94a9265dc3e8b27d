//! What gh's login may do, found out before a model is paid for.

use std::cell::{Cell, OnceCell};

use super::rules::ending::Label;
use super::session::Session;
use super::{deliver, fix};
use crate::base::error::{Result, refuse};
use crate::base::text;
use crate::change::Oid;
use crate::github::types::Pull;

/// Each is asked once, and only by a run that would make such a write.
#[derive(Default)]
pub struct Rights {
    write_refusal: OnceCell<Option<String>>,
    push_refusal: OnceCell<Option<String>>,
    has_labels: Cell<bool>,
}

impl Rights {
    /// Why no fix can be pushed, if that has been found.
    pub fn push_refusal(&self) -> Option<&str> {
        self.push_refusal.get()?.as_deref()
    }
}

/// GitHub's words, if it takes no comment or label from us.
pub fn write_refusal(session: &Session<'_>) -> Result<Option<String>> {
    let known = &session.rights.write_refusal;
    if let Some(refusal) = known.get() {
        return Ok(refusal.clone());
    }
    let label = Label::Checked;
    let refusal = session.github.write_refusal(label.name(&session.config), label.color())?;
    Ok(known.get_or_init(|| refusal).clone())
}

/// Fails unless the run can make the writes that it was asked for. Where only the settings or a
/// fork's owner ask for fixes, it goes on without them.
pub fn expect(session: &Session<'_>, pull: &Pull, head: &Oid) -> Result<()> {
    if session.is_dry_run {
        return Ok(());
    }
    if let Some(words) = write_refusal(session)? {
        return Err(refuse(
            format!("{} may not write to {} ({words})", session.login, session.pull_name()),
            "give the token write access to pull requests, or use --dry-run",
        ));
    }
    provide_labels(session)?;
    if session.rights.push_refusal.get().is_some() || fix::obstacle(session, pull).is_some() {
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

/// Sees to it that the repository has both labels, since nobody knows yet which the verdict needs.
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
