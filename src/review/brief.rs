//! Gathers what a reviewer is given about a change.
//!
//! A [`Brief`] has the diff of each file, the team rules, the criteria and the commit messages.
//! `review`, `ask` and `double-check` all get it here, so their reviewers see a change in the same
//! way.
//!
//! A [`Briefing`] is the brief of a local change, with what `review` and `ask` need besides: which
//! work on disk is left out, and how much diff fits into a call.

use std::collections::HashSet;
use std::path::Path;

use super::deny_filter::DenyFilter;
use super::history::HISTORY_BYTES;
use super::instructions::{Overview, Part, VerdictForm};
use super::request::ReviewRequest;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::base::text;
use crate::change::prompt::{self, Access};
use crate::change::sections::MOST_PARTS;
use crate::change::shown::{self, ShownFile};
use crate::change::skip::Exclusions;
use crate::change::target::{Kind, PIPED_PLAN, Source, Subject, Target};
use crate::change::{FileChange, Oid, Omission, Paths};
use crate::config;
use crate::config::guidance::Guidance;
use crate::engine::reviewer_files::ReviewerFiles;
use crate::git::shown::DiffRequest;
use crate::git::{Repo, target};
use crate::ledger::recording::Method;
use crate::reviewer::profile::Profile;
use crate::reviewer::registry::Reviewer;
use crate::run::scratch::Scratch;
use crate::sys::own_secrets;

/// Says which change a brief is for, and where its rules come from.
pub struct BriefRequest<'a> {
    /// The two versions to compare, and how to make their diff.
    pub diff: DiffRequest<'a>,
    /// The `PATH` arguments, which limit the review to a part of the change.
    pub paths: &'a Paths,
    /// The revision from which the team rules and criteria are read. The change's commits are those
    /// that come after it.
    pub trusted: &'a Oid,
    /// The last commit of the change, if it has commits.
    pub tip: Option<&'a Oid>,
    /// The skills whose criteria apply; `None` is all.
    pub criteria: Option<&'a [String]>,
    /// The most bytes of team rules in one prompt.
    pub room_for_rules: usize,
    pub deny_filter: DenyFilter,
}

/// What a reviewer is given about a change.
pub struct Brief {
    /// The files under review.
    pub files: Vec<ShownFile>,
    /// The files that the `exclude` setting matches.
    pub excluded: Vec<ShownFile>,
    /// Every file that the change touches, whatever the `PATH` arguments.
    pub all_changes: Vec<FileChange>,
    pub deny_filter: DenyFilter,
    pub guidance: Guidance,
    pub commit_messages: Vec<String>,
}

impl Brief {
    /// Reads the brief from git. The caller then applies `shown::fit` to the files, since only it
    /// knows how much its calls can hold.
    pub fn gather(repo: &Repo, request: BriefRequest<'_>) -> Result<Self> {
        let BriefRequest { diff, paths, trusted, tip, criteria, room_for_rules, mut deny_filter } =
            request;
        let mut files = repo.shown_files(diff, paths)?;
        deny_filter.follow_renames(&repo.hidden_renames(diff, paths)?);
        let all_changes = if paths.is_everything() {
            files.iter().map(|file| file.change.clone()).collect()
        } else {
            repo.changes(diff.base, diff.tree, &Paths::default())?
        };
        let excluded =
            files.extract_if(.., |file| file.omitted == Some(Omission::Excluded)).collect();
        let names = Vec::from_iter(files.iter().flat_map(|file| file.change.paths()));
        let guidance = config::load_guidance(
            repo,
            trusted,
            diff.tree,
            &names,
            criteria,
            deny_filter.places(),
        )?;
        let guidance = Guidance { room_for_rules, ..guidance };
        let mut commit_messages = match tip {
            Some(tip) => repo.commit_messages(trusted, tip)?,
            None => Vec::new(),
        };
        // Mask before a prompt shortens the message, since half of a secret would not be
        // recognised.
        for message in &mut commit_messages {
            *message = own_secrets::mask().text(message).into_owned();
        }
        Ok(Self { files, excluded, all_changes, deny_filter, guidance, commit_messages })
    }

