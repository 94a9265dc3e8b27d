//! A secret that a change adds is a finding of our own. No secret stands whole in this file.

use serde_json::json;

use crate::receipts::{ci, team};
use crate::support::{World, lines, statuses};

/// So many letters and digits that look random, and are the same on every run.
fn random(length: usize, seed: u64) -> String {
    let mut generator = fastrand::Rng::with_seed(seed);
    "q7Z".chars().chain(std::iter::repeat_with(|| generator.alphanumeric())).take(length).collect()
}

fn token(seed: u64) -> String {
    format!("ghp_{}", random(36, seed))
}

fn client(seed: u64) -> String {
    format!("import api\n\nclient = api.connect('{}')\n", token(seed))
}

/// F1 is open on the token in `client.py`, beside a sound edit of `calc.py`.
fn with_a_leak() -> World {
    let world = World::with_change("new");
    world.stage(&[("client.py", &client(1))]);
    assert_eq!(statuses(&world.review("", 3)), "F1 open");
    world
}

#[test]
fn every_command_agrees_on_the_finding_and_none_holds_the_secret() {
    let world = with_a_leak();
    let finding = &world.gate("", 3)["findings"][0];
    assert_eq!(
        json!([finding["where"], finding["claim"], finding["severity"], finding["reviewer"]]),
        json!(["client.py:3", "The change adds a GitHub token.", "blocking", "rubber-duck"])
    );
    world.duck("show F1").prints("> 3 | client = api.connect('[hidden]')");
    for command in [
        "status",
        "status --format sarif",
        "status --format gitlab",
        "show F1 --format json",
        "log --open",
    ] {
        let ran = world.duck(command).prints("adds a GitHub token");
        assert!(!ran.stdout.contains(&token(1)), "{command}");
    }
    world.duck(&format!("resolve F1 --reject {}", token(1))).exits(0);
    world.try_sh(&format!("grep -r {} .git/rubber-duck", token(1))).exits(1);
}

#[test]
fn a_waiver_without_a_review_does_not_let_it_through() {
    let world = World::with_change("new");
    world.stage(&[("client.py", &client(1)), ("other.py", &client(2))]);
    let waived = world.duck("resolve calc.py client.py --waive hurry").exits(0);
    assert!(!waived.prints("F1 client.py:3").stdout.contains("other.py"));
    world.duck("resolve . --waive hurry").exits(0).prints("F2 other.py:3");
    assert_eq!(statuses(&world.gate("", 3)), "F1 open, F2 open");

    world.duck("resolve F1 --reject fixture").exits(0);
    world.sh("git rm -qf other.py");
    world.gate("", 0);
    let report = world.review("", 0);
    assert_eq!(json!([statuses(&report), report["reviewer_calls"]]), json!(["F1 rejected", 0]));
    world.duck("review").prints("each file has already been reviewed or waived");
    assert_eq!(world.duck("log --open --format json").json("log")["open"], json!([]));
}

#[test]
fn a_waiver_closes_the_finding_once_the_secret_is_gone() {
    // The review that raised the finding must not give the leaking version a pass afterwards.
    for (first, uncovered) in
        [("resolve client.py --waive hurry", json!([])), ("review", json!(["client.py"]))]
    {
        let world = World::new();
        world.stage(&[("client.py", &client(1))]);
        world.duck(first).prints("F1");
        world.stage(&[("client.py", "token = read_token()\n")]);
        world.duck("resolve client.py --waive hurry").exits(0);
        world.gate("", 0);
        world.sh("git commit -qm client; git switch -qc other HEAD~");
        world.duck("show F1").prints("the change no longer adds this secret");
        assert_eq!(world.duck("log --open --format json").json("log")["open"], json!([]));

        world.stage(&[("client.py", &client(1))]);
        let result = world.gate("", 3);
        assert_eq!(statuses(&result), "F1 open");
        assert_eq!(result["uncovered"], uncovered);
    }
}

