//! Plans one reviewer's part of a review: which files it gets, in which calls, and which findings
//! it rules on.
//!
//! [`Plan::new`] reads git and the ledger, but calls no model and stores nothing. So `--dry-run`
//! and `prompt` print the very plan that a review would follow. The plan also gives the notes that
//! tell the user what will not be reviewed, and why.
//!
//! (This is a call plan. It has nothing to do with the document of `review --plan`.)

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::brief::{self, Brief, Briefing};
use super::history::History;
use super::prior_results::{EarlierReadsLookup, PriorResults};
use super::request::ReviewRequest;
use super::reviewed_change;
use super::schedule::{
    EarlierReads, PlannedCall, PlannedSection, Schedule, ScheduleInput, Workload,
};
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

/// What one reviewer has to do in a review, and everything from which its prompts are made.
pub struct Plan {
    /// The reviewer, if it is a member of a panel.
    pub member: Option<ReviewerId>,
    pub briefing: Briefing,
    pub reviewed: ReviewedChange,
    pub schedule: Schedule,
    /// The branch's part of the ledger, as it will be when the round begins.
    pub ledger: BranchLedger,
    /// The reviewer that is called unless the roster falls back to another. `None` if none is
    /// installed.
    pub reviewer: Option<Reviewer>,
    /// What each reviewer has read in earlier rounds. After a fallback, the next reviewer's calls
    /// are planned from its own entry.
    earlier_reads: HashMap<ReviewerId, EarlierReads>,
    lineup: Lineup,
    /// A note for the user, if their git is too old to carry a review to a new base.
    pub(super) carry_note: Option<String>,
    /// The open findings on which this reviewer may not rule, since a panel's member has to check
    /// the fix of its own findings.
    pub(super) for_other_reviewers: HashSet<FindingId>,
    pub(super) start: StartingState,
}

/// What a review starts from: the results and findings that the ledger has for this change, from
/// any branch or worktree.
///
/// It is applied twice: to a copy of the ledger for planning, and to the stored ledger when the
/// review begins.
#[derive(Default)]
pub(super) struct StartingState {
    /// The earlier results that still apply to the changed files.
    pub results: Vec<FileResult>,
    /// The findings that this change has, each with its status in it.
    pub finding_matches: HashMap<FindingId, FindingMatch>,
    /// Whether `--fresh` applies.
    pub is_fresh: bool,
    /// The findings about defects that the base already has, and that lie outside the diff. The
    /// review leaves them out.
    pub outside_diff: HashSet<FindingId>,
    /// The secrets that the files under review add.
    pub secrets: Vec<FileSecret>,
}

