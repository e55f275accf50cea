//! The machines of one role.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Cloud, Host, read_reference};
use crate::resource::is_default;
use crate::resource::reader::Node;

const MAX_MACHINES: usize = 1000;
const MAX_GIB: u64 = 65_536;
const MAX_VOLUMES: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Pool {
    /// How many machines to create.
    #[serde(skip_serializing_if = "is_default")]
    pub count: usize,
    /// On bare metal, the existing machines.
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Vec<Host>,
    /// The instance type, machine type or flavor.
    #[serde(skip_serializing_if = "is_default")]
    pub size: Option<String>,
    /// The root volume, in GiB.
    #[serde(skip_serializing_if = "is_default")]
    pub root_volume: Option<u64>,
    /// Further volumes for each machine, in GiB.
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<u64>,
    /// AWS's instance profile, or GCE's service account.
    #[serde(skip_serializing_if = "is_default")]
    pub identity: Option<String>,
}

impl Pool {
    pub(super) fn len(&self) -> usize {
        self.count + self.hosts.len()
    }

    pub(super) fn read(node: &Node, cloud: Cloud) -> Option<Self> {
        if cloud == Cloud::Metal {
            return Self::read_hosts(&node.fields(&["hosts"])?.required("hosts")?);
        }
        let known = ["count", "size", "root_volume", "volumes", "identity"];
        let fields = node.fields(&known[..if cloud == Cloud::Openstack { 4 } else { 5 }])?;
        let positive = |node: &Node, max| match node.integer(max)? {
            0 if node.is_input() => node.refuse("the number has to be at least 1"),
            number => Some(number),
        };
        let text = |node: Node| node.checked_text(read_reference);
        let volumes = fields.list("volumes", "volumes", MAX_VOLUMES);
        // OpenStack's flavors differ between installations, so there is no default.
        let size = if cloud == Cloud::Openstack {
            fields.required("size")
        } else {
            fields.optional("size")
        };
        Some(Self {
            hosts: Vec::new(),
            size: size.and_then(text),
            root_volume: fields.optional("root_volume").and_then(|it| positive(&it, MAX_GIB)),
            volumes: volumes.iter().filter_map(|it| positive(it, MAX_GIB)).collect(),
            identity: fields.optional("identity").and_then(text),
            count: positive(&fields.required("count")?, MAX_MACHINES as u64)? as usize,
        })
    }

    /// The hosts' order matters: roles go to the first ones.
    fn read_hosts(list: &Node) -> Option<Self> {
        let (items, mut names) = (list.items("hosts", MAX_MACHINES)?, BTreeSet::new());
        if items.is_empty() && list.is_input() {
            return list.refuse("the list has no hosts");
        }
        let read = |item: &Node| match item.parse::<Host>()? {
            host if names.insert(host.name.clone()) || !item.is_input() => Some(host),
            host => item.refuse(format!("duplicate: {} is listed twice", host.name)),
        };
        let hosts: Vec<_> = items.iter().filter_map(read).collect();
        (hosts.len() == items.len()).then(|| Self { hosts, ..Self::default() })
    }
}
