//! Stage 03: the fixer, a CLI that may write, fixes the findings in a checkout of its own.
//!
//! Only the edited files and its last message are taken from the fixer. [`super::deliver`] then
//! checks, commits and pushes the edits. `--rework` uses the same [`FixerEdits`].

use std::time::Instant;

use jiff::Timestamp;

use super::deliver::Delivery;
use super::failure::{not_pushed, not_pushed_because};
use super::folder::Stage;
use super::prompts;
use super::rights::push_obstacle;
use super::rules::review::{Assessment, Fixes, Pushed};
use super::rules::sanitize;
use super::session::Session;
use super::setup::Setup;
use crate::base::error::{FailureKind, Result};
use crate::base::roots::Roots;
use crate::change::{Oid, prompt};
use crate::github::types::Pull;
use crate::reviewer::call::Role;
use crate::reviewer::registry::Reviewer;
use crate::run::job::Workdir;

/// The result of a fixer's call, not yet checked or committed.
pub struct FixerEdits {
    /// The tree of the edited files. `None` if the fixer changed nothing.
    pub tree: Option<Oid>,
    /// The fixer's last message.
    pub reply: String,
    /// The edits as a diff.
    patch: Vec<u8>,
    /// Git's settings from before the fixer ran, to compare again after the checks.
    git_settings: Vec<u8>,
}

impl FixerEdits {
    /// Has a fixer edit a checkout of `head`. [`Session::fixers`] says when `reviewer` is that
    /// fixer.
    pub fn make(
        session: &Session<'_>,
        head: &Oid,
        prompt: &str,
        reviewer: Option<Reviewer>,
    ) -> Result<Self> {
        let workspace = &session.workspace;
        let git_settings = workspace.repo.all_settings()?;
        let before = workspace.repo.tree_of(head)?;
        let prompt = format!("{prompt}{}", prompt::today(Timestamp::now()));
        let ran = session.fixers(reviewer)?.call(
            &|notice| session.show_notice(notice),
            &|| true,
            |choice| {
                let root = workspace.snapshot("fix", head, &before)?.root().to_owned();
                session.note(&format!("{} is fixing", choice.reviewer));
                let job = choice.job(Role::Fix, Workdir::Prepared(root.clone()))?;
                let started = Instant::now();
                let outcome = job.run(&prompt, &Roots::new([&*root]), |_| {});
                session.count_call(&outcome.usage, started);
                Ok((root, outcome.finished?.turn.answer))
            },
        );
        // This comes before `ran?`, since a fixer that failed may have changed the settings too.
        session.expect_git_settings(&git_settings)?;
        let (root, reply) = ran?;
        session.folder.write(Stage::Fix, "reply.md", &reply)?;
        let tree = Some(workspace.repo.tree_of_edited(&root, head)?).filter(|tree| *tree != before);
        let mut patch = Vec::new();
        if let Some(tree) = &tree {
            patch = workspace.repo.patch(&before, tree)?;
            session.folder.write(Stage::Fix, "fix.patch", &patch)?;
        }
        Ok(Self { tree, reply, patch, git_settings })
    }

    /// Checks, commits and pushes the edits, and returns the pushed commit. If there are no edits,
    /// or a check or the push does not succeed, the failure has the kind `NotPushed`.
    pub fn deliver(
        &self,
        session: &Session<'_>,
        pull: &Pull,
        head: &Oid,
        message: &str,
    ) -> Result<Oid> {
        let Some(tree) = &self.tree else {
            return Err(not_pushed(format!("the fixer changed nothing, and said: {}", self.reply)));
        };
        let delivered = Delivery { session, pull, head, tree }.deliver(message, &self.git_settings);
        if let Ok(commit) = &delivered {
            session.note(&format!("pushed {commit} to {}", pull.head.name));
        } else {
            let github = &session.github;
            let path = session.folder.keep_patch(&github.repo, github.number, &self.patch)?;
            session.note(&format!("the fix was not pushed, and is kept in {}", path.display()));
        }
        delivered
    }
}

/// Fixes what the review asks for and pushes the fix. The result names the pushed commit, or says
/// why there is none.
///
/// Nothing is fixed in the second cycle (`is_restart`): a push moves the head, and a second move
/// blocks the double-check.
pub fn fix(
    session: &Session<'_>,
    setup: &Setup,
    review: &Assessment,
    reviewer: Reviewer,
    is_restart: bool,
) -> Result<Fixes> {
    let ids: Vec<String> = review.to_fix().into_iter().map(|item| item.id).collect();
    let mut fixes = Fixes::default();
    let result = match fix_and_push(session, setup, review, reviewer, is_restart) {
        Ok(commit) => {
            let result = format!("pushed: {commit}");
            let checks = session.checks().to_vec();
            fixes.pushed = Some(Pushed { commit, items: ids.clone(), checks });
            result
        }
        Err(failure) if failure.kind == FailureKind::NotPushed => {
            let result = format!("not_pushed: {}", sanitize::line(&failure.reason));
            fixes.withheld = Some(failure.reason);
            result
        }
        Err(failure) => return Err(failure),
    };
    session.folder.hand_off(Stage::Fix, &format!("- items: {}\n- {result}\n", ids.join(", ")))?;
    Ok(fixes)
}

fn fix_and_push(
    session: &Session<'_>,
    setup: &Setup,
    review: &Assessment,
    reviewer: Reviewer,
    is_restart: bool,
) -> Result<Oid> {
    let (pull, head) = (&setup.pull, &setup.change.head);
    if let Some(why) = push_obstacle(session, pull) {
        return Err(not_pushed(why));
    }
    if is_restart {
        return Err(not_pushed(
            "the head has moved once in this run, and another push would block it; run double-check again",
        ));
    }
    let items = review.to_fix();
    let edit =
        FixerEdits::make(session, head, &prompts::fix(&review.intent, &items), Some(reviewer))
            .map_err(|cause| not_pushed_because("the fixer did not finish", cause))?;
    let ids: Vec<&str> = items.iter().map(|item| item.id.as_str()).collect();
    let message = format!(
        "Fix what the double-check found\n\nThe second review of {head} raised: {}.",
        ids.join(", ")
    );
    edit.deliver(session, pull, head, &message)
}
