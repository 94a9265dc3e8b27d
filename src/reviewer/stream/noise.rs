//! Telling content from a command's complaint, where a pipe has hidden its exit code.

const COMPLAINT_STARTS: &[&str] = &[
    "fatal: ",
    "error: ",
    "warning: ",
    "hint: ",
    "bwrap: ",
    "git: '",
    // Apple's git, in a sandbox.
    "git: warning: ",
    "git: error: ",
    "xcrun: ",
    "xcode-select: ",
    "sandbox-exec: ",
    "Error: ",
    "Use '--' to separate",
    "'git <command>",
    "To add an exception for this directory",
    "Stopping at filesystem boundary",
    "The most similar command",
    "Try '",
    "Exit code ",
    "cat: ",
    "sed: ",
    "head: ",
    "tail: ",
    "grep: ",
    "rg: ",
    "awk: ",
    "nl: ",
];

const COMPLAINT_PARTS: &[&str] = &[
    "No such file or directory",
    "Permission denied",
    "Operation not permitted",
    "command not found",
    ": not found",
    "Is a directory",
    "Not a directory",
    "Read-only file system",
    "invalid option",
    "unrecognized option",
];

fn is_echo(command: &str, line: &str) -> bool {
    let runs =
        |program: &str| command.split(|c: char| !c.is_alphanumeric()).any(|word| word == program);
    line.starts_with('/') && !line.contains(':') && runs("pwd")
        || command.contains(line.trim()) && (runs("echo") || runs("printf"))
}

/// Whether a shell command's output holds anything but blank lines, error messages and what the
/// command itself echoes.
pub fn has_content(command: &str, output: &str) -> bool {
    let mut after_complaint = false;
    for line in output.lines().filter(|line| !line.trim().is_empty() && !is_echo(command, line)) {
        if line.starts_with("usage: git")
            || after_complaint && line.to_lowercase().starts_with("usage: ")
        {
            return false;
        }
        let continues_complaint = after_complaint && line.starts_with(char::is_whitespace);
        if !continues_complaint && !is_complaint(line) {
            return true;
        }
        after_complaint = true;
    }
    false
}

fn is_complaint(line: &str) -> bool {
    // `cat: x: No such file`, but not grep's `src/a.rs:12: // Permission denied`.
    let from_program = line.split_once(": ").is_some_and(|(program, _)| {
        !program.contains([' ', '.']) && !program.contains(|c: char| c.is_ascii_digit())
            || program.starts_with("zsh:")
    });
    // `2026-01-02 03:04:05.678 xcodebuild[12:345] ...`
    let from_xcode = line.split(' ').nth(2).is_some_and(|word| word.starts_with("xcodebuild["));
    COMPLAINT_STARTS.iter().any(|start| line.starts_with(start))
        || from_xcode
        || from_program
            && COMPLAINT_PARTS.iter().any(|part| line.to_lowercase().contains(&part.to_lowercase()))
}

/// Whether a refused shell command looks like an attempt to change something.
pub fn looks_like_write(command: &str) -> bool {
    const WRITERS: &[&str] = &[
        "touch",
        "tee",
        "rm",
        "mv",
        "cp",
        "mkdir",
        "chmod",
        "ln",
        "truncate",
        "apply_patch",
        "commit",
        "checkout",
        "reset",
        "stash",
        "add",
        "push",
        "-delete",
    ];
    let redirects = command
        .replace(">/dev/null", "")
        .replace("> /dev/null", "")
        .replace(">&", "")
        .contains('>');
    let mut words = command.split(|c: char| c.is_whitespace() || "'\";|&()".contains(c));
    redirects
        || command.contains("--output")
        || command.contains("sed -i")
        || words.any(|word| WRITERS.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_is_not_content() {
        for output in [
            " \n\n",
            "/repo\n---\nfatal: bad revision",
            "sed: -e expression #1, char 5: missing command",
            "cat: a.py: No such file or directory\nhead: cannot open 'b': Permission denied",
            "/bin/bash: line 1: rg: command not found",
            "zsh:1: command not found: rg",
            "git: warning: confstr() failed with code 5\ngit: error: couldn't create cache file",
            "2026-01-02 03:04:05.678 xcodebuild[12:345]  DVTFilePathFSEvents: Failed to start",
            "warning: Not a git repository.\nusage: git diff --no-index\n\nDiff output format options",
            "fatal: detected dubious ownership\nTo add an exception for this directory, call:\n\n\tgit config",
        ] {
            assert!(!has_content("pwd; echo ---", output), "{output}");
        }
    }

    #[test]
    fn content_beside_or_about_an_error_is_content() {
        for output in [
            "warning: CRLF will be replaced\ndiff --git a/a b/a",
            "src/a.rs:12: // Permission denied",
            "    raise OSError('No such file or directory')",
        ] {
            assert!(has_content("pwd; echo ---", output), "{output}");
        }
    }
}
