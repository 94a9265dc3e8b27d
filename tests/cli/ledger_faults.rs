//! A ledger that is damaged, or that takes no more writes.

use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rusqlite::Connection;

use crate::support::World;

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
        ("resolve F1 --reject why", "UPDATE runs SET holding_up = '['"),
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
