//! The exchanges and queues. RabbitMQ refuses to declare a queue again with other arguments, so
//! these are a stored format: tune them with policies.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, ExchangeKind};

pub const EVENTS_EXCHANGE: &str = "tfleet.events";
pub const RESULTS_EXCHANGE: &str = "tfleet.results";
/// The exchange that routes to the queue named by the routing key.
pub(crate) const DIRECT: &str = "";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Queue {
    Events,
    Jobs,
    Dead,
}

impl Queue {
    pub const ALL: [Self; 3] = [Self::Dead, Self::Events, Self::Jobs];

    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "tfleet.events",
            Self::Jobs => "tfleet.jobs",
            Self::Dead => "tfleet.dead",
        }
    }

    fn arguments(self) -> FieldTable {
        let text = |value: &str| AMQPValue::LongString(value.into());
        let mut table = FieldTable::default();
        let mut set = |name: &str, value| {
            table.insert(name.into(), value);
        };
        set("x-queue-type", text("quorum"));
        match self {
            // An event that keeps crashing dispatchers is dead-lettered, not dropped. RabbitMQ's
            // at-least-once dead-lettering requires `x-overflow: reject-publish`.
            Self::Events => {
                set("x-single-active-consumer", AMQPValue::Boolean(true));
                set("x-delivery-limit", AMQPValue::LongInt(100));
                set("x-dead-letter-exchange", text(DIRECT));
                set("x-dead-letter-routing-key", text(Self::Dead.name()));
                set("x-dead-letter-strategy", text("at-least-once"));
                set("x-overflow", text("reject-publish"));
            }
            // No delivery limit: the ledger counts a job's attempts, and listing dead letters
            // redelivers them.
            Self::Jobs | Self::Dead => set("x-delivery-limit", AMQPValue::LongInt(-1)),
        }
        table
    }

    /// Declares the queue, and returns the number of messages that wait in it.
    pub(crate) async fn declare(self, channel: &Channel) -> lapin::Result<u32> {
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        let queue = channel.queue_declare(self.name().into(), options, self.arguments()).await?;
        Ok(queue.message_count())
    }
}

pub(crate) async fn declare(channel: &Channel) -> lapin::Result<()> {
    let none = FieldTable::default;
    for name in [EVENTS_EXCHANGE, RESULTS_EXCHANGE] {
        let options = ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel.exchange_declare(name.into(), ExchangeKind::Topic, options, none()).await?;
    }
    for queue in Queue::ALL {
        queue.declare(channel).await?;
    }
    let (queue, exchange) = (Queue::Events.name().into(), EVENTS_EXCHANGE.into());
    channel.queue_bind(queue, exchange, "#".into(), QueueBindOptions::default(), none()).await
}
