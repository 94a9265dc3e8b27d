//! What one reviewer has to do in a round.
//!
//! What a plan tells the user beside its sections.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::brief::{self, Brief, Briefing};
use super::history::History;
use super::prior_results::{EarlierReadsLookup, PriorResults};
use super::request::ReviewRequest;
use super::reviewed_change;
use super::schedule::{Constraints, Memory, PlannedCall, PlannedSection, Schedule, Workload};
use crate::base::error::{Result, refuse};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::base::secrets::added::FileSecret;
use crate::base::text;
use crate::change::Paths;
use crate::change::sections::MOST_PARTS;
use crate::change::shown::{self, ShownFile};
use crate::engine::excerpt;
use crate::finding::loaded_change::ReviewedChange;
use crate::finding::matching::{FindingMatch, Presence};
use crate::finding::place::overlap;
use crate::finding::{Finding, FindingId};
use crate::git::{Repo, target};
use crate::ledger::checked_change::CheckedChange;
use crate::ledger::matching::MatchedFindings;
use crate::ledger::panel::Lineup;
use crate::ledger::recording::Method;
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, CROSS_CHECK, FileResult, FileStatus, PlannedCost, Section};
use crate::report::formats::wording;
use crate::reviewer::registry::Reviewer;
use crate::sys::both;

pub struct Plan {
    /// Its reviewer, if that is one of a panel.
    pub member: Option<ReviewerId>,
    pub briefing: Briefing,
    pub content: ReviewedChange,
    pub schedule: Schedule,
    /// The ledger as it will be when the round begins.
    pub ledger: BranchLedger,
    /// The reviewer that is called unless another has to take over; `None` if none is installed.
    pub reviewer: Option<Reviewer>,
    memories: HashMap<ReviewerId, Memory>,
    lineup: Lineup,
    pub(super) carry_note: Option<String>,
    /// The open findings whose fix is not its reviewer's to check.
    pub(super) of_others: HashSet<FindingId>,
    pub(super) start: Start,
}

/// What the round takes over from the repository's ledger.
#[derive(Default)]
pub(super) struct Start {
    pub records: Vec<FileResult>,
    pub finding_matches: HashMap<FindingId, FindingMatch>,
    /// Whether `--fresh` applies.
    pub is_fresh: bool,
    /// The numbers of the base's findings that lie outside the diff.
    pub remote: HashSet<FindingId>,
    /// The secrets that the files under review add.
    pub secrets: Vec<FileSecret>,
}

impl Start {
    /// Makes the ledger that of this content.
    pub fn apply(&self, ledger: &mut BranchLedger, content: &ReviewedChange, now: Timestamp) {
        let is_same_work = ledger.take_findings(&self.finding_matches, &self.remote, content);
        if !is_same_work && !ledger.is_held_up() {
            ledger.restart_rounds();
        }
        ledger.files.clone_from(&self.records);
        if self.is_fresh {
            ledger.forget();
        }
        ledger.note_secrets(&self.secrets, content, now);
    }
}

