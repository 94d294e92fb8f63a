//! What a server says of itself.

use std::collections::HashMap;

use leaf_core::backend::{
    Finding,
    Safety::{AtRisk, Safe, Unsafe},
};
use leaf_driver::{judge_setting, look_alike_risk};

/// The reply to `INFO`.
pub(crate) struct Info(pub String);

/// The replies to `CONFIG GET`, which are empty if that is denied.
pub(crate) type Settings = HashMap<String, String>;

impl Info {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields().find(|(field, _)| *field == name).map(|(_, value)| value)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(':'))
    }

    pub fn product(&self) -> String {
        match self.get("valkey_version") {
            Some(version) => format!("Valkey {version}"),
            None => format!("Redis {}", self.get("redis_version").unwrap_or_default()),
        }
    }

    /// Others give a `redis_version` too, but also one of their own.
    pub fn imitation(&self) -> Option<Finding> {
        let server = self.0.split('#').find(|section| section.starts_with(" Server"));
        let names =
            server.unwrap_or_default().lines().filter_map(|line| line.split_once("_version:"));
        let other =
            names.map(|(name, _)| name).find(|name| !["redis", "valkey", "gcc"].contains(name));
        other.or(self.get("mvcc_depth").map(|_| "KeyDB")).map(|name| look_alike_risk(name, "Redis"))
    }

    pub fn persistence(&self, settings: &Settings) -> Finding {
        // `CONFIG SET` alone is forgotten at the next restart.
        const REMEDY: &str = "set appendonly yes and appendfsync always, also in the config file";
        let setting = |name: &str| settings.get(name).map(String::as_str);
        let syncing = [
            ("always", Safe, "every write is synced"),
            ("everysec", AtRisk, "power loss can lose writes"),
            ("no", AtRisk, "power loss can lose writes"),
        ];
        match self.get("aof_enabled") {
            Some("0") => {
                Finding::unsafe_because("AOF is off, so a crash rolls counters back", REMEDY)
            }
            Some("1") if setting("no-appendfsync-on-rewrite") == Some("yes") => Finding::at_risk(
                "the AOF is not synced while it is rewritten",
                "set no-appendfsync-on-rewrite no",
            ),
            Some("1") => judge_setting("appendfsync", setting("appendfsync"), &syncing, REMEDY),
            other => judge_setting("aof_enabled", other, &[], REMEDY),
        }
    }

    pub fn eviction(&self) -> Finding {
        let policy = self.get("maxmemory_policy");
        let verdict = match policy.map(|policy| policy.split('-').next()) {
            Some(Some("noeviction" | "volatile")) => Some((Safe, "no counter is evicted")),
            Some(Some("allkeys")) => Some((Unsafe, "a counter can be evicted")),
            _ => None,
        };
        let known = policy.zip(verdict).map(|(policy, (safety, effect))| (policy, safety, effect));
        judge_setting("maxmemory-policy", policy, known.as_slice(), "set it to noeviction")
    }

    /// Finding out which keys those are would take a scan of the whole database.
    pub fn expiry(&self, database: i64) -> Option<Finding> {
        let mut figures = self.get(&format!("db{database}"))?.split(',');
        figures.find(|figure| figure.starts_with("expires=") && *figure != "expires=0")?;
        Some(Finding::at_risk(
            "some keys in this database expire, and a counter among them would start again",
            "see that no counter has a TTL, or give the counters a database of their own",
        ))
    }

    /// `None` for a primary.
    pub fn odd_role(&self) -> Option<Finding> {
        let role = match self.get("role") {
            Some("master") => return None,
            Some("slave") if self.get("slave_read_only") == Some("0") => Some("writable replica"),
            Some("slave") => Some("replica"),
            role => role,
        };
        let known = [
            ("replica", AtRisk, "it takes no writes"),
            ("writable replica", Unsafe, "its primary can give the same IDs"),
            ("active-replica", Unsafe, "its peer can give the same IDs"),
        ];
        Some(judge_setting("the server's role", role, &known, "connect to the one primary"))
    }
}
