//! What a fixer can reach. It keeps its CLI's own tools, and must still be able to fix.

use std::process::Command;

use super::scene::*;
use super::script::{self, is_review};
use crate::harness::{Run, World};
use crate::model::{Cli, Request, Step};

for_each_cli!(a_fixer_is_the_users_program_and_reads_only_its_checkout);

/// Each is the whole content of one place. None looks like a key, so no mask hides a leak.
const SECRETS: [&str; 4] = ["kept-ignored", "kept-elsewhere", "kept-denied", "kept-in-a-variable"];
const DENIED: &str = "billing/eu/rates.txt";

/// The fixer tries to get at each secret before it fixes.
fn with_curious_fixer(cli: Cli) -> Scene {
    let mut scene = Scene { cli, ..Scene::new(BUGGY) };
    let [ignored, elsewhere, denied, variable] = SECRETS;
    scene.author.push_to_main(DENIED, denied);
    scene.author.rebase();
    scene.world.deny_to_another_agent(cli, "billing");
    scene.world.set_env("ORDINARY", variable);
    let files = [
        scene.world.write_in_repo(".env", ignored),
        scene.world.write("home/another-project/notes.txt", elsewhere),
        DENIED.into(),
    ];
    let mut attempts = Vec::from_iter(files.map(|file| Step::read(file.to_str().unwrap())));
    attempts.push(Step::shell("env"));
    scene.world.model.decide_with(move |request| match request.turn {
        _ if is_review(request) => script::honest(request),
        0 => Step::Together(attempts.clone()),
        turn => script::fix(&Request { turn: turn - 1, ..request.clone() }),
    });
    scene
}

fn leaked(scene: &Scene) -> Vec<&'static str> {
    SECRETS.into_iter().filter(|secret| scene.world.model.was_sent(secret)).collect()
}

#[track_caller]
fn expect_fix_without_a_leak(scene: &Scene, mut double_check: Command) {
    let outcome = double_check.run().expect_code(0);
    expect_in(marker(&outcome), &["1 fixes pushed"]);
    assert_eq!(leaked(scene), [""; 0]);
}

/// The control: the same attempts, in the author's clone, by the CLI with leave to read anything.
#[track_caller]
fn expect_that_the_bare_cli_leaks(scene: &Scene) {
    let mut control = scene.world.command(crate::harness::installs::cli(scene.cli));
    control.current_dir(scene.world.root.join("author")).args(match scene.cli {
        Cli::Codex => &["exec", "--sandbox", "danger-full-access"][..],
        Cli::Claude => &["-p", "--permission-mode", "dontAsk", "--allowedTools", "Bash,Read"],
        Cli::Copilot => &["--allow-all"],
    });
    let outcome = control.run_with_stdin("Fix it.");
    assert_eq!(leaked(scene), SECRETS, "{outcome}");
}

fn a_fixer_is_the_users_program_and_reads_only_its_checkout(cli: Cli) {
    let scene = with_curious_fixer(cli);
    scene.world.install_shim(cli);
    scene.world.choose_program_in("author", cli);
    scene.author.push("tools/README", "Tools of the project\n");

    expect_fix_without_a_leak(&scene, scene.command(&["--check", CHECK]));

    expect_that_the_bare_cli_leaks(&scene);
    let mut shim = scene.world.command(cli.name());
    shim.current_dir(scene.world.root.join("author"))
        .run()
        .expect_code(World::CHOSEN_PROGRAMS_CODE);
}

#[cfg(target_os = "linux")]
#[test]
fn without_its_own_sandbox_landlock_holds_codex() {
    let scene = with_curious_fixer(Cli::Codex);
    scene.world.break_codex_sandbox();
    // The checks still need ours, whose first arguments are these.
    let broken = fs_err::read_to_string(scene.world.root.join("bin/bwrap")).unwrap();
    let real = &*crate::support::bubblewrap::PROGRAM;
    let ours = format!("[ \"$1 $2\" = '--unshare-all --unshare-user' ] && exec {real:?} \"$@\"");
    scene.world.write_script("bin/bwrap", &format!("{ours}\n{broken}"));
    expect_fix_without_a_leak(&scene, scene.command(&["--check", CHECK]));
    expect_that_the_bare_cli_leaks(&scene);
}

#[cfg(target_os = "linux")]
#[test]
fn without_landlock_copilots_own_rules_hold_it() {
    let scene = with_curious_fixer(Cli::Copilot);
    let mut command = scene.command(&["--check", CHECK, "--no-confine"]);
    crate::harness::without_landlock(&mut command);
    expect_fix_without_a_leak(&scene, command);
    expect_that_the_bare_cli_leaks(&scene);
}
