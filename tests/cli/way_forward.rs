//! Follow-ups, waivers and `fail_on`.

use serde_json::json;

use crate::support::script::Step;
use crate::support::{World, lines, statuses};

#[test]
fn a_follow_up_settles_a_blocker_and_stays_shown() {
    let world = World::with_change("BUG: duplicates a library");
    world.review("", 3);
    world.duck("resolve F1 --defer later").fails(2, "--follow-up");
    world.duck("resolve F1 --follow-up ' '").fails(2, "blank");
    world.duck("resolve F1 --follow-up 'issue 88'").exits(0).prints("Converged");
    world.duck("gate").exits(0).prints("duplicates a library (follow-up: issue 88)");
    let finding = &world.review("", 0)["findings"][0];
    assert_eq!(json!([finding["status"], finding["follow_up"]]), json!(["deferred", "issue 88"]));
    world.duck("resolve F1 --reopen").exits(0);
    world.gate("", 3);
}

#[test]
fn a_waiver_needs_no_review_and_holds_for_exactly_its_content() {
    let world = World::with_change("urgent");
    world.play(vec![Step::Exit(1)]);
    world.duck("review").exits(1).prints("--waive");
    world
        .duck("resolve calc.py absent.py --waive down")
        .fails(2, "absent.py is not a changed file");
    world.gate("", 3);
    world.duck("resolve calc.py --waive down").exits(0).prints("Next: rubber-duck gate");
    world.duck("gate").exits(0).prints("calc.py: waived: down");
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
    world.stage_mean("edited");
    world.gate("", 3);
}

#[test]
fn a_waiver_takes_a_deletion_a_rename_an_unstaged_edit_and_a_branch() {
    for (steps, gate) in [
        ("git rm -q calc.py; rubber-duck resolve calc.py --waive why", ""),
        ("git mv calc.py b.py; rubber-duck resolve b.py --waive why", ""),
        ("echo x >> calc.py; rubber-duck resolve calc.py --waive why; git add -u", ""),
        (
            "git switch -qc t; echo x >> calc.py; git commit -qam x; rubber-duck resolve calc.py --waive why",
            "--base main",
        ),
        (
            "echo x >> calc.py; git commit -qam x; rubber-duck resolve calc.py --waive why --base HEAD~",
            "--base HEAD~",
        ),
    ] {
        let world = World::new();
        world.sh(steps);
        assert_eq!(world.gate(gate, 0)["waived"][0]["why"], "why", "{steps}");
    }
}

#[test]
fn a_waiver_takes_pathspecs_and_a_name_still_means_its_file() {
    let all = ["calc.py", "docs/a.md", "src/[a].py", "src/a.py", "src/deep/b.rs"];
    for (directory, arguments, waived) in [
        (".", ".", &all[..]),
        (".", "src calc.py", &["calc.py", "src/[a].py", "src/a.py", "src/deep/b.rs"]),
        (".", "'*.rs' '*.md'", &["docs/a.md", "src/deep/b.rs"]),
        (".", "src ':!*.py'", &["src/deep/b.rs"]),
        (".", "':(exclude)src'", &["calc.py", "docs/a.md"]),
        (".", "calc.py ':!docs'", &["calc.py"]),
        ("src", "'[a].py'", &["src/[a].py"]),
        ("src/deep", ". docs/a.md", &["docs/a.md", "src/deep/b.rs"]),
        ("src/deep", ":/", &all),
    ] {
        let world = World::new();
        world.stage(&all.map(|path| (path, "formatted\n")));
        let resolve = format!("cd {directory}; rubber-duck resolve {arguments}");
        world.try_sh(&format!("{resolve} absent/ --waive x")).fails(2, "absent/");
        assert_eq!(world.gate("", 3)["uncovered"], json!(all));

        let done = world.try_sh(&format!("{resolve} --waive 'only the formatter ran'"));
        done.exits(0).prints(&format!(": {}\n", waived.join(", ")));
        let left = Vec::from_iter(all.iter().filter(|path| !waived.contains(path)));
        assert_eq!(world.gate("", if left.is_empty() { 0 } else { 3 })["uncovered"], json!(left));
    }
}

