//! Runs the target that `TFLEET_FUZZ_TARGET` names under libFuzzer.
#![no_main]

use std::sync::LazyLock;

use tfleet_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("TFLEET_FUZZ_TARGET").unwrap_or_default();
    TARGETS.into_iter().find(|(name, _)| *name == wanted).expect("no such target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET(input);
});
