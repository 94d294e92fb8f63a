/// Gives a store on a server the fault tests, in a module `faults`.
///
/// It takes the store's type, which must be a [`Backend`](leaf_core::backend::Backend), and a
/// [`Recipe`](crate::servers::Recipe) for the server. That must keep all its data in `{dir}/data`,
/// which the tests back up and restore, and its URL must name one host and port.
///
/// The tests kill the server and its clients, lose replies, silence connections and restore
/// backups, with and without a witness. With `--nocapture` each prints how many faults it
/// injected and how many IDs it checked. One more checks that `leaf_table` is honoured or refused.
///
/// ```
/// use leaf_redis::RedisStore;
/// use leaf_testkit::servers::{Database, Recipe};
///
/// leaf_testkit::fault_tests!(RedisStore, Recipe::new(Database::Redis));
/// # fn main() {}
/// ```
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
                silent_connection_is_replaced_though_every_call_is_cancelled
                another_table_has_other_keys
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

/// Gives a store on a server the tests of its traffic, in a module `round_trips`. It takes the
/// arguments of [`fault_tests!`](crate::fault_tests).
///
/// A reservation must take one round trip, and opening 1000 keys fewer than 500, which needs the
/// batch methods. The store may use 10 connections, and must close them when it is dropped. A store
/// can be correct without passing these.
///
/// ```
/// use leaf_redis::RedisStore;
/// use leaf_testkit::servers::{Database, Recipe};
///
/// leaf_testkit::round_trip_tests!(RedisStore, Recipe::new(Database::Redis));
/// # fn main() {}
/// ```
#[macro_export]
macro_rules! round_trip_tests {
    ($store:ty, $recipe:expr $(,)?) => {
        mod round_trips {
            use super::*;

            $crate::fault_tests!(@each scenarios, $store, $recipe; reserve_is_one_round_trip);
            $crate::fault_tests!(@each many_keys, $store, $recipe;
                a_burst_of_keys_opens_far_away_and_outlasts_an_outage
            );
        }
    };
}
