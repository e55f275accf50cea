//! Desired state, scheduling and leases in Redis.
