//! `ask`: one question to a reviewer that cannot write. Nothing of it enters the ledger.

use std::cell::RefCell;
use std::collections::HashSet;

use serde::Serialize;
use serde_json::Value;

use super::briefing::Briefing;
use super::{ReviewRequest, calling};
use crate::domain::error::{Failure, FailureKind, Result, refuse};
use crate::domain::excerpt::{self, Excerpt, MOST_PARTS};
use crate::domain::path::RepoPath;
use crate::domain::prompt::{Access, Overview};
use crate::domain::report::ShownFinding;
use crate::domain::shown;
use crate::domain::stream::Usage;
use crate::engine::{Engine, Grounder, LOST_HISTORY, Step, Task};
use crate::git::{self, Repo};
use crate::reviewer::Reviewer;
use crate::run::scratch::owned::OwnedScratch;
use crate::sys::interrupt;

const SCHEMA: &str = r#"{"type": "object", "additionalProperties": false, "required": ["answer"], "properties": {"answer": {"type": "string"}}}"#;

pub struct Question {
    pub text: String,
    pub finding: Option<ShownFinding>,
}

#[derive(Serialize)]
pub struct Answered {
    pub answer: String,
    pub finding: Option<String>,
    pub reviewer: Reviewer,
    pub model: Option<String>,
    pub capture: Option<String>,
    pub unenforced: Vec<String>,
    pub reviewer_calls: u32,
    pub usage: Usage,
}

pub fn ask(
    repo: &Repo,
    request: &ReviewRequest,
    question: &Question,
    note: &dyn Fn(&str),
) -> Result<Answered> {
    interrupt::catch()?;
    let about = question.finding.as_ref().and_then(|finding| finding.statement.path.as_ref());
    let briefing = briefing(repo, request, about)?;
    let roster = calling::roster(request)?;
    let owned = OwnedScratch::create()?;
    let site = briefing.site(&owned.scratch, request);
    let engine = Engine::new(repo, &site, &roster, &request.target.base, &briefing.brief.files);
    let task = QuestionTask {
        overview: briefing.overview(request),
        question,
        note,
        cost: RefCell::default(),
    };
    let calls = excerpts(&briefing, about);
    let examined = engine.examine(&task, calls.first().map_or(&[], Vec::as_slice));
    let proven = examined.map_err(Failure::during_review)?.proven()?;
    let evidence = proven.evidence();
    if evidence.lost_history {
        return Err(
            Failure::new(FailureKind::NoVerdict, LOST_HISTORY).with_hint("ask another --reviewer")
        );
    }
    let mut unenforced = evidence.unenforced.clone();
    if calls.len() > 1 {
        unenforced
            .push(format!("the prompt held only the first of {} parts of the diff", calls.len()));
    }
    let (reviewer_calls, usage) = task.cost.take();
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

fn briefing(repo: &Repo, request: &ReviewRequest, about: Option<&RepoPath>) -> Result<Briefing> {
    let mut briefing =
        Briefing::gather(repo, request)?.ok_or_else(|| git::target::empty(&request.target, &[]))?;
    // A finding may quote its file.
    if let Some(path) = about.filter(|path| briefing.brief.guarded.covers(path)) {
        let hint = match briefing.brief.guarded.covers_whole_project() {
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
    briefing.brief.guarded.withhold(&mut briefing.brief.files);
    Ok(briefing)
}

/// The diff of the file that the question is about, or else of the change, in parts that each fit a
/// call. The reviewer gets the first, and can read the rest.
fn excerpts(briefing: &Briefing, about: Option<&RepoPath>) -> Vec<Vec<Excerpt>> {
    let files = &briefing.brief.files;
    let mut shown = Vec::from_iter((0..files.len()).filter(|file| !files[*file].is_unreadable()));
    if let Some(own) = shown.iter().find(|file| Some(files[**file].path()) == about) {
        shown = vec![*own];
    }
    let whole = Vec::from_iter(shown.into_iter().map(|file| Excerpt::whole(files, file)));
    excerpt::into_calls(files, &whole, briefing.call_bytes)
}

struct QuestionTask<'a> {
    overview: Overview<'a>,
    question: &'a Question,
    note: &'a dyn Fn(&str),
    /// The calls so far, and their usage.
    cost: RefCell<(u32, Usage)>,
}

impl Task for QuestionTask<'_> {
    type Answer = String;

    fn schema(&self) -> &str {
        SCHEMA
    }

    fn instructions(&self, _reviewer: Reviewer, access: &Access) -> Result<String> {
        let Question { text, finding } = self.question;
        Ok(self.overview.question(access, text, finding.as_ref().map(|finding| &finding.statement)))
    }

    fn diff_command(&self) -> Option<&str> {
        Some(self.overview.diff_command)
    }

    fn parse(&self, answer: Value, _places: &Grounder<'_>) -> Result<String, String> {
        let text = answer["answer"].as_str().filter(|text| !text.trim().is_empty());
        text.map(str::to_owned).ok_or_else(|| "`answer` is missing or blank".to_owned())
    }

    fn show(&self, step: Step<'_>) {
        match step {
            Step::Notice(notice) => (self.note)(&notice.to_string()),
            Step::Started(reviewer) => {
                (self.note)(&format!("Asking {reviewer} about {}", self.overview.description))
            }
            Step::Calling(_) => {}
        }
    }

    fn after_call(&self, _reviewer: Reviewer, usage: Option<&Usage>) -> Result<()> {
        let (calls, total) = &mut *self.cost.borrow_mut();
        *calls += 1;
        total.add(usage.unwrap_or(&Usage::default()));
        Ok(())
    }
}
