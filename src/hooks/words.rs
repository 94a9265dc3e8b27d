//! The simple commands of a shell script, each as its words. Nothing is expanded or followed.

use std::iter::Peekable;
use std::str::Chars;

/// How deep `$( )` within `$( )` is followed.
const DEEPEST: usize = 32;

/// In order, with a substituted command before the one that it is part of. `(` and `)` stand as
/// commands around those of a subshell.
pub fn commands(script: &str) -> Vec<Vec<String>> {
    let mut lexer = Lexer { rest: script.chars().peekable(), commands: Vec::new() };
    lexer.list(None, 0);
    lexer.commands
}

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    commands: Vec<Vec<String>>,
}

impl Lexer<'_> {
    /// Reads commands up to `closing`.
    fn list(&mut self, closing: Option<char>, depth: usize) {
        let (mut words, mut documents, mut open) = (Vec::new(), Vec::new(), 0_usize);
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
                '<' | '>' => documents.extend(self.redirection(next, closing, depth)),
                _ => {
                    self.commands.push(std::mem::take(&mut words));
                    self.commands.extend("()".contains(next).then(|| vec![next.to_string()]));
                    match next {
                        '(' => open += 1,
                        ')' => open = open.saturating_sub(1),
                        '\n' => documents.drain(..).for_each(|end| self.skip_document(&end)),
                        _ => {}
                    }
                }
            }
        }
        self.commands.push(words);
    }

    /// Passes over a redirection. For a here-document, it gives the line that ends it.
    fn redirection(&mut self, first: char, closing: Option<char>, depth: usize) -> Option<String> {
        let mut operator = String::from(first);
        operator.extend(std::iter::from_fn(|| self.rest.next_if(|next| "<>&-".contains(*next))));
        while self.rest.next_if_eq(&' ').is_some() {}
        let target = self.word(closing, depth);
        if operator == "<<" || operator == "<<-" { target } else { None }
    }

    fn skip_document(&mut self, end: &str) {
        while self.rest.peek().is_some() && self.up_to('\n').trim() != end {}
    }

    fn up_to(&mut self, end: char) -> String {
        self.rest.by_ref().take_while(|character| *character != end).collect()
    }

    /// Without its quotes, and with `$` for each substitution. `None` for a line that only goes on.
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
                    if depth < DEEPEST && (next == '`' || self.rest.next_if_eq(&'(').is_some()) =>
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
    fn words_are_split_as_a_shell_splits_them() {
        for (script, expected) in [
            ("a 'b c'\"d\"\\ e '' && f|g # h\ni", "a,b cd e, f g i"),
            ("a \\\n  -b 2>&1 >log c", "a,-b,c"),
            ("a \"$(cat <<'END'\nb \" ) ' c\nEND\n)\" d", "( cat ) a,$,d"),
            ("a <<-END; b\n\tc\n\tEND\nd <<<e\nf", "a b d f"),
            ("(a `b c`) $((1 + 2)) x#y", "( ( b,c ) a,$ ) ( ( 1,+,2 ) ) $,x#y"),
        ] {
            let commands = commands(script).into_iter().filter(|words| !words.is_empty());
            assert_eq!(Vec::from_iter(commands.map(|words| words.join(","))).join(" "), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn a_quoted_word_comes_back_whole_and_nothing_hangs(text in r#"([a \n'"\\`$()<>#&;-]|\$\(|<<){0,40}"#) {
            commands(&text.repeat(50));
            let script = format!("a {} b", shlex::try_quote(&text).unwrap());
            prop_assert_eq!(commands(&script), [["a", &text, "b"]]);
        }
    }
}
