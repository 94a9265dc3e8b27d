//! Writing to a pull request only while it still contains the reviewed change.
//!
//! A review takes minutes, and the author can push in that time. A label set afterwards would then
//! approve code that nobody has read. So [`HeadGuard`] reads the head again right before each
//! write. After a plain rebase the write goes ahead, and after any other push it fails with
//! `HeadMoved`.

use std::time::Duration;

use super::failure::{blocked, head_moved};
use super::rules::ending::{Label, LabelStep};
use super::session::Session;
use super::workspace::{LiveHead, PullChange};
use crate::base::error::{Failure, Result};
use crate::github::Write;
use crate::github::transport::{self, Attempts};
use crate::github::types::{Comment, Pull};

/// How often `confirm` follows the same change to a new head before it gives up.
const MOST_REBASES: u32 = 5;
/// How often the comments are listed to find one that GitHub has just accepted.
const READ_BACKS: u32 = 3;

/// Makes each write only while the pull request contains the reviewed change.
pub struct HeadGuard<'a> {
    session: &'a Session<'a>,
    /// The reviewed change, with the head and the base that it had when they were last read.
    pub change: PullChange,
}

impl<'a> HeadGuard<'a> {
    pub fn new(session: &'a Session<'a>, change: PullChange) -> Self {
        Self { session, change }
    }

    /// Returns the pull request if it still contains the reviewed change, and otherwise fails with
    /// `HeadMoved`.
    pub fn confirm(&mut self) -> Result<Pull> {
        let Session { github, workspace, .. } = self.session;
        // Comparing takes time, so after a move the head is read once more.
        for _ in 0..MOST_REBASES {
            let LiveHead { pull, head } = LiveHead::read(github, workspace)?;
            // The same head is a different change if the base branch was switched or rewritten.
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

    /// Posts a comment unless it is there already, and returns it as GitHub lists it.
    ///
    /// `compose` is called once, after the head is confirmed. `find` gets the existing comments and
    /// the composed body, and picks the comment that makes a new one needless. A POST that got no
    /// response may still have been stored, so every attempt calls `find` first.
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

    /// Adds or removes a label, unless it is in that state already. The checked label is never
    /// added while the needs-work label is on.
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

    /// Removes the checked label after a push has raced with adding it. This is the only write that
    /// does not confirm the head, which is known to have moved.
    pub fn withdraw_checked_label(&self) -> Result<()> {
        let Session { github, config, .. } = self.session;
        let mut attempts = Attempts::default();
        while !github.write(&Write::RemoveLabel(Label::Checked.name(config)), &mut attempts)? {}
        Ok(())
    }
}
