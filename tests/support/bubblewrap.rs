//! The bubblewrap that the tests give to the product.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::Ran;

/// The machine's own, or else conda-forge's, which is installed under `target` on first use.
pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    which::which("bwrap").unwrap_or_else(|_| {
        let mut install =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/conda-tool"));
        let bin = Ran::of(install.args(["bubblewrap", "bubblewrap=0.11.1"])).exits(0).stdout;
        Path::new(bin.trim_end()).join("bwrap")
    })
});
