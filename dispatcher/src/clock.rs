//! The wall clock.

use tfleet_schemas::Moment;

pub(crate) fn now() -> Moment {
    Moment(jiff::Timestamp::now())
}
