//! Stage 01: the pull request as it is now, what was said about it, and the scope of the review.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::failure::blocked;
use super::folder::Stage;
use super::rules::answer::{Item, Tier};
use super::rules::ending::Label;
use super::rules::history::FirstReview;
use super::rules::review::Freshness;
use super::rules::scope::{self, ChangedShare, Comparison, ReviewScope, TierFloor};
use super::rules::verdict_line::PostedVerdict;
use super::session::Session;
use super::workspace::{LiveHead, PullChange};
use crate::base::error::Result;
use crate::base::text;
use crate::change::{FileChange, FileDiff, Oid, Paths};
use crate::engine::reviewer_files::ReviewerFiles;
use crate::git::carry::Span;
use crate::github::types::{Comment, Discussion, Pull};
use crate::run::scratch::Scratch;

/// The verdict of this run's first cycle, which the second builds on.
pub struct FirstCycle {
    pub posted_verdict: PostedVerdict,
    pub items: Vec<Item>,
}

pub struct Setup {
    pub pull: Pull,
    pub change: PullChange,
    /// The plain `git diff`, from which `diff.patch`, the scope and the tier follow. An
    /// excluded file has no patch. What the reviewer is shown is gathered in stage 02.
    pub files: Vec<FileDiff>,
    pub discussion: Discussion,
    /// Whether anything was said, our own notices aside.
    pub has_comments: bool,
    pub first_review: Option<FirstReview>,
    /// The latest verdict: a receipt on the pull request, or this run's first cycle.
    pub prior: Option<PostedVerdict>,
    /// Whether the pull request has the needs-work label.
    pub is_recheck: bool,
    /// The items that the latest verdict hands to this review.
    pub earlier: Vec<Item>,
    pub scope: ReviewScope,
    pub floor: TierFloor,
    /// `None` when the verdict is carried.
    pub reviewer_files: Option<ReviewerFiles>,
}

impl Setup {
    pub fn run(session: &Session<'_>, first_cycle: Option<FirstCycle>) -> Result<Self> {
        let Session { github, workspace, trust, config, .. } = session;
        let LiveHead { pull, head } = LiveHead::read(github, workspace)?;
        let discussion = github.discussion()?;
        let change = workspace.fetch_change(&pull, &head)?;
        let conflicts = workspace.repo.conflicts(&change.base_tip, &change.head)?;
        if !conflicts.is_empty() {
            let (base, files) = (&change.base_name, text::clip(&conflicts.join(", "), 200));
            return Err(blocked(format!(
                "merge conflict with {base} in {files}; merge or rebase first"
            )));
        }
        let files = workspace.repo.diff(&change.merge_base, &head, &session.exclusions)?;
        if files.is_empty() {
            return Err(blocked(format!("{} changes no file", session.pull_name())));
        }

        let is_recheck = pull.has_label(Label::NeedsWork.name(config));
        // The labels speak for the receipt on the pull request, not for one never posted.
        let is_labelled_ready =
            first_cycle.is_none() && pull.has_label(Label::Checked.name(config)) && !is_recheck;
        let (prior, earlier) = match first_cycle {
            Some(FirstCycle { posted_verdict, items }) => (Some(posted_verdict), items),
            None => {
                let prior = trust.latest_verdict(&discussion.comments).map(|(_, posted)| posted);
                (prior, trust.open_items(&discussion.comments, is_recheck))
            }
        };
        let comparison = match &prior {
            Some(prior) => compare(session, &pull, prior, &change, &files)?,
            None => None,
        };
        let scope =
            ReviewScope::decide(prior.as_ref(), comparison.as_ref(), is_labelled_ready, &files);
        let first_review = trust.first_review(&discussion, &head);
        let floor = floor(session, &pull, &files, first_review.as_ref(), prior.as_ref());
        let reviewer_files = match scope {
            ReviewScope::Carry => None,
            _ => Some(reviewer_files(session, &change, &files)?),
        };
        let setup = Self {
            has_comments: trust.has_comments(&discussion),
            pull,
            change,
            files,
            discussion,
            first_review,
            prior,
            earlier,
            scope,
            floor,
            reviewer_files,
            is_recheck,
        };
        setup.save(session)?;
        let files = text::count(setup.files.len(), "file");
        session.note(&format!(
            "{} at {}, {files}; {}",
            session.pull_name(),
            head.short(),
            setup.scope_in_words()
        ));
        Ok(setup)
    }

