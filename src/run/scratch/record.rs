//! `review.status`, the launch record. Callers grep it for `"status"`, so that text appears
//! only once the run has ended.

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

/// The status of a run whose reviewer is not installed.
pub const NOT_FOUND: &str = "not-found";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchRecord {
    pub tool: ReviewerId,
    /// The capture's file name.
    pub output: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<CopyMode>,
    /// The pid of our monitor; absent from hand-written records and run-review.mts's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub monitor: Option<u32>,
    /// The exit code, `signal`, `not-found` or `spawn failed: ...`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// Why we ended the run, or never began it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The CLI's log shows that the model's history was compacted or cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lost_history: bool,
    /// The setting that names the program which gives the CLI its key, if that ran under Landlock.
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

/// What really held during a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Protection {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confinement: Option<Confinement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unenforced: Option<Vec<String>>,
    /// For a review in place, the tracked files that changed while it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Vec<RepoPath>>,
    /// What else the user should know of the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl LaunchRecord {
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

    /// The ending of a run whose monitor was killed.
    pub fn abandoned(self) -> Self {
        let reason = "the monitor died with no exit status recorded, so the reviewer was ended";
        Self {
            status: Some("signal".to_owned()),
            failure: Some(Failure::new(FailureKind::Crash, reason)),
            ..self
        }
    }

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

    /// Replaces the record. It is not synced, since it is worth nothing once the machine has gone
    /// down.
    pub fn write(&self, scratch: &Scratch) -> Result<()> {
        Reservation::of_size(scratch, 0)?.write(self)
    }
}

/// Disk space for the final record, taken early so that a full disk cannot leave it pending.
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

    pub fn write(mut self, record: &LaunchRecord) -> Result<()> {
        if let Err(error) = self.overwrite(record) {
            if record.status.is_none() {
                return Err(error);
            }
            // The shortest record that still says that the run is over may fit.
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
