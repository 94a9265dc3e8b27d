//! Tests that commit files with awkward names and lines to a real repository, and check that what
//! is parsed from git's output matches them.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use tempfile::TempDir;

use super::Repo;
use crate::base::path::RepoPath;
use crate::change::shown::patch::{self, PatchLine};
use crate::change::skip::Exclusions;
use crate::change::{FileChange, FileDiff, Oid, Omission, Paths};

/// The text of each file.
type Files = BTreeMap<RepoPath, String>;

const ODD_NAMES: &[&[u8]] =
    &[b"a", b"b", b"a b", b"\"a\"", b"a\n", b"a\tb", b"-a", b":a", b"*", b"\xc3\xa9", b"\xff"];
const ODD_LINES: &str =
    "((a|b|c|-- a|\\+\\+ b|@@ -1 \\+1 @@|diff --git a/a b/a|\\\\|)\r?\n){0,6}a?";

fn paths(names: &'static [&'static [u8]]) -> impl Strategy<Value = RepoPath> {
    prop::collection::vec(prop::sample::select(names), 1..3)
        .prop_map(|names| RepoPath::from_bytes(&names.join(&b'/')))
}

fn trees(names: &'static [&'static [u8]]) -> impl Strategy<Value = Files> {
    prop::collection::btree_map(paths(names), ODD_LINES, 0..5).prop_map(|mut files| {
        let all = Vec::from_iter(files.keys().map(RepoPath::to_path_buf));
        files
            .retain(|path, _| !all.iter().any(|other| other.parent() == Some(&path.to_path_buf())));
        files
    })
}

fn empty_repo() -> (TempDir, Repo) {
    let directory = tempfile::tempdir().unwrap();
    let repo = Repo::create_private(directory.path(), None).unwrap();
    (directory, repo)
}

/// Commits each of `trees` on top of the one before, and returns the commits' ids.
fn commits<const N: usize>(repo: &Repo, trees: [&Files; N]) -> [Oid; N] {
    let mut script = String::new();
    for files in trees {
        script +=
            "commit refs/heads/made\nmark :1\ncommitter a <a@invalid> 0 +0000\ndata 0\ndeleteall\n";
        for (path, text) in files {
            let name = String::from_iter(path.bytes().iter().map(|byte| format!("\\{byte:03o}")));
            script += &format!("M 100644 inline \"{name}\"\ndata {}\n{text}\n", text.len());
        }
        script += "\nget-mark :1\n";
    }
    let import = repo.git(&["-c", "core.ignoreCase=false", "fast-import", "--quiet", "--force"]);
    let ids = import.input(script).text().unwrap();
    Vec::from_iter(ids.lines().filter_map(Oid::parse)).try_into().unwrap()
}

fn differing<'a>(old: &'a Files, new: &'a Files) -> BTreeSet<&'a RepoPath> {
    old.keys().chain(new.keys()).filter(|path| old.get(path) != new.get(path)).collect()
}

fn paths_of(files: &[FileDiff]) -> BTreeSet<&RepoPath> {
    files.iter().flat_map(|file| file.change.paths()).collect()
}

fn line_of(text: &str, number: u32) -> &[u8] {
    text.split('\n').nth(number as usize - 1).unwrap().as_bytes()
}

#[test]
fn each_changed_file_gets_its_own_patch_with_the_right_numbers() {
    let (_directory, repo) = empty_repo();
    proptest!(crate::seeded(24), |(old in trees(ODD_NAMES), new in trees(ODD_NAMES))| {
        let [base, tip] = commits(&repo, [&old, &new]);
        let files = repo.patches(&base, &tip, &Paths::default(), "-U9", &Exclusions::default()).unwrap();
        prop_assert_eq!(paths_of(&files), differing(&old, &new));
        for file in files.iter().filter(|file| file.change.alters_content()) {
            let (before, after) = (old.get(file.change.old_path()), new.get(file.path()));
            for line in patch::lines(&file.patch) {
                let PatchLine::Content { marker, content, old, new } = line else { continue };
                prop_assert!(marker == b'+' || content == line_of(before.unwrap(), old));
                prop_assert!(marker == b'-' || content == line_of(after.unwrap(), new));
            }
        }
    });
}

#[test]
fn files_come_back_as_they_were_committed() {
    let (_directory, repo) = empty_repo();
    proptest!(crate::seeded(16), |(files in trees(ODD_NAMES), most_bytes in 0..40_usize)| {
        let [tip] = commits(&repo, [&files]);
        let listed = BTreeMap::from_iter(repo.files(&tip, &[]).unwrap());
        prop_assert!(listed.keys().eq(files.keys()));
        let ids = Vec::from_iter(listed.values().map(|version| version.id.clone()));
        for (text, blob) in files.values().zip(repo.blobs_up_to(most_bytes, &ids).unwrap()) {
            prop_assert_eq!(blob, (text.len() <= most_bytes).then(|| text.clone().into_bytes()));
        }
    });
}

