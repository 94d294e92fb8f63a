//! Prints five IDs.
//!
//! `cargo run -p leaf-mysql --example mysql -- mysql://app:secret@localhost/shop`

use leaf_mysql::{Allocator, MySqlStore, NewKey};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give the store's URL")?;
    let allocator = Allocator::new(MySqlStore::connect(url).await?);
    let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    for _ in 0..5 {
        println!("{}", orders.next_id().await?);
    }
    Ok(())
}
