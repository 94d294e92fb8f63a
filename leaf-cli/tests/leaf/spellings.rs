//! One store is known as one in every spelling of its URL.

use leaf_testkit::{
    servers::{Database, Recipe},
    with_options,
};

use crate::{complains, run, succeeds};

#[test]
fn the_only_copy_is_not_retired_through_a_socket() {
    let server = Recipe::new(Database::Postgres).args("-c unix_socket_directories={dir}");
    let server = server.start().unwrap();
    let folder = server.folder().display().to_string();
    let login = server.url().split_once('@').unwrap().0.to_owned();
    let url = format!("{login}@/postgres?host={folder}&port={}", server.port());
    succeeds(&url, "create k");
    let in_the_host = format!("{login}@{}:{}/postgres", folder.replace('/', "%2F"), server.port());
    let with_a_slash = url.replace("&port", "/&port");
    for alias in [&url, &in_the_host, &with_a_slash, &with_options(&url, "application_name=a")] {
        complains(run(&url, &format!("retire --all --yes --witness {alias}")), 1, "the same store");
    }
    assert_eq!(succeeds(&url, "next k"), "1\n");
}

#[test]
fn spellings_of_one_place_have_one_location() {
    for spellings in [
        &[
            "postgres://app@db",
            "postgresql://app:secret@DB:5432/app?sslmode=require&leaf_timeout_ms=900",
            "postgres://?host=db&port=5432&user=app&dbname=app&search_path=public",
            "postgres://app@other:1/%61pp?host=db&port=5432&leaf_table=public.leaf_alloc",
        ][..],
        &[
            "mysql://app@db/shop",
            "mariadb://db:3306?user=app&database=shop&ssl-mode=disabled",
            "mysql://app@db/other?leaf_table=shop.leaf_alloc",
        ],
        &["mysql://app@a/shop?socket=/run/m", "mysql://app@b/shop?unix_socket=%2Frun%2Fm"],
        &["mongodb://db/shop", "mongodb://app:secret@db:27017/shop?appName=a"],
        &["redis://db", "rediss://:secret@db:6379/0", "redis://db/?leaf_wait_replicas=1"],
        &["etcd://db", "etcds://db:2379/?leaf_table=leaf_alloc"],
        &["leaf://db", "leaf://:token@db:8080/"],
        &["sqlite:ids.db", "sqlite://ids.db?mode=rwc&leaf_table=LEAF_ALLOC"],
    ] {
        let first = leaf_any::locate(spellings[0]).unwrap();
        for other in &spellings[1..] {
            assert_eq!(leaf_any::locate(other).unwrap(), first, "{other}");
        }
    }
}

#[test]
fn other_places_have_other_locations() {
    for (one, other) in [
        ("postgres://app@db/shop", "postgres://app@db/shop?port=5433"),
        ("postgres://app@db/shop", "postgres://app@db/shop?dbname=ids"),
        ("postgres://app@db/shop", "postgres://app@db/shop?schema=ids"),
        ("postgres://app@/shop?host=/a", "postgres://app@/shop?host=/a&port=5433"),
        ("postgres://app.one@pooler/shop", "postgres://app.two@pooler/shop"),
        ("mysql://app@db/shop", "mysql://app@db/shop?socket=/run/m"),
        ("redis://db", "redis://db/10"),
        ("sqlite:ids.db", "sqlite:ids.db?leaf_table=ids"),
    ] {
        assert_ne!(leaf_any::locate(one).unwrap(), leaf_any::locate(other).unwrap(), "{other}");
    }
}
