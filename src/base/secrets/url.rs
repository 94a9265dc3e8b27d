//! Finds passwords in URLs, as in `postgres://app:PASSWORD@host/app`.

use super::{Found, look, range_in};

pub const WHAT: &str = "a password in a URL";
const SHORTEST_HIDDEN: usize = 8;
const SHORTEST_CONVINCING: usize = 12;
const AFTER_HOST: [char; 3] = ['/', '?', '#'];
/// Domain labels that are reserved for manuals, tests and local networks.
const NOT_ON_THE_INTERNET: &[&str] = &["example", "test", "invalid", "localhost", "local"];

/// The parts of `scheme://user:password@host`.
pub struct Login<'t> {
    /// Everything between `://` and `@`.
    pub whole: &'t str,
    /// Empty if the URL has only a user.
    pub password: &'t str,
    host: &'t str,
}

/// Whether the value starts with a scheme, such as `https://` or `jdbc:mysql://`.
pub fn is_url(value: &str) -> bool {
    value.split_once("://").is_some_and(|(scheme, _)| {
        scheme.bytes().all(|byte| byte.is_ascii_lowercase() || b"23+:".contains(&byte))
    })
}

/// The login of each URL in the text that has one.
pub fn logins(text: &str) -> impl Iterator<Item = Login<'_>> {
    let starts = || memchr::memmem::find_iter(text.as_bytes(), "://");
    let limits = starts().skip(1).chain([text.len()]);
    starts().zip(limits).filter_map(|(at, limit)| {
        let ends = |c: char| c.is_whitespace() || "\"'`\\".contains(c);
        login_of(text[at + 3..limit].split(ends).next()?)
    })
}

/// Parses the login from `address`, which is the part of a URL after its `://`.
fn login_of(address: &str) -> Option<Login<'_>> {
    let mut authority = address.split(AFTER_HOST).next()?;
    if !authority.contains('@') {
        // The password may contain `/`, `?` or `#`. In `app:ab/cd@db` it does, since `ab` is not a
        // port. `api:8443?to=ann@corp.io` has a port, and so no login.
        let (_, port) = authority.split_once(':').filter(|_| !authority.starts_with('['))?;
        if port.bytes().all(|byte| byte.is_ascii_digit()) || look::is_reference(port) {
            return None;
        }
        let at = address.find('@')?;
        authority = &address[..at + address[at..].split(AFTER_HOST).next()?.len()];
    }
    let (whole, host) = authority.rsplit_once('@')?;
    // `node:20-alpine@sha256:…` is a container image with its tag and its digest.
    if ["sha256:", "sha384:", "sha512:"].iter().any(|digest| host.starts_with(digest)) {
        return None;
    }
    let password = whole.split_once(':').map_or(&whole[..0], |(_, password)| password);
    let host = host.split(|c: char| !c.is_alphanumeric() && !".-".contains(c)).next()?;
    Some(Login { whole, password, host })
}

/// Finds the passwords that look hard to guess. `postgres://app:app@localhost` stays readable.
pub fn find(text: &str) -> impl Iterator<Item = Found> {
    logins(text).filter(Login::has_hard_password).map(|login| login.found_in(text))
}

impl Login<'_> {
    fn has_hard_password(&self) -> bool {
        let password = percent_encoding::percent_decode_str(self.password).decode_utf8_lossy();
        let is_long_and_mixed = password.len() >= 16 && look::has_both_cases(&password);
        password.len() >= SHORTEST_HIDDEN
            && (look::has_letter_and_digit(&password) || is_long_and_mixed)
            // These characters suggest a format string or a regular expression.
            && !self.password.contains(['{', '}', '<', '>', '[', ']', '(', ')', '|'])
            // In `host:port/react18@latest` the slash starts a path.
            && (!self.password.contains('/') || look::is_random(self.password))
            && !look::is_reference(&password)
            && !look::is_made_up(&password)
    }

    /// The password as a secret of `text`, from which this login was parsed. It is convincing only
    /// if it is long and hard to guess, and the host is a public one.
    pub fn found_in(&self, text: &str) -> Found {
        let is_public_host = self.host.contains('.')
            && !self.host.starts_with("127.")
            && !self.host.split('.').any(|label| NOT_ON_THE_INTERNET.contains(&label));
        let is_convincing = is_public_host
            && self.password.len() >= SHORTEST_CONVINCING
            && self.has_hard_password();
        Found::new(range_in(text, self.password), WHAT, is_convincing)
    }
}
