use serde_json::{Value, json};
use tfleet_ledger::{Known, KnownResource};
use tfleet_schemas::{Received, Scope, ValidationContext};

use super::*;

fn granted(mut grant: Value) -> Principal {
    grant["to"] = json!(["amqp:portal"]);
    serde_json::from_value::<AccessSettings>(json!({"grants": [grant]}))
        .unwrap()
        .publisher(Some("portal"))
}

/// The authorization error for an event whose resource is already in the stacks `stacks`.
fn authorization_error(who: &Principal, fields: Value, stacks: &[&str]) -> Option<String> {
    let mut event =
        json!({"specversion": "1.0", "id": "1", "source": "s", "type": "tfleet.resource.put"});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let event = Received::read(event.to_string().as_bytes())
        .unwrap()
        .validate(ValidationContext::default())
        .unwrap();
    let requests = event.request.requests();
    let mut before = KnownResource::default();
    before.stacks.extend(stacks.iter().map(|stack| stack.parse().unwrap()));
    let known = Known {
        now: 1,
        resources: [(requests[0].id.key(), before)].into(),
        other_accounts: Default::default(),
    };
    who.authorize_event(&event, &requests, &known).pop().map(|problem| problem.message)
}

fn user(name: &str, account: &str) -> Value {
    json!({"data": {"kind": "iam_user", "name": name, "spec": {"access": [{"account": account}]}}})
}

#[test]
fn a_publisher_is_limited_to_its_accounts_and_names_in_any_letter_case() {
    let who = granted(json!({"role": "publisher", "accounts": ["dev*"], "names": ["svc-*"]}));
    assert_eq!(authorization_error(&who, user("SVC-a", "dev2"), &[]), None);
    assert!(authorization_error(&who, user("root", "dev"), &[]).is_some());
    assert_eq!(
        authorization_error(&who, user("svc-a", "prod"), &[]).unwrap(),
        "portal would need the role publisher for sending iam_user svc-a to prod"
    );
}

#[test]
fn removing_a_user_from_an_account_needs_a_grant_for_that_account() {
    let who = granted(json!({"role": "publisher", "accounts": ["dev"]}));
    assert!(
        authorization_error(&who, user("ann", "dev"), &["prod/iam"]).unwrap().ends_with("to prod")
    );
    let delete =
        json!({"type": "tfleet.resource.delete", "data": {"kind": "iam_user", "name": "ann"}});
    assert_eq!(authorization_error(&who, delete.clone(), &["dev/iam"]), None);
    assert!(authorization_error(&who, delete, &[]).unwrap().ends_with("to every account"));
}

#[test]
fn an_attachment_needs_its_vpc_s_account_too() {
    let spec = json!({"transit_gateway": {"id": "tgw-0123456789abcdef0"}, "vpc": {"account": "prod", "cidr": "10.0.0.0/16"}});
    let event =
        json!({"data": {"kind": "tgw_attachment", "name": "a", "account": "net", "spec": spec}});
    let from = |accounts| {
        authorization_error(
            &granted(json!({"role": "publisher", "accounts": accounts})),
            event.clone(),
            &[],
        )
    };
    assert!(from(json!(["net"])).unwrap().ends_with("to prod"));
    assert_eq!(from(json!(["net", "prod"])), None);
}

#[test]
fn a_record_is_authorized_by_its_domain_and_not_only_its_label() {
    let who = granted(json!({"role": "publisher", "domains": ["*.apps.example.org."]}));
    let record = |name| {
        let spec =
            json!({"zone": "example.org", "name": name, "type": "A", "values": ["192.0.2.1"]});
        json!({"data": {"kind": "route53_record", "name": "a.apps.example.org", "account": "prod", "spec": spec}})
    };
    assert_eq!(authorization_error(&who, record("a.apps"), &[]), None);
    assert!(
        authorization_error(&who, record("www"), &[])
            .unwrap()
            .ends_with("the domain www.example.org")
    );
}

#[test]
fn only_an_admin_bypasses_a_freeze_or_a_rollout() {
    for (attribute, value) in [("immediate", json!(true)), ("overridefreeze", json!("urgent"))] {
        let mut event = user("ann", "dev");
        event[attribute] = value;
        assert!(
            authorization_error(&granted(json!({"role": "publisher"})), event.clone(), &[])
                .is_some()
        );
        assert_eq!(authorization_error(&granted(json!({"role": "admin"})), event, &[]), None);
    }
}

