//! The fake as an agent that speaks ACP, and reads with the tools that it is given over MCP.

use serde_json::{Value, json};

use crate::answers::for_prompt;
use crate::our_tools::Server;
use crate::script::{Step, diff_in};
use crate::{judge, print, shell, sleep};

/// Plays `steps` at the first prompt, and nothing at a later one.
pub fn serve(mut steps: Vec<Step>) {
    let mut server = None;
    for line in std::io::stdin().lines() {
        let request: Value = line.unwrap().parse().unwrap();
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => {
                json!({"protocolVersion": 1, "agentCapabilities": {"mcpCapabilities": {"http": true}}})
            }
            "session/new" => {
                let entry = &request["params"]["mcpServers"][0];
                let [url, authorization] = [&entry["url"], &entry["headers"][0]["value"]]
                    .map(|text| text.as_str().unwrap());
                server = Some(Server::connect(url, authorization));
                json!({"sessionId": "fake"})
            }
            "session/prompt" => {
                let prompt = request["params"]["prompt"][0]["text"].as_str().unwrap();
                steps.drain(..).for_each(|step| play(step, prompt, server.as_ref().unwrap()));
                json!({"stopReason": "end_turn"})
            }
            _ => continue,
        };
        print(&format!("{}\n", json!({"jsonrpc": "2.0", "id": request["id"], "result": result})));
    }
}

fn play(step: Step, prompt: &str, server: &Server) {
    let call = |name: &str, arguments: Value| drop(server.call(name, &arguments));
    match step {
        Step::LookAround => call("read", json!({"path": "calc.py"})),
        Step::Judge => call("verdict", judge(diff_in(prompt), prompt, Some(server))),
        Step::Ours(name, arguments) => call(&name, arguments),
        Step::Answer(answer) => call("verdict", for_prompt(answer, prompt)),
        Step::Shell(command) => shell(&command),
        Step::Print(text) => print(&text),
        Step::SleepMs(milliseconds) => sleep(milliseconds),
        Step::Exit(code) => std::process::exit(code),
        Step::Tool(_) => panic!("an agent has no shell"),
    }
}