impl Plan {
    pub fn new(repo: &Repo, store: &LedgerStore, request: &ReviewRequest) -> Result<Self> {
        let target = &request.target;
        // Listing a large tree takes git as long as the whole diff, so the two run in parallel.
        let (files, briefing) =
            both(|| repo.files(&target.tree, &[]), || Briefing::gather(repo, request));
        let mut briefing = briefing?;
        if !briefing.has_change() {
            let left_out = brief::left_out(target, &repo.edited_submodules()?);
            return Err(target::empty(target, &left_out));
        }
        let checked = CheckedChange::of_target(repo, target)?;
        let PriorResults { results, matched, mut loaded } =
            PriorResults::look_up(store, &checked, request, &briefing)?;
        loaded.files = files?;
        let mut reviewed = reviewed_change::new(repo, store, target, &matched, loaded)?;
        reviewed_change::compare(repo, &mut reviewed, &matched.findings)?;
        let outside_diff = base_findings_outside_diff(&matched, &reviewed, &briefing.brief);
        let paths = HashSet::<_>::from_iter(briefing.brief.files.iter().map(ShownFile::path));
        let mut secrets = reviewed.loaded.secrets.added.clone();
        // A finding on a secret stops a commit from adding it. A plan or an audit adds nothing.
        secrets.retain(|secret| paths.contains(&secret.path) && store.track.topic.is_change());
        let finding_matches = matched.finding_matches.clone();
        let mut start =
            StartingState { results, finding_matches, outside_diff, secrets, is_fresh: false };
        let mut ledger = store.read_with(&Vec::from_iter(start.finding_matches.keys().copied()))?;
        start.apply(&mut ledger, &reviewed, Timestamp::now());
        // At the round limit nothing would be reviewed, so nothing is discarded either.
        start.is_fresh = request.fresh && ledger.has_rounds_left(request.max_rounds);
        if start.is_fresh {
            ledger.forget();
        }
        ledger.reviews = store.reviews_of(&ledger.files)?;

        // Choose the findings to rule on, and take out what the reviewer cannot or must not get.
        let mut to_rule_on = Vec::from_iter(ledger.open_findings());
        to_rule_on.retain(|finding| {
            store.track.takes_rulings() && request.gate_settings.wants_ruling_on(finding, &reviewed)
        });
        let with_findings = to_rule_on.iter().filter_map(|finding| finding.path()).collect();
        shown::fit(&mut briefing.brief.files, briefing.call_bytes, MOST_PARTS, &with_findings);
        briefing.brief.deny_filter.hide_denied(&mut briefing.brief.files);
        let (member, named, lineup) = (request.member(), request.named(), request.lineup());
        let reviewer = request.first_reviewer();
        let for_other_reviewers = ledger.open_findings().filter(|finding| {
            reviewer.is_some_and(|reviewer| !lineup.may_check(&reviewer.id(), finding))
        });
        let for_other_reviewers =
            HashSet::from_iter(for_other_reviewers.map(|finding| finding.number));
        to_rule_on.retain(|finding| {
            !briefing.brief.deny_filter.denies_finding(finding)
                && !for_other_reviewers.contains(&finding.number)
        });
        let input = ScheduleInput {
            ledger: &ledger,
            reviewed: &reviewed,
            earlier: ledger.sections_by_path(target),
            chosen: sections_by_flag(repo, request, &briefing)?,
            call_bytes: briefing.call_bytes,
            all: request.all,
            named: named.as_ref(),
            member: member.as_ref(),
            to_rule_on,
            gate_settings: request.gate_settings,
            is_limited: !target.paths.is_everything(),
        };
        let schedule = Schedule::new(&mut briefing.brief.files, &input);
        let lookup = EarlierReadsLookup {
            repo,
            store,
            request,
            files: &briefing.brief.files,
            due: schedule.sections.iter().flat_map(|section| &section.due).copied().collect(),
            matched: &matched,
            checks_fixes: !input.to_rule_on.is_empty(),
        };
        let earlier_reads =
            if request.all || request.fresh { HashMap::new() } else { lookup.earlier_reads()? };
        let carry_note = checked.carry_note();
        Ok(Self {
            member,
            briefing,
            reviewed,
            schedule,
            ledger,
            reviewer,
            earlier_reads,
            lineup,
            carry_note,
            for_other_reviewers,
            start,
        })
    }

    /// The calls in which `reviewer` gets the section. They depend on what it has read before.
    pub fn calls(&self, section: &PlannedSection, reviewer: Option<Reviewer>) -> Vec<PlannedCall> {
        let reviewer = reviewer.map(Reviewer::id);
        let assigned = HashSet::<_>::from_iter(&section.findings);
        let mut findings = Vec::from_iter(self.ledger.open_findings().filter(|finding| {
            assigned.contains(&finding.number)
                && reviewer.as_ref().is_none_or(|reviewer| self.lineup.may_check(reviewer, finding))
        }));
        findings.sort_by_key(|finding| finding.details.harm());
        let workload = Workload {
            files: self.files(),
            excerpts: &section.excerpts,
            worked_on: findings
                .iter()
                .filter(|finding| {
                    finding.marked_fixed || finding.is_edited_at_its_places(&self.reviewed)
                })
                .count(),
            groups: self.empty_history().in_groups(&findings),
            call_bytes: self.briefing.call_bytes,
        };
        let reads = reviewer.and_then(|reviewer| self.earlier_reads.get(&reviewer));
        workload.calls(reads.unwrap_or(&EarlierReads::default()))
    }

