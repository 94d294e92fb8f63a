use std::io::Write;

use leaf_any::{Allocator, ErrorKind, Key, NewKey, Options, backend::SeriesWidth};

use crate::{
    connect::Stores,
    values::{self, Ceiling, count},
};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Next {
    #[arg(value_parser = values::key)]
    key: Key,
    /// How many IDs to print
    #[arg(short = 'n', long, default_value_t = 1, value_parser = count())]
    count: u64,
    /// Create the key, starting at 1, if the store does not have it
    #[arg(long)]
    create: bool,
    #[command(flatten)]
    ceiling: Ceiling,
}

impl Next {
    pub async fn run(self, stores: Stores, out: &mut impl Write) -> anyhow::Result<()> {
        let allocator = Allocator::builder(stores.store).ceiling(self.ceiling.get()).build()?;
        if self.create {
            allocator.queue().create(&self.key, &NewKey::default()).await?;
        }
        let series = SeriesWidth::of_key(allocator.queue(), &self.key).await?;
        let width = series.and_then(|series| series.ceiling()).unwrap_or(i64::MAX);
        let options = Options::default().ceiling(width.min(self.ceiling.get()));
        // Not a sequence, whose buffer would leave a gap between two runs.
        let ids = match allocator.reserve_with(&self.key, self.count, options).await {
            Err(error) if error.kind() == ErrorKind::UnknownKey => anyhow::bail!(
                "the store has no key {:?}: if it is new, add --create; if it was lost, use \
                 `leaf create --start` with a number above every ID issued",
                self.key
            ),
            ids => ids?,
        };
        Ok(ids.into_iter().try_for_each(|id| writeln!(out, "{id}"))?)
    }
}
