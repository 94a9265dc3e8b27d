//! The steps of `action.yml`, run as GitHub's runner would run them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::scene::Scene;
use crate::github::{REPO, TOKEN};
use crate::harness::{Outcome, Run};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The event of the pull request as it is now, such as `opened`.
pub fn pull_event(scene: &Scene, kind: &str) -> Value {
    let state = scene.github.state();
    let url = |path: &std::path::Path| json!({"clone_url": format!("file://{}", path.display())});
    json!({"action": kind, "repository": url(&state.bare), "pull_request": {
        "html_url": format!("http://github.localhost/{REPO}/pull/7"),
        "base": {"ref": state.base, "repo": url(&state.bare)},
        "head": {"sha": state.branch_tip(), "repo": url(state.fork.as_ref().unwrap_or(&state.bare))},
    }})
}

/// Runs the action as after a push to the pull request.
pub fn run_action(scene: &Scene, with: &[(&str, &str)]) -> Outcome {
    run_on(scene, &pull_event(scene, "synchronize"), with)
}

/// Runs the action on this event, and gives the outcome of its last step.
pub fn run_on(scene: &Scene, event: &Value, with: &[(&str, &str)]) -> Outcome {
    let action: Value =
        serde_saphyr::from_str(&fs_err::read_to_string(format!("{ROOT}/action.yml")).unwrap())
            .unwrap();
    let world = &scene.world;
    let mut context = json!({"github": {"token": TOKEN, "event": event}});
    let evaluate = |text: &Value, context: &Value| {
        let text = text.as_str().unwrap_or_default();
        let Some(path) = text.strip_prefix("${{ ").and_then(|rest| rest.strip_suffix(" }}")) else {
            assert!(!text.contains("${{"), "{text}");
            return text.to_owned();
        };
        let value = context.pointer(&format!("/{}", path.replace('.', "/")));
        // What an event lacks is empty, as on GitHub.
        assert!(value.is_some() || path.starts_with("github.event."), "no {path}");
        value.and_then(Value::as_str).unwrap_or_default().to_owned()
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
        bash.env_remove("GH_TOKEN").env_remove("GH_HOST").env("GITHUB_REPOSITORY", REPO);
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
pub fn commands(outcome: &Outcome) -> Vec<&str> {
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
