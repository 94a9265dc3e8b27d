//! A private world for one test: HOME, TMPDIR, a repository, and fake reviewers on PATH.

#![allow(dead_code, reason = "each test target uses its own part")]

#[path = "../fake_reviewer/answers.rs"]
pub mod answers;
pub mod api;
pub mod bubblewrap;
mod cargo;
#[path = "../fake_reviewer/script.rs"]
pub mod script;
pub mod transcript;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use self::script::{Call, LOG_PARENTS, Rule, SCRIPT_VARIABLE, Script, Step};

pub const BINARY: &str = env!("CARGO_BIN_EXE_rubber-duck");
/// The flag that gives codex or claude its own shell, in a snapshot.
pub const WITH_SHELL: &str = "--allow-command make";
pub const REVIEWERS: [&str; 3] = ["codex", "claude", "copilot"];

/// An example target, so that `cargo install` leaves it out. `cargo test --test NAME` builds
/// no examples, so it is built here.
pub static FAKE: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(BINARY).parent().unwrap();
    let mut build = cargo::build();
    build.args(["--example", "fake-reviewer", "--target-dir"]).arg(directory.parent().unwrap());
    build.args(directory.ends_with("release").then_some("--release"));
    Ran::of(&mut build).exits(0);
    directory.join("examples/fake-reviewer")
});

/// What the product and the tests' shell commands need; a real reviewer on this machine's
/// PATH must stay out of reach.
const TOOLS: &[&str] = &[
    "git",
    "sh",
    "cat",
    "chmod",
    "cp",
    "diff",
    "find",
    "grep",
    "head",
    "ln",
    "ls",
    "mkdir",
    "mv",
    "rm",
    "sed",
    "setsid",
    "sleep",
    "ssh-keygen",
    "tail",
    "touch",
    "tr",
];

pub struct World {
    _directory: tempfile::TempDir,
    pub root: PathBuf,
    pub repo: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
}

impl World {
    /// With a repository whose `main` has one commit, of `calc.py`.
    pub fn new() -> Self {
        let world = Self::unborn();
        world.commit(&[("calc.py", "def total(values):\n    return sum(values)\n")]);
        world
    }

    pub fn unborn() -> Self {
        let directory = tempfile::Builder::new().prefix("duck-test-").tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let [repo, home, tmp, bin] = ["repo", "home", "tmp", "bin"].map(|name| root.join(name));
        [&repo, &home, &tmp, &bin].into_iter().for_each(|path| std::fs::create_dir(path).unwrap());
        let link =
            |target: &Path, name: &str| std::os::unix::fs::symlink(target, bin.join(name)).unwrap();
        TOOLS
            .iter()
            .filter_map(|name| Some((which::which(name).ok()?, name)))
            .for_each(|(path, name)| link(&path, name));
        REVIEWERS.iter().for_each(|name| link(&FAKE, name));
        link(Path::new(BINARY), "rubber-duck");
        write(
            &home.join(".gitconfig"),
            "[user]\nname = Test\nemail = test@example.com\n[protocol \"file\"]\nallow = always\n[maintenance]\nauto = false\n",
        );
        let world = Self { _directory: directory, root, repo, home, tmp };
        world.sh("git init -q -b main");
        world
    }

    /// With the remote `origin`, whose default branch is `main`.
    pub fn with_origin() -> Self {
        let world = Self::new();
        world.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q; git remote set-head origin main");
        world
    }

    /// With a staged edit of `calc.py` whose last line ends in `note`.
    pub fn with_change(note: &str) -> Self {
        let world = Self::new();
        world.stage_mean(note);
        world
    }

