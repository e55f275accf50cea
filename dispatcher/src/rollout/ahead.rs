//! While some of a rollout's resources fail or wait, those that do not depend on them go on through
//! the waves, under the same rules.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tfleet_ledger::{Ahead, Contents, Rollout, Transition};
use tfleet_schemas::{EventKey, Moment, ResourceKey, StackRef, Verdict};

use super::steps::{self, Verdicts};

/// All that decides a rollout's next step.
#[derive(Clone, Copy)]
pub(crate) struct Position<'a> {
    pub(crate) rollout: &'a Rollout,
    pub(crate) contents: Option<&'a Contents>,
    pub(crate) verdicts: &'a Verdicts,
    pub(crate) verdicts_ahead: &'a BTreeMap<EventKey, Verdicts>,
    /// When each wave was last changed.
    pub(crate) changed_at: &'a BTreeMap<usize, Moment>,
    /// Whether a stack's account takes part in rollouts at all.
    pub(crate) is_active: &'a (dyn Fn(&StackRef) -> bool + Sync),
    pub(crate) wait: Duration,
    pub(crate) now: Moment,
}

/// How a resource stands in the last wave that it has reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Done,
    Underway,
    /// It has failed or waits, or needs a resource that does.
    Blocked,
}

type Names<'a> = BTreeMap<&'a StackRef, &'a BTreeSet<String>>;