#[test]
fn a_pathspec_waives_what_is_staged_and_not_the_rest_of_the_branch() {
    let world = World::new();
    world.sh("git switch -qc topic");
    world.commit(&[("earlier.py", "x # BUG: wrong\n")]);
    world.review("", 3);
    world.stage(&[("now.py", "formatted\n")]);
    world.review("", 3);
    world.duck("resolve . --waive why").exits(0).prints("Waived 1 file: now.py");
}

#[test]
fn a_waiver_settles_no_finding_and_fresh_takes_it_back() {
    let world = World::with_change("BUG: divides by zero");
    world.review("", 3);
    world.duck("resolve calc.py --waive why").exits(0);
    world.duck("gate").exits(3).prints("F1").prints("waived: why");
    world.review("--fresh", 3);
    assert!(world.gate("", 3).get("waived").is_none());
}

#[test]
fn where_waivers_are_forbidden_none_is_taken_or_offered() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "allow_waive = false\nsection_kb = 4\n")]);
    world.configure("allow_waive = true");
    world.stage(&[(".rubber-duck.toml", "allow_waive = true\n"), ("big.py", &lines("a", 2000))]);
    world.duck("resolve big.py --waive why").fails(2, "forbidden");
    let mut said = String::new();
    let mut run = |command: &str, code| {
        let ran = world.duck(command).exits(code);
        said += &(ran.stdout + &ran.stderr);
    };
    run("review --dry-run", 0);
    run("review", 3);
    run("status", 3);
    run("gate", 3);
    world.play(vec![Step::Exit(1)]);
    run("review --all", 1);
    world.uninstall("claude");
    run("review --reviewer claude", 2);
    assert!(said.contains("too large") && !said.contains("waive "), "{said}");
}

#[test]
fn fail_on_blocking_lets_the_others_through_and_shows_them() {
    let world = World::with_change("NIT: a vague name");
    for source in ["echo 'fail_on = \"blocking\"' > .rubber-duck.toml", "git add .rubber-duck.toml"]
    {
        world.sh(source);
        world.review("", 3);
    }
    world.sh("git commit -qm settings .rubber-duck.toml");
    world.duck("review").exits(0).prints("a vague name").prints("open that needs no answer");
    world.duck("gate").exits(0).prints("a vague name");

    world.sh("git commit -qm named");
    world.stage(&[("other.py", "x # BUG: wrong\n")]);
    assert_eq!(statuses(&world.review("", 3)), "F2 open");
    world.gate("", 3);
    world.configure("fail_on = 'never'");
    world.duck("review").fails(2, "unknown variant `never`");
}

#[test]
fn after_a_refused_commit_that_staged_by_itself_the_next_step_works() {
    for commit in ["git commit -qam x", "git commit -qm x 'a b.py'"] {
        let world = World::new();
        world.commit(&[("sub/a b.py", "old\n")]);
        world.sh("rubber-duck install hook; echo new > 'sub/a b.py'");
        world.duck("gate").exits(0).says("none is staged");
        let refused = world.try_sh(&format!("cd sub; {commit}")).exits(1).stderr;
        let next = refused.lines().find_map(|line| line.strip_prefix("Next: ")).unwrap();
        world.sh(&format!("cd sub; {next}; {commit}"));

        // Staging everything would take in what the user has left out.
        world.sh("echo newer > 'sub/a b.py'; echo other > calc.py");
        world.try_sh("git commit -qim x sub").exits(1).says("Next: stage just what");
    }
}

#[test]
fn a_failure_of_the_machine_names_a_next_step() {
    let world = World::with_change("fine");
    world.try_sh("TMPDIR=/no/such rubber-duck review").fails(2, "TMPDIR");
    world.try_sh("echo junk > .git/index; rubber-duck gate").fails(2, "run the command again");
    world.uninstall("git");
    world.duck("gate").fails(2, "hint: install git");
}

#[test]
fn a_first_commit_is_sent_to_no_gate_that_needs_a_base() {
    assert_eq!(World::new().review("--commit HEAD", 0)["next"], "git push");
}

#[test]
fn a_missing_file_or_name_gets_a_hint() {
    let world = World::with_change("fine");
    for command in ["review --context nope", "codex nope.md", "prepare"] {
        world.duck(command).fails(2, "hint: ");
    }
}
