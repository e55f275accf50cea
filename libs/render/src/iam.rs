//! IAM users, groups, roles and policies.
//!
//! Each grant is an object of its own, so that taking one away is a deletion, which the guard sees.

use std::collections::BTreeMap;

use tfleet_schemas::{
    Access, Account, Group, GroupName, IamLookups, IamPolicy, IamRole, ManagedPolicy, Permissions,
    PgpKey, PolicyRef, Resource, User,
};

use crate::configuration::Section;
use crate::entity::{Entity, EntityKind, policy_address};
use crate::expression::Expression;
use crate::{Identity, Object};

/// The provider's own.
const PASSWORD_LENGTH: u64 = 20;
const CHANGE_PASSWORD: &str = "IAMUserChangePassword";

type Arguments = Vec<(&'static str, Expression)>;

/// What rendering one resource needs to know about the rest of the stack.
pub(crate) struct Stack<'a> {
    account: &'a Account,
    lookups: &'a IamLookups,
    /// The declared groups' names and the declared policies' ARNs, under the keys of their spellings.
    declared: BTreeMap<String, String>,
}

/// What users and roles have, and groups do not.
struct Settings<'a> {
    tags: &'a BTreeMap<String, String>,
    boundary: Option<&'a PolicyRef>,
    /// The arguments that keep whatever value IAM has.
    ignored: Vec<&'static str>,
}

/// Where [`IamLookups::spellings`] has a policy's ARN.
pub fn policy_key(policy: &ManagedPolicy) -> String {
    format!("policy/{}", policy.key())
}

impl<'a> Stack<'a> {
    pub(crate) fn new(
        account: &'a Account,
        lookups: &'a IamLookups,
        resources: &[Resource],
    ) -> Self {
        let declared = resources.iter().filter_map(|resource| match resource {
            Resource::IamGroup(_) => Entity::of(resource).map(|it| (it.key(), it.name)),
            Resource::IamPolicy(it) => {
                let policy = account.own_policy(&it.name);
                Some((policy_key(&policy), policy.to_string()))
            }
            _ => None,
        });
        Self { account, lookups, declared: declared.collect() }
    }

    /// A path is part of the ARN, which other policies may name, so an adopted one always stays.
    pub(crate) fn group(&self, Group { name, spec, .. }: &Group, out: &mut Section) {
        let group = self.spelt(EntityKind::Group.named(name));
        out.adopt = spec.adopt;
        let arguments = [("name", Expression::text(&group.name))].into_iter().chain(self.path(out));
        out.object(group.address(), Identity::Entity(group.clone()), arguments).ignoring(&["path"]);
        self.permissions(&group, &spec.permissions, out);
    }

    pub(crate) fn user(&self, User { name, spec, .. }: &User, out: &mut Section) {
        let user = self.spelt(EntityKind::User.named(name));
        out.adopt = spec.adopt;
        for access in &spec.access {
            let boundary = access.permissions_boundary.as_ref();
            let settings = Settings { tags: &spec.tags, boundary, ignored: vec!["path"] };
            // An import leaves it null, and the plan would then show an update.
            self.declare(&user, Vec::new(), settings, out).also_ignoring(["force_destroy".into()]);
            access.groups.iter().for_each(|group| self.membership(&user, &group.name, out));
            self.permissions(&user, &access.permissions, out);
            for policy in &self.account.mandatory_policies {
                self.attach(&user, &PolicyRef::Managed(policy.clone()), out);
            }
            spec.pgp_key.iter().for_each(|key| self.secrets(&user, access, key, out));
        }
    }

