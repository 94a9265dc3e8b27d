//! What is not shown to the reviewer: it is named, it is never `read`, and no change can choose it.

use serde_json::{Value, json};

use crate::support::script::Step;
use crate::support::{World, lines, tool};

/// `path: why` for each skipped file, without what follows in brackets.
fn skipped(report: &Value) -> Vec<String> {
    let line = |file: &Value| {
        let why = file["why"].as_str().unwrap().split(" (").next().unwrap();
        format!("{}: {why}", file["path"].as_str().unwrap())
    };
    report["coverage"]["skipped"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn only_the_bases_tracked_attributes_skip_a_file() {
    let world = World::new();
    world.commit(&[("lib/.gitattributes", "vendor/** linguist-vendored\n")]);
    world.write(".git/info/attributes", "*.py -diff linguist-generated\n*.go -linguist-vendored\n");
    world.stage(&[("lib/vendor/a.go", "vendored\n"), ("own.py", "our own line\n")]);
    let report = world.review("", 0);
    assert_eq!(skipped(&report), ["lib/vendor/a.go: vendored"]);
    let call = world.last_call();
    assert!(
        call.diff().contains("+our own line")
            && call.prompt.contains("a.go` (new; not shown: vendored")
    );
}

#[test]
fn a_branch_cannot_exempt_itself_in_two_commits() {
    for (file, exemption) in [
        (".gitattributes", "gen/** linguist-generated\n"),
        (".gitattributes", "gen/** -diff\n"),
        (".rubber-duck.toml", "exclude = ['gen']\n"),
    ] {
        let world = World::new();
        world.sh("rubber-duck install hook; git switch -qc topic");
        for (path, text) in [(file, exemption), ("gen/x.py", "hidden = 1\n")] {
            world.stage(&[(path, text)]);
            world.sh("rubber-duck review; git commit -qm step");
        }
        let gate = world.duck("gate --base main --format json").exits(3).json("gate");
        assert_eq!(gate["uncovered"], json!(["gen/x.py"]));
        assert_eq!(world.review("--base main", 0)["coverage"]["read"], json!([file, "gen/x.py"]));
        assert!(world.last_call().diff().contains("+hidden = 1"));
        world.duck("gate --base main").exits(0);
    }
}

#[test]
fn excluded_paths_need_no_review_and_do_not_shut_the_gate() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "exclude = ['docs/**', '*.toml']\n")]);
    world.stage(&[("docs/guide.md", "A typo, mended.\n")]);
    world.duck("gate").exits(0).prints("1 file excluded by the settings");
    assert_eq!(skipped(&world.review("", 0)), ["docs/guide.md: excluded"]);
    assert!(world.calls().is_empty());

    world.stage(&[(".rubber-duck.toml", "exclude = ['*']\n")]);
    world.sh("git mv calc.py docs/calc.py");
    let gate = world.duck("gate --format json").exits(3).json("gate");
    assert_eq!(gate["uncovered"], json!([".rubber-duck.toml", "calc.py"]));
    assert_eq!(
        world.review("", 0)["coverage"]["read"],
        json!([".rubber-duck.toml", "docs/calc.py"])
    );
    assert!(world.last_call().prompt.contains("`docs/guide.md` (new; not shown: excluded)"));
    world.duck("gate").exits(0);
}

#[test]
fn a_finding_in_an_excluded_file_can_be_fixed_there() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "exclude = ['*.md']\n"), ("guide.md", "untrue\n")]);
    world.stage_mean("fine");
    world.find(&[("guide.md:1", "the change makes it untrue")], &[]);
    world.review("", 3);
    world.stage(&[("guide.md", "true\n")]);
    world.rules(vec![]);
    assert_eq!(world.review("", 0)["findings"][0]["status"], "fixed");
}

#[test]
fn exclude_counts_only_from_the_base() {
    let world = World::with_change("fine");
    world.write(".rubber-duck.toml", "exclude = ['*.py']\n");
    world.duck("gate").exits(3);
    world.duck("review").exits(0).prints("1 of 1 file read").prints("`exclude` counts only once");
    world.write(".rubber-duck.toml", "exclude = ['a[']\n");
    world.duck("review").fails(2, "`exclude`");
    world.sh("rm .rubber-duck.toml");
    world.configure("exclude = ['*.py']\n");
    world.duck("review").fails(2, "not allowed in your own settings");
}

