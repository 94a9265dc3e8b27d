//! The whole loop with no account: a sample repository, and a scripted model behind an API.
//!
//!     cargo run --example scripted_review
//!
//! It fails if a command ends with an unexpected exit code, or if the model is called twice for one change.

#[path = "../tests/fake_reviewer/answers.rs"]
mod answers;
#[path = "../tests/support/cargo.rs"]
mod cargo;
#[path = "../tests/real_cli/model/mod.rs"]
pub mod model;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use fs_err::os::unix::fs::symlink;
use model::{Model, Request, Step};
use serde_json::Value;

/// The sample is a shell script, so that its reproduction needs no other interpreter.
const FILE: &str = "mean.sh";
const MEAN: &str = r#"total=0
for n in "$@"; do total=$((total + n)); done
echo $((total / $#))
"#;
const GUARD: &str = "[ $# -gt 0 ] || exit 0";

/// The only programs of the user's that are on the demo's PATH, so that no real reviewer can start.
const TOOLS: [&str; 4] = ["git", "sh", "cat", "bwrap"];

const SUCCESS: i32 = 0;
const COMMIT_REFUSED: i32 = 1;
const FINDING_OPEN: i32 = 3;

fn main() -> Result<()> {
    let rubber_duck = build_rubber_duck()?;
    let model = Model::start();
    model.decide_with(scripted_reviewer);
    let directory = tempfile::tempdir()?;
    let shell = Shell::in_new_repository(directory.path(), &rubber_duck, &model)?;
    let missing_sandbox = shell.why_there_is_no_sandbox()?;

    println!("rubber-duck is real, and works in a temporary repository. The model is scripted:");
    println!("it knows one bug, so this shows the loop and not the quality of a review.");

    narrate("Install the gate, which git then runs before each commit and push.");
    shell.show("rubber-duck install hook", SUCCESS)?;

    narrate("Add a script that prints the mean of its arguments.");
    shell.write(MEAN)?;
    shell.show("cat mean.sh", SUCCESS)?;
    shell.show("git add mean.sh", SUCCESS)?;

    narrate("Nobody has reviewed it, so the gate refuses the commit.");
    shell.show("git commit -qm 'Add mean'", COMMIT_REFUSED)?;

    narrate("A review finds a bug.");
    shell.show("rubber-duck review", FINDING_OPEN)?;

    match &missing_sandbox {
        None => {
            narrate("Its proof is a script, which rubber-duck ran in a sandbox and saw fail.");
            shell.show("rubber-duck show F1", SUCCESS)?;
        }
        Some(why) => narrate(&format!("It has no reproduction, which needs a sandbox: {why}")),
    }

    narrate("Fix the bug.");
    shell.write(&format!("{GUARD}\n{MEAN}"))?;
    shell.show("git --no-pager diff", SUCCESS)?;
    shell.show("git add mean.sh", SUCCESS)?;

    if missing_sandbox.is_none() {
        narrate("The reproduction succeeds with the fix. Trying that calls no model.");
        shell.show("rubber-duck show F1 --run", SUCCESS)?;
    }

    narrate("A later round gets only that edit, rules the finding fixed, and converges.");
    shell.show("rubber-duck review", SUCCESS)?;

    narrate("The gate lets the commit through.");
    shell.show("git commit -qm 'Add mean'", SUCCESS)?;

    narrate("Squash it onto main. That is the same change, so its review calls no model.");
    model.forget_requests();
    shell.show("git switch -q main && git merge -q --squash mean", SUCCESS)?;
    shell.show("rubber-duck review", SUCCESS)?;
    shell.show("git commit -qm 'Add mean'", SUCCESS)?;
    ensure!(model.requests().is_empty(), "the model was called again for the same change");

    narrate("That is the whole loop. `rubber-duck init` sets it up in a repository of yours.");
    if let Some(why) = missing_sandbox {
        narrate(&format!("The reproduction was left out, since it needs a sandbox: {why}"));
    }
    Ok(())
}

fn narrate(line: &str) {
    println!("\n# {line}");
}

/// Reads the sample, and objects unless it has the guard. A clean verdict rules each finding fixed.
fn scripted_reviewer(request: &Request) -> Step {
    match request.outputs.first() {
        None => Step::read(FILE),
        Some(file) if file.contains(GUARD) => Step::clean_verdict(),
        Some(_) => {
            let mut finding = answers::finding(
                "high",
                &format!("{FILE}:3"),
                "With no arguments, it divides by zero",
                "$# is 0 when the list of numbers is empty.",
            );
            finding["fix"] = "Exit early if there are no arguments.".into();
            // With no sandbox there is no `run`, and a finding may have no reproduction.
            if request.offers("run") {
                finding["reproduction"] = format!("sh {FILE}").into();
            }
            Step::Verdict(answers::answer(&[finding], "It is ready once that is fixed."))
        }
    }
}

/// Returns the path of the program, which cargo does not build for an example.
fn build_rubber_duck() -> Result<PathBuf> {
    let built = cargo::build()
        .args(["--bin", "rubber-duck", "--message-format=json"])
        .stderr(Stdio::inherit())
        .output()?;
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let program = |message: Value| Some(message["executable"].as_str()?.into());
    messages.flatten().find_map(program).context("rubber-duck could not be built")
}

/// Runs commands in the sample repository, away from the user's own settings and logins.
struct Shell {
    repo: PathBuf,
    environment: Vec<(&'static str, OsString)>,
}

impl Shell {
    fn in_new_repository(root: &Path, rubber_duck: &Path, model: &Model) -> Result<Self> {
        let [repo, home, tmp, bin] = ["repo", "home", "tmp", "bin"].map(|name| root.join(name));
        for directory in [&repo, &home, &tmp, &bin] {
            fs::create_dir_all(directory)?;
        }
        symlink(rubber_duck, bin.join("rubber-duck"))?;
        for name in TOOLS {
            if let Ok(program) = which::which(name) {
                symlink(program, bin.join(name))?;
            }
        }
        let settings = format!(
            "reviewer = 'demo'\n\
             reviewers.demo = {{ api = 'chat', url = '{}/v1', model = 'scripted' }}",
            model.url()
        );
        fs::write(home.join(".gitconfig"), "[user]\nname = Sample\nemail = sample@example.com\n")?;
        let environment = vec![
            ("PATH", bin.into()),
            ("HOME", home.into()),
            ("TMPDIR", tmp.into()),
            ("TERM", std::env::var_os("TERM").unwrap_or_default()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("RUBBER_DUCK_SETTINGS", settings.into()),
        ];

        let shell = Self { repo, environment };
        shell.run("git init --quiet --initial-branch=main", SUCCESS)?;
        shell.run("git commit --quiet --allow-empty --message Start", SUCCESS)?;
        shell.run("git switch --quiet --create mean", SUCCESS)?;
        Ok(shell)
    }

    fn write(&self, script: &str) -> Result<()> {
        Ok(fs::write(self.repo.join(FILE), script)?)
    }

    fn show(&self, command: &str, expected: i32) -> Result<()> {
        println!("$ {command}");
        self.run(command, expected)
    }

    fn run(&self, command: &str, expected: i32) -> Result<()> {
        let status = self.command(command).status().context("cannot run sh")?;
        ensure!(status.code() == Some(expected), "`{command}` ended with {status}, not {expected}");
        Ok(())
    }

    /// What `doctor` says is missing and how to get it, or `None` if the sandbox works.
    fn why_there_is_no_sandbox(&self) -> Result<Option<String>> {
        let mut doctor = self.command("rubber-duck doctor --format json");
        let printed = doctor.stderr(Stdio::inherit()).output().context("cannot run sh")?.stdout;
        let report: Value = serde_json::from_slice(&printed).context("doctor gave no report")?;
        let text = |key| report["run"]["problems"][0][key].as_str().unwrap_or_default();
        let why = format!("{}.\n# To get one: {}", text("problem"), text("fix"));
        Ok(report["run"]["sandbox"].is_null().then_some(why))
    }

    fn command(&self, command: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).current_dir(&self.repo);
        shell.env_clear().envs(self.environment.clone());
        shell
    }
}