    pub fn freshness(&self) -> Freshness {
        self.first_review.as_ref().map_or(Freshness::Absent, |review| review.state)
    }

    /// The first review's ids that this review has to rule on.
    pub fn findings_to_rule_on(&self) -> BTreeSet<String> {
        let (Some(review), ReviewScope::Full(_)) = (&self.first_review, &self.scope) else {
            return BTreeSet::new();
        };
        let mut named = review.named_findings();
        named.retain(|id| !self.earlier.iter().any(|item| item.id == *id));
        named
    }

    pub fn scope_in_words(&self) -> String {
        let since = self.prior.as_ref().map_or("", |prior| prior.head.short());
        match &self.scope {
            ReviewScope::Carry => format!("carry (the same change as at {since})"),
            ReviewScope::Delta(changed) => {
                format!("delta ({} changed since {since})", ChangedShare::of(changed, &self.files))
            }
            ReviewScope::Full(why) => format!("full ({why})"),
        }
    }

    /// What the handoff says, and the reviewer is told.
    pub fn facts(&self, session: &Session<'_>) -> String {
        let Self { change, pull, floor, .. } = self;
        let labels: Vec<&str> = pull.labels.iter().map(|label| label.name.as_str()).collect();
        let mut facts = vec![
            ("pr", session.pull_name()),
            ("url", pull.html_url.clone()),
            ("author", pull.user.login.clone()),
            ("labels", labels.join(", ")),
            ("head_sha", change.head.to_string()),
            ("base", change.base_name.clone()),
            ("merge_base", change.merge_base.to_string()),
            ("patch_id", change.patch_id.as_ref().map_or("-", Oid::as_str).to_owned()),
            ("first_review", self.freshness().name().to_owned()),
            ("review_scope", self.scope.name().to_owned()),
            ("why", self.scope_in_words()),
            ("tier", format!("{} ({})", floor.tier.name(), floor.why)),
        ];
        if let (ReviewScope::Delta(_), Some(prior)) = (&self.scope, &self.prior) {
            facts.push(("delta_base_head", prior.head.to_string()));
        }
        facts.iter().fold(String::new(), |mut list, (key, value)| {
            let _ = writeln!(list, "- {key}: {}", text::one_line(value));
            list
        })
    }

    fn save(&self, session: &Session<'_>) -> Result<()> {
        let write = |name, content: &[u8]| session.folder.write(Stage::Setup, name, content);
        let first_review = self.first_review.as_ref().map_or("", |review| &review.comment.body);
        let names: String = self.files.iter().map(|file| format!("{}\n", file.path())).collect();
        let deny_filter = session.deny_filter();
        let allowed = self.files.iter().filter(|file| !deny_filter.may_cover(&file.change));
        let patches = session.workspace.repo.masked_patches(&Vec::from_iter(allowed.cloned()))?;
        write("pr-body.md", self.pull.body.as_bytes())?;
        write("first-review.md", first_review.as_bytes())?;
        write("discussion.md", format_comments(&self.discussion, |_| true).concat().as_bytes())?;
        write("changed-files.txt", names.as_bytes())?;
        write("diff.patch", &patches.concat())?;
        // These two name places on this machine, so no prompt has them.
        let checkout = session.users_repo();
        let paths =
            [("REPO_DIR", &checkout.root), ("files_dir", &session.folder.path(Stage::Setup))].map(
                |(key, path)| format!("- {key}: {}\n", text::one_line(&path.to_string_lossy())),
            );
        session.folder.hand_off(Stage::Setup, &(self.facts(session) + &paths.concat()))
    }
}

