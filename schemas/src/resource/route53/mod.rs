//! The `route53_zone` and `route53_record` kinds.

mod conflicts;
mod health_check;
mod owned;
mod record;
mod routing;
mod values;
mod zone;
mod zone_ref;

pub use health_check::HealthCheck;
pub use owned::{OwnedRecord, OwnedRecordSpec};
pub use record::{Alias, Delegation, Record};
pub use routing::{Geolocation, Policy, Routing};
pub use zone::{Undeclared, Zone, ZoneSpec, ZoneVpc};
pub use zone_ref::ZoneRef;
