//! The `route53_record` kind.

use schemars::JsonSchema;
use serde::Serialize;

use super::Record;
use crate::resource::header::{Header, MAX_REVISION, selectable};
use crate::resource::is_default;
use crate::resource::names::read_zone_name;
use crate::resource::reader::Fields;
use crate::{AccountName, Controls, DnsName, Label, StackId, StackRef};

/// One record set, in a zone that another resource declares.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = selectable)]
#[non_exhaustive]
pub struct OwnedRecord {
    pub name: Label,
    /// The zone's account.
    pub account: AccountName,
    /// Orders the versions of this resource.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(range(max = MAX_REVISION))]
    pub revision: Option<u64>,
    #[serde(flatten)]
    pub controls: Controls,
    pub spec: OwnedRecordSpec,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OwnedRecordSpec {
    /// The name of the `route53_zone`.
    pub zone: DnsName,
    /// The zone's domain, if it differs from the zone resource's name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub domain: Option<DnsName>,
    /// Adopt the record set if it already exists in AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    #[serde(flatten)]
    pub record: Record,
}

impl OwnedRecord {
    pub fn domain(&self) -> &DnsName {
        self.spec.domain.as_ref().unwrap_or(&self.spec.zone)
    }

    pub(in crate::resource) fn stack(&self) -> StackRef {
        StackRef { account: self.account.clone(), stack: StackId::route53(self.spec.zone.as_str()) }
    }

    pub(in crate::resource) fn read(header: Header, fields: &Fields) -> Option<Self> {
        let name = header.name.and_then(|name| name.parse());
        let node = fields.required("spec")?;
        let fields = node.fields(&[&["zone", "domain", "adopt"], &Record::FIELDS[..]].concat())?;
        let zone = read_zone_name(&fields.required("zone")?)?;
        let domain = fields
            .optional("domain")
            .map_or(Some(zone.clone()), |domain| read_zone_name(&domain))?;
        let record = Record::read(&node, &fields, &domain)?;
        if record.is_managed_by_route53(&domain) {
            node.report(format!(
                "the {} at a zone's apex is managed by Route 53",
                record.record_type
            ));
        } else if record.local_target() == Some(&record.name) {
            node.report("the alias leads back to itself");
        }
        let domain = Some(domain).filter(|domain| *domain != zone);
        let spec = OwnedRecordSpec { zone, domain, adopt: fields.flag("adopt"), record };
        Some(Self {
            name: name?,
            account: header.account?,
            revision: header.revision,
            controls: header.controls,
            spec,
        })
    }
}
