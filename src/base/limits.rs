//! Bounds on input. Each lies far above ordinary use; past one, the refusal names it.

const MIB: usize = 1 << 20;

/// One line of a reviewer's stream.
pub const LINE_BYTES: usize = 64 * MIB;
/// A reviewer's whole stream.
pub const CAPTURE_BYTES: u64 = 4096 * MIB as u64;
/// A reviewer's stderr; the rest is dropped.
pub const STDERR_BYTES: u64 = 16 * MIB as u64;
/// A prompt, context, skill or settings file as it is stored.
pub const TEXT_FILE_BYTES: u64 = 32 * MIB as u64;
/// Files in one change.
pub const CHANGED_FILES: usize = 10_000;
/// The text of one change's diff.
pub const DIFF_BYTES: usize = 256 * MIB;
/// One signed receipt, which holds the largest change twice over.
pub const RECEIPT_BYTES: usize = 8 * MIB;
/// A receipt's signature.
pub const SIGNATURE_BYTES: usize = 64 << 10;
