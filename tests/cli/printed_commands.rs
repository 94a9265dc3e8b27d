//! Each command that we print is run here as it is printed, by a real shell.

use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::support::{Ran, World, lines};

/// Names that a shell, git or our own parser would take for something else.
const ODD_NAMES: [&str; 7] =
    ["-x.py", "[a].py", ":a.py", "it's  $(touch ran).py", "a\tb.py", "a\nb.py", "back\\slash.py"];

pub fn next(ran: &Ran) -> &str {
    ran.stdout.rsplit_once("Next: ").unwrap().1.trim_end()
}

#[test]
fn the_git_add_hint_stages_just_its_files_from_any_directory() {
    for directory in [".", "web", "docs/deep"] {
        let world = World::new();
        world.commit(&[("web/a.py", "other\n"), ("docs/deep/notes.md", "notes\n")]);
        let paths = ODD_NAMES.map(|name| format!("web/{name}"));
        paths.iter().for_each(|path| world.write(path, "wrong\n"));
        world.sh("git add -A");
        let places = paths.each_ref().map(|path| format!("{path}:1"));
        world.find(&places.each_ref().map(|place| (place.as_str(), "It is wrong.")), &[]);
        world.review("", 3);
        paths.iter().for_each(|path| world.write(path, "right\n"));
        world.write("web/a.py", "an edit that `[a].py` would match as a pattern\n");

        let status = world.try_sh(&format!("cd {directory}; rubber-duck status")).exits(3).stdout;
        let hint = status.lines().find_map(|line| line.split_once("if they are the fix: "));
        world.sh(&format!("cd {directory}; {}", hint.unwrap().1));
        assert_eq!(world.sh("git diff --name-only; git ls-files --others"), "web/a.py");
    }
}

#[test]
fn a_review_of_paths_is_repeated_from_another_directory() {
    let world = World::new();
    world.commit(&[("docs/notes.md", "notes\n")]);
    for (typed_in, spec) in [("my web", "-- '-*.py'"), (".", "'my web/-*.py'")] {
        for directory in [".", "docs", "my web"] {
            let stage = |note: &str| {
                world.stage(&[("my web/-a.py", &format!("{typed_in} {directory} # {note}\n"))]);
            };
            world.stage(&[("-other.py", "x\n"), ("docs/-other.py", "x\n")]);
            stage("BUG: wrong");
            world.try_sh(&format!("cd '{typed_in}'; rubber-duck review {spec}")).exits(3);
            let status = world.try_sh(&format!("cd '{directory}'; rubber-duck status")).exits(3);
            stage("right");
            world.sh(&format!("cd '{directory}'; {}", next(&status)));
            let report = world.duck("status --format json").exits(0).json("review");
            assert_eq!(report["coverage"]["read"], json!(["my web/-a.py"]));
        }
    }
}

#[test]
fn the_waiver_of_a_file_that_is_too_large_names_just_that_file() {
    let names = ODD_NAMES.map(str::as_bytes).into_iter();
    // macOS has no file names that are not UTF-8.
    for name in names.chain(cfg!(target_os = "linux").then_some(&b"caf\xe9.py"[..])) {
        let world = World::new();
        world.configure("section_kb = 4");
        let name = std::ffi::OsStr::from_bytes(name);
        world.write(name, lines("huge", 1_000));
        // From `web`, the bare name would mean this file.
        world.write(std::path::Path::new("web").join(name), "small\n");
        world.write("a.py", "small\n");
        world.sh("git add -A");
        let review = world.try_sh("cd web; rubber-duck review").exits(3);
        world.sh(&format!("cd web; {}", next(&review)));
        assert_eq!(world.gate("", 0)["waived"].as_array().unwrap().len(), 1, "{name:?}");
        assert_eq!(world.duck("log --deferred").stdout.matches("why it needs").count(), 1);
    }
}

#[test]
fn a_base_is_quoted_wherever_it_is_printed() {
    let world = World::with_origin();
    let base = "'fix(api);touch${IFS}ran'";
    world.sh(&format!(
        "git branch {base}; git commit -q --allow-empty -m ahead; git push -q origin HEAD:refs/heads/{base}"
    ));
    world.commit(&[("new.py", "new\n")]);
    world.sh("ssh-keygen -q -t ed25519 -N '' -f ~/'my key'");

    let waived = world.duck(&format!("resolve new.py --waive why --base {base}")).exits(0);
    world.sh(next(&waived));
    world.commit(&[("more.py", "more\n")]);
    let pushed = world.try_sh(&format!("rubber-duck receipt push --base {base} --key ~/'my key'"));
    world.try_sh(next(&pushed.exits(3))).exits(0).prints("Pushed receipt");
    let status = world.duck("status").exits(0);
    world.sh(next(&status));
    let flag = status.stdout.lines().find_map(|line| line.split_once("as yours; use "));
    world.sh(&format!("rubber-duck gate {}", flag.unwrap().1));
    assert_eq!(world.sh("git status --porcelain"), "");
}
