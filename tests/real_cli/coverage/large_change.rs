//! A 40-file change in which every changed line is made of words that occur nowhere else, so
//! that what reached the model can be counted without any of the product's code.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::harness::World;

pub const LARGE_FILE: &str = "data/table.py";
/// In a later part of the large file.
pub const DEFECT: &str = "ratio = hits / 0";
pub const DEFECT_LINE: usize = 2501;

const LARGE_LINES: usize = 3000;

/// The unique words of one line.
type Line = Vec<String>;

#[derive(Default)]
pub struct LargeChange {
    changed_lines: BTreeMap<String, Vec<Line>>,
    words_made: usize,
}

impl LargeChange {
    /// 30 modified files, 9 new ones and the large one, all staged.
    pub fn stage() -> (World, Self) {
        let world = World::with_empty_repository();
        let mut change = Self::default();
        let path = |number: usize| format!("{}/module{number}.py", ["api", "db", "ui"][number % 3]);
        let shared = "import os\nimport sys\n\n\ndef main():\n";

        for path in (0..30).map(path) {
            world.write_in_repo(&path, shared.to_owned() + &change.lines(&path, 4));
        }
        world.commit_all("Start");
        for path in (0..39).map(path) {
            world.write_in_repo(&path, shared.to_owned() + &change.lines(&path, 12));
        }
        world.write_in_repo(LARGE_FILE, change.large_file());
        world.git(&["add", "--all"]);
        (world, change)
    }

    fn large_file(&mut self) -> Vec<u8> {
        let mut content = self.lines(LARGE_FILE, DEFECT_LINE - 1);
        content += &format!("{DEFECT}\n");
        for words in [400, 4000] {
            content += &format!("row = [{}]\n", self.line(LARGE_FILE, words).join(", "));
        }
        content += &self.lines(LARGE_FILE, LARGE_LINES - DEFECT_LINE);
        let mut content = content.into_bytes();
        for _ in 0..3 {
            let words = self.line(LARGE_FILE, 2);
            content.extend(
                [words[0].as_bytes(), b" = 'caf\xe9 \xff' # ", words[1].as_bytes(), b"\n"].concat(),
            );
        }
        content
    }

    /// Lines with the quotes, backslashes and tabs that JSON has to escape.
    fn lines(&mut self, path: &str, count: usize) -> String {
        let line = |_| {
            let words = self.line(path, 2);
            format!("\tself.{} = lookup(\"naïve\\t\", {})\n", words[0], words[1])
        };
        (0..count).map(line).collect()
    }

    fn line(&mut self, path: &str, words: usize) -> Line {
        let first = self.words_made;
        self.words_made += words;
        let line: Line = (first..self.words_made).map(|number| format!("w{number}w")).collect();
        self.changed_lines.entry(path.to_owned()).or_default().push(line.clone());
        line
    }

    pub fn paths(&self) -> BTreeSet<&str> {
        self.changed_lines.keys().map(String::as_str).collect()
    }

    /// The files with an added or removed line that none of the texts holds whole.
    pub fn incomplete_in(&self, texts: &[String]) -> Vec<&str> {
        let words_in =
            |text| HashSet::<&str>::from_iter(str::split(text, |c: char| !c.is_alphanumeric()));
        let sent = Vec::from_iter(texts.iter().map(|text| words_in(text)));
        let has_arrived =
            |line: &Line| sent.iter().any(|words| line.iter().all(|word| words.contains(&**word)));
        let incomplete =
            self.changed_lines.iter().filter(|(_, lines)| !lines.iter().all(has_arrived));
        incomplete.map(|(path, _)| path.as_str()).collect()
    }
}
