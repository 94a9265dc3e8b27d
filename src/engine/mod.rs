//! Calls a reviewer, and decides whether its verdict can be trusted.
//!
//! # The problem
//!
//! A pass promises that a reviewer which could not write really read this exact change. A
//! well-formed verdict proves none of that. A model can reply "no findings" without opening a file.
//! A CLI can compact a long conversation, so that the model no longer has the diff when it replies.
//! The files can change during the call. Each of these can look like a clean review.
//!
//! # The remedy
//!
//! `review`, `ask` and `double-check` make every call of a reviewer through [`examine::Engine`],
//! and no other module can construct a [`proof::Proven`] verdict. A command supplies the files
//! ([`reviewer_files`]), the reviewers in order of preference ([`roster`]), and a [`examine::Task`]
//! with the instructions and a parser for the reply. For each call, the engine:
//!
//! 1. Checks, before any model is called, that no deny rule or policy would void the result.
//! 2. Appends the diff to the instructions itself ([`excerpt`]), so it knows which lines were sent.
//! 3. Runs the reviewer, confined, under a monitor (see [`crate::run`]).
//! 4. Checks that the files have not changed, and that the reviewer's output shows no write and a
//!    valid verdict. A reviewer that has tools must have read something before that verdict, since
//!    one whose tools are all broken would judge the diff without the code around it.
//! 5. Returns the verdict with its [`proof::Evidence`], which says which files count as read.
//!
//! [`health`] makes the checks that need no model, for `doctor`.
//!
//! # A worked case
//!
//! You stage a change to `stats.py` and run `review`. The roster tries codex, which is out of
//! quota, and falls back to claude. claude gets the diff in its prompt, opens `stats.py` with the
//! `read` tool, and reports that `mean([])` divides by zero. The result is `Proven`, and its
//! evidence lists `stats.py` as read. The same call could have ended in other ways:
//!
//! - claude replies without reading anything. The result is `Unusable`, and nothing counts as read.
//! - claude compacts its conversation. Its finding is still worth having, so the result is `Proven`.
//!   But it may have lost the diff, so `Evidence::unproven` says that, and `stats.py` stays unread.
//! - With `--in-place` the reviewer reads your work tree, and not a snapshot of it. If you edit
//!   `stats.py` during the call, the result is an error: nobody can tell which version it read.

pub mod examine;
pub mod excerpt;
pub mod health;
pub mod proof;
pub mod reviewer_files;
pub mod roster;
