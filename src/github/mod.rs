//! Reads and writes one pull request on GitHub, for `double-check`.
//!
//! Every request goes through the user's own `gh api`, which has the credentials and knows the
//! user's Enterprise hosts. `GitHub` uses the REST API where it can. It uses GraphQL to learn its
//! own login and whether a comment was edited, and to resolve review threads.
//!
//! - `address`: which repository and pull request the user means.
//! - `transport`: running `gh api`, with retries and waits for rate limits.
//! - `types`: the JSON of requests and responses.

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
/// The limit on the pages of one listing, so that a server cannot keep it going for ever.
const MOST_PAGES: usize = 200;
/// The characters that are percent-encoded in one segment of a path. gh would otherwise cut the
/// path at `#`, and expand `:repo` and `{repo}`.
const IN_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

/// A label that no pull request has. `write_refusal` tests for write access by removing it.
const ABSENT_LABEL: &str = "rubber-duck-permission-probe";

/// The most ids that GitHub takes in one GraphQL query.
const MOST_NODES: usize = 100;

const EDITS_QUERY: &str =
    "query($ids: [ID!]!) { nodes(ids: $ids) { id ... on IssueComment { lastEditedAt } } }";

const THREADS_QUERY: &str =
    "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 100, after: $after) {
      nodes { id isResolved comments(first: 1) { nodes { id } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";

const RESOLVE_MUTATION: &str =
    "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { isResolved } } }";

/// A change to the pull request.
pub enum Write<'a> {
    Comment(&'a str),
    Review(&'a NewReview),
    AddLabel(&'a str),
    RemoveLabel(&'a str),
}

/// A client for one pull request.
pub struct GitHub<'a> {
    transport: Transport<'a>,
    pub repo: RepoName,
    pub number: u64,
}

impl<'a> GitHub<'a> {
    /// `note` is called with a message for the user at each wait and retry.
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

    /// Switches to the repository's current name, in case it was renamed or transferred. GitHub
    /// redirects the old name, but gh turns a redirected write into a read.
    pub fn follow_rename(&mut self, pull: &Pull) {
        let current = pull.base.repo.as_ref().and_then(|repo| RepoName::parse(&repo.full_name));
        if let Some(current) = current {
            self.repo = RepoName { host: self.repo.host.take(), ..current };
        }
    }

    fn request(&self, method: &'static str, path: &str, body: Option<Value>) -> ApiRequest {
        ApiRequest { method, path: format!("repos/{}/{path}", self.repo), body }
    }

    /// The pull request. `None` if there is none, or this login may not see it.
    pub fn pull(&self) -> Result<Option<Pull>> {
        let request = self.request("GET", &format!("pulls/{}", self.number), None);
        let response = expect_status(&request, self.transport.ask(&request)?, &[200, 404])?;
        (response.status == 200).then(|| response.json()).transpose()
    }

    /// The comments in the pull request's conversation, without GitHub reviews and inline comments.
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

    /// Fetches a list page by page, so that an error or a rate limit repeats only one page.
    fn list(&self, path: &str) -> Result<Vec<Comment>> {
        let mut all = Vec::new();
        for page in 1..=MOST_PAGES {
            let request = self.request("GET", &format!("{path}?per_page=100&page={page}"), None);
            let response = expect_status(&request, self.transport.ask(&request)?, &[200])?;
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

    /// Creates the label in the repository, unless it exists. It returns GitHub's message if that
    /// is refused.
    pub fn provide_label(&self, name: &str, color: &str) -> Result<Option<String>> {
        let path = format!("labels/{}", utf8_percent_encode(name, IN_SEGMENT));
        if self.transport.ask(&self.request("GET", &path, None))?.status == 200 {
            return Ok(None);
        }
        let response = self.create_label(name, color)?;
        // Another double-check may have created it since the lookup.
        let exists = response.status == 201 || response.has_error("code", "already_exists");
        Ok((!exists).then(|| response.complaint()))
    }

    fn create_label(&self, name: &str, color: &str) -> Result<Response> {
        let request = self.request("POST", "labels", Some(json!({"name": name, "color": color})));
        self.transport.ask(&request)
    }

    /// GitHub's message if this login may not write to the pull request, and otherwise `None`.
    ///
    /// No endpoint tells the permissions of every kind of token. So this tries a write that changes
    /// nothing: it removes a label that is not there. If a 404 leaves it unclear whether the label
    /// or the permission is missing, it creates the label `name` in the repository, as a `ready`
    /// verdict would.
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

    /// Sends the write once, and returns true if it succeeded. After false, it may or may not have
    /// taken effect. The caller must then check before it tries again, or a comment could be posted
    /// twice.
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
        expect_status(&request, response, accepted)?;
        Ok(true)
    }

    /// Sends a GraphQL query, and returns the part of its `data` at the JSON pointer `pointer`.
    /// GitHub reports an error with status 200 and a null there, so a null is a failure.
    fn graphql(&self, query: &str, variables: Value, pointer: &str) -> Result<Value> {
        let body = Some(json!({"query": query, "variables": variables}));
        let request = ApiRequest { method: "POST", path: "graphql".to_owned(), body };
        let response = expect_status(&request, self.transport.ask(&request)?, &[200])?;
        match response.json::<Value>()?["data"].pointer(pointer) {
            Some(part) if !part.is_null() => Ok(part.clone()),
            _ => {
                let reason = format!("GitHub gave no {} ({})", &pointer[1..], response.complaint());
                Err(Failure::new(FailureKind::Crash, reason))
            }
        }
    }

    /// The login that gh acts as. The REST endpoint `/user` would refuse a GitHub App's token.
    pub fn own_login(&self) -> Result<String> {
        let login = self.graphql("{viewer{login}}", json!({}), "/viewer/login")?;
        let login = login.as_str().filter(|login| !login.is_empty());
        login.map(str::to_owned).context("GitHub did not say who we are")
    }

    /// Sets `is_unedited`. The REST API cannot tell: `updated_at` can change with no edit.
    fn mark_unedited(&self, comments: &mut [Comment]) -> Result<()> {
        for batch in comments.chunks_mut(MOST_NODES) {
            let ids = Vec::from_iter(batch.iter().map(|comment| &comment.node_id));
            let nodes = self.graphql(EDITS_QUERY, json!({"ids": ids}), "/nodes")?;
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
            let page =
                self.graphql(THREADS_QUERY, variables, "/repository/pullRequest/reviewThreads")?;
            for thread in elements(&page["nodes"]).filter(|thread| thread["isResolved"] == false) {
                let first = &thread["comments"]["nodes"][0]["id"];
                if comments.iter().any(|comment| *first == comment.node_id.as_str()) {
                    self.graphql(
                        RESOLVE_MUTATION,
                        json!({"id": thread["id"]}),
                        "/resolveReviewThread",
                    )?;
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

/// Returns the response if its status is one of `accepted`, and otherwise fails.
fn expect_status(request: &ApiRequest, response: Response, accepted: &[u16]) -> Result<Response> {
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

fn elements(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
