//! A pull request of four files, its author, and a user who double-checks it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::script;
use crate::github::{BRANCH, GitHub, REPO, git};
use crate::harness::{Outcome, Run, World};
use crate::model::{Cli, Step};

pub const FILE: &str = "cart.py";
pub const BEFORE: &str = "def total(prices, discount):\n    return sum(prices)\n";
pub const BUGGY: &str = "def total(prices, discount):\n    return sum(prices) + discount\n";
pub const SOUND: &str = "def total(prices, discount):\n    return sum(prices) - discount\n";
/// Passes on the sound code alone.
pub const CHECK: &str = "grep -q -e '- discount' cart.py";

pub const COMMENT: &str = "POST issues/7/comments";
pub const REVIEW: &str = "POST pulls/7/reviews";
pub const CREATE_LABEL: &str = "POST labels";
pub const ADD_LABEL: &str = "POST issues/7/labels";

pub struct Scene {
    /// Its repository is the user's checkout, on `main`.
    pub world: World,
    pub github: GitHub,
    pub author: Author,
    pub cli: Cli,
}

impl Scene {
    /// The pull request gives `cart.py` this content. The model is honest.
    pub fn new(content: &str) -> Self {
        let mut world = World::with_empty_repository();
        world.write_in_repo(FILE, BEFORE);
        world.commit_all("Add total");
        git(&world.root, &["clone", "--bare", "repo", "shop.git"]);
        git(&world.root, &["clone", "shop.git", "author"]);
        world.git(&["remote", "add", "origin", &format!("http://github.localhost/{REPO}.git")]);

        let author = Author(world.root.join("author"));
        author.git(&["switch", "--create", BRANCH]);
        for name in ["tax", "shipping", "coupon"] {
            author.write(
                &format!("{name}.py"),
                &format!("def {name}(order):\n    return order.{name}\n"),
            );
        }
        author.push(FILE, content);
        let bare = world.root.join("shop.git");
        let github = GitHub::start(&mut world, &bare);
        world.model.decide_with(script::honest);
        Self { world, github, author, cli: Cli::Claude }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command =
            self.world.duck(&["double-check", "7", REPO, "--reviewer", self.cli.name()]);
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn check(&self, arguments: &[&str], code: i32) -> Outcome {
        self.command(arguments).run().expect_code(code)
    }

    pub fn head(&self) -> String {
        self.github.state().branch_tip()
    }

    /// The prompt of each session that was started since this was last asked.
    pub fn take_prompts(&self) -> Vec<String> {
        let requests = self.world.model.requests();
        self.world.model.forget_requests();
        requests
            .into_iter()
            .filter(|request| request.turn == 0)
            .map(|request| request.prompt)
            .collect()
    }

    /// A file under `.procedure-output/double-check`.
    pub fn output(&self, name: &str) -> String {
        fs_err::read_to_string(self.output_path(name)).unwrap()
    }

    pub fn output_path(&self, name: &str) -> PathBuf {
        self.world.repo.join(".procedure-output/double-check").join(name)
    }

    pub fn configure(&self, table: &str) {
        self.world
            .write("home/.config/rubber-duck/config.toml", format!("[double_check]\n{table}"));
    }

    /// Makes a key, and lists it in `signers` on `main`.
    pub fn list_a_signer(&self) {
        let make_key = ["-q", "-t", "ed25519", "-N", "", "-f", "../key"];
        self.world.command("ssh-keygen").args(make_key).run().expect_code(0);
        let key = fs_err::read_to_string(self.world.root.join("key.pub")).unwrap();
        self.author.push_to_main(".rubber-duck.toml", &format!("signers = ['{}']", key.trim()));
    }

    /// The author has their current branch reviewed, and sends the receipt to `remote` with that key.
    pub fn sign_review(&self, remote: &str) {
        self.world.model.decide_with(|request| script::read_then(request, Step::clean_verdict()));
        for arguments in [
            ["review", "--base", "origin/main", "--reviewer", "claude"],
            ["receipt", "push", remote, "--key", "../key"],
        ] {
            self.world.duck(&arguments).current_dir(&self.author.0).run().expect_code(0);
        }
        self.take_prompts();
    }

    #[track_caller]
    pub fn expect_no_write(&self) {
        assert_eq!(self.github.take_writes(), [""; 0]);
    }
}

/// The author's own clone, on the pull request's branch.
#[derive(Clone)]
pub struct Author(PathBuf);

impl Author {
    pub fn git(&self, arguments: &[&str]) -> String {
        git(&self.0, arguments)
    }

    pub fn write(&self, path: &str, content: &str) {
        let path = self.0.join(Path::new(path));
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, content).unwrap();
    }

    /// Commits this and whatever else was written, and pushes the current branch.
    pub fn push(&self, path: &str, content: &str) {
        self.write(path, content);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--message", &format!("Change {path}")]);
        self.git(&["push", "--force", "origin", "HEAD"]);
    }

    pub fn push_to_main(&self, path: &str, content: &str) {
        self.git(&["switch", "main"]);
        self.push(path, content);
        self.git(&["switch", BRANCH]);
    }

    /// The same change on a base that has moved on.
    pub fn rebase(&self) {
        self.push_to_main("NEWS", &self.git(&["rev-parse", "HEAD"]));
        self.git(&["rebase", "main"]);
        self.git(&["push", "--force", "origin", "HEAD"]);
    }
}

/// The last line, which must be the only marker.
#[track_caller]
pub fn marker(outcome: &Outcome) -> &str {
    let everything = format!("{}{}", outcome.stdout, outcome.stderr);
    assert_eq!(everything.matches("outcome=").count(), 1, "{outcome}");
    outcome.stdout.lines().last().unwrap()
}

#[track_caller]
pub fn expect_stop(outcome: &Outcome, start: &str, status: &str) {
    let line = marker(outcome);
    assert!(line.starts_with(&format!("[pylot] outcome=\"double-check {start}")), "{outcome}");
    assert!(line.ends_with(&format!("\" status={status}")), "{outcome}");
}

#[track_caller]
pub fn expect_in(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
