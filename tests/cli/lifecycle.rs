//! Never a hang, never an orphan: real processes, one awkward ordering a test.

use std::process::Stdio;

use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM};

use crate::launch::{background, good_review, world};
use crate::support::script::Step;
use crate::support::{HANG, Ran, World, eventually, is_alive, recording, shell, signal};

/// Leaves behind a command that ignores TERM, in its own session where `setsid` exists.
fn stubborn_child() -> Step {
    shell(
        r#"$(command -v setsid) sh -c 'trap "" TERM; echo $$ > ~/child.new; mv ~/child.new ~/child; exec sleep 300' &
        until [ -e ~/child ]; do sleep 0.01; done"#,
    )
}

/// The pids of the reviewer and of its stubborn child, once both run.
fn family(world: &World) -> [i32; 2] {
    let file = world.home.join("child");
    eventually("the child starts", || file.exists());
    [world.last_call().pid, std::fs::read_to_string(file).unwrap().trim().parse().unwrap()]
}

#[test]
fn the_record_has_no_status_until_the_end_and_the_review_outlives_its_shell() {
    let world = world();
    world.play([vec![shell("until [ -e ~/go ]; do sleep 0.01; done")], good_review()].concat());
    let printed = world.try_sh("rubber-duck codex prompt.md --background; rm prompt.md").exits(0);
    assert_eq!(printed.stderr, "");
    let out = printed.stdout.lines().next().unwrap().strip_prefix("output-file: ").unwrap();
    let has_status = || {
        world.try_sh(&format!(r#"out={out}; grep -q '"status"' "${{out%/*}}/review.status""#)).code
    };
    assert_eq!(has_status(), Some(1));
    world
        .duck(&format!("codex --extract --wait {out} --timeout 1"))
        .fails(1, "(--wait timed out: ");
    world.sh(&format!(r#"touch ~/go; out={out}; rubber-duck codex --extract --wait "$out" --timeout 3600 > "${{out%/*}}/verdict.out" 2>&1"#));
    assert_eq!(has_status(), Some(0));
}

#[test]
fn a_signal_straight_after_the_launch_cancels() {
    let world = world();
    world.play(vec![HANG]);
    let (file, pid) = background(&world, "codex");
    signal(pid, SIGTERM);
    world.duck(&format!("codex --extract --wait {file}")).fails(1, "(cancelled: ");
    assert!(world.calls().iter().all(|call| !is_alive(call.pid)));
}

#[test]
fn a_cancelled_review_never_passes_and_leaves_no_process() {
    let world = world();
    world.play([good_review(), vec![stubborn_child(), HANG]].concat());
    let (file, pid) = background(&world, "codex");
    let family = family(&world);
    signal(pid, SIGTERM);
    world.duck(&format!("codex --extract --wait {file}")).fails(1, "(cancelled: ");
    assert_eq!(family.map(is_alive), [false, false]);
}

#[test]
fn a_dead_monitor_fails_the_wait_and_its_reviewer_is_ended() {
    let world = world();
    world.play(vec![stubborn_child(), HANG]);
    let (file, pid) = background(&world, "codex");
    let family = family(&world);
    signal(pid, SIGKILL);
    let waited = world.duck(&format!("codex --extract --wait {file}")).fails(1, "monitor");
    assert!(!waited.stderr.contains("timed out"));
    assert_eq!(family.map(is_alive), [false, false]);
    assert!(world.leftovers("private").is_empty());
}

#[test]
fn a_foreground_launch_takes_its_reviewer_with_it() {
    for how in [SIGINT, SIGKILL] {
        let world = world();
        world.play(vec![stubborn_child(), HANG]);
        let launch = world
            .duck_command("codex prompt.md")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let family = family(&world);
        signal(launch.id(), how);
        let ran = Ran::from(launch.wait_with_output().unwrap());
        if how == SIGINT {
            ran.fails(1, "(cancelled: ");
        }
        eventually("all of them end", || {
            family.map(is_alive) == [false, false] && world.leftovers("private").is_empty()
        });
    }
}

#[test]
fn a_child_that_holds_stdout_is_ended_and_the_verdict_stands() {
    let world = world();
    world.play([vec![stubborn_child()], good_review()].concat());
    world.duck("codex prompt.md").exits(0);
    assert_eq!(family(&world).map(is_alive), [false, false]);
}

#[test]
fn a_reviewer_that_has_finished_but_does_not_exit_is_ended() {
    let world = world();
    world.play([good_review(), vec![HANG]].concat());
    world.duck("codex prompt.md").exits(0).json("report");
    assert!(!is_alive(world.last_call().pid));
}

#[test]
fn retry_notices_are_not_progress() {
    let world = world();
    for (reviewer, recording, notice) in [
        ("codex", recording("codex/network-down.jsonl"), "Reconnecting"),
        ("claude", recording("claude/retries_exhausted.jsonl"), "api_retry"),
        ("copilot", recording("copilot/retries-exhausted.jsonl"), "model.call_failure"),
    ] {
        let notice = recording.lines().find(|line| line.contains(notice)).unwrap();
        let once = [Step::Print(format!("{notice}\n")), Step::SleepMs(100)];
        world.play([once.iter().cycle().take(600).cloned().collect(), good_review()].concat());
        world
            .duck(&format!("{reviewer} prompt.md --stall 1"))
            .fails(1, "(stalled: no progress for 1 s");
    }
}

#[test]
fn a_full_disk_is_one_clear_line_and_no_pending_record() {
    let world = world();
    world.play([vec![Step::Print("x".repeat(200_000))], good_review()].concat());
    world
        .try_sh("ulimit -f 64; rubber-duck codex prompt.md")
        .fails(1, "(cannot store the reviewer's output: ");
    let [record] = &world.leftovers("review.status")[..] else { panic!() };
    assert!(std::fs::read_to_string(record).unwrap().contains("\"status\""));
    world
        .try_sh("ulimit -f 0; rubber-duck codex prompt.md")
        .fails(1, "review FAILED - relaunch (cannot write ");
    assert_eq!(world.leftovers("review.status").len(), 1);
}

#[test]
fn a_closed_stdout_is_never_exit_0() {
    let world = world();
    for arguments in ["codex prompt.md", "codex prompt.md --background", "prepare a", "review"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let broken =
            Ran::of(world.duck_command(arguments).stdout(writer)).says("cannot write to stdout");
        assert!(matches!(broken.code, Some(1 | 2)), "{broken:?}");
        let closed = world.try_sh(&format!("rubber-duck {arguments} >&-")).says("stdout");
        assert!(matches!(closed.code, Some(1 | 2)), "{closed:?}");
    }
    let is_pending = |record: &std::path::PathBuf| {
        !std::fs::read_to_string(record).unwrap().contains("\"status\"")
    };
    assert!(!world.leftovers("review.status").iter().any(is_pending));
}

#[test]
fn a_killed_git_is_not_taken_to_say_that_a_file_is_absent() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "reviewer = \"claude\"\n")]);
    world.stage_mean("fine");
    let git = which::which("git").unwrap();
    world.sh(&format!(
        r#"cd ../bin; rm git
        printf '#!/bin/sh\ncase "$*" in *"cat-file blob"*) kill -KILL $$;; esac\nexec "%s" "$@"' '{}' > git
        chmod +x git"#,
        git.display()
    ));
    world.duck("review").fails(2, "git cat-file was killed");
    assert!(world.calls().is_empty());
}

#[test]
fn a_child_that_keeps_forking_and_exiting_is_ended_too() {
    let world = world();
    let hop = r#"trap "" TERM; if [ $1 -gt 0 ]; then sh ~/hop $(($1 - 1)) & else echo $$ > ~/last; exec sleep 300; fi"#;
    crate::support::write(&world.home.join("hop"), hop);
    world.play([good_review(), vec![shell("sh ~/hop 60")]].concat());
    world.duck("codex prompt.md").exits(0);
    // Long enough for a survivor to have reached its last hop.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let last = std::fs::read_to_string(world.home.join("last")).unwrap_or_default();
    assert!(!last.trim().parse().is_ok_and(is_alive));
}
