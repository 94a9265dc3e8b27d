//! `install` and `uninstall`, and what `doctor` says of the hooks.

use crate::support::World;

#[test]
fn install_respects_hooks_path_and_never_touches_another_hook() {
    let world = World::with_change("fine");
    world.sh("git config core.hooksPath .hooks; mkdir sub; cd sub; rubber-duck install hook; rubber-duck install hook");
    world.try_sh("git commit -qm x").exits(1);
    world.duck("uninstall hook").exits(0).prints(".hooks/pre-commit");
    for theirs in [
        "rubber-duck install hook; echo lint >> .hooks/pre-commit",
        "echo lint > .hooks/pre-commit",
    ] {
        let before = world.sh(&format!("({theirs}) > /dev/null; cat .hooks/pre-commit"));
        world.duck("install hook").fails(2, "is not ours");
        world.duck("uninstall hook").fails(2, "is not ours");
        assert_eq!(world.sh("cat .hooks/pre-commit"), before);
    }
}

#[test]
fn the_skill_goes_where_each_cli_looks_and_comes_out_again() {
    let world = World::new();
    for (flag, root, copilots) in
        [("", &world.home, ".copilot"), ("--project", &world.repo, ".github")]
    {
        let files = [".claude", ".agents", copilots]
            .map(|folder| root.join(folder).join("skills/rubber-duck-review/SKILL.md"));
        world.duck(&format!("install skill {flag}")).exits(0);
        assert!(files.iter().all(|file| file.is_file()));
        world.duck(&format!("uninstall skill {flag}")).exits(0);
        assert!(!files.iter().any(|file| file.parent().unwrap().exists()));
    }
}
