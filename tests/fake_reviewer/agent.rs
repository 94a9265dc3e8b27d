//! The fake as an agent that speaks ACP, and reads with the tools that it is given over MCP.

use serde_json::{Value, json};

use crate::answers::for_prompt;
use crate::script::{Step, diff_in};
use crate::{judge, print, shell, sleep};

/// Plays `steps` at the first prompt, and nothing at a later one.
pub fn serve(mut steps: Vec<Step>) {
    let mut server = Value::Null;
    for line in std::io::stdin().lines() {
        let request: Value = line.unwrap().parse().unwrap();
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => {
                json!({"protocolVersion": 1, "agentCapabilities": {"mcpCapabilities": {"http": true}}})
            }
            "session/new" => {
                server = request["params"]["mcpServers"][0].clone();
                post(&server, "initialize", json!({"protocolVersion": "2025-06-18"}));
                post(&server, "tools/list", json!({}));
                json!({"sessionId": "fake"})
            }
            "session/prompt" => {
                let prompt = request["params"]["prompt"][0]["text"].as_str().unwrap();
                steps.drain(..).for_each(|step| play(step, prompt, &server));
                json!({"stopReason": "end_turn"})
            }
            _ => continue,
        };
        print(&format!("{}\n", json!({"jsonrpc": "2.0", "id": request["id"], "result": result})));
    }
}

fn play(step: Step, prompt: &str, server: &Value) {
    let call = |name: &str, arguments: Value| {
        post(server, "tools/call", json!({"name": name, "arguments": arguments}));
    };
    match step {
        Step::LookAround => call("read", json!({"path": "calc.py"})),
        Step::Judge => call("verdict", judge(diff_in(prompt), prompt)),
        Step::Answer(answer) => call("verdict", for_prompt(answer, prompt)),
        Step::Shell(command) => shell(&command),
        Step::Print(text) => print(&text),
        Step::SleepMs(milliseconds) => sleep(milliseconds),
        Step::Exit(code) => std::process::exit(code),
        Step::Tool(_) => panic!("an agent has no shell"),
    }
}

/// Ends the agent if the server has gone.
fn post(server: &Value, method: &str, parameters: Value) {
    let mut request = ureq::post(server["url"].as_str().unwrap());
    for header in server["headers"].as_array().unwrap() {
        request =
            request.header(header["name"].as_str().unwrap(), header["value"].as_str().unwrap());
    }
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters});
    if request.content_type("application/json").send(body.to_string()).is_err() {
        std::process::exit(1);
    }
}
