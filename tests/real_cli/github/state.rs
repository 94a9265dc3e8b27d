//! One repository with one pull request, and the endpoints that show and change it.

use std::path::{Path, PathBuf};
use std::process::Command;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::http::{Call, Reply};
use crate::harness::Run;

pub const TOKEN: &str = "dummy-github-token";
pub const LOGIN: &str = "duck[bot]";
pub const REPO: &str = "acme/shop";
/// A name that the repository had once, which redirects.
pub const FORMER_REPO: &str = "acme/store";
pub const BRANCH: &str = "feature";

#[derive(Default)]
pub struct State {
    pub bare: PathBuf,
    /// The bare repository that holds the branch, if that is a fork.
    pub fork: Option<PathBuf>,
    pub base: String,
    pub is_closed: bool,
    pub is_draft: bool,
    pub body: String,
    pub labels: Vec<String>,
    pub comments: Vec<Value>,
    pub reviews: Vec<Value>,
    /// Each starts a thread, which `"resolved": true` in it closes.
    pub inline: Vec<Value>,
    pub is_read_only: bool,
    /// Whether a comment's two times are the same, as they mostly are.
    pub has_equal_times: bool,
    /// For how many more readings a moved branch is still reported at its old head.
    pub lag: usize,
    pub calls: Vec<Call>,
    /// The repository's labels.
    pub known_labels: Vec<String>,
    head: String,
    last_id: u64,
}

impl State {
    pub fn new(bare: &Path) -> Self {
        Self { bare: bare.to_owned(), base: "main".to_owned(), ..Self::default() }
    }

    /// A comment that is newer than all before it. Its two times differ, as they can with no edit,
    /// and `"lastEditedAt"` in it makes it an edited one.
    pub fn remark(&mut self, login: &str, body: &str) -> Value {
        self.last_id += 1;
        let id = self.last_id;
        let [time, later] = [id, id + u64::from(!self.has_equal_times)]
            .map(|at| format!("2026-01-01T00:{:02}:{:02}Z", at / 60, at % 60));
        json!({
            "id": id, "node_id": format!("node-{id}"), "user": {"login": login}, "body": body,
            "created_at": time, "updated_at": later,
            "html_url": format!("http://github.localhost/{REPO}/pull/7#issuecomment-{id}"),
        })
    }

    pub fn comment(&mut self, login: &str, body: &str) -> Value {
        let comment = self.remark(login, body);
        self.comments.push(comment.clone());
        comment
    }

    pub fn review(&mut self, login: &str, state: &str, body: &str) {
        let mut review = self.remark(login, body);
        let fields = review.as_object_mut().unwrap();
        let time = fields.remove("updated_at").and(fields.remove("created_at")).unwrap();
        fields.extend([("submitted_at".to_owned(), time), ("state".to_owned(), state.into())]);
        self.reviews.push(review);
    }

    pub fn branch_tip(&self) -> String {
        git(self.fork.as_ref().unwrap_or(&self.bare), &["rev-parse", BRANCH])
    }

