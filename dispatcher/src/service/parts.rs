//! A set that comes in several events. They are stored until all have come, and then count as one.

use serde_json::json;
use tfleet_ledger::{Error, EventOrigin};
use tfleet_schemas::{
    Accepted, Digest, Event, Part, Received, Refusal, Reply, ReplyBody, SyncSummary,
    ValidationContext,
};

use super::Dispatcher;
use super::refusals::{refuse, reject};
use crate::access::Principal;
use crate::clock::now;
use crate::sets;

impl Dispatcher {
    /// The part that comes last stands for the whole set, and gets the results.
    pub(super) async fn admit_part(
        &self,
        (received, event, part): (&Received<'_>, &Event, &Part),
        who: &Principal,
        origin: &EventOrigin,
    ) -> Result<Option<Reply>, Error> {
        if let Err((reason, problems)) = sets::require_right(event, who) {
            return Ok(Some(reject(received, reason, problems)));
        }
        let id =
            Digest::of(&(who.as_owner(event).id, &event.set.sync, &part.id, part.of, event.dryrun));
        let stored = self.ledger.store_part(&id, part.number, &received.to_json()).await?;
        let missing_parts = Vec::from_iter((1..=part.of).filter(|it| !stored.contains(it)));
        if !missing_parts.is_empty() {
            let answer = Some(json!({"set": SyncSummary { missing_parts, ..Default::default() }}));
            let accepted = Accepted { event_id: event.id.clone(), stacks: Vec::new(), answer };
            self.ledger.acknowledge(&event.key(), &accepted, origin).await?;
            return Ok(Some(Reply::new(&event.key(), ReplyBody::Accepted(accepted))));
        }

        let (texts, rules) = (self.ledger.parts(&id).await?, self.rules());
        if texts.len() != part.of as usize {
            return Ok(None);
        }
        let context = ValidationContext { accounts: Some(&rules.accounts), now: Some(now()) };
        let read = |(number, text): (u32, String)| {
            let read = Received::read(text.as_bytes()).map_err(|why| why.to_string())?;
            read.validate(context).map_err(|all| format!("part {number}: {}", all[0]))
        };
        let parts = texts.into_iter().map(read).collect::<Result<_, _>>();
        let reply = match parts.and_then(|parts| event.joined(parts)) {
            Ok(whole) => self.admit(received, &whole, who, origin).await?,
            Err(why) => Some(refuse(received, Refusal::Invalid, why)),
        };
        if let Some(Reply { body: ReplyBody::Accepted(_), .. }) = reply {
            self.ledger.drop_parts(&id).await?;
        }
        Ok(reply)
    }
}
