//! IAM users and groups.
//!
//! Each grant is an object of its own, so that taking one away is a deletion, which the guard sees.

use std::collections::BTreeMap;

use tfleet_schemas::{
    Access, Account, Address, Group, GroupName, ManagedPolicy, Permissions, PgpKey, Resource, User,
};

use crate::Identity;
use crate::configuration::Section;
use crate::expression::Expression;
use crate::local_name::LocalName;

/// What rendering one user or group needs to know about the rest of the stack.
pub(crate) struct Stack<'a> {
    account: &'a Account,
    /// The declared groups, by their names in lower case.
    groups: BTreeMap<String, &'a GroupName>,
}

impl<'a> Stack<'a> {
    pub(crate) fn new(account: &'a Account, resources: &'a [Resource]) -> Self {
        let groups = resources.iter().filter_map(|resource| match resource {
            Resource::IamGroup(group) => Some((group.name.as_str().to_lowercase(), &group.name)),
            _ => None,
        });
        Self { account, groups: groups.collect() }
    }

    pub(crate) fn group(&self, group: &Group, out: &mut Section) {
        let entity = Entity::Group(group.name.as_str());
        out.adopt = group.spec.adopt;
        let identity = Identity::Group { name: group.name.to_string() };
        // The path is part of the ARN, which other policies may name.
        out.object(entity.address(), identity, [("name", Expression::text(&group.name))])
            .ignoring(&["path"]);
        self.permissions(entity, &group.spec.permissions, out);
    }

    pub(crate) fn user(&self, user: &User, out: &mut Section) {
        let entity = Entity::User(user.name.as_str());
        out.adopt = user.spec.adopt;
        for access in &user.spec.access {
            self.declare(user, access, out);
            access.groups.iter().for_each(|group| self.membership(entity, &group.name, out));
            self.permissions(entity, &access.permissions, out);
            self.account
                .mandatory_policies
                .iter()
                .for_each(|policy| self.attach(entity, policy, out));
            user.spec.pgp_key.iter().for_each(|key| secrets(entity, access, key, out));
        }
    }

    fn declare(&self, user: &User, access: &Access, out: &mut Section) {
        let mut arguments = vec![("name", Expression::text(&user.name))];
        if !(self.account.default_tags.is_empty() && user.spec.tags.is_empty()) {
            arguments.push((
                "tags",
                Expression::tags(self.account.default_tags.iter().chain(&user.spec.tags)),
            ));
        }
        let boundary =
            self.account.permissions_boundary.as_ref().or(access.permissions_boundary.as_ref());
        arguments
            .extend(boundary.map(|it| {
                ("permissions_boundary", Expression::Text(it.arn(&self.account.region)))
            }));
        // Taking a user over must not widen what it may do.
        let ignored: &[_] = if user.spec.adopt && boundary.is_none() {
            &["path", "permissions_boundary"]
        } else {
            &["path"]
        };
        let identity = Identity::User { name: user.name.to_string() };
        out.object(Entity::User(user.name.as_str()).address(), identity, arguments)
            .ignoring(ignored);
    }

    fn membership(&self, user: Entity, group: &GroupName, out: &mut Section) {
        // The provider compares names exactly, so a declared group's own spelling wins.
        let declared = self.groups.get(&group.as_str().to_lowercase()).copied();
        let group = declared.unwrap_or(group);
        out.object(
            user.local_name().join("IN", group.as_str()).address("aws_iam_user_group_membership"),
            Identity::Membership { user: user.name().to_owned(), group: group.to_string() },
            [("user", user.reference()), ("groups", Expression::texts([group]))],
        )
        .part_of(&user.address())
        .after(declared.map(|group| Entity::Group(group.as_str()).address()));
    }

    fn permissions(&self, entity: Entity, permissions: &Permissions, out: &mut Section) {
        permissions
            .managed_policies
            .iter()
            .for_each(|policy| self.attach(entity, &policy.name, out));
        // IAM refuses a policy with no statements, which means the same as no policy.
        for policy in permissions.policies.iter().filter(|policy| !policy.document.is_empty()) {
            out.object(
                entity.possession("policy", policy.name.as_str()),
                entity.policy(policy.name.to_string()),
                [
                    (entity.noun(), entity.reference()),
                    ("name", Expression::text(&policy.name)),
                    ("policy", Expression::Text(policy.document.to_json())),
                ],
            )
            .part_of(&entity.address());
        }
    }

    fn attach(&self, entity: Entity, policy: &ManagedPolicy, out: &mut Section) {
        let arn = policy.arn(&self.account.region);
        out.object(
            entity.possession("policy_attachment", &policy.key()),
            entity.attachment(arn.clone()),
            [(entity.noun(), entity.reference()), ("policy_arn", Expression::Text(arn))],
        )
        .part_of(&entity.address());
    }
}

/// The key matters only when a secret is made, so a new one replaces nothing.
fn secrets(user: Entity, access: &Access, key: &PgpKey, out: &mut Section) {
    let name = || user.name().to_owned();
    let arguments = || [("user", user.reference()), ("pgp_key", Expression::text(key.as_str()))];
    if access.console {
        let arguments =
            arguments().into_iter().chain([("password_reset_required", Expression::Bool(true))]);
        out.object(
            user.local_name().address("aws_iam_user_login_profile"),
            Identity::Password { user: name() },
            arguments,
        )
        .part_of(&user.address())
        .ignoring(&["password_length", "password_reset_required", "pgp_key"]);
    }
    for label in access.access_keys.iter().map(|key| key.name.to_string()) {
        let address = user.local_name().join("HAS", &label).address("aws_iam_access_key");
        // Whoever has deactivated a key had a reason.
        out.object(address, Identity::AccessKey { user: name(), label }, arguments())
            .part_of(&user.address())
            .ignoring(&["pgp_key", "status"]);
    }
}

/// A user or a group, by name. The provider's resources for the two differ only in that noun.
#[derive(Clone, Copy)]
enum Entity<'a> {
    User(&'a str),
    Group(&'a str),
}

impl<'a> Entity<'a> {
    fn noun(self) -> &'static str {
        match self {
            Self::User(_) => "user",
            Self::Group(_) => "group",
        }
    }

    fn name(self) -> &'a str {
        let (Self::User(name) | Self::Group(name)) = self;
        name
    }

    fn local_name(self) -> LocalName {
        LocalName::of(self.name())
    }

    fn address(self) -> Address {
        self.local_name().address(&format!("aws_iam_{}", self.noun()))
    }

    fn possession(self, suffix: &str, name: &str) -> Address {
        self.local_name().join("HAS", name).address(&format!("aws_iam_{}_{suffix}", self.noun()))
    }

    fn reference(self) -> Expression {
        Expression::Attribute(self.address(), "name")
    }

    fn attachment(self, policy_arn: String) -> Identity {
        match self {
            Self::User(user) => Identity::UserAttachment { user: user.to_owned(), policy_arn },
            Self::Group(group) => Identity::GroupAttachment { group: group.to_owned(), policy_arn },
        }
    }

    fn policy(self, name: String) -> Identity {
        match self {
            Self::User(user) => Identity::UserPolicy { user: user.to_owned(), name },
            Self::Group(group) => Identity::GroupPolicy { group: group.to_owned(), name },
        }
    }
}
