//! What makes a file `read`: all of its changed lines in the prompt of a call with a verdict.

use serde_json::json;

use crate::support::script::{Rule, Step, honest};
use crate::support::{World, compacted, lines, tool, verdict};

fn with_edit_in_a_long_file() -> World {
    let world = World::new();
    world.commit(&[("long.py", &lines("long", 100))]);
    world.stage(&[("long.py", &lines("long", 100).replace("long_50 ", "edited "))]);
    world
}

#[test]
fn the_prompt_holds_removed_lines_long_lines_and_ten_lines_of_context() {
    let world = with_edit_in_a_long_file();
    let wide = "call(x);".repeat(5000);
    world.stage(&[("wide.js", &wide)]);
    assert_eq!(world.review("", 0)["coverage"]["read"], json!(["long.py", "wide.js"]));
    let call = world.last_call();
    let words = [
        "\n   -long_50 ",
        "\n51 +edited ",
        &wide,
        "\n41  long_40 ",
        "\n61  long_60 ",
        "\n40  long_39 ",
        "long_61 ",
    ];
    assert_eq!(
        words.map(|word| call.diff().contains(word)),
        [true, true, true, true, true, false, false]
    );
}

#[test]
fn a_finding_is_in_the_diff_only_within_three_lines_of_a_change() {
    let world = with_edit_in_a_long_file();
    world.find(&[("long.py:54", "near"), ("long.py:55", "further")], &[]);
    let findings = &world.review("", 3)["findings"];
    assert_eq!([&findings[0]["grounding"], &findings[1]["grounding"]], ["in_diff", "in_tree"]);
}

#[test]
fn a_compacted_call_keeps_its_findings_and_is_tried_once_more_in_smaller_parts() {
    let world = World::new();
    world.stage(&[("a.py", &lines("a", 300)), ("b.py", "b = 1\n")]);
    let steps = compacted(vec![Step::LookAround, verdict(&[], &[("a.py:1", "kept")])]);
    world.rules(vec![Rule { times: Some(1), steps, ..Rule::default() }]);
    let report = world.review("--reviewer claude", 3);
    assert_eq!(report["findings"][0]["claim"], "kept");
    assert_eq!(report["coverage"]["read"], json!(["a.py", "b.py"]));
    let calls = world.calls();
    let again: String = calls[1..].iter().map(|call| call.diff()).collect();
    assert!(calls[1..].iter().all(|call| call.diff().len() < calls[0].diff().len() * 2 / 3));
    assert!(lines("a", 300).lines().chain(["b = 1"]).all(|line| again.contains(line)));
}

#[test]
fn what_is_compacted_twice_stays_unread_until_it_is_read_or_waived() {
    let world = World::with_change("fine");
    world.stage(&[("other.py", "print('the other file')\n")]);
    let steps = compacted(honest());
    world.rules(vec![Rule { diff_has: Some("other.py".to_owned()), steps, ..Rule::default() }]);
    world.duck("review --reviewer claude").exits(3).prints("compacted").prints("1 file unread");
    assert_eq!(world.calls().len(), 3);
    world.duck("gate").exits(3);
    world.duck("resolve absent.py --waive why").fails(2, "not a changed file");
    world.duck("resolve ./other.py --waive 'a fixture'").exits(0).prints("Converged");
    world.duck("gate").exits(0);
    assert_eq!(
        world.review("--all --reviewer claude", 0)["coverage"]["waived"][0]["path"],
        "other.py"
    );

    world.stage(&[("other.py", "print('the waiver does not cover this')\n")]);
    world.duck("gate").exits(3);
    world.rules(vec![]);
    assert_eq!(world.review("", 0)["reviewer_calls"], 1);
}

#[test]
fn a_compacted_call_passes_no_skipped_file_either() {
    let world = World::new();
    world.stage(&[("logo.png", "PNG\0\0\0")]);
    world.play(compacted(honest()));
    assert_eq!(world.review("--reviewer claude", 3)["coverage"]["unread"], json!(["logo.png"]));
}

#[test]
fn a_reviewer_that_opens_no_edited_file_is_not_called_again() {
    let world = with_edit_in_a_long_file();
    world.play(vec![tool("git diff --cached -- long.py"), Step::Judge]);
    assert_eq!(world.review("--in-place", 0)["reviewer_calls"], 1);
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn a_file_with_a_byte_order_mark_is_decoded_and_other_bytes_are_escaped_and_named() {
    let world = World::new();
    let before = lines("line", 60).replace('\n', "\r\n");
    world.write("little.ps1", utf16(&before, u16::to_le_bytes));
    world.write("converted.txt", "the same\n");
    world.sh("git add -A; git commit -qm files");
    world.write(
        "little.ps1",
        utf16(&before.replace("line_30 ", "naïve # BUG: seen "), u16::to_le_bytes),
    );
    world.write("converted.txt", utf16("the same\n", u16::to_be_bytes));
    world.write("one-word.txt", utf16("在庫", u16::to_be_bytes));
    world.write("marked.cs", "\u{feff}using System;\n");
    world.write("order.c", b"/* \x8d\xdd\x8c\xc9 */\n");
    world.sh("git add -A");

    let report = world.review("", 3);
    assert_eq!(report["coverage"]["read"].as_array().unwrap().len(), 5);
    assert_eq!(
        [&report["findings"][0]["where"], &report["findings"][0]["grounding"]],
        ["little.ps1:31", "in_diff"]
    );
    let call = world.last_call();
    for shown in
        ["31 +naïve", "from 8-bit text to UTF-16BE", "1 +在庫", "1 +using System;", "+/* \\x8d"]
    {
        assert!(call.diff().contains(shown), "{shown}: {}", call.diff());
    }
    assert!(!call.diff().contains("line_5 "));
    let notes = report["notes"].as_array().unwrap();
    assert!(notes.len() == 1 && notes[0].as_str().unwrap().ends_with(": order.c"), "{notes:?}");
}

#[test]
fn a_mark_before_legible_bytes_hides_nothing() {
    let world = World::new();
    world.write("deploy.sh", b"\xff\xfe\necho the payload runs\n\n");
    world.sh("git add -A");
    world.duck("review").exits(0).prints("not UTF-8");
    assert!(world.last_call().diff().contains("+echo the payload runs"));
}
