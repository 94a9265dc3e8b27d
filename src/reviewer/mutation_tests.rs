//! Property tests that change the recorded streams event by event and field by field.
//!
//! `recording_tests` flips bytes, but that mostly makes a line that is not JSON, and so never
//! reaches a decoder's logic. The mutations here keep each line valid JSON. Other tests of this
//! module use [`damage`] and [`odd_value`] to spoil their own JSON in the same way.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::recording_tests::{self, check, recordings};
use super::registry::Reviewer;

type Stream = Vec<Value>;

static RECORDINGS: LazyLock<Vec<(Reviewer, Stream)>> = LazyLock::new(|| {
    let events = |text: &str| text.lines().filter_map(|line| line.parse().ok()).collect::<Stream>();
    let all = recordings().into_iter().filter(|row| row.1.ends_with(".jsonl"));
    all.map(|row| (row.0, events(&row.2))).filter(|(_, events)| !events.is_empty()).collect()
});

#[derive(Clone, Debug)]
enum Mutation {
    Remove,
    SwapWith(Index),
    /// Inserts an event of any recording of the same CLI.
    Splice(Index, Index),
    RemoveField(Index),
    SetField(Index, Value),
    /// Gives a field the value that it has in an event of any recording of the same CLI.
    BorrowField(Index, Index, Index),
}

/// A JSON value that a decoder may not expect: of the wrong type, empty, huge or full of escapes.
pub fn odd_value() -> impl Strategy<Value = Value> {
    let fixed = json!([null, true, false, 0, -1, u64::MAX, i64::MIN, 1e308, "", [], {}, [[]], [{}], [{"text": 1}], [{"type": "text", "text": "\u{1f986}"}]]);
    prop_oneof![
        3 => prop::sample::select(fixed.as_array().unwrap().clone()),
        1 => r#"(\\|"|\n|\x00|é|🦆|fatal: |usage: git|```|\PC){0,9}"#.prop_map(Value::from),
        // This is so long that code which looks only at the start of a text must cut a character.
        1 => (0_usize..8, "[é🦆\n\x01]").prop_map(|(pad, unit)| (" ".repeat(pad) + &unit.repeat(4200)).into()),
    ]
}

fn mutations() -> impl Strategy<Value = Vec<(Index, Mutation)>> {
    let index = any::<Index>;
    let one = prop_oneof![
        Just(Mutation::Remove),
        index().prop_map(Mutation::SwapWith),
        (index(), index()).prop_map(|(stream, event)| Mutation::Splice(stream, event)),
        index().prop_map(Mutation::RemoveField),
        (index(), odd_value()).prop_map(|(field, value)| Mutation::SetField(field, value)),
        (index(), index(), index()).prop_map(|(a, b, c)| Mutation::BorrowField(a, b, c)),
    ];
    prop::collection::vec((index(), one), 1..8)
}

/// The JSON pointers of the value and of everything in it.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(key, child)| {
        pointers(child).into_iter().map(move |rest| format!("/{key}{rest}"))
    });
    below.chain([String::new()]).collect()
}

/// Odd values, each with the index of the field of a message that it is to replace.
pub type Damage = Vec<(Index, Value)>;

pub fn damage() -> impl Strategy<Value = Damage> {
    prop::collection::vec((any::<Index>(), odd_value()), 0..3)
}

pub fn damaged(mut message: Value, damage: &Damage) -> Value {
    for (field, value) in damage {
        let fields = pointers(&message);
        *message.pointer_mut(field.get::<String>(&fields)).unwrap() = value.clone();
    }
    message
}

fn mutated(reviewer: Reviewer, events: &[Value], mutations: &[(Index, Mutation)]) -> Stream {
    let same_cli: Vec<&Stream> =
        RECORDINGS.iter().filter(|row| row.0 == reviewer).map(|row| &row.1).collect();
    let mut events = events.to_vec();
    for (position, mutation) in mutations {
        if events.is_empty() {
            break;
        }
        let (count, at) = (events.len(), position.index(events.len()));
        let fields = pointers(&events[at]);
        let mut set = |pointer: &str, value: Option<&Value>| {
            if let Some((field, value)) = events[at].pointer_mut(pointer).zip(value) {
                *field = value.clone();
            }
        };
        match mutation {
            Mutation::SetField(field, value) => set(field.get::<String>(&fields), Some(value)),
            Mutation::BorrowField(field, stream, event) => {
                let pointer = field.get(&fields);
                set(pointer, event.get(same_cli[stream.index(same_cli.len())]).pointer(pointer));
            }
            Mutation::RemoveField(field) => {
                if let Some((parent, key)) = field.get(&fields).rsplit_once('/')
                    && let Some(Value::Object(parent)) = events[at].pointer_mut(parent)
                {
                    parent.shift_remove(key);
                }
            }
            Mutation::Remove => drop(events.remove(at)),
            Mutation::SwapWith(other) => events.swap(at, other.index(count)),
            Mutation::Splice(stream, event) => {
                events.insert(at, event.get(same_cli[stream.index(same_cli.len())]).clone())
            }
        }
    }
    events
}

fn bytes(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("{event}\n").into_bytes()).collect()
}

/// For this CLI: a word that every reading event has, a word that every successful end of a turn
/// has, and an event that reports a failure.
fn landmarks(reviewer: Reviewer) -> (&'static str, &'static str, Value) {
    match reviewer.name() {
        "codex" => ("command_execution", "turn.completed", json!({"type": "turn.failed"})),
        "claude" => {
            ("\"type\":\"tool_use\"", "\"result\"", json!({"type": "result", "is_error": true}))
        }
        _ => ("tool.execution_complete", "\"result\"", json!({"type": "abort"})),
    }
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn a_pass_needs_a_read_and_an_ending_and_no_failure(
        recording: Index, mutations in mutations(), chunk in 1_usize..600, place: Index,
    ) {
        let (reviewer, events) = recording.get(&RECORDINGS);
        let mut events = mutated(*reviewer, events, &mutations);
        let result = check(*reviewer, &bytes(&events), 1 << 20);
        prop_assert_eq!(&result, &check(*reviewer, &bytes(&events), chunk));
        if result.is_ok() {
            let (read, ending, failure) = landmarks(*reviewer);
            for needed in [read, ending] {
                let mut without = events.clone();
                without.retain(|event| !event.to_string().contains(needed));
                prop_assert!(check(*reviewer, &bytes(&without), chunk).is_err(), "no {needed}");
            }
            events.insert(place.index(events.len() + 1), failure);
            prop_assert!(check(*reviewer, &bytes(&events), chunk).is_err(), "after a failure");
        }
    }

    #[test]
    fn nothing_before_a_verdict_can_replace_it(
        reviewer in prop::sample::select(Vec::from_iter(Reviewer::clis())), mutations in mutations(),
    ) {
        let text = recording_tests::recording(reviewer, "findings.jsonl");
        let verdict = check(reviewer, text.as_bytes(), 4096).unwrap();
        let events: Stream = text.lines().map(|line| line.parse().unwrap()).collect();
        let holds_verdict = |event: &Value| event.to_string().contains("recorded_not_built");
        let (before, rest) = events.split_at(events.iter().position(holds_verdict).unwrap());
        let events = [&mutated(reviewer, before, &mutations), rest].concat();
        if let Ok(found) = check(reviewer, &bytes(&events), 4096) {
            prop_assert_eq!(found, verdict);
        }
    }
}
