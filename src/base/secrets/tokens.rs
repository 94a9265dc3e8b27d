//! Finds vendors' tokens. Most start with a prefix, such as `ghp_`, that the vendor chose so that
//! scanners can find them.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use super::{Found, look, private_key, range_in};

/// One kind of token.
struct Shape {
    what: &'static str,
    /// The possible prefixes, separated by spaces.
    prefixes: &'static str,
    /// The characters other than letters and digits that may follow the prefix.
    punctuation: &'static str,
    /// How many characters follow the prefix.
    length: RangeInclusive<usize>,
}

const fn shape(
    what: &'static str,
    prefixes: &'static str,
    punctuation: &'static str,
    length: RangeInclusive<usize>,
) -> Shape {
    Shape { what, prefixes, punctuation, length }
}

const GITHUB: &str = "a GitHub token";
const GITLAB: &str = "a GitLab token";
const ANY: usize = usize::MAX;
/// If a candidate is longer than this and is not a token, we do not search inside it. Otherwise
/// `eyJ-eyJ-eyJ-…` would be read again from each dash, in quadratic time.
const LONGEST_SEARCHED: usize = 256;

/// Tokens that let whoever has them act as their owner.
#[rustfmt::skip]
const PRIVATE: &[Shape] = &[
    shape(GITHUB, "ghp_ gho_ ghu_ ghr_", "", 26..=ANY),
    shape(GITHUB, "ghs_", "_-.", 26..=ANY),
    shape(GITHUB, "github_pat_", "_", 30..=ANY),
    shape(GITLAB, "glpat- gldt- glrt- glrtr- glptt- glcbt- gloas- glsoat-", "_-.", 20..=ANY),
    shape(GITLAB, "glft- glimt- glagent- glwt- glffct- GR1348941", "_-.", 20..=ANY),
    shape("an AWS access key", "AKIA", "", 16..=16),
    shape("an AWS Bedrock key", "ABSKQmVkcm9ja0FQSUtleS", "+/=", 60..=ANY),
    shape("an Anthropic key", "sk-ant-", "_-", 24..=ANY),
    shape("an OpenAI key", "sk-proj- sk-svcacct- sk-admin-", "_-", 32..=ANY),
    shape("an OpenRouter key", "sk-or-v1-", "", 64..=64),
    shape("a model provider's key", "sk-", "", 32..=64),
    shape("a model provider's key", "gsk_ xai- pplx-", "", 48..=80),
    shape("a Hugging Face token", "hf_", "", 34..=34),
    shape("a Google OAuth secret", "GOCSPX-", "_-", 28..=28),
    shape("a Google access token", "ya29.", "_-.", 60..=ANY),
    shape("a Slack token", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp-", "-", 30..=ANY),
    shape("a Slack webhook", "hooks.slack.com/services/", "/", 40..=60),
    shape("a Stripe key", "sk_live_ rk_live_", "", 24..=ANY),
    shape("an npm token", "npm_", "", 36..=36),
    shape("a PyPI token", "pypi-AgE", "_-", 50..=ANY),
    shape("a RubyGems key", "rubygems_", "", 48..=48),
    shape("a Docker token", "dckr_pat_ dckr_oat_", "_-", 27..=32),
    shape("a SendGrid key", "SG.", "_-.", 66..=66),
    shape("a Shopify token", "shpat_ shpca_ shppa_ shpss_", "", 32..=32),
    shape("a DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", "", 64..=64),
    shape("a Databricks token", "dapi", "", 32..=32),
    shape("a Vault token", "hvs. hvb.", "_-", 24..=ANY),
    shape("a Doppler token", "dp.pt. dp.st. dp.sa.", "_-.", 40..=ANY),
    shape("a 1Password token", "ops_eyJ", "+/=_-", 100..=ANY),
    shape("an Atlassian token", "ATATT3", "_-=", 100..=ANY),
    shape("a Linear key", "lin_api_", "", 40..=40),
    shape("a Notion token", "ntn_", "", 46..=46),
    shape("a Postman key", "PMAK-", "-", 59..=59),
    shape("a Grafana token", "glsa_ glc_", "_+/=", 40..=ANY),
    shape("a Sentry token", "sntrys_ sntryu_", "_+/=", 60..=ANY),
    shape("a Supabase key", "sbp_ sb_secret_", "_-", 31..=40),
    shape("a Tailscale key", "tskey-", "-", 30..=ANY),
    shape("an age key", "AGE-SECRET-KEY-1", "", 58..=58),
    // A whole PEM file encoded in base64, as in a kubeconfig. The prefixes are the `BEGIN` lines of
    // a key with no named algorithm, and of RSA, EC and OpenSSH keys.
    shape(private_key::WHAT, "LS0tLS1CRUdJTiBQUklWQVRF LS0tLS1CRUdJTiBSU0EgUFJJVkFURS", "+/=", 100..=ANY),
    shape(private_key::WHAT, "LS0tLS1CRUdJTiBFQyBQUklWQVRF LS0tLS1CRUdJTiBPUEVOU1NIIFBSSVZBVEU", "+/=", 100..=ANY),
];

/// Tokens that are masked, but are never convincing. They are often committed on purpose, since
/// they ship in an app, expire soon, or give access only to a test environment.
const OFTEN_HARMLESS: &[Shape] = &[
    shape("a Google API key", "AIza", "_-", 35..=35),
    shape("a temporary AWS access key", "ASIA", "", 16..=16),
    shape("a Stripe test key", "sk_test_ rk_test_", "", 24..=ANY),
    shape("a webhook secret", "whsec_", "+/=", 32..=ANY),
    shape(JWT, "eyJ", "_-.", 50..=ANY),
];
const JWT: &str = "a JSON web token";

/// Keys that have no prefix, and are recognised by the name to which they are assigned. Here
/// `prefixes` lists the endings of those names.
const NAMED: &[Shape] = &[
    shape("an AWS secret key", "secret_access_key secretAccessKey aws_secret_key", "+/", 40..=40),
    shape("an Azure storage key", "AccountKey", "+/=", 88..=88),
];
/// The start of the fixed, public key of Microsoft's storage emulator.
const AZURE_EMULATOR: &str = "Eby8vdM02xNO";

/// A word at which a token may start: one prefix or name of a shape.
struct Trigger {
    word: &'static str,
    shape: &'static Shape,
    /// Whether a token of this shape can be convincing.
    is_private: bool,
    /// Whether the word is a name from `NAMED`, which matches in any case and is not part of the
    /// token.
    is_name: bool,
}

/// The triggers, indexed by their first byte. Most positions in a text then cost only a look at an
/// empty list.
static TRIGGERS: LazyLock<[Vec<Trigger>; 256]> = LazyLock::new(|| {
    let mut triggers: [Vec<Trigger>; 256] = std::array::from_fn(|_| Vec::new());
    let tables = [(PRIVATE, true, false), (OFTEN_HARMLESS, false, false), (NAMED, true, true)];
    for (shapes, is_private, is_name) in tables {
        for shape in shapes {
            for word in shape.prefixes.split(' ') {
                let first = word.as_bytes()[0];
                // Flipping this bit changes the case of an ASCII letter.
                let other_case = is_name.then_some(first ^ 0x20);
                for first in [first].into_iter().chain(other_case) {
                    triggers[usize::from(first)].push(Trigger { word, shape, is_private, is_name });
                }
            }
        }
    }
    triggers
});

/// A part of a text that may be a token.
struct Match<'t> {
    trigger: &'static Trigger,
    bytes: Range<usize>,
    /// The random part, which follows the prefix.
    random: &'t str,
}

