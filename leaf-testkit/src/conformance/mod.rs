//! The store contract, as functions that panic when it is broken.

pub mod batches;
pub mod contract;
pub mod edits;
pub mod races;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use leaf_core::{Key, backend::SegmentStore};

pub type Store = Arc<dyn SegmentStore>;
pub type Connect<'a> = &'a dyn Fn() -> LocalBoxFuture<'static, Store>;
pub type Tamper<'a> = &'a dyn Fn(Key, Edit) -> LocalBoxFuture<'static, ()>;

/// A change made behind the store's back, as an operator or a fault might make it.
///
/// This enum will not grow, so that a test can match on it in full.
///
/// ```
/// # use leaf_testkit::Edit;
/// let statement = |edit: Edit| match edit {
///     Edit::Delete => "DELETE FROM ids".to_owned(),
///     Edit::SetNextId(id) => format!("UPDATE ids SET max_id = {id}"),
///     Edit::SetStep(step) => format!("UPDATE ids SET step = {step}"),
/// };
/// assert_eq!(statement(Edit::SetStep(0)), "UPDATE ids SET step = 0");
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Edit {
    /// Remove the key.
    Delete,
    /// Write this next free ID, even if it is lower.
    SetNextId(i64),
    /// Write this step, even if it is below 1.
    SetStep(i64),
}

/// Gives a store the whole contract, as named tests in a module `conformance`.
///
/// The argument is an `async fn() -> impl SegmentStore`, and every call of it must reach the same
/// counters. The tests use fresh keys and never wipe or delete what they did not create.
///
/// A second argument, an `async fn(Key, Edit)` that applies an [`Edit`] with the database's own
/// client, adds the tests for deleted keys, lowered counters and bad steps.
///
/// An attribute before the first argument, such as `#[ignore]`, goes on every test. The arguments
/// are used in nested modules, so start a path with `crate` and not with `super`.
#[macro_export]
macro_rules! conformance_tests {
    (#[$attribute:meta] $connect:expr $(, $tamper:expr)? $(,)?) => {
        $crate::conformance_tests!(@all [#[$attribute]] $connect $(, $tamper)?);
    };
    ($connect:expr $(, $tamper:expr)? $(,)?) => {
        $crate::conformance_tests!(@all [] $connect $(, $tamper)?);
    };
    (@all $attribute:tt $connect:expr $(, $tamper:expr)?) => {
        mod conformance {
            use super::*;

            $crate::conformance_tests!(@group $attribute contract, $connect, [];
                create_is_idempotent
                create_refuses_bad_values
                reserve_gives_adjacent_ranges_of_the_size_asked
                reserve_never_creates_a_key
                reserve_is_all_or_nothing_at_the_ceiling
                counter_below_the_floor_is_left_alone
                counter_at_or_above_the_floor_is_advanced
                reserve_never_wraps
                large_ids_keep_their_digits
                keys_are_compared_byte_for_byte
                keys_stay_text
                update_raises_and_never_lowers
                stored_step_is_reported
                list_pages_through_every_key
                audit_has_findings_and_remedies
                last_ids_are_issued_then_exhausted
                counter_never_falls_when_an_allocator_leaves
            );
            $crate::conformance_tests!(@group $attribute batches, $connect, [];
                batches_answer_each_key_in_the_order_asked
                one_bad_key_fails_alone_in_a_batch
                keys_stay_apart_and_stay_text_in_a_batch
                a_key_twice_in_a_batch_gets_two_ranges
                overlapping_batches_never_overlap_or_deadlock
                racing_batches_create_each_key_once
                many_keys_open_at_once
            );
            $crate::conformance_tests!(@group $attribute races, $connect, [];
                racing_reservations_never_overlap
                racing_for_the_last_ids_never_overlaps
                racing_raises_lose_no_reservation
                racing_creates_make_one_counter
                many_allocators_share_a_key
                cancelled_reservations_leave_the_store_sound
            );
            $($crate::conformance_tests!(@group $attribute edits, $connect, [$tamper];
                deleted_key_is_never_restarted
                lowered_counter_stops_the_sequence
                bad_stored_steps_never_move_the_counter_back
            );)?
        }
    };
    (@group $attribute:tt $module:ident, $connect:expr, $tamper:tt; $($name:ident)*) => {
        $($crate::conformance_tests!(@one $attribute $module $name, $connect, $tamper);)*
    };
    (@one [$($attribute:tt)*] $module:ident $name:ident, $connect:expr, [$($tamper:expr)?]) => {
        #[test]
        $($attribute)*
        fn $name() {
            $crate::block_on($crate::conformance::$module::$name(
                &|| Box::pin(async {
                    ::std::sync::Arc::new(($connect)().await) as $crate::conformance::Store
                }),
                $(&|key, edit| Box::pin(($tamper)(key, edit)),)?
            ));
        }
    };
}

pub(crate) async fn next_free(store: &dyn SegmentStore, key: &Key) -> i64 {
    store.get(key).await.expect("get").expect("the key exists").next_id()
}
