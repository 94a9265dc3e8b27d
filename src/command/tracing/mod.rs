//! Which of the repository's findings a change has, and how each stands in it.

mod ancestry;

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};

use self::ancestry::GitAncestry;
use super::gated::Gated;
use super::store::Store;
use crate::domain::change::FileChange;
use crate::domain::content::Present;
use crate::domain::error::Result;
use crate::domain::finding::{Finding, FindingId, Home, Trace, Tracer, assign_ids};
use crate::domain::ledger::FileRecord;

/// A fixed or settled finding is followed through edits for so long. After that it takes the very
/// bytes in which it was seen, so that old findings slow nothing down.
const FOLLOWED_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);

pub struct Tracing<'a> {
    pub store: &'a Store,
    pub gated: &'a Gated<'a>,
    /// The changed files in which a fixed or settled finding is followed through edits. Where a
    /// pass covers a file, its review has done that.
    pub unreviewed: &'a [FileChange],
    /// Findings to look for, however old.
    pub wanted: &'a [FindingId],
}

pub struct Traced {
    /// Each as it stands in the change.
    pub findings: Vec<Finding>,
    pub traces: HashMap<FindingId, Trace>,
    pub present: Present,
}

impl Tracing<'_> {
    /// `records` are those of the change, of which the carried ones bring their findings along.
    pub fn run<'r>(&self, records: impl Iterator<Item = &'r FileRecord>) -> Result<Traced> {
        let Self { store, gated, .. } = *self;
        let since = Timestamp::now() - FOLLOWED_FOR;
        let mut near =
            store.findings_near(gated.changes.iter().map(|change| &change.path), since)?;
        if !self.wanted.is_empty() {
            near.retain(|finding| !self.wanted.contains(&finding.number));
            near.extend(store.findings(self.wanted)?);
        }
        self.drop_discarded(&mut near)?;
        let present = self.present(&near, records)?;
        let mut worthy = Vec::new();
        for finding in near {
            if self.is_worth_tracing(&finding, &present, since)? {
                worthy.push(finding);
            }
        }
        let ancestry = &GitAncestry::new(gated, &store.branch);
        ancestry.fetch(worthy.iter().flat_map(|finding| finding.compared_versions(&present)))?;

        let (mut findings, mut traces) = (Vec::new(), HashMap::new());
        for mut finding in worthy {
            let tracer = Tracer {
                present: &present,
                ancestry,
                is_thorough: self.is_thorough(&finding, &present),
            };
            if let Some(trace) = tracer.trace(&finding)? {
                finding.follow(&trace, &present);
                traces.insert(finding.number, trace);
                findings.push(finding);
            }
        }
        assign_ids(findings.iter_mut().collect(), &store.branch);
        Ok(Traced { findings, traces, present })
    }

    /// Drops what `--fresh` has discarded on this branch, and what it has raised again on another.
    fn drop_discarded(&self, findings: &mut Vec<Finding>) -> Result<()> {
        let branch = &self.store.branch;
        let mut originals = self
            .store
            .findings(&Vec::from_iter(findings.iter().filter_map(|finding| finding.replaces)))?;
        originals.retain(|original| !original.is_forgotten_on(branch));
        findings.retain(|finding| {
            let is_double = originals.iter().any(|original| {
                finding.replaces == Some(original.number)
                    && original.statement.severity <= finding.statement.severity
            });
            !is_double && !finding.is_forgotten_on(branch)
        });
        Ok(())
    }

    fn is_unreviewed(&self, finding: &Finding) -> bool {
        finding.paths().any(|path| self.unreviewed.iter().any(|change| change.path == *path))
    }

    /// Whether git's history is asked about the finding. In the hook's usual case, a change that passes
    /// cover, that is done only for its own branch's findings. A branch's commits may include those
    /// of a lower one, with what was found there.
    fn is_thorough(&self, finding: &Finding, present: &Present) -> bool {
        !self.unreviewed.is_empty()
            || self.gated.changes.is_empty()
            || self.gated.has_commits() && finding.paths().any(|path| present.is_changed(path))
            || finding.sightings.iter().any(|seen| seen.home.branch == present.home.branch)
    }

    fn is_worth_tracing(
        &self,
        finding: &Finding,
        present: &Present,
        since: Timestamp,
    ) -> Result<bool> {
        if self.wanted.contains(&finding.number) {
            return Ok(true);
        }
        let is_recent = finding.updated > since;
        let mut files = finding.sightings.iter().flat_map(|seen| &seen.files);
        if files.any(|file| present.holds(file)) || is_recent && self.is_unreviewed(finding) {
            return Ok(true);
        }
        let is_near = is_recent && finding.paths().any(|path| present.is_changed(path));
        if finding.settlement.is_some() {
            return Ok(is_near && finding.follow_up().is_some());
        }
        let may_be_open = finding.fixes.is_empty() || finding.is_plainly_in(present);
        // One that holds nothing up is shown only with changes to its files.
        Ok(may_be_open && (is_near || self.gated.settings()?.policy().is_held_up_by(finding)))
    }

    fn present<'r>(
        &self,
        findings: &[Finding],
        records: impl Iterator<Item = &'r FileRecord>,
    ) -> Result<Present> {
        let Self { store, gated, .. } = *self;
        let worktree = gated.repo.worktree_head(&gated.repo.git_dir);
        let mut present = Present {
            changes: gated
                .changes
                .iter()
                .map(|change| (change.path.clone(), change.clone()))
                .collect(),
            home: Home { branch: store.branch.clone(), worktree, reflog_entry: None },
            ..Present::default()
        };
        for record in records {
            if let Some(version) = record.carried_from.as_ref().and_then(|old| old.new.clone())
                && present
                    .changes
                    .get(&record.change.path)
                    .is_some_and(|own| own.new == record.change.new)
            {
                present.before_rebase.insert(record.change.path.clone(), version);
            }
        }
        let paths =
            Vec::from_iter(BTreeSet::from_iter(findings.iter().flat_map(Finding::paths).cloned()));
        present.committed = gated.before(&paths)?;
        present.files = gated.after(present.committed.clone());
        for change in &gated.changes {
            present.committed.extend(change.old.clone().map(|old| (change.path.clone(), old)));
        }
        if gated.has_commits() {
            let changed = gated.changes.iter().map(|change| change.path.clone());
            let paths = Vec::from_iter(paths.into_iter().chain(changed));
            if !paths.is_empty() {
                present.committed = gated.repo.files(gated.tip()?, &paths)?;
            }
        }
        Ok(present)
    }
}
