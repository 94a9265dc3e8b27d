//! As much HTTP/1.1 as the CLIs need: one request per connection, with a JSON body.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub struct Posted {
    pub path: String,
    pub credential: String,
    pub body: Value,
}

pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn new(stream: TcpStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn read_request(&mut self) -> io::Result<Posted> {
        let head: Vec<String> = (&mut self.0)
            .lines()
            .take_while(|line| !line.as_ref().is_ok_and(String::is_empty))
            .collect::<io::Result<_>>()?;
        let header = |wanted: &str| {
            head.iter()
                .filter_map(|line| line.split_once(':'))
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.trim())
        };
        let length = header("content-length").and_then(|length| length.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.0.read_exact(&mut body)?;

        let path = head.first().and_then(|line| line.split([' ', '?']).nth(1));
        let credential = header("x-api-key").or(header("authorization"));
        let credential = credential.unwrap_or_default().trim_start_matches("Bearer ");
        Ok(Posted {
            path: path.unwrap_or_default().to_owned(),
            credential: credential.to_owned(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    pub fn send_json(&mut self, status: u16, body: &Value) -> io::Result<()> {
        self.send(status, "application/json", &body.to_string())
    }

    /// Sends server-sent events, each named after its `type` if it has one.
    pub fn send_events(&mut self, events: &[Value], trailer: &str) -> io::Result<()> {
        let frames = events.iter().map(|event| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        });
        self.send(200, "text/event-stream", &(frames.collect::<String>() + trailer))
    }

    pub fn wait_for_hangup(&mut self) -> io::Result<()> {
        io::copy(&mut self.0, &mut io::sink()).map(drop)
    }

    fn send(&mut self, status: u16, content_type: &str, body: &str) -> io::Result<()> {
        // `Retry-After: 0` spares the tests a CLI's back-off.
        let response = format!(
            "HTTP/1.1 {status} Scripted\r\nContent-Type: {content_type}\r\n\
             Content-Length: {}\r\nRetry-After: 0\r\nConnection: close\r\n\r\n{body}",
            body.len()
        );
        self.0.get_mut().write_all(response.as_bytes())
    }
}
