//! Divides a zone's changes into batches. Route 53 makes all of a batch or none of it.
//!
//! - One resource's changes go in one batch if they fit.
//! - A record set never leaves without the one that takes its place, even if that is another resource's.
//! - An alias is never written before its target, and never outlives it.
//! - Within one resource, a CNAME is not written before its target either.

use std::collections::BTreeMap;

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;
use tfleet_render::RecordSet;
use tfleet_schemas::{Address, DnsName};

use super::sets::{LiveSet, Write};
use crate::guard::Owner;

const MAX_VALUES: usize = 1000;
const MAX_CHARACTERS: usize = 32_000;
/// Far longer than any real chain of aliases.
const MAX_ALIAS_DEPTH: usize = 32;

#[derive(Debug)]
pub(super) struct SetChange<'a> {
    pub(super) address: &'a Address,
    pub(super) owner: &'a Owner,
    pub(super) name: DnsName,
    pub(super) old: Option<&'a LiveSet>,
    pub(super) new: Option<RecordSet>,
}

/// Changes that succeed or fail together.
pub(super) type Unit<'a> = Vec<&'a SetChange<'a>>;
/// A batch that is refused can be tried again unit by unit.
pub(super) type Batch<'a> = Vec<Unit<'a>>;

#[derive(Debug, Clone, Copy, Default)]
struct Size {
    values: usize,
    characters: usize,
}

pub(super) struct Batcher<'a> {
    changes: &'a [SetChange<'a>],
    zone_id: &'a str,
    /// How many aliases lead from a name's new record sets to one that is not an alias.
    depths: BTreeMap<&'a DnsName, usize>,
}

