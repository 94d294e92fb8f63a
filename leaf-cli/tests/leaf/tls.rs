//! Real handshakes with a private CA, in the one binary that links every driver and both of
//! rustls's crypto providers.

use leaf_testkit::{
    servers::{Certificates, Database, Recipe},
    with_options,
};

use crate::{run, succeeds, text};

/// `secure` makes the URL from the plain one and the CA's path.
fn check(database: Database, serve: fn(Recipe) -> Recipe, secure: fn(&str, &str) -> String) {
    let (ours, strangers) = (Certificates::generate().unwrap(), Certificates::generate().unwrap());
    let copy = format!("cp '{}'*.pem . && chmod 600 *.pem", ours.path(""));
    let server = serve(Recipe::new(database).setup(copy)).start().unwrap();
    let url = |ca: &Certificates| secure(&server.url(), &ca.path("ca.pem"));
    assert_eq!(succeeds(&url(&ours), "next orders --create -n 2"), "1\n2\n");

    let refused = run(&url(&strangers), "next orders");
    assert!(text(&refused.stderr).contains("certificate"), "{}", text(&refused.stderr));
    assert_eq!(refused.status.code(), Some(1));
    assert_eq!(run(&server.url(), "next orders").status.code(), Some(1), "plain text was served");
}

fn sql_server(recipe: Recipe) -> Recipe {
    recipe.args("--ssl-cert={dir}/cert.pem --ssl-key={dir}/key.pem --require-secure-transport=ON")
}

fn sql_url(url: &str, ca: &str) -> String {
    url.replace("ssl-mode=disabled", &format!("ssl-mode=verify_identity&ssl-ca={ca}"))
}

#[test]
fn mysql() {
    check(Database::MySql, sql_server, sql_url);
}

#[test]
#[ignore = "needs MariaDB"]
fn mariadb() {
    check(Database::MariaDb, sql_server, sql_url);
}

#[test]
fn postgres() {
    let ours = |recipe: Recipe| {
        recipe
            .setup("echo 'hostssl all all all password clientcert=verify-ca' > data/pg_hba.conf")
            .args("-c ssl=on -c ssl_cert_file={dir}/cert.pem -c ssl_key_file={dir}/key.pem")
            .args("-c ssl_ca_file={dir}/ca.pem")
    };
    check(Database::Postgres, ours, |url, ca| {
        let (cert, key) = (ca.replace("ca.pem", "cert.pem"), ca.replace("ca.pem", "key.pem"));
        format!("{url}?sslmode=verify-full&sslrootcert={ca}&sslcert={cert}&sslkey={key}")
    });
}

#[test]
fn mongo() {
    let serve = |recipe: Recipe| {
        recipe
            .args("--tlsMode requireTLS --tlsCertificateKeyFile both.pem --tlsCAFile ca.pem")
            .args("--tlsAllowConnectionsWithoutCertificates")
    };
    check(Database::Mongo, serve, |url, ca| with_options(url, &format!("tls=true&tlsCAFile={ca}")));
}

/// With a client certificate, which Redis asks for by default.
fn leaf_tls_url(url: &str, ca: &str) -> String {
    let (cert, key) = (ca.replace("ca.pem", "cert.pem"), ca.replace("ca.pem", "key.pem"));
    let url = url.replacen("://", "s://", 1);
    format!("{url}?leaf_tls_ca={ca}&leaf_tls_cert={cert}&leaf_tls_key={key}")
}

fn redis_server(recipe: Recipe) -> Recipe {
    recipe
        .args("--port 0 --tls-port {port} --tls-ca-cert-file {dir}/ca.pem")
        .args("--tls-cert-file {dir}/cert.pem --tls-key-file {dir}/key.pem")
}

#[test]
fn redis() {
    check(Database::Redis, redis_server, leaf_tls_url);
}

#[test]
fn valkey() {
    check(Database::Valkey, redis_server, leaf_tls_url);
}

#[test]
fn etcd() {
    let serve = |recipe: Recipe| {
        recipe
            .args("--listen-client-urls https://{bind}:{port} --cert-file cert.pem")
            .args("--key-file key.pem --client-cert-auth --trusted-ca-file ca.pem")
    };
    check(Database::Etcd, serve, leaf_tls_url);
}
