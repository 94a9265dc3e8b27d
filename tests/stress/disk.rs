//! A disk that really fills up, where this process may mount one.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::Ran;

const PAGE_BYTES: u64 = 4096;
const IN_NAMESPACE: &str = "STRESS_IN_MOUNT_NAMESPACE";
const MOUNT: [&str; 5] = ["-t", "tmpfs", "-o", "size=2m", "stress"];

#[derive(Clone, Copy, PartialEq)]
pub enum Filling {
    Tmpfs,
    SizeLimit,
}

impl Filling {
    /// Starts this program again in a private mount namespace, if it can have one.
    pub fn best() -> Self {
        if std::env::var_os(IN_NAMESPACE).is_some() {
            return Self::Tmpfs;
        }
        let can_mount = |flags: &&[&str]| {
            let directory = tempfile::tempdir().unwrap();
            let mut probe = Command::new("unshare");
            probe.args(*flags).arg("mount").args(MOUNT).arg(directory.path());
            probe.output().is_ok_and(|output| output.status.success())
        };
        let ways: [&[&str]; 2] = [&["--mount"], &["--mount", "--map-root-user"]];
        let Some(flags) = ways.into_iter().find(can_mount) else { return Self::SizeLimit };
        let mut again = Command::new("unshare");
        again.args(flags).args(std::env::args_os()).env(IN_NAMESPACE, "1");
        panic!("cannot run unshare: {}", again.exec())
    }
}

impl std::fmt::Display for Filling {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Tmpfs => "a small tmpfs in a private mount namespace",
            Self::SizeLimit => "RLIMIT_FSIZE",
        })
    }
}

pub struct SmallDisk(PathBuf);

impl SmallDisk {
    pub fn mount(directory: &Path) -> Self {
        std::fs::create_dir_all(directory).unwrap();
        Ran::of(Command::new("mount").args(MOUNT).arg(directory)).exits(0);
        Self(directory.to_owned())
    }

    pub fn fill(&self, free_pages: u64) {
        let mut ballast = std::fs::File::create(self.0.join("ballast")).unwrap();
        while ballast.write_all(&[0; 1 << 16]).is_ok() {}
        let size = ballast.metadata().unwrap().len();
        ballast.set_len(size.saturating_sub(free_pages * PAGE_BYTES)).unwrap();
    }

    pub fn make_room(&self) {
        // The review may have ended before the disk was filled.
        let _ = std::fs::remove_file(self.0.join("ballast"));
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
