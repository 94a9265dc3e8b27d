//! Finds the findings of a change: it loads the candidates from the ledger, reads what
//! `finding::matching` needs from git, and matches each one.
//!
//! The gate runs on every commit, and the ledger keeps its findings for ever. So this reads only
//! the findings that share a key with the change (see `finding::keys`), and asks git each kind of
//! question once for all of them.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::checked_change::CheckedChange;
use super::store::LedgerStore;
use crate::base::error::Result;
use crate::base::secrets::added::ChangeSecrets;
use crate::change::Oid;
use crate::change::target::Source;
use crate::finding::keys::key_of_all_secrets;
use crate::finding::line_of_work::{GitContext, LineOfWork};
use crate::finding::lines::{BlobLines, FileLine, Line};
use crate::finding::loaded_change::LoadedChange;
use crate::finding::matching::FindingMatch;
use crate::finding::{Finding, FindingId, assign_ids};
use crate::git::versions::read_lines;
use crate::sys::both;

/// Looks in the ledger for the findings of a change.
#[derive(Clone, Copy)]
pub struct FindingMatcher<'a> {
    pub store: &'a LedgerStore,
    pub checked: &'a CheckedChange<'a>,
    /// Findings to match even if they share no key with the change.
    pub wanted: &'a [FindingId],
}

/// The findings that have something to do with a change.
#[derive(Default)]
pub struct MatchedFindings {
    /// Each finding, with its id, its file and its status set for this change.
    pub findings: Vec<Finding>,
    /// The match of each finding, by its number.
    pub finding_matches: HashMap<FindingId, FindingMatch>,
}

