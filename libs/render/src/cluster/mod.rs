//! A cluster's machines, as a whole terraform configuration.
//!
//! An object's address has only its machine's role and number in it, and nothing refers to the list
//! of machines but the outputs. So a further machine touches no other.

mod aws;
mod gce;
mod inventory;
mod openstack;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tfleet_schemas::{
    Account, Address, Cidr, Cloud, Cluster, ClusterSpec, Machine, Ports, Role, Roles,
};

use crate::expression::Expression;
use crate::local_name::LocalName;

/// An argument that is `None` is left out.
type Argument = (&'static str, Option<Expression>);

/// Where a machine is reached: from outside, and by the others.
struct Reach {
    address: Expression,
    private: Expression,
}

/// The configuration that is being put together.
struct Blueprint<'a> {
    /// The cluster's, in lower case.
    name: String,
    spec: &'a ClusterSpec,
    applied: Option<&'a ClusterSpec>,
    document: Value,
}

/// The content of `main.tf.json`. Its outputs are `inventory`, and `hosts` for the wait for SSH.
///
/// `applied` is the version that the machines were last given.
pub fn render_cluster(
    cluster: &Cluster,
    applied: Option<&Cluster>,
    account: &Account,
    roles: &Roles,
) -> Value {
    let (name, machines) = (cluster.name.as_str().to_ascii_lowercase(), cluster.machines());
    let mut blueprint = Blueprint {
        name,
        spec: &cluster.spec,
        applied: applied.map(|it| &it.spec),
        document: json!({}),
    };
    let reaches = match cluster.spec.cloud {
        Cloud::Aws => aws::machines(&mut blueprint, account, &machines),
        Cloud::Gce => gce::machines(&mut blueprint, &machines),
        Cloud::Openstack => openstack::machines(&mut blueprint, &machines),
        Cloud::Metal => Vec::new(),
    };
    let hosts = inventory::hosts(&cluster.spec.ssh, &machines, reaches);
    blueprint.document["output"] = json!({
        "inventory": {"value": inventory::text(&hosts, &machines, roles)},
        "hosts": {"value": inventory::endpoints(&hosts)},
    });
    blueprint.document
}

impl Blueprint<'_> {
    fn provider(&mut self, source: &str, version: &str, settings: Vec<Argument>) {
        let name = source.rsplit('/').next().unwrap_or(source);
        self.document["terraform"]["required_providers"][name] =
            json!({"source": source, "version": version});
        self.document["provider"][name] = json!(block(settings));
    }

    fn resource(&mut self, kind: &str, name: &str, arguments: Vec<Argument>) -> Address {
        self.document["resource"][kind][name] = json!(block(arguments));
        Address::new(kind, name)
    }

    fn data(&mut self, kind: &str, name: &str, arguments: Vec<Argument>) -> Address {
        self.document["data"][kind][name] = json!(block(arguments));
        format!("data.{kind}.{name}").into()
    }

    /// Each source with each of its ports, once, and the local name of its rule.
    fn openings(&self) -> Vec<(String, Cidr, Ports)> {
        let pairs = self.spec.firewall.iter().flat_map(|opening| {
            opening.from.iter().flat_map(|from| opening.ports.iter().map(move |to| (from, *to)))
        });
        let named = |(from, ports): (&Cidr, Ports)| {
            let name = LocalName::of(&format!("{}-{}", ports.protocol, ports.range()));
            (name.join("FROM", from.as_str()).to_string(), from.clone(), ports)
        };
        BTreeSet::from_iter(pairs).into_iter().map(named).collect()
    }

    /// The cluster's own tags, with those that tell whose a thing is.
    fn tags(&self, machine: Option<&Machine>) -> BTreeMap<String, String> {
        let role = machine.map(|it| ("k8s-role".to_owned(), it.role.as_str().to_owned()));
        let own = [("k8s-cluster".to_owned(), self.name.clone())].into_iter().chain(role);
        self.spec.tags.clone().into_iter().chain(own).collect()
    }
}

/// As in `node-3`.
fn local_name(machine: &Machine) -> String {
    format!("{}-{}", machine.role.as_str(), machine.index + 1)
}

/// Each further volume's suffix and size.
fn volumes(machine: &Machine) -> Vec<(String, u64)> {
    let sizes = machine.pool.volumes.iter().zip(1..);
    sizes.map(|(size, number)| (format!("volume-{number}"), *size)).collect()
}

/// The machines of a pool take the places in turn.
fn place<'a>(places: &'a [String], machine: &Machine) -> Option<&'a String> {
    places.get(machine.index.checked_rem(places.len())?)
}

/// `usual` has the sizes for the control plane, the nodes and etcd.
fn size(machine: &Machine, [control_plane, node, etcd]: [&str; 3]) -> Option<Expression> {
    text(machine.pool.size.as_deref().unwrap_or(match machine.role {
        Role::ControlPlane => control_plane,
        Role::Node => node,
        Role::Etcd => etcd,
    }))
}

/// A further zone changes whose turn it is, and must not move a machine that exists.
fn staying_in(place: &str) -> Argument {
    ignoring(&[place])
}

fn ignoring(arguments: &[&str]) -> Argument {
    ("lifecycle", Some(Expression::block([("ignore_changes", Expression::names(arguments))])))
}

fn block(arguments: Vec<Argument>) -> Option<Expression> {
    Some(Expression::block(arguments.into_iter().filter_map(|(name, it)| Some((name, it?)))))
}

fn text(text: impl ToString) -> Option<Expression> {
    Some(Expression::text(text))
}

fn given(text: Option<impl ToString>) -> Option<Expression> {
    text.map(Expression::text)
}

fn number(number: impl Into<u64>) -> Option<Expression> {
    Some(Expression::Number(number.into()))
}

fn attribute(of: &Address, name: &'static str) -> Option<Expression> {
    Some(Expression::Attribute(of.clone(), name))
}

fn only(item: Option<Expression>) -> Option<Expression> {
    item.map(|item| Expression::List(vec![item]))
}