    pub fn answer(&mut self, call: &Call) -> Reply {
        if call.authorization != format!("token {TOKEN}") {
            return Reply::error(401, "Bad credentials");
        }
        if let Some(rest) = call.path.strip_prefix(&format!("repos/{FORMER_REPO}/")) {
            let url = format!("http://api.github.localhost/repos/{REPO}/{rest}?{}", call.query);
            return Reply::error(301, "Moved Permanently").with_header("Location", url);
        }
        if self.is_read_only && call.is_write() {
            return Reply::error(403, "Resource not accessible by integration");
        }
        let path = call.path.strip_prefix(&format!("repos/{REPO}/")).unwrap_or(&call.path);
        match (call.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("POST", ["graphql"]) => Reply::new(200, json!({"data": self.graphql(&call.body)})),
            ("POST", ["pulls", "7", "reviews"]) => self.create_review(&call.body),
            ("GET", ["pulls", "7"]) => Reply::new(200, self.pull()),
            ("GET", ["issues", "7", "comments"]) => page(&self.comments, call),
            ("GET", ["pulls", "7", "reviews"]) => page(&self.reviews, call),
            ("GET", ["pulls", "7", "comments"]) => page(&self.inline, call),
            ("POST", ["issues", "7", "comments"]) => match call.body["body"].as_str().unwrap() {
                body if body.chars().count() > 65_536 => Reply::error(422, "Body is too long"),
                body => Reply::new(201, self.comment(LOGIN, body)),
            },
            ("GET", ["labels", name]) if self.knows_label(&decoded(name)) => {
                Reply::new(200, json!({"name": decoded(name)}))
            }
            ("POST", ["labels"]) => self.create_label(call.body["name"].as_str().unwrap()),
            ("POST", ["issues", "7", "labels"]) => {
                self.add_label(call.body["labels"][0].as_str().unwrap())
            }
            ("DELETE", ["issues", "7", "labels", name]) => self.remove_label(&decoded(name)),
            _ => Reply::error(404, "Not Found"),
        }
    }

    fn graphql(&mut self, request: &Value) -> Value {
        let (query, variables) = (request["query"].as_str().unwrap(), &request["variables"]);
        if query.contains("lastEditedAt") {
            let ids = variables["ids"].as_array().unwrap();
            assert!(ids.len() <= 100);
            let node = |id: &Value| {
                let comment = self.comments.iter().find(|comment| comment["node_id"] == *id)?;
                Some(json!({"id": id, "lastEditedAt": comment["lastEditedAt"]}))
            };
            json!({"nodes": Vec::from_iter(ids.iter().map(node))})
        } else if query.contains("resolveReviewThread") {
            self.inline[variables["id"].as_str().unwrap().parse::<usize>().unwrap()]["resolved"] =
                true.into();
            json!({"resolveReviewThread": {"thread": {"isResolved": true}}})
        } else if query.contains("reviewThreads") {
            // One a page, so that the cursor is needed.
            let at =
                variables["after"].as_str().map_or(0, |after| after.parse::<usize>().unwrap() + 1);
            let first = &self.inline[at];
            let thread = json!({"id": at.to_string(), "isResolved": first["resolved"] == true, "comments": {"nodes": [{"id": first["node_id"]}]}});
            let page =
                json!({"hasNextPage": at + 1 < self.inline.len(), "endCursor": at.to_string()});
            json!({"repository": {"pullRequest": {"reviewThreads": {"nodes": [thread], "pageInfo": page}}}})
        } else {
            json!({"viewer": {"login": LOGIN}})
        }
    }

    /// One comment that is not within one hunk has the whole review refused.
    fn create_review(&mut self, review: &Value) -> Reply {
        assert_eq!(review["event"], "COMMENT");
        let comments = review["comments"].as_array().unwrap();
        let range = format!("{}...{}", self.base, review["commit_id"].as_str().unwrap());
        let is_in_diff = |comment: &Value| {
            let diff = git(&self.bare, &["diff", &range, "--", comment["path"].as_str().unwrap()]);
            let (last, first) = (comment["line"].as_u64().unwrap(), comment["start_line"].as_u64());
            diff.lines().filter(|line| line.starts_with("@@")).any(|header| {
                let side =
                    header.split(' ').nth(if comment["side"] == "LEFT" { 1 } else { 2 }).unwrap();
                let (start, count) = side[1..].split_once(',').unwrap_or((&side[1..], "1"));
                let [start, count]: [u64; 2] = [start, count].map(|number| number.parse().unwrap());
                (start..start + count).contains(&last)
                    && first.is_none_or(|first| (start..last).contains(&first))
            })
        };
        if !comments.iter().all(is_in_diff) {
            return Reply::error(422, "Line could not be resolved");
        }
        self.review(LOGIN, "COMMENTED", review["body"].as_str().unwrap());
        let stored = self.reviews.last().unwrap().clone();
        for comment in comments {
            let mut inline = self.remark(LOGIN, "");
            inline.as_object_mut().unwrap().extend(comment.as_object().unwrap().clone());
            inline["pull_request_review_id"] = stored["id"].clone();
            self.inline.push(inline);
        }
        Reply::new(200, stored)
    }

