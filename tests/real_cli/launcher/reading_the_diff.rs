//! The diff commands that existing prompts name work, and no other command comes with them.

use serde_json::json;

use crate::harness::{Run, World, sample};
use crate::model::{Cli, Request, Step};

for_each_cli!(
    staged_diff_arrives,
    branch_diff_arrives,
    diff_arrives_from_a_subdirectory_despite_the_users_diff_settings,
);

/// Runs the command in the prompt, or with no shell opens the file that stands in for it.
fn follow_the_prompt(request: &Request) -> Step {
    let mut quoted = request.prompt.split('`').skip(1).step_by(2);
    match (request.turn, request.cli) {
        (0, Cli::Copilot) => {
            Step::read(quoted.find(|span| span.starts_with('/')).unwrap_or("none"))
        }
        (0, _) => Step::shell(quoted.next().unwrap()),
        _ => sample::finding(),
    }
}

#[track_caller]
fn assert_diff_arrives(world: &World, cli: Cli, command: &str, directory: &str) {
    world.model.decide_with(follow_the_prompt);
    let mut launch = world.launch_with_prompt(cli, &format!("Review `{command}`.\n"), &[]);
    let outcome = launch.current_dir(world.repo.join(directory)).run();
    let outputs = world.model.last_request().outputs;
    assert!(outputs[0].contains(&format!("+    {}", sample::ADDED_LINE)), "{outputs:?}");
    outcome.expect_code(0);
}

fn staged_diff_arrives(cli: Cli) {
    assert_diff_arrives(&World::new(), cli, "git --no-pager diff --cached", ".");
}

fn branch_diff_arrives(cli: Cli) {
    let world = World::new();
    world.git(&["branch", "release/1.2"]);
    world.commit_all("Add mean");
    assert_diff_arrives(&world, cli, "git --no-pager diff release/1.2...HEAD", ".");
}

fn diff_arrives_from_a_subdirectory_despite_the_users_diff_settings(cli: Cli) {
    let mut world = World::new();
    world.write_in_repo("docs/notes.txt", "");
    world.git(&["config", "--global", "diff.external", "true"]);
    world.set_env("GIT_EXTERNAL_DIFF", "true");
    assert_diff_arrives(&world, cli, "git --no-pager diff --cached", "docs");
}

#[test]
fn claude_is_admitted_exact_commands_only() {
    let world = World::new();
    world.write_script("bin/typecheck", "echo \"checked [$*]\"");
    let refused = [
        "typecheck --strict --fix",
        "typecheck",
        "typecheck --strict && touch written",
        "typecheck --strict > written",
        "git --no-pager diff --cached --output=written",
        "git --no-pager diff main...HEAD --output=written",
        "git --no-pager diff --cached > written",
    ];
    let commands = refused.into_iter().chain(["typecheck --strict"]).map(Step::shell);
    world.model.play(commands.chain([Step::clean_verdict()]));

    world.report(Cli::Claude, &["--no-confine", "--allow-command", "typecheck --strict"]);

    let outputs = world.model.last_request().outputs;
    let ran: Vec<&String> = outputs.iter().filter(|output| output.contains("checked [")).collect();
    assert_eq!(ran, [&outputs[refused.len()]], "{outputs:#?}");
    assert!(!world.repo.join("written").exists(), "{outputs:#?}");
}

/// Versions differ in what they call the search tool, and drop an unknown name in silence.
#[test]
fn copilot_can_search() {
    let world = World::new();
    let search = json!({"pattern": "len\\(", "output_mode": "content"});
    world.model.play([Step::tool("grep", search), sample::finding()]);

    let outcome = world.launch(Cli::Copilot, &[]).run();

    let request = world.model.last_request();
    assert!(request.outputs[0].contains(sample::ADDED_LINE), "{:?}", request.outputs);
    assert_eq!(request.tools, ["view", "grep", "glob"]);
    outcome.expect_code(0);
}