#[test]
fn a_waiver_raises_no_second_finding_after_a_review() {
    let world = with_a_leak();
    world.duck("resolve client.py --waive hurry").exits(0);
    assert_eq!(statuses(&world.gate("", 3)), "F1 open");
}

#[test]
fn no_model_is_asked_about_it_and_it_closes_once_the_secret_is_gone() {
    let world = with_a_leak();
    world.duck("resolve F1 --fixed").fails(2, "no reviewer checks its fix");
    // The fake reviewer would rule any finding fixed whose line is edited.
    world
        .stage(&[("client.py", &format!("# The client.\n{}", client(1).replace("client", "hub")))]);
    let report = world.review("", 3);
    assert_eq!(json!([statuses(&report), report["findings"][0]["line"]]), json!(["F1 open", 4]));

    world.sh("git rm -qf client.py");
    let report = world.review("", 0);
    assert_eq!(json!([statuses(&report), report["reviewer_calls"]]), json!(["F1 fixed", 0]));
    world.gate("", 0);
    world.duck("show F1").prints("the change no longer adds this secret");
    assert_eq!(world.duck("log --open --format json").json("log")["open"], json!([]));

    world.stage(&[("other.py", &client(1))]);
    assert_eq!(world.gate("", 3)["findings"][0]["path"], "other.py");
    assert_eq!(statuses(&world.review("", 3)), "F1 open");
}

#[test]
fn a_rejection_lasts_for_that_secret_and_covers_no_other() {
    let world = with_a_leak();
    world.duck("resolve F1 --reject fixture").exits(0);
    assert_eq!(world.gate("", 0)["rejected"][0]["id"], "F1");
    world.sh("git mv client.py test_client.py");
    world.stage(&[("test_client.py", &(lines("setup", 5) + &client(1).replace("client", "hub")))]);
    assert_eq!(statuses(&world.review("", 0)), "F1 rejected");
    assert_eq!(statuses(&world.review("--fresh", 0)), "F1 rejected");

    world.stage(&[("test_client.py", &client(2))]);
    assert_eq!(world.review("", 3)["counts"]["high"], 1);
    assert_eq!(world.gate("", 3)["findings"][0]["id"], "F2");
}

#[test]
fn a_secret_of_the_base_may_move_and_placeholders_may_come() {
    let world = World::new();
    world.commit(&[("client.py", &client(1)), (".env", &format!("DB_PASS={}\n", random(16, 2)))]);
    world.sh("git rm -q client.py; git mv .env .env.local");
    let placeholders = concat!(
        "API_KEY=changeme\nNPM_TOKEN=${NPM_TOKEN}\nSECRET=<your secret>\nDB_PASS=test-password-123\n",
        "DB=postgres://app:app@localhost/app\nAWS_KEY=AKIA",
        "IOSFODNN7EXAMPLE\n"
    );
    world.stage(&[("hub.py", &format!("HUB = \"{}\"\n", token(1))), (".env.test", placeholders)]);
    assert_eq!(statuses(&world.review("", 0)), "");
}

#[test]
fn a_commit_that_skips_the_gate_fixes_nothing() {
    let world = World::new();
    world.sh("git switch -qc topic");
    world.stage(&[("client.py", &client(1))]);
    world.review("", 3);
    world.sh("git commit -qm leak");
    world.stage_mean("more");
    world.review("", 0);
    world.duck("log --open").prints("adds a GitHub token");
    world.sh("git commit -qm more");
    assert_eq!(world.gate("--base main", 3)["findings"][0]["id"], "F1");
}

