//! The JSON of the routes under `/v1/store`, which the client and the service share. Each type
//! converts to or from the type of `leaf-core` that it carries.
//!
//! A request refuses fields that it does not know, since one might narrow what may be reserved.
//! With the feature `schemars`, every type has a JSON schema.
//!
//! ```
//! use leaf_http::{backend::Request, wire};
//!
//! let json = r#"{"requests": [{"key": "orders", "size": "1000"}]}"#;
//! let mut body: wire::Reserve = serde_json::from_str(json)?;
//! let request = Request::from(body.requests.remove(0));
//! assert_eq!((request.key().as_str(), request.size()), ("orders", 1000));
//! # Ok::<(), serde_json::Error>(())
//! ```

mod error;
mod history;
mod replies;
mod requests;
mod text;

pub use self::{
    error::{Error, Refusal},
    history::{History, LastWrite},
    replies::{Audit, Counter, Outcome, Page, Reservation, Results, Unreadable},
    requests::{Create, Get, List, MAX_KEYS, NewKey, Nothing, Request, Reserve, Update},
    text::Text,
};
