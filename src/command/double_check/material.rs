//! What the second reviewer is given of the change. It is never split, so it must fit one call.

use std::collections::HashSet;

use super::Session;
use super::setup::Setup;
use crate::config::guidance;
use crate::domain::change::Paths;
use crate::domain::error::{Result, refuse};
use crate::domain::excerpt::{self, Excerpt};
use crate::domain::exclusions::SETTINGS_FILE;
use crate::domain::path::RepoPath;
use crate::domain::prompt::Guidance;
use crate::domain::shown::{self, ShownFile};
use crate::domain::text;
use crate::git::shown::Showing;
use crate::reviewer::Reviewer;

/// Left free in the prompt for the rules, the description and the discussion.
const RESERVED_BYTES: usize = 250_000;

pub struct Material {
    /// Every file of the change.
    pub files: Vec<ShownFile>,
    /// Those in the scope of this review.
    pub excerpts: Vec<Excerpt>,
    pub guidance: Guidance,
    pub commit_messages: Vec<String>,
}

impl Material {
    /// Shows as much as `reviewer` has room for.
    pub fn gather(session: &Session<'_>, setup: &Setup, reviewer: Reviewer) -> Result<Self> {
        let (repo, change) = (&session.workspace.repo, &setup.change);
        let most_bytes = room(session, reviewer);
        let showing = Showing {
            base: &change.merge_base,
            tree: &change.head,
            exclusions: &session.exclusions,
            most_bytes,
        };
        let mut files = repo.shown_files(showing, &Paths::default())?;
        let mut in_scope = Vec::from_iter(0..files.len());
        in_scope.retain(|file| setup.scope.includes(files[*file].path()));
        shown::fit(&mut files, most_bytes, 1, &HashSet::new());
        shown::omit_locks_without_room(&mut files, &in_scope, most_bytes);
        shown::fill_with_deletions(&mut files, &in_scope, most_bytes);

        let paths = Vec::from_iter(files.iter().flat_map(|file| file.change.paths()));
        let names = session.criteria.as_deref();
        Ok(Self {
            guidance: guidance::load(repo, &change.base_tip, &change.head, &paths, names)?,
            excerpts: in_scope.iter().map(|file| Excerpt::whole(&files, *file)).collect(),
            commit_messages: repo.commit_messages(&change.base_tip, &change.head)?,
            files,
        })
    }

    pub fn in_scope(&self) -> impl Iterator<Item = &ShownFile> {
        self.excerpts.iter().map(|excerpt| &self.files[excerpt.file])
    }

    pub fn paths_in_scope(&self) -> Vec<&RepoPath> {
        self.in_scope().flat_map(|file| file.change.paths()).collect()
    }

    /// What the user should know of what the reviewer gets.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.guidance.notes.clone();
        notes.extend(self.guidance.cuts(&self.paths_in_scope()));
        notes.extend(shown::encoding_note(self.in_scope()));
        notes
    }

    /// Refuses a diff that is too large for the reviewer's model.
    pub fn check_size(&self, session: &Session<'_>, reviewer: Reviewer) -> Result<()> {
        let room = room(session, reviewer);
        let size = |file: &&ShownFile| {
            if file.is_too_large() { usize::MAX } else { file.shown_text().len() }
        };
        let Some(largest) = self.in_scope().max_by_key(size) else { return Ok(()) };
        if !largest.is_too_large() && excerpt::bytes(&self.excerpts) <= room {
            return Ok(());
        }
        Err(refuse(
            format!(
                "the diff is over the {} that {reviewer} takes in one call; its largest file is {}",
                text::size(room),
                largest.path()
            ),
            format!(
                "`exclude` what needs no review in the base's {SETTINGS_FILE}, raise `context_tokens` if the model takes more, or split the pull request"
            ),
        ))
    }
}

fn room(session: &Session<'_>, reviewer: Reviewer) -> usize {
    reviewer.profile().room_for_diff(session.window_bytes, RESERVED_BYTES)
}