pub fn find(text: &str) -> impl Iterator<Item = Found> {
    matches(text).into_iter().filter_map(|Match { trigger, bytes, random }| {
        // AWS and others put the word `example` into the keys in their manuals.
        if look::is_filler(random) || random.to_ascii_lowercase().contains("example") {
            return None;
        }
        // A presigned AWS link contains the id of its key by design.
        let is_in_link = ["Credential=", "AWSAccessKeyId="]
            .iter()
            .any(|name| text[..bytes.start].ends_with(name));
        let is_convincing = trigger.is_private
            && !is_in_link
            && !look::is_made_up(random)
            && !random.starts_with(AZURE_EMULATOR);
        Some(Found::new(bytes, trigger.shape.what, is_convincing))
    })
}

/// Whether the text contains something with the shape of a GitHub token, even a made-up one.
pub fn has_github_token(text: &str) -> bool {
    matches(text).iter().any(|found| found.trigger.shape.what == GITHUB)
}

/// As `has_github_token`, for GitLab.
pub fn has_gitlab_token(text: &str) -> bool {
    matches(text).iter().any(|found| found.trigger.shape.what == GITLAB)
}

fn matches(text: &str) -> Vec<Match<'_>> {
    let (bytes, triggers) = (text.as_bytes(), &*TRIGGERS);
    let mut matches = Vec::new();
    let mut position = 0;
    while position < bytes.len() {
        let candidates = &triggers[bytes[position] as usize];
        let start = position;
        position += 1;
        if candidates.is_empty() || !starts_word(&bytes[..start]) {
            continue;
        }
        for found in candidates.iter().filter_map(|trigger| trigger.at(text, start)) {
            if found.has_its_shape() {
                position = found.bytes.end;
                matches.push(found);
                break;
            } else if found.random.len() > LONGEST_SEARCHED {
                position = found.bytes.end;
            }
        }
    }
    matches
}

