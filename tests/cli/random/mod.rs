//! Real git through random histories, held against an oracle that shares nothing with the ledger.
//!
//!     HISTORIES=100..200 cargo test --test cli random

mod oracle;

use std::collections::BTreeSet;

use serde_json::Value;

use self::oracle::{Edit, Oracle, SLOTS, Tree, edits};
use crate::support::script::Step;
use crate::support::{Ran, World, compacted, script, write};

const STEPS: usize = 45;
const FILES: [&str; 3] = ["a.py", "b.py", "c.py"];
const GAP: usize = 8;

struct History {
    world: World,
    random: fastrand::Rng,
    oracle: Oracle,
    worktrees: Vec<String>,
    branches: Vec<String>,
    /// The worktree in use.
    here: String,
    serial: u32,
    /// The commands so far, shown when a check fails.
    diary: String,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut history = Self {
            world: World::unborn(),
            random: fastrand::Rng::with_seed(seed),
            oracle: Oracle::default(),
            worktrees: vec!["repo".to_owned()],
            branches: vec!["main".to_owned()],
            here: "repo".to_owned(),
            serial: 0,
            diary: format!("seed {seed}\n"),
        };
        for path in &FILES[..2] {
            history.write(path, &Default::default());
        }
        history.run("git add -A; git commit -qm start; git switch -qc first");
        history.branches.push("first".to_owned());
        history
    }

    fn ask(&self, command: &str) -> Ran {
        self.world.try_sh(&format!("cd ../{}; {command}", self.here))
    }

    fn run(&mut self, command: &str) -> Ran {
        let ran = self.ask(command);
        self.diary += &format!("{}: {command} -> {:?}\n", self.here, ran.code);
        ran
    }

    /// Each file has lines of its own, so that git takes none for another's rename.
    fn write(&self, path: &str, slots: &[String; SLOTS]) {
        let gap = |slot| String::from_iter((0..GAP).map(|line| format!("{path} {slot} {line}\n")));
        let text =
            String::from_iter((0..SLOTS).map(|slot| format!("{}={}\n", gap(slot), slots[slot])));
        write(&self.world.root.join(&self.here).join(path), text);
    }

    /// Of a revision, or with `--cached` of the index.
    fn tree(&self, revision: &str) -> Tree {
        let listing = self.ask(&format!("git grep -e ^= {revision}")).stdout;
        let lines = Vec::from_iter(listing.lines().map(|line| line.split_once(":=").unwrap()));
        let file = |slots: &[(&str, &str); SLOTS]| {
            (
                slots[0].0.rsplit(':').next().unwrap().to_owned(),
                slots.map(|(_, text)| text.to_owned()),
            )
        };
        lines.as_chunks().0.iter().map(file).collect()
    }

    /// The content and the edits of the staged change, or of the branch.
    fn change(&self, is_commit: bool) -> (Tree, Vec<Edit>) {
        let (old, new) =
            if is_commit { ("HEAD", "--cached") } else { ("$(git merge-base main HEAD)", "HEAD") };
        let (old, new) = (self.tree(old), self.tree(new));
        let edits = edits(&old, &new);
        (new, edits)
    }

    fn step(&mut self) {
        self.serial += 1;
        let (serial, branch) = (self.serial, self.random.choice(self.branches.clone()).unwrap());
        let path = self.random.choice(FILES).unwrap();
        // What conflicts is given up, with the staged work put back as it was.
        let cleanly =
            |command: &str| format!("git diff --quiet HEAD; {command} || git reset -q --hard");
        let command = match self.random.u8(..32) {
            0..8 => return self.edit(path),
            8..14 => return self.review(),
            14 => return self.reject(),
            15 => return self.waive(path),
            16 => return self.here = self.random.choice(self.worktrees.clone()).unwrap(),
            17..21 => "git commit -qm work".to_owned(),
            21 => "git rev-parse -q --verify HEAD~; git commit -q --amend -m amended".to_owned(),
            22 => {
                self.branches.push(format!("b{serial}"));
                format!("git switch -qc b{serial}")
            }
            23 => {
                self.branches.push(format!("w{serial}"));
                self.worktrees.push(format!("w{serial}"));
                format!("git worktree add -q ../w{serial} -b w{serial} {branch}")
            }
            24 | 25 => format!("git switch -q {branch}"),
            26 => "git stash -q".to_owned(),
            27 => cleanly("git stash pop -q && git add -A"),
            28 => cleanly(&format!("git merge -q --squash {branch}")),
            29 => format!("git rebase -q {branch} || git rebase --abort"),
            30 => cleanly("git revert -n HEAD && git revert --quit"),
            _ => format!("git rm -qf {path}"),
        };
        self.run(&command);
    }

    fn edit(&mut self, path: &str) {
        let mut slots = self.tree("--cached").remove(path).unwrap_or_default();
        slots[self.random.usize(..SLOTS)] = match self.random.u8(..8) {
            0 | 1 => format!("BUG: bug {}.", self.serial),
            2 => String::new(),
            _ => format!("line {}", self.serial),
        };
        self.write(path, &slots);
        self.run(&format!("git add -A # {path} {slots:?}"));
    }

    fn review(&mut self) {
        let is_commit = !self.change(true).1.is_empty();
        let (tree, edits) = self.change(is_commit);
        let (steps, flags) = match self.random.u8(..12) {
            0 => (vec![Step::Exit(1)], ""),
            1 => (compacted(script::honest()), "--reviewer claude"),
            _ => (script::honest(), ""),
        };
        let is_honest = steps.len() == script::honest().len();
        self.world.play(steps);
        let calls_before = self.world.calls().len();
        let target = if is_commit { "--staged" } else { "--base main" };
        let ran =
            self.run(&format!("rubber-duck review {target} {flags} --max-rounds 99 --format json"));
        if edits.is_empty() {
            return drop(ran.exits(2));
        }
        let report = ran.json("review");
        let is_named = !flags.is_empty() || report["notes"].to_string().contains("--reviewer");
        let calls = self.world.calls().split_off(calls_before);
        for edit in &edits {
            let is_shown =
                |call: &&script::Call| call.diff().contains(&format!("diff --git a/{}", edit.path));
            if let Some(call) = calls.iter().find(is_shown) {
                let has_reason = is_named || call.prompt.contains("## Findings to rule on");
                assert!(
                    has_reason || !self.oracle.must_pass(edit),
                    "paid twice for {edit:?}\n{}",
                    self.diary
                );
                let is_seen = is_honest && self.oracle.is_completed_by(edit, call.diff());
                self.oracle.seen.extend(is_seen.then(|| edit.clone()));
            }
        }
        let mut open = BTreeSet::new();
        for finding in report["findings"].as_array().unwrap() {
            let [bug, path, status] =
                ["claim", "path", "status"].map(|key| finding[key].as_str().unwrap());
            let is_said = calls.iter().any(|call| call.diff().contains(&format!("+=BUG: {bug}")));
            if status == "open" {
                open.insert(bug.to_owned());
                self.oracle.rejected.remove(bug);
            }
            if status == "open" && is_said && is_honest {
                let files = self.oracle.accused.entry(bug.to_owned()).or_default();
                files.insert((path.to_owned(), tree.get(path).cloned()));
            }
            self.oracle.closed.extend((status == "fixed").then(|| bug.to_owned()));
        }
        self.take_in(&report, &edits, is_commit, open);
    }

    fn take_in(&mut self, report: &Value, edits: &[Edit], is_commit: bool, open: BTreeSet<String>) {
        if report["state"] == "failed" || report["coverage"]["unread"] != serde_json::json!([]) {
            return;
        }
        for edit in edits {
            assert!(self.oracle.was_read(edit, is_commit), "nobody read {edit:?}\n{}", self.diary);
        }
        if !is_commit {
            self.oracle
                .branch_results
                .extend(edits.iter().map(|edit| (edit.path.clone(), edit.new.clone())));
        }
        if open.is_empty() {
            self.oracle.converged.extend(edits.iter().cloned());
        } else {
            self.oracle.held_up.push((edits.to_vec(), open));
        }
    }

    fn reject(&mut self) {
        let gate = self.ask("rubber-duck gate --format json").json("gate");
        if let [Some(id), Some(bug)] = ["id", "claim"].map(|key| gate["findings"][0][key].as_str())
        {
            self.run(&format!("rubber-duck resolve {id} --reject no")).exits(0);
            self.oracle.reject(bug);
        }
    }

    fn waive(&mut self, path: &str) {
        if let Some(edit) = self.change(true).1.into_iter().find(|edit| edit.path == path) {
            self.run(&format!("rubber-duck resolve {path} --waive why")).exits(0);
            self.oracle.seen.insert(edit.clone());
            self.oracle.converged.insert(edit);
        }
    }

    /// Returns how many files the gate has let through, and how many bugs it has had to show.
    fn check_gate(&self, is_commit: bool) -> (usize, usize) {
        let (tree, edits) = self.change(is_commit);
        let command = format!(
            "rubber-duck gate --format json {}",
            if is_commit { "" } else { "--base main" }
        );
        let gate = self.ask(&command).json("gate");
        let context = format!("{}{command}\n{gate}", self.diary);
        let mut covered = 0;
        for edit in &edits {
            if gate["uncovered"].as_array().unwrap().contains(&edit.path.as_str().into()) {
                assert!(!self.oracle.must_pass(edit), "a pass is lost: {edit:?}\n{context}");
            } else {
                assert!(self.oracle.may_pass(edit, is_commit), "a false pass: {edit:?}\n{context}");
                covered += 1;
            }
        }
        let (exact, grown) = self.oracle.bugs_in(&tree);
        for bug in exact.iter().chain(&grown) {
            let is_shown = gate["findings"].to_string().contains(*bug);
            assert!(is_shown && gate["pass"] == false, "{bug} is lost\n{context}");
        }
        (covered, exact.len() + grown.len())
    }
}

#[test]
fn no_pass_for_unreviewed_content_no_blocker_lost_and_no_call_for_what_is_covered() {
    let range = std::env::var("HISTORIES").unwrap_or("0..3".to_owned());
    let (first, end) = range.split_once("..").unwrap();
    let (mut covered, mut bugs) = (0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut history = History::new(seed);
        for _ in 0..STEPS {
            history.step();
            for (files, shown) in [true, false].map(|is_commit| history.check_gate(is_commit)) {
                (covered, bugs) = (covered + files, bugs + shown);
            }
        }
    }
    println!("{covered} covered files and {bugs} blockers were checked");
    assert!(covered > 0 && bugs > 0);
}
