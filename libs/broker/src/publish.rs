//! Publishing. Every method returns only once RabbitMQ has confirmed the message.

use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, ShortString};
use lapin::{BasicProperties, Confirmation};
use tfleet_schemas::{Event, Job, Reply, ReplyBody, ReturnAddress, Secret, to_json};

use crate::topology::{self, DIRECT, EVENTS_EXCHANGE, RESULTS_EXCHANGE};
use crate::{Broker, Error, Queue};

/// Has a secret that the sender has also stored in the ledger.
pub const VOUCHER_HEADER: &str = "x-tfleet-voucher";
const PERSISTENT: u8 = 2;
const CLOUD_EVENT: &str = "application/cloudevents+json";

impl Broker {
    pub async fn publish_event(
        &self,
        event: &Event,
        reply_queue: Option<&str>,
        voucher: Option<&Secret>,
    ) -> Result<(), Error> {
        let mut properties = properties(CLOUD_EVENT);
        if let Some(user) = self.session().await?.user() {
            properties = properties.with_user_id(ShortString::truncated(user));
        }
        if let Some(voucher) = voucher {
            properties = with_header(properties, VOUCHER_HEADER, voucher.expose());
        }
        if let Some(queue) = reply_queue {
            properties = properties
                .with_reply_to(ShortString::truncated(queue))
                .with_correlation_id(ShortString::truncated(&event.id));
        }
        self.deliver(EVENTS_EXCHANGE, "cli", to_json(event).as_bytes(), properties).await
    }

    pub async fn publish_job(&self, job: &Job) -> Result<(), Error> {
        let body = to_json(job);
        self.deliver(DIRECT, Queue::Jobs.name(), body.as_bytes(), properties("application/json"))
            .await
    }

    /// Sends a reply to each return address and, if it is a result, to `tfleet.results`.
    pub async fn publish_reply(&self, reply: &Reply, to: &[ReturnAddress]) -> Result<(), Error> {
        if let ReplyBody::Result(result) = &reply.body {
            // Not mandatory: it is normal for no queue to be bound to the results exchange.
            let (key, body) = (result.routing_key(), reply.to_message());
            self.send(RESULTS_EXCHANGE, &key, body.as_bytes(), reply_properties(reply), false)
                .await?;
        }
        for address in to {
            self.reply(reply, address).await?;
        }
        Ok(())
    }

    /// Sends a reply to one queue. The queue belongs to the sender, so it is no error if it is gone
    /// or full.
    pub async fn reply(&self, reply: &Reply, to: &ReturnAddress) -> Result<(), Error> {
        let mut properties = reply_properties(reply);
        if let Some(id) = &to.correlation_id {
            properties = properties.with_correlation_id(ShortString::truncated(id));
        }
        if !self.send(DIRECT, &to.queue, reply.to_message().as_bytes(), properties, true).await? {
            tracing::info!(queue = to.queue, "the reply queue is gone or full");
        }
        Ok(())
    }

    /// Publishes to one of tfleet's own queues, declaring it again if someone has deleted it.
    pub(crate) async fn deliver(
        &self,
        exchange: &str,
        key: &str,
        body: &[u8],
        properties: BasicProperties,
    ) -> Result<(), Error> {
        let properties = properties.with_delivery_mode(PERSISTENT);
        if self.send(exchange, key, body, properties.clone(), true).await? {
            return Ok(());
        }
        let session = self.session().await?;
        self.with_timeout(&session, topology::declare(&session.publisher)).await?;
        if self.send(exchange, key, body, properties, true).await? {
            return Ok(());
        }
        Err(Error::NotAccepted(if exchange == DIRECT { key } else { exchange }.to_owned()))
    }

    /// Returns whether a queue accepted the message. A confirm is not enough: RabbitMQ also
    /// confirms a message that it could not route.
    async fn send(
        &self,
        exchange: &str,
        key: &str,
        body: &[u8],
        properties: BasicProperties,
        mandatory: bool,
    ) -> Result<bool, Error> {
        let session = self.session().await?;
        let options = BasicPublishOptions { mandatory, ..Default::default() };
        let (exchange, key) = (exchange.into(), ShortString::truncated(key));
        let confirmed = async {
            session.publisher.basic_publish(exchange, key, options, body, properties).await?.await
        };
        Ok(matches!(self.with_timeout(&session, confirmed).await?, Confirmation::Ack(None)))
    }
}

fn properties(content_type: &str) -> BasicProperties {
    BasicProperties::default().with_content_type(content_type.into()).with_delivery_mode(PERSISTENT)
}

fn reply_properties(reply: &Reply) -> BasicProperties {
    let properties = properties(CLOUD_EVENT).with_message_id(ShortString::truncated(&reply.id));
    let Some(trace) = &reply.traceparent else { return properties };
    with_header(properties, "traceparent", trace)
}

pub(crate) fn with_header(properties: BasicProperties, name: &str, value: &str) -> BasicProperties {
    let mut headers = properties.headers().clone().unwrap_or_default();
    headers.insert(name.into(), AMQPValue::LongString(value.into()));
    properties.with_headers(headers)
}
