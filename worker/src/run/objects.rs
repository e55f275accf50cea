//! What a stack's objects are known by, for the fleet's search.

use tfleet_render::record_name_and_type;
use tfleet_schemas::{Address, KnownObject, Redactor};

use super::outcome::RunOutcome;
use crate::store::LockedStack;

/// `None` if the run has neither changed such an object nor compared the whole stack.
pub(super) fn known_objects(
    stack: &LockedStack<'_>,
    outcome: &RunOutcome,
    redactor: &Redactor,
) -> Option<Vec<KnownObject>> {
    let module = stack.manifest.resources.keys().find(|key| key.kind().is_module());
    // A declared record set is found by its desired state, and a zone may have 10,000.
    let is_wanted = |it: &Address| module.is_some() || record_name_and_type(it).is_none();
    let has_changed = outcome.done.iter().any(|it| is_wanted(&it.address));
    if outcome.is_dry_run || !(has_changed || outcome.examined.is_none()) {
        return None;
    }
    let identities = stack.state().identities(redactor, is_wanted);
    let objects = identities.into_iter().filter_map(|(address, ids)| {
        let resource = stack.manifest.objects.get(&address).map(|it| &it.resource).or(module)?;
        Some(KnownObject { resource: resource.clone(), address, ids })
    });
    Some(objects.collect())
}
