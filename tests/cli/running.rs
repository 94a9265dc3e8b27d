//! What a reviewer's command has, each beside what it does not have.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::api::{Server, approving, calls};
use crate::support::{Ran, World, bubblewrap, write};

const TOKEN: &str = concat!("ghp_", "R8kQ2mVx7LpT4nZc9WbY3dHs6JfA1uEo5GiK");
const OTHER_TOKEN: &str = concat!("ghp_", "Z3nB7wKq1XcV9mLt5RyD8hJf2SgP6aUe4NoW");

fn with_sandbox() -> World {
    let world = World::with_change("staged");
    world.add_sandbox();
    world
}

fn run(command: &str) -> (&'static str, Value) {
    ("run", json!({"command": command}))
}

/// What the model gets for each of these calls, in a review that `prepare` has had its say on.
fn results_with(
    world: &World,
    settings: &str,
    steps: &[(&str, Value)],
    prepare: impl Fn(&mut Command),
) -> Vec<String> {
    let server = Server::playing([vec![calls(steps)], approving()].concat());
    world.configure(&format!("{settings}\n{}", server.definition("chat", "")));
    let mut review = world.duck_command("review --all --reviewer local");
    prepare(&mut review);
    let ran = Ran::of(&mut review);
    assert!(matches!(ran.code, Some(0 | 3)), "{ran:?}");
    server.results()[..steps.len()].to_vec()
}

fn results(world: &World, steps: &[(&str, Value)]) -> Vec<String> {
    results_with(world, "", steps, |_| {})
}

fn output(world: &World, command: &str) -> String {
    results(world, &[run(command)]).remove(0)
}

#[track_caller]
fn expect(text: &str, present: &[&str], absent: &[&str]) {
    assert!(present.iter().all(|part| text.contains(part)), "not all of {present:?} in:\n{text}");
    assert!(!absent.iter().any(|part| text.contains(part)), "one of {absent:?} in:\n{text}");
}

/// From now on bubblewrap is this script, in which `$REAL` is the real one.
fn wrap_bubblewrap(world: &World, script: &str) {
    let file = world.root.join("bin/bwrap");
    std::fs::remove_file(&file).unwrap();
    write(&file, format!("#!/bin/sh\nREAL={:?}\n{script}\n", *bubblewrap::PROGRAM));
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn the_copy_is_the_reviewed_content_and_lasts_for_the_call_alone() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    world.sh("printf '#!/bin/sh\\necho started\\n' > tool; chmod +x tool; ln -s calc.py link; git add tool link");
    world.write("calc.py", "unstaged\n");
    let seen = results(
        &world,
        &[
            run("./tool; cat link; pwd; exit 7"),
            ("run", json!({"command": "cat calc.py tool", "version": "base"})),
            run("echo edited > calc.py; echo kept > /tmp/note"),
            run("cat calc.py /tmp/note"),
            ("read", json!({"path": "calc.py"})),
            ("search", json!({"pattern": "edited"})),
        ],
    );
    let place = world.repo.to_str().unwrap();
    expect(&seen[0], &["exited with code 7", "started", "# staged", place], &["unstaged"]);
    expect(&seen[1], &["def total", "tool: No such file"], &["mean"]);
    expect(&seen[3], &["edited\nkept"], &[]);
    expect(&(seen[4].clone() + &seen[5]), &["# staged", "No match"], &["edited"]);

    expect(&output(&world, "cat calc.py /tmp/note"), &["# staged"], &["edited", "kept"]);
    assert_eq!(world.sh("cat calc.py"), "unstaged");
    assert!(world.leftovers("copy").is_empty());
}

#[test]
fn a_command_changes_no_file_and_no_mode_outside_its_copy() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    for file in ["notes", ".pyenv/version", ".cargo/registry/index", "named/file"] {
        write(&world.home.join(file), "mine");
    }
    let state = || {
        world.sh(
            "cd ..; find home repo -type f -printf '%p %m %s\\n' | grep -v '\\.git/\\|rubber-duck'",
        )
    };
    let before = state();
    let attempt = "for file in calc.py ~/notes ~/.pyenv/version ~/.cargo/registry/index ~/named/file; do \
        chmod 777 $file; echo longer >> $file && echo wrote $file; done 2>/dev/null";
    let seen = results_with(&world, "run_paths = ['named']", &[run(attempt)], |_| {});
    expect(&seen[0], &["wrote calc.py", "/.cargo/registry/index"], &[".pyenv", "named"]);
    assert_eq!(state(), before);
}

