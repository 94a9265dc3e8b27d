//! Quoting for the commands that we print, which a user or an agent pastes into a shell.
//!
//! Those commands contain names that we do not control. A branch can be named `fix(api);ls`, and
//! pasting that must not run `ls`.

use std::fmt::Write;
use std::path::Path;

use super::path::RepoPath;
use super::text;

/// Quotes the bytes as one word of a POSIX shell. The result is printable and never has two spaces
/// in a row, so `text::one_line` does not change it.
pub fn word(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+:@,".contains(byte);
    if !bytes.is_empty() && bytes.iter().all(is_plain) {
        return String::from_utf8_lossy(bytes).into_owned();
    }
    let is_hidden = |c: char| text::is_active(c) || c.is_whitespace() && c != ' ';
    if let Some(shown) = std::str::from_utf8(bytes).ok().filter(|text| !text.contains(is_hidden)) {
        let mut quoted = shown.replace('\'', r"'\''");
        while quoted.contains("  ") {
            quoted = quoted.replace("  ", " '' ");
        }
        return format!("'{quoted}'");
    }
    // A tab, or a name that is not UTF-8, cannot be copied from a screen. `printf` spells it out.
    let mut escaped = String::new();
    for byte in bytes {
        if is_plain(byte) && *byte != b'-' {
            escaped.push(char::from(*byte));
        } else {
            let _ = write!(escaped, "\\{byte:03o}");
        }
    }
    format!("\"$(printf '{escaped}')\"")
}

/// A flag with its quoted value, such as `--base main`. A value that starts with a dash is joined
/// with `=`, so that it is not taken for another flag.
pub fn flag(name: &str, value: &str) -> String {
    let separator = if value.starts_with('-') { '=' } else { ' ' };
    format!("{name}{separator}{}", word(value))
}

/// The file's path as an argument of a command that runs in `directory`. It is not quoted yet. `-x`
/// and `:x` get `./` in front, since they would be taken for a flag and for git's pathspec magic.
pub fn file_name(file: &RepoPath, directory: &Path) -> Vec<u8> {
    let name = file.seen_from(directory).bytes().into_owned();
    if matches!(name.first(), Some(b'-' | b':')) { [b"./", &name[..]].concat() } else { name }
}

/// The pathspec that matches this file and no other in `directory`. Git would take a bare
/// `[id].tsx` for a pattern that also matches `i.tsx`.
pub fn pathspec(file: &RepoPath, directory: &Path) -> Vec<u8> {
    let name = file_name(file, directory);
    let is_pattern = name.iter().any(|byte| b"*?[\\".contains(byte));
    if is_pattern { [b":(literal)", &name[..]].concat() } else { name }
}

/// Wraps the command so that it runs in the directory `there` when it is typed in `here`, as in
/// `(cd ../api && …)`. Both directories are relative to the root. The parentheses keep the `cd`
/// from affecting the user's shell.
pub fn run_in(there: &Path, here: &Path, command: &str) -> String {
    if there == here {
        return command.to_owned();
    }
    let relative = RepoPath::from_bytes(there.as_os_str().as_encoded_bytes()).seen_from(here);
    // Without a dot in front, `cd` would search CDPATH.
    let start = if relative.bytes().starts_with(b"../") { "" } else { "./" };
    format!("(cd {} && {command})", word([start.as_bytes(), &relative.bytes()].concat()))
}
