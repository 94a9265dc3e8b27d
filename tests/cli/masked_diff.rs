//! No diff in a prompt holds a secret, wherever it is cut.

use serde_json::json;

use crate::support::{World, lines};

/// In every line of a key's body, and in every secret value. Alone it is no secret by its look.
const MARK: &str = "Zq7Xw2Lm9Kp4";

/// A private key of 60 lines, which differ from those of another key only in line 30.
fn key(variant: usize) -> String {
    let line = |number: usize| {
        let number = if number == 30 { 100 + variant } else { number };
        format!("Mb{number:03}{MARK}c8Vn3Rt6Yh1Uj5Gf0Ds2Ae7Wi4Ox9Pl3Ck6Bz8Nm1Qa5Tr0\n")
    };
    let edge = |word: &str| format!("-----{word} RSA {} KEY-----\n", "PRIVATE");
    edge("BEGIN") + &(0..60).map(line).collect::<String>() + &edge("END")
}

fn values(variant: usize) -> String {
    format!("HOST=example.org\nPASSWORD={MARK}{variant}\n{}", "# a comment\n".repeat(5))
}

/// The diffs of all calls and of `prompt`, none of which has a secret. A change that adds one may have a
/// finding for that, so the exit code is left open.
#[track_caller]
fn sent(world: &World) -> String {
    let printed = world.duck("prompt").exits(0).stdout;
    world.duck("review");
    let calls = world.calls();
    for prompt in calls.iter().map(|call| &call.prompt).chain([&printed]) {
        assert!(!prompt.replace("\\x00", "").contains(MARK), "{prompt}");
    }
    assert!(!calls.is_empty());
    calls.iter().map(|call| call.diff().to_owned()).collect()
}

#[test]
fn a_hunk_in_the_middle_of_a_key_is_masked_and_still_shows_what_changed() {
    let world = World::new();
    world.commit(&[("deploy.txt", &key(0))]);
    world.stage(&[("deploy.txt", &key(1))]);
    let diff = sent(&world);
    assert!(diff.contains("   -[hidden]\n32 +[hidden]\n33  [hidden]\n"), "{diff}");
    assert!(!diff.contains("BEGIN RSA") && diff.contains("(secrets in it are shown as"));
}

#[test]
fn a_deleted_file_is_masked_whole_or_in_its_first_lines() {
    for length in [0, 3_000, 60_000] {
        let world = World::new();
        world.commit(&[("deploy.txt", &(key(0) + &lines("rest", length)))]);
        world.sh("git rm -q deploy.txt");
        assert!(sent(&world).contains("2 -[hidden]"));
    }
}

#[test]
fn a_key_is_masked_in_each_part_of_a_file() {
    let world = World::new();
    world.configure("section_kb = 4");
    world.stage(&[("keys.txt", &key(0).repeat(6))]);
    assert_eq!(sent(&world).matches("+[hidden]").count(), 6 * 60);
    assert!(world.calls().len() > 1);
}

#[test]
fn a_secret_file_is_masked_under_a_new_name_and_in_a_later_round() {
    for settings in ["", "exclude = ['.env']"] {
        let world = World::new();
        world.commit(&[(".env", &values(0)), (".rubber-duck.toml", settings)]);
        world.sh("git mv .env config.txt");
        world.stage(&[("config.txt", &values(1))]);
        let diff = sent(&world);
        assert!(diff.contains("+PASSWORD=[hidden]") && diff.contains("HOST=example.org"), "{diff}");

        world.stage(&[("config.txt", &values(2))]);
        sent(&world);
        let edits = world.last_call().diff().to_owned();
        assert!(
            edits.contains("(only the edits") && edits.contains("-PASSWORD=[hidden]"),
            "{edits}"
        );
    }
}

#[test]
fn utf_16_and_other_encodings_are_masked() {
    let utf_16 = |text: String| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let world = World::new();
    world.write("marked.txt", utf_16(format!("\u{feff}{}", key(0))));
    world.write("unmarked.yml", utf_16(key(1)));
    world.write("latin.txt", [b"caf\xe9\n", key(2).as_bytes()].concat());
    world.sh("git add .");
    let diff = sent(&world);
    assert_eq!(diff.matches("+[hidden]").count(), 3 * 60, "{diff}");
    assert!(diff.contains("+caf\\xe9"));
}

#[test]
fn the_diff_inside_a_submodule_is_masked() {
    let world = World::new();
    world.write("../lib/deploy.txt", key(0));
    world.sh("cd ../lib; git init -q; git add .; git commit -qm lib
        cd ../repo; git submodule -q add ../lib lib; git commit -qm submodule");
    world.write("lib/deploy.txt", key(1));
    world.sh("git -C lib commit -qam key; git add lib");
    assert!(sent(&world).contains("32 +[hidden]"));
}

#[test]
fn the_new_sources_of_a_large_lock_file_are_masked() {
    let world = World::new();
    let address = format!("https://ann:{MARK}@example.org/left.git");
    world.stage(&[("yarn.lock", &format!("{}resolved \"{address}\"\n", lines("a", 3_000)))]);
    assert!(sent(&world).contains("[hidden]@example.org/left.git"));
}

#[test]
fn rules_are_masked_before_they_are_cut_and_a_pass_is_for_the_real_file() {
    let world = World::new();
    let rules = format!("{}{}", "A rule.\n".repeat(8_650), key(0));
    world.commit(&[("AGENTS.md", &rules), (".env", &values(0))]);
    world.stage(&[(".env", &(values(0) + "DEBUG=1\n"))]);
    sent(&world);
    world.gate("", 0);
    world.stage(&[(".env", &(values(1) + "DEBUG=1\n"))]);
    assert_eq!(world.gate("", 3)["uncovered"], json!([".env"]));
}