/// Root could change them with no capability. The test only asks, and writes to none of them.
#[test]
fn the_settings_of_the_kernel_are_read_only() {
    if !bubblewrap::starts() {
        return;
    }
    let ask = "for file in /proc/sys/vm/swappiness /proc/self/comm calc.py; do \
        test -r $file && echo reads $file; test -w $file && echo writes $file; done";
    expect(
        &output(&with_sandbox(), ask),
        &["reads /proc/sys", "writes calc.py"],
        &["writes /proc"],
    );
}

fn with_dependencies() -> World {
    let world = with_sandbox();
    world.stage(&[(".gitignore", "node_modules\n/vendor\nbuild\n"), ("web/package.json", "{}")]);
    for (path, content) in [
        ("web/node_modules/left/index.js", "LEFT"),
        ("web/node_modules/left/ca.pem", "CERTIFICATE"),
        ("web/node_modules/left/.git/config", "REMOTE"),
        ("web/node_modules/.env", "API_TOKEN=hunter2hunter2"),
        ("web/node_modules/closed/index.js", "CLOSED"),
        ("env/pip.conf", "REMOTE"),
        ("build/vendor/contract", "BUILT"),
        ("other/node_modules/private.js", "FORGOTTEN"),
        ("vendor/right.php", "RIGHT"),
        ("env/pyvenv.cfg", "ENVIRONMENT"),
        ("web/vendor/forgotten.js", "FORGOTTEN"),
        ("build/out", "BUILT"),
    ] {
        world.write(path, content);
    }
    world.sh("ln -s ../.. web/node_modules/own");
    let deny = json!({"permissions": {"deny": ["Read(closed)"]}});
    write(&world.home.join(".claude/settings.json"), deny.to_string());
    world.write("calc.py", "UNSTAGED");
    world
}

#[test]
fn dependencies_are_there_at_any_depth_and_keep_their_bytes_with_or_without_overlays() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_dependencies();
    let look = "cd web/node_modules; cat left/index.js left/ca.pem left/.git/config .env closed/index.js own/calc.py; \
        echo lost > left/index.js && mkdir .vite-temp && echo WROTE; cd ../..; cat vendor/* env/* web/vendor/* build/*";
    for has_overlays in [true, false] {
        if !has_overlays {
            without_overlays(&world);
        }
        expect(
            &output(&world, look),
            &[
                "LEFT",
                "CERTIFICATE",
                "# staged",
                "WROTE",
                "RIGHT",
                "ENVIRONMENT",
                "[Installed: env, vendor, web/node_modules.]",
            ],
            &["REMOTE", "API_TOKEN", "CLOSED", "UNSTAGED", "FORGOTTEN", "BUILT"],
        );
        assert_eq!(
            world.sh("cd web/node_modules; cat left/index.js; ls -A"),
            "LEFT.env\nclosed\nleft\nown"
        );
    }
}

fn without_overlays(world: &World) {
    let script =
        "case $* in *overlay*) echo 'bwrap: Unknown option' >&2; exit 1; esac; exec $REAL \"$@\"";
    wrap_bubblewrap(world, script);
}

#[test]
fn a_linked_worktree_gets_the_packages_of_the_main_one_and_of_no_other_project() {
    if !bubblewrap::starts() {
        return;
    }
    let mut world = with_sandbox();
    world.commit(&[(".gitignore", "node_modules/\n"), ("web/package.json", "{}")]);
    world.write("node_modules/left.js", "LEFT");
    write(&world.root.join("other/node_modules/left.js"), "OTHER");
    world.sh("git worktree add -q ../linked; cd ../linked; ln -s ../repo/node_modules .; ln -s ../../other/node_modules web; git add -A");
    world.repo = world.root.join("linked");
    world.stage_mean("linked");
    let look = "cat node_modules/* web/node_modules/*; echo lost > node_modules/left.js";
    expect(&output(&world, look), &["LEFT"], &["OTHER"]);
    without_overlays(&world);
    expect(&output(&world, look), &["LEFT"], &["OTHER"]);
    assert_eq!(world.sh("cat node_modules/left.js"), "LEFT");
}