impl FindingMatcher<'_> {
    /// The findings that the change has, or whose lines it rewrites.
    pub fn run(&self) -> Result<MatchedFindings> {
        if !self.store.has_findings()? || self.checked.changes.is_empty() && self.wanted.is_empty()
        {
            return Ok(MatchedFindings::default());
        }
        let mut loaded = self.load_change()?;
        if !self.store.findings_under(&[key_of_all_secrets()])?.is_empty() {
            loaded.secrets = self.secrets()?;
        }
        let listed = self.store.findings_under(&loaded.keys())?;
        self.match_listed(listed, &mut loaded)
    }

    /// As `run`, but it also finds the base's other findings in the changed files, and returns the
    /// loaded change.
    pub fn for_review(&self) -> Result<(MatchedFindings, LoadedChange)> {
        let (secrets, loaded) = both(|| self.secrets(), || self.load_change());
        let mut loaded = loaded?;
        loaded.secrets = secrets?;
        let mut listed = Vec::new();
        if self.store.has_findings()? {
            let keys = loaded.keys().into_iter().chain(loaded.keys_for_review());
            listed = self.store.findings_under(&Vec::from_iter(keys))?;
        }
        Ok((self.match_listed(listed, &mut loaded)?, loaded))
    }

    /// Matches the `listed` findings, which the index gave, along with the `wanted` ones and those
    /// of rewritten commits.
    fn match_listed(
        &self,
        mut listed: Vec<FindingId>,
        loaded: &mut LoadedChange,
    ) -> Result<MatchedFindings> {
        let Self { store, wanted, .. } = *self;
        listed.extend(self.of_rewritten_commits(loaded)?);
        let mut candidates = store.findings(&[&listed, wanted].concat())?;
        self.drop_discarded(&mut candidates)?;
        self.add_files_of(&candidates, loaded)?;
        self.add_secrets_of(&candidates, loaded)?;
        self.add_common_lines(&candidates, loaded)?;
        self.add_work_of(&candidates, &mut loaded.git_context)?;
        let mut matched = MatchedFindings::default();
        for mut finding in candidates {
            if let Some(finding_match) = finding.match_to(loaded, &store.track.topic) {
                finding.follow(&finding_match);
                matched.finding_matches.insert(finding.number, finding_match);
                matched.findings.push(finding);
            }
        }
        assign_ids(matched.findings.iter_mut().collect(), &store.branch);
        Ok(matched)
    }

    /// The findings that were reported in commits of this branch which the base lacks, such as a
    /// commit that has been amended since. A branch like `main` has hundreds of findings in commits
    /// that the base has, so those are not loaded.
    fn of_rewritten_commits(&self, loaded: &LoadedChange) -> Result<Vec<FindingId>> {
        let mut listed = self.store.lines_of_work_under(&loaded.keys_of_branch_commits())?;
        let commits_in_base =
            self.commits_in_base(listed.iter().flat_map(|(_, works)| works), &loaded.git_context)?;
        listed.retain(|(_, works)| {
            works
                .iter()
                .filter_map(LineOfWork::commit)
                .any(|commit| !commits_in_base.contains(commit))
        });
        Ok(listed.into_iter().map(|(number, _)| number).collect())
    }

    /// Those reviewed commits of these lines of work that the change's base contains.
    fn commits_in_base<'w>(
        &self,
        works: impl Iterator<Item = &'w LineOfWork>,
        context: &GitContext,
    ) -> Result<HashSet<Oid>> {
        let base = self.checked.base()?;
        let commits =
            works.filter_map(LineOfWork::commit).filter(|commit| !context.commits.contains(commit));
        let commits = Vec::from_iter(BTreeSet::from_iter(commits).into_iter().cloned());
        self.checked.repo.commits_in(base, &commits)
    }

    /// Drops the findings that `--fresh` has discarded on this branch. It also drops a finding that
    /// was raised again after `--fresh` on another branch, if this branch still has the original
    /// and that is at least as severe.
    fn drop_discarded(&self, findings: &mut Vec<Finding>) -> Result<()> {
        let branch = &self.store.branch;
        let mut originals = self
            .store
            .findings(&Vec::from_iter(findings.iter().filter_map(|finding| finding.replaces)))?;
        originals.retain(|original| !original.is_forgotten_on(branch));
        findings.retain(|finding| {
            let is_double = originals.iter().any(|original| {
                finding.replaces == Some(original.number)
                    && original.details.severity <= finding.details.severity
            });
            !is_double && !finding.is_forgotten_on(branch)
        });
        Ok(())
    }

    /// Reads the lines of the changed files, and the change's line of work.
    fn load_change(&self) -> Result<LoadedChange> {
        // Both sides wait for git, so they run at the same time.
        let (git_context, loaded) = both(|| self.git_context(), || load_with_lines(self.checked));
        let mut loaded = loaded?;
        loaded.git_context = git_context?;
        Ok(loaded)
    }

    fn git_context(&self) -> Result<GitContext> {
        let Self { store, checked, .. } = *self;
        let (repo, base, head) = (checked.repo, checked.base()?, checked.tip()?);
        let is_uncommitted = matches!(checked.source, Source::Index | Source::Disk);
        let work = LineOfWork {
            base: Some(base.clone()),
            head: Some(head.clone()),
            worktree: is_uncommitted.then(|| repo.worktree_head(&repo.git_dir)),
            ..LineOfWork::default()
        };
        let mut context = GitContext { work, ..GitContext::default() };
        // A review of an earlier commit does not continue what the branch has done since.
        let is_earlier = checked.source == Source::Commit
            && repo.commit(store.tip_name())?.as_ref() != Some(head);
        if store.branch.starts_with("refs/") && !is_earlier {
            context.work.branch = Some(store.branch.clone());
            if repo.may_be_renamed(&store.branch) {
                context.former_names.clone_from(&store.origin()?.former_names);
            }
        }
        if checked.has_commits() {
            context.commits = repo.commits_beyond(base, std::slice::from_ref(head))?;
        }
        Ok(context)
    }

    /// Reads the unchanged files on which the findings depend.
    fn add_files_of(&self, findings: &[Finding], loaded: &mut LoadedChange) -> Result<()> {
        let paths =
            findings.iter().flat_map(Finding::paths).filter(|path| !loaded.is_changed(path));
        let paths = Vec::from_iter(BTreeSet::from_iter(paths).into_iter().cloned());
        let mut files = self.checked.before(&paths)?;
        // For a path that has become a folder, git lists all the files in it.
        files.retain(|path, _| paths.binary_search(path).is_ok());
        read_lines(self.checked.repo, loaded, files.values())?;
        loaded.files.extend(files);
        Ok(())
    }

    fn secrets(&self) -> Result<ChangeSecrets> {
        let checked = self.checked;
        checked.repo.secrets_of(&checked.changes, &checked.settings()?.exclusions())
    }

    /// Looks for the findings' secrets in those of their files that the change does not touch. A
    /// secret that was committed is still there, and one whose edit was undone is not.
    fn add_secrets_of(&self, findings: &[Finding], loaded: &mut LoadedChange) -> Result<()> {
        let paths =
            findings.iter().filter(|finding| finding.is_on_secret()).flat_map(Finding::path);
        let unchanged = BTreeSet::from_iter(paths.filter(|path| !loaded.is_changed(path)));
        let files = unchanged.into_iter().filter_map(|path| loaded.files.get_key_value(path));
        let secrets = self.checked.repo.secrets_in(&Vec::from_iter(files))?.concat();
        loaded.secrets.kept.extend(secrets.into_iter().map(|secret| secret.fingerprint));
        Ok(())
    }

    /// Searches the base for the lines that would match a finding to another file; see
    /// `LoadedChange::common_lines`.
    fn add_common_lines(&self, findings: &[Finding], loaded: &mut LoadedChange) -> Result<()> {
        let repo = self.checked.repo;
        let (blobs, lines): (HashSet<&Oid>, HashSet<Line>) =
            findings.iter().flat_map(|finding| finding.lines_in_other_files(loaded)).unzip();
        let texts = repo.texts(blobs)?;
        let all = texts.values().flat_map(|text| text.split(|byte| *byte == b'\n'));
        let wanted = BTreeSet::from_iter(
            all.filter(|text| lines.contains(&FileLine::new(text).line)).map(<[u8]>::trim_ascii),
        );
        let found = repo.lines_with(self.checked.base()?, &wanted)?;
        loaded.common_lines =
            BlobLines::new(&found).in_order().iter().map(|own| own.line).collect();
        Ok(())
    }

    /// Asks git what has become of the commits and the branches on which the findings were
    /// reported.
    fn add_work_of(&self, findings: &[Finding], context: &mut GitContext) -> Result<()> {
        let checked = self.checked;
        if findings.is_empty() {
            return Ok(());
        }
        context.work.birth = self.store.birth()?;
        let works = || {
            findings.iter().flat_map(|finding| {
                finding.open_in.iter().chain(finding.fixes.iter().map(|fix| &fix.work))
            })
        };
        context.commits_in_base =
            self.commits_in_base(works().filter(|work| work.is_on_branch_of(context)), context)?;
        if works().any(|work| work.is_in_worktree_of(context) && !work.is_on_branch_of(context)) {
            context.branches_at_head = checked.repo.branches_at(checked.tip()?)?;
            context.entries_left_behind = checked.repo.entries_left_behind()?;
        }
        Ok(())
    }
}

/// Loads the change with the lines of its files. Git is asked for renames only if the change both
/// deletes and adds a file.
fn load_with_lines(checked: &CheckedChange<'_>) -> Result<LoadedChange> {
    let changes = &checked.changes;
    let may_rename = changes.iter().any(|change| change.new.is_none())
        && changes.iter().any(|change| change.old.is_none());
    let mut renames = if may_rename { checked.changes_with_renames()? } else { Vec::new() };
    renames.retain(|change| change.renamed_from.is_some());
    let mut loaded = LoadedChange::new(&[changes.clone(), renames].concat());
    read_lines(
        checked.repo,
        &mut loaded,
        changes.iter().flat_map(|change| change.old.iter().chain(&change.new)),
    )?;
    Ok(loaded)
}
