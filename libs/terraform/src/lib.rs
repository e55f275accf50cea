//! Runs terraform behind a state gateway and a provider gate.
