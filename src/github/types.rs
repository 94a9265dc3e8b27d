//! The JSON of GitHub's REST requests and responses, limited to the fields that rubber-duck uses.

use serde::{Deserialize, Deserializer, Serialize};

/// A pull request.
#[derive(Clone, Debug, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub state: String,
    #[serde(default)]
    pub merged: bool,
    #[serde(default)]
    pub draft: bool,
    pub title: String,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    #[serde(default)]
    pub html_url: String,
    #[serde(default)]
    pub labels: Vec<PullLabel>,
    pub head: Branch,
    pub base: Branch,
}

impl Pull {
    /// Whether the pull request has this label. Like GitHub, it ignores letter case.
    pub fn has_label(&self, name: &str) -> bool {
        self.labels.iter().any(|label| label.name.to_lowercase() == name.to_lowercase())
    }

    /// Whether the head branch is in another repository than the base branch. A deleted repository
    /// counts as a fork.
    pub fn is_from_fork(&self) -> bool {
        let repos = self.head.repo.as_ref().zip(self.base.repo.as_ref());
        repos.is_none_or(|(head, base)| {
            (&head.full_name, &head.clone_url) != (&base.full_name, &base.clone_url)
        })
    }
}

/// The head or the base branch of a pull request.
#[derive(Clone, Debug, Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    #[serde(default, deserialize_with = "or_default")]
    pub sha: String,
    /// `None` if the branch was in a fork that has been deleted.
    pub repo: Option<Repository>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub clone_url: String,
    pub default_branch: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PullLabel {
    pub name: String,
}

/// An account on GitHub. A deleted one has an empty login.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct User {
    pub login: String,
}

/// A comment in the conversation, a GitHub review or an inline comment.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Comment {
    pub id: u64,
    /// Its id in the GraphQL API.
    #[serde(default)]
    pub node_id: String,
    #[serde(default, deserialize_with = "or_default")]
    pub user: User,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    #[serde(default)]
    pub html_url: String,
    /// The time in UTC and of fixed width, so it sorts as text. It is empty for a GitHub review
    /// that has not been submitted.
    #[serde(default, deserialize_with = "or_default")]
    pub created_at: String,
    /// What a GitHub review has in place of `created_at`. `GitHub::list` moves it there.
    pub submitted_at: Option<String>,
    /// True if GitHub has confirmed that it was never edited. That is asked only for comments in
    /// the conversation.
    #[serde(skip)]
    pub is_unedited: bool,
    /// The state of a GitHub review, such as `CHANGES_REQUESTED`.
    pub state: Option<String>,
    /// The file of an inline comment.
    pub path: Option<String>,
    /// The line of an inline comment. It is `None` once the commented lines have changed.
    pub line: Option<u32>,
    pub pull_request_review_id: Option<u64>,
}

/// Everything said on a pull request, each list oldest first.
#[derive(Clone, Debug, Default)]
pub struct Discussion {
    pub comments: Vec<Comment>,
    pub reviews: Vec<Comment>,
    pub inline: Vec<Comment>,
}

impl Discussion {
    pub fn all(&self) -> impl Iterator<Item = &Comment> {
        self.comments.iter().chain(&self.reviews).chain(&self.inline)
    }
}

/// A GitHub review to post. It only comments, and never approves or requests changes.
#[derive(Debug, Serialize)]
pub struct NewReview {
    pub commit_id: String,
    pub body: String,
    pub comments: Vec<InlineComment>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InlineComment {
    pub path: String,
    #[serde(flatten)]
    pub lines: DiffLines,
    pub body: String,
}

/// The lines that an inline comment is attached to. They must lie in one hunk of the diff.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffLines {
    /// The last of the lines.
    pub line: u32,
    pub side: DiffSide,
    /// The first of the lines. GitHub refuses this and `start_side` for a single line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_side: Option<DiffSide>,
}

/// `Left` is the old version of a file, and `Right` the new one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum DiffSide {
    Left,
    Right,
}

/// Reads a JSON `null` as the default value. `#[serde(default)]` handles only a missing key.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const OPTIONAL: &[&str] = &["user", "body", "created_at", "submitted_at", "line"];

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn a_comment_opens_without_what_github_may_leave_out_and_is_never_taken_for_unedited(
            absent in prop::sample::subsequence(OPTIONAL, 0..=OPTIONAL.len()),
            is_null: bool,
            body in "(?s).{0,8}",
        ) {
            let mut reply = serde_json::json!({
                "id": 7, "user": {"login": "ann"}, "body": body, "created_at": "2026-01-01T00:00:00Z",
                "submitted_at": "2026-01-02T00:00:00Z", "line": 3, "is_unedited": true, "later": [],
            });
            for key in &absent {
                if is_null {
                    reply[key] = serde_json::Value::Null;
                } else {
                    reply.as_object_mut().unwrap().remove(*key);
                }
            }
            let comment: Comment = serde_json::from_value(reply).unwrap();
            prop_assert_eq!(comment.user.login, if absent.contains(&"user") { "" } else { "ann" });
            prop_assert_eq!(comment.body, if absent.contains(&"body") { "" } else { &body });
            prop_assert!(!comment.is_unedited);
        }
    }
}
