use proptest::prelude::*;

use super::*;
use crate::domain::pieces;

/// The files that count as read after these calls.
fn check(files: &[FileDiff], calls: &[(&str, &str)]) -> Vec<String> {
    let index = ChangedLines::new(files);
    let mut coverage = Coverage::new(&index, "/snap");
    calls.iter().for_each(|(call, output)| coverage.observe(call, output));
    files
        .iter()
        .filter(|file| coverage.is_read(file.path()))
        .map(|file| file.path().to_string())
        .collect()
}

fn added(lines: std::ops::Range<usize>) -> String {
    lines.map(|number| format!("+value_{number} = compute({number})\n")).collect()
}

fn patch(file: &FileDiff) -> String {
    String::from_utf8_lossy(&file.patch).into_owned()
}

#[test]
fn ninety_percent_and_all_but_twenty_lines_are_needed() {
    for (total, seen, is_read) in
        [(100, 90, true), (100, 89, false), (1000, 980, true), (1000, 979, false)]
    {
        let read = check(&[FileDiff::sample("a", &added(0..total))], &[("x", &added(0..seen))]);
        assert_eq!(read.len() == 1, is_read, "{seen} of {total}");
    }
}

#[test]
fn names_and_headers_prove_nothing_about_lines() {
    let files = [FileDiff::sample("a.py", &added(0..3))];
    let calls = [
        ("git diff --stat a.py", " a.py | 3 +++"),
        ("git diff | head -1", "diff --git a/a.py b/a.py"),
    ];
    assert!(check(&files, &calls).is_empty());
}

#[test]
fn shared_lines_count_only_for_the_file_that_is_named() {
    let files =
        ["util.py", "a/util.py"].map(|path| FileDiff::sample(path, "+the same line in both"));
    let line = "the same line in both";
    assert_eq!(check(&files, &[("cat /snap/a/util.py", line)]), ["a/util.py"]);
    assert_eq!(check(&files, &[("cat ./util.py", line)]), ["util.py"]);
    assert_eq!(check(&files, &[("git diff util.py a/util.py", &patch(&files[0]))]), ["util.py"]);
    assert_eq!(check(&files, &[("rg same", &format!("a/util.py:1:{line}"))]), ["a/util.py"]);
    assert!(check(&files, &[("cat *", line)]).is_empty());
}

#[test]
fn after_a_cut_the_last_header_names_nothing() {
    let files = ["a", "b"].map(|path| FileDiff::sample(path, "+the same line in both"));
    let output = "diff --git a/a b/a\n…900 tokens truncated…\n+the same line in both";
    assert!(check(&files, &[("git diff", output)]).is_empty());
}

#[test]
fn a_source_line_about_cuts_is_no_cut_and_a_name_may_end_in_a_space() {
    let hunk = "+print('[output truncated]')\n+the same line in both";
    let files = [FileDiff::sample("a", hunk), FileDiff::sample("b ", hunk)];
    assert_eq!(check(&files, &[("cat piece", &pieces::cut(&files).concat())]), ["a", "b "]);
}

#[test]
fn the_new_file_does_not_show_what_was_removed() {
    let files = [FileDiff::sample("a", "-check_permission(user)\n+audit(user)")];
    assert!(check(&files, &[("cat a", "audit(user)")]).is_empty());
    let dedented = [FileDiff::sample("a", "-    delete_everything()\n+delete_everything()")];
    assert!(check(&dedented, &[("cat a", "delete_everything()")]).is_empty());
}

#[test]
fn a_change_with_no_lines_to_read_needs_its_header() {
    let mut deleted = FileDiff::sample("gone", "-old content here");
    deleted.change.new = None;
    let files = [deleted, FileDiff::sample("braces", "+}\n+")];
    assert!(check(&files, &[("ls", "gone\nbraces")]).is_empty());
    let headers = "\x1b[1mdiff --git a/gone b/gone\x1b[m\n  7\tdiff --git braces braces";
    assert_eq!(check(&files, &[("git diff", headers)]), ["gone", "braces"]);
}

#[test]
fn a_long_line_counts_only_when_all_of_it_arrived() {
    let line: String = (0..9000).map(|number| format!("{number},")).collect();
    let files = [FileDiff::sample("a", &format!("+{line}"))];
    assert!(check(&files, &[("cat a", &line[..line.len() - 1500])]).is_empty());
    assert_eq!(check(&files, &[("cat a", &line)]), ["a"]);
}

#[test]
fn a_diff_does_not_open_a_file() {
    let files = [FileDiff::sample("a.py", " def context():\n+    return added")];
    let index = ChangedLines::new(&files);
    let mut coverage = Coverage::new(&index, "/snap");
    coverage.observe("git diff -- a.py", &patch(&files[0]));
    coverage.observe("wc -l a.py", "2 a.py");
    assert!(!coverage.is_opened(files[0].path()));
    coverage.observe("/snap/a.py", "1\tdef context():");
    assert!(coverage.is_opened(files[0].path()));
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn whoever_reads_every_piece_has_read_every_file(
        contents in prop::collection::vec(
            prop::collection::vec(
                (0_usize..3, prop::collection::vec(prop::sample::select(b"ab1 .:\t\r\0\x1b[m\xff\xc3\xa9+-\\".as_slice()), 0..12), 0_u32..3),
                1..40,
            ),
            1..5,
        ),
        numbering in prop::sample::select(&["", "\t", ". ", "→"][..]),
    ) {
        let mut files = Vec::new();
        for (number, lines) in contents.iter().enumerate() {
            let mut file = FileDiff::sample(&format!("é dir/{number}"), " context");
            for (marker, text, power) in lines {
                file.patch.extend([&[b"+- "[*marker]], text.repeat(20_usize.pow(*power)).as_slice(), b"\n"].concat());
            }
            files.push(file);
        }
        let number = |piece: &String| -> String {
            let lines = piece.lines().enumerate();
            lines.map(|(at, line)| if numbering.is_empty() { format!("{line}\n") } else { format!("{at}{numbering}{line}\n") }).collect()
        };
        let outputs: Vec<String> = pieces::cut(&files).iter().map(number).collect();
        let calls: Vec<_> = outputs.iter().map(|output| ("cat piece", output.as_str())).collect();
        prop_assert_eq!(check(&files, &calls).len(), files.len());
    }
}
