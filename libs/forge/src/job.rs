//! What a CI job is for, as its environment says.

use serde_json::Value;
use tfleet_schemas::{CommitId, Secret};

use crate::error::Error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Forge {
    GitHub,
    GitLab,
    /// Forgejo too.
    Gitea,
}

#[derive(Debug)]
pub struct Job {
    pub forge: Forge,
    /// As in `acme/infra`.
    pub repository: String,
    /// What is checked out. For a pull request, that may be a trial merge.
    pub commit: CommitId,
    pub trigger: Trigger,
    pub default_branch: Option<String>,
    /// Who started the job.
    pub user: Option<String>,
    /// The job's own page.
    pub url: Option<String>,
    pub(crate) api_url: String,
    /// The repository's path in the API.
    pub(crate) api_path: String,
    pub(crate) token: Option<Secret>,
}

#[derive(Debug, PartialEq)]
pub enum Trigger {
    PullRequest(PullRequest),
    /// A push to it.
    Branch(String),
    /// Any other event, by its name.
    Other(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct PullRequest {
    pub number: u64,
    pub head: CommitId,
    pub target: Option<String>,
    pub author: Option<String>,
    pub is_from_fork: bool,
    pub is_open: bool,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|it| !it.trim().is_empty())
}

impl Job {
    pub fn from_environment() -> Result<Self, Error> {
        let event = match variable("GITHUB_EVENT_PATH") {
            Some(path) => {
                let unreadable = |why: &dyn std::fmt::Display| {
                    Error::Environment(format!("cannot read the job's event, {path}: {why}"))
                };
                let text = std::fs::read(&path).map_err(|why| unreadable(&why))?;
                serde_json::from_slice(&text).map_err(|why| unreadable(&why))?
            }
            None => Value::Null,
        };
        Self::read(&variable, &event)
    }

    fn read(get: Variables<'_>, event: &Value) -> Result<Self, Error> {
        // The runners of Gitea and Forgejo set GitHub's variables too.
        if get("GITLAB_CI").is_some() {
            Self::of_gitlab(get)
        } else if get("GITEA_ACTIONS").or(get("FORGEJO_ACTIONS")).is_some() {
            Self::of_actions(Forge::Gitea, get, event)
        } else if get("GITHUB_ACTIONS").is_some() {
            Self::of_actions(Forge::GitHub, get, event)
        } else {
            Err(Error::Environment(
                "this is not a job of GitHub Actions, GitLab CI, Gitea or Forgejo. Elsewhere, use `tfleet submit --sync` with --out and --reviewed".into(),
            ))
        }
    }

    fn of_actions(forge: Forge, get: Variables<'_>, event: &Value) -> Result<Self, Error> {
        let (repository, server) = (need(get, "GITHUB_REPOSITORY")?, get("GITHUB_SERVER_URL"));
        let server = server.as_deref().map(|it| it.trim_end_matches('/'));
        let (name, reference) = (need(get, "GITHUB_EVENT_NAME")?, get("GITHUB_REF"));
        let trigger = match (name.as_str(), reference.as_ref().and_then(branch_of)) {
            ("pull_request", _) => Trigger::PullRequest(
                forge.pull_request(&event["pull_request"]).ok_or_else(|| {
                    Error::Environment("the event in GITHUB_EVENT_PATH has no pull request".into())
                })?,
            ),
            ("push", Some(branch)) => Trigger::Branch(branch),
            _ => Trigger::Other(name),
        };
        let api_url = match (get("GITHUB_API_URL"), forge, server) {
            (None, Forge::Gitea, Some(server)) => format!("{server}/api/v1"),
            _ => need(get, "GITHUB_API_URL")?,
        };
        // Gitea's pages of runs go by the repository's own numbers.
        let run = get(if forge == Forge::Gitea { "GITHUB_RUN_NUMBER" } else { "GITHUB_RUN_ID" });
        Ok(Self {
            forge,
            commit: commit(get, "GITHUB_SHA")?,
            trigger,
            default_branch: text(&event["repository"]["default_branch"]),
            user: get("GITHUB_ACTOR"),
            url: server.zip(run).map(|(it, run)| format!("{it}/{repository}/actions/runs/{run}")),
            api_url,
            api_path: format!("/repos/{repository}"),
            token: forge.token(get),
            repository,
        })
    }

    fn of_gitlab(get: Variables<'_>) -> Result<Self, Error> {
        let source = need(get, "CI_PIPELINE_SOURCE")?;
        let project = get("CI_MERGE_REQUEST_PROJECT_ID").map_or(need(get, "CI_PROJECT_ID"), Ok)?;
        let number = get("CI_MERGE_REQUEST_IID").and_then(|it| it.parse().ok());
        let trigger = match (number, get("CI_COMMIT_BRANCH")) {
            (Some(number), _) => Trigger::PullRequest(PullRequest {
                number,
                // The first is set only where the pipeline runs on a trial merge.
                head: commit(get, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA")
                    .or_else(|_| commit(get, "CI_COMMIT_SHA"))?,
                target: get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
                author: None,
                is_from_fork: get("CI_MERGE_REQUEST_SOURCE_PROJECT_ID")
                    .is_some_and(|it| it != project),
                is_open: true,
            }),
            (None, Some(branch)) if source == "push" => Trigger::Branch(branch),
            (None, _) => Trigger::Other(source),
        };
        Ok(Self {
            forge: Forge::GitLab,
            repository: need(get, "CI_PROJECT_PATH")?,
            commit: commit(get, "CI_COMMIT_SHA")?,
            trigger,
            default_branch: get("CI_DEFAULT_BRANCH"),
            user: get("GITLAB_USER_LOGIN"),
            url: get("CI_JOB_URL"),
            api_url: need(get, "CI_API_V4_URL")?,
            api_path: format!("/projects/{project}"),
            token: Forge::GitLab.token(get),
        })
    }
}

impl Forge {
    /// The most bytes that a comment may have. Gitea has no limit, so it gets GitHub's.
    pub fn comment_limit(self) -> usize {
        if self == Self::GitLab { 1_000_000 } else { 65_536 }
    }

