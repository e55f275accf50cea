//! Consuming. A subscription lasts until its channel fails; then the caller makes a new one.

use futures::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{Channel, Consumer};
use tfleet_schemas::{Headers, ReturnAddress};

use crate::{Broker, Error, Queue, topology};

/// A consumer on its own channel. Dropping it requeues the unacknowledged messages.
#[derive(Debug)]
pub struct Subscription {
    consumer: Consumer,
    _channel: Channel,
}

#[derive(Debug)]
pub struct Delivery(pub(crate) lapin::message::Delivery);

impl Broker {
    /// Subscribes to one of tfleet's queues, holding at most `prefetch` unacknowledged messages.
    pub async fn subscribe(&self, queue: Queue, prefetch: u16) -> Result<Subscription, Error> {
        let session = self.session().await?;
        self.with_timeout(&session, async {
            let channel = session.connection.create_channel().await?;
            topology::declare(&channel).await?;
            channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
            Subscription::new(channel, queue.name().into()).await
        })
        .await
    }

    /// Makes a private queue that lasts as long as the connection, and subscribes to it.
    pub async fn reply_queue(&self) -> Result<(String, Subscription), Error> {
        let session = self.session().await?;
        self.with_timeout(&session, async {
            let channel = session.connection.create_channel().await?;
            let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
            let queue = channel.queue_declare("".into(), options, FieldTable::default()).await?;
            Ok((queue.name().to_string(), Subscription::new(channel, queue.name().clone()).await?))
        })
        .await
    }
}

impl Subscription {
    async fn new(channel: Channel, queue: ShortString) -> lapin::Result<Self> {
        let options = BasicConsumeOptions::default();
        let consumer =
            channel.basic_consume(queue, "".into(), options, FieldTable::default()).await?;
        Ok(Self { consumer, _channel: channel })
    }

    pub async fn next(&mut self) -> Result<Delivery, Error> {
        Ok(Delivery(self.consumer.next().await.ok_or(Error::Cancelled)??))
    }

    /// Waits for one delivery, and takes with it those that have arrived already.
    pub async fn next_batch(&mut self) -> Result<Vec<Delivery>, Error> {
        let mut batch = vec![self.next().await?];
        while let Some(delivery) = self.next().now_or_never() {
            batch.push(delivery?);
        }
        Ok(batch)
    }
}

impl Delivery {
    pub fn body(&self) -> &[u8] {
        &self.0.data
    }

    /// The RabbitMQ user that published the message. RabbitMQ refuses a false `user_id`.
    pub fn user(&self) -> Option<&str> {
        self.0.properties.user_id().as_ref().map(ShortString::as_str)
    }

    pub fn header(&self, name: &str) -> Option<String> {
        match self.0.properties.headers().as_ref()?.inner().get(name)? {
            AMQPValue::LongString(text) => Some(text.to_string()),
            _ => None,
        }
    }

    /// The CloudEvents attributes among its headers.
    pub fn attributes(&self) -> Headers {
        let mut attributes = Headers::default();
        for (name, value) in self.0.properties.headers().iter().flat_map(FieldTable::inner) {
            let value = match value {
                AMQPValue::LongString(text) => text.to_string(),
                AMQPValue::ShortString(text) => text.to_string(),
                AMQPValue::Boolean(flag) => flag.to_string(),
                other => format!("{other:?}"),
            };
            attributes.add(name.as_str(), &value);
        }
        attributes
    }

    /// Where replies go. tfleet's own queues are never a return address.
    pub fn return_address(&self) -> Option<ReturnAddress> {
        let queue = self.0.properties.reply_to().as_ref()?.as_str();
        let usable = !queue.is_empty() && Queue::ALL.iter().all(|own| own.name() != queue);
        usable.then(|| ReturnAddress {
            queue: queue.to_owned(),
            correlation_id: self.0.properties.correlation_id().as_ref().map(ToString::to_string),
        })
    }

    /// Fails if the channel has gone, in which case RabbitMQ delivers the message again.
    pub async fn ack(&self) -> Result<(), Error> {
        let sent = self.0.acker.ack(BasicAckOptions::default()).await?;
        sent.then_some(()).ok_or(Error::Cancelled)
    }
}