impl<'a> Batcher<'a> {
    pub(super) fn new(changes: &'a [SetChange<'a>], zone_id: &'a str) -> Self {
        let aliases = changes
            .iter()
            .filter_map(|it| Some((&it.name, it.new.as_ref()?.local_target(zone_id)?)));
        let aliases = Vec::from_iter(aliases.filter(|(name, target)| *name != target));
        let mut depths = BTreeMap::<_, usize>::new();
        for _ in 0..MAX_ALIAS_DEPTH {
            for (name, target) in &aliases {
                let depth = 1 + depths.get(target).unwrap_or(&0);
                depths.entry(*name).and_modify(|it| *it = depth.max(*it)).or_insert(depth);
            }
        }
        Self { changes, zone_id, depths }
    }

    pub(super) fn batches(&self) -> Vec<Batch<'a>> {
        let units = self.by_owner().into_iter().flat_map(|unit| self.cut_to_fit(unit));
        pack(units, |unit| Size::of(unit))
    }

    /// Deletions come first, so that they make room. Route 53 refuses the deletion of a set that has
    /// changed since it was listed, which an upsert would overwrite.
    pub(super) fn writes(&self, batch: &[Unit<'a>]) -> Vec<Write<'a>> {
        let mut changes = batch.concat();
        changes.sort_by_key(|it| {
            (self.depth(it), it.new.as_ref().is_some_and(|it| it.alias_target.is_some()))
        });
        let deletions =
            changes.iter().rev().filter(|it| !it.needs_upsert()).filter_map(|it| it.old);
        let creations = changes.iter().filter_map(|it| {
            it.new.as_ref().map(if it.needs_upsert() { Write::Upsert } else { Write::Create })
        });
        deletions.map(Write::Delete).chain(creations).collect()
    }

    /// A unit for each resource, or for each group of resources that cannot go without each other.
    fn by_owner(&self) -> Vec<Unit<'a>> {
        // Each resource's edges lead to those that must not come after it.
        let mut graph = DiGraphMap::<&Owner, ()>::new();
        let names = by_name(self.changes.iter());
        for change in self.changes {
            graph.add_node(change.owner);
            let target = change.new.as_ref().and_then(|it| it.local_target(self.zone_id));
            let targets = target.and_then(|it| names.get(&it)).into_iter().flatten();
            for other in targets.filter(|it| it.old.is_none() && it.kind() == change.kind()) {
                graph.add_edge(change.owner, other.owner, ());
            }
            let left = change.old.and_then(|it| it.set.local_target(self.zone_id));
            let left = left.and_then(|it| names.get(&it)).into_iter().flatten();
            for other in left.filter(|it| it.new.is_none() && it.kind() == change.kind()) {
                graph.extend([(change.owner, other.owner), (other.owner, change.owner)]);
            }
            let others = names[&change.name].iter().filter(|it| it.owner != change.owner);
            for other in others.filter(|it| change.collides_with(it)) {
                graph.add_edge(change.owner, other.owner, ());
            }
        }
        let mut owned = BTreeMap::<_, Unit>::new();
        self.changes.iter().for_each(|it| owned.entry(it.owner).or_default().push(it));
        let unit = |owners: Vec<&'a Owner>| {
            owners.iter().filter_map(|it| owned.remove(it)).flatten().collect()
        };
        kosaraju_scc(&graph).into_iter().map(unit).collect()
    }

    /// Cuts between names where it can.
    fn cut_to_fit(&self, unit: Unit<'a>) -> Vec<Unit<'a>> {
        if Size::of(&unit).fits() {
            return vec![unit];
        }
        let cut = |names: Vec<Unit<'a>>| match names.concat() {
            all if Size::of(&all).fits() => vec![all],
            _ => names
                .into_iter()
                .flat_map(|it| if Size::of(&it).fits() { vec![it] } else { cut_name(it) })
                .collect(),
        };
        let parts = self.in_order(by_name(unit.into_iter())).into_iter().flat_map(cut);
        pack(parts, |part| Size::of(part)).into_iter().map(|parts| parts.concat()).collect()
    }

    /// Puts a new alias after its target, and an old one before the deletion of its target. Names that
    /// each have to precede the other are grouped. Those that only lose record sets come last.
    fn in_order(&self, mut names: BTreeMap<&'a DnsName, Unit<'a>>) -> Vec<Vec<Unit<'a>>> {
        // Each name's edges lead to those that must not come after it.
        let mut graph = DiGraphMap::<&DnsName, ()>::new();
        for change in names.values().flatten() {
            graph.add_node(&change.name);
            let target = |set: &RecordSet| {
                let cname = set.resource_records.first().filter(|_| set.r#type == "CNAME");
                let name = set.local_target(self.zone_id).or_else(|| cname?.value.parse().ok());
                names.get_key_value(&name?)
            };
            if let Some((&target, _)) = change.new.as_ref().and_then(target) {
                graph.add_edge(&change.name, target, ());
            }
            if let Some((&left, others)) = change.old.and_then(|it| target(&it.set))
                && others.iter().any(|it| it.new.is_none() && it.kind() == change.kind())
            {
                graph.add_edge(left, &change.name, ());
            }
        }
        let (mut ranks, mut groups) = (BTreeMap::new(), Vec::new());
        for group in kosaraju_scc(&graph) {
            let mut units = Vec::from_iter(group.iter().filter_map(|it| names.remove(it)));
            units.sort_by_key(|it| self.depth(it[0]));
            let only_loses = units.iter().flatten().all(|it| it.new.is_none());
            let before = group.iter().flat_map(|it| graph.neighbors(*it));
            let after = before.filter_map(|it| ranks.get(it)).map(|&(is_last, n)| (is_last, n + 1));
            let rank = after.fold((only_loses, 0), Ord::max);
            ranks.extend(group.iter().map(|&name| (name, rank)));
            groups.push(((rank, group[0]), units));
        }
        groups.sort_by_key(|(place, _)| *place);
        groups.into_iter().map(|(_, units)| units).collect()
    }

    fn depth(&self, change: &SetChange) -> usize {
        self.depths.get(&change.name).copied().unwrap_or_default()
    }
}

