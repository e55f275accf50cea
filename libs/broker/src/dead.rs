//! Dead letters: messages that could not be read.

use lapin::BasicProperties;
use lapin::options::BasicGetOptions;
use lapin::types::FieldTable;
use tfleet_schemas::{Digest, Headers};

use crate::connection::REPLY_SUCCESS;
use crate::publish::with_header;
use crate::topology::DIRECT;
use crate::{Broker, Delivery, Error, Queue};

const REASON_HEADER: &str = "x-tfleet-reason";
const ID_DIGITS: usize = 12;
/// Dead letters are held in memory while they are looked at.
const MAX_BYTES_FETCHED: usize = 256 << 20;

/// A message of `tfleet.dead`. It returns to that queue unless it is replayed or discarded.
#[derive(Debug)]
pub struct DeadLetter {
    delivery: Delivery,
    channel: lapin::Channel,
}

impl Broker {
    /// Copies a message to `tfleet.dead`. The caller then acknowledges the original.
    pub async fn dead_letter(&self, delivery: &Delivery, reason: &str) -> Result<(), Error> {
        let properties = with_header(kept_properties(delivery), REASON_HEADER, reason);
        self.deliver(DIRECT, Queue::Dead.name(), delivery.body(), properties).await
    }

    /// The oldest dead letters, up to 256 MiB of them.
    pub async fn dead_letters(&self) -> Result<Vec<DeadLetter>, Error> {
        let session = self.session().await?;
        let channel = self.with_timeout(&session, session.connection.create_channel()).await?;
        let (mut letters, mut bytes) = (Vec::new(), 0);
        while bytes < MAX_BYTES_FETCHED {
            let get = channel.basic_get(Queue::Dead.name().into(), BasicGetOptions::default());
            let Some(message) = self.with_timeout(&session, get).await? else { break };
            bytes += message.delivery.data.len();
            let delivery = Delivery(message.delivery);
            letters.push(DeadLetter { delivery, channel: channel.clone() });
        }
        Ok(letters)
    }

    /// Closes the channel, which flushes the acknowledgements and requeues the other dead letters.
    pub async fn requeue(&self, letters: Vec<DeadLetter>) -> Result<(), Error> {
        let Some(DeadLetter { channel, .. }) = letters.first() else { return Ok(()) };
        self.with_timeout(&self.session().await?, channel.close(REPLY_SUCCESS, "done".into())).await
    }

    /// Hands a dead letter to the dispatcher again.
    pub async fn replay(&self, letter: &DeadLetter) -> Result<(), Error> {
        let properties = kept_properties(&letter.delivery);
        self.deliver(DIRECT, Queue::Events.name(), letter.body(), properties).await?;
        letter.discard().await
    }
}

impl DeadLetter {
    /// A hash of the body, since RabbitMQ gives messages no ids.
    pub fn id(&self) -> String {
        Digest::of_bytes(self.body()).as_str()[..ID_DIGITS].to_owned()
    }

    pub fn reason(&self) -> String {
        self.delivery.header(REASON_HEADER).unwrap_or_else(|| {
            "RabbitMQ dead-lettered the message: it expired or reached the delivery limit"
                .to_owned()
        })
    }

    pub fn delivery(&self) -> &Delivery {
        &self.delivery
    }

    pub fn body(&self) -> &[u8] {
        self.delivery.body()
    }

    pub async fn discard(&self) -> Result<(), Error> {
        self.delivery.ack().await
    }
}

/// Keeps the return address and the event's attributes: other headers may hold the publisher's credentials, an
/// expiry would drop the copy, and RabbitMQ refuses another user's `user_id`.
fn kept_properties(delivery: &Delivery) -> BasicProperties {
    let original = &delivery.0.properties;
    let mut attributes = FieldTable::default();
    for (name, value) in original.headers().iter().flat_map(FieldTable::inner) {
        if Headers::is_attribute(name.as_str()) {
            attributes.insert(name.clone(), value.clone());
        }
    }
    let mut properties = BasicProperties::default().with_headers(attributes);
    if let Some(queue) = original.reply_to() {
        properties = properties.with_reply_to(queue.clone());
    }
    if let Some(id) = original.correlation_id() {
        properties = properties.with_correlation_id(id.clone());
    }
    properties
}
