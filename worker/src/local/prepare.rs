//! What a dispatcher would do before the runs: find the stacks, refuse a cycle, write the history.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_bucket::ManagedBy;
use tfleet_schemas::{
    AccountName, AuditAction, AuditEntry, ChangeRequest, Desired, Graph, HistoryEntry, Scope,
    StackId, StackRef,
};

use super::options::LocalOptions;
use crate::error::Failure;
use crate::workspace::Workspace;

impl Workspace {
    /// What each stack is to take from `requests`. With no ledger to say where a user or a record
    /// has been, the manifests say it, so that leaving a stack still makes a run there.
    pub async fn place(
        &self,
        requests: &[ChangeRequest],
    ) -> Result<BTreeMap<StackRef, Desired>, Failure> {
        let mut stacks = BTreeMap::<StackRef, Desired>::new();
        let mut add = |stack: &StackRef, request: &ChangeRequest| {
            let entry = request.entry(stack, &request.version);
            stacks.entry(stack.clone()).or_default().insert(request.id.key(), entry);
        };
        for request in requests {
            request.placements.keys().for_each(|stack| add(stack, request));
        }

        let movable: Vec<_> =
            requests.iter().filter(|request| request.id.stack().is_none()).collect();
        let mut candidates = Vec::new();
        for account in
            movable.iter().map(|request| request.id.account.as_ref()).collect::<BTreeSet<_>>()
        {
            let iam = |account: &AccountName| StackRef {
                account: account.clone(),
                stack: StackId::iam(),
            };
            match account {
                Some(_) => candidates.extend(self.stacks(account).await?),
                None => candidates.extend(self.accounts.keys().map(iam)),
            }
        }
        for (stack, manifest) in &self.try_manifests(candidates).await? {
            // A stack whose manifest is corrupt may have the resource, so it gets a run, which fails.
            let holds = |request: &&&ChangeRequest| {
                manifest.as_ref().map_or(true, |it| {
                    let entry = it.resources.get(&request.id.key());
                    it.owner == ManagedBy::Local
                        && entry.is_some_and(|entry| entry.resource.is_some())
                })
            };
            movable.iter().filter(holds).for_each(|request| add(stack, request));
        }
        Ok(stacks)
    }

    /// The path of a cycle that `requests` would close, among themselves or with what was applied before.
    pub async fn cycle(&self, requests: &[ChangeRequest]) -> Result<Option<String>, Failure> {
        let mut graph = Graph::new(requests.iter().enumerate());
        while let Some(needed) = graph.unexplored().pop() {
            let found = self.find(&needed).await?;
            graph.learn(needed, found.as_ref().map(|(_, entry)| &entry.version.controls.needs));
        }
        Ok(graph.cycle().map(|(_, path)| path))
    }

    /// Puts in the history that someone has approved a run in advance, or overridden a freeze for it.
    pub async fn record_approvals(
        &self,
        actor: &str,
        stacks: &BTreeMap<StackRef, Desired>,
        options: LocalOptions<'_>,
    ) -> Result<(), Failure> {
        let given = [
            options
                .allow_deletion
                .then_some((AuditAction::Approve, "in advance, for `tfleet run`")),
            options.override_freeze.map(|reason| (AuditAction::OverrideFreeze, reason)),
        ];
        let entry = |((action, detail), sequence): ((AuditAction, &str), u64)| {
            let audit = AuditEntry::new(actor, action, stacks.keys().cloned().map(Scope::Stack));
            let resources: BTreeSet<_> = stacks.values().flat_map(Desired::keys).cloned().collect();
            let audit = AuditEntry { detail: Some(detail.to_owned()), ..audit.about(resources) };
            HistoryEntry { at: crate::clock::now(), sequence, audit }
        };
        let given = given.into_iter().flatten().filter(|_| !options.dry_run);
        Ok(self.bucket.archive(&given.zip(0..).map(entry).collect::<Vec<_>>()).await?)
    }
}
