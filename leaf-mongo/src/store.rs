use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::TryStreamExt;
use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{
        Audit, Change, Config, Counter, CounterHolds, Layout, Page, PageRequest, Request,
        Reservation, SegmentStore, async_trait,
    },
};
use mongodb::{
    ClientSession, Collection, IndexModel,
    bson::{Bson, DateTime, Document, doc},
    options::{Collation, FindOneAndUpdateOptions, FindOptions, IndexOptions, UpdateModifications},
};

use crate::{
    audit::{audit, indexes, is_unique_on},
    connection::{Mongo, code},
};

/// Past this a double no longer counts by ones.
const LARGEST_DOUBLE: i64 = 1 << 53;
const DUPLICATE_KEY: i32 = 11000;

pub(crate) struct Store {
    pub mongo: Mongo,
    pub key_field: &'static str,
    counter_field: &'static str,
    holds: CounterHolds,
    /// Overriding a collation is slow, so it stops once the audit has seen that there is none.
    pub may_be_collated: AtomicBool,
}

#[async_trait]
impl SegmentStore for Store {
    async fn reserve(&self, request: &Request) -> Result<Reservation> {
        let key = request.key();
        let before = self.modify(key, vec![self.advance(request)].into()).await?;
        Ok(request.against(&self.counter(key.clone(), &before)?))
    }

    async fn create(&self, key: &Key, new: &NewKey) -> Result<bool> {
        new.validate()?;
        // Read first, so that a user who may not insert can still open a key this way.
        if self.get(key).await?.is_some() {
            return Ok(false);
        }
        let first = new.first_id() - self.holds.offset();
        let mut document = doc! { self.key_field: key.as_str(), self.counter_field: first };
        if self.is_guid() {
            self.ensure_unique_index().await?;
        } else {
            self.refuse_forgotten_layout().await?;
            document.insert("step", new.step());
            document.insert("description", new.description());
            document = self.touched(document);
        }
        let insert = async move |collection: Collection<Document>, mut session: ClientSession| {
            match collection.insert_one(document).session(&mut session).await {
                Err(error) if code(&error) == Some(DUPLICATE_KEY) => Ok((false, session)),
                result => result.map(|_| (true, session)),
            }
        };
        let created = self.mongo.write(insert).await?;
        if created || self.get(key).await?.is_some() {
            return Ok(created);
        }
        Err(Error::invalid(format!(
            "the collection's collation takes key {key:?} for one that it already has: use that \
             spelling, or a collection with the simple collation"
        )))
    }

    async fn get(&self, key: &Key) -> Result<Option<Counter>> {
        let options = FindOptions::builder().collation(bytewise()).limit(2).build();
        match &self.find(self.collection(), doc! { self.key_field: key.as_str() }, options).await?[..]
        {
            [] => Ok(None),
            [document] => self.counter(key.clone(), document).map(Some),
            _ => Err(Error::new(
                ErrorKind::InvalidData,
                format!("key {key:?} has several documents: keep only the highest"),
            )),
        }
    }

    async fn list(&self, request: &PageRequest) -> Result<Page> {
        let field = self.key_field;
        let filter = doc! { field: { "$gt": request.cursor().unwrap_or_default() } };
        let options = FindOptions::builder().sort(doc! { field: 1 }).limit(request.limit() as i64);
        let found = self.find(self.collection(), filter, options.build()).await?;
        let named =
            found.iter().filter_map(|doc| Some((Key::new(doc.get_str(field).ok()?).ok()?, doc)));
        let counters = named.map(|(key, document)| self.counter(key, document));
        let last = found.iter().rev().find_map(|document| document.get_str(field).ok());
        let cursor = last.filter(|_| found.len() >= request.limit()).map(str::to_owned);
        Ok(Page::new(counters.collect::<Result<_>>()?, cursor))
    }

    async fn update(&self, key: &Key, change: &Change) -> Result<Counter> {
        change.validate()?;
        let mut update = Document::new();
        if let Some(next_id) = change.next_id() {
            update.insert("$max", doc! { self.counter_field: next_id - self.holds.offset() });
        }
        if change.step().is_some() && self.is_guid() {
            return Err(Error::invalid("the guid layout stores no step: set it in the policy"));
        }
        if !self.is_guid() {
            let step = change.step().map(|step| doc! { "step": step });
            update.insert("$set", self.touched(step.unwrap_or_default()));
        }
        if !update.is_empty() {
            self.modify(key, update.into()).await?;
        }
        self.get(key).await?.ok_or_else(|| Error::unknown_key(key))
    }

    async fn audit(&self) -> Result<Audit> {
        audit(self).await
    }
}

impl Store {
    pub async fn new(config: Config) -> Result<Self> {
        let (key_field, counter_field) = match config.layout() {
            Layout::Guid => ("idtype", "nextid"),
            _ => ("_id", "max_id"),
        };
        let holds = config.layout().holds();
        let mongo = Mongo::new(config).await?;
        Ok(Self { mongo, key_field, counter_field, holds, may_be_collated: true.into() })
    }

