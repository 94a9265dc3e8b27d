//! Tests of finding and masking secrets. Each secret is put together at run time, so that no
//! scanner takes this file for a leak.

use std::borrow::Cow;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::added::{ChangeSecrets, in_file};
use super::mask::{Mask, secrets_in_settings, secrets_in_variable};
use super::names::is_secret;
use super::*;
use crate::base::path::RepoPath;

/// Letters and digits that look random, but are the same on every run.
pub fn random(length: usize, seed: u64) -> String {
    let mut generator = fastrand::Rng::with_seed(seed);
    "q7Z".chars().chain(std::iter::repeat_with(|| generator.alphanumeric())).take(length).collect()
}

fn path(name: &str) -> RepoPath {
    RepoPath::from_bytes(name.as_bytes())
}

fn masked(text: &str) -> String {
    Mask::default().text(text).into_owned()
}

fn key_lines() -> Vec<String> {
    let armor = |word: &str| format!("-----{word} RSA PRIVATE KEY-----");
    vec![armor("BEGIN"), random(64, 1), random(64, 2), random(10, 3) + "==", armor("END")]
}

#[test]
fn a_token_is_hidden_wherever_a_word_can_start() {
    let tokens = [
        format!("ghp_{}", random(36, 1)),
        format!("glpat-{}.01.{}", random(40, 9), random(9, 10)),
        format!("glagent-{}", random(50, 11)),
        format!("GR1348941{}", random(20, 12)),
        format!("AKIA{}", random(16, 2).to_uppercase()),
        format!("sk-ant-api03-{}-{}", random(40, 3), random(50, 4)),
        format!("xoxb-{}-{}", "2718281828", random(24, 5)),
        format!("eyJ{}.eyJ{}.{}", random(20, 6), random(30, 7), random(43, 8)),
    ];
    for token in tokens {
        for before in ["", "é", "key=\"", "a\\n", "key%3D", "\u{1b}[31m", "MY_"] {
            assert_eq!(
                masked(&format!("{before}{token}. Next")),
                format!("{before}[hidden]. Next")
            );
        }
    }
    let aws = format!("AWS_SECRET_ACCESS_KEY = \"{}/{}\"", random(19, 1), random(20, 2));
    assert_eq!(masked(&aws), "AWS_SECRET_ACCESS_KEY = \"[hidden]\"");
}

#[test]
fn code_that_only_looks_like_a_secret_is_borrowed() {
    let [begin, .., end] = &key_lines()[..] else { unreachable!() };
    for code in [
        format!("ghp_count = 'ghp_{}'", "x".repeat(36)),
        concat!("AKIA", "IOSFODNN7EXAMPLE").to_owned(),
        "sk-ant-is-the-prefix-of-all-these-keys npm_config_registry".to_owned(),
        format!("task-{} sha512-{}", random(40, 1), random(86, 2)),
        format!("if (pem.startsWith(\"{begin}\")) parseTraditionalPrivateKeyFromString(\"{end}\")"),
        "postgres://app:app@localhost redis://:${PASSWORD_2}@cache.io a://b:password123@c.io"
            .to_owned(),
        "https://api.corp.io:8443?email=ann1@corp.io https://corp.io:8443#ann1@corp.io".to_owned(),
        "docker://node:20-alpine@sha256:ab12 http://host:port/react18@latest".to_owned(),
        format!("if (s.startsWith(\"{begin}\"))\n  parsePkcs1PrivateKeyFromDerBytesOrThrow(s)"),
        "https://host.io:8443/users/@me1234567 PAYMENT_KEY=any-value-at-all-7".to_owned(),
    ] {
        assert!(matches!(Mask::default().text(&code), Cow::Borrowed(_)), "{}", masked(&code));
    }
}

#[test]
fn a_private_key_is_hidden_however_its_lines_are_wrapped() {
    let lines = key_lines();
    let hidden = [&lines[0], MASK, MASK, MASK, &lines[4]].map(str::to_owned);
    let wrappings: [fn(usize, &str) -> String; 7] = [
        |_, line| format!("{line}\r\n"),
        |_, line| format!("{line}\\n"),
        |_, line| format!("{line}\\\\n"),
        |_, line| format!("{line} "),
        |number, line| format!("{} +{line}\n", number + 98),
        |number, line| format!("deploy/key.txt:{number}:-{line}\n"),
        |_, line| format!("    pem.append(\"{line}\\n\");\n"),
    ];
    for wrap in wrappings {
        let text = |lines: &[String]| {
            String::from_iter(lines.iter().enumerate().map(|(number, line)| wrap(number, line)))
        };
        assert_eq!(masked(&text(&lines)), text(&hidden));
        assert_eq!(masked(&text(&lines[..3])), text(&hidden[..3]), "a key that was cut");
    }
}

