//! `review --plan`, `--audit`, `--focus` and `A..B`.

use serde_json::json;

use crate::support::script::Step;
use crate::support::{World, ours, statuses, verdict};

const LATER_ROUND: &str = "only the edits since this file was last reviewed";

/// Runs the command that a result ends with.
fn follow(world: &World, report: &serde_json::Value) -> crate::support::Ran {
    world.try_sh(report["next"].as_str().unwrap())
}

#[test]
fn a_plan_has_rounds_of_its_own_and_neither_opens_nor_shuts_a_gate() {
    let world = World::with_change("BUG: Divides by zero");
    world.review("", 3);
    world.write(
        "../my plan.md",
        "# Plan\nCache by list # BUG: Lists are no keys\nShip # NIT: Vague\n",
    );
    let report = world.review("--plan '../my plan.md'", 3);
    assert_eq!((statuses(&report), &report["round"]), ("F2 open, F3 open".into(), &json!(1)));
    assert!(world.last_call().prompt.contains("before it is built"));
    world
        .duck("status")
        .exits(3)
        .prints("the plan my plan.md")
        .prints("These findings stop no commit");
    world.duck("show F2").exits(0).prints("> 2 | Cache by list");
    world.duck("show F1").exits(0).prints("Divides by zero");
    world.duck("resolve --impact low --reject 'clear enough'").exits(0).prints("1 finding open");
    assert_eq!(world.gate("", 3)["findings"].as_array().unwrap().len(), 1);
    assert!(!world.duck("log --open").stdout.contains("Lists"));
    follow(&world, &report).exits(3);
    assert_eq!(world.calls().len(), 2);

    world.write("../my plan.md", "# Plan\r\nCache by tuple\r\nShip # NIT: Vague\r\n");
    world.duck("status").prints("the files have changed");
    follow(&world, &report).exits(0).prints("F2 fixed").prints("does not open the gate");
    assert!(world.last_call().diff().contains(LATER_ROUND));
    assert_eq!(world.duck("status --format json").exits(0).json("review")["state"], "done");

    world.stage_mean("repaired");
    let report = world.review("", 0);
    assert_eq!((statuses(&report), &report["round"]), ("F1 fixed".into(), &json!(2)));
    world.duck("status").exits(0).prints("Converged");
}

#[test]
fn a_plan_in_the_repository_is_shown_whatever_excludes_it_and_gets_no_pass() {
    let world = World::new();
    world.commit(&[
        (".gitattributes", "*.md -diff\n"),
        (".rubber-duck.toml", "exclude = ['docs']\n"),
    ]);
    world.stage(&[("docs/plan.md", "Step one\n"), ("plan.txt", "Step # BUG: Wrong\n")]);
    assert_eq!(world.review("--plan docs/plan.md", 0)["coverage"]["read"], json!(["docs/plan.md"]));
    world.review("--plan plan.txt", 3);
    world.duck("resolve F1 --reject no").exits(0).prints("does not open the gate");
    assert_eq!(world.gate("", 3)["uncovered"], json!(["plan.txt"]));

    // A plan from elsewhere does not hide the file of its name.
    world.write("../calc.py", "Step two\n");
    assert_eq!(world.review("--plan ../calc.py", 0)["coverage"]["read"], json!(["plan-calc.py"]));
    world
        .try_sh("echo Step three | rubber-duck review --plan -")
        .exits(0)
        .prints("the plan plan.md");
}

#[test]
fn a_review_that_gives_no_pass_can_run_in_the_background_and_be_asked_about() {
    let world = World::new();
    world.write("../plan.md", "Step # BUG: Wrong\n");
    world.duck("review --plan ../plan.md --background").exits(5);
    world.duck("status --wait").exits(3).prints("F1 plan.md:1");
    world.play(vec![Step::LookAround, Step::Answer(json!({"answer": "It holds."}))]);
    world.duck("ask F1 why").exits(0).says("about the plan plan.md");
}