#[test]
fn an_excluded_file_is_not_searched_and_a_denied_one_is() {
    let world = World::new();
    world.commit(&[
        (".rubber-duck.toml", "exclude = ['fixtures/']\n"),
        (".claude/settings.json", r#"{"permissions": {"deny": ["Read(./billing/**)"]}}"#),
    ]);
    world.stage_mean("new");
    world.stage(&[("fixtures/a.py", &client(1)), ("billing/b.py", &client(2))]);
    let report = world.review("--reviewer claude", 3);
    assert_eq!(
        json!([statuses(&report), report["findings"][0]["path"]]),
        json!(["F1 open", "billing/b.py"])
    );
    assert!(!report["notes"].to_string().contains("no review can check"), "{report:#}");
}

#[test]
fn a_panel_gets_one_finding_for_each_secret_and_one_for_a_file_full_of_them() {
    let world = World::new();
    let armor = |word: &str| format!("-----{word} PRIVATE KEY-----\n");
    let key = format!("{}{}\n{}", armor("BEGIN"), random(64, 1), armor("END"));
    let env = format!("HOST=db\nGITHUB_TOKEN={}\nDB_PASS={}\n", token(1), random(16, 2));
    let many = String::from_iter((10..30).map(client));
    world.stage(&[(".env", &env), ("again.py", &client(1)), ("many.py", &many), ("tls.txt", &key)]);
    let report = world.review("--reviewer codex --reviewer claude", 3);
    let findings = report["findings"].as_array().unwrap().iter();
    assert_eq!(
        json!(Vec::from_iter(findings.map(|one| [&one["where"], &one["claim"]]))),
        json!([
            [".env:2", "The change adds a GitHub token."],
            [".env:3", "The change adds a password or key."],
            ["many.py:3", "The change adds 20 secrets, such as a GitHub token."],
            ["tls.txt:2", "The change adds a private key."],
        ])
    );
    assert_eq!(report["findings"][0]["also_at"], json!(["again.py:3"]));
    assert!(!world.duck("show F4").stdout.contains(&random(64, 1)));
}

#[test]
fn a_receipt_carries_the_rejection_and_nothing_of_the_secret() {
    let world = team("");
    world.stage(&[("client.py", &client(1))]);
    world.review("", 3);
    world.sh(
        "rubber-duck resolve F1 --reject fixture; git commit -qm client; rubber-duck receipt push",
    );
    ci(&world).exits(0).prints("adds a GitHub token");
    let published = world.sh("git -C ../origin.git log -p refs/rubber-duck/receipts");
    let stored = world.sh(r#"grep -rahoE '"secrets":\["[0-9a-f]+' .git/rubber-duck | head -1"#);
    let (_, fingerprint) = stored.rsplit_once('"').unwrap();
    assert!(published.contains("adds a GitHub token"), "{published}");
    assert!(!published.contains(&token(1)) && !published.contains(fingerprint));
}

#[test]
fn the_worktree_leaves_out_a_login_file_but_not_a_template() {
    let world = World::new();
    world.write(".npmrc", format!("_authToken={}\n", random(20, 1)));
    world.write(".env.example", "API_KEY=\n");
    assert_eq!(world.review("--worktree", 0)["coverage"]["read"], json!([".env.example"]));
}

#[test]
fn what_we_print_holds_none_of_our_own_secrets() {
    let (world, secret) = (with_a_leak(), random(12, 2));
    let duck =
        |arguments: &str| world.try_sh(&format!("MY_TOKEN={secret} rubber-duck {arguments}"));
    world.write("notes.txt", format!("Log in with {secret}."));
    duck("prompt --context notes.txt").prints("with [hidden]");
    // The ledger keeps the context until the change converges.
    duck("review --context notes.txt").exits(3);
    world.try_sh("grep -r 'Log in with' .git/rubber-duck").exits(0);
    world.try_sh(&format!("grep -r {secret} .git/rubber-duck")).exits(1);
    duck(&format!("review --base {secret}")).fails(2, "[hidden]");
}

#[test]
fn show_masks_a_secret_file_under_its_new_name() {
    let (world, values) = (World::new(), format!("{}PASSWORD=hunter2\n", lines("# note", 20)));
    world.commit(&[(".env", &values)]);
    world.sh("git mv .env app.conf");
    world.stage(&[("app.conf", &format!("{values}HUB={}\n", token(1)))]);
    world.review("", 3);
    world.duck("show F1").prints("PASSWORD=[hidden]");
}

#[test]
fn a_follow_up_settles_the_finding() {
    let world = with_a_leak();
    world.duck("resolve F1 --follow-up T-1").exits(0);
    world.gate("", 0);
}
