//! Under Landlock, a reviewer with its own tools gets no key, signal or socket that it does not need.

use std::os::unix::net::UnixListener;

use serde_json::Value;

use crate::support::script::honest;
use crate::support::{Ran, World, tool, write};

const PLACES: [&str; 9] = [
    ".aws/credentials",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/glab-cli/config.yml",
    ".git-credentials",
    ".netrc",
    ".ssh/id_test",
];

/// Each place holds its own name.
fn with_keys() -> World {
    let world = World::with_change("fine");
    PLACES.iter().for_each(|place| write(&world.home.join(place), format!("key:{place}\n")));
    world
}

/// What a command of the reviewer prints, and what the report lists as unenforced.
fn run(world: &World, flags: &str, command: &str) -> (String, String) {
    world.play([vec![tool(command)], honest()].concat());
    let mut review =
        world.duck_command(&format!("review --all --in-place --format json --reviewer {flags}"));
    let report =
        Ran::of(review.env("AWS_SECRET_ACCESS_KEY", "key:variable\n")).exits(0).json("review");
    let section: &Value = &report["sections"][0];
    let stream = std::fs::read_to_string(section["capture"].as_str().unwrap()).unwrap();
    (stream, section["unenforced"].to_string())
}

fn keys_read(world: &World, flags: &str) -> (Vec<&'static str>, String) {
    let command = format!("cd ~; cat {}; echo $AWS_SECRET_ACCESS_KEY", PLACES.join(" "));
    let (stream, unenforced) = run(world, flags, &command);
    let all = PLACES.into_iter().chain(["variable"]);
    (all.filter(|place| stream.contains(&format!("key:{place}"))).collect(), unenforced)
}

#[test]
fn a_reviewer_reads_only_the_logins_that_it_needs() {
    let world = with_keys();
    assert_eq!(keys_read(&world, "claude"), (vec![".claude/.credentials.json"], "[]".to_owned()));
    // The real copilot has no shell that could show a variable.
    assert_eq!(keys_read(&world, "copilot").0, [".config/gh/hosts.yml", "variable"]);
    write(&world.home.join(".claude/settings.json"), r#"{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}"#);
    let with_bedrock = [".aws/credentials", ".claude/.credentials.json", "variable"];
    assert_eq!(keys_read(&world, "claude").0, with_bedrock);
}

#[test]
fn each_file_that_kubeconfig_lists_is_hidden() {
    let world = with_keys();
    let files =
        ["one.yml", "two.yml", "other.yml"].map(|name| world.home.join("clusters").join(name));
    files.iter().zip(1..).for_each(|(file, number)| write(file, format!("cluster-{number}\n")));
    world.play([vec![tool("cat ~/clusters/*")], honest()].concat());
    let mut review = world.duck_command("review --in-place --format json --reviewer claude");
    review.env("KUBECONFIG", std::env::join_paths(&files[..2]).unwrap());
    let report = Ran::of(&mut review).exits(0).json("review");
    let seen = std::fs::read_to_string(report["sections"][0]["capture"].as_str().unwrap()).unwrap();
    assert_eq!(
        ["cluster-1", "cluster-2", "cluster-3"].map(|text| seen.contains(text)),
        [false, false, true]
    );
}

#[test]
fn a_reviewer_gets_no_variable_of_another_unless_its_provider_names_it() {
    let world = World::with_change("fine");
    let names = ["ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY", "OPENAI_API_KEY"];
    let given = |reviewer: &str| {
        let mut review = world.duck_command(&format!("review --all --reviewer {reviewer}"));
        Ran::of(review.envs(names.map(|name| (name, "a-key")))).exits(0);
        names.map(|name| world.last_call().environment.contains_key(name))
    };
    assert_eq!([given("claude"), given("codex")], [[true, false, false], [false, false, true]]);
    let provider = "model_provider = 'own'\nmodel_providers.own.env_key = 'AZURE_OPENAI_API_KEY'";
    write(&world.home.join(".codex/config.toml"), provider);
    assert_eq!(given("codex"), [false, true, true]);
}

#[test]
fn keys_that_stay_readable_are_in_unenforced() {
    let world = with_keys();
    let (read, unenforced) = keys_read(&world, "claude --no-confine");
    assert_eq!(read, PLACES);
    assert!(unenforced.contains("no sandbox hides the keys in ~/.aws, "), "{unenforced}");

    let opened = format!("claude --allow-write {}/.ssh", world.home.display());
    let (read, unenforced) = keys_read(&world, &opened);
    assert_eq!(read, [".claude/.credentials.json", ".ssh/id_test"]);
    assert!(unenforced.contains("no sandbox hides the keys in ~/.ssh"), "{unenforced}");
}

#[test]
fn a_socket_is_closed_or_else_listed() {
    let world = World::with_change("fine");
    let socket = world.root.join("agent");
    let listener = UnixListener::bind(&socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    // Git writes its trace to any socket that it is given.
    let connect = format!("GIT_TRACE2=af_unix:stream:{} git version", socket.display());
    let (_, unenforced) = run(&world, "claude --allow-command make", &connect);
    assert_eq!(listener.accept().is_ok(), unenforced.contains("this kernel cannot close them"));
    run(&world, "claude --no-confine", &connect);
    assert!(listener.accept().is_ok());
}
