//! Finds dependency cycles.

use std::collections::{BTreeMap, BTreeSet};

use crate::{ChangeRequest, Dependencies, ResourceRef};

/// A dependency graph. It starts from new versions, and the caller adds the resources they depend
/// on.
#[derive(Debug, Default)]
pub struct Graph {
    edges: BTreeMap<ResourceRef, BTreeSet<ResourceRef>>,
    /// Each new version that has dependencies, with the index of its request.
    starts: Vec<(usize, ResourceRef)>,
    unexplored: BTreeSet<ResourceRef>,
}

impl Graph {
    pub fn new<'a>(requests: impl IntoIterator<Item = (usize, &'a ChangeRequest)>) -> Self {
        let mut graph = Self::default();
        for (index, ChangeRequest { id, version, placements, .. }) in requests {
            for (stack, _) in placements.iter().filter(|(_, part)| part.is_some()) {
                let node = ResourceRef { key: id.key(), account: stack.account.clone() };
                if !version.controls.needs.is_empty() {
                    graph.starts.push((index, node.clone()));
                }
                graph.learn(node, Some(&version.controls.needs));
            }
        }
        graph
    }

    /// Starts from a single resource.
    pub fn of(node: ResourceRef, needs: &Dependencies) -> Self {
        let mut graph = Self { starts: vec![(0, node.clone())], ..Self::default() };
        graph.learn(node, Some(needs));
        graph
    }

    /// The resources whose own dependencies have not been passed to [`Self::learn`] yet.
    pub fn unexplored(&self) -> Vec<ResourceRef> {
        self.unexplored.iter().cloned().collect()
    }

    /// Adds a resource's dependencies. `None` is for a resource that does not exist.
    pub fn learn(&mut self, node: ResourceRef, needs: Option<&Dependencies>) {
        let needed = needs.map(|needs| needs.resources(&node.account)).unwrap_or_default();
        self.unexplored.extend(needed.iter().filter(|it| !self.edges.contains_key(it)).cloned());
        self.unexplored.remove(&node);
        self.edges.insert(node, needed);
    }

    /// The index of a request that leads into a cycle, and an error message with the cycle's path.
    pub fn cycle(&self) -> Option<(usize, String)> {
        let mut visited = BTreeSet::new();
        let (reached_from, cycle) = self
            .starts
            .iter()
            .find_map(|(index, start)| Some((*index, self.cycle_from(start, &mut visited)?)))?;
        let member = self.starts.iter().find(|(_, start)| start == cycle[0]);
        let path: Vec<_> = cycle.iter().map(ToString::to_string).collect();
        let message = format!("the dependencies form a cycle: {}", path.join(" → "));
        Some((member.map_or(reached_from, |(index, _)| *index), message))
    }

    /// A depth-first walk that uses each edge once, and no recursion: a chain can be long.
    fn cycle_from<'a>(
        &'a self,
        start: &'a ResourceRef,
        visited: &mut BTreeSet<&'a ResourceRef>,
    ) -> Option<Vec<&'a ResourceRef>> {
        let step = |node: &'a ResourceRef| (node, self.edges.get(node).into_iter().flatten());
        let (mut path, mut on_path) = (vec![step(start)], BTreeSet::from([start]));
        while let Some((here, onward)) = path.last_mut() {
            match onward.next() {
                Some(next) if visited.contains(next) => {}
                Some(next) if on_path.insert(next) => path.push(step(next)),
                Some(again) => {
                    let cycle = path.iter().map(|(node, _)| *node).skip_while(|it| *it != again);
                    return Some(cycle.chain([again]).collect());
                }
                None => {
                    visited.insert(here);
                    path.pop();
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{ValidationContext, parse_resources};

    fn cycle(edges: &[(&str, Value)]) -> Option<(usize, String)> {
        let module = |(name, needs): &(&str, Value)| {
            let spec = json!({"source": "/m", "depends_on": needs});
            json!({"kind": "module", "name": name, "account": "prod", "spec": spec})
        };
        let resources =
            parse_resources(&edges.iter().map(module).collect(), ValidationContext::default());
        let requests: Vec<_> = resources.unwrap().iter().map(ChangeRequest::from).collect();
        Graph::new(requests.iter().enumerate()).cycle()
    }

    #[test]
    fn a_cycle_is_given_with_its_path_and_without_what_leads_into_it() {
        let found = cycle(&[("a", json!(["b"])), ("b", json!(["C"])), ("c", json!(["b"]))]);
        let path = "module b in prod → module c in prod → module b in prod";
        assert_eq!(found, Some((1, format!("the dependencies form a cycle: {path}"))));
    }

    #[test]
    fn a_resource_cannot_depend_on_itself_but_can_on_the_same_name_in_another_account() {
        assert!(cycle(&[("a", json!(["a"]))]).is_some());
        assert_eq!(cycle(&[("a", json!([{"module": "a", "account": "dev"}]))]), None);
    }

    #[test]
    fn two_paths_to_one_resource_are_not_a_cycle() {
        let diamond = [("a", json!(["b", "c"])), ("b", json!(["d"])), ("c", json!(["d"]))];
        assert_eq!(cycle(&diamond), None);
    }
}
