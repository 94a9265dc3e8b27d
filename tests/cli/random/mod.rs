//! Real git through random histories, held against an oracle that shares nothing with the ledger.
//!
//!     HISTORIES=100..200 cargo test --test cli random

mod blockers;
mod oracle;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use self::blockers::{Blocker, Blockers, Desk, Duty, Fault, guard, long_line, short_line};
use self::oracle::{Edit, Oracle, SLOTS, Tree, edits};
use crate::support::script::Step;
use crate::support::{Ran, World, answers, compacted, script, write};

const STEPS: usize = 60;
const FILES: [&str; 3] = ["a.py", "b.py", "c.py"];
const GAP: usize = 8;

struct History {
    world: World,
    random: fastrand::Rng,
    oracle: Oracle,
    blockers: Blockers,
    /// The id and the fault of each finding so far.
    ids: BTreeMap<String, Fault>,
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
            blockers: Blockers::new(),
            ids: BTreeMap::new(),
            worktrees: vec!["repo".to_owned()],
            branches: vec!["main".to_owned()],
            here: "repo".to_owned(),
            serial: 0,
            diary: format!("seed {seed}\n"),
        };
        for path in &FILES[..2] {
            history.write(path, &std::array::from_fn(guard));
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

    /// Each file has lines of its own, so that git takes none for another's rename. A slot is a line with
    /// `#`, and then one with `=` unless it is empty.
    fn write(&self, path: &str, slots: &[String; SLOTS]) {
        let gap = |slot| String::from_iter((1..GAP).map(|line| format!("{path} {slot} {line}\n")));
        let mut text = String::new();
        for (slot, line) in slots.iter().enumerate() {
            text += &format!("{}# {path} {slot}\n", gap(slot));
            text.extend((!line.is_empty()).then(|| format!("={line}\n")));
        }
        write(&self.world.root.join(&self.here).join(path), text + &gap(SLOTS));
    }

    /// Of a revision, or with `--cached` of the index.
    fn tree(&self, revision: &str) -> Tree {
        let listing = self.ask(&format!("git grep -h -e '^[#=]' {revision}")).stdout;
        let (mut tree, mut place) = (Tree::new(), ("", 0));
        for line in listing.lines() {
            if let Some((path, slot)) =
                line.strip_prefix("# ").and_then(|rest| rest.split_once(' '))
            {
                place = (path, slot.parse().unwrap());
            }
            tree.entry(place.0.to_owned()).or_default()[place.1] =
                line.strip_prefix('=').unwrap_or("").to_owned();
        }
        tree
    }

    /// The base and the content of the staged change, or of the branch.
    fn change(&self, is_commit: bool) -> [Tree; 2] {
        let revisions =
            if is_commit { ["HEAD", "--cached"] } else { ["$(git merge-base main HEAD)", "HEAD"] };
        revisions.map(|revision| self.tree(revision))
    }

    fn staged_edits(&self) -> Vec<Edit> {
        let [old, new] = self.change(true);
        edits(&old, &new)
    }

    fn desk(&self, is_commit: bool) -> Desk {
        let names = self.ask("git rev-parse HEAD --abbrev-ref HEAD").stdout;
        let (head, branch) = names.split_once('\n').unwrap();
        Desk {
            worktree: self.here.clone(),
            branch: branch.to_owned(),
            head: is_commit.then(|| head.to_owned()),
        }
    }

    fn step(&mut self) {
        self.serial += 1;
        let (serial, branch) = (self.serial, self.random.choice(self.branches.clone()).unwrap());
        let path = self.random.choice(FILES).unwrap();
        // What conflicts is given up, with the staged work put back as it was.
        let cleanly =
            |command: &str| format!("git diff --quiet HEAD; {command} || git reset -q --hard");
        let command = match self.random.u8(..44) {
            0..8 | 32..35 => return self.edit(path),
            8..14 | 35..38 => return self.review(),
            38 => return self.move_line(path),
            40 => {
                // The branch is merged into the base, and new work starts from there.
                self.branches.push(format!("b{serial}"));
                let merge = cleanly("git merge -q --no-ff -m merged @{-1}");
                format!(
                    "git commit -qm work || :; git switch -q main; {merge}; git switch -qc b{serial}"
                )
            }
            39 | 41 | 42 => {
                self.move_line(path);
                // Only the content shows that the new branch has the work of the old one.
                self.branches.push(format!("b{serial}"));
                let squash = cleanly("git merge -q --squash @{-1}");
                format!("git commit -qm work || :; git switch -qc b{serial} main; {squash}")
            }
            43 => format!("git cherry-pick {branch} || git cherry-pick --abort"),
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

    fn slots(&self, path: &str) -> [String; SLOTS] {
        self.tree("--cached").remove(path).unwrap_or(std::array::from_fn(guard))
    }

    fn set(&mut self, path: &str, slot: usize, line: String) {
        let mut slots = self.slots(path);
        slots[slot] = line;
        self.write(path, &slots);
        self.run(&format!("git add -A # {path} {slots:?}"));
    }

    fn edit(&mut self, path: &str) {
        let slot = self.random.usize(..SLOTS);
        let line = match self.random.u8(..9) {
            0 | 1 => long_line(self.serial),
            2 | 3 => short_line(self.serial),
            4 | 5 => String::new(),
            6 => guard(slot),
            _ => format!("line {}", self.serial),
        };
        self.set(path, slot, line);
    }

    /// Moves a long line that a reviewer has reported from another file into this one.
    fn move_line(&mut self, path: &str) {
        let tree = self.tree("--cached");
        let faults = Fault::all_in(&tree).filter(|(_, from, _)| *from != path);
        let mut faults =
            Vec::from_iter(faults.filter(|(fault, ..)| self.blockers.contains_key(fault)))
                .into_iter();
        if let Some((Fault::Long(line), from, slot)) =
            faults.find(|(fault, ..)| matches!(fault, Fault::Long(_)))
        {
            self.set(from, slot, guard(slot));
            self.set(path, slot, line);
        }
    }

    /// What an honest reviewer says: it reports the faults that are `new`, and rules on every finding.
    fn answer(&self, new: &[(Fault, &String, usize)], tree: &Tree) -> Step {
        let finding = |(fault, path, slot): &(Fault, &String, usize)| {
            let lines_above = tree[*path][..*slot].iter().filter(|line| !line.is_empty()).count();
            let line = (slot + 1) * GAP + lines_above + 1;
            answers::finding("high", &format!("{path}:{line}"), &fault.claim(), "evidence")
        };
        let mut answer = answers::answer(&Vec::from_iter(new.iter().map(finding)), "Done.");
        let ruling = |(id, fault): (&String, &Fault)| {
            answers::ruling(
                id,
                if fault.is_in(tree) { "holds" } else { "fixed" },
                "As the code shows.",
            )
        };
        answer["rulings"] = self.ids.iter().map(ruling).collect();
        Step::Answer(answer)
    }

    fn review(&mut self) {
        let is_commit = !self.staged_edits().is_empty();
        let [old, tree] = self.change(is_commit);
        let edits = edits(&old, &tree);
        let mut new = Vec::from_iter(Fault::all_in(&tree));
        new.retain(|(fault, ..)| {
            fault.is_brought(&old, &tree) && !self.ids.values().any(|known| known == fault)
        });
        let kind = self.random.u8(..12);
        if kind < 2 {
            // This reviewer misses every fault, so that a second opinion finds them in passed content.
            new.clear();
        }
        let honest = vec![Step::LookAround, self.answer(&new, &tree)];
        let (steps, flags, is_honest) = match kind {
            2 => (vec![Step::Exit(1)], "", false),
            3 => (compacted(honest), "--reviewer claude", false),
            4..7 => (honest, "--all", true),
            _ => (honest, "", true),
        };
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
        let open = self.take_findings(&report, &new, is_commit);
        let is_gone = |fault: &&Fault| open.contains(&fault.claim()) && !fault.is_in(&tree);
        let gone = self.ids.values().find(is_gone).filter(|_| is_honest);
        assert_eq!(gone, None, "no ruling closes it\n{}{report}", self.diary);
        let gate = self.gate(is_commit);
        assert_eq!(open, claims(&gate), "review and gate differ\n{}{gate}", self.diary);
        self.take_in(&report, &edits, is_commit, open);
    }

    /// Notes what became of each finding, and returns the claims of those that hold the change up.
    fn take_findings(
        &mut self,
        report: &Value,
        new: &[(Fault, &String, usize)],
        is_commit: bool,
    ) -> BTreeSet<String> {
        let (desk, open) = (self.desk(is_commit), claims(report));
        for finding in report["findings"].as_array().unwrap() {
            let [id, claim, status] =
                ["id", "claim", "status"].map(|key| finding[key].as_str().unwrap());
            if let Some((fault, path, _)) = new.iter().find(|(fault, ..)| fault.claim() == claim) {
                self.ids.insert(id.to_owned(), fault.clone());
                let blocker =
                    Blocker { path: (*path).clone(), seen_at: Vec::new(), was_fixed: false };
                self.blockers.insert(fault.clone(), blocker);
            }
            if let Some(blocker) = self.blockers.get_mut(&self.ids[id]) {
                blocker.was_fixed |= status == "fixed";
                blocker.seen_at.extend(open.contains(claim).then(|| desk.clone()));
            }
        }
        open
    }

    fn gate(&self, is_commit: bool) -> Value {
        let base = if is_commit { "" } else { "--base main" };
        self.ask(&format!("rubber-duck gate --format json {base}")).json("gate")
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
        let gate = self.gate(true);
        if let [Some(id), Some(bug)] = ["id", "claim"].map(|key| gate["findings"][0][key].as_str())
        {
            self.run(&format!("rubber-duck resolve {id} --reject no")).exits(0);
            self.oracle.reject(bug);
            self.blockers.remove(&self.ids[id]);
        }
    }

    fn waive(&mut self, path: &str) {
        if let Some(edit) = self.staged_edits().into_iter().find(|edit| edit.path == path) {
            self.run(&format!("rubber-duck resolve {path} --waive why")).exits(0);
            self.oracle.seen.insert(edit.clone());
            self.oracle.converged.insert(edit);
        }
    }

    /// Holds the gate against the oracle, and counts each kind of thing that it has checked.
    fn check_gate(&self, is_commit: bool, tally: &mut BTreeMap<String, usize>) {
        let ([old, new], gate, desk) =
            (self.change(is_commit), self.gate(is_commit), self.desk(is_commit));
        let context = format!("{}{desk:?}\n{gate}", self.diary);
        let mut count = |what: String| *tally.entry(what).or_default() += 1;
        for edit in &edits(&old, &new) {
            if gate["uncovered"].as_array().unwrap().contains(&edit.path.as_str().into()) {
                assert!(!self.oracle.must_pass(edit), "a pass is lost: {edit:?}\n{context}");
            } else {
                assert!(self.oracle.may_pass(edit, is_commit), "a false pass: {edit:?}\n{context}");
                count("covered".to_owned());
            }
        }
        for (fault, blocker) in &self.blockers {
            let Some(duty) = blocker.duty(fault, [&old, &new], &desk) else { continue };
            let is_held_up = claims(&gate).contains(&fault.claim()) && gate["pass"] == false;
            assert_eq!(
                is_held_up,
                matches!(duty, Duty::Holds(_)),
                "{fault:?}: {duty:?}\n{context}"
            );
            count(format!("{duty:?}"));
        }
    }
}

/// The claims of the findings that hold up a review's change, or a gate's.
fn claims(result: &Value) -> BTreeSet<String> {
    let findings = result["findings"].as_array().unwrap().iter();
    let open = findings.filter(|finding| finding["status"] == "open" && finding["in_base"] != true);
    open.map(|finding| finding["claim"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn no_pass_for_unreviewed_content_no_blocker_lost_or_out_of_place_and_no_call_for_what_is_covered()
{
    let range = std::env::var("HISTORIES").unwrap_or("0..4".to_owned());
    let (first, end) = range.split_once("..").unwrap();
    let mut tally = BTreeMap::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut history = History::new(seed);
        for _ in 0..STEPS {
            history.step();
            history.check_gate(true, &mut tally);
            history.check_gate(false, &mut tally);
        }
    }
    println!("Checked: {tally:?}");
    assert!(
        ["covered", "Holds(1)", "Inherited", "Foreign"]
            .iter()
            .all(|kind| tally.contains_key(*kind))
    );
}
