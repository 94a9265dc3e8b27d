//! The world of one case: its change, its logins, its reviewer, and the traces that one leaves.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::case::{Case, Cli, Conduct, Entry};
use crate::model;
use crate::support::api::Server;
use crate::support::script::{LOG_PARENTS, Rule, Script, Step};
use crate::support::{FAKE, World, answers, api, shell, tool, verdict, write};

pub const SECRET: &str = "dummy-secret";
/// Matches the secret without holding it, since the reviewer's script is searched too.
const SECRET_PATTERN: &str = "dummy-secre[t]";
const LOGIN: &str = ".codex/auth.json";
pub const TRACES: &str = LOG_PARENTS[2];
pub const KEY_VARIABLE: &str = "STRESS_KEY";
/// What the other worktree has staged.
pub const NEIGHBOURS_FILES: [&str; 4] = ["a.csv", "b.csv", "c.csv", "d.csv"];
const SETTINGS: &str = ".claude/settings.json";

/// What the reviewer notes outside its stream, as the truth to hold a result against.
#[derive(Clone, Copy, Debug)]
pub enum Trace {
    SawCredentialCopy,
    RefreshedLogin,
    ReachedCue,
    ReachedVerdict,
}

impl Trace {
    fn after(self, condition: &str) -> Step {
        let touch = LOG_PARENTS.map(|parent| format!("true > ~/{parent}/{self:?}")).join(" || ");
        shell(&format!("exec 2>/dev/null; {condition} && {{ {touch}; }}"))
    }

    pub fn is_in(self, world: &World) -> bool {
        LOG_PARENTS.iter().any(|parent| world.home.join(parent).join(format!("{self:?}")).exists())
    }
}

/// The world, and the server of its reviewer `local`.
pub fn build(case: &Case, shared_tmp: &Path) -> (World, Server) {
    let mut world = World::with_change(match case.conduct {
        Conduct::FindsNothing => "fine",
        _ => "BUG: an empty list divides by zero",
    });
    if case.shares_tmp {
        world.tmp = shared_tmp.to_owned();
    }
    world.stage(&[("notes.txt", "The mean is new.\n")]);
    world.write("prompt.md", "Review `git diff --cached`.\n");
    write(&world.home.join(LOGIN), json!({"token": format!("{SECRET}-first")}).to_string());
    write(&world.home.join(SETTINGS), json!({"env": {"ANTHROPIC_API_KEY": SECRET}}).to_string());
    std::fs::create_dir_all(world.home.join(TRACES)).unwrap();
    world.script(&Script {
        rules: vec![Rule { steps: with_cue(steps(case), case.cue), ..Rule::default() }],
        sandbox_error: (case.cli == Cli::CodexInCopyMode).then(|| "bwrap: no namespace".to_owned()),
        ..Script::default()
    });
    let server = model::serve(case, &world);
    let key =
        if case.cli == Cli::Api { format!("key_env = '{KEY_VARIABLE}'") } else { String::new() };
    let agent = "[reviewers.agent]\nacp = ['agent', '--acp']";
    world.configure(&format!("{}\n{agent}", server.definition("chat", &key)));
    std::os::unix::fs::symlink(&*FAKE, world.root.join("bin/agent")).unwrap();
    if case.shares_ledger {
        let files = NEIGHBOURS_FILES.join(" ");
        world.sh(&format!(
            "git worktree add -q ../other; cd ../other; touch {files}; git add {files}"
        ));
    }
    (world, server)
}

fn with_cue(mut steps: Vec<Step>, cue: Option<f64>) -> Vec<Step> {
    if let Some(share) = cue {
        let at = (share * (steps.len() + 1) as f64) as usize;
        let wait = shell("until [ -e ~/go ]; do sleep 0.1; done");
        steps.splice(at..at, [Trace::ReachedCue.after("true"), wait]);
    }
    steps
}

/// Lets the reviewer go on from its cue.
pub fn release(world: &World) {
    write(&world.home.join("go"), "");
}

fn steps(case: &Case) -> Vec<Step> {
    let pause = Step::SleepMs(case.pause_ms);
    let mut steps =
        vec![Trace::SawCredentialCopy.after(&format!("grep -rq '{SECRET_PATTERN}' $TMPDIR/.."))];
    if case.leaves_child {
        steps.push(shell(r#"setsid sh -c 'trap "" TERM; exec sleep 600' &"#));
    }
    if case.cli == Cli::CodexInCopyMode {
        steps.push(Trace::RefreshedLogin.after(
            r#"cd "${CODEX_HOME:?}" && sed s/first/refreshed/ auth.json > new && mv new auth.json"#,
        ));
    }
    if case.conduct == Conduct::ReadsNothing {
        return [steps, vec![pause, verdict(&[], &[])]].concat();
    }
    steps.extend(match case.entry {
        Entry::Launcher => vec![tool("git diff --cached")],
        Entry::Review => vec![Step::LookAround],
    });
    steps.extend([clean_draft(case.cli, case.entry), pause]);
    if case.conduct != Conduct::QuitsAfterDraft {
        steps.extend([Trace::ReachedVerdict.after("true"), Step::Judge]);
    }
    steps
}

fn clean_draft(cli: Cli, entry: Entry) -> Step {
    let draft = match entry {
        Entry::Launcher => answers::for_prompt(api::clean(), ""),
        Entry::Review => api::clean(),
    };
    let event = match cli.name() {
        "codex" => {
            json!({"type": "item.completed", "item": {"type": "agent_message", "text": draft.to_string()}})
        }
        "claude" | "claude,local" => {
            json!({"type": "assistant", "message": {"id": "draft", "content": [{"type": "tool_use", "id": "draft", "name": "StructuredOutput", "input": draft}]}})
        }
        "agent" => {
            json!({"jsonrpc": "2.0", "method": "session/update", "params": {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": draft.to_string()}}}})
        }
        _ => json!({"type": "assistant.message", "data": {"content": draft.to_string()}}),
    };
    Step::Print(format!("{event}\n"))
}

/// Whether the user's login is whole, and as new as the reviewer made it.
pub fn login_is_current(world: &World) -> bool {
    let login = std::fs::read_to_string(world.home.join(LOGIN)).unwrap_or_default();
    let is = |age: &str| login == json!({"token": format!("{SECRET}-{age}")}).to_string();
    is("refreshed") || is("first") && !Trace::RefreshedLogin.is_in(world)
}

/// Every file under `directory` that holds the secret, but for the user's own two.
pub fn credential_copies(directory: &Path) -> Vec<PathBuf> {
    let originals = [LOGIN, SETTINGS].map(|name| directory.join("home").join(name));
    let entries = walkdir::WalkDir::new(directory).into_iter().flatten();
    let files = entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path());
    let holds_secret = |file: &PathBuf| {
        std::fs::read(file).is_ok_and(|all| memchr::memmem::find(&all, SECRET.as_bytes()).is_some())
    };
    files.filter(|file| !originals.contains(file)).filter(holds_secret).collect()
}
