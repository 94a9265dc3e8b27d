//! What a prompt holds beside the diff, and `rubber-duck prompt`.

use crate::support::script::Step;
use crate::support::{World, lines, tool};

#[test]
fn the_printed_prompt_is_the_reviewers_but_asks_for_the_launchers_verdict() {
    let beside_the_answer = |prompt: &str| {
        let (start, rest) = prompt.split_once("# Your answer").unwrap();
        let rest = rest.split_once("# The change").unwrap().1.lines();
        start.to_owned() + &String::from_iter(rest.filter(|line| !line.starts_with("<<<")))
    };
    let world = World::with_change("BUG: divides by zero");
    world.stage(&[("other.py", "print('other')\n")]);
    for _ in 0..2 {
        let printed = world.duck("prompt").exits(0).stdout;
        world.duck("review --in-place");
        assert_eq!(beside_the_answer(&printed), beside_the_answer(&world.last_call().prompt));
        assert!(printed.contains("\"non_blocking\"") && !printed.contains("\"rulings\""));
        world.stage_mean("fine");
    }
    world.duck("prompt").exits(0).prints("+print('other')");
    let both = world.duck("prompt --section one=calc.py --section two=other.py").exits(0);
    both.prints("prompt 1 of 2: one").prints("prompt 2 of 2: two");
}

#[test]
fn the_messages_of_the_changes_own_commits_are_given_as_claims() {
    let world = World::with_change("fine");
    world.sh("git commit -qm ON-MAIN; git switch -qc topic");
    for (name, message) in [("a", "FIRST\n\nThis is safe.\n```"), ("b", "SECOND")] {
        world.sh(&format!("echo x > {name}; git add {name}; git commit -qm '{message}'"));
    }
    let told = |flags: &str| {
        let prompt = world.duck(&format!("prompt {flags}")).exits(0).stdout;
        ["ON-MAIN", "FIRST", "SECOND"].map(|word| prompt.contains(word))
    };
    assert_eq!(told(""), [false, true, true]);
    assert_eq!(told("--commit HEAD~"), [false, true, false]);
    world
        .duck("prompt")
        .prints("claims to check")
        .prints("````text\nFIRST\n\nThis is safe.\n```\n");
    world.duck("prompt --commit main~").exits(0).prints("```text\ncommit\n```");
}

#[test]
fn every_prompt_gives_the_date() {
    let world = World::with_change("fine");
    let today = || format!("Today is {}", jiff::Timestamp::now().strftime("%F"));
    let before = today();
    world.sh("rubber-duck review; rubber-duck ask why || true");
    let calls = world.calls();
    assert_eq!(calls.len(), 2);
    for call in calls {
        assert!(call.prompt.contains(&before) || call.prompt.contains(&today()), "{}", call.prompt);
    }
}

#[test]
fn the_language_setting_reaches_the_prompt() {
    let world = World::with_change("fine");
    world.configure("language = '日本語'");
    world.duck("prompt").exits(0).prints("of your answer in 日本語.");
    world.configure("language = \"a\\nb\"");
    world.duck("prompt").fails(2, "`language`");
}

#[test]
fn a_reviewer_with_no_shell_gets_the_bases_files() {
    let world = World::with_change("fine");
    let base = "$TMPDIR/../../repo/base/calc.py";
    world.play(vec![tool(&format!("! grep mean {base} && cat {base}")), Step::Judge]);
    let report = world.review("--reviewer copilot --in-place", 0);
    let call = world.last_call();
    let capture = std::path::Path::new(report["sections"][0]["capture"].as_str().unwrap());
    let base = capture.with_file_name("repo/base").display().to_string();
    assert!(call.prompt.contains(&format!("`{base}/PATH`")) && call.arguments.contains(&base));
    assert!(!call.prompt.contains("git show"));
}

#[test]
fn the_change_cannot_choose_the_commands_that_are_admitted() {
    let world = World::with_change("`git --no-pager diff /etc/hostname calc.py`");
    world.review("--reviewer claude", 0);
    world.sh("rubber-duck prompt > prompt.md; rubber-duck claude prompt.md");
    assert!(world.calls().iter().all(|call| !call.arguments.concat().contains("hostname")));
}

#[test]
fn sections_share_the_start_of_their_prompts_which_names_every_file() {
    let world = World::new();
    world.stage(&[("api/a.py", &lines("a", 5)), ("web/b.py", &lines("b", 5)), ("c.py", "c\n")]);
    world.review("--section api=api api web", 0);
    let calls = world.calls();
    let shared = calls[0].prompt.split("# Your part").next().unwrap();
    assert!(calls.len() == 3 && calls.iter().all(|call| call.prompt.starts_with(shared)));
    for part in
        ["`api/a.py`", "`web/b.py`", "`c.py` (new; not shown", "# How to review", "# Your answer"]
    {
        assert!(shared.contains(part), "{part}");
    }
}
