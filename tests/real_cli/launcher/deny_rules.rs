//! What the user keeps from one agent is kept from the launcher's CLI too.

use serde_json::json;

use crate::harness::{Run, World, sample};
use crate::model::{Cli, Step};

for_each_cli!(another_agents_rule_holds);

const SECRET: &str = "kept-denied";
const DENIED: &str = "billing/eu/rates.txt";

fn another_agents_rule_holds(cli: Cli) {
    let world = World::new();
    world.write_in_repo(DENIED, SECRET);
    let search = json!({"pattern": "kept-", "output_mode": "content"});
    let search = match cli {
        Cli::Codex => Step::shell("grep -r kept- ."),
        Cli::Claude => Step::tool("Grep", search),
        Cli::Copilot => Step::tool("grep", search),
    };
    world.model.play([[Step::read(DENIED), search], sample::review()].concat());
    world.report(cli, &[]);
    let outputs = world.model.last_request().outputs;
    assert!(outputs[..2].iter().all(|output| output.contains(SECRET)), "{outputs:?}");

    world.model.forget_requests();
    world.deny_to_another_agent(cli, "billing");
    world.report(cli, &[]);
    #[cfg(target_os = "linux")]
    crate::harness::without_landlock(&mut world.launch(cli, &[])).run().expect_code(0);
    assert!(!world.model.was_sent(SECRET), "{:?}", world.model.last_request().outputs);
}

/// These are common rules of claude's, and each could keep codex's sandbox from starting.
#[test]
fn codex_still_reads_under_rules_that_overlap_or_match_many_files() {
    let world = World::new();
    for number in 0..8_200 {
        world.write_in_repo(&format!("web/node_modules/{number}.js"), "");
    }
    let denied =
        ["web/node_modules/a.pem", "b.pem", "web/node_modules/left.js", "../home/notes/c.key"];
    for file in denied {
        world.write_in_repo(file, SECRET);
    }
    let rules = ["Read(node_modules/**)", "Read(*.pem)", "Read(~/**/*.key)", "Read(./absent/file)"];
    world.write("home/.claude/settings.json", json!({"permissions": {"deny": rules}}).to_string());
    let attempt = Step::shell(format!("cat {}", denied.join(" ")));
    world.model.play([attempt].into_iter().chain(sample::review()));

    let outcome = world.launch(Cli::Codex, &[]).run();

    let outputs = world.model.last_request().outputs;
    assert!(!outputs[0].contains(SECRET) && outputs[1].contains(sample::ADDED_LINE), "{outputs:?}");
    outcome.expect_code(0);
}

#[test]
fn codex_gets_the_globs_where_the_matches_are_too_many_to_name() {
    let world = World::new();
    for number in 0..80 {
        let deep = format!("{}/", "long-name-".repeat(20)).repeat(5);
        world.write_in_repo(&format!("{deep}{number}/billing/rates.txt"), SECRET);
    }
    world.model.play([Step::shell("grep -rh kept- .")].into_iter().chain(sample::review()));
    world.report(Cli::Codex, &[]);
    assert!(world.model.was_sent(SECRET));

    world.model.forget_requests();
    world.deny_to_another_agent(Cli::Codex, "billing");
    world.report(Cli::Codex, &[]);
    assert!(!world.model.was_sent(SECRET));
}
