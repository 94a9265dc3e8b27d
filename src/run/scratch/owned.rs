//! The scratch directory of a running `review`.

use std::fs::File;

use super::Scratch;
use super::purge::purge;
use crate::base::error::Result;
use crate::sys::process;

/// Removing a snapshot of more files than this would be felt, so it happens in the background.
const QUICKLY_REMOVED: usize = 500;

/// A new directory that this process owns. Its snapshot is removed when it is dropped.
pub struct OwnedScratch {
    pub scratch: Scratch,
    lock: Option<File>,
}

impl OwnedScratch {
    pub fn create() -> Result<Self> {
        purge();
        let scratch = Scratch::at(&fs_err::canonicalize(Scratch::mint()?.path())?);
        Ok(Self { lock: Some(scratch.own()?), scratch })
    }

    fn clean_up_in_background(&self) -> Result<()> {
        process::detached_self(&["sweep".as_ref(), self.scratch.path().as_os_str()])?.spawn()?;
        Ok(())
    }
}

impl Drop for OwnedScratch {
    fn drop(&mut self) {
        let mut entries = walkdir::WalkDir::new(self.scratch.repo()).into_iter();
        let is_large = entries.nth(QUICKLY_REMOVED).is_some();
        drop(self.lock.take());
        if !is_large || self.clean_up_in_background().is_err() {
            // Whatever stays is met again by the next command's purge.
            self.scratch.clean_up();
        }
    }
}
