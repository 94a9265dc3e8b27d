//! Finding the repository from a checkout's remotes.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use super::scene::*;
use crate::github::REPO;
use crate::harness::Run;

/// A scene with a ready verdict, so that each further run costs no review. ssh reads its settings from
/// the account's real home, so the one on `PATH` here is told to read ours.
fn with_ssh_aliases() -> Scene {
    let mut scene = Scene::new(SOUND);
    scene.check(&[], 0);
    let aliases = "Host github.localhost-work Work\nHostName github.localhost\n\
        Host mirror\nHostName gitlab.localhost\n";
    let (ssh, settings) = (which::which("ssh").unwrap(), scene.world.write("aliases", aliases));
    let script =
        format!("#!/bin/sh\nexec '{}' -F '{}' \"$@\"\n", ssh.display(), settings.display());
    let wrapper = scene.world.write("own-ssh/ssh", script);
    fs_err::set_permissions(&wrapper, PermissionsExt::from_mode(0o755)).unwrap();
    let path = scene.world.command("sh").args(["-c", "printf %s \"$PATH\""]).run().stdout;
    scene.world.set_env("PATH", format!("{}:{path}", wrapper.parent().unwrap().display()));
    scene
}

fn by_number(scene: &Scene) -> Command {
    scene.world.duck(&["double-check", "7", "--reviewer", "claude"])
}

#[track_caller]
fn expect_found(scene: &Scene, command: &mut Command) {
    expect_in(marker(&command.run().expect_code(0)), &["acme/shop#7", "verdict carried"]);
    // The run has also seen that this checkout is one of that repository.
    let checkout = format!("REPO_DIR: {}\n", scene.world.repo.display());
    expect_in(&scene.output("01-setup/handoff.md"), &[&checkout]);
}

#[test]
fn an_alias_of_ssh_or_of_git_leads_to_its_host() {
    let scene = with_ssh_aliases();
    scene.world.git(&["config", "url.http://github.localhost/acme/.insteadOf", "acme:"]);
    for url in ["git@github.localhost-work:acme/shop.git", "ssh://git@Work/acme/shop", "acme:shop"]
    {
        scene.world.git(&["remote", "set-url", "origin", url]);
        expect_found(&scene, by_number(&scene).env_remove("GH_HOST"));
    }
}

#[test]
fn a_remote_on_a_host_that_gh_does_not_know_is_passed_over() {
    let scene = with_ssh_aliases();
    scene.world.git(&["remote", "add", "upstream", "mirror:other/shop"]);
    scene.world.git(&["remote", "add", "github", "https://gitlab.localhost/other/shop"]);
    scene.world.git(&["remote", "add", "own", "https://gitserver/other/shop"]);
    let mut with_enterprise_token = by_number(&scene);
    with_enterprise_token.env_remove("GH_HOST").env("GH_ENTERPRISE_TOKEN", "dummy");
    expect_found(&scene, &mut by_number(&scene));
    expect_found(&scene, &mut with_enterprise_token);

    scene.world.git(&["remote", "remove", "origin"]);
    let refused = with_enterprise_token.run().expect_code(2);
    expect_in(&refused.stderr, &["no checkout with a GitHub remote", "GH_HOST"]);
}

#[test]
fn the_repository_that_gh_was_told_of_comes_first() {
    let scene = with_ssh_aliases();
    scene.world.git(&["remote", "add", "upstream", "http://github.localhost/other/shop"]);
    expect_in(marker(&by_number(&scene).run().expect_code(4)), &["other/shop#7 does not exist"]);
    expect_found(&scene, by_number(&scene).env("GH_REPO", REPO));
    expect_in(&by_number(&scene).env("GH_REPO", "shop").run().expect_code(2).stderr, &["GH_REPO"]);

    scene.world.git(&["config", "remote.origin.gh-resolved", "base"]);
    expect_found(&scene, &mut by_number(&scene));
    scene.world.git(&["remote", "set-url", "origin", "http://github.localhost/guest/shop"]);
    scene.world.git(&["config", "remote.origin.gh-resolved", REPO]);
    expect_found(&scene, &mut by_number(&scene));
}
