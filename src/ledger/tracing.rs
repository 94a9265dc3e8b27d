//! Gathers what the rule of `domain::finding` needs to know of a change, and applies it.
//!
//! The gate runs on every commit, and a ledger keeps its findings for ever. So this reads only the findings
//! that are listed under a line or a commit of the change, and asks git each kind of question once for all
//! of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::gated::Gated;
use super::store::Store;
use crate::base::error::Result;
use crate::base::secrets::added::ChangeSecrets;
use crate::change::Oid;
use crate::change::target::Source;
use crate::finding::content::Present;
use crate::finding::keys::key_of_all_secrets;
use crate::finding::lines::{BlobLines, FileLine, Line};
use crate::finding::rule::Trace;
use crate::finding::work::{Surroundings, Work};
use crate::finding::{Finding, FindingId, assign_ids};
use crate::git::versions::read_lines;
use crate::sys::both;

#[derive(Clone, Copy)]
pub struct Tracing<'a> {
    pub store: &'a Store,
    pub gated: &'a Gated<'a>,
    /// Findings to trace even if the change does nothing to them.
    pub wanted: &'a [FindingId],
}

#[derive(Default)]
pub struct Traced {
    /// Each as it stands in the change.
    pub findings: Vec<Finding>,
    pub traces: HashMap<FindingId, Trace>,
}

