//! The user's checkout, as far as a CLI's own settings depend on it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Reviewer;
use crate::domain::change::Oid;
use crate::domain::error::Result;
use crate::domain::path::RepoPath;
use crate::domain::text;
use crate::git::Repo;
use crate::sys::files;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Project {
    /// Where the user's own CLI would run.
    pub root: PathBuf,
    /// The text of each settings file that others may have written: the base revision's. Such a file
    /// can take something from a reviewer, and never give it anything.
    shared: BTreeMap<String, String>,
    /// The settings files on disk that are the user's own, since git does not decide their content.
    own: Vec<String>,
}

impl Project {
    /// A directory in which no settings count.
    pub fn bare(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// The current directory's repository as of its HEAD, or else that directory.
    pub fn here() -> Result<Self> {
        let Some(repo) = Repo::find(Path::new("."))? else {
            return Ok(Self::bare(&std::env::current_dir()?));
        };
        let head = repo.commit("HEAD")?.map_or_else(|| repo.empty_tree(), Ok)?;
        Self::at(&repo, &head)?.in_checkout(&repo, None)
    }

    /// With the settings files of `base`.
    pub fn at(repo: &Repo, base: &Oid) -> Result<Self> {
        let mut project = Self::bare(&repo.root);
        let names = Vec::from_iter(settings_files().map(RepoPath::from));
        for (name, content) in names.iter().zip(repo.files_through_links(base, &names)?) {
            let text = content.and_then(|bytes| text::decode(&bytes).ok());
            project.shared.extend(text.map(|text| (name.to_string(), text)));
        }
        Ok(project)
    }

    /// Also with the untracked settings files of the checkout. One that is in the `reviewed` tree,
    /// as with `--worktree`, belongs to the change, and so counts as shared.
    pub fn in_checkout(mut self, checkout: &Repo, reviewed: Option<&Oid>) -> Result<Self> {
        self.root.clone_from(&checkout.root);
        for name in settings_files() {
            let Ok(file) = self.root.join(name).canonicalize() else { continue };
            let mut places = vec![RepoPath::from(name)];
            places.extend(file.strip_prefix(&self.root).ok().and_then(RepoPath::inside));
            if checkout.tracks_any(&places)? {
                continue;
            }
            match reviewed {
                Some(tree) if !checkout.files(tree, &places)?.is_empty() => {
                    let text = files::read_text(&file, "settings file")?;
                    self.shared.entry(name.to_owned()).or_insert(text);
                }
                _ => self.own.push(name.to_owned()),
            }
        }
        Ok(self)
    }

    pub fn has_own_settings(&self) -> bool {
        !self.own.is_empty()
    }

    pub(super) fn shared_text(&self, name: &str) -> Option<&str> {
        self.shared.get(name).map(String::as_str)
    }

    pub(super) fn own_file(&self, name: &str) -> Option<PathBuf> {
        self.own.iter().any(|own| own == name).then(|| self.root.join(name))
    }
}

fn settings_files() -> impl Iterator<Item = &'static str> {
    Reviewer::all().flat_map(|reviewer| reviewer.profile().project_settings).copied()
}
