//! Signed receipts, from the author's clone to a fresh one.

use serde_json::Value;

use crate::deny_rules::deny_project_to_claude;
use crate::support::{Ran, World, lines};

const REF: &str = "refs/rubber-duck/receipts";

/// On the branch `topic`, signing as Ann. `main` lists her and Bob, and not Eve.
pub fn team(settings: &str) -> World {
    let world = World::with_origin();
    world
        .sh("for name in ann bob eve; do ssh-keygen -q -t ed25519 -N '' -C $name -f ~/$name; done");
    world.sh("git config user.signingKey '~/ann'");
    land(&world, &[(".rubber-duck.toml", &(signers(&world, &["ann", "bob"]) + settings))]);
    world.sh("git switch -qc topic");
    world
}

pub fn signers(world: &World, names: &[&str]) -> String {
    let keys = names.iter().map(|name| world.sh(&format!("cat ~/{name}.pub")));
    format!("signers = {:?}\n", Vec::from_iter(keys))
}

/// Commits to `main`, pushes it, and comes back.
pub fn land(world: &World, files: &[(&str, &str)]) {
    let branch = world.sh("git branch --show-current");
    world.sh("git switch -q main");
    world.commit(files);
    world.sh(&format!("git push -q origin main; git switch -q {branch}"));
}

fn reviewed_commit(world: &World, files: &[(&str, &str)]) {
    world.stage(files);
    world.review("", 0);
    world.sh("git commit -qm change");
}

/// Pushes the branch, and runs a command in a new clone of it, with no reviewer's calls.
fn in_fresh_clone(world: &World, command: &str) -> Ran {
    world.sh(
        "git push -qf origin HEAD:topic; rm -rf ../ci; git clone -q -b topic ../origin.git ../ci",
    );
    let calls = world.starts().len();
    let ran = world.try_sh(&format!("cd ../ci; HOME=$TMPDIR rubber-duck {command}"));
    assert_eq!(world.starts().len(), calls);
    ran
}

pub fn ci(world: &World) -> Ran {
    in_fresh_clone(world, "gate --base origin/main --receipts")
}

#[track_caller]
fn ci_json(world: &World, code: i32) -> Value {
    in_fresh_clone(world, "gate --base origin/main --receipts --format json")
        .exits(code)
        .json("gate")
}

/// The remote's receipts, by path.
fn stored(world: &World) -> Vec<String> {
    let listing = world.sh(&format!("git -C ../origin.git ls-tree -r --name-only {REF}"));
    listing.lines().filter(|path| path.ends_with(".json")).map(str::to_owned).collect()
}

/// Runs `script` in a checkout of the remote's receipts, and pushes what it leaves.
fn tamper(world: &World, script: &str) {
    world.sh(&format!(
        "rm -rf ../t; git init -q ../t; cd ../t; git pull -q ../origin.git {REF}
        {script}
        git add -A; git commit -qm edit; git push -q ../origin.git HEAD:{REF}"
    ));
}

#[test]
fn a_fresh_clone_passes_exactly_the_reviewed_content() {
    let world = team("");
    reviewed_commit(&world, &[("mean.py", "reviewed\n")]);
    ci(&world).exits(3).prints("mean.py").prints("rubber-duck init --team").prints(
        "Next: rubber-duck review --base origin/main && rubber-duck receipt push --base origin/main",
    );
    world.duck("receipt push").exits(0).prints("Pushed receipt");
    ci(&world).exits(0).prints("ann, in receipt").prints("(codex");
    world.duck("receipt push").exits(0).prints("already has this receipt");
    assert_eq!(stored(&world).len(), 1);

    world.commit(&[("mean.py", "reviewed\n ")]);
    assert_eq!(ci_json(&world, 3)["uncovered"][0], "mean.py");
    world.duck("receipt push").exits(3).prints("Next: rubber-duck review --base origin/main");
    ci(&world).exits(3);
    world.sh("git reset -q --hard HEAD~; chmod +x mean.py; git commit -qam mode");
    ci(&world).exits(3);
}

