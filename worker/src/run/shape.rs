//! Sets apart what a plan says of accounts and regions, so that it can be compared with other accounts'.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::{Value, json};
use tfleet_schemas::{Accounts, Address, Digest, Mention, PlanShape, Region, StackRef};
use tfleet_terraform::PlanDetail;

use crate::guard::{Held, Hold, PlannedChange};

/// A shorter id is too likely to be in some other text as well.
const SHORTEST_ID: usize = 6;

pub(super) struct Shaper<'a> {
    detail: &'a PlanDetail,
    words: Vec<(&'a str, Word<'a>)>,
    /// With none, no two accounts' plans are alike.
    finder: Option<AhoCorasick>,
}

#[derive(Clone, Copy)]
enum Word<'a> {
    AccountId { is_own: bool },
    AccountName { is_own: bool },
    Region { is_own: bool },
    IdOf(&'a Address),
}

impl<'a> Shaper<'a> {
    /// Every account of the fleet counts, so that all of them find the same mentions in the same text.
    pub(super) fn new(
        detail: &'a PlanDetail,
        accounts: &'a Accounts,
        (stack, region): (&StackRef, &'a Region),
    ) -> Self {
        let ids = detail.generated_ids().filter(|(_, id)| id.len() >= SHORTEST_ID);
        let mut words = BTreeMap::from_iter(ids.map(|(address, id)| (id, Word::IdOf(address))));
        for (name, account) in accounts {
            let is_own = *name == stack.account;
            words.insert(name.as_str(), Word::AccountName { is_own });
            words.insert(account.id.as_str(), Word::AccountId { is_own });
        }
        let regions = accounts.values().flat_map(|it| it.regions().into_iter().chain([&it.region]));
        words.extend(
            regions.chain([region]).map(|it| (it.as_str(), Word::Region { is_own: it == region })),
        );
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(words.keys());
        Self { detail, finder: finder.ok(), words: words.into_iter().collect() }
    }

    /// Covers all that an approval of the change covers, but for the account.
    pub(super) fn shape(&self, planned: &PlannedChange, held: Option<&Held>) -> PlanShape {
        let inputs = match &planned.declared {
            Some(declared) => self.detail.sealed(declared, &Value::Null),
            None => json!(planned.inputs),
        };
        // Whoever approves an ordinary change has not heard that an object may exist already, say.
        let doubt = held.map(|it| it.hold).filter(|it| it.can_be_approved() && !it.is_routine());
        let values = self.detail.comparable(planned.address());
        let change =
            json!([planned.change, planned.owner, values, inputs, doubt.map(Hold::meaning)]);
        let (mut rest, mut mentions) = (String::new(), Vec::new());
        self.split(&change.to_string(), true, &mut rest, &mut mentions);
        PlanShape { digest: Digest::of(&rest), mentions }
    }

    /// JSON's text has no control character, so one marks each place.
    fn split(&self, text: &str, with_ids: bool, rest: &mut String, mentions: &mut Vec<Mention>) {
        let mut copied = 0;
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(text)) {
            let (spelt, word) = self.words[found.pattern().as_usize()];
            let (before, after) =
                (text[..found.start()].chars().next_back(), text[found.end()..].chars().next());
            if !word.stands_alone(before, after) || (!with_ids && matches!(word, Word::IdOf(_))) {
                continue;
            }
            rest.push_str(&text[copied..found.start()]);
            copied = found.end();
            let (mark, is_own) = match word {
                Word::AccountId { is_own } => ('\u{1}', is_own),
                Word::AccountName { is_own } => ('\u{2}', is_own),
                Word::Region { is_own } => ('\u{3}', is_own),
                Word::IdOf(address) => {
                    rest.push('\u{4}');
                    self.split(&json!(address).to_string(), false, rest, mentions);
                    continue;
                }
            };
            rest.push(mark);
            mentions.push(Mention { text: Some(spelt.to_owned()), is_own });
        }
        rest.push_str(&text[copied..]);
    }
}

