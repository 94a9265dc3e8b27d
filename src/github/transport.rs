//! One call of `gh api`, and the waiting between calls. gh itself has no timeout and no retry.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::response::Response;
use crate::base::error::{Failure, FailureKind, Result, Scope, refuse};
use crate::base::text;
use crate::sys::{interrupt, process};

/// How often a request is sent while it gets a server error or no answer.
const ATTEMPTS: u32 = 3;
const NOT_LOGGED_IN: i32 = 4;

#[derive(Clone, Copy)]
pub struct Timeouts {
    /// For one call.
    pub deadline: Duration,
    /// For all rate limits of a run together, and for each wait on a lagging head.
    pub longest_wait: Duration,
}

pub struct ApiRequest {
    pub method: &'static str,
    pub path: String,
    pub body: Option<Value>,
}

/// The state of one request across its attempts.
#[derive(Default)]
pub struct Attempts {
    faults: u32,
    rate_limits: u32,
}

pub struct Transport<'a> {
    program: PathBuf,
    host: Option<String>,
    pub timeouts: Timeouts,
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

    /// The answer to a request that is safe to repeat.
    pub fn ask(&self, request: &ApiRequest) -> Result<Response> {
        let mut attempts = Attempts::default();
        loop {
            if let Some(response) = self.attempt(request, &mut attempts)? {
                return Ok(response);
            }
        }
    }

    /// Sends the request once. `None` says that it may or may not have taken effect, and that
    /// the time to try again has come.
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
            Err(silence) => silence,
        };
        attempts.faults += 1;
        let failed = format!("{} {}: {fault}", request.method, request.path);
        if attempts.faults == ATTEMPTS {
            let failure =
                Failure::new(FailureKind::Crash, format!("{failed} ({ATTEMPTS} attempts)"));
            return Err(failure.with_hint("run the same command again once GitHub answers"));
        }
        (self.note)(&failed);
        sleep(Duration::from_secs(attempts.faults.into())).map(|()| None)
    }

    fn wait_out(&self, wait: Duration) -> Result<()> {
        let total = self.waited.get().saturating_add(wait);
        let (seconds, bound) = (wait.as_secs(), self.timeouts.longest_wait.as_secs());
        if total > self.timeouts.longest_wait {
            let reason = format!(
                "GitHub's rate limit lasts another {seconds} s, beyond the {bound} s allowed for waiting"
            );
            let hint = "run again later, or raise --gh-wait";
            let failure = Failure::new(FailureKind::Quota, reason).with_scope(Scope::Run);
            return Err(failure.with_hint(hint));
        }
        self.waited.set(total);
        (self.note)(&format!("waiting {seconds} s for GitHub's rate limit"));
        sleep(wait)
    }

    /// The inner error says why no answer came.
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
        // A good status with a bad exit is a body that was cut off.
        let is_whole = |response: &Response| {
            output.status.success() || response.status >= 300 || response.json::<Value>().is_ok()
        };
        let silence = || format!("no answer ({})", text::clip(&output.stderr_text(), 300));
        Ok(Response::parse(&output.stdout).filter(is_whole).ok_or_else(silence))
    }
}

fn not_logged_in(reason: impl Into<String>) -> Failure {
    let failure = Failure::new(FailureKind::Login, reason).with_scope(Scope::Run);
    failure.with_hint("run `gh auth login`, or set GH_TOKEN")
}

/// A pause that a signal ends.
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