    /// The files under review, and then the excluded ones.
    pub fn with_excluded(&self) -> impl Iterator<Item = &ShownFile> {
        self.files.iter().chain(&self.excluded)
    }

    /// The old and new paths of every changed file that is denied, even outside the `PATH`
    /// arguments.
    pub fn denied_paths(&self) -> Vec<&RepoPath> {
        let is_denied =
            |change: &&FileChange| change.paths().iter().any(|path| self.deny_filter.denies(path));
        self.all_changes.iter().filter(is_denied).flat_map(FileChange::paths).collect()
    }

    /// The prompt's list of the changed files, with the reason for each whose diff is not sent.
    pub fn file_list(&self) -> String {
        let known: HashSet<&RepoPath> =
            self.with_excluded().flat_map(|file| file.change.paths()).collect();
        let mut others = String::new();
        for change in self.all_changes.iter().filter(|change| !known.contains(&change.path)) {
            others += &prompt::file_line(change, Some("not shown: outside this review"));
        }
        prompt::file_list(self.with_excluded()) + &prompt::within_list_limit(&others)
    }

    /// Notes for the user on team rules that could not be read, and on files that are not UTF-8.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.guidance.notes.clone();
        notes.extend(shown::encoding_note(&self.files));
        notes
    }
}

/// The brief of a local change, for `review` and `ask`.
pub struct Briefing {
    pub brief: Brief,
    /// The submodules that have uncommitted edits, which the review leaves out.
    pub edited_submodules: Vec<RepoPath>,
    /// The git command that prints the whole change in the reviewer's working directory.
    pub diff_command: String,
    /// The most bytes of diff for one call.
    pub call_bytes: usize,
    /// The most bytes of earlier findings for one call.
    pub history_bytes: usize,
}

impl Briefing {
    /// Reads the briefing from git. The caller still has to apply `shown::fit` and
    /// `DenyFilter::hide_denied` to the files.
    pub fn gather(repo: &Repo, request: &ReviewRequest) -> Result<Self> {
        let target = &request.target;
        let Target { base, tree, paths, .. } = target;
        let most_bytes = request.section_bytes * MOST_PARTS;
        let head = repo.commit("HEAD")?;
        // The document of `--plan` is sent even if `exclude` or a git attribute matches its path.
        let (attributes_from, exclusions) = match target.kind {
            Kind::Plan => (&repo.empty_tree()?, &Exclusions::default()),
            _ => (target.trusted(), &request.exclusions),
        };
        let wanted = BriefRequest {
            diff: DiffRequest {
                base,
                tree,
                attributes_from,
                exclusions,
                call_bytes: request.section_bytes,
                most_bytes,
            },
            paths,
            trusted: target.trusted(),
            tip: if target.kind == Kind::Branch { head.as_ref() } else { target.commit.as_ref() },
            criteria: request.criteria.as_deref(),
            room_for_rules: least_of_reviewers(request, |profile| {
                profile.room_for_rules(request.window_bytes)
            }),
            deny_filter: DenyFilter::new(request.first_reviewer(), &request.project),
        };
        let brief = Brief::gather(repo, wanted)?;
        if let Some(Subject::Plan(file)) = &target.subject
            && file != PIPED_PLAN
        {
            let named = request.named_plan.as_deref();
            brief.deny_filter.check_on_disk(repo, named.unwrap_or(Path::new(file)))?;
        }
        let may_have_submodules = match target.source {
            Source::Commit => false,
            Source::Disk => true,
            Source::Index | Source::Head => repo.root.join(".gitmodules").exists(),
        };
        let mut briefing = Self {
            brief,
            edited_submodules: if may_have_submodules {
                repo.edited_submodules()?
            } else {
                Vec::new()
            },
            diff_command: if request.in_place {
                target.in_place_diff(head.as_ref())
            } else {
                target.snapshot_diff()
            },
            call_bytes: request.section_bytes,
            history_bytes: HISTORY_BYTES,
        };
        // In the work tree, a full `git diff` would print the denied files. A snapshot hides their
        // diffs by itself.
        if request.in_place && !briefing.brief.denied_paths().is_empty() {
            briefing.diff_command += " --stat";
        }
        let room = briefing.room_in_a_call(request);
        briefing.call_bytes = room.min(request.section_bytes);
        briefing.history_bytes = HISTORY_BYTES.min(room / 2);
        Ok(briefing)
    }

