//! Which changes of a zone have to wait for a held deletion, or for a held successor.

use tfleet_render::record_name_and_type;
use tfleet_schemas::{Action, Address};

use crate::guard::{Cause, ConflictKey, PlannedChange};

pub(super) const HEALTH_CHECK: &str = "aws_route53_health_check";
pub(super) const RECORD: &str = "aws_route53_record";
pub(super) const ZONE: &str = "aws_route53_zone";

pub(super) fn is_record(address: &Address) -> bool {
    address.resource_type() == RECORD
}

pub(super) fn add_keys<'a>(changes: impl IntoIterator<Item = &'a mut PlannedChange>) {
    // Only an empty zone can be deleted.
    let empty_zone = || ConflictKey::Named("empty zone", String::new());
    // A CNAME can share its name with nothing else.
    let any_type = |name: &str| ConflictKey::Named("name", name.to_owned());
    // The sets of one name and type have one routing policy.
    let one_type =
        |name: &str, kind: &str| ConflictKey::Named("name and type", format!("{name} {kind}"));
    // A set leaves only together with the one that takes its place.
    let successor =
        |name: &str, kind: &str| ConflictKey::Named("successor", format!("{name} {kind}"));

    let changes = Vec::from_iter(changes);
    let deleted_zone = changes
        .iter()
        .find(|it| it.change.action.destroys() && it.address().resource_type() == ZONE);
    let deleted_zone = deleted_zone.map(|it| it.owner.clone());
    for PlannedChange { change, owner, cause, blocks, waits_for, .. } in changes {
        waits_for.extend((deleted_zone.as_ref() == Some(owner)).then(empty_zone));
        let Some((name, kind)) = record_name_and_type(&change.address) else { continue };
        if change.action.destroys() {
            blocks.extend([empty_zone(), any_type(name), one_type(name, kind)]);
        }
        match (change.action, kind) {
            (Action::Create, "CNAME") => waits_for.push(any_type(name)),
            (Action::Create, _) => {
                waits_for.extend([one_type(name, kind), one_type(name, "CNAME")])
            }
            (Action::Update | Action::Replace, _) => waits_for.push(one_type(name, kind)),
            _ => {}
        }
        match (change.action, kind) {
            _ if matches!(cause, Cause::Drift | Cause::Expiry) => {}
            (Action::Create, _) => blocks.extend([kind, "*"].map(|it| successor(name, it))),
            (Action::Delete, "CNAME") => waits_for.push(successor(name, "*")),
            (Action::Delete, _) => waits_for.extend([kind, "CNAME"].map(|it| successor(name, it))),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::guard::{Answers, Approvals, Cause, evaluate};
    use crate::testing::{account, applied, change, facts, key, names, rendered, zone};

    const OWNER: &str = "route53_zone/prod/example.org";

    fn planned(owner: &str, action: Action, address: &str) -> PlannedChange {
        PlannedChange::new(change(action, address), Some(key(owner)), Cause::Event)
    }

    fn held(rules: Value, mut changes: Vec<PlannedChange>) -> Vec<String> {
        add_keys(&mut changes);
        let (account, approvals, manifest) = (account(rules), Approvals::default(), applied(&[]));
        let decision =
            evaluate(&facts(&account, &approvals, &manifest), changes, &Answers::default());
        names(decision.held().map(PlannedChange::address))
    }

    /// What is held, of all that it takes to get from one list of record sets to the other.
    fn held_between(before: Value, after: Value) -> Vec<String> {
        let [before, after] = [before, after].map(|records| rendered(&[zone(records)]));
        let (old, new) = (before.objects(), after.objects());
        let gone = old.keys().filter(|it| !new.contains_key(it));
        let mut changes: Vec<_> =
            gone.map(|it| planned(OWNER, Action::Delete, it.as_str())).collect();
        for (address, object) in new.iter().filter(|(it, _)| !old.contains_key(it)) {
            let waits_for = object.dependencies().cloned().map(ConflictKey::Object).collect();
            changes.push(PlannedChange {
                waits_for,
                ..planned(OWNER, Action::Create, address.as_str())
            });
        }
        held(json!({}), changes)
    }

    #[test]
    fn a_held_record_keeps_back_what_replaces_it_and_what_points_there_and_no_more() {
        let set = |name, kind, value| json!({"name": name, "type": kind, "values": [value]});
        let (a, cname) = (set("www", "A", "192.0.2.1"), set("www", "CNAME", "example.net."));
        let alias = json!({"name": "shop", "type": "CNAME", "alias": {"name": "www"}});
        let (new, txt) = (set("new", "A", "192.0.2.2"), set("www", "TXT", "x"));
        assert_eq!(
            held_between(json!([a]), json!([cname, alias, new])),
            ["www_A", "shop_CNAME", "www_CNAME"]
        );
        assert_eq!(held_between(json!([cname]), json!([a])), ["www_CNAME", "www_A"]);
        assert_eq!(held_between(json!([a]), json!([txt])), ["www_A"]);
    }

    #[test]
    fn a_zone_is_not_taken_down_around_a_record_that_has_to_stay() {
        let own = ["aws_route53_record.www_A", "aws_route53_zone.z"]
            .map(|it| planned(OWNER, Action::Delete, it));
        let stray = PlannedChange {
            owner: None,
            ..planned(OWNER, Action::Delete, "aws_route53_record.shop_A")
        };
        assert_eq!(
            held(json!({"deletion": "allow"}), [&own[..], &[stray]].concat()),
            ["www_A", "z", "shop_A"]
        );
    }
}