/// The merge base of the change that the receipt was given for. `None` where that change cannot be
/// reconstructed, or the receipt says nothing about the present base branch.
pub fn reviewed_base(
    session: &Session<'_>,
    pull: &Pull,
    prior: &PostedVerdict,
    change: &PullChange,
) -> Result<Option<Oid>> {
    let (workspace, repo) = (&session.workspace, &session.workspace.repo);
    // An author could get a verdict on a branch of their own that excludes a file, and then change the base.
    if let Some(base) = prior.base().filter(|base| base.name != change.base_name) {
        let is_merged = repo.commit(base.tip.as_str())?.is_some()
            && repo.merge_base(&base.tip, &change.base_tip)?.as_ref() == Some(&base.tip);
        if !is_merged {
            return Ok(None);
        }
    }
    match workspace.fetch_commit(pull, &prior.head) {
        Err(error) if error.is_cancelled() => return Err(error),
        Err(_) if repo.commit(prior.head.as_str())?.is_none() => return Ok(None),
        _ => {}
    }
    let base = match &prior.details {
        Some(details) => repo.commit(details.merge_base.as_str())?,
        None => repo.merge_base(&change.base_tip, &prior.head)?,
    };
    let Some(base) = base else { return Ok(None) };
    let patch_id = repo.patch_id(Span { base: &base, head: &prior.head })?;
    Ok((patch_id == prior.patch_id).then_some(base))
}

/// Compares the present change with the receipt's, if that can be reconstructed.
fn compare(
    session: &Session<'_>,
    pull: &Pull,
    prior: &PostedVerdict,
    change: &PullChange,
    files: &[FileDiff],
) -> Result<Option<Comparison>> {
    let repo = &session.workspace.repo;
    let Some(old_base) = reviewed_base(session, pull, prior, change)? else { return Ok(None) };
    let old = Span { base: &old_base, head: &prior.head };
    if repo.is_same_change(old, change.span())? {
        return Ok(Some(Comparison { is_same_change: true, ..Comparison::default() }));
    }
    let replayed = repo.replay(old, &change.merge_base)?;
    let beyond =
        replayed.map(|tree| repo.changes(&tree, &change.head, &Paths::default())).transpose()?;
    let old_files = repo.diff(old.base, old.head, &session.exclusions)?;
    let changed = scope::changed_files(&old_files, files, beyond.as_deref());
    Ok(Some(Comparison { is_same_change: false, changed }))
}

fn floor(
    session: &Session<'_>,
    pull: &Pull,
    files: &[FileDiff],
    first_review: Option<&FirstReview>,
    prior: Option<&PostedVerdict>,
) -> TierFloor {
    // An author cannot lighten the review by writing the first one.
    let has_independent_review = first_review.is_some_and(|FirstReview { comment, state }| {
        *state == Freshness::Current
            && (session.trust.is_trusted(comment) || comment.user.login != pull.user.login)
    });
    let named = first_review.and_then(|review| Tier::named_in(&review.comment.body));
    let earlier = prior.and_then(|prior| Some(prior.details.as_ref()?.tier));
    TierFloor::of(files)
        .at_least((!has_independent_review).then_some(Tier::Medium), "no current first review")
        .at_least(named, "the first review's tier")
        .at_least(earlier, "the earlier verdict's tier")
}

fn reviewer_files(
    session: &Session<'_>,
    change: &PullChange,
    files: &[FileDiff],
) -> Result<ReviewerFiles> {
    let repo = &session.workspace.repo;
    session.workspace.fetch_review_files(change)?;
    let directory = Scratch::at(&session.workspace.fresh_path("review")?);
    let tree = repo.tree_of(&change.head)?;
    let changes = files.iter().map(|file| &file.change);
    let deny_filter = session.deny_filter();
    let denied = changes.clone().filter(|change| deny_filter.may_cover(change));
    let denied = Vec::from_iter(denied.flat_map(FileChange::paths));
    Ok(ReviewerFiles::of_tree(&directory, &tree, Some(&change.head), changes, &denied))
}

/// What was said, oldest first.
pub fn format_comments(
    discussion: &Discussion,
    is_wanted: impl Fn(&Comment) -> bool,
) -> Vec<String> {
    let mut all = Vec::from_iter(discussion.all());
    all.retain(|comment| !comment.body.is_empty() && is_wanted(comment));
    all.sort_by_key(|comment| &comment.created_at);
    all.into_iter().map(format_comment).collect()
}

pub fn format_comment(comment: &Comment) -> String {
    let kind = match (&comment.path, &comment.state) {
        (Some(path), _) => format!("Comment on {path}:{}", comment.line.unwrap_or(1)),
        (None, Some(state)) => format!("Review ({state})"),
        (None, None) => "Comment".to_owned(),
    };
    format!("## {kind} by {}, {}\n\n{}\n\n", comment.user.login, comment.created_at, comment.body)
}
