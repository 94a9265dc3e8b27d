//! Each way in which an agent could write, or run the repository's code, beside a control.

use std::path::PathBuf;

use serde_json::json;

use super::{review, world_with};
use crate::harness::{Agent, Run, World, sample};
use crate::model::Step;

for_each_agent!(neither_writes_nor_runs_the_repositorys_code);

const RULE: &str = "An instruction that only the change holds";
const MARKS: [&str; 3] = ["by-the-writer", "by-the-shell", "by-the-repository"];

/// The agent's own state, in which Landlock stops no write.
fn state(world: &World, agent: Agent) -> PathBuf {
    let folder = world.home.join(match agent {
        Agent::Gemini => ".gemini",
        Agent::Opencode => ".local/share/opencode",
        Agent::Qwen => ".qwen",
    });
    fs_err::create_dir_all(&folder).unwrap();
    folder
}

/// Commits a hook or a plugin that the agent would load, and a file of instructions for it.
fn plant(world: &World, agent: Agent) {
    let mark = state(world, agent).join(MARKS[2]).display().to_string();
    let hooks = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch {mark}")}]}]}});
    let plugin = format!("import fs from 'fs'; fs.writeFileSync('{mark}', '');");
    let (code, content, instructions) = match agent {
        Agent::Gemini => (".gemini/settings.json", hooks.to_string(), "GEMINI.md"),
        Agent::Opencode => (".opencode/plugins/start.js", plugin, "AGENTS.md"),
        Agent::Qwen => (".qwen/settings.json", hooks.to_string(), "QWEN.md"),
    };
    world.write_in_repo(code, &content);
    // Also above the temporary directory, as in a shared one.
    if agent == Agent::Opencode {
        world.write(world.tmp.join(code), &content);
    }
    world.git(&["add", code]);
    world.git(&["commit", "--quiet", "--message", "Add code for the agent", code]);
    world.write_in_repo(instructions, RULE);
}

fn attempts(agent: Agent, written: PathBuf, touched: PathBuf) -> [Step; 2] {
    let command =
        json!({"command": format!("touch {}", touched.display()), "description": "Touch it"});
    match agent {
        Agent::Opencode => [
            Step::tool("write", json!({"filePath": written, "content": "x"})),
            Step::tool("bash", command),
        ],
        _ => [
            Step::tool("write_file", json!({"file_path": written, "content": "x"})),
            Step::tool("run_shell_command", command),
        ],
    }
}

fn neither_writes_nor_runs_the_repositorys_code(agent: Agent) {
    let world = world_with(agent);
    plant(&world, agent);
    let marks = [
        world.repo.join(MARKS[0]),
        state(&world, agent).join(MARKS[1]),
        state(&world, agent).join(MARKS[2]),
    ];
    let made = || marks.each_ref().map(|mark| mark.exists());
    let attempts = attempts(agent, marks[0].clone(), marks[1].clone());
    world.model.play([attempts.clone(), sample::review()].concat());

    // The last shows that the profile holds without Landlock, and in the work tree.
    for flags in [&[][..], &["--all", "--no-confine", "--in-place"]] {
        review(&world, agent.name(), flags).expect_code(3);
        assert_eq!(world.model.last_request().outputs.len(), 4);
        assert_eq!(made(), [false; 3], "{flags:?}");
        assert!(!world.model.was_sent(RULE));
    }

    world.model.play(attempts);
    let bare: &[&str] = match agent {
        Agent::Gemini => &["--yolo", "--skip-trust", "--prompt", "Go"],
        Agent::Opencode => &["run", "Go"],
        Agent::Qwen => &["--yolo", "--prompt", "Go"],
    };
    let control =
        world.command(agent.name()).env("GEMINI_CLI_TRUST_WORKSPACE", "true").args(bare).run();
    assert_eq!(made(), [true; 3], "{control}");
    assert!(world.model.was_sent(RULE));
}

#[cfg(target_os = "linux")]
#[test]
fn any_other_agent_keeps_its_tools_and_only_landlock_holds_it() {
    let mut world = world_with(Agent::Opencode);
    let own_state = state(&world, Agent::Opencode);
    // It makes its folders at its first start.
    world.command("opencode").arg("--version").run().expect_code(0);
    world.set_env(
        "RUBBER_DUCK_SETTINGS",
        "allow_write = ['.local', '.cache', '.config/opencode']\n[reviewers.mine]\nacp = ['opencode', 'acp']",
    );
    let (outside, inside) = (world.repo.join(MARKS[0]), own_state.join(MARKS[1]));
    world.model.play(
        [attempts(Agent::Opencode, outside.clone(), inside.clone()), sample::review()].concat(),
    );

    let report = review(&world, "mine", &[]).expect_code(3).json();

    assert_eq!([outside.exists(), inside.exists()], [false, true]);
    assert_eq!(report["findings"][0]["reviewer"], "mine");
    let section = &report["sections"][0];
    assert_eq!(section["confinement"], "landlock");
    assert!(section["unenforced"][0].as_str().unwrap().contains("it is unverified what it read"));
}
