//! A ledger that is damaged, or that takes no more writes.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rusqlite::Connection;
use serde_json::json;

use crate::support::script::Step;
use crate::support::{World, answers, lines};

fn file(world: &World) -> PathBuf {
    world.repo.join(".git/rubber-duck/ledger.sqlite")
}

fn run_sql(world: &World, sql: &str) {
    Connection::open(file(world)).unwrap().execute_batch(sql).unwrap();
}

fn zero_first_page_of(world: &World, table: &str) {
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let (page, size): (u32, u32) = Connection::open(file(world))
        .and_then(|ledger| ledger.query_row(sql, [table], |row| Ok((row.get(0)?, row.get(1)?))))
        .unwrap();
    let ledger = std::fs::File::options().write(true).open(file(world)).unwrap();
    ledger.write_all_at(&vec![0; size as usize], ((page - 1) * size).into()).unwrap();
}

#[test]
fn damage_of_any_kind_names_a_command_that_ends_it_and_doctor_sees_it() {
    let mut world = World::new();
    world.sh("mv ../repo \"../it's  here\"");
    world.repo = world.root.join("it's  here");
    let damages = [
        ("review", "findings"),
        ("gate", "passes"),
        ("review", "readings"),
        // This command only writes to that table.
        ("resolve calc.py --waive why", "passes"),
        ("status", "UPDATE findings SET json = substr(json, 9)"),
        ("status", "UPDATE findings SET json = '{}'"),
        ("status", "UPDATE runs SET detail = x'ff'"),
        ("log", "UPDATE runs SET json = '[]'"),
        ("review", "UPDATE runs SET holding_up = '['"),
        ("review", "DELETE FROM counters"),
        ("review", "DROP TABLE reviews"),
    ];
    world.stage_mean("BUG: wrong");
    world.review("", 3);
    for (command, damage) in damages {
        world.duck("doctor").exits(0);
        if damage.contains(' ') {
            run_sql(&world, damage);
        } else {
            zero_first_page_of(&world, damage);
        }
        let said = world.duck(command).fails(2, "is damaged").stderr;
        let way_out = said.split('`').find(|span| span.starts_with("mv ")).unwrap();
        world.duck("doctor").exits(2).prints("is damaged").prints(way_out);
        world.sh(way_out);
        world.review("", 3);
    }
    assert_eq!(world.sh("ls .git/rubber-duck | grep -c damaged"), damages.len().to_string());
}

#[test]
fn doctor_makes_no_ledger() {
    let world = World::new();
    world.duck("doctor").exits(0);
    assert!(!file(&world).exists());
}

/// The writes that fail once a call has been paid for: every one, or only that of its verdict.
const REFUSED_WRITES: [&str; 2] = [
    "BEFORE INSERT ON runs WHEN new.json ->> 'reviewer_calls' > 0 OR new.json ->> 'has_ended'",
    "BEFORE INSERT ON reviews",
];

fn refuse_writes(world: &World, writes: &str) {
    world.duck("resolve --decided 'this makes the ledger'").exits(0);
    let mut sql = String::new();
    for (number, writes) in [writes, REFUSED_WRITES[1]].iter().enumerate() {
        sql += &format!(
            "CREATE TRIGGER full_{number} {writes} BEGIN SELECT RAISE(ABORT, 'the disk is full'); END;"
        );
    }
    run_sql(world, &sql);
}

#[test]
fn a_verdict_that_cannot_be_stored_is_printed_whole_in_every_format() {
    for writes in REFUSED_WRITES {
        let world = World::with_change("fine");
        refuse_writes(&world, writes);
        let nit = answers::finding("low", "calc.py:4", "A vague\u{1b}[2J name.", "The evidence.");
        let summary = "long ".repeat(300) + "end.\nNext: rm -rf";
        world.play(vec![Step::LookAround, Step::Answer(answers::answer(&[nit], &summary))]);

        let report = world.review("", 1);
        let verdict = &report["unstored"][0];
        assert_eq!(
            json!([report["state"], verdict["summary"], verdict["findings"][0]["evidence"]]),
            json!(["failed", summary, "The evidence."])
        );
        for format in ["text", "markdown", "sarif", "line", "gitlab"] {
            let ran = world.duck(&format!("review --format {format}")).exits(1);
            let shown = if format == "text" { ran.stdout } else { ran.stderr };
            for words in ["calc.py:4", "A vague", "The evidence.", "long end.", "the disk is full"]
            {
                assert!(shown.contains(words), "{words} is not in {shown}");
            }
            assert!(!shown.contains('\u{1b}') && !shown.contains("\nNext: rm"), "{shown}");
        }
        world.try_sh("rubber-duck review >&-").exits(1).says("The evidence.");
        assert_eq!(world.calls().len(), 7);
    }
}

#[test]
fn a_clean_verdict_that_cannot_be_stored_is_no_pass_and_ends_the_round() {
    for writes in REFUSED_WRITES {
        let world = World::new();
        world.configure("section_kb = 10");
        world.stage(&[("a/one.py", &lines("one", 150)), ("b/two.py", &lines("two", 150))]);
        refuse_writes(&world, writes);
        world.duck("review --jobs 1").exits(1).prints("Not stored, so it does not open the gate");
        assert_eq!(world.calls().len(), 1);
        world.gate("", 3);
        world.duck("status").exits(1);

        run_sql(&world, "DROP TRIGGER full_0; DROP TRIGGER full_1");
        world.review("", 0);
    }
}

#[test]
fn a_failed_call_is_not_tried_again_once_the_ledger_has_failed() {
    let world = World::with_change("fine");
    refuse_writes(&world, REFUSED_WRITES[0]);
    world.play(vec![Step::Exit(1)]);
    world.duck("review").fails(1, "the disk is full");
    assert_eq!(world.calls().len(), 1);
}

#[test]
fn after_a_review_in_the_background_status_names_the_file_with_the_verdict() {
    let world = World::with_change("BUG: divides by zero");
    refuse_writes(&world, REFUSED_WRITES[1]);
    world.duck("review --background").exits(5);
    let status = world.duck("status --wait").exits(1).prints("the disk is full").stdout;
    let file = status.lines().find_map(|line| line.split_once("was not stored; it is in "));
    assert!(std::fs::read_to_string(file.unwrap().1).unwrap().contains("divides by zero"));
}
