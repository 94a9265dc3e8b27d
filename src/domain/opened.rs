//! Whether a reviewer looked at a file itself, going by the calls that brought content.

use super::path::RepoPath;

/// Words with which a command tells about a file, and does not show it.
const DESCRIBING: &[&str] = &["diff", "log", "status", "ls", "ls-files", "stat", "wc"];

pub fn is_opened(path: &RepoPath, reads: &[String]) -> bool {
    let mut commands = reads.iter().flat_map(|read| read.split([';', '&', '|', '\n']));
    commands.any(|command| match position_of(path, command) {
        Some(start) => {
            let mut before = command[..start].split([' ', '\'', '"']);
            !before.any(|word| DESCRIBING.contains(&word))
        }
        None => false,
    })
}

/// Where the command names the file: by its path, or as after a `cd` by a tail of it.
fn position_of(path: &RepoPath, command: &str) -> Option<usize> {
    let is_part = |c: char| c.is_alphanumeric() || "/._-".contains(c);
    let name = path.written_name();
    for (start, _) in command.match_indices(name) {
        let end = start + name.len();
        let word_start = command[..start].trim_end_matches(is_part).len();
        let word = command[word_start..end].trim_start_matches("./");
        let is_tail = path.as_str().strip_suffix(word);
        if is_tail.is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
            && !command[end..].starts_with(is_part)
        {
            return Some(word_start);
        }
        // A directory's name may hold a space.
        if let Some(before) = command[..end].strip_suffix(path.as_str())
            && !before.ends_with(is_part)
            && !command[end..].starts_with(is_part)
        {
            return Some(before.len());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_that_shows_the_file_opens_it() {
        let opens = |path: &str, call: &str| is_opened(&path.into(), &[call.to_owned()]);
        for call in [
            "src/a.py",
            "/bin/bash -c 'git diff --cached; cat ./src/a.py'",
            "cd src && sed -n 1,90p a.py | head",
        ] {
            assert!(opens("src/a.py", call), "{call}");
        }
        for call in [
            "git --no-pager diff --cached -- src/a.py",
            "/bin/bash -c 'wc -l src/a.py'",
            "cat lib/src/a.py src/a.pyc data.py",
        ] {
            assert!(!opens("src/a.py", call), "{call}");
        }
        assert!(opens("my docs/a b.md", "cat 'my docs/a b.md'"));
    }
}
