//! What a round has to do, and how it enters the ledger.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::ReviewRequest;
use super::briefing::{self, Briefing};
use crate::domain::change::{FileChange, Paths};
use crate::domain::error::{Result, refuse};
use crate::domain::excerpt::MOST_PARTS;
use crate::domain::finding::{Content, Finding};
use crate::domain::ledger::{CROSS_CHECK, Ledger, Run, Section};
use crate::domain::path::RepoPath;
use crate::domain::schedule::{Constraints, Schedule};
use crate::domain::shown::{self, ShownFile};
use crate::domain::stream::Usage;
use crate::git::{self, Repo};

pub struct Plan {
    pub briefing: Briefing,
    pub content: Content,
    pub schedule: Schedule,
    /// The ledger as it will be when the round begins.
    pub ledger: Ledger,
    /// Reviewed changes, each with the same change on the present base.
    pub(super) carried: Vec<(FileChange, FileChange)>,
    is_fresh: bool,
}

impl Plan {
    pub fn new(repo: &Repo, request: &ReviewRequest, mut ledger: Ledger) -> Result<Self> {
        let target = &request.target;
        let Some(mut briefing) = Briefing::gather(repo, request)? else {
            let open_finding = ledger.open_findings().next().map(|finding| finding.id);
            let left_out = briefing::left_out(target, &repo.edited_submodules()?);
            return Err(git::target::empty(target, open_finding, &left_out));
        };
        let content = content(repo, request, &briefing, &ledger)?;
        let to_check = ledger.open_findings().filter(|finding| finding.may_be_fixed_in(&content));
        let with_findings = to_check.filter_map(Finding::path).collect();
        shown::fit(&mut briefing.files, briefing.call_bytes, MOST_PARTS, &with_findings);
        // At the round limit nothing would be reviewed, so nothing is discarded either.
        let is_fresh = request.fresh && ledger.has_rounds_left(request.max_rounds);
        let carried = if is_fresh { Vec::new() } else { carried(repo, &briefing.files, &ledger)? };
        catch_up(&mut ledger, &briefing, &content, &carried, is_fresh);

        let constraints = Constraints {
            ledger: &ledger,
            content: &content,
            earlier: ledger.sections_by_path(target),
            chosen: sections_by_flag(repo, request, &briefing)?,
            call_bytes: briefing.call_bytes,
            all: request.all,
            is_limited: !target.paths.is_everything(),
        };
        let schedule = Schedule::new(&mut briefing.files, &constraints);
        Ok(Self { briefing, content, schedule, ledger, carried, is_fresh })
    }

    pub fn files(&self) -> &[ShownFile] {
        &self.briefing.files
    }

    pub fn calls_reviewer(&self) -> bool {
        self.schedule.cost().calls > 0
    }

    /// Makes this round the ledger's latest run.
    pub fn begin(&self, ledger: &mut Ledger, request: &ReviewRequest, now: Timestamp) {
        catch_up(ledger, &self.briefing, &self.content, &self.carried, self.is_fresh);
        for section in &self.schedule.sections {
            let files = section.files.iter().map(|file| &self.files()[*file]);
            for file in files.filter(|file| file.is_too_large()) {
                ledger.enter_unread(&file.change, &section.name, now);
            }
        }
        ledger.kept = request.kept.clone();
        if request.gives_base {
            ledger.base.clone_from(&request.target.base_ref);
        }
        ledger.begin(self.run(request), self.calls_reviewer());
    }

    fn run(&self, request: &ReviewRequest) -> Run {
        let section = |name: &str, files: &[usize]| Section {
            name: name.to_owned(),
            files: files.iter().map(|file| self.files()[*file].change.clone()).collect(),
            failure: None,
            review: None,
        };
        let planned = self.schedule.sections.iter();
        let mut sections =
            Vec::from_iter(planned.map(|planned| section(&planned.name, &planned.files)));
        if self.schedule.has_cross_check {
            sections.push(section(CROSS_CHECK, &[]));
        }
        let mut notes = self.notes(request);
        if !self.calls_reviewer() && self.files().iter().any(|file| !file.is_too_large()) {
            let note =
                "this content has been reviewed, so no reviewer was called; --all asks again";
            notes.push(note.to_owned());
        }
        let too_large = self.files().iter().filter(|file| file.is_too_large());
        Run {
            target: request.target.clone(),
            sections,
            criteria: request.kept.criteria.clone(),
            max_rounds: request.max_rounds,
            round: None,
            ending: None,
            reviewer_calls: 0,
            usage: Usage::default(),
            notes,
            chosen_sections: self.chosen_sections(request),
            planned: Some(self.schedule.cost()),
            excluded: self.briefing.excluded.iter().map(|file| file.change.clone()).collect(),
            too_large: too_large.map(|file| file.path().clone()).collect(),
        }
    }

    fn chosen_sections(&self, request: &ReviewRequest) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.schedule.sections.iter().map(|section| section.name.clone()));
        names.retain(|name| {
            self.ledger.is_chosen_section(name)
                || request.sections.iter().any(|(chosen, _)| chosen == name)
        });
        names
    }
}

/// Brings a ledger up to date with this content.
fn catch_up(
    ledger: &mut Ledger,
    briefing: &Briefing,
    content: &Content,
    carried: &[(FileChange, FileChange)],
    is_fresh: bool,
) {
    let changes = Vec::from_iter(briefing.with_excluded().map(|file| file.change.clone()));
    if is_fresh {
        ledger.forget();
    }
    ledger.carry(carried, &changes, content);
    ledger.follow(&changes, content);
    ledger.drop_lapsed_skips(&briefing.files);
}

/// The section of each file that `--section` names.
fn sections_by_flag(
    repo: &Repo,
    request: &ReviewRequest,
    briefing: &Briefing,
) -> Result<HashMap<RepoPath, String>> {
    let target = &request.target;
    let reviewed: HashSet<&RepoPath> = briefing.with_excluded().map(ShownFile::path).collect();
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

/// The reviewed content, as far as the ledger's findings depend on it.
fn content(
    repo: &Repo,
    request: &ReviewRequest,
    briefing: &Briefing,
    ledger: &Ledger,
) -> Result<Content> {
    let target = &request.target;
    let changes = briefing.all_changes.iter().cloned();
    let changed: HashSet<RepoPath> = changes.clone().map(|change| change.path).collect();
    let mut blobs: HashMap<_, _> =
        changes.filter_map(|change| Some((change.path, change.new?.id))).collect();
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
    files: &[ShownFile],
    ledger: &Ledger,
) -> Result<Vec<(FileChange, FileChange)>> {
    let changes: Vec<FileChange> = files.iter().map(|file| file.change.clone()).collect();
    let mut pairs: Vec<(FileChange, FileChange)> = Vec::new();
    let candidates = ledger.carry_candidates(&changes, |_| true);
    let answers = repo.are_same_file_changes(&candidates)?;
    for ((old, new), is_same) in candidates.into_iter().zip(answers) {
        if is_same && pairs.last().is_none_or(|(_, last)| last != new) {
            pairs.push((old.clone(), new.clone()));
        }
    }
    Ok(pairs)
}
