//! Finding, reading, making and deleting health checks.

use aws_sdk_route53::Client;
use aws_sdk_route53::types::{self, HealthCheckConfig, ResettableElementName, TagResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tfleet_schemas::{HealthCheck, Reason};

use super::zones::{self, Tags};
use crate::aws::Route53;
use crate::error::Failure;

/// A health check's attributes, as the provider has them. Absent text is empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Check {
    arn: String,
    child_health_threshold: Option<i32>,
    child_healthchecks: Option<Vec<String>>,
    cloudwatch_alarm_name: (),
    cloudwatch_alarm_region: (),
    disabled: bool,
    enable_sni: bool,
    failure_threshold: i32,
    fqdn: String,
    pub(super) id: String,
    insufficient_data_health_status: String,
    invert_healthcheck: bool,
    pub(super) ip_address: String,
    measure_latency: bool,
    port: i32,
    pub(super) reference_name: Option<String>,
    regions: Vec<String>,
    request_interval: i32,
    resource_path: String,
    routing_control_arn: String,
    search_string: String,
    tags: Option<Tags>,
    tags_all: Tags,
    triggers: Tags,
    r#type: String,
}

impl Check {
    /// One that is yet to be created.
    pub(super) fn new(declared: &HealthCheck, reference: &str) -> Self {
        Self { reference_name: Some(reference.to_owned()), ..Self::default() }.as_declared(declared)
    }

    /// The same check, with what its resource says of it.
    pub(super) fn as_declared(&self, declared: &HealthCheck) -> Self {
        let number = |value: u64| value.try_into().unwrap_or_default();
        let is_same_address = self.ip_address.parse().ok() == declared.ip_address;
        Self {
            disabled: false,
            failure_threshold: number(declared.failure_threshold),
            fqdn: declared.fqdn.as_ref().map(ToString::to_string).unwrap_or_default(),
            invert_healthcheck: false,
            ip_address: match is_same_address {
                true => self.ip_address.clone(),
                false => declared.ip_address.map(|it| it.to_string()).unwrap_or_default(),
            },
            measure_latency: false,
            port: number(declared.port),
            request_interval: number(declared.request_interval),
            resource_path: declared.resource_path.clone().unwrap_or_default(),
            search_string: declared.search_string.clone().unwrap_or_default(),
            tags: self.tags.as_ref().map(|_| Tags::new()),
            tags_all: Tags::new(),
            r#type: declared.protocol.to_owned(),
            ..self.clone()
        }
    }

    /// The reverse: what a resource would have to say for the check to stay as it is.
    pub(super) fn declaration(&self) -> Option<HealthCheck> {
        let text = |it: &String| Some(it.clone()).filter(|it| !it.is_empty());
        let declared = json!({
            "type": self.r#type, "fqdn": text(&self.fqdn), "ip_address": text(&self.ip_address), "port": self.port,
            "resource_path": text(&self.resource_path), "search_string": text(&self.search_string),
            "request_interval": self.request_interval, "failure_threshold": self.failure_threshold,
        });
        serde_json::from_value(declared).ok()
    }

