//! Calls to Route 53, each within the account's budget.

mod sets;
mod zones;

use aws_sdk_route53::Client;

pub(crate) use self::sets::LiveSet;
pub use self::zones::LiveZone;
use super::Access;
use super::budget::Budget;
use crate::Failure;

pub(crate) struct Route53 {
    client: Client,
    budget: Budget,
}

impl Access {
    pub(crate) async fn route53(&self) -> Result<Route53, Failure> {
        Ok(Route53 { client: Client::new(&self.sdk_config().await?), budget: self.budget.clone() })
    }
}

impl Route53 {
    /// The client, for one call.
    async fn turn(&self) -> &Client {
        self.budget.spend(1).await;
        &self.client
    }
}
