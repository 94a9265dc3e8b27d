//! What a reviewer is given of a change: its files, the project's rules, and the commit messages.
//! `review`, `ask` and `double-check` all gather it here, so that their reviewers see the same.
//!
//! The brief of a local change, with what `review` and `ask` add to it: the work that lies on disk
//! beside the change, and the room in a call.

use std::collections::HashSet;
use std::path::Path;

use super::deny_filter::DenyFilter;
use super::history::HISTORY_BYTES;
use super::instructions::{AnswerForm, Overview, Part};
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

/// The change for which a brief is wanted.
pub struct BriefRequest<'a> {
    pub showing: DiffRequest<'a>,
    /// The part of the change that is under review.
    pub paths: &'a Paths,
    /// The revision that the rules come from, and after which the change's commits start.
    pub trusted: &'a Oid,
    /// The last commit of the change, if it has commits.
    pub tip: Option<&'a Oid>,
    /// The skills whose criteria apply; `None` is all.
    pub criteria: Option<&'a [String]>,
    pub room_for_rules: usize,
    pub deny_filter: DenyFilter,
}

pub struct Brief {
    /// The files under review.
    pub files: Vec<ShownFile>,
    /// The files that the `exclude` setting covers.
    pub excluded: Vec<ShownFile>,
    /// Every file that the change touches, whatever the `PATH` arguments.
    pub all_changes: Vec<FileChange>,
    pub deny_filter: DenyFilter,
    pub guidance: Guidance,
    pub commit_messages: Vec<String>,
}

impl Brief {
    /// The caller knows how much its calls can hold, so it then applies `shown::fit` to the files.
    pub fn gather(repo: &Repo, request: BriefRequest<'_>) -> Result<Self> {
        let BriefRequest {
            showing,
            paths,
            trusted,
            tip,
            criteria,
            room_for_rules,
            mut deny_filter,
        } = request;
        let mut files = repo.shown_files(showing, paths)?;
        deny_filter.follow_renames(&repo.hidden_renames(showing, paths)?);
        let all_changes = if paths.is_everything() {
            files.iter().map(|file| file.change.clone()).collect()
        } else {
            repo.changes(showing.base, showing.tree, &Paths::default())?
        };
        let excluded =
            files.extract_if(.., |file| file.omitted == Some(Omission::Excluded)).collect();
        let names = Vec::from_iter(files.iter().flat_map(|file| file.change.paths()));
        let guidance = config::load_guidance(
            repo,
            trusted,
            showing.tree,
            &names,
            criteria,
            deny_filter.places(),
        )?;
        let guidance = Guidance { room_for_rules, ..guidance };
        let mut commit_messages = match tip {
            Some(tip) => repo.commit_messages(trusted, tip)?,
            None => Vec::new(),
        };
        // A prompt may cut a message, and half a key is no longer known as one.
        for message in &mut commit_messages {
            *message = own_secrets::mask().text(message).into_owned();
        }
        Ok(Self { files, excluded, all_changes, deny_filter, guidance, commit_messages })
    }

    pub fn with_excluded(&self) -> impl Iterator<Item = &ShownFile> {
        self.files.iter().chain(&self.excluded)
    }

    /// The paths of all the change that the reviewer must not read, whether under review or not.
    pub fn denied_paths(&self) -> Vec<&RepoPath> {
        let is_denied =
            |change: &&FileChange| change.paths().iter().any(|path| self.deny_filter.covers(path));
        self.all_changes.iter().filter(is_denied).flat_map(FileChange::paths).collect()
    }

    /// A line for each file of the change, with the reason if it is not shown.
    pub fn file_list(&self) -> String {
        let known: HashSet<&RepoPath> =
            self.with_excluded().flat_map(|file| file.change.paths()).collect();
        let mut others = String::new();
        for change in self.all_changes.iter().filter(|change| !known.contains(&change.path)) {
            others += &prompt::file_line(change, Some("not shown: outside this review"));
        }
        prompt::file_list(self.with_excluded()) + &prompt::within_list_limit(&others)
    }

    /// What the user should know of rules that could not be read, and of odd encodings.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.guidance.notes.clone();
        notes.extend(shown::encoding_note(&self.files));
        notes
    }
}

pub struct Briefing {
    pub brief: Brief,
    /// Submodules with edits that are in no commit of theirs.
    pub edited_submodules: Vec<RepoPath>,
    /// The command that shows the whole change where the reviewers run.
    pub diff_command: String,
    /// The most diff for one call.
    pub call_bytes: usize,
    /// The room for earlier findings in one call.
    pub history_bytes: usize,
}

impl Briefing {
    /// The files have yet to go through `shown::fit` and `DenyFilter::withhold`.
    pub fn gather(repo: &Repo, request: &ReviewRequest) -> Result<Self> {
        let target = &request.target;
        let Target { base, tree, paths, .. } = target;
        let most_bytes = request.section_bytes * MOST_PARTS;
        let head = repo.commit("HEAD")?;
        // A plan is shown whatever `exclude` and the attributes say of its path.
        let (attributes_from, exclusions) = match target.kind {
            Kind::Plan => (&repo.empty_tree()?, &Exclusions::default()),
            _ => (target.trusted(), &request.exclusions),
        };
        let wanted = BriefRequest {
            showing: DiffRequest {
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
            room_for_rules: least_of_reviewers(request, |own| {
                own.room_for_rules(request.window_bytes)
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
        // A snapshot hides these diffs by itself.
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

    /// The content that its reviewers get, unless they work in place.
    pub fn reviewer_files(&self, directory: &Scratch, request: &ReviewRequest) -> ReviewerFiles {
        let Target { tree, head, .. } = &request.target;
        let changes = self.brief.files.iter().map(|file| &file.change);
        ReviewerFiles::of_tree(directory, tree, head.as_ref(), changes, &self.brief.denied_paths())
    }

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
            answer_form: AnswerForm::Answer,
        }
    }

    /// The part of a prompt that every call has.
    pub fn shared_text(&self, request: &ReviewRequest) -> String {
        let part = Part::Files { paths: Vec::new(), is_whole_change: true };
        self.overview(request).instructions(&Access::Shell, Method::FirstRound, &part, "")
    }

    /// The most diff that each of the reviewers that may be called takes.
    pub fn room_in_a_call(&self, request: &ReviewRequest) -> usize {
        let Guidance { rules, room_for_rules, .. } = &self.brief.guidance;
        let of_some_files = rules.iter().filter(|rule| rule.files.is_some());
        let own_rules = of_some_files.map(|rule| rule.text.len()).sum::<usize>();
        // Beside what all calls share, each has its own rules and the earlier findings.
        let beside_diff =
            self.shared_text(request).len() + own_rules.min(*room_for_rules) + HISTORY_BYTES;
        least_of_reviewers(request, |own| own.room_for_diff(request.window_bytes, beside_diff))
    }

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

    /// What the user should know of what the reviewers get, and do not get.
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

/// The least room that one of the reviewers has that may be called.
fn least_of_reviewers(request: &ReviewRequest, room: impl Fn(&Profile) -> usize) -> usize {
    let reviewers = match request.roster() {
        Ok(roster) => roster.installed().to_vec(),
        Err(none) => none.looked_for,
    };
    reviewers.iter().map(|reviewer| room(reviewer.profile())).fold(usize::MAX, usize::min)
}

/// A note on each kind of work that is on disk and not in the change.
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
