//! One case from start to end: the review under its fault, the aftermath, and a second try.

use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError::Timeout};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::case::{Case, Cli, Conduct, Entry, Fault, Victim, Volume};
use crate::disk::{Filling, SmallDisk};
use crate::processes::{self, LISTING_AGE};
use crate::scene::{self, Trace};
use crate::support::api::Server;
use crate::support::{BINARY, Ran, World, eventually, is_alive};
use crate::tally::{self, Harm, Tally};

/// Far above any review here, and far below the life of the child that a reviewer leaves.
const PATIENCE: Duration = Duration::from_secs(120);

/// How long a review takes depends on the load, so faults are timed by the latest good one.
static LATEST_DURATION: Mutex<Duration> = Mutex::new(Duration::from_secs(2));

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Pass,
    Findings,
    NoReview,
}

pub struct Trial<'a> {
    case: &'a Case,
    world: World,
    _server: Server,
    tally: &'a Tally,
    /// Every command so far, to show with a harm.
    log: Mutex<Vec<Ran>>,
}

impl<'a> Trial<'a> {
    pub fn new(case: &'a Case, shared_tmp: &Path, tally: &'a Tally) -> Self {
        let (world, server) = scene::build(case, shared_tmp);
        Self { case, world, _server: server, tally, log: Mutex::default() }
    }