/// Orders one name's changes so that it always has an answer: the last set that is in the way leaves
/// in the batch that brings the first of its successors.
fn cut_name(changes: Unit<'_>) -> Vec<Unit<'_>> {
    let (colliding, free): (Unit, Unit) =
        changes.iter().partition(|one| changes.iter().any(|other| one.collides_with(other)));
    let (mut deletions, rest): (Unit, Unit) =
        colliding.into_iter().partition(|it| it.new.is_none());
    let (mut creations, mut exchange): (Unit, Unit) =
        rest.into_iter().partition(|it| it.old.is_none());
    exchange.extend(deletions.pop().into_iter().chain(creations.pop()));
    let (removed, added): (Unit, Unit) = free.into_iter().partition(|it| it.new.is_none());
    let before = added.into_iter().chain(deletions).map(|it| vec![it]);
    let after = creations.into_iter().chain(removed).map(|it| vec![it]);
    before.chain([exchange]).chain(after).filter(|it| !it.is_empty()).collect()
}

fn by_name<'a>(
    changes: impl Iterator<Item = &'a SetChange<'a>>,
) -> BTreeMap<&'a DnsName, Unit<'a>> {
    let mut names = BTreeMap::<_, Unit>::new();
    changes.for_each(|it| names.entry(&it.name).or_default().push(it));
    names
}

/// Keeps the order, and fills each batch before it starts the next.
fn pack<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> Size) -> Vec<Vec<T>> {
    let (mut batches, mut filled) = (Vec::<Vec<T>>::new(), Size::default());
    for item in items {
        let own = size(&item);
        filled = filled.and(own);
        match batches.last_mut().filter(|_| filled.fits()) {
            Some(batch) => batch.push(item),
            None => {
                batches.push(vec![item]);
                filled = own;
            }
        }
    }
    batches
}

impl SetChange<'_> {
    fn sets(&self) -> impl Iterator<Item = &RecordSet> {
        self.old.map(|it| &it.set).into_iter().chain(&self.new)
    }

    fn kind(&self) -> Option<&str> {
        self.sets().next().map(|it| it.r#type.as_str())
    }

    /// Whether, of two changes under one name, one takes the place that the other gives up.
    fn collides_with(&self, other: &Self) -> bool {
        let takes_place_of = |one: &Self, other: &Self| {
            let is_successor =
                one.old.is_none() && other.new.is_none() && one.kind() == other.kind();
            one.new
                .as_ref()
                .zip(other.old)
                .is_some_and(|(new, old)| is_successor || new.excludes(&old.set))
        };
        self.address != other.address
            && (takes_place_of(self, other) || takes_place_of(other, self))
    }

    /// An adopted set can be too large to be deleted in the batch that creates its new version.
    fn needs_upsert(&self) -> bool {
        self.sets().count() == 2 && !Size::of_sets(self.sets()).fits()
    }
}

impl Size {
    fn of(changes: &[&SetChange]) -> Self {
        let own = |it: &&SetChange| match &it.new {
            // An upsert counts twice.
            Some(new) if it.needs_upsert() => Self::of_sets([new, new].into_iter()),
            _ => Self::of_sets(it.sets()),
        };
        changes.iter().map(own).fold(Self::default(), Self::and)
    }

    fn of_sets<'s>(sets: impl Iterator<Item = &'s RecordSet>) -> Self {
        let own = |RecordSet { resource_records: values, .. }: &RecordSet| Self {
            values: values.len().max(1),
            characters: values.iter().map(|it| it.value.len()).sum(),
        };
        sets.map(own).fold(Self::default(), Self::and)
    }

    fn and(self, other: Self) -> Self {
        Self { values: self.values + other.values, characters: self.characters + other.characters }
    }

    fn fits(self) -> bool {
        self.values <= MAX_VALUES && self.characters <= MAX_CHARACTERS
    }
}

#[cfg(test)]
mod tests {
    use tfleet_render::{AliasTarget, RecordValue};

    use super::*;
    use crate::testing::key;

