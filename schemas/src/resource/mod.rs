//! Resources: the documents of desired state.
//!
//! A resource's serialized form is stored, and its digest is compared across releases. So it is
//! canonical, and leaves out defaults: a new optional field then changes no existing digest.

mod cluster;
mod conflicts;
mod controls;
mod deletion;
mod dependencies;
mod expiry;
mod grant;
mod header;
mod iam;
mod module;
mod names;
mod original;
mod placeholders;
pub(crate) mod reader;
mod route53;
mod selector;
mod size;
mod storable;
mod tags;
mod target;
mod template;
#[cfg(test)]
mod tests;
mod tgw;
mod variable_templates;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

pub use self::cluster::*;
pub use self::conflicts::ConflictIndex;
pub use self::controls::Controls;
pub use self::deletion::{Deletion, parse_deletion};
pub use self::dependencies::*;
pub use self::expiry::Expiry;
pub use self::grant::Grant;
use self::header::Header;
pub use self::iam::*;
pub use self::module::*;
pub use self::original::Original;
use self::reader::{Fields, Node, deserialize_with_reader};
pub use self::reader::{MAX_FANNED_OUT_BYTES, ValidationContext};
pub use self::route53::*;
pub use self::selector::Selector;
pub(crate) use self::size::check_size;
use self::target::Target;
pub use self::template::Template;
pub use self::tgw::*;
pub use self::variable_templates::{fill_template, names_in_template};
use crate::{AccountName, Digest, Kind, Problem, Region, ResourceId, StackId, StackRef};

const MAX_RESOURCES: usize = 20_000;

/// One document of desired state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Resource {
    Route53Zone(Box<Zone>),
    Route53Record(Box<OwnedRecord>),
    IamGroup(Box<Group>),
    IamUser(Box<User>),
    IamRole(Box<IamRole>),
    IamPolicy(Box<IamPolicy>),
    IamRetiredKey(Box<RetiredKey>),
    TgwAttachment(Box<Attachment>),
    Module(Box<Module>),
    Cluster(Box<Cluster>),
    #[serde(untagged)]
    Template(Box<Template>),
}

/// Evaluates the same expression for whichever kind a resource is.
macro_rules! for_any_kind {
    ($resource:expr, $inner:ident => $value:expr) => {
        match $resource {
            Resource::Route53Zone($inner) => $value,
            Resource::Route53Record($inner) => $value,
            Resource::IamGroup($inner) => $value,
            Resource::IamUser($inner) => $value,
            Resource::IamRole($inner) => $value,
            Resource::IamPolicy($inner) => $value,
            Resource::IamRetiredKey($inner) => $value,
            Resource::TgwAttachment($inner) => $value,
            Resource::Module($inner) => $value,
            Resource::Cluster($inner) => $value,
            Resource::Template($inner) => $value,
        }
    };
}

/// Reads a put event's `data`: one resource or a list, whose order is kept.
pub fn parse_resources(
    data: &Value,
    intake: ValidationContext<'_>,
) -> Result<Vec<Resource>, Vec<Problem>> {
    check_size(data).map_err(|why| vec![Problem::new("", why)])?;
    Ok(parse_placed(data, intake)?.into_iter().map(|(_, resource)| resource).collect())
}

/// Like [`parse_resources`], with a JSON Pointer to each resource's document.
pub(crate) fn parse_placed(
    data: &Value,
    intake: ValidationContext<'_>,
) -> Result<Vec<(String, Resource)>, Vec<Problem>> {
    reader::read(data, intake, |node| {
        let nodes = match data {
            Value::Object(_) => vec![node.clone()],
            Value::Array(list) if list.is_empty() => {
                return node.refuse("the list has no resources");
            }
            Value::Array(_) => node.items("resources", MAX_RESOURCES)?,
            _ => return node.expected("a resource or a list of them"),
        };
        let (mut paths, mut resources, mut bytes) = (BTreeMap::new(), Vec::new(), 0);
        for node in &nodes {
            storable::check_keys(node);
            storable::check_masks(node);
            for resource in Resource::read_each(node) {
                let id = resource.id();
                if let Some(earlier) = paths.insert(id.key(), node.path()) {
                    node.report(format!("duplicate resource: {id} is also at {earlier}"));
                }
                bytes += resource.fanned_out_bytes();
                resources.push((node.path().to_owned(), resource));
            }
            if resources.len() > MAX_RESOURCES || bytes > MAX_FANNED_OUT_BYTES {
                break;
            }
        }
        if resources.len() > MAX_RESOURCES {
            node.report(format!(
                "with a copy for each selected account, there are over {MAX_RESOURCES} resources"
            ));
        } else if bytes > MAX_FANNED_OUT_BYTES {
            node.report(format!("with a copy for each account, the resources take over {MAX_FANNED_OUT_BYTES} bytes: send fewer at once"));
        }
        Some(resources)
    })
}

