//! What is kept for a module or a cluster: its releases, and their files.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_schemas::{Address, Dependencies, Digest, Label, Module, Move, Resource, Roles, RunId};

use crate::{Error, StackFiles};

const PACKAGES: &str = ".packages";
const HELD_PLAN: &str = ".packages/held-plan.tar.gz";

/// The part of a manifest that only a module or a cluster has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Releases {
    /// The last that was applied in full.
    pub current: Option<Release>,
    /// The one that `current` replaced.
    pub previous: Option<Release>,
    /// One whose apply has begun, and has not ended well.
    pub partial: Option<Release>,
    /// Its machines have yet to answer on SSH.
    pub awaits_ssh: bool,
    /// The steps that have yet to succeed since the last apply.
    pub steps: Vec<Label>,
    /// The instances that the state had when tfleet last wrote it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub instances: BTreeSet<Address>,
    /// The runs whose applies may have made objects that the state lacks. Each has a record of its
    /// creations beside the state.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unfinished_runs: BTreeSet<RunId>,
    /// Those of them whose objects the last plan named as being in doubt.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reported_runs: BTreeSet<RunId>,
    /// For a state that is used in place: the digest of its content, as tfleet last left it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state_content: Option<Digest>,
    /// Since the source was last fetched, another tool has applied or an operator has edited the state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_old_files: bool,
    /// Names the files that its applies have written. They lie among the packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_files: Option<Digest>,
}

/// One version of a module or a cluster, with the very files that it was applied from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// Whole, with its controls. It has no value of a secret in it.
    pub resource: Resource,
    pub stamp: u64,
    /// Names its files in the bucket.
    pub package: Digest,
    /// The digest of the files that terraform can read, of its source and the sources that it calls.
    pub fetched: Option<Digest>,
    /// The digest of the values that it took from elsewhere.
    pub inputs: Digest,
    /// The outputs that hold a secret, although the module does not say so.
    #[serde(default)]
    pub tainted_outputs: BTreeSet<String>,
    /// What its apply moved in the state.
    #[serde(default)]
    pub moved: Vec<Move>,
    #[serde(default)]
    pub roles: Roles,
    /// Its source was upgraded with an empty plan, so its first change still counts as an upgrade.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unreviewed: bool,
    /// As in its version.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub without_secrets: BTreeSet<String>,
    /// The variables that the module does not declare sensitive.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub plain_variables: BTreeSet<String>,
    /// The version of each of its providers.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub providers: BTreeMap<String, String>,
}

impl Releases {
    /// The one that the state is nearest to.
    pub fn latest(&self) -> Option<&Release> {
        self.partial.as_ref().or(self.current.as_ref())
    }

    pub fn latest_mut(&mut self) -> Option<&mut Release> {
        self.partial.as_mut().or(self.current.as_mut())
    }

    pub fn all(&self) -> impl Iterator<Item = &Release> {
        [&self.current, &self.previous, &self.partial].into_iter().flatten()
    }

    pub fn has_steps_left(&self) -> bool {
        self.awaits_ssh || !self.steps.is_empty()
    }

    /// Whether that very version is what has been applied in full.
    pub fn is_at(&self, release: &Release) -> bool {
        self.partial.is_none() && self.current.as_ref().is_some_and(|it| it.is_like(release))
    }

    /// Notes that an apply begins, which makes `moves`.
    pub fn begin(&mut self, mut release: Release, moves: Vec<Move>) {
        // Whatever was tried since the last other version is part of what the way back has to undo.
        let earlier =
            self.partial.as_ref().or(self.current.as_ref().filter(|it| it.is_like(&release)));
        if let Some(earlier) = earlier {
            release.moved = earlier.moved.clone();
        }
        // Until the apply has ended, any output may still be the earlier one.
        release.tainted_outputs =
            self.latest().map(|it| it.tainted_outputs.clone()).unwrap_or_default();
        for Move { from, to } in moves {
            let first = release.moved.extract_if(.., |it| it.to == from).next();
            let from = first.map_or(from, |it| it.from);
            release.moved.extend((from != to).then_some(Move { from, to }));
        }
        self.partial = Some(release);
    }

    /// Notes that the apply has ended well.
    pub fn finish(&mut self) {
        let Some(release) = self.partial.take() else { return };
        let replaced = self.current.take().filter(|it| !it.is_like(&release));
        (self.previous, self.current) = (replaced.or(self.previous.take()), Some(release));
    }

    /// The resource that undoes the last upgrade, or one that failed part of the way.
    pub fn way_back(&self) -> Option<Resource> {
        let left = self.latest()?;
        let earlier = [&self.current, &self.previous].into_iter().flatten();
        let Release { resource, package, .. } = earlier.into_iter().find(|it| !it.is_like(left))?;
        let Resource::Module(module) = resource else { return Some(resource.clone()) };

        let mut module = Module::clone(module);
        module.spec.package = Some(package.clone());
        // The state stays where it is now.
        if let Resource::Module(left) = &left.resource {
            module.spec.state.clone_from(&left.spec.state);
        }
        // Its own moves are long done, and one may be the very reverse of one of these.
        let back = |Move { from, to }: &Move| Move { from: to.clone(), to: from.clone() };
        module.spec.moves = left.moved.iter().map(back).collect();
        Some(Resource::Module(module.into()))
    }
}

