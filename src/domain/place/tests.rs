use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::domain::roots::Roots;

fn parse_among(text: &str, files: &KnownFiles) -> Place {
    Place::parse(&Roots::new([Path::new("/snap")]).strip(text), files)
}

fn parse(text: &str) -> Place {
    parse_among(text, &known_files())
}

fn known_files() -> KnownFiles {
    let changed = [
        "src/a.rs",
        "my dir/b: c.txt",
        "Makefile",
        "a/real.py",
        "app/pkg/stats.py",
        "web/mod.rs",
        "docs site/intro.md",
        "src/my_file.py",
        "src/__init__.py",
        "docs/設計（案）.md",
        "café.py",
        "50%25.txt",
        "one/twin.py",
        "two/twin.py",
        "app/util.py",
    ];
    let unchanged = ["lib/stats.py", "mod.rs", "lib/deep/only.py", "scripts/test", "util.py"];
    KnownFiles {
        changed: changed.map(RepoPath::from).into(),
        unchanged: unchanged.map(RepoPath::from).into(),
    }
}

#[track_caller]
fn assert_places(path: &str, lines: Option<LineRange>, texts: &[&str]) {
    for text in texts {
        assert_eq!(parse(text), Place { path: Some(path.into()), lines }, "{text}");
    }
}

#[test]
fn links_and_urls() {
    assert_places(
        "src/a.rs",
        Some((12, 12)),
        &[
            "[mean](src/a.rs:12)",
            "[mean](/snap/src/a.rs#L12)",
            "[a.rs](</snap/src/a.rs:12>)",
            "[src/a.rs:12](src/a.rs)",
            "[a.rs:12](/snap/src/a.rs)",
            "[a.rs](src/a.rs):12",
            "[line 12](./src/a.rs)",
            "[a.rs (line 12)](src/a.rs \"title\")",
            "<src/a.rs:12>",
            "file:///snap/src/a.rs:12",
            "file://localhost/snap/src/a.rs#L12",
            "file://src/a.rs:12",
            "vscode://file/snap/src/a.rs:12:3",
            "【F:src/a.rs†L12】",
            "**src/a.rs**:12",
            "src%2Fa.rs%3A12",
        ],
    );
    assert_places(
        "docs site/intro.md",
        Some((2, 2)),
        &[
            "[intro](<docs site/intro.md:2>)",
            "docs%20site/intro.md:2",
            r"docs\ site/intro.md:2",
            "[intro.md](file:///snap/docs%20site/intro.md#L2)",
        ],
    );
    assert_places(
        "web/mod.rs",
        Some((3, 3)),
        &["[mod.rs](web/mod.rs#L3)", "[mod.rs:3](web/mod.rs)"],
    );
    assert_places("one/twin.py", Some((3, 3)), &["[twin.py:3](one/twin.py)"]);
}

