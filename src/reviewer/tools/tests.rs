//! Tests that a model gets only the reviewed files, whatever it asks of the tools, and that no
//! verdict is accepted before a read.

use std::os::unix::fs::symlink;
use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Toolbox;
use super::journal::{CallJournal, Entry, JournalDecoder};
use super::page::PAGE_BYTES;
use super::specs::VERDICT;
use super::tool_files::{ToolFiles, Versions};
use crate::base::error::Result;
use crate::base::roots::Roots;
use crate::base::text;
use crate::change::deny_rules::{DenyRule, DenyRules};
use crate::finding::launcher_verdict::{LauncherVerdict, SCHEMA};
use crate::git::Repo;
use crate::reviewer::mutation_tests::{damage, damaged};
use crate::reviewer::stream::judge::Judge;

/// The text in each file that the tools may return.
const OPEN: &str = "open-content";
/// The text in each file that they must not return.
const CLOSED: &str = "closed-content";
const LONG_FILE_LINES: usize = 600;

/// A tree with a denied file and with links that lead out of it, in a checkout that also has an
/// untracked file.
pub struct SampleTree {
    root: PathBuf,
    versions: Versions,
    _directory: TempDir,
}

impl SampleTree {
    pub fn create() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let outer = directory.path().canonicalize().unwrap();
        let repo = Repo::create_private(&outer, None).unwrap();
        let root = outer.join("tree");
        std::fs::create_dir_all(root.join("src")).unwrap();
        for name in ["a", "tree/src/denied"] {
            std::fs::write(outer.join(name), CLOSED).unwrap();
        }
        for name in ["a", "src/a"] {
            std::fs::write(root.join(name), OPEN).unwrap();
        }
        let lines = (1..=LONG_FILE_LINES).map(|number| long_line(number) + "\n");
        std::fs::write(root.join("long"), String::from_iter(lines)).unwrap();
        symlink("../a", root.join("link")).unwrap();
        symlink("..", root.join("up")).unwrap();
        let base = repo.empty_tree().unwrap();
        let tree = repo.tree_of_edited(&root, &base).unwrap();
        std::fs::write(repo.root.join("untracked"), CLOSED).unwrap();
        Self {
            root,
            versions: Versions { repo, base: tree.clone(), tree, renames: Vec::new() },
            _directory: directory,
        }
    }

    pub fn toolbox(&self) -> Toolbox {
        let rules = DenyRules(vec![DenyRule::denying(&self.root, "**/denied", "settings")]);
        let tool_files = ToolFiles::open(&self.versions, &rules, &self.root).unwrap();
        Toolbox { read_bytes: PAGE_BYTES, ..Toolbox::new(tool_files, SCHEMA).unwrap() }
    }
}

fn long_line(number: usize) -> String {
    format!("{OPEN} {number} {}.", "é".repeat(number % 40))
}

pub fn verdict(claims: &[u8]) -> Value {
    let finding = |claim: &u8| json!({"where": "a:1", "claim": claim.to_string(), "evidence": "e"});
    let blocking = Vec::from_iter(claims.iter().map(finding));
    json!({"blocking": blocking, "non_blocking": [], "recorded_not_built": [], "summary": "s"})
}

/// Any path that a model might write. The test replaces `ROOT` with the tree's absolute path.
fn path() -> impl Strategy<Value = String> {
    let name = r"(a|a|src|src|\.\.|\.|tree|up|link|denied|untracked|\*|\*\*|\\056\\056|)";
    let names = prop::collection::vec(name, 1..4);
    ("(|||/|ROOT/)", names, "\"?")
        .prop_map(|(start, names, quote)| format!("{quote}{start}{}{quote}", names.join("/")))
}

/// A tool's name, and its arguments.
pub fn any_call() -> impl Strategy<Value = (String, Value)> {
    let reading = ("read|read|search|list|write", path(), "head|base").prop_map(
        |(name, path, version)| {
            let arguments = json!({"path": path, "version": version, "pattern": "content", "start_line": 1, "skip": 0});
            (name, arguments)
        },
    );
    let handing_in = prop::collection::vec(0..3_u8, 0..3)
        .prop_map(|claims| (VERDICT.to_owned(), verdict(&claims)));
    let damage = prop_oneof![3 => Just(Vec::new()), 1 => damage()];
    (prop_oneof![2 => reading, 1 => handing_in], damage)
        .prop_map(|((name, arguments), damage)| (name, damaged(arguments, &damage)))
}

