//! The RabbitMQ topology, confirmed publishing and consuming.
