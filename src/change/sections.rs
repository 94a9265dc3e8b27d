//! Splits a change that is too large for one call.
//!
//! `split` groups the files into sections. It keeps a source file with its tests, and the files of
//! a directory together, so that a reviewer sees related code in one call. `parts` cuts up the diff
//! of a single file that is too large by itself.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::base::path::RepoPath;
use crate::base::text;

/// The most calls over which one file's diff may be split.
pub const MOST_PARTS: usize = 5;
/// A smaller diff is never split, since it cannot be what filled a model's context window.
pub const LEAST_PART_BYTES: usize = 4_000;

/// File names that say nothing without their directory: `db/mod.rs` is the module `db`.
const GENERIC_STEMS: &[&str] = &["mod", "lib", "main", "index", "__init__", "tests", "test"];
const TEST_DIRECTORIES: &[&str] = &["test", "tests", "spec", "specs", "__tests__"];

/// The longest name of a section. With `.md` appended, it must still be a valid file name.
const LONGEST_NAME: usize = 200;

/// What `split` needs to know about a changed file.
pub struct FileToSplit<'a> {
    pub path: &'a RepoPath,
    /// The bytes of diff that it adds to a call. It is 0 if the file needs no review.
    pub weight: usize,
    /// The section that the user or an earlier round chose. The file stays there as long as that
    /// section fits into a call.
    pub section: Option<&'a str>,
}

/// A source file with its tests, which stay together. A test with no such file is a unit by itself.
struct Unit<'a> {
    /// The source file, by whose path the unit is sorted.
    lead: &'a RepoPath,
    /// Indices into the list of members.
    files: Vec<usize>,
    weight: usize,
}

/// Groups the files into sections that weigh at most `limit`. Returns each section's name with the
/// indices of its files. A file that is over the limit by itself gets a section of its own.
pub fn split(files: &[FileToSplit<'_>], limit: usize) -> BTreeMap<String, Vec<usize>> {
    let (large, ordinary): (Vec<usize>, Vec<usize>) =
        (0..files.len()).partition(|file| files[*file].weight > limit);
    // A file with no section yet joins that of its unit, so a new test follows its source file.
    let mut assigned: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut unassigned = Vec::new();
    for unit in units(files, &ordinary, usize::MAX) {
        let partner = unit.files.iter().find_map(|file| files[*file].section);
        for file in unit.files {
            match files[file].section.or(partner) {
                Some(name) => assigned.entry(name).or_default().push(file),
                None => unassigned.push(file),
            }
        }
    }

    // A chosen section keeps its name for as many files as fit. All other groups go into `unnamed`
    // with the name that they want, which gets a number if it is taken.
    let mut sections = BTreeMap::new();
    let mut unnamed = Vec::new();
    for (name, members) in assigned {
        let mut groups = pack(units(files, &members, limit), limit).into_iter().map(files_of);
        sections.insert(name.to_owned(), groups.next().unwrap_or_default());
        unnamed.extend(groups.map(|group| (name.to_owned(), group)));
    }
    for file in large {
        let own_name = || to_section_name(files[file].path.file_name());
        unnamed.push((files[file].section.map_or_else(own_name, str::to_owned), vec![file]));
    }
    for group in pack(units(files, &unassigned, limit), limit) {
        unnamed.push((group_name(&group), files_of(group)));
    }
    for (wanted, members) in unnamed {
        let mut name = wanted.clone();
        let mut number = 1;
        while sections.contains_key(&name) {
            number += 1;
            name = format!("{wanted}-{number}");
        }
        sections.insert(name, members);
    }
    sections
}

fn files_of(group: Vec<Unit<'_>>) -> Vec<usize> {
    let mut files: Vec<usize> = group.into_iter().flat_map(|unit| unit.files).collect();
    files.sort_unstable();
    files
}

fn directories(path: &RepoPath) -> impl DoubleEndedIterator<Item = &str> {
    path.directory().split('/').filter(|part| !part.is_empty())
}

/// The name of the module that a file defines or tests, and whether the file is a test.
/// `tests/test_user.py` gives `("user", true)`.
fn module_of(path: &RepoPath) -> (&str, bool) {
    let name = path.file_name();
    let stem = name.split('.').find(|part| !part.is_empty()).unwrap_or(name);
    let tested = stem.strip_prefix("test_").or_else(|| {
        ["_test", "_tests", "_spec", "Tests", "Test"].iter().find_map(|end| stem.strip_suffix(end))
    });
    let is_test = tested.is_some()
        || name.contains(".test.")
        || name.contains(".spec.")
        || directories(path).chain([stem]).any(|part| TEST_DIRECTORIES.contains(&part));
    let stem = tested.unwrap_or(stem);
    match directories(path).next_back() {
        Some(directory) if GENERIC_STEMS.contains(&stem) => (directory, is_test),
        _ => (stem, is_test),
    }
}

/// Groups the `chosen` files into units, sorted by directory. A test joins the closest source file
/// of its module, unless the unit would then weigh more than `limit`.
fn units<'a>(files: &[FileToSplit<'a>], chosen: &[usize], limit: usize) -> Vec<Unit<'a>> {
    let unit = |number: usize| Unit {
        lead: files[number].path,
        files: vec![number],
        weight: files[number].weight,
    };
    let (tests, sources): (Vec<usize>, Vec<usize>) =
        chosen.iter().partition(|file| module_of(files[**file].path).1);
    let mut units: Vec<Unit<'_>> = sources.into_iter().map(unit).collect();
    // A test may be named after a source file, or after that file's directory.
    let mut by_module: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, unit) in units.iter().enumerate() {
        by_module.entry(module_of(unit.lead).0).or_default().push(position);
        by_module
            .entry(directories(unit.lead).next_back().unwrap_or("/"))
            .or_default()
            .push(position);
    }
    for test in tests {
        let path = files[test].path;
        let stem = module_of(path).0;
        let closeness = |position: &&usize| {
            let lead = units[**position].lead;
            (
                module_of(lead).0 == stem,
                directories(lead)
                    .filter(|part| directories(path).any(|other| other == *part))
                    .count(),
            )
        };
        match by_module.get(stem).and_then(|candidates| candidates.iter().max_by_key(closeness)) {
            Some(&position) if units[position].weight + files[test].weight <= limit => {
                units[position].files.push(test);
                units[position].weight += files[test].weight;
            }
            _ => units.push(unit(test)),
        }
    }
    units.sort_by_key(|unit| (unit.lead.directory(), unit.lead));
    units
}

