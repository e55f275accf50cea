//! The parts of a run's outcome that concern one event.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_schemas::{Address, PlanShape, Report, ResourceKey, Status, Verdict};

use super::outcome::RunOutcome;

/// More resources than this are not listed, and so count as all of an event's.
const MAX_UNFINISHED: usize = 100;

impl RunOutcome {
    /// The shape of a verdict's held or dry plan. `is_held` picks the changes of a held one.
    pub(crate) fn shape(
        &self,
        verdict: &Verdict,
        is_held: impl Fn(&Address) -> bool,
    ) -> Option<PlanShape> {
        let is_dry = verdict.status == Status::Planned;
        let shown = self
            .changes()
            .filter(|it| it.planned.is_shown() && (is_dry || is_held(it.planned.address())));
        let shapes = shown.map(|it| it.shape.as_ref()).collect::<Option<Vec<_>>>()?;
        // A dry run that could not plan a resource is not one that found nothing to do.
        let unplanned = self
            .errors
            .iter()
            .filter(|_| is_dry)
            .map(|(key, it)| (key.in_any_account(), it.reason));
        let rest = (verdict.status, is_dry.then_some(verdict.reason), Vec::from_iter(unplanned));
        (is_dry || verdict.status == Status::AwaitingApproval).then(|| PlanShape::of(shapes, &rest))
    }

    /// Those of an event's resources that have failed or wait, unless all of them do.
    pub(crate) fn unfinished_of(&self, resources: &BTreeSet<&ResourceKey>) -> Vec<ResourceKey> {
        let is_open = |key: &&ResourceKey| !self.verdict_on(&[*key].into()).is_done();
        let open = resources.iter().copied().filter(is_open).take(MAX_UNFINISHED + 1);
        let open = Vec::from_iter(open.cloned());
        if open.len() < resources.len() && open.len() <= MAX_UNFINISHED { open } else { Vec::new() }
    }

    /// For each set of resources, the report with only their changes and outputs. The plan's values are
    /// left to the run's own report, and to each held plan.
    pub(crate) fn reports_on<'r>(
        &self,
        each: impl Iterator<Item = &'r BTreeSet<ResourceKey>>,
    ) -> impl Iterator<Item = Report> {
        let mut shared = self.report.clone();
        let listed = BTreeSet::from_iter(std::mem::take(&mut shared.resources));
        let held = BTreeSet::from_iter(std::mem::take(&mut shared.held));
        let unconfirmed = BTreeSet::from_iter(std::mem::take(&mut shared.unconfirmed));
        let outputs: BTreeMap<_, _> =
            shared.outputs.extract_if(.., |name, _| name.parse::<ResourceKey>().is_ok()).collect();
        shared.omitted.extend(shared.diff.take().map(|_| "diff".to_owned()));
        shared.omitted.extend(shared.details.take().map(|_| "details".to_owned()));
        each.map(move |resources| {
            let changes =
                resources.iter().flat_map(|key| self.changes_of(key)).map(|it| &it.planned.change);
            let changes = BTreeSet::from_iter(changes);
            let among = |all: &BTreeSet<_>| {
                Vec::from_iter(changes.iter().filter_map(|it| all.get(*it)).cloned())
            };
            let mut own = Report {
                resources: among(&listed),
                held: among(&held),
                unconfirmed: among(&unconfirmed),
                ..shared.clone()
            };
            own.changes = own.resources.iter().collect();
            let named = resources.iter().filter_map(|key| outputs.get_key_value(key.as_str()));
            own.outputs.extend(named.map(|(name, value)| (name.clone(), value.clone())));
            own
        })
    }
}
