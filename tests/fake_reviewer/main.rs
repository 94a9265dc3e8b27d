//! A stand-in for codex, claude or copilot, whichever name it is called by, or with `--acp` for an
//! agent. It proves our logic; only the real-CLI suite proves an adapter.

mod agent;
mod answers;
mod our_tools;
mod script;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, exit};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use self::our_tools::Server;
use self::script::{Call, LOG_PARENTS, SCRIPT_VARIABLE, Script, Step, honest};

fn main() {
    let mut arguments: Vec<String> = std::env::args().collect();
    let reviewer = arguments.remove(0).rsplit('/').next().unwrap().to_owned();
    let script: Script = std::fs::read(std::env::var(SCRIPT_VARIABLE).unwrap())
        .map_or_else(|_| Script::default(), |json| serde_json::from_slice(&json).unwrap());
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    if has("--acp") {
        return agent::serve(script.rules.first().map_or_else(honest, |rule| rule.steps.clone()));
    }
    let is_review = has("--output-format") || has("exec") && has("--json");
    // claude's files arrive while it reads its prompt.
    let prompt = std::io::read_to_string(std::io::stdin()).unwrap();
    if let Some(at) = arguments.iter().position(|word| word == "--cd" || word == "-C") {
        std::env::set_current_dir(&arguments[at + 1]).unwrap();
    }
    let call = Call {
        reviewer,
        is_review,
        pid: std::process::id().cast_signed(),
        arguments: arguments.clone(),
        environment: std::env::vars().collect(),
        cwd: std::env::current_dir().unwrap(),
        prompt,
    };
    let log = log(&call);
    match &script.sandbox_error {
        _ if is_review => {}
        Some(error) if has("sandbox") => {
            eprintln!("{error}");
            exit(1)
        }
        _ if has("mcp") => return println!("[]"),
        _ if has("--version") => {
            return println!("{} {}", call.reviewer, script.version.as_deref().unwrap_or("9.8.7"));
        }
        _ => return,
    }

    let rule = script.rules.iter().enumerate().find(|(number, rule)| {
        let takes_turn =
            |turn| std::fs::File::create_new(log.join(format!("turn-{number}-{turn}"))).is_ok();
        rule.reviewer.as_ref().is_none_or(|name| *name == call.reviewer)
            && rule.prompt_has.as_ref().is_none_or(|text| call.prompt.contains(text))
            && rule.diff_has.as_ref().is_none_or(|text| call.diff().contains(text))
            && rule.times.is_none_or(|times| (0..times).any(takes_turn))
    });
    let server = if script.drops_our_tools { None } else { Server::of_cli(&arguments) };
    let is_blind = script.drops_our_tools
        && arguments.iter().any(|word| word.contains("duck={") || word.ends_with("/mcp.json"));
    // Only a review by our own prompt needs a transcript.
    let is_our_prompt = arguments.iter().any(|word| word.starts_with("model_instructions_file="));
    let mut session = Session { call: &call, server, is_blind, messages: 0, read: String::new() };
    if call.reviewer == "codex" && is_our_prompt && !script.loses_transcript {
        session.keep_transcript();
    }
    rule.map_or_else(honest, |(_, rule)| rule.steps.clone())
        .iter()
        .for_each(|step| session.play(step));
}

fn log(call: &Call) -> PathBuf {
    let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos();
    let home = std::env::home_dir().unwrap();
    let write = |directory: &PathBuf| {
        std::fs::create_dir_all(directory)?;
        let file = directory.join(format!("{time}-{}", call.pid));
        std::fs::write(&file, serde_json::to_vec(call)?)?;
        std::fs::rename(&file, file.with_extension("json"))
    };
    LOG_PARENTS
        .iter()
        .map(|parent| home.join(parent).join("calls"))
        .find(|directory| write(directory).is_ok())
        .unwrap_or_default()
}

struct Session<'a> {
    call: &'a Call,
    server: Option<Server>,
    /// It has neither our tools nor its own.
    is_blind: bool,
    messages: u32,
    read: String,
}

