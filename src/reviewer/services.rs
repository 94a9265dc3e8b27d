//! The services that a CLI can log in with, and where each keeps its keys.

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

pub struct KeyStore {
    pub(super) service: Service,
    /// Words in a CLI's settings which show that it logs in with this service.
    signs: &'static [&'static str],
    pub(super) in_home: &'static [&'static str],
    pub(super) in_config: &'static [&'static str],
    /// Variables that name a further place.
    pub(super) places: &'static [&'static str],
    /// Variables that hold a key, or lead to one.
    pub(super) variables: &'static [&'static str],
}

pub const STORES: &[KeyStore] = &[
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
