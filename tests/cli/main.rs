//! The binary as its users run it, against a fake reviewer.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod api;
mod ask;
mod base;
mod calls;
mod change;
mod convergence;
mod copy_mode;
mod deny_rules;
mod doctor;
mod findings;
mod gate;
mod gate_output;
mod gitlab;
#[cfg(target_os = "linux")]
mod guide;
mod hooks;
mod impact;
mod init;
#[cfg(target_os = "linux")]
mod keys;
mod later_rounds;
mod launch;
mod ledger_faults;
mod lifecycle;
mod limits;
mod log;
mod manual;
mod masked_diff;
mod notebooks;
mod omitted;
mod other_subjects;
mod our_tools;
mod output;
mod panel;
mod passes;
mod printed_commands;
mod prompt;
mod proof;
mod providers;
mod push;
mod random;
mod receipts;
#[cfg(target_os = "linux")]
mod reproductions;
mod rubric;
mod rule;
mod rulings;
#[cfg(target_os = "linux")]
mod running;
mod scratch;
mod secrets;
mod sections;
mod set_ups;
mod showing;
mod storage;
mod team_rules;
mod way_forward;
mod whole_panel;