/// Whether a word starts after these bytes. One also starts after an escape such as `\n` or `%3D`,
/// although that ends in a letter or a digit.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => true,
        // A terminal's colour code.
        [.., b'[' | b';', b'0'..=b'9', b'm'] | [.., b'[' | b';', _, b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

impl Trigger {
    /// The candidate for a token, if the text has this trigger at `start`.
    fn at<'t>(&'static self, text: &'t str, start: usize) -> Option<Match<'t>> {
        let end = start + self.word.len();
        let word = text.as_bytes().get(start..end)?;
        if word == self.word.as_bytes() && !self.is_name {
            let random = self.shape.run_at_start_of(&text[end..]);
            Some(Match { trigger: self, bytes: start..end + random.len(), random })
        } else if self.is_name && word.eq_ignore_ascii_case(self.word.as_bytes()) {
            let value = text[end..].trim_start_matches(|c| " \t=:>,\"'\\]".contains(c));
            let random = self.shape.run_at_start_of(value);
            Some(Match { trigger: self, bytes: range_in(text, random), random })
        } else {
            None
        }
    }
}

impl Shape {
    /// The longest start of the text that has only characters which this shape allows.
    fn run_at_start_of<'t>(&self, text: &'t str) -> &'t str {
        let belongs =
            |byte: &u8| byte.is_ascii_alphanumeric() || self.punctuation.as_bytes().contains(byte);
        // A full stop after a token ends the sentence.
        text[..text.bytes().take_while(belongs).count()].trim_end_matches('.')
    }
}

impl Match<'_> {
    fn has_its_shape(&self) -> bool {
        let (Trigger { shape, is_name, .. }, random) = (self.trigger, self.random);
        // `sk-ant-is-the-prefix-of-these-keys` is made of words.
        let is_no_word = |part: &str| {
            part.len() >= 16
                || part.len() >= 6 && look::has_letter_and_digit(part) && look::has_both_cases(part)
        };
        shape.length.contains(&random.len())
            && random.split(['-', '_', '.']).any(is_no_word)
            && (shape.what != JWT || random.split('.').count() == 3)
            && (!is_name || look::has_both_cases(random))
    }
}
