//! Noticing that tracked files changed while a review ran in the user's work tree.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Repo, fields};
use crate::base::error::Result;
use crate::base::path::RepoPath;

/// Inode and change time. No program can set the latter, so an edit that was undone shows too.
type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    let metadata = path.symlink_metadata().ok().filter(|metadata| !metadata.is_dir())?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

pub struct Watch {
    repo: Repo,
    index: Stamp,
    listing: Vec<u8>,
    stamps: Vec<Stamp>,
}

impl Watch {
    pub fn start(repo: Repo) -> Result<Self> {
        let index = stamp(&repo.index);
        let listing = list(&repo)?;
        let stamps = entries(&listing).map(|(name, _)| stamp_in(&repo, name)).collect();
        Ok(Self { repo, index, listing, stamps })
    }

    /// The files that differ now, on disk or in the index.
    pub fn changed(&self) -> Result<Vec<RepoPath>> {
        let mut changed: BTreeSet<RepoPath> = entries(&self.listing)
            .zip(&self.stamps)
            .filter(|((name, _), before)| stamp_in(&self.repo, name) != **before)
            .map(|((name, _), _)| RepoPath::from_bytes(name))
            .collect();
        if stamp(&self.repo.index) != self.index {
            let listing = list(&self.repo)?;
            let [before, after] = [&self.listing, &listing]
                .map(|listing| entries(listing).collect::<BTreeMap<_, _>>());
            let differing = before
                .keys()
                .chain(after.keys())
                .filter(|name| before.get(*name) != after.get(*name));
            changed.extend(differing.map(|name| RepoPath::from_bytes(name)));
        }
        Ok(changed.into_iter().collect())
    }
}

fn stamp_in(repo: &Repo, name: &[u8]) -> Stamp {
    stamp(&repo.root.join(OsStr::from_bytes(name)))
}

fn list(repo: &Repo) -> Result<Vec<u8>> {
    repo.git(&["ls-files", "-z", "--stage"]).bytes()
}

/// Each entry's name, and its mode and id.
fn entries(listing: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    fields(listing).filter_map(|entry| {
        memchr::memchr(b'\t', entry).map(|tab| (&entry[tab + 1..], &entry[..tab]))
    })
}
