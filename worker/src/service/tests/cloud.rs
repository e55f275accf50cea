//! A cloud in memory, and the terraform and the family that work on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use serde_json::{Value, json};
use tfleet_render::Object;
use tfleet_schemas::{Action, Address, Change, ResourceKey, to_json};
use tfleet_terraform::{CommandOutput, Diagnostic, Error, Excluded, ExitKind, PlanDetail, State};
use tokio_util::sync::CancellationToken;

use crate::drivers::Terraform;
use crate::error::Failure;
use crate::families::{Family, Found, StackView};
use crate::guard::Permitted;
use crate::store::LockedStack;

#[derive(Clone, Default)]
pub(super) struct Cloud(Arc<Mutex<Contents>>);

#[derive(Default)]
pub(super) struct Contents {
    /// The arguments of each object.
    pub(super) objects: BTreeMap<Address, Value>,
    /// Every change that terraform has made, in order.
    pub(super) changes: Vec<Change>,
    /// What befalls the next apply, after so many of its changes.
    pub(super) fault: Option<(usize, Fault)>,
    pub(super) plans: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    /// The worker dies, and saves no state.
    Crash,
    Throttled,
    Refused,
}

/// One run's terraform.
#[derive(Default)]
pub(super) struct Script {
    pub(super) cloud: Cloud,
    pub(super) crashed: CancellationToken,
    pub(super) saved: Mutex<Saved>,
}

#[derive(Default, Clone)]
pub(super) struct Saved {
    /// Each change with the object before and after it.
    steps: Vec<(Change, Value, Value)>,
    /// The objects of the state that were read, and what the cloud had for each.
    refreshed: BTreeMap<Address, Option<Value>>,
}

impl Cloud {
    pub(super) fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }
}

#[async_trait]
impl Terraform for Script {
    async fn plan(
        &self,
        configuration: &Value,
        state: &State,
        excluded: &Excluded<'_>,
    ) -> Result<CommandOutput, Error> {
        let (mut cloud, mut saved) = (self.cloud.lock(), Saved::default());
        cloud.plans += 1;
        let shown = state.addresses().filter(|address| !excluded.objects.contains(address));
        saved.refreshed = shown.map(|it| (it.clone(), cloud.objects.get(it).cloned())).collect();
        let imports = configuration["import"].as_array().into_iter().flatten();
        let imports: BTreeSet<_> = imports.filter_map(|block| block["to"].as_str()).collect();

        let mut undeclared = saved.refreshed.clone();
        let mut step = |address: &Address, action, before: &Value, after: &Value| {
            saved.steps.push((
                Change { address: address.clone(), action },
                before.clone(),
                after.clone(),
            ));
        };
        for (address, mut wanted) in blocks(configuration) {
            let is_pinned = wanted["lifecycle"]["ignore_changes"] == "all";
            wanted
                .as_object_mut()
                .unwrap()
                .retain(|name, _| !["depends_on", "lifecycle"].contains(&&**name));
            let imported =
                cloud.objects.get(&address).filter(|_| imports.contains(address.as_str()));
            imported.into_iter().for_each(|live| step(&address, Action::Import, live, live));
            match undeclared.remove(&address).flatten().or(imported.cloned()) {
                None => step(&address, Action::Create, &Value::Null, &wanted),
                Some(live) if live != wanted && !is_pinned => {
                    step(&address, Action::Update, &live, &wanted)
                }
                Some(_) => {}
            }
        }
        for (address, live) in &undeclared {
            live.iter().for_each(|live| step(address, Action::Delete, live, &Value::Null));
        }

        let mut output = CommandOutput::default();
        output.planned = saved.steps.iter().map(|(change, ..)| change.clone()).collect();
        output.needs_detail = output.planned.iter().any(|it| it.action == Action::Delete);
        *self.saved.lock().unwrap() = saved;
        Ok(output)
    }