    pub(crate) fn role(&self, IamRole { name, spec, .. }: &IamRole, out: &mut Section) {
        let role = self.spelt(EntityKind::Role.named(name));
        out.adopt = spec.adopt;
        let mut arguments = vec![("assume_role_policy", Expression::Text(spec.trust.to_json()))];
        let mut ignored = vec!["path"];
        for (name, value) in [
            ("description", spec.description.as_ref().map(Expression::text)),
            ("max_session_duration", spec.max_session.map(Expression::Number)),
        ] {
            match value {
                Some(value) => arguments.push((name, value)),
                None => ignored.extend(self.is_adopted(out).then_some(name)),
            }
        }
        let boundary = spec.permissions_boundary.as_ref();
        self.declare(&role, arguments, Settings { tags: &spec.tags, boundary, ignored }, out);
        self.permissions(&role, &spec.permissions, out);
    }

    /// IAM cannot change a policy's description, and lists its tags only one policy at a time.
    pub(crate) fn policy(&self, IamPolicy { name, spec, .. }: &IamPolicy, out: &mut Section) {
        let arn = self.arn(&self.account.own_policy(name));
        out.adopt = spec.adopt;
        let (path, own_name) =
            arn[arn.find('/').unwrap_or_default()..].rsplit_once('/').unwrap_or_default();
        let mut arguments = vec![
            ("name", Expression::text(own_name)),
            ("policy", Expression::Text(spec.document.to_json())),
            ("tags", Expression::tags(&self.account.default_tags)),
        ];
        arguments
            .extend((!path.is_empty()).then(|| ("path", Expression::Text(format!("{path}/")))));
        out.object(policy_address(name.as_str()), Identity::Policy { arn }, arguments).ignoring(&[
            "description",
            "path",
            "tags",
            "tags_all",
        ]);
    }

