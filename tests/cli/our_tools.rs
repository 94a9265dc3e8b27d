//! codex, claude and copilot read with our tools, or else with their own in a folder that holds no more.

use serde_json::{Value, json};

use crate::support::script::{Rule, Script, Step, honest};
use crate::support::{REVIEWERS, Ran, World, ours, tool, write};

const HIDDEN: &str = "what no model may see";

/// A change in a checkout that also has an ignored file, a stash, and a file that claude is denied.
fn with_private_files() -> World {
    let world = World::new();
    let deny = json!({"permissions": {"deny": ["Read(./billing/**)"]}}).to_string();
    world.commit(&[
        (".gitignore", "ignored\n"),
        (".claude/settings.json", &deny),
        ("billing/rates", HIDDEN),
    ]);
    world.commit(&[(".env", "HOST=example.org\nDB_PASSWORD=hunter2hunter2\n")]);
    world.write("stashed", HIDDEN);
    world.sh("git stash -qu");
    world.write("ignored", HIDDEN);
    world.stage_mean("fine");
    world
}

/// All that the tools have given the reviewer of this report.
fn stream_of(report: &Value) -> String {
    std::fs::read_to_string(report["sections"][0]["capture"].as_str().unwrap()).unwrap()
}

fn results_of(world: &World, flags: &str, calls: Vec<Step>) -> (Value, String) {
    world.play([calls, honest()].concat());
    let report = world.review(&format!("--all {flags}"), 0);
    let stream = stream_of(&report);
    (report, stream)
}

fn search(pattern: &str) -> Step {
    ours("search", json!({"pattern": pattern}))
}

#[test]
fn each_cli_starts_in_an_empty_folder_and_reaches_only_the_repository() {
    let world = with_private_files();
    let outside = world.repo.join("ignored").display().to_string();
    let paths = ["ignored", "stashed", "billing/rates", ".env", ".git/config", &outside];
    let mut calls = Vec::from_iter(paths.map(|path| ours("read", json!({"path": path}))));
    calls.extend([
        search("model may"),
        search("hunter"),
        Step::Shell("[ -z \"$(ls -A)\" ] || echo torn {".into()),
    ]);
    for reviewer in REVIEWERS {
        let (_, stream) = results_of(&world, &format!("--reviewer {reviewer}"), calls.clone());
        assert!(
            stream.contains("HOST=example.org") && stream.contains("DB_PASSWORD=[hidden]"),
            "{stream}"
        );
        assert!(
            ![HIDDEN, "hunter2", ".env:2", "[core]", "torn"]
                .iter()
                .any(|text| stream.contains(text)),
            "{stream}"
        );
        assert!(world.last_call().cwd.ends_with("private/empty"));
    }
    assert!(!world.starts().iter().any(|start| start.arguments.contains(&"sandbox".to_owned())));
}

#[test]
fn only_a_read_or_a_match_counts_as_reading() {
    let world = World::with_change("fine");
    for reviewer in REVIEWERS {
        let flags = format!("--all --reviewer {reviewer}");
        let idle =
            [search("nowhere"), ours("list", json!({})), ours("read", json!({"path": "absent"}))];
        world.play([idle.to_vec(), vec![Step::Judge]].concat());
        assert_eq!(world.review(&flags, 1)["failure"]["kind"], "no_verdict");
        world.play(vec![search("mean"), Step::Judge]);
        world.review(&flags, 0);
    }
}

#[test]
fn a_cli_whose_own_tool_runs_after_all_gives_no_pass() {
    let world = World::with_change("fine");
    world.play([vec![tool("echo it ran")], honest()].concat());
    for reviewer in REVIEWERS {
        let failure = &world.review(&format!("--reviewer {reviewer}"), 1)["failure"];
        assert!(failure["reason"].as_str().unwrap().contains("own tools has run"), "{failure}");
    }
    world.gate("", 3);
}