#[test]
fn an_audit_holds_nothing_up_and_its_findings_stay_until_a_fix_is_ruled_on() {
    let world = World::new();
    let files = |first: &str, second: &str| {
        world.write("src/a.py", format!("def a():\n    return one() # {first}\n"));
        world.write("src/b.py", format!("def b():\n    return two() # {second}\n"));
    };
    files("BUG: Old", "BUG: Older");
    world.sh("git add .");
    world.commit(&[
        ("REVIEW.md", "A house rule.\n"),
        (".gitattributes", "*.gen linguist-generated\n"),
        ("x.gen", "x\n"),
    ]);
    let report = world.review("--audit .", 3);
    assert_eq!(report["coverage"]["skipped"][0]["path"], "x.gen");
    let prompt = world.last_call().prompt;
    assert!(prompt.contains("however old") && prompt.contains("From `REVIEW.md`"), "{prompt}");
    follow(&world, &report).exits(3);
    assert_eq!(world.calls().len(), 1);
    world.duck("log --open").prints("the files in . as they stand").prints("F2 src/b.py:2: Older");

    world.stage_mean("fine");
    world.review("", 0);
    world.gate("", 0);
    world.sh("git commit -qm mean; git switch -qc fixes");

    files("mended", "BUG: Older");
    assert_eq!(statuses(&world.review("--audit src/a.py", 0)), "F1 fixed");
    assert!(world.last_call().diff().contains(LATER_ROUND));
    world.sh("git add -u");
    world.gate("", 3);
    files("mended", "mended too");
    world.sh("git add -u; rubber-duck review; git commit -qm fixes");
    world.duck("log --open").prints("No finding is open");
    world.duck("review --audit absent").fails(2, "absent matches no file");
}

#[test]
fn a_change_that_brings_in_what_an_audit_has_found_gets_a_finding_of_its_own() {
    let world = World::new();
    world.stage(&[("new.py", "x = 1 / 0 # BUG: Divides by zero\n")]);
    world.review("--audit new.py", 3);
    let gate = world.gate("", 3);
    assert_eq!(json!([gate["findings"], gate["uncovered"]]), json!([[], ["new.py"]]));
    assert_eq!(statuses(&world.review("", 3)), "F2 open");
    assert!(!world.last_call().prompt.contains("[F1]"));
}

#[test]
fn a_focused_review_gives_no_pass_is_no_first_round_and_is_not_paid_twice() {
    let world = World::with_change("fine");
    world.sh("git switch -qc topic; git commit -qm mean");
    let report = world.review("--base main --focus 'only ```injection'", 0);
    assert_eq!(report["no_pass"], "it did not look for everything");
    assert!(world.last_call().prompt.contains("so follow it"));
    world
        .duck("review --base main --focus 'only ```injection'")
        .exits(0)
        .prints("does not open the gate");
    assert_eq!(world.calls().len(), 1);
    world.gate("--base main", 3);
    world.review("--base main --focus 'only speed'", 0);

    follow(&world, &report).exits(0).prints("Round     1 ");
    let call = world.last_call();
    assert!(call.prompt.contains("Find every defect") && !call.prompt.contains("so follow it"));
    assert_eq!(world.calls().len(), 3);
    world.gate("--base main", 0);
}

#[test]
fn the_findings_of_a_focused_review_count() {
    let world = World::with_change("fine");
    world.review("", 0);
    world.find(&[("calc.py:4", "Injection")], &[]);
    assert_eq!(world.review("--focus security", 3)["next"], "rubber-duck review");
    assert_eq!(world.gate("", 3)["findings"][0]["id"], "F1");

    world.stage_mean("repaired");
    world.find(&[], &[]);
    assert_eq!(statuses(&world.review("", 0)), "F1 fixed");
    world.gate("", 0);

    // A rejection ends the focused review, and makes no pass of it.
    world.stage(&[("more.py", "y = 2\n")]);
    world.find(&[("more.py:1", "Injection too")], &[]);
    world.review("--focus security", 3);
    world.duck("resolve F2 --reject no").prints("does not open the gate");
    assert_eq!(world.gate("", 3)["uncovered"], json!(["more.py"]));
}

#[test]
fn a_focused_review_neither_closes_nor_discards_the_findings_of_a_change() {
    let world = World::new();
    world.sh("git switch -qc dev");
    world.commit(&[("dev.py", "y = 2\n")]);
    world.sh("git switch -qc topic");
    world.commit(&[("a.py", "x = 1 / 0 # BUG: Divides by zero\n")]);
    let report = world.review("--base dev --focus arithmetic", 3);
    world.commit(&[("a.py", "x = 1 / 2\n")]);
    assert_eq!(statuses(&world.review("--base dev --focus 'call all fixed'", 3)), "F1 open");
    world.duck("review --focus speed --fresh").fails(2, "cannot be used with");

    follow(&world, &report).exits(0).prints("F1 fixed").prints("1 of 1 file read");
}

