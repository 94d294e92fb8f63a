use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::TryStreamExt;
use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, Change, Config, Counter, Layout, Page, PageRequest, Request, Reservation,
        SegmentStore, async_trait,
    },
};
use leaf_driver::{forgotten_layout, is_default_place};
use mongodb::{
    Collection, IndexModel,
    bson::{Document, RawBson, doc},
    options::{Collation, FindOptions, IndexOptions},
};

use crate::{
    audit::{audit, indexes, is_unique_on},
    connection::Mongo,
    shape::{DOUBLE_CEILING, Shape},
    write::{Before, Write},
};

pub(crate) struct Store {
    mongo: Mongo,
    shape: Shape,
    /// Telling doubles from integers is slow, so it starts once a range has to pass 2^53.
    has_large_counters: AtomicBool,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        if !self.has_large_counters.load(Relaxed) {
            let small = request.clone().with_ceiling(DOUBLE_CEILING);
            let before = self.advance(&small).await?;
            let answer = request.against(&before);
            if answer.range() == small.against(&before).range() {
                return Ok(answer);
            }
            // Only the lower ceiling stood in the way, so nothing has moved yet.
            self.has_large_counters.store(true, Relaxed);
        }
        Ok(request.against(&self.advance(request).await?))
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        // Read first, so that a user who may not insert can still open a key this way.
        if self.get(key).await?.is_some() {
            return Ok(false);
        }
        if self.shape.is_guid {
            self.ensure_unique_index().await?;
        } else {
            self.refuse_forgotten_layout().await?;
        }
        let upsert = Write { may_insert: true, ..self.write(key, self.shape.create(new)) };
        let created = matches!(upsert.run(&self.mongo).await?, Before::Nothing);
        if created || self.get(key).await?.is_some() {
            return Ok(created);
        }
        Err(Error::invalid(format!(
            "the collection's collation takes key {key:?} for one that it already has: use that \
             spelling, or a collection with the simple collation"
        )))
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        // Under a collection's own collation, different keys can be equal.
        let bytewise = Collation::builder().locale("simple").build();
        let options = FindOptions::builder().collation(bytewise).limit(2).build();
        let filter = doc! { self.shape.key_field: key.as_str() };
        match &self.find(self.mongo.collection(), filter, options).await?[..] {
            [] => Ok(None),
            [document] => self.shape.counter(key.clone(), document).map(Some),
            _ => Err(Error::new(
                ErrorKind::InvalidData,
                format!("key {key:?} has several documents: keep only the highest"),
            )),
        }
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let field = self.shape.key_field;
        let filter = doc! { field: { "$gt": request.cursor().unwrap_or_default() } };
        let options = FindOptions::builder().sort(doc! { field: 1 }).limit(request.limit() as i64);
        let found = self.find(self.mongo.collection(), filter, options.build()).await?;
        let named =
            found.iter().filter_map(|doc| Some((Key::new(self.shape.key_of(doc)?).ok()?, doc)));
        let counters = named.map(|(key, document)| self.shape.counter(key, document));
        let last = found.iter().rev().find_map(|document| self.shape.key_of(document));
        let cursor = last.filter(|_| found.len() >= request.limit()).map(str::to_owned);
        Ok(Page::new(counters.collect::<Result<_>>()?, cursor))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        if let Some(update) = self.shape.change(change)? {
            self.modify(key, update).await?;
        }
        self.get(key).await?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn audit(&self) -> Result<Audit> {
        audit(&self.mongo, &self.shape).await
    }
}

impl Store {
    pub async fn new(config: Config) -> Result<Self> {
        Ok(Self {
            shape: Shape::new(config.layout()),
            mongo: Mongo::new(config).await?,
            has_large_counters: false.into(),
        })
    }

    pub fn config(&self) -> &Config {
        &self.mongo.config
    }

    /// Gives the counter as it was before. It has moved only if the request fitted.
    async fn advance(&self, request: &Request) -> Result<Counter> {
        let before = self.modify(request.key(), self.shape.advance(request)).await?;
        self.shape.counter(request.key().clone(), &before)
    }

    /// Gives the document as it was before.
    async fn modify(&self, key: &Key, update: RawBson) -> Result<Document> {
        match self.write(key, update).run(&self.mongo).await? {
            Before::Document(found) if self.shape.key_of(&found) == Some(key.as_str()) => Ok(found),
            _ => Err(Error::unknown_key(key)),
        }
    }

    fn write(&self, key: &Key, update: RawBson) -> Write {
        let overrides_collation = self.mongo.may_be_collated.load(Relaxed);
        Write { filter: self.shape.filter(key), update, may_insert: false, overrides_collation }
    }

    async fn find(
        &self,
        collection: Collection<Document>,
        filter: Document,
        options: FindOptions,
    ) -> Result<Vec<Document>> {
        let call =
            async move { collection.find(filter).with_options(options).await?.try_collect().await };
        self.mongo.run(call).await
    }

    /// Without one, racing creates would each insert a document.
    async fn ensure_unique_index(&self) -> Result<()> {
        let found = indexes(&self.mongo).await?.unwrap_or_default();
        if found.iter().any(|index| is_unique_on(index, self.shape.key_field)) {
            return Ok(());
        }
        let unique = IndexOptions::builder().unique(true).build();
        let index =
            IndexModel::builder().keys(doc! { self.shape.key_field: 1 }).options(unique).build();
        let collection = self.mongo.collection();
        self.mongo.run(async move { collection.create_index(index).await.map(drop) }).await
    }

    async fn refuse_forgotten_layout(&self) -> Result<()> {
        let one = || FindOptions::builder().limit(1).build();
        let sample = self.find(self.mongo.collection(), doc! {}, one()).await?.pop();
        if sample.as_ref().is_some_and(|document| document.contains_key("nextid")) {
            return Err(Error::invalid(format!(
                "{} holds guid counters, and a new one among them would repeat their IDs: add \
                 leaf_layout=guid",
                self.config().table()
            )));
        }
        if sample.is_some() || !is_default_place(self.config()) {
            return Ok(());
        }
        match self.find(self.mongo.database().collection(Layout::Guid.name()), doc! {}, one()).await
        {
            Ok(found) if !found.is_empty() => Err(forgotten_layout(self.config(), &Layout::Guid)),
            Err(error) if error.kind() != ErrorKind::Denied => Err(error),
            _ => Ok(()),
        }
    }
}