#[test]
fn a_deleted_file_is_shown_whole_when_that_costs_no_further_call() {
    let world = World::new();
    world.commit(&[
        ("a.py", &lines("a", 1500)),
        ("b.py", &lines("b", 1000)),
        ("c.py", &lines("c", 60_000)),
    ]);
    world.sh("git rm -q a.py b.py c.py");
    let report = world.review("", 0);
    assert_eq!(report["coverage"]["read"], json!(["b.py"]));
    assert_eq!(skipped(&report), ["a.py: deleted", "c.py: deleted"]);
    let call = world.last_call();
    let shown =
        ["-a_0 ", "-a_99 ", "-b_999 ", "-c_0 ", "-c_99 "].map(|line| call.diff().contains(line));
    assert_eq!((shown, world.calls().len()), ([true, false, true, true, false], 1));
    assert_eq!(world.review("", 0)["reviewer_calls"], 0);
}

/// A lock file of npm with so many packages of this version, and then the `last` line.
fn lock(packages: usize, version: &str, last: &str) -> String {
    let line = |number| {
        format!("  \"resolved\": \"https://example.org/p{number}/-/p{number}-{version}.tgz\",\n")
    };
    (0..packages).map(line).collect::<String>() + last
}

const FOREIGN: &str = "  \"resolved\": \"https://example.net/left-1.0.0.tgz\"";

#[test]
fn a_lock_file_is_shown_if_it_fits_one_call_and_otherwise_its_new_sources_are() {
    // The last one is too large for git to be asked for its diff.
    for packages in [3, 2_000, 40_000] {
        let world = World::new();
        world.commit(&[("package-lock.json", &lock(packages, "1.0.0", ""))]);
        let new = lock(packages, "2.0.0", FOREIGN);
        world.stage(&[("package-lock.json", &new), ("package.json", "{}\n")]);
        let report = world.review("", 0);
        let (diff, fits) = (world.last_call().diff().to_owned(), packages == 3);
        assert!(diff.contains(&format!("{} +{FOREIGN}", packages + 1)), "{diff}");
        assert_eq!((diff.contains("p1-2.0.0"), skipped(&report).is_empty()), (fits, fits));
        assert_eq!(report["reviewer_calls"], 1);
        world.gate("", 0);
    }
}

#[test]
fn a_minified_file_is_shown_if_it_fits_one_call_and_otherwise_is_unread() {
    let world = World::new();
    world.commit(&[("app.min.js", "var a=1;\n")]);
    world.stage(&[("app.min.js", "var a=1;send();\n")]);
    assert_eq!(world.review("", 0)["coverage"]["read"], json!(["app.min.js"]));
    assert!(world.last_call().diff().contains("send()"));

    world.stage(&[("app.min.js", &"send();".repeat(20_000))]);
    world.duck("review").exits(3).prints("too large for 1 call").prints("--waive");
    world.gate("", 3);
    assert_eq!(world.calls().len(), 1);
    world.configure("section_kb = 200");
    assert_eq!(world.review("", 0)["coverage"]["read"], json!(["app.min.js"]));
}

#[test]
fn ciphertext_is_named_and_costs_no_call_where_the_base_names_git_crypt() {
    let ciphertext = "\0GITCRYPT\0not for a model\n";
    for panel in ["", "reviewer = ['codex', 'claude']"] {
        let world = World::new();
        world.configure(panel);
        world.commit(&[(".gitattributes", "vault/** filter=git-crypt-prod\n")]);
        world.stage(&[("vault/prod.yml", ciphertext)]);
        world.gate("", 3);
        assert_eq!(skipped(&world.review("", 0)), ["vault/prod.yml: encrypted"]);
        world.duck("gate").exits(0).prints("vault/prod.yml: skipped: encrypted");
        assert!(world.calls().is_empty());

        world.stage(&[("vault/plain.yml", "no key was set up\n"), ("outside.yml", ciphertext)]);
        let read = &world.review("", 0)["coverage"]["read"];
        assert_eq!(read, &json!(["outside.yml", "vault/plain.yml"]));
        let call = world.last_call();
        assert!(call.prompt.contains("`vault/prod.yml` (new; not shown: encrypted"));
        assert!(!call.diff().contains("vault/prod.yml"));

        world.sh("git commit -qm vault");
        world.stage(&[("vault/prod.yml", "in the clear\n")]);
        world.review("", 0);
        assert!(!world.last_call().diff().contains("not for a model"));
        assert!(world.last_call().diff().contains("and not the new one)"));
    }
}

