//! The launcher, called as its users call it.

use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::Pid;
use serde_json::Value;

use super::{Run, World, sample};
use crate::model::Cli;

/// What `--background` prints.
pub struct Background {
    pub capture: String,
    pub pid: Pid,
}

impl World {
    /// `rubber-duck <cli> <prompt file> <flags>`, with the prompt in a minted directory.
    pub fn launch_with_prompt(&self, cli: Cli, prompt: &str, flags: &[&str]) -> Command {
        let prepared = self.duck(&["prepare", "sample"]).run().expect_code(0);
        let prompt_file = self.write(prepared.stdout.trim_end(), prompt);
        let mut command = self.duck(&[cli.name()]);
        command.arg(prompt_file).args(flags);
        command
    }

    pub fn launch(&self, cli: Cli, flags: &[&str]) -> Command {
        self.launch_with_prompt(cli, sample::PROMPT, flags)
    }

    /// The report of a launch that must succeed.
    #[track_caller]
    pub fn report(&self, cli: Cli, flags: &[&str]) -> Value {
        self.launch(cli, flags).run().expect_code(0).json()
    }

    #[track_caller]
    pub fn launch_in_background(&self, cli: Cli) -> Background {
        let started = self.launch(cli, &["--background"]).run().expect_code(0);
        let field = |label| started.stdout.lines().find_map(|line| line.strip_prefix(label));
        Background {
            capture: field("output-file: ").expect("the capture's path").to_owned(),
            pid: Pid::from_raw(field("pid: ").expect("the monitor's pid").parse().unwrap()),
        }
    }

    pub fn wait_for(&self, cli: Cli, review: &Background) -> Command {
        self.duck(&[cli.name(), "--extract", "--wait", &review.capture])
    }

    /// Puts a bubblewrap on PATH that refuses to start, as on a host without user namespaces.
    pub fn break_codex_sandbox(&self) {
        let body = "case $1 in\n\
                    --help) echo '--argv0 --perms --as-pid-1 --ro-bind-fd' ;;\n\
                    *) echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1 ;;\n\
                    esac";
        self.write_script("bin/bwrap", body);
    }

    /// The files under the temp dir, where captures and records are kept, that hold `text`.
    pub fn scratch_files_holding(&self, text: &str) -> Vec<PathBuf> {
        let holds_text = |path: &Path| {
            let content = std::fs::read(path).unwrap_or_default();
            memchr::memmem::find(&content, text.as_bytes()).is_some()
        };
        let entries = walkdir::WalkDir::new(&self.tmp).into_iter().flatten();
        entries.map(walkdir::DirEntry::into_path).filter(|path| holds_text(path)).collect()
    }
}

/// The strings of a list in a report; none if the key is absent.
pub fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|name| name.as_str().expect("a string")).collect()
}
