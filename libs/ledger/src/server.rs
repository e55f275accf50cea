//! Whether the Redis server is one that a ledger can live in.

use redis::InfoDict;

use crate::codec::Fields;
use crate::{Error, Ledger, SingletonTask, keys};

const OLDEST_VERSION: u32 = 7;

impl Ledger {
    /// Refuses a server that would lose the ledger's keys, or cannot run its scripts.
    pub async fn check_server(&self) -> Result<(), Error> {
        // A user that may not ask can still run a fleet.
        let Ok((info,)) = self.query::<(InfoDict,)>(redis::pipe().cmd("INFO")).await else {
            return Ok(());
        };
        let text = |name| info.get::<String>(name).unwrap_or_default();
        let (version, policy) = (text("redis_version"), text("maxmemory_policy"));
        let major = version.split('.').next().and_then(|it| it.parse::<u32>().ok());
        Err(Error::Unsuitable(if major.is_some_and(|major| major < OLDEST_VERSION) {
            format!("it is version {version}: use {OLDEST_VERSION} or later")
        } else if text("cluster_enabled") == "1" {
            "it is in cluster mode, in which one script cannot use all the keys: turn that off"
                .to_owned()
        } else if !["", "noeviction"].contains(&policy.as_str()) {
            format!(
                "with `maxmemory-policy {policy}` it may evict leases and events: set `maxmemory-policy noeviction`"
            )
        } else {
            return Ok(());
        }))
    }

    /// Fails if Redis is unreachable, full or read-only.
    pub async fn check_writable(&self) -> Result<(), Error> {
        self.query(redis::pipe().pset_ex(keys::single("probe"), "", 1000).ignore()).await
    }

    /// Makes a rebuild due if Redis has restarted or failed over, since either may have lost writes.
    pub async fn notice_restart(&self) -> Result<(), Error> {
        let info = self.query::<(InfoDict,)>(redis::pipe().cmd("INFO").arg("server")).await;
        let Some(id) = info.ok().and_then(|(info,)| info.get::<String>("run_id")) else {
            return Ok(());
        };
        let (known,): (Option<String>,) =
            self.query(redis::pipe().get(keys::single("server"))).await?;
        if known.as_ref() == Some(&id) {
            return Ok(());
        }
        let mut reset = redis::pipe();
        reset
            .atomic()
            .del(&[SingletonTask::Rebuild.key(), SingletonTask::CheckSelectors.key()])
            .set(keys::single("server"), id);
        self.query(&reset).await
    }

    /// Redis settings under which accepted events can be lost, each as a sentence.
    pub async fn unsafe_settings(&self) -> Result<Vec<String>, Error> {
        // Managed services withhold CONFIG, but INFO shows all but the fsync policy.
        let (info,): (InfoDict,) = self.query(redis::pipe().cmd("INFO")).await?;
        let fsync = self
            .query::<(Fields,)>(redis::pipe().cmd("CONFIG").arg("GET").arg("appendfsync"))
            .await;
        let fsync = fsync.ok().and_then(|(mut config,)| config.remove("appendfsync"));

        let mut warnings = Vec::new();
        if info.get::<u8>("aof_enabled") == Some(0) {
            warnings
                .push("a restart of Redis loses accepted events: set `appendonly yes`".to_owned());
        } else if let Some(policy) = fsync.filter(|policy| policy != "always") {
            warnings.push(format!(
                "with `appendfsync {policy}`, a power cut loses accepted events: set `appendfsync always`"
            ));
        }
        Ok(warnings)
    }
}