#[test]
fn escapes_and_backslashes() {
    assert_places(
        "src/a.rs",
        Some((4, 4)),
        &[r"src\a.rs:4", r".\src\a.rs(4)", r"src\\a.rs:4", r"\snap\src\a.rs:4"],
    );
    assert_places("src/my_file.py", Some((4, 4)), &[r"src/my\_file.py:4"]);
    assert_places(
        "src/__init__.py",
        Some((4, 4)),
        &[r"src\__init__.py:4", r"src/\_\_init\_\_.py:4"],
    );
    assert_places("café.py", Some((4, 4)), &[r#""caf\303\251.py":4"#, "caf%C3%A9.py:4"]);
    assert_places("50%25.txt", Some((4, 4)), &["50%25.txt:4", "50%2525.txt:4"]);
}

#[test]
fn the_tail_of_a_path_counts_if_it_fits_one_file() {
    assert_places(
        "app/pkg/stats.py",
        Some((2, 2)),
        &["pkg/stats.py:2", "stats.py:2", ".../pkg/stats.py:2", "…/stats.py:2"],
    );
    assert_places("lib/stats.py", Some((2, 2)), &["lib/stats.py:2"]);
    assert_places("lib/deep/only.py", Some((2, 2)), &["deep/only.py:2", "only.py:2"]);
    // A whole path beats the tail of another.
    assert_places("util.py", Some((2, 2)), &["util.py:2"]);
    for unknown in ["twin.py", "vendor/stats.py", "mystats.py", "stats.pyc", "stats.py.bak"] {
        assert_places(
            unknown,
            Some((2, 2)),
            &[&format!("{unknown}:2"), &format!("[f]({unknown}:2)")],
        );
    }
    assert_eq!(parse("no test covers it"), Place::default());
}

#[test]
fn a_whole_path_counts_after_other_directories() {
    assert_places(
        "src/a.rs",
        Some((12, 12)),
        &[
            "repo/src/a.rs:12",
            "/workspace/src/a.rs:12",
            r"C:\work\src\a.rs:12",
            "../repo/src/a.rs:12",
            "https://github.com/acme/shop/blob/main/src/a.rs#L12",
            "_src/a.rs:12_",
            "__a.rs__:12",
            "src/a.rs — 12",
            "src/a.rs, 2nd function, line 12",
            "src/a.rs (3 places): line 12",
            "src/a.rs の mean 関数（12行）",
        ],
    );
    assert_places("util.py", Some((2, 2)), &["/workspace/util.py:2"]);
    assert_places("vendor/util.py", Some((2, 2)), &["vendor/util.py:2"]);
    assert_places("docs/設計（案）.md", Some((3, 3)), &["ファイル設計（案）.mdの3行目"]);
}

#[test]
fn a_changed_file_comes_before_one_that_is_only_named_first() {
    assert_places(
        "src/a.rs",
        Some((2, 2)),
        &["lib/stats.py:1 calls src/a.rs:2", "only.py -> a.rs:2"],
    );
    assert_places("src/a.rs", None, &["lib/stats.py line 1 calls src/a.rs"]);
}

#[test]
fn files_are_certain_only_if_nothing_in_the_place_could_mean_another() {
    let files = known_files();
    let certain = |text| {
        let found = Place::certain_files(text, &files)?;
        Some(found.iter().map(|path| path.as_str()).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(certain("[f](./src/a.rs#L2) in mean().").unwrap(), "src/a.rs");
    assert_eq!(certain("a.rs:2 and only.py:1").unwrap(), "src/a.rs lib/deep/only.py");
    for doubtful in [
        "the total",
        "no test",
        "stats.py:2",
        "twin.py:2 (called from src/a.rs)",
        "nowhere.py:2, src/a.rs:1",
        "repo/src/a.rs:2",
    ] {
        assert_eq!(certain(doubtful), None, "{doubtful}");
    }
}

#[test]
fn full_width_and_japanese() {
    assert_places(
        "src/a.rs",
        Some((12, 12)),
        &[
            "src/a.rs：12",
            "src/a.rs：１２",
            "ｓｒｃ／ａ．ｒｓ：１２",
            "src/a.rs（12行目）",
            "src/a.rsの12行目",
            "src/a.rs　12行",
            "「src/a.rs」の第12行",
            "src/a.rs、行12",
            "src/a.rs 行番号: 12",
            "ファイルsrc/a.rsのmean関数（12行目）",
            "12行目（src/a.rs）",
            "src/a.rs内の12行目付近",
        ],
    );
    assert_places(
        "src/a.rs",
        Some((12, 15)),
        &["a.rsの12〜15行目", "a.rs：１２～１５", "a.rsの12行目から15行目"],
    );
    assert_places(
        "docs/設計（案）.md",
        Some((3, 3)),
        &["docs/設計（案）.md：3", "この設計（案）.mdの3行目"],
    );
    assert_places("src/a.rs", None, &["src/a.rsを実行3回"]);
}

#[test]
fn lines_in_words_belong_to_their_own_file() {
    assert_places(
        "src/a.rs",
        Some((7, 7)),
        &[
            "line 7 of src/a.rs",
            "src/a.rs at line 7",
            "src/a.rs L7",
            "src/a.rs (mean, Line 7)",
            "File \"src/a.rs\", line 7, in mean",
            "src/a.rs::mean():7",
            "test setup in src/a.rs:7",
        ],
    );
    assert_places(
        "src/a.rs",
        None,
        &["src/a.rs, called from web/mod.rs line 9", "src/a.rs, in file 3"],
    );
}

#[test]
fn the_ways_that_models_name_a_place() {
    for (text, path, lines) in [
        ("src/a.rs:12", "src/a.rs", Some((12, 12))),
        ("`./src/a.rs:12-15` in mean()", "src/a.rs", Some((12, 15))),
        ("/snap/src/a.rs#L3-L4", "src/a.rs", Some((3, 4))),
        ("b/src/a.rs, line 7", "src/a.rs", Some((7, 7))),
        ("mean() in src/a.rs:2:9", "src/a.rs", Some((2, 2))),
        ("my dir/b: c.txt:4", "my dir/b: c.txt", Some((4, 4))),
        ("a/real.py:0", "a/real.py", None),
        ("Makefile:99999999999", "Makefile", None),
        ("nowhere.py:3", "nowhere.py", Some((3, 3))),
    ] {
        assert_eq!(parse(text), Place { path: Some(path.into()), lines }, "{text}");
    }
    assert_eq!(parse("the whole change."), Place::default());
}

#[test]
fn a_place_is_in_the_diff_in_the_tree_or_nowhere() {
    let diff = [(1, 9)];
    let ground = |text, diff, count| parse(text).ground(diff, || count);
    assert_eq!(ground("src/a.rs:9", Some(&diff[..]), Some(50)), Grounding::InDiff);
    assert_eq!(ground("src/a.rs:10", Some(&diff[..]), Some(50)), Grounding::InTree);
    assert_eq!(ground("src/a.rs:51", Some(&diff[..]), Some(50)), Grounding::NotFound);
    assert_eq!(ground("Makefile", None, Some(1)), Grounding::InTree);
    assert_eq!(ground("nowhere.py", None, None), Grounding::NotFound);
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn a_known_file_is_found_whatever_its_name_and_however_it_is_cited(
        name in r#"[a-cé](/[ab]|[a-c .:#,;()`'*\[\]"é0-9-]){0,10}[a-c]"#,
        start in prop::sample::select(vec!["", "./", "/snap/", "b/", "`", "`./"]),
        (first, more) in (1..u32::MAX / 2, 0..99_u32),
        form in prop::sample::select(vec![":F-T", "#LF-LT", ", lines F–T", " (lines F-T)"]),
        tail in "( \\PC{0,12})?",
    ) {
        let lines = form.replace('F', &first.to_string()).replace('T', &(first + more).to_string());
        let known = RepoPath::from(name.as_str());
        let files = KnownFiles { changed: vec![known.clone()], unchanged: Vec::new() };
        let place = parse_among(&format!("{start}{name}{lines}{tail}"), &files);
        prop_assert_eq!(place, Place { path: Some(known), lines: Some((first, first + more)) });
    }

    #[test]
    fn any_text_gives_an_ordered_range_or_none(text in r#"(src/a\.rs|/snap|line|L|行目|の|%2|%C3|\]\(|：|4294967295|\\[0-7]{1,3}|[-–:#,(`"\\ ./é0-9]|\PC){0,24}"#) {
        let place = parse(&text);
        prop_assert!(Place::certain_files(&text, &known_files()).is_none() || place.path.is_some());
        prop_assert!(place.lines.is_none_or(|(first, last)| 0 < first && first <= last && place.path.is_some()));
    }
}
