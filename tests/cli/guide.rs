//! The transcripts of the README and the guide. Those of pull requests need gh, and are in
//! `tests/real_cli`.

use serde_json::{Value, json};

use crate::api::{Server, clean, hand_in, play, read};
use crate::support::script::{Rule, Step};
use crate::support::{World, answers, bubblewrap, transcript};

fn found(impact: &str, place: &str, [claim, evidence, fix]: [&str; 3]) -> Value {
    let mut finding = answers::finding(impact, place, claim, evidence);
    finding["fix"] = json!(fix);
    finding
}

fn on_diff(text: &str, answer: Value) -> Rule {
    let steps = vec![Step::LookAround, Step::Answer(answer)];
    Rule { diff_has: Some(text.to_owned()), steps, ..Rule::default() }
}

/// A repository of one file, whose reviewers know each defect that the guide brings in.
fn project() -> World {
    let world = World::unborn();
    world.commit(&[("stats.py", "import math\n\n\ndef total(values):\n    return sum(values)\n")]);
    world.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q; git remote set-head origin main");
    world.sh("mkdir -p ~/.config/rubber-duck");

    let by_zero = found(
        "high",
        "stats.py:9",
        [
            "mean([]) raises ZeroDivisionError",
            "An empty list has the length 0.",
            "Return None for an empty list.",
        ],
    );
    let vague = found(
        "low",
        "stats.py:8",
        ["`v` says less than `values`", "total() calls the same list `values`.", "Rename it."],
    );
    let unsorted = found(
        "high",
        "stats.py:13",
        ["median() does not sort", "median([3, 1, 2]) gives 1.", "Sort the list first."],
    );
    let empty = found(
        "high",
        "stats.py:18",
        [
            "spread([]) raises ValueError",
            "max() takes no empty list.",
            "Return None for an empty list.",
        ],
    );
    let no_key = found(
        "high",
        "plan.md:1",
        [
            "A list cannot be a key",
            "total() in stats.py:7 takes lists, which have no hash.",
            "Leave the cache out: a key costs as much as the sum.",
        ],
    );
    let on_strings =
        json!({"answer": "total() in stats.py:7 gets strings, and sum() starts from 0."});
    let verdict = |findings: &[Value]| answers::answer(findings, "It is ready once that is fixed.");
    let answer =
        json!({"answer": "Nothing calls it yet, and nothing says that the list must be sorted."});
    world.rules(vec![
        Rule { prompt_has: Some("Does any caller".to_owned()), ..on_diff("", answer) },
        Rule { prompt_has: Some("TypeError: unsupported".to_owned()), ..on_diff("", on_strings) },
        on_diff("+Cache each total", answers::answer(&[no_key], "It cannot work as written.")),
        Rule {
            prompt_has: Some("## Findings to rule on".to_owned()),
            ..on_diff("", answers::answer(&[], "The fix is right."))
        },
        on_diff("/ len(v)\n", verdict(&[by_zero, vague])),
        on_diff("+    return v[len", verdict(&[unsorted])),
        on_diff("+def spread", verdict(&[empty])),
    ]);
    world
}

#[test]
fn the_readme_shows_what_a_review_prints() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::new();
    world.add_sandbox();
    // A shell script, so that the reproduction needs no other interpreter.
    let mut by_zero = found(
        "high",
        "mean.sh:3",
        [
            "With no arguments, it divides by zero",
            "`sh mean.sh` stops with a division by zero, since $# is 0.",
            "Exit early if there are no arguments.",
        ],
    );
    by_zero["reproduction"] = json!("sh mean.sh");
    world.rules(vec![
        on_diff("|| exit 0", answers::answer(&[], "The fix is right.")),
        on_diff("total / $#", answers::answer(&[by_zero], "It is ready once that is fixed.")),
    ]);
    transcript::check("README.md", "# rubber-duck", None, &world.root, |script| {
        world.try_sh(script)
    });
    // The README's prose says so, and rewriting its output must not lose that.
    world.duck("show F1").prints("(reproduced)");
    world.gate("", 0);
}

#[test]
fn the_guide_shows_what_each_command_prints() {
    let world = project();
    let server = Server::start(|posted| {
        let nan = answers::finding(
            "medium",
            "stats.py:18",
            "With a NaN, the result depends on the order",
            "max([nan, 1]) is nan, and max([1, nan]) is 1.",
        );
        let has_spread = posted.body.to_string().contains("+def spread");
        let mut verdict = clean();
        if has_spread {
            verdict["findings"] = json!([nan]);
        }
        play(&[read("stats.py"), hand_in(verdict)], posted, posted.tokens())
    });
    let run = |script: &str| world.try_sh(&script.replace("http://localhost:8080", &server.url));
    transcript::check("docs/guide.md", "# Guide", Some("## Pull requests"), &world.root, run);
}
