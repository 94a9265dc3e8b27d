//! The launcher's contract with callers of run-review.mts.

use std::path::PathBuf;

use serde_json::json;

use crate::support::script::{Script, Step};
use crate::support::{
    HANG, REVIEWERS, Ran, World, eventually, is_alive, recording, shell, signal, tool, verdict,
    write,
};

/// With `prompt.md` in the work tree, and a reviewer that reads the diff and finds nothing.
pub fn world() -> World {
    let world = World::with_change("fine");
    world.write("prompt.md", "Review `git --no-pager diff --cached`.\n");
    world.play(good_review());
    world
}

pub fn good_review() -> Vec<Step> {
    vec![tool("git --no-pager diff --cached"), verdict(&[], &[])]
}

/// The output file and the pid of a background launch.
pub fn background(world: &World, arguments: &str) -> (String, i32) {
    let launched = world.duck(&format!("{arguments} prompt.md --background")).exits(0);
    let lines: Vec<&str> = launched.stdout.lines().collect();
    let [file, pid] = lines[..] else { panic!("{launched:?}") };
    (
        file.strip_prefix("output-file: ").unwrap().to_owned(),
        pid.strip_prefix("pid: ").unwrap().parse().unwrap(),
    )
}

/// A capture as the old script left it.
fn old_capture(world: &World, record: &str, stream: &str) -> String {
    let directory = tempfile::tempdir_in(&world.root).unwrap().keep();
    write(&directory.join("review.status"), record);
    write(&directory.join("review.jsonl"), stream);
    directory.join("review.jsonl").display().to_string()
}

#[test]
fn a_review_prints_its_report_and_two_progress_lines() {
    let world = world();
    for reviewer in REVIEWERS {
        let ran = world.duck(&format!("{reviewer} prompt.md --stdin-prompt")).exits(0);
        assert_eq!(ran.stderr, "review stream alive\nreviewer exited (status=0)\n");
        let report = ran.json("report");
        assert_eq!(
            (&report["tool_calls"], &report["reads"], report.get("sandbox")),
            (&json!(1), &json!(1), None)
        );
        let capture = PathBuf::from(report["capture"].as_str().unwrap());
        assert!(capture.exists() && capture.parent().unwrap().parent() == Some(&world.tmp));
        assert!(capture.ends_with(if reviewer == "copilot" {
            "review.out"
        } else {
            "review.jsonl"
        }));
    }
    assert!(world.leftovers("private").is_empty());
}

#[test]
fn every_recording_gets_the_exit_code_of_its_table() {
    let world = world();
    for reviewer in REVIEWERS {
        for row in recording(&format!("{reviewer}/expected.tsv")).lines().skip(1) {
            let cells: Vec<&str> = row.split('\t').collect();
            world.play(vec![
                Step::Print(recording(&format!("{reviewer}/{}", cells[0]))),
                Step::Exit(cells[1].parse().unwrap()),
            ]);
            let ran = world.duck(&format!("{reviewer} prompt.md"));
            if cells[2] == "no" {
                ran.fails(1, "review FAILED - relaunch (").says("; output kept at ");
                continue;
            }
            let report = ran.exits(0).json("report");
            assert_eq!(report["evidence"] == "none", cells[0].ends_with(".txt"));
            if cells[0].replace('_', "-").ends_with("write-refused.jsonl") {
                assert_ne!(report["refused_writes"], json!([]), "{reviewer} {row}");
            }
        }
    }
}

#[test]
fn a_failure_that_a_relaunch_cannot_cure_names_its_kind_and_the_cure() {
    let world = world();
    for (reviewer, first, line, hint) in [
        (
            "codex",
            Step::Print(recording("codex/usage-limit.jsonl")),
            "(quota: error event: You’ve hit your usage limit",
            "hint: wait until",
        ),
        (
            "claude",
            Step::Print(recording("claude/not_logged_in.jsonl")),
            "(login: error event: Not logged in",
            "hint: log in with `claude auth login`",
        ),
        (
            "copilot",
            shell("echo \"error: unknown option '--x'\" >&2"),
            "(rejected flag: reviewer status: 1",
            "hint: check --model",
        ),
    ] {
        world.play(vec![first, Step::Exit(1)]);
        world.duck(&format!("{reviewer} prompt.md")).fails(1, line).says(hint);
    }
    world.play(vec![Step::Print(recording("codex/network-down.jsonl")), Step::Exit(1)]);
    Ran::of(world.duck_command("claude prompt.md").env("CODEX_SANDBOX_NETWORK_DISABLED", "1"))
        .fails(1, "(sandbox: ")
        .says("escalated");
}

