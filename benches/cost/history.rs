//! `gate` and `status` on a ledger that has served for a long time, against an empty one.

use crate::measure::{in_turns, print_ratio, time};
use crate::support::{World, lines};

const REVIEWS: usize = 600;
const FINDINGS: usize = 2_000;
const FILES: usize = 200;
const CHANGED_FILES: usize = 40;

fn path(file: usize) -> String {
    format!("part_{file}.py")
}

fn append(world: &World, file: usize, added: &str) {
    let text = std::fs::read_to_string(world.repo.join(path(file))).unwrap();
    world.stage(&[(&path(file), &(text + added))]);
}

/// Real reviews, each of one file. Every file gets one of each kind, so a third of the findings are open on
/// abandoned branches, a third are open in commits of `main`, and a third are rejected in branch reviews.
fn fill(world: &World) {
    for review in 0..REVIEWS {
        let numbers = review * FINDINGS / REVIEWS + 1..=(review + 1) * FINDINGS / REVIEWS;
        let ids = format!("F{}-F{}", numbers.start(), numbers.end());
        let bugs =
            numbers.map(|number| format!("value_{number} = total / count # BUG: fault {number}\n"));
        append(world, review % FILES, &String::from_iter(bugs));
        world.sh(&match review / FILES {
            0 => format!("git switch -qc b{review}; rubber-duck review || :; git commit -qm work; git switch -q main"),
            1 => "rubber-duck review --staged || :; git commit -qm work".to_owned(),
            _ => format!("git commit -qm work; rubber-duck review --base HEAD~ || rubber-duck resolve {ids} --reject no"),
        });
    }
    let totals = &world.duck("log --format json").json("log")["reviewers"][0];
    assert_eq!(
        totals["open"].as_u64().unwrap() + totals["rejected"].as_u64().unwrap(),
        FINDINGS as u64
    );
}

pub fn gate_and_status() {
    let world = World::new();
    (0..FILES).for_each(|file| world.write(path(file), lines(&format!("part_{file}"), 60)));
    world.sh("git add -A; git commit -qm start");
    fill(&world);
    for file in (0..FILES).step_by(FILES / CHANGED_FILES) {
        append(&world, file, &lines(&format!("new_{file}"), 30));
    }
    // The empty ledger has only the review of this change.
    world.sh("git repack -adq; rubber-duck review --staged; mv .git/rubber-duck .git/full");
    world.sh("rubber-duck review --staged; mv .git/rubber-duck .git/empty");
    let compare = |what: &str, command: &str, code: i32| {
        let with = |ledger: &str| {
            let [aside, in_use] =
                [ledger, "rubber-duck"].map(|name| world.repo.join(".git").join(name));
            std::fs::rename(&aside, &in_use).unwrap();
            let elapsed = time(&mut world.duck_command(command), code);
            std::fs::rename(&in_use, &aside).unwrap();
            elapsed
        };
        print_ratio(what, "an empty ledger", in_turns(40, || with("full"), || with("empty")), 2.0);
    };
    compare("`gate` with 2,000 findings and 600 reviews", "gate", 0);
    compare("`status` there", "status", 0);
    append(&world, 1, "unreviewed = 1\n");
    compare("`gate` there, with a file to review", "gate", 3);
}
