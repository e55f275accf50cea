//! The time of day.

pub fn now() -> tfleet_schemas::Moment {
    tfleet_schemas::Moment(jiff::Timestamp::now())
}
