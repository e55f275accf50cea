//! Groups: the plans of one change that differ only in their accounts.

use serde::{Deserialize, Serialize};

use crate::Digest;

/// Names an event, with all that follows from it. It is the event's key.
pub type ChangeId = Digest;
/// Names those held or dry plans of one change that differ only in the account's id, name and region,
/// and in the ids of objects at the same address.
pub type GroupId = Digest;

/// A plan, with each mention of an account or a region set apart.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlanShape {
    /// Of all the rest.
    pub digest: Digest,
    pub mentions: Vec<Mention>,
}

/// An account's id or name, or a region, somewhere in a plan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mention {
    /// In a group, it is absent unless all plans have the same here.
    pub text: Option<String>,
    /// It is the plan's own account or region. In a group, that is so in all plans.
    pub is_own: bool,
}

/// What the plans of a group have in common, besides their digest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupPattern {
    id: GroupId,
    mentions: Vec<Mention>,
}

impl PlanShape {
    /// The shape of several changes together, and of `rest`.
    pub fn of<'a>(changes: impl IntoIterator<Item = &'a Self>, rest: &impl Serialize) -> Self {
        let mut changes = Vec::from_iter(changes);
        changes.sort_by_key(|it| &it.digest);
        Self {
            digest: Digest::of(&(Vec::from_iter(changes.iter().map(|it| &it.digest)), rest)),
            mentions: changes.iter().flat_map(|it| it.mentions.clone()).collect(),
        }
    }

    /// Adds the plan to the first of `groups` that it fits, or else to a new one with the id `unused`.
    /// All of `groups` are of this digest.
    ///
    /// The tag `prod` in the account `prod` may be the account's name, or the same text everywhere. A
    /// group allows both until a plan has shown which it is, so that any two of its plans are alike.
    pub fn join(&self, groups: &mut Vec<GroupPattern>, unused: GroupId) -> GroupId {
        let shared = |(one, other): (&Mention, &Mention)| {
            let text = one.text.clone().filter(|_| one.text == other.text);
            let is_own = one.is_own && other.is_own;
            (is_own || text.is_some()).then_some(Mention { text, is_own })
        };
        for group in groups.iter_mut() {
            if let Some(mentions) = group.mentions.iter().zip(&self.mentions).map(shared).collect()
            {
                group.mentions = mentions;
                return group.id.clone();
            }
        }
        groups.push(GroupPattern { id: unused.clone(), mentions: self.mentions.clone() });
        unused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which group each plan joins, given as its account and the one account that it mentions.
    fn groups(plans: &[(&str, &str)]) -> Vec<usize> {
        let mut groups = Vec::new();
        let mut join = |(own, mentioned): &(&str, &str)| {
            let mention = Mention { text: Some((*mentioned).into()), is_own: own == mentioned };
            let shape = PlanShape { digest: Digest::of(""), mentions: vec![mention] };
            let id = shape.join(&mut groups, Digest::of(own));
            groups.iter().position(|it| it.id == id).unwrap()
        };
        plans.iter().map(&mut join).collect()
    }

    #[test]
    fn plans_are_alike_if_each_names_its_own_account_or_all_name_the_same_one() {
        assert_eq!(groups(&[("prod", "prod"), ("dev", "dev"), ("qa", "qa")]), [0, 0, 0]);
        assert_eq!(groups(&[("prod", "prod"), ("dev", "prod"), ("qa", "prod")]), [0, 0, 0]);
        assert_eq!(groups(&[("dev", "prod"), ("qa", "dev")]), [0, 1]);
    }

    #[test]
    fn a_plan_that_fits_both_readings_does_not_join_them() {
        assert_eq!(groups(&[("prod", "prod"), ("dev", "prod"), ("qa", "qa")]), [0, 0, 1]);
        assert_eq!(groups(&[("prod", "prod"), ("qa", "qa"), ("dev", "prod")]), [0, 0, 1]);
    }
}
