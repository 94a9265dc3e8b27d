//! Writes one side of the change to disk. There are two kinds of copy.
//!
//! [`ToolFiles::write_copy`] makes one that a command can build and test, with file modes and
//! links. Masking a command's output would not stop `base64 .env`, so secrets are masked in the
//! files themselves. A secret that the base has too stays as it is, since tests need their
//! fixtures. That exception does not apply to a file that is a secret by its name, such as `.env`.
//!
//! [`ToolFiles::write_head`] and [`ToolFiles::write_base`] are for a CLI that has to read with its
//! own tools. Each file there contains the text that rubber-duck's tools would have read, so all
//! secrets are masked and a link is only described.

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

/// The files in which a copy differs from git.
#[derive(Default)]
pub struct Differences {
    /// The files in which a secret is masked.
    pub masked: Vec<RepoPath>,
    /// The files that are left out: submodules, binary key files, new files that are too large to
    /// search for secrets, and files that a partial clone has not downloaded.
    pub absent: Vec<RepoPath>,
}

/// Writes the files of a copy for commands.
struct Copier<'a> {
    tool_files: &'a mut ToolFiles,
    directory: &'a Path,
    /// The blobs of the base's files, except those of files that are secrets by name. They are
    /// copied without a search for secrets.
    base_blobs: HashSet<Oid>,
    /// The secrets in those blobs, which stay unmasked. They are collected when first needed.
    fixtures: Option<HashSet<Fingerprint>>,
    differences: Differences,
}

impl ToolFiles {
    /// Writes a copy of one side below `directory`, for commands to run in.
    pub(super) fn write_copy(&mut self, side: ChangeSide, directory: &Path) -> Result<Differences> {
        files::create_private_dir(directory)?;
        for (path, content) in self.version_modules(side)? {
            let content = own_secrets::mask().text(&content);
            let file = new_file(&directory.join(path.to_path_buf()), PLAIN);
            unless_name_clash(&path, file.and_then(|mut file| file.write_all(content.as_bytes())))?;
        }
        let base_files = self.files(ChangeSide::Base)?;
        let base_files = base_files.iter().filter(|(path, _)| !self.is_secret_by_name(path));
        let base_blobs = base_files.map(|(_, version)| version.id.clone()).collect();
        let mut listed = self.files(side)?.to_vec();
        listed.retain(|(path, _)| can_be_checked_out(path));
        // Links come last, so that no file is written through one.
        listed.sort_by_key(|(_, version)| version.is_link());
        let differences = Differences::default();
        let mut copier =
            Copier { tool_files: self, directory, base_blobs, fixtures: None, differences };
        for (path, version) in &listed {
            if interrupt::is_requested() {
                return Err(Failure::cancelled());
            }
            copier.copy(path, version).map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
        }
        Ok(copier.differences)
    }

    /// Writes the reviewed files below `directory`, and returns those that are left out because a
    /// partial clone has not downloaded them.
    pub fn write_head(&mut self, directory: &Path) -> Result<Vec<RepoPath>> {
        let (absent, loaded): (Vec<_>, Vec<_>) = self
            .files(ChangeSide::Head)?
            .iter()
            .cloned()
            .partition(|(_, version)| self.is_absent(version));
        self.write_as_text(loaded.iter(), directory)?;
        Ok(absent.into_iter().map(|(path, _)| path).collect())
    }

    /// Writes the base's version of each changed file below `directory`.
    pub fn write_base(&mut self, directory: &Path) -> Result<()> {
        let (head, base) = (self.files(ChangeSide::Head)?, self.files(ChangeSide::Base)?);
        let unchanged = HashSet::<_>::from_iter(head.iter());
        self.write_as_text(base.iter().filter(|file| !unchanged.contains(file)), directory)
    }

    fn write_as_text<'f>(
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
            unless_name_clash(path, written)
                .map_err(|failure| failure.with_hint(files::NO_ROOM_HINT))?;
        }
        Ok(())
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
        let is_available = !version.is_submodule() && !self.tool_files.is_absent(version);
        let is_as_in_base =
            self.base_blobs.contains(&version.id) && !self.tool_files.is_secret_by_name(path);
        if is_available && is_as_in_base && !is_link {
            return match unless_name_clash(path, new_file(&file, mode))? {
                Some(mut file) => self.tool_files.objects.write_blob(&version.id, &mut file),
                None => Ok(()),
            };
        }
        let content = if is_available { self.masked_bytes(path, version)? } else { None };
        match content {
            Some(target) if is_link && files::link_on_way(self.directory, &file).is_none() => {
                let link = |()| symlink(OsStr::from_bytes(&target), &file);
                // If the link cannot be made, for example because its target is empty, the copy
                // just goes without it.
                let _ =
                    std::fs::create_dir_all(file.parent().unwrap_or(self.directory)).and_then(link);
            }
            Some(bytes) if !is_link => {
                unless_name_clash(
                    path,
                    new_file(&file, mode).and_then(|mut file| file.write_all(&bytes)),
                )?;
            }
            _ => self.differences.absent.push(path.clone()),
        }
        Ok(())
    }

    /// The bytes to write for a file that may contain a secret, or `None` to leave the file out.
    fn masked_bytes(&mut self, path: &RepoPath, version: &Version) -> Result<Option<Vec<u8>>> {
        let Object::Bytes(bytes) = self.tool_files.objects.blob(&version.id)? else {
            return Ok(None);
        };
        let is_secret_by_name = self.tool_files.is_secret_by_name(path);
        // The mask cannot tell what is secret in a binary key file.
        if is_secret_by_name && text::decode(&bytes).is_err() {
            return Ok(None);
        }
        let (mask, text) = (own_secrets::mask(), binary::legible_text(&bytes));
        let mut masked = mask.file_with_names(&self.tool_files.names_of(path), &text);
        if !is_secret_by_name && matches!(masked, Cow::Owned(_)) {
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
                        added::in_file(path, &bytes).into_iter().map(|secret| secret.fingerprint),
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

/// Whether a path is safe to write. A crafted tree can contain `..` or `.git`, which git itself
/// would refuse to check out.
fn can_be_checked_out(path: &RepoPath) -> bool {
    let is_odd = |name: &[u8]| matches!(name, b"" | b"..") || name.eq_ignore_ascii_case(b".git");
    !path.bytes().split(|byte| *byte == b'/').any(is_odd)
}

/// Turns the result of creating a file into `None` if another entry is in the file's way. On a disk
/// that ignores case, a tree's file `A` and its directory `a` cannot both exist.
fn unless_name_clash<T>(path: &RepoPath, result: io::Result<T>) -> Result<Option<T>> {
    let clashes = [ErrorKind::AlreadyExists, ErrorKind::NotADirectory, ErrorKind::IsADirectory];
    match result {
        Err(error) if clashes.contains(&error.kind()) => Ok(None),
        result => result.map(Some).with_context(|| format!("cannot copy {path} for the reviewer")),
    }
}