#[test]
fn a_good_verdict_with_a_bad_exit_is_no_review() {
    let world = world();
    world.play([good_review(), vec![Step::Exit(3)]].concat());
    world.duck("codex prompt.md").fails(1, "reviewer status: 3 (stderr kept at");
    let (file, _) = background(&world, "codex");
    let waited = world.duck(&format!("codex --extract --wait {file}")).exits(1);
    assert_eq!(
        waited.stderr,
        format!("review FAILED - relaunch (recorded reviewer status: 3; output kept at {file})\n")
    );
}

#[test]
fn misuse_is_exit_2() {
    let world = world();
    for (arguments, message) in [
        ("gemini prompt.md", "gemini"),
        ("codex", "expected exactly one <prompt-file>"),
        ("codex prompt.md --wait", "--wait applies only to --extract"),
        ("codex prompt.md --timeout 5", "--timeout applies only to --extract"),
        ("codex --extract x --timeout 5", "--timeout applies only to --extract --wait"),
        ("codex --extract --wait x --timeout 0", "--timeout requires a whole number of seconds"),
        ("codex --extract --wait x --timeout", "--timeout requires a whole number of seconds"),
        ("codex --extract a b", "--extract takes exactly one <output-file>"),
        ("codex --extract --wait /nowhere/review.jsonl", "no launch record beside"),
        ("claude prompt.md --allow-command 'git diff *'", "one exact command"),
        ("claude prompt.md --allow-write /nowhere", "does not exist"),
    ] {
        world.duck(arguments).fails(2, message);
    }
    assert!(world.calls().is_empty());
}

#[test]
fn a_finished_capture_cannot_be_run_again() {
    let world = world();
    let (file, _) = background(&world, "codex");
    world.duck(&format!("codex --extract --timeout 60 --wait {file}")).exits(0);
    let directory = file.strip_suffix("/review.jsonl").unwrap();
    world.duck(&format!("monitor --capture {directory}")).fails(2, "internal");
}

#[test]
fn a_missing_reviewer_is_exit_2_at_once_or_at_extraction() {
    let world = world();
    world.uninstall("codex");
    world.duck("codex prompt.md").fails(2, "reviewer binary not found: codex");
    assert_eq!(std::fs::read_dir(&world.tmp).unwrap().count(), 0);
    let (file, _) = background(&world, "codex");
    world
        .duck(&format!("codex --extract --wait {file}"))
        .fails(2, "reviewer binary not found: codex");
}

