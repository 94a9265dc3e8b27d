//! What the reviewers of a round are given: the files, the guidance, and the author's words.

use std::collections::HashSet;

use super::ReviewRequest;
use super::guarded::Guarded;
use crate::config::guidance;
use crate::domain::change::{FileChange, Paths};
use crate::domain::error::Result;
use crate::domain::excerpt::MOST_PARTS;
use crate::domain::path::RepoPath;
use crate::domain::prompt::{self, Access, Guidance, History, Overview, Part, rules};
use crate::domain::shown::{self, ShownFile};
use crate::domain::skip::Omission;
use crate::domain::target::{Kind, Source, Target};
use crate::domain::text;
use crate::engine::Site;
use crate::git::shown::Showing;
use crate::git::{self, Repo};
use crate::reviewer::Reviewer;
use crate::run::scratch::Scratch;

/// Left free in a prompt for what only one call has: its rules, and the earlier findings.
const RESERVED_BYTES: usize = rules::GROUP_BYTES + 30_000;

pub struct Briefing {
    /// The files under review.
    pub files: Vec<ShownFile>,
    pub excluded: Vec<ShownFile>,
    /// Every file that the target changes, whatever the `PATH` arguments.
    pub all_changes: Vec<FileChange>,
    /// Submodules with edits that are in no commit of theirs.
    pub edited_submodules: Vec<RepoPath>,
    pub guarded: Guarded,
    pub guidance: Guidance,
    commit_messages: Vec<String>,
    /// The command that shows the whole change where the reviewers run.
    pub diff_command: String,
    /// The most diff for one call.
    pub call_bytes: usize,
}

impl Briefing {
    /// `None` if nothing has changed. The files have yet to go through `shown::fit` and `Guarded::withhold`.
    pub fn gather(repo: &Repo, request: &ReviewRequest) -> Result<Option<Self>> {
        let target = &request.target;
        let Target { base, tree, paths, .. } = target;
        let most_bytes = request.section_bytes * MOST_PARTS;
        let showing = Showing { base, tree, exclusions: &request.exclusions, most_bytes };
        let mut files = repo.shown_files(showing, paths)?;
        if files.is_empty() {
            return Ok(None);
        }
        let all_changes = if paths.is_everything() {
            files.iter().map(|file| file.change.clone()).collect()
        } else {
            repo.changes(base, tree, &Paths::default())?
        };
        let excluded =
            files.extract_if(.., |file| file.omitted == Some(Omission::Excluded)).collect();
        let guarded = Guarded::new(request);
        let names = Vec::from_iter(files.iter().flat_map(|file| file.change.paths()));
        let mut guidance = guidance::load(repo, base, tree, &names, request.criteria.as_deref())?;
        guidance.rules.retain(|rule| !guarded.covers(&rule.path));
        let head = repo.commit("HEAD")?;
        let tip = if target.kind == Kind::Branch { &head } else { &target.commit };
        let may_have_submodules = match target.source {
            Source::Commit => false,
            Source::Disk => true,
            Source::Index | Source::Head => repo.root.join(".gitmodules").exists(),
        };
        let mut briefing = Self {
            files,
            excluded,
            all_changes,
            edited_submodules: if may_have_submodules {
                repo.edited_submodules()?
            } else {
                Vec::new()
            },
            guarded,
            guidance,
            commit_messages: match tip {
                Some(tip) => repo.commit_messages(base, tip)?,
                None => Vec::new(),
            },
            diff_command: if request.in_place {
                target.in_place_diff(head.as_ref())
            } else {
                target.snapshot_diff()
            },
            call_bytes: request.section_bytes,
        };
        // A snapshot hides these diffs by itself.
        if request.in_place && !briefing.denied_paths().is_empty() {
            briefing.diff_command += " --stat";
        }
        briefing.call_bytes = briefing.room_in_a_call(request);
        Ok(Some(briefing))
    }

