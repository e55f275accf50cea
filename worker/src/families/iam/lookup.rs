//! Looks up what rendering needs of IAM: how it spells names, the tags that others have set, and
//! the rules for passwords. A run that changes none of these makes no call.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_render::{Entity, policy_address, policy_key};
use tfleet_schemas::{IamLookups, KeptSettings, ManagedPolicy, Resource, ResourceKey, TagKeys};
use tfleet_terraform::State;

use super::attached::AttachedKind::Password;
use super::client::{Iam, ask_all, if_allowed};
use super::declared::Declared;
use super::details::Details;
use super::inventory::{FEW, LazyInventory};
use crate::context::RunContext;
use crate::error::Failure;

pub(super) struct LookUp<'a> {
    pub(super) cx: &'a RunContext<'a>,
    pub(super) state: &'a State,
    pub(super) inventory: &'a LazyInventory,
    /// The last run's answers.
    pub(super) earlier: &'a IamLookups,
}

type Entities<'a> = [(&'a ResourceKey, Declared<'a>)];

impl LookUp<'_> {
    pub(super) async fn all(
        &self,
        resources: &[(&ResourceKey, &Resource)],
    ) -> Result<IamLookups, Failure> {
        let current = resources.iter().filter_map(|(key, it)| Some((*key, it.at(self.cx.now)?)));
        let current = Vec::from_iter(current);
        let entities =
            Vec::from_iter(current.iter().filter_map(|(key, it)| Some((*key, Declared::of(it)?))));

        let mut found = IamLookups::default();
        self.entities(&entities, &mut found).await?;
        self.groups(&entities, &mut found).await?;
        self.policies(resources, &entities, &mut found).await?;
        self.passwords(&entities, &mut found).await?;
        Ok(found)
    }

    /// The spelling of each, and the tags, path and boundary of those that were adopted.
    async fn entities(
        &self,
        entities: &Entities<'_>,
        found: &mut IamLookups,
    ) -> Result<(), Failure> {
        let (request, sent) = (self.cx.request, self.cx.request.sent());
        let has_tags = |key, it: &Declared| {
            it.tags.is_some() && (it.adopt || self.earlier.tags.contains_key(key))
        };
        let is_checked = |key| request.operation.check().is_some_and(|it| it.includes(Some(key)));
        let asked =
            entities.iter().filter(|(key, it)| match self.state.contains(&it.entity.address()) {
                true => {
                    has_tags(*key, it)
                        && (sent.contains(key) || is_checked(*key) || self.may_be_updated(key, it))
                }
                false => it.adopt,
            });
        let live = self.describe(asked.map(|(_, it)| it.entity.clone()).collect()).await?;

        for (key, declared) in entities {
            let (entity, live) = (&declared.entity, live.get(&declared.entity.key()));
            let name =
                self.state.id_of(&entity.address()).or(live.map(|it| it.entity.name.as_str()));
            let spelling =
                name.filter(|it| *it != entity.name && it.eq_ignore_ascii_case(&entity.name));
            found.spellings.extend(spelling.map(|it| (entity.key(), it.to_owned())));
            if has_tags(*key, declared) {
                found.tags.insert((*key).clone(), self.tag_keys(key, declared, live));
            }
            let kept = live.map(|it| KeptSettings {
                path: Some(it.path.clone()).filter(|it| it != "/"),
                boundary: it.boundary.clone(),
            });
            let kept = kept.or_else(|| self.earlier.kept.get(*key).cloned());
            found.kept.extend(
                kept.filter(|it| *it != KeptSettings::default()).map(|it| ((*key).clone(), it)),
            );
        }
        Ok(())
    }

    /// Whether terraform is about to plan it, and so would remove a tag that was not seen before.
    fn may_be_updated(&self, key: &ResourceKey, declared: &Declared) -> bool {
        let (address, tags) = (declared.entity.address(), self.declared_tags(declared));
        let stored: BTreeMap<String, String> =
            self.state.attribute(&address, "tags").unwrap_or_default();
        let boundary: Option<ManagedPolicy> =
            self.state.attribute(&address, "permissions_boundary");
        self.earlier.tags.get(key).is_none_or(|it| !it.own.iter().eq(tags.keys().copied()))
            || tags.iter().any(|(key, value)| stored.get(*key) != Some(value))
            || declared
                .boundary(self.cx.account())
                .is_some_and(|it| Some(it.key()) != boundary.map(|it| it.key()))
    }

    fn tag_keys(&self, key: &ResourceKey, declared: &Declared, live: Option<&Details>) -> TagKeys {
        let TagKeys { mut own, mut other } =
            self.earlier.tags.get(key).cloned().unwrap_or_else(|| {
                let stored = self
                    .state
                    .attribute::<BTreeMap<String, String>>(&declared.entity.address(), "tags");
                TagKeys {
                    own: stored.unwrap_or_default().into_keys().collect(),
                    other: BTreeSet::new(),
                }
            });
        if let Some(live) = live {
            own.retain(|key| live.tags.contains_key(key));
            other = live.tags.keys().cloned().collect();
        }
        own.extend(self.declared_tags(declared).into_keys().cloned());
        other.retain(|key| own.iter().all(|it| it.to_lowercase() != key.to_lowercase()));
        TagKeys { own, other }
    }

    fn declared_tags<'d>(&'d self, declared: &'d Declared) -> BTreeMap<&'d String, &'d String> {
        self.cx.account().default_tags.iter().chain(declared.tags.into_iter().flatten()).collect()
    }

    /// The groups that users name and nothing declares.
    async fn groups(&self, entities: &Entities<'_>, found: &mut IamLookups) -> Result<(), Failure> {
        let declared = BTreeSet::from_iter(entities.iter().map(|(_, it)| it.entity.key()));
        let (sent, mut asked) = (self.cx.request.sent(), BTreeMap::new());
        for (owner, group) in
            entities.iter().flat_map(|(key, it)| it.groups().map(move |it| (key, it)))
        {
            let key = group.key();
            if !declared.contains(&key) && (!self.recall(&key, found) || sent.contains(owner)) {
                asked.insert(key, group);
            }
        }
        let live = self.describe(asked.into_values().collect()).await?;
        found.spellings.extend(live.into_iter().map(|(key, it)| (key, it.entity.name)));
        Ok(())
    }

    async fn policies(
        &self,
        resources: &[(&ResourceKey, &Resource)],
        entities: &Entities<'_>,
        found: &mut IamLookups,
    ) -> Result<(), Failure> {
        let (account, sent) = (self.cx.account(), self.cx.request.sent());
        let (mut declared, mut asked) = (BTreeSet::new(), BTreeMap::new());
        for (_, resource) in resources {
            let Resource::IamPolicy(own) = resource else { continue };
            let policy = account.own_policy(&own.name);
            declared.insert(policy_key(&policy));
            match self.state.id_of(&policy_address(policy.name())) {
                Some(arn) => _ = found.spellings.insert(policy_key(&policy), arn.to_owned()),
                None => asked.extend(own.spec.adopt.then(|| (policy_key(&policy), policy))),
            }
        }
        for (owner, entity) in entities {
            for policy in entity.policies(account) {
                // An account's own policy may have been made anew. AWS's keep their names.
                let (key, may_differ) =
                    (policy_key(&policy), policy.owner().is_some() && sent.contains(owner));
                if !declared.contains(&key) && (!self.recall(&key, found) || may_differ) {
                    asked.insert(key, policy);
                }
            }
        }
        let questions = asked.values().map(|policy| async move {
            if_allowed(Iam::of(self.cx.aws).await?.policy_arn(policy, &account.region).await)
        });
        let answers = ask_all(Vec::from_iter(questions)).await?;
        for (key, answer) in asked.into_keys().zip(answers) {
            match answer {
                Some(Some(arn)) => _ = found.spellings.insert(key, arn),
                Some(None) => _ = found.spellings.remove(&key),
                None => {}
            }
        }
        Ok(())
    }

    async fn passwords(
        &self,
        entities: &Entities<'_>,
        found: &mut IamLookups,
    ) -> Result<(), Failure> {
        let mut rules = None;
        for (key, user) in entities.iter().filter(|(_, it)| it.access.is_some_and(|it| it.console))
        {
            let mut exists = self.state.contains(&user.entity.password_address());
            if !exists && user.adopt {
                let listed = Iam::of(self.cx.aws).await?.list(&user.entity, Password).await;
                exists = if_allowed(listed)?.is_some_and(|it| !it.is_empty());
            }
            if !exists && rules.is_none() {
                let answer = Iam::of(self.cx.aws).await?.password_rules().await;
                rules = Some(if_allowed(answer)?.unwrap_or_default());
            }
            let own = if exists { self.earlier.passwords.get(*key).copied() } else { rules };
            found.passwords.extend(own.map(|it| ((*key).clone(), it)));
        }
        Ok(())
    }

    /// Keeps the last run's spelling, and says whether it had one.
    fn recall(&self, key: &str, found: &mut IamLookups) -> bool {
        let known = self.earlier.spellings.get(key);
        found.spellings.extend(known.map(|it| (key.to_owned(), it.clone())));
        known.is_some()
    }

    /// Those that exist, by their keys.
    async fn describe(&self, entities: Vec<Entity>) -> Result<BTreeMap<String, Details>, Failure> {
        let live = match self.inventory.get(self.cx.aws, entities.len() > FEW).await? {
            Some(inventory) => Vec::from_iter(entities.iter().map(|it| inventory.get(it).cloned())),
            None => {
                let questions = entities.iter().map(|entity| async move {
                    Ok(if_allowed(Iam::of(self.cx.aws).await?.entity(entity).await)?.flatten())
                });
                ask_all(Vec::from_iter(questions)).await?
            }
        };
        Ok(live.into_iter().flatten().map(|it| (it.entity.key(), it)).collect())
    }
}
