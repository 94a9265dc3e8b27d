//! What our tools would serve, as plain files, for a CLI that has to read with its own tools.

use std::collections::HashSet;
use std::path::Path;

use super::copy::{can_be_checked_out, created};
use super::served::{ChangeSide, Served};
use crate::base::error::Result;
use crate::base::path::RepoPath;
use crate::change::Version;
use crate::sys::files;

impl Served {
    /// Writes the reviewed tree below `directory`, and gives the files that a partial clone lacks.
    pub fn write_head(&mut self, directory: &Path) -> Result<Vec<RepoPath>> {
        let (absent, present): (Vec<_>, Vec<_>) = self
            .files(ChangeSide::Head)?
            .iter()
            .cloned()
            .partition(|(_, version)| self.is_absent(version));
        self.write(present.iter(), directory)?;
        Ok(absent.into_iter().map(|(path, _)| path).collect())
    }

    /// Writes the base's version of each changed file below `directory`.
    pub fn write_base(&mut self, directory: &Path) -> Result<()> {
        let (head, base) = (self.files(ChangeSide::Head)?, self.files(ChangeSide::Base)?);
        let unchanged = HashSet::<_>::from_iter(head.iter());
        self.write(base.iter().filter(|file| !unchanged.contains(file)), directory)
    }

    fn write<'f>(
        &mut self,
        listed: impl Iterator<Item = &'f (RepoPath, Version)>,
        directory: &Path,
    ) -> Result<()> {
        files::create_private_dir(directory)?;
        for (path, version) in listed.filter(|(path, _)| can_be_checked_out(path)) {
            let file = directory.join(path.to_path_buf());
            let text = self.masked(path, Some(version)).unwrap_or_else(|why| format!("[{why}]"));
            let written = std::fs::create_dir_all(file.parent().unwrap_or(directory))
                .and_then(|()| std::fs::write(&file, text));
            created(path, written).map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
        }
        Ok(())
    }
}
