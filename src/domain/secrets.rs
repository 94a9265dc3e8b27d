//! Files that are secrets by their name.

use super::path::RepoPath;

const SSH_KEYS: &[&str] = &["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const ENDINGS: &[&str] = &[".pem", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore"];

pub fn is_secret(path: &RepoPath) -> bool {
    let name = path.file_name().to_lowercase();
    // `id_rsa_work` is a key too, and `id_rsa.pub` is none.
    let is_ssh_key = !name.contains('.') && SSH_KEYS.iter().any(|start| name.starts_with(start));
    name.starts_with(".env") || is_ssh_key || ENDINGS.iter().any(|end| name.ends_with(end))
}
