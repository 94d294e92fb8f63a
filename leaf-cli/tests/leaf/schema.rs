use leaf_testkit::{fresh_name, servers::Database, with_options};

use crate::{
    complains,
    other_client::{fresh_database, sql},
    run, succeeds,
};

#[test]
fn a_user_who_cannot_make_tables_works_on_the_printed_schema() {
    for database in [Database::Sqlite, Database::MySql, Database::Postgres] {
        let (url, user) = (with_options(&fresh_database(database), "leaf_table=ids"), fresh_name());
        sql(&url, succeeds(&url, "schema"));
        if database != Database::Sqlite {
            let with = if database == Database::MySql { "IDENTIFIED BY" } else { "PASSWORD" };
            sql(&url, format!("CREATE USER {user} {with} 'leaf-secret'"));
            sql(&url, format!("GRANT SELECT, INSERT, UPDATE ON ids TO {user}"));
        }
        let limited = url.replace("://leaf:", &format!("://{user}:"));
        assert_eq!(succeeds(&limited, "next orders --create"), "1\n");
    }
}

#[test]
fn the_schema_is_for_the_place_that_the_url_names() {
    for parameter in ["schema=A,b", "search_path=%22A,b%22,public", "currentSchema=$user,%20IDS"] {
        let plain = fresh_database(Database::Postgres);
        sql(&plain, r#"CREATE SCHEMA "A,b"; CREATE SCHEMA ids"#);
        let url = with_options(&plain, parameter);
        sql(&plain, succeeds(&url, "schema"));
        assert_eq!(succeeds(&url, "next orders --create"), "1\n");
        assert_eq!(succeeds(&plain, "list --json"), "[]\n");
    }
}

#[test]
fn there_is_no_schema_for_other_stores_and_layouts() {
    complains(run("redis://127.0.0.1:1", "schema"), 1, "only a SQL store");
    complains(run("mysql://127.0.0.1:1/db?leaf_layout=tinyid", "schema"), 1, "only the leaf_alloc");
}