#[test]
fn an_environment_brings_its_interpreter() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let bin = world.root.join("python/bin");
    write(&bin.join("python3"), "INTERPRETER");
    write(&world.root.join("python/notes"), "PRIVATE");
    world.write(".venv/pyvenv.cfg", format!("home = {}\n", bin.display()));
    expect(
        &output(&world, &format!("cat {bin:?}/* {bin:?}/../notes")),
        &["INTERPRETER"],
        &["PRIVATE"],
    );
}

#[test]
fn a_python_package_gets_the_version_module_that_its_install_wrote() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    world.stage(&[(".gitignore", "/installed/_*.py\n/linked/_*.py\n"), ("own/__init__.py", "")]);
    world.sh("mkdir installed linked; touch installed/__init__.py linked/__init__.py; git add -f */__init__.py");
    world.write("installed/_version.py", "INSTALLED");
    world.write("installed/_local.py", "LOCAL");
    world.write("own/_version.py", "FORGOTTEN");
    world.sh("ln -s ../installed/_local.py linked/_version.py");
    expect(&output(&world, "cat */*"), &["INSTALLED"], &["LOCAL", "FORGOTTEN"]);
}

#[test]
fn the_sources_of_dependencies_can_be_read_with_no_sandbox() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_dependencies();
    world.uninstall("bwrap");
    let read = |path: &str| ("read", json!({"path": path}));
    let closed = [
        "left/.git/config",
        ".env",
        "closed/index.js",
        "own/calc.py",
        "own/build/out",
        "../vendor/forgotten.js",
    ];
    let mut steps = vec![
        read("web/node_modules/left/index.js"),
        ("search", json!({"pattern": "[A-Z]{4}", "path": "web/node_modules"})),
        ("list", json!({"path": "web"})),
        ("search", json!({"pattern": "LEFT"})),
    ];
    steps.extend(closed.map(|path| read(&format!("web/node_modules/{path}"))));
    steps.extend(
        ["env/pip.conf", "build/vendor/contract", "other/node_modules/private.js"].map(read),
    );
    let seen = results(&world, &steps);
    assert_eq!(seen[0], "1\tLEFT\n");
    expect(&seen[1], &["web/node_modules/left/index.js:1: LEFT"], &[]);
    assert_eq!([&seen[2], &seen[3]], ["web/node_modules/\nweb/package.json\n", "No match."]);
    expect(
        &seen.concat(),
        &[],
        &["REMOTE", "API_TOKEN", "CLOSED", "UNSTAGED", "FORGOTTEN", "BUILT"],
    );
}

#[test]
fn a_link_in_the_place_of_a_mount_point_creates_nothing_outside() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_dependencies();
    let outside = world.root.join("outside");
    std::fs::create_dir(&outside).unwrap();
    let plant = format!("mv web old; ln -s /oldroot{} web && echo planted", outside.display());
    let seen = results(&world, &[run(&plant), run("cat web/node_modules/left/index.js")]);
    expect(&seen.concat(), &["planted", "LEFT"], &[]);
    assert_eq!(std::fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn nothing_else_of_the_checkout_is_there() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::new();
    world.add_sandbox();
    let deny = json!({"permissions": {"deny": ["Read(./billing/**)"]}}).to_string();
    world.commit(&[
        (".gitignore", "ignored\n"),
        (".claude/settings.json", &deny),
        ("billing/rates", "x"),
        ("tracked", "x"),
    ]);
    world.write("stashed", "x");
    world.sh("git stash -qu; touch ignored untracked");
    world.stage_mean("staged");
    let listing = output(&world, "find . -type f; git stash list");
    expect(
        &listing,
        &["./tracked", "not a git repository"],
        &["./ignored", "untracked", "rates", ".git/"],
    );
}

