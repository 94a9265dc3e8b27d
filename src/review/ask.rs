//! `ask`: puts one question to a reviewer that cannot write.
//!
//! The reviewer gets the same brief as in a review, in a single call. Its reply gives no pass and
//! changes no finding. The ledger keeps only the start of the question and the cost, for `log`.

use std::cell::RefCell;
use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::brief::Briefing;
use super::calling;
use super::instructions::{Overview, Question};
use super::request::ReviewRequest;
use crate::base::error::{Failure, Result, refuse};
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::prompt::Access;
use crate::change::sections::{LEAST_PART_BYTES, MOST_PARTS};
use crate::change::shown;
use crate::engine::examine::{Engine, Step, Task};
use crate::engine::excerpt::{self, Excerpt};
use crate::engine::proof::{Examined, Unproven};
use crate::engine::reviewer_files::PlaceFinder;
use crate::git::Repo;
use crate::ledger::convergence::State;
use crate::ledger::store::LedgerStore;
use crate::ledger::store::rows::RunSummary;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::spending::Spending;
use crate::reviewer::stream::Usage;
use crate::run::scratch::cleanup::OwnedScratch;
use crate::sys::interrupt;

const SCHEMA: &str = r#"{"type": "object", "additionalProperties": false, "required": ["answer"], "properties": {"answer": {"type": "string"}}}"#;
/// How much of the question `log` shows.
const LOGGED_CHARACTERS: usize = 100;

/// The reviewer's reply, as `ask` prints it.
#[derive(Serialize)]
pub struct Answered {
    pub answer: String,
    /// The id of the finding that the question was about.
    pub finding: Option<String>,
    pub reviewer: Reviewer,
    pub model: Option<String>,
    pub capture: Option<String>,
    pub unenforced: Vec<String>,
    pub reviewer_calls: u32,
    pub usage: Usage,
}

/// The question as a task for the engine.
struct QuestionTask<'a> {
    overview: Overview<'a>,
    question: &'a Question,
    note: &'a dyn Fn(&str),
    /// The files whose diff is in the prompt.
    paths: Vec<&'a RepoPath>,
    /// The cost of the calls so far, retries included.
    spent: RefCell<Vec<Spending>>,
}

/// Asks the question and logs its cost. `note` gets the progress lines and notes for the user.
pub fn ask(
    repo: &Repo,
    store: &LedgerStore,
    request: &ReviewRequest,
    question: &Question,
    note: &dyn Fn(&str),
) -> Result<Answered> {
    interrupt::catch()?;
    let about = question.finding.as_ref().and_then(|finding| finding.details.path.as_ref());
    let briefing = briefing(repo, request, question, about)?;
    let roster = calling::roster(request)?;
    let owned = OwnedScratch::create()?;
    let reviewer_files = briefing.reviewer_files(&owned.scratch, request);
    let engine =
        Engine::new(repo, &reviewer_files, &roster, request.target.bases(), &briefing.brief.files);
    let calls = excerpts(&briefing, about);
    let shown = calls.first().map_or(&[][..], Vec::as_slice);
    let files = &briefing.brief.files;
    let task = QuestionTask {
        overview: briefing.overview(request),
        question,
        paths: shown.iter().flat_map(|excerpt| files[excerpt.file].change.paths()).collect(),
        note,
        spent: RefCell::default(),
    };
    let on_rules = briefing.brief.guidance.for_call(&task.paths).notes;
    briefing
        .brief
        .notes()
        .iter()
        .chain(&on_rules)
        .for_each(|words| note(&format!("note: {words}")));
    let started = Timestamp::now();
    let proven =
        engine.examine(&task, shown).map_err(Failure::during_review).and_then(Examined::proven);
    let is_answered = proven.as_ref().is_ok_and(|proven| proven.evidence().unproven.is_none());
    let entry = log_entry(store, request, &task, started, is_answered);
    let (reviewer_calls, usage) = (entry.reviewer_calls, entry.usage.clone());
    // The reply has cost a call, so the user gets it even if the ledger cannot be written.
    if reviewer_calls > 0
        && let Err(failure) = store.add_to_log(entry)
    {
        note(&format!("note: `log` will lack this question: {failure}"));
    }
    let proven = proven?;
    let evidence = proven.evidence();
    if let Some(mut failure) = evidence.unproven.as_ref().map(Unproven::failure) {
        failure.hint.get_or_insert_with(|| "ask another --reviewer".to_owned());
        return Err(failure);
    }
    let mut unenforced = evidence.unenforced.clone();
    if calls.len() > 1 {
        unenforced
            .push(format!("the prompt held only the first of {} parts of the diff", calls.len()));
    }
    Ok(Answered {
        answer: proven.answer().clone(),
        finding: question.finding.as_ref().map(|finding| finding.id.clone()),
        reviewer: evidence.reviewer,
        model: evidence.model.clone(),
        capture: evidence.capture.clone(),
        unenforced,
        reviewer_calls,
        usage,
    })
}

