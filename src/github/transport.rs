//! Sends requests with `gh api`, and adds the timeouts, retries and waits that gh lacks.
//!
//! gh's exit code is the same for every HTTP error. So it runs with `--include`, and `Response`
//! parses the status and the headers from its output. A server error or a missing response is
//! retried a few times. A rate limit is waited out, up to `Timeouts::longest_wait`.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::error::{Context, Failure, FailureKind, Result, Scope, refuse};
use crate::base::text;
use crate::sys::{interrupt, process};

/// How often a request is sent before server errors or missing responses make it fail.
const ATTEMPTS: u32 = 3;
/// gh's exit code when it has no login.
const NOT_LOGGED_IN: i32 = 4;

/// The wait that GitHub advises for a secondary rate limit whose response names no time.
const UNSTATED_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Timeouts {
    /// The time limit for one run of `gh api`.
    pub deadline: Duration,
    /// The most time that a double-check waits for all rate limits together. It also limits each
    /// wait for GitHub's API to catch up with a push.
    pub longest_wait: Duration,
}

pub struct ApiRequest {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Value>,
}

/// Counts how often one request has failed so far. Start each request with the default.
#[derive(Default)]
pub struct Attempts {
    errors: u32,
    rate_limits: u32,
}

pub struct Transport<'a> {
    program: PathBuf,
    host: Option<String>,
    pub timeouts: Timeouts,
    /// The time spent on rate limits so far.
    waited: Cell<Duration>,
    note: &'a dyn Fn(&str),
}

impl<'a> Transport<'a> {
    pub fn new(host: Option<String>, timeouts: Timeouts, note: &'a dyn Fn(&str)) -> Result<Self> {
        let program = process::find("gh").ok_or_else(|| {
            refuse("gh is not installed", "install it: apt install gh, or brew install gh")
        })?;
        Ok(Self { program, host, timeouts, waited: Cell::default(), note })
    }

    /// Sends a request that is safe to repeat, and retries until it has a response or must give up.
    pub fn ask(&self, request: &ApiRequest) -> Result<Response> {
        let mut attempts = Attempts::default();
        loop {
            if let Some(response) = self.attempt(request, &mut attempts)? {
                return Ok(response);
            }
        }
    }

    /// Sends the request once. `None` means that it may or may not have taken effect, and that the
    /// caller can try again: any wait has already happened here. It fails when the attempts or the
    /// time for waiting are used up, or when gh has no valid login.
    pub fn attempt(
        &self,
        request: &ApiRequest,
        attempts: &mut Attempts,
    ) -> Result<Option<Response>> {
        let fault = match self.send(request)? {
            Ok(response) if response.status == 401 => {
                let reason = format!("GitHub refused gh's login ({})", response.complaint());
                return Err(not_logged_in(reason));
            }
            Ok(response) if response.status >= 500 => response.complaint(),
            Ok(response) => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
                let Some(wait) = response.rate_limit(now, attempts.rate_limits) else {
                    return Ok(Some(response));
                };
                attempts.rate_limits += 1;
                return self.wait_out(wait).map(|()| None);
            }
            Err(no_response) => no_response,
        };
        attempts.errors += 1;
        let failed = format!("{} {}: {fault}", request.method, request.path);
        if attempts.errors == ATTEMPTS {
            let failure =
                Failure::new(FailureKind::Crash, format!("{failed} ({ATTEMPTS} attempts)"));
            return Err(failure.with_hint("run the same command again once GitHub answers"));
        }
        (self.note)(&failed);
        sleep(Duration::from_secs(attempts.errors.into())).map(|()| None)
    }

    /// Sleeps through a rate limit, or fails if the total wait would be over `longest_wait`.
    fn wait_out(&self, wait: Duration) -> Result<()> {
        let total = self.waited.get().saturating_add(wait);
        let (seconds, bound) = (wait.as_secs(), self.timeouts.longest_wait.as_secs());
        if total > self.timeouts.longest_wait {
            let reason = format!(
                "GitHub's rate limit lasts another {seconds} s, beyond the {bound} s allowed for waiting"
            );
            let hint = "run again later, or raise --gh-wait";
            let failure = Failure::new(FailureKind::Quota, reason).with_scope(Scope::Review);
            return Err(failure.with_hint(hint));
        }
        self.waited.set(total);
        (self.note)(&format!("waiting {seconds} s for GitHub's rate limit"));
        sleep(wait)
    }

    /// Runs gh once. The inner error says why no response came, and is worth a retry. The outer
    /// error is final.
    fn send(&self, request: &ApiRequest) -> Result<Result<Response, String>> {
        let mut command = process::command(&self.program);
        command.args(["api", "--include", "--method", request.method, &request.path]);
        if request.body.is_some() {
            command.args(["--input", "-"]);
        }
        command.envs(self.host.iter().map(|host| ("GH_HOST", host)));
        command.envs([("GH_NO_UPDATE_NOTIFIER", "1"), ("GH_PROMPT_DISABLED", "1")]);
        // These put colour into piped JSON, or a trace in place of the error.
        for name in ["CLICOLOR_FORCE", "GH_FORCE_TTY", "GH_DEBUG", "DEBUG"] {
            command.env_remove(name);
        }
        let input = request.body.as_ref().map(Value::to_string).unwrap_or_default();
        let output = match process::run(&mut command, input.as_bytes(), self.timeouts.deadline) {
            Ok(output) => output,
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => return Ok(Err(format!("{error}"))),
        };
        if output.status.code() == Some(NOT_LOGGED_IN) {
            return Err(not_logged_in("gh is not logged in"));
        }
        // If gh fails although the status is a success, the body was cut off, unless it is valid
        // JSON.
        let is_complete = |response: &Response| {
            output.status.success() || response.status >= 300 || response.json::<Value>().is_ok()
        };
        let no_response = || format!("no answer ({})", text::clip(&output.stderr_text(), 300));
        Ok(Response::parse(&output.stdout).filter(is_complete).ok_or_else(no_response))
    }
}

