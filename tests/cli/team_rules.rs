//! The rule files that teams keep for other tools.

use serde_json::json;

use crate::support::{World, write};

/// The words that start with `RULE-` in the prompt for a change of this file, in order.
fn rules_for(world: &World, path: &str) -> String {
    world.stage(&[(path, "x = 1\n")]);
    let prompt = world.duck("prompt").exits(0).stdout;
    world.sh("git reset -q --hard");
    Vec::from_iter(prompt.split_whitespace().filter_map(|word| word.strip_prefix("RULE-")))
        .join(" ")
}

#[test]
fn each_tools_rules_go_to_their_files_and_to_no_others() {
    let world = World::new();
    let coderabbit = "reviews:\n  path_filters: ['!**/*.py']\n  path_instructions:\n    - path: '**/*.py'\n      instructions: RULE-rabbit\n";
    world.commit(&[
        (".coderabbit.yaml", coderabbit),
        (".gemini/styleguide.md", "RULE-style"),
        (".claude/CLAUDE.md", "RULE-claude"),
        (".claude/rules/deep/python.md", "---\npaths: **/*.py\n---\nRULE-python"),
        (".github/copilot-instructions.md", "RULE-copilot"),
        (".github/instructions/a.instructions.md", "---\napplyTo: '**/*.ts,*.tsx'\n---\nRULE-ts"),
        (
            ".github/instructions/b.instructions.md",
            "---\napplyTo: '**'\nexcludeAgent: code-review\n---\nRULE-no",
        ),
        (".cursor/rules/asked.mdc", "---\ndescription: On request\nglobs:\n---\nRULE-no"),
        (".cursor/rules/notes.md", "RULE-no"),
        ("web/.cursor/rules/always.mdc", "---\nglobs: none\nalwaysApply: true\n---\nRULE-always"),
        ("web/.cursor/BUGBOT.md", "RULE-bugbot [more](../../docs/more.md)"),
        ("docs/more.md", "RULE-linked [further](further.md)"),
        ("docs/further.md", "RULE-no"),
        ("web/GEMINI.md", "RULE-gemini"),
    ]);
    assert_eq!(rules_for(&world, "api/a.py"), "style claude copilot rabbit python");
    assert_eq!(
        rules_for(&world, "web/a.tsx"),
        "style claude copilot ts bugbot linked gemini always"
    );

    world.stage(&[("a.py", "x = 1\n")]);
    world.duck("review --dry-run").exits(0).prints("\n          .claude/rules/deep/python.md\n");
    assert_eq!(world.review("", 0)["coverage"]["read"], json!(["a.py"]));
}

#[test]
fn imports_stay_in_the_base_end_in_a_circle_and_bring_each_text_once() {
    let world = World::new();
    write(&world.home.join("own.md"), "RULE-no");
    world.write("../outside.md", "RULE-no");
    world.write("docs/untracked.md", "RULE-no");
    let outside = world.root.join("outside.md");
    let mentions = format!(
        "RULE-root @AGENTS.md, `@docs/code.md` @~/own.md @../outside.md @{} @docs/untracked.md @ann @.env",
        outside.display()
    );
    world.commit(&[
        ("CLAUDE.md", &mentions),
        ("AGENTS.md", "RULE-agents See @docs/a.md."),
        ("GEMINI.md", "RULE-agents See @docs/a.md.\r\n"),
        ("docs/a.md", "RULE-a @b.md"),
        ("docs/b.md", "RULE-b @a.md"),
        ("docs/code.md", "RULE-no"),
        (".env", "PASSWORD=RULE-no-7f3a9c21d4\n"),
    ]);
    assert_eq!(rules_for(&world, "a.py"), "agents a b root");
    world.stage(&[("docs/b.md", "Anything goes.")]);
    let dry_run = world.duck("review --dry-run").prints("the rules in ~/own.md were not used");
    assert!(dry_run.stdout.contains("docs/untracked.md") && !dry_run.stdout.contains("in ann"));
    assert!(!world.duck("prompt").stdout.contains("7f3a9c21d4"));
}

#[test]
fn linked_folders_are_followed_inside_the_tree_and_under_the_deny_rules() {
    let world = World::new();
    world.write("../outside/a.md", "RULE-no");
    world.sh(
        "mkdir -p tools/rules; ln -s tools .claude; ln -s ../../docs tools/rules/shared
        ln -s . tools/rules/circle; ln -s ../../../outside tools/rules/out; ln -s AGENTS.md AGENTS.md
        git add .",
    );
    world.commit(&[("docs/a.md", "RULE-shared"), ("docs/private.md", "RULE-no")]);
    let deny = json!({"permissions": {"deny": ["Read(**/docs/private.md)"]}});
    write(&world.home.join(".claude/settings.json"), deny.to_string());
    assert_eq!(rules_for(&world, "a.py"), "shared");
    world.stage(&[("a.py", "x = 1\n")]);
    world.duck("review --dry-run").prints("AGENTS.md were not used: it is a link to no file");
}

#[test]
fn the_room_for_rules_follows_the_window_and_the_result_names_what_had_none() {
    let world = World::new();
    let long = |name: &str| format!("{}RULE-{name}\n", "Keep each module small.\n".repeat(1_000));
    world.commit(&[("REVIEW.md", &long("review")), ("AGENTS.md", &long("agents"))]);
    assert_eq!(rules_for(&world, "a.py"), "review agents");
    world.configure("context_tokens = 64000");
    assert_eq!(rules_for(&world, "a.py"), "review");
    world.stage(&[("a.py", "x = 1\n")]);
    world.duck("review").exits(0).prints("AGENTS.md were cut after 8 KB of 24 KB");
}

#[test]
fn a_text_that_two_folders_have_goes_once_under_both_names() {
    let world = World::new();
    world.commit(&[("lib/AGENTS.md", "RULE-same"), ("src/AGENTS.md", "RULE-same")]);
    world.stage(&[("lib/a.py", "x = 1\n"), ("src/b.py", "y = 2\n")]);
    let prompt = world.duck("prompt").prints("From `lib/AGENTS.md` and `src/AGENTS.md`").stdout;
    assert_eq!(prompt.matches("RULE-same").count(), 1);
}