impl Release {
    pub fn needs(&self) -> &Dependencies {
        &self.resource.controls().needs
    }

    /// Whether the two differ at most in what they took from elsewhere, and in where the same code
    /// came from.
    pub fn is_like(&self, other: &Self) -> bool {
        let (Resource::Module(one), Resource::Module(two)) = (&self.resource, &other.resource)
        else {
            return self.resource == other.resource;
        };
        let mut two = Module::clone(two);
        (two.revision, two.spec.source, two.spec.version) =
            (one.revision, one.spec.source.clone(), one.spec.version.clone());
        **one == two && self.fetched == other.fetched
    }

    /// The outputs that it gives out, by the names that others use, each with whether it is secret.
    pub fn chosen(&self, all: &BTreeMap<String, (Value, bool)>) -> BTreeMap<String, (Value, bool)> {
        let names: Vec<_> = match &self.resource {
            Resource::Module(module) if !module.spec.outputs.is_empty() => {
                let chosen = module.spec.outputs.iter();
                chosen.map(|(name, it)| (name, it.from.as_ref().unwrap_or(name))).collect()
            }
            _ => all.keys().map(|name| (name, name)).collect(),
        };
        let give = |(name, own): (&String, &String)| {
            let (value, sensitive) = all.get(own)?.clone();
            Some((name.clone(), (value, sensitive || self.tainted_outputs.contains(own))))
        };
        names.into_iter().filter_map(give).collect()
    }
}

impl StackFiles {
    /// A package's name is the digest of its content, so one that is there is the same.
    pub async fn save_package(&self, id: &Digest, packed: Bytes, run: &RunId) -> Result<(), Error> {
        match self.bucket.write(&self.package_key(id), packed, None, run).await {
            Ok(_) | Err(Error::Changed(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn read_package(&self, id: &Digest) -> Result<Option<Bytes>, Error> {
        Ok(self.bucket.read(&self.package_key(id)).await?.map(|found| found.value))
    }

    /// It lies among the packages, so that the next apply prunes it.
    pub async fn save_held_plan(&self, packed: Bytes) -> Result<(), Error> {
        self.bucket.replace(&self.key(HELD_PLAN), packed).await
    }

    pub async fn remove_held_plan(&self) -> Result<(), Error> {
        self.bucket.remove(&self.key(HELD_PLAN)).await
    }

    pub async fn read_held_plan(&self) -> Result<Option<Bytes>, Error> {
        Ok(self.bucket.read(&self.key(HELD_PLAN)).await?.map(|found| found.value))
    }

    pub fn package_url(&self, id: &Digest) -> String {
        self.bucket.url_of(&self.package_key(id))
    }

    /// Removes the packages that no release has.
    pub async fn prune_packages(&self, releases: &Releases) -> Result<(), Error> {
        let kept = releases.all().map(|it| &it.package).chain(&releases.written_files);
        let kept = Vec::from_iter(kept.map(|it| self.package_key(it)));
        let folder = self.key(PACKAGES);
        for (key, _) in self.bucket.list(&folder)?.try_collect::<Vec<_>>().await? {
            if !kept.contains(&key) {
                self.bucket.remove(&key).await?;
            }
        }
        Ok(())
    }

    fn package_key(&self, id: &Digest) -> String {
        self.key(&format!("{PACKAGES}/{id}.tar.gz"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn release(version: u8) -> Release {
        let spec = json!({"source": format!("/modules/v{version}")});
        let resource = json!({"kind": "module", "name": "m", "account": "prod", "spec": spec});
        let digest = Digest::of(&version);
        let stored = json!({"resource": resource, "stamp": 1, "package": digest, "fetched": digest, "inputs": digest});
        serde_json::from_value(stored).unwrap()
    }

    fn moves(pairs: &[(&str, &str)]) -> Vec<Move> {
        pairs
            .iter()
            .map(|(from, to)| Move { from: from.parse().unwrap(), to: to.parse().unwrap() })
            .collect()
    }

    fn way_back(releases: &Releases) -> Option<(Digest, Vec<Move>)> {
        let Resource::Module(module) = releases.way_back()? else { unreachable!() };
        Some((module.spec.package?, module.spec.moves))
    }

    #[test]
    fn applying_one_version_again_keeps_the_way_back() {
        let mut releases = Releases::default();
        for (version, moved) in [(1, &[][..]), (2, &[("t.a", "t.b")]), (2, &[])] {
            assert_eq!(way_back(&releases).is_some(), releases.previous.is_some());
            releases.begin(release(version), moves(moved));
            releases.finish();
        }
        assert_eq!(way_back(&releases), Some((release(1).package, moves(&[("t.b", "t.a")]))));
    }

    #[test]
    fn the_way_back_from_failed_upgrades_undoes_the_moves_of_them_all() {
        let mut releases = Releases { current: Some(release(1)), ..Releases::default() };
        releases.begin(release(2), moves(&[("t.a", "t.b"), ("t.x", "t.y")]));
        releases.begin(release(3), moves(&[("t.b", "t.c"), ("t.y", "t.x")]));
        assert_eq!(way_back(&releases), Some((release(1).package, moves(&[("t.c", "t.a")]))));
    }
}
