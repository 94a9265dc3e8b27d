//! What our tools would serve, as plain files, for a CLI that has to read with its own tools.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::Path;

use super::served::{ChangeSide, Served};
use crate::domain::change::Version;
use crate::domain::error::{Context, Result};
use crate::domain::path::RepoPath;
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
        for (path, version) in listed {
            // A crafted tree can hold `..` or `.git`, which git itself would refuse to check out.
            let is_odd =
                |name: &[u8]| matches!(name, b"" | b"..") || name.eq_ignore_ascii_case(b".git");
            if path.bytes().split(|byte| *byte == b'/').any(is_odd) {
                continue;
            }
            let file = directory.join(path.to_path_buf());
            let text = self.masked(path, version).unwrap_or_else(|why| format!("[{why}]"));
            let written = std::fs::create_dir_all(file.parent().unwrap_or(directory))
                .and_then(|()| std::fs::write(&file, text));
            // Where the disk ignores case, `A` may be a file and `a` a directory. Only one can be there.
            let clashes =
                [ErrorKind::AlreadyExists, ErrorKind::NotADirectory, ErrorKind::IsADirectory];
            if !written.as_ref().is_err_and(|error| clashes.contains(&error.kind())) {
                written
                    .with_context(|| format!("cannot copy {path} for the reviewer"))
                    .map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
            }
        }
        Ok(())
    }
}
