//! A whole review with no account: a sample repository, and a scripted model behind an API.
//!
//!     cargo run --example scripted_review

#[path = "../tests/fake_reviewer/answers.rs"]
mod answers;
#[path = "../tests/support/cargo.rs"]
mod cargo;
#[path = "../tests/real_cli/model/mod.rs"]
pub mod model;
#[path = "../tests/real_cli/harness/sample.rs"]
pub mod sample;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use model::{Model, Request, Step};
use serde_json::Value;

const GUARD: &str = "return total(values) / len(values) if values else None";
const SUCCESS: i32 = 0;
const COMMIT_REFUSED: i32 = 1;
const FINDINGS_OPEN: i32 = 3;

fn main() -> Result<()> {
    let programs = build_rubber_duck()?;
    let model = Model::start();
    model.decide_with(scripted_reviewer);
    let directory = tempfile::tempdir()?;
    let shell = Shell::in_new_repository(directory.path(), programs, &model)?;

    println!("rubber-duck is real. The model is scripted: it runs on this machine, knows one");
    println!("defect, and shows the workflow, not the quality of a review.\n");
    shell.show("rubber-duck install hook", SUCCESS)?;

    println!("\nA staged change adds mean(), which fails on an empty list.\n");
    shell.stage(sample::AFTER)?;
    shell.show("rubber-duck review --reviewer demo", FINDINGS_OPEN)?;
    shell.show("git commit -m mean", COMMIT_REFUSED)?;

    println!("\nThe fix is staged.\n");
    shell.stage(&sample::AFTER.replace(sample::ADDED_LINE, GUARD))?;
    shell.show("rubber-duck review --reviewer demo", SUCCESS)?;
    shell.show("git commit -m mean", SUCCESS)
}

/// Reads the files that the prompt lists, and objects unless the diff has the guard.
fn scripted_reviewer(request: &Request) -> Step {
    let listed =
        request.prompt.lines().filter_map(|line| line.strip_prefix("- `")?.split_once("` ("));
    match listed.map(|(path, _)| path).nth(request.turn) {
        Some(path) => Step::read(path),
        None if request.diff().contains(GUARD) => Step::clean_verdict(),
        None => sample::finding(),
    }
}

/// Returns the directory that holds the program, which cargo does not build for an example.
fn build_rubber_duck() -> Result<PathBuf> {
    let built = cargo::build()
        .args(["--bin", "rubber-duck", "--message-format=json"])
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
    fn in_new_repository(root: &Path, programs: PathBuf, model: &Model) -> Result<Self> {
        let [repo, home, tmp] = ["repo", "home", "tmp"].map(|name| root.join(name));
        for directory in [&repo, &home, &tmp] {
            fs::create_dir_all(directory)?;
        }
        let settings = format!(
            "reviewers.demo = {{ api = 'chat', url = '{}/v1', model = 'scripted' }}",
            model.url()
        );
        fs::write(home.join(".gitconfig"), "[user]\nname = Sample\nemail = sample@example.com\n")?;
        let users_path = std::env::var_os("PATH").unwrap_or_default();
        let path = [programs].into_iter().chain(std::env::split_paths(&users_path));
        let environment = vec![
            ("PATH", std::env::join_paths(path)?),
            ("HOME", home.into()),
            ("TMPDIR", tmp.into()),
            ("TERM", std::env::var_os("TERM").unwrap_or_default()),
            ("RUBBER_DUCK_SETTINGS", settings.into()),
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

    fn show(&self, command: &str, expected: i32) -> Result<()> {
        println!("$ {command}");
        self.run("sh", &["-c", command], expected)
    }

    fn run(&self, program: &str, arguments: &[&str], expected: i32) -> Result<()> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.repo).env_clear().envs(self.environment.clone());
        let status = command.status().with_context(|| format!("cannot run {program}"))?;
        ensure!(status.code() == Some(expected), "{program} ended with {status}, not {expected}");
        Ok(())
    }
}