fn not_logged_in(reason: impl Into<String>) -> Failure {
    let failure = Failure::new(FailureKind::Login, reason).with_scope(Scope::Review);
    failure.with_hint("run `gh auth login`, or set GH_TOKEN")
}

/// Sleeps, but fails as cancelled as soon as a signal such as Ctrl-C arrives.
pub fn sleep(duration: Duration) -> Result<()> {
    let started = std::time::Instant::now();
    while let Some(left) = duration.checked_sub(started.elapsed()) {
        interrupt::sleep(left);
        if interrupt::is_requested() {
            return Err(Failure::cancelled());
        }
    }
    Ok(())
}

/// An HTTP response, as `gh api --include` prints it.
pub struct Response {
    pub status: u16,
    /// The names are in lower case.
    headers: Vec<(String, String)>,
    body: String,
}

impl Response {
    /// `None` if the output has no status line, which means that no response arrived.
    fn parse(output: &[u8]) -> Option<Self> {
        let output = String::from_utf8_lossy(output);
        let mut lines = output.split_inclusive('\n');
        let status =
            lines.next()?.strip_prefix("HTTP/")?.split_whitespace().nth(1)?.parse().ok()?;
        let headers = lines
            .by_ref()
            .map_while(|line| line.split_once(':'))
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            .collect();
        Some(Self { status, headers, body: lines.collect() })
    }

