//! The plans of all the reviewers of a review, and how they enter the ledger together.
//!
//! A panel has one [`Plan`] for each member, made as if that member had been named alone. The
//! ledger stores them as a single review.

use jiff::Timestamp;

use super::plan::{Plan, StartingState};
use super::request::ReviewRequest;
use crate::base::error::Result;
use crate::change::Omission;
use crate::git::Repo;
use crate::ledger::store::LedgerStore;
use crate::ledger::{BranchLedger, FileStatus, PlannedCost, StoredReview};
use crate::reviewer::stream::Usage;

/// The plan of a whole review.
pub struct RoundPlan<'a> {
    /// A request and its plan for each reviewer. It is never empty.
    pub parts: Vec<(&'a ReviewRequest, Plan)>,
}

impl<'a> RoundPlan<'a> {
    /// The requests differ only in their reviewer and its options.
    pub fn new(repo: &Repo, store: &LedgerStore, requests: &'a [ReviewRequest]) -> Result<Self> {
        let plan = |request| Ok((request, Plan::new(repo, store, request)?));
        Ok(Self { parts: requests.iter().map(plan).collect::<Result<_>>()? })
    }

    /// The first reviewer's request and plan, for whatever is the same for all reviewers.
    pub fn first(&self) -> (&ReviewRequest, &Plan) {
        (self.parts[0].0, &self.parts[0].1)
    }

    fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.parts.iter().map(|(_, plan)| plan)
    }

    pub fn cost(&self) -> PlannedCost {
        let add = |sum: PlannedCost, own: PlannedCost| PlannedCost {
            calls: sum.calls + own.calls,
            diff_bytes: sum.diff_bytes + own.diff_bytes,
        };
        self.plans().map(|plan| plan.cost()).fold(PlannedCost::default(), add)
    }

    pub fn calls_reviewer(&self) -> bool {
        self.plans().any(Plan::calls_reviewer)
    }

    pub fn has_rounds_left(&self) -> bool {
        let (request, plan) = self.first();
        plan.ledger.has_rounds_left(request.max_rounds)
    }

    /// Joins what `of` gives for each plan, leaving out what an earlier plan has already given.
    pub fn gathered<T: PartialEq>(&self, of: impl Fn(&ReviewRequest, &Plan) -> Vec<T>) -> Vec<T> {
        let mut all = Vec::new();
        for (request, plan) in &self.parts {
            let mut own = of(request, plan);
            own.retain(|item| !all.contains(item));
            all.extend(own);
        }
        all
    }

    /// Stores this review as the branch's latest.
    pub fn begin(&self, store: &LedgerStore) -> Result<()> {
        let mut start = StartingState::default();
        for plan in self.plans() {
            start.results.extend_from_slice(&plan.start.results);
            start.finding_matches.extend(plan.start.finding_matches.clone());
            start.outside_diff.extend(&plan.start.outside_diff);
            start.is_fresh |= plan.start.is_fresh;
        }
        let (_, first) = self.first();
        start.secrets.clone_from(&first.start.secrets);
        store.update_with(
            &Vec::from_iter(start.finding_matches.keys().copied()),
            |ledger, now| {
                start.apply(ledger, &first.reviewed, now);
                self.enter(ledger, now);
                Ok(())
            },
        )?;
        if start.is_fresh {
            store.remove_waivers(first.files().iter().map(|file| &file.change))?;
        }
        Ok(())
    }

    /// Adds the review to `ledger`, with a result for each file that no call will get, and with the
    /// flags that the branch remembers.
    fn enter(&self, ledger: &mut BranchLedger, now: Timestamp) {
        for plan in self.plans() {
            for section in &plan.schedule.sections {
                for file in section.files.iter().map(|file| &plan.files()[*file]) {
                    let status = if file.is_encrypted() {
                        FileStatus::Skipped(Omission::Encrypted.to_string())
                    } else if file.is_unreadable() {
                        FileStatus::Unread
                    } else {
                        continue;
                    };
                    let member = plan.member.as_ref();
                    ledger.enter_without_call(&file.change, status, &section.name, member, now);
                }
            }
        }
        let (request, _) = self.first();
        ledger.branch.kept = request.kept.clone();
        if request.gives_base
            && let Some(base) = &request.target.base_ref
        {
            ledger.branch.remember_base(base);
        }
        ledger.begin(self.stored_review(now), self.calls_reviewer());
    }

    fn stored_review(&self, now: Timestamp) -> StoredReview {
        let (request, first) = self.first();
        let mut notes = self.gathered(|request, plan| plan.notes(request));
        notes.extend(self.spared_call_notes());
        StoredReview {
            number: 0,
            reviews_before: 0,
            started: now,
            policy: request.gate_settings,
            called: Vec::new(),
            target: request.target.clone(),
            sections: self.plans().flat_map(Plan::sections).collect(),
            criteria: request.kept.criteria.clone(),
            max_rounds: request.max_rounds,
            usual_max_rounds: Some(request.usual_max_rounds),
            round: None,
            ending: None,
            reviewer_calls: 0,
            usage: Usage::default(),
            spent: Vec::new(),
            notes,
            chosen_sections: self.gathered(|request, plan| plan.chosen_sections(request)),
            planned: Some(self.cost()),
            excluded: first.brief().excluded.iter().map(|file| file.change.clone()).collect(),
            too_large: self.gathered(|_, plan| {
                let too_large = plan.files().iter().filter(|file| file.is_too_large());
                too_large.map(|file| file.path().clone()).collect()
            }),
            denied: self.gathered(|_, plan| plan.brief().deny_filter.files.clone()),
        }
    }

    /// Notes on the reviewers that are not called because they have already reviewed this change.
    fn spared_call_notes(&self) -> Vec<String> {
        let spared = self.plans().filter(|plan| {
            let mut files = plan.files().iter();
            !plan.calls_reviewer()
                && files.any(|file| !file.is_unreadable() && !file.is_encrypted())
        });
        if self.calls_reviewer() {
            let members = spared.filter_map(|plan| plan.member.as_ref());
            return members
                .map(|name| format!("{name} has already reviewed this version of the change, so it was not called"))
                .collect();
        }
        let note = |plan: &Plan| {
            if plan.ledger.files.iter().any(|result| result.reading.is_waived()) {
                "each file has already been reviewed or waived, so no reviewer was called; use --all to review them all"
            } else {
                "this version of the change has already been reviewed, so no reviewer was called; use --all to review it again"
            }
        };
        spared.take(1).map(|plan| note(plan).to_owned()).collect()
    }
}
