//! The bubblewrap that the tests give to the product.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `.ci/run` sets this, so that a change cannot pass with the sandbox's tests skipped.
const REQUIRED: &str = "TESTS_REQUIRE_SANDBOX";

/// The machine's own, or else conda-forge's, which is installed under `target` on first use.
static FOUND: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    which::which("bwrap").or_else(|_| {
        let install = Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/conda-tool");
        let bin = output_of(Command::new(install).args(["bubblewrap", "bubblewrap=0.11.1"]))?;
        Ok(Path::new(bin.trim_end()).join("bwrap"))
    })
});

pub static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| FOUND.clone().unwrap());

/// Whether bubblewrap starts on this machine. If it does not, a test that needs it returns early.
/// No test can fix that: Ubuntu 24.04, for example, forbids it until root loads a profile.
pub fn starts() -> bool {
    static STARTS: LazyLock<bool> = LazyLock::new(|| {
        let trial = ["--unshare-all", "--ro-bind", "/", "/", "true"];
        let Err(why) = FOUND.clone().and_then(|bwrap| output_of(Command::new(bwrap).args(trial)))
        else {
            return true;
        };
        assert!(std::env::var_os(REQUIRED).is_none(), "bubblewrap does not start: {why}");
        // The test harness would swallow `eprintln!`.
        let notice = format!("\nThe tests of the sandbox are skipped: {}\n", why.trim_end());
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
        false
    });
    *STARTS
}

fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