    pub fn stage_mean(&self, note: &str) {
        let text = format!(
            "def total(values):\n    return sum(values)\ndef mean(values):\n    return total(values) / len(values) # {note}\n"
        );
        self.stage(&[("calc.py", &text)]);
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.repo).stdin(Stdio::null());
        command.env("PATH", self.root.join("bin")).env("HOME", &self.home).env("TMPDIR", &self.tmp);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env(SCRIPT_VARIABLE, self.root.join("script.json"));
        command
    }

    /// The binary with these arguments, split as a shell would.
    pub fn duck_command(&self, arguments: &str) -> Command {
        let mut command = self.command(BINARY);
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn duck(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.duck_command(arguments))
    }

    /// The JSON of a `review` that exits with `code`, checked against the published schema.
    #[track_caller]
    pub fn review(&self, arguments: &str, code: i32) -> Value {
        self.duck(&format!("review --format json {arguments}")).exits(code).json("review")
    }

    /// The JSON of a `gate` that exits with `code`.
    #[track_caller]
    pub fn gate(&self, arguments: &str, code: i32) -> Value {
        self.duck(&format!("gate --format json {arguments}")).exits(code).json("gate")
    }

    /// The commands that `--help` lists, and those below `receipt`.
    pub fn command_names(&self) -> Vec<String> {
        let help = self.duck("--help").exits(0).stdout;
        let listing = help.split_once("\nOptions:").unwrap().0;
        listing
            .lines()
            .filter_map(|line| line.strip_prefix("  ")?.split_whitespace().next())
            .chain(["receipt push", "receipt show"])
            .map(str::to_owned)
            .collect()
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(self.command("sh").args(["-ec", script]))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).exits(0).stdout.trim_end().to_owned()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        write(&self.repo.join(path), content);
    }

    pub fn stage(&self, files: &[(&str, &str)]) {
        files.iter().for_each(|(path, content)| self.write(path, content));
        Ran::of(self.command("git").args(["add", "--"]).args(files.iter().map(|(path, _)| path)))
            .exits(0);
    }

    pub fn commit(&self, files: &[(&str, &str)]) {
        self.stage(files);
        self.sh("git commit -q --no-verify -m commit");
    }

    /// Writes the user's own settings.
    pub fn configure(&self, settings: &str) {
        write(&self.home.join(".config/rubber-duck/config.toml"), settings);
    }

    /// Puts bubblewrap on PATH, so that reviewers get `run`.
    pub fn add_sandbox(&self) {
        std::os::unix::fs::symlink(&*bubblewrap::PROGRAM, self.root.join("bin/bwrap")).unwrap();
    }

    pub fn uninstall(&self, reviewer: &str) {
        std::fs::remove_file(self.root.join("bin").join(reviewer)).unwrap();
    }

    pub fn script(&self, script: &Script) {
        write(&self.root.join("script.json"), serde_json::to_vec(script).unwrap());
    }

    pub fn rules(&self, rules: Vec<Rule>) {
        self.script(&Script { rules, ..Script::default() });
    }

    /// Every review does this.
    pub fn play(&self, steps: Vec<Step>) {
        self.rules(vec![Rule { steps, ..Rule::default() }]);
    }

    /// Every review reads honestly, and then gives these `(path:line, claim)` findings. It rules
    /// every earlier one fixed.
    pub fn find(&self, blocking: &[(&str, &str)], non_blocking: &[(&str, &str)]) {
        self.play(vec![Step::LookAround, verdict(blocking, non_blocking)]);
    }

    /// Every start of a fake, probes included, oldest first.
    pub fn starts(&self) -> Vec<Call> {
        let logs = LOG_PARENTS.iter().flat_map(|parent| {
            std::fs::read_dir(self.home.join(parent).join("calls")).into_iter().flatten()
        });
        let mut files: Vec<PathBuf> = logs
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.extension().is_some())
            .collect();
        files.sort_by_key(|path| path.file_name().map(OsStr::to_owned));
        files
            .iter()
            .map(|file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap())
            .collect()
    }

    /// The paid calls.
    pub fn calls(&self) -> Vec<Call> {
        self.starts().into_iter().filter(|call| call.is_review).collect()
    }

    pub fn last_call(&self) -> Call {
        self.calls().pop().expect("a reviewer was called")
    }

    /// The files and folders of this name under TMPDIR.
    pub fn leftovers(&self, name: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(&self.tmp).into_iter().flatten();
        entries
            .filter(|entry| entry.file_name() == name)
            .map(|entry| entry.path().to_owned())
            .collect()
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// An answer with these `(path:line, claim)` findings of high and of medium impact.
pub fn verdict(blocking: &[(&str, &str)], non_blocking: &[(&str, &str)]) -> Step {
    let mut findings = Vec::new();
    for (impact, list) in [("high", blocking), ("medium", non_blocking)] {
        findings.extend(
            list.iter().map(|(place, claim)| answers::finding(impact, place, claim, "evidence")),
        );
    }
    Step::Answer(answers::answer(&findings, "Done."))
}

/// A review that finds nothing new, and gives these `(id, ruling)` rulings and no other.
pub fn ruling(rulings: &[(&str, &str)]) -> Vec<Step> {
    let mut answer = answers::answer(&[], "Done.");
    answer["rulings"] =
        rulings.iter().map(|(id, word)| answers::ruling(id, word, "As the code shows.")).collect();
    vec![Step::LookAround, Step::Answer(answer)]
}

/// `F1 open, F2 fixed`.
pub fn statuses(report: &Value) -> String {
    let status = |finding: &Value| {
        format!("{} {}", finding["id"].as_str().unwrap(), finding["status"].as_str().unwrap())
    };
    report["findings"].as_array().unwrap().iter().map(status).collect::<Vec<_>>().join(", ")
}

pub fn tool(command: &str) -> Step {
    Step::Tool(command.to_owned())
}

/// A call of one of our tools.
pub fn ours(name: &str, arguments: Value) -> Step {
    Step::Ours(name.to_owned(), arguments)
}

pub fn shell(command: &str) -> Step {
    Step::Shell(command.to_owned())
}

/// These steps, by a claude whose history has been compacted.
pub fn compacted(steps: Vec<Step>) -> Vec<Step> {
    let event = json!({"type": "system", "subtype": "compact_boundary"});
    [vec![Step::Print(format!("{event}\n"))], steps].concat()
}

/// So many lines of about 50 bytes, each with `name` and its number.
pub fn lines(name: &str, count: usize) -> String {
    (0..count)
        .map(|number| format!("{name}_{number} = compute({number}, 'a text to fill the line')\n"))
        .collect()
}

/// Longer than any test runs.
pub const HANG: Step = Step::SleepMs(300_000);

pub fn recording(name: &str) -> String {
    std::fs::read_to_string(
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings").join(name),
    )
    .unwrap()
}

/// Prints a recorded failure as it would be with our tools: without the events that show the CLI's own.
pub fn recorded_failure(name: &str) -> Step {
    let signs = ["command_execution", "\"init\"", "tool.execution", "mcp_servers_loaded"];
    let is_kept = |line: &&str| !signs.iter().any(|sign| line.contains(sign));
    Step::Print(recording(name).split_inclusive('\n').filter(is_kept).collect())
}

#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(pid: impl TryInto<i32>, signal: Signal) {
    kill(Pid::from_raw(pid.try_into().ok().unwrap()), signal).unwrap();
}

