//! The steps of `action.yml`, run as GitHub's runner would run them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::scene::*;
use super::script;
use crate::github::{BRANCH, REPO, TOKEN, git};
use crate::harness::{Outcome, Run};
use crate::model::{Cli, Request, Step};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs the action on the pull request, and gives the outcome of its last step.
fn run_action(scene: &Scene, with: &[(&str, &str)]) -> Outcome {
    let action: Value =
        serde_saphyr::from_str(&fs_err::read_to_string(format!("{ROOT}/action.yml")).unwrap())
            .unwrap();
    let (world, head) = (&scene.world, scene.head());
    let mut context = {
        let state = scene.github.state();
        let url =
            |path: &std::path::Path| json!({"clone_url": format!("file://{}", path.display())});
        json!({"github": {"token": TOKEN, "event": {"pull_request": {
            "html_url": format!("http://github.localhost/{REPO}/pull/7"),
            "base": {"ref": state.base, "repo": url(&state.bare)},
            "head": {"sha": head, "repo": url(state.fork.as_ref().unwrap_or(&state.bare))},
        }}}})
    };
    let evaluate = |text: &Value, context: &Value| {
        let text = text.as_str().unwrap_or_default();
        let Some(path) = text.strip_prefix("${{ ").and_then(|rest| rest.strip_suffix(" }}")) else {
            assert!(!text.contains("${{"), "{text}");
            return text.to_owned();
        };
        let value = context.pointer(&format!("/{}", path.replace('.', "/")));
        value.and_then(Value::as_str).unwrap_or_else(|| panic!("no {path}")).to_owned()
    };
    let with: HashMap<_, _> = with.iter().copied().collect();
    for (name, input) in action["inputs"].as_object().unwrap() {
        let given = with.get(name.as_str()).map(|value| (*value).to_owned());
        context["inputs"][name] =
            given.unwrap_or_else(|| evaluate(&input["default"], &context)).into();
    }

    let temp = world.write("runner/path", "").parent().unwrap().to_owned();
    let mut last: Option<Outcome> = None;
    for step in action["runs"]["steps"].as_array().unwrap() {
        last.take().map(|earlier| earlier.expect_code(0));
        let mut bash = world.command(step["shell"].as_str().unwrap());
        bash.args([
            "--noprofile",
            "--norc",
            "-eo",
            "pipefail",
            "-c",
            step["run"].as_str().unwrap(),
        ]);
        bash.env_remove("GH_TOKEN").env_remove("GH_HOST");
        bash.envs([("GITHUB_ACTION_PATH", ROOT), ("GITHUB_SERVER_URL", "http://github.localhost")]);
        bash.envs([
            ("GITHUB_WORKSPACE", &world.repo),
            ("RUNNER_TEMP", &temp),
            ("GITHUB_PATH", &temp.join("path")),
        ]);
        for (name, value) in step["env"].as_object().into_iter().flatten() {
            bash.env(name, evaluate(value, &context));
        }
        last = Some(bash.run());
    }
    last.unwrap()
}

/// The lines that the runner would act on.
fn commands(outcome: &Outcome) -> Vec<&str> {
    assert_eq!(outcome.stderr, "");
    let (mut commands, mut resume) = (Vec::new(), None);
    for line in outcome.stdout.lines() {
        if resume.is_some() {
            resume.take_if(|token| line == format!("::{token}::"));
        } else if let Some(token) = line.strip_prefix("::stop-commands::") {
            resume = Some(token);
        } else if line.trim_start().starts_with("::") || line.contains("##[") {
            commands.push(line);
        }
    }
    commands
}

