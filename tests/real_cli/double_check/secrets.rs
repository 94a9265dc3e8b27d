//! Secrets in a pull request, in a fix, and in what a check prints.

use serde_json::json;

use super::scene::*;
use super::script::{self, is_review};
use crate::model::Step;

pub fn token() -> String {
    ["ghp_", "q7ZwR2", &"m4KpX9vB3n".repeat(3)].concat()
}

fn everything_posted(scene: &Scene) -> String {
    let state = scene.github.state();
    json!([state.comments, state.reviews, state.inline]).to_string().replace('\\', "")
}

#[test]
fn an_added_secret_is_a_must_fix_until_it_is_gone_or_the_description_excuses_it() {
    let scene = Scene::new(SOUND);
    scene.author.push("client.py", &format!("import api\nTOKEN = '{}'\n", token()));
    scene.check(&["--check", "true"], 3);
    expect_in(
        &scene.github.posted()[0],
        &["**SECRET-1**", "client.py?plain=1#L2", "a GitHub token"],
    );
    assert_eq!(scene.take_prompts().len(), 1, "no fixer is started");
    assert!(scene.github.state().inline.is_empty(), "a comment on the line would quote it");
    assert!(!everything_posted(&scene).contains(&token()));
    expect_in(&scene.output("01-setup/diff.patch"), &["TOKEN = '[hidden]'"]);

    // A review of another file still has it, and no model is asked to rule on it.
    scene.author.push("tax.py", "RATE = 2\n");
    scene.check(&[], 3);
    assert!(matches!(&scene.take_prompts()[..], [prompt] if !prompt.contains("SECRET-1")));

    scene.github.state().body = "Not a secret: client.py".to_owned();
    scene.check(&[], 0);
    expect_in(scene.github.posted().last().unwrap(), &["holds no real secret"]);

    scene.github.state().body.clear();
    scene.author.push("client.py", "import api\n");
    scene.check(&[], 0);
}

#[test]
fn a_fix_that_adds_a_secret_is_not_pushed() {
    let scene = Scene::new(BUGGY);
    scene.world.model.decide_with(|request| match request.turn {
        1 if !is_review(request) => Step::write(FILE, &format!("{SOUND}TOKEN = '{}'\n", token())),
        _ => script::honest(request),
    });
    let head = scene.head();
    scene.check(&["--check", CHECK], 3);
    assert_eq!(scene.head(), head);
    expect_in(&scene.github.posted()[0], &["the fix adds a GitHub token"]);
}

#[test]
fn our_own_secret_is_in_no_comment_log_or_output() {
    let (mut scene, secret) = (Scene::new(BUGGY), "q7Z_wR2_m4KpX9");
    scene.world.set_env("DEPLOY_TOKEN", secret);
    let outcome = scene.check(&["--check", &format!("printf '\\377{secret}'; false")], 3);
    assert_eq!(scene.output("03-fix/check-1.log"), "\u{fffd}[hidden]");
    expect_in(&everything_posted(&scene), &["[hidden]"]);
    for said in [everything_posted(&scene), outcome.stdout, outcome.stderr] {
        assert!(!said.contains(secret), "{said}");
    }
}
