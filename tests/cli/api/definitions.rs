//! Who may define a reviewer, and where a defined one is used.

use serde_json::{Value, json};

use super::{Server, approving, clean, hand_in, read};
use crate::support::{REVIEWERS, Ran, World, answers, lines};

#[test]
fn a_repository_cannot_define_a_reviewer() {
    let server = Server::playing(approving());
    let settings = format!("reviewer = 'local'\n{}", server.definition("chat", ""));
    for is_committed in [false, true] {
        let world = World::new();
        world.write(".rubber-duck.toml", &settings);
        if is_committed {
            world.commit(&[(".rubber-duck.toml", &settings)]);
        }
        world.stage_mean("new");
        world.duck("review").fails(2, "a repository's settings cannot define `reviewers`");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_repository_may_name_one_that_not_everybody_has() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "reviewer = 'team-model'\n")]);
    world.stage_mean("new");
    world
        .duck("review")
        .fails(2, "there is no reviewer `team-model`")
        .says("define [reviewers.team-model]");
    world.duck("doctor").exits(2).prints("there is no reviewer `team-model`");
    world.review("--reviewer codex", 0);
}

#[test]
fn ci_defines_one_in_a_variable_and_needs_no_cli() {
    let world = World::with_change("new");
    REVIEWERS.iter().for_each(|name| world.uninstall(name));
    let server = Server::playing(approving());
    let settings = server.definition("chat", "context-tokens = 9000").replace("local", "my-model");
    let ran =
        Ran::of(world.duck_command("review --format json").env("RUBBER_DUCK_SETTINGS", settings));
    assert_eq!(ran.exits(0).json("review")["reviewers"], json!(["my-model"]));
    world.gate("", 0);
}

#[test]
fn beside_a_cli_it_gets_code_only_by_name_and_keeps_its_own_model() {
    let world = World::with_change("new");
    let server = Server::playing(approving());
    world.configure(&format!("model = 'for-the-cli'\n{}", server.definition("chat", "")));
    assert_eq!(world.review("", 0)["reviewers"], json!(["codex"]));
    assert!(server.requests().is_empty());
    world.review("--reviewer local", 0);
    world.review("--reviewer local --model other --all", 0);
    let models =
        Value::from_iter(server.requests().iter().map(|posted| posted.body["model"].clone()));
    assert_eq!(models, json!(["scripted", "scripted", "other", "other"]));
}

#[test]
fn another_model_in_its_definition_is_new_to_the_change() {
    for (model, is_new) in [("scripted", false), ("stronger", true)] {
        let world = World::new();
        world.stage(&[("calc.py", &(lines("far", 200) + "first\n"))]);
        let _server = Server::playing(approving()).serving(&world, "");
        world.review("--reviewer local", 0);
        world.stage(&[("calc.py", &(lines("far", 200) + "second\n"))]);
        let server = Server::playing(approving());
        world.configure(&server.definition("chat", "").replace("scripted", model));
        world.review("--reviewer local", 0);
        let prompt = server.requests()[0].body["messages"].to_string();
        assert_eq!(prompt.contains("far_7 "), is_new, "{model}");
    }
}

#[test]
fn its_window_sizes_the_sections() {
    let world = World::new();
    world.stage(&[("a/one.py", &lines("one", 150)), ("b/two.py", &lines("two", 150))]);
    for (setting, calls) in [("", 1), ("context_tokens = 12000", 3)] {
        let server = Server::playing(approving());
        world.configure(&format!(
            "context_tokens = 600_000\n{}",
            server.definition("chat", setting)
        ));
        assert_eq!(world.review("--reviewer local --dry-run", 0)["planned"]["calls"], calls);
    }
}

#[test]
fn a_flawed_definition_is_named_and_quotes_no_key() {
    let world = World::with_change("new");
    let sound = "api = 'chat'\nurl = 'http://127.0.0.1:1'\nmodel = 'm'\n";
    for (name, lines, flaw) in [
        ("x", "model = 'm'".to_owned(), "either `api` or `acp`"),
        ("x", sound.replace("'chat'", "'soap'"), "expected one of `chat`, `responses`"),
        ("x", sound.replace("model = 'm'", ""), "`model` is missing"),
        ("x", sound.replace("http://", ""), "starts with http://"),
        ("x", sound.replace("http://", "http://me:sk-secret@"), "can hold no login"),
        ("x", format!("{sound}key_env = 'sk-secret'"), "never the key"),
        ("x", format!("{sound}headers.api-key = 'sk-secret'"), "never its value"),
        ("x", format!("{sound}headers.'a b' = 'KEY'"), "never its value"),
        ("x", format!("{sound}key = 'sk-secret'"), "unknown field `key`"),
        ("x", format!("{sound}context_tokens = 32"), "6000 or more"),
        ("x", "acp = []".to_owned(), "needs a command"),
        ("x", "acp = ['./agent']".to_owned(), "a name on PATH, or an absolute path"),
        ("x", "acp = ['agent']\nmodel = 'm'".to_owned(), "beside `acp`"),
        ("codex", sound.to_owned(), "a built-in reviewer has that name"),
        ("'a b'", sound.to_owned(), "a name of letters"),
    ] {
        world.configure(&format!("[reviewers.{name}]\n{lines}"));
        let ran = world.duck("review --reviewer x").fails(2, flaw).says("config.toml");
        assert!(!ran.stderr.contains("sk-secret"), "{ran:?}");
    }
}

#[test]
fn its_key_is_asked_for_and_kept_from_a_reviewer_with_a_shell() {
    let world = World::with_change("new");
    let server = Server::playing(approving()).serving(&world, "key_env = 'MY_MODEL'");
    world
        .duck("review --reviewer local")
        .exits(1)
        .prints("MY_MODEL is not set")
        .prints("export MY_MODEL=");
    assert!(server.requests().is_empty());
    for (variable, is_passed_on) in [("MY_MODEL", false), ("OPENAI_API_KEY", true)] {
        world.configure(&server.definition("chat", &format!("key_env = '{variable}'")));
        Ran::of(world.duck_command("review --reviewer codex --all").env(variable, "dummy"))
            .exits(0);
        assert_eq!(world.last_call().environment.contains_key(variable), is_passed_on);
    }
}

#[test]
fn doctor_knows_it_and_asks_it_only_when_live() {
    let world = World::new();
    REVIEWERS.iter().for_each(|name| world.uninstall(name));
    let mut verdict = clean();
    verdict["findings"] = json!([answers::finding("high", "stats.py:7", "Off by one.", "e")]);
    let server = Server::playing(vec![read("stats.py"), hand_in(verdict)]).serving(&world, "");
    world
        .duck("doctor")
        .exits(0)
        .prints("local    scripted, login not checked, confinement: tools");
    assert!(server.requests().is_empty());
    world.duck("doctor --live").exits(0).prints("live: found the planted bug with scripted");

    world.configure(&server.definition("chat", "key_env = 'MY_MODEL'"));
    world.duck("doctor").exits(2).prints("fix: export MY_MODEL=");
}