    fn pull(&mut self) -> Value {
        let tip = self.branch_tip();
        if tip != self.head && self.lag > 0 && !self.head.is_empty() {
            self.lag -= 1;
        } else if tip != self.head {
            let source = self.fork.as_ref().unwrap_or(&self.bare).to_str().unwrap();
            git(&self.bare, &["fetch", source, &format!("+{BRANCH}:refs/pull/7/head")]);
            self.head = tip;
        }
        let repository = |name: &str, path: &Path| json!({"default_branch": "main", "full_name": name, "clone_url": format!("file://{}", path.display())});
        let base = repository(REPO, &self.bare);
        let head = self.fork.as_ref().map_or(base.clone(), |fork| repository("guest/shop", fork));
        json!({
            "number": 7, "state": if self.is_closed { "closed" } else { "open" }, "merged": false,
            "draft": self.is_draft, "mergeable": null, "title": "Add a discount", "user": {"login": "author"},
            "body": Some(&self.body).filter(|body| !body.is_empty()),
            "html_url": format!("http://github.localhost/{REPO}/pull/7"),
            "labels": self.label_list(),
            "head": {"ref": BRANCH, "sha": self.head, "repo": head},
            "base": {"ref": self.base, "sha": git(&self.bare, &["rev-parse", &self.base]), "repo": base},
        })
    }

    fn label_list(&self) -> Value {
        self.labels.iter().map(|name| json!({"name": name})).collect()
    }

    fn knows_label(&self, name: &str) -> bool {
        self.known_labels.iter().any(|known| known == name)
    }

    fn create_label(&mut self, name: &str) -> Reply {
        if self.knows_label(name) {
            let errors = json!([{"resource": "Label", "code": "already_exists", "field": "name"}]);
            return Reply::new(422, json!({"message": "Validation Failed", "errors": errors}));
        }
        self.known_labels.push(name.to_owned());
        Reply::new(201, json!({"name": name}))
    }

    /// GitHub does not promise to create an unknown label, so this one refuses to.
    fn add_label(&mut self, name: &str) -> Reply {
        if !self.knows_label(name) {
            return Reply::error(422, "Label does not exist");
        }
        self.labels.retain(|label| label != name);
        self.labels.push(name.to_owned());
        Reply::new(200, self.label_list())
    }

    fn remove_label(&mut self, name: &str) -> Reply {
        if !self.labels.iter().any(|label| label == name) {
            return Reply::error(404, "Label does not exist");
        }
        self.labels.retain(|label| label != name);
        Reply::new(200, self.label_list())
    }
}

fn decoded(segment: &str) -> String {
    percent_decode_str(segment).decode_utf8().unwrap().into_owned()
}

fn page(all: &[Value], call: &Call) -> Reply {
    let size = call.parameter("per_page").unwrap_or(30).min(100);
    let number = call.parameter("page").unwrap_or(1);
    let reply = Reply::new(200, all.chunks(size).nth(number - 1).unwrap_or_default().into());
    if number * size >= all.len() {
        return reply;
    }
    let next =
        format!("http://api.github.localhost/{}?per_page={size}&page={}", call.path, number + 1);
    reply.with_header("Link", format!("<{next}>; rel=\"next\""))
}

/// Git with no settings but an identity, for what happens on the server's side.
pub fn git(directory: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new(which::which("git").unwrap());
    git.env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .current_dir(directory);
    git.args(["-c", "user.name=Author", "-c", "user.email=author@example.com"]).args(arguments);
    git.run().expect_code(0).stdout.trim_end().to_owned()
}
