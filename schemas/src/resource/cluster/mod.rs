//! The `cluster` kind.

mod access;
mod host;
mod pool;
mod roles;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::access::{Addresses, Opening, Ports, Ssh};
pub use self::host::Host;
pub use self::pool::Pool;
pub use self::roles::{Machine, Role, Roles};
use super::header::{Header, MAX_REVISION, selectable};
use super::module::read_environment;
use super::reader::{Fields, Node};
use super::{is_default, tags};
use crate::{AccountName, Cidr, Controls, Label};

/// Leaves room for `-control-1000-volume-10` in the 63 characters of a GCE name.
const MAX_NAME_BYTES: usize = 36;
/// EC2's limit, which is the lowest.
const MAX_USER_DATA_BYTES: usize = 16_384;
const MAX_LISTED: usize = 50;

/// The machines of a Kubernetes cluster, and their Kubespray inventory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct Cluster {
    pub name: Label,
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: ClusterSpec,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cloud {
    Aws,
    Gce,
    Openstack,
    Metal,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ClusterSpec {
    pub cloud: Cloud,
    /// The worker nodes.
    pub nodes: Pool,
    /// The first two nodes if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control_plane: Option<Pool>,
    /// The first three nodes if absent, or the first of fewer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub etcd: Option<Pool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// The name of a key pair, or on GCE a public key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<String>,
    /// The network, on GCE and OpenStack. On AWS the subnets determine the VPC.
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Option<String>,
    /// On AWS, machines are spread over these subnets in turn. GCE takes one subnet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subnets: Vec<String>,
    /// On GCE and OpenStack, machines are spread over these zones in turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zones: Vec<String>,
    /// The GCE project.
    #[serde(default, skip_serializing_if = "is_default")]
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub addresses: Addresses,
    /// OpenStack's network of floating addresses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub floating_pool: Option<String>,
    /// The pod network, which OpenStack's ports must allow. Kubespray's default if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_network: Option<Cidr>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub firewall: Vec<Opening>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub user_data: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ssh: Ssh,
    /// Environment variables for the provider, such as `OS_AUTH_URL`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub environment: BTreeMap<String, String>,
    /// The configured steps that follow each apply, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_apply: Vec<Label>,
}

impl Cloud {
    /// The cloud's required fields, and its optional fields beyond the common ones.
    fn fields(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Aws => (&["image", "subnets"], &[]),
            Self::Gce => (&["image", "project", "zones"], &["network", "subnets"]),
            Self::Openstack => (&["image", "network"], &["zones", "floating_pool", "pod_network"]),
            Self::Metal => (&[], &[]),
        }
    }
}

impl Cluster {
    pub(super) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name =
            header.name.and_then(|name| name.checked_text(read_name).and_then(|_| name.parse()));
        let spec = ClusterSpec::read(&fields.required("spec")?)?;
        let Header { account, revision, controls, .. } = header;
        Some(Self { name: name?, account: account?, revision, controls, spec })
    }
}

impl ClusterSpec {
    fn pools(&self) -> impl Iterator<Item = (Role, &Pool)> {
        let pools = [self.control_plane.as_ref(), Some(&self.nodes), self.etcd.as_ref()];
        let roles = [Role::ControlPlane, Role::Node, Role::Etcd];
        roles.into_iter().zip(pools).filter_map(|(role, pool)| Some((role, pool?)))
    }

