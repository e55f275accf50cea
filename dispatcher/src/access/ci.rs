//! CI jobs, which sign in with the OIDC token that their forge gives them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::jwt::is_safe_issuer;
use super::pattern::Pattern;

/// One `[access.ci.NAME]` table: a repository whose jobs may sign in.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Repository {
    issuer: String,
    audience: String,
    /// A name can pass to someone else when a repository is renamed or deleted. An id cannot.
    #[serde(deserialize_with = "number_or_text")]
    repository_id: String,
    /// As in `acme/infra`. With it, a repository that is moved loses its grants.
    repository: Option<Pattern>,
}

/// What a verified token says of its job, in the same terms for every forge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Job {
    issuer: String,
    audiences: Vec<String>,
    repository_id: String,
    repository: String,
    /// Absent for a tag, and for a pull request on GitHub.
    branch: Option<String>,
    environment: Option<String>,
    event: String,
    /// GitLab's tokens do not say which merge request they are for.
    pull_request: Option<u64>,
}

/// The limits of a grant that only a job's token can meet.
#[derive(Debug, Clone, Copy)]
pub(super) struct JobLimits<'a> {
    pub(super) branches: Option<&'a [Pattern]>,
    pub(super) environments: Option<&'a [Pattern]>,
    pub(super) events: Option<&'a [Pattern]>,
}

impl Repository {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let id = &self.repository_id;
        if !is_safe_issuer(&self.issuer) {
            Err("issuer must be an https:// address")
        } else if self.audience.trim().is_empty() {
            Err("audience is empty")
        } else if id.is_empty() || !id.bytes().all(|it| it.is_ascii_digit()) {
            Err("repository_id must be the repository's number, and not its name")
        } else {
            Ok(())
        }
    }

    pub(super) fn issuer(&self) -> &str {
        self.issuer.trim_end_matches('/')
    }

    pub(super) fn has(&self, job: &Job) -> bool {
        self.issuer() == job.issuer
            && job.audiences.contains(&self.audience)
            && self.repository_id == job.repository_id
            && self.repository.as_ref().is_none_or(|it| it.matches_any_case(&job.repository))
    }
}

impl Job {
    /// Reads GitHub's claims, which Forgejo's follow, or GitLab's.
    pub(super) fn of(claims: &Value) -> Self {
        let text = |names: &[&str]| names.iter().find_map(|name| as_text(&claims[name]));
        let reference = text(&["ref"]).unwrap_or_default();
        // GitLab's `ref` is a branch's bare name, which could look the same.
        let pull =
            reference.strip_prefix("refs/pull/").filter(|_| claims.get("project_id").is_none());
        let pull_request = pull.and_then(|it| it.split('/').next()?.parse().ok());
        let branch = match claims.get("project_id") {
            Some(_) => (claims["ref_type"] == "branch").then_some(reference),
            None => reference.strip_prefix("refs/heads/").map(str::to_owned),
        };
        let audiences = &claims["aud"];
        let audiences = audiences.as_array().map_or(std::slice::from_ref(audiences), Vec::as_slice);
        Self {
            issuer: text(&["iss"]).unwrap_or_default().trim_end_matches('/').to_owned(),
            audiences: audiences.iter().filter_map(as_text).collect(),
            repository_id: text(&["repository_id", "project_id"]).unwrap_or_default(),
            repository: text(&["repository", "project_path"]).unwrap_or_default(),
            branch,
            environment: text(&["environment"]).filter(|it| !it.is_empty()),
            event: text(&["event_name", "pipeline_source"]).unwrap_or_default(),
            pull_request,
        }
    }

    /// Whether the job is that of this pull request, as far as its token says.
    pub(super) fn is_for(&self, pull_request: u64) -> bool {
        self.pull_request == Some(pull_request) || self.event == "merge_request_event"
    }

    /// Names the repository for good, whatever it or its table is called later.
    pub(super) fn repository(&self) -> String {
        format!("the repository {} of {}", self.repository_id, self.issuer)
    }

    /// Why no table has the job.
    pub(super) fn unknown(&self) -> String {
        format!(
            "no [access.ci] table has {} ({}) with the audience {}",
            self.repository(),
            self.repository,
            self.audiences.join(" or ")
        )
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [branch, environment] =
            [&self.branch, &self.environment].map(|it| it.as_deref().unwrap_or("(none)"));
        write!(f, "the event {}, the branch {branch} and the environment {environment}", self.event)
    }
}

