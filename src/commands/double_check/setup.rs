//! Stage 01: reads the pull request and its discussion, and chooses the scope and the tier.
//!
//! If there is an earlier verdict, its change is rebuilt in git and compared with the current one.
//! That tells whether the verdict can be carried, or which files need a new review.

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

/// The result of the first cycle. The head moved before that verdict was posted in full, so the
/// second cycle gets it from here and treats it as the earlier verdict.
pub struct FirstCycle {
    pub posted_verdict: PostedVerdict,
    pub items: Vec<Item>,
}

/// What stage 01 has found out, for the later stages.
pub struct Setup {
    pub pull: Pull,
    pub change: PullChange,
    /// The plain `git diff`, from which `diff.patch`, the scope and the tier follow. An excluded
    /// file has no patch. The diff for the prompt is gathered separately, in stage 02.
    pub files: Vec<FileDiff>,
    pub discussion: Discussion,
    /// Whether anybody has commented, not counting rubber-duck's notices.
    pub has_comments: bool,
    pub first_review: Option<FirstReview>,
    /// The latest verdict: the one posted on the pull request, or that of the first cycle.
    pub prior: Option<PostedVerdict>,
    /// Whether the pull request has the needs-work label.
    pub is_recheck: bool,
    /// The items of the latest verdict, on which this review is asked to rule.
    pub earlier: Vec<Item>,
    pub scope: ReviewScope,
    pub floor: TierFloor,
    /// The files that the reviewer gets. `None` when the verdict is carried.
    pub reviewer_files: Option<ReviewerFiles>,
}

impl Setup {
    /// Runs the stage and writes its files. A merge conflict or an empty change ends as `blocked`.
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
        // The labels belong to the posted verdict, and say nothing about that of the first cycle.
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

    /// The ids of the first review's findings for which the reply must have an item. Only a full
    /// review has any. An id that is among the `earlier` items is left out, since the prompt lists
    /// those separately.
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

    /// The main facts as a Markdown list, for both the stage's handoff and the reviewer's prompt.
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
        let allowed = self.files.iter().filter(|file| !deny_filter.may_deny(&file.change));
        let patches = session.workspace.repo.masked_patches(&Vec::from_iter(allowed.cloned()))?;
        write("pr-body.md", self.pull.body.as_bytes())?;
        write("first-review.md", first_review.as_bytes())?;
        write("discussion.md", format_comments(&self.discussion, |_| true).concat().as_bytes())?;
        write("changed-files.txt", names.as_bytes())?;
        write("diff.patch", &patches.concat())?;
        // These two are local paths, so they are not among the facts that a prompt gets.
        let checkout = session.users_repo();
        let paths =
            [("REPO_DIR", &checkout.root), ("files_dir", &session.folder.path(Stage::Setup))].map(
                |(key, path)| format!("- {key}: {}\n", text::one_line(&path.to_string_lossy())),
            );
        session.folder.hand_off(Stage::Setup, &(self.facts(session) + &paths.concat()))
    }
}

/// The merge base of the change for which `prior` was given.
///
/// `None` if that change cannot be rebuilt with the same patch-id, or if the verdict was given on
/// another base branch whose tip has not been merged into the current one.
pub fn reviewed_base(
    session: &Session<'_>,
    pull: &Pull,
    prior: &PostedVerdict,
    change: &PullChange,
) -> Result<Option<Oid>> {
    let (workspace, repo) = (&session.workspace, &session.workspace.repo);
    // Otherwise an author could get a verdict against a branch of their own whose settings exclude
    // a file, and then switch the pull request to the real base branch.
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

/// Compares the current change with that of `prior`. `None` if [`reviewed_base`] finds no base.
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
    // Replay the old change on the current base. Whatever still differs from the head is new.
    let replayed = repo.apply_to_base(old, &change.merge_base)?;
    let beyond =
        replayed.map(|tree| repo.changes(&tree, &change.head, &Paths::default())).transpose()?;
    let old_files = repo.diff(old.base, old.head, &session.exclusions)?;
    let changed = scope::changed_files(&old_files, files, beyond.as_deref());
    Ok(Some(Comparison { is_same_change: false, changed }))
}

/// The lowest tier for this review: that of the change itself, raised by the earlier reviews.
fn floor(
    session: &Session<'_>,
    pull: &Pull,
    files: &[FileDiff],
    first_review: Option<&FirstReview>,
    prior: Option<&PostedVerdict>,
) -> TierFloor {
    // An author cannot get a lighter review by writing the first review themselves.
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

/// Fetches the files of the head, and describes them for the reviewer's call.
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
    let denied = changes.clone().filter(|change| deny_filter.may_deny(change));
    let denied = Vec::from_iter(denied.flat_map(FileChange::paths));
    Ok(ReviewerFiles::of_tree(&directory, &tree, Some(&change.head), changes, &denied))
}

/// The comments and GitHub reviews that have text and are wanted, as Markdown, the oldest first.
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
