//! The fake's side of the MCP server that serves rubber-duck's tools.

use serde_json::{Value, json};

pub struct Server {
    url: String,
    authorization: String,
}

impl Server {
    /// Connects, and asks for the tools as a real CLI does.
    pub fn connect(url: &str, authorization: &str) -> Self {
        let server = Self { url: url.to_owned(), authorization: authorization.to_owned() };
        server.post("initialize", json!({"protocolVersion": "2025-06-18"}));
        server.post("tools/list", json!({}));
        server
    }

    /// The server that a CLI's command line names, if it names one.
    pub fn of_cli(arguments: &[String]) -> Option<Self> {
        if let Some(entry) = arguments.iter().find(|word| word.starts_with("mcp_servers.duck={")) {
            let token = std::env::var("RUBBER_DUCK_TOOLS_TOKEN").unwrap();
            return Some(Self::connect(entry.split('"').nth(1)?, &format!("Bearer {token}")));
        }
        let file =
            arguments.iter().find(|word| word.ends_with("/mcp.json"))?.trim_start_matches('@');
        let config: Value = std::fs::read_to_string(file).unwrap().parse().unwrap();
        let entry = &config["mcpServers"]["duck"];
        Some(Self::connect(entry["url"].as_str()?, entry["headers"]["Authorization"].as_str()?))
    }

    /// The result, and whether the call has succeeded.
    pub fn call(&self, name: &str, arguments: &Value) -> (String, bool) {
        let result = self.post("tools/call", json!({"name": name, "arguments": arguments}));
        (result["content"][0]["text"].as_str().unwrap().to_owned(), result["isError"] == false)
    }

    /// Ends the fake if the server has gone.
    fn post(&self, method: &str, parameters: Value) -> Value {
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters});
        let request = ureq::post(&self.url).header("Authorization", &self.authorization);
        let sent = request.content_type("application/json").send(body.to_string());
        match sent.and_then(|mut response| response.body_mut().read_to_string()) {
            Ok(reply) => reply.parse::<Value>().unwrap()["result"].take(),
            Err(_) => std::process::exit(1),
        }
    }
}
