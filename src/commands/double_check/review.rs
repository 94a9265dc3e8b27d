//! Stage 02: one read-only review of the pull request, repeated once if it cannot be used.
//!
//! The engine makes the call and proves what was read, and [`SecondReview`] is the task that it
//! gets. A second attempt is told what was wrong with the first. It must also rule on the first
//! attempt's must-fix items, so that a retry cannot make a finding disappear.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::Instant;

use serde_json::Value;

use super::prompts;
use super::rules::answer::{self, Answer, Class, Item, ItemPlace, Origin};
use super::session::Session;
use super::setup::Setup;
use crate::base::error::{Context, Result, refuse};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::Paths;
use crate::change::prompt::Access;
use crate::change::shown::{self, ShownFile};
use crate::change::skip::SETTINGS_FILE;
use crate::engine::examine::{Engine, Step, Task};
use crate::engine::excerpt::{self, Excerpt};
use crate::engine::proof::Examined;
use crate::engine::reviewer_files::PlaceFinder;
use crate::finding::place::{Grounding, NamedPlace};
use crate::git::shown::DiffRequest;
use crate::ledger::{FileStatus, PlannedCost};
use crate::review::brief::{Brief, BriefRequest};
use crate::review::deny_filter::DenyFilter;
use crate::review::replay::Replayer;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::spending::Spending;

/// The space in the prompt that the diff leaves for the team rules, the description and the
/// discussion.
const RESERVED_BYTES: usize = 340_000;
const MOST_RULE_BYTES: usize = 150_000;

/// The result of one of the at most two attempts at a review.
pub struct ReviewAttempt {
    pub examined: Examined<Answer>,
    /// The earlier items. Each stays as it is unless this attempt's reply rules on it.
    pub earlier: Vec<Item>,
}

/// The engine's task for a double-check: its prompt, and how to read the reply.
struct SecondReview<'a> {
    session: &'a Session<'a>,
    setup: &'a Setup,
    brief: &'a Brief,
    /// The diffs that are in the review's scope.
    excerpts: &'a [Excerpt],
    /// Git's settings from before any reviewer ran.
    git_settings: Vec<u8>,
    /// The items to rule on. A second attempt also gets the must-fix items of the first.
    earlier: Vec<Item>,
    /// In a second attempt, why the first could not be used.
    objection: Option<String>,
    /// The latest reply as raw JSON, valid or not, from which must-fix items can be salvaged.
    answer: RefCell<Value>,
    /// When the latest call began.
    started: Cell<Instant>,
}

/// Runs the review and returns its last attempt, which may still have a [`flaw`]. After an error,
/// nothing may be posted.
pub fn review(session: &Session<'_>, setup: &Setup) -> Result<ReviewAttempt> {
    let reviewer_files = setup.reviewer_files.as_ref().context("set-up checked nothing out")?;
    let repo = &session.workspace.repo;
    let roster = session.reviewers()?;
    let (brief, excerpts) = &gather_brief(session, setup, roster.first())?;
    let cuts = brief.guidance.for_call(&setup.scope.paths_among(&brief.files)).notes;
    brief.notes().iter().chain(&cuts).for_each(|note| session.note(note));
    let mut task = SecondReview {
        session,
        setup,
        brief,
        excerpts,
        git_settings: repo.all_settings()?,
        earlier: setup.earlier.clone(),
        objection: None,
        answer: RefCell::default(),
        started: Cell::new(Instant::now()),
    };
    let engine =
        Engine::new(repo, reviewer_files, &roster, [&setup.change.merge_base; 2], &brief.files);
    let why = match task.attempt(&engine) {
        Ok(first) => match objection(&first, setup) {
            Some(why) => why,
            None => return Ok(first),
        },
        Err(failure) if failure.kind.is_transient() => {
            format!("it ended without an answer ({failure})")
        }
        Err(failure) => return Err(failure),
    };
    session.note(&format!("repeating the review: {why}"));
    task.earlier = answer::with_must_fixes_of(&task.answer.take(), &setup.earlier);
    task.objection = Some(why);
    let mut last = task.attempt(&engine)?;
    if last.examined.answer().is_err() {
        // The verdict will be `needs-work`. Keep the must-fix items of this unusable reply too, so
        // that the next review has to rule on them.
        last.earlier = answer::with_must_fixes_of(&task.answer.take(), &last.earlier);
    }
    Ok(last)
}