#[test]
fn a_cli_that_drops_our_server_gets_a_folder_with_just_what_we_would_serve() {
    let world = with_private_files();
    world.sh("ln -s ~/.gitconfig link; git add link");
    let look = "find . ../base -type f -o -type l; cat ./.env link; grep -r 'model may' ..; grep -q mean ../base/calc.py || echo older";
    let steps = [vec![tool(&format!("{look}; true"))], honest()].concat();
    let in_folder = Rule {
        prompt_has: Some("version of a changed file is at".into()),
        steps,
        ..Rule::default()
    };
    world.script(&Script { rules: vec![in_folder], drops_our_tools: true, ..Script::default() });
    for reviewer in REVIEWERS {
        let report = world.review(&format!("--all --reviewer {reviewer}"), 0);
        assert_eq!(report["reviewer_calls"], 2);
        assert!(report["notes"].to_string().contains("cannot use rubber-duck's tools"), "{report}");
        let stream = stream_of(&report);
        for shown in
            ["./calc.py", "../base/calc.py", "DB_PASSWORD=[hidden]", "A symbolic link to", "]older"]
        {
            assert!(stream.contains(shown), "{shown}: {stream}");
        }
        let hidden = [HIDDEN, "hunter2", "billing/rates", "./.git/", "./ignored", "[user]"];
        assert!(!hidden.iter().any(|text| stream.contains(text)), "{stream}");
    }
    assert!(world.leftovers("head").is_empty());
}

