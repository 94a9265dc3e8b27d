//! What one reviewer has to do in a round.

use std::collections::{HashMap, HashSet};

use super::briefing::{self, Briefing};
use super::known::Known;
use super::{ReviewRequest, content};
use crate::command::brief::Brief;
use crate::command::gated::Gated;
use crate::command::store::Store;
use crate::domain::change::Paths;
use crate::domain::content::Content;
use crate::domain::error::{Result, refuse};
use crate::domain::excerpt::MOST_PARTS;
use crate::domain::finding::{Finding, FindingId, Trace};
use crate::domain::ledger::{CROSS_CHECK, FileRecord, Ledger, Section};
use crate::domain::path::RepoPath;
use crate::domain::reviewer_id::ReviewerId;
use crate::domain::schedule::{Constraints, Schedule};
use crate::domain::shown::{self, ShownFile};
use crate::git::{self, Repo};
use crate::reviewer::Reviewer;

pub struct Plan {
    /// Its reviewer, if that is one of a panel.
    pub member: Option<ReviewerId>,
    pub briefing: Briefing,
    pub content: Content,
    pub schedule: Schedule,
    /// The ledger as it will be when the round begins.
    pub ledger: Ledger,
    pub(super) carry_note: Option<String>,
    /// The open findings whose fix is not its reviewer's to check.
    pub(super) of_others: HashSet<FindingId>,
    pub(super) start: Start,
}

/// What the round takes over from the repository's ledger.
#[derive(Default)]
pub(super) struct Start {
    pub records: Vec<FileRecord>,
    pub traces: HashMap<FindingId, Trace>,
    /// Whether `--fresh` applies.
    pub is_fresh: bool,
}

impl Start {
    /// Makes the ledger that of this content.
    pub fn apply(&self, ledger: &mut Ledger, content: &Content) {
        let is_same_work = ledger.goes_on_in(content);
        ledger.take_findings(&self.traces, &content.present, is_same_work);
        if !is_same_work && !ledger.is_held_up() {
            ledger.restart_rounds();
        }
        ledger.files.clone_from(&self.records);
        if self.is_fresh {
            ledger.forget();
        }
    }
}

impl Plan {
    pub fn new(repo: &Repo, store: &Store, request: &ReviewRequest) -> Result<Self> {
        let target = &request.target;
        let Some(mut briefing) = Briefing::gather(repo, request)? else {
            let left_out = briefing::left_out(target, &repo.edited_submodules()?);
            return Err(git::target::empty(target, &left_out));
        };
        let gated = Gated::of_target(repo, target)?;
        let Known { records, traced } = Known::of(store, &gated, request, &briefing)?;
        let mut content = content::new(repo, target, &briefing, &traced)?;
        let mut start = Start { records, traces: traced.traces, is_fresh: false };
        let mut ledger = store.read_with(&Vec::from_iter(start.traces.keys().copied()))?;
        start.apply(&mut ledger, &content);
        // At the round limit nothing would be reviewed, so nothing is discarded either.
        start.is_fresh = request.fresh && ledger.has_rounds_left(request.max_rounds);
        if start.is_fresh {
            ledger.forget();
        }
        ledger.reviews = store.reviews_of(&ledger.files)?;
        content::compare(repo, &mut content, &ledger.findings)?;

        let to_check = ledger.open_findings().filter(|finding| finding.may_be_fixed_in(&content));
        let with_findings = to_check.filter_map(Finding::path).collect();
        shown::fit(&mut briefing.brief.files, briefing.call_bytes, MOST_PARTS, &with_findings);
        briefing.brief.guarded.withhold(&mut briefing.brief.files);
        let (member, named, lineup) = (request.member(), request.named(), request.lineup());
        let reviewer = request.first_reviewer().map(Reviewer::id);
        let of_others = ledger.open_findings().filter(|finding| {
            reviewer.as_ref().is_some_and(|reviewer| !lineup.may_check(reviewer, finding))
        });
        let of_others = HashSet::from_iter(of_others.map(|finding| finding.number));
        let withheld = ledger.open_findings().filter(|finding| {
            briefing.brief.guarded.covers_finding(finding) || of_others.contains(&finding.number)
        });
        let constraints = Constraints {
            ledger: &ledger,
            content: &content,
            earlier: ledger.sections_by_path(target),
            chosen: sections_by_flag(repo, request, &briefing)?,
            call_bytes: briefing.call_bytes,
            all: request.all,
            named: named.as_ref(),
            member: member.as_ref(),
            withheld: withheld.map(|finding| finding.number).collect(),
            is_limited: !target.paths.is_everything(),
        };
        let schedule = Schedule::new(&mut briefing.brief.files, &constraints);
        let carry_note = gated.carry_note();
        Ok(Self { member, briefing, content, schedule, ledger, carry_note, of_others, start })
    }

    pub fn brief(&self) -> &Brief {
        &self.briefing.brief
    }

    pub fn files(&self) -> &[ShownFile] {
        &self.briefing.brief.files
    }

    pub fn calls_reviewer(&self) -> bool {
        self.schedule.cost().calls > 0
    }

    /// Its sections, as a run holds them.
    pub(super) fn sections(&self) -> Vec<Section> {
        let section = |name: &str, files: &[usize]| Section {
            name: name.to_owned(),
            files: files.iter().map(|file| self.files()[*file].change.clone()).collect(),
            failure: None,
            review: None,
            member: self.member.clone(),
        };
        let planned = self.schedule.sections.iter();
        let mut sections =
            Vec::from_iter(planned.map(|planned| section(&planned.name, &planned.files)));
        if self.schedule.has_cross_check {
            sections.push(section(CROSS_CHECK, &[]));
        }
        sections
    }

    pub(super) fn chosen_sections(&self, request: &ReviewRequest) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.schedule.sections.iter().map(|section| section.name.clone()));
        names.retain(|name| {
            self.ledger.is_chosen_section(name)
                || request.sections.iter().any(|(chosen, _)| chosen == name)
        });
        names
    }
}

/// The section of each file that `--section` names.
fn sections_by_flag(
    repo: &Repo,
    request: &ReviewRequest,
    briefing: &Briefing,
) -> Result<HashMap<RepoPath, String>> {
    let target = &request.target;
    let reviewed: HashSet<&RepoPath> =
        briefing.brief.with_excluded().map(ShownFile::path).collect();
    let mut chosen = HashMap::new();
    for (name, spec) in request.sections.iter().rev() {
        let paths = Paths { directory: target.paths.directory.clone(), specs: vec![spec.clone()] };
        let mut matching = repo.changes(&target.base, &target.tree, &paths)?;
        matching.retain(|change| reviewed.contains(&change.path));
        if matching.is_empty() {
            return Err(refuse(
                format!("--section {name}={spec} matches no changed file"),
                "`rubber-duck review --dry-run` lists the files",
            ));
        }
        chosen.extend(matching.into_iter().map(|change| (change.path, name.clone())));
    }
    Ok(chosen)
}
