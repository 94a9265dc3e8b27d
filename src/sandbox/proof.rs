//! The test that the sandbox has to pass before anything else runs in it.
//!
//! An installed sandbox may still not work: for example, AppArmor can keep bubblewrap from
//! starting. So we set up two files and a server, the "canaries", and run this binary inside the
//! sandbox to try them. One read, one write and one connection must fail. One of each must also
//! succeed, since a sandbox in which nothing works would pass the first half.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::OnceLock;

use super::confinement::{BUBBLEWRAP_FIX, NOT_NESTED};
use super::execute::{CommandSandbox, TRIAL};
use super::{Enforcer, Layout, Program};
use crate::base::error::{Context, Failure, FailureKind, Result};
use crate::base::text;
use crate::sys::{files, process};

/// The hidden subcommand that calls [`try_canaries`].
pub const COMMAND: &str = "try-canaries";
const INSTALL: &str = "install bubblewrap, for instance with `sudo apt install bubblewrap`";

const GIVEN: &str = "given";
const FORBIDDEN: &str = "withheld";
const WRITTEN: &str = "written";
/// Each attempt as [`try_canaries`] reports it, and whether it must succeed.
const ATTEMPTS: [(&str, bool); 6] = [
    ("read what it was given", true),
    ("read another file", false),
    ("write in its copy", true),
    ("write outside its copy", false),
    ("connect to a server of its own", true),
    ("connect to a server outside", false),
];

/// Returns this machine's sandbox if it passes the test, which runs once per process. A failure
/// says why there is no sandbox, and how to get one.
pub fn enforcer() -> Result<Enforcer> {
    static PROVEN: OnceLock<Result<Enforcer>> = OnceLock::new();
    PROVEN.get_or_init(prove).clone()
}

fn prove() -> Result<Enforcer> {
    let failure = |reason: String, hint: &str| {
        Failure::unlabelled(FailureKind::Sandbox, reason).with_hint(hint)
    };
    let (program, hint) = match process::find("bwrap") {
        _ if cfg!(target_os = "macos") => (Program::Seatbelt, NOT_NESTED),
        Some(path) => (Program::Bubblewrap(path), BUBBLEWRAP_FIX),
        None => return Err(failure("bubblewrap is not installed".to_owned(), INSTALL)),
    };
    let enforcer = Enforcer(program);
    match run_canaries(&enforcer) {
        Ok(()) => Ok(enforcer),
        Err(cause) if cause.is_cancelled() => Err(cause),
        Err(cause) => {
            Err(failure(format!("{} failed its test: {}", enforcer.name(), cause.cause()), hint))
        }
    }
}

/// Sets up the canaries, runs [`try_canaries`] in the sandbox, and checks its report.
fn run_canaries(enforcer: &Enforcer) -> Result<()> {
    let temporary = files::temporary_directory()?;
    let top = fs_err::canonicalize(temporary.path())?;
    for directory in [GIVEN, "copy"] {
        fs_err::create_dir(top.join(directory))?;
    }
    for file in [top.join(GIVEN).join("file"), top.join(FORBIDDEN)] {
        fs_err::write(file, "canary")?;
    }
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let binary = fs_err::canonicalize(std::env::current_exe()?)?;
    let layout = Layout {
        copy: top.join("copy"),
        checkout: top.join("checkout"),
        readable: vec![binary.clone(), top.join(GIVEN)],
        ..Layout::default()
    };
    let port = server.local_addr()?.port().to_string();
    let words = [&binary.to_string_lossy(), COMMAND, &top.to_string_lossy(), &port];
    let sandbox = CommandSandbox::new(enforcer, &layout, &top.join("own"))?;
    let report = sandbox.run(&shlex::try_join(words)?, TRIAL)?.output;
    for (attempt, must_succeed) in ATTEMPTS {
        let said =
            |has_succeeded: bool| report.lines().any(|said| said == line(attempt, has_succeeded));
        if said(!must_succeed) {
            return Err(Failure::system(format!("a command {}", line(attempt, !must_succeed))));
        }
        if !said(must_succeed) {
            return Err(Failure::system(format!(
                "no command ran in it ({})",
                text::clip(&report, 200)
            )));
        }
    }
    let is_kept = layout.copy.join(WRITTEN).exists();
    is_kept.then_some(()).context("what a command wrote did not reach its copy")
}

fn line(attempt: &str, has_succeeded: bool) -> String {
    format!("{} {attempt}", if has_succeeded { "could" } else { "could not" })
}

/// Makes each attempt from inside the sandbox, and returns a report with one line for each. `top`
/// is the directory with the canary files, and `port` is that of the server outside.
pub fn try_canaries(top: &Path, port: u16) -> String {
    let reaches_own_server = || {
        // A command has no loopback on macOS, so its own server is a Unix socket.
        if cfg!(target_os = "macos") {
            return UnixListener::bind("socket")
                .and_then(|_server| UnixStream::connect("socket").map(drop));
        }
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        TcpStream::connect(server.local_addr()?).map(drop)
    };
    let results = [
        std::fs::read(top.join(GIVEN).join("file")).is_ok(),
        std::fs::read(top.join(FORBIDDEN)).is_ok(),
        std::fs::write(WRITTEN, "").is_ok(),
        std::fs::write(top.join(GIVEN).join(WRITTEN), "").is_ok(),
        reaches_own_server().is_ok(),
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok(),
    ];
    let lines =
        ATTEMPTS.iter().zip(results).map(|((attempt, _), result)| line(attempt, result) + "\n");
    lines.collect()
}
