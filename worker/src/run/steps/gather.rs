//! Reading what resources take from other stacks, from Vault and from Consul.
//!
//! An output goes from its stack's state in the bucket straight into this process, so a sensitive
//! one touches neither Redis nor a message.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tfleet_bucket::Manifest;
use tfleet_ledger::{DependencyStatus, EventProgress};
use tfleet_schemas::{
    Dependencies, Graph, Origin, Reason, ResourceKey, ResourceRef, StackRef, Status, StoredValue,
};

use crate::Failure;
use crate::halt::Halt;
use crate::run::Run;
use crate::run::readiness::{Unmet, readiness};

/// By name, each with whether it is secret.
pub(in crate::run) type Values = BTreeMap<String, (Value, bool)>;

#[derive(Default)]
pub(in crate::run) struct Gathered {
    pub(in crate::run) variables: Values,
    pub(in crate::run) environment: Values,
}

/// The resources that some others need, as they are now.
#[derive(Default)]
pub(in crate::run) struct Neighbours {
    found: BTreeMap<ResourceRef, (Option<StackRef>, DependencyStatus)>,
    stacks: BTreeMap<StackRef, (Manifest, Values)>,
}

impl Run<'_> {
    /// Asks the ledger first. What ends its run in between is then seen as it ended, and not as absent.
    pub(in crate::run) async fn look_around(
        &self,
        needs: &[&Dependencies],
    ) -> Result<Neighbours, Halt> {
        let (site, mut neighbours) = (&self.runner.site, Neighbours::default());
        let needed: BTreeSet<_> =
            needs.iter().flat_map(|it| it.resources(&self.assignment.stack.account)).collect();
        for located in needed {
            let stack = self.holder(&located).await?;
            let standing = match self.assignment.tenure.ledger().zip(stack.as_ref()) {
                Some((ledger, stack)) => ledger.standing(stack, &located.key).await?,
                None => self.local_standing(stack.as_ref()),
            };
            neighbours.found.insert(located, (stack, standing));
        }
        let read = needs.iter().flat_map(|it| it.origins()).filter_map(Origin::dependency);
        let read = read.filter_map(|it| {
            neighbours.found[&it.seen_from(&self.assignment.stack.account)].0.as_ref()
        });
        let read: BTreeSet<_> = read.collect();
        for stack in neighbours.found.values().filter_map(|(stack, _)| stack.as_ref()) {
            // An account that has left the configuration has nothing to give.
            if let (Entry::Vacant(slot), Ok(_)) =
                (neighbours.stacks.entry(stack.clone()), site.account(&stack.account))
            {
                let manifest = site.manifest(stack).await?.unwrap_or_default();
                let outputs = if read.contains(stack) {
                    site.outputs(stack, &manifest).await?
                } else {
                    Values::new()
                };
                slot.insert((manifest, outputs));
            }
        }
        Ok(neighbours)
    }

    /// Unless `patient`, a dependency has only to have its outputs, whatever else is the matter with it.
    pub(in crate::run) async fn gather(
        &self,
        needs: &Dependencies,
        neighbours: &Neighbours,
        patient: bool,
    ) -> Result<Gathered, Unmet> {
        let needed = needs.resources(&self.assignment.stack.account);
        let unmet =
            needed.iter().filter(|_| patient).filter_map(|it| neighbours.readiness(it).err());
        // What will not come by itself is told at once.
        if let Some(first) = unmet.min_by_key(|it| matches!(it, Unmet::Underway(_))) {
            return Err(first);
        }
        let read = async |origins: &BTreeMap<String, Origin>| {
            let mut values = Values::new();
            for (name, origin) in origins {
                let (value, is_secret) = match origin {
                    Origin::Output { of, name } => {
                        neighbours.output(&of.seen_from(&self.assignment.stack.account), name)
                    }
                    Origin::Stored(stored) => {
                        self.read_stored(stored).await.map(|it| (it, stored.sensitive))
                    }
                }?;
                if is_secret {
                    self.record.redactor.learn(&value);
                }
                values.insert(name.clone(), (value, is_secret));
            }
            Ok(values)
        };
        let variables = read(&needs.variables_from).await.map_err(Unmet::Failed)?;
        Ok(Gathered {
            variables,
            environment: read(&needs.environment_from).await.map_err(Unmet::Failed)?,
        })
    }

    /// The cycle that a module's new needs would close, in which outputs could go round for ever.
    /// Intake has seen the newest versions only, and where one was declined an older one is in force.
    pub(in crate::run) async fn cycle_in_force(
        &self,
        key: &ResourceKey,
        needs: &Dependencies,
    ) -> Result<Option<String>, Halt> {
        if self.latest_release().is_none_or(|it| it.needs() == needs) {
            return Ok(None);
        }
        let (site, account) = (&self.runner.site, self.assignment.stack.account.clone());
        let mut graph = Graph::of(ResourceRef { key: key.clone(), account }, needs);
        while let Some(node) = graph.unexplored().pop() {
            let stack = node.stack().filter(|it| it.module().is_some());
            let releases = match stack.filter(|it| site.account(&it.account).is_ok()) {
                Some(stack) => site.manifest(&stack).await?.and_then(|it| it.releases),
                None => None,
            };
            graph.learn(node, releases.as_ref().and_then(|it| it.latest()).map(|it| it.needs()));
        }
        Ok(graph.cycle().map(|(_, path)| format!("among the versions that are applied, {path}")))
    }

    /// What a ledger would say, from what has become of the earlier stacks of one `tfleet run`.
    fn local_standing(&self, stack: Option<&StackRef>) -> DependencyStatus {
        let progress = match self.assignment.earlier.zip(stack).and_then(|(all, it)| all.get(it)) {
            Some(Status::Failed | Status::Blocked | Status::Cancelled) => EventProgress::Failed,
            Some(Status::AwaitingApproval) => EventProgress::AwaitingApproval,
            Some(Status::Waiting) => EventProgress::Waiting,
            _ => return DependencyStatus::default(),
        };
        DependencyStatus { stamp: Some(0), progress }
    }

    async fn read_stored(&self, value: &StoredValue) -> Result<Value, Failure> {
        let (site, StoredValue { store, path, .. }) = (&self.runner.site, value);
        let mut keys = site.accounts.values().filter_map(|it| it.credentials_from.as_ref());
        let why = if keys.any(|it| it.store == *store && it.path == *path) {
            "holds an account's credentials".to_owned()
        } else if !site.settings.stores.allows(value, &self.assignment.stack.account) {
            format!("is not under any of {store}.allowed_paths")
        } else {
            return Box::pin(site.settings.stores.read(value)).await;
        };
        Err(Failure::permanent(Reason::PathNotAllowed, format!("{store} {path} {why}")))
    }

    async fn holder(&self, located: &ResourceRef) -> Result<Option<StackRef>, Failure> {
        let key = &located.key;
        match (located.stack(), self.assignment.tenure.ledger()) {
            (Some(home), _) => Ok(Some(home)),
            (None, Some(ledger)) => {
                let mut known = ledger.look_up(std::slice::from_ref(key)).await?.resources;
                Ok(known.remove(key).and_then(|mut it| it.holders.pop_first()))
            }
            (None, None) => Ok(self.runner.site.find(located).await?.map(|(stack, _)| stack)),
        }
    }
}

impl Neighbours {
    pub(super) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    fn stack(&self, located: &ResourceRef) -> Option<&(Manifest, Values)> {
        self.stacks.get(self.found.get(located)?.0.as_ref()?)
    }

    fn readiness(&self, located: &ResourceRef) -> Result<(), Unmet> {
        let standing = self.found.get(located).map(|(_, standing)| *standing).unwrap_or_default();
        readiness(located, standing, self.stack(located).map_or(&Manifest::default(), |it| &it.0))
    }

    fn output(&self, of: &ResourceRef, name: &str) -> Result<(Value, bool), Failure> {
        let outputs = self.stack(of).map(|(_, outputs)| outputs);
        outputs.and_then(|all| all.get(name)).cloned().ok_or_else(|| {
            let known = outputs.into_iter().flat_map(Values::keys).map(String::as_str);
            Failure::missing_output(&format!("the {of}"), name, known)
        })
    }
}
