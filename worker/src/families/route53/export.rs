//! Reading an account's zones, for `tfleet export`.

use tfleet_render::RecordSet;
use tfleet_schemas::{Account, DnsName, ZoneVpc};

use super::sets;
use crate::aws::{AccountClient, Aws, is_private, zone_id};
use crate::error::Failure;
use crate::settings::Settings;

/// A zone as Route 53 has it.
#[derive(Debug, Clone)]
pub struct LiveZone {
    pub id: String,
    pub domain: DnsName,
    /// It is public if it has none.
    pub vpcs: Vec<ZoneVpc>,
    pub sets: Vec<RecordSet>,
}

impl Aws {
    /// The account's zones whose domains are `wanted`, with their record sets.
    pub async fn zones(
        &self,
        account: &Account,
        settings: &Settings,
        wanted: impl Fn(&DnsName) -> bool,
    ) -> Result<Vec<LiveZone>, Failure> {
        let route53 = AccountClient::new(self, account, settings, None).route53().await?;
        let mut zones = Vec::new();
        for zone in route53.all_zones().await? {
            let Some(domain) = zone.name().parse().ok().filter(&wanted) else { continue };
            let id = zone_id(&zone);
            let vpcs = if is_private(&zone) { route53.detail(&id).await?.vpcs } else { Vec::new() };
            let sets = sets::list(&route53, &id, None)
                .await?
                .into_iter()
                .flatten()
                .map(|live| live.set)
                .collect();
            zones.push(LiveZone { id, domain, vpcs, sets });
        }
        Ok(zones)
    }
}
