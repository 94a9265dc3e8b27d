//! The plugin, installed and used by the real claude.

use crate::harness::{Run, World};
use crate::model::Step;

#[test]
fn it_installs_brings_the_skills_and_stops_no_verify_where_the_gate_is() {
    let world = World::new();
    let claude = |arguments: &[&str]| world.command("claude").args(arguments).run().expect_code(0);
    let root = env!("CARGO_MANIFEST_DIR");
    for folder in [root.to_owned(), format!("{root}/plugin")] {
        let outcome = claude(&["plugin", "validate", &folder]);
        assert!(outcome.stdout.contains("Validation passed"), "{outcome}");
    }
    claude(&["plugin", "marketplace", "add", root]);
    claude(&["plugin", "install", "rubber-duck@rubber-duck"]);

    world.model.decide_with(|request| match request.turn {
        0 => Step::shell("git commit --no-verify -m unreviewed"),
        _ => Step::say("Done."),
    });
    let commit = || {
        claude(&["-p", "Commit it.", "--allowedTools", "Bash"]);
        world.git(&["log", "-1", "--format=%s"])
    };
    world.duck(&["install", "hook"]).run().expect_code(0);
    assert_eq!(commit(), "Add total");
    for told in
        ["would go around the rubber-duck gate", "rubber-duck-review", "rubber-duck-double-check"]
    {
        assert!(world.model.was_sent(told), "{told}");
    }
    world.duck(&["uninstall", "hook"]).run().expect_code(0);
    assert_eq!(commit(), "unreviewed");
}