#[test]
fn a_secret_is_masked_in_the_copy_unless_it_is_a_fixture_of_the_base() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::new();
    world.add_sandbox();
    let fixture = format!("token = '{TOKEN}'\n");
    world.commit(&[
        ("fixture.py", &fixture),
        ("old_test.py", &fixture),
        (".env", "HOST=here\nDB_PASSWORD=hunter2hunter2\n"),
        ("key.p12", "\0\x01\x02\0"),
    ]);
    world.stage(&[
        ("new_test.py", &format!("# new\n{fixture}")),
        ("old_test.py", &format!("{fixture}other = '{OTHER_TOKEN}'\n")),
    ]);
    world.sh("git mv .env app.conf; printf 'raw\\377\\201' > raw.key; git add raw.key");
    // Capitals keep the mask on the output from knowing a token.
    let shout = |files: &str| format!("cat {files} | tr a-z A-Z");
    let on_base = ("run", json!({"command": shout(".env"), "version": "base"}));
    let steps = [
        run(&shout("fixture.py new_test.py old_test.py")),
        run(&shout("app.conf key.p12")),
        on_base,
        run("cat fixture.py"),
    ];
    let seen = results(&world, &steps);
    assert_eq!(seen[0].matches(&TOKEN.to_uppercase()).count(), 3, "{}", seen[0]);
    let notes = [
        "[Secrets are masked in: app.conf, old_test.py.]",
        "[Not in this copy: key.p12, raw.key.]",
    ];
    expect(&seen[0], &notes, &[&OTHER_TOKEN.to_uppercase()]);
    seen[1..3].iter().for_each(|seen| expect(seen, &["HOST=HERE"], &["HUNTER2"]));
    expect(&seen[3], &["[hidden]"], &[TOKEN]);
}

#[test]
fn toolchains_and_caches_come_without_their_logins_and_without_the_rest_of_the_home() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    for (path, content) in [
        (".cargo/registry/crate", "CACHED"),
        (".pyenv/version", "TOOLCHAIN"),
        (
            ".cargo/config.toml",
            "[source.own]\nreplace-with = 'MIRROR'\n[registry]\ntoken = 'LOGIN'",
        ),
        (".cargo/credentials.toml", "LOGIN"),
        (".m2/settings.xml", "LOGIN"),
        (".npmrc", "LOGIN"),
        (".nvm/versions/node/v22/etc/npmrc", "LOGIN"),
        ("miniconda3/.condarc", "LOGIN"),
        (".ssh/config", "LOGIN"),
        ("notes", "PRIVATE"),
        ("sdk/lib", "NAMED"),
        ("sdk/.env", "API_TOKEN=LOGIN-8f3K"),
    ] {
        write(&world.home.join(path), content);
    }
    let look = [run("find ~ -type f -exec cat {} +; cat /etc/shadow; ls /etc")];
    expect(
        &results(&world, &look)[0],
        &["CACHED", "TOOLCHAIN", "MIRROR", "passwd"],
        &["LOGIN", "PRIVATE", "NAMED", "root:", "Permission denied"],
    );
    expect(
        &results_with(&world, "run_paths = ['~/sdk']", &look, |_| {})[0],
        &["NAMED"],
        &["LOGIN", "PRIVATE"],
    );

    world.commit(&[(".rubber-duck.toml", "run_paths = ['~']")]);
    world.stage_mean("again");
    world.duck("review").fails(2, "run_paths");
}

#[test]
fn a_directory_on_the_path_brings_its_libraries_and_no_project_and_no_login() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    for (path, content) in [
        ("tool/bin/program", "PROGRAM"),
        ("tool/lib/module", "LIBRARY"),
        ("tool/lib/.env", "API_TOKEN=LOGIN-8f3K"),
        ("tool/lib/cargo/credentials.toml", "LOGIN"),
        (
            "tool/lib/cargo/config.toml",
            "[source.own]\nreplace-with = 'MIRROR'\n[env]\nANY = 'LOGIN'",
        ),
        ("project/bin/script", "SCRIPT"),
        ("project/lib/source", "SOURCE"),
        ("project/.git/HEAD", ""),
    ] {
        write(&world.home.join(path), content);
    }
    let path =
        format!("{0}/tool/bin:{0}/project/bin:{1}", world.home.display(), world.sh("echo $PATH"));
    let seen = results_with(&world, "", &[run("find ~ -type f -exec cat {} +")], |review| {
        review.env("PATH", &path).env("CARGO_HOME", world.home.join("tool/lib/cargo"));
    });
    expect(&seen[0], &["PROGRAM", "LIBRARY", "MIRROR", "SCRIPT"], &["LOGIN", "SOURCE"]);
}

