//! Finds and ends every process that a reviewer or a sandboxed script has started.
//!
//! Killing the process group is not enough. A reviewer's CLI may start a command in a session of
//! its own, and that command keeps running when the CLI dies. So we put a tag into the environment
//! of the first process, which its descendants inherit. To end them, we list all processes and take
//! those with the tag, those in the group, and all descendants of either.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getsid};

/// The variable that holds the tag. It identifies a process even after its parents have died, and
/// unlike a pid it is never reused for an unrelated process.
const TAG: &str = "RUBBER_DUCK_REVIEW";

/// How many listings in a row must show no process of the tree before we believe that none is left.
const EMPTY_LISTINGS: u32 = 3;

/// One row in a listing of the running processes.
struct Process {
    pid: i32,
    parent: i32,
    group: i32,
}

/// A command that was tagged with `mark`, and all its descendants.
pub struct ProcessTree {
    /// The tag as an entry of the environment: `NAME=id`.
    tag: String,
    /// The process group of the marked command. It is unknown once the command's parent has died.
    group: Option<Pid>,
    /// Our own pid, if we are the monitor. All children of a monitor belong to the tree.
    monitor: Option<i32>,
    /// The session that a monitor led before it died.
    session: Option<i32>,
}

impl ProcessTree {
    /// Tags the command so that its descendants can be found by `id`. The caller must start it as
    /// the leader of a process group.
    pub fn mark(command: &mut Command, id: &str) {
        command.env(TAG, id);
        platform::end_with_parent(command);
    }

    /// The tree as the monitor of a call sees it, which includes all children of this process.
    pub fn of_monitor(id: &str, reviewer: Pid) -> Self {
        Self { monitor: Some(Pid::this().as_raw()), ..Self::of_group(id, Some(reviewer)) }
    }

    /// The processes that are tagged with `id` or are in the process `group`, with their
    /// descendants.
    pub fn of_group(id: &str, group: Option<Pid>) -> Self {
        Self { tag: format!("{TAG}={id}"), group, monitor: None, session: None }
    }

    /// The processes that a dead monitor has left behind. `monitor` is the pid that it had.
    pub fn orphaned(id: &str, monitor: Option<u32>) -> Self {
        Self { session: monitor.map(u32::cast_signed), ..Self::of_group(id, None) }
    }

    /// Sends SIGTERM to every process of the tree, and SIGKILL to whatever is left after `grace`.
    pub fn end(&self, grace: Duration) {
        let started = Instant::now();
        let mut members = HashSet::new();
        let mut pause = Duration::from_millis(2);
        let mut empty_listings = 0;
        // A process that is stuck in the kernel survives SIGKILL, and must not hang us too.
        while started.elapsed() < grace + Duration::from_secs(2) {
            let found = self.members(&members);
            // One listing misses a process that forks and exits while it is being made.
            empty_listings = if found.is_empty() { empty_listings + 1 } else { 0 };
            if empty_listings == EMPTY_LISTINGS {
                break;
            }
            let newcomers = &found - &members;
            signal(&newcomers, Signal::SIGTERM);
            // A stopped process cannot handle SIGTERM until it is continued.
            signal(&newcomers, Signal::SIGCONT);
            if started.elapsed() >= grace {
                signal(&found, Signal::SIGKILL);
            }
            pause = if found.is_empty() { Duration::from_millis(2) } else { pause * 2 };
            pause = pause.min(Duration::from_millis(50));
            std::thread::sleep(pause);
            members = found;
        }
        // A process that forks faster than we list escapes every listing, but not a signal to its
        // group.
        if let Some(group) = self.group {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }

    /// The pids of the tree's living processes. `known` are those of the previous listing.
    fn members(&self, known: &HashSet<i32>) -> HashSet<i32> {
        let this = Pid::this().as_raw();
        let mut table = platform::living();
        table.retain(|process| process.pid != this);
        let tagged = platform::tagged(&table, &self.tag);
        // The session finds a process that has cleared its environment. But if the dead monitor's
        // pid is in use again, the session with that number is somebody else's.
        let session =
            self.session.filter(|leader| !table.iter().any(|process| process.pid == *leader));
        let is_root = |process: &&Process| {
            session.is_some()
                && getsid(Some(Pid::from_raw(process.pid))).ok().map(Pid::as_raw) == session
                || known.contains(&process.pid)
                || tagged.contains(&process.pid)
                || self.monitor == Some(process.parent)
                || self.group == Some(Pid::from_raw(process.group))
        };
        let mut members: HashSet<i32> =
            table.iter().filter(is_root).map(|process| process.pid).collect();
        // Add the children of members, and the groups that members lead, until nothing is new.
        loop {
            let before = members.len();
            for process in &table {
                if members.contains(&process.parent) || members.contains(&process.group) {
                    members.insert(process.pid);
                }
            }
            if members.len() == before {
                return members;
            }
        }
    }
}

fn signal(pids: &HashSet<i32>, signal: Signal) {
    for pid in pids {
        let _ = kill(Pid::from_raw(*pid), signal);
    }
}

/// The command lines of this process's ancestors, each as its words, starting with the parent.
pub fn commands_above() -> Vec<Vec<String>> {
    let table = platform::living();
    let parent_of =
        |pid: &i32| table.iter().find(|process| process.pid == *pid).map(|process| process.parent);
    let above = std::iter::successors(parent_of(&Pid::this().as_raw()), parent_of);
    // A listing is not made in one instant, so its parents may form a cycle.
    above.take(table.len()).map(platform::command_line).collect()
}

/// Asks the kernel to make this process the parent of its orphaned descendants. Returns false if
/// the system cannot do that.
pub fn adopt_orphans() -> bool {
    platform::adopt_orphans()
}

#[cfg(target_os = "linux")]
mod platform {
    use std::os::unix::process::CommandExt;

