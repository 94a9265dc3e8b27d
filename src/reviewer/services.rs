//! A table of the services whose credentials a developer's machine often holds, and of where each
//! service keeps them.
//!
//! A reviewer must not read these credentials, unless it logs in with that service. For example,
//! claude on Amazon Bedrock needs `~/.aws`, and has no need of `~/.ssh`. `keys` turns the table
//! into the paths and variables to hide.

/// A service that has credentials on the user's machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Aws,
    Azure,
    Google,
    GitHub,
    GitLab,
    /// Whatever git fetches with, such as an SSH key or `.netrc`.
    Git,
    /// The services that no reviewer logs in with.
    Other,
}

/// Where one service keeps its credentials.
pub struct KeyStore {
    pub(super) service: Service,
    /// Words in a CLI's settings which show that it logs in with this service.
    keywords: &'static [&'static str],
    /// Paths under the user's home directory.
    pub(super) in_home: &'static [&'static str],
    /// Paths under `XDG_CONFIG_HOME`.
    pub(super) in_config: &'static [&'static str],
    /// Variables that name a further file or directory.
    pub(super) path_variables: &'static [&'static str],
    /// Variables that hold a credential, or give access to one.
    pub(super) secret_variables: &'static [&'static str],
}

pub const STORES: &[KeyStore] = &[
    KeyStore {
        service: Service::Aws,
        keywords: &["aws", "bedrock", "mantle"],
        in_home: &[".aws"],
        in_config: &[],
        path_variables: &["AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE"],
        secret_variables: &[
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
            "AWS_SESSION_TOKEN",
            "AWS_BEARER_TOKEN_BEDROCK",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        ],
    },
    KeyStore {
        service: Service::Azure,
        keywords: &["az", "azure", "foundry"],
        in_home: &[".azure"],
        in_config: &[],
        path_variables: &[
            "AZURE_CONFIG_DIR",
            "AZURE_CLIENT_CERTIFICATE_PATH",
            "AZURE_FEDERATED_TOKEN_FILE",
        ],
        secret_variables: &["AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET", "AZURE_OPENAI_API_KEY"],
    },
    KeyStore {
        service: Service::Google,
        keywords: &["gcloud", "gcp", "vertex"],
        in_home: &[".config/gcloud"],
        in_config: &["gcloud"],
        path_variables: &["CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS"],
        secret_variables: &[
            "CLOUDSDK_AUTH_ACCESS_TOKEN",
            "GOOGLE_OAUTH_ACCESS_TOKEN",
            "GOOGLE_API_KEY",
            "GEMINI_API_KEY",
            "GOOGLE_CREDENTIALS",
        ],
    },
    KeyStore {
        service: Service::GitHub,
        keywords: &["gh"],
        in_home: &[".config/gh"],
        in_config: &["gh", "github-copilot"],
        path_variables: &["GH_CONFIG_DIR"],
        // `sys::process` handles these, since it also recognises a token by its value.
        secret_variables: &[],
    },
    KeyStore {
        service: Service::GitLab,
        keywords: &["glab"],
        in_home: &[
            ".config/glab-cli",
            "Library/Application Support/glab-cli",
            ".python-gitlab.cfg",
        ],
        in_config: &["glab-cli"],
        path_variables: &["GLAB_CONFIG_DIR"],
        // As for GitHub.
        secret_variables: &[],
    },
    KeyStore {
        service: Service::Git,
        keywords: &[],
        in_home: &[".ssh", ".netrc", ".git-credentials", ".git-credential-cache"],
        in_config: &["git/credentials"],
        path_variables: &["NETRC"],
        secret_variables: &[],
    },
    KeyStore {
        service: Service::Other,
        keywords: &[],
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
        path_variables: &["KUBECONFIG"],
        secret_variables: &["VAULT_TOKEN"],
    },
];

/// The services that these settings or commands mention. A key helper that runs
/// `gcloud auth print-access-token` mentions Google, for example.
pub(super) fn services_named_in(text: &str) -> Vec<Service> {
    let text = text.to_lowercase();
    let words = Vec::from_iter(text.split(|c: char| !c.is_ascii_alphabetic()));
    let named =
        STORES.iter().filter(|store| store.keywords.iter().any(|sign| words.contains(sign)));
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
