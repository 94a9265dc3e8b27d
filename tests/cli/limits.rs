//! Past a limit, the refusal names it. Each input here is endless or sparse, or is refused
//! before a reviewer starts, so a refusal that came late would hang or be seen.

use std::fs::File;

use crate::launch::{good_review, world};
use crate::support::{World, shell};

fn grow(path: impl AsRef<std::path::Path>, bytes: u64) {
    File::options().write(true).open(path).unwrap().set_len(bytes).unwrap();
}

#[test]
fn an_endless_line_ends_the_reviewer() {
    let world = world();
    world.play(vec![shell("cat /dev/zero")]);
    world.duck("codex prompt.md").fails(1, "a line of the stream is over the limit of 64 MiB");
}

#[test]
fn a_stored_capture_is_held_to_both_limits() {
    let world = world();
    let report = world.duck("codex prompt.md").exits(0).json("report");
    let capture = report["capture"].as_str().unwrap();
    for (bytes, limit) in [(4 << 30, "limit of 64 MiB"), ((4 << 30) + 1, "limit of 4 GiB")] {
        grow(capture, bytes);
        world.duck(&format!("codex --extract {capture}")).fails(1, limit);
    }
}

#[test]
fn stderr_past_its_limit_is_dropped_and_the_verdict_stands() {
    let world = world();
    world.play([vec![shell("head -c 20000000 /dev/zero >&2")], good_review()].concat());
    world.duck("codex prompt.md").exits(0);
    let kept = world.leftovers("review.err")[0].metadata().unwrap().len();
    assert!((15 << 20..=16 << 20).contains(&kept), "{kept}");
}

#[test]
fn a_prompt_is_held_to_its_reviewers_limit() {
    let world = world();
    world.write("prompt.md", "é".repeat(5_000_001));
    for (reviewer, words) in [
        ("codex", "5000001 characters, and codex's limit is 1048576"),
        ("claude", "10000002 bytes, and claude's limit is 10000000"),
        ("copilot", "10000002 bytes, and copilot's limit is 10000000"),
    ] {
        world.duck(&format!("{reviewer} prompt.md")).fails(2, words);
    }
    assert!(world.calls().is_empty());
}

#[test]
fn a_text_file_is_not_read_past_its_limit() {
    let world = world();
    grow(world.repo.join("prompt.md"), 1 << 40);
    for command in
        ["codex prompt.md", "review --context prompt.md", "review --context - </dev/zero"]
    {
        world.try_sh(&format!("rubber-duck {command}")).fails(2, "the limit is 32 MiB");
    }
    assert!(world.calls().is_empty());
}

/// Stages one blob under `count` names, with no file on disk.
fn stage_copies(world: &World, content: &str, count: usize) {
    world.write("blob", content);
    let id = world.sh("git hash-object -w blob");
    let entries: String = (0..count).map(|name| format!("100644 {id}\tcopies/{name}\n")).collect();
    world.write("entries", entries);
    world.sh("git update-index --index-info < entries");
}

#[test]
fn too_many_changed_files_are_refused_and_can_be_reviewed_in_parts() {
    let world = World::new();
    stage_copies(&world, "text\n", 10_001);
    world.duck("review").fails(2, "10001 changed files are over the limit of 10000");
    assert!(world.calls().is_empty());
    world.duck("review --dry-run copies/7").exits(0).prints("copies/7");
}

#[test]
fn too_large_a_diff_is_refused_and_can_be_reviewed_in_parts() {
    let world = World::new();
    stage_copies(&world, &format!("{}\n", "x".repeat(1 << 20)), 257);
    world.duck("review").fails(2, "the diff is over the limit of 256 MiB").says("naming paths");
    assert!(world.calls().is_empty());
    world.duck("review --dry-run copies/7").exits(0).prints("copies/7");
}
