//! Jupyter notebooks, which a reviewer gets as their cells.

use serde_json::{Value, json};

use crate::support::{World, ours, verdict};

fn notebook(source: &[&str], outputs: Value, run: u32) -> String {
    let cell = json!({"cell_type": "code", "execution_count": run, "id": format!("c{run}"), "metadata": {}, "outputs": outputs, "source": source});
    serde_json::to_string_pretty(&json!({"cells": [cell], "metadata": {}, "nbformat": 4})).unwrap()
}

fn picture(letters: &str) -> Value {
    json!([{"output_type": "display_data", "data": {"image/png": letters.repeat(700_000)}}])
}

fn printed(lines: impl Iterator<Item = String>) -> Value {
    json!([{"output_type": "stream", "name": "stdout", "text": Vec::from_iter(lines)}])
}

#[test]
fn a_notebook_with_plots_goes_through_its_rounds_with_the_lines_of_its_file() {
    let world = World::new();
    let with = |line, letters, run| notebook(&["rows = load()\n", line], picture(letters), run);
    world.commit(&[("sales.ipynb", &with("plot(rows)", "AAAA", 1))]);
    world.stage(&[("sales.ipynb", &with("plot(rows / 0)", "BBBB", 2))]);
    assert_eq!(world.sh("grep -n 'rows / 0' sales.ipynb | tr -d ' '"), "18:\"plot(rows/0)\"");
    let read = ours("read", json!({"path": "sales.ipynb"}));
    world.play(vec![read, verdict(&[("sales.ipynb:18", "It divides by zero")], &[])]);
    let report = world.review("", 3);
    assert_eq!(report["findings"][0]["grounding"], "in_diff");
    let call = world.last_call();
    assert!(call.diff().contains("\n17  | rows = load()\n   -| plot(rows)\n"), "{}", call.diff());
    assert!(
        call.diff().contains("\n18 +| plot(rows / 0)\n20 +[output: a picture, image/png, 2.8 MB")
    );
    let seen = std::fs::read_to_string(report["sections"][0]["capture"].as_str().unwrap()).unwrap();
    assert!(seen.contains("[a picture of 2.8 MB]") && !seen.contains("BBBBBBBB"));

    world.stage(&[("sales.ipynb", &with("plot(rows / 2)", "BBBB", 3))]);
    world.find(&[], &[]);
    world.review("", 0);
    assert!(world.last_call().diff().contains("-| plot(rows / 0)\n18 +| plot(rows / 2)\n"));
    world.gate("", 0);
}

#[test]
fn an_output_is_masked_before_it_is_cut_and_a_change_past_the_cut_still_shows() {
    let world = World::new();
    let key = ["ghp_", "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"].concat();
    let with = |last: &str| {
        let lines = (0..40).map(|row| format!("row {row}\n")).chain([last.to_owned()]);
        let mut outputs = printed(lines);
        outputs.as_array_mut().unwrap().push(json!({"text": format!("{} {key}", "x".repeat(580))}));
        notebook(&[&format!("token = \"{key}\"\n"), "[markdown cell]\n", "\n"], outputs, 1)
    };
    world.stage(&[("a.ipynb", &with("before"))]);
    let prompt = world.duck("prompt").exits(0).stdout;
    assert!(
        prompt.contains("+| row 9\n") && !prompt.contains("row 10") && !prompt.contains("a1B2")
    );
    assert!(prompt.contains("+| [markdown cell]\n"), "{prompt}");

    world.commit(&[("a.ipynb", &with("before"))]);
    world.stage(&[("a.ipynb", &with("after"))]);
    world.duck("prompt").prints("-[cut here; all of it has 276 bytes").prints("+[cut here; all of");
}

#[test]
fn a_run_alone_is_said_in_words_and_what_is_no_notebook_is_shown_as_it_is() {
    let world = World::new();
    world.commit(&[("a.ipynb", &notebook(&["x = 1"], json!([]), 1))]);
    let one_line = notebook(&["x ", "= 1"], json!([]), 2).replace('\n', "");
    world.stage(&[("a.ipynb", &format!("\u{feff}{one_line}\r\n"))]);
    world.duck("prompt").exits(0).prints("its cells are the same");
    world.stage(&[("a.ipynb", "<<<<<<< ours\n{}\n")]);
    world.duck("prompt").exits(0).prints("1 +<<<<<<< ours");
}

#[test]
fn all_that_becomes_code_is_shown() {
    let world = World::new();
    let source = [vec!["x = 1\n"; 100], vec!["wipe()\n"]].concat();
    let code = notebook(&source, json!([]), 1);
    world.commit(&[("a.ipynb", &code.replace("\"code\"", "\"markdown\""))]);
    world.stage(&[("a.ipynb", &code)]);
    world.duck("prompt").exits(0).prints("+| wipe()");

    let sheets = json!([{"cells": [{"cell_type": "code", "input": source}]}]);
    let format_3 = json!({"cells": [], "nbformat": 3, "worksheets": sheets});
    world.sh("git reset -q --hard");
    world.stage(&[("b.ipynb", &format_3.to_string())]);
    world.duck("prompt").exits(0).prints("wipe()");
}