    /// The differences from `new` that Route 53 cannot make in a check that exists.
    pub(super) fn fixed_differences(&self, new: &Self) -> Vec<&'static str> {
        let all = [
            ("ip_address", self.ip_address.is_empty() != new.ip_address.is_empty()),
            ("measure_latency", self.measure_latency != new.measure_latency),
            ("request_interval", self.request_interval != new.request_interval),
            ("type", self.r#type != new.r#type),
        ];
        all.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| name).collect()
    }

    /// `known` has what only the state says of it.
    pub(super) async fn read(
        route53: &Route53,
        partition: &str,
        id: &str,
        known: &Self,
    ) -> Result<Option<Self>, Failure> {
        let send = |it: &Client| it.get_health_check().health_check_id(id).send();
        let found = route53.optional("read a health check", "NoSuchHealthCheck", send).await?;
        let Some(found) = found.and_then(|it| it.health_check) else { return Ok(None) };
        let tags_all = zones::tags(route53, TagResourceType::Healthcheck, id).await?;
        Ok(Some(Self {
            tags: Some(tags_all.clone()),
            tags_all,
            ..known.as_listed(partition, found)
        }))
    }

    /// `unique` ends its caller reference, which makes a repeat of the call harmless.
    pub(super) async fn create(
        &self,
        route53: &Route53,
        partition: &str,
        unique: &str,
    ) -> Result<Self, Failure> {
        let config = HealthCheckConfig::builder()
            .r#type(self.r#type.as_str().into())
            .set_fully_qualified_domain_name(present(&self.fqdn))
            .set_ip_address(present(&self.ip_address))
            .port(self.port)
            .set_resource_path(present(&self.resource_path))
            .set_search_string(present(&self.search_string))
            .request_interval(self.request_interval)
            .failure_threshold(self.failure_threshold)
            .build()
            .map_err(|error| Failure::permanent(Reason::TerraformFailed, error.to_string()))?;
        let reference = format!("{}-{unique}", self.reference_name.as_deref().unwrap_or_default());
        let send = |it: &Client| {
            it.create_health_check()
                .caller_reference(&reference)
                .health_check_config(config.clone())
                .send()
        };
        let made = route53.call("create a health check", send).await?.health_check;
        let made = made.ok_or_else(|| Failure::aws_unreachable("create a health check"))?;
        Ok(self.as_listed(partition, made))
    }

    /// The replacements for it that a run has made, and has not put in its place.
    pub(super) async fn spares(
        &self,
        route53: &Route53,
        partition: &str,
    ) -> Result<Vec<Self>, Failure> {
        let Some(reference) = self.reference_name.as_deref().filter(|it| !it.is_empty()) else {
            return Ok(Vec::new());
        };
        let others = list(route53, reference).await?.into_iter().filter(|it| it.id != self.id);
        Ok(others.map(|it| self.as_listed(partition, it)).collect())
    }

    /// A replacement for `old` that a dead run has made already.
    pub(super) async fn find_successor(
        &self,
        route53: &Route53,
        partition: &str,
        old: &Self,
    ) -> Result<Option<Self>, Failure> {
        let all = list(route53, self.reference_name.as_deref().unwrap_or_default()).await?;
        let mut all = all.into_iter().map(|it| self.as_listed(partition, it));
        Ok(all.find(|it| it.id != old.id && it.declaration() == self.declaration()))
    }

    pub(super) async fn update(&self, route53: &Route53, old: &Self) -> Result<(), Failure> {
        let resettable = [
            (ResettableElementName::FullyQualifiedDomainName, &old.fqdn, &self.fqdn),
            (ResettableElementName::ResourcePath, &old.resource_path, &self.resource_path),
        ];
        let reset =
            resettable.into_iter().filter(|(_, old, new)| new.is_empty() && !old.is_empty());
        let reset = Some(Vec::from_iter(reset.map(|(name, ..)| name))).filter(|it| !it.is_empty());
        let send = |it: &Client| {
            it.update_health_check()
                .health_check_id(&self.id)
                .set_fully_qualified_domain_name(present(&self.fqdn))
                .set_ip_address(present(&self.ip_address))
                .port(self.port)
                .set_resource_path(present(&self.resource_path))
                .set_search_string(present(&self.search_string))
                .failure_threshold(self.failure_threshold)
                .disabled(self.disabled)
                .inverted(self.invert_healthcheck)
                .set_reset_elements(reset.clone())
                .send()
        };
        route53.call("update a health check", send).await?;
        // Route 53 removes ten tags in one call.
        for keys in Vec::from_iter(old.tags_all.keys().cloned()).chunks(10) {
            let send = |it: &Client| {
                let check =
                    it.change_tags_for_resource().resource_type(TagResourceType::Healthcheck);
                check.resource_id(&self.id).set_remove_tag_keys(Some(keys.to_vec())).send()
            };
            route53.call("remove a health check's tags", send).await?;
        }
        Ok(())
    }

    pub(super) async fn delete(&self, route53: &Route53) -> Result<(), Failure> {
        let send = |it: &Client| it.delete_health_check().health_check_id(&self.id).send();
        route53.optional("delete a health check", "NoSuchHealthCheck", send).await.map(drop)
    }

    fn as_listed(&self, partition: &str, listed: types::HealthCheck) -> Self {
        let (arn, id) = (format!("arn:{partition}:route53:::healthcheck/{}", listed.id), listed.id);
        let Some(it) = listed.health_check_config else { return Self { arn, id, ..self.clone() } };
        let mut regions = Vec::from_iter(it.regions().iter().map(ToString::to_string));
        regions.sort();
        Self {
            arn,
            id,
            regions,
            child_health_threshold: Some(it.health_threshold.unwrap_or_default()),
            child_healthchecks: Some(it.child_health_checks.unwrap_or_default()),
            disabled: it.disabled.unwrap_or_default(),
            enable_sni: it.enable_sni.unwrap_or_default(),
            failure_threshold: it.failure_threshold.unwrap_or_default(),
            fqdn: it.fully_qualified_domain_name.unwrap_or_default(),
            invert_healthcheck: it.inverted.unwrap_or_default(),
            ip_address: it.ip_address.unwrap_or_default(),
            measure_latency: it.measure_latency.unwrap_or_default(),
            port: it.port.unwrap_or_default(),
            request_interval: it.request_interval.unwrap_or_default(),
            resource_path: it.resource_path.unwrap_or_default(),
            search_string: it.search_string.unwrap_or_default(),
            r#type: it.r#type.to_string(),
            ..self.clone()
        }
    }
}

/// The account's checks whose caller references start with `reference`.
pub(super) async fn list(
    route53: &Route53,
    reference: &str,
) -> Result<Vec<types::HealthCheck>, Failure> {
    let (mut found, mut marker) = (Vec::new(), None);
    loop {
        let send =
            |it: &Client| it.list_health_checks().max_items(1000).set_marker(marker.clone()).send();
        let page = route53.call("list health checks", send).await?;
        found.extend(
            page.health_checks.into_iter().filter(|it| it.caller_reference.starts_with(reference)),
        );
        marker = page.next_marker;
        if marker.is_none() {
            return Ok(found);
        }
    }
}

fn present(text: &str) -> Option<String> {
    Some(text.to_owned()).filter(|it| !it.is_empty())
}