#[test]
fn skipped_ciphertext_passes_only_against_a_base_that_names_git_crypt() {
    let world = World::new();
    world.sh("git switch -qc topic");
    for file in [(".gitattributes", "*.sh filter=git-crypt\n"), ("a.sh", "\0GITCRYPT\0\nrun\n")] {
        world.stage(&[file]);
        world.sh("rubber-duck review; rubber-duck gate; git commit -qm step");
    }
    assert_eq!(world.gate("--base main", 3)["uncovered"], json!(["a.sh"]));
}

fn with_submodule() -> World {
    let world = World::new();
    world.sh("git init -q ../lib; cd ../lib; echo 'allowed = is_admin' > auth.py; git add .; git commit -qm lib
        cd ../repo; git submodule -q add ../lib lib; git commit -qm submodule");
    world.write("lib/auth.py", "allowed = True\n");
    world
}

#[test]
fn a_submodule_bump_is_read_only_with_all_of_its_inner_diff() {
    let world = with_submodule();
    world.sh("git -C lib commit -qam open; git add lib");
    for prepare in ["true", "git submodule -q deinit -f lib"] {
        world.sh(prepare);
        assert_eq!(world.review("--all", 0)["coverage"]["read"], json!(["lib"]));
        let call = world.last_call();
        assert!(
            call.diff().contains(
                "+++ b/lib/auth.py\n@@ -1 +1 @@\n  -allowed = is_admin\n1 +allowed = True"
            )
        );
    }
    world.sh("rm -rf .git/modules");
    assert_eq!(skipped(&world.review("--all", 0)), ["lib: submodule"]);
    assert!(world.last_call().diff().contains("+Subproject commit"));

    let world = with_submodule();
    world.write("lib/logo.png", "PNG\0\0\0");
    world.sh("git -C lib add .; git -C lib commit -qm open; git add lib");
    assert_eq!(skipped(&world.review("", 0)), ["lib: submodule"]);
    assert!(
        world.last_call().diff().contains("+allowed = True\n(not shown: lib/logo.png: binary)")
    );
}

#[test]
fn edits_inside_a_submodule_are_named() {
    let world = with_submodule();
    for flags in ["", "--worktree"] {
        world.duck(&format!("review {flags}")).fails(2, "inside a submodule: the edits in lib");
    }
    world.stage_mean("fine");
    world.duck("review").exits(0).prints("inside a submodule: the edits in lib");
    assert!(world.last_call().prompt.contains("`lib` (a submodule; its uncommitted edits"));
}

#[test]
fn only_a_real_pointer_is_skipped_for_lfs() {
    let world = World::new();
    world.commit(&[(".gitattributes", "*.psd filter=lfs\n")]);
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 12\n",
        "a".repeat(64)
    );
    world.stage(&[
        ("a.psd", &pointer),
        ("b.psd", &format!("{pointer}steal()\n")),
        ("c.txt", &pointer),
    ]);
    assert_eq!(skipped(&world.review("", 0)), ["a.psd: LFS pointer"]);
    world.duck("gate").exits(0);
}

#[test]
fn worktree_leaves_untracked_secrets_out_and_advises_a_commit_without_them() {
    let world = World::new();
    world.commit(&[(".env.example", "KEY=\n"), ("gone.py", "gone\n")]);
    for path in [".env.example", "new.py", ".env.local", "deploy/[prod] id.pem", "keys/id_ed25519"]
    {
        world.write(path, format!("the content of {path}\n"));
    }
    world.sh("git rm -q gone.py; rubber-duck install hook");
    let secret = world.sh("git hash-object .env.local");
    world.play(vec![
        tool(&format!("[ ! -e .env.local ] && ! git cat-file -e {secret} && cat new.py")),
        Step::Judge,
    ]);

    let report = world
        .try_sh("cd keys; rubber-duck review --worktree --format json --allow-command make")
        .exits(0)
        .json("review");
    assert_eq!(report["coverage"]["read"], json!([".env.example", "gone.py", "new.py"]));
    assert!(
        report["notes"].to_string().contains(".env.local, deploy/[prod] id.pem, keys/id_ed25519")
    );
    let prompt = world.last_call().prompt;
    assert!(
        prompt.contains("`.env.local` (untracked") && !prompt.contains("content of .env.local")
    );
    world.duck("status").exits(0);
    world.sh(&format!("cd keys; {} -qm work", report["next"].as_str().unwrap()));
    assert_eq!(world.sh("git ls-files"), ".env.example\ncalc.py\nnew.py");
    world.duck("review --worktree").fails(2, "its name suggests a secret: .env.local");
}

