//! What a branch is compared with.

use crate::support::World;

fn commit(world: &World, name: &str) {
    world.commit(&[(name, &format!("print('{name}')\n"))]);
}

/// The files of a bare review, and its description.
fn planned(world: &World) -> (String, String) {
    let plan = world.review("--dry-run", 0);
    let files = plan["coverage"]["unread"].as_array().unwrap().iter();
    let files = Vec::from_iter(files.map(|file| file.as_str().unwrap())).join(" ");
    (files, plan["target"]["description"].as_str().unwrap().to_owned())
}

#[track_caller]
fn assert_plans(world: &World, files: &str, words: &str) {
    let (planned, description) = planned(world);
    assert_eq!(planned, files, "{description}");
    assert!(description.contains(words), "{description}");
}

#[test]
fn an_upstream_of_another_name_is_a_base_and_the_branch_on_its_remote_is_none() {
    let world = World::with_origin();
    world.sh("git switch -qc develop");
    commit(&world, "theirs.py");
    world.sh("git push -qu origin develop; git switch -qc topic --track origin/develop");
    commit(&world, "mine.py");
    assert_plans(&world, "mine.py", "origin/develop (the branch's upstream;");
    world.sh("git push -qu origin topic");
    assert_plans(&world, "mine.py theirs.py", "origin/main (the default branch of origin;");
}

#[test]
fn in_a_fork_the_nearest_default_branch_counts() {
    let world = World::with_origin();
    commit(&world, "theirs.py");
    world.sh("git clone -q --bare . ../upstream.git; git remote add upstream ../upstream.git; git fetch -q upstream; git switch -qc topic");
    commit(&world, "mine.py");
    assert_plans(&world, "mine.py", "upstream/main (the default branch of upstream;");
}

#[test]
fn the_setting_counts_from_the_user_and_the_default_branch_but_not_from_the_branch() {
    let world = World::with_origin();
    world.sh("git switch -qc develop");
    commit(&world, "theirs.py");
    world.sh("git push -q origin develop; git branch -m topic");
    world.commit(&[(".rubber-duck.toml", "base = 'HEAD~1'\n")]);
    commit(&world, "mine.py");
    assert_plans(&world, ".rubber-duck.toml mine.py theirs.py", "origin/main");

    world.configure("base = 'develop'");
    assert_plans(&world, ".rubber-duck.toml mine.py", "origin/develop (the `base` setting;");
    world.configure("base = 'trunk'");
    world.duck("review").fails(2, "the `base` setting, trunk, names no commit");

    world.sh("git switch -q main");
    world.commit(&[(".rubber-duck.toml", "base = 'origin/develop'\n")]);
    world.sh("git push -q origin main; git switch -q topic");
    assert_plans(&world, ".rubber-duck.toml mine.py", "the `base` setting");
}

#[test]
fn a_branch_remembers_its_base_until_that_is_gone() {
    let world = World::with_origin();
    world.sh("git switch -qc one");
    commit(&world, "lower.py");
    world.sh("git switch -qc two");
    commit(&world, "upper.py");
    world.review("--base one", 0);
    commit(&world, "upper2.py");
    assert_plans(&world, "upper.py upper2.py", "one (given earlier with --base;");
    world.sh("git switch -q one");
    assert_plans(&world, "lower.py", "origin/main");
    world.sh("git switch -q two; git branch -qD one");
    assert_plans(&world, "lower.py upper.py upper2.py", "origin/main");
}

#[test]
fn a_remembered_commit_gives_way_to_a_nearer_base() {
    let world = World::with_origin();
    commit(&world, "first.py");
    world.review("--base HEAD~1", 0);
    commit(&world, "second.py");
    world.sh("git push -q origin main");
    commit(&world, "third.py");
    assert_plans(&world, "third.py", "origin/main");
}

#[test]
fn a_local_base_that_is_behind_its_remote_is_pointed_out() {
    let world = World::with_origin();
    commit(&world, "theirs.py");
    world.sh("git push -q origin main; git switch -qc topic");
    commit(&world, "mine.py");
    assert!(world.review("--base main --dry-run", 0).get("notes").is_none());
    world.sh("git branch -qf main HEAD~2");
    world.duck("review --base main --dry-run").exits(0).prints("1 commit behind origin/main");
    world.duck("gate --base main").exits(3).says("1 commit behind origin/main");
}
