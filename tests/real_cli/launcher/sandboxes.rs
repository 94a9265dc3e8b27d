//! Being called from inside an agent's sandbox.

use crate::harness::{Outcome, Run, World, sample};
use crate::model::{Cli, Step};

/// Runs the shell code in new namespaces of these kinds.
fn unshared(world: &World, kinds: &[&str], script: &str) -> Outcome {
    world.command("unshare").arg("--map-root-user").args(kinds).args(["sh", "-c", script]).run()
}

#[test]
fn without_a_network_the_third_failed_connection_ends_the_review() {
    for cli in [Cli::Codex, Cli::Claude] {
        let mut world = World::new();
        world.unset_env("CLAUDE_CODE_MAX_RETRIES");
        let config = world.model.codex_config("").replace("stream_max_retries = 1", "");
        world.write("home/.codex/config.toml", config);
        let review = format!("rubber-duck review --format json --reviewer {}", cli.name());
        let report = unshared(&world, &["--net"], &review).expect_code(1).json();
        assert_eq!(report["failure"]["kind"], "sandbox", "{report:#}");
        // Even loopback is down here, so the first call cannot reach our tools.
        assert_eq!(report["reviewer_calls"], 2, "{report:#}");
    }
}

#[test]
fn a_read_only_git_directory_is_named_by_review_and_doctor() {
    let world = World::new();
    for command in ["review", "doctor"] {
        let script = format!("mount --bind -o ro .git .git && rubber-duck {command} 2>&1");
        let outcome = unshared(&world, &["--mount"], &script).expect_code(2);
        assert!(outcome.stdout.contains("outside the sandbox that protects it"), "{outcome}");
    }
}

#[test]
fn a_background_review_that_would_end_with_its_command_is_refused() {
    let world = World::new();
    world.model.play(sample::review());
    let own_processes = ["--pid", "--fork", "--mount-proc"];
    let start = "rubber-duck review --background";
    let alone = unshared(&world, &own_processes, &format!("{start}; exit $?")).expect_code(2);
    assert!(alone.stderr.contains("sandbox") && world.model.requests().is_empty(), "{alone}");
    unshared(&world, &own_processes, &format!("{start}; rubber-duck status --wait")).expect_code(3);
}

#[test]
fn a_pid_namespace_alone_gets_no_note_and_a_review_that_it_ended_gets_a_hint() {
    let mut world = World::new();
    world.model.play([Step::Hang]);
    let own_processes = ["--pid", "--fork", "--mount-proc"];
    // Started from a file, so the first process does not show what it will run.
    let script = world.write_script("start", "rubber-duck review --background");
    let start = format!("exec {}", script.display());
    let plain = unshared(&world, &own_processes, &start).expect_code(5);
    assert!(!plain.stderr.contains("sandbox"), "{plain}");
    let status = world.duck(&["status"]).run().expect_code(1);
    assert!(status.stdout.contains("without --background if a sandbox ends"), "{status}");

    world.set_env("SANDBOX_RUNTIME", "1");
    let in_claude = unshared(&world, &own_processes, &start).expect_code(5);
    assert!(in_claude.stderr.contains("the calling sandbox may end the review"), "{in_claude}");
}
