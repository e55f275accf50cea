//! An account's IAM as resources that adopt it, for `tfleet export --iam`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use tfleet_render::EntityKind;
use tfleet_schemas::{Account, AccountName, Accounts, Kind, ManagedPolicy};

use super::attached::AttachedKind::{AccessKey, Password};
use super::client::{Iam, ask_all};
use super::details::Details;
use super::inventory::Inventory;
use super::reserved::{Reserved, kind_of};
use crate::aws::{AccountClient, Aws};
use crate::error::Failure;
use crate::families::exported::{Export, Exported, Managed};
use crate::settings::Settings;

/// The paths of the roles that AWS's services and Identity Center manage.
const AWS_PATHS: [&str; 2] = ["/aws-service-role/", "/aws-reserved/"];

const MANAGED: &str = "tfleet manages it already";

/// One account that is being exported.
struct Source<'a> {
    name: &'a AccountName,
    account: &'a Account,
    inventory: Inventory,
    reserved: Reserved,
    /// By kind, and name in lower case.
    managed: BTreeSet<(Kind, String)>,
}

impl Aws {
    /// Users of one name in several of the `chosen` accounts become one resource.
    pub async fn export_iam(
        &self,
        accounts: &Accounts,
        chosen: &[&AccountName],
        managed: &Managed,
        settings: &Settings,
    ) -> Result<Export, Failure> {
        let (mut export, mut users, mut tagged) = (Export::default(), BTreeMap::new(), Vec::new());
        for (name, account) in accounts.iter().filter(|(name, _)| chosen.contains(name)) {
            let client = AccountClient::new(self, account, settings, None);
            let iam = Iam::of(&client).await?;
            let reserved = Reserved::look_up(&client, accounts).await?;
            // A user is one resource in all accounts.
            let managed = managed
                .resources()
                .filter(|(stack, it)| stack.account == *name || it.kind() == Kind::IamUser);
            let managed = managed.map(|(_, it)| (it.kind(), it.name().to_owned())).collect();
            let source = Source {
                name,
                account,
                inventory: Inventory::read(&iam).await?,
                reserved,
                managed,
            };
            source.policies(&mut export);
            let mut own = Vec::new();
            for details in source.inventory.entities.values() {
                match source.why_left_out(details) {
                    _ if AWS_PATHS.iter().any(|it| details.path.starts_with(it)) => {}
                    Some(why) => {
                        export.left_out.push(format!("the {} in {name}: {why}", details.entity))
                    }
                    None if details.entity.kind == EntityKind::User => own.push(details),
                    None => export.resources.push(source.group_or_role(details)),
                }
            }
            // The credential report may be hours old.
            let secrets = ask_all(Vec::from_iter(own.iter().map(|it| secrets(&iam, it)))).await?;
            for (details, secrets) in own.into_iter().zip(secrets) {
                source.add_user(details, secrets, &mut users);
                let differing = account
                    .default_tags
                    .iter()
                    .filter(|(key, it)| details.tags.get(*key).is_some_and(|own| own != *it));
                tagged.extend(differing.map(|(key, _)| (details.entity.key(), name, key)));
            }
        }
        // A default takes the place of a tag that the resource cannot declare.
        for (user, account, key) in tagged {
            if let Some(user) =
                users.get_mut(&user).filter(|it| it.document["spec"]["tags"][key].is_null())
            {
                user.comments.push(format!("the rules of {account} will change its tag {key}"));
            }
        }
        export.resources.extend(users.into_values());
        Ok(export)
    }
}

/// A resource cannot name a password or a key that tfleet did not make.
async fn secrets(iam: &Iam, Details { entity, .. }: &Details) -> Result<Vec<String>, Failure> {
    let mut all = Vec::new();
    for kind in [Password, AccessKey] {
        all.extend(iam.list(entity, kind).await?.iter().map(|id| kind.of(entity, id).to_string()));
    }
    Ok(all)
}

