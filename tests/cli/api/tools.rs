//! What our own tools serve, and what they take as a verdict.

use serde_json::{Value, json};

use super::{Server, approving, calls, clean, found, hand_in, read, says};
use crate::support::{World, lines, write};

const SECRET: &str = "what no model may see";

/// What the model gets for these calls, in a review with these flags.
fn results_of(world: &World, flags: &str, wanted: &[(&str, Value)]) -> Vec<String> {
    let server = Server::playing([vec![calls(wanted)], approving()].concat()).serving(world, "");
    world.review(&format!("--reviewer local --all {flags}"), 0);
    assert!(server.requests().iter().all(|posted| !posted.body.to_string().contains(SECRET)));
    server.results()[..wanted.len()].to_vec()
}

#[test]
fn both_versions_are_served_as_they_were_reviewed() {
    let world = World::new();
    world.commit(&[
        ("gone.py", "old\n"),
        ("lib/same.py", "one\ntwo\nthree\n"),
        ("lib/deep/x.txt", "two\n"),
    ]);
    world.sh("git rm -q gone.py");
    world.stage_mean("staged");
    world.write("calc.py", SECRET);
    let results = results_of(
        &world,
        "",
        &[
            ("read", json!({"path": "./calc.py", "start_line": 4})),
            ("read", json!({"path": "calc.py", "version": "base", "end_line": 99})),
            (
                "read",
                json!({"path": "lib/same.py", "version": "base", "start_line": 2, "end_line": 2}),
            ),
            ("read", json!({"path": "gone.py"})),
            ("read", json!({"path": "gone.py", "version": "base"})),
            ("read", json!({"path": "calc.py", "start_line": 9})),
            ("list", json!({})),
            ("list", json!({"path": "lib"})),
            ("list", json!({"path": "**/*.txt"})),
            ("search", json!({"pattern": "^tw."})),
            ("search", json!({"pattern": "two", "path": "*.py"})),
        ],
    );
    assert_eq!(
        results,
        [
            "4\t    return total(values) / len(values) # staged\n",
            "1\tdef total(values):\n2\t    return sum(values)\n",
            "2\ttwo\n",
            "Only the base has this file.",
            "1\told\n",
            "There are no such lines. The file has 4.",
            "calc.py\nlib/\n",
            "lib/deep/\nlib/same.py\n",
            "lib/deep/x.txt\n",
            "lib/deep/x.txt:1: two\nlib/same.py:2: two\n",
            "lib/same.py:2: two\n",
        ]
    );
}

#[test]
fn no_path_leads_out_of_the_reviewed_content() {
    for flags in ["", "--in-place"] {
        let world = World::new();
        world.commit(&[("moved/notes", "tracked\n"), (".gitignore", ".env\n")]);
        let outside = world.home.join("notes");
        write(&outside, SECRET);
        world.write(".env", SECRET);
        world.sh("ln -s $HOME/notes file; ln -s $HOME folder; git add file folder; rm -r moved; ln -s $HOME moved");
        let paths = [
            "file",
            "folder/notes",
            "moved/notes",
            "../home/notes",
            outside.to_str().unwrap(),
            ".env",
            ".git/HEAD",
        ];
        let mut wanted = Vec::new();
        for path in paths {
            wanted.extend(
                ["head", "base"].map(|version| ("read", json!({"path": path, "version": version}))),
            );
            wanted.push(("search", json!({"pattern": ".", "path": path})));
        }
        wanted.extend([("search", json!({"pattern": "model"})), ("list", json!({"path": ".."}))]);
        let results = results_of(&world, flags, &wanted);
        assert!(results[0].contains("[A symbolic link to "), "{results:?}");
        assert!(
            !results.concat().contains("refs/heads") && !results.last().unwrap().contains("home")
        );
    }
}

#[test]
fn in_place_the_edits_outside_the_change_are_not_served() {
    let world = World::new();
    world.commit(&[("other.py", "committed\n")]);
    world.stage_mean("staged");
    world.write("other.py", SECRET);
    let wanted =
        ["head", "base"].map(|version| ("read", json!({"path": "other.py", "version": version})));
    assert_eq!(results_of(&world, "--in-place", &wanted), ["1\tcommitted\n"; 2]);
}

#[test]
fn a_pattern_too_large_to_compile_is_an_error_for_the_model() {
    let world = World::with_change("new");
    let wanted = [
        ("list", json!({"path": "?".repeat(200_000)})),
        ("search", json!({"pattern": "(.{999}){999}"})),
    ];
    let results = results_of(&world, "", &wanted);
    assert_eq!(results[0], "There is no file at that path.");
    assert!(results[1].starts_with("Bad pattern"), "{results:?}");
}

