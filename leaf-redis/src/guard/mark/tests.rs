use super::*;

fn primary(history: &str, earlier: &str) -> Primary {
    let info = format!("role:master\nmaster_replid:{history}\nmaster_replid2:{earlier}");
    Primary::of(&Info(info)).unwrap()
}

fn mark(history: &str) -> Mark {
    Mark::default().accepting(&[&primary(history, "000")])
}

#[test]
fn a_replica_is_no_primary() {
    assert!(Primary::of(&Info("role:slave\nmaster_replid:a".to_owned())).is_none());
}

#[test]
fn only_a_promotion_that_may_have_lost_writes_stops_the_store() {
    let (restarted, promoted) = (primary("b", "000"), primary("b", "a0a"));
    assert!(mark("a").objection(&promoted, false).unwrap().contains("was promoted"));
    assert_eq!(mark("a").objection(&restarted, false), None);
    assert_eq!(mark("b").objection(&promoted, false), None);
    assert_eq!(mark("a").objection(&promoted, true), None);
    assert_eq!(Mark { is_synchronous: true, ..mark("a") }.objection(&promoted, false), None);
}

#[test]
fn a_stop_outlasts_a_restart() {
    let stopped = Mark { stop: Some("why".to_owned()), ..mark("a") };
    assert_eq!(stopped.objection(&primary("c", "000"), true).as_deref(), Some("why"));
}

#[test]
fn the_oldest_histories_are_dropped_unless_a_primary_still_has_them() {
    let histories = (0..MAX_PAST_HISTORIES + 2).map(|age| age.to_string()).collect();
    let old = Mark { histories, is_synchronous: true, ..Mark::default() };
    let oldest = old.histories.last().unwrap();
    let new = old.accepting(&[&primary("new", "000"), &primary(oldest, "000")]);
    let expected =
        [&["new".to_owned()], &old.histories[..MAX_PAST_HISTORIES], std::slice::from_ref(oldest)];
    assert_eq!(new, Mark { histories: expected.concat(), ..old });
}

#[test]
fn a_mark_ages_from_its_last_write() {
    let hour = Duration::from_hours(1);
    assert!(Mark { written_at: Some(now() - hour), ..Mark::default() }.age() >= Some(hour));
    assert_eq!(Mark::default().age(), None);
}