#[test]
fn a_hard_password_in_a_url_is_hidden() {
    for sign in ["", "/", "#", "?", "@"] {
        let url = format!("postgres://app:{}{sign}{}@db.corp.io/a@b", random(6, 1), random(6, 2));
        assert_eq!(masked(&url), "postgres://app:[hidden]@db.corp.io/a@b");
    }
}

#[test]
fn a_setting_in_a_secret_file_stays_even_if_its_name_mentions_a_secret() {
    for line in [
        "AUTH_SERVER=login.corp.io",
        "AUTH0_ISSUER=dev-x7k2p9qa.eu.auth0.com",
        "AUTH_ALLOWED_HOSTS=sso1.corp.io,sso2.corp.io",
        "AUTH_STRATEGY=oidc",
        "AUTH_REQUIRED=disabled",
        "AUTH_URL=http://auth:8080/users/@me",
        "TOKEN_EXPIRES_IN=15m",
        "PASSWORD_HASHER=pbkdf2_sha256",
        "CORS_ALLOWED_HEADERS=Content-Type",
        "KAFKA_BROKERS=kafka-broker-internal:9092",
        "DB_HOST=dpg-c7n1k2a9b8x4d5e6f3g0-a",
        "JAVA_OPTS=-Dspring.profiles.active=production -XX:+HeapDumpOnOutOfMemoryError",
        "IMAGE=registry.example.org/acme/app:1.2.3",
        "TZ=America/Argentina/Buenos_Aires",
        "API=http://api:${PORT}/users/@me",
        "TOKEN=$(vault read deploy) # from the vault",
        "DB_PASSWORD=${DB_PASSWORD:?is missing}",
        "DB_PASSWORD= # fill it in",
    ] {
        assert_eq!(Mask::default().file(&path(".env"), line), line);
    }
}