    fn header(&self, wanted: &str) -> Option<&str> {
        self.headers.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.body).context("GitHub's answer cannot be read")
    }

    pub fn has_next_page(&self) -> bool {
        self.header("link").is_some_and(|links| links.contains("rel=\"next\""))
    }

    /// How long to wait, if this response is a rate limit. `attempt` is the number of rate limits
    /// that the request has met before. Each doubles the wait if GitHub names no time.
    fn rate_limit(&self, now_seconds: u64, attempt: u32) -> Option<Duration> {
        if !matches!(self.status, 403 | 429) && !self.is_graphql_limit() {
            return None;
        }
        let number = |name| self.header(name).and_then(|value| value.parse::<u64>().ok());
        let reset = match number("x-ratelimit-remaining") {
            Some(0) => number("x-ratelimit-reset").map(|reset| reset.saturating_sub(now_seconds)),
            _ => None,
        };
        match number("retry-after").or(reset) {
            Some(seconds) => Some(Duration::from_secs(seconds.max(1))),
            // A 403 can also mean a missing permission, and only its text tells the two apart.
            None if self.status != 403 || self.body.to_lowercase().contains("rate limit") => {
                Some(UNSTATED_WAIT * 2u32.pow(attempt.min(6)))
            }
            None => None,
        }
    }

    /// GraphQL reports a rate limit with status 200, under one of several names.
    fn is_graphql_limit(&self) -> bool {
        self.status == 200
            && (self.has_error("type", "RATE_LIMITED")
                || self.has_error("type", "RATE_LIMIT")
                || self.has_error("code", "graphql_rate_limit"))
    }

    /// Whether one of the body's `errors` has this value under `key`.
    pub fn has_error(&self, key: &str, value: &str) -> bool {
        let body = self.body_value();
        body["errors"].as_array().into_iter().flatten().any(|error| error[key] == value)
    }

    /// The status and GitHub's own message, if it gave one, for use in an error.
    pub fn complaint(&self) -> String {
        let body = self.body_value();
        let words = [&body["message"], &body["errors"][0]["message"]];
        let words: Vec<&str> = words.into_iter().filter_map(Value::as_str).collect();
        text::clip(&format!("HTTP {} {}", self.status, words.join(": ")), 300)
    }

    fn body_value(&self) -> Value {
        self.json().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn response(status: u16, headers: &str, body: &str) -> Response {
        Response::parse(format!("HTTP/2.0 {status} X\n{headers}\r\n{body}").as_bytes()).unwrap()
    }

    #[test]
    fn a_rate_limit_is_told_from_a_missing_permission() {
        let wait = |status, headers, body| {
            response(status, headers, body).rate_limit(1000, 1).map(|wait| wait.as_secs())
        };
        let spent = "X-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 1030\r\n";
        assert_eq!(wait(403, "Retry-After: 7\r\n", ""), Some(7));
        assert_eq!(wait(403, spent, ""), Some(30));
        for body in [
            r#"{"errors":[{"type":"RATE_LIMITED"}]}"#,
            r#"{"errors":[{"type":"NOT_FOUND"},{"type":"RATE_LIMIT"}]}"#,
            r#"{"errors":[{"code":"graphql_rate_limit"}]}"#,
        ] {
            assert_eq!(wait(200, spent, body), Some(30), "{body}");
        }
        assert_eq!(wait(200, spent, r#"{"errors":[{"type":"NOT_FOUND"}]}"#), None);
        assert_eq!(wait(403, "", r#"{"message":"a secondary rate limit"}"#), Some(120));
        assert_eq!(wait(429, "", ""), Some(120));
        assert_eq!(wait(200, spent, "[]"), None);
        assert_eq!(wait(403, "X-Ratelimit-Remaining: 9\r\nX-Ratelimit-Reset: 1030\r\n", ""), None);
    }

    #[test]
    fn a_complaint_needs_no_json() {
        assert_eq!(response(502, "", "<html>").complaint(), "HTTP 502");
        assert_eq!(
            response(404, "", r#"{"message":"Not Found"}"#).complaint(),
            "HTTP 404 Not Found"
        );
        assert!(Response::parse(b"").is_none());
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_body_comes_back_whole_and_never_passes_for_a_header(
            status in 200..600_u16,
            headers in "([A-Za-z-]{1,3}: [a:; ]{0,6}\r\n){0,3}",
            has_next_page: bool,
            body in "([aé:\r\n]|Link: rel=\"next\"\n|HTTP/2.0 500 X\n){0,6}",
        ) {
            let link = if has_next_page { "LINK: <a>; rel=\"prev\", <b>; rel=\"next\"\r\n" } else { "" };
            let response = response(status, &(headers + link), &body);
            prop_assert_eq!(response.has_next_page(), has_next_page);
            prop_assert_eq!((response.status, response.body), (status, body));
        }

        #[test]
        fn a_rate_limit_always_means_a_pause(
            headers in "((Retry-After|X-Ratelimit-Remaining|X-Ratelimit-Reset): (0|-1|soon|[0-9]{1,22})\r\n){0,3}",
            now: u64,
            attempt: u32,
        ) {
            prop_assert!(response(429, &headers, "").rate_limit(now, attempt) >= Some(Duration::from_secs(1)));
            prop_assert_eq!(response(200, &headers, "[]").rate_limit(now, attempt), None);
        }
    }
}