impl JobLimits<'_> {
    pub(super) fn are_set(self) -> bool {
        self.branches.or(self.environments).or(self.events).is_some()
    }

    pub(super) fn allow(self, job: &Job) -> bool {
        let allows = |patterns: Option<&[Pattern]>, value: Option<&String>| {
            patterns.is_none_or(|all| value.is_some_and(|it| all.iter().any(|own| own.matches(it))))
        };
        // Other events name a branch too, and run a stranger's code: GitHub's `pull_request_target`
        // names the target, and GitLab's `merge_request_event` the source.
        let needs_push = self.branches.is_some() && self.events.is_none();
        allows(self.branches, job.branch.as_ref())
            && allows(self.environments, job.environment.as_ref())
            && allows(self.events, Some(&job.event))
            && (!needs_push || job.event == "push")
    }
}

fn as_text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned).or_else(|| Some(value.as_u64()?.to_string()))
}

fn number_or_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(as_text(&Value::deserialize(deserializer)?).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::access::{AccessSettings, Right};
    use crate::settings::Http;

    fn settings(grant: Value) -> AccessSettings {
        let infra = json!({"issuer": "https://forge.example.org/", "audience": "tfleet", "repository_id": 7});
        let grants = json!([{"to": ["ci:infra"], "role": "planner"}, grant]);
        serde_json::from_value(json!({"ci": {"infra": infra}, "grants": grants})).unwrap()
    }

    /// Whether a job may publish, or why it cannot sign in.
    fn may_publish(mut limits: Value, mut claims: Value) -> Result<bool, String> {
        (limits["to"], limits["role"]) = (json!(["ci:infra"]), json!("publisher"));
        for (name, value) in [("iss", "https://forge.example.org"), ("aud", "tfleet")] {
            claims.as_object_mut().unwrap().entry(name).or_insert(value.into());
        }
        let who = settings(limits).job(Job::of(&claims))?;
        assert!(who.require_any(Right::Plan).is_ok());
        Ok(who.require_any(Right::Publish).is_ok())
    }

    fn github(event: &str, reference: &str) -> Value {
        json!({"repository_id": "7", "event_name": event, "ref": reference})
    }

    fn gitlab(event: &str, kind: &str) -> Value {
        json!({"project_id": "7", "pipeline_source": event, "ref": "main", "ref_type": kind})
    }

    #[test]
    fn a_grant_for_a_branch_is_for_pushes_to_that_branch_alone() {
        for (claims, expected) in [
            (github("push", "refs/heads/main"), true),
            (github("push", "refs/heads/other"), false),
            (github("push", "refs/tags/main"), false),
            (github("pull_request", "refs/pull/1/merge"), false),
            (github("pull_request_target", "refs/heads/main"), false),
            (gitlab("push", "branch"), true),
            (gitlab("push", "tag"), false),
            (gitlab("merge_request_event", "branch"), false),
        ] {
            let found = may_publish(json!({"branches": ["main"]}), claims.clone());
            assert_eq!(found, Ok(expected), "{claims}");
        }
    }

    #[test]
    fn only_the_job_of_a_pull_request_is_for_it() {
        for (claims, expected) in [
            (github("pull_request", "refs/pull/7/merge"), true),
            (github("pull_request", "refs/pull/7/head"), true),
            (github("pull_request", "refs/pull/70/merge"), false),
            (github("push", "refs/heads/refs/pull/7/merge"), false),
            (gitlab("merge_request_event", "branch"), true),
            (gitlab("push", "branch"), false),
        ] {
            assert_eq!(Job::of(&claims).is_for(7), expected, "{claims}");
        }
    }

    #[test]
    fn a_grant_can_name_other_events_and_an_environment() {
        let limits = || json!({"branches": ["main"], "events": ["web"], "environments": ["prod"]});
        let mut claims = gitlab("web", "branch");
        assert_eq!(may_publish(limits(), claims.clone()), Ok(false));
        claims["environment"] = "prod".into();
        assert_eq!(may_publish(limits(), claims), Ok(true));
    }

    #[test]
    fn another_issuer_audience_or_repository_cannot_sign_in() {
        for (name, value) in
            [("iss", "https://b.example.org"), ("aud", "b"), ("repository_id", "8")]
        {
            let mut claims = github("push", "refs/heads/main");
            claims[name] = value.into();
            let refusal = may_publish(json!({"branches": ["main"]}), claims).unwrap_err();
            assert!(refusal.starts_with("no [access.ci] table has"), "{refusal}");
        }
    }

    #[test]
    fn a_grant_that_any_pull_request_could_use_to_apply_is_refused() {
        let refusal = |grant| settings(grant).check(&Http::default()).unwrap_err();
        assert!(refusal(json!({"to": ["ci:infra"], "role": "approver"})).contains("`branches`"));
        let for_token = json!({"to": ["token:a"], "role": "publisher", "branches": ["main"]});
        assert!(refusal(for_token).contains("only for ci:NAME"));
    }
}