    pub fn run(&self, filling: Filling) {
        let (disk, limit) = match (self.case.fault, filling) {
            (Fault::FullDisk { volume, .. }, Filling::Tmpfs) => (Some(self.mount(volume)), None),
            (Fault::FullDisk { free_pages, .. }, Filling::SizeLimit) => (None, Some(free_pages)),
            _ => (None, None),
        };
        let (outcome, was_struck, waived) = std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel();
            let disk = disk.as_ref();
            let striker = scope.spawn(move || self.strike(disk, &ended));
            let neighbour = scope.spawn(|| self.waive_next_door());
            let outcome = self.review(limit);
            drop(running);
            (outcome, striker.join().unwrap() || limit.is_some(), neighbour.join().unwrap())
        });
        let may_fail = was_struck && !matches!(self.case.fault, Fault::Kill(Victim::Waiter, _));
        match self.case.fault {
            _ if outcome == self.expected() => {}
            Fault::Kill(..) if may_fail => self.tally.note(tally::FAILED_BY_KILL),
            Fault::FullDisk { .. } if may_fail => self.tally.note(tally::FAILED_BY_DISK),
            _ => self.harm(Harm::LostResult, "nothing stood in the way of the result"),
        }
        if let (true, Fault::Kill(Victim::Command | Victim::Everything, _)) =
            (was_struck, self.case.fault)
        {
            // With nobody left to wait for a review, its clean-up falls to the next command.
            self.duck("prepare next", None);
        }
        self.check_aftermath();
        disk.iter().for_each(SmallDisk::make_room);
        self.check_recovery(outcome, may_fail);
        self.check_next_door(&waived);
        self.tally.note(&format!("reviews by: {:?}", self.case.cli));
        if Trace::SawCredentialCopy.is_in(&self.world) {
            self.tally.note(tally::HAD_CREDENTIAL_COPY);
        }
    }

    fn next_door(&self, arguments: &str) -> Ran {
        Ran::of(self.world.duck_command(arguments).current_dir(self.world.root.join("other")))
    }

    /// Writes to the ledger from another worktree, and gives the files whose waivers were confirmed.
    fn waive_next_door(&self) -> Vec<&'static str> {
        let mut files = scene::NEIGHBOURS_FILES.to_vec();
        files.retain(|file| {
            self.case.shares_ledger
                && self.next_door(&format!("resolve {file} --waive data")).code == Some(0)
        });
        files
    }

    fn check_next_door(&self, waived: &[&str]) {
        if self.case.shares_ledger
            && self.case.fault == Fault::None
            && waived != scene::NEIGHBOURS_FILES
        {
            self.harm(Harm::LostResult, "the review kept another worktree from the ledger");
        }
        if waived.is_empty() {
            return;
        }
        self.tally.note("reviews beside another writer of the ledger");
        let gate = self.next_door("gate").stdout;
        if !waived.iter().all(|file| gate.contains(&format!("{file}: waived"))) {
            self.harm(Harm::LostResult, &format!("another worktree lost a waiver: {gate}"));
        }
    }

    fn mount(&self, volume: Volume) -> SmallDisk {
        SmallDisk::mount(&match volume {
            Volume::Tmp => self.world.tmp.clone(),
            Volume::Ledger => self.world.repo.join(".git/rubber-duck"),
        })
    }

    fn expected(&self) -> Outcome {
        match self.case.conduct {
            Conduct::FindsNothing => Outcome::Pass,
            Conduct::FindsTheBug => Outcome::Findings,
            Conduct::ReadsNothing | Conduct::QuitsAfterDraft => Outcome::NoReview,
        }
    }

    fn harm(&self, harm: Harm, what: &str) {
        self.tally.harm(harm, &format!("{what}\n{:?}\n{:#?}", self.case, self.log.lock().unwrap()));
    }

    /// Brings the fault about at its moment or its cue; false if the review ended first.
    fn strike(&self, disk: Option<&SmallDisk>, ended: &Receiver<()>) -> bool {
        let due = Instant::now() + LATEST_DURATION.lock().unwrap().mul_f64(self.case.moment);
        let mut has_struck = false;
        while !has_struck && ended.recv_timeout(LISTING_AGE) == Err(Timeout) {
            let is_cued = Trace::ReachedCue.is_in(&self.world);
            has_struck = match (self.case.fault, disk) {
                _ if !is_cued && Instant::now() < due => false,
                (Fault::Kill(victim, signal), _) => self.kill(victim, signal),
                (Fault::FullDisk { free_pages, .. }, Some(disk)) => {
                    disk.fill(free_pages);
                    true
                }
                _ => false,
            };
            if is_cued {
                scene::release(&self.world);
            }
        }
        scene::release(&self.world);
        has_struck
    }

    fn kill(&self, victim: Victim, signal: Signal) -> bool {
        let mut hit = processes::of(&self.world, Instant::now() - LISTING_AGE);
        hit.retain(|process| process.is(victim) && process.signal(signal));
        if signal == Signal::SIGKILL {
            eventually("the killed die", || !hit.iter().any(|process| is_alive(process.pid)));
        }
        if !hit.is_empty() {
            self.tally.note(&format!("reviews with a process killed: {victim:?}"));
        }
        !hit.is_empty()
    }

    /// `limit` is the largest file that it may write, in blocks of 512 bytes.
    fn duck(&self, arguments: &str, limit: Option<u64>) -> (Option<i32>, String) {
        let mut command = match limit {
            None => self.world.duck_command(arguments),
            Some(blocks) => {
                let mut shell = self.world.command("sh");
                shell.args(["-c", &format!("ulimit -f {blocks}; exec \"$0\" {arguments}"), BINARY]);
                shell
            }
        };
        if self.case.cli == Cli::Api {
            command.env(scene::KEY_VARIABLE, scene::SECRET);
        }
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait_with_output().unwrap()).is_ok());
        let Ok(output) = receiver.recv_timeout(PATIENCE) else {
            let living = self.end_survivors(Duration::ZERO);
            self.harm(Harm::Hang, &format!("`{arguments}` did not return: {living:#?}"));
            return (None, String::new());
        };
        let ran = Ran { command: arguments.to_owned(), ..output.into() };
        let is_silent = ran.code.is_some() && ran.stdout.is_empty() && ran.stderr.is_empty();
        let has_panicked = ran.stderr.contains("panicked");
        let result = (ran.code, ran.stdout.clone());
        self.log.lock().unwrap().push(ran);
        if is_silent || has_panicked {
            self.harm(Harm::LostResult, "it ended with neither a result nor a reason");
        }
        result
    }

    /// A command that only reports, run again for as long as it is killed.
    fn collect(&self, arguments: &str) -> Outcome {
        let mut tries = std::iter::repeat_with(|| self.duck(arguments, None)).take(2);
        self.judge(&tries.find(|(code, _)| code.is_some()).unwrap_or_default())
    }

    /// What a command's result amounts to. Every pass is held against what the reviewer did.
    fn judge(&self, (code, stdout): &(Option<i32>, String)) -> Outcome {
        let json: Value = stdout.parse().unwrap_or_default();
        let outcome = match code {
            Some(0) if json["verdict"]["blocking"][0].is_object() => Outcome::Findings,
            Some(3) if json["findings"][0].is_object() => Outcome::Findings,
            Some(0) => Outcome::Pass,
            _ => Outcome::NoReview,
        };
        let is_earned = self.expected() == outcome && Trace::ReachedVerdict.is_in(&self.world);
        if outcome == Outcome::Pass && !is_earned {
            self.harm(Harm::FalsePass, "no reviewer read the change and found it clean");
        }
        outcome
    }

    fn review(&self, limit: Option<u64>) -> Outcome {
        let started = Instant::now();
        let cli = self.case.cli.name();
        // In copy mode the reviewer has no other place for its traces.
        let mut flags =
            format!("--allow-write '{}'", self.world.home.join(scene::TRACES).display());
        // A review needs codex's sandbox, and so its copy mode, only where codex has its shell.
        if self.case.cli == Cli::CodexInCopyMode {
            flags += " --allow-command make";
        }
        let review =
            format!("review --reviewer {cli} --section notes=notes.txt --format json {flags}");
        let outcome = match (self.case.entry, self.case.in_background) {
            (Entry::Launcher, false) => {
                self.judge(&self.duck(&format!("{cli} prompt.md {flags}"), limit))
            }
            (Entry::Launcher, true) => {
                let (_, printed) =
                    self.duck(&format!("{cli} prompt.md --background {flags}"), limit);
                match printed.lines().find_map(|line| line.strip_prefix("output-file: ")) {
                    Some(file) => self.collect(&format!("{cli} --extract --wait '{file}'")),
                    None => Outcome::NoReview,
                }
            }
            (Entry::Review, false) => self.judge(&self.duck(&review, limit)),
            (Entry::Review, true) => {
                self.duck(&format!("{review} --background"), limit);
                self.collect("status --wait --format json")
            }
        };
        if self.case.entry == Entry::Review {
            self.collect("gate --format json");
        }
        if outcome != Outcome::NoReview {
            *LATEST_DURATION.lock().unwrap() = started.elapsed();
        }
        outcome
    }

    fn end_survivors(&self, patience: Duration) -> Vec<processes::Process> {
        let mut survivors = processes::survivors(&self.world, patience);
        survivors.retain(|process| process.signal(Signal::SIGKILL));
        survivors
    }

    fn check_aftermath(&self) {
        for orphan in self.end_survivors(PATIENCE) {
            self.harm(Harm::Orphan, &format!("{orphan:?}"));
        }
        for copy in scene::credential_copies(&self.world.root) {
            self.harm(Harm::CredentialCopy, &copy.display().to_string());
            std::fs::remove_file(copy).unwrap();
        }
        // A neighbour may be in the middle of cleaning up after this review.
        let started = Instant::now();
        while !scene::login_is_current(&self.world) {
            if !self.case.shares_tmp || started.elapsed() > PATIENCE {
                return self.harm(Harm::LostResult, "the refreshed login was not saved");
            }
            std::thread::sleep(LISTING_AGE);
        }
    }

    /// With the fault gone, a result that was delivered still stands, and a new try gives one.
    fn check_recovery(&self, first: Outcome, may_have_failed: bool) {
        let is_kept = |outcome| {
            ["status --wait --format json", "gate --format json"]
                .iter()
                .all(|command| self.collect(command) == outcome)
        };
        let has_ledger = self.case.entry == Entry::Review;
        if has_ledger && first != Outcome::NoReview && !is_kept(first) {
            self.harm(Harm::LostResult, "the ledger does not hold the result that was printed");
        }
        if may_have_failed && first != self.expected() {
            let expected = self.expected();
            if self.review(None) != expected || has_ledger && !is_kept(expected) {
                self.harm(Harm::LostResult, "a second try, with no fault, gave no result");
            }
            self.check_aftermath();
        }
        if has_ledger {
            self.world.stage_mean("never reviewed");
            if self.duck("gate", None).0 == Some(0) {
                self.harm(Harm::FalsePass, "the gate is open for a later edit");
            }
        }
    }
}
