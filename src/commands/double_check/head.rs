//! Reading a pull request's head, and writing to the pull request only straight after that.

use std::time::Duration;

use super::failure::{blocked, head_moved};
use super::rules::ending::{Label, LabelStep};
use super::session::Session;
use super::workspace::{LiveHead, PullChange};
use crate::base::error::{Failure, Result};
use crate::github::Write;
use crate::github::transport::{self, Attempts};
use crate::github::types::{Comment, Pull};

const MOST_REBASES: u32 = 5;
/// How often the comments are listed for one that GitHub said it stored.
const READ_BACKS: u32 = 3;

/// Makes each write only while the pull request holds the reviewed change.
pub struct HeadGuard<'a> {
    session: &'a Session<'a>,
    /// The reviewed change, under the head that it had when last read.
    pub change: PullChange,
}

impl<'a> HeadGuard<'a> {
    pub fn new(session: &'a Session<'a>, change: PullChange) -> Self {
        Self { session, change }
    }

    /// The pull request, if it still holds the reviewed change; otherwise fails with `HeadMoved`.
    pub fn confirm(&mut self) -> Result<Pull> {
        let Session { github, workspace, .. } = self.session;
        // Comparing takes time, so after a move the head is read once more.
        for _ in 0..MOST_REBASES {
            let LiveHead { pull, head } = LiveHead::read(github, workspace)?;
            // Another base, or a rewritten one, makes another change of the same head.
            let PullChange { base_name, base_sha, .. } = &self.change;
            if head == self.change.head
                && (&pull.base.name, &pull.base.sha) == (base_name, base_sha)
            {
                return Ok(pull);
            }
            let now = workspace.fetch_change(&pull, &head)?;
            if !workspace.repo.is_same_change(self.change.span(), now.span())? {
                return Err(head_moved(&head));
            }
            self.change = now;
        }
        Err(blocked("the head keeps moving"))
    }

    /// Posts a comment unless `find` sees it among those there, and returns it as read back.
    /// An unanswered POST may have been stored, so every attempt looks first.
    pub fn comment_once(
        &mut self,
        mut compose: impl FnMut(&PullChange) -> String,
        find: impl Fn(&[Comment], &str) -> Option<Comment>,
    ) -> Result<Comment> {
        let github = &self.session.github;
        let mut attempts = Attempts::default();
        let mut composed = None;
        let body = loop {
            let comments = github.comments()?;
            self.confirm()?;
            let body = composed.get_or_insert_with(|| compose(&self.change));
            if let Some(found) = find(&comments, body) {
                return Ok(found);
            }
            if github.write(&Write::Comment(body), &mut attempts)? {
                break body;
            }
        };
        for attempt in 0..READ_BACKS {
            transport::sleep(Duration::from_secs(attempt.into()))?;
            if let Some(found) = find(&github.comments()?, body) {
                return Ok(found);
            }
        }
        Err(Failure::system(
            "GitHub accepted the comment, but does not list it unedited under our login",
        ))
    }

    pub fn change_label(&mut self, step: LabelStep) -> Result<()> {
        let Session { github, config, .. } = self.session;
        let (LabelStep::Add(label) | LabelStep::Remove(label)) = step;
        let name = label.name(config);
        let is_wanted = matches!(step, LabelStep::Add(_));
        let mut attempts = Attempts::default();
        loop {
            let pull = self.confirm()?;
            let needs_work = Label::NeedsWork.name(config);
            if step == LabelStep::Add(Label::Checked) && pull.has_label(needs_work) {
                return Err(blocked(format!(
                    "{needs_work} was put on while this run was under way"
                )));
            }
            if pull.has_label(name) == is_wanted {
                return Ok(());
            }
            let write = if is_wanted { Write::AddLabel(name) } else { Write::RemoveLabel(name) };
            if github.write(&write, &mut attempts)? {
                return Ok(());
            }
        }
    }

    /// Takes back a promotion that a push overtook: the one write that needs no matching head.
    pub fn withdraw_checked_label(&self) -> Result<()> {
        let Session { github, config, .. } = self.session;
        let mut attempts = Attempts::default();
        while !github.write(&Write::RemoveLabel(Label::Checked.name(config)), &mut attempts)? {}
        Ok(())
    }
}
