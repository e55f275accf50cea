//! Keeping a pull request's review until its merge.

use serde_json::{Value, json};
use tfleet_ledger::{EventOrigin, KnownEvent};
use tfleet_schemas::{Event, KeptReview, ReplyBody, ReviewedPlans};

use super::answers::Kept;
use super::{CommandError, Commands};
use crate::access::Principal;
use crate::reviews::{REVIEW_ID, review_id};

impl Commands {
    /// The digests come from the dry run's own results, which expire long before many a merge.
    pub(super) async fn keep_review(
        &self,
        KeptReview { source, event_id, sync, repository, pull_request, head }: &KeptReview,
        who: &Principal,
    ) -> Result<Value, CommandError> {
        who.require_reviewer_of(*pull_request)?;
        let origin = EventOrigin { sender: who.verified_name(), ..EventOrigin::default() };
        let found = self.ledger.find_event(&Event::key_of(source, event_id), &origin).await?;
        let KnownEvent::Replies(replies) = found else {
            return Err(CommandError::NotFound("no such dry run of yours is known".into()));
        };
        let id = review_id(who, repository.as_deref(), (sync, *pull_request, head));
        let is_its_dry_run = replies.iter().any(|reply| match &reply.body {
            ReplyBody::Accepted(it) => {
                it.answer.as_ref().is_some_and(|it| it[REVIEW_ID] == id.as_str())
            }
            _ => false,
        });
        if !is_its_dry_run {
            let why = "that event was no dry run of this set, pull request and head";
            return Err(CommandError::Refused(why.into()));
        }
        let plans = replies.into_iter().filter_map(|reply| match reply.body {
            ReplyBody::Result(it) => Some((it.stack.to_string(), it.outcome.verdict.digests)),
            _ => None,
        });
        let plans: ReviewedPlans = plans.filter(|(_, digests)| !digests.is_empty()).collect();
        self.ledger.keep_review(&id, &plans).await?;
        Ok(json!(Kept { plans: plans.len() }))
    }
}