impl Source<'_> {
    fn why_left_out(&self, Details { entity, .. }: &Details) -> Option<&'static str> {
        if self.reserved.has_entity(entity) {
            Some("tfleet's own access rests on it")
        } else if self.managed.contains(&(kind_of(entity), entity.name.to_ascii_lowercase())) {
            Some(MANAGED)
        } else {
            (entity.kind == EntityKind::User && self.account.sso).then_some("the account has `sso`")
        }
    }

    fn policies(&self, export: &mut Export) {
        for policy in self.inventory.policies.values() {
            let is_managed =
                self.managed.contains(&(Kind::IamPolicy, policy.name.to_ascii_lowercase()));
            if is_managed || self.reserved.has(Kind::IamPolicy, &policy.name) {
                let why = if is_managed {
                    MANAGED
                } else {
                    "tfleet's own access or the account's rules rest on it"
                };
                export.left_out.push(format!("the policy {} in {}: {why}", policy.name, self.name));
                continue;
            }
            let spec = json!({"adopt": true, "document": policy.document});
            let document = json!({"kind": Kind::IamPolicy, "name": policy.name, "account": self.name, "spec": spec});
            export.resources.push(Exported { document, comments: Vec::new() });
        }
    }

    fn group_or_role(&self, details: &Details) -> Exported {
        let (Details { entity, role, tags, .. }, mut comments) = (details, Vec::new());
        let mut spec = self.grants(details, &mut comments);
        spec["adopt"] = true.into();
        if entity.kind == EntityKind::Role {
            (spec["trust"], spec["tags"]) = (role.trust.clone(), json!(tags));
            spec["description"] = Some(&*role.description).filter(|it| !it.is_empty()).into();
            spec["max_session"] = role.max_session.filter(|it| *it != 3600).into();
        }
        let kind = format!("iam_{}", entity.kind.noun());
        Exported {
            document: json!({"kind": kind, "name": entity.name, "account": self.name, "spec": spec}),
            comments,
        }
    }

    /// A user has the same tags in every account. Those that differ stay undeclared, and so stay.
    fn add_user(
        &self,
        details: &Details,
        secrets: Vec<String>,
        users: &mut BTreeMap<String, Exported>,
    ) {
        let Exported { document, comments } =
            users.entry(details.entity.key()).or_insert_with(|| {
                let spec = json!({"adopt": true, "tags": details.tags, "access": []});
                let document =
                    json!({"kind": Kind::IamUser, "name": details.entity.name, "spec": spec});
                Exported { document, comments: Vec::new() }
            });
        let own = Map::from_iter(details.tags.iter().map(|(key, it)| (key.clone(), json!(it))));
        if let Some(tags) = document["spec"]["tags"].as_object_mut().filter(|it| **it != own) {
            tags.retain(|key, value| own.get(key) == Some(value));
            comments.push(format!("left alone: the tags that differ in {}", self.name));
        }
        comments.extend(secrets.iter().map(|it| format!("left alone: {it} in {}", self.name)));
        let mut access = self.grants(details, comments);
        (access["account"], access["groups"]) =
            (json!(self.name), json!(details.grants.memberships));
        document["spec"]["access"]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.push(access.take()));
    }

    fn grants(&self, details: &Details, comments: &mut Vec<String>) -> Value {
        let Details { grants, boundary, .. } = details;
        let inline = grants.inline.iter().map(|(name, it)| json!({"name": name, "document": it}));
        let managed = grants.managed.iter().map(|arn| self.reference(arn));
        let mut fields = json!({"managed_policies": Vec::from_iter(managed), "policies": Vec::from_iter(inline)});
        if let Some(arn) = boundary.as_ref().filter(|_| self.account.permissions_boundary.is_none())
        {
            fields["permissions_boundary"] = self.reference(arn);
        }
        comments.extend(
            grants
                .instance_profiles
                .iter()
                .map(|it| format!("left alone: the instance profile {it}")),
        );
        comments.extend(
            self.lacking(details).map(|it| format!("the rules of {} will give it {it}", self.name)),
        );
        fields
    }

    /// What the account's rules ask for, and it does not have yet.
    fn lacking(
        &self,
        Details { entity, tags, boundary, grants, .. }: &Details,
    ) -> impl Iterator<Item = String> {
        let Account { permissions_boundary, mandatory_policies, default_tags, .. } = self.account;
        let has = |policy: &ManagedPolicy, arns: &[String]| {
            arns.iter()
                .any(|arn| arn.parse().is_ok_and(|it: ManagedPolicy| it.key() == policy.key()))
        };
        let boundary = permissions_boundary.iter().filter(|it| !has(it, boundary.as_slice()));
        let policies = mandatory_policies
            .iter()
            .filter(|it| entity.kind == EntityKind::User && !has(it, &grants.managed));
        let all = (boundary.map(|it| format!("the boundary {it}")))
            .chain(policies.map(|it| format!("the policy {it}")))
            .chain(
                default_tags
                    .keys()
                    .filter(|it| !tags.contains_key(*it))
                    .map(|it| format!("the tag {it}")),
            );
        Vec::from_iter(all.filter(|_| entity.kind != EntityKind::Group)).into_iter()
    }

    fn reference(&self, arn: &str) -> Value {
        let own = self.inventory.policies.values().find(|it| it.arn == arn);
        match own.filter(|it| !self.reserved.has(Kind::IamPolicy, &it.name)) {
            Some(policy) => json!({"iam_policy": policy.name}),
            None => arn.into(),
        }
    }
}
