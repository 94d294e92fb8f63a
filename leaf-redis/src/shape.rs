//! How a layout spells a counter in Redis, and the commands that read and change one.

use std::time::SystemTime;

use leaf_core::{
    Error, Key, NewKey, Result,
    backend::{Change, Config, Counter, Layout, Request, Reservation},
};
use redis::{Cmd, ToRedisArgs};

/// Sent whole each time, so that a restart or a failover cannot leave the server without them.
macro_rules! script {
    ($shape:expr, $($file:literal),+) => {
        if $shape.is_cosid {
            concat!(include_str!("scripts/string.lua"), $(include_str!($file)),+)
        } else {
            concat!(include_str!("scripts/hash.lua"), $(include_str!($file)),+)
        }
    };
}

/// The counter, the step and the description as stored.
pub(crate) type Fields = (Option<Vec<u8>>, Option<Vec<u8>>, Option<Vec<u8>>);
/// Whether the script moved the counter, and the counter and the step as they were before.
pub(crate) type Advanced = (bool, Option<Vec<u8>>, Option<Vec<u8>>);

pub(crate) struct Shape {
    /// What goes before and after a key.
    affixes: (String, &'static str),
    is_cosid: bool,
    offset: i64,
}

impl Shape {
    pub fn of(config: &Config) -> Self {
        Self::new(config.layout(), config.table())
    }

    pub fn new(layout: &Layout, table: &str) -> Self {
        let is_cosid = *layout == Layout::Cosid;
        let affixes =
            if is_cosid { (format!("{table}:{{"), "}.adder") } else { (format!("{table}:"), "") };
        Self { affixes, is_cosid, offset: layout.holds().offset() }
    }

    pub fn name(&self, key: &str) -> String {
        [&self.affixes.0, key, self.affixes.1].concat()
    }

    pub fn key_in<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(&self.affixes.0)?.strip_suffix(self.affixes.1)
    }

    /// With `accepted` histories, the script first checks that the server has one of them.
    pub fn reserve(&self, request: &Request, accepted: Option<&str>) -> Cmd {
        let lowest = (request.floor() - self.offset).max(0);
        let highest = Some(request.highest_start().saturating_sub(self.offset))
            .filter(|highest| *highest >= 0);
        let script = match accepted {
            Some(_) => {
                script!(self, "scripts/guard.lua", "scripts/at_most.lua", "scripts/reserve.lua")
            }
            None => script!(self, "scripts/at_most.lua", "scripts/reserve.lua"),
        };
        self.run(
            script,
            request.key(),
            (request.size(), lowest, number_or_blank(highest), accepted),
        )
    }

    pub fn create(&self, key: &Key, new: &NewKey, accepted: Option<&str>) -> Cmd {
        let script = match accepted {
            Some(_) => script!(self, "scripts/guard.lua", "scripts/create.lua"),
            None => script!(self, "scripts/create.lua"),
        };
        self.run(
            script,
            key,
            (new.first_id() - self.offset, new.step(), new.description(), accepted),
        )
    }

    pub fn update(&self, key: &Key, change: &Change) -> Result<Cmd> {
        if self.is_cosid && change.step().is_some() {
            return Err(Error::invalid("the cosid layout stores no step: set it in the policy"));
        }
        let values =
            [change.next_id().map(|id| id - self.offset), change.step()].map(number_or_blank);
        Ok(self.run(script!(self, "scripts/at_most.lua", "scripts/update.lua"), key, &values))
    }

    pub fn read(&self, key: &Key) -> Cmd {
        if self.is_cosid {
            // `MGET` would take a value of another type for a missing one.
            return self.run(
                concat!(include_str!("scripts/string.lua"), "return read(KEYS[1])"),
                key,
                0,
            );
        }
        let mut read = redis::cmd("HMGET");
        read.arg(self.name(key.as_str())).arg(&["max_id", "step", "description"]);
        read
    }

    /// A command that runs a script on the key, the time and `values`.
    fn run(&self, script: &str, key: &Key, values: impl ToRedisArgs) -> Cmd {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut command = redis::cmd("EVAL");
        command.arg(script).arg(1).arg(self.name(key.as_str())).arg(now).arg(values);
        command
    }

    pub fn reservation(
        &self,
        request: &Request,
        (moved, stored, step): Advanced,
    ) -> Result<Reservation> {
        let key = request.key();
        let before =
            self.counter(key, (stored, step, None))?.ok_or_else(|| Error::unknown_key(key))?;
        let answer = request.try_against(&before)?;
        if answer.range().is_some() != moved {
            return Err(Error::invalid_counter(key, "oddly spelt"));
        }
        Ok(answer)
    }

    pub fn counter(
        &self,
        key: &Key,
        (stored, step, description): Fields,
    ) -> Result<Option<Counter>> {
        let [stored, step, description] = [stored, step, description]
            .map(|field| field.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
        if stored.is_none() && step.is_none() {
            return Ok(None);
        }
        let stored = stored.as_deref().unwrap_or("missing");
        let number = stored.parse::<i64>().ok().filter(|number| *number >= 0);
        let number = number.ok_or_else(|| Error::invalid_counter(key, stored))?;
        let counter = Counter::new(key.clone(), number.saturating_add(self.offset));
        Ok(Some(counter.with_step(step.and_then(|s| s.parse().ok())).with_description(description)))
    }
}

fn number_or_blank(number: Option<i64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}
