//! Finds the credentials on this machine, so that they can be hidden from a reviewer and masked in
//! what rubber-duck prints or publishes.
//!
//! The credentials are those of the services in `services`, and the logins of the reviewers
//! themselves. A reviewer keeps only the ones that it logs in with.

use std::path::PathBuf;

use super::constraints::Account;
use super::project::{self, Project, ProjectFile};
use super::registry::Reviewer;
use super::services::{KeyStore, STORES, Service};
use crate::base::secrets::{mask, names};
use crate::sys::files;

/// The real path of each existing file or directory that holds credentials, except those of the
/// services in `needs` and the login of the reviewer `own`.
pub fn places(needs: &[Service], own: Option<Reviewer>) -> Vec<PathBuf> {
    let (home, config) = (std::env::home_dir(), files::home_or("XDG_CONFIG_HOME", ".config"));
    let below = |directory: &Option<PathBuf>, names: &[&str]| -> Vec<PathBuf> {
        directory
            .iter()
            .flat_map(|directory| names.iter().map(|name| directory.join(name)))
            .collect()
    };
    let mut places = Vec::new();
    for store in unneeded_stores(needs) {
        places.extend(below(&home, store.in_home));
        places.extend(below(&config, store.in_config));
        for value in store.path_variables.iter().filter_map(std::env::var_os) {
            // `KUBECONFIG` may be a list, as `PATH` is.
            places.extend(std::env::split_paths(&value));
            places.push(value.into());
        }
    }
    for other in Reviewer::all().filter(|reviewer| Some(*reviewer) != own).map(Reviewer::profile) {
        places.extend(other.login_paths());
    }
    let mut real = Vec::from_iter(places.iter().filter_map(|place| place.canonicalize().ok()));
    // People switch a file off by setting its variable to `/dev/null`, which must not be hidden.
    real.retain(|place| place.is_file() || place.is_dir());
    real.sort();
    real.dedup();
    real
}

fn unneeded_stores(needs: &[Service]) -> impl Iterator<Item = &'static KeyStore> {
    STORES.iter().filter(|store| !needs.contains(&store.service))
}

/// Whether the variable holds a credential that the reviewer `own` does not log in with.
pub fn is_unneeded_variable(name: &str, own: Reviewer, account: &Account) -> bool {
    let is_login_of = |reviewer: Reviewer| reviewer.profile().login_variables.contains(&name);
    let is_key = match STORES.iter().find(|store| store.secret_variables.contains(&name)) {
        Some(store) => !account.needs.contains(&store.service),
        None => Reviewer::all().any(is_login_of) && !is_login_of(own),
    };
    // A key helper may read any variable, and the user has no flag to give one back to it.
    is_key && account.helper.is_none() && !account.variables.iter().any(|named| named == name)
}

/// The secrets in our environment and in each CLI's login and settings files, for masking.
pub fn known_secrets(project: &Project) -> Vec<String> {
    let mut known = Vec::new();
    for (name, value) in std::env::vars_os() {
        if names::is_secret_name(&name.to_string_lossy()) {
            known.push(value.to_string_lossy().into_owned());
        }
    }
    for profile in Reviewer::all().map(Reviewer::profile) {
        known.extend(profile.login_variables.iter().flat_map(std::env::var));
        let logins = profile.login_paths().map(|file| files::read_text(&file, "file"));
        let in_project = profile.project_settings.iter().flat_map(|name| project.files_named(name));
        for text in logins.chain(in_project.map(ProjectFile::text)).flatten() {
            let settings =
                project::parse_json_settings(&text).ok().or_else(|| toml::from_str(&text).ok());
            known.extend(mask::secrets_in_settings(&settings.unwrap_or_default().into(), false));
        }
    }
    known
}
