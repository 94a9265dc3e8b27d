//! One call of a reviewer: its prompt, its run, and what it proves.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use super::Update;
use super::plan::{Plan, PlannedSection};
use super::round::Round;
use crate::domain::change::{FileDiff, Version};
use crate::domain::coverage::Coverage;
use crate::domain::error::{Failure, FailureKind, Result};
use crate::domain::finding::{Finding, FindingId, Severity, Statement};
use crate::domain::ledger::{Reading, Review, Rubric, SectionReview};
use crate::domain::path::RepoPath;
use crate::domain::pieces;
use crate::domain::place::Place;
use crate::domain::prompt::{self, Prompt};
use crate::domain::verdict::Verdict;
use crate::reviewer::Reviewer;
use crate::run::capture::Finished;
use crate::run::{Job, Progress, write_pieces};
use crate::sys::interrupt;

const UNREAD: &str =
    "This is a follow-up. An earlier reviewer of this change left the files below unread.";
const THIN: &str = "This is a follow-up. An earlier reviewer did not open the modified files below. Read the diff, then open each of them.";

pub type Tree = HashMap<RepoPath, Version>;

pub struct Assignment<'a> {
    pub section: &'a PlannedSection,
    /// Positions in the plan's files.
    pub files: Vec<usize>,
    pub findings: Vec<FindingId>,
    pub follow_up: Option<&'static str>,
}

impl<'a> Assignment<'a> {
    pub fn whole(section: &'a PlannedSection) -> Self {
        Self {
            section,
            files: section.files.clone(),
            findings: section.findings.clone(),
            follow_up: None,
        }
    }

    pub fn follow_up(
        section: &'a PlannedSection,
        files: Vec<usize>,
        plan: &Plan,
        is_thin: bool,
    ) -> Self {
        let is_own = |path: &RepoPath| files.iter().any(|file| plan.files[*file].path() == path);
        // A fix outside the finding's own file may be in any of the files that were left unread.
        let concerns = |finding: &&Finding| {
            finding.path().is_some_and(is_own)
                || section.findings.contains(&finding.id)
                    && (finding.marked_fixed
                        || finding.path().and_then(|path| plan.file(path)).is_none())
        };
        let findings =
            plan.ledger.open_findings().filter(concerns).map(|finding| finding.id).collect();
        Self { section, findings, files, follow_up: Some(if is_thin { THIN } else { UNREAD }) }
    }
}

