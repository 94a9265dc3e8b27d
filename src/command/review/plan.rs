//! What a round has to do: its sections, and which of them need a reviewer.

use std::collections::{HashMap, HashSet};

use super::ReviewRequest;
use crate::domain::change::{FileChange, FileDiff, Paths};
use crate::domain::error::{Result, refuse};
use crate::domain::finding::{Content, Finding, FindingId, Status};
use crate::domain::ledger::{Ledger, Reading, Run, Section};
use crate::domain::path::RepoPath;
use crate::domain::prompt::History;
use crate::domain::sections;
use crate::domain::stream::Usage;
use crate::git::Repo;

pub struct Plan {
    pub files: Vec<FileDiff>,
    pub content: Content,
    pub sections: Vec<PlannedSection>,
    /// The ledger as it will be when the round begins.
    pub ledger: Ledger,
    /// Reviewed changes, each with the same change on the present base.
    carried: Vec<(FileChange, FileChange)>,
    is_fresh: bool,
    positions: HashMap<RepoPath, usize>,
}

pub struct PlannedSection {
    pub name: String,
    /// Positions in the plan's files.
    pub files: Vec<usize>,
    /// The open findings that its reviewer checks.
    pub findings: Vec<FindingId>,
    pub need: Need,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Review,
    /// Nothing changed, but these files were left unread.
    Unread(Vec<usize>),
    Nothing,
}

impl Plan {
    pub fn new(repo: &Repo, request: &ReviewRequest, ledger: Ledger) -> Result<Self> {
        let target = &request.target;
        let files = repo.diff(&target.base, &target.tree, &target.paths)?;
        if files.is_empty() {
            return Err(crate::git::target::empty(
                target,
                ledger.open_findings().next().map(|finding| finding.id),
            ));
        }
        let positions = files
            .iter()
            .enumerate()
            .map(|(position, file)| (file.path().clone(), position))
            .collect();
        let content = content(repo, request, &files, &ledger)?;
        // At the round limit nothing would be reviewed, so nothing is discarded either.
        let is_fresh = request.fresh && ledger.has_rounds_left(request.max_rounds);
        let carried = if is_fresh { Vec::new() } else { carried(repo, &files, &ledger)? };
        let mut plan = Self {
            files,
            content,
            sections: Vec::new(),
            ledger: Ledger::default(),
            carried,
            is_fresh,
            positions,
        };
        let mut ledger = ledger;
        plan.apply(&mut ledger);
        plan.ledger = ledger;

        let assigned = plan.assigned_sections(repo, request)?;
        let split = sections::split(&plan.files, &assigned).into_iter();
        plan.sections = split
            .map(|(name, files)| PlannedSection {
                name,
                files,
                findings: Vec::new(),
                need: Need::Nothing,
            })
            .collect();
        plan.decide_needs(request.all);
        plan.assign_findings();
        Ok(plan)
    }

    /// Brings a ledger up to date with this content.
    pub fn apply(&self, ledger: &mut Ledger) {
        let changes: Vec<FileChange> = self.files.iter().map(|file| file.change.clone()).collect();
        if self.is_fresh {
            ledger.forget();
        }
        ledger.carry(&self.carried, &changes, &self.content);
        ledger.follow(&changes, &self.content);
    }

    /// Where the file is in `files`.
    pub fn position(&self, path: &RepoPath) -> Option<usize> {
        self.positions.get(path).copied()
    }

    pub fn calls_reviewer(&self) -> bool {
        self.sections.iter().any(|section| section.need != Need::Nothing)
    }

    /// The section of each file that has one already: by `--section`, or from an earlier round.
    fn assigned_sections(
        &self,
        repo: &Repo,
        request: &ReviewRequest,
    ) -> Result<HashMap<RepoPath, String>> {
        let target = &request.target;
        let mut assigned = self.ledger.sections_by_path(target);
        let known: HashSet<&String> =
            self.files.iter().filter_map(|file| assigned.get(file.path())).collect();
        // A small change that had one section keeps to it, new files included.
        if let [only] = Vec::from_iter(known)[..]
            && sections::is_small(&self.files)
        {
            assigned = self.files.iter().map(|file| (file.path().clone(), only.clone())).collect();
        }
        for (name, spec) in request.sections.iter().rev() {
            let paths =
                Paths { directory: target.paths.directory.clone(), specs: vec![spec.clone()] };
            let mut matching = repo.changes(&target.base, &target.tree, &paths)?;
            matching.retain(|change| self.positions.contains_key(&change.path));
            if matching.is_empty() {
                return Err(refuse(
                    format!("--section {name}={spec} matches no changed file"),
                    "`rubber-duck review --dry-run` lists the files",
                ));
            }
            assigned.extend(matching.into_iter().map(|change| (change.path, name.clone())));
        }
        Ok(assigned)
    }

    /// Decides which sections need a call. With `all`, every one does.
    fn decide_needs(&mut self, all: bool) {
        let records = self.ledger.records();
        for section in &mut self.sections {
            let mut has_new_content = false;
            let mut unread = Vec::new();
            for &file in &section.files {
                match records.get(&self.files[file].change) {
                    None => has_new_content = true,
                    Some(record) if record.reading == Reading::Unread => unread.push(file),
                    Some(_) => {}
                }
            }
            section.need = if all || has_new_content {
                Need::Review
            } else if unread.is_empty() {
                Need::Nothing
            } else {
                Need::Unread(unread)
            };
        }
    }

