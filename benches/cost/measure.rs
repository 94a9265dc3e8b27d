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

fn lower_quartile(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 4]
}

/// A number from a `status` file under /proc.
pub fn status_field(file: impl AsRef<std::path::Path>, name: &str) -> u64 {
    let status = std::fs::read_to_string(file).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let value = value.unwrap_or_else(|| panic!("no {name}: the process has exited"));
    value.trim().trim_end_matches(" kB").parse().unwrap()
}

pub fn mebibytes(pid: u32, name: &str) -> f64 {
    status_field(format!("/proc/{pid}/status"), name) as f64 / 1024.0
}

/// The command's peak resident MiB, and its JSON. The result must be larger than a pipe, so that
/// the command is still there when it starts to arrive; `ru_maxrss` would count git and us too.
pub fn peak_memory(command: &mut Command) -> (f64, serde_json::Value) {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    let mut json = vec![0];
    stdout.read_exact(&mut json).unwrap();
    let peak = mebibytes(child.id(), "VmHWM");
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
    println!("| {what} | {subject:.1?} | {against} {floor:.1?} | {ratio:.1}x | {goal}x | {met} |");
}

pub fn print_amount(what: &str, amount: f64, unit: &str, goal: f64) {
    println!("| {what} | | | {amount:.1} {unit} | {goal} {unit} | {} |", verdict(amount <= goal));
}

/// "Near flat" is taken as no more than double, for ten times the input.
pub fn print_memory_growth(what: &str, large: f64, usual: f64) {
    let (ratio, met) = (large / usual, verdict(large <= 2.0 * usual));
    println!("| {what} | {large:.1} MiB | usual size {usual:.1} MiB | {ratio:.1}x | 2x | {met} |");
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}
