//! Decides from a name whether a file, a variable or a setting may hold a secret.

use crate::base::path::RepoPath;

const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const ENDINGS: &[&str] =
    &[".env", ".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore"];
const LOGIN_FILES: &[&str] = &[
    ".npmrc",
    ".netrc",
    "_netrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".s3cfg",
    ".vault-token",
    ".aws/credentials",
    ".gem/credentials",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".docker/config.json",
];
/// A `.env` file with one of these words in its name is a template, to be copied and filled in.
const TEMPLATES: &[&str] = &["example", "sample", "template", "tmpl", "tpl", "dist"];

/// Words that mark a secret only as whole words: `KEYBOARD_LAYOUT` and `BYPASS_CACHE` are not
/// secrets.
const SECRET_WORDS: &str =
    "key keys pass pw pat auth authorization credential credentials header headers salt";
/// Words that also mark a secret at the end of a longer word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "token tokens secret secrets password passwd passphrase mnemonic apikey accesskey secretkey privatekey";
/// A name that ends in one of these words describes a secret without holding it, as `SSH_KEY_PATH`
/// does.
const ABOUT_A_SECRET: &str = "path file dir directory sock url uri host domain endpoint id name user \
    username email helper command cmd var env type method mode provider driver algorithm prefix \
    region length size limit ttl timeout expiry enabled";
/// Words that say which copy or form of a secret is meant, as in `DB_PASSWORD_PROD` and
/// `SECRET_KEY_BASE`.
const VARIANTS: &str = "prod production live staging stage dev development test local ci old new \
    previous next current primary secondary backup admin root ro rw v base b hex raw json value";

/// Whether the name of a variable or a setting suggests that it could hold a secret, like
/// `NPM_TOKEN` or `apiKeyWork`.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    // `MYSQL_PWD` is a password, and `PWD` is a directory.
    let has_pwd = name != "PWD" && words.last().is_some_and(|last| last == "pwd");
    (has_pwd || words.iter().any(|word| is_secret_word(word)))
        && !words.last().is_some_and(|last| is_among(ABOUT_A_SECRET, last))
        && !words.iter().any(|word| is_among("public publishable cache", word))
        // In codex's settings, `env_key` names a variable.
        && name != "env_key"
}

/// Whether the file's name marks it as secret. `.env.local` is secret, and `.env.example` is not.
pub fn is_secret(path: &RepoPath) -> bool {
    let name = path.file_name().to_lowercase();
    if name.starts_with(".env") || name.ends_with(".env") {
        return !name.split(['.', '-', '_']).any(|word| TEMPLATES.contains(&word));
    }
    // `id_rsa_work` is a private key too, and `id_rsa.pub` is not.
    let is_ssh_key = !name.contains('.') && SSH_KEYS.iter().any(|start| name.starts_with(start));
    let is_login_file = LOGIN_FILES.iter().any(|file| {
        // A path that is not UTF-8 is spelled in quotes.
        let folder = path.as_str().trim_end_matches('"').strip_suffix(file);
        folder.is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
    });
    is_ssh_key || is_login_file || ENDINGS.iter().any(|end| name.ends_with(end))
}

/// Whether the name's last word, apart from `VARIANTS`, marks a secret. That is true of
/// `DB_PASSWORD`, but not of `PASSWORD_HASHER`.
pub fn ends_like_a_secret(name: &str) -> bool {
    let last = words(name).into_iter().rfind(|word| !is_among(VARIANTS, word));
    // `ALLOWED_HEADERS` lists only the names of headers.
    last.is_some_and(|last| last == "pwd" || is_secret_word(&last) && !last.starts_with("header"))
}

pub fn is_password_name(name: &str) -> bool {
    words(name).iter().any(|word| word.contains("pass") || is_among("pw pwd", word))
}

/// Whether the word `key` is the name's only sign of a secret. That is true of `PROJECT_KEY`, which
/// may hold a mere label. `API_KEY` and `SECRET_KEY` say what kind of key they are.
pub fn is_only_a_key(name: &str) -> bool {
    let words = words(name);
    let is_key = |word: &String| is_among("key keys", word);
    words.iter().any(is_key)
        && words.iter().all(|word| is_key(word) || !is_secret_word(word))
        && !words.windows(2).any(|pair| is_among(SECRET_ENDINGS, &pair.concat()))
}

pub fn mentions_a_secret(text: &str) -> bool {
    words(text).iter().any(|word| is_secret_word(word))
}

fn is_secret_word(word: &str) -> bool {
    is_among(SECRET_WORDS, word) || SECRET_ENDINGS.split(' ').any(|end| word.ends_with(end))
}

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Splits a name such as `API_KEY_2` or `apiKey` into words, in lower case and without digits.
fn words(name: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_ascii_alphabetic() {
            let continues_word = previous.is_ascii_uppercase()
                || previous.is_ascii_lowercase() && letter.is_ascii_lowercase();
            match words.last_mut() {
                Some(word) if continues_word => word.push(letter.to_ascii_lowercase()),
                _ => words.push(letter.to_ascii_lowercase().into()),
            }
        }
        previous = letter;
    }
    words
}
