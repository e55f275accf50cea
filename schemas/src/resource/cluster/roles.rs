//! Which machines a cluster has, and which of them hold the control plane and etcd.

use serde::{Deserialize, Serialize};

use super::{Cluster, Host, Pool};

/// The machines that have each role, by name. The manifest keeps the roles that were applied.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roles {
    pub control_plane: Vec<String>,
    pub etcd: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    #[strum(serialize = "control")]
    ControlPlane,
    Node,
    Etcd,
}

#[derive(Debug, Clone)]
pub struct Machine<'a> {
    pub name: String,
    /// The role of the machine's pool.
    pub role: Role,
    pub pool: &'a Pool,
    /// The machine's index in its pool.
    pub index: usize,
    /// Present on bare metal.
    pub host: Option<&'a Host>,
}

impl Role {
    /// Part of machines' names and terraform addresses, so it must not change.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Cluster {
    /// A host that is listed in several pools is there once for each.
    pub fn machines(&self) -> Vec<Machine<'_>> {
        let cluster = self.name.as_str().to_ascii_lowercase();
        let mut machines = Vec::new();
        for (role, pool) in self.spec.pools() {
            machines.extend((0..pool.len()).map(|index| {
                let host = pool.hosts.get(index);
                let counted = || format!("{cluster}-{}-{}", role.as_str(), index + 1);
                let name = host.map_or_else(counted, |host| host.name.clone());
                Machine { name, role, pool, index, host }
            }));
        }
        machines
    }

    /// A role that has no pool is given to some of the nodes. Nodes that had it `earlier` keep it,
    /// so that adding nodes moves neither the control plane nor etcd.
    pub fn roles(&self, earlier: &Roles) -> Roles {
        let machines = self.machines();
        let names = |role| {
            let of_role = machines.iter().filter(|machine| machine.role == role);
            of_role.map(|machine| machine.name.clone()).collect::<Vec<_>>()
        };
        let nodes = names(Role::Node);
        let fill = |role, earlier: &[String], usual: usize, fit: fn(usize) -> usize| {
            let own = names(role);
            if !own.is_empty() {
                return own;
            }
            let (mut members, newcomers): (Vec<_>, Vec<_>) =
                nodes.iter().cloned().partition(|node| earlier.contains(node));
            let size = if members.is_empty() { usual } else { earlier.len() };
            members.extend(newcomers);
            members.truncate(fit(size.min(nodes.len())));
            members
        };
        let odd = |size: usize| size.saturating_sub(1) | 1;
        Roles {
            control_plane: fill(Role::ControlPlane, &earlier.control_plane, 2, |size| size),
            etcd: fill(Role::Etcd, &earlier.etcd, 3, odd),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Resource, ValidationContext, parse_resources};

    /// The control plane and etcd after each list of nodes in turn, a letter for each node.
    fn after(steps: &[&str]) -> (String, String) {
        let next = |earlier: Roles, nodes: &&str| {
            let hosts: Vec<_> = nodes.chars().collect();
            let spec = json!({"cloud": "metal", "nodes": {"hosts": hosts}});
            let data = json!({"kind": "cluster", "name": "c", "account": "lab", "spec": spec});
            match &parse_resources(&data, ValidationContext::default()).unwrap()[0] {
                Resource::Cluster(cluster) => cluster.roles(&earlier),
                _ => unreachable!(),
            }
        };
        let roles = steps.iter().fold(Roles::default(), next);
        (roles.control_plane.concat(), roles.etcd.concat())
    }

    #[test]
    fn roles_are_filled_from_the_first_nodes_with_etcd_odd() {
        assert_eq!(after(&["a"]), ("a".into(), "a".into()));
        assert_eq!(after(&["ab"]), ("ab".into(), "a".into()));
        assert_eq!(after(&["abcd"]), ("ab".into(), "abc".into()));
    }

    #[test]
    fn added_nodes_take_no_role_wherever_they_are_listed() {
        assert_eq!(after(&["ab", "abcde"]), ("ab".into(), "a".into()));
        assert_eq!(after(&["abc", "xyabc"]), ("ab".into(), "abc".into()));
    }

    #[test]
    fn a_member_that_leaves_is_replaced_and_etcd_stays_odd() {
        assert_eq!(after(&["abcd", "dac"]), ("ad".into(), "acd".into()));
        assert_eq!(after(&["abc", "bc"]), ("bc".into(), "b".into()));
    }
}