#[test]
fn a_panel_is_needed_whole_and_two_signers_can_make_it_up() {
    let world = team("reviewer = ['codex', 'claude']\n");
    world.commit(&[("mean.py", "reviewed\n")]);
    world.review("--reviewer codex", 3);
    world.duck("receipt push").exits(3).prints("claude has yet to read mean.py");
    let awaited = serde_json::json!([{"reviewer": "claude", "files": ["mean.py"]}]);
    assert_eq!(ci_json(&world, 3)["awaited"], awaited);

    world.sh("cd ../ci; rubber-duck review --reviewer claude || true; rubber-duck receipt push --key ~/bob");
    ci(&world).exits(0).prints("ann, in receipt").prints("bob, in receipt");
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn a_receipt_has_each_members_carry_and_what_was_denied_to_one() {
    for is_denied in [false, true] {
        let world = team("reviewer = ['codex', 'claude']\n");
        if is_denied {
            deny_project_to_claude(&world);
        }
        let text = |top: &str, end: &str| format!("{top}{}{end}", lines("a", 20));
        land(&world, &[("app.py", &text("", ""))]);
        world.sh("git merge -q main");
        reviewed_commit(&world, &[("app.py", &text("", "one\n"))]);
        reviewed_commit(&world, &[("app.py", &text("", "two\n"))]);
        land(&world, &[("app.py", &text("import os\n", ""))]);
        world.sh("git rebase -q main");

        world.duck("receipt push").exits(0);
        let denied = serde_json::json!([{"reviewer": "claude", "files": ["app.py"]}]);
        assert_eq!(ci_json(&world, 0).get("denied"), is_denied.then_some(&denied));
        world.duck("receipt push").exits(0).prints("already has this receipt");
        let shown = world.duck("receipt show").exits(0).stdout;
        assert_eq!(shown.contains("app.py: claude\n"), is_denied, "{shown}");
        assert_eq!(world.calls().len(), if is_denied { 2 } else { 4 });
    }
}

#[test]
fn a_chain_holds_through_a_reword_a_squash_and_a_partial_merge() {
    let world = team("");
    reviewed_commit(&world, &[("calc.py", &lines("a", 30))]);
    world.sh("git mv calc.py sums.py; rubber-duck review; git commit -qm rename");
    reviewed_commit(&world, &[("sums.py", &lines("a", 31))]);
    world.duck("receipt push").exits(0);
    world.sh("git commit -q --amend -m reworded; git branch whole");
    ci(&world).exits(0);
    world.sh("git reset -q --soft main; git commit -qm squashed");
    ci(&world).exits(0);
    world.sh("git reset -q --hard whole; git push -q origin HEAD~2:main");
    ci(&world).exits(0);
    // Half of the rename is a deletion that nobody read.
    world.sh("git rm -q sums.py; git commit -qm gone");
    ci(&world).exits(3).prints("calc.py");
}

#[test]
fn after_a_rebase_the_author_signs_the_carry_and_pays_nothing() {
    let world = team("");
    land(&world, &[("calc.py", &lines("a", 60))]);
    world.sh("git merge -q main");
    reviewed_commit(&world, &[("calc.py", &(lines("a", 60) + "mine\n"))]);
    world.duck("receipt push").exits(0);
    land(&world, &[("calc.py", &("theirs\n".to_owned() + &lines("a", 60)))]);
    ci(&world).exits(0);
    world.sh("git rebase -q main");
    let shut = ci(&world).exits(3);
    let hint = shut.stdout.lines().find_map(|line| line.strip_prefix("Next: ")).unwrap();
    world.sh(hint.split(',').next().unwrap());
    assert_eq!(ci_json(&world, 0)["carried"], true);
    world.duck("receipt show").exits(0).prints("reused on a new base");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn the_tip_of_the_base_says_who_signs_and_what_passes() {
    let (svg, blocking) = ("exclude = ['*.svg']\n", "fail_on = 'blocking'\n");
    let world = team(&format!("{svg}{blocking}"));
    world.stage(&[("nit.py", "x # NIT: vague\n")]);
    world.review("", 0);
    world.sh("git commit -qm nit");
    world.commit(&[("logo.svg", "<svg/>\n"), ("hard.py", "unread\n")]);
    world.duck("resolve hard.py --base origin/main --waive 'no reviewer today'").exits(0);
    world.duck("receipt push").exits(0);
    ci(&world).exits(0).prints("hard.py: waived: no reviewer today").prints("vague");

    let [ann, bob] = ["ann", "bob"].map(|name| signers(&world, &[name]));
    for (settings, why) in [
        (format!("{bob}{svg}{blocking}"), "not in `signers` on origin/main"),
        (format!("{ann}{blocking}"), "logo.svg"),
        (format!("{ann}{svg}{blocking}allow_waive = false"), "findings:\n  hard.py"),
        (format!("{ann}{svg}"), "A finding that is open in a receipt by ann"),
        (format!("{ann}exclude = ["), "until this is fixed"),
        (String::new(), "lists public keys"),
    ] {
        land(&world, &[(".rubber-duck.toml", &settings)]);
        ci(&world).exits(3).prints(why);
    }
}

#[test]
fn a_branch_cannot_list_its_own_signer_and_neither_can_a_user() {
    let world = team("");
    reviewed_commit(&world, &[(".rubber-duck.toml", &signers(&world, &["eve"]))]);
    world.duck("receipt push --key ../home/eve").exits(0).prints("The receipt is ignored until");
    ci(&world).exits(3).prints("not in `signers`");
    world.configure(&signers(&world, &["eve"]));
    world.duck("gate --base origin/main --receipts").exits(3);
    world.duck("review --base origin/main").fails(2, "`signers` is not allowed");
}

#[test]
fn a_bad_receipt_counts_for_nothing_is_named_and_spoils_no_other() {
    let world = team("");
    reviewed_commit(&world, &[("mean.py", "reviewed\n")]);
    world.duck("receipt push").exits(0);
    let good = stored(&world).remove(0);
    tamper(
        &world,
        &format!(
            "cp {good} unsigned.json
            sed s/codex/claude/ {good} > edited.json; cp {good}.sig edited.json.sig
            head -c 99 {good} > cut.json; cp {good}.sig cut.json.sig
            sed 's/\"version\":1/\"version\":2/' {good} > later.json
            head -c 9000000 /dev/zero > huge.json
            cp {good} commit.json; ssh-keygen -q -Y sign -n git -f ~/ann commit.json
            cp {good} eve.json; ssh-keygen -q -Y sign -n rubber-duck-receipt -f ~/eve eve.json"
        ),
    );
    let named = |ran: Ran| {
        ran.prints("unsigned: unsigned")
            .prints("edited: damaged (its signature")
            .prints("cut: damaged")
            .prints("later: of format 2")
            .prints("huge: missing, or larger than 8")
            .prints("commit: damaged (its signature")
            .prints("eve: signed by SHA256:")
    };
    named(ci(&world).exits(0));
    tamper(&world, &format!("rm {good}"));
    named(ci(&world).exits(3));
    world.duck("receipt push").exits(0).prints("Pushed");
    assert_eq!(ci_json(&world, 0)["ignored_receipts"].as_array().unwrap().len(), 7);
}

#[test]
fn a_late_nit_holds_no_receipt_up_and_a_first_rounds_does() {
    let world = team("");
    world.commit(&[("a.py", "a # NIT: first\n")]);
    world.review("", 3);
    world.duck("receipt push").exits(3);
    ci(&world).exits(3);
    world.commit(&[("a.py", "a # NIT: late\n")]);
    world.review("", 0);
    world.duck("receipt push").exits(0);
    let open = &ci_json(&world, 0)["findings"][0];
    assert_eq!([&open["claim"], &open["impact"]], ["late", "low"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_receipt_has_a_finding_and_not_its_reproduction() {
    if !crate::support::bubblewrap::starts() {
        return;
    }
    let world = team("");
    world.add_sandbox();
    world.commit(&[("calc.py", "faulty\n")]);
    super::reproductions::raising(&world, &["echo SCRIPT; exit 1"]);
    assert_eq!(world.review("", 3)["findings"][0]["reproduced"], true);
    world.duck("receipt push").exits(3);
    let receipt = world.sh(&format!("git -C ../origin.git show {REF}:{}", stored(&world)[0]));
    assert!(receipt.contains("Fault 1.") && !receipt.contains("SCRIPT"), "{receipt}");
}

#[test]
fn what_was_set_aside_is_shown_and_what_is_open_holds_the_gate() {
    let world = team("");
    world.commit(&[("a.py", "a # BUG: first\nb # BUG: second\n"), ("b.py", "clean\n")]);
    world.review("", 3);
    world.duck("receipt push").exits(3);
    ci(&world).exits(3).prints("first").prints("second");
    world.duck("resolve F1 --reject 'the caller checks'").exits(0);
    world.duck("resolve F2 --follow-up 'issue 88'").exits(0);
    world.duck("receipt push").exits(0);
    ci(&world)
        .exits(0)
        .prints("first (reason: the caller checks)")
        .prints("second (follow-up: issue 88)");
    let gate = ci_json(&world, 0);
    assert_eq!(
        (&gate["rejected"][0]["id"], &gate["follow_ups"][0]["id"]),
        (&"F1".into(), &"F2".into())
    );
    in_fresh_clone(&world, "receipt show")
        .exits(0)
        .prints("signed by ann")
        .prints("(blocking, rejected: the caller checks)")
        .prints("b.py none -> ");
}

/// Ann's change to the middle of a long file, pushed with its receipt.
fn with_long_file() -> World {
    let world = team("");
    land(&world, &[("calc.py", &lines("a", 90))]);
    world.sh("git merge -q main");
    edit(&world, 30);
    world.sh("git push -q origin topic; rubber-duck receipt push");
    world
}

/// A reviewed commit that changes this line of `calc.py`.
fn edit(world: &World, line: u32) {
    world.sh(&format!("sed -i.old '{line}s/compute/edited/' calc.py; rm calc.py.old; git add -u"));
    world.sh("rubber-duck review; git commit -qm edit");
}

fn edit_on_main(world: &World, line: u32) {
    world.sh(&format!(
        "git switch -q main; sed -i.old '{line}s/compute/theirs/' calc.py; rm calc.py.old"
    ));
    world.sh("git commit -qam theirs; git push -q origin main; git switch -q topic");
}

fn as_bob(world: &World, script: &str) -> Ran {
    world.sh(
        "git clone -q -b topic ../origin.git ../bob; git -C ../bob config user.signingKey '~/bob'",
    );
    world.try_sh(&format!("cd ../bob; {script}"))
}

#[test]
fn a_colleagues_open_finding_outlasts_rebases_and_has_a_way_out() {
    let world = with_long_file();
    world.find(&[("calc.py:30", "drops data")], &[]);
    as_bob(&world, "rubber-duck review || rubber-duck receipt push").exits(3);
    world.rules(Vec::new());
    for line in [80, 70] {
        edit_on_main(&world, line);
        world.sh("git rebase -q main; rubber-duck gate --base origin/main");
    }
    world.duck("receipt push").exits(3).prints("drops data").prints("by that signer");
    ci(&world).exits(3).prints("a receipt by bob");

    edit(&world, 31);
    world.duck("receipt push").exits(3).prints("review --all");
    world.sh("rubber-duck review --all; rubber-duck receipt push");
    ci(&world).exits(0);
}

#[test]
fn two_authors_each_vouch_for_their_own_commits() {
    let world = with_long_file();
    let steps = "echo more >> calc.py; git add -u; rubber-duck review; git commit -qm more; rubber-duck receipt push";
    as_bob(&world, steps).exits(0).prints("ann, in receipt").prints("bob, in receipt");
    assert_eq!(world.calls().len(), 2);
}

#[test]
fn a_blocker_in_a_lower_branch_holds_up_the_upper_here_and_in_ci() {
    let world = with_long_file();
    world.sh("git switch -qc upper");
    edit(&world, 60);
    world.sh("git switch -q topic");
    world.find(&[("calc.py:30", "drops data")], &[]);
    world.review("--all", 3);
    world.sh("git switch -q upper");
    world.duck("gate --base origin/main").exits(3).prints("drops data");
    world.duck("receipt push --base origin/main").exits(3);
    ci(&world).exits(3).prints("drops data");
}

#[test]
fn merges_from_the_base_and_an_upstream_of_another_name_cost_nothing() {
    let world = with_long_file();
    for (theirs, mine) in [(80, 10), (70, 20)] {
        edit_on_main(&world, theirs);
        world.sh("git merge -q --no-edit main");
        edit(&world, mine);
    }
    world.sh("git push -qu origin topic:ann/topic; rubber-duck receipt push");
    ci(&world).exits(0);
    assert_eq!(world.calls().len(), 3);
}

#[test]
fn a_receipt_fits_its_schema_and_holds_no_capture_secret_or_local_path() {
    let world = team("");
    let key = format!("sk-ant-api03-{}", "k3Y9".repeat(12));
    let claim =
        format!("{}/a.py and {}/notes leak {key}", world.repo.display(), world.home.display());
    world.find(&[("a.py:1", &claim)], &[]);
    world.commit(&[("a.py", "a_line_of_the_code\n")]);
    world.review("", 3);
    world.duck(&format!("resolve F1 --reject '{claim}'")).exits(0);
    world.duck("receipt push").exits(0);
    let body = world.try_sh(&format!("git -C ../origin.git show {REF}:{}", stored(&world)[0]));
    let receipt = body.json("receipt");
    assert!(receipt["findings"][0]["claim"].as_str().unwrap().starts_with("a.py and "));
    assert_eq!(receipt["passes"][0]["new"]["id"], world.sh("git rev-parse HEAD:a.py"));
    assert!(receipt["reviews"][0]["confinement"].is_string());
    for private in [world.root.to_str().unwrap(), &key, "a_line_of_the_code", "evidence"] {
        assert!(!body.stdout.contains(private), "{private} in {}", body.stdout);
    }
}

#[test]
fn people_who_push_at_once_lose_nothing() {
    let world = team("");
    let people = 0..6;
    for person in people.clone() {
        world.sh(&format!(
            "git clone -q ../origin.git ../{person}; cd ../{person}; git switch -qc topic
            echo {person} > {person}.py; git add .; rubber-duck review; git commit -qm mine"
        ));
    }
    std::thread::scope(|scope| {
        for person in people.clone() {
            let push = format!("cd ../{person}; rubber-duck receipt push --key ~/bob");
            let world = &world;
            scope.spawn(move || world.sh(&push));
        }
    });
    assert_eq!(stored(&world).len(), people.len());
    for person in people {
        world.sh(&format!("git pull -q --no-rebase --no-edit ../{person} topic"));
    }
    assert_eq!(ci_json(&world, 0)["receipts"].as_array().unwrap().len(), 6);
}

#[test]
fn a_receipt_in_a_fork_is_found_with_from() {
    let world = team("");
    reviewed_commit(&world, &[("mean.py", "reviewed\n")]);
    world.sh("git init -q --bare ../fork.git; rubber-duck receipt push ../fork.git");
    ci(&world).exits(3);
    let gate = "gate --base origin/main --receipts --from ../gone.git";
    in_fresh_clone(&world, gate).exits(3).prints("cannot fetch from ../gone.git");
    in_fresh_clone(&world, &format!("{gate} --from ../fork.git")).exits(0);
}

#[test]
fn the_pre_push_hook_does_not_stop_a_receipt() {
    let world = team("");
    world.duck("install hook --pre-push").exits(0);
    reviewed_commit(&world, &[("mean.py", "reviewed\n")]);
    world.duck("receipt push").exits(0).prints("Pushed");
}

#[test]
fn each_obstacle_is_named_with_a_way_on() {
    let world = team("");
    world.duck("receipt push").fails(2, "commit the reviewed change first");
    world.duck("receipt show").exits(0).prints("There is no receipt for");
    world.duck("gate --receipts").fails(2, "--base");
    world.commit(&[("mean.py", "unreviewed\n")]);
    world.duck("receipt push").exits(3).prints("Pushed no receipt");
    world.review("", 0);
    world.duck("receipt push nowhere").fails(2, "cannot fetch from nowhere");
    world.sh("ssh-keygen -q -t ed25519 -N secret -f ~/locked");
    world.duck("receipt push --key ../home/locked").fails(2, "ssh-add");
    world.sh("git config user.signingKey 3AA5C34371567BD2");
    world.duck("receipt push").fails(2, "neither an SSH key");
    world.sh("git config --unset user.signingKey");
    world.duck("receipt push").fails(2, "--key");
    world.sh("printf '#!/bin/sh\necho not here >&2; exit 1' > ../origin.git/hooks/pre-receive");
    world.sh("chmod +x ../origin.git/hooks/pre-receive");
    world.duck("receipt push --key ../home/ann").fails(2, "not here").says("your fork");
    world.sh("git remote set-url origin ../gone.git");
    world.duck("gate --base origin/main --receipts").fails(2, "cannot fetch from origin");
}

#[test]
fn a_receipt_knows_which_of_its_commits_lack_a_fix() {
    let world = team("");
    reviewed_commit(&world, &[("app.py", "start()\n")]);
    world.find(&[("app.py:1", "a second opinion")], &[]);
    world.review("--base origin/main --all", 3);
    world.find(&[], &[]);
    reviewed_commit(&world, &[("guard.py", "check()\n")]);
    world.sh("rubber-duck receipt push");
    ci(&world).exits(0);
    world.sh("git reset -q --hard HEAD~");
    world.duck("gate --base origin/main").exits(3);
    ci(&world).exits(3).prints("a second opinion");
    world.sh("rubber-duck resolve F1 --reject no; rubber-duck receipt push");
    ci(&world).exits(0);
}
