use std::{
    sync::atomic::{AtomicU64, Ordering::SeqCst},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use leaf_core::*;

use crate::mock::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_chain_is_unbroken_under_threads() {
    let chain = Chained::new(open(Policy::fixed(7)).await.1);
    let tasks = [(); 4].map(|()| chain.clone()).map(|chain| {
        tokio::spawn(async move {
            let mut links = Vec::new();
            for _ in 0..5000 {
                links.push(chain.next_id().await.unwrap());
            }
            links
        })
    });
    let mut links = futures_util::future::try_join_all(tasks).await.unwrap().concat();
    links.sort();
    assert_eq!((links.len(), links[0].0), (20_000, None));
    assert!(links.windows(2).all(|pair| pair[1].0 == Some(pair[0].1) && pair[0].1 < pair[1].1));
}

#[tokio::test]
async fn time_ordered_ids_decode_rise_and_refuse_to_overflow() {
    static NOW: AtomicU64 = AtomicU64::new(0);
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    let clock = || UNIX_EPOCH + Duration::from_secs(NOW.load(SeqCst));
    let make = async |bits| {
        let format = TimeFormat::new(at(100), 10 * SECOND, bits).unwrap();
        (TimeOrdered::new(open(Policy::fixed(10)).await.1, format).with_clock(clock), format)
    };
    let (ids, format) = make(2).await;
    for (now, tick, counter) in [(125, 2, 1), (50, 2, 2), (130, 3, 3)] {
        NOW.store(now, SeqCst);
        let id = ids.next_id().await.unwrap();
        assert_eq!(id, tick << 2 | counter);
        assert_eq!(format.decode(id).unwrap(), (at(100 + tick as u64 * 10), counter));
    }
    assert_eq!(kind(ids.next_id().await), ErrorKind::Exhausted);
    assert_eq!(kind(make(62).await.0.next_id().await), ErrorKind::Exhausted);
    NOW.store(99, SeqCst);
    assert_eq!(kind(make(32).await.0.next_id().await), ErrorKind::InvalidInput);
    for id in [0, -1, i64::MIN, i64::MAX] {
        assert_eq!(kind(format.decode(id)), ErrorKind::InvalidInput);
    }
    for (tick, bits) in
        [(Duration::ZERO, 32), (MS / 2 * 3, 32), (Duration::MAX, 32), (MS, 0), (MS, 63)]
    {
        assert_eq!(kind(TimeFormat::new(UNIX_EPOCH, tick, bits)), ErrorKind::InvalidInput);
    }
}

#[tokio::test]
async fn the_default_format_carries_the_system_time() {
    let (before, format) = (SystemTime::now(), TimeFormat::default());
    let id = TimeOrdered::new(open(Policy::adaptive()).await.1, format).next_id().await.unwrap();
    let (time, counter) = format.decode(id).unwrap();
    assert!((before - SECOND..=SystemTime::now()).contains(&time));
    assert_eq!((counter, format.ceiling()), (1, u32::MAX.into()));
}