impl Plan {
    pub fn new(repo: &Repo, store: &LedgerStore, request: &ReviewRequest) -> Result<Self> {
        let target = &request.target;
        // Listing a large tree takes git as long as all of the diff.
        let (files, briefing) =
            both(|| repo.files(&target.tree, &[]), || Briefing::gather(repo, request));
        let mut briefing = briefing?;
        if !briefing.has_change() {
            let left_out = brief::left_out(target, &repo.edited_submodules()?);
            return Err(target::empty(target, &left_out));
        }
        let checked = CheckedChange::of_target(repo, target)?;
        let PriorResults { records, matched, mut loaded } =
            PriorResults::of(store, &checked, request, &briefing)?;
        loaded.files = files?;
        let mut content = reviewed_change::new(repo, store, target, &matched, loaded)?;
        reviewed_change::compare(repo, &mut content, &matched.findings)?;
        let remote = remote_findings(&matched, &content, &briefing.brief);
        let reviewed = HashSet::<_>::from_iter(briefing.brief.files.iter().map(ShownFile::path));
        let mut secrets = content.loaded.secrets.added.clone();
        // A finding on a secret stops a commit from adding it, and a plan or an audit adds nothing.
        secrets.retain(|secret| reviewed.contains(&secret.path) && store.track.topic.is_change());
        let finding_matches = matched.finding_matches.clone();
        let mut start = Start { records, finding_matches, remote, secrets, is_fresh: false };
        let mut ledger = store.read_with(&Vec::from_iter(start.finding_matches.keys().copied()))?;
        start.apply(&mut ledger, &content, Timestamp::now());
        // At the round limit nothing would be reviewed, so nothing is discarded either.
        start.is_fresh = request.fresh && ledger.has_rounds_left(request.max_rounds);
        if start.is_fresh {
            ledger.forget();
        }
        ledger.reviews = store.reviews_of(&ledger.files)?;

        let mut to_rule_on = Vec::from_iter(ledger.open_findings());
        to_rule_on.retain(|finding| {
            store.track.takes_rulings() && request.policy.wants_ruling_on(finding, &content)
        });
        let with_findings = to_rule_on.iter().filter_map(|finding| finding.path()).collect();
        shown::fit(&mut briefing.brief.files, briefing.call_bytes, MOST_PARTS, &with_findings);
        briefing.brief.deny_filter.withhold(&mut briefing.brief.files);
        let (member, named, lineup) = (request.member(), request.named(), request.lineup());
        let reviewer = request.first_reviewer();
        let of_others = ledger.open_findings().filter(|finding| {
            reviewer.is_some_and(|reviewer| !lineup.may_check(&reviewer.id(), finding))
        });
        let of_others = HashSet::from_iter(of_others.map(|finding| finding.number));
        to_rule_on.retain(|finding| {
            !briefing.brief.deny_filter.covers_finding(finding)
                && !of_others.contains(&finding.number)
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
            to_rule_on,
            policy: request.policy,
            is_limited: !target.paths.is_everything(),
        };
        let schedule = Schedule::new(&mut briefing.brief.files, &constraints);
        let recall = EarlierReadsLookup {
            repo,
            store,
            request,
            files: &briefing.brief.files,
            due: schedule.sections.iter().flat_map(|section| &section.due).copied().collect(),
            matched: &matched,
            checks_fixes: !constraints.to_rule_on.is_empty(),
        };
        let memories =
            if request.all || request.fresh { HashMap::new() } else { recall.memories()? };
        let carry_note = checked.carry_note();
        Ok(Self {
            member,
            briefing,
            content,
            schedule,
            ledger,
            reviewer,
            memories,
            lineup,
            carry_note,
            of_others,
            start,
        })
    }

    /// The calls in which this reviewer gets the section. They depend on what it has read before.
    pub fn calls(&self, section: &PlannedSection, reviewer: Option<Reviewer>) -> Vec<PlannedCall> {
        let reviewer = reviewer.map(Reviewer::id);
        let own = HashSet::<_>::from_iter(&section.findings);
        let mut findings = Vec::from_iter(self.ledger.open_findings().filter(|finding| {
            own.contains(&finding.number)
                && reviewer.as_ref().is_none_or(|reviewer| self.lineup.may_check(reviewer, finding))
        }));
        findings.sort_by_key(|finding| finding.details.harm());
        let workload = Workload {
            files: self.files(),
            excerpts: &section.excerpts,
            worked_on: findings
                .iter()
                .filter(|finding| {
                    finding.marked_fixed || finding.is_edited_at_its_places(&self.content)
                })
                .count(),
            groups: self.empty_history().in_groups(&findings),
            call_bytes: self.briefing.call_bytes,
        };
        let memory = reviewer.and_then(|reviewer| self.memories.get(&reviewer));
        workload.calls(memory.unwrap_or(&Memory::default()))
    }

    /// The call across sections. It checks only the fixes if the calls of all sections have.
    pub fn cross_check(&self, reviewer: Option<Reviewer>) -> PlannedCall {
        let calls = self.calls_of_sections(reviewer);
        let is_later = calls.iter().all(|call| call.method == Method::LaterRound)
            && !self.ledger.files.iter().any(|record| record.awaits_cross_check);
        let method = if is_later { Method::LaterRound } else { Method::FirstRound };
        PlannedCall { method, excerpts: Vec::new(), findings: Vec::new() }
    }

    fn calls_of_sections(&self, reviewer: Option<Reviewer>) -> Vec<PlannedCall> {
        self.schedule.sections.iter().flat_map(|section| self.calls(section, reviewer)).collect()
    }

    pub fn cost(&self) -> PlannedCost {
        let calls = self.calls_of_sections(self.reviewer);
        PlannedCost {
            calls: calls.len() + usize::from(self.schedule.has_cross_check),
            diff_bytes: calls.iter().map(|call| excerpt::bytes(&call.excerpts)).sum(),
        }
    }

    pub(super) fn empty_history(&self) -> History<'_> {
        History::new(&self.content, self.briefing.history_bytes)
    }

    pub fn brief(&self) -> &Brief {
        &self.briefing.brief
    }

    pub fn files(&self) -> &[ShownFile] {
        &self.briefing.brief.files
    }

