//! Deciding what to plan, and what to do about things that are in AWS already.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use tfleet_render::{Configuration, Identity, Object};
use tfleet_schemas::{Address, Change, DnsName, Reason, ResourceKey, Status, Undeclared, Verdict};

use super::Plan;
use crate::Failure;
use crate::aws::Found;
use crate::halt::Halt;
use crate::run::{Run, book, scope, screen};

const UNDECLARED_LISTED: usize = 1000;

impl Run<'_> {
    /// Gives a plan that terraform has yet to make: of what has changed, or of the `whole` stack.
    pub(super) async fn survey(
        &mut self,
        configuration: &Configuration,
        whole: bool,
    ) -> Result<Plan, Halt> {
        let (started, manifest, state) =
            (Instant::now(), &self.custody.manifest, self.custody.state());
        let sides = self.sides(manifest.findings.network.as_ref())?;
        let survey = self
            .patiently(sides.look_up(configuration, state, |it| !self.frozen.contains(it), whole))
            .await?;

        let mut targets: BTreeSet<_> = scope::changed(manifest).cloned().collect();
        if whole {
            let undrifted = scope::undrifted(configuration, manifest, &survey);
            let is_covered = |it| self.covers(manifest.objects.get(it).map(|it| &it.resource));
            let doubtful =
                state.addresses().filter(|it| !undrifted.contains(it) && is_covered(*it));
            targets.extend(doubtful.cloned());
        }
        let mut unaccounted = book::unaccounted(manifest, state);
        unaccounted.retain(|address| {
            !self.frozen.contains(address) && !survey.refused.contains_key(address)
        });
        let mut obstacles: Vec<_> = survey
            .refused
            .into_iter()
            .map(|(address, it)| (address, Halt::from(it).verdict()))
            .collect();
        let mut imports = BTreeMap::new();
        for (address, found) in survey.found {
            match obstacle(
                &address,
                &configuration.objects()[&address],
                &found,
                unaccounted.contains(&address),
            ) {
                Some(why) => obstacles
                    .push((address, Verdict::new(Status::Failed, Reason::AlreadyExists, why))),
                None => drop(imports.insert(address, found.id)),
            }
        }
        // Half an attachment is of no use, and would itself be in someone's way.
        if let (Some(_), Some((_, verdict))) = (&manifest.findings.network, obstacles.first()) {
            return Err(Failure::permanent(verdict.reason, &verdict.message).into());
        }
        book::claim(
            &mut self.custody.manifest,
            unaccounted.iter().filter(|it| !imports.contains_key(it)),
            false,
        );
        self.freeze(configuration, obstacles);
        let waiting = self.missing_groups(configuration).await?;
        self.freeze(configuration, waiting);

        targets.retain(|address| !self.frozen.contains(address));
        let mut plan = Plan {
            targets,
            imports,
            zone_id: survey.zone_id,
            live: survey.live,
            ..Plan::default()
        };
        if whole {
            self.note_undeclared(configuration, &mut plan);
        }
        self.record.time("look_up", started);
        Ok(plan)
    }

    fn covers(&self, resource: Option<&ResourceKey>) -> bool {
        !self.confined || self.assignment.checks.cover(resource)
    }

    /// The memberships that are to be made in groups that are neither declared nor in IAM.
    async fn missing_groups(
        &self,
        configuration: &Configuration,
    ) -> Result<Vec<(Address, Verdict)>, Halt> {
        let mut joining = BTreeMap::<_, Vec<_>>::new();
        for (address, object) in configuration.objects() {
            if let Identity::Membership { group, .. } = &object.identity
                && object.dependencies().all(|needed| needed.resource_type() != "aws_iam_group")
                && !(self.custody.state().contains(address) || self.frozen.contains(address))
            {
                joining.entry(group).or_default().push(address);
            }
        }
        let mut waiting = Vec::new();
        for (name, memberships) in joining {
            let (iam, group) = (self.access.iam().await?, Identity::Group { name: name.clone() });
            let verdict = match self.patiently(iam.find(&group)).await {
                Ok(Some(_)) => continue,
                Ok(None) => screen::waiting_for(&format!("the group {name}")),
                Err(Halt::Failed(failure)) if !failure.transient => Halt::from(failure).verdict(),
                Err(halt) => return Err(halt),
            };
            waiting
                .extend(memberships.into_iter().map(|address| (address.clone(), verdict.clone())));
        }
        Ok(waiting)
    }

    /// Route 53 deletes only an empty zone. Terraform would find that out after taking down every
    /// record that it knows.
    pub(super) async fn check_emptied(&self, changes: &[Change]) -> Result<(), Halt> {
        let state = self.custody.state();
        let doomed = changes
            .iter()
            .find(|it| it.action.destroys() && it.address.resource_type() == "aws_route53_zone");
        let zone = doomed.and_then(|it| {
            state.id_of(&it.address).zip(state.attribute::<DnsName>(&it.address, "name"))
        });
        let Some((id, domain)) = zone else { return Ok(()) };

        let live = self.patiently(self.access.route53().await?.sets(id, &domain, None)).await?;
        let mut left = live.iter().filter(|(address, live)| {
            !state.contains(address) && !live.set.is_route53s_own(&domain)
        });
        let Some((_, first)) = left.next() else { return Ok(()) };
        let message = format!(
            "the zone has undeclared record sets ({} and {} more): send it with `undeclared: delete` first",
            first.set,
            left.count()
        );
        Err(Failure::permanent(Reason::TerraformFailed, message).into())
    }

    fn note_undeclared(&mut self, configuration: &Configuration, plan: &mut Plan) {
        let Some(zone) = screen::zone_of(&self.custody.manifest.resources) else { return };
        let is_known = |address| {
            configuration.objects().contains_key(address) || self.custody.state().contains(address)
        };
        let undeclared = plan.live.iter().filter(|(address, live)| {
            !is_known(address) && !live.set.is_route53s_own(zone.domain())
        });
        let is_managed = configuration.objects().iter().any(|(address, it)| {
            matches!(it.identity, Identity::Zone { .. })
                && !self.frozen.contains(address)
                && self.covers(Some(&it.owner))
        });
        if is_managed && zone.spec.undeclared == Undeclared::Delete {
            plan.strays = undeclared.clone().map(|(address, _)| address.clone()).collect();
        }
        self.record.report.undeclared =
            undeclared.take(UNDECLARED_LISTED).map(|(_, live)| live.set.to_string()).collect();
    }
}

