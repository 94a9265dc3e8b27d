//! One side of the change as files that a command can build and test, with their modes and links.
//!
//! A mask on a command's output does not stop `base64`, so secrets are masked in the files themselves. One
//! that the base has too stays as it is, since tests need their fixtures. That exception does not hold for a
//! file that is a secret by its name, such as `.env`.
//!
//! What our tools would serve, as plain files, for a CLI that has to read with its own tools.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::Path;

use super::tool_files::{ChangeSide, ToolFiles};
use crate::base::error::{Context, Failure, Result};
use crate::base::path::RepoPath;
use crate::base::secrets::{Fingerprint, added, names};
use crate::base::{binary, text};
use crate::change::{Oid, Version};
use crate::git::objects::Object;
use crate::sys::{files, interrupt, own_secrets};

const PLAIN: u32 = 0o644;
const EXECUTABLE: u32 = 0o755;

/// Where the copy is not what git holds.
#[derive(Default)]
pub struct Differences {
    pub masked: Vec<RepoPath>,
    /// Submodules, binary keys, new files that are too large to search for secrets, and what a partial clone
    /// has not downloaded.
    pub absent: Vec<RepoPath>,
}

struct Copier<'a> {
    tool_files: &'a mut ToolFiles,
    directory: &'a Path,
    /// The blobs of the base's files that are no secrets by name.
    of_base: HashSet<Oid>,
    /// The secrets in those, once a file has needed them.
    fixtures: Option<HashSet<Fingerprint>>,
    differences: Differences,
}

impl ToolFiles {
    pub(super) fn write_copy(&mut self, side: ChangeSide, directory: &Path) -> Result<Differences> {
        files::create_private_dir(directory)?;
        for (path, content) in self.version_modules(side)? {
            let content = own_secrets::mask().text(&content);
            let file = new_file(&directory.join(path.to_path_buf()), PLAIN);
            created(&path, file.and_then(|mut file| file.write_all(content.as_bytes())))?;
        }
        let of_base = self.files(ChangeSide::Base)?;
        let of_base = of_base.iter().filter(|(path, _)| !self.is_secret_by_name(path));
        let of_base = of_base.map(|(_, version)| version.id.clone()).collect();
        let mut listed = self.files(side)?.to_vec();
        listed.retain(|(path, _)| can_be_checked_out(path));
        // Links come last, so that no file is written through one.
        listed.sort_by_key(|(_, version)| version.is_link());
        let differences = Differences::default();
        let mut copier =
            Copier { tool_files: self, directory, of_base, fixtures: None, differences };
        for (path, version) in &listed {
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
            copier.copy(path, version).map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
        }
        Ok(copier.differences)
    }

    fn is_secret_by_name(&self, path: &RepoPath) -> bool {
        self.names_of(path).iter().any(names::is_secret)
    }
}

impl Copier<'_> {
    fn copy(&mut self, path: &RepoPath, version: &Version) -> Result<()> {
        let file = self.directory.join(path.to_path_buf());
        let is_link = version.is_link();
        let mode = if version.mode.ends_with("755") { EXECUTABLE } else { PLAIN };
        let is_there = !version.is_submodule() && !self.tool_files.is_absent(version);
        let is_as_in_base =
            self.of_base.contains(&version.id) && !self.tool_files.is_secret_by_name(path);
        if is_there && is_as_in_base && !is_link {
            return match created(path, new_file(&file, mode))? {
                Some(mut file) => self.tool_files.objects.write_blob(&version.id, &mut file),
                None => Ok(()),
            };
        }
        let content = if is_there { self.content(path, version)? } else { None };
        match content {
            Some(target) if is_link && files::link_on_way(self.directory, &file).is_none() => {
                let link = |()| symlink(OsStr::from_bytes(&target), &file);
                // A target that no link can have, such as an empty one, costs only that link.
                let _ =
                    std::fs::create_dir_all(file.parent().unwrap_or(self.directory)).and_then(link);
            }
            Some(bytes) if !is_link => {
                created(path, new_file(&file, mode).and_then(|mut file| file.write_all(&bytes)))?;
            }
            _ => self.differences.absent.push(path.clone()),
        }
        Ok(())
    }

    /// What the copy gets of a file that may hold a secret.
    fn content(&mut self, path: &RepoPath, version: &Version) -> Result<Option<Vec<u8>>> {
        let Object::Bytes(bytes) = self.tool_files.objects.blob(&version.id)? else {
            return Ok(None);
        };
        let is_named = self.tool_files.is_secret_by_name(path);
        // The mask cannot tell what is secret in a key that is no text.
        if is_named && text::decode(&bytes).is_err() {
            return Ok(None);
        }
        let (mask, text) = (own_secrets::mask(), binary::legible_text(&bytes));
        let mut masked = mask.file_with_names(&self.tool_files.names_of(path), &text);
        if !is_named && matches!(masked, Cow::Owned(_)) {
            masked = mask.text_except(&text, self.fixtures()?);
        }
        let Cow::Owned(masked) = masked else { return Ok(Some(bytes)) };
        self.differences.masked.push(path.clone());
        Ok(Some(masked.into_bytes()))
    }

    fn fixtures(&mut self) -> Result<&HashSet<Fingerprint>> {
        if self.fixtures.is_none() {
            let mut found = HashSet::new();
            for (path, version) in self.tool_files.files(ChangeSide::Base)?.iter() {
                if !self.tool_files.is_secret_by_name(path)
                    && !version.is_submodule()
                    && !self.tool_files.is_absent(version)
                    && let Object::Bytes(bytes) = self.tool_files.objects.blob(&version.id)?
                {
                    found.extend(own_secrets::mask().known_in(&bytes));
                    found.extend(
                        added::in_file(path, &bytes).into_iter().map(|own| own.fingerprint),
                    );
                }
            }
            self.fixtures = Some(found);
        }
        Ok(self.fixtures.get_or_insert_default())
    }
}

fn new_file(file: &Path, mode: u32) -> io::Result<File> {
    std::fs::create_dir_all(file.parent().unwrap_or(file))?;
    OpenOptions::new().write(true).create_new(true).mode(mode).open(file)
}

/// A crafted tree can hold `..` or `.git`, which git itself would refuse to check out.
pub(super) fn can_be_checked_out(path: &RepoPath) -> bool {
    let is_odd = |name: &[u8]| matches!(name, b"" | b"..") || name.eq_ignore_ascii_case(b".git");
    !path.bytes().split(|byte| *byte == b'/').any(is_odd)
}

/// `None` if another entry is in the file's way. Where the disk ignores case, `A` may be a file and `a` a
/// directory, and only one of them can be there.
pub(super) fn created<T>(path: &RepoPath, result: io::Result<T>) -> Result<Option<T>> {
    let clashes = [ErrorKind::AlreadyExists, ErrorKind::NotADirectory, ErrorKind::IsADirectory];
    match result {
        Err(error) if clashes.contains(&error.kind()) => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot copy {path} for the reviewer")),
    }
}

impl ToolFiles {
    /// Writes the reviewed tree below `directory`, and gives the files that a partial clone lacks.
    pub fn write_head(&mut self, directory: &Path) -> Result<Vec<RepoPath>> {
        let (absent, loaded): (Vec<_>, Vec<_>) = self
            .files(ChangeSide::Head)?
            .iter()
            .cloned()
            .partition(|(_, version)| self.is_absent(version));
        self.write(loaded.iter(), directory)?;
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
