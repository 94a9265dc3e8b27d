//! The operating system: processes, signals, files and confinement.

pub mod confine;
pub mod dialogue;
pub mod files;
pub mod http;
pub mod interrupt;
pub mod name_service;
pub mod own_secrets;
pub mod process;
pub mod process_tree;
pub mod signature;
pub mod threads;
