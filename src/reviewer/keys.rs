//! The well-known places of keys and logins, which a reviewer gets only where it needs them.

use std::path::PathBuf;

use super::json_settings;
use super::project::{Project, ProjectFile};
use super::registry::Reviewer;
use super::terms::Account;
use crate::base::secrets::{mask, names};
use crate::sys::files;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Aws,
    Azure,
    Google,
    GitHub,
    GitLab,
    /// Whatever git fetches with.
    Git,
    /// One that no reviewer logs in with.
    Other,
}

struct KeyStore {
    service: Service,
    /// Words in a CLI's settings which show that it logs in with this service.
    signs: &'static [&'static str],
    in_home: &'static [&'static str],
    in_config: &'static [&'static str],
    /// Variables that name a further place.
    places: &'static [&'static str],
    /// Variables that hold a key, or lead to one.
    variables: &'static [&'static str],
}

const STORES: &[KeyStore] = &[
    KeyStore {
        service: Service::Aws,
        signs: &["aws", "bedrock", "mantle"],
        in_home: &[".aws"],
        in_config: &[],
        places: &["AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"],
        variables: &[
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        ],
    },
    KeyStore {
        service: Service::Azure,
        signs: &["az", "azure", "foundry"],
        in_home: &[".azure"],
        in_config: &[],
        places: &[
            "AZURE_CONFIG_DIR",
            "AZURE_CLIENT_CERTIFICATE_PATH",
            "AZURE_FEDERATED_TOKEN_FILE",
        ],
        variables: &["AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET", "AZURE_OPENAI_API_KEY"],
    },
    KeyStore {
        service: Service::Google,
        signs: &["gcloud", "gcp", "vertex"],
        in_home: &[".config/gcloud"],
        in_config: &["gcloud"],
        places: &["CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"],
        variables: &[
            "CLOUDSDK_AUTH_ACCESS_TOKEN",
            "GOOGLE_OAUTH_ACCESS_TOKEN",
            "GOOGLE_API_KEY",
            "GEMINI_API_KEY",
            "GOOGLE_CREDENTIALS",
        ],
    },
    KeyStore {
        service: Service::GitHub,
        signs: &["gh"],
        in_home: &[".config/gh"],
        in_config: &["gh", "github-copilot"],
        places: &["GH_CONFIG_DIR"],
        // Its tokens are known by what they hold too, so `process` has them.
        variables: &[],
    },
    KeyStore {
        service: Service::GitLab,
        signs: &["glab"],
        in_home: &[
            ".config/glab-cli",
            "Library/Application Support/glab-cli",
            ".python-gitlab.cfg",
        ],
        in_config: &["glab-cli"],
        places: &["GLAB_CONFIG_DIR"],
        // As for GitHub.
        variables: &[],
    },
    KeyStore {
        service: Service::Git,
        signs: &[],
        in_home: &[".ssh", ".netrc", ".git-credentials", ".git-credential-cache"],
        in_config: &["git/credentials"],
        places: &["NETRC"],
        variables: &[],
    },
    KeyStore {
        service: Service::Other,
        signs: &[],
        in_home: &[
            ".gnupg",
            ".kube",
            ".docker/config.json",
            ".npmrc",
            ".pypirc",
            ".cargo/credentials.toml",
            ".terraform.d/credentials.tfrc.json",
            ".vault-token",
            ".local/share/keyrings",
            "Library/Keychains",
        ],
        in_config: &[],
        places: &["KUBECONFIG"],
        variables: &["VAULT_TOKEN"],
    },
];

/// The services that these settings or commands name.
pub(super) fn services_named_in(text: &str) -> Vec<Service> {
    let text = text.to_lowercase();
    let words = Vec::from_iter(text.split(|c: char| !c.is_ascii_alphabetic()));
    let named = STORES.iter().filter(|store| store.signs.iter().any(|sign| words.contains(sign)));
    named.map(|store| store.service).collect()
}

fn unneeded(needs: &[Service]) -> impl Iterator<Item = &'static KeyStore> {
    STORES.iter().filter(|store| !needs.contains(&store.service))
}

/// The real path of each place on this machine that holds keys, apart from those of the services
/// in `needs` and from the login of `own`.
pub fn places(needs: &[Service], own: Option<Reviewer>) -> Vec<PathBuf> {
    let (home, config) = (std::env::home_dir(), files::home_or("XDG_CONFIG_HOME", ".config"));
    let below = |directory: &Option<PathBuf>, names: &[&str]| -> Vec<PathBuf> {
        directory
            .iter()
            .flat_map(|directory| names.iter().map(|name| directory.join(name)))
            .collect()
    };
    let mut places = Vec::new();
    for store in unneeded(needs) {
        places.extend(below(&home, store.in_home));
        places.extend(below(&config, store.in_config));
        places.extend(store.places.iter().filter_map(std::env::var_os).map(PathBuf::from));
    }
    for other in Reviewer::all().filter(|reviewer| Some(*reviewer) != own).map(Reviewer::profile) {
        places.extend(other.login_places());
    }
    let mut real = Vec::from_iter(places.iter().filter_map(|place| place.canonicalize().ok()));
    // People switch a file off by naming `/dev/null`.
    real.retain(|place| place.is_file() || place.is_dir());
    real.sort();
    real.dedup();
    real
}

/// Whether the variable holds a key that a reviewer with this account does not log in with.
pub fn is_unneeded_variable(name: &str, own: Reviewer, account: &Account) -> bool {
    let is_login_of = |reviewer: Reviewer| reviewer.profile().login_variables.contains(&name);
    let is_key = match STORES.iter().find(|store| store.variables.contains(&name)) {
        Some(store) => !account.needs.contains(&store.service),
        None => Reviewer::all().any(is_login_of) && !is_login_of(own),
    };
    // A helper may use any, and no flag would give one back.
    is_key && account.helper.is_none() && !account.variables.iter().any(|named| named == name)
}

/// The secrets in our environment and in each CLI's settings, so that a text can be cleared of them.
pub fn known_secrets(project: &Project) -> Vec<String> {
    let mut known = Vec::new();
    for (name, value) in std::env::vars_os() {
        if names::is_secret_name(&name.to_string_lossy()) {
            known.push(value.to_string_lossy().into_owned());
        }
    }
    for profile in Reviewer::all().map(Reviewer::profile) {
        known.extend(profile.login_variables.iter().flat_map(std::env::var));
        let in_home = profile.login_places().map(|file| files::read_text(&file, "file"));
        let in_project = profile.project_settings.iter().flat_map(|name| project.files_named(name));
        for text in in_home.chain(in_project.map(ProjectFile::text)).flatten() {
            let settings = json_settings::parse(&text).ok().or_else(|| toml::from_str(&text).ok());
            known.extend(mask::secrets_in_settings(&settings.unwrap_or_default().into(), false));
        }
    }
    known
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_needed_when_a_whole_word_names_it() {
        assert_eq!(services_named_in("CLAUDE_CODE_USE_BEDROCK"), [Service::Aws]);
        let named = services_named_in("/usr/bin/gcloud auth print-access-token || gh auth token");
        assert_eq!(named, [Service::Google, Service::GitHub]);
        assert_eq!(services_named_in("high-laws --lazy"), []);
    }
}
