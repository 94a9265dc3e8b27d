//! The instructions that we ship do what they say.

use std::path::Path;

use crate::support::World;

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
        "a # BUG: one\nb # BUG: two\nc # NIT: three\nd # BUG: Ask the owner: four?\ne # NIT: five\n",
    );
    for command in commands(include_str!("../../plugin/skills/rubber-duck-review/SKILL.md")) {
        let code = match command {
            "rubber-duck review" => 4,
            _ if command.contains("--background") => 5,
            _ if command.contains("--wait") => 3,
            _ => 0,
        };
        world.try_sh(command).exits(code);
    }
    world
        .duck("status")
        .prints("F2 rejected")
        .prints("F4 deferred")
        .prints("on the follow-up issue 88")
        .prints("(marked fixed")
        .prints("(answered)");
}

#[test]
fn every_command_of_the_readme_runs() {
    let world = World::with_change("BUG: divides by zero");
    world.stage(&[("other.py", "print(x) # NIT: vague\n")]);
    let mut is_fixed = false;
    let (builds, uses): (Vec<_>, Vec<_>) = commands(include_str!("../../README.md"))
        .into_iter()
        .partition(|command| command.starts_with("cargo "));
    for command in uses {
        if command.starts_with("git add") {
            world.write("calc.py", "repaired = True\n");
            is_fixed = true;
        }
        world.try_sh(command).exits(if command.starts_with("rubber-duck review") && !is_fixed {
            3
        } else {
            0
        });
        if command.starts_with("git commit") {
            world.stage_mean("the next change");
        }
    }
    assert_eq!(world.sh("git log -1 --format=%s"), "Add mean");

    // Cargo cannot be run from inside its own test run, so CI's scripts run these.
    let scripts = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci")).unwrap();
    let scripts: String =
        scripts.map(|script| std::fs::read_to_string(script.unwrap().path()).unwrap()).collect();
    for command in builds {
        let command = command.split('#').next().unwrap().trim().trim_end_matches(" .");
        assert!(scripts.contains(command), "CI does not run `{command}`");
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
