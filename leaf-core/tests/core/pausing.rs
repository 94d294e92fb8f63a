//! Losses at chosen moments of a pause, a resumption and a levelling.

use std::time::Duration;

use leaf_core::{ErrorKind::*, backend::*, *};
use leaf_testkit::assert_fails;
use tokio::{sync::oneshot, time::sleep};

use crate::guarded::{Stores, key, take_ten};

const READ_OF_THE_STAGE: &str = "get ~leaf/witness/stage";
const FAR_ABOVE: i64 = 1_000_000_000;

async fn recover(store: impl SegmentStore) {
    Recovery::by_margin().run(&StoreQueue::new(store)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_state_follows_a_pause_and_an_interrupted_resumption() {
    let stores = Stores::with_orders().await;
    let state = async || stores.process().witness_state().await.unwrap();
    assert!(!stores.process().resume_witness().await.unwrap());
    stores.witness.fail("", Unavailable);
    assert!(!stores.process().pause_witness().await.unwrap());
    assert_eq!(take_ten(&stores.process()).await.unwrap(), 1);
    stores.witness.stop_failing();
    assert_eq!(state().await, WitnessState::Paused);

    stores.primary.fail("list", Unavailable);
    assert_fails(stores.process().resume_witness().await, Unavailable, "list");
    assert_eq!(state().await, WitnessState::Resuming);
    stores.primary.stop_failing();
    assert!(stores.process().resume_witness().await.unwrap());
    assert_eq!(state().await, WitnessState::Required);
    assert_eq!(stores.witness.next_id("orders").await, 11);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_from_before_the_pause_stops_the_pair() {
    let stores = Stores::with_orders().await;
    let backup = stores.primary.backup().await;
    stores.process().pause_witness().await.unwrap();
    take_ten(&stores.process()).await.unwrap();
    stores.primary.load_snapshot(backup);
    assert_fails(take_ten(&stores.process()).await, CounterMovedBack, "was paused");
    assert_fails(stores.process().resume_witness().await, CounterMovedBack, "was paused");
    assert_fails(stores.process().pause_witness().await, CounterMovedBack, "was paused");
}

#[tokio::test(start_paused = true)]
async fn a_dump_from_within_the_pause_stops_the_pair_until_a_recovery() {
    let stores = Stores::with_orders().await;
    stores.process().pause_witness().await.unwrap();
    let backup = stores.primary.backup().await;
    take_ten(&stores.process()).await.unwrap();
    stores.primary.load_dump(backup);
    assert_fails(take_ten(&stores.process()).await, CounterMovedBack, "was paused");
    recover(stores.process()).await;
    assert!(take_ten(&stores.process()).await.unwrap() > FAR_ABOVE);
}

#[tokio::test(start_paused = true)]
async fn a_primary_can_be_recovered_while_its_paused_witness_is_away() {
    let stores = Stores::with_orders().await;
    let backup = stores.primary.backup().await;
    stores.process().pause_witness().await.unwrap();
    stores.primary.load_dump(backup);
    recover(stores.primary.clone()).await;
    assert!(take_ten(&stores.process()).await.unwrap() > FAR_ABOVE);
}

/// Both recoveries move the stage to the same number, which the witness has passed in between.
#[tokio::test(start_paused = true)]
async fn a_second_recovery_that_the_witness_missed_still_needs_a_resumption() {
    let stores = Stores::with_orders().await;
    stores.process().pause_witness().await.unwrap();
    let [first, second] = [stores.primary.backup().await, stores.primary.backup().await];
    stores.primary.load_dump(first);
    recover(stores.process()).await;
    stores.process().resume_witness().await.unwrap();

    stores.witness.fail("", Unavailable);
    stores.primary.load_dump(second);
    recover(stores.process()).await;
    let issued = take_ten(&stores.process()).await.unwrap();
    stores.witness.stop_failing();
    for _ in 0..2 {
        assert_eq!(stores.process().witness_state().await.unwrap(), WitnessState::Resuming);
    }
    assert!(stores.process().resume_witness().await.unwrap());
    assert_eq!(stores.witness.next_id("orders").await, issued + 10);
    assert_eq!(stores.process().witness_state().await.unwrap(), WitnessState::Required);
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_was_set_back_cannot_be_paused() {
    let stores = Stores::with_orders().await;
    stores.primary.load_dump(stores.primary.backup().await);
    stores.witness.fail("", Unavailable);
    assert_fails(stores.process().pause_witness().await, CounterMovedBack, "restored");
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_during_a_resumption_leaves_the_witness_paused() {
    let stores = Stores::with_orders().await;
    stores.process().pause_witness().await.unwrap();
    let backup = stores.primary.backup().await;
    take_ten(&stores.process()).await.unwrap();
    let primary = stores.primary.clone();
    stores.primary.before("list", async move { primary.load_snapshot(backup) });
    assert_fails(stores.process().resume_witness().await, CounterMovedBack, "was paused");
}

#[tokio::test(start_paused = true)]
async fn a_running_process_heeds_the_end_of_a_pause() {
    let stores = Stores::with_orders().await;
    let running = stores.process();
    running.pause_witness().await.unwrap();
    take_ten(&running).await.unwrap();
    stores.process().resume_witness().await.unwrap();
    let first = take_ten(&running).await.unwrap();
    assert_eq!(stores.witness.next_id("orders").await, first + 10);
}

#[tokio::test(start_paused = true)]
async fn a_paused_process_asks_its_witness_again_and_so_sees_through_a_snapshot() {
    let stores = Stores::with_orders().await;
    let running = stores.process();
    running.pause_witness().await.unwrap();
    stores.witness.fail("", Unavailable);
    take_ten(&running).await.unwrap();
    let backup = stores.primary.backup().await;

    stores.witness.stop_failing();
    stores.process().resume_witness().await.unwrap();
    let issued = take_ten(&stores.process()).await.unwrap();
    sleep(Duration::from_secs(6)).await;
    stores.primary.load_snapshot(backup);
    assert!(take_ten(&running).await.unwrap() >= issued + 10);
}

/// The process found that the witness vouches for the primary. While its reservation is on its way
/// past the guard, a whole pause comes and is lost.
#[tokio::test(start_paused = true)]
async fn a_range_that_passed_the_guard_is_given_up_after_a_lost_pause() {
    for is_recovered_meanwhile in [false, true] {
        let stores = Stores::with_orders().await;
        stores.primary.load_dump(stores.primary.backup().await);
        let (tell, issued_in_the_pause) = oneshot::channel();
        let others = stores.clone();
        stores.primary.before("pass the guard for orders", async move {
            // So that the pause begins and is lost between two polls of the waiting process.
            sleep(Duration::from_millis(100)).await;
            others.process().level_after_a_loss().await.unwrap();
            let backup = others.primary.backup().await;
            others.process().pause_witness().await.unwrap();
            tell.send(take_ten(&others.process()).await.unwrap()).unwrap();
            others.primary.load_dump(backup);
            if is_recovered_meanwhile {
                others.primary.clone().before(READ_OF_THE_STAGE, async move {
                    recover(others.process()).await;
                    others.process().resume_witness().await.unwrap();
                });
            }
        });
        let answer = take_ten(&stores.process()).await;
        assert_eq!(issued_in_the_pause.await.unwrap(), 1);
        if is_recovered_meanwhile {
            assert!(answer.unwrap() > FAR_ABOVE);
        } else {
            assert_fails(answer, CounterMovedBack, "was paused");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_loss_during_a_levelling_keeps_the_guard_on() {
    let stores = Stores::with_orders().await;
    let backups = [stores.primary.backup().await, stores.primary.backup().await];
    let [first, second] = backups;
    take_ten(&stores.process()).await.unwrap();
    stores.primary.load_dump(first);
    let primary = stores.primary.clone();
    stores.witness.before("list", async move {
        // The stage is read again once every key is level.
        primary.clone().before(READ_OF_THE_STAGE, async move { primary.load_dump(second) });
    });
    assert_fails(stores.process().level_after_a_loss().await, Unavailable, "set back again");
    assert!(stores.primary.state().check().is_err());

    assert_eq!(stores.process().level_after_a_loss().await.unwrap(), Some(Side::Primary));
    assert_eq!(stores.primary.state(), History::Intact);
    assert_eq!(stores.primary.next_id("orders").await, 11);
}

#[tokio::test(start_paused = true)]
async fn a_counter_that_moves_during_its_levelling_still_ends_level() {
    let stores = Stores::with_orders().await;
    let raise_to = |next_id| Change::default().with_next_id(next_id);
    stores.witness.update(&key("orders"), &raise_to(500)).await.unwrap();
    let pair = stores.process();
    let lag = pair.lags(&[key("orders")]).await.remove(0).unwrap().unwrap();
    stores.primary.update(&key("orders"), &raise_to(200)).await.unwrap();
    pair.sync(&[lag]).await.remove(0).unwrap();
    assert_eq!(stores.primary.next_id("orders").await, 500);
}

#[tokio::test(start_paused = true)]
async fn the_mark_is_renewed_only_on_a_primary_that_is_level() {
    let stores = Stores::with_orders().await;
    let backup = stores.primary.backup().await;
    take_ten(&stores.process()).await.unwrap();
    stores.primary.load_dump(backup);
    stores.process().renew_mark().await.unwrap();
    assert_eq!(stores.primary.next_id("orders").await, 11);
}

/// A recovery would otherwise leave that key low.
#[tokio::test(start_paused = true)]
async fn a_listing_fails_rather_than_leave_out_a_key_of_the_witness() {
    let stores = Stores::with_orders().await;
    stores.witness.create(&key("lost"), &NewKey::default()).await.unwrap();
    stores.primary.fail("get lost", Unavailable);
    assert_fails(stores.process().list(&PageRequest::default()).await, Unavailable, "get lost");
}

/// The process still goes by a pause that has ended. Its range is lost and issued again, and the
/// next pause begins, all before it reads the stage.
#[tokio::test(start_paused = true)]
async fn a_range_from_between_two_pauses_is_given_up() {
    let stores = Stores::with_orders().await;
    let running = stores.process();
    running.pause_witness().await.unwrap();
    take_ten(&running).await.unwrap();
    stores.process().resume_witness().await.unwrap();
    let backup = stores.primary.backup().await;
    let (tell, issued_by_another) = oneshot::channel();
    let others = stores.clone();
    stores.primary.before("reserve orders", async move {
        others.primary.clone().before(READ_OF_THE_STAGE, async move {
            others.primary.load_dump(backup);
            others.process().level_after_a_loss().await.unwrap();
            tell.send(take_ten(&others.process()).await.unwrap()).unwrap();
            others.process().pause_witness().await.unwrap();
        });
    });
    let first = take_ten(&running).await.unwrap();
    assert_eq!((issued_by_another.await.unwrap(), first), (11, 21));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_was_retired_in_a_pause_keeps_the_witness_from_vouching() {
    let retirement = Change::default().with_next_id(MAX_ID + 1);
    for is_retired_on_the_witness in [false, true] {
        let stores = Stores::with_orders().await;
        let backup = stores.primary.backup().await;
        stores.process().pause_witness().await.unwrap();
        take_ten(&stores.process()).await.unwrap();
        stores.primary.update(&key("orders"), &retirement).await.unwrap();
        assert_fails(stores.process().resume_witness().await, Exhausted, "\"orders\"");
        assert_eq!(stores.process().witness_state().await.unwrap(), WitnessState::Resuming);
        if is_retired_on_the_witness {
            stores.witness.update(&key("orders"), &retirement).await.unwrap();
            assert!(stores.process().resume_witness().await.unwrap());
        }
        stores.primary.load_dump(backup);
        let kind = if is_retired_on_the_witness { Exhausted } else { CounterMovedBack };
        assert_fails(Allocator::new(stores.process()).reserve("orders", 10).await, kind, "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_witness_that_denies_its_user_can_be_paused() {
    let stores = Stores::with_orders().await;
    let running = stores.process();
    take_ten(&running).await.unwrap();
    stores.witness.fail("", Denied);
    assert!(!stores.process().pause_witness().await.unwrap());
    assert_eq!(take_ten(&running).await.unwrap(), 21);
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_confirmed_only_once_the_witness_has_recorded_it() {
    let stores = Stores::with_orders().await;
    stores.witness.fail("", Unavailable);
    stores.process().pause_witness().await.unwrap();
    stores.witness.fail("create", Denied);
    assert_fails(stores.process().confirm_witness_state().await, Denied, "in the witness");
    stores.witness.stop_failing();
    assert_eq!(stores.process().confirm_witness_state().await.unwrap(), WitnessState::Paused);
}