    fn declare<'o>(
        &self,
        entity: &Entity,
        mut arguments: Arguments,
        Settings { tags, boundary, mut ignored }: Settings,
        out: &'o mut Section,
    ) -> &'o mut Object {
        arguments.push(("name", Expression::text(&entity.name)));
        arguments.extend(self.path(out));
        if !(self.account.default_tags.is_empty() && tags.is_empty()) {
            arguments
                .push(("tags", Expression::tags(self.account.default_tags.iter().chain(tags))));
        }
        let required = self.account.permissions_boundary.clone().map(PolicyRef::Managed);
        let boundary = required.as_ref().or(boundary);
        match boundary.map(|it| self.arn(&it.in_account(self.account))) {
            Some(arn) => arguments.push(("permissions_boundary", Expression::Text(arn))),
            // Taking it over must not widen what it may do.
            None if self.is_adopted(out) => {
                let kept = self.lookups.kept.get(&out.owner).and_then(|it| it.boundary.as_ref());
                arguments.extend(kept.map(|it| ("permissions_boundary", Expression::text(it))));
                ignored.push("permissions_boundary");
            }
            None => {}
        }
        let other_tags = self.lookups.tags.get(&out.owner).into_iter().flat_map(|it| &it.other);
        let object = out.object(entity.address(), Identity::Entity(entity.clone()), arguments);
        boundary.into_iter().for_each(|policy| self.follow(policy, object));
        object.ignoring(&ignored).ignoring_tags(other_tags)
    }

    fn membership(&self, user: &Entity, group: &GroupName, out: &mut Section) {
        let group = self.spelt(EntityKind::Group.named(group));
        out.object(
            user.membership_address(&group.name),
            Identity::Membership { user: user.name.clone(), group: group.name.clone() },
            [reference(user), ("groups", Expression::texts([&group.name]))],
        )
        .part_of(&user.address())
        .after(self.declared.contains_key(&group.key()).then(|| group.address()));
    }

    fn permissions(&self, entity: &Entity, permissions: &Permissions, out: &mut Section) {
        permissions.managed_policies.iter().for_each(|it| self.attach(entity, &it.name, out));
        // IAM refuses a policy with no statements, which means the same as no policy.
        for policy in permissions.policies.iter().filter(|policy| !policy.document.is_empty()) {
            let resource_type = format!("aws_iam_{}_policy", entity.kind.noun());
            out.object(
                entity.part_address(&resource_type, policy.name.as_str()),
                Identity::InlinePolicy { of: entity.clone(), name: policy.name.to_string() },
                [
                    reference(entity),
                    ("name", Expression::text(&policy.name)),
                    ("policy", Expression::Text(policy.document.to_json())),
                ],
            )
            .part_of(&entity.address());
        }
    }

    fn attach(&self, entity: &Entity, named: &PolicyRef, out: &mut Section) {
        let policy = named.in_account(self.account);
        let resource_type = format!("aws_iam_{}_policy_attachment", entity.kind.noun());
        let object = out.object(
            entity.part_address(&resource_type, &policy.key()),
            Identity::Attachment { of: entity.clone(), policy_arn: self.arn(&policy) },
            [reference(entity), ("policy_arn", Expression::Text(self.arn(&policy)))],
        );
        self.follow(named, object.part_of(&entity.address()));
    }

    /// The key matters only when a secret is made, so a new one replaces nothing.
    fn secrets(&self, user: &Entity, access: &Access, key: &PgpKey, out: &mut Section) {
        let arguments = || vec![reference(user), ("pgp_key", Expression::text(key.as_str()))];
        if access.console {
            let (mut arguments, rules) = (arguments(), self.lookups.passwords.get(&out.owner));
            arguments.push(("password_reset_required", Expression::Bool(true)));
            let length = rules.map(|it| it.minimum_length).filter(|it| *it > PASSWORD_LENGTH);
            arguments.extend(length.map(|it| ("password_length", Expression::Number(it))));
            out.object(
                user.password_address(),
                Identity::Password { user: user.name.clone() },
                arguments,
            )
            .part_of(&user.address())
            .ignoring(&["password_length", "password_reset_required", "pgp_key"]);
            // The first sign-in demands a new password.
            if rules.is_some_and(|it| !it.allows_change) {
                let policy = CHANGE_PASSWORD.parse().expect("it is a policy's name");
                self.attach(user, &PolicyRef::Managed(policy), out);
            }
        }
        for label in access.access_keys.iter().map(|key| key.name.to_string()) {
            let address = user.part_address("aws_iam_access_key", &label);
            // Whoever has deactivated a key had a reason.
            out.object(
                address,
                Identity::AccessKey { user: user.name.clone(), label },
                arguments(),
            )
            .part_of(&user.address())
            .ignoring(&["pgp_key", "status"]);
        }
    }

    /// Has an object wait for a policy that it names.
    fn follow(&self, named: &PolicyRef, object: &mut Object) {
        let policy = named.in_account(self.account);
        let (key, address) = (policy_key(&policy), policy_address(policy.name()));
        if !self.declared.contains_key(&key) {
            let is_absent = matches!(named, PolicyRef::Own { .. }) && self.spelling(&key).is_none();
            object.awaits = is_absent.then(|| format!("the {named}"));
        } else if !object.after.contains(&address) {
            object.after([address]);
        }
    }

    fn path(&self, out: &Section) -> Option<(&'static str, Expression)> {
        Some(("path", Expression::text(self.lookups.kept.get(&out.owner)?.path.as_ref()?)))
    }

    /// It stays so when `adopt` is taken out of the resource.
    fn is_adopted(&self, out: &Section) -> bool {
        out.adopt || self.lookups.tags.contains_key(&out.owner)
    }

    fn spelt(&self, entity: Entity) -> Entity {
        self.spelling(&entity.key()).map_or(entity.clone(), |name| entity.kind.named(name))
    }

    fn arn(&self, policy: &ManagedPolicy) -> String {
        self.spelling(&policy_key(policy))
            .cloned()
            .unwrap_or_else(|| policy.arn(&self.account.region))
    }

    fn spelling(&self, key: &str) -> Option<&String> {
        self.lookups.spellings.get(key).or(self.declared.get(key))
    }
}

fn reference(entity: &Entity) -> (&'static str, Expression) {
    (entity.kind.noun(), Expression::Attribute(entity.address(), "name"))
}
