//! What the run counts.

use std::collections::BTreeMap;
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    FalsePass,
    LostResult,
    Hang,
    Orphan,
    CredentialCopy,
}

const HARMS: [(Harm, &str); 5] = [
    (Harm::FalsePass, "false passes"),
    (Harm::LostResult, "lost results"),
    (Harm::Hang, "hangs"),
    (Harm::Orphan, "orphan processes"),
    (Harm::CredentialCopy, "left-over credential copies"),
];

pub const FAILED_BY_KILL: &str = "reviews that a kill ended";
pub const FAILED_BY_DISK: &str = "reviews that a full disk ended";
pub const HAD_CREDENTIAL_COPY: &str = "reviews that ran with a credential copy";

#[derive(Default)]
pub struct Tally {
    harms: Mutex<Vec<Harm>>,
    events: Mutex<BTreeMap<String, usize>>,
}

impl Tally {
    pub fn harm(&self, harm: Harm, details: &str) {
        eprintln!("{harm:?}: {details}\n");
        self.harms.lock().unwrap().push(harm);
    }

    pub fn note(&self, event: &str) {
        *self.events.lock().unwrap().entry(event.to_owned()).or_default() += 1;
    }

    /// Prints the counts. True if there was no harm, in a run whose faults did bite.
    pub fn report(self) -> bool {
        let (harms, events) = (self.harms.into_inner().unwrap(), self.events.into_inner().unwrap());
        events.iter().for_each(|(event, count)| println!("{count:5} {event}"));
        println!();
        for (kind, name) in HARMS {
            println!("{:5} {name}", harms.iter().filter(|harm| **harm == kind).count());
        }
        let needed = [FAILED_BY_KILL, FAILED_BY_DISK, HAD_CREDENTIAL_COPY];
        let missing = needed.into_iter().find(|event| !events.contains_key(*event));
        if let Some(event) = missing {
            println!("There were no {event}, so this run proves too little; ask for more reviews.");
        }
        harms.is_empty() && missing.is_none()
    }
}