/// Fills sections in path order, and splits a directory only when it is too large alone.
fn pack(units: Vec<Unit<'_>>, limit: usize) -> Vec<Vec<Unit<'_>>> {
    let mut totals: HashMap<&str, usize> = HashMap::new();
    for unit in &units {
        *totals.entry(unit.lead.directory()).or_default() += unit.weight;
    }
    let mut groups: Vec<Vec<Unit<'_>>> = Vec::new();
    let mut used = 0;
    for unit in units {
        // The first unit of a directory asks for space for the whole directory.
        let needed = totals.remove(unit.lead.directory()).unwrap_or(unit.weight);
        match groups.last_mut() {
            Some(group) if used == 0 || used + needed <= limit => {
                used += unit.weight;
                group.push(unit);
            }
            _ => {
                used = unit.weight;
                groups.push(vec![unit]);
            }
        }
    }
    groups
}

/// Names a section after the last two components of the directory that all its units share, such as
/// `src-api`. If they share none, the name is `change`.
fn group_name(group: &[Unit<'_>]) -> String {
    let Some(first) = group.first() else { return String::new() };
    let is_shared = |(depth, part): &(usize, &str)| {
        group.iter().all(|unit| directories(unit.lead).nth(*depth) == Some(part))
    };
    let shared: Vec<&str> =
        directories(first.lead).enumerate().take_while(is_shared).map(|(_, part)| part).collect();
    to_section_name(&shared[shared.len().saturating_sub(2)..].join("-"))
}

fn to_section_name(words: &str) -> String {
    let name: String = words
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
        .take(32)
        .collect();
    let name = name.trim_matches(['-', '_']);
    if name.is_empty() { "change" } else { name }.to_owned()
}

/// Whether a name that the user gave is valid for a section. It must be safe as a file name.
pub fn is_section_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && !name.contains("..")
        && name.len() <= LONGEST_NAME
}

/// Cuts `span` of the text into as few parts of at most `limit` bytes as its lines allow. The parts
/// get similar sizes, if that takes no more of them and cuts no line.
pub fn parts(text: &str, span: Range<usize>, limit: usize) -> Vec<Range<usize>> {
    let fewest = cut(text, span.clone(), limit);
    let even = span.len() / fewest.len() * 11 / 10;
    let evenly = cut(text, span, even.clamp(LEAST_PART_BYTES.min(limit), limit));
    let ends_lines = evenly.iter().all(|part| text[part.clone()].ends_with('\n'));
    if evenly.len() == fewest.len() && ends_lines { evenly } else { fewest }
}

/// Fills each part in turn with as many whole lines as fit.
fn cut(text: &str, span: Range<usize>, limit: usize) -> Vec<Range<usize>> {
    let mut parts = Vec::new();
    let mut start = span.start;
    loop {
        let rest = &text[start..span.end];
        let mut part = text::first_lines(rest, limit);
        // A line that must be cut anyway starts in this part, so that the part is not left nearly
        // empty.
        let next_line = rest[part.len()..].split('\n').next().unwrap_or_default();
        if next_line.len() >= limit {
            part = text::first_bytes(rest, limit);
        }
        parts.push(start..start + part.len());
        start += part.len();
        if start == span.end {
            return parts;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, usize)], assigned: &[(&str, &str)]) -> Vec<String> {
        let paths: Vec<RepoPath> = files.iter().map(|(path, _)| (*path).into()).collect();
        let mut members = Vec::new();
        for (path, (name, weight)) in paths.iter().zip(files) {
            let section = assigned.iter().find(|(own, _)| own == name).map(|(_, section)| *section);
            members.push(FileToSplit { path, weight: *weight, section });
        }
        let line = |(name, numbers): (String, Vec<usize>)| {
            let names: Vec<&str> = numbers.iter().map(|number| files[*number].0).collect();
            format!("{name}: {}", names.join(" "))
        };
        split(&members, 19_000).into_iter().map(line).collect()
    }

    #[test]
    fn a_small_change_is_one_section() {
        assert_eq!(
            check(&[("README.md", 90), ("src/a.rs", 90)], &[]),
            ["change: README.md src/a.rs"]
        );
    }

    #[test]
    fn a_module_stays_with_its_tests() {
        let files = [
            ("src/api/user.py", 9000),
            ("src/db/pool.py", 9000),
            ("tests/test_db.py", 5000),
            ("tests/test_user.py", 5000),
        ];
        assert_eq!(
            check(&files, &[]),
            [
                "src-api: src/api/user.py tests/test_user.py",
                "src-db: src/db/pool.py tests/test_db.py"
            ]
        );
    }

    #[test]
    fn a_large_directory_is_split_and_a_huge_file_stands_alone() {
        let files =
            [("src/a.rs", 9000), ("src/b.rs", 9000), ("src/c.rs", 90_000), ("src/d.rs", 9000)];
        assert_eq!(
            check(&files, &[]),
            ["c-rs: src/c.rs", "src: src/a.rs src/b.rs", "src-2: src/d.rs"]
        );
    }

    #[test]
    fn a_chosen_section_that_does_not_fit_overflows() {
        let files = [("a.rs", 12_000), ("b.rs", 90_000), ("tests/a.rs", 12_000)];
        let assigned = files.map(|(path, _)| (path, "all"));
        assert_eq!(check(&files, &assigned), ["all: a.rs", "all-2: tests/a.rs", "all-3: b.rs"]);
    }

    #[test]
    fn a_file_keeps_its_section_and_its_new_test_joins_it() {
        let files = [("src/a.rs", 9000), ("src/b.rs", 90), ("src/c.rs", 90), ("tests/a.rs", 90)];
        let assigned = [("src/a.rs", "src"), ("src/b.rs", "src")];
        assert_eq!(
            check(&files, &assigned),
            ["src: src/a.rs src/b.rs tests/a.rs", "src-2: src/c.rs"]
        );
    }
}
