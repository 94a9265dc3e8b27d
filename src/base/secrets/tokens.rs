//! Vendors' tokens, which start with a prefix that the vendor chose so that they can be found.

use std::ops::{Range, RangeInclusive};
use std::sync::LazyLock;

use super::{Found, look, private_key, range_in};

/// One kind of token.
struct Shape {
    what: &'static str,
    /// A space stands between two of them.
    prefixes: &'static str,
    /// What may follow the prefix beside letters and digits.
    signs: &'static str,
    /// How many characters follow the prefix.
    length: RangeInclusive<usize>,
}

const fn shape(
    what: &'static str,
    prefixes: &'static str,
    signs: &'static str,
    length: RangeInclusive<usize>,
) -> Shape {
    Shape { what, prefixes, signs, length }
}

const GITHUB: &str = "a GitHub token";
const GITLAB: &str = "a GitLab token";
const ANY: usize = usize::MAX;
/// A longer word that is no token is not searched for one. `eyJ-eyJ-eyJ-` would be read again from each dash.
const LONGEST_SEARCHED: usize = 256;

/// Whoever has one of these can act as its owner.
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
    // A PEM file as a whole in base64, as in a kubeconfig: of no named algorithm, RSA, EC and OpenSSH.
    shape(private_key::WHAT, "LS0tLS1CRUdJTiBQUklWQVRF LS0tLS1CRUdJTiBSU0EgUFJJVkFURS", "+/=", 100..=ANY),
    shape(private_key::WHAT, "LS0tLS1CRUdJTiBFQyBQUklWQVRF LS0tLS1CRUdJTiBPUEVOU1NIIFBSSVZBVEU", "+/=", 100..=ANY),
];

/// These are often committed on purpose: they ship in an app, expire soon, or open only a sandbox.
const OFTEN_HARMLESS: &[Shape] = &[
    shape("a Google API key", "AIza", "_-", 35..=35),
    shape("a temporary AWS access key", "ASIA", "", 16..=16),
    shape("a Stripe test key", "sk_test_ rk_test_", "", 24..=ANY),
    shape("a webhook secret", "whsec_", "+/=", 32..=ANY),
    shape(JWT, "eyJ", "_-.", 50..=ANY),
];
const JWT: &str = "a JSON web token";

/// These have no prefix. Their `prefixes` are the ends of the names to which they are assigned.
const NAMED: &[Shape] = &[
    shape("an AWS secret key", "secret_access_key secretAccessKey aws_secret_key", "+/", 40..=40),
    shape("an Azure storage key", "AccountKey", "+/=", 88..=88),
];
/// Microsoft's storage emulator has one fixed key, which starts so.
const AZURE_EMULATOR: &str = "Eby8vdM02xNO";

/// A prefix or a name, and the shape to which it belongs.
struct Opener {
    word: &'static str,
    shape: &'static Shape,
    is_private: bool,
    is_name: bool,
}

/// The openers by their first byte. Most words of a text then cost one look at an empty list.
static OPENERS: LazyLock<[Vec<Opener>; 256]> = LazyLock::new(|| {
    let mut openers: [Vec<Opener>; 256] = std::array::from_fn(|_| Vec::new());
    let tables = [(PRIVATE, true, false), (OFTEN_HARMLESS, false, false), (NAMED, true, true)];
    for (shapes, is_private, is_name) in tables {
        for shape in shapes {
            for word in shape.prefixes.split(' ') {
                let first = word.as_bytes()[0];
                let other_case = is_name.then_some(first ^ 0x20);
                for first in [first].into_iter().chain(other_case) {
                    openers[usize::from(first)].push(Opener { word, shape, is_private, is_name });
                }
            }
        }
    }
    openers
});

/// Something in a text that has the shape of a token.
struct Match<'t> {
    opener: &'static Opener,
    bytes: Range<usize>,
    /// What follows the prefix.
    random: &'t str,
}

pub fn find(text: &str) -> impl Iterator<Item = Found> {
    matches(text).into_iter().filter_map(|Match { opener, bytes, random }| {
        // AWS and others mark the keys in their manuals with that word.
        if look::is_filler(random) || random.to_ascii_lowercase().contains("example") {
            return None;
        }
        // A link that AWS has signed names its key in the open.
        let is_in_link = ["Credential=", "AWSAccessKeyId="]
            .iter()
            .any(|name| text[..bytes.start].ends_with(name));
        let is_convincing = opener.is_private
            && !is_in_link
            && !look::is_made_up(random)
            && !random.starts_with(AZURE_EMULATOR);
        Some(Found::new(bytes, opener.shape.what, is_convincing))
    })
}

/// Whether the text holds something with the shape of a GitHub token, be it made up or not.
pub fn has_github_token(text: &str) -> bool {
    matches(text).iter().any(|found| found.opener.shape.what == GITHUB)
}

/// As `has_github_token`, for GitLab.
pub fn has_gitlab_token(text: &str) -> bool {
    matches(text).iter().any(|found| found.opener.shape.what == GITLAB)
}

fn matches(text: &str) -> Vec<Match<'_>> {
    let (bytes, openers) = (text.as_bytes(), &*OPENERS);
    let mut matches = Vec::new();
    let mut position = 0;
    while position < bytes.len() {
        let candidates = &openers[bytes[position] as usize];
        let start = position;
        position += 1;
        if candidates.is_empty() || !starts_word(&bytes[..start]) {
            continue;
        }
        for found in candidates.iter().filter_map(|opener| opener.at(text, start)) {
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

/// Whether a word starts after these bytes. An escape ends a word too, though it ends in a letter or a digit.
fn starts_word(before: &[u8]) -> bool {
    match before {
        [.., b'\\', b'n' | b'r' | b't'] | [.., b'%', _, _] | [.., b'\\', b'u', _, _, _, _] => true,
        // A terminal's colour code.
        [.., b'[' | b';', b'0'..=b'9', b'm'] | [.., b'[' | b';', _, b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

impl Opener {
    /// What could be a token, if the opener stands at `start`.
    fn at<'t>(&'static self, text: &'t str, start: usize) -> Option<Match<'t>> {
        let end = start + self.word.len();
        let word = text.as_bytes().get(start..end)?;
        if word == self.word.as_bytes() && !self.is_name {
            let random = self.shape.run_at_start_of(&text[end..]);
            Some(Match { opener: self, bytes: start..end + random.len(), random })
        } else if self.is_name && word.eq_ignore_ascii_case(self.word.as_bytes()) {
            let value = text[end..].trim_start_matches(|c| " \t=:>,\"'\\]".contains(c));
            let random = self.shape.run_at_start_of(value);
            Some(Match { opener: self, bytes: range_in(text, random), random })
        } else {
            None
        }
    }
}

impl Shape {
    fn run_at_start_of<'t>(&self, text: &'t str) -> &'t str {
        let belongs =
            |byte: &u8| byte.is_ascii_alphanumeric() || self.signs.as_bytes().contains(byte);
        // A full stop after a token ends the sentence.
        text[..text.bytes().take_while(belongs).count()].trim_end_matches('.')
    }
}

impl Match<'_> {
    fn has_its_shape(&self) -> bool {
        let (Opener { shape, is_name, .. }, random) = (self.opener, self.random);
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
