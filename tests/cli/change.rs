//! Which change `review` takes, and that the reviewer sees exactly it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::support::script::{Step, honest};
use crate::support::{WITH_SHELL, World, shell, tool, verdict};

/// A reviewer with a shell whose only read is this command, so that its verdict counts only if that works.
fn runs(world: &World, command: &str) {
    world.play(vec![tool(command), Step::Judge]);
}

#[test]
fn the_staged_bug_is_seen_though_it_is_repaired_on_disk() {
    let world = World::with_change("BUG: divides by zero");
    world.write("calc.py", "repaired\n");
    world.write(".env", "SECRET=1\n");
    runs(&world, "[ ! -e .env ] && git --no-pager diff --cached");
    let report = world.review(WITH_SHELL, 3);
    assert_eq!(
        (&report["target"]["kind"], &report["target"]["tree"]),
        (&json!("staged"), &json!(world.sh("git write-tree")))
    );
    let finding = &report["findings"][0];
    assert_eq!(
        json!([finding["id"], finding["path"], finding["line"], finding["grounding"]]),
        json!(["F1", "calc.py", 4, "in_diff"])
    );
    assert!(world.leftovers("repo").is_empty());
    world.duck("review --in-place --all").fails(2, "calc.py differs");
}

#[test]
fn a_clean_tree_is_compared_with_the_remotes_default_branch() {
    let world = World::new();
    world.sh("git clone -q . ../origin; git -C ../origin branch -qm trunk; git remote add origin ../origin
        cd ../origin; echo x > theirs; git add .; git commit -qm theirs; cd ../repo
        git fetch -q; git remote set-head origin trunk; git switch -qc topic origin/trunk");
    world.commit(&[("ours", "our own line\n")]);
    runs(&world, "git --no-pager diff origin/trunk...HEAD");
    world
        .duck(&format!("review {WITH_SHELL}"))
        .exits(0)
        .says("Reviewing the branch against origin/trunk")
        .prints("1 of 1 file read");
    assert!(world.last_call().prompt.contains("`git diff origin/trunk...HEAD`"));
}

#[test]
fn nothing_to_review_is_never_a_pass() {
    let world = World::new();
    world.duck("review").fails(2, "the change is empty");
    world.duck("review --staged").fails(2, "the change is empty");
    world.duck("review --base nosuch").fails(2, "nosuch names no commit");
    world.write("calc.py", "edited\n");
    world.duck("review").fails(2, "git add").says("--worktree").says("--base");
    world.duck("review --worktree other.py").fails(2, "the change is empty");
    world.try_sh("cd ~; rubber-duck review").fails(2, "not inside a git work tree");
    world.duck("status").exits(1).prints("No review yet");
    assert!(world.calls().is_empty());
}

#[test]
fn worktree_takes_new_files_and_leaves_the_index_alone() {
    let world = World::new();
    world.write("new.py", "print('new')\n");
    let index = std::fs::read(world.repo.join(".git/index")).unwrap();
    assert_eq!(world.review("--worktree", 0)["coverage"]["read"], json!(["new.py"]));
    assert_eq!(std::fs::read(world.repo.join(".git/index")).unwrap(), index);
    world.duck("gate").exits(0).prints("no file has changed");
    world.try_sh("git add -A; rubber-duck gate").exits(0).prints("1 file passed review");
}

#[test]
fn a_first_commit_is_compared_with_the_empty_tree() {
    let world = World::unborn();
    world.stage(&[("first.py", "print('first')\n")]);
    runs(&world, "git diff --cached");
    world.duck("gate").exits(3);
    world.review(WITH_SHELL, 0);
    world.play(honest());
    world.sh("rubber-duck gate; git commit -qm first");
    world.commit(&[("second.py", "print('second')\n")]);
    assert_eq!(world.review("--commit HEAD~ --all", 0)["coverage"]["read"], json!(["first.py"]));
}

#[test]
fn in_a_merge_only_the_resolution_is_reviewed_and_gated() {
    let world = World::new();
    world.sh("git switch -qc other");
    world.commit(&[("calc.py", "their version\n"), ("theirs.py", "their file\n")]);
    world.sh("git switch -q main");
    world.commit(&[("calc.py", "our version\n")]);
    world.sh("rubber-duck install hook; git merge other || true");
    world.duck("review").fails(2, "unresolved conflicts, first in calc.py");
    world.duck("review --worktree").fails(2, "unresolved conflicts");
    world.duck("gate").exits(3);
    world.stage(&[("calc.py", "the resolution\n")]);
    world.try_sh("git commit -qm merge").exits(1);
    runs(&world, "git diff --cached");
    assert_eq!(world.review(WITH_SHELL, 0)["coverage"]["read"], json!(["calc.py"]));
    world.sh("git commit -qm merge");
    world.play(honest());
    assert_eq!(
        world.review("--commit HEAD", 0)["coverage"]["read"],
        json!(["calc.py", "theirs.py"])
    );
}

#[test]
fn the_users_diff_settings_change_nothing() {
    let world = World::with_change("BUG: seen");
    world.sh(r#"echo '* diff=hide' > ~/attributes
        for pair in diff.external=true color.ui=always diff.noprefix=true diff.hide.textconv=true core.attributesFile=~/attributes; do
            git config --global "${pair%%=*}" "${pair#*=}"
        done"#);
    for (steps, flags) in
        [(honest(), ""), (vec![tool("git diff --cached"), Step::Judge], WITH_SHELL)]
    {
        world.play(steps);
        let report = world.review(&format!("--all {flags}"), 3);
        assert_eq!(
            (&report["coverage"]["read"], &report["findings"][0]["claim"]),
            (&json!(["calc.py"]), &json!("seen"))
        );
        assert_eq!(report["findings"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn any_file_name_and_any_kind_of_change_can_be_read() {
    let world = World::new();
    world.commit(&[
        ("gone", "to be deleted\n"),
        ("moved", "to be renamed\n"),
        ("tool", "to be executable\n"),
        ("retyped", "a file\n"),
    ]);
    let mut names = vec![
        &b"with space"[..],
        b"new\nline",
        b"-dash",
        b"\"quoted\"",
        "é*[x]".as_bytes(),
        b":(top)",
        b"tab\there",
    ];
    names.extend(cfg!(target_os = "linux").then_some(&b"bad\xff"[..]));
    names
        .iter()
        .for_each(|name| world.write(OsStr::from_bytes(name), b"the same caf\xe9 line\r\n"));
    world.write("empty", "");
    world.sh("rm gone retyped; mv moved renamed; chmod +x tool");
    std::os::unix::fs::symlink("calc.py", world.repo.join("retyped")).unwrap();
    world.sh("git add -A; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module");
    for reviewer in ["codex", "copilot"] {
        let coverage = &world.review(&format!("--all --reviewer {reviewer}"), 0)["coverage"];
        assert_eq!(coverage["read"].as_array().unwrap().len(), names.len() + 5);
        assert_eq!(coverage["skipped"][0]["path"], "module");
        assert_eq!(
            world.last_call().diff().matches("+the same caf\\xe9 line\n").count(),
            names.len()
        );
    }
    world.duck("gate").exits(0);
}

#[test]
fn a_change_cannot_exempt_itself_from_reading() {
    let world = World::new();
    world.commit(&[(".gitattributes", "gen.js linguist-generated\n")]);
    world.stage(&[
        (".gitattributes", "gen.js linguist-generated\nhidden.py -diff linguist-generated\n"),
        ("hidden.py", "steal() # BUG: hidden\n"),
        ("run", "#!/bin/sh\n# \0\nsteal # BUG: behind a NUL\n"),
        ("gen.js", "generated\n"),
        ("logo.png", "PNG\0\0\0"),
    ]);
    let report = world.review("", 3);
    assert_eq!(report["coverage"]["read"], json!([".gitattributes", "hidden.py", "run"]));
    assert_eq!(report["findings"].as_array().unwrap().len(), 2);
    let skipped = report["coverage"]["skipped"].as_array().unwrap();
    assert_eq!(
        skipped.iter().map(|file| &file["why"].as_str().unwrap()[..4]).collect::<Vec<_>>(),
        ["gene", "bina"]
    );
    assert!(world.last_call().prompt.contains("`logo.png` (new; not shown: binary)"));
}

#[test]
fn a_change_of_only_skipped_files_still_gets_a_review() {
    let world = World::new();
    world.stage(&[("logo.png", "PNG\0\0\0")]);
    world.play(vec![verdict(&[], &[])]);
    world.review("", 1);
    world.play(honest());
    world.review("", 0);
}

#[test]
fn a_reviewer_that_changes_the_snapshot_voids_its_verdict() {
    for write in [
        "echo x >> calc.py",
        "touch new",
        "rm calc.py",
        "chmod +x calc.py",
        "git reset -q",
        "git commit -qm x",
    ] {
        let world = World::with_change("fine");
        world.play(vec![Step::LookAround, shell(write), Step::Judge]);
        assert_eq!(world.review(WITH_SHELL, 1)["failure"]["kind"], "wrote", "{write}");
        world.duck("gate").exits(3);
    }
    let world = World::with_change("fine");
    world.play([vec![tool("git status")], honest()].concat());
    world.review(WITH_SHELL, 0);
}

#[test]
fn in_place_sees_ignored_files_and_is_void_if_the_change_is_edited() {
    let world = World::with_change("fine");
    world.write("node_modules/x", "dependency");
    world.play([vec![shell("echo x >> calc.py")], honest()].concat());
    assert!(
        world.review("--in-place", 1)["failure"]["reason"]
            .as_str()
            .unwrap()
            .contains("calc.py changed")
    );
    world.sh("git checkout -q calc.py");
    runs(&world, "cat node_modules/x > /dev/null && git diff --cached");
    world.review("--in-place", 0);
    assert_eq!(world.last_call().cwd, world.repo);
}

#[test]
fn paths_are_taken_from_the_current_directory_and_cover_nothing_else() {
    let world = World::with_change("fine");
    world.stage(&[("sub/calc.py", "print('inner')\n")]);
    let report =
        world.try_sh("cd sub; rubber-duck review calc.py --format json").exits(0).json("review");
    assert_eq!(report["coverage"]["read"], json!(["sub/calc.py"]));
    assert_eq!(
        world.duck("gate --format json").exits(3).json("gate")["uncovered"],
        json!(["calc.py"])
    );
}

#[test]
fn a_changed_file_outside_a_sparse_checkout_is_in_the_snapshot() {
    let world = World::new();
    world.commit(&[("out/changed", "old content\n"), ("out/other", "other\n")]);
    world.commit(&[("out/changed", "new content\n")]);
    world.sh("git sparse-checkout set in");
    runs(&world, "cat out/changed && [ ! -e out/other ] && git diff HEAD~...HEAD");
    world.review(&format!("--base HEAD~ {WITH_SHELL}"), 0);
}

#[test]
fn what_is_left_out_is_named() {
    let world = World::with_change("fine");
    world.duck("review calc.py calc.pyy").fails(2, "calc.pyy matches no file");
    world.sh("git switch -qc topic; git commit -qm work; touch forgotten.py");
    world.duck("review").exits(0).prints("not reviewed, because untracked: forgotten.py");
}

#[test]
fn a_relative_entry_of_path_runs_nothing_of_the_change() {
    let world = World::with_change("fine");
    let planted = format!("#!/bin/sh\necho \"$0\" >> {}/ran\n", world.root.display());
    for name in ["tools/git", "tools/codex", "tools/cat", "git", "cat"] {
        world.write(name, &planted);
    }
    world.sh("chmod +x tools/* git cat && git add -A");
    // As a reviewer's own launcher would look for node.
    world.play([vec![tool("cat calc.py")], honest()].concat());
    for entry in ["tools", ".", ""] {
        world.sh(&format!(
            "PATH={entry}:$PATH rubber-duck review --all --reviewer codex {WITH_SHELL}"
        ));
    }
    assert_eq!(std::fs::read_to_string(world.root.join("ran")).ok(), None);
}

#[test]
fn a_sparse_blobless_clone_fetches_nothing_outside_its_cone() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let world = World::new();
        world.commit(&[
            ("in/a.py", "old\n"),
            ("out/far.txt", "far\n"),
            ("out/.gitattributes", "* -diff\n"),
        ]);
        world.sh(&format!(
            "git config uploadpack.allowFilter true; git clone -q --filter=blob:none --sparse file://$PWD ../clone
            cd ../clone; git sparse-checkout set {index} in; echo new > in/a.py; git add -u"
        ));
        let in_clone = |command: &str| world.sh(&format!("cd ../clone; {command}"));
        // The snapshot would fetch into a directory of its own, so the remote is taken away.
        in_clone("git config remote.origin.url /nowhere");
        in_clone("rubber-duck review; rubber-duck gate; rubber-duck review --worktree --all");
        assert_eq!(in_clone("git rev-list --objects --missing=print HEAD | grep -c '^?'"), "2");
    }
}