/// A zombie that nobody reaps counts as gone.
pub fn is_alive(pid: i32) -> bool {
    let is_zombie = std::fs::read_to_string(format!("/proc/{pid}/stat"))
        .is_ok_and(|stat| stat.contains(") Z "));
    kill(Pid::from_raw(pid), None).is_ok() && !is_zombie
}

/// A finished command. A failed check shows the command and both streams.
#[derive(Debug)]
pub struct Ran {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let words = [command.get_program()].into_iter().chain(command.get_args());
        Self {
            command: format!("{:?}", words.collect::<Vec<_>>()),
            ..command.output().unwrap().into()
        }
    }

    #[track_caller]
    fn check(self, holds: bool, what: &str) -> Self {
        assert!(
            holds,
            "expected {what}\n{}\nexit {:?}\n--- stdout\n{}--- stderr\n{}",
            self.command, self.code, self.stdout, self.stderr
        );
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == Some(code);
        self.check(holds, &format!("exit {code}"))
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        let holds = self.stdout.contains(text);
        self.check(holds, &format!("{text:?} on stdout"))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.stderr.contains(text);
        self.check(holds, &format!("{text:?} on stderr"))
    }

    /// The exit code, the message on stderr, and nothing on stdout.
    #[track_caller]
    pub fn fails(self, code: i32, text: &str) -> Self {
        let is_silent = self.stdout.is_empty();
        self.exits(code).says(text).check(is_silent, "an empty stdout")
    }

    /// Stdout, which must satisfy the published schema of this name.
    #[track_caller]
    pub fn json(&self, schema: &str) -> Value {
        self.json_of(&format!("schemas/{schema}.json"))
    }

    /// As `json`, with the schema's path in this project.
    #[track_caller]
    pub fn json_of(&self, schema: &str) -> Value {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(schema);
        let schema: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let value =
            serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"));
        jsonschema::validate(&schema, &value).unwrap_or_else(|error| panic!("{error}: {value:#}"));
        value
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            command: String::new(),
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