fn log_entry(
    store: &LedgerStore,
    request: &ReviewRequest,
    task: &QuestionTask<'_>,
    started: Timestamp,
    is_answered: bool,
) -> RunSummary {
    let (spent, mut usage) = (task.spent.take(), Usage::default());
    spent.iter().for_each(|call| usage.add(&call.usage));
    let mut reviewers = Vec::from_iter(spent.iter().map(|call| call.reviewer.clone()));
    reviewers.dedup();
    RunSummary {
        number: 0,
        started,
        branch: store.branch.clone(),
        target: request.target.clone(),
        state: if is_answered { State::Done } else { State::Failed },
        has_ended: true,
        reviewers,
        reviewer_calls: spent.iter().map(|call| call.calls).sum(),
        usage,
        spent,
        round: 0,
        question: Some(text::clip(&task.question.text, LOGGED_CHARACTERS)),
    }
}

/// The briefing, with its diff fitted to the space that the attached files leave. `about` is the
/// file of the finding in question.
fn briefing(
    repo: &Repo,
    request: &ReviewRequest,
    question: &Question,
    about: Option<&RepoPath>,
) -> Result<Briefing> {
    let mut briefing = Briefing::gather(repo, request)?;
    for file in &question.files {
        briefing.brief.deny_filter.check_on_disk(repo, &file.path)?;
    }
    // Attached files are never cut, so the diff gets only the space that they leave.
    let attached: usize = question.files.iter().map(|file| file.text.len()).sum();
    let room = briefing.room_in_a_call(request);
    if attached > room {
        return Err(refuse(
            format!(
                "the files have {}, and a call takes {}",
                text::size(attached),
                text::size(room)
            ),
            "give only the part that matters, as in `tail -n 500 LOG | rubber-duck ask --file - ...`",
        ));
    }
    briefing.call_bytes = briefing.call_bytes.min(room - attached).max(LEAST_PART_BYTES);
    // The prompt would hold the finding, which may quote the denied file.
    if let Some(path) = about.filter(|path| briefing.brief.deny_filter.denies(path)) {
        let hint = match briefing.brief.deny_filter.denies_whole_project() {
            true => "ask another --reviewer",
            false => {
                "the rule holds for every reviewer: read the file yourself, or ask the owner to change the rule"
            }
        };
        return Err(refuse(format!("a deny rule keeps this reviewer from {path}"), hint));
    }
    shown::fit(
        &mut briefing.brief.files,
        briefing.call_bytes,
        MOST_PARTS,
        &HashSet::from_iter(about),
    );
    briefing.brief.deny_filter.hide_denied(&mut briefing.brief.files);
    Ok(briefing)
}

/// The diff of the file that the question is about, or else of the whole change, in parts that each
/// fit a call. The reviewer gets the first part, and can read the rest with its tools.
fn excerpts(briefing: &Briefing, about: Option<&RepoPath>) -> Vec<Vec<Excerpt>> {
    let files = &briefing.brief.files;
    let mut shown = Vec::from_iter((0..files.len()).filter(|file| !files[*file].is_unreadable()));
    if let Some(own) = shown.iter().find(|file| Some(files[**file].path()) == about) {
        shown = vec![*own];
    }
    let whole = Vec::from_iter(shown.into_iter().map(|file| Excerpt::whole(files, file)));
    excerpt::into_calls(files, &whole, briefing.call_bytes)
}

impl Task for QuestionTask<'_> {
    type Answer = String;

    fn schema(&self) -> &str {
        SCHEMA
    }

    fn instructions(&self, _reviewer: Reviewer, access: &Access) -> Result<String> {
        Ok(self.overview.question(access, self.question, &self.paths))
    }

    fn diff_command(&self) -> Option<&str> {
        Some(self.overview.diff_command)
    }

    fn parse(&self, answer: Value, _places: &PlaceFinder<'_>) -> Result<String, String> {
        let text = answer["answer"].as_str().filter(|text| !text.trim().is_empty());
        text.map(str::to_owned).ok_or_else(|| "`answer` is missing or blank".to_owned())
    }

    fn show(&self, step: Step<'_>) {
        match step {
            Step::Notice(notice) => (self.note)(&notice.to_string()),
            Step::Started(reviewer) => {
                let has_change = !self.overview.file_list.is_empty();
                let about = if has_change { self.overview.description } else { "the repository" };
                (self.note)(&format!("Asking {reviewer} about {about}"))
            }
            Step::Calling(_) => {}
        }
    }

    fn after_call(&self, call: &Spending) -> Result<()> {
        call.add_to(&mut self.spent.borrow_mut());
        Ok(())
    }
}