    pub fn config(&self) -> &Config {
        &self.mongo.config
    }

    pub fn collection(&self) -> Collection<Document> {
        self.mongo.database().collection(self.config().table())
    }

    pub fn is_guid(&self) -> bool {
        *self.config().layout() == Layout::Guid
    }

    /// Adds to a counter that has room, and leaves any other value as it is.
    ///
    /// `$inc` would start a missing field at 0, so it needs this guard in its filter. But a filter
    /// on more than the key goes through the query planner, which costs a quarter of the speed.
    fn advance(&self, request: &Request) -> Document {
        let (counter, offset) = (&format!("${}", self.counter_field), self.holds.offset());
        let (size, highest) = (request.size().cast_signed(), request.highest_start() - offset);
        let is_double = doc! { "$eq": [{ "$type": counter }, "double"] };
        let highest = doc! { "$cond": [is_double, highest.min(LARGEST_DOUBLE - size), highest] };
        // Every other type sorts below or above all numbers.
        let fits =
            doc! { "$and": [{ "$gte": [counter, -offset] }, { "$lte": [counter, highest] }] };
        let advanced = doc! { "$cond": [fits, { "$add": [counter, size] }, counter] };
        doc! { "$set": self.touched(doc! { self.counter_field: advanced }) }
    }

    fn touched(&self, mut fields: Document) -> Document {
        if !self.is_guid() {
            fields.insert("update_time", DateTime::now());
        }
        fields
    }

    /// Gives the document as it was before.
    async fn modify(&self, key: &Key, update: UpdateModifications) -> Result<Document> {
        let filter = doc! { self.key_field: key.as_str() };
        let collation = self.may_be_collated.load(Relaxed).then(bytewise);
        let options = FindOneAndUpdateOptions::builder().collation(collation).build();
        let call = async move |collection: Collection<Document>, mut session: ClientSession| {
            let modify = collection.find_one_and_update(filter, update).with_options(options);
            Ok((modify.session(&mut session).await?, session))
        };
        let found = self.mongo.write(call).await?;
        let is_ours = |found: &Document| found.get_str(self.key_field) == Ok(key.as_str());
        found.filter(is_ours).ok_or_else(|| Error::unknown_key(key))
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

    fn counter(&self, key: Key, document: &Document) -> Result<Counter> {
        let stored = document.get(self.counter_field).unwrap_or(&Bson::Null);
        let next_id = whole_number(stored).and_then(|stored| self.holds.next_id(stored));
        let next_id = next_id.ok_or_else(|| Error::invalid_counter(&key, stored))?;
        let mut counter = Counter::new(key, next_id);
        if matches!(stored, Bson::Double(_)) {
            counter = counter.with_ceiling(LARGEST_DOUBLE - 1 + self.holds.offset());
        }
        let step = document.get("step").and_then(whole_number).filter(|_| !self.is_guid());
        let description = document.get_str("description").ok().map(str::to_owned);
        Ok(counter.with_step(step).with_description(description))
    }

    /// Without one, racing creates would each insert a document.
    async fn ensure_unique_index(&self) -> Result<()> {
        let found = indexes(self).await?.unwrap_or_default();
        if found.iter().any(|index| is_unique_on(index, self.key_field)) {
            return Ok(());
        }
        let unique = IndexOptions::builder().unique(true).build();
        let index = IndexModel::builder().keys(doc! { self.key_field: 1 }).options(unique).build();
        let collection = self.collection();
        self.mongo.run(async move { collection.create_index(index).await.map(drop) }).await
    }

    async fn refuse_forgotten_layout(&self) -> Result<()> {
        let one = || FindOptions::builder().limit(1).build();
        let sample = self.find(self.collection(), doc! {}, one()).await?.pop();
        if sample.as_ref().is_some_and(|document| document.contains_key("nextid")) {
            return Err(Error::invalid(format!(
                "{} holds guid counters, and a new one among them would repeat their IDs: add \
                 leaf_layout=guid",
                self.config().table()
            )));
        }
        if sample.is_some() || !self.config().is_default_place() {
            return Ok(());
        }
        match self.find(self.mongo.database().collection(Layout::Guid.name()), doc! {}, one()).await
        {
            Ok(found) if !found.is_empty() => Err(self.config().forgotten_layout(&Layout::Guid)),
            Err(error) if error.kind() != ErrorKind::Denied => Err(error),
            _ => Ok(()),
        }
    }
}

/// Overrides a collection's collation, under which different keys can be equal.
fn bytewise() -> Collation {
    Collation::builder().locale("simple").build()
}

fn whole_number(value: &Bson) -> Option<i64> {
    match *value {
        Bson::Int32(number) => Some(number.into()),
        Bson::Int64(number) => Some(number),
        Bson::Double(number) if number.fract() == 0.0 => Some(number as i64),
        _ => None,
    }
}
