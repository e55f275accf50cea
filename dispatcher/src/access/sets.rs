//! What a principal is to a set, to a review and to the code that it sends.

use tfleet_ledger::{Known, SetOwner};
use tfleet_schemas::{ChangeRequest, Conditions, Event, Resource};

use super::authorize::accounts;
use super::grant::Right;
use super::principal::{Forbidden, Principal, Via};
use super::sender::Identity;

impl Principal {
    /// The principal as a grant's `to` names it, if anyone has verified who it is.
    fn subject(&self) -> Option<String> {
        let prefix = match self.via {
            Via::Open => return None,
            Via::Token => "token:",
            Via::Oidc | Via::Proxy => "user:",
            Via::Amqp => "amqp:",
            Via::Ci => "",
        };
        Some(format!("{prefix}{}", self.name))
    }

    /// The repository whose job this is, as its token says.
    pub(crate) fn repository(&self) -> Option<String> {
        if let Identity::Job(job) = &self.identity { Some(job.repository()) } else { None }
    }

    /// A job that has signed in may keep the review of its own pull request alone.
    pub(crate) fn require_reviewer_of(&self, pull_request: u64) -> Result<(), Forbidden> {
        match &self.identity {
            Identity::Job(job) if !job.is_for(pull_request) => Err(Forbidden(format!(
                "only a job of the pull request {pull_request} may keep its review, and this one has {job}"
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn as_owner(&self, event: &Event) -> SetOwner {
        let (repository, git) = (self.repository(), event.set.git.as_ref());
        let unverified = || format!("the source {}", event.source);
        SetOwner {
            sender: self.verified_name(),
            is_repository: repository.is_some(),
            named_repository: git
                .and_then(|it| it.repository.clone())
                .filter(|_| repository.is_none()),
            id: repository.or(self.subject()).unwrap_or_else(unverified),
        }
    }

    /// Whether the principal's review of a change that it sends is an approval of that change.
    pub(crate) fn approves_own(&self, request: &ChangeRequest, known: &Known) -> bool {
        let grants = || {
            self.with(Right::Operate)
                .filter(|it| it.has_resource(request.id.kind, &request.id.name))
        };
        !self.four_eyes
            && match accounts(request, known) {
                Some(all) => all.iter().all(|account| grants().any(|it| it.has_account(account))),
                None => grants().any(|it| it.has_every_account()),
            }
    }

    /// What a run has to know of the sender of a request.
    pub(crate) fn conditions(&self, request: &ChangeRequest) -> Conditions {
        let has_upload =
            |it: &Resource| matches!(it, Resource::Module(it) if it.spec.upload.is_some());
        let is_upload = request.placements.values().flatten().any(has_upload);
        Conditions {
            uploaded_by: self.subject().filter(|_| is_upload),
            is_untrusted: self.is_untrusted(request),
            ..Conditions::default()
        }
    }
}