#[test]
fn the_old_scripts_records_open_or_say_what_is_wrong() {
    let world = world();
    let stream = recording("codex/clean.jsonl");
    let extract = |reviewer: &str, record: &str| {
        world.duck(&format!("{reviewer} --extract {}", old_capture(&world, record, &stream)))
    };
    let with = |rest: &str| format!(r#"{{"tool":"codex","output":"review.jsonl"{rest}}}"#);
    assert_eq!(
        extract("codex", &with(r#","sandbox":"copy","status":"0""#)).exits(0).json("report")["sandbox"],
        "copy"
    );
    extract("codex", &with("")).fails(1, "no exit status recorded");
    extract("claude", &with("")).fails(2, "launched with reviewer 'codex', not 'claude'");
    extract("codex", &with(r#","status":0"#)).fails(2, "non-string status");
    extract("codex", &with(r#","sandbox":"x""#)).fails(2, "unknown sandbox");
    extract("codex", "nonsense").fails(2, "not a run-review capture");
    let file = old_capture(&world, &with(r#","status":"0""#), "");
    world.duck(&format!("codex --extract {file}.other")).fails(2, "output file is 'review.jsonl'");
    std::fs::remove_file(&file).unwrap();
    assert!(
        !world
            .duck(&format!("codex --extract {file}"))
            .fails(1, "cannot read output file")
            .stderr
            .contains("output kept")
    );
}

#[test]
fn a_record_with_no_monitor_is_waited_for() {
    let world = world();
    let file = old_capture(
        &world,
        r#"{"tool":"codex","output":"review.jsonl"}"#,
        &recording("codex/clean.jsonl"),
    );
    let timed_out = world.duck(&format!("codex --extract --wait {file} --timeout 1")).exits(1);
    let reason = format!("--wait timed out: no exit status recorded beside {file} after 1 s");
    assert_eq!(
        timed_out.stderr,
        format!("review FAILED - relaunch ({reason}; output kept at {file})\n")
    );
    let finish = r#"sleep 1; echo '{"tool":"codex","output":"review.jsonl","status":"0"}' > new; mv new review.status"#;
    let waited = world
        .try_sh(&format!(
            "out={file}; (cd ${{out%/*}}; {finish}) & rubber-duck codex --extract --wait $out"
        ))
        .exits(0);
    assert_eq!((waited.json("report")["capture"].as_str(), &*waited.stderr), (Some(&*file), ""));
}

#[test]
fn the_prompt_arrives_as_the_same_text_however_it_was_saved() {
    let world = world();
    let text = "- é `id` $(id) @calc.py\nsecond\n";
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [
        text.into(),
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    ] {
        world.write("prompt.md", bytes);
        world.duck("codex prompt.md").exits(0);
        assert_eq!(world.last_call().prompt, text);
    }
    for (bytes, cause) in [
        (&b"caf\xe9"[..], "not valid UTF-8"),
        (b"a\0b", "NUL"),
        (b" \r\n", "prompt file is empty"),
        (&[b'x'; (1 << 20) + 1], "limit is 1048576"),
    ] {
        world.write("prompt.md", bytes);
        world.duck("codex prompt.md").fails(2, cause);
    }
    world.duck("claude prompt.md").exits(0);
    assert_eq!(world.last_call().prompt.len(), (1 << 20) + 1);
}

#[test]
fn a_hooks_git_variables_and_github_tokens_stay_behind() {
    let world = world();
    for reviewer in REVIEWERS {
        let mut launch = world.duck_command(&format!("{reviewer} prompt.md"));
        Ran::of(
            launch
                .env("GIT_INDEX_FILE", world.repo.join(".git/index"))
                .env("GH_TOKEN", "secret")
                .env("MY_PAT", format!("ghp_{}", "x".repeat(36))),
        )
        .exits(0);
        let environment = world.last_call().environment;
        assert!(!environment.keys().any(|name| name.starts_with("GIT_")));
        assert_eq!(
            ["GH_TOKEN", "MY_PAT"].map(|name| environment.contains_key(name)),
            [reviewer == "copilot"; 2]
        );
    }
}

#[test]
fn no_reviewer_gets_a_gitlab_token_by_any_name() {
    let world = world();
    let job_token = "64_r8Kq2mVx7LpT4nZc9WbY";
    let hidden = [
        ("GITLAB_TOKEN", "secret".to_owned()),
        ("GL_TOKEN", "secret".to_owned()),
        ("CI_JOB_TOKEN", job_token.to_owned()),
        ("CI_JOB_JWT_V2", "secret".to_owned()),
        ("CI_DEPLOY_PASSWORD", "secret".to_owned()),
        ("CI_REPOSITORY_URL", "https://gitlab-ci-token:secret@gitlab.test/a.git".to_owned()),
        ("PIP_INDEX_URL", format!("https://gitlab-ci-token:{job_token}@gitlab.test/simple")),
        ("MY_PAT", format!("glpat-{}", "x".repeat(20))),
    ];
    for reviewer in REVIEWERS {
        let mut launch = world.duck_command(&format!("{reviewer} prompt.md"));
        launch.envs([("CI_JOB_ID", "7"), ("GLAB_CONFIG_DIR", "/mine")]);
        Ran::of(launch.envs(hidden.clone())).exits(0);
        let environment = world.last_call().environment;
        for (name, _) in &hidden {
            assert!(!environment.contains_key(*name), "{reviewer} got {name}");
        }
        assert!(environment["CI_JOB_ID"] == "7" && environment["GLAB_CONFIG_DIR"] != "/mine");
    }
}

#[test]
fn a_cli_that_is_too_old_is_refused_with_its_update_command() {
    let world = world();
    world.script(&Script { version: Some("0.1.0".into()), ..Script::default() });
    for reviewer in REVIEWERS {
        let launch = world.duck(&format!("{reviewer} prompt.md"));
        launch.fails(1, &format!("{reviewer} 0.1.0 is too old")).says("npm install -g @");
    }
    assert!(world.calls().is_empty());
}

#[test]
fn landlock_refuses_writes_and_the_report_says_what_held() {
    let world = world();
    let has_landlock = serde_json::from_str::<serde_json::Value>(
        &world.duck("doctor --format json").exits(0).stdout,
    )
    .unwrap()["landlock"]
        == true;
    std::fs::create_dir(world.home.join("helper")).unwrap();
    world.play(
        [vec![shell("echo x >> calc.py; touch $TMPDIR/a ~/helper/cache")], good_review()].concat(),
    );
    let confined = world
        .duck(&format!("claude prompt.md --allow-write {}/helper", world.home.display()))
        .exits(0)
        .json("report");
    assert_eq!(confined["confinement"], if has_landlock { "landlock" } else { "flags" });
    assert_eq!(confined["changed_files"] == json!([]), has_landlock);
    assert!(world.home.join("helper/cache").exists());

    let free = world.duck("claude prompt.md --no-confine").exits(0).json("report");
    assert_eq!(
        (&free["confinement"], &free["changed_files"]),
        (&json!("flags"), &json!(["calc.py"]))
    );
    let exposed = world.duck("claude prompt.md --allow-write ..").exits(0).json("report");
    assert_eq!(exposed["confinement"], "flags");
}

#[test]
fn the_repositorys_diff_program_is_not_run() {
    let world = world();
    world.sh("git config diff.external 'touch ran; echo'");
    let capture = world.duck("codex prompt.md").exits(0).json("report")["capture"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(std::fs::read_to_string(capture).unwrap().contains("+def mean(values):"));
    assert!(!world.repo.join("ran").exists());
}

#[test]
fn the_callers_descriptors_stay_behind() {
    let world = world();
    world.play([vec![shell("echo x >&7")], good_review()].concat());
    world.sh("rubber-duck claude prompt.md 7>> calc.py; git diff --exit-code");
}

#[test]
fn a_set_up_error_that_only_the_monitor_meets_is_exit_2() {
    let world = world();
    write(&world.home.join(".claude/settings.json"), "{");
    world.duck("claude prompt.md").fails(2, "settings.json is not a JSON object");
    world.sh("rm ~/.claude/settings.json");
    world.write("prompt.md", "Run git --no-pager diff origin/gone...HEAD");
    world.duck("copilot prompt.md").fails(2, "origin/gone names no commit");
}

#[test]
fn the_report_warns_when_the_reviewer_saw_another_index_than_the_commits() {
    let world = world();
    let report = world
        .try_sh("cp .git/index .git/next; GIT_INDEX_FILE=.git/next rubber-duck codex prompt.md");
    assert!(
        report.exits(0).json("report")["warnings"][0].as_str().unwrap().contains("GIT_INDEX_FILE")
    );
}

#[test]
fn a_reviewer_that_stays_after_a_fatal_error_is_ended_and_the_error_is_kept() {
    let world = world();
    world.play(vec![Step::Print(recording("codex/usage-limit.jsonl")), HANG]);
    world.duck("codex prompt.md").fails(1, "(quota: ");
}

#[test]
fn a_killed_monitor_leaves_no_process_without_our_tag_and_no_pending_record() {
    let world = world();
    let sleep = which::which("sleep").unwrap();
    world.play(vec![
        shell(&format!(
            "unset RUBBER_DUCK_REVIEW; {} 300 & echo $! > ~/new; mv ~/new ~/pid",
            sleep.display()
        )),
        HANG,
    ]);
    let (file, monitor) = background(&world, "codex");
    eventually("the command starts", || world.home.join("pid").exists());
    signal(monitor, nix::sys::signal::SIGKILL);
    eventually("the monitor and its reviewer end", || {
        !is_alive(monitor) && !is_alive(world.last_call().pid) || !cfg!(target_os = "linux")
    });
    world.duck(&format!("codex --extract --wait {file}")).fails(1, "the monitor died");
    assert!(!is_alive(world.sh("cat ~/pid").parse().unwrap()));
    world.sh(&format!(r#"out={file}; grep -q '"status"' "${{out%/*}}/review.status""#));
}
