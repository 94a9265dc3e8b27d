//! Finds the commits and pushes in a shell command that would skip git's hooks.
//!
//! An agent whose commit is stopped by the gate may simply retry with `--no-verify`, `HUSKY=0` or
//! `-c core.hooksPath=…`. The `guard` command uses this file to refuse such a command before it
//! runs. That stops a habit, and not a determined attempt: an alias or a script gets past it.
//!
//! A search for the words would not do, since `git commit -m 'Never use --no-verify'` is harmless.
//! So the second half of this file is a small lexer that splits a script into commands and words.
//! It expands no variables, and reads no other files.

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::str::Chars;

use super::HookEvent;

/// Keywords and programs that are followed by another command, perhaps after options of their own.
const WRAPPERS: &[&str] = &[
    "!", "{", "if", "then", "else", "elif", "do", "while", "until", "command", "env", "exec",
    "nice", "nohup", "sudo", "time", "timeout", "xargs", "direnv", "mise", "npx", "pnpm", "poetry",
    "uv",
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh"];
/// Options of `git commit` and `git push` whose value is the next word.
const WITH_VALUE: &[&str] =
    &["--message", "--file", "--author", "--date", "--trailer", "--template", "--push-option"];

/// How deep `$( )` within `$( )` is followed.
const DEEPEST_SUBSTITUTION: usize = 32;

/// A `git commit` or `git push` that would skip its hook.
#[derive(Debug, PartialEq)]
pub struct Bypass {
    /// The hook that is skipped.
    pub event: HookEvent,
    /// The directory in which git runs. It is relative to where the script starts, unless it is
    /// absolute or starts with `~`.
    pub directory: PathBuf,
    /// The word that causes the bypass, such as `--no-verify` or `HUSKY=0`.
    pub word: String,
}

pub fn bypasses(script: &str) -> Vec<Bypass> {
    in_script(script, PathBuf::new(), None)
}

/// Finds the bypasses in a script that starts in `directory`. `switch` is an assignment such as
/// `HUSKY=0` that is already in effect.
fn in_script(script: &str, mut directory: PathBuf, mut switch: Option<String>) -> Vec<Bypass> {
    // `outer` is the stack of directories to which `)` and `popd` return.
    let (mut found, mut outer) = (Vec::new(), Vec::new());
    for words in simple_commands(script) {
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
            // The later commands most likely work in this new repository, which has no gate.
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

/// The index of the program among the words, after any assignments and wrappers.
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

/// Spells the home directory as `~`, which the caller expands.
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

/// Checks the arguments of one git command. The other parameters are as for `in_script`.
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

/// The option that means `--no-verify`, if there is one. It may be a group of letters such as
/// `-anm`.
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

/// Splits a script into its simple commands, each as its unquoted words. A substituted command
/// comes before the command that contains it. The commands of a subshell or a substitution are
/// enclosed in two pseudo-commands, `(` and `)`.
fn simple_commands(script: &str) -> Vec<Vec<String>> {
    let mut lexer = Lexer { rest: script.chars().peekable(), commands: Vec::new() };
    lexer.list(None, 0);
    lexer.commands
}

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    commands: Vec<Vec<String>>,
}

impl Lexer<'_> {
    /// Reads commands up to the `closing` character of a substitution, or to the end of the script.
    fn list(&mut self, closing: Option<char>, depth: usize) {
        let (mut words, mut here_documents, mut open) = (Vec::new(), Vec::new(), 0_usize);
        while let Some(&next) = self.rest.peek() {
            if !ends_word(next) && next != '#' && Some(next) != closing {
                let word = self.word(closing, depth);
                // The `2` of `2>` belongs to the redirection.
                let is_redirected = matches!(self.rest.peek(), Some('<' | '>'));
                words.extend(word.filter(|word| !is_redirected || word.parse::<u8>().is_err()));
                continue;
            }
            self.rest.next();
            match next {
                _ if Some(next) == closing && open == 0 => break,
                ' ' | '\t' => {}
                '#' => while self.rest.next_if(|character| *character != '\n').is_some() {},
                '<' | '>' => here_documents.extend(self.redirection(next, closing, depth)),
                _ => {
                    self.commands.push(std::mem::take(&mut words));
                    self.commands.extend("()".contains(next).then(|| vec![next.to_string()]));
                    match next {
                        '(' => open += 1,
                        ')' => open = open.saturating_sub(1),
                        '\n' => {
                            here_documents.drain(..).for_each(|end| self.skip_here_document(&end))
                        }
                        _ => {}
                    }
                }
            }
        }
        self.commands.push(words);
    }

    /// Skips a redirection. For a here-document, it returns the word that ends the document.
    fn redirection(&mut self, first: char, closing: Option<char>, depth: usize) -> Option<String> {
        let mut operator = String::from(first);
        operator.extend(std::iter::from_fn(|| self.rest.next_if(|next| "<>&-".contains(*next))));
        while self.rest.next_if_eq(&' ').is_some() {}
        let target = self.word(closing, depth);
        if operator == "<<" || operator == "<<-" { target } else { None }
    }

    fn skip_here_document(&mut self, end: &str) {
        while self.rest.peek().is_some() && self.up_to('\n').trim() != end {}
    }

    fn up_to(&mut self, end: char) -> String {
        self.rest.by_ref().take_while(|character| *character != end).collect()
    }

    /// Reads one word, without its quotes and with `$` in place of each substitution. Returns
    /// `None` if there is only a backslash that continues the line.
    fn word(&mut self, closing: Option<char>, depth: usize) -> Option<String> {
        let (mut word, mut is_quoted) = (None::<String>, false);
        while let Some(next) =
            self.rest.next_if(|next| is_quoted || !ends_word(*next) && Some(*next) != closing)
        {
            if next == '\\' && self.rest.next_if_eq(&'\n').is_some() {
                continue;
            }
            let word = word.get_or_insert_default();
            match next {
                '\\' => word.extend(self.rest.next()),
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => *word += &self.up_to('\''),
                '`' | '$'
                    if depth < DEEPEST_SUBSTITUTION
                        && (next == '`' || self.rest.next_if_eq(&'(').is_some()) =>
                {
                    self.commands.push(vec!["(".to_owned()]);
                    self.list(Some(if next == '`' { '`' } else { ')' }), depth + 1);
                    self.commands.push(vec![")".to_owned()]);
                    word.push('$');
                }
                _ => word.push(next),
            }
        }
        word
    }
}

fn ends_word(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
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

    #[test]
    fn words_are_split_as_a_shell_splits_them() {
        for (script, expected) in [
            ("a 'b c'\"d\"\\ e '' && f|g # h\ni", "a,b cd e, f g i"),
            ("a \\\n  -b 2>&1 >log c", "a,-b,c"),
            ("a \"$(cat <<'END'\nb \" ) ' c\nEND\n)\" d", "( cat ) a,$,d"),
            ("a <<-END; b\n\tc\n\tEND\nd <<<e\nf", "a b d f"),
            ("(a `b c`) $((1 + 2)) x#y", "( ( b,c ) a,$ ) ( ( 1,+,2 ) ) $,x#y"),
        ] {
            let commands = simple_commands(script).into_iter().filter(|words| !words.is_empty());
            assert_eq!(Vec::from_iter(commands.map(|words| words.join(","))).join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn a_quoted_word_comes_back_whole_and_nothing_hangs(text in r#"([a \n'"\\`$()<>#&;-]|\$\(|<<){0,40}"#) {
            simple_commands(&text.repeat(50));
            let script = format!("a {} b", shlex::try_quote(&text).unwrap());
            prop_assert_eq!(simple_commands(&script), [["a", &text, "b"]]);
        }
    }
}