#[test]
fn receipts_are_checked_with_no_checkout_no_model_and_from_a_fork() {
    let scene = Scene::new(SOUND);
    let world = &scene.world;
    world
        .command("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f", "../key"])
        .run()
        .expect_code(0);
    let key = fs_err::read_to_string(world.root.join("key.pub")).unwrap();
    scene.author.push_to_main(".rubber-duck.toml", &format!("signers = ['{}']", key.trim()));
    let base = "$(touch${IFS}pwned);x";
    scene.author.git(&["push", "origin", &format!("main:refs/heads/{base}")]);
    git(&world.root, &["clone", "--bare", "shop.git", "fork.git"]);
    git(&world.root.join("shop.git"), &["config", "uploadpack.allowFilter", "true"]);
    scene.github.state().fork = Some(world.root.join("fork.git"));
    scene.github.state().base = base.to_owned();

    let shut = run_action(&scene, &[("mode", "receipts")]).expect_code(3);
    assert_eq!(commands(&shut).len(), 4);
    assert!(commands(&shut)[0].starts_with("::error title=Not reviewed,file=cart.py::"), "{shut}");

    let as_author = |arguments: &[&str]| {
        world.duck(arguments).current_dir(world.root.join("author")).run().expect_code(0)
    };
    world.model.decide_with(|request| script::read_then(request, Step::clean_verdict()));
    as_author(&["review", "--base", "origin/main", "--reviewer", "claude"]);
    as_author(&["receipt", "push", "../fork.git", "--key", "../key"]);
    scene.take_prompts();
    let open = run_action(&scene, &[("mode", "receipts")]).expect_code(0);
    assert_eq!((commands(&open).len(), scene.take_prompts().len()), (0, 0));

    scene.author.write("::warning::x", "unreviewed\n");
    scene.author.push("tax.py", "unreviewed\n");
    scene.author.git(&["push", "../fork.git", BRANCH]);
    let shut = run_action(&scene, &[("mode", "receipts")]).expect_code(3);
    assert_eq!(commands(&shut).len(), 2, "{shut}");
    assert!(commands(&shut)[0].contains(",file=%3A%3Awarning%3A%3Ax::"), "{shut}");
    assert!(
        !walkdir::WalkDir::new(&world.root)
            .into_iter()
            .flatten()
            .any(|file| file.file_name() == "pwned")
    );
}

#[test]
fn a_review_is_posted_and_the_model_finds_no_token() {
    for cli in [Cli::Codex, Cli::Copilot] {
        let scene = Scene::new(BUGGY);
        let looks = vec![Step::shell("env"), Step::read("/proc/self/environ")];
        scene.world.model.decide_with(move |request| match request.turn {
            0 => Step::Together(looks.clone()),
            turn => script::honest(&Request { turn: turn - 1, ..request.clone() }),
        });
        let outcome =
            run_action(&scene, &[("mode", "review"), ("reviewer", cli.name())]).expect_code(3);
        assert_eq!(commands(&outcome), [""; 0]);
        assert_eq!(scene.github.labels(), ["needs-work"]);
        assert_eq!(scene.github.state().inline.len(), 1);
        assert!(!scene.world.model.was_sent("DUCK_MODE=review"));
        assert!(!scene.world.model.was_sent(TOKEN) && !outcome.stdout.contains(TOKEN));
    }
}

#[test]
fn a_read_only_token_gives_annotations_in_which_text_stays_text() {
    let scene = Scene::new(BUGGY);
    scene.github.state().is_read_only = true;
    let claim = "Wrong\n```\n::add-mask::a\n##[group]b\n```";
    let answer = script::answer(&[script::item("D1", "new", "must_fix", claim)]);
    scene.world.model.decide_with(move |request| script::read_then(request, answer.clone()));
    let outcome = run_action(&scene, &[("mode", "review"), ("reviewer", "claude")]).expect_code(3);
    let [command] = commands(&outcome)[..] else { panic!("{outcome}") };
    assert!(command.starts_with("::error title=Must fix (D1),file=cart.py,line=2,endLine=2::"));
    scene.expect_no_write();
}

#[test]
fn a_wrong_set_up_is_refused_before_any_model_runs() {
    let scene = Scene::new(SOUND);
    let refused = |with: &[(&str, &str)], why: &str| {
        expect_in(&run_action(&scene, with).expect_code(2).stdout, &[why]);
    };
    refused(&[("mode", "$(touch pwned)")], "receipts or review");
    refused(&[("mode", "review"), ("reviewer", "claude --allow-fork")], "'claude --allow-fork'");
    scene.world.git(&["init", "nested"]);
    let header = "http.http://github.localhost/.extraheader";
    scene.world.git(&["-C", "nested", "config", header, "AUTHORIZATION: basic x"]);
    refused(&[("mode", "review")], "persist-credentials: false");
    assert!(scene.take_prompts().is_empty() && !scene.world.repo.join("pwned").exists());
}
