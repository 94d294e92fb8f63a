use std::time::Duration;

use bytes::Bytes;
use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, BatchResult, Change, Config, Counter, History, Limits, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait, only_result,
    },
};
use leaf_driver::{Keyed, Reconnecting, in_parts};
use serde::{Serialize, de::DeserializeOwned};

use super::connection::{Host, Http, MAX_CALLS};
use crate::wire::{self, MAX_KEYS};

pub(crate) struct Store {
    link: Reconnecting<Http>,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let body = wire::Reserve { requests: vec![request.into()], wait: true };
        only_result(self.each::<wire::Reservation, _>("reserve", &body).await)
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        only_result(self.create_many(&[(key.clone(), new.clone())]).await)
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        only_result(self.get_many(std::slice::from_ref(key)).await)
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let body =
            wire::List { cursor: request.cursor().map(str::to_owned), limit: request.limit() };
        let page: wire::Page = self.call("list", &body).await?;
        let counters = page
            .counters
            .into_iter()
            .map(Counter::from)
            .map(|counter| (counter.key().clone(), Ok(counter)));
        let unreadable = (page.unreadable.into_iter())
            .map(|entry| (entry.key.0, Err(Error::new(ErrorKind::InvalidData, entry.message))));
        Page::from_results(counters.chain(unreadable), page.cursor)
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        self.call::<wire::Counter>("update", &wire::Update::from((key, change)))
            .await
            .map(Counter::from)
    }

    async fn audit(&self) -> Result<Audit> {
        self.link.audit().await
    }

    async fn reserve_many(&self, requests: &[Request]) -> BatchResult<Reservation> {
        let body = |part: &[Request]| wire::Reserve {
            requests: part.iter().map(Into::into).collect(),
            wait: false,
        };
        self.in_parts::<_, wire::Reservation, _, _>("reserve", requests, body).await
    }

    async fn create_many(&self, keys: &[(Key, NewKey)]) -> BatchResult<bool> {
        let body =
            |part: &[(Key, NewKey)]| wire::Create { keys: part.iter().map(Into::into).collect() };
        self.in_parts::<_, bool, _, _>("create", keys, body).await
    }

    async fn get_many(&self, keys: &[Key]) -> BatchResult<Option<Counter>> {
        let body =
            |part: &[Key]| wire::Get { keys: part.iter().cloned().map(wire::Text).collect() };
        let found: Vec<Result<Option<wire::Counter>>> =
            self.in_parts::<_, Option<wire::Counter>, _, _>("get", keys, body).await?;
        Ok(found.into_iter().map(|found| Ok(found?.map(Counter::from))).collect())
    }

    async fn history(&self) -> Result<History> {
        match self.call::<wire::History>("history", &wire::Nothing {}).await {
            // A service that lacks the route has no guard.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(History::Unguarded),
            history => history.map(History::from),
        }
    }

    async fn renew_mark(&self) -> Result<()> {
        self.call::<wire::Nothing>("renew-mark", &wire::Nothing {}).await.map(drop)
    }

    async fn time_since_last_write(&self) -> Result<Option<Duration>> {
        self.call::<wire::LastWrite>("last-write", &wire::Nothing {}).await.map(Into::into)
    }

    fn place(&self) -> Option<String> {
        Some(self.link.config().place())
    }

    fn limits(&self) -> Limits {
        Limits::default().with_max_calls(MAX_CALLS).with_max_batch_keys(MAX_KEYS).with_own_timeout()
    }
}

impl Store {
    pub fn new(config: Config) -> Result<Self> {
        if config.option::<String>("leaf_table")?.is_some() {
            let url = config.url();
            return Err(Error::invalid(format!("{url} takes no leaf_table: the service picks it")));
        }
        Ok(Self { link: Reconnecting::new(Http, config)? })
    }

    pub fn config(&self) -> &Config {
        self.link.config()
    }

    async fn in_parts<I: Keyed, W: DeserializeOwned + Into<T>, T, B: Serialize>(
        &self,
        action: &str,
        items: &[I],
        body: impl Fn(&[I]) -> B,
    ) -> BatchResult<T> {
        in_parts(items, MAX_KEYS, |part| {
            let body = body(&part);
            async move { self.each::<W, T>(action, &body).await }
        })
        .await
    }

    /// Makes a call that has a result for each key, sent as a `W`.
    async fn each<W: DeserializeOwned + Into<T>, T>(
        &self,
        action: &str,
        body: &impl Serialize,
    ) -> BatchResult<T> {
        let wire::Results::<W> { results } = self.call(action, body).await?;
        let result = |outcome: wire::Outcome<W>| match outcome {
            wire::Outcome::Ok(value) => Ok(value.into()),
            wire::Outcome::Error(error) => Err(error.rebuild(self.config().url())),
        };
        Ok(results.into_iter().map(result).collect())
    }

    async fn call<T: DeserializeOwned>(&self, action: &str, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(|why| Error::invalid(why.to_string()))?;
        let body = &Bytes::from(body);
        self.link
            .run(|host: Host| async move { host.call(self.config(), action, body.clone()).await })
            .await
    }
}
