use leaf_core::{Result, backend::Config};
use leaf_sql::{Parameters, Tls, TlsMode};
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};

const OWN: &[&[&str]] = &[&["socket", "unix_socket", "socketPath"], &["tls-sni-servername"]];

pub(crate) fn connect_options(config: &Config) -> Result<MySqlConnectOptions> {
    type Setter = fn(MySqlConnectOptions, &str) -> MySqlConnectOptions;
    let parameters = Parameters::read(config, OWN)?;
    let [(host, port)] = &parameters.hosts()?[..] else {
        return Err(parameters.invalid("name one host, which leads to the primary"));
    };
    let tls = Tls::read(&parameters)?;
    let mut options = MySqlConnectOptions::new().ssl_mode(match tls.mode {
        TlsMode::Disable => MySqlSslMode::Disabled,
        TlsMode::Prefer => MySqlSslMode::Preferred,
        TlsMode::Require => MySqlSslMode::Required,
        TlsMode::VerifyCa => MySqlSslMode::VerifyCa,
        TlsMode::VerifyFull => MySqlSslMode::VerifyIdentity,
    });
    let texts: [(Option<&str>, Setter); 6] = [
        (host.as_deref(), MySqlConnectOptions::host),
        (parameters.get("user"), MySqlConnectOptions::username),
        (parameters.get("password"), MySqlConnectOptions::password),
        (parameters.get("dbname"), MySqlConnectOptions::database),
        (parameters.get("socket"), |options, path| options.socket(path)),
        (parameters.get("tls-sni-servername"), |options, name| options.tls_sni_servername(name)),
    ];
    for (value, set) in texts {
        options = value.into_iter().fold(options, set);
    }
    options = port.iter().copied().fold(options, MySqlConnectOptions::port);
    options = tls.ca.iter().fold(options, MySqlConnectOptions::ssl_ca);
    options = tls.cert.iter().fold(options, MySqlConnectOptions::ssl_client_cert);
    Ok(tls.key.iter().fold(options, MySqlConnectOptions::ssl_client_key))
}