/// The brief of the whole change, and the diffs that are in the review's scope. The review is never
/// split into sections, so lock files and deleted files are shortened to fit one call of
/// `reviewer`.
fn gather_brief(
    session: &Session<'_>,
    setup: &Setup,
    reviewer: Reviewer,
) -> Result<(Brief, Vec<Excerpt>)> {
    let (change, most_bytes) = (&setup.change, diff_budget(session, reviewer));
    let exclusions = &session.exclusions;
    let wanted = BriefRequest {
        diff: DiffRequest {
            base: &change.merge_base,
            tree: &change.head,
            attributes_from: &change.merge_base,
            exclusions,
            call_bytes: most_bytes,
            most_bytes,
        },
        paths: &Paths::default(),
        trusted: &change.base_tip,
        tip: Some(&change.head),
        criteria: session.criteria.as_deref(),
        room_for_rules: reviewer
            .profile()
            .room_for_rules(session.window_bytes)
            .min(MOST_RULE_BYTES),
        deny_filter: DenyFilter::new(Some(reviewer), &session.project),
    };
    let mut brief = Brief::gather(&session.workspace.repo, wanted)?;
    let files = &mut brief.files;
    let mut in_scope = Vec::from_iter(0..files.len());
    in_scope.retain(|file| setup.scope.includes(files[*file].path()));
    shown::fit(files, most_bytes, 1, &HashSet::new());
    shown::shorten_locks_without_room(files, &in_scope, most_bytes);
    shown::fill_with_deletions(files, &in_scope, most_bytes);
    let excerpts = in_scope.iter().map(|file| Excerpt::whole(files, *file)).collect();
    Ok((brief, excerpts))
}

/// The most bytes of diff that one call of `reviewer` takes.
fn diff_budget(session: &Session<'_>, reviewer: Reviewer) -> usize {
    reviewer.profile().room_for_diff(session.window_bytes, RESERVED_BYTES)
}

/// Why the first attempt has to be repeated: it has a flaw, or it does not rule on an open
/// must-fix. A missing ruling is no flaw, since the item simply stays open.
fn objection(first: &ReviewAttempt, setup: &Setup) -> Option<String> {
    if let Some(flaw) = flaw(first, setup) {
        return Some(flaw);
    }
    let answer = first.examined.answer().ok()?;
    let unruled =
        setup.earlier.iter().filter(|item| item.is_must_fix() && !answer.rules_on(&item.id));
    let ids = Vec::from_iter(unruled.map(|item| item.id.as_str()));
    (!ids.is_empty()).then(|| format!("no ruling on the open items {}", ids.join(", ")))
}

/// Why the review cannot be relied on, if it cannot.
pub fn flaw(ReviewAttempt { examined, earlier }: &ReviewAttempt, setup: &Setup) -> Option<String> {
    let mut flaws = Vec::new();
    match examined.answer() {
        Ok(answer) => flaws.extend(contradiction(answer, earlier, setup)),
        Err(failure) => flaws.push(failure.reason.clone()),
    }
    let evidence = examined.evidence();
    flaws.extend(evidence.unproven.as_ref().map(|why| why.failure().cause().to_owned()));
    let unread = path_strings(evidence.files(&FileStatus::Unread));
    if !unread.is_empty() {
        let listed = text::clip(&unread.join(", "), 1000);
        flaws.push(format!("{} left unread: {listed}", text::count(unread.len(), "file")));
    }
    if flaws.is_empty() { None } else { Some(flaws.join("; ")) }
}

/// Says how the reply contradicts the prompt, if it does: it omits a finding of the first review,
/// or it cites a first review although nobody has raised anything.
fn contradiction(answer: &Answer, earlier: &[Item], setup: &Setup) -> Option<String> {
    let mut missing = Vec::from_iter(setup.findings_to_rule_on());
    missing.retain(|id| !answer.rules_on(id));
    if !missing.is_empty() {
        return Some(format!("no ruling on the first review's {}", missing.join(", ")));
    }
    let nothing_was_raised = earlier.is_empty() && !setup.has_comments;
    if nothing_was_raised && answer.items.iter().any(|item| item.origin == Origin::FirstReview) {
        return Some("an item has origin first_review, but nobody has raised anything".to_owned());
    }
    None
}

