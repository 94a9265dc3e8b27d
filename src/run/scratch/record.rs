//! The launch record: the file `review.status`, which says how a call ended.
//!
//! The parent writes it before the call. The monitor adds its pid, and at the end the result.
//! Scripts grep the file for `"status"`, so that text must appear only once the call has ended.
//! This is a stored format: see `docs/reference.md` before changing it.

use std::io::{Read, Seek, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Scratch;
use crate::base::error::{Failure, FailureKind, Result, misuse};
use crate::base::path::RepoPath;
use crate::base::reviewer_id::ReviewerId;
use crate::reviewer::registry::Reviewer;
use crate::reviewer::stream::Usage;
use crate::sandbox::confinement::Confinement;
use crate::sys::files;

const RESERVED_BYTES: usize = 8 << 10;
const LARGEST_RECORD: u64 = 64 << 20;

/// The status of a call whose reviewer is not installed.
pub const NOT_FOUND: &str = "not-found";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub tool: ReviewerId,
    /// The capture's file name.
    pub output: String,
    /// Set if the CLI's own sandbox could not start, so that it ran in a copy of the repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<CopyMode>,
    /// The monitor's pid. It is absent until the monitor starts, and from launch records that were
    /// written by hand or by run-review.mts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monitor: Option<u32>,
    /// The exit code, `signal`, `not-found` or `spawn failed: ...`. It is absent while the call
    /// runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// Why rubber-duck ended the call, never began it, or does not accept its output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The CLI's log shows that the model's conversation was compacted or cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_history: bool,
    /// The setting that names a program from which the CLI gets its API key, if the CLI ran under
    /// Landlock. The advice after a failure may mention it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_helper: Option<String>,
    #[serde(flatten)]
    pub protection: Protection,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum CopyMode {
    #[serde(rename = "copy")]
    Copy,
}

/// The protection that was really in force during a call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Protection {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    /// A line for each protection that could not be applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unenforced: Option<Vec<String>>,
    /// For a call in the user's work tree, the tracked files that changed while it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Vec<RepoPath>>,
    /// What else the user should know about the call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl LaunchRecord {
    /// The launch record of a call that has not started yet.
    pub fn pending(reviewer: Reviewer, sandbox: Option<CopyMode>) -> Self {
        Self {
            tool: reviewer.id(),
            output: reviewer.profile().capture_name.to_owned(),
            sandbox,
            monitor: None,
            status: None,
            failure: None,
            usage: None,
            lost_history: false,
            key_helper: None,
            protection: Protection::default(),
        }
    }

    /// The final launch record of a call whose monitor was killed.
    pub fn abandoned(self) -> Self {
        let reason = "the monitor died with no exit status recorded, so the reviewer was ended";
        Self {
            status: Some("signal".to_owned()),
            failure: Some(Failure::new(FailureKind::Crash, reason)),
            ..self
        }
    }

    /// Reads the launch record. `None` if there is none, and an error if it is damaged.
    pub fn read(scratch: &Scratch) -> Result<Option<Self>> {
        let path = scratch.record();
        let damaged = |why: String| {
            misuse(format!("{} is not a run-review capture record: {why}", path.display()))
        };
        let file = match files::open_regular(&path) {
            Ok(file) => file,
            Err(error)
                if matches!(
                    error.kind(),
                    std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory
                ) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(damaged(error.to_string())),
        };
        let json: Value =
            serde_json::from_reader(std::io::BufReader::new(file.take(LARGEST_RECORD)))
                .map_err(|error| damaged(error.to_string()))?;
        if json.get("status").is_some_and(|status| !status.is_string()) {
            return Err(damaged("it has a non-string status".to_owned()));
        }
        if let Some(sandbox) = json.get("sandbox").filter(|sandbox| *sandbox != "copy") {
            return Err(damaged(format!("unknown sandbox {sandbox}")));
        }
        serde_json::from_value(json).map(Some).map_err(|error| damaged(error.to_string()))
    }

    /// Replaces the launch record atomically. It is not synced, since it is of no use once the
    /// machine has gone down.
    pub fn write(&self, scratch: &Scratch) -> Result<()> {
        Reservation::of_size(scratch, 0)?.write(self)
    }
}

/// Disk space for the final launch record. It is taken before the call, so that a full disk cannot
/// leave a finished call without a status.
pub struct Reservation {
    file: tempfile::NamedTempFile,
    destination: PathBuf,
}

impl Reservation {
    pub fn new(scratch: &Scratch) -> Result<Self> {
        Self::of_size(scratch, RESERVED_BYTES).or_else(|_| Self::of_size(scratch, 512))
    }

    fn of_size(scratch: &Scratch, bytes: usize) -> Result<Self> {
        let mut file = tempfile::Builder::new().prefix(".record-").tempfile_in(scratch.path())?;
        file.write_all(&vec![b' '; bytes])?;
        Ok(Self { file, destination: scratch.record() })
    }

    /// Writes `record` into the reserved space, and renames that file into place.
    pub fn write(mut self, record: &LaunchRecord) -> Result<()> {
        if let Err(error) = self.overwrite(record) {
            if record.status.is_none() {
                return Err(error);
            }
            // A shorter launch record, which only says that the call failed, may still fit.
            let failure =
                record.failure.clone().unwrap_or(error.context("cannot write the launch record"));
            self.overwrite(&LaunchRecord {
                monitor: None,
                status: Some("signal".to_owned()),
                failure: Some(failure),
                usage: None,
                protection: Protection::default(),
                ..record.clone()
            })?;
        }
        self.file.persist(&self.destination)?;
        Ok(())
    }

    fn overwrite(&mut self, record: &LaunchRecord) -> Result<()> {
        let json = serde_json::to_vec(record)?;
        self.file.rewind()?;
        self.file.write_all(&json)?;
        Ok(self.file.as_file().set_len(json.len() as u64)?)
    }
}
