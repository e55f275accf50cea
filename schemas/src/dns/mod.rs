//! DNS names and record data, each in one spelling.

mod field;
mod name;
mod record_type;
mod structured;
mod svcb;
pub mod txt;
mod value;

pub use name::DnsName;
pub use record_type::RecordType;
pub(crate) use value::{MAX_VALUE_BYTES, canonical_value};