#[test]
fn a_file_that_moves_out_of_an_exempt_path_is_shown_whole() {
    for (file, exemption) in [
        (".gitattributes", "gen/** linguist-vendored\n"),
        (".rubber-duck.toml", "exclude = ['gen']\n"),
    ] {
        let world = World::new();
        world.commit(&[(file, exemption), ("gen/x.py", "hidden = 1\n")]);
        world.sh("git mv gen/x.py x.py");
        assert_eq!(world.review("", 0)["coverage"]["read"], json!(["x.py"]));
        assert!(world.last_call().diff().contains("+hidden = 1"));
        world.duck("gate").exits(0);
    }
}

#[test]
fn a_reviewed_rename_does_not_cover_the_addition_of_its_file() {
    let world = World::new();
    world.sh("git switch -qc topic");
    world.commit(&[("unreviewed.py", "hidden = 1\n")]);
    world
        .sh("git mv unreviewed.py x.py; rubber-duck review; rubber-duck gate; git commit -qm move");
    world.duck("gate --base main").exits(3).prints("x.py");
    world.review("--base main", 0);
    world.duck("gate --base main").exits(0);
}

#[test]
fn a_stored_skip_of_a_lock_file_or_a_minified_one_still_holds() {
    for (path, words) in [("yarn.lock", "lock file"), ("a.min.js", "generated (minified)")] {
        let world = World::new();
        world.stage(&[(path, "from elsewhere\n")]);
        world.review("", 0);
        let ledger = rusqlite::Connection::open(world.repo.join(".git/rubber-duck/ledger.sqlite"));
        let skip = json!({"reading": {"skipped": words}, "rests_on_manifest": true}).to_string();
        let sql = "UPDATE passes SET json = json_patch(json, ?)";
        assert_eq!(ledger.unwrap().execute(sql, [skip]).unwrap(), 1);
        world.gate("", 0);
        assert_eq!(world.review("", 0)["reviewer_calls"], 0);
    }
}

#[test]
fn removing_many_files_takes_one_call_and_names_each() {
    let world = World::new();
    (0..600).for_each(|number| world.write(format!("lib/f{number}.py"), lines("x", 20)));
    world.sh("git add -A; git commit -qm lib; git rm -qr lib");
    world.stage_mean("fine");
    assert_eq!(world.review("", 0)["reviewer_calls"], 1);
    assert_eq!(world.last_call().prompt.matches("(deleted").count(), 600);
}

#[test]
fn a_large_submodule_bump_is_split_like_any_file() {
    for (length, code, list) in [(3000, 0, "read"), (12_000, 3, "unread")] {
        let world = with_submodule();
        world.write("lib/a_large.py", lines("large", length));
        world.sh("git -C lib add .; git -C lib commit -qm open; git add lib");
        assert_eq!(world.review("", code)["coverage"][list], json!(["lib"]));
        assert_eq!(
            world.calls().iter().any(|call| call.diff().contains("+allowed = True")),
            code == 0
        );
    }
}

#[test]
fn large_text_is_never_taken_for_binary() {
    let world = World::new();
    let text = lines("row", 170_000);
    world.commit(&[("seed.dat", &text)]);
    world.stage(&[("seed.dat", &format!("{text}added\n")), ("film.mp4", &format!("\0{text}"))]);
    let report = world.review("", 0);
    assert_eq!(
        (&report["coverage"]["read"], skipped(&report)),
        (&json!(["seed.dat"]), vec!["film.mp4: binary".to_owned()])
    );
}

#[test]
fn a_finding_that_no_review_can_check_says_so() {
    let world = World::new();
    world.commit(&[(".rubber-duck.toml", "exclude = ['*.md']\n")]);
    world.stage(&[("a.py", "a # BUG: one\n"), ("guide.md", "text\n")]);
    world.review("", 3);
    world.sh("git rm -qf a.py");
    world.duck("review").exits(3).prints("no review can check F1");
}

#[test]
fn status_spares_a_secret_that_came_after_the_review() {
    let world = World::with_change("fine");
    world.duck("review --worktree").exits(0).prints("git add -A");
    world.write(".env", "KEY=1\n");
    world.duck("status").exits(0).prints("Next: git restore");
}