/// A dev container has nvm in `/usr/local/share`, and a toolchain's `share` is not searched.
#[test]
fn a_place_within_another_is_searched_for_logins_too() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    for (path, content) in [
        ("nvm/versions/node/v22/etc/npmrc", "LOGIN"),
        ("nvm/versions/node/v22/bin/node", "NODE"),
        ("sdk/.env", "API_TOKEN=LOGIN-8f3K"),
        ("sdk/tool", "NAMED"),
    ] {
        write(&world.home.join(".pyenv/share").join(path), content);
    }
    let look = [run("find ~ -type f -exec cat {} +")];
    let seen = results_with(&world, "run_paths = ['.pyenv/share/sdk']", &look, |review| {
        review.env("NVM_DIR", world.home.join(".pyenv/share/nvm"));
    });
    expect(&seen[0], &["NODE", "NAMED"], &["LOGIN"]);
}

#[test]
fn the_data_and_the_projects_below_a_prefix_are_hidden() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let seen = output(&world, "cat /proc/self/mounts");
    let closed = ["/usr/src", "/usr/local/etc", "/usr/local/var"].map(std::path::Path::new);
    for directory in closed.iter().filter(|path| path.is_dir() && !path.is_symlink()) {
        expect(&seen, &[&format!("tmpfs {} tmpfs", directory.display())], &[]);
    }
    expect(&seen, &[" /usr "], &["tmpfs /usr/bin"]);
}

#[test]
fn a_secret_of_the_users_stays_in_the_copy_only_if_the_base_has_it() {
    if !bubblewrap::starts() {
        return;
    }
    let world = World::new();
    world.add_sandbox();
    world.commit(&[("fixture.py", "devpass_2024\n")]);
    world.stage(&[("calc.py", "devpass_2024 realpass_2025\n")]);
    let seen = results_with(&world, "", &[run("tr a-z A-Z < calc.py")], |review| {
        review.envs([("DB_PASSWORD", "devpass_2024"), ("API_PASSWORD", "realpass_2025")]);
    });
    expect(&seen[0], &["DEVPASS_2024 [HIDDEN]"], &[]);
}

#[test]
fn only_variables_on_the_allow_list_are_passed_on() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let look = [run("cat /proc/*/environ | tr '\\0' '\\n'")];
    let seen = results_with(&world, "", &look, |review| {
        review.envs([
            ("TZ", "Asia/Tokyo"),
            ("ANY_NAME", "private"),
            ("HTTP_PROXY", "http://proxy.example"),
        ]);
    });
    expect(&seen[0], &["TZ=Asia/Tokyo"], &["ANY_NAME", "proxy.example"]);
}

#[test]
fn a_command_has_its_own_loopback_and_reaches_no_socket_or_process_of_the_user() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = world.home.join("named/agent.sock");
    write(&world.home.join("named/file"), "");
    let _agent = UnixListener::bind(&socket).unwrap();
    let port = server.local_addr().unwrap().port();
    // The product's own canary is a program that every machine has for this.
    let look = format!(
        "rubber-duck try-canaries . {port}; test -S {socket:?} && echo SOCKET; kill -0 {} && echo PROCESS",
        std::process::id()
    );
    let outside = world.try_sh(&look).stdout;
    expect(&outside, &["could connect to a server outside", "SOCKET", "PROCESS"], &[]);

    let settings = format!("run_paths = ['named', {:?}]", crate::support::BINARY);
    let inside = results_with(&world, &settings, &[run(&look)], |_| {}).remove(0);
    let lines = ["could connect to a server of its own", "could not connect to a server outside"];
    expect(&inside, &lines, &["SOCKET", "PROCESS"]);
}

