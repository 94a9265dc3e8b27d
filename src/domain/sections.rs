//! Splitting a change into sections that a reviewer can read with care.

use std::collections::{BTreeMap, HashMap};

use super::change::FileDiff;
use super::path::RepoPath;

/// Bytes of diff in a section: under the smallest output that a CLI passes on whole.
const BUDGET: usize = 19_000;
/// Even a one-line edit takes attention, so a section holds at most twenty edited files.
const LEAST_WEIGHT: usize = BUDGET / 20;

/// Stems that say nothing without their directory.
const GENERIC_STEMS: &[&str] = &["mod", "lib", "main", "index", "__init__", "tests", "test"];
const TEST_DIRECTORIES: &[&str] = &["test", "tests", "spec", "specs", "__tests__"];

/// A source file with its tests, which stay together.
struct Unit<'a> {
    lead: &'a RepoPath,
    files: Vec<usize>,
    weight: usize,
}

/// Each section's name and the positions of its files. `assigned` are the user's and the
/// earlier rounds' choices, which stand.
pub fn split(
    files: &[FileDiff],
    assigned: &HashMap<RepoPath, String>,
) -> BTreeMap<String, Vec<usize>> {
    let mut sections: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    let name_of = |file: usize| {
        assigned.get(files[file].path()).or(assigned.get(files[file].change.old_path()))
    };
    let mut loose = Vec::new();
    for unit in units(files) {
        let partner = unit.files.iter().find_map(|file| name_of(*file));
        for file in &unit.files {
            if let Some(name) = name_of(*file).or(partner) {
                sections.entry(name.clone()).or_default().push(*file);
            }
        }
        loose.extend(partner.is_none().then_some(unit));
    }
    for group in pack(loose) {
        let base = name(&group);
        let name = (1..)
            .map(|number| if number == 1 { base.clone() } else { format!("{base}-{number}") })
            .find(|name| !sections.contains_key(name));
        sections
            .insert(name.unwrap_or(base), group.into_iter().flat_map(|unit| unit.files).collect());
    }
    sections.values_mut().for_each(|files| files.sort_unstable());
    sections
}

/// Whether the change needs no splitting.
pub fn is_small(files: &[FileDiff]) -> bool {
    files.iter().map(weight).sum::<usize>() <= BUDGET
}

fn weight(file: &FileDiff) -> usize {
    match (&file.skipped, file.hunk_lines().next()) {
        (None, Some(_)) => file.patch.len().max(LEAST_WEIGHT),
        _ => 2 * file.path().as_str().len() + 60,
    }
}

fn directories(path: &RepoPath) -> impl DoubleEndedIterator<Item = &str> {
    directory(path).split('/').filter(|part| !part.is_empty())
}

fn directory(path: &RepoPath) -> &str {
    path.as_str().rsplit_once('/').map_or("", |(directory, _)| directory)
}

/// The module that a file is, or tests; and whether it is a test.
fn subject(path: &RepoPath) -> (&str, bool) {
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

fn units(files: &[FileDiff]) -> Vec<Unit<'_>> {
    let unit = |number: usize| Unit {
        lead: files[number].path(),
        files: vec![number],
        weight: weight(&files[number]),
    };
    let (tests, sources): (Vec<usize>, Vec<usize>) =
        (0..files.len()).partition(|file| subject(files[*file].path()).1);
    let mut units: Vec<Unit<'_>> = sources.into_iter().map(unit).collect();
    let mut by_subject: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, unit) in units.iter().enumerate() {
        by_subject.entry(subject(unit.lead).0).or_default().push(position);
        by_subject
            .entry(directories(unit.lead).next_back().unwrap_or("/"))
            .or_default()
            .push(position);
    }
    for test in tests {
        let path = files[test].path();
        let stem = subject(path).0;
        let closeness = |position: &&usize| {
            let lead = units[**position].lead;
            (
                subject(lead).0 == stem,
                directories(lead)
                    .filter(|part| directories(path).any(|other| other == *part))
                    .count(),
            )
        };
        match by_subject.get(stem).and_then(|candidates| candidates.iter().max_by_key(closeness)) {
            Some(&position) => {
                units[position].files.push(test);
                units[position].weight += weight(&files[test]);
            }
            None => units.push(unit(test)),
        }
    }
    units.sort_by_key(|unit| (directory(unit.lead), unit.lead));
    units
}

/// Fills sections in path order, and splits a directory only when it is too large alone.
fn pack(units: Vec<Unit<'_>>) -> Vec<Vec<Unit<'_>>> {
    let mut totals: HashMap<&str, usize> = HashMap::new();
    for unit in &units {
        *totals.entry(directory(unit.lead)).or_default() += unit.weight;
    }
    let mut groups: Vec<Vec<Unit<'_>>> = Vec::new();
    let mut used = 0;
    for unit in units {
        let needed = totals.remove(directory(unit.lead)).unwrap_or(unit.weight);
        match groups.last_mut() {
            Some(group) if used + needed <= BUDGET => {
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

/// The directory that the group shares, or else its first.
fn name(group: &[Unit<'_>]) -> String {
    let Some(first) = group.first() else { return String::new() };
    let is_shared = |(depth, part): &(usize, &str)| {
        group.iter().all(|unit| directories(unit.lead).nth(*depth) == Some(part))
    };
    let shared: Vec<&str> =
        directories(first.lead).enumerate().take_while(is_shared).map(|(_, part)| part).collect();
    let words = shared[shared.len().saturating_sub(2)..].join("-");
    let name: String = words
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
        .take(32)
        .collect();
    let name = name.trim_matches(['-', '_']);
    if name.is_empty() { "change" } else { name }.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(files: &[(&str, usize)], assigned: &[(&str, &str)]) -> Vec<String> {
        let files: Vec<_> = files
            .iter()
            .map(|(path, size)| FileDiff::sample(path, &"+x\n".repeat(size / 3)))
            .collect();
        let assigned =
            assigned.iter().map(|(path, name)| ((*path).into(), (*name).to_owned())).collect();
        let paths = |numbers: Vec<usize>| {
            numbers
                .iter()
                .map(|number| files[*number].path().as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        split(&files, &assigned)
            .into_iter()
            .map(|(name, numbers)| format!("{name}: {}", paths(numbers)))
            .collect()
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
            [("src/a.rs", 9000), ("src/b.rs", 9000), ("src/c.rs", 90_000), ("src/d.rs", 90)];
        assert_eq!(
            check(&files, &[]),
            ["src: src/a.rs src/b.rs", "src-2: src/c.rs", "src-3: src/d.rs"]
        );
    }

    #[test]
    fn a_file_keeps_its_section_and_its_new_test_joins_it() {
        let files = [("src/a.rs", 90_000), ("src/b.rs", 90), ("src/c.rs", 90), ("tests/a.rs", 90)];
        let assigned = [("src/a.rs", "src"), ("src/b.rs", "src")];
        assert_eq!(
            check(&files, &assigned),
            ["src: src/a.rs src/b.rs tests/a.rs", "src-2: src/c.rs"]
        );
    }
}
