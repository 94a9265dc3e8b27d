//! Runs the transcripts of a page of the manual, and compares what they print with the page.
//!
//! | In the page | What happens |
//! |---|---|
//! | A `console` block | Each line after `$ ` is run, and must print what follows it |
//! | A comment that starts `<!-- sh` | It is run, and stands for what the reader does in an editor |
//! | A `toml` block that starts `# PATH` | It is added to that file |

use std::path::Path;

use regex::Regex;

use super::Ran;

/// What differs from run to run.
const VARYING: &[&str] = &[
    r"\b[0-9a-f]{40}\b|\b[0-9a-f]{16}\b|\b[0-9a-f]{12}\b",
    r"\d+\.\d s\b",
    r"\d+ tokens in",
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d)?",
    r"127\.0\.0\.1:\d+",
    r"SHA256:\S+",
];

/// Checks the part of `page` from the line `first` to the line `last`, or to its end. `run` runs a
/// shell script, and `root` holds the user's home and their repository.
pub fn check(page: &str, first: &str, last: Option<&str>, root: &Path, run: impl Fn(&str) -> Ran) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(page);
    let text = std::fs::read_to_string(&file).unwrap();
    let position = |line: &str| text.find(&format!("{line}\n")).unwrap();
    let part = position(first)..last.map_or(text.len(), position);

    let written = &text[part.clone()];
    assert!(written.contains("```console\n$ "), "{page} has no transcript after {first}");
    let root = root.to_str().unwrap();
    let real = played(written, run).replace(&format!("{root}/home"), "~").replace(root, "~");
    if steady(&real) == steady(written) {
        return;
    }
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        let updated = [&text[..part.start], &real, &text[part.end..]].concat();
        return std::fs::write(file, updated).unwrap();
    }
    let (written, real) = (steady(written), steady(&real));
    let diff = similar::TextDiff::from_lines(&written, &real);
    panic!("{page} is out of date; INSTA_UPDATE=always rewrites it\n{}", diff.unified_diff());
}

/// The text, with the real output in each transcript.
fn played(text: &str, run: impl Fn(&str) -> Ran) -> String {
    let blocks = Regex::new(r"(?ms)^(```console|```toml|<!-- sh)\n(.*?)^(?:```|-->)$").unwrap();
    let play = |block: &regex::Captures| {
        let (opening, body) = (&block[1], &block[2]);
        if opening == "```console" {
            let commands = body.lines().filter_map(|line| line.strip_prefix("$ "));
            let output = |command| run(&format!("set +e; exec 2>&1; {command}")).stdout;
            let lines = commands.map(|command| format!("$ {command}\n{}", output(command)));
            return format!("```console\n{}```", String::from_iter(lines));
        }
        if opening == "<!-- sh" {
            run(body).exits(0);
        } else if let Some((path, settings)) = body.strip_prefix("# ").unwrap().split_once('\n') {
            run(&format!("cat >> {path} <<'END'\n{settings}END\n")).exits(0);
        }
        block[0].to_owned()
    };
    blocks.replace_all(text, play).into_owned()
}

fn steady(text: &str) -> String {
    Regex::new(&VARYING.join("|")).unwrap().replace_all(text, "…").into_owned()
}