    pub fn has_change(&self) -> bool {
        self.brief.with_excluded().next().is_some()
    }

    /// The files that the reviewers get, unless they work in place.
    pub fn reviewer_files(&self, directory: &Scratch, request: &ReviewRequest) -> ReviewerFiles {
        let Target { tree, head, .. } = &request.target;
        let changes = self.brief.files.iter().map(|file| &file.change);
        ReviewerFiles::of_tree(directory, tree, head.as_ref(), changes, &self.brief.denied_paths())
    }

    /// What every call is told about the change.
    pub fn overview<'a>(&'a self, request: &'a ReviewRequest) -> Overview<'a> {
        Overview {
            description: &request.target.description,
            kind: request.target.kind,
            focus: request.target.focus.as_deref(),
            base: &request.target.base,
            diff_command: &self.diff_command,
            file_list: if self.has_change() {
                self.file_list(&request.target)
            } else {
                String::new()
            },
            commit_messages: &self.brief.commit_messages,
            context: request.kept.context.as_deref(),
            guidance: &self.brief.guidance,
            language: request.language.as_deref(),
            verdict_form: VerdictForm::Review,
        }
    }

    /// The instructions that every call has, for measuring how much space they take.
    pub fn shared_text(&self, request: &ReviewRequest) -> String {
        let part = Part::Files { paths: Vec::new(), is_whole_change: true };
        self.overview(request).instructions(&Access::Shell, Method::FirstRound, &part, "")
    }

    /// The most bytes of diff that fit into a call, whichever reviewer the roster falls back to.
    pub fn room_in_a_call(&self, request: &ReviewRequest) -> usize {
        let Guidance { rules, room_for_rules, .. } = &self.brief.guidance;
        let of_some_files = rules.iter().filter(|rule| rule.files.is_some());
        let file_rule_bytes = of_some_files.map(|rule| rule.text.len()).sum::<usize>();
        // Besides the shared instructions, a call has the team rules for its files and the earlier
        // findings.
        let beside_diff =
            self.shared_text(request).len() + file_rule_bytes.min(*room_for_rules) + HISTORY_BYTES;
        least_of_reviewers(request, |profile| {
            profile.room_for_diff(request.window_bytes, beside_diff)
        })
    }

    /// The brief's list of files, and the work on disk that is left out.
    fn file_list(&self, target: &Target) -> String {
        let mut others = String::new();
        for path in &target.secrets {
            others +=
                &format!("- `{path}` (untracked; left out, since its name suggests a secret)\n");
        }
        for path in &self.edited_submodules {
            others += &format!("- `{path}` (a submodule; its uncommitted edits are left out)\n");
        }
        self.brief.file_list() + &prompt::within_list_limit(&others)
    }

    /// Notes for the user on what the reviewers get, and do not get.
    pub fn notes(&self, request: &ReviewRequest) -> Vec<String> {
        let mut notes = left_out(&request.target, &self.edited_submodules);
        notes.extend(self.brief.notes());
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

/// The smallest value of `room` among the reviewers that may be called.
fn least_of_reviewers(request: &ReviewRequest, room: impl Fn(&Profile) -> usize) -> usize {
    let reviewers = match request.roster() {
        Ok(roster) => roster.installed().to_vec(),
        Err(none) => none.looked_for,
    };
    reviewers.iter().map(|reviewer| room(reviewer.profile())).fold(usize::MAX, usize::min)
}

/// Notes on the work that is on disk but not in the change: untracked files whose names suggest a
/// secret, and uncommitted edits in submodules.
pub fn left_out(target: &Target, edited_submodules: &[RepoPath]) -> Vec<String> {
    let mut notes = Vec::new();
    if !target.secrets.is_empty() {
        notes.push(format!(
            "left out, because it is untracked and its name suggests a secret: {}; add it to .gitignore, or stage it if it is no secret",
            Vec::from_iter(target.secrets.iter().map(ToString::to_string)).join(", ")
        ));
    }
    notes.extend(target::submodule_note(edited_submodules));
    notes
}
