//! The implementation of the `rubber-duck` binary.