    use nix::sys::prctl;

    use super::{Command, HashSet, Process, Signal};

    pub fn adopt_orphans() -> bool {
        prctl::set_child_subreaper(true).is_ok()
    }

    /// Has the kernel send the command SIGTERM when its parent dies. A reviewer then stops spending
    /// money at once, even if its monitor is killed while nobody is waiting for it.
    pub fn end_with_parent(command: &mut Command) {
        // SAFETY: `prctl` is async-signal-safe and touches no memory.
        unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGTERM)?)) };
    }

    pub fn living() -> Vec<Process> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| describe(entry.file_name().to_str()?.parse().ok()?)).collect()
    }

    /// Reads one process from `/proc`. `None` if it has exited, which includes a zombie.
    fn describe(pid: i32) -> Option<Process> {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The program's name is in parentheses, and may itself contain spaces and parentheses.
        let after_name = std::str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?;
        let mut fields = after_name.split_whitespace();
        fields.next().filter(|state| !["Z", "X"].contains(state))?;
        Some(Process {
            pid,
            parent: fields.next()?.parse().ok()?,
            group: fields.next()?.parse().ok()?,
        })
    }

    pub fn command_line(pid: i32) -> Vec<String> {
        let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&words).split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn tagged(table: &[Process], tag: &str) -> HashSet<i32> {
        let has_tag = |pid: &i32| {
            std::fs::read(format!("/proc/{pid}/environ"))
                .is_ok_and(|all| all.split(|byte| *byte == 0).any(|entry| entry == tag.as_bytes()))
        };
        table.iter().map(|process| process.pid).filter(has_tag).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::{Command, HashSet, Process};

    pub fn adopt_orphans() -> bool {
        false
    }

    pub fn end_with_parent(_: &mut Command) {}

    /// Runs `ps`, and returns one row of words for each process except `ps` itself.
    fn ps(arguments: &[&str]) -> Vec<Vec<String>> {
        let mut command = Command::new("/bin/ps");
        let Ok(child) = command.args(arguments).stdout(std::process::Stdio::piped()).spawn() else {
            return Vec::new();
        };
        let own_pid = child.id().to_string();
        let listing = child.wait_with_output().map(|output| output.stdout).unwrap_or_default();
        String::from_utf8_lossy(&listing)
            .lines()
            .map(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>())
            .filter(|row| row.first() != Some(&own_pid))
            .collect()
    }

    pub fn living() -> Vec<Process> {
        let describe = |row: Vec<String>| match row.as_slice() {
            [pid, parent, group, state] if !state.starts_with('Z') => Some(Process {
                pid: pid.parse().ok()?,
                parent: parent.parse().ok()?,
                group: group.parse().ok()?,
            }),
            _ => None,
        };
        ps(&["-axo", "pid=,ppid=,pgid=,stat="]).into_iter().filter_map(describe).collect()
    }

    pub fn command_line(pid: i32) -> Vec<String> {
        ps(&["-ww", "-o", "command=", "-p", &pid.to_string()]).concat()
    }

    pub fn tagged(_: &[Process], tag: &str) -> HashSet<i32> {
        let rows = ps(&["-xEww", "-o", "pid=,command="]).into_iter();
        rows.filter(|row| row.iter().any(|word| word == tag))
            .filter_map(|row| row.first()?.parse().ok())
            .collect()
    }
}
