//! As much of an HTTP proxy as gh needs: one request per connection, its body plain or chunked.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// Without the host and the query, and still percent-encoded.
    pub path: String,
    pub query: String,
    pub authorization: String,
    pub body: Value,
}

impl Call {
    pub fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut head = Vec::new();
        while let Some(line) = next_line(&mut reader)? {
            head.push(line);
        }
        let header = |wanted: &str| {
            let mut headers = head.iter().filter_map(|line| line.split_once(": "));
            headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
        };
        let mut body = Vec::new();
        if let Some(length) = header("content-length") {
            (&mut reader).take(length.parse().unwrap()).read_to_end(&mut body)?;
        } else if header("transfer-encoding").is_some() {
            while let Some(size) = next_line(&mut reader)? {
                let size = u64::from_str_radix(&size, 16).unwrap();
                (&mut reader).take(size).read_to_end(&mut body)?;
                next_line(&mut reader)?;
                if size == 0 {
                    break;
                }
            }
        }
        let mut words = head.first().map_or("", String::as_str).split(' ');
        let (method, url) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let target = url.trim_start_matches("http://api.github.localhost/");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        Ok(Self {
            method: method.to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            authorization: header("authorization").unwrap_or_default().to_owned(),
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    /// Such as `POST issues/7/comments`.
    pub fn name(&self) -> String {
        format!("{} {}", self.method, self.path.splitn(4, '/').last().unwrap())
    }

    pub fn is_write(&self) -> bool {
        self.method != "GET" && self.path != "graphql"
    }

    /// Whether it is a write that comes before any review, and leaves the pull request as it is.
    pub fn is_probe(&self) -> bool {
        self.path.ends_with("/rubber-duck-permission-probe") || self.name() == "POST labels"
    }

    pub fn parameter(&self, name: &str) -> Option<usize> {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name)?.1.parse().ok()
    }
}

/// `None` for an empty line.
fn next_line(reader: &mut impl BufRead) -> io::Result<Option<String>> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(Some(line.trim_end().to_owned()).filter(|line| !line.is_empty()))
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: String,
    body: Value,
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self { status, headers: String::new(), body }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({"message": message}))
    }

    pub fn with_header(mut self, name: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn send(&self, mut stream: &TcpStream) -> io::Result<()> {
        let (Self { status, headers, .. }, body) = (self, self.body.to_string());
        let length = body.len();
        stream.write_all(
            format!(
                "HTTP/1.1 {status} Stand-in\r\nContent-Type: application/json; charset=utf-8\r\n\
                 Content-Length: {length}\r\n{headers}Connection: close\r\n\r\n{body}"
            )
            .as_bytes(),
        )
    }
}
