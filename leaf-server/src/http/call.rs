//! A request, as a route's handler sees it.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::RawPathParams,
    http::{HeaderMap, header::ACCEPT},
};

use super::parameters::Parameters;
use crate::{
    problem::Problem,
    service::{Caller, Service},
};

pub(super) struct Call {
    pub service: Arc<Service>,
    /// `None` on a route that lets a stranger get this far.
    pub caller: Option<Caller>,
    /// What the path has in place of its `{…}` parts.
    pub path: Option<RawPathParams>,
    pub headers: HeaderMap,
    pub parameters: Parameters,
    pub body: Bytes,
}

pub(super) fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get(ACCEPT)
        .and_then(|value| value.to_str().ok())
        .is_some_and(|accepted| accepted.contains(media_type))
}

impl Call {
    pub fn caller(&self) -> Result<&Caller, Problem> {
        self.caller.as_ref().ok_or(Problem::Unauthorized)
    }

    pub fn in_path(&self, name: &str) -> &str {
        // The last, since an application may mount the routes under a parameter of the same name.
        let parts = self.path.iter().flatten().filter(|(given, _)| *given == name);
        parts.last().map_or("", |(_, value)| value)
    }

    pub fn key(&self) -> &str {
        self.in_path("key")
    }

    pub fn accepts(&self, media_type: &str) -> bool {
        accepts(&self.headers, media_type)
    }
}
