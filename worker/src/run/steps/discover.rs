//! Looking up what the resources describe but do not name.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_schemas::{
    AccountName, Desired, Lookups, Network, Resource, Status, Verdict, Zone, ZoneRef,
};

use crate::Failure;
use crate::aws::{Access, Sides};
use crate::halt::Halt;
use crate::run::Run;
use crate::site::unknown_account;

impl<'a> Run<'a> {
    pub(in crate::run) async fn discover(
        &mut self,
        desired: &Desired,
        trusted: bool,
    ) -> Result<Lookups, Halt> {
        let (started, mut findings) = (Instant::now(), self.custody.manifest.findings.clone());
        let thorough = !trusted || self.assignment.nudged || !self.repeats.is_empty();
        let mut followers = BTreeMap::<_, BTreeSet<_>>::new();
        for (key, entry) in desired {
            let is_disabled = self.access.account.disabled_kinds.contains(&key.kind());
            let Some(resource) = entry.resource.as_ref().filter(|_| !is_disabled) else { continue };
            match resource {
                Resource::TgwAttachment(attachment) => {
                    let sides = Sides {
                        own: self.access,
                        guest: self.account(attachment.vpc_account())?,
                        vpc: "",
                    };
                    findings.network = Some(
                        self.patiently(sides.discover(attachment, findings.network.as_ref()))
                            .await?,
                    );
                }
                Resource::Route53Zone(zone) => {
                    self.patiently(self.find_vpcs(zone, &mut findings)).await?
                }
                _ => {}
            }
            for zone in resource
                .delegation_sources()
                .filter(|zone| thorough || !findings.name_servers.contains_key(&zone.topic()))
            {
                followers.entry(zone).or_default().insert(key);
            }
        }

        for (zone, owners) in followers {
            // Unless the zone is found, the last finding stays, and so does the record.
            match self.patiently(self.find_name_servers(&zone)).await {
                Ok(found) => {
                    findings.name_servers.extend(found.map(|servers| (zone.topic(), servers)))
                }
                // Another account's trouble must not hold up this zone, unless it is what the run is for.
                Err(Halt::Failed(failure))
                    if !(failure.transient && self.assignment.asked.is_empty()) =>
                {
                    let verdict = Verdict::new(
                        Status::Failed,
                        failure.reason,
                        format!("cannot read {zone}: {failure}"),
                    );
                    owners.into_iter().for_each(|key| self.record.set_back(key, verdict.clone()));
                }
                Err(halt) => return Err(halt),
            }
        }
        self.record.time("look_up", started);
        Ok(findings)
    }

    /// The accounts in which the objects that were rendered with `network` lie.
    pub(super) fn sides<'n>(&self, network: Option<&'n Network>) -> Result<Sides<'n>, Failure>
    where
        'a: 'n,
    {
        let Some(network) = network else {
            return Ok(Sides { own: self.access, guest: self.access, vpc: "" });
        };
        let guest = self.account(self.runner.site.name_of(&network.vpc_account)?)?;
        Ok(Sides { own: self.access, guest, vpc: &network.vpc })
    }

    fn account(&self, name: &AccountName) -> Result<&'a Access, Failure> {
        self.runner.vending.access(name).ok_or_else(|| unknown_account(name))
    }

    /// A private zone lists all its VPCs in one argument, so those of others must be listed too.
    async fn find_vpcs(&self, zone: &Zone, findings: &mut Lookups) -> Result<(), Failure> {
        let declared: Vec<_> = zone.spec.vpcs.iter().map(|vpc| vpc.id.clone()).collect();
        if declared.is_empty() {
            return Ok(());
        }
        let (route53, state) = (self.access.route53().await?, self.custody.state());
        let known = state.addresses().find(|address| address.resource_type() == "aws_route53_zone");
        let id = match known.and_then(|address| state.id_of(address)) {
            Some(id) => Some(id.to_owned()),
            None => route53.find_zone(zone.domain(), &declared).await?,
        };
        let mut live = match id {
            Some(id) => route53.detail(&id).await?.vpcs,
            None => Vec::new(),
        };
        findings.own_vpcs.retain(|id| live.iter().any(|vpc| vpc.id == *id));
        findings.own_vpcs.extend(declared);
        live.retain(|vpc| !findings.own_vpcs.contains(&vpc.id));
        live.sort_by_key(|vpc| vpc.id.clone());
        findings.other_vpcs = live;
        Ok(())
    }

    async fn find_name_servers(&self, zone: &ZoneRef) -> Result<Option<Vec<String>>, Failure> {
        let route53 = self.account(&zone.account)?.route53().await?;
        let Some(id) = route53.find_zone(&zone.domain, &[]).await? else { return Ok(None) };
        let mut servers: Vec<_> = route53
            .detail(&id)
            .await?
            .name_servers
            .iter()
            .map(|it| format!("{}.", it.trim_end_matches('.')))
            .collect();
        servers.sort();
        Ok(Some(servers).filter(|servers| !servers.is_empty()))
    }
}
