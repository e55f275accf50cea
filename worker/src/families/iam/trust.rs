//! Finds the changes that let somebody from outside the fleet assume a role.

use std::collections::BTreeSet;

use serde_json::Value;
use tfleet_render::Identity;
use tfleet_schemas::Action;

use super::client::{Iam, if_allowed};
use super::document::widens_trust;
use crate::error::Failure;
use crate::families::family::StackView;
use crate::guard::PlannedChange;

/// It compares with what IAM has, so a repair does not restore trust that a person has ended.
pub(super) async fn mark(
    view: StackView<'_>,
    changes: &mut [PlannedChange],
) -> Result<(), Failure> {
    let fleet = view.cx.workspace.accounts.values().map(|it| &it.id).collect();
    let mut widening = BTreeSet::new();
    let writes = [Action::Create, Action::Update, Action::Replace];
    for planned in
        changes.iter().filter(|it| it.is_reviewed() && writes.contains(&it.change.action))
    {
        let Some(object) = view.configuration.objects().get(planned.address()) else { continue };
        let trust = object.text("assume_role_policy").and_then(|it| serde_json::from_str(it).ok());
        let (Identity::Entity(role), Some(new)) = (&object.identity, trust) else { continue };
        if !widens_trust(&Value::Null, &new, &fleet) {
            continue;
        }
        let live = if_allowed(Iam::of(view.cx.aws).await?.entity(role).await)?.flatten();
        if live.is_none_or(|it| widens_trust(&it.role.trust, &new, &fleet)) {
            widening.insert(planned.address().clone());
        }
    }
    changes.iter_mut().for_each(|it| it.widens_trust = widening.contains(it.address()));
    Ok(())
}
