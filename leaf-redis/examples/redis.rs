//! Prints five IDs.
//!
//! `cargo run -p leaf-redis --example redis -- redis://localhost`

use leaf_redis::{Allocator, NewKey, RedisStore};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give the store's URL")?;
    let allocator = Allocator::new(RedisStore::connect(url).await?);
    let orders = allocator.sequence_or_create("orders", NewKey::default()).await?;
    for _ in 0..5 {
        println!("{}", orders.next_id().await?);
    }
    Ok(())
}
