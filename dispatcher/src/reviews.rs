//! Ties an event to the plans that were reviewed, and to the commit that it comes from.

use std::collections::BTreeSet;

use tfleet_ledger::{AcceptedEvent, Error, Known, Ledger};
use tfleet_schemas::{
    AuditAction, AuditEntry, ChangeRequest, CommitId, Digest, Event, GitOrigin, Label, Review,
    ReviewedPlans, Scope,
};

use crate::access::Principal;

/// In the `answer` of a pull request's dry run: the one review that it can be kept as.
pub(crate) const REVIEW_ID: &str = "review_id";

/// Names the review of one head of one pull request. A job's token says which repository that is
/// in, and any other sender names it.
pub(crate) fn review_id(
    who: &Principal,
    named_repository: Option<&str>,
    (set, pull_request, head): (&Label, u64, &CommitId),
) -> Digest {
    let verified = who.repository();
    Digest::of(&(
        named_repository.filter(|_| verified.is_none()),
        verified,
        set,
        pull_request,
        head,
    ))
}

/// Binds the event's versions to its review, and has its history name its commit.
pub(crate) async fn bind(
    ledger: &Ledger,
    (event, who): (&Event, &Principal),
    changes: (&[ChangeRequest], &Known),
    accepted: &mut AcceptedEvent,
) -> Result<(), Error> {
    let approval = bind_versions(ledger, (event, who), changes, accepted).await?;
    accepted.audit.extend(approval);
    let planned = event.set.git.as_deref().filter(|_| event.dryrun).and_then(|git| {
        let of = (event.set.sync.as_ref()?, git.pull_request?, &git.commit);
        Some(review_id(who, git.repository.as_deref(), of))
    });
    if let Some(id) = planned {
        accepted.answer.insert(REVIEW_ID.into(), id.as_str().into());
    }
    event.set.git.iter().for_each(|git| name_origin(git, &mut accepted.audit));
    Ok(())
}

/// Gives each version its part of the review, if the event has or names one. Returns the audit entry
/// of the approval, if the review is one.
async fn bind_versions(
    ledger: &Ledger,
    (event, who): (&Event, &Principal),
    (requests, known): (&[ChangeRequest], &Known),
    accepted: &mut AcceptedEvent,
) -> Result<Option<AuditEntry>, Error> {
    let named = event.set.git.as_deref().and_then(|git| {
        let of = (event.set.sync.as_ref()?, git.pull_request?, git.reviewed_head.as_ref()?);
        Some(review_id(who, git.repository.as_deref(), of))
    });
    let mut plans: ReviewedPlans = match (&event.set.reviewed, named) {
        (Some(plans), _) => plans.clone(),
        (None, Some(id)) => {
            let kept = ledger.review(&id).await?;
            accepted.answer.insert("has_review".into(), kept.is_some().into());
            kept.unwrap_or_default()
        }
        (None, None) => return Ok(None),
    };
    let own = requests.iter().filter(|it| who.approves_own(it, known));
    let own = BTreeSet::from_iter(own.map(|it| it.id.key()));
    let (mut scopes, mut resources) = (BTreeSet::new(), BTreeSet::new());
    for (stack, entries) in &mut accepted.stacks {
        let mut plan = plans.remove(&stack.to_string()).unwrap_or_default();
        for (key, entry) in entries {
            let changes = plan.remove(key).unwrap_or_default();
            let approves = own.contains(key) && !changes.is_empty();
            if approves {
                scopes.insert(stack.clone());
                resources.insert(key.clone());
            }
            entry.version.conditions.review = Some(Review { changes, approves });
        }
    }
    let scopes = scopes.into_iter().map(Scope::Stack);
    let approval = AuditEntry {
        event_id: Some(event.id.clone()),
        change_id: Some(event.key()),
        detail: Some("if the plans are as reviewed".into()),
        ..AuditEntry::new(&who.actor(), AuditAction::Approve, scopes).about(resources)
    };
    Ok(Some(approval).filter(|it| !it.scopes.is_empty()))
}

fn name_origin(git: &GitOrigin, audit: &mut [AuditEntry]) {
    let mut origin = format!("commit {}", git.commit);
    origin.extend(git.pull_request.map(|number| format!(", pull request {number}")));
    origin.extend(git.author.as_ref().map(|name| format!(" by {name}")));
    for entry in audit {
        let before = entry.detail.take().map(|it| it + "; ").unwrap_or_default();
        entry.detail = Some(before + &origin);
        (entry.commit, entry.pull_request) = (Some(git.commit.clone()), git.pull_request);
        entry.author.clone_from(&git.author);
    }
}
