//! What a family may read.

use tfleet_bucket::Manifest;
use tfleet_render::Configuration;
use tfleet_terraform::State;

use crate::context::RunContext;

/// A stack as a run has it, for reading.
#[derive(Clone, Copy)]
pub(crate) struct StackView<'a> {
    pub(crate) cx: &'a RunContext<'a>,
    pub(crate) manifest: &'a Manifest,
    pub(crate) state: &'a State,
    pub(crate) configuration: &'a Configuration,
}
