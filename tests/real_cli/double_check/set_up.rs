//! Naming the pull request, what set-up saves, settings, and whose receipts count.

use super::scene::*;
use super::script::{self, item};
use crate::github::{FORMER_REPO, LOGIN};
use crate::harness::Run;

#[test]
fn a_pull_request_of_301_files_and_250_comments_is_read_whole() {
    let scene = Scene::new(SOUND);
    for number in 0..297 {
        scene
            .author
            .write(&format!("parts/{number}.py"), &format!("WEIGHT_OF_PART_{number} = {number}\n"));
    }
    scene.author.push("parts/0.py", "COLOUR = '\x1b[31m'\r\n");
    let body = "Café 🦆\r\n\r\nNo final newline";
    let first_review = format!("| R1 | Rounding |\r\n\n**Head reviewed:** `{}`", scene.head());
    {
        let mut state = scene.github.state();
        state.body = body.to_owned();
        for number in 0..249 {
            state.comment("visitor", &format!("Remark {number}."));
            let mut inline = state.remark("visitor", &format!("Inline remark {number}."));
            inline["path"] = FILE.into();
            state.inline.push(inline);
        }
        state.comment("first-reviewer", &first_review);
        state.review("maintainer", "COMMENTED", "A formal review.");
    }
    let ruling = script::answer(&[item("R1", "first_review", "discard", "Rounding")]);
    scene.world.model.decide_with(move |request| script::read_then(request, ruling.clone()));

    expect_in(marker(&scene.check(&[], 0)), &["1 findings curated"]);
    expect_in(&scene.github.posted()[0], &["read 301 of 301 files", "first review current"]);
    assert_eq!(scene.output("01-setup/pr-body.md"), body);
    assert_eq!(scene.output("01-setup/first-review.md"), first_review);
    assert_eq!(
        scene.output("01-setup/diff.patch"),
        scene.author.git(&["diff", "main...HEAD"]) + "\n"
    );
    assert_eq!(scene.output("01-setup/changed-files.txt").lines().count(), 301);
    expect_in(
        &scene.take_prompts()[0],
        &["Remark 0.", "Inline remark 248.", "A formal review.", "| R1 |"],
    );

    expect_in(marker(&scene.check(&[], 0)), &["verdict carried"]);
}

#[test]
fn excluded_files_count_towards_no_limit_no_tier_and_no_full_review() {
    let scene = Scene::new(SOUND);
    scene.author.push_to_main(".rubber-duck.toml", "exclude = ['fixtures/']\n");
    for number in 0..10_000 {
        scene.author.write(&format!("fixtures/{number}"), "");
    }
    scene.author.push("fixtures/sessions.csv", &"token,secret\n".repeat(60_000));
    let first_review = format!("**Head reviewed:** `{}`", scene.head());
    scene.github.state().comment("first-reviewer", &first_review);
    expect_in(&scene.check(&[], 0).stderr, &["reviewing at tier low"]);
    expect_in(&scene.github.posted()[0], &["read 4 of 4 files (10001 skipped)"]);

    scene.author.write("fixtures/0", "regenerated\n");
    scene.author.push("tax.py", "RATE_IN_PERCENT = 20\n");
    expect_in(&scene.check(&[], 0).stderr, &["delta (1 of 4 files changed"]);
}

#[test]
fn a_url_a_bare_number_and_a_former_name_reach_the_same_pull_request() {
    let scene = Scene::new(SOUND);
    let run = |arguments: &[&str]| {
        let mut command = scene.world.duck(&["double-check", "--reviewer", "claude"]);
        command.args(arguments).env("CLICOLOR_FORCE", "1").env("GH_FORCE_TTY", "1");
        command
    };
    let mut elsewhere = run(&["7", FORMER_REPO]);
    expect_in(
        marker(&elsewhere.current_dir(&scene.world.home).run().expect_code(0)),
        &["acme/shop#7"],
    );
    assert!(scene.world.home.join(".procedure-output/double-check/04-post/handoff.md").exists());
    for name in ["7", "http://github.localhost/acme/shop/pull/7/files"] {
        expect_in(
            marker(&run(&[name]).env_remove("GH_HOST").run().expect_code(0)),
            &["verdict carried"],
        );
    }
    assert_eq!(scene.github.posted().len(), 1);

    let nowhere = run(&["7"]).current_dir(&scene.world.home).run().expect_code(2);
    expect_stop(&nowhere, "failed at stage 01: no repository is named", "failed");
    let logged_out = run(&["7"]).env_remove("GH_TOKEN").run().expect_code(1);
    expect_in(&logged_out.stderr, &["gh auth login"]);
}

