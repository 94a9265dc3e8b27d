//! One pull request on GitHub, reached through the user's own `gh api`, which holds the
//! credentials and knows Enterprise hosts.
//!
//! What only GitHub's GraphQL API tells or does.

pub mod address;
pub mod transport;
pub mod types;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use self::address::RepoName;
use self::transport::{ApiRequest, Attempts, Response, Timeouts, Transport};
use self::types::{Comment, Discussion, NewReview, Pull};
use crate::base::error::{Context, Failure, FailureKind, Result};

/// The most characters that GitHub takes in a comment.
pub const COMMENT_CHARACTERS: usize = 65_536;
/// Ends a listing whose pages never do.
const MOST_PAGES: usize = 200;
/// What is percent-encoded in a path, since gh cuts one at `#` and expands `:repo` and `{repo}`.
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A label that no pull request has.
const ABSENT_LABEL: &str = "rubber-duck-permission-probe";

/// A change to the pull request.
pub enum Write<'a> {
    Comment(&'a str),
    Review(&'a NewReview),
    AddLabel(&'a str),
    RemoveLabel(&'a str),
}

pub struct GitHub<'a> {
    transport: Transport<'a>,
    pub repo: RepoName,
    pub number: u64,
}

impl<'a> GitHub<'a> {
    /// `note` is told about each wait and retry.
    pub fn new(
        repo: RepoName,
        number: u64,
        timeouts: Timeouts,
        note: &'a dyn Fn(&str),
    ) -> Result<Self> {
        Ok(Self { transport: Transport::new(repo.host.clone(), timeouts, note)?, repo, number })
    }

    pub fn timeouts(&self) -> Timeouts {
        self.transport.timeouts
    }

    /// Takes the repository's present name, since gh turns a redirected write into a read.
    pub fn follow_rename(&mut self, pull: &Pull) {
        let loaded = pull.base.repo.as_ref().and_then(|repo| RepoName::parse(&repo.full_name));
        if let Some(loaded) = loaded {
            self.repo = RepoName { host: self.repo.host.take(), ..loaded };
        }
    }

    fn request(&self, method: &'static str, path: &str, body: Option<Value>) -> ApiRequest {
        ApiRequest { method, path: format!("repos/{}/{path}", self.repo), body }
    }

    /// The pull request. `None` if there is none, or this login may not see it.
    pub fn pull(&self) -> Result<Option<Pull>> {
        let request = self.request("GET", &format!("pulls/{}", self.number), None);
        let response = expect(&request, self.transport.ask(&request)?, &[200, 404])?;
        (response.status == 200).then(|| response.json()).transpose()
    }

    pub fn comments(&self) -> Result<Vec<Comment>> {
        let mut comments = self.list(&format!("issues/{}/comments", self.number))?;
        self.mark_unedited(&mut comments)?;
        Ok(comments)
    }

    pub fn inline_comments(&self) -> Result<Vec<Comment>> {
        self.list(&format!("pulls/{}/comments", self.number))
    }

    pub fn discussion(&self) -> Result<Discussion> {
        Ok(Discussion {
            comments: self.comments()?,
            reviews: self.list(&format!("pulls/{}/reviews", self.number))?,
            inline: self.inline_comments()?,
        })
    }

    /// Fetches a list page by page, so that a fault or a rate limit repeats only its own page.
    fn list(&self, path: &str) -> Result<Vec<Comment>> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let request = self.request("GET", &format!("{path}?per_page=100&page={page}"), None);
            let response = expect(&request, self.transport.ask(&request)?, &[200])?;
            for mut comment in response.json::<Vec<Comment>>()? {
                comment.created_at = comment.submitted_at.take().unwrap_or(comment.created_at);
                all.push(comment);
            }
            if !response.has_next_page() {
                return Ok(all);
            }
        }
        Err(Failure::system(format!("{path} has more than the limit of {MOST_PAGES} pages")))
    }

    /// Creates the repository's label, unless it exists. Returns GitHub's words if it refuses.
    pub fn provide_label(&self, name: &str, color: &str) -> Result<Option<String>> {
        let path = format!("labels/{}", utf8_percent_encode(name, IN_SEGMENT));
        if self.transport.ask(&self.request("GET", &path, None))?.status == 200 {
            return Ok(None);
        }
        let response = self.create_label(name, color)?;
        // Another run may have created it since we looked.
        let exists = response.status == 201 || response.has_error("code", "already_exists");
        Ok((!exists).then(|| response.complaint()))
    }

    fn create_label(&self, name: &str, color: &str) -> Result<Response> {
        let request = self.request("POST", "labels", Some(json!({"name": name, "color": color})));
        self.transport.ask(&request)
    }

    /// GitHub's words, if this login may not write to the pull request. No endpoint gives the rights
    /// of every kind of token, so this makes a write that changes nothing. Where even that does not
    /// tell, it creates the repository's label `name`, as a pass would.
    pub fn write_refusal(&self, name: &str, color: &str) -> Result<Option<String>> {
        let path = format!("issues/{}/labels/{ABSENT_LABEL}", self.number);
        let mut response = self.transport.ask(&self.request("DELETE", &path, None))?;
        if response.status == 404 {
            if response.complaint().contains("Label does not exist") {
                return Ok(None);
            }
            response = self.create_label(name, color)?;
        }
        Ok(matches!(response.status, 403 | 404).then(|| response.complaint()))
    }

    /// Sends the write once. False says that it may not have happened: look, then try again.
    pub fn write(&self, write: &Write<'_>, attempts: &mut Attempts) -> Result<bool> {
        let issue = format!("issues/{}", self.number);
        let (method, path, body, accepted): (_, _, _, &[u16]) = match write {
            Write::Comment(body) => {
                ("POST", format!("{issue}/comments"), Some(json!({"body": body})), &[201])
            }
            Write::Review(review) => {
                let mut body = json!(review);
                body["event"] = "COMMENT".into();
                ("POST", format!("pulls/{}/reviews", self.number), Some(body), &[200])
            }
            Write::AddLabel(name) => {
                ("POST", format!("{issue}/labels"), Some(json!({"labels": [name]})), &[200, 201])
            }
            Write::RemoveLabel(name) => {
                let path = format!("{issue}/labels/{}", utf8_percent_encode(name, IN_SEGMENT));
                ("DELETE", path, None, &[200, 204, 404])
            }
        };
        let request = self.request(method, &path, body);
        let Some(response) = self.transport.attempt(&request, attempts)? else { return Ok(false) };
        expect(&request, response, accepted)?;
        Ok(true)
    }
}

fn expect(request: &ApiRequest, response: Response, accepted: &[u16]) -> Result<Response> {
    if accepted.contains(&response.status) {
        return Ok(response);
    }
    let reason = format!("{} {}: {}", request.method, request.path, response.complaint());
    let failure = Failure::new(FailureKind::Crash, reason);
    Err(match response.status {
        403 | 404 => failure.with_hint("gh's login needs write access to pull requests there"),
        _ => failure,
    })
}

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
