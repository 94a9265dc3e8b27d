//! Where a shell command commits or pushes past git's hooks. This stops a habit, not an intent: an
//! alias or a script gets by.

use std::path::{Path, PathBuf};

use super::HookEvent;
use super::words::commands;

/// Words after which a command follows, perhaps after options of their own.
const WRAPPERS: &[&str] = &[
    "!", "{", "if", "then", "else", "elif", "do", "while", "until", "command", "env", "exec",
    "nice", "nohup", "sudo", "time", "timeout", "xargs", "direnv", "mise", "npx", "pnpm", "poetry",
    "uv",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
/// Options of `git commit` and `git push` whose value is the next word.
const WITH_VALUE: &[&str] =
    &["--message", "--file", "--author", "--date", "--trailer", "--template", "--push-option"];

#[derive(Debug, PartialEq)]
pub struct Bypass {
    pub event: HookEvent,
    /// Where git runs, from where the script starts.
    pub directory: PathBuf,
    /// The word that does it.
    pub word: String,
}

pub fn bypasses(script: &str) -> Vec<Bypass> {
    in_script(script, PathBuf::new(), None)
}

/// `switch` is a variable, set already, that switches hooks off.
fn in_script(script: &str, mut directory: PathBuf, mut switch: Option<String>) -> Vec<Bypass> {
    let (mut found, mut outer) = (Vec::new(), Vec::new());
    for words in commands(script) {
        let (before, command) = words.split_at(start_of_command(&words));
        let Some((program, arguments)) = command.split_first() else { continue };
        let own_switch = before.iter().find(|word| is_switch(word)).cloned().or(switch.clone());
        match file_name(program) {
            "(" => outer.push(directory.clone()),
            ")" | "popd" => directory = outer.pop().unwrap_or(directory),
            "cd" | "pushd" => {
                outer.extend((program == "pushd").then(|| directory.clone()));
                directory.extend(arguments.last().map(|path| with_tilde(path)));
            }
            // A repository that is made here has no gate, and is most likely the one that is meant.
            "git" if arguments.first().is_some_and(|verb| verb == "init") => break,
            "export" => switch = arguments.iter().find(|word| is_switch(word)).cloned().or(switch),
            "git" => found.extend(in_git(arguments, directory.clone(), own_switch)),
            shell if SHELLS.contains(&shell) => {
                let is_flag = |word: &String| word.starts_with('-') && word.ends_with('c');
                if let Some(inner) = arguments.iter().skip_while(|word| !is_flag(word)).nth(1) {
                    found.extend(in_script(inner, directory.clone(), own_switch));
                }
            }
            _ => {}
        }
    }
    found
}

/// The index of the program, past assignments and wrappers.
fn start_of_command(words: &[String]) -> usize {
    let first = words.iter().position(|word| !word.contains('=')).unwrap_or(words.len());
    if !words.get(first).is_some_and(|word| WRAPPERS.contains(&file_name(word))) {
        return first;
    }
    let is_program = |word: &String| {
        ["git", "cd", "export"].contains(&file_name(word)) || SHELLS.contains(&file_name(word))
    };
    words.iter().position(is_program).unwrap_or(words.len())
}

fn with_tilde(path: &str) -> String {
    path.replace("${HOME}", "~").replace("$HOME", "~")
}

fn file_name(word: &str) -> &str {
    Path::new(word).file_name().and_then(|name| name.to_str()).unwrap_or(word)
}

/// Whether the assignment keeps a hook manager from running the gate.
fn is_switch(word: &str) -> bool {
    match word.split_once('=') {
        Some(("HUSKY" | "LEFTHOOK", value)) => matches!(value, "0" | "false"),
        Some(("SKIP" | "LEFTHOOK_EXCLUDE", names)) => names.contains("rubber-duck"),
        _ => false,
    }
}

fn in_git(
    arguments: &[String],
    mut directory: PathBuf,
    mut switch: Option<String>,
) -> Option<Bypass> {
    let mut words = arguments.iter();
    let event = loop {
        match words.next()?.as_str() {
            "-C" => directory.push(with_tilde(words.next()?)),
            "-c" => {
                let is_path =
                    |setting: &&String| setting.to_lowercase().starts_with("core.hookspath=");
                switch = words.next().filter(is_path).cloned().or(switch);
            }
            "--git-dir" | "--work-tree" => drop(words.next()),
            "commit" => break HookEvent::PreCommit,
            "push" => break HookEvent::PrePush,
            option if option.starts_with('-') => {}
            _ => return None,
        }
    };
    let word = no_verify(words.as_slice(), event).or(switch)?;
    Some(Bypass { event, directory, word })
}

/// The option that is, or holds, `--no-verify`.
fn no_verify(arguments: &[String], event: HookEvent) -> Option<String> {
    let (mut words, mut found) = (arguments.iter(), None);
    while let Some(word) = words.next().filter(|word| *word != "--") {
        match word.as_str() {
            // Git accepts an abbreviation that fits no other option.
            "--no-verify" | "--no-verif" | "--no-veri" => found = Some(word.clone()),
            "--verify" => found = None,
            option if WITH_VALUE.contains(&option) => drop(words.next()),
            // For a push, `-n` is a dry run.
            option if option.starts_with("--") || event == HookEvent::PrePush => {}
            option => {
                let Some(letters) = option.strip_prefix('-') else { continue };
                // What follows one of these letters is its value.
                let (flags, valued) = letters.split_at(
                    letters.find(['m', 'F', 'C', 'c', 't', 'S', 'u']).unwrap_or(letters.len()),
                );
                if flags.contains('n') {
                    found = Some(word.clone());
                }
                if matches!(valued, "m" | "F" | "C" | "c" | "t") {
                    words.next();
                }
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_usual_way_past_the_hooks_is_found() {
        for (script, expected) in [
            ("git add -u && git commit --no-verify -m x", "pre-commit  --no-verify"),
            ("git commit -anm 'x'", "pre-commit  -anm"),
            ("git commit -m \"$(cat <<'EOF'\nIt's (\"done\"\nEOF\n)\" -n", "pre-commit  -n"),
            (
                "cd a; /usr/bin/git --no-pager -C 'b c' commit --no-veri",
                "pre-commit a/b c --no-veri",
            ),
            ("git -c core.hooksPath=/dev/null commit", "pre-commit  core.hooksPath=/dev/null"),
            ("A=1 timeout 9 env HUSKY=0 git commit", "pre-commit  HUSKY=0"),
            ("export SKIP=a,rubber-duck-gate\ngit push", "pre-push  SKIP=a,rubber-duck-gate"),
            ("if true; then bash -lc 'git push origin --no-verify'; fi", "pre-push  --no-verify"),
            ("cd \"$HOME/a\" 2>/dev/null && uv run git commit -n", "pre-commit ~/a -n"),
            ("(cd a); pushd b; popd; x=$(cd c); git commit -n", "pre-commit  -n"),
            ("echo $(git commit -n)", "pre-commit  -n"),
        ] {
            let [Bypass { event, directory, word }] = &bypasses(script)[..] else {
                panic!("{script}")
            };
            assert_eq!(format!("{} {} {word}", event.name(), directory.display()), expected);
        }
    }

    #[test]
    fn what_only_speaks_of_it_is_not() {
        for script in [
            "git commit -m 'Never use git commit --no-verify'",
            "git commit -m -n --message --no-verify -mnew -uno -- -n",
            "git commit -F - <<EOF\ngit commit --no-verify\nEOF",
            "git commit --no-verify --verify --no-edit",
            "echo git commit --no-verify # git commit -n",
            "git commit -m x && git log -n 1 && git push -n",
            "HUSKY=0 npm ci; SKIP=lint git commit",
            "cd \"$(mktemp -d)\" && git init -q && git commit -n",
            "grep -rn 'git commit --no-verify' .",
        ] {
            assert_eq!(bypasses(script), [], "{script}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn only_the_option_decides_whatever_the_message_and_the_wrapping(
            message in r#"([a \n'"\\`$()<>#&;]|-n|--|--verify|git commit --no-verify){0,8}"#,
            message_option in prop::sample::select(&["-m", "-am", "--message", "-F"][..]),
            option in prop::option::of(prop::sample::select(&["-n", "-qn", "--no-verify"][..])),
            is_option_first: bool,
            start in prop::sample::select(&["", "A=1 ", "ls && ", "env -i ", "# it's\n"][..]),
            shells in 0..3,
        ) {
            let mut words = vec!["git", "commit", message_option, &message];
            if let Some(option) = option {
                words.insert(if is_option_first { 2 } else { 4 }, option);
            }
            let mut script = format!("{start}{}", shlex::try_join(words).unwrap());
            for _ in 0..shells {
                script = shlex::try_join(["sh", "-c", &script]).unwrap();
            }
            let found = Vec::from_iter(bypasses(&script).into_iter().map(|bypass| bypass.word));
            prop_assert_eq!(found, Vec::from_iter(option), "{}", script);
        }
    }
}
