//! `review` and `gate` in a large repository.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::captures;
use crate::launcher::{USUAL_CAPTURE_BYTES, USUAL_FINDINGS};
use crate::measure::{self, in_turns, print_amount, print_memory_growth, print_ratio, time};
use crate::support::script::honest;
use crate::support::{World, shell};

const FILES: usize = 20_000;
const FILES_PER_DIRECTORY: usize = 20;
const USUAL_CHANGED_FILES: usize = 40;
const ADDED_LINES: usize = 30;

fn path(file: usize) -> String {
    let directory = file / FILES_PER_DIRECTORY;
    format!("package_{}/module_{directory}/part_{file}.py", directory / 25)
}

fn lines(file: usize, numbers: std::ops::Range<usize>) -> String {
    numbers.map(|line| format!("value_{file}_{line} = compute(inputs, {line})\n")).collect()
}

fn committed(file: usize) -> String {
    lines(file, 0..60)
}

/// A packed repository in which `changed` files, spread evenly, have staged edits that hold
/// `findings` marks for the fake reviewer.
fn project(changed: usize, findings: usize) -> World {
    let world = World::unborn();
    let mut import = world.command("git");
    let mut import = import.args(["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stream = std::io::BufWriter::new(import.stdin.take().unwrap());
    write!(stream, "commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n")
        .unwrap();
    for file in 0..FILES {
        let text = committed(file);
        write!(stream, "M 644 inline {}\ndata {}\n{text}", path(file), text.len()).unwrap();
    }
    drop(stream);
    assert!(import.wait().unwrap().success());
    world.sh("git reset -q --hard");
    for file in (0..FILES).step_by(FILES / changed) {
        let marks: String = (0..findings / changed)
            .map(|mark| format!("check_{mark}() # BUG: check {mark} of part {file} can fail\n"))
            .collect();
        world.write(path(file), committed(file) + &lines(file, 100..100 + ADDED_LINES) + &marks);
    }
    world.sh("git add -u");
    world
}

/// A first review, once the last one has left nothing to compete with it.
fn first_review(world: &World) -> Command {
    await_removal(world);
    world.sh("rm -rf .git/rubber-duck \"$TMPDIR\"/*");
    world.duck_command("review --reviewer codex --format json")
}

fn snapshots(world: &World) -> usize {
    let directories = std::fs::read_dir(&world.tmp).unwrap().flatten();
    directories.filter(|directory| directory.path().join("repo").exists()).count()
}

/// A busy disk can take minutes over it.
fn await_removal(world: &World) {
    let started = Instant::now();
    while snapshots(world) > 0 {
        assert!(started.elapsed() < Duration::from_secs(600), "the snapshot is never removed");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn time_first_review(world: &World, code: i32, mut on_result: impl FnMut()) -> Duration {
    let elapsed = time(&mut first_review(world), code);
    on_result();
    await_removal(world);
    elapsed
}

pub fn review_and_gate() {
    let world = project(USUAL_CHANGED_FILES, 0);
    let git = |arguments: &[&str]| time(world.command("git").args(arguments), 0);
    let mut waited_for_removal = 0.0;
    let review =
        || time_first_review(&world, 0, || waited_for_removal += f64::from(snapshots(&world) == 0));
    let copy = world.tmp.join("copy");
    let check_out = || {
        let elapsed = git(&["checkout-index", "--all", &format!("--prefix={}/", copy.display())]);
        std::fs::remove_dir_all(&copy).unwrap();
        elapsed
    };
    let times = in_turns(7, review, check_out);
    print_ratio("`review`, 40 files of 20,000", "`git checkout-index`", times, 1.5);
    print_amount("Results that came after the removal", waited_for_removal, "of 7", 0.0);

    let gate = || time(&mut world.duck_command("gate"), 0);
    let times = in_turns(100, gate, || git(&["diff", "--cached", "--raw"]));
    print_ratio("`gate` there", "`git diff --cached --raw`", times, 3.0);
}

/// A project whose review has `scale` times the usual files, findings and output.
fn scaled(scale: usize) -> (World, f64) {
    let world = project(scale * USUAL_CHANGED_FILES, scale * USUAL_FINDINGS);
    time_first_review(&world, 3, || {});
    let mut share = std::fs::File::create(world.home.join("calls.jsonl")).unwrap();
    let bytes = scale * USUAL_CAPTURE_BYTES / world.calls().len();
    captures::write_tool_calls("codex", bytes, &mut share);
    world.play([vec![shell("cat ~/calls.jsonl")], honest()].concat());

    let (peak, report) = measure::peak_memory(&mut first_review(&world));
    let count = |list: &serde_json::Value| list.as_array().unwrap().len();
    assert_eq!(count(&report["findings"]), scale * USUAL_FINDINGS);
    assert_eq!(count(&report["coverage"]["read"]), scale * USUAL_CHANGED_FILES);
    (world, peak)
}

pub fn ten_times() {
    let [(usual, usual_peak), (large, large_peak)] = [1, 10].map(scaled);
    let review = |world| time_first_review(world, 3, || {});
    let what = "`review`, 400 files, 2,000 findings, 1 GB";
    print_ratio(what, "usual size", in_turns(3, || review(&large), || review(&usual)), 10.0);
    print_memory_growth(&format!("{what}, peak memory"), large_peak, usual_peak);
    let gate = |world: &World| time(&mut world.duck_command("gate"), 3);
    print_ratio("`gate` there", "usual size", in_turns(20, || gate(&large), || gate(&usual)), 10.0);
}
