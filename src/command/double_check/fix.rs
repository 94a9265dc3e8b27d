//! Stage 03: a CLI that may write makes the fixes in a checkout of its own.

use super::deliver::Delivery;
use super::failure::{not_pushed, not_pushed_because};
use super::folder::Stage;
use super::rules::comment::{Fixes, Pushed};
use super::rules::review::Assessment;
use super::rules::sanitize;
use super::setup::Setup;
use super::{Session, agents, prompts};
use crate::domain::change::Oid;
use crate::domain::error::{FailureKind, Result};
use crate::github::Pull;
use crate::reviewer::{Reviewer, Role};
use crate::run::{Job, Workdir};

/// Why nothing could be pushed, where that is known before a fixer is paid for.
pub fn obstacle(session: &Session<'_>, pull: &Pull) -> Option<&'static str> {
    let request = session.request;
    if request.no_fix {
        Some("the run had --no-fix")
    } else if pull.is_from_fork() && !request.allow_fork {
        Some("the branch is in a fork, whose code is not run or fixed without --allow-fork")
    } else if pull.head.repo.is_none() {
        Some("the fork that held the branch was deleted")
    } else if session.checks().is_empty() && !request.push_unchecked {
        Some(
            "there is no check to run on a fix; give --check or --push-unchecked, or set double_check.checks",
        )
    } else if request.dry_run {
        Some("this is a dry run")
    } else {
        None
    }
}

/// What a fixer has left.
pub struct Edit {
    /// `None` if it changed nothing.
    pub tree: Option<Oid>,
    /// Its last message.
    pub reply: String,
    git_settings: Vec<u8>,
}

impl Edit {
    /// `reviewer` fixes unless a fixer is named.
    pub fn make(
        session: &Session<'_>,
        head: &Oid,
        prompt: &str,
        reviewer: Option<Reviewer>,
    ) -> Result<Self> {
        let workspace = &session.workspace;
        let git_settings = workspace.git_settings()?;
        let before = workspace.repo.tree_of(head)?;
        let fixer = session.request.fixer.or(session.config.fixer).or(reviewer);
        let ran = agents::first_available(session, fixer, |fixer, options| {
            let snapshot = workspace.snapshot("fix", head, &before)?;
            let root = snapshot.root().to_owned();
            session.note(&format!("{fixer} is fixing"));
            let job = Job::new(fixer, Role::Fix, options, Workdir::Prepared(root.clone()))?;
            Ok((root, job.run(prompt, drop)?.turn.answer))
        });
        session.expect_git_settings(&git_settings)?;
        let (root, reply) = ran?;
        session.folder.write(Stage::Fix, "reply.md", &reply)?;
        let tree = Some(workspace.tree_of_edited(&root, head)?).filter(|tree| *tree != before);
        if let Some(tree) = &tree {
            let patch = workspace.repo.git(&[
                "diff-tree",
                "-p",
                "--binary",
                before.as_str(),
                tree.as_str(),
            ]);
            session.folder.write(Stage::Fix, "fix.patch", patch.bytes()?)?;
        }
        Ok(Self { tree, reply, git_settings })
    }

    /// The pushed commit, or a failure of the kind `NotPushed`.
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
        let commit = Delivery { session, pull, head, tree }.deliver(message, &self.git_settings)?;
        session.note(&format!("pushed {commit} to {}", pull.head.name));
        Ok(commit)
    }
}

pub fn fix(
    session: &Session<'_>,
    setup: &Setup,
    review: &Assessment,
    reviewer: Reviewer,
    is_restart: bool,
) -> Result<Fixes> {
    let items = review.to_fix();
    let ids: Vec<String> = items.iter().map(|item| item.id.clone()).collect();
    let (pull, head) = (&setup.pull, &setup.change.head);
    let attempt = || {
        let on_restart = is_restart.then_some("the head has moved once in this run, and another push would block it; run double-check again");
        if let Some(why) = obstacle(session, pull).or(on_restart) {
            return Err(not_pushed(why.to_owned()));
        }
        let prompt = prompts::fix(&review.intent, &items)?;
        let edit = Edit::make(session, head, &prompt, Some(reviewer))
            .map_err(|cause| not_pushed_because("the fixer did not finish", cause))?;
        let message = format!(
            "Fix what the double-check found\n\nThe second review of {head} raised: {}.",
            ids.join(", ")
        );
        edit.deliver(session, pull, head, &message)
    };
    let fixes = match attempt() {
        Ok(commit) => {
            let pushed = Pushed { commit, items: ids.clone(), checks: session.checks().to_vec() };
            Fixes { pushed: Some(pushed), withheld: None }
        }
        Err(failure) if failure.kind == FailureKind::NotPushed => {
            Fixes { pushed: None, withheld: Some(sanitize::line(&failure.reason)) }
        }
        Err(failure) => return Err(failure),
    };
    let result = match (&fixes.pushed, &fixes.withheld) {
        (Some(pushed), _) => format!("pushed: {}", pushed.commit),
        (None, why) => format!("not_pushed: {}", why.as_deref().unwrap_or_default()),
    };
    session.folder.hand_off(Stage::Fix, &format!("- items: {}\n- {result}\n", ids.join(", ")))?;
    Ok(fixes)
}
