//! `review` and `gate` with git 2.34.

use crate::harness::{Run, World, installs, sample};
use crate::model::{Cli, Step};

#[test]
fn a_sparse_checkout_is_reviewed_and_gated_and_a_rebase_says_that_nothing_carries() {
    let world = World::with_empty_repository();
    world.write_script("bin/git", &format!("exec {:?} \"$@\"", installs::old_git()));
    let long = "filler = 1\n".repeat(40) + sample::BEFORE;
    world.write_in_repo(sample::FILE, &long);
    world.write_in_repo("out/side", "");
    world.commit_all("Start");
    world.git(&["sparse-checkout", "init", "--cone"]);
    world.git(&["checkout", "--quiet", "-b", "work"]);
    world.write_in_repo(sample::FILE, format!("{long}last = 1\n"));
    world.git(&["add", sample::FILE]);
    let look = Step::shell(format!("ls; git diff --cached; cat {}", sample::FILE));
    world.model.play([Step::read(sample::FILE), Step::clean_verdict()]);

    world.duck(&["gate"]).run().expect_code(3);
    world.duck(&["review", "--reviewer", "codex"]).run().expect_code(0);
    world.duck(&["gate"]).run().expect_code(0);
    assert!(world.model.last_request().outputs[0].contains("last = 1"));

    world.model.play([look, Step::clean_verdict()]);
    world.review(Cli::Codex, &["--allow-command", "true"]).expect_code(0);
    let seen = &world.model.last_request().outputs[0];
    assert!(
        seen.contains("+last = 1") && !seen.contains("out\n") && !seen.contains("error"),
        "{seen}"
    );

    world.commit_all("Add last");
    world.git(&["checkout", "--quiet", "main"]);
    world.write_in_repo(sample::FILE, format!("first = 1\n{long}"));
    world.commit_all("Add first");
    world.git(&["rebase", "--quiet", "main", "work"]);
    let gate = world.duck(&["gate", "--base", "main"]).run().expect_code(3);
    assert!(gate.stdout.contains("needs git 2.39"), "{gate}");
}

#[test]
fn an_unresolved_conflict_is_named() {
    let world = World::with_empty_repository();
    world.write_script("bin/git", &format!("exec {:?} \"$@\"", installs::old_git()));
    world.write_in_repo("a.txt", "start\n");
    world.commit_all("Start");
    world.write_in_repo("a.txt", "one\n");
    world.git(&["stash", "--quiet"]);
    world.write_in_repo("a.txt", "other\n");
    world.commit_all("Other");
    world.git(&["read-tree", "-m", "HEAD~", "HEAD", "stash"]);

    let review = world.duck(&["review", "--reviewer", "codex"]).run().expect_code(2);
    assert!(review.stderr.contains("unresolved conflicts, first in a.txt"), "{review}");
}
