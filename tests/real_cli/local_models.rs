//! The real llama.cpp and Ollama, serving SmolLM2-135M-Instruct. They prove the wire formats and the
//! checks on input; what so small a model says is noise.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Run, Running, World, installs, sample, wait_until};

/// These builds give a few tokens a second.
const DEADLINE: Duration = Duration::from_secs(1_200);

/// The model's own template, with an example before the prompt. Without one it lists findings for ever.
const TEMPLATE: &str = r#"{% for message in messages %}{% if loop.index == 2 %}<|im_start|>user
Review this change. Answer from this prompt alone, with the JSON object.<|im_end|>
<|im_start|>assistant
{"findings": [], "rulings": [], "recorded_not_built": [], "summary": "I found no defect."}<|im_end|>
{% endif %}<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"#;

fn world() -> World {
    let mut world = World::new();
    for variable in ["OMP_NUM_THREADS", "MKL_NUM_THREADS"] {
        world.set_env(variable, "1");
    }
    world
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// `more` is further lines of the reviewer's definition.
fn review(world: &World, api: &str, port: u16, more: &str) -> (Option<i32>, Value) {
    let settings = format!(
        "[reviewers.local]\napi = '{api}'\nurl = 'http://127.0.0.1:{port}/v1'\nmodel = 'smol'\n{more}"
    );
    let mut command = world.duck(&["review", "--reviewer", "local", "--all", "--format", "json"]);
    let outcome = command.env("RUBBER_DUCK_SETTINGS", settings).start().finish_within(DEADLINE);
    (outcome.code, outcome.json())
}

fn start_llama(world: &World, port: u16, flags: &[&str]) -> Running {
    let mut command = world.command(installs::of_local_models("llama/bin/llama-server"));
    command.arg("--model").arg(installs::of_local_models("smol.gguf"));
    command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--offline", "--no-ui"]);
    command.args(flags).args(["--parallel", "1", "--threads", "1", "--predict", "150"]);
    command.args(["--temp", "0", "--chat-template-file"]).arg(world.write("chat.jinja", TEMPLATE));
    // Its usual attention is several times slower in this build.
    command.args(["-fa", "off", "-ctk", "f32", "-ctv", "f32"]);
    let server = command.start();
    wait_until("llama.cpp is ready", || {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        agent.get(format!("http://127.0.0.1:{port}/health")).call().is_ok()
    });
    server
}

/// The model's template has no tools, and llama.cpp drops them without a word.
fn expect_thin_review(world: &World, api: &str, port: u16) {
    let (code, report) = review(world, api, port, "");
    assert!(matches!(code, Some(0 | 3)), "{api}: {report:#}");
    assert_eq!(
        json!([report["sections"][0]["state"], report["coverage"]["read"]]),
        json!(["thin", [sample::FILE]]),
        "{api}"
    );
}

#[test]
fn llama_cpp_gives_a_valid_verdict() {
    let (world, port) = (world(), free_port());
    let _server = start_llama(&world, port, &["--ctx-size", "4096"]);
    expect_thin_review(&world, "chat", port);
}

#[test]
fn llama_cpp_streams_a_verdict_in_the_other_formats() {
    let (world, port) = (world(), free_port());
    // In these formats it ignores our schema, without which this model writes no verdict. So a grammar dictates one.
    let verdict =
        json!({"findings": [], "rulings": [], "recorded_not_built": [], "summary": "Süß 🦆"});
    let grammar = format!("root ::= {}", json!(verdict.to_string()));
    let _server = start_llama(&world, port, &["--ctx-size", "4096", "--grammar", &grammar]);
    for api in ["anthropic", "responses"] {
        expect_thin_review(&world, api, port);
        assert!(world.duck(&["status"]).run().stdout.contains("Süß 🦆"), "{api}");
    }
}

#[test]
fn llama_cpp_with_too_small_a_window_gives_no_pass() {
    let (world, port) = (world(), free_port());
    let _server = start_llama(&world, port, &["--ctx-size", "1024"]);
    for api in ["chat", "anthropic", "responses"] {
        let (code, report) = review(&world, api, port, "");
        assert_eq!(
            (code, &report["failure"]["kind"]),
            (Some(1), &json!("too_large")),
            "{report:#}"
        );
        assert!(report["failure"]["hint"].as_str().unwrap().contains("1024 tokens"), "{report:#}");
    }
}

#[test]
fn ollama_with_too_small_a_window_or_output_limit_gives_no_pass() {
    let (mut world, port) = (world(), free_port());
    world.set_env("OLLAMA_HOST", format!("127.0.0.1:{port}"));
    world.set_env("OLLAMA_NO_CLOUD", "1");
    world.set_env("OLLAMA_CONTEXT_LENGTH", "256");
    let ollama = installs::of_local_models("ollama/bin/ollama");
    let _server = world.command(&ollama).arg("serve").start();
    wait_until("Ollama listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let model = installs::of_local_models("smol.gguf");
    let recipe =
        format!("FROM {}\nPARAMETER num_thread 1\nPARAMETER num_predict 40\n", model.display());
    world
        .command(&ollama)
        .args(["create", "smol", "--file"])
        .arg(world.write("Modelfile", recipe))
        .run()
        .expect_code(0);

    // Its `/v1` cuts the prompt and answers 200; its own API can be told to refuse.
    let cut = ["chat", "anthropic", "responses"].map(|api| (api, "counted 256 tokens"));
    for (api, words) in cut.into_iter().chain([("ollama", "exceeds the context length")]) {
        let (code, report) = review(&world, api, port, "");
        assert_eq!(code, Some(1), "{report:#}");
        assert!(report["failure"]["reason"].as_str().unwrap().contains(words), "{report:#}");
        world.duck(&["gate"]).run().expect_code(3);
    }

    // That is how we know it in the formats of others.
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let version = agent.get(format!("http://127.0.0.1:{port}/api/version")).call().unwrap();
    let version: Value = serde_json::from_reader(version.into_body().into_reader()).unwrap();
    assert!(version["version"].is_string(), "{version}");

    // With a window that fits, the model streams until `num_predict` stops it.
    let (code, report) = review(&world, "ollama", port, "context_tokens = 8000");
    assert_eq!(code, Some(1), "{report:#}");
    assert!(
        report["failure"]["reason"].as_str().unwrap().ends_with("limit of 40 tokens"),
        "{report:#}"
    );
    assert_eq!(report["usage"]["output_tokens"], 40);
}
