use std::error::Error as _;

use leaf_core::{Error, ErrorKind, backend::Config};
use tonic::Code;

pub(crate) fn wrap(config: &Config, error: etcd_client::Error) -> Error {
    let etcd_client::Error::GRpcStatus(status) = &error else {
        // The rest arise before anything is sent.
        return config.driver_error(ErrorKind::InvalidInput, error.to_string(), error);
    };
    let root_cause = std::iter::successors(status.source(), |cause| (*cause).source()).last();
    let mut detail = root_cause.map_or(status.message().to_owned(), ToString::to_string);
    let kind = match status.code() {
        // A new connection logs in again, which cures an expired or outdated token.
        Code::Unauthenticated => ErrorKind::Unavailable,
        Code::InvalidArgument if detail.contains("revision of auth store") => {
            ErrorKind::Unavailable
        }
        // Authentication was turned on after we connected.
        Code::InvalidArgument
            if detail.contains("user name is empty") && config.url().user().is_some() =>
        {
            ErrorKind::Unavailable
        }
        Code::InvalidArgument if detail.contains("user") => ErrorKind::Denied,
        // Another member will answer.
        _ if detail.contains("learner") => ErrorKind::Unavailable,
        Code::PermissionDenied => ErrorKind::Denied,
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
            ErrorKind::InvalidInput
        }
        _ => ErrorKind::Unavailable,
    };
    if detail.contains("space exceeded") {
        detail += ": compact, defragment and disarm the alarm";
    }
    leaf_driver::wrap_error(config, kind, detail, error)
}
