//! The processes of one world. Each inherits the path of that world's script, which nothing else
//! on the machine has in its environment, so none but our own is ever signalled.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::case::Victim;
use crate::support::script::SCRIPT_VARIABLE;
use crate::support::{REVIEWERS, World};

/// Fifty threads that each read all of /proc would starve the reviews, so they share a listing.
pub const LISTING_AGE: Duration = Duration::from_millis(40);

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    script: String,
    arguments: Vec<String>,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let words = |name: &str| {
            let text = std::fs::read_to_string(format!("/proc/{pid}/{name}")).ok()?;
            Some(text.split_terminator('\0').map(str::to_owned).collect::<Vec<_>>())
        };
        let script = words("environ")?.into_iter().find_map(|entry| {
            Some(entry.strip_prefix(SCRIPT_VARIABLE)?.strip_prefix('=')?.to_owned())
        })?;
        Some(Self { pid, script, arguments: words("cmdline")? })
    }

    pub fn is(&self, victim: Victim) -> bool {
        let program = self.arguments.first().and_then(|path| path.rsplit('/').next());
        let has = |word: &str| self.arguments.iter().any(|argument| argument == word);
        let role = match program.unwrap_or_default() {
            "rubber-duck" if has("--capture") => Victim::Monitor,
            "rubber-duck" if has("--wait") || has("gate") => Victim::Waiter,
            "rubber-duck" => Victim::Command,
            "git" => Victim::Git,
            name if name == "agent" || REVIEWERS.contains(&name) => Victim::Reviewer,
            _ => return false,
        };
        role == victim || victim == Victim::Everything
    }

    /// False if it has gone since it was listed.
    pub fn signal(&self, signal: Signal) -> bool {
        Self::read(self.pid).is_some_and(|now| now.script == self.script)
            && kill(Pid::from_raw(self.pid), signal).is_ok()
    }
}

/// Those that lived at some moment after `since`.
pub fn of(world: &World, since: Instant) -> Vec<Process> {
    static LISTING: Mutex<Option<(Instant, Vec<Process>)>> = Mutex::new(None);
    let mut listing = LISTING.lock().unwrap();
    listing.take_if(|(taken, _)| *taken < since);
    let (_, all) = listing.get_or_insert_with(|| {
        let (taken, entries) = (Instant::now(), std::fs::read_dir("/proc").unwrap().flatten());
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        (taken, pids.filter_map(Process::read).collect())
    });
    let is_own =
        |process: &&Process| std::path::Path::new(&process.script).starts_with(&world.root);
    all.iter().filter(is_own).cloned().collect()
}

/// Whoever is still there after `patience`.
pub fn survivors(world: &World, patience: Duration) -> Vec<Process> {
    let started = Instant::now();
    let mut empty_listings = 0;
    loop {
        let asked = Instant::now();
        std::thread::sleep(LISTING_AGE);
        let living = of(world, asked);
        // One listing can miss a process that is in the middle of an exec.
        empty_listings = if living.is_empty() { empty_listings + 1 } else { 0 };
        if empty_listings == 2 || started.elapsed() > patience {
            return living;
        }
    }
}
