//! Reduces a lock file that is too large for a call to the lines that name a new source.
//!
//! Nobody can check a thousand versions and hashes. But the one line that fetches a package from
//! somewhere else is worth a look, and is easily lost among them.
//!
//! A source is an address without the parts that a routine update changes. So the source of
//! `https://example.org/left/-/left-1.0.0.tgz` is `https://example.org/`, as for every package of
//! that registry. The source of `https://example.org/ann/left.git#4f2a9c1` is
//! `https://example.org/ann/left.git`, so another owner on the same host is another source.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::base::text::{self, escaped};
use crate::change::FileChange;

/// The most lines that are sent for one new source. A move to another registry changes every
/// package's line, and a few of them say as much as all.
const LINES_FOR_EACH_SOURCE: usize = 3;

/// The keys whose value is a source whatever it looks like, as in Bundler's `remote: vendor/left`.
const KEYS: &[&str] = &[
    "directory",
    "editable",
    "git",
    "location",
    "path",
    "registry",
    "remote",
    "repo",
    "resolved",
    "tarball",
    "url",
    "virtual",
];

const ARCHIVES: &[&str] =
    &[".tgz", ".tar.gz", ".tar.bz2", ".zip", ".whl", ".egg", ".conda", ".gem"];

/// Matches the address in one word of a lock file.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        // `git+ssh://example.org/ann/left.git`
        r"[a-z][a-z0-9+.-]*://.*",
        // `file:../left`, and yarn's `left@github:ann/left`
        r"\b(https?|git|file|link|portal|patch|exec|github|gitlab|bitbucket|gist):.+",
        // `npm:other` installs one package under the name of another. `npm:1.0.0` is only a
        // version.
        r"\bnpm:@?[a-z][^@]*",
        // Go's `example.org/ann/left`, and `git@example.org:ann/left`
        r"^[\w.@-]+\.[a-z]+[:/].+",
        // An escape could spell any of the above.
        r".*\\[ux].*",
    ];
    Regex::new(&format!("(?i){}", forms.join("|"))).expect("the pattern is valid")
});

/// The text that a reviewer gets in place of the diff from `old` to `new`. It is made without a
/// diff, since a line whose source is not in the old file must be a changed line.
pub fn new_sources(change: &FileChange, old: &str, new: &str) -> String {
    let known = HashSet::<_>::from_iter(old.lines().flat_map(sources));
    let mut times_named: HashMap<String, usize> = HashMap::new();
    let (mut lines, mut left_out) = (String::new(), 0);
    for (line, number) in new.lines().zip(1..) {
        // It stays `None` if the line names no new source.
        let mut is_shown = None;
        for source in sources(line).into_iter().filter(|source| !known.contains(source)) {
            let times = times_named.entry(source).or_default();
            *times += 1;
            *is_shown.get_or_insert(false) |= *times <= LINES_FOR_EACH_SOURCE;
        }
        match is_shown {
            Some(true) => _ = writeln!(lines, "{number} +{}", escaped(line.as_bytes())),
            Some(false) => left_out += 1,
            None => {}
        }
    }
    if left_out > 0 {
        lines += &format!("({} more with the same sources)\n", text::count(left_out, "line"));
    }
    let remark = match lines.is_empty() {
        true => "no changed line names a new host or source",
        false => "only the changed lines that name a new host or source follow",
    };
    let header = text::printable(&change.header(false));
    format!("{header}\n(a lock file that is too large to show; {remark})\n{lines}")
}

/// The sources that a line names.
fn sources(line: &str) -> Vec<String> {
    // PHP writes `/` as `\/` in JSON, and yarn percent-encodes an address inside another.
    let line = line.replace("\\/", "/");
    let words = line.split(|character: char| character.is_whitespace() || character == '"');
    let words = words.map(|word| word.trim_matches(['\'', ',', '{', '}', '[', ']', '(', ')', '=']));
    let mut sources = Vec::new();
    let mut follows_key = false;
    for word in words.filter(|word| !["", ":"].contains(word)) {
        let word = percent_decode_str(word).decode_utf8_lossy();
        let address = ADDRESS.find(&word).map(|found| found.as_str());
        sources.extend(address.or(follows_key.then_some(&*word)).map(source_of));
        follows_key = KEYS.contains(&word.trim_end_matches(':'));
    }
    sources
}

/// Reduces an address to its source. This drops the `#` part, and those last components of the path
/// that only identify a package and its release.
fn source_of(address: &str) -> String {
    let address = address.split('#').next().unwrap_or_default();
    let path_start = address.find("://").and_then(|at| Some(at + 4 + address[at + 3..].find('/')?));
    let Some((server, path)) = path_start.map(|at| address.split_at(at)) else {
        return address.to_owned();
    };
    // These are kept in full. Each local archive is a source of its own, and a query may select
    // anything.
    if server.starts_with("file:") || address.contains('?') {
        return address.to_owned();
    }
    let mut parts = Vec::from_iter(path.split('/'));
    let archive = parts.pop_if(|name| ARCHIVES.iter().any(|end| name.ends_with(end)));
    let names_package = |part: &str| {
        archive.is_some_and(|file| part == "-" || part.starts_with('@') || file.starts_with(part))
    };
    while parts.pop_if(|part| is_version_or_hash(part) || names_package(part)).is_some() {}
    format!("{server}{}", parts.join("/"))
}