    const ZONE_ID: &str = "Z1";

    fn set(name: &str, kind: &str, identifier: Option<usize>, values: usize) -> RecordSet {
        RecordSet {
            name: name.to_owned(),
            r#type: kind.to_owned(),
            set_identifier: identifier.map(|it| it.to_string()),
            weight: identifier.map(|_| 1),
            ttl: Some(300),
            resource_records: vec![RecordValue { value: "x".into() }; values],
            ..RecordSet::default()
        }
    }

    fn alias(name: &str, target: &str) -> RecordSet {
        let to = AliasTarget {
            hosted_zone_id: ZONE_ID.into(),
            dns_name: target.into(),
            evaluate_target_health: false,
        };
        RecordSet { alias_target: Some(to), ttl: None, ..set(name, "A", None, 0) }
    }

    /// Each change is its owner, the old set and the new. Gives each batch's units, as `-old +new`.
    fn batches(
        changes: impl IntoIterator<Item = (&'static str, Option<RecordSet>, Option<RecordSet>)>,
    ) -> Vec<Vec<Vec<String>>> {
        let given =
            Vec::from_iter(changes.into_iter().enumerate().map(|(index, (owner, old, new))| {
                let owner = Some(key(&format!("route53_record/prod/{owner}")));
                (Address::new("t", &index.to_string()), owner, old.map(LiveSet::from), new)
            }));
        let changes = Vec::from_iter(given.iter().map(|(address, owner, old, new)| {
            let name =
                old.as_ref().map(|it| &it.set).or(new.as_ref()).unwrap().name.parse().unwrap();
            SetChange { address, owner, name, old: old.as_ref(), new: new.clone() }
        }));
        let batcher = Batcher::new(&changes, ZONE_ID);
        let describe = |unit: &Unit| {
            let describe = |write| match write {
                Write::Delete(live) => format!("-{}", live.set),
                Write::Create(set) => format!("+{set}"),
                Write::Upsert(set) => format!("={set}"),
            };
            Vec::from_iter(
                Batcher::new(&changes, ZONE_ID)
                    .writes(std::slice::from_ref(unit))
                    .into_iter()
                    .map(describe),
            )
        };
        batcher.batches().iter().map(|batch| batch.iter().map(describe).collect()).collect()
    }

    fn sizes(batches: &[Vec<Vec<String>>]) -> Vec<usize> {
        batches.iter().map(|batch| batch.concat().len()).collect()
    }

    #[test]
    fn a_batch_stays_within_both_limits_and_an_update_counts_twice() {
        let many = |count, bytes, is_update: bool| {
            let values = vec![RecordValue { value: "x".repeat(bytes) }];
            let own = move |n| RecordSet {
                resource_records: values.clone(),
                ..set(&format!("n{n}"), "A", None, 0)
            };
            sizes(&batches((0..count).map(|n| ("a", is_update.then(|| own(n)), Some(own(n))))))
        };
        assert_eq!(
            [many(1001, 1, false), many(501, 1, true), many(17, 4000, false)],
            [vec![1000, 1], vec![1000, 2], vec![8, 8, 1]]
        );
        assert_eq!(
            batches([("a", Some(set("big", "A", None, 900)), Some(set("big", "A", None, 200)))]),
            [[["=big A"]]]
        );
    }

    #[test]
    fn a_resource_that_fits_a_batch_is_not_divided_to_fill_another() {
        let own = |owner, count| {
            (0..count).map(move |n| (owner, None, Some(set(&format!("{owner}{n}"), "A", None, 1))))
        };
        let mut sizes = sizes(&batches(own("a", 600).chain(own("b", 600))));
        sizes.sort();
        assert_eq!(sizes, [600, 600]);
    }

    #[test]
    fn resources_share_a_unit_only_if_one_takes_the_other_s_place() {
        let (a, cname) = (set("www", "A", None, 1), set("www", "CNAME", None, 1));
        assert_eq!(
            batches([("a", Some(a.clone()), None), ("b", None, Some(cname))]),
            [[["-www A", "+www CNAME"]]]
        );
        assert_eq!(
            batches([("a", Some(a), None), ("b", None, Some(set("www", "TXT", None, 1)))])[0].len(),
            2
        );
        let slower = |n| {
            (
                ["a", "b"][n],
                Some(set("www", "A", Some(n), 1)),
                Some(RecordSet { ttl: Some(60), ..set("www", "A", Some(n), 1) }),
            )
        };
        assert_eq!(batches([slower(0), slower(1)])[0].len(), 1);
    }

    #[test]
    fn an_alias_follows_its_target_across_resources_and_batches() {
        let chain = [
            ("a", None, Some(alias("a", "b"))),
            ("b", None, Some(alias("b", "c"))),
            ("c", None, Some(set("c", "A", None, 1))),
        ];
        assert_eq!(batches(chain.clone()), [[["+c A"], ["+b A"], ["+a A"]]]);

        let filler = (0..1500).map(|n| ("a", None, Some(set(&format!("n{n}"), "A", None, 1))));
        let all = batches(chain.into_iter().map(|(_, old, new)| ("a", old, new)).chain(filler))
            .concat()
            .concat();
        assert!(
            ["+c A", "+b A", "+a A"].map(|write| all.iter().position(|it| it == write)).is_sorted()
        );
    }

    #[test]
    fn a_cname_follows_its_target_across_batches() {
        let resource_records = vec![RecordValue { value: "z.".into() }];
        let sets = [
            RecordSet { resource_records, ..set("app", "CNAME", None, 0) },
            set("z", "A", None, 1),
        ];
        let filler = (0..1500).map(|n| set(&format!("n{n}"), "A", None, 1));
        let all = batches(sets.into_iter().chain(filler).map(|it| ("a", None, Some(it))));
        let batch_of = |write| all.iter().position(|it| it.concat().iter().any(|it| it == write));
        assert!(batch_of("+z A").unwrap() <= batch_of("+app CNAME").unwrap());
    }

    #[test]
    fn an_alias_leaves_its_target_before_that_is_deleted_however_the_batches_fall() {
        let (plain, cname) = (set("app", "A", None, 1), set("app", "CNAME", None, 1));
        for moved_to in [Some(alias("www", "lb")), None] {
            for successor in [Some(cname.clone()), None] {
                let changes =
                    [(Some(alias("www", "app")), moved_to.clone()), (Some(plain.clone()), None)];
                let changes = changes.into_iter().chain(successor.map(|it| (None, Some(it))));
                let filler = (0..2500).map(|n| set(&format!("n{n}"), "A", None, 1));
                let filler = filler.enumerate().map(|(n, it)| match n % 2 {
                    0 => (Some(it), None),
                    _ => (None, Some(it)),
                });
                let all = batches(changes.chain(filler).map(|(old, new)| ("a", old, new)));
                let batch_of =
                    |write| all.iter().position(|it| it.concat().iter().any(|it| it == write));
                assert!(batch_of("-www A").unwrap() <= batch_of("-app A").unwrap());
            }
        }
    }

    #[test]
    fn a_name_that_is_too_large_for_a_batch_is_never_unanswered() {
        let weighted = || (0..100).map(|n| Some(set("www", "A", Some(n), 30)));
        let cname = || Some(set("www", "CNAME", None, 1));
        let to_cname = batches(weighted().map(|it| ("a", it, None)).chain([("a", None, cname())]));
        let from_cname =
            batches(weighted().map(|it| ("a", None, it)).chain([("a", cname(), None)]));
        for (batches, mut answers) in [(to_cname, 100), (from_cname, 1)] {
            assert!(batches.len() > 2);
            for batch in batches {
                answers += batch
                    .concat()
                    .iter()
                    .map(|it| if it.starts_with('+') { 1 } else { -1 })
                    .sum::<i32>();
                assert!(answers > 0);
            }
        }
    }
}
