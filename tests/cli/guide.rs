//! The transcripts of the README and the guide. Those of pull requests need gh, and are in
//! `tests/real_cli`.

use serde_json::{Value, json};

use crate::api::{Server, clean, hand_in, play, read};
use crate::support::script::{Rule, Step};
use crate::support::{World, transcript};

fn finding(place: &str, claim: &str, evidence: &str) -> Value {
    json!({"where": place, "claim": claim, "evidence": evidence})
}

fn verdict(blocking: &[Value], non_blocking: &[Value]) -> Value {
    let mut verdict = clean();
    verdict["blocking"] = json!(blocking);
    verdict["non_blocking"] = json!(non_blocking);
    verdict
}

fn on_diff(text: &str, answer: Value) -> Rule {
    let steps = vec![Step::LookAround, Step::Answer(answer)];
    Rule { diff_has: Some(text.to_owned()), steps, ..Rule::default() }
}

/// A repository of one file, whose reviewers know each defect that the pages bring in.
fn project() -> World {
    let world = World::unborn();
    world.commit(&[("stats.py", "import math\n\n\ndef total(values):\n    return sum(values)\n")]);
    world.sh("git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q; git remote set-head origin main");
    world.sh("mkdir -p ~/.config/rubber-duck");

    let by_zero = [finding(
        "stats.py:9",
        "mean([]) raises ZeroDivisionError",
        "An empty list has the length 0.",
    )];
    let vague = [finding(
        "stats.py:8",
        "`v` says less than `values`",
        "total() calls the same list `values`.",
    )];
    let unsorted = [finding("stats.py:13", "median() does not sort", "median([3, 1, 2]) gives 1.")];
    let empty =
        [finding("stats.py:18", "spread([]) raises ValueError", "max() takes no empty list.")];
    let answer =
        json!({"answer": "Nothing calls it yet, and nothing says that the list must be sorted."});
    world.rules(vec![
        Rule { prompt_has: Some("Does any caller".to_owned()), ..on_diff("", answer) },
        on_diff("/ len(values)\n", verdict(&by_zero, &[])),
        on_diff("/ len(v)\n", verdict(&by_zero, &vague)),
        on_diff("+    return v[len", verdict(&unsorted, &[])),
        on_diff("+def spread", verdict(&empty, &[])),
    ]);
    world
}

#[test]
fn the_readme_shows_what_a_review_prints() {
    let world = project();
    transcript::check("README.md", "# rubber-duck", None, &world.root, |script| {
        world.try_sh(script)
    });
}

#[test]
fn the_guide_shows_what_each_command_prints() {
    let world = project();
    let server = Server::start(|posted| {
        let nan = finding(
            "stats.py:18",
            "With a NaN, the result depends on the order",
            "max([nan, 1]) is nan, and max([1, nan]) is 1.",
        );
        let has_spread = posted.body.to_string().contains("+def spread");
        let verdict = if has_spread { verdict(&[], &[nan]) } else { clean() };
        play(&[read("stats.py"), hand_in(verdict)], posted, posted.tokens())
    });
    let run = |script: &str| world.try_sh(&script.replace("http://localhost:8080", &server.url));
    transcript::check("docs/guide.md", "# Guide", Some("## Pull requests"), &world.root, run);
}
