//! The steps of intake that need no server, for `scripts/fuzz`.

use tfleet_ledger::Known;
use tfleet_schemas::{Accounts, Event};

use crate::fan_out::{audit_entries, fan_out};
use crate::{AccessSettings, RolloutSettings};

/// Says whether an empty ledger would accept a publisher's event.
pub fn admit(event: &Event, accounts: &Accounts) -> bool {
    let (requests, known) = (event.request.requests(), Known::default());
    let who = AccessSettings::default().publisher(None).sending(event);
    requests.iter().for_each(|request| drop(who.without_secrets(request)));
    let is_allowed = who.authorize_event(event, &requests, &known).is_empty();
    let Ok(accepted) = fan_out(event, &requests, &known, &who.authors(), accounts) else {
        return false;
    };
    let waves = serde_json::json!({"waves": [{"env": "test"}], "size": 1});
    let rollout: RolloutSettings = serde_json::from_value(waves).expect("the waves are valid");
    let is_staged = rollout.stage(&accepted, "", accounts).is_some();
    is_allowed && !audit_entries(event, "", &accepted, is_staged).is_empty()
}