    async fn show(&self) -> Result<PlanDetail, Error> {
        let entry = |(Change { address, action }, before, after): &(Change, Value, Value)| {
            let mut change = json!({"actions": [action], "before": before, "after": after});
            if *action == Action::Import {
                (change["actions"], change["importing"]) = (json!(["no-op"]), json!({}));
            }
            json!({"address": address, "change": change})
        };
        let entries: Vec<_> = self.saved.lock().unwrap().steps.iter().map(entry).collect();
        PlanDetail::parse(to_json(&json!({"resource_changes": entries})).into())
    }

    async fn apply(
        &self,
        permitted: &Permitted,
        stack: &mut LockedStack<'_>,
        _: &(dyn for<'t> Fn(&'t CommandOutput) + Sync),
    ) -> (Result<CommandOutput, Error>, Result<(), Failure>) {
        let Saved { steps, refreshed: mut written } = self.saved.lock().unwrap().clone();
        let (fault, mut output) = (self.cloud.lock().fault.take(), CommandOutput::default());
        let (made, left) =
            steps.split_at(fault.map_or(steps.len(), |(after, _)| after.min(steps.len())));
        for (change, _, after) in made {
            assert!(permitted.changes().contains(change), "{change:?} is not permitted");
            let (mut cloud, address) = (self.cloud.lock(), change.address.clone());
            let after = Some(after.clone()).filter(|it| !it.is_null());
            let before = match &after {
                Some(after) => cloud.objects.insert(address.clone(), after.clone()),
                None => cloud.objects.remove(&address),
            };
            assert_eq!(before.is_none(), change.action == Action::Create, "{change:?}");
            cloud.changes.extend((change.action != Action::Import).then(|| change.clone()));
            written.insert(address, after);
            output.completed.insert(change.clone());
        }

        match fault.map(|(_, fault)| fault) {
            None => {}
            Some(Fault::Crash) => {
                self.crashed.cancel();
                std::future::pending::<()>().await;
            }
            Some(fault) => {
                let code = if fault == Fault::Throttled { "Throttling" } else { "AccessDenied" };
                let summary = format!(
                    "operation error IAM: Call, https response error StatusCode: 400, api error {code}: no"
                );
                let address = left.first().map(|(change, ..)| change.address.clone());
                output.exit = ExitKind::Failed;
                output.errors = vec![Diagnostic { address, summary, ..Diagnostic::default() }];
            }
        }
        let state = next_state(stack.state(), written);
        (Ok(output), stack.write_state(permitted, state).await)
    }
}

#[async_trait]
impl Family for Cloud {
    async fn find(
        &self,
        view: StackView<'_>,
        object: &Object,
        _: &str,
    ) -> Result<Option<Found>, Failure> {
        let (address, _) =
            view.configuration.objects().iter().find(|(_, it)| std::ptr::eq(*it, object)).unwrap();
        Ok(self.lock().objects.contains_key(address).then(|| address.to_string().into()))
    }

    fn is_primary(&self, _: &ResourceKey, address: &Address) -> bool {
        address.resource_type() == "aws_iam_user"
    }
}

fn blocks(configuration: &Value) -> Vec<(Address, Value)> {
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let of_type = |(resource_type, blocks): (String, Value)| {
        entries(&blocks)
            .into_iter()
            .map(move |(name, body)| (Address::new(&resource_type, &name), body))
    };
    entries(&configuration["resource"]).into_iter().flat_map(of_type).collect()
}

/// `state` with some objects written or, for `None`, removed.
fn next_state(state: &State, written: BTreeMap<Address, Option<Value>>) -> State {
    let mut file: Value =
        serde_json::from_slice(&state.without(&written.keys().cloned().collect()).unwrap().bytes())
            .unwrap();
    for (address, mut attributes) in
        written.into_iter().filter_map(|(address, it)| Some((address, it?)))
    {
        attributes["id"] = json!(address);
        file["resources"].as_array_mut().unwrap().push(json!({
            "mode": "managed",
            "type": address.resource_type(),
            "name": address.local_name(),
            "instances": [{"attributes": attributes}],
        }));
    }
    State::parse(to_json(&file).into()).unwrap()
}
