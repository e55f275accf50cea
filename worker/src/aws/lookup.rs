//! Finds out which declared objects exist in AWS although the state lacks them.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use tfleet_render::{Configuration, Identity, Object};
use tfleet_schemas::{Address, DnsName, ResourceKey};
use tfleet_terraform::State;

use super::{Access, LiveSet};
use crate::Failure;

pub(super) const CALLS_AT_ONCE: usize = 8;

/// The accounts that a stack has objects in. For most stacks the two are the same.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sides<'a> {
    pub(crate) own: &'a Access,
    /// The account of the attached VPC, and the VPC's id.
    pub(crate) guest: &'a Access,
    pub(crate) vpc: &'a str,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Found {
    /// What imports it.
    pub(crate) id: String,
    /// The resource that it is marked as belonging to.
    pub(crate) holder: Option<ResourceKey>,
}

impl From<String> for Found {
    fn from(id: String) -> Self {
        Self { id, holder: None }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) found: BTreeMap<Address, Found>,
    /// Objects that AWS would not tell about.
    pub(crate) refused: BTreeMap<Address, Failure>,
    pub(crate) zone_id: Option<String>,
    /// The record sets that were listed on the way.
    pub(crate) live: BTreeMap<Address, LiveSet>,
}

impl Sides<'_> {
    /// Looks for the objects of `configuration` that the state lacks and that are `wanted`.
    /// With `list_zone`, it lists all of a zone's record sets in any case.
    pub(crate) async fn look_up(
        self,
        configuration: &Configuration,
        state: &State,
        wanted: impl Fn(&Address) -> bool,
        list_zone: bool,
    ) -> Result<Survey, Failure> {
        let objects = configuration.objects();
        let missing =
            objects.iter().filter(|(address, _)| !state.contains(address) && wanted(address));
        let (records, others): (Vec<_>, Vec<_>) =
            missing.partition(|(_, it)| matches!(it.identity, Identity::Record(_)));
        let (parts, roots): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|(_, it)| it.parent.is_some());

        let mut survey = Survey::default();
        self.find_each(
            roots.into_iter().map(|(address, object)| (address, object, String::new())).collect(),
            &mut survey,
        )
        .await?;

        // Nothing can belong to what is absent, which spares most calls.
        let id_of = |address: &Address, survey: &Survey| {
            state
                .id_of(address)
                .map(str::to_owned)
                .or_else(|| Some(survey.found.get(address)?.id.clone()))
        };
        let parts = parts
            .into_iter()
            .filter_map(|(address, it)| Some((address, it, id_of(it.parent.as_ref()?, &survey)?)));
        self.find_each(parts.collect(), &mut survey).await?;

        let zone = objects.iter().find_map(|(address, object)| match &object.identity {
            Identity::Zone { domain, .. } => Some((domain, id_of(address, &survey)?)),
            _ => None,
        });
        if let Some((domain, id)) = zone {
            self.find_records(domain, &id, &records, list_zone, &mut survey).await?;
            survey.zone_id = Some(id);
        }
        Ok(survey)
    }

    /// Each object comes with its parent's id.
    async fn find_each(
        self,
        objects: Vec<(&Address, &Object, String)>,
        survey: &mut Survey,
    ) -> Result<(), Failure> {
        let mut searches = Vec::new();
        for (address, object, parent) in objects {
            searches.push(async move {
                match self.find(&object.identity, &parent).await {
                    Err(failure) if failure.transient => Err(failure),
                    outcome => Ok((address.clone(), outcome)),
                }
            });
        }
        let outcomes: Vec<_> =
            stream::iter(searches).buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
        for (address, outcome) in outcomes {
            match outcome {
                Ok(found) => survey.found.extend(found.map(|found| (address, found))),
                Err(failure) => survey.refused.extend([(address, failure)]),
            }
        }
        Ok(())
    }

    async fn find(self, identity: &Identity, parent: &str) -> Result<Option<Found>, Failure> {
        let id = match identity {
            Identity::Network(region, link) => return self.find_link(region, link, parent).await,
            Identity::Zone { domain, vpcs } => {
                self.own.route53().await?.find_zone(domain, vpcs).await?
            }
            Identity::HealthCheck { reference } => {
                self.own.route53().await?.find_health_check(reference).await?
            }
            identity => self.own.iam().await?.find(identity).await?,
        };
        Ok(id.map(Found::from))
    }

    async fn find_records(
        self,
        domain: &DnsName,
        zone: &str,
        records: &[(&Address, &Object)],
        list_zone: bool,
        survey: &mut Survey,
    ) -> Result<(), Failure> {
        let declared = records.iter().filter_map(|(address, object)| match &object.identity {
            Identity::Record(declared) => Some((*address, declared)),
            _ => None,
        });
        let names = declared.clone().map(|(_, declared)| &declared.name).collect();
        survey.live =
            self.own.route53().await?.sets(zone, domain, (!list_zone).then_some(&names)).await?;
        for (address, declared) in declared.filter(|(address, _)| survey.live.contains_key(address))
        {
            let set = &declared.set;
            let identifier: String = set.set_identifier.iter().flat_map(|it| ["_", it]).collect();
            survey.found.insert(
                address.clone(),
                format!("{zone}_{}_{}{identifier}", set.name, set.r#type).into(),
            );
        }
        Ok(())
    }
}
