//! IAM users and groups.
//!
//! Each grant is an object of its own, so that taking one away is a deletion, which the guard sees.

use std::collections::BTreeMap;

use tfleet_schemas::{Address, Group, GroupName, Permissions, Region, Resource, User};

use crate::Identity;
use crate::configuration::Section;
use crate::expression::Expression;
use crate::local_name::LocalName;

/// What rendering one user or group needs to know about the rest of the stack.
pub(crate) struct Stack<'a> {
    region: &'a Region,
    /// The declared groups, by their names in lower case.
    groups: BTreeMap<String, &'a Group>,
}

impl<'a> Stack<'a> {
    pub(crate) fn new(region: &'a Region, resources: &[&'a Resource]) -> Self {
        let groups = resources.iter().filter_map(|resource| match resource {
            Resource::IamGroup(group) => Some((group.name.as_str().to_lowercase(), group)),
            _ => None,
        });
        Self { region, groups: groups.collect() }
    }

    pub(crate) fn group(&self, group: &Group, out: &mut Section) {
        let principal = Principal::Group(group.name.as_str());
        principal.declare(None, out);
        self.permissions(principal, &group.spec, out);
    }

    pub(crate) fn user(&self, user: &User, out: &mut Section) {
        let principal = Principal::User(user.name.as_str());
        let tags = &user.spec.tags;
        principal.declare((!tags.is_empty()).then(|| ("tags", Expression::Map(tags.clone()))), out);
        for access in &user.spec.access {
            access.groups.iter().for_each(|group| self.membership(principal, group, out));
            self.permissions(principal, &access.permissions, out);
        }
    }

    fn membership(&self, user: Principal, group: &GroupName, out: &mut Section) {
        // The provider compares names exactly, so a declared group's own spelling wins.
        let (group, reference) = match self.groups.get(&group.as_str().to_lowercase()) {
            Some(Group { name, .. }) => (name, Principal::Group(name.as_str()).reference()),
            None => (group, Expression::text(group)),
        };
        out.object(
            user.local_name().join("IN", group.as_str()).address("aws_iam_user_group_membership"),
            Identity::Membership { user: user.name().to_owned(), group: group.to_string() },
            [("user", user.reference()), ("groups", Expression::List(vec![reference]))],
        );
    }

    fn permissions(&self, principal: Principal, permissions: &Permissions, out: &mut Section) {
        let noun = principal.noun();
        let address = |suffix: &str, name: &str| {
            principal.local_name().join("HAS", name).address(&format!("aws_iam_{noun}_{suffix}"))
        };
        for policy in &permissions.managed_policies {
            let arn = policy.arn(self.region);
            out.object(
                address("policy_attachment", &policy.key()),
                principal.attachment(arn.clone()),
                [(noun, principal.reference()), ("policy_arn", Expression::Text(arn))],
            );
        }
        // IAM refuses a policy with no statements, which means the same as no policy.
        for policy in permissions.policies.iter().filter(|policy| !policy.document.is_empty()) {
            out.object(
                address("policy", policy.name.as_str()),
                principal.policy(policy.name.to_string()),
                [
                    (noun, principal.reference()),
                    ("name", Expression::text(&policy.name)),
                    ("policy", Expression::Text(policy.document.to_json())),
                ],
            );
        }
    }
}

/// A user or a group, by name. The provider's resources for the two differ only in that noun.
#[derive(Clone, Copy)]
enum Principal<'a> {
    User(&'a str),
    Group(&'a str),
}

impl<'a> Principal<'a> {
    fn declare(self, extra: Option<(&'static str, Expression)>, out: &mut Section) {
        let identity = match self {
            Self::User(name) => Identity::User { name: name.to_owned() },
            Self::Group(name) => Identity::Group { name: name.to_owned() },
        };
        let arguments = [("name", Expression::text(self.name()))].into_iter().chain(extra);
        out.object(self.address(), identity, arguments);
    }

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
