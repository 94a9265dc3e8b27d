//! The well-known places of keys and logins, which a reviewer gets only where it needs them.

use std::path::PathBuf;

use super::constraints::Account;
use super::project::{self, Project, ProjectFile};
use super::registry::Reviewer;
use super::services::{KeyStore, STORES, Service};
use crate::base::secrets::{mask, names};
use crate::sys::files;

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
            let settings =
                project::parse_json_settings(&text).ok().or_else(|| toml::from_str(&text).ok());
            known.extend(mask::secrets_in_settings(&settings.unwrap_or_default().into(), false));
        }
    }
    known
}
