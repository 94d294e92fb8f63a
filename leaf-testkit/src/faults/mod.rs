//! Faults on real servers, under a load that checks every ID.
//!
//! `LEAF_TEST_ROUNDS` sets how often each fault is injected. The default is 2.

mod load;
pub mod many_keys;
mod proxy;
pub mod runtimes;
pub mod scenarios;
mod turns;
pub mod witness;

pub use self::{
    load::Load,
    proxy::{Link, Proxy},
};

/// How often to inject each fault.
///
/// # Panics
/// If `LEAF_TEST_ROUNDS` is not a number from 1 to 1000.
pub fn rounds() -> u32 {
    let Ok(text) = std::env::var("LEAF_TEST_ROUNDS") else { return 2 };
    let rounds = text.parse().ok().filter(|rounds| (1..=1000).contains(rounds));
    rounds.unwrap_or_else(|| panic!("LEAF_TEST_ROUNDS is from 1 to 1000, not {text:?}"))
}

/// Gives a store on a server the fault tests, in a module `faults`.
///
/// It takes the store's type, which must be a [`Backend`](leaf_core::backend::Backend), and a
/// [`Recipe`](crate::servers::Recipe) for the server.
#[doc(hidden)]
#[macro_export]
macro_rules! fault_tests {
    ($store:ty, $recipe:expr $(,)?) => {
        mod faults {
            use super::*;

            $crate::fault_tests!(@each scenarios, $store, $recipe;
                server_is_killed
                reply_is_lost_after_the_commit
                connection_goes_silent
                backup_is_restored
                counter_below_the_floor_is_left_alone
                reserve_is_one_round_trip
                silent_connection_is_replaced_though_every_call_is_cancelled
            );
            $crate::fault_tests!(@each many_keys, $store, $recipe;
                a_burst_of_keys_opens_far_away_and_outlasts_an_outage
            );

            #[test]
            fn either_store_of_a_pair_is_away_and_then_restored() {
                let start = || $recipe.start().unwrap_or_else(|error| panic!("{error}"));
                $crate::block_on($crate::faults::witness::either_store_is_away_and_then_restored::<
                    $store,
                >(start(), start()));
            }

            #[test]
            fn runtimes_come_and_go() {
                let server = $recipe.start().unwrap_or_else(|error| panic!("{error}"));
                $crate::faults::runtimes::come_and_go::<$store>(&server.url());
            }

            #[test]
            fn clients_are_killed() {
                $crate::faults::scenarios::clients_are_killed::<$store, _>(
                    concat!(module_path!(), "::clients_are_killed"),
                    || {
                        let server = $recipe.start().unwrap_or_else(|error| panic!("{error}"));
                        (server.url(), server)
                    },
                );
            }
        }
    };
    (@each $module:ident, $store:ty, $recipe:expr; $($name:ident)*) => {$(
        #[test]
        fn $name() {
            let server = $recipe.start().unwrap_or_else(|error| panic!("{error}"));
            $crate::block_on($crate::faults::$module::$name::<$store>(server));
        }
    )*};
}