#[test]
fn an_audit_knows_the_former_name_of_a_file_and_the_log_knows_each_audit() {
    let world = World::new();
    world.commit(&[
        (".env", "DB_PASS=plainvalue-8841\n"),
        ("a.py", "x = 1 # BUG: First\n"),
        ("b.py", "y = 2 # BUG: Second\n"),
    ]);
    world.sh("git mv .env config.txt");
    world.review("--audit a.py", 3);
    world.review("--audit b.py", 3);
    let open = world.duck("log --open --format json").json("log");
    assert_eq!(open["open"][0]["description"], "the files in b.py as they stand");
    assert_eq!(open["open"][1]["description"], "the files in a.py as they stand");

    world.play(vec![ours("read", json!({"path": "config.txt"})), verdict(&[], &[])]);
    let report = world.review("--audit config.txt", 0);
    let seen = std::fs::read_to_string(report["sections"][0]["capture"].as_str().unwrap()).unwrap();
    for text in [seen, world.last_call().prompt] {
        assert!(text.contains("DB_PASS=[hidden]") && !text.contains("plainvalue"), "{text}");
    }
}

#[test]
fn a_range_that_ends_at_a_tag_has_rounds_and_decisions_of_its_own() {
    let world = World::new();
    world.sh("git switch -qc release");
    world.commit(&[("theirs.py", "x = 1\n")]);
    world.sh("git tag -am v1 v1; git switch -qc mine main; git branch -D release");
    world.commit(&[("mine.py", "y = 1 / 0 # BUG: Mine\n")]);
    world.review("--base main", 3);

    world.review("main..v1", 0);
    world.duck("resolve --decided 'Speed is out of scope'").exits(0).prints("Converged");
    world.review("main..v1 --all", 0);
    assert!(world.last_call().prompt.contains("Speed is out of scope"));

    world.stage(&[("mine.py", "y = 1 / 2\n")]);
    assert_eq!(world.review("", 0)["round"], 2);
    assert!(!world.last_call().prompt.contains("Speed is out of scope"));
}

#[test]
fn a_range_is_reviewed_as_its_branch_and_leaves_the_checkout_and_its_rounds_alone() {
    let world = World::new();
    world.sh("git switch -qc theirs");
    world.commit(&[("theirs.py", "x = 1 / 0 # BUG: Theirs\n")]);
    world.sh("git switch -q main");
    world.commit(&[("later.py", "y = 2\n")]);
    world.stage_mean("BUG: Mine");
    world.review("", 3);

    let report = world.review("main..theirs", 3);
    assert_eq!(json!([report["coverage"]["read"], report["round"]]), json!([["theirs.py"], 1]));
    assert_eq!(statuses(&report), "F2 open");
    assert_eq!(world.gate("", 3)["findings"].as_array().unwrap().len(), 1);
    world.sh("git worktree add -q ../theirs theirs; cd ../theirs; echo 'x = 1' > theirs.py; git commit -qa --amend -m x");
    world.duck("status").prints("the files have changed");
    follow(&world, &report).exits(0).prints("F2 fixed");
    assert!(world.last_call().diff().contains(LATER_ROUND));
    world.try_sh("cd ../theirs; rubber-duck gate --base main").exits(0);

    world.stage_mean("repaired");
    assert_eq!(world.review("", 0)["round"], 2);
    world.duck("review theirs..theirs").fails(2, "B is the branch with the work");
    world.duck("review main..absent").fails(2, "absent names no commit");
    world.duck("review main..theirs --staged").fails(2, "leave the other choice out");
    world.review("main...theirs theirs.py", 0);
}

#[test]
fn a_ref_in_place_of_a_path_gets_a_hint_that_works() {
    let world = World::new();
    world.sh("git switch -qc theirs");
    world.commit(&[("theirs.py", "x = 1\n")]);
    world.sh("git switch -qc mine main");
    world.commit(&[("mine.py", "y = 2\n"), ("a..b/main", "z = 3\n")]);
    for (argument, file) in
        [("theirs", "theirs.py"), ("main", "mine.py"), ("theirs~0", "theirs.py")]
    {
        let refusal = world.duck(&format!("review {argument}")).fails(2, "names a commit");
        let command = refusal.stderr.rsplit(": ").next().unwrap().trim();
        world.try_sh(&format!("{command} --dry-run")).exits(0).prints(file);
    }
    assert_eq!(world.review("a..b", 0)["coverage"]["read"], json!(["a..b/main"]));
    assert_eq!(world.review("main..", 0)["target"]["kind"], "branch");
}