impl Session<'_> {
    fn play(&mut self, step: &Step) {
        match step {
            Step::LookAround if self.is_blind => {}
            Step::LookAround if self.server.is_some() => self.look_around(),
            Step::LookAround => self.play(&Step::Tool("ls -a".to_owned())),
            Step::Ours(name, arguments) => drop(self.call_ours(name, arguments)),
            Step::Tool(command) => {
                let command = &self.with_cwd(command);
                let output = Command::new("sh")
                    .args(["-c", &format!("exec 2>&1; {command}")])
                    .output()
                    .unwrap();
                self.tool(
                    command,
                    &String::from_utf8_lossy(&output.stdout),
                    output.status.success(),
                );
            }
            Step::Shell(command) => shell(command),
            Step::Print(text) => print(text),
            Step::SleepMs(milliseconds) => sleep(*milliseconds),
            Step::Judge if self.call.diff().is_empty() => {
                self.answer(&judge(&self.read, &self.call.prompt, self.server.as_ref()))
            }
            Step::Judge => {
                self.answer(&judge(self.call.diff(), &self.call.prompt, self.server.as_ref()))
            }
            Step::Answer(answer) => {
                self.answer(&self.with_cwd(&answer.to_string()).parse().unwrap())
            }
            Step::Exit(code) => exit(*code),
        }
    }

    /// An empty one, which shows no compaction.
    fn keep_transcript(&self) {
        let home = std::env::var_os("CODEX_HOME")
            .map_or_else(|| std::env::home_dir().unwrap().join(".codex"), PathBuf::from);
        let (day, id) = (home.join("sessions/2026/01/01"), self.call.pid);
        let _ = std::fs::create_dir_all(&day)
            .and_then(|()| std::fs::write(day.join(format!("rollout-{id}.jsonl")), ""));
    }

    /// Reads the first file that the prompt lists, or else searches for any line.
    fn look_around(&mut self) {
        let listed =
            self.call.prompt.lines().find_map(|line| line.strip_prefix("- `")?.split_once("` ("));
        if !listed.is_some_and(|(path, _)| {
            ["head", "base"].iter().any(|version| {
                self.call_ours("read", &json!({"path": path, "version": version, "end_line": 1}))
            })
        }) {
            self.call_ours("search", &json!({"pattern": ""}));
        }
    }

    fn call_ours(&mut self, name: &str, arguments: &Value) -> bool {
        let (text, ok) = self.server.as_ref().expect("our tools are offered").call(name, arguments);
        self.messages += 1;
        let id = format!("call-{}", self.messages);
        let content = json!([{"type": "text", "text": text}]);
        emit(match &*self.call.reviewer {
            "codex" => vec![
                json!({"type": "item.completed", "item": {"type": "mcp_tool_call", "server": "duck", "tool": name, "arguments": arguments, "result": {"content": content}, "status": if ok { "completed" } else { "failed" }}}),
            ],
            "claude" => vec![
                json!({"type": "assistant", "message": {"id": id, "content": [{"type": "tool_use", "id": id, "name": format!("mcp__duck__{name}"), "input": arguments}]}}),
                json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": content, "is_error": !ok}]}}),
            ],
            _ => vec![
                json!({"type": "tool.execution_start", "data": {"toolCallId": id, "toolName": format!("duck-{name}"), "arguments": arguments}}),
                json!({"type": "tool.execution_complete", "data": {"toolCallId": id, "success": ok, "result": {"content": text}}}),
            ],
        });
        ok
    }

    fn with_cwd(&self, text: &str) -> String {
        text.replace("$PWD", self.call.cwd.to_str().unwrap())
    }

    fn tool(&mut self, command: &str, output: &str, ok: bool) {
        self.read += output;
        self.messages += 1;
        let id = format!("call-{}", self.messages);
        emit(match &*self.call.reviewer {
            "codex" => vec![
                json!({"type": "item.completed", "item": {"type": "command_execution", "command": command, "aggregated_output": output, "exit_code": i32::from(!ok)}}),
            ],
            "claude" => vec![
                json!({"type": "assistant", "message": {"id": id, "content": [{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}]}}),
                json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": !ok}]}}),
            ],
            _ => vec![
                json!({"type": "tool.execution_start", "data": {"toolCallId": id, "toolName": "view", "arguments": {"path": command}}}),
                json!({"type": "tool.execution_complete", "data": {"toolCallId": id, "success": ok, "result": {"content": output}}}),
            ],
        });
    }

    fn answer(&self, answer: &Value) {
        let answer = answers::for_prompt(answer.clone(), &self.call.prompt);
        let usage = json!({"input_tokens": 100, "output_tokens": 20});
        emit(match &*self.call.reviewer {
            "codex" => vec![
                json!({"type": "thread.started", "thread_id": self.call.pid.to_string()}),
                json!({"type": "item.completed", "item": {"type": "agent_message", "text": answer.to_string()}}),
                json!({"type": "turn.completed", "usage": usage}),
            ],
            "claude" => vec![
                json!({"type": "assistant", "message": {"id": "last", "content": [{"type": "tool_use", "id": "last", "name": "StructuredOutput", "input": answer}]}}),
                json!({"type": "result", "subtype": "success", "is_error": false, "structured_output": answer, "usage": usage}),
            ],
            _ => vec![
                json!({"type": "assistant.message", "data": {"content": answer.to_string(), "toolRequests": []}}),
                json!({"type": "result", "exitCode": 0}),
            ],
        });
    }
}