impl Word<'_> {
    /// A capital may be part of an escape in an address, and a letter after a region names a zone.
    fn stands_alone(self, before: Option<char>, after: Option<char>) -> bool {
        let is_digit = |it: Option<char>| it.is_some_and(|it| it.is_ascii_digit());
        let is_word =
            |it: Option<char>| is_digit(it) || it.is_some_and(|it| it.is_ascii_lowercase());
        match self {
            Self::AccountId { .. } => !is_digit(before) && !is_digit(after),
            Self::Region { .. } => !is_word(before) && !is_digit(after),
            Self::AccountName { .. } | Self::IdOf(_) => !is_word(before) && !is_word(after),
        }
    }
}

#[cfg(test)]
mod tests {
    use tfleet_schemas::{Action, Change};

    use super::*;
    use crate::guard::Cause;
    use crate::testing::account;

    const DEV: &str = "111111111111";
    const PROD: &str = "222222222222";

    /// Whether two plans that do `dev` in dev and `prod` in prod are of one group. Each is terraform's
    /// `change`, and may have `declared` and `held` beside its own fields.
    fn are_alike(dev: Value, prod: Value) -> bool {
        let accounts =
            [("dev", DEV, "eu-west-2"), ("prod", PROD, "us-east-1")].map(|(name, id, region)| {
                (name.parse().unwrap(), account(json!({"id": id, "region": region})))
            });
        let accounts = Accounts::from(accounts);
        let [dev, prod] = [("dev", dev), ("prod", prod)].map(|(name, mut change)| {
            change["actions"] = json!(["delete"]);
            let plan = json!({"resource_changes": [{"address": "aws_thing.a", "change": change}]});
            let detail = PlanDetail::parse(plan.to_string().into()).unwrap();
            let stack: StackRef = format!("{name}/iam").parse().unwrap();
            let deletion =
                Change { address: "aws_thing.a".to_owned().into(), action: Action::Delete };
            let declared = Some(change["declared"].clone().into());
            let planned =
                PlannedChange { declared, ..PlannedChange::new(deletion, None, Cause::Event) };
            let hold = if change["held"] == "in doubt" {
                Hold::InDoubt
            } else {
                Hold::DeletionNeedsApproval
            };
            let shaper =
                Shaper::new(&detail, &accounts, (&stack, &accounts[&stack.account].region));
            shaper.shape(&planned, Some(&Held { hold, because_of: None }))
        });
        let mut groups = Vec::new();
        dev.digest == prod.digest
            && dev.join(&mut groups, Digest::of("dev"))
                == prod.join(&mut groups, Digest::of("prod"))
    }

    #[test]
    fn the_accounts_own_id_name_and_region_and_the_objects_id_make_no_difference() {
        let object = |id, name, region: &str, key: &str| {
            json!({"before": {
                "id": key, "arn": format!("arn:aws:ec2:{region}:{id}:thing/{key}"), "create_date": key.len(),
                "zone": format!("{region}a"), "tags": {"Name": format!("{name}-thing"), "Talks to": "prod"},
            }})
        };
        assert!(are_alike(
            object(DEV, "dev", "eu-west-2", "thing-01"),
            object(PROD, "prod", "us-east-1", "thing-002")
        ));
    }

    #[test]
    fn anything_else_does() {
        let secret = |text| json!({"before": {"key": text}, "before_sensitive": {"key": true}});
        let unknown =
            |input| json!({"after": {}, "after_unknown": {"size": true}, "declared": input});
        for (dev, prod) in [
            (json!({"before": {"tags": {"a": "1"}}}), json!({"before": {"tags": {"a": "2"}}})),
            (json!({"before": {"trusts": PROD}}), json!({"before": {"trusts": DEV}})),
            (json!({"before": {"trusts": DEV}}), json!({"before": {"trusts": "333333333333"}})),
            (json!({"before": {"use": "device"}}), json!({"before": {"use": "prodice"}})),
            (
                json!({"before": {"id": "scratch", "bucket": "scratch"}}),
                json!({"before": {"id": "orders", "bucket": "orders"}}),
            ),
            (secret("key-dev"), secret("key-prod")),
            (unknown(1), unknown(2)),
            (json!({}), json!({"held": "in doubt"})),
        ] {
            assert!(are_alike(dev.clone(), dev.clone()), "{dev}");
            assert!(!are_alike(dev.clone(), prod), "{dev}");
        }
    }
}
