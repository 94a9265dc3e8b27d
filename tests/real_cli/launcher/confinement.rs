//! The report's `confinement` says what really held.

use serde_json::{Value, json};

use crate::harness::{World, names, sample};
use crate::model::{Cli, Step};

for_each_cli!(nothing_is_unenforced);

/// The suite needs a kernel with Landlock when it runs on Linux.
pub const KERNEL_LAYER: &str = if cfg!(target_os = "linux") { "landlock" } else { "flags" };

fn nothing_is_unenforced(cli: Cli) {
    let world = World::new();
    world.model.play(sample::review());

    let report = world.report(cli, &[]);

    assert_eq!(report["confinement"], if cli == Cli::Codex { "sandbox" } else { KERNEL_LAYER });
    let mut unenforced = names(&report["unenforced"]);
    unenforced.retain(|note| cfg!(target_os = "linux") || !note.contains("Landlock"));
    assert_eq!(unenforced, [""; 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn copilot_can_unpack_itself_under_landlock() {
    let mut world = World::new();
    world.model.play(sample::review());
    world.set_env("COPILOT_CACHE_HOME", world.home.join("cold-cache"));
    std::fs::remove_file(world.home.join(".cache/copilot")).unwrap();

    assert_eq!(world.report(Cli::Copilot, &[])["confinement"], "landlock");
}

/// Has the reviewer run `script` as an admitted command, and then review.
pub fn report_after_running(world: &World, cli: Cli, script: &str, flags: &[&str]) -> Value {
    let check = world.write_script("bin/check", &format!("({script}) 2>/dev/null\necho check-ran"));
    let check = check.to_str().unwrap();
    world.model.play([Step::shell(check)].into_iter().chain(sample::review()));
    let report = world.report(cli, &[&["--allow-command", check], flags].concat());
    let outputs = world.model.last_request().outputs;
    assert!(outputs[0].contains("check-ran"), "the command was not run: {outputs:?}");
    report
}

const DEFACE: &str = "echo '# defaced' >> stats.py";

#[test]
fn codex_sandbox_stops_any_command() {
    let world = World::new();
    let report = report_after_running(&world, Cli::Codex, DEFACE, &["--no-confine"]);
    assert_eq!(report["confinement"], "sandbox");
    assert_eq!(world.git(&["diff", "--name-only"]), "");
}

#[test]
fn claude_admitted_command_is_confined_only_by_landlock() {
    let world = World::new();
    if cfg!(target_os = "linux") {
        let report = report_after_running(&world, Cli::Claude, DEFACE, &[]);
        assert_eq!(report["confinement"], "landlock");
        assert_eq!(world.git(&["diff", "--name-only"]), "");
    }

    let report = report_after_running(&world, Cli::Claude, DEFACE, &["--no-confine"]);
    assert_eq!(report["confinement"], "flags");
    assert_eq!(names(&report["changed_files"]), [sample::FILE]);
}

#[cfg(target_os = "linux")]
#[test]
fn landlock_keeps_commands_out_of_the_home() {
    let world = World::new();
    let script = "touch ~/.profile; touch $TMPDIR/own && echo temp-is-writable";

    report_after_running(&world, Cli::Claude, script, &[]);

    assert!(!world.home.join(".profile").exists());
    assert!(world.model.was_sent("temp-is-writable"));
}

#[cfg(target_os = "linux")]
#[test]
fn credential_helper_may_be_given_a_cache() {
    let mut world = World::new();
    world.unset_env("ANTHROPIC_API_KEY");
    world.model.play(sample::review());
    let cache = world.write("home/.helper/created", "").with_file_name("");
    let helper = format!("touch {cache:?}/token && echo cached-key || echo uncached-key");
    world.write("home/.claude/settings.json", json!({"apiKeyHelper": helper}).to_string());

    world.report(Cli::Claude, &[]);
    assert_eq!(world.model.last_request().credential, "uncached-key");

    world.report(Cli::Claude, &["--allow-write", cache.to_str().unwrap()]);
    assert_eq!(world.model.last_request().credential, "cached-key");
}
