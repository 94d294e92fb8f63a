use std::io::Write;

use comfy_table::{CellAlignment, Table, presets::NOTHING};
use leaf_any::backend::{Counter, StoreQueue};
use leaf_server::CounterJson;

use super::selection::Prefix;
use crate::store::Listing;

#[derive(clap::Args)]
pub struct List {
    /// Print a JSON array, with IDs as strings
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    prefix: Prefix,
}

impl List {
    pub async fn run(self, store: StoreQueue, out: &mut impl Write) -> anyhow::Result<()> {
        let Listing { counters, unreadable } = self.prefix.counters(&store).await?;
        unreadable.after(self.print(&counters, out))
    }

    fn print(&self, counters: &[Counter], out: &mut impl Write) -> anyhow::Result<()> {
        if self.json {
            let counters: Vec<CounterJson> = counters.iter().map(CounterJson::from).collect();
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&counters)?)?);
        }
        let mut table = Table::new();
        table.load_preset(NOTHING).set_header(["KEY", "NEXT ID", "STEP", "DESCRIPTION"]);
        table.add_rows(counters.iter().map(|counter| {
            [
                counter.key().to_string(),
                if counter.is_retired() {
                    "retired".to_owned()
                } else {
                    counter.next_id().to_string()
                },
                counter.step().map_or("-".to_owned(), |step| step.to_string()),
                // Another program may have written it, and it must not steer the terminal.
                counter.description().unwrap_or_default().replace(char::is_control, " "),
            ]
        }));
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            if matches!(index, 1 | 2) {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        Ok(writeln!(out, "{}", table.trim_fmt())?)
    }
}
