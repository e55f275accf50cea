//! The provider's schema: fetched once, kept on disk, and cut down for each run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use prost::Message;
use tfleet_schemas::Digest;

use super::grpc::Status;
use super::provider::Provider;
use crate::error::IoContext;
use crate::{DataDir, Environment, Error};

const FILE: &str = "schema-2.pb";

/// The file on disk.
#[derive(Message)]
pub(crate) struct Schema {
    #[prost(uint32, tag = "1")]
    pub(super) protocol: u32,
    #[prost(message, required, tag = "2")]
    types: Types,
    #[prost(message, required, tag = "3")]
    identities: Identities,
}

/// `GetProviderSchema.Response`, with each schema left as bytes. Decoding drops the schemas of
/// list resources and state stores: tfleet runs no `terraform query`, and sets the backend itself.
#[derive(Message)]
struct Types {
    #[prost(bytes = "bytes", optional, tag = "1")]
    provider: Option<Bytes>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    resources: BTreeMap<String, Bytes>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    data_sources: BTreeMap<String, Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    diagnostics: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "5")]
    provider_meta: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    capabilities: Option<Bytes>,
    #[prost(btree_map = "string, bytes", tag = "7")]
    functions: BTreeMap<String, Bytes>,
    #[prost(btree_map = "string, bytes", tag = "8")]
    ephemeral_resources: BTreeMap<String, Bytes>,
    #[prost(btree_map = "string, bytes", tag = "11")]
    actions: BTreeMap<String, Bytes>,
}

#[derive(Message)]
struct Capabilities {
    /// The provider works without having been asked for its schema.
    #[prost(bool, tag = "2")]
    schema_optional: bool,
}

/// The schema of a resource type, or of `provider_meta`.
#[derive(Message)]
struct BlockSchema {
    #[prost(message, required, tag = "2")]
    block: Block,
}

#[derive(Message)]
struct Block {
    #[prost(message, repeated, tag = "2")]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(bool, tag = "5")]
    optional: bool,
    #[prost(bool, tag = "6")]
    computed: bool,
}

/// `GetResourceIdentitySchemas.Response`.
#[derive(Message)]
struct Identities {
    #[prost(btree_map = "string, bytes", tag = "1")]
    resources: BTreeMap<String, Bytes>,
}

/// The two schema responses for one run.
#[derive(Debug, Clone, Default)]
pub(super) struct Trimmed {
    pub(super) types: Bytes,
    pub(super) identities: Bytes,
}

impl Schema {
    /// Reads the schema from `folder`, first fetching it if it is absent or damaged.
    pub(crate) async fn load(
        folder: &Path,
        binary: &Path,
        environment: &Environment,
        data: &DataDir,
    ) -> Result<Self, Error> {
        let path = folder.join(FILE);
        let cached =
            std::fs::read(&path).ok().and_then(|bytes| Self::decode(Bytes::from(bytes)).ok());
        if let Some(schema) = cached.filter(Self::is_usable) {
            return Ok(schema);
        }
        let schema = Self::fetch(binary, environment, data).await?;
        let save = || {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&schema.encode_to_vec())?;
            file.as_file().sync_all()?;
            Ok(file.persist(&path)?)
        };
        save().at("write", &path)?;
        Ok(schema)
    }

    /// Uses a process of its own: one that has served its schema holds five times the memory.
    async fn fetch(
        binary: &Path,
        environment: &Environment,
        data: &DataDir,
    ) -> Result<Self, Error> {
        let unusable =
            |why: &dyn std::fmt::Display| Error::Provider(format!("gave no usable schema: {why}"));
        let provider = Provider::start(binary, environment, data).await?;
        let method = if provider.protocol == 5 { "GetSchema" } else { "GetProviderSchema" };
        let types = provider.call(method, &[]).await.map_err(|status| unusable(&status.message))?;
        let identities = match provider.call("GetResourceIdentitySchemas", &[]).await {
            Err(Status { code: Status::UNIMPLEMENTED, .. }) => Bytes::new(),
            answer => answer.map_err(|status| unusable(&status.message))?,
        };
        let schema = Self {
            protocol: provider.protocol,
            types: Types::decode(types).map_err(|error| unusable(&error))?,
            identities: Identities::decode(identities).map_err(|error| unusable(&error))?,
        };
        schema.is_usable().then_some(schema).ok_or_else(|| {
            unusable(&"the provider needs GetProviderSchema to be called in every process")
        })
    }

    fn is_usable(&self) -> bool {
        let capabilities =
            Capabilities::decode(self.types.capabilities.clone().unwrap_or_default());
        self.types.diagnostics.is_empty() && capabilities.is_ok_and(|it| it.schema_optional)
    }

    /// Changes with any attribute of these resource types.
    pub(crate) fn digest_of(&self, types: &[&str]) -> Digest {
        Digest::of(&Vec::from_iter(
            types.iter().map(|it| self.types.resources.get(*it).map(|it| &it[..])),
        ))
    }

    /// The attributes of a resource type that no configuration can set.
    pub(super) fn read_only(&self, kind: &str) -> Option<BTreeSet<String>> {
        let all = attributes(self.types.resources.get(kind)?.clone())?;
        let read_only = all.into_iter().filter(|it| it.computed && !it.optional);
        Some(read_only.map(|it| it.name).collect())
    }

    pub(super) fn provider_meta(&self) -> Bytes {
        self.types.provider_meta.clone().unwrap_or_default()
    }

    pub(super) fn trim(&self, wanted: &BTreeSet<&str>) -> Trimmed {
        let keep = |all: &BTreeMap<String, Bytes>| {
            let found = wanted.iter().filter_map(|name| all.get_key_value(*name));
            found.map(|(name, schema)| (name.clone(), schema.clone())).collect()
        };
        let types = Types {
            provider: self.types.provider.clone(),
            resources: keep(&self.types.resources),
            data_sources: keep(&self.types.data_sources),
            diagnostics: Vec::new(),
            provider_meta: self.types.provider_meta.clone(),
            capabilities: self.types.capabilities.clone(),
            functions: keep(&self.types.functions),
            ephemeral_resources: keep(&self.types.ephemeral_resources),
            actions: keep(&self.types.actions),
        };
        let identities = Identities { resources: keep(&self.identities.resources) };
        Trimmed {
            types: types.encode_to_vec().into(),
            identities: identities.encode_to_vec().into(),
        }
    }
}

pub(super) fn attributes(schema: Bytes) -> Option<Vec<Attribute>> {
    Some(BlockSchema::decode(schema).ok()?.block.attributes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sort_of_schema_is_trimmed_to_the_names_in_use() {
        // The numbers of resources, data sources, functions, ephemeral resources and actions in
        // the protocol's `GetProviderSchema.Response`.
        let encode = |names: &[u8]| -> Vec<u8> {
            let entry = |field: u8, name: u8| [field << 3 | 2, 6, 0x0a, 1, name, 0x12, 1, 0];
            let entries = |field| names.iter().flat_map(move |name| entry(field, *name));
            [2, 3, 7, 8, 11].into_iter().flat_map(entries).collect()
        };
        let types = Types::decode(&encode(b"ab")[..]).unwrap();
        let schema = Schema { types, ..Schema::default() };

        assert_eq!(schema.trim(&["b", "c"].into()).types, encode(b"b"));
    }
}
