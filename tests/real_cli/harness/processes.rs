//! The processes of one test, found by the private HOME in their environment.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::World;

struct Process {
    pid: i32,
    command_line: String,
    environment: String,
}

impl World {
    /// The command line of each live process that was started in this world.
    pub fn processes(&self) -> Vec<String> {
        self.own_processes().map(|process| process.command_line).collect()
    }

    fn own_processes(&self) -> impl Iterator<Item = Process> {
        let home = format!("HOME={} ", self.home.display());
        all().into_iter().filter(move |process| process.environment.contains(&home))
    }
}

/// A failed test must not leave its background review running.
impl Drop for World {
    fn drop(&mut self) {
        for process in self.own_processes() {
            let _ = kill(Pid::from_raw(process.pid), Signal::SIGKILL);
        }
    }
}

#[cfg(target_os = "linux")]
fn all() -> Vec<Process> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let process = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let read = |name| {
            let words = std::fs::read(entry.path().join(name)).ok()?;
            Some(String::from_utf8_lossy(&words).replace('\0', " "))
        };
        Some(Process { pid, command_line: read("cmdline")?, environment: read("environ")? })
    };
    entries.filter_map(process).collect()
}

#[cfg(not(target_os = "linux"))]
fn all() -> Vec<Process> {
    let listing = |flags: &str| -> std::collections::BTreeMap<i32, String> {
        let ps = std::process::Command::new("ps").args([flags, "-o", "pid=,args="]).output();
        let row = |line: &str| {
            let (pid, words) = line.trim_start().split_once(' ')?;
            Some((pid.parse().ok()?, format!("{words} ")))
        };
        String::from_utf8_lossy(&ps.unwrap().stdout).lines().filter_map(row).collect()
    };
    let mut with_environment = listing("-AwwE");
    let process = |(pid, command_line)| {
        Some(Process { pid, command_line, environment: with_environment.remove(&pid)? })
    };
    listing("-Aww").into_iter().filter_map(process).collect()
}
