//! What a reviewer is given of a change: its files, the project's rules, and the commit messages.
//! `review`, `ask` and `double-check` all gather it here, so that their reviewers see the same.

use std::collections::HashSet;

use super::guarded::Guarded;
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::shown::{self, ShownFile};
use crate::change::skip::Omission;
use crate::change::{FileChange, Oid, Paths, prompt};
use crate::config::gathering;
use crate::config::guidance::Guidance;
use crate::git::Repo;
use crate::git::shown::Showing;
use crate::sys::own_secrets;

/// The change for which a brief is wanted.
pub struct BriefRequest<'a> {
    pub showing: Showing<'a>,
    /// The part of the change that is under review.
    pub paths: &'a Paths,
    /// The revision that the rules come from, and after which the change's commits start.
    pub trusted: &'a Oid,
    /// The last commit of the change, if it has commits.
    pub tip: Option<&'a Oid>,
    /// The skills whose criteria apply; `None` is all.
    pub criteria: Option<&'a [String]>,
    pub room_for_rules: usize,
    pub guarded: Guarded,
}

pub struct Brief {
    /// The files under review.
    pub files: Vec<ShownFile>,
    /// The files that the `exclude` setting covers.
    pub excluded: Vec<ShownFile>,
    /// Every file that the change touches, whatever the `PATH` arguments.
    pub all_changes: Vec<FileChange>,
    pub guarded: Guarded,
    pub guidance: Guidance,
    pub commit_messages: Vec<String>,
}

impl Brief {
    /// The caller knows how much its calls can hold, so it then applies `shown::fit` to the files.
    pub fn gather(repo: &Repo, request: BriefRequest<'_>) -> Result<Self> {
        let BriefRequest { showing, paths, trusted, tip, criteria, room_for_rules, mut guarded } =
            request;
        let mut files = repo.shown_files(showing, paths)?;
        guarded.follow_renames(&repo.hidden_renames(showing, paths)?);
        let all_changes = if paths.is_everything() {
            files.iter().map(|file| file.change.clone()).collect()
        } else {
            repo.changes(showing.base, showing.tree, &Paths::default())?
        };
        let excluded =
            files.extract_if(.., |file| file.omitted == Some(Omission::Excluded)).collect();
        let names = Vec::from_iter(files.iter().flat_map(|file| file.change.paths()));
        let guidance =
            gathering::load(repo, trusted, showing.tree, &names, criteria, guarded.places())?;
        let guidance = Guidance { room_for_rules, ..guidance };
        let mut commit_messages = match tip {
            Some(tip) => repo.commit_messages(trusted, tip)?,
            None => Vec::new(),
        };
        // A prompt may cut a message, and half a key is no longer known as one.
        for message in &mut commit_messages {
            *message = own_secrets::mask().text(message).into_owned();
        }
        Ok(Self { files, excluded, all_changes, guarded, guidance, commit_messages })
    }

    pub fn with_excluded(&self) -> impl Iterator<Item = &ShownFile> {
        self.files.iter().chain(&self.excluded)
    }

    /// The paths of all the change that the reviewer must not read, whether under review or not.
    pub fn denied_paths(&self) -> Vec<&RepoPath> {
        let is_denied =
            |change: &&FileChange| change.paths().iter().any(|path| self.guarded.covers(path));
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