    pub fn calls_reviewer(&self) -> bool {
        self.schedule.has_cross_check
            || self.schedule.sections.iter().any(PlannedSection::is_called)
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

/// The numbers of the base's findings that lie outside the diff.
fn remote_findings(
    matched: &MatchedFindings,
    content: &ReviewedChange,
    brief: &Brief,
) -> HashSet<FindingId> {
    let files = HashMap::<_, _>::from_iter(brief.files.iter().map(|file| (file.path(), file)));
    let is_in_diff = |finding: &Finding| {
        let file = finding.path().and_then(|path| files.get(path));
        let lines = finding.lines_in(content);
        file.zip(lines)
            .is_some_and(|(file, lines)| file.hunks.iter().any(|hunk| overlap(*hunk, lines)))
    };
    let is_remote = |finding: &&Finding| {
        matched.finding_matches[&finding.number].presence == Presence::InBase
            && !finding.marked_fixed
            && !is_in_diff(finding)
    };
    matched.findings.iter().filter(is_remote).map(|finding| finding.number).collect()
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

impl Plan {
    /// A note on each file that no call can take, and that has no review from before.
    pub fn unreadable_notes(&self, request: &ReviewRequest) -> Vec<String> {
        let records = self.ledger.records_of(self.member.as_ref());
        let mut notes = Vec::new();
        let mut denied = self.brief().deny_filter.files.clone();
        for file in self.files().iter().filter(|file| file.is_unreadable()) {
            if records.get(&file.change).is_some_and(|record| record.reading != FileStatus::Unread)
            {
                denied.retain(|denied| denied.path != *file.path());
            } else if file.is_too_large() {
                notes.push(wording::too_large(file.path(), request.policy));
            }
        }
        notes.extend(wording::denied(&denied, request.policy));
        notes
    }

    /// What the user should know before anything is reviewed.
    pub fn notes(&self, request: &ReviewRequest) -> Vec<String> {
        let mut notes = Vec::new();
        if self.ledger.files.iter().any(|record| record.carried_from.is_some()) {
            notes.push(
                "the base has changed, but files whose diff is the same keep their earlier review"
                    .to_owned(),
            );
        }
        notes.extend(self.carry_note.clone());
        notes.extend(self.unused_context(request));
        notes.extend(self.unchecked_findings(request));
        notes.extend(self.findings_of_absent_reviewers(request));
        notes.extend(self.left_to_other_members());
        notes.extend(request.notes.iter().cloned());
        notes.extend(self.briefing.notes(request));
        for section in &self.schedule.sections {
            let paths = section.due.iter().flat_map(|file| self.files()[*file].change.paths());
            for cut in self.brief().guidance.for_call(&Vec::from_iter(paths)).notes {
                if !notes.contains(&cut) {
                    notes.push(cut);
                }
            }
        }
        notes
    }

    /// A note on the open findings that no call can be asked about, so that nobody waits for one.
    fn unchecked_findings(&self, request: &ReviewRequest) -> Option<String> {
        let assigned = HashSet::<_>::from_iter(
            self.schedule.sections.iter().flat_map(|section| &section.findings),
        );
        let unchecked = self.ledger.open_findings().filter(|finding| {
            let is_out_of_reach = self.brief().deny_filter.covers_finding(finding)
                || request.policy.is_held_up_by(finding)
                    && finding.may_be_fixed_in(&self.content)
                    && !assigned.contains(&finding.number)
                || self
                    .files()
                    .iter()
                    .any(|file| file.is_unreadable() && Some(file.path()) == finding.path());
            is_out_of_reach && !finding.is_on_secret() && !self.of_others.contains(&finding.number)
        });
        let ids = Vec::from_iter(unchecked.map(|finding| finding.id));
        if ids.is_empty() || !request.target.paths.is_everything() {
            return None;
        }
        Some(format!(
            "no review can check {}, since the files are excluded, denied or too large; if it no longer holds, say why: rubber-duck resolve {} --reject WHY",
            text::some_of(&ids),
            ids[0]
        ))
    }

    /// A note on the findings whose fix only a reviewer can check that is not in this run.
    fn findings_of_absent_reviewers(&self, request: &ReviewRequest) -> Option<String> {
        let mut absent = self.ledger.open_findings().filter(|finding| {
            self.of_others.contains(&finding.number)
                && !request.panel.contains(&finding.details.reviewer)
        });
        let Finding { id, details, .. } = absent.next()?;
        let raiser = &details.reviewer;
        Some(format!(
            "{raiser} raised {id} in a panel, so only {raiser} checks the fix: add --reviewer {raiser}, or name another reviewer in its place"
        ))
    }

    fn left_to_other_members(&self) -> Option<String> {
        let member =
            self.member.as_ref().filter(|_| self.brief().deny_filter.covers_whole_project())?;
        Some(format!("a deny rule keeps {member} from this project, so only the others review"))
    }

    /// A note if `--context` was given, and files keep a review that did not have it.
    fn unused_context(&self, request: &ReviewRequest) -> Option<String> {
        if !request.gives_context {
            return None;
        }
        let (records, digest) =
            (self.ledger.records_of(self.member.as_ref()), request.context_digest());
        let mut without = 0;
        for section in &self.schedule.sections {
            for file in section.files.iter().filter(|file| section.due.binary_search(file).is_err())
            {
                let file = &self.files()[*file];
                if file.is_unreadable() || file.is_encrypted() {
                    continue;
                }
                let record = records.get(&file.change);
                let review = record.and_then(|record| self.ledger.review(record.review));
                without += usize::from(review.is_some_and(|review| review.context != digest));
            }
        }
        (without > 0).then(|| format!(
            "the new context was not used for {} reviewed earlier; to review with it, give it again with --all",
            text::count(without, "file")
        ))
    }
}
