//! Stage 02: one read-only review in a clean context, repeated once if it cannot be used.

use serde_json::Value;

use super::material::Material;
use super::publication::flaw;
use super::rules::answer::{self, Answer};
use super::setup::Setup;
use super::{Session, agents, prompts};
use crate::domain::error::{Context, Result};
use crate::domain::excerpt;
use crate::domain::ledger::PlannedCost;
use crate::domain::place::KnownFiles;
use crate::domain::prompt::Access;
use crate::domain::stream::Usage;
use crate::engine::{Engine, Examined, Grounder, Step, Task};
use crate::reviewer::Reviewer;

/// The last attempt at a review, and the files that its places may name. A failure means that
/// nothing may be written.
pub fn review(session: &Session<'_>, setup: &Setup) -> Result<(Examined<Answer>, KnownFiles)> {
    let site = setup.site.as_ref().context("set-up checked nothing out")?;
    let repo = &session.workspace.repo;
    let roster = agents::reviewers(session)?;
    let material = &Material::gather(session, setup, roster.first())?;
    material.notes().iter().for_each(|note| session.note(note));
    let git_settings = repo.all_settings()?;
    let mut task = SecondReview { session, setup, material, git_settings, repeat: String::new() };
    let engine = Engine::new(repo, site, &roster, &setup.change.merge_base, &material.files)?;
    let examined = task.attempt_at_most_twice(&engine)?;
    let changed = setup.files.iter().map(|file| file.path().clone()).collect();
    Ok((examined, KnownFiles { changed, unchanged: engine.into_unchanged_files() }))
}

/// Why a first attempt is repeated: it has a flaw, or it leaves open items without a ruling. The
/// latter is no flaw, since such items simply stay open.
fn objection(first: &Examined<Answer>, setup: &Setup) -> Option<String> {
    if let Some(flaw) = flaw(first, setup) {
        return Some(flaw);
    }
    let answer = first.answer().ok()?;
    let unruled =
        setup.earlier.iter().filter(|item| item.is_must_fix() && !answer.rules_on(&item.id));
    let ids = Vec::from_iter(unruled.map(|item| item.id.as_str()));
    (!ids.is_empty()).then(|| format!("no ruling on the open items {}", ids.join(", ")))
}

struct SecondReview<'a> {
    session: &'a Session<'a>,
    setup: &'a Setup,
    material: &'a Material,
    /// Git's settings from before any reviewer ran.
    git_settings: Vec<u8>,
    /// What a second attempt is told about the first.
    repeat: String,
}

impl SecondReview<'_> {
    fn attempt_at_most_twice(&mut self, engine: &Engine<'_>) -> Result<Examined<Answer>> {
        let (why, earlier_answer) = match self.attempt(engine) {
            Ok(first) => match objection(&first, self.setup) {
                Some(why) => (why, first.answer().ok().cloned()),
                None => return Ok(first),
            },
            Err(failure) if failure.kind.is_transient() => {
                (format!("it ended without an answer ({failure})"), None)
            }
            Err(failure) => return Err(failure),
        };
        self.session.note(&format!("repeating the review: {why}"));
        self.repeat = prompts::repeated(&why, earlier_answer.as_ref());
        self.attempt(engine)
    }

    fn attempt(&self, engine: &Engine<'_>) -> Result<Examined<Answer>> {
        let examined = engine.examine(self, &self.material.excerpts)?;
        for gap in &examined.evidence().unenforced {
            self.session.note(&format!("not enforced: {gap}"));
        }
        Ok(examined)
    }
}

impl Task for SecondReview<'_> {
    type Answer = Answer;

    fn schema(&self) -> &str {
        answer::SCHEMA
    }

    fn instructions(&self, reviewer: Reviewer, access: &Access) -> Result<String> {
        self.material.check_size(self.session, reviewer)?;
        Ok(prompts::review(self.session, self.setup, self.material, access, &self.repeat))
    }

    fn parse(&self, answer: Value, _places: &Grounder<'_>) -> Result<Answer, String> {
        Answer::check(answer, &self.setup.earlier)
    }

    fn show(&self, step: Step<'_>) {
        match step {
            Step::Notice(notice) => agents::show(self.session, notice),
            Step::Started(reviewer) => {
                let tier = self.setup.floor.tier.name();
                let planned =
                    PlannedCost { calls: 1, diff_bytes: excerpt::bytes(&self.material.excerpts) };
                self.session.note(&format!("{reviewer} is reviewing at tier {tier}: {planned}"));
            }
            Step::Calling(_) => {}
        }
    }

    fn after_call(&self, _reviewer: Reviewer, _usage: Option<&Usage>) -> Result<()> {
        self.session.expect_git_settings(&self.git_settings)
    }
}
