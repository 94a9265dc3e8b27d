//! The launcher's commands.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;

use crate::captures;
use crate::measure::{self, in_turns, print_amount, print_memory_growth, print_ratio, time};
use crate::support::{REVIEWERS, World, shell, tool, verdict};

pub const USUAL_CAPTURE_BYTES: usize = 100_000_000;
pub const USUAL_FINDINGS: usize = 200;
/// Every command that mints a directory looks over those of earlier reviews.
const EARLIER_REVIEWS: usize = 24;
const IDLE: Duration = Duration::from_secs(3);

fn time_true(world: &World) -> Duration {
    time(&mut world.command("/bin/true"), 0)
}

/// Its reviewer gives a verdict, and exits once a line is written to the FIFO `~/exit`.
fn world_with_held_reviewer() -> World {
    let world = World::with_change("fine");
    world.write("prompt.md", "Review `git diff --cached`.\n");
    nix::unistd::mkfifo(&world.home.join("exit"), Mode::S_IRWXU).unwrap();
    world.play(vec![tool("git diff --cached"), verdict(&[], &[]), shell("read x < ~/exit")]);
    world
}

/// The `--wait` for a new background launch, and its monitor's pid.
fn launch(world: &World) -> (Command, u32) {
    let printed = world.duck("codex prompt.md --background").exits(0).stdout;
    let field = |name| printed.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    let mut wait = world.duck_command("codex --extract --wait");
    wait.arg(field("output-file: ")).stdout(Stdio::null());
    (wait, field("pid: ").parse().unwrap())
}

/// Returns once the reviewer is held.
fn open_exit(world: &World) -> std::fs::File {
    std::fs::File::options().write(true).open(world.home.join("exit")).unwrap()
}

pub fn prepare() {
    let world = World::with_change("fine");
    world.play(vec![tool("git diff --cached"), verdict(&[], &[])]);
    for _ in 0..EARLIER_REVIEWS {
        world.sh("p=$(rubber-duck prepare api); echo Review. > $p; rubber-duck codex $p");
    }
    let prepare = || {
        let mut command = world.duck_command("prepare api");
        let started = Instant::now();
        let output = command.output().unwrap();
        let elapsed = started.elapsed();
        let path = String::from_utf8(output.stdout).unwrap();
        std::fs::remove_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        elapsed
    };
    print_ratio("`prepare`", "`/bin/true`", in_turns(400, prepare, || time_true(&world)), 3.0);
}

pub fn wait() {
    let world = world_with_held_reviewer();
    let from_exit = || {
        let mut waiter = launch(&world).0.spawn().unwrap();
        let mut exit = open_exit(&world);
        std::thread::sleep(Duration::from_millis(50));
        let started = Instant::now();
        exit.write_all(b"\n").unwrap();
        assert!(waiter.wait().unwrap().success());
        started.elapsed()
    };
    let times = in_turns(60, from_exit, || time_true(&world));
    print_ratio("Reviewer's exit to `--wait` returning", "`/bin/true`", times, 15.0);
}

pub fn idle_monitor() {
    let world = world_with_held_reviewer();
    world.play(vec![tool("git diff --cached"), shell("read x < ~/exit"), verdict(&[], &[])]);
    let (mut wait, pid) = launch(&world);
    let mut exit = open_exit(&world);
    std::thread::sleep(Duration::from_millis(500));
    let switches = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
        let of_thread = |thread: std::fs::DirEntry| {
            ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"]
                .map(|name| measure::status_field(thread.path().join("status"), name))
        };
        threads.flat_map(of_thread).sum()
    };
    let before = switches();
    std::thread::sleep(IDLE);
    let per_second = (switches() - before) as f64 / IDLE.as_secs_f64();
    print_amount("Idle monitor, resident", measure::mebibytes(pid, "VmRSS"), "MiB", 6.0);
    let private = measure::mebibytes(pid, "RssAnon");
    print_amount("Idle monitor, not shared with other monitors", private, "MiB", 6.0);
    print_amount("Idle monitor, wake-ups", per_second, "a second", 0.0);
    exit.write_all(b"\n").unwrap();
    assert!(wait.status().unwrap().success());
}

pub fn extract() {
    for reviewer in REVIEWERS {
        let world = World::new();
        let [usual, large] = [1, 10].map(|scale| {
            let findings = scale * USUAL_FINDINGS;
            (captures::finished(&world, reviewer, scale * USUAL_CAPTURE_BYTES, findings), findings)
        });
        let extract =
            |file: &Path| world.duck_command(&format!("{reviewer} --extract '{}'", file.display()));
        let [usual_peak, large_peak] = [&usual, &large].map(|(file, findings)| {
            let (peak, report) = measure::peak_memory(&mut extract(file));
            assert_eq!(report["verdict"]["blocking"].as_array().unwrap().len(), *findings);
            peak
        });
        let wc = which::which("wc").unwrap();
        let count_lines = || time(world.command(&wc).arg("-l").arg(&usual.0), 0);
        let time_usual = || time(&mut extract(&usual.0), 0);

        let what = format!("`{reviewer} --extract`");
        let times = in_turns(21, time_usual, count_lines);
        print_ratio(&format!("{what}, 100 MB"), "`wc -l`", times, 7.0);
        print_amount(&format!("{what}, 100 MB, peak memory"), usual_peak, "MiB", 12.0);
        let times = in_turns(5, || time(&mut extract(&large.0), 0), time_usual);
        print_ratio(&format!("{what}, 1 GB"), "usual size", times, 10.0);
        print_memory_growth(&format!("{what}, 1 GB, peak memory"), large_peak, usual_peak);
    }
}
