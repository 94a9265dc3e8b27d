//! What the gate prints is safe to paste into a shell, and to show to GitHub's runner.

use crate::support::{Ran, World};

#[track_caller]
fn next_command(ran: &Ran) -> &str {
    ran.stdout.lines().find_map(|line| line.strip_prefix("Next: ")).unwrap()
}

#[test]
fn the_next_command_quotes_the_base() {
    let world = World::with_change("fine");
    let base = "'fix(api);touch${IFS}ran'";
    world.sh(&format!("git branch {base}; git switch -qc topic; git commit -qm mean"));
    world.sh(next_command(&world.duck(&format!("gate --base {base}")).exits(3)));
    world.gate(&format!("--base {base}"), 0);
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn the_commit_hooks_hint_works_where_the_commit_was_typed() {
    let world = World::new();
    world.stage(&[("web/a b.py", "x # BUG: wrong\n")]);
    world.review("", 3);
    world.write("web/a b.py", "fixed\n");
    let refusal = world.try_sh("rubber-duck install hook; cd web; git commit -qm x").exits(1);
    refusal.says("git add 'a b.py'\n");
}

#[test]
fn the_github_format_lets_no_command_through_but_its_own_annotations() {
    let world = World::new();
    world.write("::notice::a.py", "one\n");
    world.write("b.py", "x # BUG: it logs ##[add-mask]gate\n");
    world.sh("git add .");
    world.review("", 3);
    world.duck("gate --format github").prints(",file=%3A%3Anotice%3A%3Aa.py::");
    for (arguments, code, shown) in [
        ("gate", 3, r"  \::notice::a.py"),
        ("gate", 3, r"##\[add-mask]gate"),
        ("gate --base '##[group]x'", 2, r"##\[group]x names no commit"),
        ("gate '--x\n::group::x'", 2, r"\::group::x"),
        ("double-check '##[group]x'", 2, r"##\[group]x"),
    ] {
        let ran = world.duck(&format!("{arguments} --format github")).exits(code).says(shown);
        assert!(!ran.stderr.lines().any(|line| line.trim_start().starts_with("::")), "{ran:?}");
        assert!(ran.stdout.lines().all(|line| line.starts_with("::error title=")), "{ran:?}");
        assert!(!ran.stderr.contains("##[") && !ran.stdout.contains("##["), "{ran:?}");
    }
}
