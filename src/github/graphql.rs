//! What only GitHub's GraphQL API tells or does.

use serde_json::{Value, json};

use super::transport::ApiRequest;
use super::types::Comment;
use super::{GitHub, MOST_PAGES, expect};
use crate::base::error::{Context, Failure, FailureKind, Result};

/// GitHub's limit for one query.
const MOST_NODES: usize = 100;

const EDITS: &str =
    "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on IssueComment { lastEditedAt } } }";
const THREADS: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      nodes { id isResolved comments(first: 1) { nodes { id } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";
const RESOLVE: &str =
    "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { isResolved } } }";

impl GitHub<'_> {
    /// The part of the answer's data at `pointer`. An error comes with status 200, and a null there.
    fn graphql(&self, query: &str, variables: Value, pointer: &str) -> Result<Value> {
        let body = Some(json!({"query": query, "variables": variables}));
        let request = ApiRequest { method: "POST", path: "graphql".to_owned(), body };
        let response = expect(&request, self.transport.ask(&request)?, &[200])?;
        match response.json::<Value>()?["data"].pointer(pointer) {
            Some(part) if !part.is_null() => Ok(part.clone()),
            _ => {
                let reason = format!("GitHub gave no {} ({})", &pointer[1..], response.complaint());
                Err(Failure::new(FailureKind::Crash, reason))
            }
        }
    }

    /// Who we are. `/user` would refuse an App's token.
    pub fn own_login(&self) -> Result<String> {
        let login = self.graphql("{viewer{login}}", json!({}), "/viewer/login")?;
        let login = login.as_str().filter(|login| !login.is_empty());
        login.map(str::to_owned).context("GitHub did not say who we are")
    }

    /// Sets `is_unedited`. The REST API cannot tell: `updated_at` can change with no edit.
    pub(super) fn mark_unedited(&self, comments: &mut [Comment]) -> Result<()> {
        for batch in comments.chunks_mut(MOST_NODES) {
            let ids = Vec::from_iter(batch.iter().map(|comment| &comment.node_id));
            let nodes = self.graphql(EDITS, json!({"ids": ids}), "/nodes")?;
            for comment in batch {
                let node = elements(&nodes).find(|node| node["id"] == comment.node_id.as_str());
                comment.is_unedited =
                    node.and_then(|node| node.get("lastEditedAt")).is_some_and(Value::is_null);
            }
        }
        Ok(())
    }

    /// Resolves each open thread that starts with one of `comments`, and says how many there were.
    pub fn resolve_threads(&self, comments: &[&Comment]) -> Result<usize> {
        let (owner, name) = (&self.repo.owner, &self.repo.name);
        let (mut after, mut resolved) = (Value::Null, 0);
        for _ in 0..MOST_PAGES {
            let variables =
                json!({"owner": owner, "name": name, "number": self.number, "after": after});
            let page = self.graphql(THREADS, variables, "/repository/pullRequest/reviewThreads")?;
            for thread in elements(&page["nodes"]).filter(|thread| thread["isResolved"] == false) {
                let first = &thread["comments"]["nodes"][0]["id"];
                if comments.iter().any(|comment| *first == comment.node_id.as_str()) {
                    self.graphql(RESOLVE, json!({"id": thread["id"]}), "/resolveReviewThread")?;
                    resolved += 1;
                }
            }
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Ok(resolved)
    }
}

fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