impl Round<'_> {
    /// Asks the reviewer in use, and the next one if that cannot run.
    pub fn call(&self, assignment: &Assignment<'_>) -> Result<SectionReview> {
        loop {
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
            let job = self.roster.job(self.site.workdir())?;
            let reviewer = job.reviewer;
            let failure = match self.ask(job, assignment) {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            if failure.kind.is_transient() || failure.kind == FailureKind::Cancelled {
                return Err(failure);
            }
            // What no retry can cure would fail every other section too.
            if let Some(note) = self.roster.give_up_on(reviewer, &failure) {
                (self.observe)(Update::Note(&note));
            }
        }
    }

    fn ask(&self, mut job: Job, assignment: &Assignment<'_>) -> Result<SectionReview> {
        let section = &*assignment.section.name;
        let files: Vec<&FileDiff> =
            assignment.files.iter().map(|file| &self.plan.files[*file]).collect();
        let directory = self.site.pieces_directory(self.calls.fetch_add(1, Ordering::Relaxed) + 1);
        let pieces = write_pieces(&directory, "piece", &pieces::cut(files.iter().copied()))?;
        job.readable = vec![directory];
        // A follow-up must know the tags of what its section's first call has just raised.
        let latest = assignment.follow_up.map(|_| self.store.read()).transpose()?;
        let ledger = latest.as_ref().unwrap_or(&self.plan.ledger);
        let prompt = Prompt {
            description: &self.request.target.description,
            diff_command: &self.site.diff_command,
            files: &files,
            is_partial: files.len() < self.plan.content.changed.len(),
            in_snapshot: self.site.is_snapshot(),
            reading: Some(&prompt::reading_instructions(
                &pieces,
                job.reviewer.profile().reading_advice,
            )),
            follow_up: assignment.follow_up,
            criteria: &self.request.criteria,
            context: self.request.context.as_deref(),
            history: &self.plan.history(ledger, &files, &assignment.findings),
        }
        .render();

        (self.observe)(Update::Started { section, reviewer: job.reviewer });
        let finished = job.run(&prompt, |progress| {
            if let Progress::Calling(call) = progress {
                (self.observe)(Update::Calling { section, call: &self.in_words(&call, &pieces) });
            }
        });
        self.store.update(|ledger, _| {
            if let Some(run) = &mut ledger.run {
                run.reviewer_calls += 1;
                finished.iter().for_each(|finished| run.usage.add(&finished.turn.usage));
            }
            Ok(())
        })?;
        let finished = finished?;
        self.site.check_unchanged(&finished, self.plan)?;
        let verdict = finished.proven(Verdict::from_answer)?;
        self.outcome(
            assignment,
            &files,
            finished,
            verdict,
            prompt::rubric(&self.request.criteria, &ledger.decided),
        )
    }

    /// A tool call for a progress line, which has no room for the paths of our own directories.
    fn in_words(&self, call: &str, pieces: &[PathBuf]) -> String {
        match pieces.iter().position(|piece| call.contains(&*piece.to_string_lossy())) {
            Some(position) => {
                format!("reading the diff, piece {} of {}", position + 1, pieces.len())
            }
            None => call.replace(&format!("{}/", self.site.root.display()), ""),
        }
    }

    fn outcome(
        &self,
        assignment: &Assignment<'_>,
        files: &[&FileDiff],
        finished: Finished,
        verdict: Verdict,
        rubric: Rubric,
    ) -> Result<SectionReview> {
        let mut coverage = Coverage::new(&self.lines, &self.site.root.to_string_lossy());
        finished.replay(&mut |call, output| coverage.observe(call, output))?;
        let reading = |file: &FileDiff| match &file.skipped {
            Some(why) => Reading::Skipped(why.clone()),
            None if coverage.is_read(file.path()) => Reading::Read,
            None => Reading::Unread,
        };
        let modified: Vec<&RepoPath> =
            files.iter().filter(|file| file.needs_opening()).map(|file| file.path()).collect();
        // A follow-up on unread files says nothing of the modified files that were opened before.
        let thin = assignment.follow_up != Some(UNREAD)
            && !modified.is_empty()
            && !modified.iter().any(|path| coverage.is_opened(path));
        let reviewer = finished.capture.reviewer;
        let protection = finished.record.protection;
        protection.warnings.into_iter().for_each(|warning| self.note(warning));
        Ok(SectionReview {
            section: assignment.section.name.clone(),
            readings: files.iter().map(|file| (file.change.clone(), reading(file))).collect(),
            statements: self.statements(&verdict, reviewer)?,
            asked: assignment.findings.clone(),
            is_follow_up: assignment.follow_up.is_some(),
            review: Review {
                number: 0,
                reviewer,
                model: finished.turn.model,
                capture: finished.capture.file.display().to_string(),
                summary: verdict.summary,
                recorded_not_built: verdict.recorded_not_built,
                thin,
                confinement: protection.confinement,
                unenforced: protection.unenforced.unwrap_or_default(),
                rubric,
            },
        })
    }

    /// The verdict's findings, each with its place checked against the content.
    fn statements(&self, verdict: &Verdict, reviewer: Reviewer) -> Result<Vec<Statement>> {
        let (tree, root) = (&self.request.target.tree, self.site.root.to_string_lossy());
        let in_change = |path: &RepoPath| self.plan.file(path).map(|file| file.path().clone());
        let by_file_name = |name: &RepoPath| {
            let mut matching =
                self.plan.files.iter().filter(|file| file.path().file_name() == name.as_str());
            matching.next().filter(|_| matching.next().is_none()).map(|file| file.path().clone())
        };
        let mut line_counts: HashMap<RepoPath, Option<usize>> = HashMap::new();
        let mut statements = Vec::new();
        let blocking = verdict.blocking.iter().map(|remark| (Severity::Blocking, remark));
        for (severity, remark) in blocking
            .chain(verdict.non_blocking.iter().map(|remark| (Severity::NonBlocking, remark)))
        {
            let mut place = Place::parse(&remark.place, &root, in_change);
            if place.path.as_ref().and_then(in_change).is_none() {
                if self.tree.get().is_none() {
                    let _ = self.tree.set(self.repo.files(tree, &[])?);
                }
                let in_tree =
                    |path: &RepoPath| self.tree.get()?.contains_key(path).then(|| path.clone());
                place = Place::parse(&remark.place, &root, |path| {
                    in_tree(path).or_else(|| by_file_name(path))
                });
            }
            let line_count = |path: &RepoPath| {
                let content = || self.repo.file_at(tree, path).ok().flatten();
                *line_counts.entry(path.clone()).or_insert_with(|| {
                    content().map(|bytes| bytes.split_inclusive(|byte| *byte == b'\n').count())
                })
            };
            let path = place.path.as_ref();
            let grounding = place
                .ground(path.and_then(|path| self.plan.file(path)), || path.and_then(line_count));
            let (claim, evidence) = (remark.claim.clone(), remark.evidence.clone());
            let line = place.lines.map(|(first, _)| first);
            statements.push(Statement {
                severity,
                place: remark.place.clone(),
                claim,
                evidence,
                path: place.path,
                line,
                grounding,
                reviewer,
            });
        }
        Ok(statements)
    }
}
