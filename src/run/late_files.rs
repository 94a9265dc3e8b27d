//! Keeping a change from choosing the program that reads it.
//!
//! `claude` on the PATH may be a shim of asdf, Volta or another version manager. A shim looks at the files in
//! its working directory, and a line such as `nodejs path:tools` in `.tool-versions` makes it start
//! `tools/bin/claude`. codex and copilot are started elsewhere and told to move, but claude has no such flag.
//! So its folder is empty when it starts. No shim reads its input, so once the first byte of the prompt has
//! been taken the real program is running. The files then come back, before it gets the rest.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::error::{Failure, FailureKind, Result};
use crate::sys::interrupt;

/// Fails if the folder lies in the user's checkout. A shim also looks upwards, and those files cannot be moved.
pub fn check_place(folder: &Path, checkout: &Path) -> Result<()> {
    if !folder.starts_with(checkout) || !checkout.join(".git").exists() {
        return Ok(());
    }
    let reason =
        "TMPDIR lies in the checkout, where the change could choose the program that is started";
    Err(Failure::new(FailureKind::Policy, reason).with_hint("set TMPDIR to another directory"))
}

#[derive(Clone)]
pub struct LateFiles {
    folder: PathBuf,
    aside: PathBuf,
}

impl LateFiles {
    /// Moves all but `.git`, which is ours, from `folder` into the new directory `aside`.
    pub fn hold_back(folder: &Path, aside: PathBuf) -> io::Result<Self> {
        fs_err::create_dir(&aside)?;
        move_entries(folder, &aside)?;
        Ok(Self { folder: folder.to_owned(), aside })
    }

    /// Does nothing the second time.
    pub fn bring_back(&self) -> io::Result<()> {
        move_entries(&self.aside, &self.folder)
    }

    /// Sends the prompt. `stdin` is a copy of the program's end of the pipe.
    pub fn send(&self, prompt: &[u8], pipe: &mut PipeWriter, stdin: PipeReader) -> io::Result<()> {
        let (first, rest) = prompt.split_at(prompt.len().min(1));
        pipe.write_all(first)?;
        while interrupt::readable(&[stdin.as_fd()], Some(Duration::ZERO))[0] {
            std::thread::sleep(Duration::from_millis(2));
        }
        drop(stdin);
        self.bring_back()?;
        pipe.write_all(rest)
    }
}

fn move_entries(from: &Path, to: &Path) -> io::Result<()> {
    let entries = fs_err::read_dir(from)?.collect::<io::Result<Vec<_>>>()?;
    for entry in entries.iter().filter(|entry| entry.file_name() != ".git") {
        fs_err::rename(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}
