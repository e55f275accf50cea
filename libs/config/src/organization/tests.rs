use std::collections::BTreeSet;
use std::path::Path;

use tfleet_schemas::ListedAccount;

use super::*;

const BASE: &str = r#"
[organization]
[account_defaults]
region = "eu-west-2"
assume_role = "arn:aws:iam::{id}:role/{name}"
"#;
const FREEZE: &str = r#"
[[freezes]]
name = "year end"
from = 2026-12-20
until = 2027-01-04
labels = {ou = "/Prod"}
"#;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tables {
    accounts: Accounts,
    organization: Option<Organization>,
    freezes: Vec<Freeze>,
    waves: Vec<Labels>,
}

struct Stage {
    settings: AccountSettings,
    list: OrganizationList,
}

fn settings(text: &str) -> AccountSettings {
    let (Tables { accounts, organization, freezes, waves }, metadata) =
        crate::parse(Path::new("tfleet.toml"), text, std::iter::empty()).unwrap();
    let (tables, defaults) = (accounts, metadata.account_defaults);
    AccountSettings {
        tables: tables.into(),
        defaults,
        organization,
        freezes,
        waves,
        ..Default::default()
    }
}

fn id(number: u8) -> AccountId {
    format!("{number:012}").parse().unwrap()
}

fn listed(number: u8, name: &str, labels: &[(&str, &str)]) -> ListedAccount {
    let labels = labels.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
    let labels = Some(Labels(labels.collect()));
    ListedAccount { id: id(number), name: name.to_owned(), set_aside: None, labels }
}

impl Stage {
    fn new(more: &str) -> Self {
        Self { settings: settings(&format!("{BASE}{more}")), list: OrganizationList::default() }
    }

    /// As a dispatcher, where the label `db` brings a module with a secret.
    fn take(&mut self, listing: &[ListedAccount]) -> Accounts {
        let secrets = |labels: &Labels| BTreeSet::from_iter(labels.0.get("db").cloned());
        self.take_as(listing, Lister::Dispatcher(Some(&secrets)))
    }

    fn take_as(&mut self, listing: &[ListedAccount], lister: Lister<'_>) -> Accounts {
        let at = "2027-01-01".parse().unwrap();
        self.settings.take_listing(&mut self.list, (listing, at), lister).unwrap();
        self.settings.resolve(&self.list).unwrap()
    }

    fn names(&mut self, listing: &[ListedAccount]) -> Vec<(String, Option<SetAside>)> {
        self.take(listing).into_iter().map(|(name, it)| (name.to_string(), it.set_aside)).collect()
    }

    fn relabel(&mut self, labels: &[(&str, &str)]) -> Account {
        self.take(&[listed(1, "app", labels)]).pop_first().unwrap().1
    }
}

fn active(name: &str) -> (String, Option<SetAside>) {
    (name.to_owned(), None)
}

fn taken(number: u8) -> (String, Option<SetAside>) {
    (id(number).to_string(), Some(SetAside::NameTaken))
}

fn causes(account: &Account) -> Vec<String> {
    account.held_labels.iter().flat_map(|held| held.causes.clone()).collect()
}

#[test]
fn a_name_is_fixed_when_its_id_is_first_seen() {
    let mut stage = Stage::new("");
    let (name, account) = stage.take(&[listed(1, "Shop (EU) é", &[])]).pop_first().unwrap();
    assert_eq!(name.as_str(), "shop--eu---");
    assert_eq!(account.assume_role.unwrap().as_str(), "arn:aws:iam::000000000001:role/shop--eu---");
    assert_eq!(stage.names(&[listed(1, "Prod", &[])]), [active("shop--eu---")]);
}

#[test]
fn no_account_gets_a_name_that_another_has_or_had() {
    let mut stage = Stage::new("[accounts.hub]\nid = \"000000000009\"");
    let first = [listed(2, "Prod", &[]), listed(1, "prod", &[]), listed(3, "Hub", &[])];
    assert_eq!(stage.names(&first), [taken(1), taken(3), active("hub"), active("prod")]);

    stage.names(&[]);
    stage.settings = settings(BASE);
    (1..=3).for_each(|number| stage.list.retire(&id(number)));
    let later = [listed(4, "prod", &[]), listed(5, "hub", &[]), listed(6, id(4).as_str(), &[])];
    assert_eq!(stage.names(&later), [taken(4), taken(5), taken(6)]);
}

#[test]
fn a_table_gives_an_account_a_name_and_keys_and_its_labels_win() {
    let table = "labels = {tier = \"2\"}\n[accounts.live]\nid = \"000000000001\"\nlabels = {env = \"prod\"}";
    let tags = [("env", "dev"), ("tier", "0"), ("team", "shop")];
    let (name, account) = Stage::new(table).take(&[listed(1, "App", &tags)]).pop_first().unwrap();
    assert_eq!((name.as_str(), account.source), ("live", AccountSource::Both));
    assert_eq!(account.labels.to_string(), "env=prod, team=shop, tier=2");
}

#[test]
fn a_retired_account_is_left_out_until_it_is_active_again() {
    let mut stage = Stage::new("");
    let closed = [ListedAccount { set_aside: Some(SetAside::Closed), ..listed(1, "app", &[]) }];
    assert_eq!(stage.names(&closed), [("app".into(), Some(SetAside::Closed))]);
    stage.list.retire(&id(1));
    assert_eq!(stage.names(&closed), []);
    assert_eq!(stage.names(&[listed(1, "app", &[])]), [active("app")]);
    assert_eq!(stage.names(&[]), [("app".into(), Some(SetAside::Missing))]);
}