    fn read(node: &Node) -> Option<Self> {
        const ANYWHERE: [&str; 6] =
            ["cloud", "nodes", "control_plane", "etcd", "ssh", "after_apply"];
        const IN_CLOUDS: [&str; 6] =
            ["key", "addresses", "firewall", "tags", "user_data", "environment"];
        node.entries()?;
        let cloud: Cloud = node.member("cloud").choice("cloud")?;
        let (required, own) = cloud.fields();
        let shared = if cloud == Cloud::Metal { &[][..] } else { &IN_CLOUDS };
        let fields = node.fields(&[&ANYWHERE[..], shared, required, own].concat())?;
        required.iter().for_each(|name| drop(fields.required(name)));

        let text = |name| fields.optional(name)?.checked_text(read_reference);
        let pool = |node: Node| Pool::read(&node, cloud);
        let openings = fields.list("firewall", "rules", MAX_LISTED);
        let spec = Self {
            cloud,
            control_plane: fields.optional("control_plane").and_then(pool),
            etcd: fields.optional("etcd").and_then(pool),
            image: text("image"),
            key: text("key"),
            network: text("network"),
            subnets: read_references(
                &fields,
                "subnets",
                if cloud == Cloud::Gce { 1 } else { MAX_LISTED },
            ),
            zones: read_references(&fields, "zones", MAX_LISTED),
            project: text("project"),
            addresses: fields
                .optional("addresses")
                .and_then(|it| it.choice("kind of address"))
                .unwrap_or_default(),
            floating_pool: text("floating_pool"),
            pod_network: fields.parse("pod_network"),
            firewall: openings.iter().filter_map(Opening::read).collect(),
            tags: fields.optional("tags").and_then(|it| tags::read(&it)).unwrap_or_default(),
            user_data: fields.optional("user_data").and_then(|it| it.checked_text(read_user_data)),
            ssh: fields.optional("ssh").and_then(|it| Ssh::read(&it)).unwrap_or_default(),
            environment: read_environment(&fields),
            after_apply: fields.sequence("after_apply", "steps", MAX_LISTED),
            nodes: fields.required("nodes").and_then(pool)?,
        };
        if node.is_input() {
            spec.check(node, &fields);
        }
        Some(spec)
    }

    fn check(&self, node: &Node, fields: &Fields) {
        if let Some(even) = self.etcd.as_ref().map(Pool::len).filter(|members| members % 2 == 0) {
            let why = format!("{even} members survive no more failures than {}", even - 1);
            node.report_at("etcd", format!("etcd needs an odd number of members: {why}"));
        }
        if (self.cloud, self.addresses) == (Cloud::Openstack, Addresses::Floating) {
            fields.required("floating_pool");
        }
        if self.cloud == Cloud::Gce && self.key.is_some() && self.ssh.user.is_none() {
            node.report_at("key", "on GCE, a key needs ssh.user");
        }
        let is_label = |text: &str| {
            text.len() <= 63 && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '-'))
        };
        if self.cloud == Cloud::Gce && !self.tags.iter().all(|(k, v)| is_label(k) && is_label(v)) {
            node.report_at("tags", "GCE's labels have up to 63 lower-case letters, digits, _ or -");
        }
        let mut settings = BTreeMap::new();
        for Host { name, variables } in self.pools().flat_map(|(_, pool)| &pool.hosts) {
            for (key, value) in variables {
                if settings.insert((name, key), value).is_some_and(|other| other != value) {
                    node.report(format!("the host {name} has two values for {key}"));
                }
            }
        }
    }
}

fn read_name(text: &str) -> Result<String, String> {
    let is_valid = text.len() <= MAX_NAME_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_valid.then(|| text.to_owned()).ok_or(format!(
        "{text:?} is not a cluster name, which starts each host's name: use up to {MAX_NAME_BYTES} letters, digits or -, and a letter first"
    ))
}

/// The name or the id of something in a cloud.
fn read_reference(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        name if (1..=2000).contains(&name.len()) && !name.contains(char::is_control) => {
            Ok(name.to_owned())
        }
        _ => Err("expected one line, of up to 2,000 bytes"),
    }
}

fn read_references(fields: &Fields, name: &str, max: usize) -> Vec<String> {
    let Some(list) = fields.optional(name) else { return Vec::new() };
    let items = list.items(name, max);
    if items.as_ref().is_some_and(Vec::is_empty) {
        list.report("the list is empty");
    }
    items.iter().flatten().filter_map(|item| item.checked_text(read_reference)).collect()
}

/// Removes a byte order mark and CRLF line endings, either of which would break a script's `#!`
/// line.
fn read_user_data(text: &str) -> Result<String, String> {
    // Every CR before a line's end goes, so that a second reading changes nothing.
    let lines = text.trim_start_matches('\u{feff}').split_inclusive('\n').map(|line| {
        match line.strip_suffix('\n') {
            Some(content) => format!("{}\n", content.trim_end_matches('\r')),
            None => line.to_owned(),
        }
    });
    match lines.collect::<String>() {
        data if data.len() <= MAX_USER_DATA_BYTES => Ok(data),
        _ => Err(format!("user data has at most {MAX_USER_DATA_BYTES} bytes")),
    }
}