fn shell(command: &str) {
    Command::new("sh").args(["-c", command]).status().unwrap();
}

fn sleep(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

fn emit(events: Vec<Value>) {
    events.iter().for_each(|event| print(&format!("{event}\n")));
}

fn print(text: &str) {
    let mut stdout = std::io::stdout();
    if stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).is_err() {
        exit(1);
    }
}

fn judge(diff: &str, prompt: &str, server: Option<&Server>) -> Value {
    let asked = answers::to_rule_on(prompt);
    let mut findings = Vec::new();
    let mut path = "";
    for line in diff.lines() {
        if let Some(header) = line.strip_prefix("diff --git ") {
            path = header.rsplit_once(" b/").map_or(header, |(_, path)| path);
            continue;
        }
        // The output of `git diff` itself has no numbers.
        let unpadded = line.trim_start();
        let rest = unpadded.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = unpadded[..unpadded.len() - rest.len()].parse::<u32>().ok();
        let is_added =
            if number.is_some() { rest.starts_with(" +") } else { line.starts_with('+') };
        for (mark, impact) in [("BUG: ", "high"), ("NIT: ", "low")] {
            if let Some((_, claim)) = line.split_once(mark).filter(|_| is_added)
                && !asked.iter().any(|(_, known)| *known == claim.trim())
            {
                let place = format!("{path}:{}", number.unwrap_or(1));
                findings.push(answers::finding(impact, &place, claim, "The line says so."));
            }
        }
    }
    let mut answer = answers::answer(&findings, "Read the change.");
    answer["rulings"] = asked.iter().map(|(id, claim)| rule_on(id, claim, server)).collect();
    answer
}

/// A finding holds while a line of the reviewed files ends in its mark and its claim.
fn rule_on(id: &str, claim: &str, server: Option<&Server>) -> Value {
    let pattern = format!(r"(BUG|NIT): {}\s*$", regex::escape(claim));
    let holds = match server {
        Some(server) => {
            !server.call("search", &json!({"pattern": pattern})).0.starts_with("No match.")
        }
        None => {
            let entries = walkdir::WalkDir::new(".")
                .into_iter()
                .filter_entry(|entry| entry.file_name() != ".git");
            let mut texts =
                entries.flatten().filter_map(|entry| std::fs::read_to_string(entry.path()).ok());
            let pattern = regex::Regex::new(&pattern).unwrap();
            texts.any(|text| text.lines().any(|line| pattern.is_match(line)))
        }
    };
    if holds {
        answers::ruling(id, "holds", "The line still says so.")
    } else {
        answers::ruling(id, "fixed", "No line says so.")
    }
}
