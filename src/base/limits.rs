//! The largest inputs that we accept. Each limit lies far above ordinary use, and an error about an
//! input that exceeds one names the limit.

const MIB: usize = 1 << 20;

/// One line of a reviewer's output.
pub const LINE_BYTES: usize = 64 * MIB;
/// All of a reviewer's output in one call.
pub const CAPTURE_BYTES: u64 = 4096 * MIB as u64;
/// A reviewer's stderr; the rest is dropped.
pub const STDERR_BYTES: u64 = 16 * MIB as u64;
/// A prompt, context, skill or settings file, before it is decoded.
pub const TEXT_FILE_BYTES: u64 = 32 * MIB as u64;
/// Files in one change.
pub const CHANGED_FILES: usize = 10_000;
/// The text of one change's diff.
pub const DIFF_BYTES: usize = 256 * MIB;
/// One signed receipt. This is twice what the largest change needs.
pub const RECEIPT_BYTES: usize = 8 * MIB;
/// A receipt's signature.
pub const SIGNATURE_BYTES: usize = 64 << 10;
