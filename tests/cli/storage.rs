//! The ledger's file, and the migration of format 1.

use std::path::PathBuf;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{World, statuses, write};

/// Written by the first release, on `main`. Every later release must open it.
const FORMAT_1: &str = include_str!("../formats/ledger-1.json");
const STATUSES: &str = "F1 fixed, F2 open, F3 rejected, F4 deferred";

/// The recorded ledger has its findings on an edit of this file, whose blobs are gone.
fn with_work_on_calc() -> World {
    World::with_change("edited since")
}

fn database(world: &World) -> PathBuf {
    world.repo.join(".git/rubber-duck/ledger.sqlite")
}

/// Puts `json` where format 1 kept the branch's ledger.
fn store_old(world: &World, git_dir: &str, branch: &str, json: &str) -> PathBuf {
    let digest = Sha256::digest(format!("refs/heads/{branch}"));
    let digest: String = digest[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    let path = world.repo.join(format!("{git_dir}/rubber-duck/{branch}-{digest}.json"));
    write(&path, json.replace("refs/heads/main", &format!("refs/heads/{branch}")));
    path
}

#[test]
fn a_damaged_or_newer_ledger_is_kept_and_the_gate_stays_shut() {
    let world = World::with_change("fine");
    world.review("", 0);
    let good = std::fs::read(database(&world)).unwrap();
    // SQLite keeps the user's version at this offset.
    let newer = [&good[..63], &[5], &good[64..]].concat();
    for (content, message) in [
        (&good[..good.len() / 2], "is damaged"),
        (&[], "is damaged"),
        (b"text", "is damaged"),
        (&newer, "newer"),
    ] {
        std::fs::write(database(&world), content).unwrap();
        for command in ["gate", "status", "review --fresh", "resolve --decided x", "log"] {
            world.duck(command).fails(2, message);
        }
        assert_eq!(std::fs::read(database(&world)).unwrap(), content);
    }
}

#[test]
fn a_ledger_of_format_1_opens_whole_and_stays() {
    let world = with_work_on_calc();
    let old = store_old(&world, ".git", "main", FORMAT_1);
    let report = world.duck("status --format json").exits(4).json("review");
    assert_eq!(statuses(&report), STATUSES);
    assert_eq!(report["coverage"]["waived"], json!([{"path": "data.csv", "why": "a fixture"}]));
    assert_eq!(report["rubric"]["decisions"], json!(["no Windows"]));
    let counts = &report["counts"];
    assert_eq!([&counts["new"], &counts["repeated"], &counts["closed"]], [0, 3, 1]);
    world.duck("gate").exits(3).prints("F2");
    world.duck("log --deferred").exits(0).prints("outside this change").prints("a fixture");
    assert_eq!(std::fs::read_to_string(old).unwrap(), FORMAT_1);

    world.stage(&[("new.py", "x # BUG: wrong\n")]);
    assert!(statuses(&world.review("", 4)).ends_with("F5 open"));
    world.duck("prompt").exits(0).prints("- no Windows");
}

/// With the recorded ledger of format 2, and its change staged.
fn with_format_2() -> (World, rusqlite::Connection) {
    let world = World::new();
    write(&database(&world), "");
    let connection = rusqlite::Connection::open(database(&world)).unwrap();
    connection.execute_batch(include_str!("../formats/ledger-2.sql")).unwrap();
    let accused = "x # BUG: still open\ny # BUG: on a task\nz # NIT: rejected\n";
    world.stage(&[("a.py", "repaired\n"), ("b.py", accused), ("data.csv", "1\n")]);
    (world, connection)
}

#[test]
fn a_ledger_that_cannot_be_migrated_on_disk_is_read_all_the_same() {
    let (world, _) = with_format_2();
    // SQLite cannot make its journal there. A mode would not stop root.
    world.sh("ln -s nowhere/journal .git/rubber-duck/ledger.sqlite-journal");
    let stored = std::fs::read(database(&world)).unwrap();
    world.duck("gate").exits(3).prints("F2");
    world.duck("resolve F2 --reject no").says("cannot store");
    assert_eq!(std::fs::read(database(&world)).unwrap(), stored);
}

/// Every later release must open this too.
#[test]
fn a_ledger_of_format_2_opens_whole() {
    let (world, connection) = with_format_2();
    let report = world.review("", 3);
    assert_eq!(statuses(&report), "F2 open, F3 deferred, F4 rejected");
    assert_eq!(report["coverage"]["read"], json!(["a.py", "b.py"]));
    assert_eq!(report["rubric"]["decisions"], json!(["no Windows"]));
    assert_eq!(world.calls().len(), 0);
    assert_eq!(
        json!([report["findings"][0]["impact"], report["counts"]["medium"]]),
        json!([null, 1])
    );
    world.duck("show F2").exits(0).prints("> 1 | x # BUG: still open");
    world.sh("rubber-duck resolve F2 --reject no; rubber-duck gate");
    // An older release, which would drop what it does not know, now refuses the file.
    let format: u32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    assert_eq!(format, 4);
    world.duck("log --deferred").exits(0).prints("issue 88").prints("a fixture");
    world.stage(&[("a.py", "one # BUG: fixed later\n")]);
    world.duck("gate").exits(3).prints("F1");
}

#[test]
fn a_ledger_opens_with_unknown_fields_and_an_unknown_reviewer() {
    let world = with_work_on_calc();
    let mut stored = FORMAT_1.replace("\"codex\"", "\"later\"");
    for key in ["version", "last_finding", "serial", "id", "change", "number", "target", "kind"] {
        assert!(stored.contains(&format!("\"{key}\":")), "{key}");
        stored =
            stored.replace(&format!("\"{key}\":"), &format!("\"before_{key}\": [1], \"{key}\":"));
    }
    store_old(&world, ".git", "main", &stored);
    let report = world.duck("status --format json").exits(4).json("review");
    assert_eq!(statuses(&report), STATUSES);
    assert_eq!(report["reviewers"], json!(["later"]));
}

#[test]
fn every_branch_and_worktree_keeps_its_ids_when_several_commands_migrate_at_once() {
    let world = with_work_on_calc();
    world.sh("git branch second; git worktree add -q ../third; cp calc.py ../third; git -C ../third add -u");
    let places = [(".git", "main"), (".git", "second"), (".git/worktrees/third", "third")];
    for (git_dir, branch) in places {
        store_old(&world, git_dir, branch, &FORMAT_1.replace("use statistics", branch));
    }
    world.sh("for n in 1 2 3 4; do rubber-duck log & (cd ../third; rubber-duck log) & done; wait");
    assert_eq!(world.duck("log --format json").json("log")["reviewers"][0]["open"], 3);
    for (go, branch) in
        [("true", "main"), ("cd ../third", "third"), ("git switch -q second", "second")]
    {
        let report = world
            .try_sh(&format!("{go}; rubber-duck status --format json"))
            .exits(4)
            .json("review");
        assert_eq!(statuses(&report), STATUSES);
        assert_eq!(report["findings"][1]["claim"], format!("Ask the owner: {branch}?"));
        world.sh(&format!(
            "{go}; rubber-duck resolve F2 --answer no; rubber-duck resolve F2 --reject no"
        ));
        assert!(
            !world
                .try_sh(&format!("{go}; rubber-duck gate"))
                .exits(3)
                .stdout
                .contains("Open findings")
        );
    }
}

#[test]
fn an_old_file_is_taken_in_once() {
    let world = with_work_on_calc();
    store_old(&world, ".git", "main", FORMAT_1);
    world.sh("rubber-duck resolve F2 --answer no; rubber-duck resolve F2 --reject no");
    store_old(&world, ".git", "main", &FORMAT_1.replace("2026-12-25", "2126-12-25"));
    assert_eq!(world.gate("", 3)["findings"], json!([]));
    assert_eq!(world.duck("log --format json").json("log")["reviewers"][0]["rejected"], 2);
}

#[test]
fn a_damaged_old_file_stops_only_its_own_branch() {
    let world = World::with_change("fine");
    store_old(&world, ".git", "topic", &FORMAT_1[..500]);
    world.sh("rubber-duck review; git switch -qc topic");
    world.duck("gate").fails(2, "is damaged");
    store_old(&world, ".git", "topic", FORMAT_1);
    world.duck("gate").exits(3).prints("F2");
}

#[test]
fn a_kill_during_the_migration_loses_nothing() {
    let world = World::new();
    for number in 0..30 {
        store_old(&world, ".git", &format!("b{number}"), FORMAT_1);
    }
    let mut unfinished = 0;
    for milliseconds in [0, 10, 20, 40, 80, 160] {
        let mut command = world.duck_command("log");
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        child.kill().unwrap();
        unfinished += u32::from(!child.wait().unwrap().success());
    }
    assert!(unfinished > 0);
    let totals =
        json!({"reviewer": "codex", "fixed": 30, "rejected": 30, "deferred": 30, "open": 30});
    assert_eq!(world.duck("log --format json").exits(0).json("log")["reviewers"], json!([totals]));
}

#[test]
fn age_takes_no_pass_no_finding_and_nothing_deferred() {
    let world = World::with_change("NIT: vague");
    world.review("", 3);
    world.sh("rubber-duck resolve F1 --defer later; git switch -qc passed; git commit -qm passed; git switch -qc accused main");
    world.stage_mean("BUG: wrong");
    world.review("", 3);
    world.sh("git commit -qm bug; git branch unfixed");
    world.stage_mean("repaired");
    world.sh("rubber-duck review; git commit -qm fix");
    let aged = "UPDATE runs SET started = 0; UPDATE findings SET json = json_set(json, '$.updated', '2001-01-01T00:00:00Z')";
    let connection = rusqlite::Connection::open(database(&world)).unwrap();
    connection.execute_batch(aged).unwrap();
    world.sh(
        "git switch -q main; echo x > x.py; git add x.py; rubber-duck review; git commit -qm x",
    );

    let readings: u32 =
        connection.query_row("SELECT count(*) FROM readings", [], |row| row.get(0)).unwrap();
    assert_eq!(readings, 0);
    world.sh("git switch -q passed; rubber-duck gate --base main; git switch -q unfixed");
    world.duck("gate --base main").exits(3).prints("F2");
    world.duck("log --deferred").exits(0).prints("later");
}
