//! All that is particular to one family of kinds. The families do not know of each other.

mod direct;
mod existing;
mod exported;
mod family;
mod iam;
mod route53;
mod tgw;
mod view;

use tfleet_schemas::{Reason, StackId};

pub(crate) use self::direct::{DirectOutcome, DirectPlan, PlanRequest};
pub(crate) use self::existing::find_existing;
pub use self::exported::{Export, Exported, Managed};
#[cfg(test)]
pub(crate) use self::family::Found;
pub(crate) use self::family::{
    DirectChange, DirectWrite, Family, Listing, Refusal, StackView, Stage, Undeclared,
    disabled_kind,
};
pub(crate) use self::route53::DIRECT_TYPES;
pub use self::route53::LiveZone;
use crate::error::Failure;

/// The family of a stack, fresh for one run. A new family is registered here.
pub(crate) fn of(stack: &StackId) -> Result<Box<dyn Family>, Failure> {
    Ok(match stack.family() {
        "iam" => Box::<iam::IamFamily>::default(),
        "route53" => Box::<route53::Route53Family>::default(),
        "tgw" => Box::<tgw::TgwFamily>::default(),
        other => {
            let message = format!("this worker's release has no stacks of the family {other}");
            return Err(Failure::permanent(Reason::NotFound, message));
        }
    })
}