    /// What a job needs in order to comment and to set a status.
    pub fn token_advice(self) -> &'static str {
        match self {
            Self::GitHub => {
                "set GITHUB_TOKEN, and give the job the permissions `pull-requests: write` and `statuses: write`"
            }
            Self::GitLab => {
                "set GITLAB_TOKEN to an access token with the scope `api`, since CI_JOB_TOKEN cannot comment"
            }
            Self::Gitea => "set GITEA_TOKEN to a token that may write issues and the repository",
        }
    }

    fn token(self, get: Variables<'_>) -> Option<Secret> {
        let names: &[&str] = match self {
            Self::GitHub => &["GITHUB_TOKEN", "GH_TOKEN"],
            Self::GitLab => &["GITLAB_TOKEN"],
            Self::Gitea => &["GITEA_TOKEN", "FORGEJO_TOKEN", "GITHUB_TOKEN"],
        };
        names.iter().find_map(|name| get(name)).map(Secret::new)
    }

    /// Reads a pull request, as an event or the API has it.
    pub(crate) fn pull_request(self, it: &Value) -> Option<PullRequest> {
        let [number, head, target, author, source_repository, target_repository] = match self {
            Self::GitLab => [
                "/iid",
                "/sha",
                "/target_branch",
                "/author/username",
                "/source_project_id",
                "/target_project_id",
            ],
            Self::GitHub | Self::Gitea => [
                "/number",
                "/head/sha",
                "/base/ref",
                "/user/login",
                "/head/repo/id",
                "/base/repo/id",
            ],
        }
        .map(|path| it.pointer(path).unwrap_or(&Value::Null));
        Some(PullRequest {
            number: number.as_u64()?,
            head: head.as_str()?.parse().ok()?,
            target: text(target),
            author: text(author),
            is_from_fork: source_repository != target_repository,
            is_open: matches!(it["state"].as_str(), Some("open" | "opened")),
        })
    }
}

pub(crate) fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn branch_of(reference: &impl AsRef<str>) -> Option<String> {
    reference.as_ref().strip_prefix("refs/heads/").map(str::to_owned)
}

fn need(get: Variables<'_>, name: &str) -> Result<String, Error> {
    get(name).ok_or_else(|| Error::Environment(format!("the job's environment has no {name}")))
}

fn commit(get: Variables<'_>, name: &str) -> Result<CommitId, Error> {
    need(get, name)?.parse().map_err(|why| Error::Environment(format!("{name}: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trigger(variables: &[(&str, &str)]) -> Trigger {
        let usual = [
            ("GITHUB_REPOSITORY", "a/b"),
            ("GITHUB_API_URL", "https://example.org"),
            ("GITHUB_SHA", &"a".repeat(40)),
            ("CI_PROJECT_ID", "1"),
            ("CI_PROJECT_PATH", "a/b"),
            ("CI_API_V4_URL", "https://example.org"),
            ("CI_COMMIT_SHA", &"a".repeat(40)),
        ];
        let get = |name: &str| {
            variables.iter().chain(&usual).find(|it| it.0 == name).map(|it| it.1.to_owned())
        };
        Job::read(&get, &Value::Null).unwrap().trigger
    }

    #[test]
    fn a_tag_or_an_event_that_only_names_the_branch_is_no_run_of_the_branch() {
        let github = |event, reference| {
            trigger(&[
                ("GITHUB_ACTIONS", "1"),
                ("GITHUB_EVENT_NAME", event),
                ("GITHUB_REF", reference),
            ])
        };
        assert_eq!(github("push", "refs/heads/main"), Trigger::Branch("main".into()));
        assert_eq!(github("push", "refs/tags/main"), Trigger::Other("push".into()));
        for event in ["pull_request_target", "workflow_dispatch", "schedule"] {
            assert_eq!(github(event, "refs/heads/main"), Trigger::Other(event.into()));
        }
        let by_hand =
            [("GITLAB_CI", "true"), ("CI_PIPELINE_SOURCE", "web"), ("CI_COMMIT_BRANCH", "main")];
        assert_eq!(trigger(&by_hand), Trigger::Other("web".into()));
    }

    #[test]
    fn the_head_of_a_merge_request_is_not_its_trial_merge() {
        let found = trigger(&[
            ("GITLAB_CI", "true"),
            ("CI_PIPELINE_SOURCE", "merge_request_event"),
            ("CI_MERGE_REQUEST_IID", "3"),
            ("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", &"b".repeat(40)),
        ]);
        assert!(matches!(found, Trigger::PullRequest(it) if it.head.as_str() == "b".repeat(40)));
    }
}
