//! Turns events into desired state and jobs.