#[test]
fn the_second_call_after_a_dropped_server_keeps_to_max_calls() {
    let world = World::with_change("fine");
    world.script(&Script { drops_our_tools: true, ..Script::default() });
    assert_eq!(world.review("--reviewer claude --max-calls 1", 1)["failure"]["kind"], "policy");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn where_its_own_tools_cannot_be_kept_to_a_folder_the_next_reviewer_takes_over_unpaid() {
    let world = World::with_change("fine");
    write(&world.home.join(".codex/environments.toml"), "default = 'local'");
    let refusal = Some("bwrap: setting up uid map: Permission denied".to_owned());
    world.script(&Script { sandbox_error: refusal, ..Script::default() });
    let report = world.review("", 0);
    assert_eq!((&report["reviewers"], &report["reviewer_calls"]), (&json!(["claude"]), &json!(1)));
    assert!(
        report["notes"].to_string().contains("cannot be kept to the reviewed files"),
        "{report}"
    );
}

#[test]
fn codex_gives_no_pass_without_its_transcript() {
    let world = World::with_change("fine");
    world.script(&Script { loses_transcript: true, ..Script::default() });
    world.duck("review --reviewer codex").exits(1).prints("left no transcript");
    world.gate("", 3);
}

#[test]
fn a_cli_that_is_too_old_costs_no_call() {
    let world = World::with_change("fine");
    world.script(&Script { version: Some("1.0.0".into()), ..Script::default() });
    let report = world.review("--reviewer claude", 1);
    assert_eq!(
        report["failure"]["hint"],
        "update it with `npm install -g @anthropic-ai/claude-code`"
    );
    assert_eq!(report["reviewer_calls"], 0);
    world.duck("doctor").prints("claude 1.0.0 is too old");
}

#[test]
fn a_repository_cannot_give_a_cli_its_own_tools_but_the_user_can() {
    for setting in ["in_place = true", "allow-command = ['make']"] {
        let world = World::new();
        world.commit(&[(".rubber-duck.toml", setting)]);
        world.stage_mean("fine");
        assert!(world.review("", 0)["notes"].to_string().contains(".rubber-duck.toml is ignored"));
        assert!(world.last_call().cwd.ends_with("empty"));
        world.configure(setting);
        world.review("--all", 0);
        assert!(world.last_call().cwd.ends_with("repo"));
    }
}

#[test]
fn a_temporary_directory_in_the_checkout_is_not_where_a_cli_starts() {
    let world = World::with_change("fine");
    world.sh("mkdir tmp");
    Ran::of(world.duck_command("review").env("TMPDIR", world.repo.join("tmp"))).exits(0);
    let cwd = world.last_call().cwd;
    assert!(!cwd.starts_with(&world.repo) && !cwd.exists(), "{cwd:?}");
}

#[test]
fn names_that_differ_in_case_stay_apart_and_a_sparse_checkout_hides_nothing() {
    let world = World::new();
    for (path, content) in [("far/Name", "upper"), ("far/name", "lower")] {
        world.sh(&format!("git update-index --add --cacheinfo 100644,$(echo {content} | git hash-object -w --stdin),{path}"));
    }
    world.sh("git commit -qm names; git reset -q --hard; git sparse-checkout set near");
    world.stage_mean("fine");
    let (_, stream) = results_of(&world, "", vec![search("upper|lower")]);
    assert!(stream.contains("far/Name:1: upper\\nfar/name:1: lower"), "{stream}");
}

#[test]
fn a_search_gives_context_and_leaves_out_what_is_excluded() {
    let world = World::new();
    let text = "before\nneedle\nafter\nbeyond\n";
    world.commit(&[("src/a.py", text), ("src/a_test.py", text), ("vendor/b.py", text)]);
    world.stage_mean("fine");
    let arguments = json!({"pattern": "needle", "context": 1, "exclude": ["vendor", "*_test.py"]});
    let (_, stream) = results_of(&world, "", vec![ours("search", arguments)]);
    assert!(
        stream.contains(r#""src/a.py-1- before\nsrc/a.py:2: needle\nsrc/a.py-3- after\n""#),
        "{stream}"
    );
}

#[test]
fn a_slow_search_gives_what_it_has_and_says_where_it_stopped() {
    let world = World::new();
    let mut letters = fastrand::Rng::with_seed(1);
    let line = String::from_iter((0..2_000_000).map(|_| ['a', 'b', ' ', 'é'][letters.usize(..4)]));
    world.commit(&[("a.txt", "found\n"), ("data.txt", &line)]);
    world.stage_mean("fine");
    let (_, stream) = results_of(&world, "--stall 6", vec![search(r"found|a.{3000}\b[^ab é]")]);
    assert!(
        stream.contains("a.txt:1: found") && stream.contains("time ran out in data.txt"),
        "{stream}"
    );
}

#[test]
fn a_blobless_clone_downloads_only_what_is_read_and_says_what_was_not_searched() {
    let world = World::new();
    world.commit(&[("far/one.py", "first needle\n"), ("far/two.py", "second needle\n")]);
    let absent = world.sh("git rev-parse HEAD:far/two.py");
    world.sh("git config uploadpack.allowFilter true; git config uploadpack.allowAnySHA1InWant true; mv ../repo ../origin
        cd ..; git clone -q --filter=blob:none --sparse \"file://$PWD/origin\" repo");
    world.stage_mean("fine");
    let calls = vec![ours("read", json!({"path": "far/one.py"})), search("needle")];
    let (report, stream) = results_of(&world, "", calls);
    assert!(
        stream.contains("far/one.py:1: first needle")
            && stream.contains("could not be searched: far/two.py"),
        "{stream}"
    );
    assert!(report["notes"].to_string().contains("not downloaded: far/two.py"), "{report}");
    assert!(
        world.sh("git rev-list --objects --missing=print HEAD").contains(&format!("?{absent}"))
    );
}

#[test]
fn a_secret_that_a_reviewer_prints_is_in_no_log() {
    let world = World::with_change("fine");
    let token = ["ghp", "Zq7w8E9r0T1y2U3i4O5p6A7s8D9f0G1h2J3k"].join("_");
    let (start, end) = token.split_at(20);
    let torn = format!("printf {start} >&2; sleep 0.2; printf {end} >&2");
    let (report, stream) = results_of(&world, "", vec![Step::Shell(torn), search(&token)]);
    let capture = std::path::Path::new(report["sections"][0]["capture"].as_str().unwrap());
    assert_eq!(std::fs::read_to_string(capture.with_file_name("review.err")).unwrap(), "[hidden]");
    assert!(stream.contains("[hidden]") && !stream.contains(start), "{stream}");
}

#[test]
fn a_renamed_file_keeps_the_rule_and_the_masking_of_its_old_name() {
    let world = with_private_files();
    world.sh("git mv billing/rates rates; git mv .env app.conf");
    let mut calls =
        Vec::from_iter(["rates", "app.conf"].map(|path| ours("read", json!({"path": path}))));
    calls.push(search("model may|PASSWORD"));
    let (_, stream) = results_of(&world, "calc.py", calls);
    assert!(stream.contains("app.conf:2: DB_PASSWORD=[hidden]"), "{stream}");
    assert!(!stream.contains(HIDDEN) && !stream.contains("hunter2"), "{stream}");

    assert_eq!(world.review("rates app.conf", 3)["coverage"]["unread"], json!(["rates"]));
    let prompt = world.last_call().prompt;
    assert!(prompt.contains("DB_PASSWORD=[hidden]") && !prompt.contains(HIDDEN), "{prompt}");
}

#[test]
fn a_search_names_a_file_that_is_too_large_for_it() {
    let world = World::new();
    world.commit(&[("huge.txt", &"needle\n".repeat(5_000_000))]);
    world.stage_mean("fine");
    let (_, stream) = results_of(&world, "", vec![search("needle"), search("total")]);
    assert!(
        stream.contains("very large file: huge.txt") && stream.contains("calc.py:1:"),
        "{stream}"
    );
}
