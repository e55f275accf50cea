//! The file that `--out` writes and `--reviewed` reads.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_schemas::{ReviewedPlans, StackRef, StackResult};

use crate::bad_input::BadInput;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct ReviewFile {
    format: u32,
    plans: ReviewedPlans,
}

pub(crate) fn write(path: &Path, results: &[StackResult]) -> Result<(), BadInput> {
    let plans = results.iter().map(|it| (it.stack.to_string(), it.outcome.verdict.digests.clone()));
    let plans = plans.filter(|(_, digests)| !digests.is_empty()).collect();
    let text = format!("{:#}\n", serde_json::json!(ReviewFile { format: FORMAT, plans }));
    fs::write(path, text).map_err(|why| BadInput(format!("cannot write {}: {why}", path.display())))
}

pub(crate) fn read(path: &Path) -> Result<ReviewedPlans, BadInput> {
    let refuse = |why: String| BadInput(format!("{}: {why}", path.display()));
    let bytes = fs::read(path).map_err(|why| refuse(why.to_string()))?;
    decode(&encoding_rs::UTF_8.decode(&bytes).0).map_err(refuse)
}

fn decode(text: &str) -> Result<ReviewedPlans, String> {
    let other = |why: String| format!("this is no file of `tfleet submit --dry-run --out`: {why}");
    let value: Value = serde_json::from_str(text).map_err(|why| other(why.to_string()))?;
    if let Some(format) = value["format"].as_u64().filter(|it| *it != u64::from(FORMAT)) {
        return Err(format!(
            "it has format {format} and this release reads {FORMAT}: upgrade tfleet"
        ));
    }
    let ReviewFile { plans, .. } =
        serde_json::from_str(text).map_err(|why| other(why.to_string()))?;
    plans
        .keys()
        .try_for_each(|it| it.parse::<StackRef>().map(drop))
        .map_err(|why| other(why.to_string()))?;
    Ok(plans)
}
