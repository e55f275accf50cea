//! Short-lived proofs of who a caller is: browsers' sessions, and the command line's vouchers.

use std::time::Duration;

use serde_json::json;
use tfleet_schemas::{Digest, EventKey, Secret};

use crate::codec::millis;
use crate::{Error, Ledger, keys, script};

impl Ledger {
    /// Stores who has signed in, and gives the cookie's value. Only its digest is kept.
    pub async fn begin_session(&self, who: &str, life: Duration) -> Result<Secret, Error> {
        let cookie = Secret::random();
        self.set_for(session_key(cookie.expose()), who, life).await?;
        Ok(cookie)
    }

    pub async fn session(&self, cookie: &str) -> Result<Option<String>, Error> {
        self.get(session_key(cookie)).await
    }

    pub async fn end_session(&self, cookie: &str) -> Result<(), Error> {
        self.query(redis::pipe().del(session_key(cookie)).ignore()).await
    }

    /// Gives a secret that shows that an event's sender can write to the ledger, and so could do
    /// anything anyway.
    pub async fn issue_voucher(&self, event: &EventKey) -> Result<Secret, Error> {
        let voucher = Secret::random();
        self.set_for(keys::of("voucher", event), voucher.expose(), self.retention().events).await?;
        Ok(voucher)
    }

    pub async fn is_voucher(&self, event: &EventKey, offered: &str) -> Result<bool, Error> {
        Ok(self
            .get(keys::of("voucher", event))
            .await?
            .is_some_and(|own| Secret::new(own).matches(offered)))
    }

    async fn set_for(&self, key: String, value: &str, life: Duration) -> Result<(), Error> {
        self.invoke::<bool>(&script::SET, json!({"key": key, "value": value, "ttl": millis(life)}))
            .await
            .map(drop)
    }

    async fn get(&self, key: String) -> Result<Option<String>, Error> {
        let (value,) = self.query(redis::pipe().get(key)).await?;
        Ok(value)
    }
}

fn session_key(cookie: &str) -> String {
    keys::of("session", Digest::of(cookie))
}