#[test]
fn operating_on_a_scope_needs_a_grant_for_every_possible_resource() {
    let may_stop = |mut grant: Value, scope: &str| {
        grant["role"] = "approver".into();
        granted(grant).require(Right::Operate, &scope.parse::<Scope>().unwrap()).is_ok()
    };
    let dns = json!({"kinds": ["route53_zone", "route53_record"]});
    assert!(may_stop(dns.clone(), "prod/route53/example.org"));
    assert!(!may_stop(dns, "prod"));
    assert!(!may_stop(json!({"kinds": ["iam_user"]}), "prod/iam"));
    assert!(!may_stop(json!({"names": ["svc-*"]}), "prod/iam"));
    assert!(!may_stop(json!({"accounts": ["prod"]}), "*"));
    assert!(!may_stop(json!({"accounts": []}), "prod"));
}

#[test]
fn a_token_is_valid_until_it_expires_and_its_hash_is_not_a_token() {
    let hash = Token::hash("secret");
    let tokens =
        json!({"tokens": {"ci": {"sha256": hash.to_uppercase(), "expires": "2027-03-01"}}});
    let access: AccessSettings = serde_json::from_value(tokens).unwrap();
    let bearer = |token, day: &str| {
        access.bearer(&Token::hash(token), day.parse().unwrap()).map(|who| who.name)
    };
    assert_eq!(bearer("secret", "2027-02-28").as_deref(), Some("ci"));
    assert_eq!(bearer("secret", "2027-03-01"), None);
    assert_eq!(bearer(&hash, "2027-02-28"), None);
}

#[test]
fn a_variable_gives_no_access_that_its_sender_lacks() {
    let sent = |mut grant: Value, kind, mut spec: Value, origin: Value| {
        (grant["role"], spec["variables_from"]) = ("publisher".into(), json!({"it": origin}));
        let data = json!({"kind": kind, "name": "a", "account": "dev", "spec": spec});
        authorization_error(&granted(grant), json!({"data": data}), &[]).unwrap_or_default()
    };
    let record = || json!({"zone": "example.org", "name": "a", "type": "TXT", "values": [{"variable": "it"}]});
    let output = |account| json!({"module": "db", "account": account, "output": "password"});
    let (dev, dns) = (|| json!({"accounts": ["dev"]}), || json!({"kinds": ["route53_record"]}));

    assert_eq!(sent(dev(), "route53_record", record(), output("dev")), "");
    assert!(sent(dev(), "route53_record", record(), output("prod")).ends_with("module db in prod"));
    assert!(sent(dns(), "route53_record", record(), output("dev")).ends_with("module db in dev"));
    let stored = json!({"consul": "db/host", "sensitive": false});
    assert!(sent(dns(), "route53_record", record(), stored).ends_with("Vault or Consul"));
    let domains = json!({"domains": ["a.example.org"]});
    assert!(sent(domains, "route53_record", record(), output("dev")).ends_with("any domain"));

    let attachment = |vpc| json!({"transit_gateway": {"id": "tgw-0123456789abcdef0"}, "vpc": vpc});
    let attach = |vpc| sent(dev(), "tgw_attachment", attachment(vpc), output("dev"));
    assert_eq!(attach(json!({"id": {"variable": "it"}})), "");
    assert!(attach(json!({"id": {"variable": "it"}, "account": "prod"})).ends_with("to prod"));
    assert!(attach(json!({"variable": "it"})).ends_with("every account"));
}

#[test]
fn a_planner_makes_dry_runs_within_its_limits_and_nothing_else() {
    let who = granted(json!({"role": "planner", "accounts": ["dev"]}));
    let dry = |account| json!({"dryrun": true, "data": user("ann", account)["data"]});
    assert_eq!(authorization_error(&who, dry("dev"), &[]), None);
    assert!(authorization_error(&who, dry("prod"), &[]).is_some());
    assert!(authorization_error(&who, user("ann", "dev"), &[]).is_some());
    let rights = [Right::View, Right::Check, Right::Publish, Right::Operate, Right::Administer];
    assert_eq!(rights.map(|it| who.require_any(it).is_ok()), [true, false, false, false, false]);
}

#[test]
fn a_stored_sender_has_its_present_grants() {
    let access = |role: &str| -> AccessSettings {
        let tokens = json!({"a": {"sha256": Token::hash("secret"), "expires": "2027-03-01"}});
        let grants = json!([{"to": ["token:a"], "role": role}]);
        serde_json::from_value(json!({"tokens": tokens, "grants": grants})).unwrap()
    };
    let [before, after] = ["2027-02-28", "2027-03-01"].map(|day| day.parse().unwrap());
    let sender = access("publisher").bearer(&Token::hash("secret"), before).unwrap().sender();
    let sender = serde_json::from_value(json!(sender)).unwrap();
    let may =
        |role, now| access(role).principal_of(&sender, now).require_any(Right::Publish).is_ok();
    assert!(may("publisher", before));
    assert!(!may("viewer", before) && !may("publisher", after));
}
