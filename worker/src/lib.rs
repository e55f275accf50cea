//! Takes jobs and runs terraform for them.