    /// The paths of all the change that the reviewer must not read, whether under review or not.
    pub fn denied_paths(&self) -> Vec<&RepoPath> {
        let is_denied =
            |change: &&FileChange| change.paths().iter().any(|path| self.guarded.covers(path));
        self.all_changes.iter().filter(is_denied).flat_map(FileChange::paths).collect()
    }

    /// The snapshot in which its reviewers work.
    pub fn check_out(
        &self,
        repo: &Repo,
        directory: &Scratch,
        request: &ReviewRequest,
    ) -> Result<Site> {
        let Target { tree, head, .. } = &request.target;
        let changes = self.files.iter().map(|file| &file.change);
        Site::check_out(repo, directory, tree, head.as_ref(), changes, &self.denied_paths())
    }

    pub fn with_excluded(&self) -> impl Iterator<Item = &ShownFile> {
        self.files.iter().chain(&self.excluded)
    }

    pub fn overview<'a>(&'a self, request: &'a ReviewRequest) -> Overview<'a> {
        Overview {
            description: &request.target.description,
            base: &request.target.base,
            diff_command: &self.diff_command,
            file_list: self.file_list(&request.target),
            commit_messages: &self.commit_messages,
            context: request.kept.context.as_deref(),
            guidance: &self.guidance,
            language: request.language.as_deref(),
        }
    }

    /// The part of a prompt that every call has.
    pub fn shared_text(&self, request: &ReviewRequest) -> String {
        let part = Part::Files { paths: Vec::new(), is_whole_change: true };
        self.overview(request).instructions(&Access::Shell, &part, &History::default())
    }

    /// The size of a section, or less if a reviewer that may be called takes less.
    fn room_in_a_call(&self, request: &ReviewRequest) -> usize {
        let reviewers = match request.roster() {
            Ok(roster) => roster.installed().to_vec(),
            Err(none) => none.looked_for,
        };
        let beside_diff = self.shared_text(request).len() + RESERVED_BYTES;
        let room_with = |reviewer: Reviewer| {
            reviewer.profile().room_for_diff(request.window_bytes, beside_diff)
        };
        reviewers.into_iter().map(room_with).fold(request.section_bytes, usize::min)
    }

    fn file_list(&self, target: &Target) -> String {
        let known: HashSet<&RepoPath> =
            self.with_excluded().flat_map(|file| file.change.paths()).collect();
        let mut others = String::new();
        for change in self.all_changes.iter().filter(|change| !known.contains(&change.path)) {
            others += &prompt::file_line(change, Some("not shown: outside this review"));
        }
        for path in &target.secrets {
            others +=
                &format!("- `{path}` (untracked; left out, since its name suggests a secret)\n");
        }
        for path in &self.edited_submodules {
            others += &format!("- `{path}` (a submodule; its uncommitted edits are left out)\n");
        }
        prompt::file_list(self.with_excluded()) + &prompt::within_list_limit(&others)
    }

    /// What the user should know of what the reviewers get, and do not get.
    pub fn notes(&self, request: &ReviewRequest) -> Vec<String> {
        let mut notes = left_out(&request.target, &self.edited_submodules);
        notes.extend(self.guidance.notes.iter().cloned());
        notes.extend(shown::encoding_note(&self.files));
        let is_users_own_size = request.first_reviewer().is_some_and(Reviewer::is_defined_by_user);
        if self.call_bytes < request.section_bytes && !is_users_own_size {
            notes.push(format!(
                "a call holds {} of diff, less than `section_kb`, since the reviewer takes no more; for a model with a larger window set `context_tokens`",
                text::size(self.call_bytes)
            ));
        }
        notes
    }
}

/// A note on each kind of work that is on disk and not in the change.
pub fn left_out(target: &Target, edited_submodules: &[RepoPath]) -> Vec<String> {
    let mut notes = Vec::new();
    if !target.secrets.is_empty() {
        notes.push(format!(
            "left out, because untracked and a secret by its name: {}; ignore it, or stage it if it is none",
            Vec::from_iter(target.secrets.iter().map(ToString::to_string)).join(", ")
        ));
    }
    notes.extend(git::target::submodule_note(edited_submodules));
    notes
}