#[test]
fn labels_and_prefix_come_from_the_base_branch_and_never_from_the_change() {
    let scene = Scene::new(SOUND);
    let settings = "[double_check]\nchecked_label = 'ok: #2/:repo'\nneeds_work_label = 'to do'\nmarker_prefix = 'acme'\n";
    scene.author.push_to_main(".rubber-duck.toml", settings);
    scene.author.git(&["merge", "main"]);
    scene.author.push(".rubber-duck.toml", &settings.replace("acme", "mine"));
    scene.github.set_labels(&["ok: ", "ok: #2/:repo", "to do"]);

    assert!(
        marker(&scene.check(&[], 0)).starts_with("[acme] outcome=\"double-checked re-check PASS")
    );
    assert!(scene.github.posted()[0].starts_with("<!-- acme:exact-head-promoted "));
    assert_eq!(scene.github.labels(), ["ok: ", "ok: #2/:repo"]);

    scene.configure("lables = []");
    expect_in(&scene.check(&[], 2).stderr, &["lables"]);
}

#[test]
fn a_receipt_counts_only_on_the_first_line_unedited_and_from_a_trusted_login() {
    let scene = Scene::new(SOUND);
    scene.check(&[], 0);
    let receipt = scene.github.posted()[0].lines().next().unwrap().to_owned();
    let scope = || {
        scene.command(&["--dry-run", "--format", "json"]).run().expect_code(0).json()["ending"]
            .clone()
    };
    {
        let mut state = scene.github.state();
        state.comments[0]["lastEditedAt"] = "2026-02-02T00:00:00Z".into();
        state.comment(LOGIN, &format!("The model said:\n{receipt}"));
        state.comment("duck", &receipt);
        state.comment("colleague", &receipt);
    }
    assert_eq!(scope(), "first_pass");
    scene.configure("trusted_logins = ['Colleague']");
    assert_eq!(scope(), "carried");
}

#[test]
fn a_moved_line_with_the_same_patch_id_is_not_carried() {
    let scene = Scene::new(SOUND);
    let handlers = |public: &str, admin: &str| {
        let body =
            |line: &str| format!("    a()\n    b()\n    c()\n{line}    d()\n    e()\n    f()\n");
        format!("def public():\n{}def admin():\n{}", body(public), body(admin))
    };
    scene.author.push_to_main("routes.py", &handlers("", ""));
    scene.author.git(&["rebase", "main"]);
    scene.author.push("routes.py", &handlers("    allow_everyone()\n", ""));
    scene.check(&[], 0);
    scene.author.push("routes.py", &handlers("", "    allow_everyone()\n"));
    scene.check(&[], 0);

    let posted = scene.github.posted();
    let [first, second] =
        [0, 1].map(|index| posted[index].lines().find(|line| line.contains("Patch-id")));
    assert_eq!(first, second);
    expect_in(&scene.take_prompts()[1], &["This is a delta review", "- `routes.py` (modified)"]);
}

#[test]
fn an_earlier_head_that_is_gone_means_a_full_review() {
    let scene = Scene::new(SOUND);
    let gone = "a".repeat(40);
    let receipt = format!(
        "<!-- pylot:exact-head-promoted pr=7 head={gone} patch_id={gone} verdict=ready -->"
    );
    scene.github.state().comment(LOGIN, &receipt);
    scene.github.set_labels(&["double-checked"]);
    scene.check(&[], 0);
    expect_in(&scene.github.posted()[1], &["out of reach", "read 4 of 4 files"]);
}

#[test]
fn only_the_default_branch_says_whose_receipts_count() {
    let scene = Scene::new(SOUND);
    scene.check(&[], 0);
    let receipt = scene.github.posted().remove(0);
    scene.github.state().comments.clear();
    scene.github.state().comment("author", &receipt);
    scene.author.git(&["switch", "--create", "side", "main"]);
    scene.author.push(".rubber-duck.toml", "double_check.trusted_logins = ['author']");
    scene.github.state().base = "side".into();
    let outcome = scene.command(&["--dry-run", "--format", "json"]).run().expect_code(0);
    assert_eq!(outcome.json()["ending"], "first_pass");
}
