//! The launcher's commands.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;

use crate::captures;
use crate::measure::{self, in_turns, print_ratio, print_time, repeated, time};
use crate::support::{REVIEWERS, World, shell, tool, verdict};

const CAPTURE_BYTES: usize = 10_000_000;
/// Enough for a report that is larger than a pipe, which `peak_memory` needs.
const FINDINGS: usize = 1_000;
/// Every command that mints a directory looks over those of earlier reviews.
const EARLIER_REVIEWS: usize = 24;
/// A shorter wait feels instant.
const INSTANT: Duration = Duration::from_millis(100);

/// Its reviewer gives a verdict, and exits once a line is written to the FIFO `~/exit`.
fn world_with_held_reviewer() -> World {
    let world = World::with_change("fine");
    world.write("prompt.md", "Review `git diff --cached`.\n");
    nix::unistd::mkfifo(&world.home.join("exit"), Mode::S_IRWXU).unwrap();
    world.play(vec![tool("git diff --cached"), verdict(&[], &[]), shell("read x < ~/exit")]);
    world
}

/// The `--wait` for a new background launch.
fn launch(world: &World) -> Command {
    let printed = world.duck("codex prompt.md --background").exits(0).stdout;
    let output_file = printed.lines().find_map(|line| line.strip_prefix("output-file: "));
    let mut wait = world.duck_command("codex --extract --wait");
    wait.arg(output_file.unwrap()).stdout(Stdio::null());
    wait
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
    print_time("`prepare`", repeated(40, prepare), INSTANT);
}

pub fn wait() {
    let world = world_with_held_reviewer();
    let from_exit = || {
        let mut waiter = launch(&world).spawn().unwrap();
        let mut exit = open_exit(&world);
        std::thread::sleep(Duration::from_millis(50));
        let started = Instant::now();
        exit.write_all(b"\n").unwrap();
        assert!(waiter.wait().unwrap().success());
        started.elapsed()
    };
    print_time("Reviewer's exit to `--wait` returning", repeated(20, from_exit), INSTANT);
}

pub fn extract() {
    for reviewer in REVIEWERS {
        let world = World::new();
        let what = format!("`{reviewer} --extract`");
        let extract =
            |file: &Path| world.duck_command(&format!("{reviewer} --extract '{}'", file.display()));
        let [small, large, larger] = [1, 10, 50]
            .map(|scale| captures::finished(&world, reviewer, scale * CAPTURE_BYTES, FINDINGS));

        let wc = which::which("wc").unwrap();
        let count_lines = || time(world.command(&wc).arg("-l").arg(&small), 0);
        let times = in_turns(21, || time(&mut extract(&small), 0), count_lines);
        print_ratio(&format!("{what}, 10 MB"), "`wc -l`", times, 100.0);

        let peaks = [small, large, larger].map(|file| {
            let (peak, report) = measure::peak_memory(&mut extract(&file));
            assert_eq!(report["verdict"]["blocking"].as_array().unwrap().len(), FINDINGS);
            format!("{peak:.1}")
        });
        println!("| {what}, peak MiB at 10, 100 and 500 MB | {} | | | flat | |", peaks.join(", "));
    }
}
