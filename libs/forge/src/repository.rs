//! The calls that a job makes about its repository. Gitea's API follows GitHub's in nearly all.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use tfleet_schemas::{CommitId, Moment};

use crate::client::Client;
use crate::error::Error;
use crate::job::{Forge, Job, PullRequest, Trigger, text};

/// A forge starts the job of a merge before it has marked the pull request as merged.
const PAUSES_FOR_MERGE: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];
const MAX_DESCRIPTION_CHARS: usize = 140;

#[derive(Debug)]
pub struct Repository<'a> {
    job: &'a Job,
    client: Client,
}

/// A commit's status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Success,
    Pending,
    Failure,
}

/// Where the job's commit stands.
#[derive(Debug, Default)]
pub struct History {
    pub time: Option<Moment>,
    /// Its nearest ancestors.
    pub ancestors: Vec<CommitId>,
}

impl<'a> Repository<'a> {
    pub fn of(job: &'a Job) -> Result<Self, Error> {
        let advice = job.forge.token_advice();
        let missing =
            || Error::Environment(format!("the job has no token for the forge: {advice}"));
        Ok(Self { job, client: Client::new(&job.api_url, job.token.clone().ok_or_else(missing)?)? })
    }

    pub async fn default_branch(&self) -> Result<Option<String>, Error> {
        match &self.job.default_branch {
            Some(branch) => Ok(Some(branch.clone())),
            None => Ok(text(&self.client.get(&self.path(""), &[]).await?["default_branch"])),
        }
    }

    /// The pull request as it is now.
    pub async fn pull_request(&self, number: u64) -> Result<Option<PullRequest>, Error> {
        let path = self.path(&format!("/{}/{number}", self.either("pulls", "merge_requests")));
        Ok(self.job.forge.pull_request(&self.client.get(&path, &[]).await?))
    }

    /// The pull request whose merge, squash or rebase has brought `branch` to the job's commit.
    pub async fn merged_pull_request(&self, branch: &str) -> Result<Option<PullRequest>, Error> {
        let mut found = self.find_merged(branch).await?;
        for pause in PAUSES_FOR_MERGE {
            if found.is_none() {
                tokio::time::sleep(pause).await;
                found = self.find_merged(branch).await?;
            }
        }
        Ok(found)
    }

    async fn find_merged(&self, branch: &str) -> Result<Option<PullRequest>, Error> {
        let (forge, commit) = (self.job.forge, self.job.commit.as_str());
        let is_it = |it: &Value| {
            let is_merged = it["state"] == "merged" || it["merged_at"].is_string();
            // After a fast-forward, GitLab names no merge commit.
            let results = ["merge_commit_sha", "squash_commit_sha", "sha"];
            let result = results.iter().find_map(|name| it[name].as_str());
            let target = forge.pull_request(it).and_then(|it| it.target);
            is_merged && result == Some(commit) && target.as_deref() == Some(branch)
        };
        let found = match forge {
            Forge::GitHub => {
                self.client.find(&self.path(&format!("/commits/{commit}/pulls")), is_it).await?
            }
            Forge::GitLab => {
                let path = format!("/repository/commits/{commit}/merge_requests");
                self.client.find(&self.path(&path), is_it).await?
            }
            Forge::Gitea => {
                match self.client.get(&self.path(&format!("/commits/{commit}/pull")), &[]).await {
                    Err(error) if error.status() == Some(404) => None,
                    found => Some(found?).filter(is_it),
                }
            }
        };
        Ok(found.and_then(|it| forge.pull_request(&it)))
    }