#[test]
fn a_reflog_entry_is_read_whatever_its_message() {
    let (_directory, repo) = empty_repo();
    let [commit] = commits(&repo, [&Files::new()]);
    let log = repo.git_dir.join("logs/refs/heads/made");
    proptest!(crate::seeded(16), |(words in r"([aé }\r]|@\{1\}|commit|reset:){0,6}")| {
        fs_err::write(&log, format!("{commit} {commit} a <a@invalid> 9 +0000\tcommit: {words}\n")).unwrap();
        let entries = repo.reflog("refs/heads/made").unwrap();
        prop_assert_eq!(Vec::from_iter(entries.iter().map(|entry| &entry.commit)), [&commit]);
    });
}

#[test]
fn an_exclusion_takes_no_other_file_out_of_the_change() {
    const NAMES: &[&[u8]] = &[b"a", b"b"];
    let (_directory, repo) = empty_repo();
    let patterns = prop::collection::vec(r"!?/?[ab*](/[ab*])?", 1..4);
    proptest!(crate::seeded(24), |(old in trees(NAMES), new in trees(NAMES), patterns in patterns)| {
        let [base, tip] = commits(&repo, [&old, &new]);
        let exclusions = Exclusions::new(&patterns).unwrap();
        let files = repo.patches(&base, &tip, &Paths::default(), "-U3", &exclusions).unwrap();
        prop_assert_eq!(paths_of(&files), differing(&old, &new));
        for file in files {
            prop_assert_eq!(file.patch.is_empty(), exclusions.excludes(&file.change));
        }
    });
}

#[test]
fn a_file_stays_in_the_change_where_its_directory_replaces_an_excluded_file() {
    let (_directory, repo) = empty_repo();
    let old = Files::from([("docs".into(), "words\n".to_owned())]);
    let new = Files::from([("docs/conf.py".into(), "code\n".to_owned())]);
    let [base, tip] = commits(&repo, [&old, &new]);
    let exclusions = Exclusions::new(&["docs", "!*.py"].map(str::to_owned)).unwrap();
    let files = repo.patches(&base, &tip, &Paths::default(), "-U3", &exclusions).unwrap();
    let read = Vec::from_iter(files.iter().map(|file| (file.path().as_str(), file.skipped)));
    assert_eq!(read, [("docs", Some(Omission::Excluded)), ("docs/conf.py", None)]);
}

#[test]
fn a_plain_patch_is_masked_by_its_whole_files_and_is_otherwise_as_git_made_it() {
    let (_directory, repo) = empty_repo();
    let files = |number: usize| {
        let env = format!("PASSWORD=Zq7Xw2Lm9Kp4\n{}TOKEN=Zq7Xw2Lm9Kp{number}\n", "#\n".repeat(9));
        Files::from([(".env".into(), env), ("a.py".into(), format!("a = {number}"))])
    };
    let [base, tip] = commits(&repo, [&files(1), &files(2)]);
    let files = repo.diff(&base, &tip, &Exclusions::default()).unwrap();
    let patches = repo.masked_patches(&files).unwrap();
    let env = String::from_utf8_lossy(&patches[0]);
    assert!(env.ends_with(" @@\n #\n #\n #\n-TOKEN=[hidden]\n+TOKEN=[hidden]\n"), "{env}");
    assert_eq!(patches[1], files[1].patch);
}

#[test]
fn an_attribute_holds_below_its_own_file_and_nowhere_else() {
    let (_directory, repo) = empty_repo();
    let directories = || prop::sample::select(ODD_NAMES);
    proptest!(crate::seeded(16), |(marked in directories(), other in directories(), state in "[-!]?")| {
        let below = |directory: &[u8], name: &str| {
            RepoPath::from_bytes(&[directory, b"/", name.as_bytes()].concat())
        };
        let rule = format!("*.js {state}linguist-generated\n");
        let [base] = commits(&repo, [&Files::from([(below(marked, ".gitattributes"), rule)])]);
        let changes = [below(marked, "a.js"), below(marked, "a.py"), below(other, "a.js")]
            .map(|path| FileChange { path, ..FileDiff::sample("a", "").change });
        let found = repo.attributes(&base, changes.iter()).unwrap();
        let generated = Vec::from_iter(found.iter().map(|attributes| attributes.generated));
        prop_assert_eq!(generated, [state.is_empty(), false, state.is_empty() && other == marked]);
    });
}