impl Resource {
    pub fn id(&self) -> ResourceId {
        let (kind, account) = match self {
            Self::Route53Zone(it) => (Kind::Route53Zone, Some(&it.account)),
            Self::Route53Record(it) => (Kind::Route53Record, Some(&it.account)),
            Self::IamGroup(it) => (Kind::IamGroup, Some(&it.account)),
            Self::IamUser(_) => (Kind::IamUser, None),
            Self::IamRole(it) => (Kind::IamRole, Some(&it.account)),
            Self::IamPolicy(it) => (Kind::IamPolicy, Some(&it.account)),
            Self::IamRetiredKey(it) => (Kind::IamRetiredKey, Some(&it.account)),
            Self::TgwAttachment(it) => (Kind::TgwAttachment, Some(&it.account)),
            Self::Module(it) => (Kind::Module, Some(&it.account)),
            Self::Cluster(it) => (Kind::Cluster, Some(&it.account)),
            Self::Template(it) => (it.kind, it.account.as_ref()),
        };
        let name = for_any_kind!(self, it => it.name.to_string());
        let region = if let Self::Module(it) = self { it.region.as_ref() } else { None };
        ResourceId { kind, account: account.cloned(), name }.in_region(region)
    }

    pub fn revision(&self) -> Option<u64> {
        for_any_kind!(self, it => it.revision)
    }

    pub fn controls(&self) -> &Controls {
        for_any_kind!(self, it => &it.controls)
    }

    /// The resource with these controls, which [`Self::placements`] removes.
    pub fn with_controls(mut self, controls: Controls) -> Self {
        for_any_kind!(&mut self, it => it.controls = controls);
        self
    }

    /// The digest of the resource, ignoring its revision and the final dots of host names.
    pub fn digest(&self) -> Digest {
        let mut canonical = self.without_revision();
        match &mut canonical {
            Self::Route53Zone(zone) => zone.spec.records.iter_mut().for_each(Record::add_dots),
            Self::Route53Record(owned) => owned.spec.record.add_dots(),
            _ => {}
        }
        Digest::of(&canonical)
    }

    /// Each stack that the resource affects, with only the part that the stack needs. So a change
    /// in one account leaves the digests in all other accounts unchanged.
    pub fn placements(&self) -> Vec<(StackRef, Self)> {
        let stack = match self {
            Self::IamUser(user) => {
                let place = |access: &Access| {
                    let stack = StackRef { account: access.account.clone(), stack: StackId::iam() };
                    (stack, Self::IamUser(user.with_only(access).into()))
                };
                return user.spec.access.iter().map(place).collect();
            }
            Self::Template(template) => return template.placements(),
            Self::Route53Record(owned) => Some(owned.stack()),
            _ => self.id().stack(),
        };
        let part = self.without_revision().with_controls(Controls::default());
        stack.map(|stack| (stack, part)).into_iter().collect()
    }

    /// For a user, the first of its accounts. A stack's part of a user has only one.
    pub fn first_account(&self) -> Option<&AccountName> {
        match self {
            Self::IamUser(user) => user.spec.access.first().map(|access| &access.account),
            Self::Template(template) => template.stacks.first().map(|stack| &stack.account),
            _ => None,
        }
    }

    /// For a template of a zone or a record, the part that is known without its variables.
    /// Otherwise, the resource itself.
    pub fn with_placeholders(&self) -> &Self {
        match self {
            Self::Template(template) => template.partial.as_ref().unwrap_or(self),
            _ => self,
        }
    }

    /// A module's `state`, if that names one.
    pub fn existing_state(&self) -> Option<&StateSpec> {
        let Self::Module(module) = self else { return None };
        module.spec.state.as_ref().filter(|it| it.existing().is_some())
    }

    pub fn state_operation(&self) -> Option<&StateOperation> {
        if let Self::Module(module) = self { module.spec.operation.as_ref() } else { None }
    }

    /// The accounts that the resource changes besides those of its stacks. `None` if that depends
    /// on a variable.
    pub fn other_accounts(&self) -> Option<Vec<AccountName>> {
        match self {
            Self::TgwAttachment(it) => Some(it.spec.vpc.account.iter().cloned().collect()),
            Self::Module(it) => Some(it.spec.other_accounts.clone()),
            Self::Template(template) => template.other_accounts(),
            _ => Some(Vec::new()),
        }
    }

    /// Estimates the extra bytes that are stored because each of its accounts gets a copy.
    pub fn fanned_out_bytes(&self) -> usize {
        match self {
            Self::IamUser(user) => user.fanned_out_bytes(),
            Self::IamRole(_) | Self::IamPolicy(_) => crate::to_json(self).len(),
            Self::Module(module) if module.region.is_some() || module.spec.upload.is_some() => {
                crate::to_json(self).len()
            }
            Self::Template(template) => template.fanned_out_bytes(),
            _ => 0,
        }
    }