/// Why an object that exists cannot be imported. `ours` says that an earlier run set out to make it.
fn obstacle(address: &Address, object: &Object, found: &Found, ours: bool) -> Option<String> {
    let (owner, id) = (&object.owner, &found.id);
    let what = match (&object.identity, &found.holder) {
        (_, Some(holder)) if holder != owner => {
            return Some(format!("{owner} and {holder} both claim {id} ({address})"));
        }
        _ if ours || object.adopt => return None,
        (Identity::Network(..), Some(_)) if address.resource_type() != "aws_route" => return None,
        (Identity::Network(..), _) => {
            return Some(format!(
                "{id} already exists, and tfleet did not make it: remove it ({address})"
            ));
        }
        // Route 53 would make a second zone of that name without a word.
        (Identity::Zone { domain, .. }, _) => format!("the zone {domain} already exists as {id}"),
        (Identity::Record(declared), _) => {
            format!("the record set {} already exists", declared.set)
        }
        (Identity::User { name }, _) => format!("the user {name} already exists"),
        (Identity::Group { name }, _) => format!("the group {name} already exists"),
        (Identity::Password { user }, _) => format!("a password for {user} already exists"),
        // To grant what has been granted by hand changes nothing.
        _ => return None,
    };
    Some(format!("{what}: set `adopt: true` to take it over"))
}
