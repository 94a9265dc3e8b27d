//! Findings on their lines.

use serde_json::{Value, json};

use super::scene::*;
use super::script::{self, CLAIM};
use crate::github::{Fault, Reply};

/// Every review gives items of these classes, at these paths and lines.
fn raise(scene: &Scene, places: &[(&str, &str, u32, u32)]) {
    let items = places.iter().zip(1..).map(|((class, path, first, last), number)| {
        let claim = format!("`total` is wrong\nin {path}:{first}, @octocat");
        let mut item = script::item(&format!("D{number}"), "new", class, &claim);
        (item["path"], item["start_line"], item["end_line"]) =
            (json!(path), json!(first), json!(last));
        item
    });
    let answer = script::answer(&Vec::from_iter(items));
    scene.world.model.decide_with(move |request| script::read_then(request, answer.clone()));
}

fn threads(scene: &Scene, fields: &[&str]) -> Value {
    let part =
        |comment: &Value| Value::from_iter(fields.iter().map(|field| comment[field].clone()));
    scene.github.state().inline.iter().map(part).collect()
}

#[test]
fn what_is_in_the_diff_is_posted_once_as_one_review_and_all_stays_in_the_comment() {
    let scene = Scene::new(BUGGY);
    scene.author.push_to_main("old.py", "one\ntwo\n");
    scene.author.push_to_main("kept.py", "one\n");
    scene.author.rebase();
    scene.author.git(&["rm", "old.py"]);
    scene.author.push("empty.py", "");
    let places = [
        ("must_fix", "cart.py", 2, 2),
        ("must_fix", "./tax.py", 1, 99),
        ("must_fix", "old.py", 2, 0),
        ("must_fix", "kept.py", 1, 1),
        ("must_fix", "empty.py", 1, 1),
        ("nice_to_have", "absent.py", 3, 3),
    ];
    raise(&scene, &places);
    scene.github.fail(REVIEW, [Fault::StoreThen(Reply::error(502, "Bad Gateway"))]);
    for _ in 0..2 {
        scene.check(&["--no-fix"], 3);
        assert_eq!(
            threads(&scene, &["path", "start_line", "line", "side"]),
            json!([
                ["cart.py", null, 2, "RIGHT"],
                ["tax.py", 1, 2, "RIGHT"],
                ["old.py", null, 2, "LEFT"]
            ])
        );
        assert_eq!(scene.github.state().reviews.len(), 1);
    }
    let body = threads(&scene, &["body"])[0][0].clone();
    expect_in(body.as_str().unwrap(), &["`total` is wrong\nin cart.py:2, @&#8203;octocat"]);
    let link = format!(
        "[`kept.py:1`](http://github.localhost/acme/shop/blob/{}/kept.py?plain=1#L1)",
        scene.head()
    );
    expect_in(&scene.github.posted()[0], &[&link, "**D6** `absent.py:3`: `total` is wrong\n  in "]);
}

#[test]
fn a_refused_review_leaves_the_findings_in_the_comment() {
    let scene = Scene::new(BUGGY);
    scene.github.fail(REVIEW, [Fault::Refuse(Reply::error(422, "Unprocessable Entity"))]);
    expect_in(&scene.check(&["--no-fix"], 3).stderr, &["only in the comment", "HTTP 422"]);
    expect_in(&scene.github.posted()[0], &[CLAIM]);
    assert_eq!(scene.github.labels(), ["needs-work"]);
}

#[test]
fn our_review_is_no_first_review_and_not_what_a_rework_answers() {
    let scene = Scene::new(BUGGY);
    scene.check(&["--no-fix"], 3);
    scene.take_prompts();
    scene.check(&["--rework", "--check", CHECK], 0);
    let prompts = scene.take_prompts();
    expect_in(&prompts[0], &["## Double-check: needs work"]);
    expect_in(&prompts[1], &["There is no first review"]);
    assert!(prompts.iter().all(|prompt| !prompt.contains("pylot:inline-")));
    let verdict = scene.github.state().comments[0]["id"].clone();
    expect_in(&scene.github.posted()[2], &[&format!("pylot:rework pr=7 review={verdict} ")]);
}

#[test]
fn our_thread_is_resolved_once_its_finding_is_fixed_where_the_token_allows() {
    for is_allowed in [true, false] {
        let scene = Scene::new(BUGGY);
        {
            let mut state = scene.github.state();
            let theirs =
                state.remark("stranger", "<!-- pylot:inline-finding pr=7 id=D1 class=must_fix -->");
            state.inline.push(theirs);
        }
        scene.check(&["--no-fix"], 3);
        scene.github.trap(move |_, call| {
            let errors =
                json!([{"type": "FORBIDDEN", "message": "Resource not accessible by integration"}]);
            let refusal = json!({"data": {"resolveReviewThread": null}, "errors": errors});
            (!is_allowed && call.body.to_string().contains("mutation"))
                .then(|| Fault::Refuse(Reply::new(200, refusal)))
        });
        scene.author.push(FILE, SOUND);
        let said = if is_allowed { "resolved 1 thread" } else { "our threads stay open" };
        expect_in(&scene.check(&["--no-fix"], 0).stderr, &[said]);
        assert_eq!(threads(&scene, &["resolved"]), json!([[null], [is_allowed.then_some(true)]]));
    }
}
