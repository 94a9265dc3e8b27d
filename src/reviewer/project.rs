//! The user's checkout, as far as a CLI's own settings depend on it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::error::Result;
use crate::sys::files;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Project {
    /// Where the user's own CLI would run.
    pub root: PathBuf,
    /// Of those with one name, the weakest comes first.
    pub(super) files: Vec<ProjectFile>,
    /// The settings files on disk that the change itself has edited. Only their deny rules count.
    #[serde(default)]
    pub(super) edited: Vec<ProjectFile>,
    /// The main worktree, if `root` is a linked one.
    pub(super) main_root: Option<PathBuf>,
}

/// A settings file that the user's own CLI would load here. One that is not the user's own can take
/// something from a reviewer, and never give it anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ProjectFile {
    /// As a `Profile` lists it.
    pub(super) name: String,
    /// The directory of the checkout from which its relative paths start.
    pub directory: PathBuf,
    pub(super) origin: Origin,
    /// Git does not decide its content.
    pub is_own: bool,
}

/// A file on disk may hold a key, so only its path is passed on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    Base(String),
    Disk(PathBuf),
}

impl ProjectFile {
    pub fn text(&self) -> Result<String> {
        match &self.origin {
            Origin::Base(text) => Ok(text.clone()),
            Origin::Disk(file) => files::read_text(file, "settings file"),
        }
    }

    pub fn path(&self) -> &Path {
        match &self.origin {
            Origin::Base(_) => Path::new(&self.name),
            Origin::Disk(file) => file,
        }
    }
}

impl Project {
    /// A directory in which no settings count.
    pub fn bare(root: &Path) -> Self {
        Self { root: root.to_owned(), ..Self::default() }
    }

    /// The project with no settings files but those that the change has edited, if there are any.
    pub(super) fn as_edited(&self) -> Option<Self> {
        (!self.edited.is_empty())
            .then(|| Self { files: self.edited.clone(), ..Self::bare(&self.root) })
    }

    /// Leaves those files out, for a change that is somebody else's.
    pub fn without_edited(self) -> Self {
        Self { edited: Vec::new(), ..self }
    }

    pub fn has_own_settings(&self) -> bool {
        self.files.iter().any(|file| file.is_own)
    }

    pub(super) fn files_named<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = &'a ProjectFile> {
        self.files.iter().filter(move |file| file.name == name)
    }
}