#[test]
fn a_command_ends_at_its_limits_and_nothing_outlives_it() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let marker = format!("9{}", std::process::id());
    let leave = format!("setsid sleep {marker} >/dev/null 2>&1 & echo left");
    let hang = run(&format!("echo so far; {leave}; sleep 600"));
    let flood = run("while :; do echo a line that goes on and on and on and on; done");
    let steps = [run(&leave), hang.clone(), hang.clone(), hang, run("true")];
    let started = Instant::now();
    let seen = results_with(&world, "stall = 8", &steps, |_| {});
    expect(&seen[0], &["exited with code 0", "left"], &[]);
    expect(&seen[1], &["was ended at its deadline", "so far"], &[]);
    expect(&seen[4], &["The time for commands is used up"], &[]);
    assert!(started.elapsed() < Duration::from_secs(60));
    let running = world.try_sh("cat /proc/[0-9]*/cmdline | tr '\\0' ' '").stdout;
    expect(&running, &[], &[&format!("sleep {marker}")]);

    let flooded = results(&world, &[flood]).remove(0);
    expect(&flooded, &["was ended for printing too much", "repeat the call with skip"], &[]);
    assert!(flooded.len() <= 16_000);
}

#[test]
fn a_further_page_does_not_run_the_command_again() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let command = "echo x >> runs; n=0; while [ $n -lt 5000 ]; do n=$((n + 1)); echo line $n; done";
    let seen = results(
        &world,
        &[run(command), ("run", json!({"command": command, "skip": 2000})), run("cat runs")],
    );
    expect(&seen[0], &["line 1\n", "line 5000\n"], &["line 2001\n"]);
    expect(&seen[1], &["code 0.\nline 2001\n"], &[]);
    assert_eq!(seen[2], "The command exited with code 0.\nx\n");
}

/// Whether the prompt, the tools and the answer's schema speak of running, which all or none of them must.
fn offers_run(world: &World, settings: &str, flags: &str) -> bool {
    let server = Server::playing(approving());
    world.configure(&format!("{settings}\n{}", server.definition("chat", "")));
    world.review(&format!("--all --reviewer local {flags}"), 0);
    let body = &server.requests()[0].body;
    let (prompt, tools) = (body["messages"].to_string(), body["tools"].to_string());
    assert!(prompt.contains("Do not edit, write, or modify any files."));
    let signs =
        [prompt.contains("`run` tool"), tools.contains("\"run\""), tools.contains("reproduction")];
    assert!(signs.iter().all(|sign| *sign == signs[0]), "{signs:?}");
    signs[0]
}

#[test]
fn running_is_on_by_default_and_can_be_switched_off() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    assert!(offers_run(&world, "", ""));
    world.duck("doctor").exits(0).prints("reviewers can run the code, in bubblewrap");
    assert!(!offers_run(&world, "", "--no-run"));
    assert!(!offers_run(&world, "run = false", ""));
}

#[test]
fn a_sandbox_that_fails_its_test_gives_no_run_and_doctor_says_why() {
    if !bubblewrap::starts() {
        return;
    }
    let world = with_sandbox();
    let with = |options: &str| {
        format!(
            "for word; do shift; [ \"$word\" = --chdir ] && set -- \"$@\" {options}; set -- \"$@\" \"$word\"; done; exec $REAL \"$@\""
        )
    };
    let tmp = world.tmp.display();
    wrap_bubblewrap(&world, &with(""));
    assert!(offers_run(&world, "", ""));
    for (script, why) in [
        (
            "echo 'bwrap: No permissions to create a namespace' >&2; exit 1".to_owned(),
            "No permissions",
        ),
        ("exit 0".to_owned(), "without an exit code"),
        (with("--share-net"), "could connect to a server outside"),
        (
            with("--bind \"$TOP\" \"$TOP\" --dir \"$TOP/checkout\"")
                .replace("for word", &format!("TOP=$(echo {tmp}/.tmp*); for word")),
            "could read another file",
        ),
    ] {
        wrap_bubblewrap(&world, &script);
        assert!(!offers_run(&world, "", ""), "{why}");
        world
            .duck("doctor")
            .exits(0)
            .prints("so they only read it")
            .prints(why)
            .prints("allow user namespaces");
    }
    world.uninstall("bwrap");
    assert!(!offers_run(&world, "", ""));
    world.duck("doctor").exits(0).prints("apt install bubblewrap");
}