    /// The record sets that the resource declares.
    pub fn records(&self) -> &[Record] {
        match self.with_placeholders() {
            Self::Route53Zone(zone) => &zone.spec.records,
            Self::Route53Record(owned) => std::slice::from_ref(&owned.spec.record),
            _ => &[],
        }
    }

    /// The zones that the resource's `name_servers_of` records refer to.
    pub fn delegation_sources(&self) -> impl Iterator<Item = ZoneRef> {
        let account = self.id().account;
        self.records().iter().filter_map(move |set| set.delegation(account.as_ref()?))
    }

    /// For a public zone, the reference by which `name_servers_of` finds it.
    pub fn delegation_target(&self) -> Option<ZoneRef> {
        match self.with_placeholders() {
            Self::Route53Zone(zone) if zone.spec.vpcs.is_empty() => {
                Some(ZoneRef { account: zone.account.clone(), domain: zone.domain().clone() })
            }
            _ => None,
        }
    }

    fn without_revision(&self) -> Self {
        let mut copy = self.clone();
        for_any_kind!(&mut copy, it => it.revision = None);
        copy
    }

    /// The resource, or a copy for each account and region that it selects.
    fn read_each(node: &Node) -> Vec<Self> {
        let original = Original::of(node.value()).map(Arc::new);
        let named = || node.value()["account"].as_str()?.parse().ok();
        let accounts = match node.selects() {
            true => Selector::selection(node).into_iter().map(Some).collect(),
            false => vec![named()],
        };
        let takes_target = target::is_used_in(node.value());
        let read = |(account, region): (Option<AccountName>, Option<Region>)| {
            let selected = account.clone().filter(|_| node.selects());
            let mut copy = match account.filter(|_| takes_target) {
                Some(name) => {
                    let document = Target { name: &name, region: region.as_ref() }.fill(node)?;
                    Self::read(&node.with(&document), selected)?
                }
                None => Self::read(node, selected)?,
            };
            for_any_kind!(&mut copy, it => it.controls.original.clone_from(&original));
            Some(copy)
        };
        let in_each_region = |account: Option<AccountName>| {
            let regions = account.as_ref().map_or(vec![None], |it| target::regions(node, it));
            regions.into_iter().map(move |region| (account.clone(), region))
        };
        let copies = accounts.into_iter().flat_map(in_each_region).take(MAX_RESOURCES + 1);
        let all = Vec::from_iter(copies.map_while(read));
        if let Some(Self::Template(template)) = all.first() {
            template.report_unused(node);
        }
        all
    }

    fn read(node: &Node, selected: Option<AccountName>) -> Option<Self> {
        let own = ["kind", "name", "account", "region", "regions", "revision", "spec"];
        let known =
            [&own[..], &Selector::FIELDS, &Controls::FIELDS, &Dependencies::FIELDS].concat();
        let header = Header::read(&node.fields(&known)?, selected);
        let document = without_dependencies(node.value());
        let node = node.with(&document);
        let fields = &node.unchecked_fields()?;
        if header.kind == Some(Kind::Module) || header.controls.needs.variables_from.is_empty() {
            return Self::read_as_its_kind(header, fields);
        }
        let template = Template::read(&node, header, |it| Self::read_as_its_kind(it, fields));
        template.map(|template| Self::Template(template.into()))
    }

    fn read_as_its_kind(header: Header, fields: &Fields) -> Option<Self> {
        Some(match header.kind? {
            Kind::Route53Zone => Self::Route53Zone(Zone::read(header, fields)?.into()),
            Kind::Route53Record => Self::Route53Record(OwnedRecord::read(header, fields)?.into()),
            Kind::IamGroup => Self::IamGroup(Group::read(header, fields)?.into()),
            Kind::IamUser => Self::IamUser(User::read(header, fields)?.into()),
            Kind::IamRole => Self::IamRole(IamRole::read(header, fields)?.into()),
            Kind::IamPolicy => Self::IamPolicy(IamPolicy::read(header, fields)?.into()),
            Kind::IamRetiredKey => Self::IamRetiredKey(RetiredKey::read(header, fields)?.into()),
            Kind::TgwAttachment => Self::TgwAttachment(Attachment::read(header, fields)?.into()),
            Kind::Module => Self::Module(Module::read(header, fields)?.into()),
            Kind::Cluster => Self::Cluster(Cluster::read(header, fields)?.into()),
        })
    }
}

// An unknown field fails the read. Dropping it would apply part of what a newer release accepted.
deserialize_with_reader!(Resource, |node| Resource::read(node, None));

/// The document without the dependency fields in its `spec`, which the kinds' readers do not know.
fn without_dependencies(document: &Value) -> Cow<'_, Value> {
    let mut document = Cow::Borrowed(document);
    for field in Dependencies::FIELDS {
        if document["spec"].get(field).is_some() {
            document.to_mut()["spec"].as_object_mut().map(|spec| spec.remove(field));
        }
    }
    document
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
