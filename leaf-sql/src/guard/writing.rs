//! Making the mark, and bringing it up to date.

use leaf_core::{ErrorKind, NewKey, Result};
use leaf_driver::{MARK_NAME, warn_of_no_mark};

use super::{
    Guard,
    dialect::{Renewal, Replication},
    mark::{Mark, Reading},
    reading::{Access, Found},
};
use crate::{Dialect, Fault, Table, driver::no_rows_on};

impl<D: Dialect> Guard<D> {
    /// Makes the mark match the server, whatever it said before.
    pub async fn renew(&self) -> Result<()> {
        let Found::Reading(reading) = self.read().await? else { return Ok(()) };
        if reading.mark.is_none() {
            self.insert_blank_mark().await?;
        }
        self.make_data_signal().await?;
        let Found::Reading(reading) = self.read().await? else { return Ok(()) };
        self.write(&reading, &self.replication(&reading).await?, "TRUE").await
    }

    /// Gives a store that has no mark one, if this user may. Says whether it tried anything.
    pub(super) async fn complete(&self, reading: &Reading) -> Result<bool> {
        // A narrow counter is another program's, and widening it would look like a restore.
        let is_ours = self.rows.pool.config.marks_by_itself() && self.has_wide_counter();
        let lacks_mark = reading.mark.is_none() && is_ours;
        let lacks_data_signal = reading.mark.is_some() && reading.data == Some(0);
        if self.lock().has_tried_to_complete || !(lacks_mark || lacks_data_signal) {
            return Ok(false);
        }
        let made = async {
            if lacks_mark {
                self.insert_blank_mark().await?;
            }
            self.make_data_signal().await
        };
        match made.await {
            Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
            Err(error) if error.is_retryable() => return Ok(false),
            Err(error) => warn_of_no_mark(&self.rows.pool.config, &error),
            Ok(()) => {}
        }
        self.lock().has_tried_to_complete = true;
        Ok(true)
    }

    /// Whether a mark that is intact lacks something that the server now shows.
    pub(super) fn is_outdated(&self, reading: &Reading, replication: &Replication) -> bool {
        let Some(mark) = &reading.mark else { return false };
        let server = server_to_record(reading, replication);
        let can_hold_heirs = self.rows.table.shape().description.is_some();
        (mark.data == 0 && reading.data.is_some() && self.lock().signals.data == Access::Readable)
            || (reading.server.is_some() && mark.server != server)
            || (reading.server.is_some() && can_hold_heirs && mark.heirs != replication.heirs)
    }

    /// Rewrites an intact mark, unless it or a signal has changed since the `reading`. A restore in
    /// between would otherwise be taken into the new mark.
    pub(super) async fn update(&self, reading: &Reading, replication: &Replication) -> Result<()> {
        let Some(mark) = &reading.mark else { return Ok(()) };
        let table = &*self.rows.table;
        let mut condition = format!("{} = {}", self.number(), mark.number());
        if let Some(data) = reading.data.filter(|_| self.lock().signals.data == Access::Readable) {
            condition += &format!(" AND COALESCE({}, 0) = {data}", self.dialect.data_signal(table));
        }
        if let Some(server) = reading.server {
            condition += &format!(" AND {} = {server}", self.dialect.server_signal());
        }
        self.write(reading, replication, &condition).await
    }

    async fn write(
        &self,
        reading: &Reading,
        replication: &Replication,
        condition: &str,
    ) -> Result<()> {
        let table = &*self.rows.table;
        let touch = table.touch();
        let description = D::literal(&Mark::description(&replication.heirs));
        let assign = |number: &str| match table.shape().description {
            Some(_) => format!("description = CONCAT({number}, {description}){touch}"),
            None => format!("{} = {number}{touch}", table.counter),
        };
        let server = server_to_record(reading, replication);
        let statement = |has_data_signal: bool| {
            let renewal = Renewal {
                is_mark: &self.is_mark(),
                condition,
                has_data_signal,
                server,
                assign: &assign,
            };
            self.dialect.renewal(table, &renewal)
        };
        let has_data_signal = self.lock().signals.data == Access::Readable;
        let needs_new_server = reading.mark.as_ref().is_some_and(|mark| mark.server != server);
        match self.rows.pool.query(statement(has_data_signal)).await {
            // This user may read the data signal but not write it. The server still has to be recorded.
            Err(failure) if failure.error.kind() == ErrorKind::Denied && needs_new_server => {
                self.rows.pool.query(statement(false)).await?
            }
            written => written?,
        };
        Ok(())
    }

    /// It records no signal yet, and so matches any server.
    async fn insert_blank_mark(&self) -> Result<()> {
        let table: &Table = &self.rows.table;
        let blank = NewKey::default().with_first_id(table.holds.offset());
        let insert = self.rows.insert_unless_there(MARK_NAME, &blank);
        no_rows_on(self.rows.pool.run(&insert).await, &[Fault::Duplicate]).map(drop)
    }

    /// A user who may not make it goes without, and the audit says so.
    async fn make_data_signal(&self) -> Result<()> {
        let schema = self.dialect.data_schema(&self.rows.table);
        if schema.is_empty() || self.lock().signals.data == Access::Refused {
            return Ok(());
        }
        for statement in schema {
            match self.rows.pool.query(statement).await {
                Err(failure) if failure.error.is_retryable() => return Err(failure.error),
                _ => {}
            }
        }
        self.probe().await.map(drop)
    }
}

fn server_to_record(reading: &Reading, replication: &Replication) -> i64 {
    reading.server.filter(|_| !replication.is_a_cluster).unwrap_or(0)
}
