use leaf_core::{Error, ErrorKind, backend::Config};
use redis::RedisError;

pub(crate) fn wrap(config: &Config, error: RedisError) -> Error {
    let detail = error.to_string();
    let says = |texts: &[&str]| texts.iter().any(|text| detail.contains(text));
    // By text, because scripts and the cluster client bury the code in their own messages.
    let kind = if says(&[
        "NOAUTH",
        "NoPerm",
        "WRONGPASS",
        "ACL failure",
        "uthentication failed",
        "user executing the script",
    ]) {
        ErrorKind::Denied
    } else if says(&["WRONGTYPE", "not an integer"]) {
        ErrorKind::InvalidData
    } else if error.kind() == redis::ErrorKind::InvalidClientConfig
        || says(&["DB index", "cluster support disabled", "unknown command"])
    {
        ErrorKind::InvalidInput
    } else {
        // READONLY is among these, so a demoted primary is left for a new connection.
        ErrorKind::Unavailable
    };
    leaf_driver::wrap_error(config, kind, detail, error)
}
