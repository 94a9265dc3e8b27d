//! A 40-file change in which every changed line is made of words that occur nowhere else, so
//! that what reached the model can be counted without any of the product's code.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::harness::{Release, World};
use crate::model::Request;

pub const LARGE_FILE: &str = "data/table.py";
/// In the middle of the large file, where a CLI cuts first.
pub const DEFECT: &str = "ratio = hits / 0";
pub const DEFECT_LINE: usize = 1501;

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
    pub fn stage(release: Release) -> (World, Self) {
        let world = World::with_empty_repository(release);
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
        // More than the 20 lines that may be missed.
        for _ in 0..30 {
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

    /// For each file, the most changed lines that any one session had been sent by its end.
    pub fn arrivals(&self, requests: &[Request]) -> BTreeMap<&str, Arrival> {
        let last_by_prompt: HashMap<&str, &Request> =
            requests.iter().map(|request| (request.prompt.as_str(), request)).collect();
        let sessions: Vec<HashSet<String>> =
            last_by_prompt.values().map(|request| words_in(&request.outputs)).collect();
        let arrival = |lines: &[Line]| {
            let arrived_in = |words: &HashSet<String>| {
                lines.iter().filter(|line| line.iter().all(|word| words.contains(word))).count()
            };
            Arrival { arrived: sessions.iter().map(arrived_in).max().unwrap_or(0), of: lines.len() }
        };
        self.changed_lines.iter().map(|(path, lines)| (path.as_str(), arrival(lines))).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    arrived: usize,
    of: usize,
}

impl Arrival {
    pub fn is_whole(self) -> bool {
        self.arrived == self.of
    }

    /// The documented bar: 90% of the lines, and all but 20.
    pub fn is_enough(self) -> bool {
        self.arrived * 10 >= self.of * 9 && self.of - self.arrived <= 20
    }
}

/// Joins wrapped lines as the prompt explains, across pieces and past a viewer's line numbers.
fn words_in(outputs: &[String]) -> HashSet<String> {
    let (mut added, mut other) = (String::new(), String::new());
    for line in outputs.iter().flat_map(|output| output.lines()) {
        let line = line.trim_start_matches(|c: char| c.is_ascii_digit() || ". \t".contains(c));
        match line.strip_prefix("\\ ") {
            Some(rest) => added.push_str(rest),
            None if line.starts_with('+') => added.push_str(line),
            None => other.extend(["\n", line]),
        }
    }
    (added + &other).split(|c: char| !c.is_alphanumeric()).map(str::to_owned).collect()
}
