//! Turns desired state into terraform JSON.
