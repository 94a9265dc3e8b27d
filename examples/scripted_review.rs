//! A whole review with no account: the real codex, a scripted model and a sample repository.
//!
//!     cargo run --example scripted_review
//!
//! It installs the pinned codex under target/ if need be, which takes npm.

#[path = "../tests/real_cli/model/mod.rs"]
pub mod model;
#[path = "../tests/real_cli/harness/sample.rs"]
pub mod sample;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use model::{CODEX_KEY_VARIABLE, Model, Request, Step};
use serde_json::Value;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const GUARD: &str = "return total(values) / len(values) if values else None";
const CONVERGED: i32 = 0;
const FINDINGS_OPEN: i32 = 3;

fn main() -> Result<()> {
    let programs = [install_codex()?, build_rubber_duck()?];
    let model = Model::start();
    model.decide_with(scripted_reviewer);
    let directory = tempfile::tempdir()?;
    let shell = Shell::in_new_repository(directory.path(), &programs, &model)?;

    println!("codex and rubber-duck are real. The model is scripted: it runs on this machine,");
    println!("knows one defect, and shows the workflow, not the quality of a review.");

    println!("\nA staged change adds mean(), which fails on an empty list.");
    shell.stage(sample::AFTER)?;
    shell.review(FINDINGS_OPEN)?;

    println!("\nThe fix is staged.");
    shell.stage(&sample::AFTER.replace(sample::ADDED_LINE, GUARD))?;
    shell.review(CONVERGED)
}

/// Reads the files that the prompt lists, and objects unless the diff has the guard.
fn scripted_reviewer(request: &Request) -> Step {
    let listed =
        request.prompt.lines().filter_map(|line| line.strip_prefix("- `")?.split_once('`'));
    match listed.map(|(path, _)| path).nth(request.turn) {
        Some(path) => Step::read(path),
        None if request.diff().contains(GUARD) => Step::clean_verdict(),
        None => sample::finding(),
    }
}

/// Returns the directory that holds the program.
fn install_codex() -> Result<PathBuf> {
    let project = Path::new(PROJECT);
    let status = Command::new(project.join(".ci/real-cli")).arg("--install-codex").status()?;
    ensure!(status.success(), "codex could not be installed");
    Ok(project.join("target/real-cli/current/node_modules/.bin"))
}

/// Returns the directory that holds the program, which cargo does not build for an example.
fn build_rubber_duck() -> Result<PathBuf> {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--bin", "rubber-duck", "--message-format=json"])
        .current_dir(PROJECT)
        .stderr(Stdio::inherit())
        .output()?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let directory =
        |message: Value| Some(Path::new(message["executable"].as_str()?).parent()?.into());
    messages.flatten().find_map(directory).context("rubber-duck could not be built")
}

/// Runs commands in the sample repository, away from the user's own settings and logins.
struct Shell {
    repo: PathBuf,
    environment: Vec<(&'static str, OsString)>,
}

impl Shell {
    fn in_new_repository(root: &Path, programs: &[PathBuf], model: &Model) -> Result<Self> {
        let [repo, home, tmp] = ["repo", "home", "tmp"].map(|name| root.join(name));
        for directory in [&repo, &home.join(".codex"), &tmp] {
            fs::create_dir_all(directory)?;
        }
        fs::write(home.join(".codex/config.toml"), model.codex_config(""))?;
        fs::write(home.join(".gitconfig"), "[user]\nname = Sample\nemail = sample@example.com\n")?;
        let users_path = std::env::var_os("PATH").unwrap_or_default();
        let path = programs.iter().cloned().chain(std::env::split_paths(&users_path));
        let environment = vec![
            ("PATH", std::env::join_paths(path)?),
            ("HOME", home.into()),
            ("TMPDIR", tmp.into()),
            ("TERM", std::env::var_os("TERM").unwrap_or_default()),
            (CODEX_KEY_VARIABLE, "dummy-key".into()),
        ];

        let shell = Self { repo, environment };
        shell.run("git", &["init", "--quiet", "--initial-branch=main"], 0)?;
        shell.stage(sample::BEFORE)?;
        shell.run("git", &["commit", "--quiet", "--message", "Add total"], 0)?;
        Ok(shell)
    }

    fn stage(&self, content: &str) -> Result<()> {
        fs::write(self.repo.join(sample::FILE), content)?;
        self.run("git", &["add", sample::FILE], 0)
    }

    fn review(&self, expected: i32) -> Result<()> {
        println!("\n$ rubber-duck review --reviewer codex");
        self.run("rubber-duck", &["review", "--reviewer", "codex"], expected)
    }

    fn run(&self, program: &str, arguments: &[&str], expected: i32) -> Result<()> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.repo).env_clear().envs(self.environment.clone());
        let status = command.status().with_context(|| format!("cannot run {program}"))?;
        ensure!(status.code() == Some(expected), "{program} ended with {status}, not {expected}");
        Ok(())
    }
}
