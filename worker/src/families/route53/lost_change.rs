//! Waiting for a change whose answer was lost, and with it the id that `GetChange` needs.
//!
//! A zone's changes reach its name servers in order, so any later change will do. The one that is sent
//! writes the zone's SOA record as it is: every zone has one, and no resource can declare it.

use async_trait::async_trait;
use tfleet_schemas::DnsName;

use super::conflicts::ZONE;
use super::sets::{self, Write};
use crate::error::Failure;
use crate::families::family::{DirectCall, StackView};
use crate::guard::Permitted;

pub(super) struct RewriteSoa;

#[async_trait]
impl DirectCall for RewriteSoa {
    async fn call(
        &self,
        StackView { cx, state, .. }: StackView<'_>,
        permitted: &Permitted,
    ) -> Result<Option<String>, Failure> {
        let zone = state.addresses().find(|it| it.resource_type() == ZONE);
        let zone = zone.and_then(|it| state.id_of(it).zip(state.attribute::<DnsName>(it, "name")));
        let Some((id, domain)) = zone else { return Ok(None) };
        let retries = cx.terraform_settings.aws_max_retries;
        let route53 = cx.aws.route53_writer(permitted, cx.request.mode, retries).await?;
        // Before the read, so that no wait comes between it and the write. An UPSERT counts twice.
        route53.reserve_changes(2).await;
        let apex = sets::list(&route53, id, Some(&domain)).await?.unwrap_or_default();
        let Some(soa) = apex.iter().find(|it| it.set.r#type == "SOA") else { return Ok(None) };
        Ok(sets::pending_id(sets::change(&route53, id, &[Write::Upsert(&soa.set)]).await?))
    }
}