    /// Gives each open finding to a section, which needs a call if the finding may be fixed.
    fn assign_findings(&mut self) {
        let (in_change, elsewhere): (Vec<&Finding>, Vec<&Finding>) =
            self.ledger.open_findings().partition(|finding| self.changed_file(finding).is_some());
        // The former go first, since they decide which sections are reviewed anyway.
        for finding in in_change.into_iter().chain(elsewhere) {
            let Some(number) = self.section_for(finding) else { continue };
            let section = &mut self.sections[number];
            section.findings.push(finding.id);
            if finding.may_be_fixed_in(&self.content) {
                section.need = Need::Review;
            }
        }
    }

    fn changed_file<'f>(&self, finding: &'f Finding) -> Option<&'f RepoPath> {
        finding.path().filter(|path| self.content.changed.contains(path))
    }

    /// The section of the finding's file. If that file is not in the change: a section that is
    /// reviewed anyway, at best the one that raised the finding.
    fn section_for(&self, finding: &Finding) -> Option<usize> {
        if let Some(path) = self.changed_file(finding) {
            let file = self.position(path)?;
            return self.sections.iter().position(|section| section.files.contains(&file));
        }
        (0..self.sections.len()).min_by_key(|number| {
            let section = &self.sections[*number];
            (section.need != Need::Review, section.name != finding.section)
        })
    }

    /// What the reviewer of `files` is told, when it is to check the findings in `asked`.
    pub fn history<'a>(
        &self,
        ledger: &'a Ledger,
        files: &[&FileDiff],
        asked: &[FindingId],
    ) -> History<'a> {
        let paths: HashSet<&RepoPath> = files.iter().map(|file| file.path()).collect();
        let asked: HashSet<&FindingId> = asked.iter().collect();
        let mut history = History { decided: &ledger.decided, ..History::default() };
        for finding in &ledger.findings {
            let list = match finding.status {
                Status::Fixed => continue,
                Status::Open if !asked.contains(&finding.id) => &mut history.open_elsewhere,
                Status::Open if finding.may_be_fixed_in(&self.content) => &mut history.fixes,
                Status::Open => &mut history.open,
                _ if finding.path().is_some_and(|path| paths.contains(path)) => {
                    &mut history.settled
                }
                _ => &mut history.settled_elsewhere,
            };
            list.push(finding);
        }
        history
    }

    /// The ledger's entry for this round.
    pub fn run(&self, request: &ReviewRequest) -> Run {
        let mut sections = Vec::new();
        for section in &self.sections {
            let files = section.files.iter().map(|file| self.files[*file].change.clone()).collect();
            sections.push(Section { name: section.name.clone(), files, failure: None });
        }
        let mut notes = Vec::new();
        if !self.carried.is_empty() {
            notes.push("files whose change is the same on this base keep their review".to_owned());
        }
        if !self.calls_reviewer() {
            notes.push(
                "this content has been reviewed, so no reviewer was called; --all asks again"
                    .to_owned(),
            );
        }
        notes.extend(request.notes.iter().cloned());
        Run {
            target: request.target.clone(),
            sections,
            criteria: request.criteria_flag.clone(),
            max_rounds: request.max_rounds,
            round: None,
            ending: None,
            reviewer_calls: 0,
            usage: Usage::default(),
            notes,
        }
    }
}

/// The reviewed content, as far as the ledger's findings depend on it.
fn content(
    repo: &Repo,
    request: &ReviewRequest,
    files: &[FileDiff],
    ledger: &Ledger,
) -> Result<Content> {
    let target = &request.target;
    let changes = if target.paths.is_everything() {
        files.iter().map(|file| file.change.clone()).collect()
    } else {
        repo.changes(&target.base, &target.tree, &Paths::default())?
    };
    let changed: HashSet<RepoPath> = changes.iter().map(|change| change.path.clone()).collect();
    let mut blobs: HashMap<_, _> =
        changes.into_iter().filter_map(|change| Some((change.path, change.new?.id))).collect();
    if ledger.findings.iter().filter_map(Finding::path).any(|path| !changed.contains(path)) {
        blobs.extend(
            repo.files(&target.tree, &[])?.into_iter().map(|(path, version)| (path, version.id)),
        );
    }
    let is_history = target.commit.is_some() && target.commit != repo.commit("HEAD")?;
    Ok(Content { tree: target.tree.clone(), changed, blobs, is_history })
}

/// Each recorded change that is one of `files` on another base, paired with that file.
fn carried(
    repo: &Repo,
    files: &[FileDiff],
    ledger: &Ledger,
) -> Result<Vec<(FileChange, FileChange)>> {
    let changes: Vec<FileChange> = files.iter().map(|file| file.change.clone()).collect();
    let mut pairs: Vec<(FileChange, FileChange)> = Vec::new();
    for (old, new) in ledger.carry_candidates(&changes, |_| true) {
        if pairs.last().is_none_or(|(_, last)| last != new) && repo.is_same_file_change(old, new)? {
            pairs.push((old.clone(), new.clone()));
        }
    }
    Ok(pairs)
}