#[test]
fn labels_that_lift_a_freeze_wait_for_an_approval_of_those_very_labels() {
    let mut stage = Stage::new(FREEZE);
    assert_eq!(stage.relabel(&[("ou", "/Dev")]).freezes.len(), 0);
    assert_eq!(stage.relabel(&[("ou", "/Prod/Shop")]).freezes.len(), 1);

    let moved = stage.relabel(&[("ou", "/Production")]);
    assert_eq!(
        (moved.freezes.len(), causes(&moved)),
        (1, vec!["lift the freeze \"year end\"".into()])
    );
    let again = stage.relabel(&[("ou", "/Dev")]);
    assert!(!stage.list.approve(&id(1), &moved.held_labels.unwrap().labels_id));
    assert!(stage.list.approve(&id(1), &again.held_labels.unwrap().labels_id));
    assert_eq!(stage.relabel(&[("ou", "/Dev")]).freezes.len(), 0);
}

#[test]
fn leaving_the_listing_and_coming_back_lifts_nothing() {
    let mut stage = Stage::new(FREEZE);
    stage.relabel(&[("ou", "/Prod")]);
    stage.take(&[]);
    stage.list.retire(&id(1));
    assert_eq!(stage.relabel(&[("ou", "/Dev")]).freezes.len(), 1);
}

#[test]
fn a_freeze_that_held_labels_would_bring_applies_at_once() {
    let mut stage = Stage::new(FREEZE);
    stage.relabel(&[("ou", "/Dev")]);
    let account = stage.relabel(&[("ou", "/Prod"), ("db", "module db")]);
    assert_eq!(causes(&account), ["bring the secrets of module db"]);
    assert_eq!((account.labels.to_string(), account.freezes.len()), ("ou=/Dev".into(), 1));
}

#[test]
fn an_earlier_wave_and_a_label_that_a_policy_can_read_need_approval() {
    let mut stage = Stage::new("");
    stage.settings.waves = settings("waves = [{env = \"dev\"}]").waves;
    stage.relabel(&[("env", "dev")]);
    assert!(causes(&stage.relabel(&[("env", "prod")])).is_empty());
    assert_eq!(
        causes(&stage.relabel(&[("env", "dev")])),
        ["move it to an earlier wave of rollouts"]
    );

    stage.settings.has_policy = true;
    let owned = [("env", "prod"), ("owner", "ann")];
    assert_eq!(causes(&stage.relabel(&owned)), ["change \"owner\", which the policy can read"]);
    stage.settings.organization.as_mut().unwrap().protected_labels = Some(vec!["env".into()]);
    assert!(causes(&stage.relabel(&owned)).is_empty());
    assert_eq!(causes(&stage.relabel(&[])), ["change the protected label \"env\""]);
}

#[test]
fn a_command_line_takes_no_new_labels_into_a_fleet_s_list() {
    let mut stage = Stage::new("");
    stage.relabel(&[("env", "prod")]);
    let accounts = stage.take_as(&[listed(1, "app", &[])], Lister::CommandLine);
    assert_eq!(accounts.into_values().next().unwrap().labels.to_string(), "env=prod");
    assert_eq!(stage.relabel(&[]).labels, Labels::default());
}

#[test]
fn new_labels_wait_while_the_fleet_s_selectors_are_not_known() {
    let mut stage = Stage::new("");
    stage.relabel(&[]);
    let accounts = stage.take_as(&[listed(1, "app", &[("env", "dev")])], Lister::Dispatcher(None));
    assert_eq!(accounts.into_values().next().unwrap().labels, Labels::default());
    assert_eq!(stage.relabel(&[("env", "dev")]).labels.to_string(), "env=dev");
}

#[test]
fn a_command_line_stores_a_fleet_s_list_only_if_it_chooses_the_same_accounts() {
    let mut stage = Stage::new("");
    stage.relabel(&[]);
    assert!(stage.settings.may_store(&stage.list, Lister::CommandLine));
    for text in [
        BASE.replace("ion]", "ion]\nunits = [\"/Prod\"]"),
        BASE.replace("ion]", "ion]\nassume_role = \"arn:aws:iam::000000000009:role/other\""),
        format!("{BASE}[accounts.hub]\nid = \"000000000009\""),
    ] {
        let other = settings(&text);
        assert!(!other.may_store(&stage.list, Lister::CommandLine), "{text}");
        assert!(other.may_store(&stage.list, Lister::Dispatcher(None)));
        assert!(other.may_store(&OrganizationList::default(), Lister::CommandLine));
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (text, expected) in [
        ("[organization]".to_owned(), "[organization] needs a region"),
        (BASE.replace("ion]", "ion]\nunits = [\"Prod\"]"), "is not a path"),
        (BASE.replace("ion]", "ion]\nunits = []"), "organization.units is empty"),
        (BASE.replace("ion]", "ion]\nrefresh = \"0s\""), "must be at least"),
    ] {
        let error = settings(&text).check().unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(settings(&format!("{BASE}{FREEZE}")).check(), Ok(()));
}
