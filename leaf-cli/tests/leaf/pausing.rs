//! A witness that is required, and is taken down by the manual's runbook.

use std::{
    collections::HashSet,
    process::Output,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use leaf_any::{Policy, WitnessedStore, blocking::Allocator, connect};
use leaf_numbers::{Restart, Series, blocking::Numbers};
use leaf_testkit::{
    Ledger, fresh_name,
    servers::{Database, PASSWORD, Process, Recipe},
};

use crate::{
    complains, fresh_store,
    moving::StopOnDrop,
    on_every_backend,
    other_client::{fresh_database, sql},
    run,
    service::{Service, wait_until},
    succeeds, text,
};

fn a_store_refuses_a_process_that_lacks_its_witness(database: Database) {
    let other = if database == Database::Sqlite { Database::Redis } else { Database::Sqlite };
    let (primary, witness) = (fresh_store(database), fresh_store(other));
    assert!(succeeds(&primary, "witness status").starts_with("optional"));
    succeeds(&primary, &format!("next orders --create --witness {witness}"));
    assert!(succeeds(&primary, "witness status").starts_with("required"));
    for words in ["next orders", "create other", "doctor"] {
        complains(run(&primary, words), 1, "requires its witness");
    }
    complains(
        run(&primary, &format!("next orders --witness {}", fresh_store(other))),
        1,
        "another",
    );
    assert!(!succeeds(&primary, "list").contains("~leaf"));

    succeeds(&primary, &format!("witness pause --witness {witness}"));
    complains(run(&primary, "next orders"), 1, "requires its witness");
    complains(run(&primary, &format!("sync --witness {witness}")), 1, "leaf witness resume");
    assert!(succeeds(&primary, &format!("doctor --witness {witness}")).contains("witness  paused"));
    succeeds(&primary, &format!("next in-a-pause --create --witness {witness}"));
    assert!(!succeeds(&witness, "list").contains("in-a-pause"));
    succeeds(&primary, &format!("witness resume --witness {witness}"));
    assert!(succeeds(&witness, "list").contains("in-a-pause"));

    succeeds(&primary, "witness remove");
    succeeds(&primary, "next orders");
    assert!(
        succeeds(&primary, &format!("sync --witness {}", fresh_store(other)))
            .contains("now refuses")
    );
    complains(run(&primary, &format!("next orders --witness {witness}")), 1, "another");
}

on_every_backend!(a_store_refuses_a_process_that_lacks_its_witness);

/// PostgreSQL, with a bucket as its witness.
struct Site {
    primary: Process,
    witness: Process,
    ledger: Ledger,
}

impl Site {
    fn start() -> Self {
        let [primary, witness] =
            [Database::Postgres, Database::Bucket].map(|kind| Recipe::new(kind).start().unwrap());
        let site = Self { primary, witness, ledger: Ledger::default() };
        site.leaf("create orders");
        site.draw();
        site
    }

    fn try_leaf(&self, words: &str) -> Output {
        run(&self.primary.url(), &format!("{words} --witness {}", self.witness.url()))
    }

    #[track_caller]
    fn leaf(&self, words: &str) -> String {
        succeeds(&self.primary.url(), &format!("{words} --witness {}", self.witness.url()))
    }

    #[track_caller]
    fn draw(&self) {
        let id: i64 = self.leaf("next orders").trim().parse().unwrap();
        self.ledger.record(id..id + 1).unwrap();
    }

    /// Its clock is as many `days` ahead as the test says.
    fn daily_series(&self, days: Arc<AtomicU64>) -> Numbers {
        let (primary, witness) = (self.primary.url(), self.witness.url());
        let pair = move || WitnessedStore::connect(connect(primary), connect(witness));
        let allocator =
            Allocator::builder(pair).timeout(Duration::from_secs(50)).connect().unwrap();
        let clock = move || SystemTime::now() + Duration::from_hours(24 * days.load(Relaxed));
        let series = Series::builder("tickets", "{date:%Y%m%d}-{n:8}").restart(Restart::Day);
        let series = series.policy(Policy::fixed(20)).clock(clock).build().unwrap();
        Numbers::open_or_create(&allocator, &series).unwrap()
    }

    fn back_up(&self) {
        self.primary.run(&format!("pg_dump --clean -f backup.sql {}", self.primary.url())).unwrap();
    }

    fn restore(&self) {
        self.primary.run(&format!("psql -q -f backup.sql {}", self.primary.url())).unwrap();
    }
}

/// The witness is away for at least `LEAF_TEST_ROUNDS` times 6 seconds, if that is set.
#[test]
fn no_call_fails_while_a_paused_witness_is_away_and_a_later_restore_repeats_nothing() {
    let mut site = Site::start();
    site.back_up();
    let flags = format!("--witness {} --policy fixed --step 20 --timeout 50s", site.witness.url());
    let days = Arc::new(AtomicU64::new(0));
    let tickets = site.daily_series(Arc::clone(&days));
    let running = Service::start(&site.primary.url(), &flags);
    let (ledger, calls, is_over) = (Ledger::default(), AtomicU64::new(0), AtomicBool::new(false));
    let outage = Duration::from_secs(6)
        * std::env::var("LEAF_TEST_ROUNDS").map_or(0, |n| n.parse().unwrap());
    thread::scope(|scope| {
        let _stop = StopOnDrop(&is_over);
        let client = scope.spawn(|| {
            let mut numbers = HashSet::new();
            while !is_over.load(Relaxed) {
                let id = running.id("orders");
                ledger.record(id..id + 1).unwrap();
                assert!(numbers.insert(tickets.next().unwrap()));
                calls.fetch_add(1, Relaxed);
            }
        });
        let let_it_run = || {
            let before = calls.load(Relaxed);
            wait_until("the service has used several ranges", || {
                assert!(!client.is_finished(), "a call failed");
                calls.load(Relaxed) > before + 200
            });
        };
        let_it_run();
        site.leaf("witness pause");
        assert!(site.witness.kill());
        let stopped_at = Instant::now();
        loop {
            let_it_run();
            days.fetch_add(1, Relaxed);
            let_it_run();
            site.draw();
            let newcomer = Service::start(&site.primary.url(), &flags);
            let id = newcomer.id("orders");
            ledger.record(id..id + 1).unwrap();
            assert_eq!(newcomer.ask("GET /readyz").status, 200);
            if stopped_at.elapsed() > outage {
                break;
            }
        }
        println!("the witness was away for {:?}", stopped_at.elapsed());
        assert!(site.leaf("witness status").starts_with("paused"));
        wait_until("the metric shows the pause", || {
            running.ask("GET /metrics").body.contains("leaf_witness_state{state=\"paused\"} 1")
        });
        assert!(running.ask("GET /").body.contains("The witness is paused"));
        complains(site.try_leaf("witness resume"), 1, "the witness");

        site.witness.restart().unwrap();
        site.leaf("witness resume");
        assert!(site.leaf("witness status").starts_with("required"));
        let_it_run();
    });
    println!("{} calls", 2 * calls.into_inner());
    drop(running);
    site.restore();
    let id: i64 = site.leaf("next orders").trim().parse().unwrap();
    assert!(id.unsigned_abs() > ledger.count() + site.ledger.count());
    ledger.record(id..id + 1).unwrap();
    site.leaf("sync --copy-to-primary");
    site.leaf("doctor");
}

#[test]
fn a_restore_during_a_pause_stops_the_store_until_it_is_recovered() {
    for is_backup_from_the_pause in [false, true] {
        let site = Site::start();
        site.back_up();
        site.leaf("witness pause");
        if is_backup_from_the_pause {
            site.back_up();
        }
        site.draw();
        site.restore();
        for words in ["next orders", "witness resume"] {
            complains(site.try_leaf(words), 1, "leaf recover");
        }
        site.leaf("recover --yes");
        site.draw();
        site.leaf("witness resume");
        site.draw();
        site.leaf("doctor");
    }
}

#[test]
fn a_witness_that_is_already_away_can_be_paused_and_is_never_left_out_unasked() {
    let mut site = Site::start();
    assert!(site.witness.kill());
    complains(site.try_leaf("next orders"), 1, "the witness");
    complains(site.try_leaf("witness status"), 1, "`leaf witness pause`");
    let paused = site.try_leaf("witness pause");
    assert!(
        paused.status.success() && text(&paused.stderr).contains("could not be told"),
        "{paused:?}"
    );
    site.draw();
    site.witness.restart().unwrap();
    site.leaf("witness resume");
    site.leaf("doctor");
}

#[test]
fn the_status_tells_a_witness_that_is_back_of_the_pause_that_it_missed() {
    let mut site = Site::start();
    site.back_up();
    assert!(site.witness.kill());
    site.leaf("witness pause");
    site.draw();
    assert!(site.leaf("witness status").contains("may not know of the pause"));
    site.witness.restart().unwrap();
    let status = site.leaf("witness status");
    assert!(status.starts_with("paused") && !status.contains("may not know"), "{status}");
    site.restore();
    complains(site.try_leaf("next orders"), 1, "leaf recover");
}

#[test]
fn the_runbook_for_a_restore_that_erases_a_pause_repeats_nothing() {
    for is_witness_back in [false, true] {
        let mut site = Site::start();
        site.back_up();
        assert!(site.witness.kill());
        site.leaf("witness pause");
        site.draw();
        site.restore();
        if is_witness_back {
            site.witness.restart().unwrap();
        }
        site.leaf("recover --force --yes");
        if !is_witness_back {
            site.leaf("witness pause");
            site.draw();
            site.witness.restart().unwrap();
        }
        site.leaf("witness resume");
        site.leaf("sync");
        site.draw();
        site.leaf("doctor");
    }
}

#[test]
fn the_primary_is_recovered_while_its_paused_witness_is_away() {
    let mut site = Site::start();
    site.back_up();
    site.leaf("witness pause");
    assert!(site.witness.kill());
    site.draw();
    site.restore();
    complains(site.try_leaf("recover --yes"), 1, "add --force");
    site.leaf("recover --force --yes");
    site.witness.restart().unwrap();
    site.leaf("witness resume");
    site.draw();
}

#[test]
fn a_user_who_cannot_record_the_witness_is_told_so_every_time() {
    let (owner, witness) = (fresh_database(Database::Postgres), fresh_store(Database::Sqlite));
    succeeds(&owner, "create orders");
    let user = fresh_name();
    sql(
        &owner,
        format!("CREATE USER {user} PASSWORD 'pw'; GRANT SELECT, UPDATE ON leaf_alloc TO {user}"),
    );
    let limited = format!("postgres://{user}:pw@{}", owner.rsplit_once('@').unwrap().1);
    let sync = format!("sync --witness {witness}");
    for _ in 0..2 {
        let output = run(&limited, &sync);
        assert!(
            !output.status.success() && text(&output.stderr).contains("may insert"),
            "{output:?}"
        );
    }
    let report = text(&run(&limited, &format!("doctor --witness {witness}")).stdout);
    assert!(report.contains("witness  optional"), "{report}");
    succeeds(&owner, &sync);
    complains(run(&limited, "next orders"), 1, "requires its witness");
}

#[test]
fn a_witness_that_denies_its_user_can_be_paused_and_then_keeps_nobody_from_starting() {
    let (primary, witness) = (fresh_store(Database::Sqlite), fresh_store(Database::Postgres));
    succeeds(&primary, &format!("next orders --create --witness {witness}"));
    let denying = witness.replace(PASSWORD, "outdated");
    let denied = |words: &str| run(&primary, &format!("{words} --witness {denying}"));
    complains(denied("next orders"), 1, "password");
    for words in ["witness pause", "next orders"] {
        assert!(denied(words).status.success(), "{words}");
    }
    let status = text(&denied("witness status").stdout);
    assert!(status.starts_with("paused") && status.contains("password"), "{status}");
    succeeds(&primary, &format!("witness resume --witness {witness}"));
    complains(denied("next orders"), 1, "password");
}
