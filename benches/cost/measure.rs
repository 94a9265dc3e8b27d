//! Timing, peak memory, and the rows of the table.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// From the spawn to the exit, which must be with `code`.
pub fn time(command: &mut Command, code: i32) -> Duration {
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    let started = Instant::now();
    let output = command.output().unwrap();
    let elapsed = started.elapsed();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{command:?}\n{stderr}");
    elapsed
}

/// The lower quartile of each, taken in turns. Other work on the machine only ever adds time,
/// and taking turns gives both the same share of it.
pub fn in_turns(
    rounds: usize,
    mut subject: impl FnMut() -> Duration,
    mut floor: impl FnMut() -> Duration,
) -> (Duration, Duration) {
    let (subjects, floors) = (0..rounds).map(|_| (subject(), floor())).unzip();
    (lower_quartile(subjects), lower_quartile(floors))
}

/// The lower quartile of `rounds` runs.
pub fn repeated(rounds: usize, subject: impl FnMut() -> Duration) -> Duration {
    lower_quartile(std::iter::repeat_with(subject).take(rounds).collect())
}

fn lower_quartile(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 4]
}

fn peak_mebibytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let value = value.expect("the process has exited");
    value.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

/// The command's peak resident MiB, and its JSON. The result must be larger than a pipe, so that
/// the command is still there when it starts to arrive; `ru_maxrss` would count git and us too.
pub fn peak_memory(command: &mut Command) -> (f64, serde_json::Value) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    let mut json = vec![0];
    stdout.read_exact(&mut json).unwrap();
    let peak = peak_mebibytes(child.id());
    stdout.read_to_end(&mut json).unwrap();
    child.wait().unwrap();
    (peak, serde_json::from_slice(&json).unwrap())
}

pub fn print_heading() {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap();
    let cores = std::thread::available_parallelism().unwrap();
    println!("{cores} cores, load average {}\n", load.split(' ').next().unwrap());
    println!("| What | Measured | Against | Result | Goal | |\n|---|---|---|---|---|---|");
}

pub fn print_ratio(what: &str, against: &str, (subject, floor): (Duration, Duration), goal: f64) {
    let ratio = subject.as_secs_f64() / floor.as_secs_f64();
    let met = verdict(ratio <= goal);
    println!("| {what} | {subject:.1?} | {against} {floor:.1?} | {ratio:.2}x | {goal}x | {met} |");
}

pub fn print_time(what: &str, time: Duration, goal: Duration) {
    println!("| {what} | {time:.1?} | | | {goal:?} | {} |", verdict(time <= goal));
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
