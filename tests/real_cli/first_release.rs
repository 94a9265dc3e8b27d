//! What the binaries of the first two releases store, opened by today's.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::installs;
use crate::support::script::Step;
use crate::support::{BINARY, FAKE, REVIEWERS, World, lines, tool};

/// Replaces the binary, as `cargo install` does. The first release's hook would name a link's target.
fn install(world: &World, duck: &Path, fake: &Path) {
    world.sh(&format!("rm -f ../bin/rubber-duck; cp {duck:?} ../bin/rubber-duck"));
    for name in REVIEWERS {
        world.sh(&format!("ln -sf {fake:?} ../bin/{name}"));
    }
}

const RELEASES: [fn(&str) -> PathBuf; 2] =
    [installs::of_first_release, installs::of_second_release];

fn with_first_release() -> World {
    with_release(installs::of_first_release)
}

fn with_release(program: fn(&str) -> PathBuf) -> World {
    let world = World::new();
    let [duck, fake] = ["rubber-duck", "fake-reviewer"].map(program);
    install(&world, &duck, &fake);
    world
}

/// The fake reviewers of those releases need a key that today's script lacks.
fn complete_script(world: &World) {
    let file = world.root.join("script.json");
    let mut script: Value = fs_err::read_to_string(&file).unwrap().parse().unwrap();
    script["help"] = "".into();
    fs_err::write(file, script.to_string()).unwrap();
}

/// Also forgets the calls so far.
fn upgrade(world: &World) {
    install(world, Path::new(BINARY), &FAKE);
    world.sh("rm -rf ~/.claude/calls ~/.codex/sessions/calls");
}

fn json(world: &World, script: &str) -> Value {
    world.try_sh(script).stdout.parse().unwrap()
}

/// Today's output may have more keys, and no other value under an old one.
#[track_caller]
fn assert_whole(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => {
            old.iter()
                .for_each(|(key, old)| assert_whole(old, &new[key], &format!("{path}.{key}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_whole(old, new, path));
        }
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn each_ledger_opens_whole_and_nothing_is_paid_for_again() {
    RELEASES.map(with_release).into_iter().for_each(opens_whole);
}

fn opens_whole(world: World) {
    world.sh("rubber-duck install hook; git worktree add -q ../open; git switch -qc converged");
    world.stage(&[("a.py", &lines("a", 20)), ("b.py", "x # NIT: vague\n")]);
    world.sh("cd ../open
        printf 'a # BUG: one\\nb # BUG: two\\nc # BUG: Ask the owner: three?\\n' > c.py
        echo 'd # BUG: four' > d.py; git add .
        rubber-duck review || :
        rubber-duck resolve F1 --reject no; rubber-duck resolve F3 --answer yes
        rubber-duck resolve --decided 'no Windows'
        echo mended > d.py; git add .; rubber-duck review || :");
    // The second release counts findings through the repository, and the first through each branch.
    world.sh("rubber-duck review || rubber-duck resolve $(rubber-duck status | grep -o 'F[0-9]' | head -n 1) --defer later; git commit -qm reviewed");
    // The first release waived only what a reviewer had left unread.
    world.sh("git worktree add -q ../waived; cd ../waived; echo 1 > data.csv; git add .");
    world.play(vec![tool("ls"), Step::Judge]);
    complete_script(&world);
    let waive = "rubber-duck resolve data.csv --waive fixture";
    world.sh(&format!("cd ../waived; {waive} || rubber-duck review || {waive}"));
    let statuses = || {
        ["repo", "open", "waived"]
            .map(|tree| json(&world, &format!("cd ../{tree}; rubber-duck status --format json")))
    };
    let before = statuses();
    assert_eq!(crate::support::statuses(&before[1]), "F1 rejected, F2 open, F3 open, F4 fixed");

    upgrade(&world);
    for (mut old, new) in before.into_iter().zip(statuses()) {
        // The prompt is another now, and a note says so.
        old["rubric"].as_object_mut().unwrap().remove("changed");
        assert_whole(&old, &new, "");
    }
    world.duck("review --base main").exits(0);
    world.duck("gate --base main").exits(0);
    world.try_sh("cd ../open; git commit -qm blocked").exits(1).says("F2");
    world.sh("cd ../open; rubber-duck resolve F2 F3 --reject no; git commit -qm settled");
    world.try_sh("cd ../waived; git commit -qm waived").exits(0).says("waived: fixture");
    assert_eq!(world.calls().len(), 0);
}

#[test]
fn a_stored_finding_and_its_fix_follow_their_lines_after_the_upgrade() {
    for world in RELEASES.map(with_release) {
        world.commit(&[("app.py", &lines("a", 20))]);
        world.sh("git switch -qc topic; echo 'x # BUG: open' >> app.py; echo 'y # BUG: fixed' > new.py; git add .
            rubber-duck review || :
            echo repaired > new.py; git add .; rubber-duck review || :
            git commit -qm work");
        upgrade(&world);
        world.sh("git switch -q main; sed -i '1i import os' app.py; git commit -qam moved; git merge -q --squash topic");
        let open =
            || crate::support::statuses(&json(&world, "git add .; rubber-duck gate --format json"));
        assert_eq!(open(), "F1 open");
        world.write("new.py", "more\ny # BUG: fixed\n");
        assert_eq!(open(), "F1 open, F2 open");
        world.sh("git commit -qm merged; echo more >> app.py");
        assert_eq!(open(), "");
        world
            .duck("log --open")
            .prints("F1 app.py:21: open (the defect is already in HEAD)")
            .prints("F2 new.py");
    }
}

#[test]
fn a_launch_gives_the_same_report() {
    let world = with_first_release();
    world.stage_mean("BUG: divides by zero");
    world.write("prompt.md", "Review `git diff --cached`.\n");
    world.play(vec![tool("git diff --cached"), Step::Judge]);
    complete_script(&world);
    let extracts = REVIEWERS.map(|cli| {
        let started = world.sh(&format!("rubber-duck {cli} prompt.md --background"));
        let file = started.lines().find_map(|line| line.strip_prefix("output-file: ")).unwrap();
        format!("rubber-duck {cli} --extract --wait {file}")
    });
    let before = extracts.each_ref().map(|extract| json(&world, extract));

    upgrade(&world);
    for (old, extract) in before.iter().zip(&extracts) {
        assert_eq!(old["verdict"]["blocking"][0]["claim"], "divides by zero");
        assert_whole(old, &json(&world, extract), "");
    }
}

#[test]
fn the_settings_that_it_took_start_the_reviewer_in_the_same_way() {
    let world = with_first_release();
    let users = "no-confine = true\nallow_write = ['.config']\neffort = 'low'";
    world.configure(users);
    world.commit(&[(".rubber-duck.toml", include_str!("../formats/settings-1.toml"))]);
    world.write(
        "../home/.claude/skills/code-standards/SKILL.md",
        "## Review Criteria\nNo floats.\n",
    );
    let check = |note: &str| {
        world.stage_mean(note);
        assert_eq!(json(&world, "rubber-duck review")["sections"][0]["confinement"], "flags");
        let call = world.last_call();
        let arguments = call.arguments.join(" ");
        assert!(
            ["opus", "high", "cargo check"].iter().all(|word| arguments.contains(word)),
            "{arguments}"
        );
        assert!(
            call.reviewer == "claude"
                && call.cwd == world.repo
                && call.prompt.contains("No floats.")
        );
    };
    check("before");
    upgrade(&world);
    // These two open the user's machine to a reviewer, so now only the user's own settings may have them.
    world.configure(&format!("{users}\nin_place = true\nallow_command = ['cargo check']"));
    check("after");
}
