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

            $crate::fault_tests!(@servers $recipe);
            $crate::fault_tests!(@each scenarios, $store, start_server();
                server_is_killed
                backup_is_restored
            );
            $crate::fault_tests!(@each scenarios, $store, &SHARED_SERVER;
                reply_is_lost_after_the_commit
                connection_goes_silent
                silent_connection_is_replaced_though_every_call_is_cancelled
                another_table_has_other_keys
            );

            #[test]
            fn either_store_of_a_pair_is_away_and_then_restored() {
                $crate::block_on($crate::faults::witness::either_store_is_away_and_then_restored::<
                    $store,
                >(start_server(), start_server()));
            }

            #[test]
            fn runtimes_come_and_go() {
                $crate::faults::runtimes::come_and_go::<$store>(&SHARED_SERVER.url());
            }

            #[test]
            fn clients_are_killed() {
                $crate::faults::scenarios::clients_are_killed::<$store, _>(
                    concat!(module_path!(), "::clients_are_killed"),
                    || (SHARED_SERVER.url(), ()),
                );
            }
        }
    };
    (@servers $recipe:expr) => {
        fn start_server() -> $crate::servers::Process {
            $recipe.start().unwrap_or_else(|error| panic!("{error}"))
        }

        /// For the tests that kill no server. Each has keys and a proxy of its own.
        static SHARED_SERVER: ::std::sync::LazyLock<$crate::servers::Process> =
            ::std::sync::LazyLock::new(start_server);
    };
    (@each $module:ident, $store:ty, $server:expr; $($name:ident)*) => {$(
        #[test]
        fn $name() {
            $crate::block_on($crate::faults::$module::$name::<$store>($server));
        }
    )*};
}

/// Gives a store on a server the tests of its traffic, in a module `round_trips`. It takes the
/// arguments of [`fault_tests!`](crate::fault_tests).
///
/// A reservation must take one round trip, and opening 1000 keys fewer than 500, which needs the
/// batch methods. The store may use 10 connections, and must close them when it is dropped. A store
/// can be correct without passing these. One whose guard takes a round trip of its own says so with
/// a third argument, `per_reservation = 2`.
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
        $crate::round_trip_tests!($store, $recipe, per_reservation = 1);
    };
    ($store:ty, $recipe:expr, per_reservation = $round_trips:literal $(,)?) => {
        mod round_trips {
            use super::*;

            $crate::fault_tests!(@servers $recipe);

            #[test]
            fn reserve_takes_no_further_round_trip() {
                $crate::block_on($crate::faults::scenarios::reserve_takes::<$store>(
                    $round_trips,
                    &SHARED_SERVER,
                ));
            }

            $crate::fault_tests!(@each many_keys, $store, &SHARED_SERVER;
                a_burst_of_keys_opens_far_away_and_outlasts_an_outage
            );
        }
    };
}