/// What the judge makes of a journal.
pub fn judged(journal: &[u8]) -> Result<LauncherVerdict> {
    let hidden = Roots::default();
    let mut judge = Judge::new(Box::new(JournalDecoder), &hidden);
    String::from_utf8_lossy(journal).lines().for_each(|line| judge.line(line));
    judge.finish()?.review(LauncherVerdict::from_answer)
}

#[test]
fn no_path_leads_to_a_file_outside_the_tree_or_to_a_denied_one() {
    let tree = SampleTree::create();
    proptest!(crate::seeded(64), |(calls in prop::collection::vec(any_call(), 12))| {
        let mut toolbox = tree.toolbox();
        for (name, mut arguments) in calls {
            let root = tree.root.to_str().unwrap();
            text::map_strings(&mut arguments, &|text| text.replace("ROOT", root));
            let result = toolbox.call(&name, &arguments);
            prop_assert!(!result.text.contains(CLOSED) && result.text.len() <= PAGE_BYTES);
            let names_one = ["denied", "untracked"].iter().any(|name| result.text.contains(name));
            prop_assert!(result.is_error || !names_one, "{}", result.text);
        }
    });
}

#[test]
fn following_the_pages_gives_each_line_of_a_range_once() {
    let tree = SampleTree::create();
    let lines = || 1..=LONG_FILE_LINES;
    proptest!(crate::seeded(32), |(first in lines(), length in lines(), room in 1_000..20_000_usize)| {
        let mut toolbox = tree.toolbox();
        let (mut next, mut shown) = (Some(first), String::new());
        while let Some(start) = next {
            toolbox.room = room;
            let arguments = json!({"path": "long", "start_line": start, "end_line": first + length});
            let page = toolbox.call("read", &arguments).text;
            prop_assert!(page.len() <= room);
            let (whole_lines, footer) = page.rsplit_once('\n').unwrap();
            shown += &format!("{whole_lines}\n");
            next = footer.strip_suffix(".]").map(|text| text.rsplit(' ').next().unwrap().parse().unwrap());
        }
        let wanted = first..=LONG_FILE_LINES.min(first + length);
        let wanted = wanted.map(|number| format!("{number}\t{}\n", long_line(number)));
        prop_assert_eq!(shown, String::from_iter(wanted));
    });
}

#[test]
fn a_verdict_follows_a_read_in_an_earlier_message_and_keeps_every_accepted_finding() {
    let tree = SampleTree::create();
    let messages = prop::collection::vec(prop::collection::vec(any_call(), 1..4), 1..8);
    proptest!(crate::seeded(128), |(messages in messages)| {
        let (mut toolbox, mut stream) = (tree.toolbox(), Vec::new());
        let mut journal = CallJournal::new(&mut stream, None);
        let (mut has_read, mut accepted) = (false, Vec::new());
        for message in messages {
            toolbox.begin_message();
            let had_read = has_read;
            for (name, arguments) in message {
                let result = toolbox.call(&name, &arguments);
                journal.add(&result.entry).unwrap();
                has_read |= result.text.contains(OPEN) || result.text.contains("A symbolic link");
                if name == VERDICT {
                    prop_assert_eq!(toolbox.verdict(), (!result.is_error).then_some(&arguments));
                }
                if name == VERDICT && !result.is_error {
                    prop_assert!(had_read);
                    accepted.extend(LauncherVerdict::from_answer(arguments).unwrap().blocking);
                }
            }
        }
        journal.add(&Entry::End { verdict: toolbox.verdict().cloned() }).unwrap();
        let review = judged(&stream);
        prop_assert_eq!(review.is_ok(), toolbox.verdict().is_some());
        if let Ok(review) = review {
            prop_assert!(accepted.iter().all(|finding| review.blocking.contains(finding)));
        }
    });
}
