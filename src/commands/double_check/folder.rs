//! The output folder `.procedure-output/double-check`, which shows what a double-check did.
//!
//! Each stage has a directory there, such as `01-setup/`, with its files and a summary named
//! `handoff.md`. The next double-check clears those directories, while the files in `reports/`
//! stay.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::base::error::{Context, Failure, Result, refuse};
use crate::github::address::RepoName;
use crate::sys::{files, own_secrets};

const HANDOFF: &str = "handoff.md";
const PRIOR_REVIEW: &str = "prior-review.md";
/// The limit both on double-checks that share the folder at one time, and on the reports of one day
/// for one pull request.
const MOST_NUMBERED: u32 = 1000;

/// A stage of a double-check. The marker of a failure gives its number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Setup = 1,
    Review,
    Fix,
    Post,
}

impl Stage {
    const ALL: [Self; 4] = [Self::Setup, Self::Review, Self::Fix, Self::Post];

    pub fn name(self) -> &'static str {
        match self {
            Self::Setup => "01-setup",
            Self::Review => "02-review",
            Self::Fix => "03-fix",
            Self::Post => "04-post",
        }
    }
}

/// The part of the output folder that one double-check has locked for itself.
pub struct OutputFolder {
    reports: PathBuf,
    /// Where the stages write: the folder itself, or `run-N` in it if another double-check has
    /// locked the folder.
    directory: PathBuf,
    _lock: File,
}

impl OutputFolder {
    /// Creates the folder in `parent`, locks the first free directory, and clears what an earlier
    /// double-check left there.
    pub fn acquire(parent: &Path) -> Result<Self> {
        let root = plain_directory(parent, ".procedure-output")
            .and_then(|outer| plain_directory(&outer, "double-check"))?;
        files::replace(&root.join(".gitignore"), b"*\n")?;
        for number in 1..=MOST_NUMBERED {
            let directory = match number {
                1 => root.clone(),
                _ => plain_directory(&root, &format!("run-{number}"))?,
            };
            let lock = File::open(&directory)?;
            if lock.try_lock().is_ok() {
                let folder =
                    Self { reports: plain_directory(&root, "reports")?, directory, _lock: lock };
                folder.clear(&Stage::ALL.map(Stage::name))?;
                folder.clear(&[PRIOR_REVIEW, "first-cycle", "rework"])?;
                return Ok(folder);
            }
        }
        Err(Failure::system(format!("cannot lock a directory in {}", root.display())))
    }

    fn clear(&self, names: &[&str]) -> Result<()> {
        for path in names.iter().map(|name| self.directory.join(name)) {
            if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                files::remove_tree(&path)?;
            } else {
                files::optional(fs_err::remove_file(path))?;
            }
        }
        Ok(())
    }

    pub fn path(&self, stage: Stage) -> PathBuf {
        self.directory.join(stage.name())
    }

    pub fn write(&self, stage: Stage, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = plain_directory(&self.directory, stage.name())?.join(name);
        write_masked(path, content.as_ref())
    }

    /// Writes the stage's `handoff.md`.
    pub fn hand_off(&self, stage: Stage, content: &str) -> Result<()> {
        self.write(stage, HANDOFF, format!("# {}\n\n{content}", stage.name())).map(drop)
    }

    /// Makes way for the second cycle. The first cycle's review becomes `prior-review.md`, and its
    /// other files move to `first-cycle/`.
    pub fn restart(&self) -> Result<()> {
        let review = self.path(Stage::Review).join(HANDOFF);
        files::optional(fs_err::rename(review, self.directory.join(PRIOR_REVIEW)))?;
        self.set_aside("first-cycle")
    }

    /// Moves the directories of all stages into the subdirectory `name`.
    pub fn set_aside(&self, name: &str) -> Result<()> {
        let aside = plain_directory(&self.directory, name)?;
        for stage in Stage::ALL {
            files::optional(fs_err::rename(self.path(stage), aside.join(stage.name())))?;
        }
        Ok(())
    }

    pub fn write_report(&self, repo: &RepoName, number: u64, content: &str) -> Result<PathBuf> {
        self.keep(repo, number, "md", content.as_bytes())
    }

    /// Keeps a fix that was paid for but not pushed, which the next double-check would clear.
    pub fn keep_patch(&self, repo: &RepoName, number: u64, patch: &[u8]) -> Result<PathBuf> {
        self.keep(repo, number, "patch", patch)
    }

    /// Writes a file in `reports/` under a new name, so that no earlier one is replaced.
    fn keep(
        &self,
        repo: &RepoName,
        number: u64,
        extension: &str,
        content: &[u8],
    ) -> Result<PathBuf> {
        let today = jiff::Timestamp::now().strftime("%Y-%m-%d");
        let stem = format!("{today}-review-{}-{}-pr{number}", repo.owner, repo.name);
        for count in 1..=MOST_NUMBERED {
            let suffix = if count == 1 { String::new() } else { format!("-{count}") };
            let path = self.reports.join(format!("{stem}{suffix}.{extension}"));
            match fs_err::File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => {
                    created?;
                    return write_masked(path, content);
                }
            }
        }
        Err(Failure::system(format!(
            "{} holds {MOST_NUMBERED} reports named {stem}",
            self.reports.display()
        )))
    }
}

/// Writes the file with secrets masked, since a model reads some of these files and CI may keep all
/// of them.
fn write_masked(path: PathBuf, content: &[u8]) -> Result<PathBuf> {
    files::replace(&path, &own_secrets::mask().bytes(content)).map(|()| path)
}

/// Creates the directory, and refuses a symlink in its place. The working directory may be a
/// checkout of the pull request, which could put a symlink here.
fn plain_directory(parent: &Path, name: &str) -> Result<PathBuf> {
    let path = parent.join(name);
    let hint = "run double-check in a directory where it can create .procedure-output";
    match fs_err::create_dir(&path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => {
            Err(refuse(error.to_string(), hint))
        }
        _ if path.symlink_metadata().context("cannot inspect the output folder")?.is_dir() => {
            Ok(path)
        }
        _ => Err(refuse(format!("{} is not a plain directory", path.display()), hint)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_runs_at_once_get_a_directory_each() {
        let parent = tempfile::tempdir().unwrap();
        let first = OutputFolder::acquire(parent.path()).unwrap();
        let file = first.write(Stage::Setup, "a", "first").unwrap();
        let second = OutputFolder::acquire(parent.path()).unwrap();
        second.write(Stage::Setup, "a", "second").unwrap();
        assert_eq!(std::fs::read(file).unwrap(), b"first");

        let repo = RepoName::parse("a/b").unwrap();
        let reports = [&first, &second].map(|run| run.write_report(&repo, 7, "report").unwrap());
        assert_ne!(reports[0], reports[1]);
        assert_eq!(reports[0].parent(), reports[1].parent());
    }

    #[test]
    fn a_symlink_in_its_place_is_refused() {
        let [parent, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(&elsewhere, parent.path().join(".procedure-output")).unwrap();
        let error = OutputFolder::acquire(parent.path()).err().unwrap();
        assert!(error.to_string().contains("is not a plain directory"));
        assert_eq!(std::fs::read_dir(&elsewhere).unwrap().count(), 0);
    }
}
