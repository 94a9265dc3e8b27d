//! The instructions that we ship do what they say.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use crate::support::World;

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

fn files(directory: &str, extension: &'static str) -> impl Iterator<Item = PathBuf> {
    let entries = walkdir::WalkDir::new(project().join(directory)).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    paths.filter(move |path| path.extension().is_some_and(|ending| ending == extension))
}

fn pages() -> impl Iterator<Item = PathBuf> {
    files("docs", "md").chain(["README.md", "CHANGELOG.md"].map(|name| project().join(name)))
}

fn headings(markdown: &str) -> impl Iterator<Item = &str> {
    let prose = markdown.split("```").step_by(2).flat_map(str::lines);
    prose.filter_map(|line| Some(line.strip_prefix('#')?.trim_start_matches('#').trim()))
}

/// As GitHub makes it.
fn anchor_of(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

fn code_spans(line: &str) -> BTreeSet<String> {
    line.split('`').skip(1).step_by(2).map(str::to_owned).collect()
}

/// The names in the first column of the table under this heading of the reference.
fn first_column(heading: &str) -> BTreeSet<String> {
    let reference = include_str!("../../docs/reference.md");
    let lines = reference.lines().skip_while(|line| *line != heading).skip(1);
    let rows = lines.take_while(|line| !line.starts_with('#'));
    rows.filter_map(|row| row.strip_prefix("| ")?.split('|').next()).flat_map(code_spans).collect()
}

/// The lines of every `sh` block.
fn commands(markdown: &str) -> Vec<&str> {
    let blocks = markdown.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    blocks.flat_map(str::lines).collect()
}

#[test]
fn every_command_of_the_skill_runs() {
    let world = World::new();
    world.write(
        "calc.py",
        "a # BUG: one\nb # BUG: two\nc # NIT: three\nd # BUG: Ask the owner: four?\ne # NIT: five\nf # NIT: six\n",
    );
    for command in commands(include_str!("../../plugin/skills/rubber-duck-review/SKILL.md")) {
        if command.contains("--run") {
            world.try_sh(command).exits(2).says("there is no reproduction to run");
            continue;
        }
        let code = match command {
            "rubber-duck review" => 4,
            _ if command.contains("--background") => 5,
            _ if command.contains("--wait") => 3,
            _ => 0,
        };
        world.try_sh(command).exits(code);
    }
    world
        .duck("show F1-F6")
        .prints("rejected (the caller")
        .prints("deferred (renaming")
        .prints("deferred (these are")
        .prints("on the follow-up issue 88")
        .prints("(marked fixed")
        .prints("(answered)");
}

/// Cargo cannot be run from inside its own test run, so CI's scripts run these.
#[test]
fn ci_runs_every_build_command_of_the_readme() {
    let scripts = std::fs::read_dir(project().join(".ci")).unwrap();
    let scripts: String = scripts.map(|script| read(&script.unwrap().path())).collect();
    let builds = commands(include_str!("../../README.md"));
    assert_eq!(builds.len(), 3);
    for command in builds {
        let command = command.split('#').next().unwrap().trim().trim_end_matches(" .");
        assert!(scripts.contains(command), "CI does not run `{command}`");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        for event in Parser::new_ext(&read(&page), Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url: link, .. }) = event else { continue };
            let (path, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if path.is_empty() { page.clone() } else { page.with_file_name(path) };
            let has_anchor = || headings(&read(&target)).any(|title| anchor_of(title) == anchor);
            if !target.exists() || !anchor.is_empty() && !has_anchor() {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

/// The binary lists the keys of a table when it meets one that it does not know.
#[test]
fn the_reference_has_every_setting_and_no_other() {
    let world = World::with_change("fine");
    for (table, heading) in [
        ("", "## Settings"),
        ("[reviewers.mine]", "### [reviewers.NAME]"),
        ("[double_check]", "### [double_check]"),
    ] {
        world.configure(&format!("{table}\nno_such_key = 1"));
        let error = world.duck("review").exits(2).stderr;
        let known = error.split_once("expected one of").unwrap().1.lines().next().unwrap();
        let known = known.split(" in `").next().unwrap();
        assert_eq!(first_column(heading), code_spans(known), "{heading}");
    }
}

#[test]
fn the_reference_has_every_command_and_no_other() {
    let names = World::unborn().command_names().into_iter().filter(|name| name != "receipt");
    assert_eq!(first_column("## Commands"), names.collect());
}

#[test]
fn the_manual_names_no_flag_that_a_command_lacks() {
    let world = World::unborn();
    let call = Regex::new(r"rubber-duck ((?:receipt )?[a-z-]+)([^`|&;#\n]*)").unwrap();
    let names = world.command_names();
    for page in pages() {
        for (_, [name, rest]) in call.captures_iter(&read(&page)).map(|call| call.extract()) {
            if !names.iter().any(|known| known == name) {
                continue;
            }
            let help = world.duck(&format!("{name} --help")).stdout;
            for flag in rest.split([' ', '=', ',']).filter(|word| word.starts_with("--")) {
                assert!(help.contains(&format!(" {flag}")), "{}: {name} {flag}", page.display());
            }
        }
    }
}

#[test]
fn every_message_in_troubleshooting_is_one_of_ours() {
    let source = String::from_iter(files("src", "rs").map(|file| read(&file)));
    let page = read(&project().join("docs/troubleshooting.md"));
    let messages = Vec::from_iter(headings(&page).flat_map(code_spans));
    assert!(messages.len() > 20);
    for message in messages {
        for words in message.split('…').map(str::trim) {
            assert!(source.contains(words), "no message has {words:?}");
        }
    }
}

#[test]
fn every_help_has_an_example_that_names_its_command_and_fits_80_columns() {
    let world = World::unborn();
    world.duck("--help").exits(0).prints("Example");
    let names = world.command_names();
    assert!(names.contains(&"review".to_owned()) && names.contains(&"man".to_owned()));
    let (man, completions) =
        (world.duck("man").exits(0).stdout, world.duck("completions bash").exits(0).stdout);
    for name in names {
        let help = world.duck(&format!("{name} --help")).exits(0).stdout;
        let example = help.split_once("\nExample").unwrap_or_else(|| panic!("{help}")).1;
        assert!(
            example.contains(&format!("rubber-duck {name}"))
                && example.lines().all(|line| line.len() <= 80),
            "{help}"
        );
        assert!(
            man.contains(&format!(".SH \"{}\"", name.to_uppercase()))
                && name.split(' ').all(|word| completions.contains(word))
        );
    }
}

#[test]
fn every_short_help_fits_a_screen() {
    let world = World::unborn();
    for name in world.command_names().into_iter().chain([String::new()]) {
        let help = world.sh(&format!("COLUMNS=80 rubber-duck {name} -h"));
        assert!(help.lines().count() <= 23, "the next prompt needs the 24th line:\n{help}");
        assert!(help.lines().all(|line| line.len() <= 80), "{help}");
    }
}

#[test]
fn every_command_of_the_double_check_skill_is_understood() {
    let world = World::new();
    let skill = include_str!("../../plugin/skills/rubber-duck-double-check/SKILL.md");
    assert_eq!(commands(skill).len(), 4);
    for command in commands(skill) {
        world.try_sh(command).exits(2).says("no checkout with a GitHub remote");
    }
}

#[test]
fn the_plugin_has_the_binarys_version_since_that_is_what_makes_claude_update_it() {
    let plugin = include_str!("../../plugin/.claude-plugin/plugin.json");
    let plugin: serde_json::Value = serde_json::from_str(plugin).unwrap();
    assert_eq!(plugin["version"], env!("CARGO_PKG_VERSION"));
}
