//! How a stack is planned and applied: from configuration that tfleet generates, or from a module.

mod driver;
mod generated;
mod module;
mod terraform;

pub(crate) use self::driver::{Applied, Driver, Phase, Plan, PlanScope, Resolution, RunScope};
pub(crate) use self::generated::GeneratedDriver;
pub(crate) use self::module::ModuleDriver;
#[cfg(test)]
pub(crate) use self::terraform::Terraform;
