//! Prints five IDs from a counter in `./leaf.db`. Each run gives new ones.

use leaf_sqlite::{Allocator, NewKey, SqliteStore};

#[tokio::main(flavor = "current_thread")]
async fn main() -> leaf_sqlite::Result<()> {
    let allocator = Allocator::new(SqliteStore::connect("sqlite://leaf.db").await?);
    let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    for _ in 0..5 {
        println!("{}", orders.next_id().await?);
    }
    Ok(())
}