impl Position<'_> {
    pub(crate) fn step(self) -> Option<Transition> {
        let mut rollout = self.rollout.clone();
        rollout
            .skipped
            .extend(self.rollout.current().iter().filter(|it| !(self.is_active)(it)).cloned());
        let whole = steps::step(&rollout, self.verdicts, self.baked_at(rollout.wave), self.now);

        let after = whole.as_ref().map_or(Some(&rollout), |it| it.next.as_ref());
        let waits =
            after.filter(|it| !it.is_stopped).and_then(|it| Some((it, steps::waiting_result(it)?)));
        let Some((contents, (rollout, result))) = self.contents.zip(waits) else { return whole };
        let ahead = Position { rollout, ..self }.go_ahead(contents);
        if whole.is_none() && ahead.next.as_ref() == Some(rollout) {
            return None;
        }
        Some(Transition { result: Some(result), audit: whole.and_then(|it| it.audit), ..ahead })
    }

    /// When a bake time next ends.
    pub(crate) fn wake_at(self) -> Option<Moment> {
        let baking = match self.rollout.state {
            tfleet_ledger::RolloutState::Baking { until } => Some(until),
            _ => None,
        };
        let ends = self.changed_at.keys().filter_map(|wave| self.baked_at(*wave));
        ends.chain(baking).filter(|at| self.now < *at).min()
    }

    fn baked_at(self, wave: usize) -> Option<Moment> {
        self.changed_at.get(&wave)?.0.checked_add(self.wait).ok().map(Moment)
    }

    fn wave_of(self, name: &str) -> usize {
        self.rollout.ahead.get(name).map_or(self.rollout.wave, |it| it.wave)
    }

    fn go_ahead(self, contents: &Contents) -> Transition {
        let each =
            contents.stacks.iter().flat_map(|(names, all)| all.iter().map(move |it| (it, names)));
        let (rollout, names) = (self.rollout, &Names::from_iter(each));
        let progress = self.progress(contents, names);
        let moving = self.moving(contents, &progress);

        let (mut next, mut step) = (rollout.clone(), Transition::default());
        let (event, _) = rollout.part(rollout.parts + 1);
        for name in &moving {
            let ahead = Ahead { wave: self.wave_of(name) + 1, event: event.clone() };
            next.ahead.insert((*name).clone(), ahead);
        }
        let is_blocked = |name: &&String| progress.get(name) == Some(&Progress::Blocked);
        let untold =
            progress.keys().copied().filter(is_blocked).filter(|it| !rollout.told.contains(*it));
        let (untold, mut told) = (BTreeSet::from_iter(untold), BTreeSet::new());
        for (wave, stacks) in rollout.waves.iter().enumerate().skip(rollout.wave + 1) {
            for stack in stacks.iter().filter(|it| !rollout.started_early.contains(it)) {
                let own = names[stack];
                let arrives =
                    |name: &&String| moving.contains(name) && self.wave_of(name) + 1 == wave;
                let arriving = BTreeSet::from_iter(own.iter().filter(arrives).cloned());
                let has_all =
                    own.iter().all(|it| arriving.contains(it) || self.wave_of(it) >= wave);
                if has_all && !arriving.is_empty() {
                    step.start.push(stack.clone());
                    continue;
                } else if !arriving.is_empty() {
                    step.start_some.insert(stack.clone(), arriving);
                }
                told.extend(own.iter().any(|it| untold.contains(it)).then(|| stack.clone()));
            }
        }
        next.started_early.extend(step.start.iter().cloned());
        next.parts += usize::from(!step.start_some.is_empty());
        next.told.extend(untold.into_iter().cloned());
        Transition { next: Some(next), told: Some(told), ..step }
    }

    fn progress<'c>(
        self,
        contents: &'c Contents,
        names: &Names<'c>,
    ) -> BTreeMap<&'c String, Progress> {
        let all = contents.stacks.iter().flat_map(|(names, _)| names);
        let mut progress = BTreeMap::from_iter(all.map(|name| (name, Progress::Done)));
        for (wave, stacks) in self.rollout.waves.iter().enumerate().skip(self.rollout.wave) {
            let is_baking = self.baked_at(wave).is_some_and(|end| self.now < end);
            let counts =
                |it: &&StackRef| (self.is_active)(it) && !self.rollout.skipped.contains(it);
            for stack in stacks.iter().filter(counts) {
                for name in names[stack].iter().filter(|it| self.wave_of(it) == wave) {
                    let here = match self.verdict(name, stack) {
                        Some(verdict) if holds_back(verdict, name) => Progress::Blocked,
                        Some(_) if !is_baking => Progress::Done,
                        _ => Progress::Underway,
                    };
                    progress.entry(name).and_modify(|worst| *worst = here.max(*worst));
                }
            }
        }
        let is_blocked = |all: &BTreeMap<_, _>, name| all.get(name) == Some(&Progress::Blocked);
        while let Some((name, _)) = contents.needs.iter().find(|(name, needs)| {
            !is_blocked(&progress, *name) && needs.iter().any(|it| is_blocked(&progress, it))
        }) {
            progress.insert(name, Progress::Blocked);
        }
        progress
    }

    /// The resources that go on to their next wave. None passes a resource that it needs.
    fn moving<'c>(
        self,
        contents: &Contents,
        progress: &BTreeMap<&'c String, Progress>,
    ) -> BTreeSet<&'c String> {
        let can_move = |(name, it): (&&'c String, &Progress)| {
            (*it == Progress::Done && self.wave_of(name) + 1 < self.rollout.waves.len())
                .then_some(*name)
        };
        let mut moving = BTreeSet::from_iter(progress.iter().filter_map(can_move));
        while let Some((name, _)) = contents.needs.iter().find(|(name, needs)| {
            let after = |name: &String| self.wave_of(name) + usize::from(moving.contains(name));
            moving.contains(name) && needs.iter().any(|it| after(it) < after(name))
        }) {
            moving.remove(name);
        }
        moving
    }

    fn verdict<'s>(&'s self, name: &str, stack: &StackRef) -> Option<&'s Verdict> {
        let event = match self.rollout.ahead.get(name) {
            None => return self.verdicts.get(stack),
            Some(_) if self.rollout.started_early.contains(stack) => &self.rollout.id,
            Some(ahead) => &ahead.event,
        };
        self.verdicts_ahead.get(event)?.get(stack)
    }
}

fn holds_back(verdict: &Verdict, name: &str) -> bool {
    let is_it = |key: &ResourceKey| key.in_any_account() == name;
    !verdict.is_done() && (verdict.unfinished.is_empty() || verdict.unfinished.iter().any(is_it))
}
