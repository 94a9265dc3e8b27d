//! What the look of one value says: that it is random, made up, or no secret at all.

/// So many letters and digits in a row are taken for a key.
const KEY_LENGTH: usize = 16;

/// People write these where a secret belongs. A random value of 40 characters holds one of them about
/// once in 5,000 times.
const STAND_INS: &str = "example sample changeme change-me change_me changethis placeholder replace redacted \
    dummy fake mock test your secret passw p@ss token insecure invalid xxxx 00000 12345 abc123 abcde deadbeef";

pub fn has_letter_and_digit(value: &str) -> bool {
    value.bytes().any(|byte| byte.is_ascii_digit())
        && value.bytes().any(|byte| byte.is_ascii_alphabetic())
}

pub fn has_both_cases(value: &str) -> bool {
    value.bytes().any(|byte| byte.is_ascii_uppercase())
        && value.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// Whether it has a long run of letters and digits. A commit's id has one too.
pub fn has_random_run(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    runs.any(|run| run.len() >= KEY_LENGTH && run.bytes().any(|byte| byte.is_ascii_digit()))
}

/// Whether a person has made it up for a manual or a test, as `changeme123` or `xxxxxxxx`.
pub fn is_made_up(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    is_filler(&value) || STAND_INS.split(' ').any(|word| value.contains(word))
}

/// Whether it only repeats a few characters, as `xxxx-xxxx` does.
pub fn is_filler(value: &str) -> bool {
    let mut seen = [false; 256];
    value.bytes().for_each(|byte| seen[usize::from(byte)] = true);
    seen.iter().filter(|is_seen| **is_seen).count() <= 3
}

/// Whether it says where the secret comes from, as `${TOKEN}`, `$TOKEN`, `{{ token }}` and `<token>` do.
pub fn is_reference(value: &str) -> bool {
    let is_name = |name: &str| {
        !has_both_cases(name)
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    ["${", "$(", "{{", "%(", "#{"].iter().any(|start| value.contains(start))
        || value.strip_prefix('$').is_some_and(is_name)
        || [('<', '>'), ('{', '}'), ('[', ']'), ('%', '%')]
            .iter()
            .any(|(open, close)| value.starts_with(*open) && value.ends_with(*close))
}

/// Whether it is a file's path. Base64 can start with a slash too, but is not made of words.
pub fn is_path(value: &str) -> bool {
    let is_random = |name: &str| has_both_cases(name) && has_letter_and_digit(name);
    ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (value.contains('.') || !value.split('/').any(is_random))
}

/// Whether it is a host with or without a port, a mail address, or a name such as `core.hooksPath`.
pub fn is_dotted_name(value: &str) -> bool {
    let name = value.rsplit_once(':').map_or(value, |(name, port)| {
        if port.bytes().all(|byte| byte.is_ascii_digit()) { name } else { value }
    });
    let Some((_, last)) = name.rsplit_once('.') else { return false };
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_@".contains(&byte))
        && !has_letter_and_digit(last)
        && !(has_both_cases(name) && has_letter_and_digit(name))
}
