//! `review` and `gate` in a large repository, and on a large change.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::measure::{in_turns, peak_memory, print_ratio, print_time, repeated, time};
use crate::support::World;

const FILES: usize = 20_000;
const FILES_PER_DIRECTORY: usize = 20;
const CHANGED_FILES: usize = 40;
const ADDED_LINES: usize = 30;
const STORED_PASSES: usize = 100_000;
const FIXED_FINDINGS: usize = 100;
const REBASED_FILES: usize = 400;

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

/// A packed repository in which some files, spread evenly, have staged edits.
pub fn project() -> World {
    project_of(0..FILES)
}

fn changed_files() -> impl Iterator<Item = usize> {
    (0..FILES).step_by(FILES / CHANGED_FILES)
}

fn project_of(files: impl Iterator<Item = usize>) -> World {
    let world = World::unborn();
    let mut import = world.command("git");
    let mut import = import.args(["fast-import", "--quiet"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stream = std::io::BufWriter::new(import.stdin.take().unwrap());
    write!(stream, "commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n")
        .unwrap();
    for file in files {
        let text = committed(file);
        write!(stream, "M 644 inline {}\ndata {}\n{text}", path(file), text.len()).unwrap();
    }
    drop(stream);
    assert!(import.wait().unwrap().success());
    world.sh("git reset -q --hard");
    for file in changed_files() {
        world.write(path(file), committed(file) + &lines(file, 100..100 + ADDED_LINES));
    }
    world.sh("git add -u");
    world
}

fn time_first_review(world: &World) -> Duration {
    world.sh("rm -rf .git/rubber-duck \"$TMPDIR\"/*");
    time(&mut world.duck_command("review --reviewer codex --format json"), 0)
}

/// The same project, whose base also has ten files of 100 MB that do not compress.
fn project_with_assets() -> World {
    let world = project();
    world.sh("mkdir assets; for n in 0 1 2 3 4 5 6 7 8 9; do head -c 100000000 /dev/urandom > assets/$n.bin; done");
    world.sh("git -c core.compression=0 add assets; git commit -qm assets assets");
    world
}

pub fn review_and_gate() {
    let world = project();
    let git = |arguments: &[&str]| time(world.command("git").args(arguments), 0);
    let review = || time_first_review(&world);
    let copy = world.tmp.join("copy");
    let check_out = || {
        let elapsed = git(&["checkout-index", "--all", &format!("--prefix={}/", copy.display())]);
        std::fs::remove_dir_all(&copy).unwrap();
        elapsed
    };
    let (whole, checkout) = in_turns(15, review, check_out);
    println!("| `review`, 40 files of 20,000 | {whole:.1?} | | | | |");
    let small = project_of(changed_files());
    let (among_many, alone) = in_turns(15, review, || time_first_review(&small));
    let added = among_many.saturating_sub(alone);
    print_ratio(
        "What the unchanged files add to it",
        "`git checkout-index`",
        (added, checkout),
        0.25,
    );

    let with_assets = project_with_assets();
    let times = in_turns(15, || time_first_review(&with_assets), review);
    print_ratio("The same with 1 GB of unchanged files", "without them", times, 1.1);
    drop(with_assets);

    let gate = || time(&mut world.duck_command("gate"), 0);
    let times = in_turns(100, gate, || git(&["diff", "--cached", "--raw"]));
    print_ratio("`gate` there", "`git diff --cached --raw`", times, 3.0);

    store_passes(&world);
    let times = in_turns(100, gate, || git(&["diff", "--cached", "--raw"]));
    print_ratio("The same with 100,000 passes", "`git diff --cached --raw`", times, 3.0);
}

/// Gives every file a chain of passes, and some a finding that was just fixed, by way of a ledger of format 1.
fn store_passes(world: &World) {
    let mut ledger: Value =
        serde_json::from_str(include_str!("../../tests/formats/ledger-1.json")).unwrap();
    let sample = ledger["ledger"]["files"][3].clone();
    let version = |number: usize| json!({"mode": "100644", "id": format!("{:040x}", number + 1)});
    let pass = |number: usize| {
        let mut pass = sample.clone();
        pass["change"] = json!({"path": path(number % FILES), "old": version(number), "new": version(number + FILES)});
        pass
    };
    ledger["ledger"]["files"] = (0..STORED_PASSES).map(pass).collect();
    let fixed = ledger["ledger"]["findings"][0].clone();
    let finding = |number: usize| {
        let mut finding = fixed.clone();
        (finding["id"], finding["path"]) = (json!(number), json!(path(number * 100)));
        finding["updated"] = json!(jiff::Timestamp::now());
        finding
    };
    ledger["ledger"]["findings"] = (0..FIXED_FINDINGS).map(finding).collect();
    ledger["branch"] = json!("refs/heads/earlier");
    world.write(".git/rubber-duck/earlier.json", ledger.to_string());
    let migration = time(&mut world.duck_command("gate"), 0);
    println!("| Migrating 100,000 passes, once | {migration:.1?} | | | | |");
}

/// `gate --base` on a reviewed branch, each of whose files the base has since changed elsewhere.
pub fn rebase() {
    let world = World::new();
    let commit = |first: usize, end: usize| {
        (0..REBASED_FILES).for_each(|file| world.write(path(file), lines(file, first..end)));
        world.sh("git add -A; git commit -qm edit");
    };
    commit(1, 30);
    world.sh("git switch -qc topic");
    commit(1, 31);
    world.sh("rubber-duck review; git switch -q main");
    commit(0, 30);
    world.sh("git switch -q topic; git rebase -q main");
    let gate = || time(&mut world.duck_command("gate --base main"), 0);
    print_time("`gate --base` after a rebase of 400 files", gate(), Duration::from_secs(2));
    print_time("Each later time", repeated(20, gate), Duration::from_millis(100));
}

/// The plan of a change of 50 MB in short lines, all of which can be reviewed and so is held.
pub fn memory() {
    let world = World::new();
    for file in 0..1000 {
        let numbers = (0..6250).map(|line| format!("{}\n", 100_000 + file * 800 + line));
        world.write(path(file), numbers.collect::<String>());
    }
    world.sh("git add -A");
    let (peak, plan) = peak_memory(&mut world.duck_command("review --dry-run --format json"));
    let diff = plan["planned"]["diff_bytes"].as_f64().unwrap() / f64::from(1 << 20);
    let ratio = peak / diff;
    println!(
        "| Peak memory of `review` | {peak:.0} MiB | its diff {diff:.0} MiB | {ratio:.1}x | 8x | |"
    );
}