impl SecondReview<'_> {
    fn attempt(&self, engine: &Engine<'_>) -> Result<ReviewAttempt> {
        let examined = engine.examine(self, self.excerpts)?;
        for gap in &examined.evidence().unenforced {
            self.session.note(&format!("not enforced: {gap}"));
        }
        Ok(ReviewAttempt { examined, earlier: self.earlier.clone() })
    }

    /// Runs the reproduction of each item that has one and is not discarded, unless this pull
    /// request's code may not be run.
    fn run_reproductions(&self, items: &mut [Item]) {
        let (Session { workspace, options, .. }, change) = (self.session, &self.setup.change);
        let sides = [&change.merge_base, &change.head];
        let mut replayer = Replayer::new(&workspace.repo, sides, &self.brief.deny_filter, options);
        for item in items.iter_mut().filter(|item| item.class != Class::Discard && !options.no_run)
        {
            let Some(reproduction) = &mut item.reproduction else { continue };
            match replayer.run(&reproduction.script) {
                Ok(ran) => reproduction.set_first_run(ran),
                Err(failure) => self
                    .session
                    .note(&format!("the reproduction of {} was not run: {failure}", item.id)),
            }
        }
    }

    /// Finds the place that an item names. `None` unless the file exists. The lines are not checked
    /// here, since wrong ones only cost the item its inline comment.
    fn locate_item(&self, named: &NamedPlace, place_finder: &PlaceFinder<'_>) -> Option<ItemPlace> {
        let file = place_finder.locate(&NamedPlace { start_line: 0, end_line: 0, ..named.clone() });
        let path = file.path.filter(|_| file.grounding != Grounding::NotFound)?;
        let Setup { pull, change, .. } = self.setup;
        let commits = [&change.merge_base, &change.head];
        Some(ItemPlace::new(path, named.lines(), &self.brief.files, &pull.html_url, commits))
    }

    /// Refuses a diff that is too large for the reviewer's model.
    fn check_size(&self, reviewer: Reviewer) -> Result<()> {
        let budget = diff_budget(self.session, reviewer);
        let size = |file: &&ShownFile| {
            if file.is_too_large() { usize::MAX } else { file.shown_text().len() }
        };
        let files = self.excerpts.iter().map(|excerpt| &self.brief.files[excerpt.file]);
        let Some(largest) = files.max_by_key(size) else { return Ok(()) };
        if !largest.is_too_large() && excerpt::bytes(self.excerpts) <= budget {
            return Ok(());
        }
        Err(refuse(
            format!(
                "the diff is over the {} that {reviewer} takes in one call; its largest file is {}",
                text::size(budget),
                largest.path()
            ),
            format!(
                "`exclude` what needs no review in the base's {SETTINGS_FILE}, raise `context_tokens` if the model takes more, or split the pull request"
            ),
        ))
    }
}

impl Task for SecondReview<'_> {
    type Answer = Answer;

    fn schema(&self) -> &str {
        answer::SCHEMA
    }

    fn instructions(&self, reviewer: Reviewer, access: &Access) -> Result<String> {
        self.check_size(reviewer)?;
        let objection = self.objection.as_deref();
        Ok(prompts::review(self.session, self.setup, self.brief, access, &self.earlier, objection))
    }

    fn parse(&self, answer: Value, place_finder: &PlaceFinder<'_>) -> Result<Answer, String> {
        self.answer.replace(answer.clone());
        let mut answer =
            Answer::check(answer, &self.earlier, |named| self.locate_item(named, place_finder))?;
        self.run_reproductions(&mut answer.items);
        Ok(answer)
    }

    fn show(&self, step: Step<'_>) {
        match step {
            Step::Notice(notice) => self.session.show_notice(notice),
            Step::Started(reviewer) => {
                self.started.set(Instant::now());
                let tier = self.setup.floor.tier.name();
                let planned = PlannedCost { calls: 1, diff_bytes: excerpt::bytes(self.excerpts) };
                self.session.note(&format!("{reviewer} is reviewing at tier {tier}: {planned}"));
            }
            Step::Calling(_) => {}
        }
    }

    fn after_call(&self, call: &Spending) -> Result<()> {
        self.session.count_call(&call.usage, self.started.get());
        self.session.expect_git_settings(&self.git_settings)
    }
}

pub fn path_strings(paths: Vec<&RepoPath>) -> Vec<String> {
    paths.iter().map(ToString::to_string).collect()
}