impl Tracing<'_> {
    /// The findings that the change has, or whose lines it rewrites.
    pub fn run(&self) -> Result<Traced> {
        if !self.store.has_findings()? || self.gated.changes.is_empty() && self.wanted.is_empty() {
            return Ok(Traced::default());
        }
        let mut present = self.present()?;
        if !self.store.findings_under(&[key_of_all_secrets()])?.is_empty() {
            present.secrets = self.secrets()?;
        }
        let listed = self.store.findings_under(&present.keys())?;
        self.trace(listed, &mut present)
    }

    /// As `run`, with the base's other findings in the changed files, and with what was read of the change.
    pub fn for_review(&self) -> Result<(Traced, Present)> {
        let (secrets, present) = both(|| self.secrets(), || self.present());
        let mut present = present?;
        present.secrets = secrets?;
        let mut listed = Vec::new();
        if self.store.has_findings()? {
            let keys = present.keys().into_iter().chain(present.keys_for_review());
            listed = self.store.findings_under(&Vec::from_iter(keys))?;
        }
        Ok((self.trace(listed, &mut present)?, present))
    }

    fn trace(&self, mut listed: Vec<FindingId>, present: &mut Present) -> Result<Traced> {
        let Self { store, wanted, .. } = *self;
        listed.extend(self.of_rewritten_commits(present)?);
        let mut candidates = store.findings(&[&listed, wanted].concat())?;
        self.drop_discarded(&mut candidates)?;
        self.add_files_of(&candidates, present)?;
        self.add_secrets_of(&candidates, present)?;
        self.add_common_lines(&candidates, present)?;
        self.add_work_of(&candidates, &mut present.surroundings)?;
        let mut traced = Traced::default();
        for mut finding in candidates {
            if let Some(trace) = finding.trace(present, &store.track.topic) {
                finding.follow(&trace);
                traced.traces.insert(finding.number, trace);
                traced.findings.push(finding);
            }
        }
        assign_ids(traced.findings.iter_mut().collect(), &store.branch);
        Ok(traced)
    }

    /// The findings that were seen in commits of this branch which its base lacks. `main` has hundreds of
    /// others, so those are not read.
    fn of_rewritten_commits(&self, present: &Present) -> Result<Vec<FindingId>> {
        let mut listed = self.store.work_under(&present.keys_of_branchs_commits())?;
        let landed =
            self.landed(listed.iter().flat_map(|(_, works)| works), &present.surroundings)?;
        listed.retain(|(_, works)| {
            works.iter().filter_map(Work::commit).any(|commit| !landed.contains(commit))
        });
        Ok(listed.into_iter().map(|(number, _)| number).collect())
    }

    /// The reviewed commits that the base has.
    fn landed<'w>(
        &self,
        works: impl Iterator<Item = &'w Work>,
        here: &Surroundings,
    ) -> Result<HashSet<Oid>> {
        let base = self.gated.base()?;
        let commits =
            works.filter_map(Work::commit).filter(|commit| !here.commits.contains(commit));
        let commits = Vec::from_iter(BTreeSet::from_iter(commits).into_iter().cloned());
        self.gated.repo.commits_in(base, &commits)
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

    /// The change with the lines of its files, and its work.
    fn present(&self) -> Result<Present> {
        // Both sides wait for git, so they run at the same time.
        let (surroundings, present) = both(|| self.surroundings(), || with_lines(self.gated));
        let mut present = present?;
        present.surroundings = surroundings?;
        Ok(present)
    }

    fn surroundings(&self) -> Result<Surroundings> {
        let Self { store, gated, .. } = *self;
        let (repo, base, head) = (gated.repo, gated.base()?, gated.tip()?);
        let is_uncommitted = matches!(gated.source, Source::Index | Source::Disk);
        let work = Work {
            base: Some(base.clone()),
            head: Some(head.clone()),
            worktree: is_uncommitted.then(|| repo.worktree_head(&repo.git_dir)),
            ..Work::default()
        };
        let mut here = Surroundings { work, ..Surroundings::default() };
        // An earlier commit does not go on with what the branch has done since.
        let is_earlier =
            gated.source == Source::Commit && repo.commit(store.tip_name())?.as_ref() != Some(head);
        if store.branch.starts_with("refs/") && !is_earlier {
            here.work.branch = Some(store.branch.clone());
            if repo.may_be_renamed(&store.branch) {
                here.former_names.clone_from(&store.origin()?.former_names);
            }
        }
        if gated.has_commits() {
            here.commits = repo.commits_beyond(base, std::slice::from_ref(head))?;
        }
        Ok(here)
    }

    /// Reads the unchanged files on which the findings depend.
    fn add_files_of(&self, findings: &[Finding], present: &mut Present) -> Result<()> {
        let paths =
            findings.iter().flat_map(Finding::paths).filter(|path| !present.is_changed(path));
        let paths = Vec::from_iter(BTreeSet::from_iter(paths).into_iter().cloned());
        let mut files = self.gated.before(&paths)?;
        // A path that is a folder now has given all the files in it.
        files.retain(|path, _| paths.binary_search(path).is_ok());
        read_lines(self.gated.repo, present, files.values())?;
        present.files.extend(files);
        Ok(())
    }

    fn secrets(&self) -> Result<ChangeSecrets> {
        let gated = self.gated;
        gated.repo.secrets_of(&gated.changes, &gated.settings()?.exclusions())
    }

    /// Looks for the findings' secrets in their unchanged files. One that was committed is still there,
    /// and one whose edit was taken back is not.
    fn add_secrets_of(&self, findings: &[Finding], present: &mut Present) -> Result<()> {
        let paths =
            findings.iter().filter(|finding| finding.is_on_secret()).flat_map(Finding::path);
        let unchanged = BTreeSet::from_iter(paths.filter(|path| !present.is_changed(path)));
        let files = unchanged.into_iter().filter_map(|path| present.files.get_key_value(path));
        let secrets = self.gated.repo.secrets_in(&Vec::from_iter(files))?.concat();
        present.secrets.kept.extend(secrets.into_iter().map(|secret| secret.fingerprint));
        Ok(())
    }

    /// Searches the base for the lines that would bring a finding to another file.
    fn add_common_lines(&self, findings: &[Finding], present: &mut Present) -> Result<()> {
        let repo = self.gated.repo;
        let (blobs, lines): (HashSet<&Oid>, HashSet<Line>) =
            findings.iter().flat_map(|finding| finding.lines_in_other_files(present)).unzip();
        let texts = repo.texts(blobs)?;
        let all = texts.values().flat_map(|text| text.split(|byte| *byte == b'\n'));
        let wanted = BTreeSet::from_iter(
            all.filter(|text| lines.contains(&FileLine::new(text).line)).map(<[u8]>::trim_ascii),
        );
        let found = repo.lines_with(self.gated.base()?, &wanted)?;
        present.common_lines =
            BlobLines::new(&found).in_order().iter().map(|own| own.line).collect();
        Ok(())
    }

    /// Asks what has become of the commits and the branches on which the findings were seen.
    fn add_work_of(&self, findings: &[Finding], here: &mut Surroundings) -> Result<()> {
        let gated = self.gated;
        if findings.is_empty() {
            return Ok(());
        }
        here.work.birth = self.store.birth()?;
        let works = || {
            findings.iter().flat_map(|finding| {
                finding.open_in.iter().chain(finding.fixes.iter().map(|fix| &fix.work))
            })
        };
        here.landed = self.landed(works().filter(|work| work.is_on_branch_of(here)), here)?;
        if works().any(|work| work.is_in_worktree_of(here) && !work.is_on_branch_of(here)) {
            here.branches_at_head = gated.repo.branches_at(gated.tip()?)?;
            here.entries_left_behind = gated.repo.entries_left_behind()?;
        }
        Ok(())
    }
}

fn with_lines(gated: &Gated<'_>) -> Result<Present> {
    let changes = &gated.changes;
    let may_rename = changes.iter().any(|change| change.new.is_none())
        && changes.iter().any(|change| change.old.is_none());
    let mut present = Present::new(changes);
    if may_rename {
        let mut renames = gated.changes_with_renames()?;
        renames.retain(|change| change.renamed_from.is_some());
        present = Present::new(&[changes.clone(), renames].concat());
    }
    read_lines(
        gated.repo,
        &mut present,
        changes.iter().flat_map(|change| change.old.iter().chain(&change.new)),
    )?;
    Ok(present)
}
