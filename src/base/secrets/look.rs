//! Heuristics that judge one value by how it looks: random, made up, or something harmless such as
//! a path, a host or a reference to a variable.

/// A run of this many letters and digits is taken for a key.
const KEY_LENGTH: usize = 16;
/// A value looks random if this many of its characters belong to no word or number.
const FEWEST_RANDOM: usize = 8;
/// The characters that separate the words of a host, a path, an option or a template.
const BETWEEN_WORDS: &str = " -_./:@=,;+*~|\\()[]{}<>";

/// People write these in place of a real secret. A random value of 40 characters contains one of
/// them about once in 5,000 times.
const PLACEHOLDERS: &str = "example sample changeme change-me change_me changethis placeholder replace redacted \
    dummy fake mock test your secret passw p@ss token insecure invalid xxxx 00000 12345 abc123 abcde deadbeef";

pub fn has_letter_and_digit(value: &str) -> bool {
    value.bytes().any(|byte| byte.is_ascii_digit())
        && value.bytes().any(|byte| byte.is_ascii_alphabetic())
}

pub fn has_both_cases(value: &str) -> bool {
    value.bytes().any(|byte| byte.is_ascii_uppercase())
        && value.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Whether the value has a long run of letters and digits. That is also true of a commit id.
pub fn has_random_run(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= KEY_LENGTH && run.bytes().any(|byte| byte.is_ascii_digit()))
}

/// Whether the value looks invented for a manual or a test, like `changeme123` or `xxxxxxxx`.
pub fn is_made_up(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    is_filler(&value) || PLACEHOLDERS.split(' ').any(|word| value.contains(word))
}

/// Whether the value only repeats a few characters, like `xxxx-xxxx`.
pub fn is_filler(value: &str) -> bool {
    let mut seen = [false; 256];
    value.bytes().for_each(|byte| seen[usize::from(byte)] = true);
    seen.iter().filter(|is_seen| **is_seen).count() <= 3
}

/// Whether the value looks random. `kafka-broker:9092` and `pbkdf2_sha256` do not, since they are
/// made of words and numbers.
pub fn is_random(value: &str) -> bool {
    let runs = value.split(|c: char| BETWEEN_WORDS.contains(c) || !c.is_ascii());
    runs.filter(|run| !is_word(run)).map(str::len).sum::<usize>() >= FEWEST_RANDOM
}

/// Whether the value could be a name in code, like `payments_service` or `acme-web2`.
pub fn is_identifier(value: &str) -> bool {
    let mut runs = value.split(['_', '-', '.', ':', '/']);
    runs.all(|run| is_word(run) && run.bytes().filter(u8::is_ascii_digit).count() <= 2)
}

/// Whether the run is a number, or a word such as `broker`, `sha256`, `$HOME` or `MaxHeapSize`.
fn is_word(run: &str) -> bool {
    let run = run.trim_start_matches(['$', '%', '#']);
    let digits = run.bytes().filter(u8::is_ascii_digit).count();
    if digits == run.len() {
        // The number of a cloud account has twelve digits.
        digits <= 12
    } else if has_both_cases(run) {
        is_camel_case(run) && (digits == 0 || run.len() < 10)
    } else {
        run.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && run.len() < if digits == 0 { 20 } else { KEY_LENGTH }
            && digits <= 4
            && groups(run, char::is_ascii_digit) <= 1
    }
}

/// Whether the run is a name such as `parsePkcs1Key`. Lower-case letters come in groups of three or
/// more in words, but of one or two in base64.
pub fn is_camel_case(run: &str) -> bool {
    let lowercase = run.bytes().filter(u8::is_ascii_lowercase).count();
    run.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && groups(run, char::is_ascii_digit) <= 2
        && lowercase * 2 >= groups(run, char::is_ascii_lowercase) * 5
}

/// Counts the unbroken groups of characters that satisfy `belongs`. `a12b3` has two groups of
/// digits.
fn groups(run: &str, belongs: fn(&char) -> bool) -> usize {
    run.split(|letter| !belongs(&letter)).filter(|group| !group.is_empty()).count()
}

/// Whether the whole value only says where the secret comes from, like `${TOKEN}`, `$TOKEN`,
/// `{{ token }}` or `<token>`. It is not enough to contain such characters, since a password such
/// as `ab$(cd` may do that.
pub fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| {
        !has_both_cases(name)
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let inside = |open: &str, close: &str| value.strip_prefix(open)?.strip_suffix(close);
    let of_programs = [("${", "}"), ("$(", ")"), ("{{", "}}"), ("%(", ")s"), ("#{", "}")];
    let of_people = [("<", ">"), ("{", "}"), ("%", "%")];
    let is_plain = |words: &str| !is_random(words) && !words.contains(['"', '\'', ':']);
    value.strip_prefix('$').is_some_and(is_name)
        || of_programs.iter().any(|(open, close)| inside(open, close).is_some())
        || of_people.iter().any(|(open, close)| inside(open, close).is_some_and(is_plain))
}

/// The part of a value that could be a secret. `${TOKEN}` has none, and in `${TOKEN:-default}` it
/// is the default.
pub fn without_reference(value: &str) -> Option<&str> {
    let expansion = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let default = expansion.and_then(|inside| {
        let rest = inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        rest.trim_start_matches(':').strip_prefix(['-', '='])
    });
    Some(default.unwrap_or(value)).filter(|value| !value.is_empty() && !is_reference(value))
}

/// Whether the value is a file's path with a directory in it. Base64 can start with a slash too,
/// but is not made of words.
pub fn is_path(value: &str) -> bool {
    let is_random = |name: &str| has_both_cases(name) && has_letter_and_digit(name);
    let has_folder = value.strip_prefix('/').is_some_and(|rest| rest.contains('/'))
        || ["./", "../", "~/"].iter().any(|start| value.starts_with(start));
    has_folder
        && !value.contains(['\n', '"', '\''])
        && (value.contains('.') || !value.split('/').any(is_random))
}

/// Whether the value is a host with or without a port, an email address, or a name such as
/// `core.hooksPath`.
pub fn is_dotted_name(value: &str) -> bool {
    let name = value.rsplit_once(':').map_or(value, |(name, port)| {
        if port.bytes().all(|byte| byte.is_ascii_digit()) { name } else { value }
    });
    let Some((_, last)) = name.rsplit_once('.') else { return false };
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_@".contains(&byte))
        && !has_letter_and_digit(last)
        && !(has_both_cases(name) && has_letter_and_digit(name))
}
