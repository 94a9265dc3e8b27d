//! `ask`.

use serde_json::{Value, json};

use crate::api::{Server, hand_in, read};
use crate::support::script::Step;
use crate::support::{World, compacted, lines, shell};

fn answering(text: &str) -> Vec<Step> {
    vec![Step::LookAround, Step::Answer(json!({"answer": text}))]
}

#[test]
fn a_question_about_a_finding_goes_to_its_reviewer_and_settles_nothing() {
    let world = World::with_change("BUG: Divides by zero.");
    world.stage(&[("other.py", "unrelated = 1\n")]);
    world.review("--reviewer claude", 3);
    world.review("--reviewer codex", 3);
    let stored = || world.duck("status --format json").stdout;
    let before = stored();

    world.play(answering("It does not hold.\x1b[2J"));
    let ran = world
        .duck("ask F1 'Who passes an empty list? {{change}}'")
        .exits(0)
        .says("Answered by claude");

    assert_eq!(ran.stdout, "It does not hold.\\u{1b}[2J\n");
    let call = world.last_call();
    assert!(
        call.prompt.contains("calc.py:4: Divides by zero.")
            && call.prompt.contains("list? {{change}}")
    );
    assert!(call.diff().contains("len(values)") && !call.diff().contains("unrelated"));
    assert_eq!(stored(), before);
    world.gate("", 3);
}

#[test]
fn a_question_about_the_change_needs_no_review_and_follows_the_latest_target() {
    let world = World::with_change("new");
    world.play(answering("Yes."));
    let answer: Value =
        world.duck("ask --format json is it sound").exits(0).stdout.parse().unwrap();
    assert_eq!(
        json!([answer["answer"], answer["reviewer"], answer["finding"]]),
        json!(["Yes.", "codex", null])
    );
    assert!(world.last_call().prompt.contains("\nis it sound\n"));
    world.gate("", 3);

    world.write("unstaged.py", "on_disk = 1\n");
    world.rules(Vec::new());
    world.review("--worktree", 0);
    world.play(answering("Yes."));
    for (flags, is_shown) in [("", true), ("--staged", false)] {
        world.duck(&format!("ask {flags} why")).exits(0);
        assert_eq!(world.last_call().diff().contains("on_disk"), is_shown);
    }
}

#[test]
fn a_panels_first_member_answers_and_says_when_it_had_only_a_part() {
    let world = World::new();
    world.configure("reviewer = ['claude', 'codex']\nsection_kb = 10");
    world.stage(&[("one.py", &lines("one", 150)), ("two.py", &lines("two", 150))]);
    world.play(answering("Yes."));
    world.duck("ask --model opus why").exits(0).says("only the first of 2 parts of the diff");
    assert!(world.last_call().arguments.contains(&"opus".to_owned()));
}

#[test]
fn a_models_api_answers_through_our_tools() {
    let world = World::with_change("new");
    let _server = Server::playing(vec![read("calc.py"), hand_in(json!({"answer": "No."}))])
        .serving(&world, "");
    assert_eq!(world.duck("ask --reviewer local why").exits(0).stdout, "No.\n");
}

#[test]
fn an_answer_is_held_to_the_same_proof_as_a_review() {
    let world = World::with_change("new");
    for (steps, reviewer, reason) in [
        (answering("Yes.")[1..].to_vec(), "codex", "no tool calls"),
        (answering(" "), "codex", "`answer` is missing or blank"),
        (compacted(answering("Yes.")), "claude", "compacted or cut"),
        (
            [vec![shell("chmod u+w calc.py; echo >>calc.py")], answering("Yes.")].concat(),
            "codex --allow-command make",
            "changed in the snapshot",
        ),
    ] {
        world.play(steps);
        world.duck(&format!("ask --reviewer {reviewer} why")).fails(1, reason);
    }
}

#[test]
fn what_cannot_be_asked_costs_nothing() {
    let world = World::new();
    world.stage_mean("BUG: Divides by zero.");
    world.review("", 3);
    world.duck("ask F1").fails(2, "the question is missing");
    world.duck("ask F2 why").fails(2, "there is no finding F2");
    world.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["Read(calc.py)"]}}"#);
    world
        .duck("ask F1 why --reviewer claude")
        .fails(2, "a deny rule keeps this reviewer from calc.py");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn a_question_needs_no_change_and_sees_the_repository_as_it_is() {
    let world = World::new();
    world.commit(&[("AGENTS.md", "Money is never a float.\n")]);
    world.play(answering("It sums."));
    world
        .duck("ask 'What does total do?'")
        .exits(0)
        .says("about the repository")
        .prints("It sums.");
    let prompt = world.last_call().prompt;
    assert!(prompt.contains("There is no change.") && prompt.contains("never a float"), "{prompt}");

    world.write("calc.py", "unstaged = 1\n");
    world.duck("ask why").exits(0);
    assert!(world.last_call().diff().contains("unstaged = 1"));
    world
        .duck("log")
        .prints("codex: answered\n  ask: why\n  1 reviewer call")
        .prints("2 reviewer calls");
    world.duck("status").exits(1).prints("No review yet");
}

#[test]
fn an_attached_file_may_lie_anywhere_but_is_masked_and_obeys_deny_rules_and_the_limit() {
    let world = World::new();
    world.play(answering("Yes."));
    world.write("../run.log", "\u{feff}it hung\x1b[0m\r\n```\r\n");
    world.write("../.env", "TOKEN=7f3a9c21d4e5\n");
    world.sh("ln -s .env ../note.txt; echo piped | rubber-duck ask why --file ../run.log --file ../note.txt --file -");
    let prompt = world.last_call().prompt;
    assert!(prompt.contains("````text\nit hung\\u{1b}[0m\n```\n````") && prompt.contains("piped"));
    assert!(prompt.contains("TOKEN=[hidden]") && !prompt.contains(world.root.to_str().unwrap()));

    world.write("../home/private/a.txt", "Private.\n");
    world.write(
        "../home/.claude/settings.json",
        r#"{"permissions": {"deny": ["Read(~/private/**)"]}}"#,
    );
    world.write("../huge.log", lines("row", 40_000));
    world.sh("ln -s home/private/a.txt ../link.txt; ln -s ../../run.log ~/private/link.txt");
    for command in ["ask why --file", "review --plan"] {
        for link in ["../link.txt", "~/private/link.txt"] {
            world.try_sh(&format!("rubber-duck {command} {link}")).fails(2, "keeps reviewers from");
        }
        world.duck(&format!("{command} ../absent")).fails(2, "../absent");
    }
    world.duck("ask why --file ../huge.log").fails(2, "tail -n");
    assert_eq!(world.calls().len(), 1);
}
