//! The reply to an event of which nothing is stored.

use tfleet_schemas::{Problem, Received, Refusal, Rejected, Reply, ReplyBody};

const MAX_ERRORS: usize = 1001;

pub(super) fn refuse(received: &Received<'_>, reason: Refusal, why: String) -> Reply {
    reject(received, reason, vec![Problem::new("", why)])
}

pub(super) fn reject(received: &Received<'_>, reason: Refusal, mut errors: Vec<Problem>) -> Reply {
    errors.truncate(MAX_ERRORS);
    // The messages may quote the event, so only the path of the first error is logged.
    let first = errors.first().map(|problem| problem.path.as_str());
    tracing::warn!(?reason, errors = errors.len(), first, "event rejected");
    let rejected = Rejected { event_id: received.id.clone(), reason, errors };
    Reply::new(&received.key(), ReplyBody::Rejected(rejected))
}
