//! What an undo cannot bring back.

use std::collections::BTreeSet;

use serde_json::Value;
use tfleet_schemas::{Kind, ResourceId};

/// `before` and `after` are the resource's documents around the change that is undone.
pub(crate) fn of(
    id: &ResourceId,
    before: Option<&Value>,
    after: Option<&Value>,
    was_forgotten: bool,
) -> Vec<String> {
    let ResourceId { kind, name, .. } = id;
    let was_deleted = after.is_none() && !was_forgotten;
    let caveat = match kind {
        Kind::IamRetiredKey if before.is_none() => {
            format!(
                "The key {name} is not activated again, and if it has been deleted it cannot come back."
            )
        }
        _ if before.is_none() || was_forgotten => return Vec::new(),
        Kind::IamUser => return lost_credentials(name, before, after),
        Kind::Route53Zone if was_deleted => format!(
            "If the zone {name} has been deleted, it comes back with a new id and new name servers. Update its delegation."
        ),
        Kind::IamRole if was_deleted => format!(
            "If the role {name} has been deleted, it comes back with a new id. Save each policy that names it as a principal again."
        ),
        Kind::TgwAttachment if was_deleted => {
            format!("If the attachment {name} has been deleted, it comes back with a new id.")
        }
        Kind::Module | Kind::Cluster => format!(
            "What the {kind} {name} has destroyed comes back without its data. A source that is not pinned is fetched as it is now: `tfleet rollback` uses the files that were applied."
        ),
        _ => return Vec::new(),
    };
    vec![caveat]
}

pub(crate) fn of_set(name: &str) -> String {
    format!(
        "Revert the commit in the repository of the set {name} too, or its next merge sends the change again."
    )
}

pub(crate) fn of_stopped_selector(name: &str) -> String {
    format!(
        "The earlier selector of {name} was stopped, so no new account gets it until you send it again."
    )
}

fn lost_credentials(user: &str, before: Option<&Value>, after: Option<&Value>) -> Vec<String> {
    let [before, after] = [before, after].map(credentials);
    let lost = BTreeSet::from_iter(before.difference(&after).map(|(what, _)| what));
    let caveat = |what| {
        format!("If {user}'s {what} has been deleted, it cannot come back: a new one is made.")
    };
    lost.into_iter().map(caveat).collect()
}

/// Each password and access key, with its account.
fn credentials(user: Option<&Value>) -> BTreeSet<(String, String)> {
    let mut all = BTreeSet::new();
    for access in user.and_then(|it| it["spec"]["access"].as_array()).into_iter().flatten() {
        let keys = access["access_keys"].as_array().into_iter().flatten();
        let keys = keys.filter_map(|it| it.as_str().or(it["name"].as_str()));
        let password = (access["console"] == true).then(|| "password".to_owned());
        let own = keys.map(|label| format!("access key {label}")).chain(password);
        all.extend(own.map(|what| (what, access["account"].to_string())));
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_keys_and_passwords_that_a_change_removed_are_named() {
        let id = ResourceId { kind: Kind::IamUser, account: None, name: "ann".into() };
        let user = |keys: Value| json!({"spec": {"access": [{"account": "prod", "console": true, "access_keys": keys}]}});
        let (both, one) = (user(json!(["a", {"name": "b"}])), user(json!(["a"])));
        assert_eq!(
            of(&id, Some(&both), Some(&one), false),
            ["If ann's access key b has been deleted, it cannot come back: a new one is made."]
        );
        assert_eq!(of(&id, Some(&one), None, false).len(), 2);
        assert_eq!(of(&id, Some(&one), None, true).len(), 0);
    }
}
