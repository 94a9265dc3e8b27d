//! What a reviewer's commands add to a review.

use std::time::Duration;

use serde_json::json;

use crate::measure::{in_turns, print_time, time};
use crate::project::project;
use crate::support::api::{Server, calls, clean, hand_in, read};
use crate::support::{World, write};

const FURTHER_COMMANDS: u32 = 40;
const INSTALLED_FILES: usize = 20_000;

pub fn run() {
    let world = project();
    world.add_sandbox();
    for file in 0..INSTALLED_FILES {
        world.write(format!("node_modules/package_{}/part_{file}.js", file / 20), "");
    }
    for cache in [
        ".cargo/registry",
        ".cargo/git",
        ".npm/_cacache",
        ".cache/pip",
        ".pyenv",
        ".rustup/toolchains",
    ] {
        write(&world.home.join(cache).join("file"), "");
    }
    let added = |(with, without): (Duration, Duration)| with.saturating_sub(without);

    let proof = added(in_turns(15, || review(&world, 0, ""), || review(&world, 0, "--no-run")));
    println!("| The sandbox's test, in a review that runs nothing | {proof:.1?} | | | | |");
    let first = added(in_turns(7, || review(&world, 1, ""), || review(&world, 0, "")));
    println!(
        "| The first command, with 20,000 files and as many installed | {first:.1?} | | | | |"
    );
    let further =
        added(in_turns(7, || review(&world, 1 + FURTHER_COMMANDS, ""), || review(&world, 1, "")));
    print_time("Each further command", further / FURTHER_COMMANDS, Duration::from_millis(50));
}

fn review(world: &World, commands: u32, flags: &str) -> Duration {
    let mut steps = vec![("list", json!({"path": "package_0/module_0"}))];
    steps.extend((0..commands).map(|_| ("run", json!({"command": "true"}))));
    let messages = vec![calls(&steps), read("package_0/module_0/part_0.py"), hand_in(clean())];
    let server = Server::playing(messages).serving(world, "");
    let elapsed = time(
        &mut world
            .duck_command(&format!("review --all --reviewer local package_0/module_0 {flags}")),
        0,
    );
    let ran = server.results().into_iter().filter(|result| result.contains("exited with code 0"));
    assert_eq!(ran.count(), commands as usize);
    elapsed
}