    /// The call across sections. It is a later round only if every section's calls are, and no
    /// earlier round still lacks its call across sections.
    pub fn cross_check(&self, reviewer: Option<Reviewer>) -> PlannedCall {
        let calls = self.calls_of_sections(reviewer);
        let is_later = calls.iter().all(|call| call.method == Method::LaterRound)
            && !self.ledger.files.iter().any(|result| result.awaits_cross_check);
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

    /// A `History` with this plan's size limit and no findings yet.
    pub(super) fn empty_history(&self) -> History<'_> {
        History::new(&self.reviewed, self.briefing.history_bytes)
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

    /// The sections in the form in which the ledger stores them.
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

    /// The names of the sections that `--section` has chosen, in this round or an earlier one.
    pub(super) fn chosen_sections(&self, request: &ReviewRequest) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.schedule.sections.iter().map(|section| section.name.clone()));
        names.retain(|name| {
            self.ledger.is_chosen_section(name)
                || request.sections.iter().any(|(chosen, _)| chosen == name)
        });
        names
    }

    /// Notes on the files that are too large or denied, and that no earlier result or waiver
    /// accounts for.
    pub fn unreadable_notes(&self, request: &ReviewRequest) -> Vec<String> {
        let results = self.ledger.records_of(self.member.as_ref());
        let mut notes = Vec::new();
        let mut denied = self.brief().deny_filter.files.clone();
        for file in self.files().iter().filter(|file| file.is_unreadable()) {
            if results.get(&file.change).is_some_and(|result| result.reading != FileStatus::Unread)
            {
                denied.retain(|denied| denied.path != *file.path());
            } else if file.is_too_large() {
                notes.push(wording::too_large(file.path(), request.gate_settings));
            }
        }
        notes.extend(wording::denied(&denied, request.gate_settings));
        notes
    }

    /// What the user should know before anything is reviewed.
    pub fn notes(&self, request: &ReviewRequest) -> Vec<String> {
        let mut notes = Vec::new();
        if self.ledger.files.iter().any(|result| result.carried_from.is_some()) {
            notes.push(
                "the base has changed, but files whose diff is the same keep their earlier review"
                    .to_owned(),
            );
        }
        notes.extend(self.carry_note.clone());
        notes.extend(self.unused_context_note(request));
        notes.extend(self.unchecked_findings_note(request));
        notes.extend(self.absent_reviewer_note(request));
        notes.extend(self.denied_member_note());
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

    /// A note on the open findings on which no call can rule, so that the user does not wait for a
    /// ruling.
    fn unchecked_findings_note(&self, request: &ReviewRequest) -> Option<String> {
        let assigned = HashSet::<_>::from_iter(
            self.schedule.sections.iter().flat_map(|section| &section.findings),
        );
        let unchecked = self.ledger.open_findings().filter(|finding| {
            let is_out_of_reach = self.brief().deny_filter.denies_finding(finding)
                || request.gate_settings.is_held_up_by(finding)
                    && finding.may_be_fixed_in(&self.reviewed)
                    && !assigned.contains(&finding.number)
                || self
                    .files()
                    .iter()
                    .any(|file| file.is_unreadable() && Some(file.path()) == finding.path());
            is_out_of_reach
                && !finding.is_on_secret()
                && !self.for_other_reviewers.contains(&finding.number)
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

    /// A note on the first finding whose fix only a reviewer can check that is not part of this
    /// review.
    fn absent_reviewer_note(&self, request: &ReviewRequest) -> Option<String> {
        let mut absent = self.ledger.open_findings().filter(|finding| {
            self.for_other_reviewers.contains(&finding.number)
                && !request.panel.contains(&finding.details.reviewer)
        });
        let Finding { id, details, .. } = absent.next()?;
        let raiser = &details.reviewer;
        Some(format!(
            "{raiser} raised {id} in a panel, so only {raiser} checks the fix: add --reviewer {raiser}, or name another reviewer in its place"
        ))
    }

    /// A note if a deny rule forbids this member of a panel the whole project.
    fn denied_member_note(&self) -> Option<String> {
        let member =
            self.member.as_ref().filter(|_| self.brief().deny_filter.denies_whole_project())?;
        Some(format!("a deny rule keeps {member} from this project, so only the others review"))
    }

    /// A note if `--context` was given, and some files keep a result from a call that did not have
    /// it.
    fn unused_context_note(&self, request: &ReviewRequest) -> Option<String> {
        if !request.gives_context {
            return None;
        }
        let (results, digest) =
            (self.ledger.records_of(self.member.as_ref()), request.context_digest());
        let mut without = 0;
        for section in &self.schedule.sections {
            for file in section.files.iter().filter(|file| section.due.binary_search(file).is_err())
            {
                let file = &self.files()[*file];
                if file.is_unreadable() || file.is_encrypted() {
                    continue;
                }
                let result = results.get(&file.change);
                let verdict = result.and_then(|result| self.ledger.review(result.review));
                without += usize::from(verdict.is_some_and(|verdict| verdict.context != digest));
            }
        }
        (without > 0).then(|| format!(
            "the new context was not used for {} reviewed earlier; to review with it, give it again with --all",
            text::count(without, "file")
        ))
    }
}

impl StartingState {
    /// Replaces the files and findings in `ledger` with those of this change.
    pub fn apply(&self, ledger: &mut BranchLedger, reviewed: &ReviewedChange, now: Timestamp) {
        let is_same_work =
            ledger.take_findings(&self.finding_matches, &self.outside_diff, reviewed);
        // An unrelated change gets its own count of rounds.
        if !is_same_work && !ledger.is_held_up() {
            ledger.restart_rounds();
        }
        ledger.files.clone_from(&self.results);
        if self.is_fresh {
            ledger.forget();
        }
        ledger.note_secrets(&self.secrets, reviewed, now);
    }
}

/// The findings about defects that the base already has, and that lie outside the diff. One that
/// the user has marked as fixed is not among them, since it needs a ruling.
fn base_findings_outside_diff(
    matched: &MatchedFindings,
    reviewed: &ReviewedChange,
    brief: &Brief,
) -> HashSet<FindingId> {
    let files = HashMap::<_, _>::from_iter(brief.files.iter().map(|file| (file.path(), file)));
    let is_in_diff = |finding: &Finding| {
        let file = finding.path().and_then(|path| files.get(path));
        let lines = finding.lines_in(reviewed);
        file.zip(lines)
            .is_some_and(|(file, lines)| file.hunks.iter().any(|hunk| overlap(*hunk, lines)))
    };
    let is_outside_diff = |finding: &&Finding| {
        matched.finding_matches[&finding.number].presence == Presence::InBase
            && !finding.marked_fixed
            && !is_in_diff(finding)
    };
    matched.findings.iter().filter(is_outside_diff).map(|finding| finding.number).collect()
}

/// The section of each file that a `--section` matches. Refuses a flag that matches no changed
/// file.
fn sections_by_flag(
    repo: &Repo,
    request: &ReviewRequest,
    briefing: &Briefing,
) -> Result<HashMap<RepoPath, String>> {
    let target = &request.target;
    let changed: HashSet<&RepoPath> = briefing.brief.with_excluded().map(ShownFile::path).collect();
    let mut chosen = HashMap::new();
    // In reverse, so that the first flag to match a file overwrites the others.
    for (name, spec) in request.sections.iter().rev() {
        let paths = Paths { directory: target.paths.directory.clone(), specs: vec![spec.clone()] };
        let mut matching = repo.changes(&target.base, &target.tree, &paths)?;
        matching.retain(|change| changed.contains(&change.path));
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