    /// A job's checkout is shallow, or has no `.git` at all.
    pub async fn history(&self) -> Result<History, Error> {
        let commit = self.job.commit.as_str();
        let path = self.path(self.either("/commits", "/repository/commits"));
        let mut query = vec![(self.either("sha", "ref_name"), commit), ("per_page", "100")];
        if self.job.forge == Forge::Gitea {
            query.extend([("limit", "100"), ("stat", "false"), ("files", "false")]);
        }
        let listed = self.client.get(&path, &query).await?;
        let (id, time) = self.either(("sha", "/commit/committer/date"), ("id", "/committed_date"));
        let (own, others): (Vec<_>, Vec<_>) =
            listed.as_array().into_iter().flatten().partition(|it| it[id] == commit);
        Ok(History {
            time: own.first().and_then(|it| it.pointer(time)?.as_str()?.parse().ok()),
            ancestors: others.iter().filter_map(|it| it[id].as_str()?.parse().ok()).collect(),
        })
    }

    /// Replaces this token's own comment that starts with `marker`, or adds one. Anyone can write a
    /// comment with the marker, and could then edit what tfleet had put there. `write` is given the
    /// text that the comment has, which is empty if there is none.
    pub async fn put_comment(
        &self,
        number: u64,
        marker: &str,
        write: impl FnOnce(&str) -> String,
    ) -> Result<(), Error> {
        let own_id = match self.client.get("/user", &[]).await {
            // The token of a job of GitHub Actions is no user's.
            Err(error) if error.is_denial() => None,
            user => user?["id"].as_i64(),
        };
        let is_own = |comment: &Value| {
            let author = &comment[self.either("user", "author")];
            let is_runner = match self.job.forge {
                Forge::GitHub => author["type"] == "Bot",
                _ => author["id"].as_i64().is_some_and(|id| id < -1),
            };
            own_id.map_or(is_runner, |id| author["id"] == id)
                && comment["body"].as_str().is_some_and(|it| it.starts_with(marker))
        };
        let list = self.path(&self.either(
            format!("/issues/{number}/comments"),
            format!("/merge_requests/{number}/notes"),
        ));
        let own = self.client.find(&list, is_own).await?.unwrap_or_default();
        let earlier =
            own["body"].as_str().and_then(|it| it.strip_prefix(marker)).unwrap_or_default();
        let body = json!({"body": format!("{marker}\n{}", write(earlier.trim_start()))});
        match own["id"].as_u64() {
            Some(id) => {
                let (method, path) = self.either(
                    (Method::PATCH, self.path(&format!("/issues/comments/{id}"))),
                    (Method::PUT, format!("{list}/{id}")),
                );
                self.client.send(method, &path, &body).await
            }
            None => self.client.send(Method::POST, &list, &body).await,
        }
    }

    pub async fn set_status(
        &self,
        commit: &CommitId,
        name: &str,
        state: State,
        description: &str,
    ) -> Result<(), Error> {
        let state = match state {
            State::Success => "success",
            // On GitLab a status is part of the pipeline, and a pending one keeps that from ending.
            State::Pending => self.either("pending", "failed"),
            State::Failure => self.either("failure", "failed"),
        };
        let description = format!("{description:.MAX_DESCRIPTION_CHARS$}");
        let mut body = json!({"state": state, "description": description});
        body[self.either("context", "name")] = name.into();
        self.job.url.iter().for_each(|url| body["target_url"] = url.as_str().into());
        // On a protected branch, GitLab takes a status only from whoever may merge. A token that every
        // merge request's job can read must not have that right, and the job's own result says the same.
        let is_optional =
            self.job.forge == Forge::GitLab && matches!(self.job.trigger, Trigger::Branch(_));
        match self
            .client
            .send(Method::POST, &self.path(&format!("/statuses/{commit}")), &body)
            .await
        {
            Err(error) if is_optional && error.status() == Some(403) => Ok(()),
            sent => sent,
        }
    }

    fn path(&self, rest: &str) -> String {
        format!("{}{rest}", self.job.api_path)
    }

    fn either<T>(&self, usual: T, gitlab: T) -> T {
        if self.job.forge == Forge::GitLab { gitlab } else { usual }
    }
}