#[test]
fn a_value_with_a_secrets_name_is_hidden_wherever_it_stands() {
    for form in [
        "DB_PASSWORD=§",
        "DB_PASSWORD_PROD = § # a note",
        "SECRET_KEY_BASE=§",
        "HOST=db PASSWORD=§ PORT=5432",
        "PASSWORD=§ PORT=5432",
        "SIGNING_KEY=\"§\n§\n§\"\nDEBUG=true",
        "GCP_KEY='§\n§\"§\"§\n§'\nDEBUG=true",
        "# KEY=\"§\nNAME=\"app\"",
        "KEY=\"§\nDEBUG=true",
        "PASSWORD='§'\\''§'",
        "DB=jdbc:postgresql://db/app?user=app&password=§&ssl=true",
        "API=https://api.corp.io/v1?api_key=§",
        "DB=postgres://app:§@db/app",
        "DB=Server=db;Password=§;Encrypt=true",
        "DB=UID=app;PWD=§",
        "LOGIN={\"user\":\"app\",\"password\":\"§\"}",
        "LOGIN=\"{\\\"password\\\": \\\"§\\\"}\"",
        "CREDENTIALS=§\"§\"§\"§\"§",
        "DB=${DB_PASSWORD:-§}",
        "DB_PASSWORD=${OTHER:-§}",
        "OPTIONS=\"--password=§ --verbose\"",
        "TOKEN=$(login --password=§ --quiet)",
    ] {
        for password in ["pw", "correct.horse", "[pw]", "/a.pw", "ab$(cd", "ab/cd"] {
            // A URL's password that starts with a slash reads as a path.
            if !(form.contains(":§@") && password.starts_with('/')) {
                let text = form.replace('§', password);
                assert_eq!(
                    Mask::default().file(&path(".env"), &text),
                    form.replace('§', MASK),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn a_random_word_in_a_secret_file_is_hidden_wherever_it_stands() {
    for seed in 0..200 {
        for (form, length) in [
            ("# It was § until May.", 20),
            ("NOTE=\"one\n§ more\"", 20),
            ("# The old password was §", 12),
            ("API_KEY_STRIPE=§", 12),
        ] {
            let text = form.replace('§', &random(length, seed));
            assert_eq!(
                Mask::default().file(&path(".env"), &text),
                form.replace('§', MASK),
                "{text}"
            );
        }
    }
    for value in ["3f2b8c1e-9d4a-4e7b-a1c6-5d8e2f7b9a04", "a8$k!d9#2kd&x7^Qp!1zL"] {
        assert_eq!(Mask::default().file(&path(".env"), &format!("ID={value}")), "ID=[hidden]");
    }
    assert_eq!(Mask::default().file(&path("a.key"), "correct-horse-battery\n"), "[hidden]\n");
}

#[test]
fn a_secret_file_keeps_its_hosts_and_flags() {
    let long = random(32, 1);
    let kept = "DEBUG=true\nAUTH=off\nMAX_TOKENS=4096\nDB_HOST=orders-primary-postgres-service\n\
        REPLICA=orders-2.eu-west-1.rds.amazonaws.com:5432\nSSH_KEY=/home/deploy/.ssh/deploy_key\n\
        NODE_OPTIONS=--max-old-space-size=4096\nNPM_TOKEN=${NPM_TOKEN}\nAN_EMPTY_VALUE_WITH_A_LONG_NAME=\n\
        API=https://api.corp.io/v1/some/long/path\n# A comment stays.\n";
    assert_eq!(Mask::default().file(&path(".env"), kept), kept);
    for (name, line) in [
        (".env", "export DB_PASS='@' # old\n"),
        ("prod.env", "# SESSION=@\n"),
        (".env.local", "HOOK=https://chat.corp.io/hooks/@?wait=1\n"),
        (".npmrc", "//registry.corp.io/:_authToken=@\n"),
        (".pypirc", "[pypi]\npassword: @\n"),
        (".netrc", "machine corp.io login me password @\n"),
        (".pgpass", "db.corp.io:5432:app:me:@\n"),
        ("config/master.key", "@\n"),
        (".docker/config.json", "  \"auth\": \"@\",\n"),
    ] {
        let text = line.replace('@', &long);
        assert_eq!(Mask::default().file(&path(name), &text), line.replace('@', MASK));
        assert_eq!(Mask::default().file(&path(".env.example"), &text), text);
    }
    let short = Mask::default().file(&path(".env"), "PASSWORD=pw\nDB=mysql://me:pw@db/app\n");
    assert_eq!(short, "PASSWORD=[hidden]\nDB=mysql://me:[hidden]@db/app\n");
}

#[test]
fn a_certificate_stays_even_beside_its_key() {
    let certificate = key_lines().join("\n").replace("RSA PRIVATE KEY", "CERTIFICATE") + "\n";
    let bundle = format!("# Fingerprint: {}\n{certificate}", random(40, 1));
    assert_eq!(Mask::default().file(&path("ca.pem"), &bundle), bundle);
    let both = certificate.clone() + &key_lines().join("\n");
    let masked = Mask::default().file(&path("tls.pem"), &both).into_owned();
    assert_eq!(masked.strip_prefix(&certificate).map(|key| key.matches(MASK).count()), Some(3));
}

#[test]
fn only_a_convincing_secret_counts_as_added() {
    let (hard, aws) = (random(20, 1), format!("AKIA{}", random(16, 2).to_uppercase()));
    for (name, text, expected) in [
        ("a.py", format!("pg://app:{hard}@db.corp.io/app"), true),
        ("a.py", format!("pg://app:{hard}@localhost/app pg://app:{hard}@db.example.com"), false),
        ("a.py", format!("key = '{aws}'"), true),
        ("a.py", format!("https://s3.aws/a?X-Amz-Credential={aws}"), false),
        ("a.py", format!("AIza{} sk_test_{}", random(35, 1), random(24, 1)), false),
        ("a.py", format!("ghp_{hard}0123456789012345"), false),
        (".env", format!("PAYMENT_KEY={hard}"), true),
        (".env", format!("API_KEY_STRIPE={hard}"), true),
        ("a.sh", format!("#!/bin/sh\nKEY={aws}\n# \0\n"), true),
        (".env", format!("BUILD={hard}\nPASSWORD=hunter2"), false),
    ] {
        let found = in_file(&path(name), text.as_bytes());
        assert!(!found.is_empty(), "{text}");
        assert_eq!(!ChangeSecrets::between(Vec::new(), found).added.is_empty(), expected, "{text}");
    }
}

#[test]
fn a_key_has_the_fingerprint_that_ledgers_hold_however_it_is_wrapped() {
    let armor = |word: &str| format!("-----{word} PRIVATE KEY-----");
    let lines = [armor("BEGIN"), "Mc4C".repeat(16), "Aw==".to_owned(), armor("END")];
    for separator in ["\n", "\\n"] {
        let found = in_file(&path("a.txt"), lines.join(separator).as_bytes());
        assert_eq!(found[0].fingerprint.as_str(), "1a5a33393fd4c822");
    }
}

#[test]
fn a_long_text_of_false_starts_is_read_once() {
    let started = std::time::Instant::now();
    let begin = format!("xBEGIN PRIVATE KEY {} ", random(40, 1));
    let shapes = ["eyJ-", "ghs_", "a://b:", "AccountKey ", "BEGIN PRIVATE KEY ", &begin];
    let values = ["KEY=", "KEY=${", "KEY: 1 # ", "KEY='", "KEY=\\\"", "?AUTH_X=a", "\"key\":"];
    for piece in shapes.into_iter().chain(values) {
        Mask::default().file(&path(".env"), &piece.repeat(300_000 / piece.len()));
    }
    assert!(started.elapsed().as_secs() < 30);
}

#[test]
fn a_variable_is_known_only_if_code_would_not_hold_its_value_by_chance() {
    for (name, value) in [
        ("KEYBOARD_LAYOUT", "de-latin1-nodeadkeys"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("SSH_KEY_PATH", "keys/id_ed25519"),
        ("SSH_KEY", "/home/me/.ssh/id_ed25519"),
        ("MAX_THINKING_TOKENS", "100000"),
        ("API_KEY", "ollama"),
        ("SONAR_PROJECT_KEY", "payments_service"),
        ("PARTITION_KEY", "acme-web2"),
        ("GIT_CONFIG_KEY_0", "credential.interactive"),
        ("PWD", "work/project2"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
    ] {
        assert_eq!(secrets_in_variable(name, value), [""; 0], "{name}");
    }
    for (name, value) in [
        ("NPM_TOKEN", "invented-9f8e7d6c5b4a"),
        ("SHOP_KEY", "invented-9f8e7d6c5b4a"),
        ("DB_PASSWORD", "correct_horse_battery"),
        ("GATEWAY_API_KEY", "correct_horse_battery"),
        ("SECRET_KEY", "correct_horse_battery"),
    ] {
        assert_eq!(secrets_in_variable(name, value), [value], "{name}");
    }
    let secret = random(10, 1);
    for (name, value) in [
        ("PGPASSWORD", "@"),
        ("GITHUB_TOKEN_WORK", "@\n"),
        ("CUSTOM_HEADERS", "Authorization: Bearer @"),
        ("GOOGLE_CREDENTIALS", r#"{"client_secret": "@"}"#),
    ] {
        assert!(
            secrets_in_variable(name, &value.replace('@', &secret)).contains(&secret),
            "{name}"
        );
    }
    assert_eq!(secrets_in_variable("DATABASE_URL", &format!("pg://app:{secret}@db/app")), [secret]);
}

#[test]
fn an_eager_mask_also_hides_what_could_be_a_key() {
    let settings =
        json!({"model": "a-model", "env_key": "MY_KEY", "http_headers": {"a": "open sesame"}});
    let known = secrets_in_settings(&settings, false);
    assert_eq!(known, ["open sesame"]);
    let text =
        format!("a-model: open sesame, sk-ab***yz ({}) at https://me:pw@host/v1.", random(16, 1));
    assert_eq!(
        Mask::new(known).eagerly(&text),
        "a-model: [hidden], [hidden] ([hidden]) at https://[hidden]@host/v1."
    );
}

/// Generates texts from secrets, parts of secrets, and the characters that often surround them.
fn jumble() -> impl Strategy<Value = String> {
    let mut pieces = key_lines();
    pieces.extend([format!("ghp_{}", random(36, 1)), format!("a://b:{}@", random(12, 2))]);
    let signs =
        ["\n", "\\", "\"", "'", "é", "=", ": ", " ", "n", "\u{1}", "KEY=", "://", "@", MASK];
    pieces.extend(signs.map(str::to_owned));
    prop::collection::vec(prop::sample::select(pieces), 0..12).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn masking_keeps_lines_quotes_and_json_and_needs_no_repeating(
        before in jumble(),
        secret in r#"[n01]{0,4}[Q"\\\né]{0,3}~{6}["\\]?"#,
        after in jumble(),
        name in prop::sample::select(&["a.py", ".env", ".netrc", ".pgpass"][..]),
    ) {
        let (mask, text) = (Mask::new([secret.clone()]), format!("{before}{secret}{after}"));
        let once = mask.file(&path(name), &text);
        prop_assert!(!once.contains('~'), "{}", once);
        prop_assert_eq!(&mask.file(&path(name), &once), &once);
        for sign in ['\n', '"', '\''] {
            prop_assert_eq!(once.matches(sign).count(), text.matches(sign).count());
        }
        let json = mask.text(&json!({"text": text}).to_string()).into_owned();
        prop_assert!(!json.contains('~') && serde_json::from_str::<Value>(&json).is_ok(), "{}", json);
    }

    #[test]
    fn a_secret_is_known_by_its_name_in_any_directory(
        directory in prop::collection::vec(prop::sample::select(b"a\"\\ \xc3\xa9\xff".as_slice()), 1..4),
        (name, expected) in prop::sample::select(&[
            (".env", true), (".npmrc", true), ("a.pem", true), ("id_rsa", true), (".aws/credentials", true),
            (".env.example", false), ("sample.env", false), ("id_rsa.pub", false), ("credentials", false),
        ][..]),
    ) {
        let path = RepoPath::from_bytes(&[&directory[..], b"/", name.as_bytes()].concat());
        prop_assert_eq!(is_secret(&path), expected, "{}", path);
    }
}