fn is_version_or_hash(part: &str) -> bool {
    let number = part.strip_prefix('v').unwrap_or(part);
    number.starts_with(|first: char| first.is_ascii_digit()) && number.contains('.')
        || part.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::change::FileDiff;

    fn shown(old: &str, new: &str) -> Vec<String> {
        let text = new_sources(&FileDiff::sample("yarn.lock", "").change, old, new);
        text.lines().skip(2).map(str::to_owned).collect()
    }

    /// Each case has a lock file's line with `{}` for the address, the address in the old file, a
    /// routine update of it, and addresses that are new sources. `HOST` means `example.org`.
    const CASES: &[(&str, &str, &str, &[&str])] = &[
        (
            r#"      "resolved": "{}","#,
            "https://HOST/left/-/left-1.0.0.tgz",
            "https://HOST/@scope/right/-/right-2.0.0.tgz",
            &[
                "https://example.net/left/-/left-1.0.0.tgz",
                "http://HOST/left/-/left-1.0.0.tgz",
                "https://HOST@example.net/left/-/left-1.0.0.tgz",
                "https://HOST @example.net/left/-/left-1.0.0.tgz",
                "https://HOST/eve/left/-/left-1.0.0.tgz",
                "https:example.net/left-1.0.0.tgz",
                "packages/left",
            ],
        ),
        (
            r#"  resolved "{}""#,
            "https://HOST/ann/left/tar.gz/4f2a9c1#77aa",
            "https://HOST/ann/left/tar.gz/b00c1e5#88bb",
            &["https://HOST/eve/left/tar.gz/4f2a9c1", "git@HOST:eve/left.git"],
        ),
        (
            r#"  resolution: "left@{}""#,
            "npm:1.0.0",
            "npm:2.0.0",
            &[
                "github:eve/left",
                "file:../left",
                "npm:other@1.0.0",
                "npm:1.0.0::__archiveUrl=https%3A%2F%2Fexample.net%2Fleft.tgz",
                r"\u0067ithub\u003aeve/left",
            ],
        ),
        (
            "    resolution: {{}}",
            "integrity: sha512-a/b+c==",
            "integrity: sha512-d//e+f==",
            &["tarball: https://HOST/left.tgz", "directory: ../left, type: directory"],
        ),
        (
            r#"source = "{}""#,
            "git+https://HOST/ann/left?branch=main#4f2a9c1",
            "git+https://HOST/ann/left?branch=main#b00c1e5",
            &["git+https://HOST/eve/left?branch=main#4f2a9c1", "sparse+https://HOST/index/"],
        ),
        (
            r#"    { url = "{}", hash = "sha256:00ff" },"#,
            "https://HOST/packages/0a/1b/2c3d4e5f/left-1.0-py3-none-any.whl",
            "https://HOST/packages/ff/ee/ddccbbaa/right-2.0.tar.gz",
            &["https://example.net/packages/0a/1b/2c3d4e5f/left-1.0.tar.gz", "../left"],
        ),
        (
            "source = { {} }",
            r#"registry = "https://HOST/simple""#,
            r#"registry = "https://HOST/simple""#,
            &[r#"editable = "libs/left""#, r#"registry = "https://HOST/eve/simple""#],
        ),
        (
            "{}/go.mod h1:a/b+c=",
            "HOST/ann/left v1.0.0",
            "HOST/ann/left v1.1.0",
            &["HOST/eve/left v1.0.0"],
        ),
        (
            "  remote: {}",
            "https://HOST/ann/left.git",
            "https://HOST/ann/left.git",
            &["https://HOST/eve/left.git", "vendor/left"],
        ),
        (
            r#"        "url": "{}","#,
            r"https:\/\/HOST\/repos\/ann\/left\/zipball\/4f2a9c1",
            "https://HOST/repos/ann/left/zipball/b00c1e5",
            &["https://HOST/repos/eve/left/zipball/4f2a9c1"],
        ),
    ];

    #[test]
    fn a_routine_update_is_no_new_source_and_another_host_owner_or_path_is() {
        for (form, old, update, others) in CASES {
            let line = |address: &str| form.replace("{}", address).replace("HOST", "example.org");
            assert_eq!(shown(&line(old), &line(update)), [""; 0], "{update}");
            for other in *others {
                let new = format!("{}\n{}\n", line(update), line(other));
                assert_eq!(shown(&line(old), &new), [format!("2 +{}", line(other))]);
            }
        }
    }

    #[test]
    fn many_lines_of_one_source_do_not_crowd_out_another() {
        let line = |host: &str, number| format!("https://{host}/p{number}/-/p{number}-1.0.0.tgz\n");
        let new = String::from_iter((0..500).map(|number| line("example.org", number)));
        let shown = shown("", &(new + &line("example.net", 0)));
        assert_eq!(shown.len(), LINES_FOR_EACH_SOURCE + 2);
        assert!(shown[LINES_FOR_EACH_SOURCE].starts_with("501 +https://example.net/"));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn an_unchanged_file_has_no_new_source_whatever_it_holds(
            text in r#"(https://|file:|url |\.tgz|%[0-9a-f]{2}|[/#?@"é\\ \n]|a\.b){0,12}"#,
        ) {
            prop_assert!(shown(&text, &text).is_empty());
        }
    }
}