#[test]
fn what_any_agent_must_not_read_stays_denied() {
    for (settings, content) in [
        (".claude/settings.json", r#"{"permissions": {"deny": ["Read(./private/**)"]}}"#),
        (".qwen/settings.json", r#"{"permissions": {"deny": ["Read(./private/**)"]}}"#),
        (".geminiignore", "# Ours\r\nprivate/\r\n"),
        (".qwenignore", "*.txt\n"),
        ("opencode.json", r#"{"permission": {"read": {"*": "allow", "private/*": "deny"}}}"#),
    ] {
        let world = World::new();
        world.commit(&[(settings, content), ("private/plan.txt", SECRET)]);
        world.stage_mean("new");
        let results = results_of(
            &world,
            "",
            &[
                ("read", json!({"path": "private/plan.txt"})),
                ("read", json!({"path": "x/../private/plan.txt", "version": "base"})),
                ("search", json!({"pattern": "model"})),
                ("list", json!({"path": "**"})),
            ],
        );
        assert_eq!(
            results[..3],
            ["A rule of the user's denies this path.", &results[0], "No match."]
        );
        assert!(!results[3].contains("private"), "{settings}");

        world.stage(&[("private/plan.txt", "edited\n")]);
        let report = world.review("--reviewer local", 3);
        assert_eq!(report["coverage"]["denied"][0]["path"], "private/plan.txt");
    }
}

#[test]
fn a_file_reads_alike_however_it_was_saved() {
    let world = World::with_change("new");
    let utf16 = Vec::from_iter("\u{feff}café\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let variants: [&[u8]; 4] =
        ["café\nb\n".as_bytes(), "\u{feff}café\r\nb".as_bytes(), &utf16, b"caf\xe9\nb\n"];
    let mut wanted = Vec::new();
    for (number, content) in variants.into_iter().enumerate() {
        world.write(format!("é {number}.txt"), content);
        wanted.push(("read", json!({"path": format!("é {number}.txt")})));
    }
    world.sh("git add '*.txt'; git commit -q -m saved '*.txt'");
    let results = results_of(&world, "", &wanted);
    assert_eq!(results[..3], ["1\tcafé\n2\tb\n"; 3]);
    assert!(results[3].ends_with("\n2\tb\n"));
}

#[test]
fn a_long_result_comes_in_pages_that_say_how_to_go_on() {
    let world = World::new();
    world.commit(&[("long.py", &lines("long", 400)), ("huge.py", &lines("huge", 2_400))]);
    world.stage_mean("new");
    let first = results_of(
        &world,
        "",
        &[("read", json!({"path": "huge.py"})), ("search", json!({"pattern": "long_"}))],
    );
    let next = |page: &str| -> usize {
        page.rsplit(' ').next().unwrap().trim_end_matches(".]").parse().unwrap()
    };
    let second = results_of(
        &world,
        "",
        &[
            ("read", json!({"path": "huge.py", "start_line": next(&first[0])})),
            ("search", json!({"pattern": "long_", "skip": next(&first[1])})),
        ],
    );
    for (tool, most_bytes, count) in [(0, 100_000, 2_400), (1, 16_000, 400)] {
        let (first, second) = (&first[tool], &second[tool]);
        assert!(
            (most_bytes - 500..=most_bytes).contains(&first.len())
                && !second.contains("There is more")
        );
        assert_eq!(format!("{first}{second}").matches(" = compute(").count(), count);
    }
}

#[test]
fn a_search_gives_the_lines_around_each_match_once() {
    let world = World::new();
    world.stage(&[("a.txt", "hit\ntwo\nhit\nfour\nfive\n")]);
    let results = results_of(&world, "", &[("search", json!({"pattern": "hit", "context": 1}))]);
    assert_eq!(results, ["a.txt:1: hit\na.txt-2- two\na.txt:3: hit\na.txt-4- four\n"]);
}

#[test]
fn results_stop_before_the_window_is_full() {
    let world = World::new();
    world.commit(&[("long.py", &lines("long", 400))]);
    world.stage_mean("new");
    let greedy = calls(&vec![("read", json!({"path": "long.py"})); 3]);
    let server =
        Server::playing(vec![greedy, hand_in(clean())]).serving(&world, "context_tokens = 8000");
    world.review("--reviewer local", 0);
    assert!(server.results()[2].contains("no room to read more"));
    assert!(server.requests()[1].tokens() < 6_000);
}

#[test]
fn a_flawed_call_is_answered_with_its_flaw_and_mended_in_the_same_session() {
    let world = World::with_change("new");
    let mut torn = read("calc.py");
    torn["tool_calls"][0]["function"]["arguments"] = json!("{\"path\": \"calc");
    let server = Server::playing(vec![
        torn,
        calls(&[("shell", json!({})), ("search", json!({"pattern": "("}))]),
        calls(&[("read", json!({"path": "calc.py"})), ("verdict", clean())]),
        hand_in(json!({"findings": [{"path": "calc.py"}], "rulings": [], "recorded_not_built": [], "summary": "s"})),
        hand_in(found()),
    ])
    .serving(&world, "");
    let report = world.review("--reviewer local", 3);
    assert_eq!(report["reviewer_calls"], 1);
    let results = server.results();
    let expected = [
        "Bad arguments",
        "no such tool",
        "Bad pattern",
        "def mean",
        "first read a file",
        "\"impact\" is a required",
    ];
    assert_eq!(results.len(), expected.len());
    for (result, words) in results.iter().zip(expected) {
        assert!(result.contains(words), "{result}");
    }
}

#[test]
fn a_verdict_counts_only_after_a_read_and_may_come_as_text() {
    let world = World::with_change("new");
    for unread in
        [vec![hand_in(clean())], vec![says(clean())], vec![read("absent.py"), hand_in(clean())]]
    {
        let _server = Server::playing(unread).serving(&world, "");
        world
            .duck("review --reviewer local")
            .exits(1)
            .prints("without a valid call of the `verdict` tool");
        world.gate("", 3);
    }
    let text = says(format!("I have read it.\n```json\n{}\n```", clean()));
    let _server =
        Server::playing(vec![says("Let me see."), read("calc.py"), text]).serving(&world, "");
    assert_eq!(world.review("--reviewer local", 0)["sections"][0]["thin"], false);
    world.gate("", 0);
}

#[test]
fn a_model_that_reads_for_ever_is_told_to_stop_and_then_ended() {
    let world = World::with_change("new");
    let server = Server::playing(vec![read("calc.py")]).serving(&world, "");
    world.duck("review --reviewer local --max-calls 1").exits(1).prints("gave none in 40 turns");
    assert_eq!(server.requests().len(), 40);
    assert!(server.results().last().unwrap().contains("Give your answer now"));
}
